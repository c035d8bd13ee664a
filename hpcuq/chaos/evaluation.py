"""The values of a series at many points."""

import numpy as np

from hpcuq.arrays import Array
from hpcuq.chaos.basis import Basis

_BLOCK_VALUES = 1 << 18  # of the basis at once, so that they stay in the cache


def evaluate(basis: Basis, coefficients: Array, points: Array) -> Array:
    """Coefficients (terms, k) and points (n, germs) -> (n, k)."""
    if coefficients.shape[1] <= 4 and basis.germs > 1 and len(basis) * len(points) > 10**6:
        return np.column_stack([_by_halves(basis, column, points) for column in coefficients.T])
    values = np.empty((len(points), coefficients.shape[1]))
    block = max(128, _BLOCK_VALUES // len(basis))
    for first in range(0, len(points), block):
        values[first : first + block] = basis(points[first : first + block]) @ coefficients
    return values


def _by_halves(basis: Basis, coefficients: Array, points: Array) -> Array:
    """Σ cₐᵦ Ψₐ Ψᵦ, with a over the first half of the germs and b over the second.

    The halves have far fewer terms than the whole, and the sum over b is a matrix product. For a of
    high degree only the first few b occur, so c is held in one block for each degree of a.
    """
    (low, a), (high, b) = basis.halves
    blocks = []
    for degree in np.unique(low.degrees):
        start, stop = np.searchsorted(low.degrees, [degree, degree + 1])
        terms = (start <= a) & (a < stop)
        matrix = np.zeros((stop - start, b[terms].max() + 1))
        matrix[a[terms] - start, b[terms]] = coefficients[terms]
        blocks.append((slice(start, stop), matrix))
    values, size = np.zeros(len(points)), max(128, _BLOCK_VALUES // (len(low) + len(high)))
    for first in range(0, len(points), size):
        part = points[first : first + size]
        left, right = low(part[:, : low.germs]).T, high(part[:, low.germs :]).T
        for rows, matrix in blocks:
            pair = left[rows], right[: matrix.shape[1]]
            pair = (
                (pair[0], matrix @ pair[1])
                if len(matrix) < matrix.shape[1]
                else (matrix.T @ pair[0], pair[1])
            )
            values[first : first + size] += np.einsum("ij,ij->j", *pair)
    return values
