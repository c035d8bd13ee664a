"""A lognormal material as a few Karhunen-Loève modes, which is where a chaos starts."""

import numpy as np

from hpcuq import chaos, fields
from hpcuq.mesh import Mesh


def log_field(mesh: Mesh, mean: float, std: float, length: float, count: int) -> chaos.Chaos:
    """ln of a plane field with this mean and std in each element, from `count` normal germs."""
    centres = mesh.points[mesh.cells].mean(axis=1)[:, :2]
    volumes = mesh.quadrature_weights.reshape(len(centres), -1).sum(axis=1)
    where, covariance = fields.Points(centres, volumes), fields.SquaredExponential(length)
    sampler = fields.gaussian(covariance, where, "karhunen-loeve", energy=0.999999)
    modes = np.array([sampler(unit) for unit in np.eye(sampler.size)[:count]])
    variance = fields.Lognormal(mean, std).log_variance
    modes *= np.sqrt(variance / (modes**2).sum(axis=0))  # make up for the modes that are left out
    return chaos.gaussian(np.log(mean) - variance / 2, modes)
