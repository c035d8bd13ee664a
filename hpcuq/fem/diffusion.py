"""Steady scalar diffusion, such as heat conduction."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hpcuq.arrays import Array, finite
from hpcuq.errors import InputError, RunError, at
from hpcuq.fem.boundary import Place, faces_at, nodes_at
from hpcuq.fem.parameters import Range, Value
from hpcuq.fem.system import Response, System, at_points
from hpcuq.mesh import Mesh

Places = Mapping[str, float] | Sequence[tuple[Place, float]]


def _pairs(name: str, places: Places) -> Sequence[tuple[Place, float]]:
    pairs = list(places.items()) if isinstance(places, Mapping) else places
    finite(name, [value for _, value in pairs])
    return pairs


class Diffusion:
    """−div(κ e^(b u) grad u) = source. `fixed` lists places with their u, and `inflow` with their
    flux per area. Other surfaces are insulated, so one layer of elements is a plane problem.

    κ, b and the source are each a number, or one for each element or quadrature point.
    """

    def __init__(
        self,
        mesh: Mesh,
        fixed: Places,
        source: ArrayLike = 0.0,
        inflow: Places = (),
    ) -> None:
        self.mesh, self._shape = mesh, mesh.element.shape(mesh.element.points)
        self.prescribed = np.full(len(mesh.points), np.nan)  # NaN where u is free
        for number, (place, value) in enumerate(_pairs("fixed", fixed), 1):
            with at(f"fixed[{number}]"):
                nodes = nodes_at(mesh, place)
                if (np.abs(self.prescribed[nodes] - value) > 0).any():
                    raise InputError("shares nodes with an earlier place that has another value")
                self.prescribed[nodes] = value
        self._system = System(mesh, 1, np.flatnonzero(~np.isnan(self.prescribed)))
        parts, part_of = connected_components(self._system.graph, directed=False)
        if len(set(part_of[self._system.fixed])) < parts:
            raise InputError("u must be fixed somewhere in each separate part of the body")

        supplied = at_points(mesh, "source", source, Range()) * mesh.quadrature_weights
        by_node = supplied.reshape(len(mesh.cells), -1) @ self._shape
        self.load: Array = np.bincount(mesh.cells.ravel(), by_node.ravel(), len(mesh.points))
        for number, (place, value) in enumerate(_pairs("inflow", inflow), 1):
            with at(f"inflow[{number}]"):
                self.load = self.load + value * mesh.nodal_areas(faces_at(mesh, place))

    def stiffness(self, conductivity: ArrayLike) -> sparse.csr_array:
        """(nodes, nodes): ∫ κ grad Nᵢ · grad Nⱼ. κ may have any sign, as a chaos's terms do."""
        kappa = at_points(self.mesh, "conductivity", conductivity, Range())
        blocks = self._respond([kappa, 0.0], np.zeros(len(self.load)))[2]
        return self._system.matrix(blocks).tocsr()

    def solve(self, conductivity: ArrayLike, nonlinearity: ArrayLike = 0.0) -> Array:
        """u, (nodes,). Raises RunError if there is no steady state."""
        parameters = [
            at_points(self.mesh, "conductivity", conductivity, Range(0, open=True)),
            at_points(self.mesh, "nonlinearity", nonlinearity, Range()),
        ]
        held = self.prescribed[self._system.fixed]
        found = self._system.equilibrium(
            lambda state: self._respond(parameters, state),
            np.full(len(self.load), held.max() if np.sum(parameters[1]) > 0 else held.min()),
            self.load,
            held,
            symmetric=not np.any(parameters[1]),
        )
        if found is None:
            raise RunError("no steady state was found for this conductivity")
        return found[0]

    def _respond(self, parameters: list[Value], state: Array) -> Response:
        return self._system.model.diffusion(parameters, self._shape, state, self._system.graph.nnz)
