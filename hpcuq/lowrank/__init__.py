"""Factorisations of a correlation."""

from hpcuq.lowrank.cholesky import pivoted_cholesky

__all__ = ["pivoted_cholesky"]
