"""How well a surrogate does on fields that it never saw."""

import numpy as np

from hpcuq.arrays import Array
from hpcuq.surrogate.calibration import band_factor, gaussian_factor
from hpcuq.surrogate.model import Prediction, Surrogate

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def r_squared(truth: Array, mean: Array) -> Array:
    """(outputs,): 1 − SSE / Σ(y − the mean of y at its point)². NaN for an output that is constant."""
    errors = np.square(truth - mean).sum(axis=(0, 1), dtype=float)
    total = np.square(truth - truth.mean(axis=0, dtype=float).astype(truth.dtype)).sum(
        axis=(0, 1), dtype=float
    )
    return 1 - errors / np.where(total > 0, total, np.nan)


def coverage(model: Surrogate, truth: Array, prediction: Prediction) -> tuple[Array, Array]:
    """The share of values inside the band at each of LEVELS, before and after calibration."""
    ratio = np.abs(truth - prediction.mean) / prediction.std
    before = [(ratio <= gaussian_factor(level)).mean() for level in LEVELS]
    after = [(ratio <= band_factor(model.quantiles, model.calibrated_on, x)).mean() for x in LEVELS]
    return np.array(before), np.array(after)
