"""Statistics that are gathered batch by batch, in memory that does not grow."""

import numpy as np

from hpcuq.arrays import Array


class Moments:
    """Mean and standard deviation over the first axis, by Chan's pairwise update."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Array = np.zeros(())
        self._squares: Array = np.zeros(())

    def add(self, batch: Array) -> None:
        """Takes in a batch, whose first axis counts samples."""
        if len(batch):
            own = Moments()
            own.count, own.mean = len(batch), batch.mean(axis=0, dtype=float)
            own._squares = np.square(batch - own.mean).sum(axis=0)
            self.merge(own)

    def merge(self, other: "Moments") -> None:
        """Takes in all that the other has seen."""
        if not (n := other.count):
            return
        shift, total, within = other.mean - self.mean, self.count + n, other._squares
        self._squares = self._squares + within + shift**2 * (self.count * n / total)
        self.mean, self.count = self.mean + shift * (n / total), total

    @property
    def std(self) -> Array:
        """The sample standard deviation of each entry."""
        return np.sqrt(self._squares / max(self.count - 1, 1))

    @property
    def pooled_std(self) -> float:
        """The standard deviation of all values together."""
        return float(np.sqrt(self._squares.mean() / self.count + self.mean.var()))
