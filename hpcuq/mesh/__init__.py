"""Meshes, their sets and their quadrature."""

from hpcuq.mesh.generate import Layer, box, tube
from hpcuq.mesh.geometry import Line
from hpcuq.mesh.lattice import Lattice, lattice_of
from hpcuq.mesh.mesh import Mesh

__all__ = ["Lattice", "Layer", "Line", "Mesh", "box", "lattice_of", "tube"]
