"""Timing and tables."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from statistics import median
from typing import Any

from hpcuq.fem import instruction_set
from hpcuq.fem.parameters import Values
from hpcuq.fields import generator
from hpcuq.study import StudyFile, load

EXAMPLES = Path(__file__).parent.parent / "examples"
HPCUQ = (sys.executable, "-m", "hpcuq")


def timed(action: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - start, result


def median_seconds(action: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    return median(timed(action, item)[0] for item in inputs)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, as docs/performance.md shows it."""
    print(f"\n{platform.machine()}, {instruction_set} kernels\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def slab_study(folder: Path, samples: int, extra: str = "") -> Path:
    """The aortic-wall study with no surrogate."""
    text = (EXAMPLES / "aortic-wall.toml").read_text().partition("[surrogate]")[0]
    path = folder / f"slab-{samples}.toml"
    path.write_text(text.replace("samples = 10000", f"samples = {samples}") + extra)
    return path


def tube_study(around: int, along: int) -> StudyFile:
    """The aorta-tube demo on another mesh. It has 12 · around · (along + 1) unknowns."""
    text = (resources.files("hpcuq.demos") / "aorta-tube.toml").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tube.toml")
        path.write_text(
            text.replace("around = 32", f"around = {around}").replace(
                "along = 20", f"along = {along}"
            )
        )
        return load(path)


def draw(file: StudyFile, count: int) -> list[Values]:
    fields = file.fields()
    return [
        {name: f.draw(generator(1, name, n)) for name, f in fields.items()} for n in range(count)
    ]


def run_together(*commands: Sequence[object]) -> tuple[float, float]:
    """Wall seconds until all have ended, and the largest peak memory of one of them, in MB."""
    start = time.perf_counter()
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    running = [subprocess.Popen(list(map(str, command)), **quiet) for command in commands]
    ended = [os.wait4(process.pid, 0) for process in running]
    if any(status for _, status, _ in ended):
        raise RuntimeError(f"one of these failed: {commands}")
    return time.perf_counter() - start, max(usage.ru_maxrss for *_, usage in ended) / 1024
