"""Factorisations of a correlation, and matrices of low rank."""

from hpcuq.lowrank.cholesky import NOT_POSITIVE, pivoted_cholesky
from hpcuq.lowrank.eigenmodes import karhunen_loeve
from hpcuq.lowrank.factors import factorise, pod, truncate

__all__ = ["NOT_POSITIVE", "factorise", "karhunen_loeve", "pivoted_cholesky", "pod", "truncate"]
