"""The main numbers of a run, each with its place: where failure begins, and those of a wall."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcuq.analyses.places import Place, clusters
from hpcuq.analyses.results import Results
from hpcuq.risk import Estimate

NOT_VALIDATED = (
    "This result is not clinically validated. It is for research, and must not guide the care of a "
    "patient."
)
_AT_AN_END = 2  # thicknesses


@dataclass(frozen=True)
class Beginnings:
    places: Sequence[Place]
    of_failures: bool  # else too few samples fail, and they are those of all samples' peaks
    reach: float


@dataclass(frozen=True)
class Wall:
    diameter: tuple[float, list[float]]  # the largest, and its place on the scanned face
    stress: dict[str, Any] | None  # as in the summary; None if no sample converged
    index: dict[str, Any] | None
    rupture: Estimate | None
    beginnings: Beginnings | None
    at_ends: Sequence[Place]  # those of the beginnings that lie at an end


def beginnings_of(results: Results) -> Beginnings | None:
    """Of the first event. None if no sample converged."""
    if not ((stresses := results.stresses) and (found := stresses.places) and results.mesh):
        return None
    if stresses.probabilities and (rare := results.likeliest.get(stresses.probabilities[0].event)):
        places = clusters(results.mesh.quadrature_points, rare.origins, found.reach, rare.place)
        return Beginnings(places, True, found.reach)
    return Beginnings(found.of_failures or found.of_peaks, bool(found.of_failures), found.reach)


def wall_of(results: Results) -> Wall | None:
    """None unless a [mesh.wall] was solved."""
    table, mesh, stresses = results.study.mesh, results.mesh, results.stresses
    if not (table and table.wall and mesh and mesh.layering and stresses):
        return None
    diameters = mesh.arrays["diameter"].values.ravel()
    foot = mesh.layering.feet[mesh.layering.over[diameters.argmax()]]
    stress = index = None
    if stresses.statistics and stresses.places:
        numbers = stresses.statistics.numbers
        stress = {
            key: numbers.get(f"corrected_peak_{key}", numbers[f"peak_{key}"])
            for key in ("mean", "std")
        } | {"place": stresses.places.of_stress.at}
    if stresses.rupture and (worst := stresses.worst):
        index = {"mean": worst.mean, "largest": worst.largest, "place": worst.place}
    rupture = stresses.rupture.probabilities[0].best if stresses.rupture else None
    diameter = float(diameters.max()), foot.tolist()
    beginnings, ends = beginnings_of(results), mesh.points[mesh.nodes_of("ends")]
    reach = _AT_AN_END * np.median(mesh.layering.thickness)
    at_ends = [
        place
        for place in (beginnings.places if beginnings else ())
        if np.linalg.norm(ends - place.at, axis=1).min() < reach
    ]
    return Wall(diameter, stress, index, rupture, beginnings, at_ends)
