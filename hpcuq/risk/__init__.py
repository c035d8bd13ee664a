"""Failure measures, streaming statistics and probability estimates."""

from hpcuq.risk.control_variate import control_variate
from hpcuq.risk.measures import MEASURES, largest_principal, pav, von_mises
from hpcuq.risk.probability import Estimate, exceedance_curve, monte_carlo
from hpcuq.risk.rare import rare_event
from hpcuq.risk.statistics import Moments
from hpcuq.risk.tally import Tally

__all__ = [
    "MEASURES",
    "Estimate",
    "Moments",
    "Tally",
    "control_variate",
    "exceedance_curve",
    "largest_principal",
    "monte_carlo",
    "pav",
    "rare_event",
    "von_mises",
]
