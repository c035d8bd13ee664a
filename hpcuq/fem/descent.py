"""Goes down the energy, under a fixed load, to an equilibrium that is stable."""

from typing import NamedTuple

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.equations import Problem
from hpcuq.fem.marks import PRESTRAIN, RISE
from hpcuq.fem.modes import Modes, load_stiffness, lowest_modes
from hpcuq.fem.newton import Equilibrium, Newton, Start
from hpcuq.fem.tangent import neutral_tension

# Root mean squares of a displacement's gradient:
_LONGEST = 1.0  # of a step
_FIRST_BOW = 1e-2  # of the first trial along a mode
_SETTLED = 1e-4  # of a step after which the body is all but at rest
_RUNAWAY = 8.0  # of a state that will not come to rest

_TURN = 0.3  # the largest such gradient in an element, in a step that may raise the energy
_ROUNDS_TO_ESCAPE = 60
_MOST_TRIALS = 14
_RELAXATIONS = 6
_SLIDES, _STALE = 12, 0.1  # steps on one tangent; a share of a step that shows it serves no more
_DEAR = 2000  # unknowns, from which a tangent costs more than those steps
_SWELLING = 0.3  # the largest error of a volume after such a step


class Stable(NamedTuple):
    here: Equilibrium
    tangent: _core.Tangent


def descend(
    newton: Newton,
    problem: Problem,
    state: Array,
    reactions: Array | None = None,
    rounds: int = 10,
    escaping: bool = False,
) -> Stable | None:
    """From `state`, which is an equilibrium if it has `reactions`. Each of `rounds` makes a tangent.

    An unstable equilibrium is left along its lowest mode. From then on the body is `escaping`: it
    gets more rounds, and takes only Newton's steps on positive tangents, which lead away from
    unstable states. A body with a prestrain or a thickness of its own is so from the start: a fold
    that pops out needs many rounds, and smaller increments of the load do not help.
    """
    hint, escaping = 0.0, escaping or PRESTRAIN in newton.values or RISE in newton.values
    slides = newton.equations.topology.size > _DEAR  # not to the end: some loads have no energy
    for done in range(_ROUNDS_TO_ESCAPE):
        if done >= rounds and not escaping and reactions is None:
            break
        tangent = newton.linearise(problem, state, tension=hint if reactions is None else 0.0)
        if tangent is None:
            return None
        around, hint = Around(newton, problem, state, tangent), newton.tension / 3
        if reactions is None:
            state, reactions = around.approach(escaping, slides and done < _ROUNDS_TO_ESCAPE / 2)
        elif newton.tension and (modes := around.unstable_modes()):
            state, reactions, escaping = around.bow(modes), None, True
            hint = -1.5 * modes.stiffness[0]
        else:
            return Stable(Equilibrium(problem, state, reactions), tangent)
        del tangent, around  # before the next is made
        if not newton.equations.gradients.size(state) < _RUNAWAY:
            return None
    return None


class Around(NamedTuple):
    """The moves from a `state`, whose `tangent` is the last that `newton` made."""

    newton: Newton
    problem: Problem
    state: Array
    tangent: _core.Tangent

    def approach(self, escaping: bool = False, slides: bool = False) -> tuple[Array, Array | None]:
        """As near to equilibrium as the tangent leads, with the reactions if that is reached."""
        newton, forces = self.newton, self._residual(self.state)
        step = self.tangent.correct(forces)
        size = newton.equations.gradients.size(step)
        longest = min(1.0, _LONGEST / (size + 1e-300))
        moved, share = self._search(step, longest, longest, 0.5 * abs(self._work(step, forces)))
        if share < 1 and (turned := self._turn(step, share, 1.0)) is not None:
            return turned, None
        is_rolling = escaping and newton.tension and size > _SETTLED
        if escaping and slides and (share < 1 or is_rolling):
            return self._slide(moved), None
        if share < 1:
            return self._with_pressures(moved, self._residual(moved)), None
        if is_rolling:
            return moved, None
        best, reactions, evaluations, left, _ = newton.attempt(
            Start(self.problem, moved, self.state), self.tangent
        )
        newton.evaluations += evaluations
        return (best, reactions) if left < 0.1 else (moved, None)

    @np.errstate(all="ignore")
    def _slide(self, state: Array) -> Array:
        """Further down, by conjugate gradients (Polak and Ribière) with the tangent as preconditioner.

        These steps also undo the stretch that would spoil the next one.
        """
        forces, before = self._residual(state), None
        for _ in range(_SLIDES):
            way = step = self.tangent.correct(forces)
            if not -np.inf < (fall := self._work(step, forces)) < 0:
                break
            if before:
                way = step + max(0, (fall - self._work(step, before[1])) / before[2]) * before[0]
                way = way if self._work(way, forces) < 0 else step
            if not (found := self._along(state, way, self._work(way, forces))):
                break
            before, (share, forces) = (way, forces, fall), found
            state = state + share * way
            if share < _STALE:
                break
        return self._with_pressures(state, forces)

    def _along(self, state: Array, way: Array, slope: float) -> tuple[float, Array] | None:
        """A multiple of `way` near the least energy, by secants of its `slope`, and the forces there."""
        share = 1.0
        for _ in range(4):
            ratio = self._work(way, forces := self._residual(state + share * way)) / slope
            if share == 1 and ratio > 0.4:
                further = 1 / max(1 - ratio, 0.25)
                ahead = self._residual(state + further * way)
                if self._work(way, ahead) / slope > -0.3 and self._swelling(ahead) < _SWELLING / 10:
                    return further, ahead
            if ratio > -0.5 and self._swelling(forces) < _SWELLING:
                return share, forces
            share *= max(1 / (1 - ratio), 0.15) if -np.inf < ratio < -0.5 else 0.25
        return None

    def _swelling(self, forces: Array) -> float:
        """The largest error of a volume, which the energy's slope does not feel."""
        return float(np.abs(forces[self.newton.equations.topology.moving :]).max(initial=0))

    def _with_pressures(self, state: Array, forces: Array) -> Array:
        """Pressures that lag behind the stress would spoil the next tangent."""
        moving = self.newton.equations.topology.moving
        return np.append(state[:moving], (state + self.tangent.correct(forces))[moving:])

    def unstable_modes(self) -> Modes | None:
        """None if the pressures' skew stiffness holds the body, as it holds Beck's column."""
        equations = self.newton.equations
        stiffness, shapes = lowest_modes(equations, self.tangent, equations.gradients.matrix)
        stiffness = stiffness - self.newton.tension
        loads = sum(K for _, K in load_stiffness(equations, self.problem, self.state, shapes))
        whole = np.diag(stiffness) + (loads - np.transpose(loads)) / 2
        if stiffness[0] < 0 < np.linalg.eigvals(whole).real.min():
            return None
        return Modes(np.minimum(stiffness, 0) - neutral_tension(equations, self.state), shapes)

    def bow(self, modes: Modes) -> Array:
        """Along the lowest mode, or a mixture of equal ones, as far as the energy falls."""
        gradients, nodal = self.newton.equations.gradients, self.newton.equations.topology.nodal
        shapes = modes.shapes[:, modes.stiffness <= 0.98 * modes.stiffness[0]]
        # An unstable body leans against its imperfection. With none, a fixed pattern decides.
        lean = -shapes.T @ gradients.forces(self.state)
        if np.linalg.norm(lean) <= 1e-4 * gradients.size(self.state) * np.sqrt(gradients.volume):
            lean = np.random.default_rng(1).random(nodal) ** 2 @ shapes[:nodal]
        mode = shapes @ lean
        mode /= gradients.size(mode) + 1e-300
        moved, length = self._search(mode, _FIRST_BOW, _LONGEST, 0.0)
        turned = self._turn(mode, length, np.inf)
        return moved if turned is None else turned

    def _search(
        self, step: Array, length: float, longest: float, allowed: float
    ) -> tuple[Array, float]:
        """The furthest state, and its multiple of `step`, before the energy's slope passes `allowed`."""
        best, low, high = self.state.copy(), 0.0, np.inf
        for _ in range(_MOST_TRIALS):
            moved = self._reach(length * step, length * allowed)
            if moved is None:
                high = length
            else:
                best, low = moved, length
            if low == longest or high < 1.25 * low:
                break
            length = min(2 * low, longest) if high == np.inf else np.sqrt(low * high) or high / 2
        return best, low

    @np.errstate(all="ignore")
    def _reach(self, step: Array, allowed: float) -> Array | None:
        """None if the energy rises there.

        A straight step stretches what should only turn, so a correction may bend it into a parabola.
        """
        forces = self._residual(self.state + step)
        if self._work(step, forces) <= allowed:
            return self.state + step
        gradients = self.newton.equations.gradients
        across, along = self.tangent.correct(forces), gradients.forces(step)
        across -= (across @ along) / (step @ along) * step
        if not gradients.size(across) < 0.5 * gradients.size(step):
            return None
        bent = self.state + step + across
        return bent if self._work(step + 2 * across, self._residual(bent)) <= allowed else None

    def _turn(self, step: Array, reached: float, longest: float) -> Array | None:
        """A moderate multiple of `step`, if the search has `reached` much less.

        In a slender body no parabola follows a turn closely enough. So the stretch is undone
        afterwards, on a tangent with so much tension that the turn itself stays.
        """
        gradients = self.newton.equations.gradients
        length = min(longest, _TURN / (gradients.peak(step) + 1e-300))
        if length <= 3 * reached:
            return None
        step = length * step
        moved = self.state + step
        if not np.isfinite(forces := self._residual(moved)).all():
            return None
        tension = 3 * abs(self._work(step, forces)) / float(step @ gradients.forces(step))
        if not (tangent := self.newton.linearise(self.problem, moved, least=tension)):
            return None
        for _ in range(_RELAXATIONS):
            moved = moved + tangent.correct(forces)
            if not np.isfinite(forces := self._residual(moved)).all():
                return None
        return moved

    def _residual(self, state: Array) -> Array:
        self.newton.evaluations += 1
        return self.problem.kernel.residual(state)

    def _work(self, motion: Array, forces: Array) -> float:
        moving = self.newton.equations.topology.moving
        return float(motion[:moving] @ forces[:moving])
