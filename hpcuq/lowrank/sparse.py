"""The factorisation of a sparse symmetric matrix."""

from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu


def symmetric_lu(matrix: sparse.sparray, ordering: str = "MMD_AT_PLUS_A") -> SuperLU:
    """Pivots stay on the diagonal, so the permuted matrix is L D Lᵀ with D the diagonal of U."""
    options = {"SymmetricMode": True}
    return splu(sparse.csc_array(matrix), ordering, diag_pivot_thresh=0, options=options)
