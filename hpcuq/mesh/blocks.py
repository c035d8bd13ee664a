"""Elements of one kind, and faces of one kind. Neither holds positions, so they suit any geometry."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcuq.arrays import Array
from hpcuq.mesh.elements import Element, Face

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Block:
    """All of a mesh's elements of one kind, which need not follow each other."""

    element: Element
    cells: Array  # (elements, nodes of an element)
    elements: Array  # their numbers in the mesh, ascending
    first_points: Array  # (elements,), among the mesh's quadrature points

    @cached_property
    def points(self) -> Array | slice:
        """Its quadrature points among the mesh's. A slice where it can be, which copies nothing."""
        each = (self.first_points[:, None] + np.arange(len(self.element.weights))).ravel()
        return slice(each[0], each[-1] + 1) if each[-1] - each[0] < len(each) else each

    @property
    def corners(self) -> Array:
        """(elements, corners): the nodes at them."""
        return self.cells[:, : self.element.corners]

    @property
    def midsides(self) -> Array:
        """The nodes beyond the corners, in the order of the element's `between`."""
        return self.cells[:, self.element.corners :]

    def by_element(self, values: Array) -> Array:
        """(elements, Q, ...): this block's part of values (P, ...) on the whole mesh."""
        return values[self.points].reshape(len(self.cells), -1, *values.shape[1:])

    def jacobians(self, positions: Array, chosen: Array | slice = _ALL) -> Array:
        """(elements, Q, 3, 3): dX/dr in the `chosen` elements, for nodes at `positions`."""
        return positions[self.cells[chosen]].mT[..., None, :, :] @ self.element.gradient_at_points

    def shape_gradients(self, positions: Array, chosen: Array | slice = _ALL) -> Array:
        """(elements, Q, nodes of an element, 3): dN/dX there."""
        return self.element.gradient_at_points @ np.linalg.inv(self.jacobians(positions, chosen))

    def bubble_gradients(self, positions: Array, chosen: Array | slice = _ALL) -> Array:
        """(elements, Q, 3): the same of a bubble. Their mean is 0, so a uniform stress does no work."""
        assert self.element.bubble
        jacobians = self.jacobians(positions, chosen)
        gradients = (self.element.bubble.gradient[:, None] @ np.linalg.inv(jacobians))[..., 0, :]
        volumes = (np.linalg.det(jacobians) * self.element.weights)[..., None]
        return gradients - (volumes * gradients).sum(-2, keepdims=True) / volumes.sum(-2)[..., None]


@dataclass(frozen=True, eq=False)
class FaceBlock:
    """The faces of one kind in a table of faces."""

    shape: Face
    faces: Array  # (faces, nodes of a face)
    rows: Array  # of that table

    def rule(self) -> Array:
        """(points, nodes, 3): weight · N, dN/dr and dN/ds at the quadrature points."""
        weighted = self.shape.weights[:, None] * self.shape.at_points
        return np.concatenate([weighted[..., None], self.shape.gradient_at_points], axis=-1)

    def area_vectors(self, positions: Array) -> Array:
        """(faces, points, 3): the outward normal times the area that each point stands for."""
        r, s = (self.shape.gradient_at_points[..., k] @ positions[self.faces] for k in (0, 1))
        return np.cross(r, s) * self.shape.weights[:, None]

    def areas(self, positions: Array) -> Array:
        """(faces, points)."""
        return np.linalg.norm(self.area_vectors(positions), axis=-1)
