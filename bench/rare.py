"""A probability near 1e-4 on the aortic-wall study: steered by the surrogate, and by plain sampling."""

import json
import tempfile
from pathlib import Path

from bench.common import HPCUQ, run_together, slab_study, table

PLAIN = 300_000
KEEP = '[output]\nkeep = ["zz"]\n'
STEERED = """\
rare = { error = 0.1 }
[surrogate]
train = 2000
calibrate = 300
predict = 0
particles = 2
epochs = 15
"""


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, samples, extra in (("steered", 2500, STEERED), ("plain", PLAIN, "")):
            study, out = slab_study(Path(scratch), samples, extra + KEEP), Path(scratch, name)
            study.write_text(study.read_text().replace("[105, 115]", "[118]"))
            seconds, _ = run_together([*HPCUQ, "run", study, "--out", out, "--threads", 1])
            summary = json.loads((out / "summary.json").read_text())
            (found,), solves = summary["failure"], samples + summary.get("rare_solves", 0)
            p, (low, high) = found["probability"], found["interval"]
            error = found.get("relative_error") or ((1 - p) / (p * samples)) ** 0.5
            gain = (1 - p) / (p * error**2) / solves
            numbers = (
                f"{p:.2e}",
                f"{low:.2e} to {high:.2e}",
                f"{error:.1%}",
                f"{solves:,}",
                f"{gain:.0f}×",
            )
            rows.append((found["method"], *numbers, f"{seconds:.0f}"))
    table(
        (
            "Method",
            "P(σzz > 118)",
            "95 % interval",
            "Relative error",
            "Solves",
            "Fewer than plain",
            "Seconds",
        ),
        rows,
    )


if __name__ == "__main__":
    main()
