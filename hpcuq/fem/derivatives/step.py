"""The equations R(state, values) = 0 of one load step, linearised about their solution.

The volumes' errors are absolute here, which makes the solids' part of ∂R/∂state symmetric. While imaging
it is not: the state is then the prestrain, which the solids take as any load step's do.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from hpcuq.arrays import Array
from hpcuq.errors import RunError
from hpcuq.fem import _core
from hpcuq.fem.derivatives.differences import sides
from hpcuq.fem.derivatives.krylov import Balance, Correction
from hpcuq.fem.marks import IMAGING, PRESTRAIN, RISE, SPRINGS, loading
from hpcuq.fem.newton import Method, Newton
from hpcuq.fem.parameters import Values, resolve
from hpcuq.fem.terms.solid import SolidTerm
from hpcuq.fem.terms.spring import Spring
from hpcuq.fem.transfer import Transfer
from hpcuq.linalg import Singular

if TYPE_CHECKING:
    from hpcuq.fem.derivatives.solution import LinearSolution

STRESSES = "stress", "material_stress"
# A volume's error disturbs the pressures by far more than the shear modulus times it.
_FOR_PRESSURES = 50.0
_LIFTED = 1e-7  # of the body's size: the step of a difference by the thickness


class _Load(NamedTuple):
    """The Jacobians of one term's nodal forces."""

    support: int | None  # the boundary whose reaction these forces are
    by_state: Any
    by_values: dict[str, Any]


class LinearStep:
    """Every array has one row for each direction. `nominal` is the nominal body's tangent.

    Among the values are the changes of the `RISE` and of the `PRESTRAIN`, if there are any.
    """

    def __init__(
        self,
        whole: "LinearSolution",
        values: Values,
        factor: float,
        state: Array,
        nominal: _core.Tangent,
        stress: Array | None = None,
    ) -> None:
        self._assembly = assembly = whole.solver.assembly
        self._values, self._sizes, self._names = values, whole.sizes, whole.of_laws
        self._tolerance, self._factorise = whole.tolerance, whole.factorise
        self._factor, self._nominal, self._state = factor, nominal, state
        self._applied, self._imaging = loading(values, factor)[0], IMAGING in values
        self._topology = topology = assembly.equations.topology
        self._transfer, self._lift = assembly.carrier(values, whole.solver.nominal).steps, None
        if whole.is_lifted and assembly.mesh.layering:
            self._lift = assembly.mesh.layering.lift
        self._solids = self._linear_solids(whole, stress)
        self._loads = list(self._linear_loads(whole))
        self._weights = np.square(self._solids.worth)
        self._weights[topology.fixed] = 0

    def forward(self, changes: Mapping[str, Array], wanted: Collection[str]) -> dict[str, Array]:
        """Solves ∂R/∂state · dstate = −∂R/∂values · dvalues, and carries both to the outputs."""
        topology, loads = self._topology, self._assembly.loads
        rows, nodal = len(next(iter(changes.values()))), topology.nodal
        state, values = np.zeros((rows, topology.size)), self._at_points(rows)
        for name, change in changes.items():
            if name in self._names:
                values[:, self._names.index(name)] = change
            for places, nodes in loads.prescribed_by(name, change.shape[1]):
                state[:, topology.fixed[places]] = self._applied * change[:, nodes]
        forces, given = np.zeros(state.shape), {"values": values}
        if PRESTRAIN in changes:
            given["prestrain"] = changes[PRESTRAIN]
        if RISE in changes:
            given["moves"] = np.zeros(state.shape)
            given["moves"][:, :nodal] = (changes[RISE][..., None] * self._lift).reshape(rows, -1)
        self._solids.forward(rows, given | {"forces": forces})
        direct = [
            sum((changes[name] @ by.T for name, by in load.by_values.items() if name in changes), 0)
            for load in self._loads
        ]
        forces[:, :nodal] += sum(direct)
        pressures = self._imaging or bool(self._stresses(wanted))
        self._balance(False, state, forces, state, pressures)
        if self._imaging:
            return {PRESTRAIN: state}

        found = {"displacement": state[:, :nodal].reshape(rows, -1, 3)}
        if "reaction" in wanted:
            found["reaction"] = reaction = np.zeros((rows, len(self._assembly.boundaries), 3))
            np.add.at(reaction.reshape(rows, -1).T, loads.rows, forces[:, topology.fixed].T)
            for load, own in zip(self._loads, direct, strict=True):
                if load.support is not None:
                    own = own + _times(load.by_state, state[:, :nodal])
                    reaction[:, load.support] -= own.reshape(rows, -1, 3).sum(axis=1)
        if stresses := {n: np.empty((rows, topology.points, 6)) for n in self._stresses(wanted)}:
            self._solids.forward(rows, given | {"state": state} | stresses)
        return found | stresses

    def backward(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """The transpose of `forward`, by the adjoint equations."""
        topology, loads = self._topology, self._assembly.loads
        rows, nodal = len(next(iter(weights.values()))), topology.nodal
        adjoint, forces = np.zeros((2, rows, topology.size))
        stresses = {
            name: np.array(weights[name], float, order="C")
            if name in weights
            else np.zeros((rows, topology.points, 6))
            for name in self._stresses(weights)
        }
        moves = {} if self._lift is None else {"moves": np.zeros(forces.shape)}
        if stresses:
            self._solids.backward(rows, {"state": forces} | stresses | moves)
        if self._imaging:
            forces += weights[PRESTRAIN]
        if "displacement" in weights:
            forces[:, :nodal] += weights["displacement"].reshape(rows, -1)
        pulls: list[Array | float] = [0.0] * len(self._loads)  # weights on a support's own forces
        if "reaction" in weights:
            adjoint[:, topology.fixed] = weights["reaction"].reshape(rows, -1)[:, loads.rows]
            for number, load in enumerate(self._loads):
                if load.support is not None:
                    pulls[number] = own = np.tile(-weights["reaction"][:, load.support], nodal // 3)
                    forces[:, :nodal] += _times(self._transposed[number], own)
        self._balance(True, adjoint, forces, weights.get("reaction", adjoint))

        values = self._at_points(rows)
        found: dict[str, Array] = {
            name: np.zeros((rows, size)) for name, size in self._sizes.items()
        }
        wanted = {"forces": adjoint, "values": values} | moves
        if PRESTRAIN in self._values:
            found[PRESTRAIN] = wanted["prestrain"] = np.zeros(forces.shape)
        self._solids.backward(rows, wanted | stresses)
        if self._lift is not None:
            found[RISE] = np.vecdot(moves["moves"][:, :nodal].reshape(rows, -1, 3), self._lift)
        for name, own in zip(self._names, values.transpose(1, 0, 2), strict=True):
            found[name] += own if self._sizes[name] > 1 else own.sum(axis=1, keepdims=True)
        for load, pull in zip(self._loads, pulls, strict=True):
            for name, by in load.by_values.items():
                found[name] += (adjoint[:, :nodal] + pull) @ by
        for name, size in self._sizes.items():
            for places, nodes in loads.prescribed_by(name, size):
                np.add.at(found[name].T, nodes, self._applied * forces[:, topology.fixed[places]].T)
        return found

    def _stresses(self, wanted: Collection[str]) -> list[str]:
        """A filter reads the Cauchy stress to mend either."""
        names = [name for name in STRESSES if name in wanted]
        return list(STRESSES) if self._filtered and names == ["material_stress"] else names

    def _at_points(self, rows: int) -> Array:
        return np.zeros((rows, len(self._names), self._topology.points))

    def _product(self, transposed: bool, state: Array) -> tuple[Array, Array]:
        forces, squares, nodal = np.zeros(state.shape), np.zeros(len(state)), self._topology.nodal
        if self._imaging and transposed:
            self._solids.backward(len(state), {"forces": state, "prestrain": forces})
        else:
            moved = {"prestrain" if self._imaging else "state": state}
            self._solids.forward(len(state), moved | {"forces": forces, "squares": squares})
        for matrix in self._transposed if transposed else (load.by_state for load in self._loads):
            if matrix is not None:
                forces[:, :nodal] += _times(matrix, state[:, :nodal])
        return forces, squares

    @cached_property
    def _transposed(self) -> list[Any]:
        return [None if load.by_state is None else load.by_state.T for load in self._loads]

    def _balance(
        self, transposed: bool, state: Array, forces: Array, pushes: Array, pressures: bool = False
    ) -> None:
        """Moves the free unknowns until no force is left on them.

        `pushes` act on the supports. `pressures` says that these must be accurate too.
        """
        pushed = np.array([row.any() for row in pushes])
        stricter = self._weights.copy()
        stricter[self._topology.moving :] *= _FOR_PRESSURES**2 if pressures else 1
        product = partial(self._product, transposed)
        balance = Balance(product, self._weights, stricter, state, forces)
        try:
            solved = balance.solve(self._corrections(), self._tolerance, pushed)
        except Singular:
            solved = False
        if not solved:
            raise RunError(
                f"the solution has no derivative at load factor {self._factor:g}: its tangent is "
                "singular or not finite, as where a body buckles"
            )

    def _corrections(self) -> Iterator[Correction]:
        """By the nominal factor, then by this state's own, and then by that in double precision."""
        if not self._factorise:
            yield partial(self._correct, self._nominal, transfer=self._transfer)
        if self._own:
            yield partial(self._correct, self._own)
        if tangent := self._tangent(exact=True):
            yield partial(self._correct, tangent)

    def _correct(
        self, tangent: _core.Tangent, forces: Array, transfer: Transfer | None = None
    ) -> Array:
        return tangent.correct(forces / self._solids.volumes, transfer)

    @cached_property
    def _own(self) -> _core.Tangent | None:
        return self._tangent(exact=False)

    def _tangent(self, exact: bool) -> _core.Tangent | None:
        problem = self._assembly.problem(self._values, self._factor)
        newton = Newton(self._assembly.equations, self._values, Method())
        return newton.linearise(problem, self._state, exact)

    def _linear_solids(self, whole: "LinearSolution", stress: Array | None) -> _core.Derivative:
        equations, terms = self._assembly.equations, []
        self._filtered = False
        for number in range(len(self._assembly.loads.terms), len(equations.terms)):
            term, varied = equations.terms[number], []
            if isinstance(term, SolidTerm):
                varied = whole.varied[id(term.law)]
            elif self._imaging:
                continue
            else:
                self._filtered = True
            arguments = equations.arguments(number, self._values, self._factor)
            arguments |= dict.fromkeys(term.outputs) | {"stress": stress}
            terms.append((term.kernel, arguments, varied))
        return _core.Derivative(terms, self._state, len(self._names), self._topology.points)

    def _linear_loads(self, whole: "LinearSolution") -> Iterator[_Load]:
        here = self._values, self._factor, self._state
        topology, equations = self._topology, self._assembly.equations
        for term, (number, surface) in enumerate(
            zip(self._assembly.loads.owners, whole.solver.parts.surfaces, strict=True)
        ):
            boundary, by_values = self._assembly.boundaries[number], {}
            for _, name, allowed in boundary.amounts():
                if isinstance(name, str) and name in self._sizes:
                    value, nominal = (resolve(name, v) for v in (here[0], whole.solver.nominal))
                    by_values[name] = surface.by_value(
                        *here, name, *sides(value, nominal, [allowed])
                    )
            if self._lift is not None and equations.moves[term]:
                rise, step = resolve(RISE, self._values), _LIFTED * equations.length
                by_values[RISE] = surface.by_value(*here, RISE, rise + step, rise - step)
            by_state = surface.by_state(*here)
            share = self._values.get(SPRINGS) if PRESTRAIN in self._values else None
            if share and by_state is not None and isinstance(boundary, Spring):
                nodal = sparse.eye_array(topology.nodal, topology.size)
                by_values[PRESTRAIN] = share * by_state @ nodal
            yield _Load(number if boundary.is_support else None, by_state, by_values)


def _times(matrix: Any, rows: Array) -> Array:
    return np.zeros_like(rows) if matrix is None else (matrix @ rows.T).T
