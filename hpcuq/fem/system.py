"""Newton's method with a fresh factorisation in each iteration, for diffusion and plasticity."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.fem.layout import kernel_model, node_graph
from hpcuq.fem.parameters import Range, Value
from hpcuq.lowrank.sparse import symmetric_lu
from hpcuq.mesh import Mesh

# A kernel's answer: internal forces, the size of their parts, the tangent's blocks, and any outputs.
Response = tuple[Any, ...]

_TOLERANCE, _ROUNDING, _ITERATIONS = 1e-10, 1e-15, 40
_WIDEST_BAND = 400  # up to here LAPACK's banded factorisation beats SuperLU


class System:
    """The equations for the unknowns that are not `fixed`. An unknown is components · node + axis."""

    def __init__(self, mesh: Mesh, components: int, fixed: Array) -> None:
        self.graph, self.fixed, self.size = node_graph(mesh), fixed, components * len(mesh.points)
        self.model = kernel_model(mesh, self.graph, [np.arange(len(mesh.cells))], fixed)
        numbers = 1.0 + np.arange(self.graph.nnz * components**2)
        places = self.matrix(numbers.reshape(-1, components, components)).tocsr()
        free = np.setdiff1d(np.arange(self.size), fixed)
        if len(free):
            orders = free, free[reverse_cuthill_mckee(places[free][:, free], symmetric_mode=True)]
            free = min(orders, key=lambda order: _band(places[order][:, order]))
        self.free, self._entries = free, places[free][:, free].tocoo()
        self._source, self._width = self._entries.data.astype(int) - 1, _band(self._entries)
        self._lower = np.flatnonzero(self._entries.row >= self._entries.col)

    def matrix(self, blocks: Array) -> sparse.bsr_array:
        return sparse.bsr_array((blocks, self.graph.indices, self.graph.indptr), (self.size,) * 2)

    @np.errstate(over="ignore", invalid="ignore")  # a diverging iteration ends as a failure
    def equilibrium(
        self,
        respond: Callable[[Array], Response],
        start: Array,
        load: Array,
        prescribed: Array,
        symmetric: bool,
    ) -> tuple[Array, Response] | None:
        """The state whose internal forces equal `load`, and its response. None if none is found."""
        state, response = start, respond(start)
        for _ in range(_ITERATIONS):
            forces, size, blocks, *_ = response
            step = np.zeros(self.size)
            step[self.fixed] = prescribed - state[self.fixed]
            residual, moves = load - forces, step.any()
            if moves:
                residual -= self.matrix(blocks) @ step
            elif self._balanced(residual, size, blocks, state, start):
                return state, response
            try:
                step[self.free] = self._solve(blocks, residual[self.free], symmetric)
            except (linalg.LinAlgError, RuntimeError):  # singular
                return None
            for _ in range(30):  # back off while the step overshoots the least energy on its line
                trial = state + step
                trial[self.fixed] = prescribed
                response = respond(trial)
                left = load - response[0]
                if moves or step @ left >= -0.5 * abs(step @ residual):
                    break
                if self._balanced(left, response[1], response[2], trial, start):
                    break
                step /= 2
            else:
                return None
            state = trial
        return None

    def _balanced(
        self, residual: Array, size: float, blocks: Array, state: Array, start: Array
    ) -> bool:
        """Small beside the forces, or beside their rounding, which is all that an unloaded body has."""
        left = np.linalg.norm(residual[self.free])
        if left <= _TOLERANCE * size < np.inf:
            return True
        # A state that has run away rounds so coarsely that any residual would pass.
        sizes = np.abs([start, state] if left <= 1e-5 * size else [start]).max(axis=0)
        rounding = (self.matrix(np.abs(blocks)) @ sizes)[self.free]
        return bool(left <= _ROUNDING * np.linalg.norm(rounding) < np.inf)

    def _solve(self, blocks: Array, right: Array, symmetric: bool) -> Array:
        values, (rows, columns) = blocks.take(self._source), self._entries.coords
        if not len(right):
            return right
        if (width := self._width) > _WIDEST_BAND:
            matrix = sparse.csc_array((values, (rows, columns)))
            return (symmetric_lu(matrix) if symmetric else splu(matrix)).solve(right)
        if symmetric:
            band, at = np.zeros((width + 1, len(right)), order="F"), self._lower
            band[rows[at] - columns[at], columns[at]] = values[at]
            factor = linalg.cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
            return linalg.cho_solve_banded((factor, True), right, check_finite=False)
        band = np.zeros((2 * width + 1, len(right)))
        band[width + rows - columns, columns] = values
        return linalg.solve_banded((width, width), band, right, check_finite=False)


def _band(matrix: sparse.sparray) -> int:
    return int(np.subtract(*matrix.tocoo().coords).max(initial=0))


def at_points(mesh: Mesh, name: str, value: ArrayLike, allowed: Range) -> Value:
    """One number, or one for each quadrature point, from these or from one for each element."""
    values, points = np.asarray(value, dtype=float).ravel(), len(mesh.quadrature_weights)
    if len(values) not in (1, len(mesh.cells), points):
        raise InputError(
            f"{name} has {len(values):,} values; give one, one for each of the "
            f"{len(mesh.cells):,} elements, or one for each of the {points:,} quadrature points"
        )
    low, high = values.min(), values.max()
    if not (np.isfinite([low, high]).all() and allowed.holds(low, high)):
        wanted = "finite" if np.isinf([low, high]).any() else allowed
        raise InputError(f"{name} must be {wanted}, and runs from {low:.4g} to {high:.4g}")
    return values.item() if len(values) == 1 else values.repeat(points // len(values))
