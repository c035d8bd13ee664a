"""One pass over a run's solves, which gathers the statistics that reports and exports show."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hpcuq.arrays import Array
from hpcuq.risk import Moments, Tally
from hpcuq.stages.runs import Run, field_names
from hpcuq.store import Survey
from hpcuq.study.results import StrengthLine

_EXAMPLES = 4
_POOL = 400_000  # point values kept for the density


@dataclass
class Assessment:
    """Of the failure measure, at each point its largest value over the load steps."""

    stress: Tally
    rupture: Tally | None  # of stress over strength
    moments: Moments = field(default_factory=Moments)
    pool: list[Array] = field(default_factory=list)
    examples: list[tuple[int, dict[str, Array], Array]] = field(default_factory=list)


def strength_of(run: Run, batch: Mapping[str, Array]) -> Array | float:
    strength = run.study.failure.strength
    if isinstance(strength, StrengthLine):
        return strength.at(run.field(batch, strength.field))
    assert strength is not None
    return run.field(batch, strength) if isinstance(strength, str) else strength


def assess(run: Run, survey: Survey) -> Assessment:
    failure, points = run.study.failure, len(run.mesh.quadrature_points)
    rupture = None if failure.strength is None else Tally([1.0], points)
    found = Assessment(Tally(failure.thresholds, points), rupture)
    pooled = 0
    for batch in survey.batches([run.stored_name(failure.stress), *field_names(run.study.fields)]):
        stress, good = run.measure(batch, failure.stress).max(axis=1), batch["converged"]
        stress[~good] = np.nan
        found.stress.add(stress)
        if rupture:
            rupture.add(stress / np.maximum(strength_of(run, batch), 1e-20))
        found.moments.add(stress[good])
        if pooled < _POOL:
            found.pool.append(stress[good])
            pooled += found.pool[-1].size
        for row in np.flatnonzero(good)[: _EXAMPLES - len(found.examples)]:
            fields = {name: batch[f"fields/{name}"][row].copy() for name in run.study.fields}
            found.examples.append((int(batch["number"][row]), fields, stress[row].copy()))
    return found
