"""Names for the array types, and the order of a symmetric tensor's components."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

AXES = ("x", "y", "z")
COMPONENTS = ("xx", "yy", "zz", "xy", "yz", "xz")
_MATRIX = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2]])


def as_matrix(components: Array) -> Array:
    """(..., 6) -> (..., 3, 3)."""
    return components[..., _MATRIX]


def as_components(matrix: Array) -> Array:
    """(..., 3, 3) -> (..., 6)."""
    return matrix[..., [0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]]
