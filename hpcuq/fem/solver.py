"""Solves many samples on one mesh, each starting from the nominal solution and its tangent."""

import copy
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hpcuq.arrays import Array, as_components, as_matrix
from hpcuq.errors import InputError
from hpcuq.fem import _core
from hpcuq.fem.assembly import Assembly
from hpcuq.fem.derivatives.solution import LinearSolution, Parts
from hpcuq.fem.marks import RAMP, without
from hpcuq.fem.newton import Equilibrium, Method, Newton, Start, Waiting, iterate
from hpcuq.fem.nominal import nominal_path
from hpcuq.fem.parameters import Values, resolve
from hpcuq.fem.prestress import Prestress
from hpcuq.fem.screen import Screen
from hpcuq.fem.stability import conclude
from hpcuq.fem.terms.solid import SolidTerm
from hpcuq.fem.transfer import Carrier, prepare
from hpcuq.mesh import Mesh
from hpcuq.mesh.elements.tet10 import TET10

LANES: int = _core.lanes  # samples that share a pass over the factor


@dataclass(frozen=True, eq=False)
class Solution:
    """The first axis of each array is the load step. Steps that were not reached hold NaN.

    `stress`, `energy` and `pulse_strain` may have no points if they were not asked for. Displacements
    count from the sample's own undeformed or imaged shape, and strains from where it has no stress.
    """

    displacement: Array  # (steps, nodes, 3)
    reaction: Array  # (steps, boundaries, 3): the force of each support on the body
    stress: Array  # (steps, P, 6), Cauchy
    material_stress: Array  # (steps, P, 6), Cauchy, along the deformed material axes
    material_strain: Array  # (steps, P, 6), Green, along the undeformed material axes
    energy: Array  # (steps, P), per undeformed volume
    pulse_strain: Array  # (steps, P, 6), Green, of the displacement alone
    axes: Array | None
    failure: str | None  # why there is no solution
    evaluations: int  # of the residual
    factorisations: int
    checks: int  # further factorisations, which only judged stability
    states: Sequence[Array] = ()  # of the steps that were reached; see `Assembly`
    values: Values = field(default_factory=dict)  # with those of `hpcuq.fem.marks`

    @property
    def converged(self) -> bool:
        """Whether every load step was reached. If not, `failure` says why."""
        return self.failure is None

    @property
    def strain(self) -> Array:
        """(steps, P, 6), Green; tensor components, not engineering shears."""
        if self.axes is None:
            return self.material_strain
        return as_components(self.axes @ as_matrix(self.material_strain) @ self.axes.mT)


def output_shapes(mesh: Mesh, boundaries: int, steps: int) -> dict[str, tuple[int, ...]]:
    """The shapes of a Solution's arrays."""
    points = len(mesh.quadrature_points)
    return {
        "displacement": (steps, *mesh.points.shape),
        "reaction": (steps, boundaries, 3),
        **{name: (steps, points, *shape) for name, shape in SolidTerm.outputs.items()},
    }


@dataclass
class _Progress:
    newton: Newton
    failure: str | None
    reached: list[Equilibrium] = field(default_factory=list)
    offset: Array | float = 0.0  # from the nominal state, at the last step
    carrier: Carrier = field(default_factory=Carrier)


class Solver:
    """Static finite-strain equilibrium of an `assembly`. Several threads may call `solve` at once.

    `nominal` gives a typical value for each field that a material or a load names, and `steps`
    lists the load factors. A solve ends when its relative residual is below `tolerance` or, given
    an `accuracy`, when its stresses are estimated to be within that share of their peak. A `guess`
    of the nominal displacements, (steps, nodes, 3), saves factorisations, and picks the branch if
    there are several. Only stable states are reported.

    ```python
    from hpcuq import fem, mesh
    rollers = [fem.Displacement(f"{axis}min", **{axis: 0}) for axis in "xyz"]
    loads = [*rollers, fem.Displacement("zmax", z=1)]
    cube = fem.Assembly(mesh.box([1, 1, 1], [2, 2, 2]), fem.NeoHookean(mu="mu", bulk=1e6), loads)
    solution = fem.Solver(cube, nominal={"mu": 10}).solve({"mu": 12})
    print(f"{solution.stress[-1, 0, 2]:.0f}")  # 42
    ```
    """

    def __init__(
        self,
        assembly: Assembly,
        nominal: Values | None = None,
        *,
        steps: Sequence[float] = (1.0,),
        tolerance: float = 1e-6,
        accuracy: float | None = None,
        guess: Sequence[Array] | Array | None = None,
    ) -> None:
        self.assembly = assembly
        self.steps, self.tolerance, self.nominal = tuple(steps), tolerance, nominal or {}
        self.accuracy, self._method = accuracy, Method(tolerance)
        self._shapes = output_shapes(assembly.mesh, len(assembly.boundaries), len(self.steps))
        self._ranges = [item for law in self.assembly.laws for item in law.random_parameters()]
        self._points = [np.isin(assembly.mesh.element_of_point, own) for own in assembly.elements]
        if reason := self._out_of_range(self.nominal):
            raise InputError(reason)
        values, self.prestress, self.factorisations = self._shaped(self.nominal), None, 0
        if assembly.imaged:
            known = guess is not None and len(guess) == len(self.steps) + 1
            image, guess = (guess[0], guess[1:]) if guess is not None and known else (None, guess)
            self.prestress = Prestress(assembly, values, self._method, image)
            self.factorisations = self.prestress.factorisations
            values = self.prestress.strained(values, self.prestress.state, self.steps[0])
        newton = Newton(assembly.equations, values, self._method)
        self.path, self._screens = [], []  # the state and its tangent at each load step
        for found in nominal_path(newton, self.steps, assembly.mesh, guess):
            self.path.append((found.here.state, found.tangent))
            self._screens.append(Screen(assembly, newton.values, found, not newton.tension))
        self.factorisations += newton.factorisations  # of this set-up
        if assembly.thickness:
            imaging = [self.prestress.tangent] if self.prestress else []
            for tangent in [*imaging, *(tangent for _, tangent in self.path)]:
                prepare(tangent, assembly.equations.topology)

    @property
    def states(self) -> Array:
        """The nominal body's, after any prestrain. As a `guess`, they save most of the set-up."""
        image = [self.prestress.state] if self.prestress else []
        return np.array([*image, *(state for state, _ in self.path)])

    def until(self, count: int) -> "Solver":
        """The same solver, for the first `count` load steps, and to its `tolerance`."""
        shorter = copy.copy(self)
        shorter.accuracy = None
        shorter.steps, shorter.path = self.steps[:count], self.path[:count]
        return shorter

    def linearise(
        self,
        values: Values | None = None,
        names: Collection[str] | None = None,
        *,
        tolerance: float = 1e-4,
        factorise: bool = False,
    ) -> LinearSolution:
        """Solves a sample, for its derivatives by the values `names`, or by all.

        `tolerance` is their relative residual, and the solve's if it is below the solver's own.
        With `factorise` the sample gets a factor of its own, which pays for hundreds of products.
        """
        if not 1e-13 <= tolerance < 1:
            raise InputError(f"tolerance must be in [1e-13, 1), not {tolerance:g}")
        values = self.nominal if values is None else values
        solver = self.until(len(self.steps))
        solver.tolerance = min(tolerance, self.tolerance)
        solver._method = replace(self._method, tolerance=solver.tolerance)
        names = list(values) if names is None else names
        return LinearSolution(self, solver.solve(values), names, tolerance, factorise)

    @cached_property
    def parts(self) -> Parts:
        """What the derivatives of all samples share."""
        return Parts(self.assembly)

    def solve(self, values: Values | None = None) -> Solution:
        """Each value is a number, or (P,) for a material, or (nodes,) for a boundary.

        The default is the nominal sample.
        """
        return self.solve_many([self.nominal if values is None else values])[0]

    def solve_many(
        self,
        samples: Sequence[Values],
        waiting: Waiting = nullcontext,
        wanted: Collection[str] = SolidTerm.outputs,
    ) -> list[Solution]:
        """The same as solving each alone, but quicker, most of all for `LANES` samples or more.

        `waiting` wraps the long calls that need no interpreter. `wanted` names a Solution's arrays.
        """
        equations = self.assembly.equations.writing(self._written(wanted))
        method = replace(self._method, accuracy=self.accuracy or 0.0)
        runs = [_Progress(Newton(equations, v, method), self._out_of_range(v)) for v in samples]
        for run in runs:
            if self.assembly.thickness and not run.failure:
                run.carrier = self.assembly.carrier(run.newton.values, self.nominal)
                run.newton.values = self._shaped(run.newton.values)
        self._prestrain([run for run in runs if not run.failure], method, waiting)
        for step, (state, tangent) in enumerate(self.path):
            alive = [run for run in runs if not run.failure]
            starts = [self._start(run, step) for run in alive]
            feels = self._screens[step].disturbance is not None
            with waiting():
                attempts = iterate(equations, method, starts, tangent, False, method.rough, feels)
            tries = [
                (run.newton, start, attempt, run.reached[-1] if run.reached else None)
                for run, start, attempt in zip(alive, starts, attempts, strict=True)
            ]
            ends = conclude(tries, self._screens[step], self.assembly)
            for run, end in zip(alive, ends, strict=True):
                if isinstance(end, str):
                    run.failure = end
                else:
                    run.reached.append(end)
                    run.offset = end.state - run.carrier(state)
                    run.newton.values = without(RAMP, run.newton.values)
        return [self._solution(run) for run in runs]

    def _shaped(self, values: Values) -> Values:
        return self.assembly.thickness.marked(values) if self.assembly.thickness else values

    def _prestrain(self, runs: Sequence[_Progress], method: Method, waiting: Waiting) -> None:
        if not (prestress := self.prestress):
            return
        newtons, carriers = [run.newton for run in runs], [run.carrier for run in runs]
        moving, (first, _) = self.assembly.equations.topology.moving, self.path[0]
        pulse = first.copy()
        pulse[moving:] -= prestress.state[moving:]
        for run, found in zip(
            runs, prestress.solve_many(newtons, carriers, method, waiting), strict=True
        ):
            if isinstance(found, str):
                run.failure = found
                continue
            more = prestress.pulse(run.newton.values, self.steps[0]) - 1
            run.offset = more * run.carrier(pulse)
            run.offset[moving:] += found[moving:] - prestress.state[moving:]
            run.newton.values = prestress.strained(run.newton.values, found, self.steps[0])

    def _start(self, run: _Progress, step: int) -> Start:
        (state, tangent), nudge = self.path[step], self._screens[step].disturbance
        if self.assembly.is_imaged(run.newton.values, self.steps[step]):
            guess = run.newton.rest().state
        else:
            guess = run.carrier(state if nudge is None else state + nudge) + run.offset
        start = run.newton.start(self.steps[step], guess, tangent)
        return start._replace(transfer=run.carrier.steps)

    def _written(self, wanted: Collection[str]) -> set[str]:
        """A state is judged by the two along the material axes, and tetrahedra filter the stress."""
        filtered = any(block.element is TET10 for block in self.assembly.mesh.blocks)
        return {*wanted, "material_stress", "strain", *["stress"] * filtered}

    def _solution(self, run: _Progress) -> Solution:
        rows = [self._outputs(here) for here in run.reached]
        if run.failure:
            blank = (
                *(np.full(self._shapes[name][1:], np.nan) for name in ("displacement", "reaction")),
                *_at_points(
                    {n: np.full(s, np.nan) for n, s in run.newton.equations.shapes.items()}
                ),
            )
            rows += [blank] * (len(self.steps) - len(rows))
        u, reaction, stress, local, strain, energy, pulse = (
            np.stack(steps) if len(steps) > 1 else steps[0][None]
            for steps in zip(*rows, strict=True)
        )
        newton, states = run.newton, [at.state for at in run.reached]
        work = newton.evaluations, newton.factorisations, newton.checks, states, newton.values
        arrays = u, reaction, stress, local, strain, energy, pulse
        return Solution(*arrays, self.assembly.axes, run.failure, *work)

    def _out_of_range(self, values: Values) -> str | None:
        for key, name, allowed in self._ranges:
            if reason := allowed.fault(key, name, resolve(name, values)):
                return reason
        for law, points in zip(self.assembly.laws, self._points, strict=True):
            if fault := law.fault(values, points):
                return ": ".join(fault)
        thickness = self.assembly.thickness
        return (thickness and thickness.failure(values)) or self.assembly.loads.failure(values)

    def _outputs(self, here: Equilibrium) -> tuple[Array, ...]:
        displacement = here.state[: self.assembly.mesh.points.size].reshape(-1, 3)
        return displacement, self.assembly.loads.reaction(here), *_at_points(here.problem.outputs)


def _at_points(outputs: Mapping[str, Array]) -> list[Array]:
    shapes = SolidTerm.outputs.items()
    return [outputs[name] if name in outputs else np.empty((0, *shape)) for name, shape in shapes]
