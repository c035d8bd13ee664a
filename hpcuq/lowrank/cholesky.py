"""Cholesky factors of positive semi-definite matrices, which may be singular."""

from collections.abc import Callable

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError


def pivoted_cholesky(
    column: Callable[[int], Array], diagonal: Array, tolerance: float, max_rank: int
) -> tuple[Array, float]:
    """R (rank, n) with C ≈ RᵀR, from single columns of C, and a bound on max |C − RᵀR|.

    Stops at `tolerance` or at `max_rank`. Time is O(n rank²), and memory O(n rank).
    """
    residual = np.array(diagonal, dtype=float)
    rows = np.empty((min(max_rank, len(residual)), len(residual)))  # pages are touched as used
    rank = 0
    while (error := residual.max()) > tolerance and rank < len(rows):
        # Symmetric point sets tie. Taking the first near-tie keeps the factor, and with it each
        # sample, the same on machines that round differently.
        pivot = int(np.argmax(residual >= (1 - 1e-6) * error))
        rows[rank] = (column(pivot) - rows[:rank, pivot] @ rows[:rank]) / np.sqrt(residual[pivot])
        residual -= rows[rank] ** 2
        rank += 1
        if residual.min() < -max(tolerance, 1e-9):
            raise InputError("the covariance is not positive definite on these points")
    return rows[:rank], max(float(error), 0.0)
