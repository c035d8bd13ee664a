"""Weighted samples that fail, from whichever analysis found them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcuq.analyses.mesh_error import Corrected
from hpcuq.analyses.weighted import Weighted
from hpcuq.arrays import Array
from hpcuq.model import Event, Model
from hpcuq.risk.shares import effective_count


@dataclass(frozen=True, eq=False)
class Failing:
    """The samples are the same on all ranks."""

    event: Event
    limit: float  # on the study's own mesh
    weights: Array  # (n,), which sum to the probability
    error: float  # that sum's relative standard error
    clusters: Array  # (n,), integers. Samples of different clusters are independent
    normals: Callable[[int], Array]  # of a row, (size,); threads call it at once
    key: str  # names their origin
    peaks: Array | None = None  # (n,), if they are known; NaN where the solve failed
    numbers: Array | None = None  # (n,), if they are plain samples


def failing_among(model: Model, corrected: Corrected) -> Failing | None:
    """The plain samples in which the first event occurs, or the solve fails. None with no event."""
    if not model.events:
        return None
    event, numbers = model.events[0], corrected.peaks.numbers
    peaks, limit = corrected.peaks.values[:, :, event.quantity], event.limit
    if corrected.error:
        limit = corrected.error.corrections[worst_step(peaks)][event.quantity].border(limit)
    fails = ~(peaks.max(axis=1) <= limit)
    weights = np.full(fails.sum(), 1 / len(numbers))
    return drawn(model, event, limit, numbers[fails], peaks[fails].max(axis=1), weights)


def drawn(
    model: Model, event: Event, limit: float, numbers: Array, peaks: Array, weights: Array
) -> Failing:
    """Independent draws from the study's own distribution, by their numbers."""
    error = float(np.sqrt(max(1 - weights.sum(), 0) / max(effective_count(weights), 1)))

    def normals(row: int) -> Array:
        return model.normals(int(numbers[row]))

    clusters = np.arange(len(numbers))
    return Failing(event, limit, weights, error, clusters, normals, "plain", peaks, numbers)


def failing_of(found: Weighted) -> Failing:
    """Those that were drawn towards a rare event."""
    samples, shares = found.samples, found.failing()
    model, chosen = samples.model, np.flatnonzero(shares)
    # A field that nothing uses may have been added or changed since the samples were stored.
    used = model.study.linked_to([name for group in model.study.groups for name in group])
    keys = {name: f"normals/{name}" for name in used}

    def normals(row: int) -> Array:
        one = samples.survey.within(range(chosen[row], chosen[row] + 1))
        batch = next(one.batches(keys.values(), row_bytes=4 * model.size))
        parts = [
            batch[keys[name]][0] if name in keys else np.ones(field.size)
            for name, field in model.inputs.joint.fields.items()
        ]
        return np.concatenate(parts, dtype=float)

    error, clusters = found.estimate()[1], chosen // found.together
    return Failing(found.event, found.aim, shares[chosen], error, clusters, normals, samples.name)


def worst_step(peaks: Array) -> int:
    """The load step at which the peaks, (samples, steps), are most often largest."""
    return int(np.bincount(np.nan_to_num(peaks, nan=-np.inf).argmax(axis=1)).argmax())
