"""Split conformal calibration of pointwise bands, with a whole field as the unit."""

import numpy as np
from scipy import special

from hpcuq.arrays import Array

LEVELS = np.linspace(0, 1, 2001)


def error_quantiles(truth: Array, mean: Array, std: Array) -> Array:
    """(LEVELS, outputs): quantiles of |error| / std over all points of the calibration fields."""
    ratios = (np.abs(truth - mean) / std).reshape(-1, truth.shape[-1])
    return np.quantile(ratios, LEVELS, axis=0)


def gaussian_factor(level: float) -> float:
    return float(special.ndtri((1 + level) / 2))


def band_factor(quantiles: Array, fields: int, level: float) -> Array:
    """(outputs,): how many standard deviations the band reaches each way.

    Points of one field are not independent, so the finite-sample correction (n + 1)/n counts
    fields (conformal risk control, Angelopoulos and others 2022). Above the level n/(n + 1) there
    is no guarantee, and the largest error seen is used. With no fields the band is Gaussian.
    """
    if not fields:
        return np.full(quantiles.shape[1], gaussian_factor(level), dtype=np.float32)
    wanted = level * (fields + 1) / fields
    return np.array([np.interp(wanted, LEVELS, q) for q in quantiles.T], dtype=np.float32)
