"""Functions of distance held as tables on a logarithmic scale, and those that spectra give."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from hpcuq.arrays import Array
from hpcuq.errors import InputError

_STEP = 1e-3
RADII = np.exp(np.arange(-27_000, 10_000) * _STEP)


def tabulate(values: Array) -> Callable[[Array], Array]:
    """A cubic spline in ln r through the values at RADII, which is 1 at r = 0."""
    from scipy.interpolate import CubicSpline  # slow to import

    c = CubicSpline(np.arange(len(RADII)), values).c

    def profile(r: Array) -> Array:
        place = np.log(np.clip(r, RADII[0], RADII[-2]) / RADII[0]) / _STEP
        i = place.astype(np.intp)
        t = place - i
        return np.where(r > 0, ((c[0, i] * t + c[1, i]) * t + c[2, i]) * t + c[3, i], 1.0)

    return profile


def from_spectrum(density: Callable[[Array], Array], dimensions: int) -> tuple[Array, float]:
    """The correlation at RADII, and the integral of the density over all wave vectors.

    The density is taken as constant on thin shells. It is then a sum of uniform balls, whose
    transforms are exact however fast they oscillate, and on a log scale the sum is a convolution.
    """
    from scipy.signal import fftconvolve  # slow to import

    k = np.exp(np.arange(-12_000, 16_000) * _STEP)
    with np.errstate(all="ignore"):
        shells = np.asarray(density(k * math.exp(-_STEP / 2)), dtype=float)
    if shells.shape != k.shape or not np.isfinite(shells).all():
        raise InputError("the spectrum must give one finite number for each k above 0")
    if shells.min() < 0 or not shells.any():
        raise InputError(
            "the covariance is not positive definite: its spectrum is negative, or zero"
        )
    half = dimensions / 2
    volumes = np.pi**half / special.gamma(half + 1) * k**dimensions
    balls = -np.diff(shells, append=0) * volumes
    if (total := float(balls.sum())) < 1e3 * shells[-1] * volumes[-1]:
        raise InputError("the spectrum falls too slowly to have a finite variance")
    x = RADII[0] * k[0] * np.exp(np.arange(len(RADII) + len(k) - 1) * _STEP)
    ball = special.gamma(half + 1) * (2 / x) ** half * special.jv(half, x)
    # Shells cannot follow waves that turn many times within one, and those cancel anyway.
    ball *= np.exp(-((x * _STEP / 2) ** 8))
    return fftconvolve(ball, balls[::-1] / total, mode="valid"), total
