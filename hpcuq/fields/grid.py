"""A regular grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.fields.limits import require_positive, require_within


@dataclass(frozen=True)
class Grid:
    """`shape` points along each axis from 0 to `size`, both ends included."""

    shape: Sequence[int]
    size: Sequence[float]

    def __post_init__(self) -> None:
        if not 1 <= len(self.shape) == len(self.size) <= 3:
            raise InputError("a grid's shape and size need the same number of entries, from 1 to 3")
        if min(self.shape) < 2 or not min(self.size) > 0:
            raise InputError("a grid needs at least 2 points and a size above 0 along each axis")
        require_within(2, 1e12, shape=self.shape)
        require_positive(size=self.size)

    @property
    def spacing(self) -> Array:
        """(dimensions,): between neighbouring points."""
        return np.array(self.size, float) / (np.array(self.shape) - 1)

    @property
    def ticks(self) -> list[Array]:
        """The coordinates along each axis."""
        return [
            np.linspace(0, float(size), n) for size, n in zip(self.size, self.shape, strict=True)
        ]

    @property
    def points(self) -> Array:
        """(*shape, d)."""
        return np.stack(np.meshgrid(*self.ticks, indexing="ij"), axis=-1)

    def nearest(self, points: Array) -> Array:
        """The flat index of the grid point nearest to each of `points`, (n, d)."""
        index = np.rint(points / self.spacing).astype(np.intp)
        if (index < 0).any() or (index >= self.shape).any():
            raise InputError(f"a grid of size {list(self.size)} does not cover all the points")
        return np.ravel_multi_index(tuple(index.T), self.shape)
