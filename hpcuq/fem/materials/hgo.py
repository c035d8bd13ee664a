"""The Holzapfel-Gasser-Ogden law (2000), with the dispersions of 2006 and of 2015."""

from typing import Annotated, Literal

import numpy as np

from hpcuq.fem.materials.law import Families, Kernel, Law
from hpcuq.fem.parameters import Fraction, NonNegative, Number, Positive, Range, Value, Values


class HGO(Law):
    """Ψ = mu/2 (Ī1 − 3) + Σ k1/(2 k2) (exp(k2 E²) − 1), over the families with E > 0.

    E = kappa (Ī1 − 3) + (1 − 3 kappa)(Ī4 − 1). Two families lie at ± `angle` degrees from the
    hoop axis, towards the axial one. kappa runs from 0, aligned, to 1/3, isotropic.
    """

    model: Literal["hgo"] = "hgo"
    mu: Positive
    bulk: Positive
    k1: NonNegative
    k2: Positive
    angle: Number
    kappa: Annotated[float | str, Range(0, 1 / 3)] = 0.0

    @property
    def families(self) -> Families:
        """Two, at ± `angle`."""
        return Families((self.angle,))

    def kernel(self, values: Values) -> Kernel:
        given = super().kernel(values).parameters
        angle, kappa = given.pop("angle"), given.pop("kappa")
        return Kernel("hgo", given | structure_tensor(angle, 1 - 3 * kappa, kappa))


class NonSymmetricHGO(Law):
    """As `HGO`, but dispersed differently in and out of the wall's plane (Holzapfel and others, 2015).

    E = H : C̄ − 1, with H = A I + B M⊗M + (1 − 3A − B) N⊗N for a family's mean direction M and the
    radial axis N. A = 2 kappa_op kappa_ip, and B = 2 kappa_op (1 − 2 kappa_ip). Aligned fibres have
    kappa_ip = 0 and kappa_op = 1/2, and isotropic ones 1/2 and 1/3.
    """

    model: Literal["hgo-nonsymmetric"] = "hgo-nonsymmetric"
    mu: Positive
    bulk: Positive
    k1: NonNegative
    k2: Positive
    angle: Number
    kappa_ip: Fraction
    kappa_op: Annotated[float | str, Range(0, 1 / 2)]

    @property
    def families(self) -> Families:
        """Two, at ± `angle`."""
        return Families((self.angle,))

    def kernel(self, values: Values) -> Kernel:
        given = super().kernel(values).parameters
        angle, inside, outside = (given.pop(key) for key in ("angle", "kappa_ip", "kappa_op"))
        along, radial = 2 * outside * (1 - 2 * inside), 1 - 2 * outside
        return Kernel("hgo", given | structure_tensor(angle, along, radial))


def structure_tensor(angle: Value, along: Value = 1.0, radial: Value = 0.0) -> dict[str, Value]:
    """Components of the mean of n⊗n over a family at `angle` degrees from the hoop axis.

    It exceeds by `along` in the family's direction what it is across it, in the wall's plane.
    """
    twice = np.pi / 90 * angle
    h11 = (1 - radial + along * np.cos(twice)) / 2
    return {"h11": h11, "h33": radial, "h12": along / 2 * np.sin(twice)}
