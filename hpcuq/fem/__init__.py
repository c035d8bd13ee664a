"""Finite-strain finite elements for many samples of one body."""

from hpcuq.fem._core import instruction_set
from hpcuq.fem.assembly import Assembly
from hpcuq.fem.boundary import Boundary, Displacement, Pressure, Traction
from hpcuq.fem.materials import HGO, AorticWall, Collagen, Elastin, Law, NeoHookean
from hpcuq.fem.solver import Solution, Solver

__all__ = [
    "HGO",
    "AorticWall",
    "Assembly",
    "Boundary",
    "Collagen",
    "Displacement",
    "Elastin",
    "Law",
    "NeoHookean",
    "Pressure",
    "Solution",
    "Solver",
    "Traction",
    "instruction_set",
]
