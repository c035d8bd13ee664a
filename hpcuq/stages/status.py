"""`hpcuq status`: what is done, missing and failed, and what to run next."""

import json
from pathlib import Path

from hpcuq import ranges
from hpcuq.stages.context import Context
from hpcuq.stages.runs import PRIOR, Run, open_run
from hpcuq.stages.train import is_trained
from hpcuq.store.folder import checkpoint_of


def status(folder: Path | str, context: Context | None = None) -> bool:
    """Whether every sample is stored, and the surrogate is trained if the study has one."""
    run, context = open_run(folder), context or Context()
    return context.world.on_root(lambda: _status(run, context))


def _status(run: Run, context: Context) -> bool:
    say, name = context.console.say, run.main_set
    survey = run.survey(context, name)
    failures, _ = survey.accounts()
    say(
        f"{'Solved' if name == PRIOR else 'Drawn'}: {survey.count:,} of {run.study.samples:,} samples"
    )
    if survey.missing:
        say(f"Missing: {ranges.count(survey.missing):,} ({ranges.spell(survey.missing)})")
    if name == PRIOR:
        numbers = ranges.spell(ranges.merge(range(n, n + 1) for n in failures))
        say(f"Failed to converge: {len(failures):,}" + (f" ({numbers})" if failures else ""))
        for number in sorted(failures)[:3]:
            say(f"  Sample {number}: {failures[number]}")
        if run.study.solver and failures:
            spoilt = [
                c.path.name for c in survey.intact if not failures.keys().isdisjoint(c.numbers)
            ]
            say(
                f"  To try again, delete from {run.folder.samples(name).folder}: "
                f"{' '.join(spoilt[:20])}"
            )

    untrained = name == PRIOR and run.study.surrogate is not None and not is_trained(run)
    if untrained:
        begun = "partly trained" if checkpoint_of(run.surrogate_path).exists() else "not trained"
        say(f"Surrogate: {'damaged' if run.surrogate_path.exists() else begun}")
    elif name == PRIOR and run.study.surrogate:
        say("Surrogate: trained")

    if survey.missing:
        say(f"Next: {run.command('solve' if name == PRIOR else 'sample')}")
    elif untrained:
        say(f"Next: {run.command('train')}")
    elif not _is_reported(run):
        say(f"Next: {run.command('report')}")
    else:
        say(f"Complete: {run.folder.path / 'report.html'}")
    return not (survey.missing or untrained)


def _is_reported(run: Run) -> bool:
    try:
        summary = json.loads((run.folder.path / "summary.json").read_bytes())
    except (OSError, ValueError):
        return False
    current = summary.get("study") == run.fingerprint and not summary["partial"]
    return current and (run.folder.path / "report.html").exists()
