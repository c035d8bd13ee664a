"""The report's part on the surrogate, scored on samples that it never saw."""

import time

import numpy as np

from hpcuq.arrays import Array
from hpcuq.report import Item, Picture, Section, Table, charts
from hpcuq.report.maps import Map, maps
from hpcuq.report.views import View
from hpcuq.risk import MEASURES
from hpcuq.stages.context import Context, duration
from hpcuq.stages.report.findings import Findings
from hpcuq.stages.runs import Run
from hpcuq.stages.train import examples, load_surrogate, settings_of, split
from hpcuq.store import Survey
from hpcuq.surrogate import Prediction, team_of
from hpcuq.surrogate.scoring import LEVELS, coverage, r_squared

_MOST_VALUES = 4_000_000  # test samples × points


def add_surrogate(
    run: Run, survey: Survey, view: View, context: Context, findings: Findings
) -> None:
    model, notes = load_surrogate(run)
    table, seconds = settings_of(run), findings.summary["seconds"]
    seconds["train"] = notes["seconds"]
    test = split(run)[2][: max(200, _MOST_VALUES // len(run.mesh.quadrature_points))]
    x, truth = examples(run, survey.within(test))
    if len(x) < 2:
        findings.alerts.append("The surrogate is not scored: fewer than 2 test samples are solved.")
        return
    with team_of(context.world, together=False) as team:
        start = time.perf_counter()
        prediction = model.predict(x, team)
        cost = (time.perf_counter() - start) / len(x) * (context.world.threads if team.pool else 1)

    names = table.outputs or []
    labels = [MEASURES[name].label for name in names]
    r2 = r_squared(truth, prediction.mean)
    before, after = coverage(model, truth, prediction)
    findings.summary["surrogate"] = {
        "network": table.network,
        "r2": {n: None if np.isnan(r) else float(r) for n, r in zip(names, r2, strict=True)},
        "coverage": dict(zip(map(str, LEVELS), after.tolist(), strict=True)),
        "coverage_uncalibrated": dict(zip(map(str, LEVELS), before.tolist(), strict=True)),
        "train": notes["trained_on"],
        "calibrate": model.calibrated_on,
        "test": len(x),
    }
    scores = [(label, f"{r:.4f}") for label, r in zip(labels, r2, strict=True)]
    findings.headlines.append("Surrogate, held-out R²: " + ", ".join(map(" ".join, scores)))

    pairs = {n: (truth[..., i], prediction.mean[..., i]) for i, n in enumerate(labels)}
    pairs[f"largest {labels[0]} in a sample"] = truth[..., 0].max(1), prediction.mean[..., 0].max(1)
    curves = (
        {"calibrated": after, "as trained": before}
        if model.calibrated_on
        else {"as trained": before}
    )
    items: list[Item] = [
        f"{table.particles} '{table.network}' networks, trained by SVGD on {notes['trained_on']:,} "
        f"samples, calibrated on {model.calibrated_on:,} others, and scored here on {len(x):,} more. "
        "The probabilities above come from finite elements alone.",
        Table(("Output", "Held-out R²"), scores),
        _payoff(seconds["solve"] / survey.count, cost, notes["seconds"], split(run)[1].stop),
        _example(view, truth, prediction, labels[0]),
        Picture.of(charts.parity(pairs), "Surrogate against finite elements on the test samples."),
        _local_densities(run, truth, prediction, labels[0]),
        Picture.of(
            charts.reliability(LEVELS, {"at each point": curves}), "The reliability diagram."
        ),
    ]
    findings.sections.append(Section("Surrogate", items))


def _payoff(solve: float, predict: float, training: float, examples: int) -> str:
    costs = f"One solve takes {duration(solve)} and one prediction {duration(predict)}"
    if predict >= solve:
        return (
            f"{costs}, so the surrogate does not pay here. It would on a larger mesh, on a GPU, or "
            "with a slower solver."
        )
    even = (training + examples * solve) / (solve - predict)
    return (
        f"{costs}. Counting its solves and training, the surrogate pays after {even:,.0f} samples."
    )


def _example(view: View, truth: Array, prediction: Prediction, label: str) -> Picture:
    exact, mean = truth[0, :, 0], prediction.mean[0, :, 0]
    items = [
        Map("finite elements", exact, scale="stress"),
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
            "finite elements": truth[:, p, 0],
            "surrogate": prediction.mean[:, p, 0],
        }
        for p in by_spread[[0, len(by_spread) // 2, -1]]
    }
    caption = "Densities at the points of least, median and greatest spread."
    return Picture.of(charts.densities(groups, label), caption)
