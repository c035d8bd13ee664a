"""Bends the straight edges of quadratic elements onto the smooth surface that their corners sample.

A quadric is fitted round each corner, on each side of any crease. Each edge becomes an arc with
that curvature. The edges inside follow those near them.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hpcuq.arrays import Array
from hpcuq.mesh.geometry import unit
from hpcuq.mesh.mesh import Mesh
from hpcuq.mesh.skin import Skin, skin_of

_SWEEPS = 40
_SQUEEZED = 0.4  # the least share of its volume that bending leaves to any point of an element


def curved(mesh: Mesh, parts: Array) -> Mesh:
    """The surfaces between `parts`, (elements,), are bent too. A mesh that is curved stays as it is."""
    skin = skin_of(mesh, parts)
    edges, (normals, bulges) = skin.edges, _bulges(skin)
    tail, middle, head = (mesh.points[n] for n in (edges.tail, edges.middle, edges.head))
    has = np.vecdot(middle - (tail + head) / 2, normals)
    if np.abs(bulges).max() < 1e-9 * mesh.diameter or has @ bulges > 0.3 * (bulges @ bulges):
        return mesh
    offsets = _spread(mesh, edges.middle, normals, bulges - has)
    for attempt in range(60):
        bent = replace(mesh, points=mesh.points + _with_centres(mesh, offsets))
        squeezed = bent.quadrature_weights < _SQUEEZED * mesh.quadrature_weights
        if not squeezed.any():
            return bent
        offsets[mesh.cells[mesh.element_of_point[squeezed]]] *= 0.5 * (attempt < 4)
    return mesh


def _bulges(skin: Skin) -> tuple[Array, Array]:
    """For each edge of each face: the smooth surface's normal, and how far that lies off the chord."""
    edges, points, count = skin.edges, skin.mesh.points, len(skin.edges.face)
    # A fan is the faces round a corner between two creases. An edge stands for its tail's.
    smooth = np.flatnonzero(~skin.creases)
    joined = _graph(smooth, edges.following[skin.opposite[smooth]], (count, count))
    fans, fan = connected_components(joined, directed=False)
    members = _graph(fan, edges.face, (fans, len(skin.faces)))
    centres = np.empty((fans, 3))
    centres[fan] = points[edges.tail]
    normals, curvatures = _quadrics(centres, unit(members @ skin.normals), members @ members.T)

    along, ends = points[edges.head] - points[edges.tail], (fan, fan[edges.following])
    length = np.linalg.norm(along, axis=1)
    tangents = [unit(along - np.vecdot(along, normals[e])[:, None] * normals[e]) for e in ends]
    a, b = (
        -np.einsum("ei,eij,ej->e", t, curvatures[e], t) for t, e in zip(tangents, ends, strict=True)
    )
    # The harmonic mean keeps an edge straight if the surface is flat at either end.
    sine = (np.divide(a * b, a + b, out=np.zeros(count), where=a * b > 0) * length).clip(
        -0.45, 0.45
    )
    return unit(normals[ends[0]] + normals[ends[1]]), length / 2 * np.tan(np.arcsin(sine) / 2)


def _quadrics(centres: Array, normals: Array, ring: sparse.csr_array) -> tuple[Array, Array]:
    """Better normals, and the second derivatives (n, 3, 3) of the height along them.

    The second ring of neighbours counts only where the first leaves the fit open, as at a rim.
    """
    near = sparse.coo_array(ring.sign() + 1e-3 * (ring @ ring).sign())
    # Where a crease ends, the fans on both sides of one of its corners are neighbours.
    apart = (centres[near.row] != centres[near.col]).any(axis=1)
    own, other, weights = (a[apart] for a in (near.row, near.col, near.data))
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    axes = np.stack([first, np.cross(normals, first), normals], axis=1)
    local = np.einsum("nij,nj->ni", axes[own], centres[other] - centres[own])
    distance = np.linalg.norm(local, axis=1)
    size = np.bincount(own, distance) / np.bincount(own)
    x, y, height = local.T / size[own]
    rows = np.column_stack([x, y, x * x / 2, x * y, y * y / 2, height, height**2 / 2])
    sums = _graph(own, np.arange(len(own)), (len(centres), len(own)))
    scaled = rows * (weights * (size[own] / distance) ** 2)[:, None]
    gram = np.stack([sums @ (scaled[:, [k]] * rows) for k in range(5)], axis=1)
    ridge = np.diag([1e-12, 1e-12, 1e-7, 1e-7, 1e-7])
    fit, by_square = np.moveaxis(np.linalg.solve(gram[..., :5] + ridge, gram[..., 5:]), 2, 0)
    # A sphere or a cylinder of curvature κ has a term κ h²/2 besides, without which a rim is off.
    plain = fit
    for _ in range(3):
        principal = np.linalg.eigvalsh(fit[:, [[2, 3], [3, 4]]])
        largest = principal[np.arange(len(fit)), np.abs(principal).argmax(axis=1), None].clip(-1, 1)
        fit = plain - largest * by_square
    slope, steep = fit[:, :2], np.sqrt(1 + np.square(fit[:, :2]).sum(axis=1))
    second = fit[:, [[2, 3], [3, 4]]] + (largest * slope)[:, :, None] * slope[:, None]
    second /= (size * steep)[:, None, None]
    plane = axes[:, :2]
    return unit(normals - (fit[:, None, :2] @ plane)[:, 0]), plane.mT @ second @ plane


def _spread(mesh: Mesh, middles: Array, normals: Array, bulges: Array) -> Array:
    """(nodes, 3): offsets of the edges' middles that have these components along these normals."""
    nodes = len(mesh.points)
    along, pairs = np.zeros((nodes, 3)), []
    for block in mesh.blocks:
        ends, own = (
            mesh.points[block.cells[:, block.element.edges]],
            block.midsides[:, : len(block.element.edges)],
        )
        along[own] = ends[:, :, 1] - ends[:, :, 0]
        pairs.append(own[:, np.argwhere(~np.eye(own.shape[1], dtype=bool))].reshape(-1, 2))
    a, b = np.vstack(pairs).T
    length = np.linalg.norm(along, axis=1)
    along /= np.where(length > 0, length, 1)[:, None]
    # Near and parallel edges pull hardest, and an edge's own ends hold it back.
    gaps = np.linalg.norm(mesh.points[a] - mesh.points[b], axis=1)
    pull = np.vecdot(along[a], along[b]) ** 8 * (length[a] / gaps) ** 4
    pull /= 4 + np.bincount(a, pull, nodes)[a]
    mean = sparse.csr_array((pull, (a, b)), (nodes, nodes))

    held, wanted = along[:, :, None] * along[:, None], np.zeros((nodes, 3))
    np.add.at(held, middles, normals[:, :, None] * normals[:, None])
    np.add.at(wanted, middles, normals * bulges[:, None])
    moving = np.flatnonzero(length)
    inverse = np.zeros_like(held)
    inverse[moving] = np.linalg.pinv(held[moving], rcond=0.02, hermitian=True)
    offsets = least = (inverse @ wanted[..., None])[..., 0]
    free = np.eye(3) - inverse @ held
    for _ in range(_SWEEPS):
        offsets = least + np.einsum("nij,nj->ni", free, mean @ offsets)
    return offsets


def _with_centres(mesh: Mesh, offsets: Array) -> Array:
    """The centre of a face or of a cell follows its edges, as in a serendipity element."""
    offsets = offsets.copy()
    for block in mesh.blocks:
        element = block.element
        for place, between in list(enumerate(element.between))[len(element.edges) :]:
            around = np.flatnonzero(np.isin(element.edges, between).all(axis=1))
            share = 0.5 if len(around) == 4 else 0.25
            offsets[block.midsides[:, place]] = share * offsets[block.midsides[:, around]].sum(1)
    return offsets


def _graph(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
