"""A probability from many cheap predictions, corrected by a few true solves."""

import numpy as np

from hpcuq.arrays import Array
from hpcuq.risk.probability import Estimate, binomial_interval


def control_variate(
    peaks: Array, predicted: Array, limit: float, pool_hits: int, pool: int
) -> Estimate:
    """P(peak > limit), with the prediction's verdict as the control variate.

    `peaks` are true values, NaN where unknown, and `predicted` says whether the surrogate expected
    each to exceed the limit. It expected that of `pool_hits` among `pool` other samples. With the
    best coefficient this is a q1 + (1 − a) q0, where a is that share, and q the true share among
    those with each verdict. The three exact intervals combine as variances do (Zou and Donner 2008).
    """
    share, (least, most) = pool_hits / pool, binomial_interval(pool_hits, 0, pool)
    shares, below, above = [], [], []
    for weight, group in ((share, peaks[predicted]), (1 - share, peaks[~predicted])):
        hits, unknown = int((group > limit).sum()), int(np.isnan(group).sum())
        low, high = binomial_interval(hits, unknown, len(group))
        shares.append(q := (hits + unknown) / len(group) if len(group) else 1.0)
        below.append(weight * (q - low))
        above.append(weight * (high - q))
    probability = float(share * shares[0] + (1 - share) * shares[1])
    moves = np.array([least - share, most - share]) * (shares[0] - shares[1])
    lower = max(probability - float(np.linalg.norm([*below, moves.min()])), 0.0)
    upper = min(probability + float(np.linalg.norm([*above, moves.max()])), 1.0)
    return Estimate(
        probability or upper, (lower, upper), "control-variate" if probability else "upper-bound"
    )
