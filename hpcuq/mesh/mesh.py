"""A solid mesh with named sets, and its quadrature."""

from collections.abc import Mapping, Sequence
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

    def face_shapes(self) -> Array:
        """(points, nodes, 3): weight · N, dN/dr and dN/ds at the quadrature points of a face."""
        face = self.element.face
        assert face is not None
        weighted = face.weights[:, None] * face.shape(face.points)
        return np.concatenate([weighted[..., None], face.shape_gradient(face.points)], axis=-1)

    def nodal_areas(self, faces: Array) -> Array:
        """(nodes,): the integral of each shape function over the faces."""
        shapes = self.face_shapes()
        along_r, along_s = (shapes[..., k] @ self.points[faces] for k in (1, 2))
        areas = np.linalg.norm(np.cross(along_r, along_s), axis=-1) @ shapes[..., 0]
        return np.bincount(faces.ravel(), areas.ravel(), len(self.points))

    @cached_property
    def thickness(self) -> float:
        """2 · volume / surface, which for a thin wall is its thickness."""
        return float(2 * self.quadrature_weights.sum() / self.nodal_areas(self.outer_faces).sum())

    def elements_of(self, name: str) -> Array:
        return self.element_sets[_spelling(name, "element set", self.element_sets)]

    def nodes_of(self, name: str) -> Array:
        """The nodes of a set of nodes, faces or elements."""
        name = self._any_set(name)
        if name in self.node_sets:
            return self.node_sets[name]
        if name in self.face_sets:
            return np.unique(self.face_sets[name])
        return np.unique(self.cells[self.element_sets[name]])

    def faces_of(self, name: str) -> Array:
        """A face set, or the outer faces whose nodes all lie in another kind of set."""
        if (name := self._any_set(name)) in self.face_sets:
            return self.face_sets[name]
        return self.faces_among(self.nodes_of(name))

    def partition(self, names: Sequence[str | None], thing: str) -> Array:
        """(elements,): the place in `names` of each element's set, where None takes the rest.

        Every element must get exactly one `thing`.
        """
        owner = np.full(len(self.cells), -1)
        for number, name in enumerate(names):
            if name is not None:
                elements = self.elements_of(name)
                if (other := owner[elements].max(initial=-1)) >= 0:
                    raise InputError(
                        f"the sets '{names[other]}' and '{name}' share elements, "
                        f"so it is unclear which {thing} those have"
                    )
                owner[elements] = number
        if None in names:
            owner[owner < 0] = names.index(None)
        if (bare := owner < 0).any():
            sets = [f"'{name}'" for name, cells in self.element_sets.items() if bare[cells].all()]
            which = f"the set {' and '.join(sets[:5])}" if sets else f"{bare.sum()} of the elements"
            raise InputError(f"there is no {thing} for {which}; give one there, or one for all")
        return owner

    def faces_among(self, nodes: Array) -> Array:
        return self.outer_faces[np.isin(self.outer_faces, nodes).all(axis=1)]

    def _any_set(self, name: str) -> str:
        return _spelling(
            name, "side or set", {**self.node_sets, **self.face_sets, **self.element_sets}
        )

    def _jacobians(self) -> Array:
        corners = self.points[self.cells].transpose(0, 2, 1)[:, None]
        return corners @ self.element.shape_gradient(self.element.points)


def _spelling(name: str, kind: str, sets: Mapping[str, Array]) -> str:
    """Letter case counts only where it tells two sets apart, since Abaqus ignores it."""
    alike = [name] if name in sets else [other for other in sets if other.lower() == name.lower()]
    if len(alike) != 1:
        raise InputError(unknown(kind, name, sets))
    return alike[0]
