"""Sampling at any points, by a factor of their covariance matrix."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from hpcuq.arrays import Array
from hpcuq.errors import InputError, require_memory
from hpcuq.fields.covariance import Covariance
from hpcuq.fields.sampler import Sampler
from hpcuq.lowrank import pivoted_cholesky


class Factored(Sampler):
    """normals @ factor, for a factor (size, points)."""

    def __init__(self, method: str, factor: Array, error: float) -> None:
        self.method, self.factor, self.error = method, factor, error
        self.size, self.shape = len(factor), factor.shape[1:]

    def __call__(self, normals: Array) -> Array:
        return normals @ self.factor


def low_rank(covariance: Covariance, points: Array, tolerance: float, max_rank: int) -> Factored:
    """Pivoted Cholesky, which never forms the matrix. Its error may exceed the tolerance."""
    scaled = points @ covariance.scaling(points.shape[1])

    def column(i: int) -> Array:
        return covariance.profile(cdist(scaled[i : i + 1], scaled)[0])

    return Factored(
        "low-rank", *pivoted_cholesky(column, np.ones(len(points)), tolerance, max_rank)
    )


def dense(covariance: Covariance, points: Array, tolerance: float) -> Factored:
    """Cholesky's factor of the whole matrix. A small nugget lets it pass when that is singular."""
    n = len(points)
    require_memory(32.0 * n * n, f"the covariance matrix of {n:,} points", "use a grid")
    scaled = points @ covariance.scaling(points.shape[1])
    nugget = min(1e-9, tolerance)
    matrix = (1 - nugget) * covariance.profile(cdist(scaled, scaled))
    np.fill_diagonal(matrix, 1)
    try:
        return Factored("dense", linalg.cholesky(matrix.T, overwrite_a=True), nugget)
    except linalg.LinAlgError:
        raise InputError("the covariance is not positive definite on these points") from None
