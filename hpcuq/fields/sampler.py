"""What every sampler of Gaussian fields provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from hpcuq.arrays import Array
from hpcuq.fields.anchors import Anchors
from hpcuq.fields.covariance import Covariance
from hpcuq.fields.noise import Noise, key_of


class Sampler(ABC):
    """A map from `size` standard normals to a field of zero mean and unit variance.

    It is linear, unless it has random phases.
    """

    method: str
    size: int
    shape: tuple[int, ...]
    error: float  # the largest error in the covariance of any two points
    # Makes, at the first draw, what keeps the draws alike when the covariance changes.
    make_noise: Callable[[], Noise] | None = None

    @abstractmethod
    def __call__(self, normals: Array) -> Array:
        """(size,) -> shape."""

    def normals(self, rng: np.random.Generator) -> Array:
        """(size,) independent standard normals: those of `draw`."""
        return self._noise(key_of(rng)) if self.make_noise else rng.standard_normal(self.size)

    @cached_property
    def _noise(self) -> Noise:
        assert self.make_noise is not None
        return self.make_noise()

    def noise_for(self, anchors: Anchors) -> Noise:
        """Where the normals belong to their numbers, apart from what the anchors hold."""
        return anchors.noise(self.size, lambda: self.rows(anchors.numbers))

    def rows(self, points: Array) -> Array:
        """(points, size): the weights of the normals at the points with these numbers."""
        return self.transposed(points[:, None] == np.arange(math.prod(self.shape)))

    def draw(self, rng: np.random.Generator | int | None = None) -> Array:
        """One Gaussian field's values at its points. `rng` is a generator or a seed."""
        return self(self.normals(np.random.default_rng(rng)))

    def many(self, normals: Array) -> Array:
        """(count, size) -> (count, points)."""
        return np.array([self(row).ravel() for row in normals])

    def transposed(self, values: Array) -> Array:
        """(count, points) -> (count, size): the transpose of `many`. This default is slow."""
        steps = range(0, self.size, 64)
        units = (np.eye(min(64, self.size - first), self.size, first) for first in steps)
        return np.hstack([values @ self.many(rows).T for rows in units])

    def linearised(self, normals: Array) -> "Sampler":
        """Its derivative at these normals. A linear sampler is its own."""
        return self


class Constant(Sampler):
    """One random number."""

    method, size, shape, error = "one number", 1, (1,), 0.0

    def __call__(self, normals: Array) -> Array:
        return normals

    def many(self, normals: Array) -> Array:
        return normals

    def transposed(self, values: Array) -> Array:
        return values.astype(float)


class Mapped(Sampler):
    """A linear `function` of another sampler's field. `back` is its transpose, on flat values."""

    def __init__(
        self,
        source: Sampler,
        function: Callable[[Array], Array],
        back: Callable[[Array], Array],
        shape: tuple[int, ...],
        error: float = 0.0,
    ) -> None:
        self.source, self.function, self.back, self.shape = source, function, back, shape
        self.method, self.size, self.error = source.method, source.size, source.error + error

    def __call__(self, normals: Array) -> Array:
        return self.function(self.source(normals))

    def normals(self, rng: np.random.Generator) -> Array:
        return self.source.normals(rng)

    def draw(self, rng: np.random.Generator | int | None = None) -> Array:
        return self.function(self.source.draw(rng))

    def many(self, normals: Array) -> Array:
        return np.array([self.function(row).ravel() for row in self.source.many(normals)])

    def transposed(self, values: Array) -> Array:
        return self.source.transposed(np.array([self.back(row).ravel() for row in values]))

    def linearised(self, normals: Array) -> Sampler:
        source = self.source.linearised(normals)
        return (
            self if source is self.source else Mapped(source, self.function, self.back, self.shape)
        )


def read_off(source: Sampler, index: Array, error: float = 0.0) -> Sampler:
    """The values at the flat positions `index`."""
    return Mapped(
        source,
        lambda values: values.take(index),
        lambda values: np.bincount(index.ravel(), values, math.prod(source.shape)),
        index.shape,
        error,
    )


def innermost(sampler: Sampler) -> Sampler:
    """The sampler that takes the normals."""
    return innermost(sampler.source) if isinstance(sampler, Mapped) else sampler


class RandomPhases(Sampler):
    """Fixes the amplitude of each wave, whose cosine and sine a pair of normals multiplies.

    The covariance stays, but the field is Gaussian only if many waves matter.
    """

    def __init__(self, source: Sampler) -> None:
        self.source, self.method = source, f"{source.method} with random phases"
        self.size, self.shape, self.error = source.size, source.shape, source.error

    def __call__(self, normals: Array) -> Array:
        pairs = normals.reshape(-1, 2)
        radius = np.maximum(np.hypot(pairs[:, :1], pairs[:, 1:]), 1e-300)
        return self.source((np.sqrt(2) * pairs / radius).ravel())

    def normals(self, rng: np.random.Generator) -> Array:
        return self.source.normals(rng)

    def linearised(self, normals: Array) -> Sampler:
        return _Turning(self.source, normals.reshape(-1, 2))


class _Turning(Sampler):
    """The derivative of random phases: only a pair's change across itself turns its wave."""

    def __init__(self, source: Sampler, pairs: Array) -> None:
        self.source, self.method = source, source.method
        self.size, self.shape, self.error = source.size, source.shape, source.error
        with np.errstate(invalid="ignore"):  # a pair of zeros has no phase
            self._across = pairs[:, ::-1] * [-1, 1] / np.hypot(pairs[:, :1], pairs[:, 1:]) ** 1.5

    def __call__(self, normals: Array) -> Array:
        return self.source(self._turned(normals[None])[0])

    def transposed(self, values: Array) -> Array:
        return self._turned(self.source.transposed(values))

    def _turned(self, rows: Array) -> Array:
        turns = np.vecdot(rows.reshape(len(rows), -1, 2), np.sqrt(2) * self._across)
        return (turns[..., None] * self._across).reshape(rows.shape)


def probed_error(
    covariance: Covariance, points: Array, columns: Callable[[Array], Array], rounds: int = 1
) -> float:
    """The largest error in 24 whole columns of a sampler's covariance, where all would cost too much.

    `columns` takes point numbers (m,) and gives (n, m). The probes include the outermost points. Each
    further round probes the new points at which the columns of the last were most wrong.
    """
    spread = np.random.default_rng(0).choice(len(points), min(len(points), 24), replace=False)
    probes = np.concatenate([points.argmin(axis=0), points.argmax(axis=0), spread])[:24]
    scaled, fresh, worst = covariance.scaled(points), np.ones(len(points), bool), 0.0
    for _ in range(rounds):
        fresh[probes], following = False, []
        for i, actual in zip(probes, columns(probes).T, strict=True):
            errors = np.abs(actual - covariance.profile(cdist(scaled[i : i + 1], scaled)[0]))
            worst = float(errors.max(initial=worst))
            following.append((errors * fresh).argmax())
        probes = np.array(following)
    return worst
