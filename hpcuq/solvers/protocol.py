"""What a solver is to the rest of hpcuq, and the built-in one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpcuq import fem
from hpcuq.arrays import Array
from hpcuq.risk import MEASURES

Inputs = Mapping[str, Array]
Waiting = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True, eq=False)
class Result:
    outputs: Mapping[str, Array]  # (load steps, ...), in single precision; NaN where it failed
    failure: str | None


class Solver(Protocol):
    def __call__(self, samples: Mapping[str, Inputs], waiting: Waiting) -> list[Result]:
        """Solve the samples, which are keyed by a label. `waiting` wraps long calls into C++."""

    def close(self) -> None:
        """Stop whatever is still running."""


def kept_output(name: str, tensor_of: Callable[[str], Array]) -> Array:
    """A measure is taken from the rounded tensor, so it is the same whichever of them is kept."""
    measure = MEASURES.get(name)
    stored = tensor_of(measure.tensor if measure else name).astype(np.float32)
    return np.array(measure.of(stored), dtype=np.float32) if measure else stored


@dataclass(frozen=True)
class BuiltIn:
    solver: fem.Solver
    kept: Sequence[str]

    def __call__(self, samples: Mapping[str, Inputs], waiting: Waiting) -> list[Result]:
        return [
            Result(
                {name: kept_output(name, solution.__getattribute__) for name in self.kept},
                solution.failure,
            )
            for solution in self.solver.solve_many(list(samples.values()), waiting)
        ]

    def close(self) -> None:
        pass
