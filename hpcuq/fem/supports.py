"""Checks that the prescribed displacements leave no rigid motion free."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hpcuq.arrays import AXES, Array
from hpcuq.errors import InputError
from hpcuq.mesh import Mesh


def require_supports(mesh: Mesh, graph: sparse.csr_array, fixed: Array) -> None:
    """`graph` joins the nodes that share an element, and `fixed` lists 3 · node + axis."""
    count, part_of = connected_components(graph, directed=False)
    for part in range(count):
        points = mesh.points[part_of == part]
        held = fixed[part_of[fixed // 3] == part]
        arms = (mesh.points[held // 3] - points.mean(axis=0)) / np.ptp(points, axis=0).max()
        if motion := _free_motion(arms, np.eye(3)[held % 3]):
            where = ", ".join(f"{x:.4g}" for x in points[0])
            body = "the body" if count == 1 else f"the separate part that contains ({where})"
            raise InputError(
                f"boundary: too few supports: {body} is free to {motion}. "
                "Add a displacement that holds it"
            )


def _free_motion(arms: Array, directions: Array) -> str | None:
    loose = [axis for i, axis in enumerate(AXES) if not directions[:, i].any()]
    if loose:
        return f"move along {' and '.join(loose)}"
    modes = np.hstack([directions, np.cross(arms, directions)])
    stiffness, motions = np.linalg.eigh(modes.T @ modes)
    if stiffness[0] > 1e-12 * stiffness[-1]:
        return None
    return f"rotate about {AXES[np.argmax(np.abs(motions[3:, 0]))]}"
