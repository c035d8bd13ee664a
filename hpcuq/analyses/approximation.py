"""A cheap model of how near each site is to failing, which tells where to sample.

A site's *level* is the logarithm of its stress over what it can bear, with the strength's own normals
at 0. It is taken to be linear in the normals x that the solver feels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import RunError
from hpcuq.model import RATIO, Event, Model
from hpcuq.model.model import Batch, stacked
from hpcuq.model.weakening import SHIFTS, Weakening
from hpcuq.risk.weighted import systematic
from hpcuq.runs import Samples
from hpcuq.store import Sample

_LINEAR_BELOW = 0.1  # of the limit: a stress near 0 has no useful logarithm
_LOOKED_AT, _FITTED = 64, 256  # plain samples: to choose the sites, and at least to fit them
_SITES, _ADJOINTS = 512, 96  # the most sites: if their slopes come all at once, and one by one
_MOST_REGRESSED = 1000  # normals


@dataclass(frozen=True, eq=False)
class Target:
    """An event, whose limit is the `aim` on the study's own mesh."""

    model: Model
    event: Event
    aim: float

    @cached_property
    def weakening(self) -> Weakening:
        return Weakening(self.model)

    @property
    def integrates(self) -> bool:
        """Whether each solve gets many strengths."""
        return self.event.quantity == RATIO and bool(
            self.weakening.free and len(self.weakening.drops)
        )

    @property
    def size(self) -> int:
        """Of x."""
        if self.event.quantity == RATIO:
            return self.weakening.felt
        return sum(self.model.inputs.joint.fields[name].size for name in self.model.study.inputs)

    def judged(self, solved: Sample) -> tuple[Array, dict[str, Array]]:
        """One sample's judged stress, (1, steps, P), and its fields, each (1, P or 1)."""
        model, batch = self.model, stacked([solved.arrays])
        fields = {name: batch[f"fields/{name}"] for name in model.study.fields}
        return model.criterion.judge(model.stress_of(batch), None)[0], fields

    def levels(self, judged: Array, fields: Batch, x: Array) -> Array:
        """(steps, sites), of one sample's judged stress and of its fields, each (1, P or 1)."""
        if self.event.quantity == RATIO:
            judged = judged / self.model.criterion.strength({**fields, **self.weakening.middle(x)})
        near = self._nearness(judged.astype(float))
        return np.log(near.clip(min=_LINEAR_BELOW)) + (near / _LINEAR_BELOW - 1).clip(max=0)

    def slopes(self, steps: Array, sites: Array) -> Array:
        """(sites, size): of the levels at the nominal sample, by the model's derivatives."""
        model, quantity, found = self.model, self.event.quantity, []
        linear = model.slopes(np.zeros(model.size), tolerance=0.02)
        values = linear.values[quantity]
        for first in range(0, min(self.size, len(sites)), 16):
            if self.size < len(sites):
                units = np.eye(min(16, self.size - first), model.size, first)
                found.append(linear.forward(units, quantity)[:, steps, sites])
                continue
            own = np.arange(first, min(first + 16, len(sites)))
            weights = np.zeros((len(own), *values.shape))
            weights[own - first, steps[own], sites[own]] = 1
            found.append(linear.backward(weights, quantity)[:, : self.size])
        rows = np.vstack(found).T if self.size < len(sites) else np.vstack(found)
        near = self._nearness(values[steps, sites]).clip(min=_LINEAR_BELOW)
        return rows / (near * (abs(self.aim) or 1))[:, None]

    def _nearness(self, values: Array) -> Array:
        return 1 + (values - self.aim) / (abs(self.aim) or 1)


@dataclass(frozen=True, eq=False)
class Approximation:
    """At K chosen sites, each at one load step."""

    steps: Array  # (K,)
    sites: Array
    slopes: Array  # (K, size of x)
    drops: Array  # (ways, K, SHIFTS), as in `Weakening`
    trials: Array  # (ways, K, n): how far plain draws of the strength go along each way
    normals: Array  # (n, size of x), of the plain samples that it was fitted to
    levels: Array  # (n, K)
    slack: Array  # (1,): by how much the levels' maximum exceeds the judged percentile


def approximate(target: Target, samples: Samples) -> Approximation | None:
    """By regression if the plain samples suffice, or else by the derivatives. None if neither can be."""
    model, size, criterion = target.model, target.size, target.model.criterion
    regresses = size <= _MOST_REGRESSED and samples.survey.count >= 2.5 * size + 20
    if not (regresses or model.study.material):
        return None
    wanted, count = max(_FITTED, int(2.5 * size) + 20) if regresses else 2 * _LOOKED_AT, 0
    normals, levels, slack, chosen = list[Array](), list[Array](), list[float](), None
    drops = np.zeros((1, len(criterion.sites.owners), len(SHIFTS)), np.float32)
    drops = target.weakening.drops if target.integrates else drops
    most = _SITES if regresses or size < _ADJOINTS else _ADJOINTS
    for batch in samples.within(range(wanted)).batches([*model.judged_from, *samples.field_keys]):
        judged = criterion.judge(model.stress_of(batch), None)[0]
        for row in np.flatnonzero(batch["converged"]):
            fields = {name: batch[f"fields/{name}"][row, None] for name in model.study.fields}
            normals.append(x := model.normals(int(batch["number"][row]))[:size])
            own = target.levels(judged[row], fields, x)
            levels.append(own.astype(np.float32) if chosen is None else own[chosen])
            if (count := count + 1) <= _LOOKED_AT:
                slack.append(own.max() - criterion.worst(own)[0].max())
            if count == _LOOKED_AT:
                chosen = _choose(model, np.array(levels), drops, most)
                levels = [each[chosen] for each in levels]
    if count < (2 * size + 10 if regresses else 10):
        return None
    if chosen is None:
        chosen = _choose(model, np.array(levels), drops, most)
        levels = [each[chosen] for each in levels]
    x, y = np.array(normals), np.array(levels)
    try:
        if regresses:
            centred = x - x.mean(axis=0)
            slopes = np.linalg.solve(centred.T @ centred, centred.T @ y).T
        else:
            slopes = target.slopes(*chosen)
    except RunError:  # as where a gamma-ratio field's normals are all 0
        return None
    trials = np.zeros((1, len(chosen[1]), 1))
    if target.integrates:
        along = (
            target.weakening.along_ways(target.weakening.trials(16, k)) for k in range(0, 128, 16)
        )
        trials = np.concatenate([each[..., chosen[1]] for each in along]).transpose(1, 2, 0)
    arrays = slopes, drops[:, chosen[1]], trials, x, y, np.array([np.median(slack)])
    return Approximation(*chosen, *(each.astype(np.float32) for each in arrays))


def _choose(model: Model, levels: Array, drops: Array, most: int) -> tuple[Array, Array]:
    """Load steps and sites, from levels (samples, steps, sites), in every part that could matter."""
    mean, spread, nearest = levels.mean(axis=0), levels.std(axis=0) + 1e-6, np.inf
    for shift, drop in zip(SHIFTS, np.moveaxis(drops.max(axis=0), 1, 0), strict=True):
        nearest = np.minimum(nearest, np.hypot(shift, (-mean - drop).clip(min=0) / spread))
    criterion, distance = model.criterion, np.ravel(nearest)
    parts = criterion.parts[criterion.mesh.element_of_point[criterion.sites.owners]]
    parts, beyond = np.tile(parts, len(mean)), distance - distance.min()
    chances, best = np.zeros(len(distance)), []
    for part in np.unique(parts):
        own = np.flatnonzero(parts == part)
        best.append(own[distance[own].argmin()])
        # The spreads are estimated from few samples, so a site that seems far keeps a chance.
        near = np.exp(-2.5 * (beyond[own] - beyond[best[-1]])) + 1e-3 * (beyond[own] < 3)
        chances[own] = near / near.sum() * np.exp(-beyond[best[-1]])
    best = sorted(best, key=distance.__getitem__)[: most // 4]
    drawn = systematic(chances, most - len(best), np.random.default_rng(0))
    steps, sites = np.unravel_index(np.union1d(best, drawn), mean.shape)
    return steps, sites
