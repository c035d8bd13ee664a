"""Solves many samples on one mesh, each starting from the nominal solution and its tangent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array, as_components, as_matrix
from hpcuq.errors import InputError, RunError
from hpcuq.fem.assembly import Assembly
from hpcuq.fem.newton import Equilibrium, Newton
from hpcuq.fem.parameters import Values, greatest, least, resolve
from hpcuq.fem.tangent import Tangent
from hpcuq.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Solution:
    """The first axis of each array is the load step. Steps that were not reached hold NaN."""

    displacement: Array  # (steps, nodes, 3)
    reaction: Array  # (steps, boundaries, 3): the force of each support on the body
    stress: Array  # (steps, P, 6), Cauchy
    material_stress: Array  # (steps, P, 6), Cauchy, along the deformed material axes
    material_strain: Array  # (steps, P, 6), Green, along the undeformed material axes
    energy: Array  # (steps, P), per undeformed volume
    axes: Array | None
    failure: str | None  # why there is no solution
    evaluations: int  # of the residual
    factorisations: int

    @property
    def converged(self) -> bool:
        return self.failure is None

    @property
    def strain(self) -> Array:
        """(steps, P, 6), Green; tensor components, not engineering shears."""
        if self.axes is None:
            return self.material_strain
        return as_components(self.axes @ as_matrix(self.material_strain) @ self.axes.mT)


def output_shapes(mesh: Mesh, boundaries: int, steps: int) -> dict[str, tuple[int, ...]]:
    """The shapes of a Solution's arrays."""
    points = len(mesh.quadrature_points)
    return {
        "displacement": (steps, *mesh.points.shape),
        "reaction": (steps, boundaries, 3),
        **dict.fromkeys(("stress", "material_stress", "strain"), (steps, points, 6)),
        "energy": (steps, points),
    }


class Solver:
    """Static finite-strain equilibrium. `solve` may be called from several threads at once.

    `nominal` gives a typical value for each field that a material or a load names, and `steps`
    lists the load factors.
    """

    def __init__(
        self,
        assembly: Assembly,
        nominal: Values | None = None,
        *,
        steps: Sequence[float] = (1.0,),
        tolerance: float = 1e-6,
    ) -> None:
        self.assembly = assembly
        self.steps, self.tolerance, self.nominal = tuple(steps), tolerance, nominal or {}
        self._shapes = output_shapes(assembly.mesh, len(assembly.boundaries), len(self.steps))
        self._ranges = [item for law in self.assembly.laws for item in law.random_parameters()]
        if reason := self._out_of_range(self.nominal):
            raise InputError(reason)
        self.path = self._nominal_path()  # the state and its tangent at each load step

    def solve(self, values: Values | None = None) -> Solution:
        """Each value is a number, or (P,) at the quadrature points. The default is the nominal."""
        values = self.nominal if values is None else values
        newton = Newton(self.assembly, values, self.tolerance)
        failure, rows = self._out_of_range(values), []
        here, offset = None, np.zeros(())
        for factor, (state, tangent) in zip(self.steps, self.path, strict=True):
            if failure:
                break
            found = newton.settle(factor, state + offset, tangent)
            here = found or newton.follow(here or self._rest(values), factor)
            if here.factor != factor or not here.outputs:
                failure = f"no equilibrium found beyond load factor {here.factor:.3g}"
                break
            rows.append(self._outputs(here))
            offset = here.state - state
        if failure:
            blank = tuple(np.full(shape[1:], np.nan) for shape in self._shapes.values())
            rows += [blank] * (len(self.steps) - len(rows))
        u, reaction, stress, local, strain, energy = (
            np.stack(steps) if len(steps) > 1 else steps[0][None]
            for steps in zip(*rows, strict=True)
        )
        work = newton.evaluations, newton.factorisations
        return Solution(
            u, reaction, stress, local, strain, energy, self.assembly.axes, failure, *work
        )

    def _rest(self, values: Values) -> Equilibrium:
        return Equilibrium(0.0, np.zeros(self.assembly.size), self.assembly.problem(values, 0.0))

    def _nominal_path(self) -> list[tuple[Array, Tangent]]:
        newton = Newton(self.assembly, self.nominal, self.tolerance)
        here, path = self._rest(self.nominal), []
        for factor in self.steps:
            here = newton.follow(here, factor)
            tangent = newton.linearise(here.problem, here.state) if here.factor == factor else None
            if tangent is None:
                raise RunError(
                    f"with typical material values there is no equilibrium beyond load factor "
                    f"{here.factor:.3g} (asked for {factor:g}): the body cannot carry this load, "
                    "or an element turns inside out. Check the loads and their units"
                )
            path.append((here.state, tangent))
        return path

    def _out_of_range(self, values: Values) -> str | None:
        for key, name, allowed in self._ranges:
            value = resolve(name, values)
            low, high = least(value), greatest(value)
            if not (allowed.holds(low, high) and math.isfinite(high - low)):
                return f"{key} must be {allowed}, and '{name}' runs from {low:.4g} to {high:.4g}"
        return None

    def _outputs(self, here: Equilibrium) -> tuple[Array, ...]:
        residual, *at_points = here.outputs
        size = self.assembly.mesh.points.size
        reaction = self.assembly.loads.reactions @ residual[:size]
        return here.state[:size].reshape(-1, 3), reaction.reshape(-1, 3), *at_points
