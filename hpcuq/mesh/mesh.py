"""A solid mesh with named sets, and its quadrature."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, unquote

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError, unknown
from hpcuq.mesh.elements import ELEMENTS, Element

_SETS = ("element_sets", "node_sets", "face_sets", "element_vectors")


@dataclass(frozen=True, eq=False)
class Mesh:
    """Elements of one kind. Quadrature points are numbered element by element."""

    points: Array  # (nodes, 3)
    cells: Array  # (elements, nodes of an element)
    element_sets: Mapping[str, Array] = field(default_factory=dict)
    node_sets: Mapping[str, Array] = field(default_factory=dict)
    face_sets: Mapping[str, Array] = field(default_factory=dict)  # (faces, nodes), as outer_faces
    element_vectors: Mapping[str, Array] = field(default_factory=dict)  # (elements, 3), for axes

    def to_arrays(self) -> dict[str, Array]:
        """Flat names for storage. A set's name is quoted, since it may hold a slash."""
        sets = {
            f"{kind}/{quote(name, safe='').replace('.', '%2E')}": members
            for kind in _SETS
            for name, members in getattr(self, kind).items()
        }
        return {"points": self.points, "cells": self.cells, **sets}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Mesh":
        sets: dict[str, dict[str, Array]] = {kind: {} for kind in _SETS}
        for key, members in arrays.items():
            kind, _, name = key.partition("/")
            if kind in sets:
                sets[kind][unquote(name)] = members
        return cls(arrays["points"], arrays["cells"], **sets)

    @property
    def element(self) -> Element:
        return ELEMENTS[self.cells.shape[1]]

    @property
    def diameter(self) -> float:
        """The diagonal of the bounding box."""
        return float(np.linalg.norm(np.ptp(self.points, axis=0)))

    @cached_property
    def quadrature_points(self) -> Array:
        """(P, 3), undeformed."""
        return (self.element.shape(self.element.points) @ self.points[self.cells]).reshape(-1, 3)

    @cached_property
    def quadrature_weights(self) -> Array:
        """(P,): the volume that each point stands for."""
        return (np.linalg.det(self._jacobians()) * self.element.weights).ravel()

    @cached_property
    def outer_faces(self) -> Array:
        """(faces, nodes of a face): the faces of one element only, anticlockwise from outside."""
        faces = self.cells[:, self.element.faces].reshape(-1, self.element.faces.shape[1])
        _, first, count = np.unique(np.sort(faces), axis=0, return_index=True, return_counts=True)
        return faces[np.sort(first[count == 1])]

    def shape_gradients(self) -> Array:
        """(elements, Q, nodes of an element, 3): dN/dX at the quadrature points."""
        return self.element.shape_gradient(self.element.points) @ np.linalg.inv(self._jacobians())

    def elements_of(self, name: str) -> Array:
        if name not in self.element_sets:
            raise InputError(unknown("element set", name, self.element_sets))
        return self.element_sets[name]

    def nodes_of(self, name: str) -> Array:
        """The nodes of a set of nodes, faces or elements."""
        if name in self.node_sets:
            return self.node_sets[name]
        if name in self.face_sets:
            return np.unique(self.face_sets[name])
        if name in self.element_sets:
            return np.unique(self.cells[self.element_sets[name]])
        known = {**self.node_sets, **self.face_sets, **self.element_sets}
        raise InputError(unknown("side or set", name, known))

    def faces_of(self, name: str) -> Array:
        """A face set, or the outer faces whose nodes all lie in another kind of set."""
        if name in self.face_sets:
            return self.face_sets[name]
        return self.faces_among(self.nodes_of(name))

    def faces_among(self, nodes: Array) -> Array:
        return self.outer_faces[np.isin(self.outer_faces, nodes).all(axis=1)]

    def _jacobians(self) -> Array:
        corners = self.points[self.cells].transpose(0, 2, 1)[:, None]
        return corners @ self.element.shape_gradient(self.element.points)
