"""Runs the trials of a sensitivity over all threads and ranks, stores them, and keeps their accounts."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hpcuq.analyses import additive, memory
from hpcuq.analyses.swaps import Swaps, Trial
from hpcuq.arrays import Array
from hpcuq.memory import memory_here
from hpcuq.model import RATIO, STRESS
from hpcuq.parallel import Workers
from hpcuq.runs import Run, Samples
from hpcuq.runs.fill import Work, fill, missing
from hpcuq.store import Sample
from hpcuq.store.folder import fingerprint

FORMAT = 2
FEWEST = 20  # plain samples that converged, pairs, and failing samples


def fitted_count(samples: int) -> int:
    return min(samples // 2, additive.FITTED)


@dataclass(eq=False)
class Trials:
    run: Run
    samples: Samples
    peaks: Array  # (samples, steps, 2)
    workers: Workers
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    solves: Array = field(default_factory=lambda: np.zeros(2, int))  # all, and those that failed
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self.quantity = RATIO if self.run.study.failure.strengths() else STRESS
        self.fitted = fitted_count(len(self.peaks))

    @cached_property
    def swaps(self) -> Swaps:
        """All ranks ask for it at once, and only if there is work to do."""
        model, world = self.run.model, self.workers.world
        memory.require(memory.sensitivity(model, model.size, world.threads), memory_here())
        model.prepare()
        peaks, seen = self.peaks[: self.fitted], self.samples.within(range(self.fitted))
        fitted = world.on_root(lambda: additive.fit(seen, peaks, self.quantity))
        return Swaps(self.samples, self.fitted, self.quantity, fitted)

    def rows(
        self,
        kind: str,
        count: int,
        label: str,
        prepare: Callable[[], Callable[[int], Trial]],
        more: Mapping[str, Any] | None = None,
    ) -> dict[str, Array]:
        """The arrays of so many rows, of which those that are not stored yet are computed."""
        study, wanted = self.run.study, [range(count)]
        key = {"format": FORMAT, "samples": len(self.peaks), "all": study.recipe(study.fields)}
        name = f"sensitivity-{kind}-{fingerprint({**key, **self.run.judged_by, **(more or {})})}"
        stored = self.run.folder.samples(name)
        if todo := missing(stored, wanted, self.workers):
            trial = prepare()

            def compute(numbers: range) -> list[Sample]:
                start, rows = time.perf_counter(), self.swaps.rows(map(trial, numbers))
                seconds = {"sensitivity": (time.perf_counter() - start) / len(rows)}
                return [
                    Sample({f"outputs/{k}": a for k, a in arrays.items() if a.size}, why, seconds)
                    for arrays, why in rows
                ]

            batch = 1 if kind == "blocks" else max(1, self.run.model.batch // 2)
            work = Work(label, compute, batch, memory.SENSITIVITY_ROWS, {"format": FORMAT})
            fill(stored, todo, count, work, self.workers)
        survey = self.workers.world.on_root(lambda: stored.survey(wanted))
        keys, (failures, seconds) = list(survey.shapes()), survey.accounts()
        batches = list(survey.batches(keys))
        found = {k.removeprefix("outputs/"): np.concatenate([b[k] for b in batches]) for k in keys}
        self.failures += [failures[number] for number in sorted(failures)]
        self.solves += found["solves"].sum(axis=0)
        self.seconds += seconds["sensitivity"]
        return found
