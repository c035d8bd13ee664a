"""What every sampler of Gaussian fields provides."""

from abc import ABC, abstractmethod

import numpy as np

from hpcuq.arrays import Array


class Sampler(ABC):
    """A linear map from `size` standard normals to a field of zero mean and unit variance."""

    method: str
    size: int
    shape: tuple[int, ...]
    error: float  # the largest error in the covariance of any two points

    @abstractmethod
    def __call__(self, normals: Array) -> Array:
        """(size,) -> shape."""

    def draw(self, rng: np.random.Generator) -> Array:
        return self(rng.standard_normal(self.size))


class Constant(Sampler):
    """One random number."""

    method, size, shape, error = "one number", 1, (1,), 0.0

    def __call__(self, normals: Array) -> Array:
        return normals


class ReadOff(Sampler):
    """Another sampler's values at the flat positions `index`."""

    def __init__(self, source: Sampler, index: Array, error: float = 0.0) -> None:
        self.source, self.index = source, index
        self.method, self.size, self.shape = source.method, source.size, index.shape
        self.error = source.error + error

    def __call__(self, normals: Array) -> Array:
        return self.source(normals).take(self.index)

    def draw(self, rng: np.random.Generator) -> Array:
        return self.source.draw(rng).take(self.index)
