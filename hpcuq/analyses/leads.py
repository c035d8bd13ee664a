"""The search for failures that take several random numbers at once, and have no slope at the origin.

It solves corners, where all numbers are far out. From those that are much nearer to failure than the
linear model expects, a pattern search goes inwards to the most likely failure of their kind.
"""

import time
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import linalg, special

from hpcuq.analyses.approximation import Target
from hpcuq.analyses.proposals import Leads, Likely, Proposer
from hpcuq.arrays import Array
from hpcuq.model.weakening import SHIFTS, shifts_for
from hpcuq.parallel import World

_ABOVE = 0.1  # by which a level may pass the linear model's, and be no surprise
_SHORTEST = 0.35  # step, in standard deviations


def search(target: Target, proposer: Proposer, likely: Likely, most: int, world: World) -> Leads:
    """In at most so many solves."""
    target.model.prepare()
    _ = target.integrates  # set up before threads share them
    start, size = time.perf_counter(), len(proposer.numbers)
    scout, leads = _Scout(target, proposer, likely, most, world), list[tuple[Array, float]]()
    # Any three numbers get every choice of signs.
    signs = linalg.hadamard(1 << (size - 1).bit_length())[:, :size]
    corners = np.vstack([signs, -signs]) * (likely.distance / np.sqrt(2) + 0.5)
    for corner, distance in zip(corners, scout.distances(corners), strict=True):
        if np.isfinite(distance) and not any(_explains(point, corner) for point, _ in leads):
            leads.append(scout.inwards(corner, distance))
    points = np.reshape([point for point, _ in leads], (len(leads), size)) @ proposer.numbers
    chances = special.ndtr(-np.array([distance for _, distance in leads]))
    return Leads(points, chances, scout.solves, time.perf_counter() - start)


def _explains(lead: Array, corner: Array) -> bool:
    return bool((lead * np.sign(corner) > -_SHORTEST).all())


@dataclass(eq=False)
class _Scout:
    target: Target
    proposer: Proposer
    likely: Likely
    most: int
    world: World
    solves: int = 0

    def inwards(self, point: Array, distance: float) -> tuple[Array, float]:
        """Each number in turn moves towards 0 while that gains, in ever shorter steps."""
        step = np.abs(point).max()
        while step > _SHORTEST:
            moves = np.diag(-np.sign(point) * np.minimum(step, np.abs(point)))[point != 0]
            found = self.distances(point + moves)
            if (gains := found < distance).any():
                # Together they may overshoot, so all go their whole way, half of it, or the best alone.
                joint = (
                    point + np.outer([1, 0.5], moves[gains].sum(axis=0))[: 2 * (gains.sum() > 1)]
                )
                trials, found = (
                    np.vstack([point + moves, joint]),
                    np.append(found, self.distances(joint)),
                )
                point, distance = trials[found.argmin()], float(found.min())
            step /= 2
        return point, distance

    def distances(self, points: Array) -> Array:
        """To failure, with the fall of the strength that it takes. Infinite unless it is a surprise."""
        found, likely, known = (
            np.full(len(points), np.inf),
            self.likely,
            self.proposer.approximation,
        )
        chosen = np.flatnonzero(points.any(axis=1))[: self.most - self.solves]
        x = points[chosen] @ self.proposer.numbers
        levels = self.world.map_threads(self._levels, list(zip(count(self.solves), x)))
        self.solves += len(x)
        drops = (
            self.target.weakening.drops if self.target.integrates else np.zeros((1, 1, len(SHIFTS)))
        )
        for row, normals, own in zip(chosen, x, levels, strict=True):
            expected = likely.ceilings + likely.gains * (likely.directions @ normals) + _ABOVE
            shift = _shift(drops, known.slack - own)
            if shift < _shift(known.drops, known.slack - expected):
                found[row] = np.hypot(np.linalg.norm(normals), shift)
        return found

    def _levels(self, numbered: tuple[int, Array]) -> Array:
        """(sites,), over all load steps; infinite if the solve fails."""
        (number, x), model = numbered, self.target.model
        normals = np.full(model.size, 1e-3)  # since a gamma ratio has no value at 0
        normals[: len(x)] += x
        judged, fields = self.target.judged(model.at(normals[None], f"rare-search-{number}")[0])
        return np.nan_to_num(self.target.levels(judged[0], fields, x).max(axis=0), nan=np.inf)


def _shift(drops: Array, needed: Array) -> float:
    """In standard deviations of the strength, at the site that gives way first."""
    if (needed <= 0).any():
        return 0.0
    return float(shifts_for(drops, needed).min())
