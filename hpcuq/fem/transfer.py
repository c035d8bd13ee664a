"""Lets the nominal wall's states and factors serve a wall of another thickness.

Along a column, a motion is its mean, a part that is linear in the height, and a rest. In a wall that
is r times as thick the same turn needs r times the linear part, or the wall would shear. Such a wall
is also r to r³ times as stiff, so the nominal factor's steps are scaled down where it is thick. The
powers below were found by trial, on aneurysms with σ(ln r) = 0.3. They only set the speed.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.terms.solid import own_unknowns
from hpcuq.fem.topology import Topology
from hpcuq.mesh import Mesh

_REST = 0.7  # the power of r for the rest, and for a bubble
_LOCAL = 0.5  # that by which steps are scaled from either side
_OVERALL = 1.0  # that of the largest r, by which all steps are shortened
_TURN = 0.75  # that for the linear part of a step
_LOOSE = 0, 1, 2.3  # `_LOCAL`, `_TURN` and `_OVERALL`, where springs alone hold the body
_PRESSURE = 0.7, -0.2  # for a pressure's step: the powers of that shortening, and of r
_PASSES, _LOST = 3, 1e-10  # of the search for modes; a compliance, over the largest


class Transfer(NamedTuple):
    """The maps T and S of csrc/newton/transfer.hpp. T gives a node the weighted sum of its `sources`."""

    sources: Array  # (nodes, k)
    weights: Array
    scales: Array  # T's, of the elements' own unknowns
    local: Array  # (unknowns,): S

    def even(self, moving: int) -> "Transfer":
        """With the least S for all displacements, which strains no motion however soft."""
        local = self.local.copy()
        local[:moving] = local[:moving].min()
        return self._replace(local=local)


class Carrier(NamedTuple):
    """One sample's map of the nominal states, and that of the `steps` which a nominal factor gives."""

    nodes: sparse.csr_array | None = None
    scales: Array | float = 1.0  # of the elements' own unknowns
    steps: Transfer | None = None

    def __call__(self, state: Array) -> Array:
        if self.nodes is None:
            return state
        nodal, own = np.split(state, [3 * self.nodes.shape[0]])
        return np.append(self.nodes @ nodal.reshape(-1, 3), self.scales * own)


def prepare(tangent: _core.Tangent, topology: Topology) -> None:
    """Gives a nominal tangent K its softest modes P, with Pᵀ K P = 1, by subspace iteration."""
    motions = np.random.default_rng(0).standard_normal((_core.soft_modes, topology.size))
    for _ in range(_PASSES):
        motions[:, topology.nodal :] = motions[:, topology.fixed] = 0
        forces = np.linalg.qr(motions.T).Q.T
        motions = -tangent.correct(forces)
    compliance, turn = np.linalg.eigh(forces @ motions.T)
    # Where springs alone hold the body, the stiffer modes may be lost in rounding.
    sizes = np.sqrt(np.where(compliance > _LOST * compliance[-1], compliance, np.inf))
    tangent.keep_softest(motions.T @ (turn / sizes))


class Columns:
    """If the body is `loose`, only springs hold it. Its rigid motions must then stay rigid."""

    def __init__(self, mesh: Mesh, loose: bool) -> None:
        layering, self._mesh, self._loose = mesh.layering, mesh, loose
        assert layering is not None
        column, heights = layering.column, np.linalg.norm(layering.lift, axis=1)
        thickness, feet = layering.thickness[column], layering.foot_nodes()[column]
        off = mesh.points - mesh.points[feet] - thickness[:, None] * layering.lift
        # A thrombus may ride on a column, and is no part of its line.
        line = np.where(np.linalg.norm(off, axis=1) < 0.1 * thickness, column, -1)
        order, nodes = np.lexsort((heights, line)), np.arange(len(column))[:, None]
        first, end = (np.searchsorted(line[order], column, side) for side in ("left", "right"))
        ends = order.take(np.column_stack([first, (first + end) // 2, end - 1]), mode="clip")
        sources = np.hstack([nodes, np.where(column[:, None] < 0, nodes, ends)])
        self._sources = sources.astype(np.int32)  # itself, and its column's foot, middle and top

        top = np.where(column < 0, 1, heights[sources[:, 3]])
        own, middle = (2 * h / top - 1 for h in (heights, heights[sources[:, 2]]))
        self._linear = (own + loose)[:, None] * [0, -0.5, 0, 0.5]
        bulge = np.column_stack([0 * own, (middle - 1) / 2, 1 + 0 * own, -(middle + 1) / 2])
        shape = np.divide(1 / 3 - own**2, 1 - middle**2, np.zeros(len(own)), where=middle**2 < 0.98)
        self._rest = shape[:, None] * bulge

        unknowns, bubbles, pressures = own_unknowns(mesh)
        self._element = np.empty(3 * bubbles + pressures, int)  # of each of the elements' unknowns
        self._is_bubble = np.arange(len(self._element)) < 3 * bubbles
        for block, places in zip(mesh.blocks, unknowns, strict=True):
            self._element[places - mesh.points.size] = block.elements[:, None]

    def carrier(self, ratios: Array) -> Carrier:
        """`ratios`, (nodes,), are those of the sample's thickness to the nominal one."""
        r, own = ratios[:, None], ratios[self._mesh.cells].mean(axis=1)[self._element]
        rest = (r**_REST - 1) * self._rest + [1, 0, 0, 0]
        each = self._sources.shape[1]
        entries = ((r - 1) * self._linear + rest).ravel(), self._sources.ravel()
        nodes = sparse.csr_array((*entries, each * np.arange(len(r) + 1)), (len(r), len(r)))
        of_bubbles = own ** (_REST * self._is_bubble)

        local, turn, shortening = _LOOSE if self._loose else (_LOCAL, _TURN, _OVERALL)
        overall = ratios.max() ** (-shortening / 2)
        weights = overall * ((r**turn - 1) * self._linear + rest)
        of_pressures = overall ** _PRESSURE[0] * own ** _PRESSURE[1]
        scales = np.where(self._is_bubble, overall * of_bubbles, of_pressures)
        in_places = np.append(np.repeat(ratios**-local, 3), own ** (-local * self._is_bubble))
        return Carrier(nodes, of_bubbles, Transfer(self._sources, weights, scales, in_places))
