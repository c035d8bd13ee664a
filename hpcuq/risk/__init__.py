"""Failure measures, streaming statistics and probability estimates."""

from hpcuq.risk.measures import MEASURES, largest_principal, pav, von_mises
from hpcuq.risk.probability import Estimate, exceedance_curve, monte_carlo
from hpcuq.risk.statistics import Moments
from hpcuq.risk.tally import Tally

__all__ = [
    "MEASURES",
    "Estimate",
    "Moments",
    "Tally",
    "exceedance_curve",
    "largest_principal",
    "monte_carlo",
    "pav",
    "von_mises",
]
