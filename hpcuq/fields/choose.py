"""Picks a sampler by rule, never by timing, so that a seed always gives the same field."""

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fields.covariance import Covariance
from hpcuq.fields.dense import dense, low_rank
from hpcuq.fields.grid import Grid
from hpcuq.fields.sampler import ReadOff, Sampler

TOLERANCE = 1e-4


def gaussian(covariance: Covariance, where: Grid | Array, tolerance: float = TOLERANCE) -> Sampler:
    """A sampler on a grid or at points (n, d), whose covariance is right to `tolerance`."""
    if isinstance(where, Grid):
        from hpcuq.fields.circulant import circulant  # Numba is slow to import

        return circulant(covariance, where, tolerance)
    points = np.asarray(where, dtype=float).reshape(len(where), -1)
    # Points coincide when the field is constant along an axis that was projected away.
    rounded = np.rint((points - points.min(axis=0)) * (2**36 / (np.ptp(points) or 1)))
    _, first, index = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    points = points[first]
    sampler = low_rank(covariance, points, tolerance, min(len(points) // 2, 2000))
    if sampler.error > tolerance:
        sampler = dense(covariance, points, tolerance)
    return ReadOff(sampler, index.ravel())
