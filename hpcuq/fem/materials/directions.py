"""Rules for integrating over fibre directions on the hemisphere."""

from functools import cache
from itertools import combinations, product

import numpy as np

from hpcuq.arrays import Array


@cache
def band_rule(rings: int, azimuths: int) -> Array:
    """Gauss points on [0, 1] and equal steps round the circle, as the C++ BandRule reads them."""
    nodes, weights = np.polynomial.legendre.leggauss(rings)
    phi = (np.arange(azimuths) + 0.5) * 2 * np.pi / azimuths
    x, y = np.cos(phi), np.sin(phi)
    dyads = np.column_stack([x * x, y * y, np.ones(azimuths), x * y, y, x])
    return np.concatenate([[rings, azimuths], (nodes + 1) / 2, weights / 2, dyads.ravel()])


def spherical_triangles(divisions: int, parts: int = 1) -> tuple[Array, Array]:
    """Half an icosahedron, each face cut into divisions² triangles and each of those into parts².

    Returns the centres (10 divisions², parts², 3), and the areas as shares of the hemisphere.
    """
    flat = _subdivide(_subdivide(_half_icosahedron(), divisions).reshape(-1, 3, 3), parts)
    a, b, c = np.moveaxis(_unit(flat), -2, 0)
    # Van Oosterom and Strackee's formula for a solid angle.
    volume = np.abs(np.vecdot(a, np.cross(b, c)))
    angle = 2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return _unit(a + b + c), angle / (2 * np.pi)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _half_icosahedron() -> Array:
    """One face of each opposite pair, (10, 3, 3). A fibre has no sense, so either will do."""
    golden = (1 + np.sqrt(5)) / 2
    vertices = [np.roll([0, i, j * golden], k) for i, j, k in product((-1, 1), (-1, 1), range(3))]
    faces = np.array(list(combinations(vertices, 3)))
    edges = np.linalg.norm(faces - np.roll(faces, 1, axis=1), axis=-1)
    faces = faces[np.isclose(edges, 2).all(axis=1)]
    return faces[faces.sum(axis=1) @ [0.01, 0.1, 1] > 0]


def _subdivide(triangles: Array, k: int) -> Array:
    """(n, 3, 3) -> (n, k², 3, 3)."""
    sites = [(i, j) for i in range(k) for j in range(k - i)]
    corners = [[(i, j), (i + 1, j), (i, j + 1)] for i, j in sites]
    corners += [[(i + 1, j), (i + 1, j + 1), (i, j + 1)] for i, j in sites if i + j < k - 1]
    share = np.array(corners) / k
    barycentric = np.concatenate([1 - share.sum(axis=-1, keepdims=True), share], axis=-1)
    return barycentric @ triangles[:, None]
