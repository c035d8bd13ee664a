"""Quadratic tetrahedra from linear ones, and from hexahedra."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from hpcuq.arrays import Array
from hpcuq.mesh.elements import HEX8, TET_EDGES
from hpcuq.mesh.mesh import Mesh


def add_midside_nodes(points: Array, cells: Array) -> tuple[Array, Array, Array]:
    """Tet4 -> the points and cells of tet10, and the two ends of each node that was appended."""
    ends = np.sort(cells[:, TET_EDGES].astype(np.int64), axis=-1)
    keys, number = np.unique(ends[..., 0] * len(points) + ends[..., 1], return_inverse=True)
    edges = np.column_stack(divmod(keys, len(points)))
    raised = np.hstack([cells, len(points) + number.reshape(-1, 6)])
    return np.vstack([points, points[edges].mean(axis=1)]), raised, edges


def split_into_tetrahedra(mesh: Mesh) -> Mesh:
    """Six tet10 for each hexahedron of a built-in mesh, whose cells are all turned the same way."""
    corner = {tuple(node > 0): number for number, node in enumerate(HEX8.nodes)}
    paths = []
    for order in permutations(range(3)):
        path = [corner[tuple(axis in order[:k] for axis in range(3))] for k in range(4)]
        upright = np.linalg.det(np.eye(3)[list(order)]) > 0
        paths.append(path if upright else [path[0], path[2], path[1], path[3]])
    points, cells, edges = add_midside_nodes(mesh.points, mesh.cells[:, paths].reshape(-1, 4))
    between = {name: np.isin(edges, nodes).all(axis=1) for name, nodes in mesh.node_sets.items()}
    return replace(
        mesh,
        points=points,
        cells=cells,
        element_sets={
            n: (6 * e[:, None] + np.arange(6)).ravel() for n, e in mesh.element_sets.items()
        },
        node_sets={
            name: np.concatenate([nodes, len(mesh.points) + np.flatnonzero(between[name])])
            for name, nodes in mesh.node_sets.items()
        },
    )
