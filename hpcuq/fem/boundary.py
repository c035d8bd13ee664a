"""Supports and loads. Each value is a number or the name of a random number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hpcuq.arrays import AXES, Array
from hpcuq.errors import InputError, at
from hpcuq.fem.parameters import Values, resolve
from hpcuq.mesh import Mesh

Place = str | Array  # a set's name, or node numbers


@dataclass(frozen=True, eq=False)
class _Vector:
    on: Place
    x: float | str | None = None
    y: float | str | None = None
    z: float | str | None = None

    def components(self) -> Iterator[tuple[int, float | str]]:
        return ((i, value) for i, value in enumerate((self.x, self.y, self.z)) if value is not None)


class Displacement(_Vector):
    """Prescribes the components that are given, and leaves the others free."""


class Traction(_Vector):
    """A force per undeformed area that keeps its direction."""


@dataclass(frozen=True, eq=False)
class Pressure:
    """A force per deformed area that pushes on the deformed surface."""

    on: Place
    value: float | str


Boundary = Displacement | Traction | Pressure


@dataclass(frozen=True, eq=False)
class Loads:
    """Boundaries in terms of the unknowns, whose number is 3 · node + axis."""

    fixed: Array  # the prescribed unknowns
    motions: list[float | str]
    motion_of: Array  # for each prescribed unknown, its place in `motions`
    reactions: sparse.csr_array  # sums nodal forces into (boundary, axis)
    tractions: list[tuple[float | str, Array]]  # a magnitude, and the nodal forces of a unit one
    pressures: list[tuple[float | str, Array]]  # a magnitude, and the faces

    def prescribed(self, values: Values, factor: float) -> Array:
        return np.array([factor * _number(m, values) for m in self.motions])[self.motion_of]

    def dead_load(self, values: Values, factor: float) -> Array | None:
        forces = [factor * _number(size, values) * unit for size, unit in self.tractions]
        return np.sum(forces, axis=0) if forces else None

    def pressure_values(self, values: Values, factor: float) -> list[float]:
        return [factor * _number(size, values) for size, _ in self.pressures]


def _number(parameter: float | str, values: Values) -> float:
    value = resolve(parameter, values)
    if not isinstance(value, float):
        raise InputError(f"a load must be one number, and '{parameter}' varies in space")
    return value


def nodes_at(mesh: Mesh, place: Place) -> Array:
    nodes = mesh.nodes_of(place) if isinstance(place, str) else np.unique(place)
    if not len(nodes):
        raise InputError("holds no node")
    return nodes


def faces_at(mesh: Mesh, place: Place) -> Array:
    faces = mesh.faces_of(place) if isinstance(place, str) else mesh.faces_among(place)
    if not len(faces):
        raise InputError("holds no whole outer face to load")
    return faces


def gather_loads(mesh: Mesh, boundaries: Sequence[Boundary]) -> Loads:
    size = mesh.points.size
    motion_of = np.full(size, -1)
    motions: list[float | str] = []
    rows: list[int] = []  # of `reactions`, for each motion
    tractions, pressures = [], []
    for number, boundary in enumerate(boundaries):
        with at(f"boundary[{number + 1}].on"):
            if isinstance(boundary, Pressure):
                pressures.append((boundary.value, faces_at(mesh, boundary.on)))
                continue
            if isinstance(boundary, Traction):
                areas = mesh.nodal_areas(faces_at(mesh, boundary.on))
                tractions += [(v, np.kron(areas, np.eye(3)[i])) for i, v in boundary.components()]
                continue
            nodes = nodes_at(mesh, boundary.on)
        for axis, value in boundary.components():
            unknowns = 3 * nodes + axis
            for other in np.unique(motion_of[unknowns]):
                if other >= 0 and motions[other] != value:
                    raise InputError(
                        f"boundary[{rows[other] // 3 + 1}] and boundary[{number + 1}] share nodes, "
                        f"and give them different displacements along {AXES[axis]}"
                    )
            motion_of[unknowns[motion_of[unknowns] < 0]] = len(motions)
            motions.append(value)
            rows.append(3 * number + axis)
    fixed = np.flatnonzero(motion_of >= 0)
    entries = np.ones(len(fixed)), (np.array(rows, dtype=int)[motion_of[fixed]], fixed)
    reactions = sparse.csr_array(entries, shape=(3 * len(boundaries), size))
    return Loads(fixed, motions, motion_of[fixed], reactions, tractions, pressures)
