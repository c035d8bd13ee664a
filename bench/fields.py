"""One 2048×2048 Gaussian field on one core, at a covariance error of 1e-4, beside three peers.

Each library runs in a process of its own, and keeps whatever it can between fields.
"""

import math
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.fft import next_fast_len

from bench.common import median_seconds, table, timed
from hpcuq import fields
from hpcuq.arrays import Array

N, SIZE, ERROR = 2048, 25.05, 1e-4
STEP = SIZE / (N - 1)
GRID = fields.Grid([N, N], [SIZE, SIZE])
CASES = {"smooth": fields.SquaredExponential(8.35), "rough": fields.Exponential(0.5)}
Draw = Callable[[int], Array]


def hpcuq(case: str) -> Draw:
    return fields.gaussian(CASES[case], GRID, tolerance=ERROR).draw


def gaussianfft(case: str) -> Draw:
    """With the least padding that meets the error. Its range is where the exponent is 3."""
    import gaussianfft as peer

    model, length = CASES[case], CASES[case].length
    variogram = peer.variogram(
        *(("gaussian", length * 3**0.5) if case == "smooth" else ("exponential", 3 * length))
    )
    pad = (
        next_fast_len(min(N + math.ceil(model.reach(ERROR) * length / STEP), 2 * N), real=True) - N
    )
    return lambda _: peer.advanced.simulate(
        variogram, N, STEP, N, STEP, padx=pad, pady=pad
    ).reshape(N, N)


def parafields(case: str) -> Draw:
    """With its smallest embedding, and in single precision like hpcuq."""
    sys.modules["mpi4py"] = None  # its wheel is serial, and fails if it finds mpi4py
    import parafields as peer

    field = peer.generate_field(
        cells=(N, N),
        extensions=(N * STEP, N * STEP),
        covariance="gaussian" if case == "smooth" else "exponential",
        corrLength=CASES[case].length,
        approximate=True,
        dtype=np.float32,
    )

    def draw(seed: int) -> Array:
        field.generate(seed=seed + 1)
        return field.evaluate()

    return draw


def gstools(case: str) -> Draw:
    """With its default 1,000 modes, on 1/64 of the grid. Its time is proportional to the points."""
    import gstools as peer

    model = peer.Gaussian if case == "smooth" else peer.Exponential
    field = peer.SRF(model(dim=2, len_scale=CASES[case].length, rescale=1))
    field.structured([GRID.ticks[0][:2]] * 2, seed=1)
    return lambda _: field.structured([GRID.ticks[0][: N // 8]] * 2)


def measure(library: Callable[[str], Draw], case: str) -> tuple[float, float, float, float]:
    """Set-up and first field, one field, peak MB, and half the mean square step between neighbours."""
    setup, draw = timed(library, case)
    first, _ = timed(draw, 0)
    repeats = 40 if library is hpcuq else 4
    seconds, steps = 0.0, []
    for seed in range(repeats):
        time, values = timed(draw, seed)
        seconds += time * N * N / values.size / repeats
        steps.append(np.mean(np.diff(values[::16].astype(float), axis=1) ** 2) / 2)
        del values
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return setup + first, seconds, peak, float(np.mean(steps))


def floors() -> None:
    import pyfftw

    rough, smooth = (fields.gaussian(CASES[case], GRID) for case in ("rough", "smooth"))
    rows, columns = rough.periods
    source = pyfftw.empty_aligned((rows, columns // 2 + 1), np.complex64)
    plan = pyfftw.FFTW(
        source, pyfftw.empty_aligned((rows, columns), np.float32), (0, 1), "FFTW_BACKWARD"
    )
    source[:] = 0
    uniform = fields.RandomField(smooth, fields.Uniform(construction="gamma-ratio"))
    tasks = {
        "rough field": rough.draw,
        f"FFTW alone, timed plan, {rows}×{columns}": lambda _: plan.execute(),
        "smooth field": smooth.draw,
        "filling the array": lambda _: np.full((N, N), 1, np.float32),
        "the thesis's uniform field": uniform.draw,
    }
    lines = []
    for name, task in tasks.items():
        one, gain = median_seconds(task, range(30)), ""
        if name.endswith("field"):
            gain = f"{_on_threads(task, 1) / _on_threads(task, 2):.1f}×"
        lines.append((name, f"{1e3 * one:.3g}", gain))
    table(("hpcuq", "ms", "Gain from a second thread"), lines)


def _on_threads(task: Draw, threads: int) -> float:
    with ThreadPoolExecutor(threads) as pool:
        return min(
            timed(lambda: list(pool.map(lambda seed: task(seed).shape, range(40))))[0]
            for _ in range(3)
        )


def main() -> None:
    libraries, rows = (hpcuq, parafields, gaussianfft, gstools), []
    for case, model in CASES.items():
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            results = list(pool.map(partial(measure, case=case), libraries))
        exact = 1 - model.profile(np.array(STEP / model.length))
        for library, (setup, seconds, peak, step) in zip(libraries, results, strict=True):
            ratio = f"{seconds / results[0][1]:,.0f}×"
            numbers = (
                f"{1e3 * seconds:,.1f}",
                ratio,
                f"{setup:.2g}",
                f"{peak:.0f}",
                f"{step / exact:.2f}" if case == "rough" else "",
            )
            rows.append((case, library.__name__, *numbers))
    table(
        ("Case", "Library", "ms a field", "Ratio", "Set-up, s", "Peak MB", "Variogram / exact"),
        rows,
    )
    floors()


if __name__ == "__main__":
    main()
