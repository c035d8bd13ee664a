"""A surrogate's accuracy and coverage on test samples, for a run or for a user's own arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcuq.arrays import Array
from hpcuq.report import Item, Picture, Table, charts
from hpcuq.stages.report.findings import Findings
from hpcuq.surrogate import Calibration, Prediction, Surrogate, r_squared
from hpcuq.surrogate.scoring import LEVELS, coverage


def score_items(
    model: Surrogate,
    notes: Mapping[str, Any],
    labels: Mapping[str, str],
    truth: Array,
    prediction: Prediction,
    baseline: Array,
    findings: Findings,
) -> list[Item]:
    """`labels` maps each output's name to how it is shown, and `baseline` is the ridge's prediction."""

    def by_output(values: Array) -> dict[str, float | None]:
        return {n: None if np.isnan(v) else float(v) for n, v in zip(labels, values, strict=True)}

    def by_level(values: Array) -> dict[str, float]:
        return dict(zip(map(str, LEVELS), values.tolist(), strict=True))

    r2, linear = r_squared(truth, prediction.mean), r_squared(truth, baseline)
    before, after = (
        coverage(c, truth, prediction) for c in (Calibration.none(len(labels)), model.calibration)
    )
    counts = {
        "train": notes["trained_on"],
        "calibrate": model.calibration.fields,
        "test": len(truth),
    }
    findings.summary["surrogate"] = {
        "network": model.network,
        "r2": by_output(r2),
        "r2_baseline": by_output(linear),
        "coverage": by_level(after[0]),
        "coverage_of_maxima": by_level(after[1]),
        "coverage_uncalibrated": by_level(before[0]),
        "epochs": notes["epochs"],
        **counts,
    }
    shown = list(labels.values())[:12]
    rows = [(label, f"{a:.4f}", f"{b:.4f}") for label, a, b in zip(shown, r2, linear, strict=False)]
    findings.headlines.append(
        "Surrogate, held-out R²: " + ", ".join(f"{n} {a} (linear {b})" for n, a, b in rows)
    )
    if lost := [label for label, a, b in zip(labels.values(), r2, linear, strict=True) if a < b]:
        findings.alerts.append(f"The network loses to a linear fit for {', '.join(lost[:12])}.")

    pairs = {label: (truth[..., i], prediction.mean[..., i]) for i, label in enumerate(shown[:7])}
    pairs[f"largest {shown[0]} in a sample"] = truth[..., 0].max(1), prediction.mean[..., 0].max(1)
    curves = {
        title: {"calibrated": after[i], "as trained": before[i]}
        for i, title in enumerate(("at each point", "a field's maximum"))
    }
    return [
        f"{len(model.particles)} '{model.network}' networks, trained by SVGD "
        f"on {counts['train']:,} samples for {notes['epochs']} epochs, "
        f"calibrated on {counts['calibrate']:,} others, and scored on "
        f"{counts['test']:,} more.",
        Table(("Output", "Held-out R²", "That of ridge regression"), rows),
        Picture.of(charts.parity(pairs), "Predictions against true values on the test samples."),
        Picture.of(
            charts.reliability(LEVELS, curves),
            "The reliability diagram, before and after calibration.",
        ),
    ]
