"""Random fields on grids and at scattered points."""

from hpcuq.fields.choose import gaussian
from hpcuq.fields.covariance import Covariance, Exponential, SquaredExponential
from hpcuq.fields.field import RandomField, generator
from hpcuq.fields.grid import Grid
from hpcuq.fields.marginals import Lognormal, Marginal, Normal, Uniform
from hpcuq.fields.sampler import Sampler

__all__ = [
    "Covariance",
    "Exponential",
    "Grid",
    "Lognormal",
    "Marginal",
    "Normal",
    "RandomField",
    "Sampler",
    "SquaredExponential",
    "Uniform",
    "gaussian",
    "generator",
]
