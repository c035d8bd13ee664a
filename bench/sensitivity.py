"""The Sobol' indices of the aorta-tube demo on a coarse mesh, beside Saltelli's scheme."""

import argparse
import tempfile
import time
import tomllib
from importlib import resources
from typing import Any

import numpy as np

import hpcuq
from bench.common import table
from hpcuq.analyses.conclusions import conclude
from hpcuq.arrays import Array
from hpcuq.parallel import Workers

NAMES = "collagen", "damage", "pressure"
PARTS = "variance", "failure"
_SOLVES = 4  # in a row of Saltelli's scheme: A, B and two swaps, since damage needs none
_BLOCK = 256


def study(seed: int, samples: int) -> dict[str, Any]:
    tables = tomllib.loads((resources.files("hpcuq.demos") / "aorta-tube.toml").read_text())
    del tables["surrogate"]
    tables["mesh"]["tube"] |= {"around": 12, "along": 6}
    tables["failure"] |= {"refinement": 0, "thresholds": []}
    return tables | {"seed": seed, "samples": samples, "sensitivity": {}}


def swapped(model: hpcuq.Model, rng: np.random.Generator) -> Array:
    """(rows, 5): the ratios of A, of B, and of A with each field from B."""
    a, b = rng.standard_normal((2, _BLOCK, model.size))
    first, second = (model(z, arrays=True, threads=1) for z in (a, b))
    columns = [first.ratio, second.ratio]
    for name in NAMES:
        if name == "damage":
            batch = {f"outputs/{key}": values for key, values in first.outputs.items()}
            columns.append(model.peaks(batch | {"fields/damage": second.fields[name]})[:, 1])
        else:
            columns.append(model(np.where(np.array(model.names) == name, b, a), threads=1).ratio)
    return np.column_stack(columns)


def saltelli(ratios: Array) -> Array:
    """(parts, first or total, names), by the centred estimators of Saltelli et al. (2010)."""
    found = []
    for y in (ratios, 1.0 * (ratios > 1)):
        a, b, c = np.split(y - y[:, :2].mean(), [1, 2], axis=1)
        sums = [(b * (c - a)).mean(axis=0), ((a - c) ** 2).mean(axis=0) / 2]
        found.append(np.array(sums) / y[:, :2].var())
    return np.array(found)


def ours(seed: int, samples: int) -> tuple[Array, int]:
    """As `saltelli`, with the ends of the intervals along a first axis; and all the solves."""
    with tempfile.TemporaryDirectory() as folder:
        found = conclude(hpcuq.solve(study(seed, samples), folder), Workers()).sensitivity
    assert found and found.variance and found.failure and found.groups == [(n,) for n in NAMES]
    indices = [[own.first, own.total] for own in (found.variance, found.failure.shares)]
    return np.moveaxis(indices, 2, 0), samples + found.solves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8192, help="of Saltelli's scheme")
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=20)
    options, rng = parser.parse_args(), np.random.default_rng(0)

    start, model = time.process_time(), hpcuq.Model(study(0, 1))
    ratios = np.vstack([swapped(model, rng) for _ in range(-(-options.rows // _BLOCK))])
    middle, exact = time.process_time(), saltelli(ratios)
    unsure = np.std([saltelli(rng.choice(ratios, len(ratios))) for _ in range(200)], axis=0)
    runs, solves = zip(
        *(ours(seed, options.samples) for seed in range(options.repeats)), strict=True
    )
    seconds = (time.process_time() - middle) / options.repeats
    found, low, high = np.moveaxis(runs, 1, 0)

    spread = found.std(axis=0, ddof=1)
    rows = [
        (
            PARTS[i[0]],
            NAMES[i[2]],
            ("first", "total")[i[1]],
            f"{exact[i]:.3f} ± {unsure[i]:.3f}",
            f"{found.mean(axis=0)[i]:.3f} ± {spread[i] / np.sqrt(len(found)):.3f}",
        )
        for i in np.ndindex(exact.shape)
    ]
    table(("Of", "Input", "Share", "Saltelli", "hpcuq, mean"), rows)

    rows = []
    for k, part in enumerate(PARTS):
        error, theirs = (np.sqrt(np.mean(each[k] ** 2)) for each in (spread, unsure))
        share = (theirs / error) ** 2  # of Saltelli's rows, for the same error
        needed = _SOLVES * len(ratios) * share
        cells = f"{error:.4f}", f"{np.mean(solves):,.0f}", f"{needed:,.0f}"
        ratio = needed / np.mean(solves), (middle - start) * share / seconds
        rows.append((part, *cells, *(f"{each:.0f}×" for each in ratio)))
    table(("Of", "Error", "Solves", "Saltelli's solves", "Fewer solves", "Less CPU time"), rows)
    near = (low - 2 * unsure <= exact) & (exact <= high + 2 * unsure)
    print(
        f"\nP = {np.mean(ratios[:, :2] > 1):.3f}; {near.mean():.0%} of the intervals meet Saltelli's"
    )


if __name__ == "__main__":
    main()
