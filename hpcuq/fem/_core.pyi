from collections.abc import Sequence

from hpcuq.arrays import Array

_Law = tuple[str, list[float | Array], Array]

instruction_set: str
width: int
max_azimuths: int
history_size: int

def instruction_sets() -> list[str]: ...
def evaluate_law(law: _Law, deformation: Array, /) -> tuple[Array, Array, Array]: ...

class Model:
    def __init__(
        self,
        points: Array,
        cells: Array,
        slots: Array,
        blocks: Sequence[tuple[Array, Array, Array]],
        surfaces: Sequence[tuple[Array, Array, Array]],
        fixed: Array,
        /,
    ) -> None: ...
    def diffusion(
        self, parameters: list[float | Array], shape: Array, state: Array, slots: int, /
    ) -> tuple[Array, float, Array]: ...
    def small_strain(
        self, parameters: list[float | Array], history: Array, state: Array, slots: int, /
    ) -> tuple[Array, float, Array, Array, Array]: ...

class Factor:
    def __init__(
        self, start: Array, row: Array, value: Array, diagonal: Array, order: Array, /
    ) -> None: ...

class Preconditioner:
    def __init__(
        self, factor: Factor, dilation: Array, compliance: Array, volume: Array, /
    ) -> None: ...
    def correct(self, model: Model, residual: Array, /) -> Array: ...

class Problem:
    def __init__(
        self,
        model: Model,
        laws: Sequence[_Law],
        pressures: Sequence[float],
        dead_load: Array | None,
        /,
    ) -> None: ...
    def linearise(self, state: Array, slots: int, /) -> tuple[Array, Array, Array, Array]: ...
    def residual(self, state: Array, /) -> Array: ...

def iterate(
    starts: Sequence[tuple[Problem, Array]],
    preconditioner: Preconditioner,
    tolerance: float,
    length: float,
    /,
) -> list[tuple[Array, tuple[Array, ...] | None, int, float]]: ...
