"""What an update gives, and the check of its misfit."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy import special

from hpcuq.arrays import Array
from hpcuq.chaos import Chaos
from hpcuq.errors import RunError
from hpcuq.inference.problem import Forward
from hpcuq.inference.variables import Ensemble

V = TypeVar("V", Chaos, Ensemble)

CHECKED = 32  # draws of the updated variable that are solved for the check


@dataclass(frozen=True, eq=False)
class Result(Generic[V]):
    """What an update returns: the `updated` unknown with its `mean` and `std`, and its checks.

    Only chains give the posterior itself. The others' spread is an average over the data that might
    have been seen, which is the same for a linear model with a Gaussian prior.
    """

    updated: V
    misfit: float  # root mean square of (forward − data) / noise, the median over draws
    failure: str | None
    solves: int
    failed_solves: int
    steps: int = 1
    widening: float = 1.0  # the factor by which the noise was taken to be larger than stated
    chains: Array | None = None  # (chains, draws, size); this and the rest come from chains
    effective_size: float | None = None  # the least over the components
    r_hat: float | None = None  # the largest
    acceptance: float | None = None

    @property
    def mean(self) -> Array:
        """Of the posterior."""
        return self.updated.mean

    @property
    def std(self) -> Array:
        """The posterior's standard deviations."""
        return self.updated.std

    def checked(self, strict: bool) -> "Result[V]":
        """Itself. If `strict`, an update that failed raises `UpdateFailed` instead."""
        if strict and self.failure:
            raise UpdateFailed(self)
        return self


class UpdateFailed(RunError):
    """Holds the `result`, which `strict=False` would have returned."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return str(self.result.failure)


def chance_limit(size: int, chance: float) -> float:
    """The root mean square that `size` standard normals exceed with this chance."""
    return float(np.sqrt(special.chdtri(size, chance) / size))


def misfit_of(squares: Array, size: int) -> float:
    """From each draw's sum of squared residuals. A draw that could not be solved fits worst."""
    return float(np.sqrt(np.median(np.where(np.isnan(squares), np.inf, squares)) / size))


def verdict(misfit: float, size: int, remedy: str) -> str | None:
    """The limit is seldom passed by chance, so that a filter can run for thousands of steps."""
    if misfit <= (limit := 1.1 * chance_limit(size, 1e-6)):
        return None
    return (
        f"the update failed: its draws miss the data by {misfit:,.3g} noise levels, and chance "
        f"explains {limit:.3g}. {remedy}; or the prior, the model or the noise is wrong"
    )


def judged(
    updated: V, model: Forward, remedy: str, steps: int = 1, weight: float = 1.0
) -> Result[V]:
    """Solve a few draws, to see whether they explain the data. `weight` is that of the likelihood."""
    draws = updated.members[:CHECKED] if isinstance(updated, Ensemble) else updated.sample(CHECKED)
    squares = np.square(model.residuals(draws)).sum(axis=1)
    misfit, unsolved = misfit_of(squares, model.size), int(np.isnan(squares).sum())
    failure = verdict(misfit * np.sqrt(weight), model.size, remedy)
    if unsolved > len(draws) / 4:
        failure = f"the update failed: {unsolved} of {len(draws)} of its draws cannot be solved: "
        failure += model.reason
    return Result(updated, misfit, failure, model.solves, model.failed, steps, weight**-0.5)
