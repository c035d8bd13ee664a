"""Takes the likelihood in by parts, each so small that the model is nearly linear over its step."""

from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array
from hpcuq.inference.result import chance_limit

_PACE = 3.0


@dataclass(frozen=True, eq=False)
class Stage:
    """How far a method has come. Given back to it, the method goes on from here to the same bits."""

    state: Array  # an ensemble's members, or a chaos's coefficients
    weight: float = 0.0  # of the likelihood so far
    steps: int = 0
    solves: int = 0
    failed: int = 0


def next_weight(weight: float, signal: float, residual: Array, widen: bool) -> float:
    """The weight after the next step, which is `weight` itself if there should be none.

    `signal` is the largest variance of the predictions, and `residual` their mean less the data,
    both in units of the noise. A step shrinks that variance about fourfold, and at least doubles the
    weight. With `widen` it stops where the noise, so enlarged, just explains the residual.
    """
    square, goal = float(np.mean(residual**2)), 1.0
    if widen and square > chance_limit(len(residual), 1e-3) ** 2:
        goal = 1 / square
        if weight >= 0.8 * goal:
            return weight
    step = max(_PACE / max(signal, 1e-300), weight)
    return goal if weight + 1.3 * step >= goal else weight + step
