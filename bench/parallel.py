"""Parallel efficiency on two cores, against two independent one-core runs at the same time.

That baseline shares the caches, the memory and the disk as a parallel run does.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.common import HPCUQ, run_together, slab_study, table

SAMPLES = 20_000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        whole, half = (slab_study(Path(scratch), n) for n in (SAMPLES, SAMPLES // 2))
        mpirun = Path(sys.executable).with_name("mpirun")
        ways = {
            "two independent runs": [
                [*HPCUQ, "solve", half, "--out", out / name, "--threads", 1] for name in "ab"
            ],
            "two threads": [[*HPCUQ, "solve", whole, "--out", out, "--threads", 2]],
            "two MPI ranks": [
                [mpirun, "-n", 2, *HPCUQ, "solve", whole, "--out", out, "--threads", 1]
            ],
        }
        seconds = np.zeros((5, len(ways)))
        for repeat, way in np.ndindex(seconds.shape):
            seconds[repeat, way] = run_together(*list(ways.values())[way])[0]
            shutil.rmtree(out)
    times = np.median(seconds, axis=0)
    rows = [(way, f"{s:.1f}", f"{times[0] / s:.0%}") for way, s in zip(ways, times, strict=True)]
    table((f"{SAMPLES:,} samples", "Wall seconds", "Efficiency"), rows)


if __name__ == "__main__":
    main()
