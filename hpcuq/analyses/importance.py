"""A rare event by importance sampling about the likely failures of all sites.

The solves come in rounds, each from a mixture that has learnt from those before. Every solve is
weighted by the density of all rounds together (Cornuet and others 2012), so an early surprise does no
lasting harm.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import accumulate, pairwise

import numpy as np
from scipy import special

from hpcuq.analyses import leads
from hpcuq.analyses.approximation import Approximation, Target, approximate
from hpcuq.analyses.proposals import Leads, Proposer, is_linear_enough, is_reachable
from hpcuq.analyses.sampling import chunk_samples
from hpcuq.analyses.weighted import Weighted
from hpcuq.arrays import Array
from hpcuq.fields import generator
from hpcuq.model import RATIO
from hpcuq.parallel import Workers, World
from hpcuq.risk.mixture import Mixture, joined
from hpcuq.risk.weighted import systematic, weighted_estimate
from hpcuq.runs import Run, Samples
from hpcuq.runs.fill import Work, filled, kept
from hpcuq.store import Sample
from hpcuq.store.folder import checksum

_COMBINE = partial(weighted_estimate, method="importance-sampling")
_FIRST, _FEWEST = 48, 144  # solves: in a round, and before it may stop
_GUARDS = 0.35, 0.1  # the share that looks elsewhere: in the first round, and later
_LEARNT = 0.25  # the share that goes to the components which have brought the most
_LARGEST = 0.08  # of the probability, that one solve may hold when it stops
_TOO_FEW_FOR_LAYERS, _MOST_SEARCHED = 1000, 100  # solves
_KEYS = "outputs/weights", "outputs/peaks", "outputs/levels"


def proposer_of(
    run: Run, prior: Samples, target: Target, name: str, blur: float, budget: int, workers: Workers
) -> Proposer | None:
    """All ranks call this. None if no linear model serves."""

    def fit() -> dict[str, Array]:
        found = approximate(target, prior)
        return asdict(found) if found else {}

    if not (arrays := kept(run.folder.samples(f"{name}-fit"), fit, workers)):
        return None
    sizes = [field.size for field in target.model.inputs.joint.fields.values()]
    ends = [end for end in accumulate(sizes, initial=0) if end <= target.size]
    proposer = Proposer(Approximation(**arrays), [slice(*pair) for pair in pairwise(ends)], blur)
    if not target.size:
        return proposer
    likely = proposer.likely(*_nothing(proposer))
    # With many strengths for each solve, even a poor model beats layers that have too few solves.
    if not (is_linear_enough(likely) or (target.integrates and budget <= _TOO_FEW_FOR_LAYERS)):
        return None
    if len(proposer.numbers) < 2:  # the guard's rays cover one
        return proposer
    most = min(budget // 2, _MOST_SEARCHED)
    search = partial(leads.search, target, proposer, likely, most, World(workers.world.threads))
    return replace(proposer, leads=_kept_leads(run, f"{name}-leads-{most}", search, workers))


def _kept_leads(run: Run, name: str, search: Callable[[], Leads], workers: Workers) -> Leads:
    def arrays() -> dict[str, Array]:
        return {key: np.atleast_1d(value) for key, value in search()._asdict().items()}

    own = kept(run.folder.samples(name), arrays, workers)
    return Leads(own["points"], own["chances"], own["solves"].item(), own["seconds"].item())


def _nothing(proposer: Proposer) -> tuple[Array, Array]:
    return proposer.approximation.normals[:0], proposer.approximation.levels[:0]


def rounds(
    run: Run, target: Target, proposer: Proposer, name: str, budget: int, workers: Workers
) -> Iterator[tuple[Weighted, bool]]:
    """All ranks call this. After each round: the samples so far, and whether they can be trusted."""
    model, (normals, levels) = target.model, _nothing(proposer)
    mixtures, counts, learnt = list[Mixture](), list[int](), None
    densities, inner, peaks = np.empty(0), list[Array](), list[Array]()
    if known := proposer.leads:
        budget -= known.solves
        name += f"-{checksum({'points': known.points})}" * bool(len(known.points))
    solver = _Solver(target, proposer.approximation, name)
    while (done := len(normals)) < budget:
        whole = max(_FIRST, done // 4)
        draw = solver.plainly
        if target.size:
            if not (
                is_reachable(likely := proposer.likely(normals, levels), proposer.leads) or done
            ):
                return
            mixtures.append(proposer.mixture(likely, _GUARDS[bool(done)], learnt))
            plan = mixtures[-1].plan(whole, generator(model.study.seed, f"/{name}/round", done))
            draw = partial(solver.moved, mixtures[-1], plan, done)
        counts.append(min(whole, budget - done))
        work = Work(
            "Rare event", partial(solver, draw), model.batch, chunk_samples(model.file, True)
        )
        survey = filled(run.folder.samples(name), done + counts[-1], work, workers, solver.prepare)
        samples = Samples(model, name, survey, model.study.used_fields)

        fresh = workers.world.on_root(
            partial(_read, samples, target, range(done, done + counts[-1]))
        )
        inner.append(fresh[0])
        peaks.append(fresh[1])
        if mixtures:
            older = np.logaddexp(densities, np.log(counts[-1]) + mixtures[-1].log_density(normals))
            each = [
                np.log(n) + m.log_density(fresh[3]) for n, m in zip(counts, mixtures, strict=True)
            ]
            densities = np.concatenate([older, special.logsumexp(each, axis=0)])
        levels, normals = np.vstack([levels, fresh[2]]), np.vstack([normals, fresh[3]])
        outer = len(normals) * np.exp(-densities) if mixtures else np.ones(len(normals))
        weights = outer[:, None] * np.concatenate(inner)
        found = Weighted(
            samples, target.event, target.aim, _COMBINE, weights, np.concatenate(peaks)
        )
        shares = found.failing()
        yield found, len(normals) >= _FEWEST and shares.max() < _LARGEST * shares.sum()
        if mixtures and shares.any():
            learnt = _learnt(mixtures[-1], normals, shares)


def _learnt(mixture: Mixture, normals: Array, shares: Array) -> Mixture:
    """One step of expectation maximisation, of the shares alone, on the failures that weigh most."""
    heavy = np.argsort(-shares, kind="stable")[:200]
    own = shares[heavy] @ special.softmax(mixture.log_parts(normals[heavy]), axis=1)
    best = np.argsort(-own, kind="stable")[:128]
    # A failure that weighs much shows a way that the mixture hardly covers, so it gets wide ones.
    found = replace(mixture, shares=own, spreads=np.maximum(mixture.spreads, 0.6))[best]
    return joined([found]).scaled(_LEARNT / (1 - _LEARNT))


def _read(samples: Samples, target: Target, numbers: range) -> list[Array]:
    """The `_KEYS`, and x."""
    names = [f"normals/{name}" for name in target.model.inputs.split(np.empty(target.size))]
    batches = list(samples.survey.within(numbers).batches([*_KEYS, *names], row_bytes=4096))
    found = [np.concatenate([batch[key] for batch in batches]) for key in (*_KEYS, *names)]
    return [*found[:3], np.hstack([np.empty((len(numbers), 0)), *found[3:]])]


@dataclass(frozen=True, eq=False)
class _Solver:
    target: Target
    approximation: Approximation
    name: str

    def prepare(self) -> None:
        self.target.model.prepare()
        _ = self.target.integrates, self.target.model.criterion.strength(self._typical)
        if not self.target.size:
            self._only()

    def plainly(self, number: int) -> Array:
        return generator(self.target.model.study.seed, f"/{self.name}", number).standard_normal(
            self.target.model.size
        )

    def moved(self, mixture: Mixture, plan: tuple[Array, Array], first: int, number: int) -> Array:
        normals, size = self.plainly(number), self.target.size
        normals[:size] = mixture.moved(normals[:size], *(each[number - first] for each in plan))
        return normals

    def __call__(self, draw: Callable[[int], Array], numbers: range) -> list[Sample]:
        model, start = self.target.model, time.perf_counter()
        rows = np.array([draw(number) for number in numbers], np.float32).astype(float)
        if self.target.size:
            solved = model.at(rows, f"rare-{numbers[0]}")
        else:  # only the strength is random, so one solve serves all
            drawn = ({f"fields/{n}": v for n, v in model.inputs(z).items()} for z in rows)
            solved = [replace(self._only(), arrays={**self._only().arrays, **own}) for own in drawn]
        found = list(map(self._judged, numbers, rows, solved))
        seconds = {"rare": (time.perf_counter() - start) / len(numbers)}
        return [replace(sample, seconds=seconds) for sample in found]

    @cache  # noqa: B019 (it lives as long as the analysis)
    def _only(self) -> Sample:
        return self.target.model.at(np.zeros((1, self.target.model.size)), "rare")[0]

    @property
    def _typical(self) -> dict[str, Array]:
        return {name: np.full((1, 1), x) for name, x in self.target.model.file.medians.items()}

    def _judged(self, number: int, normals: Array, solved: Sample) -> Sample:
        """With its draws of the strength. It keeps one of those that fail."""
        target, model, known = self.target, self.target.model, self.approximation
        (judged, fields), x = target.judged(solved), normals[: target.size]
        levels, weights, drawn = target.levels(judged[0], fields, x), np.ones(1), None
        rng = generator(model.study.seed, f"/{self.name}/strengths", number)
        if target.integrates:
            needed = known.slack - np.nan_to_num(np.fmax.reduce(levels, axis=0), nan=-np.inf)
            drawn = target.weakening.draw(x, needed, rng)
            weights, fields = drawn.weights, fields | drawn.fields
        if target.event.quantity == RATIO:
            strength = model.criterion.strength(fields)
            assert strength is not None
            judged = judged / strength[:, None]
        peaks, arrays = model.criterion.worst(judged)[0], dict(solved.arrays)
        if drawn:
            (one,) = systematic(weights * (peaks.max(axis=1) > target.aim) + 1e-300, 1, rng)
            normals = np.concatenate([x, drawn.normals[one]])
            arrays |= {f"fields/{name}": values[one] for name, values in drawn.fields.items()}
        arrays |= {
            f"normals/{n}": z.astype(np.float32) for n, z in model.inputs.split(normals).items()
        }
        own = weights, peaks.astype(np.float32), levels[known.steps, known.sites].astype(np.float32)
        return Sample(arrays | dict(zip(_KEYS, own, strict=True)), solved.failure)
