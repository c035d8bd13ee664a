"""Two classical plane-strain bodies, each one layer of elements of unit thickness."""

from dataclasses import replace

import numpy as np

from hpcuq.fem import Displacement, SmallStrain, Traction
from hpcuq.mesh import box


def cooks_membrane(cells: int, load: float) -> SmallStrain:
    """Corners (0, 0), (48, 44), (48, 60), (0, 44). Clamped on the left, sheared on the right."""
    square = box([1, 1, 1], [cells, cells, 1])
    s, t, z = square.points.T
    mesh = replace(square, points=np.column_stack([48 * s, 44 * s + t * (44 - 28 * s), z]))
    plane = Displacement(np.arange(len(z)), z=0)
    return SmallStrain(mesh, [Displacement("xmin", 0, 0, 0), plane, Traction("xmax", y=load / 16)])


def plate_with_hole(outwards: int, around: int, traction: float) -> SmallStrain:
    """A quarter, 100 × 100, with a hole of radius 10 at the origin, pulled on its top edge."""
    square = box([1, np.pi / 2, 1], [outwards, around, 1])
    s, angle, z = square.points.T
    ray = np.column_stack([np.cos(angle), np.sin(angle)])
    radius = 10 * (10 / ray.max(axis=1)) ** s  # graded, so that the elements are nearly square
    mesh = replace(square, points=np.column_stack([radius[:, None] * ray, z]))
    symmetry = [Displacement("ymin", y=0), Displacement("ymax", x=0)]
    top = np.flatnonzero(np.isclose(mesh.points[:, 1], 100))
    plane = Displacement(np.arange(len(z)), z=0)
    return SmallStrain(mesh, [*symmetry, plane, Traction(top, y=traction)])
