"""A mixture of Gaussians, each of which differs from the standard one along a single direction."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import special

from hpcuq.arrays import Array
from hpcuq.risk.weighted import systematic


@dataclass(frozen=True, eq=False)
class Mixture:
    directions: Array  # (components, size), of unit length
    means: Array  # along each
    spreads: Array
    shares: Array

    def scaled(self, total: float) -> "Mixture":
        """With shares that sum to this."""
        return replace(self, shares=self.shares * (total / (self.shares.sum() or 1)))

    def __getitem__(self, chosen: Array) -> "Mixture":
        return Mixture(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def plan(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each draw's component, and its place along the direction. Both are stratified."""
        chosen = rng.permutation(systematic(self.shares, count, rng))
        scores = special.ndtri((rng.permutation(count) + rng.uniform(1e-12, 1, count)) / count)
        return chosen, self.means[chosen] + self.spreads[chosen] * scores

    def moved(self, normals: Array, component: int, place: float) -> Array:
        """Standard normals (size,) as a draw of the plan."""
        direction = self.directions[component]
        return normals + (place - direction @ normals) * direction

    def log_parts(self, normals: Array) -> Array:
        """(n, components): the logarithm of each one's share of the density over the standard one."""
        along = normals @ self.directions.T
        own = np.square((along - self.means) / self.spreads)
        return np.log(self.shares / self.spreads) + (along * along - own) / 2

    def log_density(self, normals: Array) -> Array:
        """(n,): over the standard one."""
        return special.logsumexp(self.log_parts(normals), axis=1)


def about(points: Array) -> Mixture:
    """A standard Gaussian about each of these, (n, size), none of which is the origin."""
    lengths = np.linalg.norm(points, axis=1)
    return Mixture(points / lengths[:, None], lengths, *np.ones((2, len(points))))


def joined(parts: Sequence[Mixture]) -> Mixture:
    whole = Mixture(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Mixture)))
    return whole[whole.shares > 1e-5 * whole.shares.sum()].scaled(1)
