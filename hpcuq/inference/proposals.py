"""Metropolis proposals in the prior's standard normals z, one row for each chain."""

import numpy as np

from hpcuq.arrays import Array


class RandomWalk:
    """z + step · ε @ factor, where the factor learns the posterior's covariance."""

    largest_step = 100.0

    def __init__(self, germs: int, guide: Array | None) -> None:
        self.factor = CrankNicolson(germs, guide).stretch(np.eye(germs), 1)
        self.first_step = 2.38 / np.sqrt(germs)

    def propose(self, z: Array, step: Array | float, noise: Array) -> Array:
        return z + step * noise @ self.factor

    def energy(self, z: Array) -> Array:
        """The prior's negative log density, less that which the proposal keeps invariant."""
        return np.square(z).sum(axis=1) / 2

    def learn(self, path: Array, moves: int) -> None:
        """From (steps, chains, germs). The fewer the moves, the more of the old shape stays."""
        germs = len(self.factor)
        deviations = (path - path.mean(axis=0)).reshape(-1, germs)
        whitened = np.linalg.solve(self.factor.T, deviations.T)
        covariance = whitened @ whitened.T / len(deviations)
        if size := np.trace(covariance):
            trust = moves / (moves + 5 * germs**2)
            blend = trust * covariance * germs / size + (1 - trust) * np.eye(germs)
            self.factor = np.linalg.cholesky(blend).T @ self.factor


class CrankNicolson:
    """pCN: m + √(1 − step²) (z − m) + step · C^½ ε, which keeps N(m, C) invariant.

    That is the prior, or else it has the guide's mean, and its variance where that is less.
    """

    first_step, largest_step = 0.5, 1.0

    def __init__(self, germs: int, guide: Array | None) -> None:
        self.mean, self.axes, self.stds = np.zeros(germs), np.zeros((0, germs)), np.zeros(0)
        if guide is not None:
            self.mean = guide.mean(axis=0)
            _, sizes, axes = np.linalg.svd(guide - self.mean, full_matrices=False)
            stds = sizes / np.sqrt(len(guide) - 1)
            narrower = (stds < 1) & (stds > 1e-12)
            self.axes, self.stds = axes[narrower], stds[narrower]

    def stretch(self, rows: Array, power: int) -> Array:
        """rows @ C^(power / 2)."""
        return rows + (rows @ self.axes.T * (self.stds**power - 1)) @ self.axes

    def propose(self, z: Array, step: Array | float, noise: Array) -> Array:
        return self.mean + np.sqrt(1 - step**2) * (z - self.mean) + step * self.stretch(noise, 1)

    def energy(self, z: Array) -> Array:
        return (np.square(z) - np.square(self.stretch(z - self.mean, -1))).sum(axis=1) / 2

    def learn(self, path: Array, moves: int) -> None:
        """Only the step adapts."""
