"""Gauss rules over several germs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array
from hpcuq.chaos.basis import MAX_DEGREE, Basis, Germs, families_of, total_degree
from hpcuq.chaos.families import FAMILIES
from hpcuq.errors import InputError

MAX_POINTS = 10_000_000


@dataclass(frozen=True, eq=False)
class Rule:
    """Exact for the product of two polynomials of `degree`: in each germ, or if sparse in all."""

    points: Array  # (n, germs)
    weights: Array  # (n,), with sum 1
    families: tuple[str, ...]
    degree: int
    sparse: bool

    def require_suited(self, basis: Basis) -> None:
        """Raises InputError unless it has the basis's germs, and is exact enough for its degree."""
        if basis.families != self.families:
            raise InputError("the rule and the basis have different germs")
        if (needed := basis.degree if self.sparse else basis.indices.max()) > self.degree:
            raise InputError(
                f"a rule of degree {self.degree} would confuse the terms of this basis; "
                f"it needs degree {needed}"
            )


def tensor_grid(germs: Germs, degree: int) -> Rule:
    """The product of Gauss's rules for the `germs`, with (degree + 1)^germs points."""
    families = families_of(germs)
    _require_room(degree, (degree + 1) ** len(families), "use a sparse grid or regression")
    return Rule(*_tensor(families, [degree] * len(families)), families, degree, sparse=False)


def sparse_grid(germs: Germs, degree: int) -> Rule:
    """Smolyak's combination of small tensor grids: up to C(2 germs + degree, degree) points."""
    families = families_of(germs)
    _require_room(degree, math.comb(2 * len(families) + degree, abs(degree)), "use regression")
    points, weights = [], []
    for level in total_degree(families, degree).indices.tolist():
        if share := math.comb(len(families) - 1, spare := degree - sum(level)):
            grid, masses = _tensor(families, level)
            points.append(grid)
            weights.append((-1) ** spare * share * masses)
    merged, place = np.unique(np.concatenate(points), axis=0, return_inverse=True)
    return Rule(merged, np.bincount(place.ravel(), np.concatenate(weights)), families, degree, True)


def _tensor(families: Sequence[str], degrees: Sequence[int]) -> tuple[Array, Array]:
    points, weights = np.zeros((1, len(families))), np.ones(1)
    for germ in np.flatnonzero(degrees).tolist():
        x, w = FAMILIES[families[germ]].gauss(degrees[germ] + 1)
        points = points.repeat(len(x), axis=0)
        points[:, germ] = np.tile(x, len(weights))
        weights = np.outer(weights, w).ravel()
    return points, weights


def _require_room(degree: int, points: int, remedy: str) -> None:
    if not 0 <= degree <= MAX_DEGREE:
        raise InputError(f"the degree must be from 0 to {MAX_DEGREE}, not {degree}")
    if points > MAX_POINTS:
        raise InputError(f"a rule of {points:,} points is more than {MAX_POINTS:,}; {remedy}")
