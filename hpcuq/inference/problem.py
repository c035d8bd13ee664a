"""How an inverse problem is stated, and how its forward model is run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hpcuq.arrays import Array
from hpcuq.chaos import Chaos
from hpcuq.errors import InputError, RunError
from hpcuq.inference.noise import Noise, measured
from hpcuq.inference.variables import Ensemble, Gaussian, Variable
from hpcuq.parallel import World

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Problem:
    """data = forward(q) + noise, where q is a vector drawn from `prior`.

    `noise` is a standard deviation, one for each value, or a covariance matrix. A solve has failed
    if `forward` gives NaN or raises RunError. With a `batch`, it takes up to that many vectors at
    once, as rows. `world`, from `parallel.find_world()`, shares the solves over ranks and threads.
    """

    prior: Variable
    forward: Callable[[Array], Any]
    data: ArrayLike
    noise: ArrayLike
    batch: int | None = None
    world: World = field(default_factory=World)

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Variable):
            raise InputError(
                "the prior must be a Gaussian, a Chaos or an Ensemble, such as a result's `updated`"
            )
        if self.prior.shape == () and isinstance(self.prior, Chaos):
            object.__setattr__(self, "prior", self.prior[None])
        if len(self.prior.shape) != 1:
            raise InputError(f"the prior must be a vector, not of shape {self.prior.shape}")
        if not callable(self.forward):
            raise InputError(
                "forward must be a function from the parameters to the measured values"
            )
        if self.batch is not None and self.batch < 1:
            raise InputError(f"batch must be 1 or more, not {self.batch}")
        Noise(self.noise, len(measured(self.data)))

    def smooth_prior(self, method: str) -> Gaussian | Chaos:
        """The prior. Raises InputError, which names the `method`, if it is an ensemble."""
        if isinstance(self.prior, Ensemble):
            raise InputError(f"{method} needs a Gaussian or a Chaos as its prior, not an Ensemble")
        return self.prior


class Forward:
    """Runs the forward model, and counts. Every rank must make the same calls."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.data = problem, measured(problem.data)
        self.size, self.noise = len(self.data), Noise(problem.noise, len(self.data))
        self.solves = self.failed = 0
        self.reason = ""  # of the latest failure

    def residuals(self, points: Array) -> Array:
        """(n, size): (forward − data) / noise at each of the points. NaN where it failed."""
        world = self.problem.world
        world.require_mpi()
        step = max(1, min(self.problem.batch or 1, -(-len(points) // (world.size * world.threads))))
        points, step = world.on_root(lambda: (points, step))  # other nodes may differ in both
        return self._shared(points, step)

    def led(self, action: Callable[[], T]) -> T:
        """Rank 0 runs `action`, and the others help with its `residuals`. All get its result."""
        world = self.problem.world
        if world.size == 1:
            return action()
        outcome: Any = None
        if world.is_root:
            try:
                outcome = action()
            except (InputError, RunError, OSError) as error:
                outcome = error
        while (asked := world.on_root(lambda: None)) is not None:
            self._shared(*asked)
        if isinstance(outcome := world.on_root(lambda: outcome), Exception):
            raise outcome
        return outcome

    def _shared(self, points: Array, step: int) -> Array:
        world = self.problem.world
        parts = [points[first : first + step] for first in range(0, len(points), step)]
        alone = world.size == world.threads == 1
        outcomes = list(map(self._solve, parts)) if alone else world.map(self._solve, parts)
        rows = np.concatenate([values for values, _ in outcomes])
        bad = ~(np.abs(rows) < 1e100).all(axis=1)  # so that their squares are finite too
        rows[bad] = np.nan
        self.solves, self.failed = self.solves + len(rows), self.failed + int(bad.sum())
        if bad.any():
            self.reason = next((why for _, why in outcomes if why), "it gave NaN, or overflowed")
        return rows

    def converged(self, residuals: Array) -> Array:
        """Which rows can be used. It is an error if most cannot."""
        good = ~np.isnan(residuals[:, 0])
        if good.sum() < max(2, len(good) / 2):
            raise RunError(
                f"the forward model failed for {(~good).sum():,} of {len(good):,} members: "
                f"{self.reason}"
            )
        return good

    def _solve(self, points: Array) -> tuple[Array, str]:
        batched = self.problem.batch is not None
        wanted = (len(points), self.size) if batched else (self.size,)
        try:
            # A copy, since the model may write to its argument.
            values = np.asarray(
                self.problem.forward((points if batched else points[0]).copy()), float
            )
        except RunError as error:
            if len(points) == 1:
                return np.full((1, self.size), np.nan), str(error)
            singly = [self._solve(point[None]) for point in points]
            return np.concatenate([rows for rows, _ in singly]), str(error)
        if values.ndim == 0 and not batched and np.isnan(values):
            values = np.full(wanted, np.nan)
        if values.shape != wanted and (*values.shape, 1) != wanted:
            raise InputError(f"forward gave shape {values.shape}, and the data need {wanted}")
        return self.noise.whiten(values.reshape(len(points), -1) - self.data), ""
