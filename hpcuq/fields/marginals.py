"""Pointwise maps from standard Gaussian fields to other distributions."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from hpcuq.arrays import Array
from hpcuq.errors import InputError


class Marginal(ABC):
    """By default a monotone map of one Gaussian field, which is then its own quantile function."""

    @property
    def gaussians(self) -> int:
        """How many independent Gaussian fields go in."""
        return 1

    @abstractmethod
    def translate(self, g: Array) -> Array:
        """F⁻¹(Φ(g))."""

    def __call__(self, *g: Array) -> Array:
        return self.translate(*g)

    @property
    def median(self) -> float:
        return float(self.translate(np.zeros(1))[0])

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of all values but about one in a billion."""
        low, high = self.translate(np.array([-6.0, 6.0]))
        return float(low), float(high)

    def correlation(self, rho: Array) -> Array:
        """The correlation of the field where that of its Gaussians is `rho`: Mehler's series."""
        g = np.linspace(-8, 8, 4001)
        weighted = self.translate(g) * np.exp(-g * g / 2)
        previous, hermite, power = np.ones_like(g), g, [0.0]
        for k in range(1, 60):
            power.append(float(weighted @ hermite) ** 2)
            previous, hermite = hermite, (g * hermite - np.sqrt(k) * previous) / np.sqrt(k + 1)
        return np.polynomial.polynomial.polyval(rho, np.array(power) / sum(power))


@dataclass(frozen=True)
class Normal(Marginal):
    mean: float = 0.0
    std: float = 1.0

    def __post_init__(self) -> None:
        if not self.std > 0:
            raise InputError(f"std must be above 0, not {self.std:g}")

    def translate(self, g: Array) -> Array:
        return g if (self.mean, self.std) == (0, 1) else self.mean + self.std * g


@dataclass(frozen=True)
class Lognormal(Marginal):
    """exp(μ + σG). `mean` and `std` are those of the field itself, not of its logarithm."""

    mean: float
    std: float

    def __post_init__(self) -> None:
        if not min(self.mean, self.std) > 0:
            raise InputError("a lognormal's mean and std must be above 0")

    @property
    def log_variance(self) -> float:
        return math.log1p((self.std / self.mean) ** 2)

    def translate(self, g: Array) -> Array:
        return self.mean * np.exp(math.sqrt(self.log_variance) * g - self.log_variance / 2)

    def correlation(self, rho: Array) -> Array:
        return np.expm1(self.log_variance * rho) / math.expm1(self.log_variance)


@dataclass(frozen=True)
class Uniform(Marginal):
    """Φ(G) by translation, or (G1² + G2²)/(G1² + G2² + G3² + G4²), scaled to [low, high]."""

    low: float = 0.0
    high: float = 1.0
    construction: Literal["translation", "gamma-ratio"] = "translation"

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"low ({self.low:g}) must be below high ({self.high:g})")

    @property
    def gaussians(self) -> int:
        return 4 if self.construction == "gamma-ratio" else 1

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def translate(self, g: Array) -> Array:
        return self.low + (self.high - self.low) * special.ndtr(g)

    def __call__(self, *g: Array) -> Array:
        if self.construction == "translation":
            return self.translate(*g)
        part = g[0] * g[0] + g[1] * g[1]
        return self.low + (self.high - self.low) * (part / (part + g[2] * g[2] + g[3] * g[3]))

    def correlation(self, rho: Array) -> Array:
        if self.construction == "translation":
            return 6 / np.pi * np.arcsin(rho / 2)
        return 1 - (1 - rho**2) * special.hyp2f1(1, 1, 3, rho**2)
