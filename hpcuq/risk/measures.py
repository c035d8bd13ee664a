"""Scalar measures of a symmetric stress tensor, given as (..., 6) in the order of COMPONENTS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import COMPONENTS, Array


def pav(stress: Array) -> Array:
    """The principal absolute value √(Σ σij²), over all nine components."""
    return np.sqrt(np.square(stress[..., :3]).sum(-1) + 2 * np.square(stress[..., 3:]).sum(-1))


def von_mises(stress: Array) -> Array:
    """√(3/2 s : s) for the deviator s."""
    return np.sqrt(1.5) * pav(_deviator(stress))


def largest_principal(stress: Array) -> Array:
    """The largest eigenvalue, by the trigonometric solution of the characteristic cubic."""
    deviator = _deviator(stress)
    radius = pav(deviator) / np.sqrt(6)
    xx, yy, zz, xy, yz, xz = np.moveaxis(deviator, -1, 0) / np.where(radius > 0, radius, 1)
    det = xx * yy * zz + 2 * xy * yz * xz - xx * yz * yz - yy * xz * xz - zz * xy * xy
    angle = np.arccos(np.clip(det / 2, -1, 1)) / 3
    return stress[..., :3].mean(-1, dtype=float) + 2 * radius * np.cos(angle)


def _deviator(stress: Array) -> Array:
    deviator = stress.astype(float)
    deviator[..., :3] -= deviator[..., :3].mean(-1, keepdims=True)
    return deviator


@dataclass(frozen=True)
class Measure:
    label: str
    tensor: str  # the output that it is taken from
    of: Callable[[Array], Array]


def _component(index: int) -> Callable[[Array], Array]:
    return lambda stress: stress[..., index]


MATERIAL_COMPONENTS = ("hoop", "axial", "radial", "hoop-axial", "axial-radial", "hoop-radial")
MEASURES = {
    **{name: Measure(f"σ{name}", "stress", _component(i)) for i, name in enumerate(COMPONENTS)},
    **{
        name: Measure(f"{name} stress", "material_stress", _component(i))
        for i, name in enumerate(MATERIAL_COMPONENTS)
    },
    "principal": Measure("largest principal stress", "stress", largest_principal),
    "von-mises": Measure("von Mises stress", "stress", von_mises),
    "pav": Measure("PAV", "stress", pav),
}
