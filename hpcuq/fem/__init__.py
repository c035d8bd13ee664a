"""Finite elements for many samples of one body: finite strain, plasticity and diffusion."""

from hpcuq.fem._core import instruction_set
from hpcuq.fem.assembly import Assembly
from hpcuq.fem.boundary import Boundary, Displacement, Pressure, Traction
from hpcuq.fem.diffusion import Diffusion
from hpcuq.fem.materials import HGO, AorticWall, Collagen, Elastin, Law, NeoHookean
from hpcuq.fem.small_strain import Deformation, SmallStrain
from hpcuq.fem.solver import Solution, Solver

__all__ = [
    "HGO",
    "AorticWall",
    "Assembly",
    "Boundary",
    "Collagen",
    "Deformation",
    "Diffusion",
    "Displacement",
    "Elastin",
    "Law",
    "NeoHookean",
    "Pressure",
    "SmallStrain",
    "Solution",
    "Solver",
    "Traction",
    "instruction_set",
]
