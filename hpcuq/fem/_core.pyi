from collections.abc import Callable, Sequence
from typing import Any

from hpcuq.arrays import Array

instruction_set: str
width: int
lanes: int
soft_modes: int
elements: tuple[str, ...]
laws: tuple[str, ...]
terms: tuple[str, ...]
max_azimuths: int
operations: tuple[str, ...]

def instruction_sets() -> list[str]: ...
def evaluate_law(arguments: dict[str, Any], /) -> None: ...
def conjugate(
    past: Sequence[tuple[Array, Array]], weights: Array, at: tuple[Array, Array]
) -> Array: ...

class Derivative:
    volumes: Array
    worth: Array
    def __init__(
        self,
        terms: Sequence[tuple[str, dict[str, Any], Sequence[dict[str, Any]]]],
        state: Array,
        names: int,
        points: int,
        /,
    ) -> None: ...
    def forward(self, rows: int, arrays: dict[str, Array], /) -> None: ...
    def backward(self, rows: int, arrays: dict[str, Array], /) -> None: ...

_Transfer = tuple[Array, Array, Array, Array]

class Layout:
    def __init__(
        self,
        components: int,
        size: int,
        moving: int,
        start: Array,
        neighbours: Array,
        fixed: Array,
        /,
    ) -> None: ...

class Tangent:
    def pack(
        self, spans: Array, row: Array, value: Array, diagonal: Array, order: Array, /
    ) -> None: ...
    def solve_by(self, in_place: Callable[[Array], None], /) -> None: ...
    def move_supports(
        self, state: Array, prescribed: Array, residual: Array | None, /
    ) -> Array: ...
    def keep_softest(self, modes: Array, /) -> None: ...
    def correct(self, residual: Array, transfer: _Transfer | None = None) -> Array: ...

class Problem:
    def __init__(
        self, layout: Layout, terms: Sequence[tuple[str, dict[str, Any]]], has_outputs: bool, /
    ) -> None: ...
    def blocks(self, state: Array, /) -> Array: ...
    def linearise(self, state: Array, /) -> tuple[Array, Array, Tangent]: ...
    def write_outputs(self, state: Array, /) -> bool: ...
    def residual(self, state: Array, term: int | None = None) -> Array: ...

def iterate(
    starts: Sequence[tuple[Problem, Array, Array, _Transfer | None]],
    tangent: Tangent,
    tolerance: float,
    accuracy: float,
    length: float,
    downhill: bool,
    rough: bool,
    feels: bool,
    /,
) -> list[tuple[Array, Array | None, int, float, float]]: ...
