"""Reference elements: shape functions, quadrature and faces, with nodes in VTK's order."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from hpcuq.arrays import Array


@dataclass(frozen=True, eq=False)
class Element:
    """Shape functions sum_m coefficient[m, node] * r^powers[m], in d reference coordinates r."""

    name: str
    nodes: Array  # (nodes, d)
    powers: Array  # (nodes, d)
    points: Array  # (Q, d)
    weights: Array  # (Q,)
    faces: Array  # (faces, face nodes), anticlockwise from outside, numbered as in Abaqus
    face: "Element | None" = None

    def shape(self, r: Array) -> Array:
        """(n, d) -> (n, nodes)."""
        return _monomials(r, self.powers) @ self._coefficients()

    def shape_gradient(self, r: Array) -> Array:
        """(n, d) -> (n, nodes, d)."""
        derivatives = [
            _monomials(r, np.maximum(self.powers - unit, 0)) * (self.powers @ unit)
            for unit in np.eye(r.shape[1], dtype=int)
        ]
        return np.stack([d @ self._coefficients() for d in derivatives], axis=-1)

    def _coefficients(self) -> Array:
        return np.linalg.inv(_monomials(self.nodes, self.powers))


def _monomials(r: Array, powers: Array) -> Array:
    return np.prod(r[:, None, :] ** powers, axis=-1)


def _multilinear(name: str, nodes: Array, faces: Array, face: Element | None = None) -> Element:
    powers = np.array(list(product((0, 1), repeat=nodes.shape[1])))
    return Element(name, nodes, powers, nodes / np.sqrt(3), np.ones(len(nodes)), faces, face)


_SQUARE = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
QUAD4 = _multilinear("quad", _SQUARE, np.empty((0, 2), int))
HEX8 = _multilinear(
    "hexahedron",
    np.array([[*corner, z] for z in (-1, 1) for corner in _SQUARE]),
    np.array([[0, 3, 2, 1], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]),
    QUAD4,
)


def _quadratic(
    name: str,
    edges: Array,
    points: Array,
    weights: Array,
    faces: Array,
    face: Element | None = None,
) -> Element:
    d = points.shape[1]
    corners = np.vstack([np.zeros(d), np.eye(d)])
    powers = np.array([p for p in product(range(3), repeat=d) if sum(p) <= 2])
    nodes = np.vstack([corners, corners[edges].mean(axis=1)])
    return Element(name, nodes, powers, points, weights, faces, face)


def _collapsed_gauss(n: int) -> tuple[Array, Array]:
    """A rule on the triangle that is exact to degree 2n − 2."""
    x, w = np.polynomial.legendre.leggauss(n)
    r, s = (a.ravel() for a in np.meshgrid((x + 1) / 2, (x + 1) / 2))
    return np.column_stack([r, s * (1 - r)]), np.outer(w, w).ravel() * (1 - r) / 4


TET_EDGES = np.array([[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]])  # of the nodes 4 to 9
TRIANGLE6 = _quadratic("triangle6", TET_EDGES[:3], *_collapsed_gauss(3), np.empty((0, 3), int))
TET10 = _quadratic(
    "tetra10",
    TET_EDGES,
    (5 - np.sqrt(5)) / 20 + np.vstack([np.zeros(3), np.eye(3)]) / np.sqrt(5),
    np.full(4, 1 / 24),
    np.array([[0, 2, 1, 6, 5, 4], [0, 1, 3, 4, 8, 7], [1, 2, 3, 5, 9, 8], [2, 0, 3, 6, 7, 9]]),
    TRIANGLE6,
)

ELEMENTS = {8: HEX8, 10: TET10}
