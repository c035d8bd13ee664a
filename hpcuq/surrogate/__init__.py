"""Bayesian neural surrogates from fields to stresses, trained by SVGD."""

from hpcuq.surrogate.model import Prediction, Surrogate
from hpcuq.surrogate.svgd import stein_direction
from hpcuq.surrogate.team import Team, team_of
from hpcuq.surrogate.training import Settings, Training, calibrate

__all__ = [
    "Prediction",
    "Settings",
    "Surrogate",
    "Team",
    "Training",
    "calibrate",
    "stein_direction",
    "team_of",
]
