"""From a sample's number to what is stored of it."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from hpcuq import fem
from hpcuq.arrays import Array
from hpcuq.fields import generator
from hpcuq.risk import MEASURES
from hpcuq.store import Sample
from hpcuq.study import StudyFile

_BATCH_POINTS = 16_000  # quadrature points that are solved in one call


class Simulation:
    """May be called from several threads.

    Small samples spend much of their time in Python, and threads that trade the interpreter back
    and forth lose a fifth of theirs. So small samples go in batches, and the threads take turns at
    all of a batch but its kernels.
    """

    def __init__(self, file: StudyFile, solving: bool) -> None:
        self.study, self.fields = file.study, file.fields()
        self.solver = file.solver() if solving else None
        points = len(file.mesh.quadrature_points) if file.mesh and solving else _BATCH_POINTS
        largest = max([points, *(field.size for field in self.fields.values())])
        self.batch = min(32, max(1, _BATCH_POINTS // largest))
        self._turn = threading.Lock() if self.batch >= 4 else None

    def __call__(self, numbers: Sequence[int]) -> list[Sample]:
        with self._taking_turns():
            start = time.perf_counter()
            drawn = [self.draw(number) for number in numbers]
            return self._stored(drawn, time.perf_counter() - start)

    def draw(self, number: int) -> dict[str, Array]:
        """Rounded, so that the stored fields are exactly those that were solved."""
        seed = self.study.seed
        values = {name: f.draw(generator(seed, name, number)) for name, f in self.fields.items()}
        return {name: value.astype(np.float32, copy=False) for name, value in values.items()}

    def _stored(self, drawn: Sequence[Mapping[str, Array]], drawing: float) -> list[Sample]:
        inputs = [{f"fields/{name}": value for name, value in values.items()} for values in drawn]
        seconds, start = {"sample": drawing / len(drawn)}, time.perf_counter()
        if self.solver is None:
            return [Sample(arrays, None, seconds) for arrays in inputs]
        solutions = self.solver.solve_many(drawn, self._giving_way)
        outputs = [
            {f"outputs/{name}": _output(s, name) for name in self.study.kept} for s in solutions
        ]
        seconds["solve"] = (time.perf_counter() - start) / len(drawn)
        return [
            Sample(a | b, s.failure, seconds)
            for a, b, s in zip(inputs, outputs, solutions, strict=True)
        ]

    def _taking_turns(self) -> AbstractContextManager[Any]:
        return self._turn or nullcontext()

    @contextmanager
    def _giving_way(self) -> Iterator[None]:
        if self._turn:
            self._turn.release()
        try:
            yield
        finally:
            if self._turn:
                self._turn.acquire()


def _output(solution: fem.Solution, name: str) -> Array:
    measure = MEASURES.get(name)
    stored = getattr(solution, measure.tensor if measure else name).astype(np.float32)
    return np.array(measure.of(stored), dtype=np.float32) if measure else stored
