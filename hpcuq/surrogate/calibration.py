"""Split conformal calibration, with a whole field as the unit; and a test for unusual inputs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from hpcuq.arrays import Array

_LEVELS = np.linspace(0, 1, 2001)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A surrogate's `mean` and `std`, each (n, points, outputs), in the outputs' own units."""

    mean: Array
    std: Array

    def peak(self) -> tuple[Array, Array]:
        """(n, outputs) twice: each field's largest mean, and the standard deviation there."""
        place = self.mean.argmax(axis=1, keepdims=True)
        return self.mean.max(axis=1), np.take_along_axis(self.std, place, axis=1)[:, 0]


@dataclass(frozen=True, eq=False)
class Calibration:
    """Values of |error| / std on held-out fields. With no fields, the bands are Gaussian."""

    pointwise: Array  # (levels, outputs): quantiles over all points
    of_peaks: Array  # (fields, outputs), sorted

    @classmethod
    def none(cls, outputs: int) -> "Calibration":
        """For a surrogate of so many outputs that is not calibrated."""
        return cls(np.empty((0, outputs)), np.empty((0, outputs)))

    @classmethod
    def of(cls, truth: Array, prediction: Prediction) -> "Calibration":
        """From the true values of held-out fields, and the prediction for them."""
        return cls.of_batches([(truth, prediction)])

    @classmethod
    def of_batches(
        cls, batches: Iterable[tuple[Array, Prediction]], share: float = 1.0
    ) -> "Calibration":
        """The quantiles are those of a random `share` of the points."""
        ratios, of_peaks, rng = [], [], np.random.default_rng(0)
        for truth, prediction in batches:
            own = (np.abs(truth - prediction.mean) / prediction.std).reshape(-1, truth.shape[-1])
            ratios.append(own if share >= 1 else own[rng.random(len(own)) < share])
            peak, std = prediction.peak()
            of_peaks.append(np.abs(truth.max(axis=1) - peak) / std)
        pointwise = np.quantile(np.sort(np.concatenate(ratios), axis=0), _LEVELS, axis=0)
        return cls(pointwise, np.sort(np.concatenate(of_peaks), axis=0))

    @property
    def fields(self) -> int:
        """How many it was calibrated on."""
        return len(self.of_peaks)

    def vouches_for(self, level: float) -> bool:
        """Above this, a band reaches as far as the largest error seen, with no guarantee."""
        return level <= self.fields / (self.fields + 1)

    def band(self, prediction: Prediction, level: float) -> tuple[Array, Array]:
        """Holds the share `level` of the true values, on average over fields.

        Points of one field are not independent, so the finite-sample correction (n + 1)/n counts
        fields (conformal risk control, Angelopoulos and others 2022).
        """
        factor = special.ndtri((1 + level) / 2)
        if self.fields:
            wanted = level * (self.fields + 1) / self.fields
            factor = np.array([np.interp(wanted, _LEVELS, q) for q in self.pointwise.T])
        half = factor.astype(np.float32) * prediction.std
        return prediction.mean - half, prediction.mean + half

    def peak_band(self, prediction: Prediction, level: float) -> tuple[Array, Array]:
        """(n, outputs) twice. Holds a field's true maximum with the probability `level`."""
        factor = special.ndtri((1 + level) / 2)
        if self.fields:
            factor = self.of_peaks[min(math.ceil(level * (self.fields + 1)), self.fields) - 1]
        peak, std = prediction.peak()
        return peak - factor * std, peak + factor * std


def traits(inputs: Array) -> Array:
    """(n, 5, inputs): each field's least, greatest and mean value, its spread and its roughness."""
    rough = np.abs(np.diff(inputs, axis=1, prepend=inputs[:, :1])).mean(axis=1)
    return np.stack(
        [inputs.min(axis=1), inputs.max(axis=1), inputs.mean(axis=1), inputs.std(axis=1), rough],
        axis=1,
    )


def usual_range(seen: Array) -> Array:
    """(2, 5, inputs): the range of the training set's `traits`, widened by a tenth each way."""
    low, high = seen.min(axis=0), seen.max(axis=0)
    slack = 0.1 * (high - low) + 1e-4 * np.abs(seen[:, :2]).max(axis=(0, 1))
    return np.stack([low - slack, high + slack])
