"""A rough field at the quadrature points of a curved mesh, as their number grows."""

import resource
from concurrent.futures import ProcessPoolExecutor

from bench.common import median_seconds, table, timed
from hpcuq import fields
from hpcuq.mesh import Layer, tube


def measure(cells: tuple[int, int, int]) -> tuple[object, ...]:
    through, around, along = cells
    model = fields.Exponential(3)
    fields.gaussian(model, [0.0, 1.0], "nearest-neighbour")  # loads the compiled loops
    points = tube(10, 60, [Layer("wall", 2, through)], around, along).quadrature_points
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    setup, sampler = timed(fields.gaussian, model, points)
    each = median_seconds(sampler.draw, range(10))
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    numbers = f"{sampler.error:.3f}", f"{setup:.1f}", f"{1e3 * each:.3g}", f"{added:.0f}"
    return f"{len(points):,}", sampler.method, *numbers


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure, [(2, 50, 50), (3, 66, 63), (5, 100, 100)]))
    table(("Points", "Sampler", "Covariance error", "Set-up, s", "ms a field", "Added MB"), rows)


if __name__ == "__main__":
    main()
