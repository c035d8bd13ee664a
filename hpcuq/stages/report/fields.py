"""The report of a run that holds fields alone."""

import math

import numpy as np
from matplotlib.axes import Axes

from hpcuq.arrays import Array
from hpcuq.fields.empirical import Pairs, pairs_on
from hpcuq.report import Item, Picture, Section, Table
from hpcuq.report.fields import draw_correlation, draw_marginal, grid_maps
from hpcuq.report.maps import Map, maps
from hpcuq.report.style import panels
from hpcuq.stages.report.findings import Findings, run_view
from hpcuq.stages.runs import Run
from hpcuq.store import Survey
from hpcuq.study.fields import RandomField

_MOST_SAMPLES, _MOST_VALUES = 1000, 500_000_000  # that are read


def add_fields(run: Run, survey: Survey, findings: Findings) -> None:
    findings.summary["fields"] = {}
    for name, table in run.study.fields.items():
        key, grid = (
            f"fields/{name}",
            table.grid.build() if table.grid and not run.study.mesh else None,
        )
        pairs = None
        if table.covariance:
            pairs = pairs_on(grid or table.coordinates(run.mesh.quadrature_points), table.model)
        most = (
            min(_MOST_SAMPLES, _MOST_VALUES // math.prod(survey.shapes()[key]) + 1)
            if pairs
            else 100_000
        )
        shown, first, second = _read(survey, key, pairs, most)

        numbers = {"mean": float(first.mean(dtype=float)), "std": float(first.std(dtype=float))}
        rows = [("Mean and standard deviation", f"{numbers['mean']:.4g} and {numbers['std']:.4g}")]
        rows.append(("Drawn by", survey.notes()["fields"][name]))
        figure, axes = panels(1, 2 if pairs else 1, 3.2)
        draw_marginal(axes[0], first, None if table.given else table.distribution, name)
        items: list[Item] = [Table(("Quantity", "Value"), rows)]
        if pairs:
            drawn = pairs.correlation(first, second)
            rows += _lengths(table, pairs.mean(pairs.distance), drawn)
            _draw_correlation(axes[1], table, pairs, drawn)
            pictures = [Map(f"sample {i}", values, scale=name) for i, values in enumerate(shown)]
            sheet = grid_maps(grid, pictures) if grid else maps(run_view(run), pictures, 4)
            items.append(Picture.of(sheet, "The first realisations."))
        caption = f"From {len(first):,} samples."
        caption += (
            " Given values change both, so the free field's targets do not apply."
            if table.given
            else ""
        )
        items.append(Picture.of(figure, caption))
        findings.summary["fields"][name] = numbers | (
            {"length": table.lengths().tolist()} if pairs else {}
        )
        findings.sections.append(Section(f"Field {name}", items))


def _read(
    survey: Survey, key: str, pairs: Pairs | None, most: int
) -> tuple[list[Array], Array, Array]:
    """Four whole samples, and the values at both ends of the pairs."""
    shown: list[Array] = []
    first, second, left = [], [], most
    for batch in survey.batches([key]):
        shown += list(batch[key][: 4 - len(shown)].copy())
        flat = batch[key].reshape(len(batch[key]), -1)[:left]
        first.append(flat[:, pairs.first] if pairs else flat)
        second.append(flat[:, pairs.second] if pairs else flat)
        if not (left := left - len(flat)):
            break
    return shown, np.concatenate(first), np.concatenate(second)


def _lengths(table: RandomField, distance: Array, drawn: Array) -> list[tuple[str, str]]:
    def spelt(lengths: Array) -> str:
        return ", ".join(f"{x:.3g}" for x in lengths)

    stated, measured = np.atleast_1d(table.model.length), "beyond the domain"
    if len(below := np.flatnonzero(drawn < np.exp(-1))):
        around = [below[0], max(below[0] - 1, 0)]
        measured = spelt(stated * np.interp(np.exp(-1), drawn[around], distance[around]))
    return [
        ("Length in the study", spelt(stated)),
        ("The field's correlation falls to 1/e at", spelt(table.lengths())),
        ("The same, measured on these samples", measured),
    ]


def _draw_correlation(ax: Axes, table: RandomField, pairs: Pairs, drawn: Array) -> None:
    curves = {"target": pairs.mean(table.correlation(pairs.distance))}
    if not table.is_matched and table.marginal.distribution != "normal":
        curves["of the underlying Gaussian"] = pairs.mean(table.model.profile(pairs.distance))
    distance, length = pairs.mean(pairs.distance), np.atleast_1d(table.model.length)
    if len(length) == 1:
        draw_correlation(ax, distance * length, drawn, curves)
    else:
        draw_correlation(ax, distance, drawn, curves, "distance, in units of the lengths")
