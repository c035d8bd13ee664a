"""A law whose energy the user writes."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal

import numpy as np

from hpcuq.errors import InputError, unknown
from hpcuq.fem.materials.energy import INVARIANTS, MAX_FIELDS, Energy, compile_energy
from hpcuq.fem.materials.graph import evaluate
from hpcuq.fem.materials.law import Families, Kernel, Law, Rest
from hpcuq.fem.parameters import Number, Positive, Range, Value, Values, resolve
from hpcuq.formula import read_formula
from hpcuq.tables import recent, refuse

_FIELDS = [f"field{n + 1}" for n in range(MAX_FIELDS)]
_NO_FIELDS: dict[str, Value] = dict.fromkeys(_FIELDS, 0.0)


class FormulaLaw(Law):
    """Ψ = `energy`, a formula of the isochoric invariants and of the names in `parameters`.

    I1 and I2 are those of C̄. I4 = a·C̄a, I5 = a·C̄²a, I6 = b·C̄b, I7 = b·C̄²b and I8 = a·C̄b.
    The fibres a and b lie at `angle` and at `second_angle`, by default −`angle`, in degrees from the
    hoop axis towards the axial one.
    """

    model: Literal["formula"] = "formula"
    energy: str
    parameters: dict[str, Number] = {}
    bulk: Positive
    angle: Number | None = recent()
    second_angle: Number | None = recent()

    def model_post_init(self, _: object, /) -> None:
        for name in self.parameters.keys() & {*INVARIANTS, "pi"}:
            refuse(f"parameters.{name}", "the energy knows this name already; choose another")
        try:
            self._require_names()
            self._compiled()
        except InputError as error:
            refuse("energy", str(error))

    @property
    def families(self) -> Families | None:
        """Those whose invariants the energy names, or None."""
        names = set(read_formula(self.energy).names)
        first, second = names & {"I4", "I5", "I8"}, names & {"I6", "I7", "I8"}
        if self.angle is None or not (first or second):
            return None
        if second and self.second_angle is not None:
            both = self.angle, self.second_angle
            return Families(both if first else both[1:], mirrored=False)
        return Families((self.angle,), mirrored=bool(second))

    def random_parameters(self) -> Iterator[tuple[str, str, Range]]:
        """Without those that the energy does not use, which a set may have inherited."""
        yield from super().random_parameters()
        yield from ((key, text, Range()) for key, text in self._random().items())

    def kernel(self, values: Values) -> Kernel:
        named = (resolve(text, values) for text in self._random().values())
        parameters = _NO_FIELDS | dict(zip(_FIELDS, named, strict=False))
        angles = self._angles()
        a = np.radians(resolve(angles.get("angle", 0.0), values))
        b = np.radians(resolve(angles["second_angle"], values)) if len(angles) == 2 else -a
        parameters |= {"a1": np.cos(a), "a2": np.sin(a), "b1": np.cos(b), "b2": np.sin(b)}
        parameters["bulk"] = resolve(self.bulk, values)
        return Kernel(self.model, parameters, self._compiled().table)

    def at_rest(self, values: Values) -> Rest:
        energy = self._compiled()
        given = {key: resolve(text, values) for key, text in self._random().items()}
        modulus = reduce(np.minimum, evaluate(energy.moduli, given))
        stress = reduce(np.maximum, map(abs, evaluate(energy.stresses, given)))
        return Rest("energy", "twice the sum of its slopes by I1 and I2", modulus, stress)

    def _require_names(self) -> None:
        names = read_formula(self.energy).names
        for name in names:
            if name in ("J", "I3") and name not in self.parameters:
                raise InputError(f"it cannot hold {name}, since `bulk` gives the volume's energy")
            if name not in (known := [*INVARIANTS, *self.parameters]):
                raise InputError(
                    f"{unknown('name', name, known)}. Numbers and fields get their names in `parameters`"
                )
        if self.angle is None and (fibres := [name for name in names if name in INVARIANTS[2:]]):
            raise InputError(
                f"{fibres[0]} needs the fibres' direction, but the key 'angle' is missing"
            )

    def _used(self) -> dict[str, float | str]:
        names = read_formula(self.energy).names
        return {name: self.parameters[name] for name in names if name not in INVARIANTS}

    def _angles(self) -> dict[str, float | str]:
        given = {"angle": self.angle, "second_angle": self.second_angle} if self.anisotropic else {}
        return {key: angle for key, angle in given.items() if angle is not None}

    def _random(self) -> dict[str, str]:
        by_key = {f"parameters.{name}": p for name, p in self._used().items()} | self._angles()
        return {key: p for key, p in by_key.items() if isinstance(p, str)}

    def _compiled(self) -> Energy:
        """In the program, a random parameter goes by its key."""
        used = self._used().items()
        parameters = tuple((n, f"parameters.{n}" if isinstance(p, str) else p) for n, p in used)
        angles = {key: key if isinstance(p, str) else p for key, p in self._angles().items()}
        both = angles.get("angle", 0.0), angles.get("second_angle")
        return compile_energy(self.energy, parameters, both)
