"""Sobol' indices of a peak and of its exceeding a limit, and that probability's derivatives.

Each is the mean of many approximate values, plus the mean error of a few whose truth is known.
So a poor approximation widens the intervals, and adds no bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hpcuq.arrays import Array

_RESAMPLES = 400
_BEYOND = 0.25  # the share of the failures that lie beyond the end of the secant


@dataclass(frozen=True, eq=False)
class Shares:
    """Each is (3, groups): the index, and the ends of its 95 % interval."""

    first: Array
    total: Array

    @classmethod
    def whole(cls) -> "Shares":
        """Of one group alone."""
        return cls(np.ones((3, 1)), np.ones((3, 1)))

    def covering(self, other: "Shares") -> "Shares":
        """These indices, with intervals that cover the other's too."""
        pairs = (self.first, other.first), (self.total, other.total)
        return Shares(*(np.array([a[0], np.fmin(a, b)[1], np.fmax(a, b)[2]]) for a, b in pairs))


def products(values: Array, centre: float) -> Array:
    """(..., 2 + groups) -> (..., 1 + 2 groups), whose means are V, each V·first and each V·total.

    `values` are a and b, of two independent samples, and each c, of a with one group from b. The
    products are (a − b)²/2, (b − centre)(c − a) (Saltelli et al. 2010) and (a − c)²/2 (Jansen 1999).
    """
    a, b, c = values[..., :1], values[..., 1:2], values[..., 2:]
    return np.concatenate([(a - b) ** 2 / 2, (b - centre) * (c - a), (a - c) ** 2 / 2], axis=-1)


def variance_shares(*parts: Array) -> Shares:
    """From `products`, as the sum of each part's mean over its independent rows.

    The intervals are Fieller's, and so are 0 to 1 where the variance itself is unsure.
    """
    mean = np.sum([part.mean(axis=0) for part in parts], axis=0)
    spread = np.sum([np.cov(part.T) / len(part) for part in parts], axis=0)
    spread *= special.stdtrit(min(map(len, parts)) - 1, 0.975) ** 2
    (whole, own), found = (mean[0], mean[1:]), np.outer([0.0, 0, 1], np.ones(len(mean) - 1))
    if whole > 0:
        found[0] = own / whole
    if whole > 0 and (a := whole**2 - spread[0, 0]) > 0:
        b, c = own * whole - spread[0, 1:], own**2 - spread.diagonal()[1:]
        found[1:] = (b + np.outer([-1, 1], np.sqrt(np.maximum(b * b - a * c, 0)))) / a
    return _bounded(found)


def _bounded(found: Array) -> Shares:
    """An estimate that chance has put beyond 0 or 1 moves there, and takes its interval along."""
    return Shares(*np.split((found + found[0].clip(0, 1) - found[0]).clip(0, 1), 2, axis=1))


def effective_count(weights: Array) -> float:
    """How many equally weighted samples these are worth."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def by_priority(weights: Array, counts: tuple[int, ...], rng: np.random.Generator) -> list[Array]:
    """An order of the samples; and for each count, the weights with which so many of the first stand
    for all (Duffield, Lund and Thorup 2007).
    """
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities, kind="stable")
    levels = np.append(priorities[order], 0)
    chosen = [np.maximum(weights[order[:count]], levels[count]) for count in counts]
    return [order, *(each * weights.sum() / each.sum() for each in chosen)]


def independent_count(weights: Array, clusters: Array) -> float:
    """How many equally weighted clusters the first samples, which have these weights, are worth."""
    return effective_count(np.bincount(clusters[: len(weights)], weights))


def failure_shares(
    weights: Array, clusters: Array, chances: Array, donors: int, checks: Array
) -> Shares:
    """Of the failure's indicator, from failing samples whose `weights` sum to its probability P.

    `chances`, (samples, 2 groups), are unbiased for how often each still fails when all groups but
    one are drawn again, and then when only that one is. With their mean r, first = (r − P)/(1 − P)
    and total = (1 − r)/(1 − P). All samples share so many `donors` of those draws, and each column
    rests on so many true `checks`. Samples with the same number in `clusters` may depend on each other.
    """
    (chance, variance), safe = _weighted(weights, clusters, chances), 1 - weights.sum()
    # The last term allows for the wrong verdicts that so few checks may have missed.
    variance += (chance * (1 - chance)).clip(min=0) / donors + 2 / checks**2
    found = (1 - chance) / safe
    quantile = special.stdtrit(np.minimum(independent_count(weights, clusters), checks) - 1, 0.975)
    half = quantile * np.sqrt(variance + found**2 * (weights @ weights))
    found[: len(found) // 2] = 1 - found[: len(found) // 2]
    return _bounded(found + np.outer([0, -1, 1], half / safe))


def _weighted(weights: Array, clusters: Array, values: Array) -> tuple[Array, Array]:
    """The mean of the rows, and its variance."""
    shares, clusters = weights / weights.sum(), clusters[: len(weights)]
    mean, sums = shares @ values, np.zeros((clusters.max() + 1, values.shape[1]))
    np.add.at(sums, clusters, shares[:, None] * (values - mean))
    return mean, np.square(sums).sum(axis=0) / (1 - 1 / independent_count(weights, clusters))


def log_derivatives(
    weights: Array, clusters: Array, excess: Array, slopes: Array, checked: Array, errors: Array
) -> Array:
    """(3, parameters): d ln P/dθ = (density of y at the limit)/P · E[dy/dθ | y at the limit].

    `excess` is y less the limit, and `slopes`, (samples, parameters), is the approximate dy/dθ. The
    first samples, with the weights `checked`, give its `errors`, and NaN is unknown. The density comes
    from a secant of Φ⁻¹(P(y > t)), which is exact for a normal y, and the mean from a line in y. The
    intervals are those of a Bayesian bootstrap of the clusters.
    """
    rng, order = np.random.default_rng(0), np.argsort(excess, kind="stable")
    count = min(effective_count(checked), effective_count(weights))

    def estimate(factors: Array) -> Array:
        own, few = weights * factors, checked * factors[: len(checked)]
        below = (np.cumsum(own[order]) - own[order] / 2) / own.sum()
        reach = np.interp(1 - _BEYOND, below, excess[order])
        start, end = special.ndtri(weights.sum() * np.array([1, _BEYOND]))
        hazard = np.exp(-start * start / 2) / np.sqrt(2 * np.pi) / weights.sum() * (start - end)
        t = np.minimum(excess / reach, 2)
        return hazard / reach * (_at_zero(own, t, slopes) + _at_zero(few, t[: len(few)], errors))

    again = [
        estimate(rng.exponential(size=clusters.max() + 1)[clusters]) for _ in range(_RESAMPLES)
    ]
    # A line takes two degrees of freedom, and the bootstrap's variance is short by as many again.
    apart = min(independent_count(checked, clusters), independent_count(weights, clusters))
    short = max(count / (count - 4), (apart + 1) / (apart - 1))
    quantile = special.stdtrit(min(count - 2, apart - 1), 0.975)
    half = quantile * np.std(again, axis=0) * np.sqrt(short)
    return estimate(np.ones(len(weights))) + np.outer([0, -1, 1], half)


def _at_zero(weights: Array, t: Array, values: Array) -> Array:
    """The intercept of each column's weighted line in t."""
    known = np.isfinite(values + t[:, None])
    t, values = np.nan_to_num(t)[:, None], np.where(known, values, 0)
    shares = weights[:, None] * known
    shares /= shares.sum(axis=0)
    centre = (shares * t).sum(axis=0)
    spread = (shares * (t - centre) ** 2).sum(axis=0) + 1e-12
    return (shares * (1 - centre * (t - centre) / spread) * values).sum(axis=0)
