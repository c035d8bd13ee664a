"""Counts where and how often a quantity passes its limits."""

from collections.abc import Sequence

import numpy as np

from hpcuq.arrays import Array
from hpcuq.risk.probability import Estimate, exceeding


class Tally:
    """Counts how often each of the `limits` is passed, at each of so many `points` and anywhere.

    It takes batches (samples, points). A row with NaN is a sample that did not converge.
    """

    def __init__(self, limits: Sequence[float], points: int) -> None:
        self.limits = limits
        self.exceeded = np.zeros((len(limits), points), dtype=int)  # by limit and point
        self.origins = np.zeros((len(limits), points), dtype=int)  # the peak's place, when exceeded
        self._peaks: list[Array] = []

    def add(self, values: Array, worst: tuple[Array, Array] | None = None) -> None:
        """`worst` is each sample's peak and its point, if that is not simply the largest value."""
        peaks, places = worst or (values.max(axis=1), values.argmax(axis=1))
        self._peaks.append(peaks)
        for i, limit in enumerate(self.limits):
            self.exceeded[i] += (values > limit).sum(axis=0)
            np.add.at(self.origins[i], places[peaks > limit], 1)

    def merge(self, later: "Tally") -> None:
        """Takes in the samples that follow its own."""
        self._peaks += later._peaks
        self.exceeded += later.exceeded
        self.origins += later.origins

    @property
    def peaks(self) -> Array:
        """Of all samples so far, in their order."""
        return np.concatenate(self._peaks)

    @property
    def shares(self) -> Array:
        """(limits, points): how often each is exceeded. A failed sample is never taken as safe."""
        return (self.exceeded + np.isnan(self.peaks).sum()) / len(self.peaks)

    def estimates(self, independent: float = 1.0) -> list[Estimate]:
        """For each limit, the probability that it is exceeded anywhere."""
        return [exceeding(self.peaks, limit, independent) for limit in self.limits]
