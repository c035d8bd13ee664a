"""The report's part on the surrogate, scored on samples that it never saw."""

import time
from typing import Any

import numpy as np

from hpcuq.arrays import Array
from hpcuq.report import Item, Picture, Section, charts
from hpcuq.report.maps import Map, maps
from hpcuq.report.views import View
from hpcuq.risk import MEASURES
from hpcuq.stages.context import Context, duration
from hpcuq.stages.report.findings import Findings
from hpcuq.stages.report.scores import score_items
from hpcuq.stages.runs import Run
from hpcuq.stages.train import examples, load_surrogate, settings_of, split
from hpcuq.store import Survey
from hpcuq.surrogate import Prediction, fit_ridge, team_of

_MOST_VALUES = 4_000_000  # test samples × points


def add_surrogate(
    run: Run, survey: Survey, view: View, context: Context, findings: Findings
) -> None:
    model, notes = load_surrogate(run)
    training, _, test = split(run)
    findings.summary["seconds"]["train"] = notes["seconds"]
    x, truth = examples(
        run, survey.within(test[: max(200, _MOST_VALUES // len(run.mesh.quadrature_points))])
    )
    fitted = examples(run, survey.within(training))
    if min(len(x), len(fitted[0])) < 2:
        findings.alerts.append("The surrogate is not scored, since too few samples are solved.")
        return
    baseline = fit_ridge(*fitted).predict(x)
    with team_of(context.world, together=False) as team:
        start = time.perf_counter()
        prediction = model.predict(x, team)
        cost = (time.perf_counter() - start) / len(x) * (context.world.threads if team.pool else 1)

    labels = {name: MEASURES[name].label for name in settings_of(run).outputs or []}
    first = next(iter(labels.values()))
    items: list[Item] = score_items(model, notes, labels, truth, prediction, baseline, findings)
    items[2:2] = [_payoff(findings, notes, cost), _example(view, truth, prediction, first)]
    items.append(_local_densities(run, truth, prediction, first))
    findings.sections.append(Section("Surrogate", items))


def _payoff(findings: Findings, notes: dict[str, Any], predict: float) -> str:
    """The surrogate is worth the plain solves that would have given the same intervals."""
    summary = findings.summary
    seconds, samples = summary["seconds"], summary["samples"]
    solve = (seconds["sample"] + seconds["solve"]) / samples
    spent = notes["seconds"] * notes["cores"] + seconds.get("predict", 0) + seconds.get("rare", 0)
    saved = max(findings.equivalent_samples - samples, 0) * solve
    summary["surrogate"] |= {
        "paid": bool(saved > spent),
        "seconds_spent": spent,
        "seconds_saved": saved,
    }
    verdict = (
        "The surrogate paid for its training"
        if saved > spent
        else "The surrogate did not pay for its training"
    )
    findings.headlines.append(f"{verdict}.")
    return (
        f"{verdict}. It took {duration(spent)} of core time, with all that it was used for, and plain "
        f"solves would need {duration(saved)} more to give the same intervals. One solve takes "
        f"{duration(solve)} and one prediction {duration(predict)}. A surrogate pays for rare events, "
        "on large meshes, on a GPU, and with a slow solver."
    )


def _example(view: View, truth: Array, prediction: Prediction, label: str) -> Picture:
    exact, mean = truth[0, :, 0], prediction.mean[0, :, 0]
    items = [
        Map("solver", exact, scale="stress"),
        Map("surrogate", mean, scale="stress"),
        Map("error", mean - exact, "RdBu_r"),
        Map("predicted std", prediction.std[0, :, 0], "cividis"),
    ]
    return Picture.of(
        maps(view, items, 4), f"{label} in the first test sample, averaged {view.note}."
    )


def _local_densities(run: Run, truth: Array, prediction: Prediction, label: str) -> Picture:
    by_spread = np.argsort(truth[..., 0].std(axis=0))
    groups = {
        "at ({:.3g}, {:.3g}, {:.3g})".format(*run.mesh.quadrature_points[p]): {
            "solver": truth[:, p, 0],
            "surrogate": prediction.mean[:, p, 0],
        }
        for p in by_spread[[0, len(by_spread) // 2, -1]]
    }
    caption = "Densities at the points of least, median and greatest spread."
    return Picture.of(charts.densities(groups, label), caption)
