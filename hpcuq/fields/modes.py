"""The directions in the fields' normals that hold most of their variance, whatever the samplers."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from hpcuq.arrays import Array
from hpcuq.fields.sampler import Sampler

_POINTS = 3000  # at which a larger field is looked at
_NEGLIGIBLE = 1e-7  # a mode's variance, averaged over the points


def leading_modes(samplers: Sequence[Sampler], most: int) -> tuple[Array, float]:
    """Orthonormal rows over the samplers' joined normals, and the largest share of one field's
    variance that they leave out.
    """
    spectra = [_spectrum(sampler) for sampler in samplers]
    ranked = np.sort(np.concatenate([variances for variances, _ in spectra]))[::-1]
    cut = max(ranked[most] if most < len(ranked) else 0, _NEGLIGIBLE)
    # Modes of equal variance stay or go together, since rounding decides which is which.
    kept = [variances > 1.0001 * cut for variances, _ in spectra]
    modes = linalg.block_diag(*(axes[own] for (_, axes), own in zip(spectra, kept, strict=True)))
    return modes, max(v[~own].sum() / v.sum() for (v, _), own in zip(spectra, kept, strict=True))


def _spectrum(sampler: Sampler) -> tuple[Array, Array]:
    """The mean variance of each mode over the points, and its direction in the normals."""
    unit = np.zeros(sampler.size)
    mean = sampler(unit).flatten()
    at = np.random.default_rng(0).permutation(len(mean))[:_POINTS]
    rows = np.empty((sampler.size, len(at)))
    for i, row in enumerate(rows):
        unit[i] = 1
        row[:] = sampler(unit).take(at) - mean[at]
        unit[i] = 0
    if len(rows) <= len(at):
        squares, axes = np.linalg.eigh(rows @ rows.T)
    else:
        squares, shapes = np.linalg.eigh(rows.T @ rows)
        axes = rows @ (shapes / np.sqrt(np.maximum(squares, 1e-12 * squares[-1])))
    return np.maximum(squares, 0) / len(at), axes.T
