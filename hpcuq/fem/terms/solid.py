"""A hyperelastic solid at finite strain, with a constant or linear pressure in each element."""

from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fem.marks import IMAGING, PRESTRAIN
from hpcuq.fem.materials import Law
from hpcuq.fem.parameters import Values
from hpcuq.fem.terms.term import Arguments, InElements, by_lane
from hpcuq.fem.topology import Topology
from hpcuq.mesh import Mesh


@dataclass(frozen=True, eq=False)
class SolidTerm(InElements):
    kernel = "solid"
    outputs = {
        **dict.fromkeys(("stress", "material_stress", "strain"), (6,)),
        "energy": (),
        "pulse_strain": (6,),
    }

    law: Law
    axes: Array | None  # (P, 3, 3). Gradients are along them, so the kernel rotates nothing
    own: Array  # the block's part of `own_unknowns`
    framed: bool = False  # whether samples have a shape of their own, or a prestrain

    def connections(self, topology: Topology) -> Arguments:
        element = self.block.element
        own = {"own": self.own[self.chosen], "modes": element.modes[:, : element.pressures]}
        return super().connections(topology) | own | {"unknowns": topology.size}

    def geometry(self, mesh: Mesh) -> Arguments:
        block, lanes, more = self.block, self.lanes, self.placed(mesh.points) | {"axes": 0.0}
        element, weights = block.element, block.by_element(mesh.quadrature_weights)[lanes]
        axes = np.broadcast_to(np.eye(3), (*weights.shape, 3, 3))
        axes = axes if self.axes is None else block.by_element(self.axes)[lanes]
        if element.bubble:
            bubble = block.bubble_gradients(mesh.points, lanes)
            sizes = np.vecdot(weights, np.vecdot(bubble, bubble))
            turned = bubble[..., None, :] @ (
                block.jacobians(mesh.points, lanes) if self.framed else axes
            )
            more["bubbles"] = by_lane(turned[..., 0, :])
            more["bubble_sizes"] = element.bubble.unseen * sizes
        if not self.framed:
            gradients = block.shape_gradients(mesh.points, lanes)
            return self.in_lanes(mesh, gradients if self.axes is None else gradients @ axes) | more
        own = element.gradient_at_points
        return more | {
            "gradients": by_lane(np.broadcast_to(own, (1, lanes.shape[1], *own.shape))),
            "weights": by_lane(np.broadcast_to(element.weights, weights.shape)),
            "axes": by_lane(axes),
        }

    def placed(self, positions: Array) -> Arguments:
        return {"positions": positions}

    def sample(self, geometry: Arguments, values: Values, factor: float) -> Arguments:
        own = {"prestrain": values.get(PRESTRAIN, 0.0), "imaging": float(IMAGING in values)}
        return geometry | own | self.law.kernel(values).arguments()


def own_unknowns(mesh: Mesh) -> tuple[list[Array], int, int]:
    """Each block's places in the state, (elements, pressures and then a bubble's x, y and z).

    Also the numbers of bubbles and of pressures.
    """
    sizes = [(len(b.cells), 3 * bool(b.element.bubble)) for b in mesh.blocks]
    sizes += [(len(b.cells), b.element.pressures) for b in mesh.blocks]
    ends = mesh.points.size + np.cumsum([count * each for count, each in sizes])
    places = [
        np.arange(end - n * k, end).reshape(n, k) for end, (n, k) in zip(ends, sizes, strict=True)
    ]
    bubbles, pressures = places[: len(mesh.blocks)], places[len(mesh.blocks) :]
    own = [np.hstack(pair) for pair in zip(pressures, bubbles, strict=True)]
    return own, sum(b.size for b in bubbles) // 3, sum(p.size for p in pressures)
