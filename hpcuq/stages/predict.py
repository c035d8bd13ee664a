"""`hpcuq predict`: the trained surrogate on the fields of an exported file."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError, at
from hpcuq.stages.context import Context
from hpcuq.stages.export import check_target
from hpcuq.stages.runs import Run, open_run
from hpcuq.stages.train import load_surrogate
from hpcuq.store import files
from hpcuq.store.export import write_hdf5

_BATCH_VALUES = 1_000_000


def predict(
    folder: Path | str,
    source: Path | str,
    target: Path | str,
    context: Context | None = None,
    *,
    level: float = 0.9,
) -> None:
    run, context = open_run(folder), context or Context()
    context.world.on_root(lambda: _predict(run, Path(source), Path(target), context, level))


def _predict(run: Run, source: Path, target: Path, context: Context, level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"--level must lie between 0 and 1, such as 0.9, not {level:g}")
    check_target(run, target)
    if not (source.is_file() and h5py.is_hdf5(source)):
        raise InputError(f"{source}: {'not an HDF5 file' if source.exists() else 'no such file'}")
    if target.exists() and target.samefile(source):
        raise InputError(f"{target}: the predictions would overwrite their own input")
    model, notes = load_surrogate(run)
    from hpcuq.surrogate import team_of

    with at(source), files.open_hdf5(source) as file, team_of(context.world, False) as team:
        datasets = _inputs(run, file, notes["inputs"])
        count, points = datasets[0].shape

        def batches() -> Iterator[dict[str, Array]]:
            step = max(1, _BATCH_VALUES // points)
            for first in range(0, count, step):
                x = np.stack([d[first : first + step] for d in datasets], axis=-1)
                if len(bad := np.argwhere(~np.isfinite(x))):
                    row, _, column = bad[0]
                    raise InputError(f"{datasets[column].name} is not finite in row {first + row}")
                prediction = model.predict(x, team)
                lower, upper = model.band(prediction, level)
                yield {
                    "mean": prediction.mean,
                    "std": prediction.std,
                    "lower": lower,
                    "upper": upper,
                }

        attributes = {"outputs": notes["settings"]["outputs"], "level": level}
        write_hdf5(
            target, {"quadrature/points": run.mesh.quadrature_points}, batches(), count, attributes
        )
    if level > model.calibrated_on / (model.calibrated_on + 1):
        context.console.say(
            f"{model.calibrated_on} calibration samples cannot vouch for a band at level {level:g}."
        )
    context.console.say(f"Wrote {count:,} predictions to {target}.")


def _inputs(run: Run, file: h5py.File, names: list[str]) -> list[h5py.Dataset]:
    points = run.mesh.quadrature_points
    theirs = file.get("quadrature/points", points)
    if theirs.shape != points.shape or np.abs(theirs - points).max() > 1e-5 * run.mesh.diameter:
        raise InputError("/quadrature/points is not that of the mesh the surrogate was trained on")
    datasets = [file.get(f"fields/{name}") for name in names]
    for name, dataset in zip(names, datasets, strict=True):
        if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "fiu":
            raise InputError(f"the surrogate needs the numbers /fields/{name}, which are not there")
        if dataset.shape[1:] != (len(points),) or not 0 < len(dataset) == len(datasets[0]):
            raise InputError(
                f"/fields/{name} has shape {dataset.shape}; it must be (samples, {len(points)}), "
                "with the same samples in each field"
            )
    return datasets
