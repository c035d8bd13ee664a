"""What a term is, and what the terms in elements and those on faces each have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.parameters import Values
from hpcuq.fem.topology import Topology
from hpcuq.mesh import Block, Mesh
from hpcuq.mesh.blocks import FaceBlock

Arguments = dict[str, Any]  # by the names under which the kernel asks for them


class Term(ABC):
    """One integral of the weak form. Its kernel's arguments are made in three stages."""

    kernel: ClassVar[str]
    outputs: ClassVar[Mapping[str, tuple[int, ...]]] = {}  # their shapes at one quadrature point
    remembers: ClassVar[tuple[str, ...]] = ()  # outputs that it gets back as last_NAME
    # If its tangent is only the symmetric part of its derivative: arguments that give the whole.
    whole_tangent: ClassVar[Arguments] = {}

    @abstractmethod
    def connections(self, topology: Topology) -> Arguments:
        """Those that hold for any geometry."""

    def geometry(self, mesh: Mesh) -> Arguments:
        """What `sample` needs of the nodes' positions."""
        return self.placed(mesh.points)

    def placed(self, positions: Array) -> Arguments:
        """The part of that which changes with a sample whose nodes lie elsewhere."""
        return {}

    @abstractmethod
    def sample(self, geometry: Arguments, values: Values, factor: float) -> Arguments:
        """All the others, for one sample under `factor` times its loads."""


@dataclass(frozen=True, eq=False)
class InElements(Term):
    """A term in the elements of `block` that have the places `chosen` in it."""

    block: Block
    chosen: Array

    def connections(self, topology: Topology) -> Arguments:
        element, cells = self.block.element, self.block.cells[self.chosen]
        return {
            "element": element.key,
            "cells": cells,
            "slots": topology.slots(cells),
            "first_points": self.block.first_points[self.chosen],
            "mesh_points": topology.points,
        }

    def geometry(self, mesh: Mesh) -> Arguments:
        return self.in_lanes(mesh, self.block.shape_gradients(mesh.points, self.lanes))

    @property
    def lanes(self) -> Array:
        """(groups, lanes): an element for each lane of a vector, padded with the last element."""
        padded = np.pad(self.chosen, (0, -len(self.chosen) % _core.width), mode="edge")
        return padded.reshape(-1, _core.width)

    def in_lanes(self, mesh: Mesh, gradients: Array) -> Arguments:
        """`gradients` is (groups, lanes, Q, shape functions, 3)."""
        weights = self.block.by_element(mesh.quadrature_weights)[self.lanes]
        return {"gradients": by_lane(gradients), "weights": by_lane(weights)}


def by_lane(values: Array) -> Array:
    """(groups, lanes, ...) -> (groups, ..., lanes), on a cache line, so that a kernel can read whole
    vectors in place.
    """
    values = np.moveaxis(values, 1, -1)
    room = np.empty(values.size + 8)
    copy = room[-room.ctypes.data % 64 // 8 :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy


@dataclass(frozen=True, eq=False)
class OnFaces(Term):
    block: FaceBlock

    def connections(self, topology: Topology) -> Arguments:
        return {
            "faces": self.block.faces,
            "slots": topology.slots(self.block.faces),
            "shape": self.block.shape.at_points,
            "mesh_nodes": topology.nodes,
        }
