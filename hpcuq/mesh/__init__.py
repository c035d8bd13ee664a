"""Meshes, their sets and their quadrature."""

from hpcuq.mesh.generate import box
from hpcuq.mesh.lattice import Lattice, lattice_of
from hpcuq.mesh.mesh import Mesh

__all__ = ["Lattice", "Mesh", "box", "lattice_of"]
