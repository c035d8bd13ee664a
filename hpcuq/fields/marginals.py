"""Pointwise maps from standard Gaussian fields to other distributions."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.fields.limits import LARGEST, require_bounded, require_positive, require_within

_NORMALS = np.linspace(-8, 8, 16_001)
_STEP = 2.0**-20  # far below the spacing of those
_SHAPES = 1e-4, 1e9  # beyond which the quantiles of Gamma and Beta are lost in rounding


class Marginal(ABC):
    """By default a monotone map of one Gaussian field, which is then its own quantile function."""

    @property
    def gaussians(self) -> int:
        """How many independent Gaussian fields go in."""
        return 1

    @property
    def monotone(self) -> bool:
        """Whether the field is `translate` of one Gaussian field."""
        return True

    @abstractmethod
    def translate(self, g: Array) -> Array:
        """F⁻¹(Φ(g))."""

    def __call__(self, *g: Array) -> Array:
        return self.translate(*g)

    def slopes(self, *g: Array) -> list[Array]:
        """The derivative by each Gaussian. By default that of a table, by a central difference."""
        return [(self.translate(g[0] + _STEP) - self.translate(g[0] - _STEP)) / (2 * _STEP)]

    def invert(self, values: Array) -> Array:
        """The g that translates to each value; ±inf outside the distribution's range."""
        table = self.translate(np.array([-8.0, 8.0]))
        below, above = np.full(np.shape(values), -8.0), np.full(np.shape(values), 8.0)
        for _ in range(60):
            middle = (below + above) / 2
            low = self.translate(middle) < values
            below, above = np.where(low, middle, below), np.where(low, above, middle)
        return np.where(values <= table[0], -np.inf, np.where(values >= table[-1], np.inf, above))

    @property
    def median(self) -> float:
        """The value that a field has in the nominal body."""
        return float(self.translate(np.zeros(1))[0])

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of all values but about one in a billion."""
        low, high = self.translate(np.array([-6.0, 6.0]))
        return float(low), float(high)

    def correlation(self, rho: Array) -> Array:
        """The correlation of the field where that of its Gaussians is `rho`: Mehler's series."""
        g, values = _NORMALS, self.translate(_NORMALS)
        density = np.exp(-g * g / 2) * (g[1] - g[0]) / math.sqrt(2 * math.pi)
        values = values - density @ values
        previous, hermite, power = np.ones_like(g), g, [0.0]
        for k in range(1, 80):
            power.append(float(density @ (values * hermite)) ** 2)
            previous, hermite = hermite, (g * hermite - math.sqrt(k) * previous) / math.sqrt(k + 1)
        variance = density @ values**2
        power.append(max(variance - sum(power), 0))  # the rest matters only near ρ = 1
        if not sum(power) > 0:  # its spread is lost in rounding
            return rho
        return np.polynomial.polynomial.polyval(rho, np.array(power) / sum(power))


def _require_storable(marginal: Marginal) -> None:
    with np.errstate(all="ignore"):
        ends = marginal.translate(np.array([-8.0, 0.0, 8.0]))
    if not (np.abs(ends) < np.finfo(np.float32).max).all():
        raise InputError("the distribution reaches values beyond 3e38, which cannot be stored")


@dataclass(frozen=True)
class Normal(Marginal):
    """The normal distribution: mean + std · G, for a standard Gaussian field G."""

    mean: float = 0.0
    std: float = 1.0

    def __post_init__(self) -> None:
        require_bounded(mean=self.mean)
        require_positive(std=self.std)

    def translate(self, g: Array) -> Array:
        return g if (self.mean, self.std) == (0, 1) else self.mean + self.std * g

    def slopes(self, *g: Array) -> list[Array]:
        return [np.full(g[0].shape, float(self.std))]

    def invert(self, values: Array) -> Array:
        return (values - self.mean) / self.std

    def correlation(self, rho: Array) -> Array:
        return rho


@dataclass(frozen=True)
class Lognormal(Marginal):
    """exp(μ + σG). `mean` and `std` are those of the field itself, not of its logarithm."""

    mean: float
    std: float

    def __post_init__(self) -> None:
        require_positive(mean=self.mean, std=self.std)
        require_within(1e-30, 1e6, **{"std / mean": self.std / self.mean})
        _require_storable(self)

    @property
    def log_variance(self) -> float:
        """Of its logarithm: ln(1 + std²/mean²)."""
        return math.log1p((self.std / self.mean) ** 2)

    def translate(self, g: Array) -> Array:
        return self.mean * np.exp(math.sqrt(self.log_variance) * g - self.log_variance / 2)

    def slopes(self, *g: Array) -> list[Array]:
        return [math.sqrt(self.log_variance) * self.translate(*g)]

    def correlation(self, rho: Array) -> Array:
        return np.expm1(self.log_variance * rho) / math.expm1(self.log_variance)


class _Tabulated(Marginal):
    """A quantile function that is too slow for millions of values is interpolated, to about 1e-7."""

    @abstractmethod
    def quantile(self, below: Array, above: Array) -> Array:
        """The value with these two shares of the distribution on either side."""

    @cached_property
    def _table(self) -> Array:
        return self.quantile(special.ndtr(_NORMALS), special.ndtr(-_NORMALS))

    def translate(self, g: Array) -> Array:
        place = (np.clip(g, -8, 8, dtype=float) + 8) * ((len(_NORMALS) - 1) / 16)
        i = np.minimum(place.astype(np.intp), len(_NORMALS) - 2)
        return self._table[i] + (place - i) * (self._table[i + 1] - self._table[i])


def _halves(name: str, value: float) -> int:
    if 2 * value != round(2 * value) or value > 50:
        raise InputError(
            f"this construction needs {name} to be a multiple of 0.5 up to 50, not {value:g}"
        )
    return round(2 * value)


def _squares(g: tuple[Array, ...]) -> Array:
    total = g[0] * g[0]
    for other in g[1:]:
        total += other * other
    return total


@dataclass(frozen=True)
class Gamma(_Tabulated):
    """The Gamma distribution, with the mean shape · scale.

    Its `construction` is a translation, or scale/2 times the sum of 2 · shape squared Gaussian
    fields.
    """

    shape: float
    scale: float = 1.0
    construction: Literal["translation", "sum-of-squares"] = "translation"

    def __post_init__(self) -> None:
        require_within(*_SHAPES, shape=self.shape)
        require_positive(scale=self.scale, fields=self.gaussians, mean=self.shape * self.scale)

    @property
    def monotone(self) -> bool:
        return self.construction == "translation"

    @property
    def gaussians(self) -> int:
        return 1 if self.monotone else _halves("shape", self.shape)

    def quantile(self, below: Array, above: Array) -> Array:
        low, high = special.gammaincinv(self.shape, below), special.gammainccinv(self.shape, above)
        return self.scale * np.where(below < 0.5, low, high)

    def __call__(self, *g: Array) -> Array:
        return self.translate(*g) if self.monotone else self.scale / 2 * _squares(g)

    def slopes(self, *g: Array) -> list[Array]:
        return super().slopes(*g) if self.monotone else [self.scale * each for each in g]

    def correlation(self, rho: Array) -> Array:
        return super().correlation(rho) if self.monotone else rho**2


@dataclass(frozen=True)
class Beta(_Tabulated):
    """The Beta distribution with the shapes `a` and `b`, on [low, high].

    Its `construction` is a translation, or X/(X + Y) for two Gamma fields of these shapes.
    """

    a: float
    b: float
    low: float = 0.0
    high: float = 1.0
    construction: Literal["translation", "gamma-ratio"] = "translation"

    def __post_init__(self) -> None:
        require_within(*_SHAPES, a=self.a, b=self.b)
        require_positive(fields=self.gaussians)
        require_bounded(low=self.low, high=self.high)
        if not self.low < self.high:
            raise InputError(f"low ({self.low:g}) must be below high ({self.high:g})")
        require_positive(**{"high - low": self.high - self.low})

    @property
    def monotone(self) -> bool:
        return self.construction == "translation"

    @property
    def gaussians(self) -> int:
        return 1 if self.monotone else _halves("a", self.a) + _halves("b", self.b)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def quantile(self, below: Array, above: Array) -> Array:
        return self.low + (self.high - self.low) * special.betaincinv(self.a, self.b, below)

    def __call__(self, *g: Array) -> Array:
        if self.monotone:
            return self.translate(*g)
        share, rest = _squares(g[: round(2 * self.a)]), _squares(g[round(2 * self.a) :])
        rest += share
        share /= rest
        return share if self.bounds == (0, 1) else self.low + (self.high - self.low) * share

    def slopes(self, *g: Array) -> list[Array]:
        if self.monotone:
            return super().slopes(*g)
        first, second = g[: round(2 * self.a)], g[round(2 * self.a) :]
        x, y = _squares(first), _squares(second)
        scale = 2 * (self.high - self.low) / (x + y) ** 2
        x, y = scale * x, scale * y
        return [*(y * each for each in first), *(-x * each for each in second)]

    def correlation(self, rho: Array) -> Array:
        if self.monotone:
            return super().correlation(rho)
        squared = np.minimum(rho**2, 1 - 1e-12)
        return 1 - (1 - squared) * special.hyp2f1(1, 1, self.a + self.b + 1, squared)


class Uniform(Beta):
    """The uniform distribution on [low, high].

    By its `construction` it is Φ(G) of one Gaussian field, or (G1² + G2²)/(G1² + G2² + G3² + G4²).
    """

    def __init__(
        self,
        low: float = 0.0,
        high: float = 1.0,
        construction: Literal["translation", "gamma-ratio"] = "translation",
    ) -> None:
        super().__init__(1, 1, low, high, construction)

    def translate(self, g: Array) -> Array:
        return self.low + (self.high - self.low) * special.ndtr(g)

    def correlation(self, rho: Array) -> Array:
        return 6 / np.pi * np.arcsin(rho / 2) if self.monotone else super().correlation(rho)


class Translation(_Tabulated):
    """Any continuous `distribution` of SciPy, frozen as in scipy.stats.weibull_min(2, scale=5)."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        if not hasattr(distribution, "pdf"):
            raise InputError("the distribution must be a continuous one")
        unnamed = {"a parameter": getattr(distribution, "args", ())}
        require_within(-1e18, 1e18, **unnamed, **getattr(distribution, "kwds", {}))
        with np.errstate(all="ignore"):
            if not np.isfinite(self._table).all():
                raise InputError("the distribution's parameters are outside their range")
        require_positive(**{"the width of the distribution": np.ptp(self._table)})

    def quantile(self, below: Array, above: Array) -> Array:
        """Solved for at fewer points, since some of SciPy's distributions take milliseconds for one."""
        from scipy.interpolate import PchipInterpolator  # slow to import

        g, below, above = _NORMALS[::10], below[::10], above[::10]
        values = np.concatenate(
            [self.distribution.ppf(below[g < 0]), self.distribution.isf(above[g >= 0])]
        )
        known = np.isfinite(values)
        known &= np.abs(values) <= LARGEST
        if not known[np.abs(g) <= 6].all():
            return np.full(len(_NORMALS), np.nan)
        return PchipInterpolator(g[known], values[known])(
            np.clip(_NORMALS, g[known][0], g[known][-1])
        )


class Empirical(Marginal):
    """The distribution of measured `values`, interpolated between them. It never leaves their
    range.
    """

    def __init__(self, values: ArrayLike) -> None:
        try:
            self.values = np.sort(np.asarray(values, dtype=float).ravel())
        except OverflowError:
            self.values = np.empty(0)
        if len(self.values) < 2 or not np.isfinite(self.values).all() or not np.ptp(self.values):
            raise InputError("a measured sample needs at least two different values, all finite")
        require_bounded(**{"a measured value": self.values[[0, -1]]})
        require_positive(**{"the range of the measured values": np.ptp(self.values)})

    def translate(self, g: Array) -> Array:
        shares = (np.arange(len(self.values)) + 0.5) / len(self.values)
        return np.interp(special.ndtr(g), shares, self.values)
