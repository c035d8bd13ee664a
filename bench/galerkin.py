"""Stochastic Galerkin in full and in low-rank form: time, peak memory and error."""

import tracemalloc
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from bench.common import table, timed
from hpcuq import chaos, fem
from hpcuq.mesh import box


def main() -> None:
    mesh = box([1, 1, 1 / 64], [64, 64, 1])
    heat = fem.Diffusion(mesh, [("xmin", 0.0), ("xmax", 1.0)], source=5)
    x, y, _ = np.pi * mesh.points[mesh.cells].mean(axis=1).T
    waves = sorted(np.ndindex(4, 4), key=sum)[:10]
    modes = np.array([np.cos(i * x) * np.cos(j * y) / (1 + i + j) ** 2 for i, j in waves])
    basis = chaos.total_degree(["legendre"] * 10, 5)
    kappa = 1 + 0.4 * chaos.germs(basis.families) @ modes
    rows, reference = [], None
    for low_rank, tolerance in ((False, 1e-6), (False, 1e-3), (True, 1e-3), (True, 1e-4)):
        solve = partial(chaos.galerkin, tolerance=tolerance, low_rank=low_rank)
        tracemalloc.start()
        seconds, u = timed(solve, heat, kappa, basis)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        reference = reference or u
        error = np.linalg.norm((u - reference).matrix) / np.linalg.norm(reference.matrix[1:])
        form = "full" if u.modes is None else f"rank {len(u.modes)}"
        sizes = (f"{size / 1e6:,.0f}" for size in (peak, u.nbytes))
        rows.append((form, f"{tolerance:g}", f"{error:.1e}", f"{seconds:.1f}", *sizes))
    print(f"{len(mesh.points):,} nodes and {len(basis):,} terms")
    table(("Form", "Tolerance", "Error", "Seconds", "Peak MB", "Result, MB"), rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
