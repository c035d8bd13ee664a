"""Random vectors: a Gaussian, an ensemble, or a chaos. What one update gives, the next can take."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcuq import chaos
from hpcuq.arrays import Array, finite, whole
from hpcuq.errors import InputError, at
from hpcuq.lowrank import factorise


class Gaussian:
    """A normal vector with this `mean`, (size,).

    `spread` is one standard deviation, one for each component, or a covariance matrix.
    """

    def __init__(self, mean: ArrayLike, spread: ArrayLike) -> None:
        self.mean, spread = np.atleast_1d(finite("mean", mean)), finite("spread", spread)
        self.shape = self.mean.shape
        if self.mean.ndim > 1 or spread.shape not in ((), self.shape, self.shape * 2):
            raise InputError(
                f"the prior's mean has shape {self.shape} and its spread {spread.shape}; give a "
                "vector, with one standard deviation, one for each entry, or a covariance matrix"
            )
        stds = np.diag(spread) if spread.ndim == 2 else spread
        if not (stds > 0).all():
            raise InputError("the prior's spread must be above 0 in every component")
        self.std = np.sqrt(stds) if spread.ndim == 2 else np.broadcast_to(stds, self.shape)
        self._factor = None  # of the correlation, so that the components' units do not matter
        if spread.ndim == 2:
            with at("the prior"):
                self._factor = factorise(spread / np.outer(self.std, self.std))
        self.germs = len(self.mean if self._factor is None else self._factor)

    def from_normals(self, normals: Array) -> Array:
        """(n, germs) -> (n, size)."""
        return self.mean + self.std * (normals if self._factor is None else normals @ self._factor)

    def transposed(self, weights: Array) -> Array:
        """(n, size) -> (n, germs): the transpose of the linear part of `from_normals`."""
        return weights * self.std if self._factor is None else weights * self.std @ self._factor.T

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Array:
        """Independent draws, one in each row, which `seed` fixes."""
        shape = whole("the count", count, 0), self.germs
        return self.from_normals(np.random.default_rng(seed).standard_normal(shape))

    def expansion(self, normals: chaos.Chaos | None = None) -> chaos.Chaos:
        """`from_normals` for a chaos, which by default is the germs themselves."""
        z = chaos.germs(self.germs) if normals is None else normals
        return (z if self._factor is None else z @ self._factor) * self.std + self.mean


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A random vector as equally weighted `members`, (count, size)."""

    members: Array  # (count, size)
    normals: Array | None = None  # (count, germs): what the prior maps to the members, if known

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", finite("members", self.members))
        if self.members.ndim != 2 or len(self.members) < 2:
            raise InputError(f"members must be two rows or more, not of shape {self.members.shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one member."""
        return self.members.shape[1:]

    @property
    def mean(self) -> Array:
        """Over the members."""
        return self.members.mean(axis=0)

    @property
    def std(self) -> Array:
        """Each entry's standard deviation over the members."""
        return self.members.std(axis=0, ddof=1)

    @property
    def covariance(self) -> Array:
        """(size, size), over the members."""
        return np.atleast_2d(np.cov(self.members.T))

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Array:
        """Members, which repeat only if there are too few."""
        count = whole("the count", count, 0)
        return np.random.default_rng(seed).choice(self.members, count, count > len(self.members))


Variable = Gaussian | Ensemble | chaos.Chaos
