"""What all samples on a mesh share: geometry, sparsity pattern and boundaries."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pymetis
from scipy import sparse

from hpcuq.arrays import Array
from hpcuq.errors import at
from hpcuq.fem import _core
from hpcuq.fem.boundary import Boundary, gather_loads
from hpcuq.fem.layout import kernel_model, node_graph
from hpcuq.fem.materials import Law
from hpcuq.fem.parameters import Values
from hpcuq.fem.supports import require_supports
from hpcuq.mesh import Mesh

Materials = Law | Mapping[str | None, Law]  # by element set; None covers the rest


class Assembly:
    """`axes`, (P, 3, 3), holds the material axes as columns; without it they are x, y and z.

    A state is the displacements, (nodes, 3) flattened, followed by each element's pressure.
    """

    def __init__(
        self,
        mesh: Mesh,
        materials: Materials,
        boundaries: Sequence[Boundary],
        axes: Array | None = None,
    ) -> None:
        self.mesh, self.boundaries, self.axes = mesh, boundaries, axes
        self.loads = gather_loads(mesh, boundaries)
        self.size = mesh.points.size + len(mesh.cells)
        self.length = mesh.diameter

        self.graph = node_graph(mesh)
        require_supports(mesh, self.graph, self.loads.fixed)

        self.volumes = mesh.quadrature_weights.reshape(len(mesh.cells), -1).sum(axis=1)
        by_set: Mapping[str | None, Law] = (
            {None: materials} if isinstance(materials, Law) else materials
        )
        with at("material"):
            owner = mesh.partition(list(by_set), "material")
        blocks = [(law, np.flatnonzero(owner == i)) for i, law in enumerate(by_set.values())]
        blocks = [(law, cells) for law, cells in blocks if len(cells)]
        self.laws = [law for law, _ in blocks]
        self.elements = [cells for _, cells in blocks]
        surfaces = [faces for _, faces in self.loads.pressures]
        self.model = kernel_model(mesh, self.graph, self.elements, self.loads.fixed, surfaces, axes)

    @cached_property
    def ordering(self) -> Array:
        """The free unknowns in an order that keeps the factor sparse: METIS's nested dissection."""
        edges = sparse.csr_array(self.graph - sparse.diags_array(self.graph.diagonal()))
        nodes, _ = pymetis.nested_dissection(pymetis.CSRAdjacency(edges.indptr, edges.indices))
        unknowns = (3 * np.array(nodes)[:, None] + np.arange(3)).ravel()
        return unknowns[~np.isin(unknowns, self.loads.fixed)]

    def problem(self, values: Values, factor: float) -> _core.Problem:
        """The equations for one sample under `factor` times the loads."""
        return _core.Problem(
            self.model,
            [law.kernel(values) for law in self.laws],
            self.loads.pressure_values(values, factor),
            self.loads.dead_load(values, factor),
        )

    def matrix(self, blocks: Array) -> sparse.bsr_array:
        """The tangent, from the 3×3 blocks that the kernels fill."""
        size = self.mesh.points.size
        return sparse.bsr_array((blocks, self.graph.indices, self.graph.indptr), (size, size))
