"""Built-in meshes."""

from collections.abc import Sequence

import numpy as np

from hpcuq.arrays import AXES, Array
from hpcuq.mesh.elements import HEX8
from hpcuq.mesh.mesh import Mesh


def box(size: Sequence[float], cells: Sequence[int]) -> Mesh:
    """Hexahedra from the origin to `size`, with the sides xmin, xmax, ymin, ymax, zmin, zmax."""
    ticks = [np.linspace(0, length, n + 1) for length, n in zip(size, cells, strict=True)]
    points = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1)
    number = np.arange(points.size // 3).reshape(points.shape[:3])
    sides = {
        name + side: number.take(index, axis).ravel()
        for axis, name in enumerate(AXES)
        for side, index in (("min", 0), ("max", -1))
    }
    return Mesh(points.reshape(-1, 3), _hexahedra(number), node_sets=sides)


def _hexahedra(number: Array) -> Array:
    """The cells of a lattice of node numbers."""
    cut = {-1: slice(None, -1), 1: slice(1, None)}
    return np.stack([number[cut[i], cut[j], cut[k]].ravel() for i, j, k in HEX8.nodes], axis=1)
