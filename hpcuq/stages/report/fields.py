"""The report of a run that holds fields alone."""

import numpy as np

from hpcuq.arrays import AXES, Array
from hpcuq.report import Item, Picture, Section, charts
from hpcuq.report.maps import Map, maps
from hpcuq.report.views import Sheet, View, cell_edges
from hpcuq.stages.report.findings import Findings, run_view
from hpcuq.stages.runs import Run
from hpcuq.store import Survey
from hpcuq.study.fields import Grid

_MOST_VALUES = 400_000_000  # that are read
_MOST_PIXELS = 512


def add_fields(run: Run, survey: Survey, findings: Findings) -> None:
    for name, table in run.study.fields.items():
        key = f"fields/{name}"
        size = int(np.prod(survey.shapes()[key]))
        shown: list[np.ndarray] = []
        pool, read = [], 0
        for batch in survey.batches([key]):
            values = batch[key]
            shown += list(values[: 4 - len(shown)])
            pool.append(values.reshape(len(values), -1)[:, :: max(1, size // 2000) | 1].copy())
            read += len(values)
            if read * size > _MOST_VALUES or read * pool[0].shape[1] > 2_000_000:
                break
        items: list[Item] = []
        if table.covariance:
            grid = None if run.study.mesh else table.grid
            view, index = _grid_view(grid) if grid else (run_view(run), slice(None))
            pictures = [
                Map(f"sample {i}", v.ravel()[index], scale=name) for i, v in enumerate(shown)
            ]
            items.append(Picture.of(maps(view, pictures, 4), "The first realisations."))
        figure = charts.densities({"": {"": np.concatenate(pool)}}, name)
        items.append(Picture.of(figure, f"The values of {read:,} samples."))
        findings.sections.append(Section(f"Field {name}", items))


def _grid_view(grid: Grid) -> tuple[View, Array]:
    shape, size = [*grid.shape, 1, 1][:3], [*grid.size, grid.size[0] / 4][:2]
    picks = [np.arange(0, n, -(-n // _MOST_PIXELS)) for n in shape[:2]]
    ticks = [p * s / max(n - 1, 1) for p, s, n in zip(picks, size, shape, strict=False)]
    a, b = (cell_edges(t, 0, s) for t, s in zip(ticks, size, strict=True))
    index = ((picks[0][:, None] * shape[1] + picks[1]) * shape[2]).ravel()
    return Sheet(np.arange(len(index)), (a, b), (AXES[0], AXES[1]), "", size[1] / size[0]), index
