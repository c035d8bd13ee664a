"""The report's part on which inputs matter."""

from collections.abc import Sequence

import numpy as np

from hpcuq.analyses.failure_sensitivity import OfFailure
from hpcuq.analyses.nudges import Parameter
from hpcuq.analyses.results import Results
from hpcuq.analyses.sensitivity import Sensitivity
from hpcuq.arrays import Array
from hpcuq.figures.labels import LENGTH
from hpcuq.figures.maps import Map, maps
from hpcuq.figures.shares import bars
from hpcuq.figures.views import View
from hpcuq.pages.draft import Draft
from hpcuq.pages.page import Item, Picture, Section, Table


def add_sensitivity(results: Results, found: Sensitivity, view: View | None, draft: Draft) -> None:
    draft.alerts += found.notes
    if not (found.variance and view and results.mesh):
        return
    failure, names = results.study.failure, [" + ".join(group) for group in found.groups]
    parts = {
        f"the peak of {failure.label}{' / strength' * bool(failure.strengths())}": found.variance
    }
    if found.failure:
        parts[draft.name_of(found.failure.event, failure.label)] = found.failure.shares
    order = np.argsort(-found.variance.total[0], kind="stable")
    rows, series = [], {}
    for title, own in parts.items():
        rows += [(title, names[k], _share(own.first[:, k]), _share(own.total[:, k])) for k in order]
        series[title] = {"first order": own.first[:, order], "total": own.total[:, order]}
        leading = np.argsort(-own.total[0], kind="stable")[:4]
        listed = ", ".join(f"{names[k]} {_share(own.total[:, k])}" for k in leading)
        draft.headlines.append(f"Total shares in {title}: {listed}.")
    items: list[Item] = [
        "An input's first-order share is the part of the variance that knowing it would remove. Its "
        "total share is the part that is left once all the others are known. For a failure, that is "
        "the variance of whether it happens. Correlated fields count as one.",
        Picture.of(
            bars([names[k] for k in order], series, "share of the variance"),
            "Sobol' indices on the study's mesh, with their 95 % intervals.",
        ),
        Table(("Of", "Input", "First order", "Total"), rows),
        f"This took {found.solves:,} solves. They correct an approximation that explains "
        f"{100 * found.explained:.1f} % of the peak's variance. A larger sensitivity.budget narrows "
        "the intervals.",
    ]
    if found.maps:
        elements = results.mesh.element_of_point
        shown = [Map(name, own[elements], "RdBu_r", of="") for name, own in found.maps.items()]
        noise = " and ".join(f"{2 * error:.2g} for {name}" for name, error in found.noise.items())
        caption = (
            f"Where to measure: the correlation of the peak with each field, averaged {view.note}. "
            "Its square is the share of the peak's variance that one exact measurement there would "
            f"remove. Differences below {noise} may be chance."
        )
        items.append(Picture.of(maps(view, shown, 2), caption))
    if found.failure and found.failure.derivatives:
        event = draft.name_of(found.failure.event, failure.label)
        items += _derivatives(found.failure, f"P({event})", draft)
    draft.sections.append(Section("Sensitivity", items))


def _derivatives(found: OfFailure, name: str, draft: Draft) -> Sequence[Item]:
    relative = {p: abs(p.value) * slopes for p, slopes in found.derivatives.items()}
    ranked = sorted(relative, key=lambda p: -abs(relative[p][0]))
    rows = [
        (
            draft.labels.heading(_named(p), LENGTH if p.name == "length" else p.field),
            f"{p.value:.4g}",
            _signed(found.derivative(p)),
            _signed(relative[p]) if p.value else "",
        )
        for p in ranked
    ]
    items: list[Item] = [
        f"Means, spreads and lengths are often guesses. These are the derivatives of {name} by each, "
        f"from {found.samples:,.0f} failing samples. They hold for small changes.",
        Table(("Parameter", "Value", "Derivative", "% of the probability for 1 % more"), rows),
    ]
    if ranked := [p for p in ranked if p.value]:
        listed = ", ".join(f"{_named(p)} {_signed(relative[p])}" for p in ranked[:3])
        draft.headlines.append(f"1 % more of a parameter changes {name} by these %: {listed}.")
        series = {name: {"": np.transpose([relative[p] for p in ranked])}}
        figure = bars(list(map(_named, ranked)), series, "% of the probability for 1 % more")
        items.append(Picture.of(figure, "The same, with the 95 % intervals."))
    return items


def _named(parameter: Parameter) -> str:
    axis = "" if parameter.axis is None else f" {parameter.axis + 1}"
    return f"{parameter.name}{axis} of {parameter.field}"


def _share(values: Array) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(*values)


def _signed(values: Array) -> str:
    return "{:+.3g} ({:+.3g} to {:+.3g})".format(*values)
