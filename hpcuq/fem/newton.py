"""Newton's method that keeps a tangent while it serves, and cuts the load back when it must."""

from dataclasses import dataclass

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.assembly import Assembly
from hpcuq.fem.parameters import Values
from hpcuq.fem.tangent import Tangent, linearise

_MAX_FACTORISATIONS = 12  # for one increment
_SMALLEST_INCREMENT = 2.0**-10  # of a load step
_MAX_INCREMENTS = 200

# The best state, its outputs if it converged, the evaluations, and how far the residual fell.
Attempt = tuple[Array, tuple[Array, ...] | None, int, float]


@dataclass(frozen=True, eq=False)
class Equilibrium:
    factor: float  # of the loads
    state: Array
    problem: _core.Problem
    outputs: tuple[Array, ...] = ()  # residual, stress, material stress, strain and energy


class Newton:
    """Solves one sample, and counts the work that this takes."""

    def __init__(self, assembly: Assembly, values: Values, tolerance: float) -> None:
        self.assembly, self.values, self.tolerance = assembly, values, tolerance
        self.evaluations = self.factorisations = 0

    def linearise(self, problem: _core.Problem, state: Array) -> Tangent | None:
        self.factorisations += 1
        return linearise(self.assembly, problem, state)

    def start(self, factor: float, guess: Array, tangent: Tangent) -> tuple[_core.Problem, Array]:
        prescribed = self.assembly.loads.prescribed(self.values, factor)
        return self.assembly.problem(self.values, factor), tangent.move_supports(guess, prescribed)

    def finish(self, factor: float, problem: _core.Problem, attempt: Attempt) -> Equilibrium | None:
        """Carry on from a first attempt with fresh tangents, for as long as they help."""
        for renewed in range(_MAX_FACTORISATIONS):
            state, outputs, evaluations, reduction = attempt
            self.evaluations += evaluations
            if outputs:
                return Equilibrium(factor, state, problem, outputs)
            stuck = not reduction < (0.7 if renewed else float("inf"))
            if stuck or (tangent := self.linearise(problem, state)) is None:
                break
            attempt = self._iterate(problem, state, tangent)
        return None

    def settle(self, factor: float, guess: Array, tangent: Tangent) -> Equilibrium | None:
        """Equilibrium under `factor` times the loads, if it can be found from `guess`."""
        problem, state = self.start(factor, guess, tangent)
        return self.finish(factor, problem, self._iterate(problem, state, tangent))

    def _iterate(self, problem: _core.Problem, state: Array, tangent: Tangent) -> Attempt:
        length = self.assembly.length
        return _core.iterate([(problem, state)], tangent.preconditioner, self.tolerance, length)[0]

    def follow(self, start: Equilibrium, target: float) -> Equilibrium:
        """Move the load factor towards `target` in increments, and return how far that got."""
        here, done, share = start, 0.0, 1.0
        tangent = self.linearise(here.problem, here.state)
        for _ in range(_MAX_INCREMENTS):
            if tangent is None or share < _SMALLEST_INCREMENT:
                break
            share = min(share, 1 - done)
            factor = target - (1 - done - share) * (target - start.factor)
            if (there := self.settle(factor, here.state, tangent)) is None:
                share /= 4
                continue
            here, done, share = there, done + share, 2 * share
            if done == 1:
                break
            tangent = self.linearise(here.problem, here.state)
        return here
