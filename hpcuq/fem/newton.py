"""Newton's method, which keeps a tangent while it serves, and cuts the load back when it must."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.equations import Equations, Problem
from hpcuq.fem.marks import PRESTRAIN, RAMP
from hpcuq.fem.parameters import Values
from hpcuq.fem.tangent import exact_tangent, packed_tangent, stiffened
from hpcuq.fem.transfer import Transfer
from hpcuq.linalg import Singular

_SMALLEST_INCREMENT = 2.0**-10  # of a load step, or of the load that is reached if that is less
_LEAST_LOAD = 2.0**-20  # of a load step
_MAX_INCREMENTS = 200
_MAX_SETBACKS = 4  # tangents under which the residual grows, in one increment

Waiting = Callable[[], AbstractContextManager[None]]  # wraps long calls that need no interpreter


@dataclass(frozen=True)
class Method:
    """A `convex` problem, such as plasticity, has one solution, to which a fresh tangent leads.

    Its steps always go `downhill`. Other problems pack their tangents for many iterations and many
    samples, and a residual that does not fall means at first that the increment is too large.

    An `accuracy`, as a share of the peak stress, replaces the `tolerance` of the residual as soon
    as the iteration has seen how the two are related.
    """

    tolerance: float = 1e-10
    convex: bool = False
    symmetric: bool = True
    accuracy: float = 0.0

    @property
    def rough(self) -> bool:
        """Whether six digits are enough for it."""
        return self.accuracy > 2e-5


@dataclass(frozen=True, eq=False)
class Equilibrium:
    problem: Problem
    state: Array
    reactions: Array | None = None  # at the fixed unknowns; None at rest, where nothing was solved

    @property
    def factor(self) -> float:
        return self.problem.factor

    def solves(self, factor: float) -> bool:
        return self.reactions is not None and self.factor == factor


class Attempt(NamedTuple):
    state: Array  # the best that was found
    reactions: Array | None  # if it converged
    evaluations: int
    reduction: float  # of the residual
    firmness: float  # see csrc/newton/iterate.hpp; infinite unless it was felt for

    def followed_by(self, other: "Attempt") -> "Attempt":
        return other._replace(
            evaluations=self.evaluations + other.evaluations,
            reduction=self.reduction * other.reduction,
            firmness=min(self.firmness, other.firmness),
        )


class Start(NamedTuple):
    problem: Problem
    state: Array  # with the supports in their place
    guess: Array  # before they moved
    transfer: Transfer | None = None  # of the steps, if the tangent is another body's


class Newton:
    """Solves one sample, and counts the work that this takes."""

    def __init__(self, equations: Equations, values: Values, method: Method) -> None:
        self.equations, self.values, self.method = equations, values, method
        self.evaluations = self.factorisations = 0
        self.checks = 0  # further factorisations, which only judged stability
        self.tension = 0.0  # that the last tangent needed to be positive
        self._last_increment = 0.0, np.empty(0)  # of the factor and the state

    def rest(self) -> Equilibrium:
        """Unloaded or, if it is prestrained, as it was imaged."""
        topology, factor = self.equations.topology, float(np.ravel(self.values.get(RAMP, 0))[0])
        state = np.zeros(topology.size) + self.values.get(PRESTRAIN, 0)
        state[: topology.moving] = 0
        return Equilibrium(self.equations.problem(self.values, factor), state)

    def linearise(
        self,
        problem: Problem,
        state: Array,
        exact: bool = False,
        tension: float = 0.0,
        least: float = 0.0,
    ) -> _core.Tangent | None:
        """None if the tangent is not finite. If it is not positive, `tension` is tried first."""
        return self._linearise(problem, state, exact, tension, least)[0]

    def start(self, factor: float, guess: Array, tangent: _core.Tangent) -> Start:
        problem = self.equations.problem(self.values, factor)
        return Start(problem, tangent.move_supports(guess, problem.prescribed, None), guess)

    def settle(
        self,
        problem: Problem,
        guess: Array,
        tangent: _core.Tangent | None = None,
        downhill: bool = False,
    ) -> Equilibrium | None:
        """Equilibrium, if it can be found from `guess`, starting with `tangent` or a fresh one.

        Going `downhill`, tangents are exact and soon renewed, and the residual may grow.
        """
        residual, downhill = None, downhill or self.method.convex
        if tangent is None:
            tangent, residual = self._linearise(problem, guess, downhill)
        if tangent is None:
            return None
        try:
            start = Start(
                problem, tangent.move_supports(guess, problem.prescribed, residual), guess
            )
            # With no energy to go down, a stale tangent may lead to where all flux has vanished.
            if not (self.method.symmetric or np.array_equal(start.state, guess)):
                return self.settle(problem, start.state)
            return self.finish(start, self.attempt(start, tangent, downhill), downhill)
        except Singular:
            return None

    def finish(self, start: Start, attempt: Attempt, downhill: bool = False) -> Equilibrium | None:
        """Carry on from a first attempt with fresh tangents, for as long as they help."""
        most, progress = (40, math.inf) if downhill else (12, 0.7)
        setbacks = 0
        for renewed in range(most):
            state, reactions, evaluations, reduction, _ = attempt
            self.evaluations += evaluations
            if reactions is not None:
                return Equilibrium(start.problem, state, reactions)
            setbacks += reduction >= 1 and not self.method.convex
            stuck = setbacks > _MAX_SETBACKS or not reduction < (progress if renewed else math.inf)
            if stuck or (tangent := self.linearise(start.problem, state, downhill)) is None:
                break
            attempt = self.attempt(start._replace(state=state), tangent, downhill)
        return None

    def follow(self, start: Equilibrium, target: float) -> Equilibrium:
        """Move the load factor towards `target` in increments, and return how far that got.

        It stops early where the tangent is not positive, since the path may fork before there.
        """
        here, done, share, tangent = start, 0.0, 1.0, None
        span = abs(target - start.factor)
        if not self.method.convex:
            self._last_increment = start.factor, start.state
        for _ in range(_MAX_INCREMENTS):
            smallest = _SMALLEST_INCREMENT * min(span, max(abs(here.factor), _LEAST_LOAD * span))
            share = min(share, 1 - done)
            factor = target - (1 - done - share) * (target - start.factor)
            last = None if here.reactions is None else here.problem.outputs
            problem = self.equations.problem(self.values, factor, last)
            final = share * span / 4 < smallest or span == 0
            if self.method.convex:
                there = self.settle(problem, self._extrapolated(here, factor))
            else:
                if tangent is None:
                    tangent = self.linearise(here.problem, here.state)
                    if tangent is None or (self.tension and here is not start):
                        break
                there = self.settle(problem, here.state, tangent)
                # Slack fibres are missing from the tangent, however small the increment is.
                if there is None and (
                    final or (share < 0.5 and share * span < self.to_limit(here, target, tangent))
                ):
                    there = self.settle(problem, here.state, tangent, downhill=True)
            if there is None:
                if final:
                    break
                share /= 4
                continue
            self._last_increment = factor - here.factor, there.state - here.state
            here, done, share, tangent = there, done + share, 2 * share, None
            if done == 1:
                break
        return here

    def to_limit(self, here: Equilibrium, target: float, tangent: _core.Tangent) -> float:
        """An estimate of the load factor that is left before a limit point, where `follow` stands.

        At a distance d from one, the displacement lacks c √d. So the tangent's motion under the last
        increment Δ, over the true motion, is (1 + √(1 + Δ/d)) / 2.
        """
        change, moved = self._last_increment
        if change * (target - here.factor) <= 0:
            return math.inf
        ahead = self.equations.problem(self.values, here.factor + change)
        forces = ahead.kernel.residual(here.state) - here.problem.kernel.residual(here.state)
        pushed = tangent.correct(forces)
        led = tangent.move_supports(here.state, ahead.prescribed, None) - here.state
        by_forces, expected, found = (
            np.abs(u[: self.equations.topology.nodal]).max() for u in (pushed, pushed + led, moved)
        )
        if not 2 * by_forces > expected > found > 0:
            return math.inf
        return float(abs(change) * found**2 / (4 * expected * (expected - found)))

    def _extrapolated(self, here: Equilibrium, factor: float) -> Array:
        """After a reversal a body unloads elastically, whatever it did before."""
        change, (last, moved) = factor - here.factor, self._last_increment
        return here.state + change / last * moved if change * last > 0 else here.state

    def _linearise(
        self, problem: Problem, state: Array, exact: bool, tension: float = 0.0, least: float = 0.0
    ) -> tuple[_core.Tangent | None, Array]:
        residual, blocks, tangent = problem.kernel.linearise(state)
        analysis = self.equations.topology.analysis
        if not np.isfinite(blocks).all():
            return None, residual
        if self.method.convex:
            self.factorisations += 1
            later = partial(analysis.factorise_for_solving, blocks, self.method.symmetric)
            return exact_tangent(tangent, analysis, later), residual
        factor, self.tension, tries = stiffened(self.equations, state, blocks, tension, least=least)
        self.factorisations += tries
        del blocks  # packing sets the peak memory
        if factor is None:
            return None, residual
        if exact:
            return exact_tangent(tangent, analysis, lambda: factor), residual
        return packed_tangent(tangent, analysis, factor), residual

    def attempt(self, start: Start, tangent: _core.Tangent, downhill: bool = False) -> Attempt:
        return iterate(self.equations, self.method, [start], tangent, downhill)[0]


def iterate(
    equations: Equations,
    method: Method,
    starts: list[Start],
    tangent: _core.Tangent,
    downhill: bool = False,
    rough: bool = False,
    feels: bool = False,
) -> list[Attempt]:
    """An attempt from each start, all on one tangent and without the interpreter.

    A `rough` one uses single precision where that is quicker, and is good for six digits. One with a
    transfer that stalls goes on with the `even` one, which is slower and surer.
    """
    length = 0.0 if method.convex else equations.length
    accuracy = 0.0 if downhill else method.accuracy
    settings = tangent, method.tolerance, accuracy, length, downhill, rough, feels

    def attempts(starts: list[Start]) -> list[Attempt]:
        each = [(s.problem.kernel, s.state, s.guess, s.transfer) for s in starts]
        return [Attempt(*own) for own in _core.iterate(each, *settings)]

    found, moving = attempts(starts), equations.topology.moving
    again = {
        k: start._replace(state=first.state, transfer=start.transfer.even(moving))
        for k, (start, first) in enumerate(zip(starts, found, strict=True))
        if start.transfer and first.reactions is None
    }
    for k, second in zip(again, attempts(list(again.values())), strict=True):
        found[k] = found[k].followed_by(second)
    return found
