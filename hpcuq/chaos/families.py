"""Orthonormal polynomials of one germ: x ψₖ = bₖ₊₁ ψₖ₊₁ + bₖ ψₖ₋₁, with ψ₀ = 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from hpcuq.arrays import Array


@dataclass(frozen=True)
class Family:
    recurrence: Callable[[Array], Array]  # k -> bₖ, for k ≥ 1
    roots: Callable[[int], tuple[Array, Array]]
    from_normal: Callable[[Array], Array]

    def values(self, x: Array, degree: int) -> Array:
        """(degree + 1, *x.shape)."""
        b, table = self.recurrence(np.arange(1.0, degree + 1)), np.empty((degree + 1, *x.shape))
        table[0] = 1
        for k in range(degree):
            row = np.multiply(x, table[k], out=table[k + 1])
            if k:
                row -= b[k - 1] * table[k - 1]
            row *= 1 / b[k]
        return table

    def gauss(self, count: int) -> tuple[Array, Array]:
        points, weights = self.roots(count)
        return points, weights / weights.sum()


FAMILIES = {
    "hermite": Family(np.sqrt, special.roots_hermitenorm, lambda z: z),  # a standard normal
    "legendre": Family(  # uniform on [−1, 1]
        lambda k: k / np.sqrt(4 * k * k - 1),
        special.roots_legendre,
        lambda z: special.erf(z / np.sqrt(2)),
    ),
}


@cache
def triple_products(family: str, first: int, second: int) -> Array:
    """[i, j, k] = E[ψᵢ ψⱼ ψₖ], for i ≤ first, j ≤ second and k ≤ their sum."""
    size = first + second + 1
    b = np.r_[0, FAMILIES[family].recurrence(np.arange(1.0, size))]
    times_x = np.diag(b[1:], 1) + np.diag(b[1:], -1)
    table = np.zeros((first + 1, second + 1, size))
    table[0] = np.eye(second + 1, size)
    for i in range(first):
        table[i + 1] = (table[i] @ times_x - b[i] * table[i - 1]) / b[i + 1]
    return table
