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

ELEMENTS = {8: HEX8}
