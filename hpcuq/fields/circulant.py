"""Circulant embedding: the grid is a corner of a periodic one, padded until nothing wraps round."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from hpcuq.arrays import Array
from hpcuq.errors import InputError, require_memory
from hpcuq.fields.covariance import Covariance
from hpcuq.fields.fourier import Fourier, wave_numbers
from hpcuq.fields.grid import Grid


def circulant(covariance: Covariance, grid: Grid, tolerance: float) -> Fourier:
    """Pads further until the covariance that the modes really give is within the tolerance."""
    cells = np.array(grid.shape) - 1
    extent = np.linalg.norm(np.linalg.inv(covariance.scaling(len(cells))), axis=0)
    reach = np.ceil(covariance.reach(tolerance / 2) * extent / grid.spacing)
    padding = np.minimum(reach, cells)
    while True:
        periods = [2 * fft.next_fast_len(math.ceil(n / 2), real=True) for n in cells + padding]
        require_memory(
            48.0 * math.prod(periods),
            f"the padded grid of {' × '.join(map(str, periods))} points",
            "use fewer points, a shorter length or a wider tolerance",
        )
        lags = [fft.fftfreq(m, 1 / (m * h)) for m, h in zip(periods, grid.spacing, strict=True)]
        variance = fft.rfftn(covariance.on_lattice(lags), norm="forward").real.clip(min=0)
        sampler = from_variances("circulant", covariance, grid, periods, variance, tolerance)
        if sampler.error <= tolerance:
            return sampler
        if (padding >= 4 * reach).all():
            raise InputError("the covariance is not positive definite on this grid")
        padding = np.minimum(np.ceil(1.5 * padding), 4 * reach)


def from_variances(
    method: str,
    covariance: Covariance,
    grid: Grid,
    periods: Sequence[int],
    variance: Array,
    tolerance: float,
) -> Fourier:
    """Drop the short waves that carry next to nothing, and measure the error of what is left."""
    kept = []
    for axis, period in enumerate(periods):
        along = variance.sum(axis=tuple(a for a in range(variance.ndim) if a != axis))
        k = np.arange(len(along))
        tail = np.bincount(np.minimum(k, period - k), along)[::-1].cumsum()[::-1]
        highest = max(int((tail > tolerance / 100).sum()) - 1, 0)
        places = wave_numbers(period, highest)
        kept.append(places[places < len(along)])
    pruned = np.zeros_like(variance)
    pruned[np.ix_(*kept)] = variance[np.ix_(*kept)]

    actual = fft.irfftn(pruned, periods, norm="forward")
    # c(−h) = c(h), so one axis needs no negative lags.
    steps = [np.arange(1 - n if axis else 0, n) for axis, n in enumerate(grid.shape)]
    wanted = covariance.on_lattice([s * h for s, h in zip(steps, grid.spacing, strict=True)])
    wanted -= actual[np.ix_(*(s % m for s, m in zip(steps, periods, strict=True)))]
    error = float(np.abs(wanted).max())
    return Fourier(method, grid.shape, periods, variance[np.ix_(*kept)], error)
