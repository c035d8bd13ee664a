"""Nodes chosen by where they lie, and material axes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.mesh.mesh import Mesh

_TOLERANCE = 1e-5  # of the mesh's diameter; many files hold only six digits


def unit(vectors: ArrayLike) -> Array:
    """NaN for a vector of no length."""
    vectors = np.asarray(vectors, dtype=float)
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(length > 0, length, np.nan)


@dataclass(frozen=True)
class Line:
    """A cylinder's axis."""

    direction: tuple[float, float, float] = (0, 0, 1)
    origin: tuple[float, float, float] = (0, 0, 0)

    def offset(self, points: Array) -> Array:
        """(..., 3): from the line to each point, at a right angle."""
        relative, axial = points - self.origin, unit(self.direction)
        return relative - (relative @ axial)[..., None] * axial

    def axes(self, points: Array) -> Array:
        """(n, 3, 3), with the columns hoop, axial and radial."""
        return frame(
            axial=np.broadcast_to(self.direction, points.shape), radial=self.offset(points)
        )


def frame(
    hoop: Array | None = None, axial: Array | None = None, radial: Array | None = None
) -> Array:
    """(n, 3, 3): right-handed orthonormal columns, from two of them given as (n, 3).

    The earlier is kept, and the later made normal to it. Rows are NaN where that is not possible.
    """
    given = [(i, unit(v)) for i, v in enumerate((hoop, axial, radial)) if v is not None]
    (i, first), (j, second) = given
    second = second - np.vecdot(second, first)[:, None] * first
    columns = {i: first, j: unit(np.where(np.vecdot(second, second)[:, None] > 1e-8, second, 0))}
    k = 3 - i - j
    columns[k] = np.cross(columns[(k + 1) % 3], columns[(k + 2) % 3])
    return np.stack([columns[n] for n in range(3)], axis=-1)


def face_normals(mesh: Mesh, faces: Array) -> Array:
    """(faces, 3), outward and of unit length, from the corners."""
    corners = mesh.points[faces[:, : _corners(faces)]]
    return unit(np.cross(corners[:, 2] - corners[:, 0], corners[:, -1] - corners[:, 1]))


def on_plane(
    mesh: Mesh, point: ArrayLike, normal: ArrayLike, tolerance: float | None = None
) -> Array:
    return _within(mesh, (mesh.points - np.asarray(point)) @ unit(normal), tolerance, "plane")


def at_point(mesh: Mesh, point: ArrayLike, tolerance: float | None = None) -> Array:
    return _within(
        mesh, np.linalg.norm(mesh.points - np.asarray(point), axis=1), tolerance, "point"
    )


def on_cylinder(mesh: Mesh, radius: float, axis: Line, tolerance: float | None = None) -> Array:
    """With the midside nodes of the faces on it, which lie off it where edges are straight."""
    distance = np.linalg.norm(axis.offset(mesh.points), axis=1) - radius
    nodes, faces = _within(mesh, distance, tolerance, "cylinder"), mesh.outer_faces
    faces = faces[np.isin(faces[:, : _corners(faces)], nodes).all(axis=1)]
    # A triangle in a solid cylinder's end may also have all its corners on the rim.
    sideways = np.abs(face_normals(mesh, faces) @ unit(axis.direction)) < 0.7
    return np.union1d(nodes, faces[sideways])


def _corners(faces: Array) -> int:
    return 4 if faces.shape[1] == 4 else 3


def _within(mesh: Mesh, distance: Array, tolerance: float | None, shape: str) -> Array:
    tolerance = tolerance or _TOLERANCE * mesh.diameter
    nodes = np.flatnonzero(np.abs(distance) <= tolerance)
    if not len(nodes):
        raise InputError(
            f"no node lies on this {shape}; the nearest is {np.abs(distance).min():.4g} away, "
            f"and the tolerance is {tolerance:.2g}"
        )
    return nodes
