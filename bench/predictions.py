"""Time and memory of pushing fresh fields through a one-particle surrogate, on two MPI ranks."""

import sys
import tempfile
from pathlib import Path

from bench.common import HPCUQ, run_together, slab_study, table


def main() -> None:
    rows, launcher = [], [Path(sys.executable).with_name("mpirun"), "-n", 2]
    with tempfile.TemporaryDirectory() as scratch:
        for count in (0, 100_000, 1_000_000):  # the first only solves and trains
            settings = f"[surrogate]\nparticles = 1\nepochs = 5\npredict = {count}"
            study = slab_study(Path(scratch), 2000, settings)
            seconds, peak = run_together(
                [*launcher, *HPCUQ, "run", study, "--out", Path(scratch, "out")]
            )
            rows.append((f"{count:,}", f"{seconds:.0f}", f"{peak:.0f}"))
    table(("Predictions in all", "Seconds, with the report", "Peak MB of a rank"), rows[1:])


if __name__ == "__main__":
    main()
