"""Single files for other programs: HDF5 with every sample, and VTU for ParaView."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcuq.arrays import Array
from hpcuq.store import files

EXPORT_FORMAT = 1


def write_hdf5(
    path: Path,
    fixed: Mapping[str, Array],
    batches: Iterable[Mapping[str, Array]],
    count: int,
    attributes: Mapping[str, Any],
) -> None:
    """Write `fixed` as it is, and join the batches along their first axis into `count` rows."""
    # Through a Python file, a full disk is an OSError and not a crash inside HDF5.
    with files.replacing(path) as name, name.open("wb+") as raw, h5py.File(raw, "w") as file:
        file.attrs.update({"format": EXPORT_FORMAT, **attributes})
        for key, array in fixed.items():
            file[key] = array
        done = 0
        for batch in batches:
            for key, array in batch.items():
                dataset = file.require_dataset(key, (count, *array.shape[1:]), array.dtype)
                dataset[done : done + len(array)] = array
            done += len(array)


def write_vtu(
    path: Path,
    points: Array,
    kind: str,
    cells: Array,
    on_points: Mapping[str, Array],
    on_cells: Mapping[str, Array],
) -> None:
    import meshio  # slow to import

    cell_data = {name: [np.ascontiguousarray(values)] for name, values in on_cells.items()}
    with files.replacing(path) as name:
        meshio.Mesh(points, [(kind, cells)], dict(on_points), cell_data).write(name, "vtu")
