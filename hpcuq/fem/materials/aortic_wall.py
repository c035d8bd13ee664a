"""The aortic wall of Rolf-Pissarczyk and Holzapfel: dispersed collagen and degradable elastin."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from pydantic import Field, field_validator, model_validator
from scipy import special

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.materials.directions import band_rule, spherical_triangles
from hpcuq.fem.materials.law import Families, Kernel, Law
from hpcuq.fem.parameters import (
    Fraction,
    NonNegative,
    Number,
    Parameters,
    Positive,
    Range,
    Value,
    Values,
    greatest,
    least,
    resolve,
)

Concentration = Annotated[float | str, Range(0, 200)]
_NO_SERIES = np.zeros(1)
_TINY = 1e-12  # keeps the normalising constants finite at zero concentration


class Collagen(Parameters):
    """f = k1/(2 k2) (exp(k2 (Ī4 − 1)²) − 1), in two families at ± `angle` degrees from axis 1.

    Each family's density is ∝ exp(in_plane cos 2(Φ ∓ angle)) exp(−2 out_of_plane cos²Θ).
    """

    k1: NonNegative
    k2: Positive
    angle: Number
    in_plane: Concentration
    out_of_plane: Concentration


class Elastin(Parameters):
    """f = c1/c2 (Ī4^(c2/2) − 1) − c1/2 ln Ī4, with density ∝ exp(2 concentration cos²Θ).

    Fibres within π/2 · degradation of axis 3 are lost.
    """

    c1: NonNegative
    c2: Positive
    concentration: Concentration
    degradation: Fraction = 0.0


class AorticWall(Law):
    """Ψ = mu/2 (Ī1 − 3) + the fibres' energies, integrated over the directions with Ī4 > 1.

    The material axes are hoop, axial and radial. `directions` is "smooth", a product
    rule with `refine` times the default number of points each way, or "triangles", the published
    sum over that many spherical triangles.
    """

    model: Literal["aortic-wall"] = "aortic-wall"
    mu: Positive
    bulk: Positive
    collagen: Collagen
    elastin: Elastin
    directions: Literal["smooth", "triangles"] = "smooth"
    refine: int = Field(1, ge=1, le=8)
    triangles: int = Field(640, ge=10, le=40960)

    @field_validator("triangles")
    @classmethod
    def _ten_squares(cls, count: int) -> int:
        if 10 * math.isqrt(count // 10) ** 2 != count:
            raise ValueError("must be 10 k² for a whole k, such as 160, 640 or 4000")
        return count

    @model_validator(mode="after")
    def _fixed_densities(self) -> Self:
        if self.directions == "triangles" and any(isinstance(p, str) for p in self._densities()):
            raise ValueError(
                "with directions = 'triangles', angle, in_plane, out_of_plane and concentration "
                "must be numbers; use 'smooth' to make them fields"
            )
        return self

    @property
    def families(self) -> Families:
        """The collagen's two, at ± its `angle`."""
        return Families((self.collagen.angle,))

    def kernel(self, values: Values) -> Kernel:
        c, e = self.collagen, self.elastin
        named = {"bulk": self.bulk, "mu": self.mu, "k1": c.k1, "k2": c.k2, "c1": e.c1, "c2": e.c2}
        parameters = {name: resolve(p, values) for name, p in named.items()}
        parameters["elastin_top"] = np.cos(np.pi / 2 * resolve(e.degradation, values))
        if self.directions == "triangles":
            table = _triangle_table(self.triangles, *map(float, self._densities()))
            return Kernel("aortic-wall-triangles", parameters, table)

        shaping: list[Any] = [resolve(p, values) for p in (c.k2, *self._densities())]
        numbers = all(type(value) is float for value in shaping)
        derived, table = (_smooth_rules_of_numbers if numbers else _smooth_rules)(
            self.refine, None if isinstance(e.c2, str) else e.c2, *shaping
        )
        return Kernel(self.model, parameters | derived, table)

    def _densities(self) -> tuple[float | str, ...]:
        c = self.collagen
        return c.angle, c.in_plane, c.out_of_plane, self.elastin.concentration


def _smooth_rules(
    refine: int,
    c2: float | None,
    k2: Value,
    angle: Value,
    in_plane: Value,
    out_of_plane: Value,
    concentration: Value,
) -> tuple[dict[str, Value], Array]:
    """The parameters that follow from the densities, and the table. `c2` is None if it is random."""
    top, onset, rules = _collagen_rules(k2, in_plane, out_of_plane, refine)
    rings = 6 + math.floor(4 * math.sqrt(greatest(concentration)))
    twice = np.pi / 90 * angle
    derived = {
        "in_plane": in_plane,
        "cos_2angle": np.cos(twice),
        "sin_2angle": np.sin(twice),
        "collagen_top": top,
        "collagen_peak": _collagen_peak(in_plane, out_of_plane),
        "collagen_polar": -2 * out_of_plane,
        "steep_onset": onset,
        "elastin_peak": _elastin_peak(concentration),
        "elastin_polar": 2 * concentration,
    }
    series = _NO_SERIES if c2 is None else _elastin_series(c2)
    return derived, np.concatenate([*rules, band_rule(rings * refine, 16 * refine), series])


_smooth_rules_of_numbers = lru_cache(16)(_smooth_rules)


def _collagen_rules(
    k2: Value, in_plane: Value, out_of_plane: Value, refine: int
) -> tuple[Value, Value, list[Array]]:
    """The top of the band, the Ī4 up to which its rule resolves the stiffening, and the two rules.

    The second takes the steep part beyond that, and resolves it until exp(k2 (Ī4 − 1)²) overflows.
    """
    stiffening = greatest(k2)
    # The integrand falls like exp(−Φ² width²/2), and equal steps need about 4.2 width of them.
    width = math.sqrt(4 * greatest(in_plane) + 1.8 * stiffening)
    azimuths = min(max(32, 8 * math.ceil(4.2 * width / 8)) * refine, _core.max_azimuths)
    # An exponent of q adds up to 8 q to width². Soft fibres reach it at strains that need more rings.
    exponent = min(7, 2 + stiffening, ((azimuths / 3.8) ** 2 - 4 * greatest(in_plane)) / 8)
    onset, fine = 1 + np.sqrt(exponent / k2), band_rule(80 * min(refine, 2), 256 * min(refine, 2))
    # The pole is left to the fine rule only if no radial stretch up to 1.5 makes its fibres matter.
    if 2 * least(out_of_plane) >= 12 + 1.56 * stiffening:
        return np.sqrt(5.5 / out_of_plane), onset, [band_rule(6 * refine, azimuths), fine]
    rings = min(8 + math.ceil(2 * math.sqrt(2 * greatest(out_of_plane) + stiffening)), 1000)
    return 1.0, onset, [band_rule(rings * refine, azimuths), fine]


def _collagen_peak(in_plane: Value, out_of_plane: Value) -> Value:
    """−ln of the mean of exp(in_plane (cos 2Φ − 1) − 2 out_of_plane cos²Θ) on the hemisphere."""
    root = np.sqrt(2 * out_of_plane + _TINY)
    return -np.log(special.i0e(in_plane) * special.erf(root) / root * (math.sqrt(math.pi) / 2))


def _elastin_peak(concentration: Value) -> Value:
    """−ln of the mean of exp(2 concentration cos²Θ) on the hemisphere."""
    root = np.sqrt(2 * concentration + _TINY)
    return -np.log(special.dawsn(root) / root) - root * root


@cache
def _elastin_series(c2: float) -> Array:
    """How many sets of series for Ī4 = 1 + e in [1, 3] are good enough, and then those.

    The first has 16 powers of e − 1 for f'/(c1 e), to 1e-8. The rough one has 8 powers of e for
    f' Ī4/(c1 e), and 12 of e − 1 for f/(c1 e²), to 2e-6.
    """

    def slope(e: Any) -> Any:
        return np.expm1(c2 / 2 * np.log1p(e)) / (2 * e)

    def energy(e: Any) -> Any:
        return (2 * e * slope(e) / c2 - np.log1p(e) / 2) / e**2

    fine = _series(lambda e: slope(e) / (1 + e), 16, 1, 1e-8)
    rough = _series(slope, 8, 0, 2e-6), _series(energy, 12, 1, 2e-6)
    if fine is None:
        return _NO_SERIES
    if rough[0] is None or rough[1] is None:
        return np.concatenate([[1], fine])
    return np.concatenate([[2], fine, rough[0], rough[1]])


def _series(exact: Callable[[Any], Any], terms: int, about: float, error: float) -> Array | None:
    """Powers of e − `about` for 0 < e ≤ 2, if their relative error is below `error`."""
    fitted = Chebyshev.interpolate(lambda x: exact(x + about), terms - 1, (-about, 2 - about))
    powers, e = fitted.convert(kind=Polynomial).coef, np.linspace(0.001, 2, 200)
    good = np.allclose(Polynomial(powers)(e - about), exact(e), error, 0)
    return np.pad(powers, (0, terms - len(powers))) if good else None


@cache
def _triangle_table(
    count: int, angle: float, in_plane: float, out_of_plane: float, concentration: float
) -> Array:
    """The count, then each triangle's centre and the two densities integrated over it."""
    divisions = math.isqrt(count // 10)
    centres, _ = spherical_triangles(divisions)
    N, area = spherical_triangles(divisions, parts=math.ceil(128 / divisions))
    phi, polar = np.arctan2(N[..., 1], N[..., 0]), N[..., 2] ** 2
    around = sum(np.exp(in_plane * np.cos(2 * (phi - np.radians(a)))) for a in (angle, -angle))
    collagen = (area * around * np.exp(-2 * out_of_plane * polar)).sum(axis=1)
    elastin = (area * np.exp(2 * concentration * polar)).sum(axis=1)
    rows = np.column_stack([centres[:, 0], 2 * collagen / collagen.sum(), elastin / elastin.sum()])
    return np.concatenate([[count], rows.ravel()])
