"""A random field: Gaussian fields from a sampler, mapped through a marginal."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fields.covariance import Covariance
from hpcuq.fields.marginals import Marginal, Normal
from hpcuq.fields.sampler import Sampler

_PIECE = 1 << 16


def generator(seed: int, name: str, number: int) -> np.random.Generator:
    """The random stream of the field `name` in the sample `number`, for a study's `seed`.

    It depends on nothing else.
    """
    digest = hashlib.blake2b(f"{seed}:{number}:{name}".encode(), digest_size=16).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))


@dataclass(frozen=True, eq=False)
class RandomField:
    """A sampler's Gaussian fields, mapped point by point through a marginal."""

    sampler: Sampler
    marginal: Marginal = field(default_factory=Normal)

    @property
    def size(self) -> int:
        """How many standard normals one realisation takes."""
        return self.marginal.gaussians * self.sampler.size

    def __call__(self, normals: Array) -> Array:
        """(size,) -> the sampler's shape."""
        return self._map([self.sampler(z) for z in normals.reshape(self.marginal.gaussians, -1)])

    def many(self, normals: Array) -> Array:
        """(n, size) -> (n, points). The last bits of a row may depend on the others."""
        parts = normals.reshape(len(normals), self.marginal.gaussians, -1).transpose(1, 0, 2)
        return self.marginal(*map(self.sampler.many, parts))

    def normals(self, rng: np.random.Generator) -> Array:
        """(size,) independent standard normals: those of `draw`."""
        parts = [self.sampler.normals(rng) for _ in range(self.marginal.gaussians)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def draw(self, rng: np.random.Generator | int | None = None) -> Array:
        """One field's values at the sampler's points. `rng` is a generator or a seed."""
        rng = np.random.default_rng(rng)
        return self._map([self.sampler.draw(rng) for _ in range(self.marginal.gaussians)])

    def linearise(self, normals: Array) -> "LinearField":
        """Its values at the normals (size,), and its derivative there."""
        parts = normals.reshape(self.marginal.gaussians, -1)
        gaussians = [self.sampler(z).astype(float) for z in parts]
        with np.errstate(all="ignore"):
            values, slopes = self.marginal(*gaussians), self.marginal.slopes(*gaussians)
        samplers = [self.sampler.linearised(z) for z in parts]
        return LinearField(values, samplers, np.reshape(slopes, (len(parts), -1)))

    def _map(self, gaussians: list[Array]) -> Array:
        """A large field goes piece by piece, so that the marginal's work stays in the cache."""
        if gaussians[0].size <= _PIECE or self.marginal == Normal():
            return self.marginal(*gaussians)
        flat = [g.ravel() for g in gaussians]
        for first in range(0, len(flat[0]), _PIECE):
            piece = slice(first, first + _PIECE)
            flat[0][piece] = self.marginal(*(g[piece] for g in flat))
        return flat[0].reshape(gaussians[0].shape)


@dataclass(frozen=True, eq=False)
class LinearField:
    """The change of a field is Σ slope · (the change of a Gaussian), over its Gaussians."""

    values: Array
    samplers: list[Sampler]  # linear
    slopes: Array  # (Gaussians, points)

    def forward(self, directions: Array) -> Array:
        """(k, size) -> (k, points)."""
        changes = np.zeros((len(directions), self.values.size))
        parts = directions.reshape(len(directions), len(self.slopes), -1).transpose(1, 0, 2)
        for sampler, slope, part in zip(self.samplers, self.slopes, parts, strict=True):
            if part.any():
                changes += slope * sampler.many(part)
        return changes

    def backward(self, weights: Array) -> Array:
        """(k, points) -> (k, size): the transpose."""
        on_gaussians, first = weights[:, None] * self.slopes, self.samplers[0]
        if all(sampler is first for sampler in self.samplers):  # then one pass serves them all
            found = first.transposed(on_gaussians.reshape(-1, self.values.size))
            return found.reshape(len(weights), -1)
        return np.hstack([s.transposed(on_gaussians[:, i]) for i, s in enumerate(self.samplers)])


def effective_length(covariance: Covariance, marginal: Marginal) -> float:
    """The distance at which a field with this `covariance` and `marginal` has the correlation 1/e.

    It is in units of the covariance's length.
    """
    r = np.linspace(0, covariance.reach(0.1), 4000)
    return float(r[np.argmax(marginal.correlation(covariance.profile(r)) < np.exp(-1))])
