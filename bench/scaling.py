"""Strong and weak scaling of whole `hpcuq solve` commands, start-up included."""

import argparse
import shlex
import shutil
import tempfile
from pathlib import Path

from bench.common import HPCUQ, run_together, slab_study, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, help="the most ranks")
    parser.add_argument("--samples", type=int, default=10_000, help="on one rank")
    parser.add_argument("--launcher", default="mpirun -n", help="the rank count is appended")
    parser.add_argument("--scratch", help="a folder that all ranks see")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:

        def seconds(ranks: int, samples: int) -> float:
            study = slab_study(Path(scratch), samples, '[output]\nkeep = ["zz"]')
            command = [*HPCUQ, "solve", study, "--out", Path(scratch, "out"), "--threads", 1]
            wall, _ = run_together([*shlex.split(options.launcher), ranks, *command])
            shutil.rmtree(Path(scratch, "out"))
            return wall

        one, rows = seconds(1, options.samples), []
        for ranks in sorted({options.ranks, *(2**k for k in range(1, options.ranks.bit_length()))}):
            strong, weak = seconds(ranks, options.samples), seconds(ranks, ranks * options.samples)
            rows.append(
                (
                    ranks,
                    f"{strong:.1f}",
                    f"{one / strong / ranks:.0%}",
                    f"{weak:.1f}",
                    f"{one / weak:.0%}",
                )
            )
    header = ("Ranks", "Strong: seconds", "Efficiency", "Weak: seconds", "Efficiency")
    table(header, [(1, f"{one:.1f}", "", f"{one:.1f}", ""), *rows])


if __name__ == "__main__":
    main()
