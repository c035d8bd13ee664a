"""Peak memory of solving, reporting and exporting, as the samples grow tenfold."""

import shutil
import tempfile
from pathlib import Path

from bench.common import HPCUQ, run_together, slab_study, table


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        for samples in (10_000, 100_000):
            commands = (
                ["solve", slab_study(Path(scratch), samples), "--out", out],
                ["report", out],
                ["export", out, out / "all.h5"],
            )
            costs = [run_together([*HPCUQ, *command, "--threads", 2]) for command in commands]
            sizes = [path.stat().st_size for path in (out / "samples/prior").iterdir()]
            cells = [f"{peak:.0f} MB, {seconds:.0f} s" for seconds, peak in costs]
            rows.append((f"{samples:,}", *cells, len(sizes), f"{sum(sizes) / 1e9:.2f} GB"))
            shutil.rmtree(out)
    table(("Samples", "solve", "report", "export", "Chunks", "Stored"), rows)


if __name__ == "__main__":
    main()
