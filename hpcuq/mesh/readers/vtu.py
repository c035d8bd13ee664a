"""VTK's XML unstructured grids. They have no sets, so arrays of whole numbers stand in."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from meshio._vtk_common import vtk_to_meshio_type

from hpcuq.arrays import Array
from hpcuq.errors import InputError, at
from hpcuq.mesh.readers import source as s
from hpcuq.mesh.readers.vtu_arrays import Document

_SHAPES = {
    (code, shape.nodes): shape
    for shape, codes in {
        s.VERTEX: [1],
        s.LINE2: [3, 68],
        s.LINE3: [21, 68],
        s.TRI3: [5, 69],
        s.TRI6: [22, 69],
        s.QUAD4: [8, 9, 70],
        s.QUAD8: [23],
        s.QUAD9: [28, 70],
        s.TET4: [10, 71],
        s.TET10: [24, 71],
        s.HEX8: [11, 12, 72],
    }.items()
    for code in codes
}
_ORDER = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6]}  # pixels and voxels
_IDENTIFIERS = re.compile(r"vtk(Original|Ghost).*|global_?(node|point|cell|element)?_?ids?", re.I)
_MOST_INTEGERS, _MOST_FLOATS = 256, 32
_MESHIO_JOINS = "-_#+/"  # meshio takes the first that no name contains


@dataclass(frozen=True, eq=False)
class _Piece:
    points: Array
    blocks: list[s.Cells]
    point_data: dict[str, Array]
    cell_data: dict[str, Array]


def read_vtu(path: Path) -> s.Source:
    data = path.read_bytes()
    with at(path):
        document = Document(data)
        tags = document.root.findall("UnstructuredGrid/Piece")
        pieces = [_piece(document, tag) for tag in tags if _count(tag, "NumberOfCells")]
        if not pieces:
            raise InputError(f"the file has no cells; {s.SUPPORTED}")
    points = np.vstack([piece.points for piece in pieces])
    starts = np.cumsum([0, *(len(piece.points) for piece in pieces)])
    node = _join_pieces(points, starts)
    blocks = [
        s.Cells(block.shape, node[start + block.nodes])
        for piece, start in zip(pieces, starts, strict=False)
        for block in piece.blocks
    ]
    cell_data = _common([piece.cell_data for piece in pieces])
    point_data = _common([piece.point_data for piece in pieces])
    by_meshio = b"created by meshio" in data[:500]
    return s.Source(
        path,
        points,
        blocks,
        lambda cell: f"{path}: cell {cell}",
        dict(_sets(cell_data, by_meshio)),
        {name: node[members] for name, members in _sets(point_data, by_meshio)},
        vectors={name: values for name, values in cell_data.items() if values.shape[1] == 3},
        repeats_cells=len(pieces) > 1 and "vtkGhostType" in cell_data,
    )


def _count(tag: Element, name: str) -> int:
    if not tag.get(name, "").strip().isdecimal():
        raise InputError(f"a <Piece> has no valid {name}")
    return int(tag.attrib[name])


def _piece(document: Document, tag: Element) -> _Piece:
    points, cells = (_count(tag, name) for name in ("NumberOfPoints", "NumberOfCells"))
    coordinates = next(iter(document.arrays(tag, "Points").values()), np.empty(0))
    if coordinates.shape != (points, 3):
        raise InputError(f"<Points> does not hold three coordinates for each of {points} points")
    lists = {k: v.ravel().astype(np.int64) for k, v in document.arrays(tag, "Cells").items()}
    nodes, ends, codes = (lists.get(k, s.joined([])) for k in ("connectivity", "offsets", "types"))
    if not len(ends) == len(codes) == cells or ends[-1] != len(nodes):
        raise InputError(f"<Cells> does not hold the {cells} cells that the file announces")
    blocks = list(_blocks(nodes, ends, codes))
    if len(absent := np.flatnonzero((nodes < 0) | (nodes >= points))):
        cell = np.searchsorted(ends, absent[0], side="right")
        raise InputError(f"cell {cell} has point {nodes[absent[0]]}, which is not defined")
    point_data, cell_data = document.arrays(tag, "PointData"), document.arrays(tag, "CellData")
    for arrays, count in ((point_data, points), (cell_data, cells)):
        for name, values in arrays.items():
            if len(values) != count:
                raise InputError(f"the array '{name}' has {len(values)} values, not {count}")
    return _Piece(coordinates.astype(np.float64), blocks, point_data, cell_data)


def _blocks(nodes: Array, ends: Array, codes: Array) -> Iterator[s.Cells]:
    sizes = np.diff(ends, prepend=0)
    changes = 1 + np.flatnonzero((np.diff(codes) != 0) | (np.diff(sizes) != 0))
    runs = list(pairwise([0, *changes, len(codes)]))
    for first, _ in runs:
        if (codes[first], sizes[first]) not in _SHAPES:
            name = vtk_to_meshio_type.get(codes[first], "unknown")
            raise InputError(
                f"cell {first} has the unsupported type {codes[first]} ({name}, "
                f"{sizes[first]} nodes); {s.SUPPORTED}"
            )
    for first, stop in runs:
        code, size = int(codes[first]), int(sizes[first])
        rows = nodes[ends[first] - size : ends[stop - 1]].reshape(-1, size)
        yield s.Cells(_SHAPES[code, size], rows[:, _ORDER.get(code, slice(None))])


def _join_pieces(points: Array, starts: Array) -> Array:
    """The point that stands for each point. Pieces repeat the points that they share."""
    own = np.arange(len(points))
    if len(starts) == 2:
        return own
    _, first, same = np.unique(points, axis=0, return_index=True, return_inverse=True)
    first = first[same.ravel()]
    return np.where(first < np.repeat(starts[:-1], np.diff(starts)), first, own)


def _common(pieces: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {
        name: np.vstack([piece[name] for piece in pieces])
        for name, values in pieces[0].items()
        if all(name in piece and piece[name].shape[1] == values.shape[1] for piece in pieces)
    }


def _sets(arrays: Mapping[str, Array], by_meshio: bool) -> Iterator[tuple[str, Array]]:
    for name, column in arrays.items():
        if column.shape[1] != 1 or _IDENTIFIERS.fullmatch(name):
            continue
        values = np.unique(column[np.isfinite(column)])
        is_float = column.dtype.kind == "f"
        if not 0 < len(values) <= (_MOST_FLOATS if is_float else _MOST_INTEGERS):
            continue
        if (values != values.round()).any() or len(values) == len(column) > 16:
            continue
        members = {int(value): np.flatnonzero(column == value) for value in values}
        if by_meshio and not is_float and name not in ("gmsh:physical", "gmsh:geometrical"):
            names = _meshio_names(name, list(members))
            yield from ((names[k], members[k]) for k in range(len(names)) if k in members)
        if 1 in members and set(members) <= {0, 1}:
            yield name, members[1]
        yield from ((f"{name}={value}", found) for value, found in members.items())


def _meshio_names(name: str, values: list[int]) -> list[str]:
    """meshio writes sets as one array, named after them all, of −1 or the index of a set."""
    count = max(values) + 1
    if min(values) < -1 or count < 1:
        return []
    if count == 1:
        return [name] if -1 in values else []
    for k, join in enumerate(_MESHIO_JOINS):
        if not all(earlier in name for earlier in _MESHIO_JOINS[:k]):
            break
        parts = name.split(join)
        if len(parts) == (count - 1) ** 2 + 1:
            # For points, it joins the names again, with the joined names between them.
            first, last = parts[0], parts[-1]
            names = [first[: len(first) // 2], *parts[1 : count - 1], last[len(last) // 2 :]]
            if join.join(names).join(names).replace(" ", "_") == name.replace(" ", "_"):
                return names
        if len(parts) == count and all(parts):
            return parts
    return []
