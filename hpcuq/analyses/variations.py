"""Failing samples, varied: with groups of fields from donors, and with nudged parameters.

A *swap* keeps one group alone, or draws it alone again. With G groups there are 2 G, in that order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hpcuq.analyses.failing import Failing
from hpcuq.analyses.nudges import Nudge, differencing, nudged
from hpcuq.analyses.swaps import BLOCKS, Swaps, Trial, swapped
from hpcuq.arrays import Array
from hpcuq.fields import generator
from hpcuq.risk.weighted import systematic

DONORS, _LENT = 2048, 128  # draws: that all samples share, and that one of them gets
_FIRST_DONOR = 2 * BLOCKS


@dataclass(frozen=True, eq=False)
class Variations:
    """`scatter` is the spread of the approximation's error at the limit."""

    swaps: Swaps
    failing: Failing
    scatter: float

    @cached_property
    def donors(self) -> Array:
        """(groups, DONORS, sites): their terms."""
        model = self.swaps.model
        draws = (model.inputs.draw(_FIRST_DONOR + k) for k in range(DONORS))
        return self.swaps.additive.terms(model, draws)

    def sample(self, row: int, way: int, nudges: Sequence[Nudge], is_checked: bool) -> Trial:
        """Its true `peak`; and by the approximation, for each swap, its `chances` of still failing
        and the `doubts` of these verdicts.

        `slopes` are the `excess`'s derivatives, and so are `true_slopes` if it `is_checked`.
        """
        model, additive, limit = self.swaps.model, self.swaps.additive, self.failing.limit
        own = model.inputs(normals := self.failing.normals(row))
        draws = [own, *nudged(model, nudges, normals, own, way)]
        terms = additive.terms(model, draws)
        approximate = additive.peaks(terms.sum(axis=0))
        changed = self._changed(row, terms[:, :1], range(2 * len(terms)))[1]
        known = None if self.failing.peaks is None else self.failing.peaks[row]

        def finish(solved: Array) -> dict[str, Array]:
            true = np.full(len(draws), np.nan)
            true[0], true[: len(solved)] = known, solved
            chances = self._chances(changed, true[0])
            found = {"peak": true[:1], "chances": chances.mean(axis=1)}
            found["doubts"] = _doubts(chances).mean(axis=1)
            guessed = self._anchored(approximate / approximate[0], true[0])
            for name, values in (("true_slopes", true), ("slopes", guessed)):
                changes = excess(values[1:], limit) - excess(values[:1], limit)
                found[name] = _product(changes, differencing(nudges, way))
            return found

        return Trial(draws if is_checked else draws[: known is None], finish)

    def check(self, number: int, row: int, swap: int, peak: float) -> Trial:
        """One swap of a sample with this true `peak`, with a donor that is likely to be a doubtful one.

        `true` is its peak, `expected` its chance of failing, and `weight` undoes the donor's choice.
        """
        model, groups = self.swaps.model, self.swaps.additive.groups
        own = model.inputs(self.failing.normals(row))
        numbers, (changed,) = self._changed(row, self.swaps.additive.terms(model, [own]), [swap])
        odds = evened(_doubts(chances := self._chances(changed, peak)))
        (one,) = systematic(odds, 1, generator(model.study.seed, "/sensitivity/check", number))
        pair = model.inputs.draw(_FIRST_DONOR + int(numbers[one])), own
        draw = swapped(*(pair if swap < len(groups) else pair[::-1]), groups[swap % len(groups)])
        found = {"expected": chances[[one]], "weight": odds.mean() / odds[[one]]}
        return Trial([draw], lambda true: found | {"true": true})

    def _changed(self, row: int, kept: Array, swaps: Sequence[int]) -> tuple[Array, Array]:
        """A sample's donors; and (swaps, donors), its approximate peaks with them over that without."""
        peaks, rng = self.swaps.additive.peaks, generator(self.swaps.model.study.seed, "/lent", row)
        lent = self.donors[:, numbers := rng.choice(DONORS, _LENT, replace=False)]
        whole, others, count = kept.sum(axis=0), lent.sum(axis=0), len(kept)
        sums = (
            others - lent[k] + kept[k] if k < count else whole - kept[k - count] + lent[k - count]
            for k in swaps
        )
        return numbers, np.array(list(map(peaks, sums))) / peaks(whole)

    def _anchored(self, ratios: Array, peak: float) -> Array:
        """The approximation is moved to meet the sample, since far in the tail it may be well off."""
        peak = peak if np.isfinite(peak) else self.failing.limit + abs(self.failing.limit)
        return peak + (ratios - 1) * abs(peak)

    def _chances(self, ratios: Array, peak: float) -> Array:
        return special.ndtr((self._anchored(ratios, peak) - self.failing.limit) / self.scatter)


def evened(doubts: Array) -> Array:
    """Odds with a mean of 1, of which a third are even, for the errors that nobody expects."""
    return (2 * doubts / doubts.mean() + 1) / 3


def excess(peaks: Array, limit: float) -> Array:
    """Over the limit, on a scale on which it is close to normal."""
    return np.log(peaks.clip(1e-300) / limit) if limit > 0 else peaks - limit


def _doubts(chances: Array) -> Array:
    return np.sqrt(chances * (1 - chances)) + 1e-3


def _product(changes: Array, matrix: Array) -> Array:
    """In which a NaN reaches only the columns that it has a part in."""
    return np.where(matrix == 0, 0, changes[:, None] * matrix).sum(axis=0)
