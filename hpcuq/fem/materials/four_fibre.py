"""The four-fibre family of Baek, Humphrey and others (2007)."""

from typing import Literal

import numpy as np

from hpcuq.fem.materials.hgo import structure_tensor
from hpcuq.fem.materials.law import Families, Kernel, Law
from hpcuq.fem.parameters import NonNegative, Number, Parameters, Positive, Values, resolve

_LEAST_C2 = 1e-8  # the kernel's energy divides by it


class FibreFamily(Parameters):
    """c1/(4 c2) (exp(c2 (Ī4 − 1)²) − 1) where Ī4 > 1. c1 is a stress, and c2 has no unit."""

    c1: NonNegative
    c2: NonNegative


class FourFibre(Law):
    """Ψ = mu/2 (Ī1 − 3) + a `hoop` family + an `axial` one + two `diagonal` ones.

    These two lie at ± `angle` degrees from the hoop axis; papers often count from the axial one.
    """

    model: Literal["four-fibre"] = "four-fibre"
    mu: Positive
    bulk: Positive
    hoop: FibreFamily
    axial: FibreFamily
    diagonal: FibreFamily
    angle: Number

    @property
    def families(self) -> Families:
        """Two at ± `angle`, and those at 0° and 90°."""
        return Families((self.angle,), optional=(0, 90))

    def kernel(self, values: Values) -> Kernel:
        parameters = {"mu": resolve(self.mu, values), "bulk": resolve(self.bulk, values)}
        for name in ("hoop", "axial", "diagonal"):
            family = getattr(self, name)
            parameters[f"{name}_k1"] = resolve(family.c1, values) / 2
            parameters[f"{name}_k2"] = np.maximum(resolve(family.c2, values), _LEAST_C2)
        return Kernel(self.model, parameters | structure_tensor(resolve(self.angle, values)))
