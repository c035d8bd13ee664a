"""Error against forward solves for each update, on one diffusion problem, judged by a long MCMC."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from bench.common import table
from hpcuq import fem, inference
from hpcuq.arrays import Array
from hpcuq.demos.modes import log_field
from hpcuq.mesh import box, locate

SEEDS = range(1, 6)


def problem() -> inference.Problem:
    """Six modes of a conductivity that varies by a third, from 24 temperatures good to about 2 %."""
    mesh = box([2, 1, 0.125], [16, 8, 1])
    plate = fem.Diffusion(mesh, [("xmin", 0)], inflow=[("xmax", 1.5), ("ymax", 1)])
    spots = [(x, y, 0) for x in np.linspace(0.25, 2, 8) for y in (0.1, 0.5, 0.9)]
    reading, field = locate(mesh, spots).interpolation, log_field(mesh, 2.5, 0.8, 1.2, 6)

    def forward(theta: Array) -> Array:
        return reading @ plate.solve(np.exp(field.mean + theta @ field.coefficients[1:]))

    rng = np.random.default_rng(2)
    data = forward(rng.standard_normal(6)) + rng.normal(0, 0.03, len(spots))
    return inference.Problem(inference.Gaussian(np.zeros(6), 1), forward, data, 0.03)


def main() -> None:
    stated = problem()
    reference = inference.mcmc(stated, 400_000, warmup=40_000)
    whiten = np.linalg.inv(np.linalg.cholesky(reference.updated.covariance))
    spectral, smoother = inference.chaos_update, inference.tempered_smoother
    methods = {
        "Chaos, degree 1": partial(spectral, basis=1, tempered=False),
        "Chaos, degree 2": partial(spectral, basis=2, tempered=False),
        "Chaos, degree 1, tempered": partial(spectral, basis=1),
        "Chaos, degree 2, tempered": partial(spectral, basis=2),
        **{
            f"Filter, {n:,}": partial(inference.ensemble_kalman, members=n)
            for n in (100, 1000, 10000)
        },
        **{f"Smoother, {n:,}": partial(smoother, members=n) for n in (100, 1000)},
        **{f"MCMC, {n:,}": partial(inference.mcmc, samples=n) for n in (1000, 10000, 40000)},
    }
    rows = []
    for name, method in methods.items():
        results = [method(stated, seed=seed, strict=False) for seed in SEEDS]
        mean = np.sqrt(np.mean([(whiten @ (r.mean - reference.mean)) ** 2 for r in results]))
        spreads = [np.linalg.eigvalsh(whiten @ r.updated.covariance @ whiten.T) for r in results]
        rows.append(
            (
                name,
                f"{np.mean([r.solves for r in results]):,.0f}",
                f"{mean:.2f}",
                f"{100 * np.sqrt(np.mean((np.sqrt(spreads) - 1) ** 2)):.0f} %",
                f"{sum(r.failure is not None for r in results)} of {len(results)}",
            )
        )
    print(f"The reference has {reference.effective_size:,.0f} effective samples.")
    table(("Method", "Solves", "Error of the mean", "Error of the spread", "Said to fail"), rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
