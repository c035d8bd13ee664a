"""What every material law's description provides."""

from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.parameters import Parameters, Value, Values, resolve
from hpcuq.tables import refuse

NO_TABLE = np.empty(0)
_NO_STRESS = 1e-6  # of the shear modulus


class Kernel(NamedTuple):
    """A C++ law's name, its parameters by their names in its header, and its table.

    `bulk` is always among the parameters.
    """

    name: str
    parameters: dict[str, Value]
    table: Array = NO_TABLE

    def arguments(self) -> dict[str, Any]:
        return {"law": self.name, "parameters": self.parameters, "table": self.table}


class Response(NamedTuple):
    energy: Array  # (n,)
    stress: Array  # (n, 3, 3), Cauchy
    piola: Array  # (n, 3, 3): d(energy)/dF
    tangent: Array  # (n, 3, 3, 3, 3): d(piola)/dF


class Families(NamedTuple):
    """A law's fibres, in degrees from the hoop axis towards the axial one."""

    angles: tuple[float | str, ...]
    mirrored: bool = True  # whether there is a family at minus each angle too
    optional: tuple[float, ...] = ()  # further ones, which a mesh file need not list


class Rest(NamedTuple):
    """The undeformed state. `key` is blamed for it, and `rule` words how the modulus follows."""

    key: str
    rule: str
    modulus: Value  # of shear
    stress: Value = 0.0  # the size of its largest component


class Law(Parameters):
    """An isochoric energy. The element adds bulk/4 (J² − 1 − 2 ln J) to it.

    Every law has a `bulk` modulus, which keeps the volume. Moduli have the unit of stress, and
    angles are in degrees.
    """

    @property
    def families(self) -> Families | None:
        """Its fibres' directions, or None if it is isotropic."""
        return None

    @property
    def anisotropic(self) -> bool:
        """Whether it has fibres, and so needs material axes."""
        return self.families is not None

    def at_rest(self, values: Values) -> Rest | None:
        """None if each parameter's own range ensures a stiffness and no stress."""
        return None

    def fault(self, values: Values, points: Array | bool = True) -> tuple[str, str] | None:
        """The key and the cause, if at one of these points the law is limp or stressed at rest."""
        if (rest := self.at_rest(values)) is None:
            return None
        stiff = np.isfinite(rest.modulus) & (rest.modulus > 0)
        bad = ~(stiff & (rest.stress <= _NO_STRESS * rest.modulus))
        if not bad.any() or not (bad := bad & points).any():
            return None

        def there(value: Value) -> float:
            return np.ravel(value)[bad.argmax() if np.size(value) > 1 else 0]

        modulus, stress = there(rest.modulus), there(rest.stress)
        named = [(k, name) for k, name, _ in self.random_parameters() if k != "bulk"]
        where = " and ".join(f"{k} = {there(resolve(name, values)):.4g}" for k, name in named)
        where = f" where {where}" * bool(where)
        if not np.isfinite(modulus + stress):
            return rest.key, f"its slope at rest is not finite{where}"
        if stress > _NO_STRESS * abs(modulus):
            return rest.key, (
                f"has a stress of {stress:.4g} at rest{where}. The fibres' part must have no slope "
                "there, as max(I4 - 1, 0)^2 has none"
            )
        return rest.key, (
            f"the law has no stiffness at rest: its shear modulus, {rest.rule}, must be above 0, "
            f"and is {modulus:.4g}{where}"
        )

    @model_validator(mode="after")
    def _sound_at_rest(self) -> Self:
        if not any(self.random_parameters()) and (fault := self.fault({})):
            refuse(*fault)
        return self

    def kernel(self, values: Values) -> Kernel:
        """The kernel's arguments, given the values of the fields that the parameters name.

        By default the kernel is named `model`, and takes every other key as it stands.
        """
        keys = dict(vars(self))
        return Kernel(keys.pop("model"), {key: resolve(p, values) for key, p in keys.items()})

    def response(self, deformation: Array, values: Values | None = None) -> Response:
        """The isochoric response to deformation gradients (n, 3, 3), given in material axes."""
        F = np.asarray(deformation, dtype=float).reshape(-1, 3, 3)
        J = np.linalg.det(F)
        if not (J > 0).all():
            raise ValueError("a deformation gradient needs a positive determinant")
        energy, piola, tangent = (np.empty((len(F), *[3] * order)) for order in (0, 2, 4))
        arrays = {"deformation": F, "energy": energy, "piola": piola, "tangent": tangent}
        _core.evaluate_law(self.kernel(values or {}).arguments() | arrays)
        return Response(energy, piola @ F.transpose(0, 2, 1) / J[:, None, None], piola, tangent)
