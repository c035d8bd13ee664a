"""From an `Approximation`, and the solves so far, to the mixture that the next solves are drawn from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hpcuq.analyses.approximation import Approximation
from hpcuq.arrays import Array
from hpcuq.model.weakening import shifts_for
from hpcuq.risk.mixture import Mixture, about, joined

_PLACES = np.linspace(-3, 9, 97)  # along a site's direction
_LEAST = 1e-16  # a probability
_UNEXPLAINED = 1.2  # the most of a likely failure's distance that may lie outside the linear model
_NARROWEST = 0.4


class Likely(NamedTuple):
    """Each site's likely failures."""

    directions: Array  # (K, size of x)
    means: Array
    spreads: Array
    chances: Array  # of its failing
    shares: Array  # the same, less what it has in common with other sites
    unexplained: Array  # the part of its distance that the slopes miss
    gains: Array  # of its level, along its direction
    ceilings: Array  # its level at the origin, plus the scatter about the line

    @property
    def distance(self) -> float:
        """Of a plane with their probability, within the reach that is worth a search."""
        return float(np.clip(-special.ndtri(min(self.shares.sum(), 0.1)), 3, 8))


class Leads(NamedTuple):
    """Likely failures that have no slope at the origin, and what the search for them took."""

    points: Array  # (n, size of x)
    chances: Array
    solves: int
    seconds: float


@dataclass(frozen=True, eq=False)
class Proposer:
    approximation: Approximation
    groups: list[slice]  # the normals of each input
    blur: float  # of the limit's logarithm, by the mesh's error
    leads: Leads | None = None

    def likely(self, normals: Array, levels: Array) -> Likely:
        """With further solves, (n, size) and (n, K). Each input's slope is fitted again near failure."""
        known, slopes = self.approximation, self.approximation.slopes.astype(float)
        good = ~np.isnan(levels).any(axis=1)
        x, y = np.vstack([known.normals, normals[good]]), np.vstack([known.levels, levels[good]])
        sizes = np.array([np.linalg.norm(slopes[:, own], axis=1) for own in self.groups]).T + 1e-12
        along = [
            x[:, own] @ slopes[:, own].T / size
            for own, size in zip(self.groups, sizes.T, strict=True)
        ]
        rows = np.stack([np.ones(y.shape), *along], axis=2).transpose(1, 0, 2)
        rest = y.T - np.vecdot(rows[..., 1:], sizes[:, None])
        plain = len(known.normals)
        free = plain - 1 - (slopes.shape[1] if plain >= 2 * slopes.shape[1] + 10 else 0)
        unfitted = np.where(np.arange(len(x)) < plain, plain / free, 1)
        noise = overall = rest[:, :plain].std(axis=1) * np.sqrt(plain / free)
        offsets, fitted = rest[:, :plain].mean(axis=1), sizes
        ridge = np.diag([1e-9, *[1.0] * len(self.groups)])
        for _ in range(4 * bool(good.any())):
            means = self._along(offsets, fitted, noise)[0]
            units = fitted / np.linalg.norm(fitted, axis=1, keepdims=True)
            place = np.vecdot(rows[..., 1:], units[:, None])
            near = np.exp(-np.square(place - np.minimum(means, place.max(axis=1))[:, None]) / 2)
            weighted = (rows * near[..., None]).mT
            change = np.linalg.solve(weighted @ rows + ridge, weighted @ rest[..., None])[..., 0]
            offsets, fitted = change[:, 0], sizes + change[:, 1:]
            # A level that is curved fits far better near failure than over all samples.
            squares = np.square(rest - np.vecdot(rows, change[:, None])) * unfitted
            count = (near.sum(axis=1) - len(ridge)).clip(min=0)
            noise = np.sqrt((np.vecdot(near, squares) + overall**2 / 4) / (count + 1 / 4))
            noise = np.where(count > 3, noise, overall)
        means, spreads, chances, unexplained = self._along(offsets, fitted, noise)
        for own, factor in zip(self.groups, (fitted / sizes).T, strict=True):
            slopes[:, own] *= factor[:, None]
        lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
        directions = np.where(
            lengths > 1e-100, slopes / (lengths + 1e-300), np.eye(1, slopes.shape[1])
        )
        shares = chances / self._overlaps(directions, means, chances, offsets, fitted)
        line = np.linalg.norm(fitted, axis=1), offsets + overall
        return Likely(directions, means, spreads, chances, shares, unexplained, *line)

    def mixture(self, likely: Likely, guard: float, learnt: Mixture | None) -> Mixture:
        """The share `guard` of it looks where the approximation sees nothing."""
        own = Mixture(likely.directions, likely.means, likely.spreads, likely.shares)
        wide = replace(own, spreads=np.ones(len(own.means)), shares=np.sqrt(own.shares))
        radii = np.arange(likely.distance + 0.5, 2.2, -1.5)
        rays = about(np.kron(self.numbers, np.append(radii, -radii)[:, None]))
        leading = wide[np.argsort(-wide.shares, kind="stable")[:32]]
        near = np.full(len(leading.means), likely.distance)
        mirrored = [replace(leading, means=far * near).scaled(guard / 8) for far in (-1, 0, 1)]
        parts = [own.scaled(0.75 * (1 - guard)), wide.scaled(0.25 * (1 - guard)), *mirrored]
        parts.append(rays.scaled(5 * guard / 8))
        if self.leads and len(chances := self.leads.chances):
            odds = min(np.sqrt(chances.sum() / (likely.shares.sum() + 1e-300)), 3)
            parts.append(replace(about(self.leads.points), shares=np.sqrt(chances)).scaled(odds))
        return joined([*parts, learnt] if learnt else parts)

    @property
    def numbers(self) -> Array:
        """(numbers, size of x): the axes of the inputs that are single random numbers."""
        starts = [group.start for group in self.groups if group.stop - group.start == 1]
        return 1.0 * (np.arange(self.approximation.slopes.shape[1]) == np.array(starts)[:, None])

    def _along(
        self, offsets: Array, sizes: Array, noise: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Given failure, the mean and spread along each direction; its chance; what is unexplained."""
        slope = np.linalg.norm(sizes, axis=1)
        whole = np.sqrt(slope**2 + noise**2 + self.blur**2) + 1e-9
        logs = self._log_chances(offsets[:, None] + whole[:, None] * _PLACES) - _PLACES**2 / 2
        density = np.exp(logs - logs.max(axis=1, keepdims=True))
        total = density.sum(axis=1)
        mean = density @ _PLACES / total
        variance = np.vecdot(density, np.square(_PLACES - mean[:, None])) / total
        chances = np.exp(logs.max(axis=1)) * total * np.diff(_PLACES)[0] / np.sqrt(2 * np.pi)
        share = slope / whole
        spreads = (1.2 * np.sqrt(share**2 * variance + 1 - share**2)).clip(_NARROWEST, 1)
        return share * mean, spreads, chances, mean * noise / whole

    def _log_chances(self, levels: Array) -> Array:
        """(K, n): that the strength gives way at these levels."""
        needed = self.approximation.slack - levels
        shifts = shifts_for(self.approximation.drops[:, :, None], needed).min(axis=0)
        return np.where(needed <= 0, 0, special.log_ndtr(-np.minimum(shifts, 20)))

    def _overlaps(
        self, directions: Array, means: Array, chances: Array, offsets: Array, sizes: Array
    ) -> Array:
        """(K,): how many of the sites fail, on average, when each does."""
        known, distance = self.approximation, -special.ndtri(chances.clip(1e-100, 0.4))
        needed = known.slack - offsets - np.linalg.norm(sizes, axis=1) * means
        ways = shifts_for(known.drops, needed).argmin(axis=0)
        trials = known.trials[ways, np.arange(len(ways))].astype(float)
        trials /= np.linalg.norm(trials, axis=1, keepdims=True) + 1e-30
        cosine = (means / distance).clip(0, 1)[:, None]
        vectors = np.hstack([cosine * directions, np.sqrt(1 - cosine**2) * trials])
        alike = (vectors @ vectors.T).clip(-1, 1)
        ahead = alike * (distance + 1 / distance)[:, None] - distance
        return special.ndtr(ahead / np.sqrt(1.02 - alike**2)).sum(axis=1).clip(min=1)


def is_reachable(likely: Likely, leads: Leads | None) -> bool:
    return bool(likely.shares.sum() + (leads.chances.sum() if leads else 0) > _LEAST)


def is_linear_enough(likely: Likely) -> bool:
    """At the sites that hold nine tenths of the chance."""
    return bool(likely.shares[likely.unexplained > _UNEXPLAINED].sum() <= 0.1 * likely.shares.sum())
