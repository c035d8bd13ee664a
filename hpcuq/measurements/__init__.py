"""Readers of measured data."""

from hpcuq.measurements.columns import read_column

__all__ = ["read_column"]
