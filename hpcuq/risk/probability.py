"""Probabilities from counts, with exact binomial intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hpcuq.arrays import Array


@dataclass(frozen=True)
class Estimate:
    probability: float
    interval: tuple[float, float]
    method: str


def binomial_interval(
    hits: Array | int, unknown: int, total: int, level: float = 0.95
) -> tuple[Array, Array]:
    """Clopper and Pearson's interval. It holds whichever way the `unknown` trials would have gone."""
    tail, least, most = (1 - level) / 2, np.asarray(hits), np.asarray(hits) + unknown
    low = special.betaincinv(np.maximum(least, 1), total - least + 1, tail)
    high = special.betaincinv(most + 1, np.maximum(total - most, 1), 1 - tail)
    return np.where(least > 0, low, 0.0), np.where(most < total, high, 1.0)


def monte_carlo(hits: int, unknown: int, total: int) -> Estimate:
    """A sample that did not converge is never taken as safe: the estimate counts it as a hit."""
    low, high = binomial_interval(hits, unknown, total)
    return Estimate((hits + unknown) / total, (float(low), float(high)), "monte-carlo")


def exceedance_curve(peaks: Array, levels: Array) -> tuple[Array, Array, Array]:
    """P(peak > level) with its interval. A NaN peak is a sample that did not converge."""
    known = np.sort(peaks[~np.isnan(peaks)])
    hits, unknown = (
        len(known) - np.searchsorted(known, levels, side="right"),
        len(peaks) - len(known),
    )
    return (hits + unknown) / len(peaks), *binomial_interval(hits, unknown, len(peaks))
