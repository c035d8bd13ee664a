"""Measured values as a linear function of a solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hpcuq.arrays import Array
from hpcuq.mesh import Located


@dataclass(frozen=True, eq=False)
class Component:
    """The displacement along one direction, measured at many points in one load step."""

    name: str
    step: int  # from 0
    direction: Array  # (3,), of unit length
    at: Located
    values: Array  # (n,)
    noise: float
    file: str = ""
    lines: Array | Sequence[int] = ()  # of each value, in that file

    def residuals(self, displacement: Array) -> Array:
        """(n,): measured less predicted over the noise, for a displacement (steps, nodes, 3)."""
        predicted = self.at.interpolation @ (displacement[self.step] @ self.direction)
        return (self.values - predicted) / self.noise

    @cached_property
    def condensed(self) -> tuple[sparse.csr_array, Array]:
        """A and b with |A u − b|² = |residuals|² less a constant, u being nodal values.

        In one element the values are S u, and SᵀS = V Λ Vᵀ. So √Λ Vᵀ u says all that they do, in no
        more numbers than the element has nodes, however many points it holds.
        """
        elements, _, element, sizes, vectors = self._modes
        rows = Located(self.at.mesh, elements[element], sizes[:, None] * vectors)
        return rows.interpolation, self.condense(self.values / self.noise)

    def condense(self, residuals: Array, rows: Array | slice = slice(None)) -> Array:
        """Of the values in `rows`, with 0 for the others. It is an orthogonal projection."""
        elements, place, element, sizes, vectors = self._modes
        weighted = self.at.shapes[rows] * (residuals / self.noise)[:, None]
        moments = np.column_stack([np.bincount(place[rows], w, len(elements)) for w in weighted.T])
        return np.vecdot(vectors, moments[element]) / sizes

    def spread(self, condensed: Array) -> Array:
        """The transpose of `condense`."""
        elements, place, element, sizes, vectors = self._modes
        nodal = np.zeros((len(elements), vectors.shape[1]))
        np.add.at(nodal, element, vectors * (condensed / sizes)[:, None])
        return np.vecdot(self.at.shapes, nodal[place]) / self.noise

    @cached_property
    def _modes(self) -> tuple[Array, Array, Array, Array, Array]:
        """The elements, each value's place among them; and each mode's place, √Λ and V."""
        elements, place = np.unique(self.at.elements, return_inverse=True)
        shapes, count = self.at.shapes / self.noise, len(place)
        summing = sparse.csc_array((np.ones(count), place, np.arange(count + 1)))
        gram = np.stack([summing @ (shapes * column[:, None]) for column in shapes.T], axis=1)
        squares, vectors = np.linalg.eigh(gram)
        element, mode = np.nonzero(squares > 1e-10 * squares[:, -1:])
        return elements, place, element, np.sqrt(squares[element, mode]), vectors[element, :, mode]


@dataclass(frozen=True)
class Force:
    """The force of one support on the body, along one axis."""

    name: str
    step: int
    boundary: int
    axis: int
    value: float
    noise: float

    def residual(self, reaction: Array) -> float:
        """Measured less computed, in units of the noise. `reaction` is (steps, boundaries, 3)."""
        return float(self.value - reaction[self.step, self.boundary, self.axis]) / self.noise


@dataclass(frozen=True, eq=False)
class Observation:
    """All that was measured on one specimen."""

    components: Sequence[Component]
    forces: Sequence[Force]

    @property
    def steps(self) -> int:
        """How many load steps must be solved."""
        return 1 + max([c.step for c in self.components] + [f.step for f in self.forces])

    @property
    def count(self) -> int:
        """Of the measured values, before they are condensed."""
        return sum(len(c.values) for c in self.components) + len(self.forces)

    @property
    def size(self) -> int:
        """That of `condensed`."""
        return sum(len(c.condensed[1]) for c in self.components) + len(self.forces)

    def residuals(self, displacement: Array, reaction: Array) -> Array:
        """(count,): each measured value less its prediction, over its noise. Forces come last."""
        forces = [force.residual(reaction) for force in self.forces]
        return np.concatenate([*(c.residuals(displacement) for c in self.components), forces])

    def split(
        self, residuals: Array
    ) -> tuple[list[tuple[Component, Array]], list[tuple[Force, float]]]:
        """Each component and each force, with its part of `residuals`."""
        *parts, rest = np.split(residuals, np.cumsum([len(c.values) for c in self.components]))
        return list(zip(self.components, parts, strict=True)), list(
            zip(self.forces, rest, strict=True)
        )

    def condensed(self, displacement: Array, reaction: Array) -> Array:
        """(size,): residuals that give the same likelihood."""
        parts = [
            c.condensed[1] - c.condensed[0] @ (displacement[c.step] @ c.direction)
            for c in self.components
        ]
        return np.concatenate([*parts, [force.residual(reaction) for force in self.forces]])

    def spread(self, condensed: Array) -> Array:
        """(size,) -> (count,): the least residuals that condense to these."""
        *parts, forces = np.split(condensed, self._ends)
        return np.concatenate([*map(Component.spread, self.components, parts), forces])

    def transposed(self, weights: Array, nodes: int, boundaries: int) -> tuple[Array, Array]:
        """Weights (k, size) on `condensed` as those on the displacement and on the reaction."""
        *parts, forces = np.split(weights, self._ends, axis=1)
        on_nodes, on_supports = (
            np.zeros((len(weights), self.steps, n, 3)) for n in (nodes, boundaries)
        )
        for c, part in zip(self.components, parts, strict=True):
            on_nodes[:, c.step] -= (part @ c.condensed[0])[..., None] * c.direction
        for f, part in zip(self.forces, forces.T, strict=True):
            on_supports[:, f.step, f.boundary, f.axis] -= part / f.noise
        return on_nodes, on_supports

    @property
    def _ends(self) -> Array:
        return np.cumsum([len(c.condensed[1]) for c in self.components])
