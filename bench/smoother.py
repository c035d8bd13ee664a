"""Error against forward solves on the slab, beside iterative_ensemble_smoother's ES-MDA."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from iterative_ensemble_smoother import ESMDA
from threadpoolctl import threadpool_limits

from bench.common import table, timed
from bench.specimens import NOISE, specimens, study
from hpcuq import inference
from hpcuq.arrays import Array
from hpcuq.parallel import find_world
from hpcuq.study import StudyFile

TRUTHS = 8
Forward = Callable[[Array], Array]


def ours(
    members: int, level: Callable[[Array], float], forward: Forward, data: Array, size: int
) -> Array:
    problem = inference.Problem(
        inference.Gaussian(np.zeros(size), 1), forward, data, NOISE, members
    )
    return inference.tempered_smoother(
        problem, members, ridges=[level], strict=False
    ).updated.members


def peer(members: int, steps: int, forward: Forward, data: Array, size: int) -> Array:
    """With geometrically rising weights and no truncation, which cover the truth best here."""
    smoother = ESMDA(np.full(len(data), NOISE**2), data, np.geomspace(1e4, 1, steps), seed=1)
    normals = np.random.default_rng(1).standard_normal((size, members))
    for _ in range(steps):
        smoother.prepare_assimilation(Y=forward(normals.T).T, truncation=1.0)
        normals = smoother.assimilate_batch(X=normals)
    return normals.T


def main(file: StudyFile) -> None:
    assert file.mesh is not None
    xi, solver, nodes = file.fields()["xi"], file.solver(), file.mesh.nodes_of("xmax")
    world, counts = find_world(), []

    def batch(rows: Array) -> list[Array]:
        solved = solver.solve_many([{"xi": xi(row)} for row in rows])
        return [each.displacement[-1, nodes, 1:].ravel() for each in solved]

    def forward(rows: Array) -> Array:
        counts.append(len(rows))
        return np.concatenate(world.map_threads(batch, np.array_split(rows, 1 + len(rows) // 25)))

    methods = {
        f"hpcuq, {n:,} members": partial(ours, n, lambda z: xi(z).mean()) for n in (150, 350, 1000)
    }
    methods |= {
        f"ES-MDA, {n:,} members × {steps} steps": partial(peer, n, steps)
        for n, steps in ((300, 10), (1000, 10), (2000, 15))
    }
    rows, truths = [], specimens(file, TRUTHS)
    for name, method in methods.items():
        counts.clear()
        runs = [timed(method, forward, truth.seen.ravel(), xi.size) for truth in truths]
        scores = [
            t.score(np.array([xi(z) for z in r[1]])) for t, r in zip(truths, runs, strict=True)
        ]
        shares = (f"{100 * share:.0f} %" for share in np.mean(scores, axis=0))
        seconds = np.mean([seconds for seconds, _ in runs])
        rows.append((name, f"{sum(counts) / TRUTHS:,.0f}", *shares, f"{seconds:.1f}"))
    table(("Method", "Solves", "Error, of the prior's", "Inside the 90 % band", "Seconds"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        main(study(Path(scratch)))
