"""A mesh as the kernels see it: its sparsity pattern, and its geometry in vector lanes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.mesh import Mesh


def node_graph(mesh: Mesh) -> sparse.csr_array:
    """Joins the nodes that share an element. The kernels fill one block for each of its entries."""
    nodes = len(mesh.points)
    pairs = np.unique(_pairs(mesh.cells, nodes))
    return sparse.csr_array((np.ones(len(pairs)), divmod(pairs, nodes)), (nodes, nodes))


def kernel_model(
    mesh: Mesh,
    graph: sparse.csr_array,
    blocks: Sequence[Array],
    fixed: Array,
    surfaces: Sequence[Array] = (),
    axes: Array | None = None,
) -> _core.Model:
    """`blocks` lists the elements of each material, and `surfaces` the faces of each pressure."""
    nodes, entries = len(mesh.points), graph.tocoo()
    pairs = entries.row.astype(np.int64) * nodes + entries.col
    weights = mesh.quadrature_weights.reshape(len(mesh.cells), -1)
    gradients = mesh.shape_gradients()
    if axes is not None:
        # With gradients along the material axes, the kernels see F·Q and need no rotation.
        gradients = gradients @ axes.reshape(*weights.shape, 3, 3)
    return _core.Model(
        mesh.points,
        mesh.cells,
        np.searchsorted(pairs, _pairs(mesh.cells, nodes)),
        [(cells, _in_lanes(gradients, cells), _in_lanes(weights, cells)) for cells in blocks],
        [(f, np.searchsorted(pairs, _pairs(f, nodes)), mesh.face_shapes()) for f in surfaces],
        fixed,
    )


def _pairs(cells: Array, nodes: int) -> Array:
    return cells[:, :, None].astype(np.int64) * nodes + cells[:, None, :]


def _in_lanes(by_element: Array, elements: Array) -> Array:
    """(elements, ...) -> (groups, ..., lanes), the last group padded with the last element."""
    padded = np.pad(elements, (0, -len(elements) % _core.width), mode="edge")
    return np.ascontiguousarray(np.moveaxis(by_element[padded.reshape(-1, _core.width)], 1, -1))
