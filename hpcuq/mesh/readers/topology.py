"""Finds the faces and edges of solid cells from their corner nodes."""

from collections.abc import Sequence

import numpy as np

from hpcuq.arrays import Array
from hpcuq.mesh.elements import HEX8, TET10, TET_EDGES


def corner_faces(cells: Array) -> Array:
    """(cells, faces, corners of a face), anticlockwise from outside."""
    return cells[:, HEX8.faces if cells.shape[1] == 8 else TET10.faces[:, :3]]


def labels(rows: Array) -> Array:
    """A number for each row, the same for rows that hold the same nodes in any order."""
    rows = np.sort(rows, axis=1)
    order = np.lexsort(rows.T)
    is_new = np.ones(len(rows), bool)
    is_new[1:] = np.diff(rows[order], axis=0).any(axis=1)
    label = np.empty(len(rows), np.int64)
    label[order] = np.cumsum(is_new) - 1
    return label


def is_outer(cells: Array) -> Array:
    """(cells, faces): whether no other cell has the face."""
    faces = corner_faces(cells)
    label = labels(faces.reshape(-1, faces.shape[2]))
    return (np.bincount(label)[label] == 1).reshape(faces.shape[:2])


def find_faces(cells: Array, wanted: Array) -> Array:
    """cell * faces of a cell + face, or −1, for each row of corners.

    A face between two cells goes to the one that it points out of.
    """
    faces = corner_faces(cells).reshape(-1, wanted.shape[1])
    near = np.flatnonzero(np.isin(faces, wanted).all(axis=1))
    rows = np.vstack([faces[near], wanted])
    label, turn = labels(rows), _turn(rows)
    table = np.full((len(rows), 2), -1)
    table[label[: len(near)], turn[: len(near)]] = near
    label, turn = label[len(near) :], turn[len(near) :]
    return np.where(table[label, turn] >= 0, table[label, turn], table[label, 1 - turn])


def _turn(faces: Array) -> Array:
    """0 or 1: the sense in which each face runs, whichever corner it starts from."""
    row, lowest = np.arange(len(faces)), faces.argmin(axis=1)
    return (faces[row, (lowest + 1) % faces.shape[1]] < faces[row, lowest - 1]).astype(int)


def midsides_of_edges(cells: Array, edges: Sequence[Array]) -> Array:
    """The midside nodes of those pairs of corners that are edges of the tet10."""
    if not edges:
        return np.empty(0, np.int64)
    wanted = np.vstack(edges)
    ends = cells[:, TET_EDGES].reshape(-1, 2)
    near = np.isin(ends, wanted).all(axis=1)
    label = labels(np.vstack([wanted, ends[near]]))
    return cells[:, 4:].ravel()[near][np.isin(label[len(wanted) :], label[: len(wanted)])]


def midsides_among(cells: Array, outer: Array, nodes: Array) -> Array:
    """The midside nodes that a set of corners stands for: those of a body, a surface or a line.

    An edge whose ends both lie on a curved or folded surface may cut through the solid, so the
    ends alone decide only in a set that has no face.
    """
    member = np.zeros(cells.max() + 1, bool)
    member[nodes] = True
    faces = outer[member[outer[:, :3]].all(axis=1)]
    if not len(faces):
        return cells[:, 4:][member[cells[:, TET_EDGES]].all(axis=2)]
    whole = cells[member[cells[:, :4]].all(axis=1)]
    # In the fold between two sides, an element can have all its corners on the surface.
    is_body = not np.isin(nodes, outer).all() or np.isin(nodes, whole).all()
    return np.append(faces[:, 3:], whole[:, 4:]) if is_body else faces[:, 3:].ravel()
