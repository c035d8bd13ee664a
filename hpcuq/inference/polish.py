"""Metropolis steps for a whole ensemble, which mend what Kalman's Gaussian update got wrong."""

from collections.abc import Callable

import numpy as np

from hpcuq.arrays import Array
from hpcuq.inference.kalman import forecast
from hpcuq.inference.problem import Model
from hpcuq.inference.proposals import CrankNicolson

_SWEEPS = 12
_ENOUGH = 2.0  # accepted moves of full length, for each member


def polish(
    normals: Array,
    to_points: Callable[[Array], Array],
    model: Model,
    weight: float,
    rng: np.random.Generator,
) -> Array:
    """Each half proposes by pCN about the other half's Gaussian, so the posterior stays invariant."""
    found = forecast(model, to_points(normals))
    found = found.without(found.strays(weight, 1))
    # Members that failed or strayed start from a copy of another.
    source = np.cumsum(found.good) - 1
    source[~found.good] = rng.integers(found.good.sum(), size=(~found.good).sum())
    z, fit = normals[found.good][source], found.squares[source]
    step, travelled, halves = 1.0, 0.0, (slice(0, None, 2), slice(1, None, 2))
    for _ in range(_SWEEPS):
        trial, gain = np.empty_like(z), np.empty(len(z))
        for own, other in (halves, halves[::-1]):
            mover = CrankNicolson(z.shape[1], z[other])
            trial[own] = mover.propose(z[own], step, rng.standard_normal(z[own].shape))
            gain[own] = mover.energy(z[own]) - mover.energy(trial[own])
        trial_fit = np.square(model.residuals(to_points(trial))).sum(axis=1)
        taken = np.log1p(-rng.random(len(z))) < gain + weight * (fit - trial_fit) / 2
        z[taken], fit[taken] = trial[taken], trial_fit[taken]
        if (travelled := travelled + taken.mean() * step**2) > _ENOUGH:
            break
        step = min(1.0, step * np.exp(2.5 * (taken.mean() - 0.25)))
    return z
