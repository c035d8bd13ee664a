"""Factorisations of a correlation."""

from hpcuq.lowrank.cholesky import NOT_POSITIVE, pivoted_cholesky
from hpcuq.lowrank.eigenmodes import karhunen_loeve

__all__ = ["NOT_POSITIVE", "karhunen_loeve", "pivoted_cholesky"]
