"""A solid mesh with named sets, and its quadrature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError, unknown
from hpcuq.mesh import rows
from hpcuq.mesh.arrays import MeshArray
from hpcuq.mesh.blocks import Block, FaceBlock
from hpcuq.mesh.elements import ELEMENTS, Element, Face, element_with
from hpcuq.mesh.layering import Layering

_SETS = ("element_sets", "node_sets", "face_sets", "element_vectors")


@dataclass(frozen=True, eq=False)
class Mesh:
    """Elements of any kinds, in any order. Quadrature points are numbered element by element.

    Where kinds are mixed, a short row of `cells` or of a table of faces repeats its last node.

    The three kinds of sets map names to element numbers, node numbers and faces. Lengths may have
    any unit. P, in the shapes of arrays, is the number of `quadrature_points`.
    """

    points: Array  # (nodes, 3)
    cells: Array  # (elements, nodes of an element)
    element_sets: Mapping[str, Array] = field(default_factory=dict)
    node_sets: Mapping[str, Array] = field(default_factory=dict)
    face_sets: Mapping[str, Array] = field(default_factory=dict)  # (faces, nodes), as outer_faces
    element_vectors: Mapping[str, Array] = field(default_factory=dict)  # (elements, 3), for axes
    arrays: Mapping[str, MeshArray] = field(default_factory=dict)  # for formulas
    layering: Layering | None = None  # of a wall that was built on a surface
    notes: Sequence[str] = ()  # on how it was built, which are not stored

    @classmethod
    def from_blocks(cls, points: Array, blocks: Sequence[Array], **sets: Any) -> "Mesh":
        """From the cells of each block. The elements are numbered on through the blocks."""
        return cls(points, rows.stacked(blocks), **sets)

    def to_arrays(self) -> dict[str, Array]:
        """Flat names for storage. A set's name is quoted, since it may hold a slash."""
        sets = {
            f"{kind}/{quote(name, safe='').replace('.', '%2E')}": members
            for kind in _SETS
            for name, members in getattr(self, kind).items()
        }
        if self.layering:  # a file's arrays are stored apart, as they are used
            sets |= {f"layering/{name}": values for name, values in vars(self.layering).items()}
            sets |= {f"arrays/{name}": array.values for name, array in self.arrays.items()}
        return {"points": self.points, "cells": self.cells, **sets}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Mesh":
        """The mesh that was stored as these arrays."""
        sets: dict[str, Any] = {kind: {} for kind in (*_SETS, "layering", "arrays")}
        for key, members in arrays.items():
            kind, _, name = key.partition("/")
            if kind in sets:
                sets[kind][unquote(name)] = members
        layering = Layering(**own) if (own := sets.pop("layering")) else None
        sets["arrays"] = {n: MeshArray.from_arrays({"nodes": a}) for n, a in sets["arrays"].items()}
        return cls(arrays["points"], arrays["cells"], layering=layering, **sets)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """One for each kind of element, in the order in which the kinds first occur."""
        sizes = rows.lengths(self.cells, [len(element.nodes) for element in ELEMENTS.values()])
        kinds, firsts, kind = np.unique(sizes, return_index=True, return_inverse=True)
        elements = [element_with(size) for size in kinds]
        counts = np.array([len(element.weights) for element in elements])[kind]
        first_points, blocks = np.cumsum(counts) - counts, []
        for k in np.argsort(firsts):
            own = np.flatnonzero(kind == k)
            cells = self.cells[own if len(kinds) > 1 else slice(None), : kinds[k]]
            blocks.append(Block(elements[k], cells, own, first_points[own]))
        return tuple(blocks)

    @property
    def element(self) -> Element:
        """The kind of element, if there is only one."""
        return self._only_block().element

    @property
    def element_count(self) -> int:
        """Over all blocks."""
        return len(self.cells)

    @cached_property
    def element_of_point(self) -> Array:
        """(P,): the element of each quadrature point."""
        counts = [np.full(len(block.cells), len(block.element.weights)) for block in self.blocks]
        return np.arange(self.element_count).repeat(self.join_elements(counts))

    @cached_property
    def first_points(self) -> Array:
        """(elements,): the first quadrature point of each."""
        return self.join_elements([block.first_points for block in self.blocks])

    def join_elements(self, parts: Sequence[Array]) -> Array:
        """(elements, ...), from each block's (its elements, ...)."""
        return _joined(parts, [block.elements for block in self.blocks])

    def join_points(self, parts: Sequence[Array]) -> Array:
        """(P, ...), from each block's (its elements, Q, ...)."""
        flat = [part.reshape(-1, *part.shape[2:]) for part in parts]
        return _joined(flat, [block.points for block in self.blocks])

    @cached_property
    def element_volumes(self) -> Array:
        """(elements,), undeformed."""
        weights = self.quadrature_weights
        return self.join_elements([block.by_element(weights).sum(axis=1) for block in self.blocks])

    def element_means(self, values: Array, axis: int = 0) -> Array:
        """The mean over each element's volume, of values whose `axis` is the quadrature points."""
        values = np.moveaxis(values, axis, 0)
        if len(values) != len(self.quadrature_weights):
            raise InputError(
                f"there are {len(values):,} values along axis {axis}, "
                f"and {len(self.quadrature_weights):,} quadrature points"
            )
        shares = self.quadrature_weights / self.element_volumes[self.element_of_point]
        means = [
            np.einsum("eq,eq...->e...", block.by_element(shares), block.by_element(values))
            for block in self.blocks
        ]
        return np.moveaxis(self.join_elements(means), 0, axis)

    @property
    def diameter(self) -> float:
        """The diagonal of the bounding box."""
        return float(np.linalg.norm(np.ptp(self.points, axis=0)))

    @cached_property
    def quadrature_points(self) -> Array:
        """(P, 3), undeformed."""
        return self.join_points([b.element.at_points @ self.points[b.cells] for b in self.blocks])

    @cached_property
    def quadrature_weights(self) -> Array:
        """(P,): the volume that each point stands for."""
        each = [np.linalg.det(b.jacobians(self.points)) * b.element.weights for b in self.blocks]
        return self.join_points(each)

    def element_faces(self, chosen: Array | None = None) -> tuple[Array, Array]:
        """Every face, (faces, nodes of a face), and the element of each. `chosen` masks elements."""
        chosen = np.ones(self.element_count, bool) if chosen is None else chosen
        each = [b.cells[chosen[b.elements]][:, b.element.faces] for b in self.blocks]
        owners = [b.elements[chosen[b.elements]].repeat(len(b.element.sides)) for b in self.blocks]
        table = rows.stacked([faces.reshape(-1, faces.shape[2]) for faces in each])
        return table, np.concatenate(owners)

    def face_labels(self, faces: Array) -> Array:
        """A number for each face, which it shares with the same face seen from the other side."""
        labels = np.empty(len(faces), np.int64)
        for number, block in enumerate(self.face_blocks(faces)):
            labels[block.rows] = number * len(faces) + rows.labels(block.faces)
        return labels

    @cached_property
    def outer_faces(self) -> Array:
        """(faces, nodes of a face): the faces of one element only, anticlockwise from outside."""
        faces, _ = self.element_faces()
        labels = self.face_labels(faces)
        return faces[np.bincount(labels)[labels] == 1]

    def face_blocks(self, faces: Array) -> list[FaceBlock]:
        """A table of faces, split by their kind."""
        sizes = rows.lengths(faces, list(self._face_kinds))
        members = {size: np.flatnonzero(sizes == size) for size in np.unique(sizes).tolist()}
        return [FaceBlock(self._face_kinds[n], faces[own, :n], own) for n, own in members.items()]

    def face_corners(self, faces: Array) -> Array:
        """(faces, corners). Beside quadrilaterals, a triangle repeats its last."""
        width = max(shape.corners for shape in self._face_kinds.values())
        corners = np.empty((len(faces), width), faces.dtype)
        for block in self.face_blocks(faces):
            corners[block.rows] = rows.widened(block.faces[:, : block.shape.corners], width)
        return corners

    def shape_gradients(self) -> Array:
        """(elements, Q, nodes of an element, 3): dN/dX at the quadrature points of the only block."""
        return self._only_block().shape_gradients(self.points)

    def face_shapes(self) -> Array:
        """(points, nodes, 3): weight · N, dN/dr and dN/ds at the points of the only kind of face."""
        (block,) = self.face_blocks(self.cells[0, self.element.faces])
        return block.rule()

    def nodal_areas(self, faces: Array) -> Array:
        """(nodes,): the integral of each shape function over the faces."""
        total = np.zeros(len(self.points))
        for block in self.face_blocks(faces):
            areas = block.areas(self.points) @ block.shape.at_points
            total += np.bincount(block.faces.ravel(), areas.ravel(), len(total))
        return total

    @cached_property
    def thickness(self) -> float:
        """2 · volume / surface, which for a thin wall is its thickness."""
        return float(2 * self.quadrature_weights.sum() / self.nodal_areas(self.outer_faces).sum())

    def elements_of(self, name: str) -> Array:
        """The numbers of the elements in this set."""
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

    def partition(
        self, names: Sequence[str | None], thing: str, without: Array | bool = False
    ) -> Array:
        """(elements,): the place in `names` of each element's set, where None takes the rest.

        Every element must get exactly one `thing`, but for those `without`, which get −1.
        """
        owner = np.full(self.element_count, -1)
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
        if (bare := (owner < 0) & np.logical_not(without)).any():
            sets = [f"'{name}'" for name, cells in self.element_sets.items() if bare[cells].all()]
            which = f"the set {' and '.join(sets[:5])}" if sets else f"{bare.sum()} of the elements"
            raise InputError(f"there is no {thing} for {which}; give one there, or one for all")
        return np.where(without, -1, owner)

    def faces_among(self, nodes: Array) -> Array:
        """(faces, nodes of a face): the outer faces that have only these nodes."""
        return self.outer_faces[np.isin(self.outer_faces, nodes).all(axis=1)]

    def _any_set(self, name: str) -> str:
        return _spelling(
            name, "side or set", {**self.node_sets, **self.face_sets, **self.element_sets}
        )

    def _only_block(self) -> Block:
        if len(self.blocks) > 1:
            kinds = " and ".join(sorted({block.element.key for block in self.blocks}))
            raise InputError(f"this needs a mesh of one kind of element, and not of {kinds}")
        return self.blocks[0]

    @cached_property
    def _face_kinds(self) -> dict[int, Face]:
        """By their number of nodes."""
        return {len(nodes): face for block in self.blocks for face, nodes in block.element.sides}


def _joined(parts: Sequence[Array], places: Sequence[Array | slice]) -> Array:
    if len(parts) == 1:
        return parts[0]
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*parts))
    for part, place in zip(parts, places, strict=True):
        whole[place] = part
    return whole


def _spelling(name: str, kind: str, sets: Mapping[str, Array]) -> str:
    """Letter case counts only where it tells two sets apart, since Abaqus ignores it."""
    alike = [name] if name in sets else [other for other in sets if other.lower() == name.lower()]
    if len(alike) != 1:
        raise InputError(unknown(kind, name, sets))
    return alike[0]
