"""What the prescribed displacements do: hold the body, and raise singular stresses at clamps."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hpcuq.arrays import AXES, Array
from hpcuq.errors import InputError
from hpcuq.fem.boundary import Boundary, Displacement, nodes_at
from hpcuq.mesh import Mesh
from hpcuq.mesh.geometry import face_normals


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


def is_clamp(mesh: Mesh, support: Displacement) -> bool:
    """Whether it restrains sliding. A roller or a symmetry plane holds only the normal motion."""
    nodes = nodes_at(mesh, support.on)
    (axis, _), *others = support.components()
    if others:
        return True
    if np.ptp(mesh.points[nodes, axis]) <= 1e-4 * mesh.diameter:
        return False
    faces = mesh.faces_among(nodes)  # such as both sides of a plane problem, in one set
    normal = faces[np.abs(face_normals(mesh, faces)[:, axis]) > 0.999]
    return not np.isin(nodes, normal).all()


def clamp_distance(
    mesh: Mesh, boundaries: Sequence[Boundary], rollers_too: bool = False
) -> Array | None:
    """(P,): from each quadrature point to the nearest clamp. None if there is no clamp."""
    spots = []
    for boundary in boundaries:
        if isinstance(boundary, Displacement) and (rollers_too or is_clamp(mesh, boundary)):
            nodes = nodes_at(mesh, boundary.on)
            # Points inside the faces too, for the nodes may be further apart than the margin.
            spots += [mesh.points[nodes], _spread(mesh, mesh.faces_among(nodes))]
    return KDTree(np.vstack(spots)).query(mesh.quadrature_points)[0] if spots else None


def _spread(mesh: Mesh, faces: Array) -> Array:
    face = mesh.element.face
    assert face is not None
    inside = np.vstack([face.points, ((face.nodes[:, None] + face.nodes) / 2).reshape(-1, 2)])
    return (face.shape(np.unique(inside, axis=0)) @ mesh.points[faces]).reshape(-1, 3)
