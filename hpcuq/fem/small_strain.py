"""Small-strain elasticity and J2 plasticity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcuq.arrays import Array, finite
from hpcuq.errors import InputError, RunError
from hpcuq.fem import _core
from hpcuq.fem.boundary import Boundary, gather_loads
from hpcuq.fem.parameters import Range, Value, Values
from hpcuq.fem.supports import require_supports
from hpcuq.fem.system import Response, System, at_points
from hpcuq.mesh import Mesh

_NEVER = 1e200  # the yield stress of an elastic body
_HALVINGS = 6


@dataclass(frozen=True, eq=False)
class Deformation:
    """The first axis of each array is the load step."""

    displacement: Array  # (steps, nodes, 3)
    reaction: Array  # (steps, boundaries, 3): the force of each support on the body
    stress: Array  # (steps, P, 6)
    plastic_strain: Array  # (steps, P): accumulated, √(2/3) ∫ |dεp|


class SmallStrain:
    """σ = K tr(ε) I + 2G (dev ε − εp), which yields where |dev σ − ⅔ H_kin εp| = √⅔ (σy + H_iso a).

    a is the accumulated plastic strain. tr(ε) is averaged over each element, so it does not lock.
    """

    def __init__(self, mesh: Mesh, boundaries: Sequence[Boundary]) -> None:
        self.mesh, self.loads = mesh, gather_loads(mesh, boundaries)
        if self.loads.pressures:
            raise InputError("at small strain, give a pressure as a Traction")
        self._system = System(mesh, 3, self.loads.fixed)
        require_supports(mesh, self._system.graph, self.loads.fixed)

    def solve(
        self,
        bulk: ArrayLike,
        shear: ArrayLike,
        yield_stress: ArrayLike = _NEVER,
        *,
        isotropic: ArrayLike = 0.0,
        kinematic: ArrayLike = 0.0,
        steps: Sequence[float] = (1.0,),
        values: Values | None = None,
    ) -> Deformation:
        """Each modulus is a number, or one for each element or quadrature point.

        `steps` lists the load factors along the path, and `values` gives any loads that are named.
        A step that fails is halved. Raises RunError if the body cannot carry the load.
        """
        positive = {"bulk": bulk, "shear": shear, "yield_stress": yield_stress}
        parameters = [at_points(self.mesh, *p, Range(0, open=True)) for p in positive.items()]
        hardening = {"isotropic": isotropic, "kinematic": kinematic}
        parameters += [at_points(self.mesh, *p, Range(0)) for p in hardening.items()]

        if (factors := finite("steps", steps)).ndim != 1 or not len(factors):
            raise InputError("steps must list the load factors, such as [0.5, 1]")

        history = np.zeros((len(self.mesh.quadrature_weights), _core.history_size))
        state, rate = np.zeros(self._system.size), np.zeros(self._system.size)
        reached, direction, rows = 0.0, 0.0, []
        for factor in factors.tolist():
            pending = [factor]
            while pending:
                change = pending[-1] - reached
                # After a reversal the body unloads elastically, whatever it did before.
                guess = state + change * rate if change * direction > 0 else state
                found = self._step(parameters, history, guess, pending[-1], values or {})
                if found is None:
                    if len(pending) > _HALVINGS:
                        raise RunError(f"no equilibrium found beyond load factor {reached:.3g}")
                    pending.append(reached + change / 2)
                    continue
                rate = (found[0] - state) / (change or 1)
                state, (forces, _, _, stress, history) = found
                reached, direction = pending.pop(), change
            reaction = self.loads.reactions @ (forces - self._load(reached, values or {}))
            rows.append((state.reshape(-1, 3), reaction.reshape(-1, 3), stress, history[:, 6]))
        return Deformation(*map(np.stack, zip(*rows, strict=True)))

    def _load(self, factor: float, values: Values) -> Array:
        load = self.loads.dead_load(values, factor)
        return np.zeros(self._system.size) if load is None else load

    def _step(
        self, parameters: list[Value], history: Array, guess: Array, factor: float, values: Values
    ) -> tuple[Array, Response] | None:
        system = self._system
        return system.equilibrium(
            lambda state: system.model.small_strain(parameters, history, state, system.graph.nnz),
            guess,
            self._load(factor, values),
            self.loads.prescribed(values, factor),
            symmetric=True,
        )
