"""Takes the likelihood in by parts, each so small that the model is nearly linear over its step."""

from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array
from hpcuq.inference.result import chance_limit

_PACE, _MOVE = 3.0, 2.0
KEPT = 0.6  # the share of the likelihood that `forget` leaves
SETTLING = 6  # the most steps at the full weight


@dataclass(frozen=True, eq=False)
class Stage:
    """How far a method has come. Given back to it, the method goes on from here to the same bits."""

    state: Array  # an ensemble's members, or a chaos's coefficients
    weight: float = 0.0  # of the likelihood so far
    steps: int = 0
    solves: int = 0
    failed: int = 0
    done: bool = False
    settled: int = 0  # steps at the full weight


def next_weight(
    weight: float, variances: Array, offsets: Array, square: float | None, growth: float = 1
) -> float:
    """The weight after the next step, which is `weight` itself if there should be none.

    `variances` and `offsets` are those of the predictions from the data, along their principal axes
    and in units of the noise. A step shrinks the largest variance at most fourfold, and moves the
    mean by at most two of its standard deviations, unless it must do more for the weight
    to grow by the share `growth`.
    It stops at the weight 1 / `square`, if that is given.
    """
    goal = 1 / (square or 1)
    if weight >= (0.8 * goal if square else 1):
        return weight
    step = min(_PACE / max(variances.max(), 1e-300), goal)
    while (
        step > growth * weight
        and np.sum(variances * (offsets / (1 / step + variances)) ** 2) > _MOVE**2
    ):
        step *= 0.7
    step = max(step, growth * weight)
    return goal if weight + 1.3 * step >= goal else float(weight + step)


def forget(mean: Array, deviations: Array, covariance: Array) -> tuple[Array, Array]:
    """Give back part of the likelihood: the normals' precision P becomes KEPT P + (1 − KEPT) I.

    It was taken in when the model was less linear. Returns the mean and the deviations, in rows.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(covariance))
    growth = 1 / (KEPT + (1 - KEPT) * variances)
    return (mean @ axes * KEPT * growth) @ axes.T, (deviations @ axes * np.sqrt(growth)) @ axes.T


def excess(residual: Array, variances: Array, offsets: Array, weight: float) -> float | None:
    """The mean square of a whitened residual, if it is more than the noise explains.

    What four times the weight would remove is left out, or an update that is merely unfinished would
    pass for a model that is wrong. The other arguments are those of `next_weight`.
    """
    removed = offsets**2 @ (1 - (1 + 3 * weight * variances) ** -2)
    square = float(residual @ residual - removed) / len(residual)
    return square if square > chance_limit(len(residual), 1e-3) ** 2 else None
