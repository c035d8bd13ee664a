"""Readers of measured data, and what a solution predicts for it."""

from hpcuq.measurements.columns import read_column
from hpcuq.measurements.displacements import Displacements, read_displacements
from hpcuq.measurements.observation import Component, Force, Observation

__all__ = [
    "Component",
    "Displacements",
    "Force",
    "Observation",
    "read_column",
    "read_displacements",
]
