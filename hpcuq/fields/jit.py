"""How Numba compiles the loops of this package."""

import numba

# Of the fast-math flags only fused multiply-add, so that the order of sums stays as written.
kernel = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
