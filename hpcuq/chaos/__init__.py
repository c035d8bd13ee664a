"""Polynomial chaos: random variables as series in polynomials of independent germs."""

from hpcuq.chaos.basis import Basis, total_degree
from hpcuq.chaos.expansion import Chaos, gaussian, germs, lognormal
from hpcuq.chaos.fitting import Fit, project, regress
from hpcuq.chaos.galerkin import galerkin
from hpcuq.chaos.quadrature import Rule, sparse_grid, tensor_grid
from hpcuq.chaos.statistics import Sobol, central_moment, density, sobol

__all__ = [
    "Basis",
    "Chaos",
    "Fit",
    "Rule",
    "Sobol",
    "central_moment",
    "density",
    "galerkin",
    "gaussian",
    "germs",
    "lognormal",
    "project",
    "regress",
    "sobol",
    "sparse_grid",
    "tensor_grid",
    "total_degree",
]
