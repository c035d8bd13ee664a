"""Stationary covariances of unit variance."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.fields.limits import require_positive, require_within
from hpcuq.fields.radial import RADII, from_spectrum, tabulate


@dataclass(frozen=True)
class Covariance(ABC):
    """profile(r), where r is the norm of the lag in units of `length`: one number, or one an axis.

    `rotation` turns the axes of the lengths, in degrees: one angle in a plane, and in space three,
    about x, then y, then z.
    """

    length: float | Sequence[float]
    _: KW_ONLY
    rotation: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not np.size(self.length):
            raise InputError("a correlation length must be given")
        require_positive(**{"a correlation length": self.length})
        require_within(-1e6, 1e6, rotation=() if self.rotation is None else self.rotation)

    @abstractmethod
    def profile(self, r: Array) -> Array:
        """The correlation at distances `r`, which are in units of the length."""

    def density(self, k: Array, dimensions: int) -> Array:
        """The spectrum of `profile` at wave numbers of norm k. It integrates to 1."""
        raise InputError("this covariance has no known spectrum; use the sampler 'circulant'")

    def scaling(self, dimensions: int) -> Array:
        """The (d, d) matrix that takes a row of coordinates to units of the length."""
        lengths = np.atleast_1d(np.asarray(self.length, dtype=float))
        if len(lengths) not in (1, dimensions):
            raise InputError(f"{len(lengths)} lengths are given for {dimensions} axes")
        return self.axes(dimensions) / lengths

    def scaled(self, points: Array) -> Array:
        """Points, (n, dimensions), turned and stretched so that every correlation length is 1."""
        return points @ self.scaling(points.shape[-1])

    def __call__(self, lag: Array) -> Array:
        """(..., d) -> (...)."""
        return self.profile(np.linalg.norm(self.scaled(lag), axis=-1))

    def on_lattice(self, lags: Sequence[Array]) -> Array:
        """The covariance for every combination of the lags along each axis."""
        return self.profile(lattice_norms(lags, self.scaling(len(lags))))

    def reach(self, level: float) -> float:
        """The r beyond which the profile stays within ± `level`."""
        r = np.geomspace(1e-4, 1e4, 4000)
        last = np.flatnonzero(np.abs(self.profile(r[:-1])) > level).max(initial=0)
        return float(r[last + 1])

    def extents(self, dimensions: int) -> Array:
        """How far r = 1 reaches along each coordinate axis."""
        return np.linalg.norm(np.linalg.inv(self.scaling(dimensions)), axis=0)

    def axes(self, dimensions: int) -> Array:
        """(dimensions, dimensions): the directions of its lengths, after the `rotation`."""
        axes = np.eye(dimensions)
        if self.rotation is None:
            return axes
        angles = np.radians(np.atleast_1d(self.rotation))
        planes = {2: [(0, 1)], 3: [(1, 2), (2, 0), (0, 1)]}.get(dimensions, [])
        if len(angles) != len(planes):
            raise InputError(
                f"a rotation of {dimensions} axes takes {len(planes)} angles, not {len(angles)}"
            )
        for (i, j), angle in zip(planes, angles, strict=True):
            cos, sin = math.cos(angle), math.sin(angle)
            axes[[i, j]] = np.array([[cos, -sin], [sin, cos]]) @ axes[[i, j]]
        return axes


def lattice_norms(ticks: Sequence[Array], matrix: Array) -> Array:
    """|row @ matrix| for every row that takes one entry from each of `ticks`."""
    spread = np.ix_(*ticks)
    columns = (sum(w * t for w, t in zip(column, spread, strict=True) if w) for column in matrix.T)
    return np.sqrt(sum(column**2 for column in columns))


class SquaredExponential(Covariance):
    """The correlation exp(−r²), at the distance r in units of `length`. Its fields are smooth."""

    def profile(self, r: Array) -> Array:
        """exp(−r²), for distances `r` in units of the length."""
        return np.exp(-r * r)

    def density(self, k: Array, dimensions: int) -> Array:
        return np.exp(-k * k / 4) / (4 * np.pi) ** (dimensions / 2)


@dataclass(frozen=True)
class Matern(Covariance):
    """The correlation 2^(1 − ν)/Γ(ν) s^ν K_ν(s), with s = √(2ν) r and r in units of `length`.

    `nu` sets the smoothness. At ν = ½ it is the exponential.
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(0.1, 20, nu=self.nu)

    def profile(self, r: Array) -> Array:
        """The correlation at distances `r`, which are in units of the length."""
        if self.nu not in (0.5, 1.5, 2.5):
            return self._table(r)
        s = math.sqrt(2 * self.nu) * r
        return np.exp(-s) * (
            1 if self.nu == 0.5 else 1 + s if self.nu == 1.5 else 1 + s + s * s / 3
        )

    def density(self, k: Array, dimensions: int) -> Array:
        power = self.nu + dimensions / 2
        peak = special.poch(self.nu, dimensions / 2) / (2 * np.pi * self.nu) ** (dimensions / 2)
        return peak * (1 + k * k / (2 * self.nu)) ** -power

    @cached_property
    def _table(self) -> Callable[[Array], Array]:
        """Bessel functions are too slow for millions of lags."""
        s = math.sqrt(2 * self.nu) * RADII
        return tabulate(2 / special.gamma(self.nu) * (s / 2) ** self.nu * special.kv(self.nu, s))


@dataclass(frozen=True, init=False)
class Exponential(Matern):
    """The correlation exp(−r), at the distance r in units of `length`. Its fields are rough."""

    nu: float = 0.5

    def __init__(
        self, length: float | Sequence[float], *, rotation: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(length, 0.5, rotation=rotation)


@dataclass(frozen=True)
class Function(Covariance):
    """Your own correlation: a `function` of an array of distances in units of `length`, 1 at 0."""

    function: Callable[[Array], Array]

    def __post_init__(self) -> None:
        super().__post_init__()
        with np.errstate(all="ignore"):
            values = np.asarray(self.function(RADII), dtype=float)
        if values.shape != RADII.shape or not np.isfinite(values).all():
            raise InputError(
                "the covariance function must give one finite number for each r above 0"
            )
        if abs(values[0] - 1) > 0.01:
            raise InputError(
                f"the covariance function must tend to 1 at r = 0, not to {values[0]:.4g}"
            )
        if np.abs(values).max() > 1 + 1e-9:
            raise InputError(
                "the covariance is not positive definite: it exceeds its value at r = 0"
            )

    def profile(self, r: Array) -> Array:
        """The correlation at distances `r`, which are in units of the length."""
        return np.where(r > 0, self.function(np.maximum(r, RADII[0])), 1.0)


@dataclass(frozen=True)
class Spectrum(Covariance):
    """Your own spectrum in so many `dimensions`: a function of |k| · length, of any scale."""

    function: Callable[[Array], Array]
    dimensions: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.profile(np.zeros(1))

    def profile(self, r: Array) -> Array:
        """The correlation at distances `r`, by the transform of the spectrum."""
        return self._transform[0](r)

    def density(self, k: Array, dimensions: int) -> Array:
        return self.function(np.maximum(k, RADII[0])) / self._transform[1]

    def scaling(self, dimensions: int) -> Array:
        if dimensions != self.dimensions:
            raise InputError(
                f"the spectrum is one in {self.dimensions} dimensions, not {dimensions}"
            )
        return super().scaling(dimensions)

    @cached_property
    def _transform(self) -> tuple[Callable[[Array], Array], float]:
        values, total = from_spectrum(self.function, self.dimensions)
        return tabulate(values), total
