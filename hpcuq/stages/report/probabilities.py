"""Picks each event's headline probability, and shows the other estimates beside it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hpcuq.report import Table
from hpcuq.risk import Estimate, Tally
from hpcuq.risk.probability import sharpest
from hpcuq.stages.report.findings import Findings
from hpcuq.stages.runs import Run


def probabilities(
    run: Run, tally: Tally, column: int, events: Sequence[str], findings: Findings
) -> tuple[Table, list[dict[str, Any]]]:
    """The table for the page, and an entry of the summary for each of the tally's limits."""
    rows, entries = [], []
    for event, limit, plain in zip(
        events, tally.limits, tally.estimates(findings.independent), strict=True
    ):
        others = findings.sharper.get((column, limit), [])
        best = sharpest(plain, others)
        rest = [e for e in (plain, *others) if e is not best]
        entries.append(asdict(best) | ({"others": list(map(asdict, rest))} if rest else {}))
        rows += [(event, *cells(best)), *(("for comparison", *cells(e)) for e in rest)]
        line = "P({}): {}, 95 % interval {} ({})".format(event, *cells(best))
        findings.headlines.append(f"After, over all load steps, {line}" if run.posterior else line)
        if best is not plain and best.method != "upper-bound":
            p, (low, high) = best.probability, best.interval
            findings.equivalent_samples = max(
                findings.equivalent_samples, p * (1 - p) * (3.92 / (high - low)) ** 2
            )
        if (error := findings.rare_errors.get((column, limit))) is not None:
            _check_rare(run, event, error, plain, others, findings)
            entries[-1]["relative_error"] = error if best.method == "subset-sampling" else None
    return Table(("Event", "Probability", "95 % interval", "Method"), rows), entries


def cells(estimate: Estimate) -> tuple[str, str, str]:
    (low, high), bound = estimate.interval, "below " if estimate.method == "upper-bound" else ""
    return f"{bound}{estimate.probability:.3g}", f"{low:.3g} to {high:.3g}", estimate.method


def _check_rare(
    run: Run,
    event: str,
    error: float,
    plain: Estimate,
    others: Sequence[Estimate],
    findings: Findings,
) -> None:
    assert run.study.failure.rare is not None
    if error > run.study.failure.rare.error:
        reached = (
            "no failure was seen" if error == float("inf") else f"the error is {100 * error:.0f} %"
        )
        findings.alerts.append(f"For {event}, the budget of solves ran out, and {reached}.")
    if any(e.interval[1] < plain.interval[0] for e in others):
        findings.alerts.append(
            f"For {event}, plain sampling found failures that the surrogate misses."
        )
