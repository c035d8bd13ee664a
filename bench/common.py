"""Timing and tables."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from hpcuq.fem import instruction_set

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


def run_together(*commands: Sequence[object]) -> tuple[float, float]:
    """Wall seconds until all have ended, and the largest peak memory of one of them, in MB."""
    start = time.perf_counter()
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    running = [subprocess.Popen(list(map(str, command)), **quiet) for command in commands]
    ended = [os.wait4(process.pid, 0) for process in running]
    if any(status for _, status, _ in ended):
        raise RuntimeError(f"one of these failed: {commands}")
    return time.perf_counter() - start, max(usage.ru_maxrss for *_, usage in ended) / 1024
