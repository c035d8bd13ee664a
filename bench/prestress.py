"""A prestressed sample of an aneurysm's wall, against FElupe's forward solve alone on the same mesh.

    python -m bench.prestress [SURFACE] [--scale 1000] [--between 316 435]

With no surface it takes the made-up aneurysm. FElupe has no prestress, so it takes the image as
unloaded and solves once, from its nominal solution, where hpcuq solves twice. It has no quadratic
wedge either. It gets hpcuq's shapes, with one pressure in each element where hpcuq has four and a
bubble, and the follower pressure comes from hpcuq's kernel. All of this is in its favour.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import felupe
import numpy as np
from scipy import sparse

from bench.common import draw, table
from bench.compare import ACCURACY, cpu_timed
from bench.felupe_peer import Peer, linear_solvers, yeoh
from hpcuq.arrays import Array
from hpcuq.fem import Pressure, Solver
from hpcuq.fem.parameters import Values
from hpcuq.mesh.wall.synthetic import aneurysm, write_stl
from hpcuq.model import Criterion
from hpcuq.study import StudyFile, load

SAMPLES, COMPARED = 192, 2
SCATTER, LENGTH = 0.3, 20


def study(wall: dict[str, Any], median: float, imaged: bool) -> dict[str, Any]:
    mean, covariance = median * np.exp(SCATTER**2 / 2), {"model": "squared-exponential"}

    def lognormal(mean: float, std: float, length: float = 0) -> dict[str, Any]:
        table = {"marginal": {"distribution": "lognormal", "mean": mean, "std": std}}
        return table | ({"covariance": covariance | {"length": length}} if length else {})

    return {
        "samples": SAMPLES,
        "mesh": {"wall": wall},
        "fields": {
            "t": lognormal(mean, mean * np.sqrt(np.expm1(SCATTER**2)), LENGTH),
            "c2": lognormal(1881, 400, LENGTH),
            "p": lognormal(16, 1.6),
        },
        "material": {"model": "yeoh", "c1": 174, "c2": "c2", "bulk": 1e5},
        "boundary": [
            {"on": "ends", "displacement": dict.fromkeys("xyz", 0)},
            {"on": "inner", "pressure": "p"} | ({"imaged": 10.7} if imaged else {}),
        ],
        "failure": {"percentile": 99},
    }


class Follower:
    """FElupe's interface to a load, for the pressure of an hpcuq solver."""

    def __init__(self, ours: Solver, field: Any) -> None:
        self.field, self._ours, self._values = field, ours, {"p": 0.0}
        self.results = felupe.mechanics.Results()
        self.assemble = felupe.mechanics.Assemble(self._vector, self._matrix)

    def update(self, pressure: float) -> None:
        self._values = {**self._ours.nominal, "p": pressure}

    def _state(self) -> Array:
        u = self.field[0].values.ravel()
        return np.pad(u, (0, self._ours.assembly.size - u.size))

    def _vector(self, **_: Any) -> Any:
        forces = self._ours.assembly.problem(self._values, 1.0).kernel.residual(self._state(), 0)
        return sparse.csr_matrix(forces[: self.field[0].values.size, None])

    def _matrix(self, **_: Any) -> Any:
        matrix = self._ours.parts.surfaces[0].by_state(self._values, 1.0, self._state())
        return sparse.csr_matrix(matrix)


class WedgePeer(Peer):
    def _region(self) -> tuple[Any, Any]:
        ours = self.ours.assembly.mesh
        kind, mesh = ours.element, felupe.Mesh(ours.points, ours.cells, "wedge18")
        element = SimpleNamespace(
            points=kind.nodes,
            function=lambda r: kind.shape(r[None])[0],
            gradient=lambda r: kind.shape_gradient(r[None])[0],
        )
        return mesh, felupe.Region(
            mesh, element, felupe.quadrature.Scheme(kind.points, kind.weights)
        )

    def _pressure(self, boundary: Pressure) -> Any:
        return Follower(self.ours, self.field)


def theirs(file: StudyFile, samples: list[Values]) -> tuple[float, float, float]:
    """Seconds and Newton steps to the accuracy, and its judged stress over hpcuq's with no prestress.

    It goes on to rounding, and is charged only for the steps that the accuracy needs.
    """
    ours, (_, backend) = file.solver(), linear_solvers().popitem()
    law = ours.assembly.laws[0]
    peer, marks = WedgePeer(ours, partial(yeoh, law), law.bulk), []
    peer.material.axes = None  # the law is isotropic

    def marking(matrix: Any, forces: Array) -> Array:
        step = backend(matrix, forces)
        marks.append((time.process_time(), peer.solid.results.stress[0].copy()))
        return step

    peer.solve(ours.nominal, peer.start_at(ours.path[-1][0]), backend, 1e-4)
    nominal, found = peer.solid.checkpoint(), []
    for sample in samples:
        marks[:] = [(time.process_time(), None)]
        stress = peer.solve(sample, nominal, marking, 1e-7)
        last = peer.solid.results.stress[0]
        errors = [np.abs(before - last).max() / last.max() for _, before in marks[1:]]
        steps = next((k for k, error in enumerate(errors) if error < ACCURACY), len(errors))
        found.append((marks[steps][0] - marks[0][0], steps))
    criterion = Criterion(file, ours.assembly.mesh)
    both = np.array([stress[None], ours.solve(samples[-1]).stress])
    peer_peak, own_peak = criterion.peaks(criterion.judge(both, None))[:, 0, 0]
    seconds, steps = np.mean(found, axis=0)
    return seconds, steps, peer_peak / own_peak


def ours(file: StudyFile, fields: list[Values]) -> tuple[float, float, str, float]:
    """Seconds for the set-up and for a sample, the work of one, and the error in stress."""
    set_up, solver = cpu_timed(file.solver)

    def solve(first: int) -> list[tuple[Array, int, int]]:
        """A run too keeps no solution beyond its batch."""
        found = solver.solve_many(
            list(map(file.values, fields[first : first + 16])), wanted=["stress"]
        )
        assert all(each.converged for each in found)
        kept = (each.stress[: not first].astype(np.float32) for each in found)
        return [
            (a, s.evaluations, s.factorisations + s.checks)
            for a, s in zip(kept, found, strict=True)
        ]

    seconds, found = cpu_timed(lambda: [row for n in range(0, len(fields), 16) for row in solve(n)])
    stresses, residuals, factors = zip(*found, strict=True)
    solver.accuracy = 1e-7
    exact = solver.solve_many(list(map(file.values, fields[:4])), wanted=["stress"])
    error = max(
        np.abs(a - b.stress).max() / b.stress.max() for a, b in zip(stresses, exact, strict=False)
    )
    return (
        set_up,
        seconds / len(found),
        f"{np.mean(residuals):.0f} and {np.mean(factors):.2g}",
        error,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surface", nargs="?", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--between", type=float, nargs=2, default=(), help="keep this range of z")
    parser.add_argument("--thickness", type=float, default=2.34, help="its median")
    options = parser.parse_args()
    median = options.thickness
    clip = [
        {"point": [0, 0, z], "normal": [0, 0, way]}
        for z, way in zip(options.between, (-1, 1), strict=False)
    ]
    with tempfile.TemporaryDirectory() as folder:
        if not (surface := options.surface):
            write_stl(aneurysm()[0], surface := Path(folder, "wall.stl"))
        wall = {"surface": str(surface), "scale": options.scale, "clip": clip}
        plain, fixed, random = (
            load(study(wall | {"thickness": thickness}, median, imaged))
            for thickness, imaged in ((median, False), (median, True), ("t", True))
        )
    fields = draw(random, SAMPLES)
    unit, steps, ratio = theirs(plain, fields[:COMPARED])
    rows = [("FElupe, no prestress", "", f"{unit:.3g}", f"{steps + 1:.2g} and {steps:.2g}", "", "")]
    for name, file in (("prestressed", fixed), ("and with random thickness", random)):
        set_up, seconds, work, error = ours(file, fields)
        times = f"{set_up:.2g}", f"{seconds:.3g}"
        rows.append((f"hpcuq, {name}", *times, work, f"{error:.0e}", f"{unit / seconds:.3g}×"))
    header = (
        "Solver",
        "Set-up, s",
        "CPU s a sample",
        "Residuals and factors",
        "Stress error",
        "Ratio",
    )
    table(header, rows)
    assert plain.mesh
    print(f"{plain.mesh.points.size:,} unknowns. With no prestress, the two solvers' 99th")
    print(f"percentiles of the wall mean differ by {100 * abs(ratio - 1):.2g} %.")


if __name__ == "__main__":
    main()
