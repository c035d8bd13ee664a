"""Uncertainty quantification for solids whose material varies at random in space."""

from importlib.metadata import version

__version__ = version("hpcuq")
