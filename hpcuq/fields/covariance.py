"""Stationary covariances of unit variance."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError


@dataclass(frozen=True)
class Covariance(ABC):
    """profile(r), where r is the norm of the lag divided by `length`: one number, or one an axis."""

    length: float | Sequence[float]

    def __post_init__(self) -> None:
        lengths = np.asarray(self.length, dtype=float)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            raise InputError(f"a correlation length must be above 0, not {self.length}")

    @abstractmethod
    def profile(self, r: Array) -> Array: ...

    def scaling(self, dimensions: int) -> Array:
        """The (d, d) matrix that takes a row of coordinates to units of the length."""
        lengths = np.atleast_1d(np.asarray(self.length, dtype=float))
        if len(lengths) not in (1, dimensions):
            raise InputError(f"{len(lengths)} lengths are given for {dimensions} axes")
        return np.eye(dimensions) / lengths

    def __call__(self, lag: Array) -> Array:
        """(..., d) -> (...)."""
        return self.profile(np.linalg.norm(lag @ self.scaling(lag.shape[-1]), axis=-1))

    def on_lattice(self, lags: Sequence[Array]) -> Array:
        """The covariance for every combination of the lags along each axis."""
        open_lags = np.ix_(*lags)
        squared = sum(
            sum(w * lag for w, lag in zip(column, open_lags, strict=True) if w) ** 2
            for column in self.scaling(len(lags)).T
        )
        return self.profile(np.sqrt(squared))

    def reach(self, level: float) -> float:
        """The r beyond which the profile stays within ± `level`."""
        r = np.geomspace(1e-4, 1e4, 4000)
        return float(
            r[min(np.flatnonzero(np.abs(self.profile(r)) > level).max(initial=0) + 1, 3999)]
        )


class SquaredExponential(Covariance):
    """exp(−r²)."""

    def profile(self, r: Array) -> Array:
        return np.exp(-r * r)


class Exponential(Covariance):
    """exp(−r)."""

    def profile(self, r: Array) -> Array:
        return np.exp(-r)
