"""Solves some samples again on finer meshes, those near failure first, within a budget."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from hpcuq.analyses.climbing import Climber, NoFinerMesh
from hpcuq.analyses.costs import size_of
from hpcuq.analyses.mesh_error import (
    Corrected,
    MeshError,
    Pairs,
    Roughness,
    beyond_the_meshes,
    corrections_of,
    is_scattered,
    widening,
)
from hpcuq.analyses.peaks import read_peaks
from hpcuq.arrays import Array
from hpcuq.fields.carrying import order_of
from hpcuq.model import STRESS, Event
from hpcuq.parallel import Workers
from hpcuq.parallel.crew import lead
from hpcuq.risk.correction import Correction, with_mesh_error
from hpcuq.risk.probability import exceeding
from hpcuq.runs import PRIOR, Run, Samples

# The first pairs, by their rank among the peaks. A tight budget takes only the first six.
_PILOT = np.array([1, 0.5, 0.9, 0.02, 0.98, 0.75, 0.995, 0.95, 0.25, 0.999, 0.1, 0])
_FEWEST, _DEEP, _MOST = 6, 4, 512  # pairs: on the first finer mesh, on each further one, in all
_MOST_DEEP = 64  # on a further one, where they scatter
_FREE_WORK = 7.5e5  # added to that of the plain solves, since nobody minds a second
_MOST_POINTS = 2e6  # at which a strength is drawn
_WIDENING = 1.15  # of an interval, beyond which the next finer mesh is worth its cost
_NEGLIGIBLE = 4e-3  # a doubt
_FAR, _SCATTERED = 8, 0.02  # pairs at a rare event; the scatter, over the peak, that asks for more


def correct(run: Run, samples: Samples, workers: Workers) -> Corrected:
    """All ranks call this. What it solves is stored, and used again."""
    return Refiner(run, samples, workers).corrected()


class Refiner:
    """All ranks use it alike. Several sets of one run may share a `climber`."""

    def __init__(
        self, run: Run, samples: Samples, workers: Workers, climber: Climber | None = None
    ) -> None:
        self.run, self.samples, self.climber = run, samples, climber or Climber(run, workers)
        model, study = run.model, run.study
        with threadpool_limits(1):
            self.peaks, model.probe = lead(
                workers.world, lambda: (read_peaks(samples), model.probe), model
            )
        self.first: Pairs | None = None
        self.solved, self.count, self.rough = False, 0, Roughness()  # of those pairs' ladder
        self.deeper: list[Pairs] = []
        self.failures: dict[int, str] = {}
        self.sizes = [size_of(model, level) for level in range(9)]
        self.plain = (
            self.sizes[0].set_up + len(self.peaks.numbers) * self.sizes[0].solve + _FREE_WORK
        )
        self.left = study.failure.refinement * self.plain
        self.spare = self.plain  # that all rare events share
        self.good = np.flatnonzero(~np.isnan(self.peaks.values[..., STRESS]).all(axis=1))
        self.aside = np.zeros((2, len(self.good)), bool)  # see `Correction`
        self.varying = sorted(set(study.strength_fields) - set(study.random_numbers))
        steps = len(study.loading.steps)
        self.columns = [
            (step, event)
            for step in range(steps - 1, -1, -1 - steps // 8)
            for event in model.events[:: 1 + len(model.events) // 8]
        ]

    @threadpool_limits.wrap(limits=1)
    def corrected(self) -> Corrected:
        if self.run.model.criterion.failure.judge == "quadrature":
            return Corrected(self.peaks, None)
        return Corrected(self.peaks, self._measure())

    def beyond(self, error: MeshError, samples: Samples, numbers: Array, event: Event) -> MeshError:
        """For a rare event: the same with some pairs more, spread over these of its samples.

        Its `meshes`, `failures` and `seconds` are those pairs' alone.
        """
        own = replace(error, meshes=(), failures={}, seconds=0.0)
        if self.first is None or not len(numbers):
            return own
        corrections = (pair[event.quantity] for pair in error.corrections)
        scatter = max(np.nanmax(each.fitted(each.coarse)[1], initial=0) for each in corrections)
        wanted = _FAR * (8 if scatter > _SCATTERED * abs(event.limit) else 1)
        wanted = min(wanted, len(numbers), max(_FAR, int(self.spare / self._each(self.count))))
        self.spare -= wanted * self._each(self.count)
        numbers, spent = (
            np.sort(numbers[np.linspace(0, len(numbers) - 1, wanted).astype(int)]),
            self.climber.seconds,
        )
        coarse = read_peaks(samples.only(numbers)).values
        with suppress(NoFinerMesh):
            new, failures = self.climber(samples, numbers, coarse, self.count, int(self.solved))
            found = self._corrections(_joined(self.first, replace(new, numbers=-1 - numbers)))
            meshes = [(self.climber.unknowns[1], wanted)] if self.solved else []
            seconds = self.climber.seconds - spent
            return replace(
                own, corrections=found, meshes=meshes, failures=failures, seconds=seconds
            )
        return own

    def _measure(self) -> MeshError:
        unmeasured = self._idle() or self._obstacle(1, _FEWEST)
        advice, spent = None, self.climber.seconds
        for solved in () if self._idle() else (False,) if unmeasured else (True, False):
            try:
                self.solved = solved
                self.count = self._pilot()
                break
            except NoFinerMesh as why:
                unmeasured = unmeasured or str(why)
        while self.solved and self._doubt_matters() and not advice:
            advice = self._double() if self._wants_more() else self._deepen()
        while self.first and (more := self._doubtful(self.count)).size:
            self._add(more, self.count)
        if unmeasured and not self._idle() and self.run.study.material:
            advice = self._remedy(1, _FEWEST)
        counts = [len(self.first.numbers)] if self.first and self.solved else []
        counts += [len(pairs.numbers) for pairs in self.deeper]
        meshes = [
            (self.climber.unknowns[k + 1], n + sum(counts[k + 1 :])) for k, n in enumerate(counts)
        ]
        seconds = self.climber.seconds - spent
        return MeshError(
            self._corrections(self.first), meshes, unmeasured, advice, self.failures, seconds
        )

    def _idle(self) -> str | None:
        if not self.run.model.events:
            return "the study asks for no probability"
        if self.samples.survey.missing:
            return "the run is partial"
        if not self.run.study.failure.refinement:
            return "failure.refinement is 0"
        return None if len(self.good) else "no sample converged"

    def _obstacle(self, level: int, count: int) -> str | None:
        if self.run.study.solver:
            return "another solver is used"
        if self._work(level, count) > self.left:
            return "a finer mesh would cost more than failure.refinement allows"
        return None

    def _work(self, level: int, count: int) -> float:
        """Of setting up this level, and of solving so many samples on all up to it."""
        own, each = (
            self.sizes[level],
            sum(s.solve + 2 * s.judging for s in self.sizes[1 : level + 1]),
        )
        return own.set_up + own.building + min(count, len(self.good)) * each

    def _remedy(self, level: int, count: int) -> str:
        is_linear = self.run.mesh.blocks[0].element.degree == 1
        size = f"elements {2 ** (level - is_linear)} times as small"
        mesh = size if not is_linear else "hex27 elements" if level == 1 else f"hex27 {size}"
        lacking = (self._work(level, count) - self.left) / self.plain
        wanted = np.ceil(self.run.study.failure.refinement + lacking)
        return f"use {mesh}" + f", or set failure.refinement = {wanted:.0f}" * bool(lacking > 0)

    def _pilot(self) -> int:
        """Returns the number of levels that the pairs climb."""
        if not (self.solved or self.varying):
            return 0
        first, count = self.sizes[1], 1
        self.left -= first.building + first.set_up * self.solved
        # A rough strength gets finer points of its own, as long as many samples can still be judged.
        while (
            self._order(self.varying, count) < 1.5 and self.sizes[count + 1].points < _MOST_POINTS
        ):
            pairs = 2 * _FEWEST if count == 1 else 100
            if self.sizes[count + 1].building + pairs * self._each(count + 1) > self.left:
                break
            self.left -= self.sizes[count := count + 1].building
        study = self.run.study
        inputs = sorted(set(study.inputs) - set(study.random_numbers))
        self.rough = Roughness(
            self._order(inputs, 1) if inputs else None,
            self._order(self.varying, count - 1) if self.varying else None,
        )
        event = self.run.model.events[0]
        worst = np.fmax.reduce(self.peaks.values[self.good, :, event.quantity], axis=1)
        ranks = _PILOT[: max(_FEWEST, int(self.left / 2 / self._each(count)))]
        rows = self.good[np.argsort(worst, kind="stable")]
        self._add(np.unique(rows[np.rint(ranks * (len(rows) - 1)).astype(int)]), count)
        return count

    def _each(self, count: int) -> float:
        return self.sizes[1].solve * self.solved + sum(s.judging for s in self.sizes[1 : count + 1])

    def _order(self, names: Sequence[str], level: int) -> float:
        mesh, found = self.run.mesh, [2.0]
        across = (self.sizes[level].points / mesh.element_count) ** (1 / 3)
        for table in map(self.run.study.fields.__getitem__, names):
            scaled = table.model.scaled(table.at_nodes(mesh))
            size = np.median(np.ptp(scaled[mesh.cells], axis=1).max(axis=1))
            found.append(order_of(table.model, size / across / 2))
        return min(found)

    def _add(self, rows: Array, count: int) -> None:
        new, failures = self._climb(rows, count, int(self.solved))
        self.left -= len(rows) * self._each(count)
        self.failures |= failures
        self.first = _joined(self.first, new) if self.first else new

    def _deepen(self) -> str | None:
        """Solve a few samples on the next finer mesh. Returns advice if that cannot be done."""
        level = len(self.deeper) + 2
        if self._obstacle(level, _DEEP) or level == len(self.sizes) - 1:
            return self._remedy(level, _DEEP)
        self.left -= self._work(level, _DEEP)
        if isinstance(pairs := self._near_failure(level, _DEEP, np.empty(0)), str):
            return pairs
        self.deeper.append(pairs)
        return None

    def _double(self) -> str | None:
        """Solve as many samples again on the finest mesh. Returns advice if one fails."""
        level, done = len(self.deeper) + 1, self.deeper[-1].numbers
        count = max(_DEEP, len(done))
        self.left -= self._work(level, count) - self._work(level, 0)
        if isinstance(pairs := self._near_failure(level, count, done), str):
            return pairs
        self.deeper[-1] = _joined(self.deeper[-1], pairs)
        return None

    def _near_failure(self, level: int, count: int, done: Array) -> Pairs | str:
        """So many samples, other than those `done`, on this level; or else advice."""
        fresh = np.flatnonzero(~np.isin(self.peaks.numbers[self.good], done))
        nearest = [np.argsort(abs(gaps[fresh]), kind="stable")[:count] for gaps, _ in self._gaps()]
        rows = fresh[list(dict.fromkeys(np.transpose(nearest).ravel()))[:count]]
        try:
            pairs, failures = self._climb(self.good[np.sort(rows)], level, level)
            if failures:
                raise NoFinerMesh(next(iter(failures.values())))
        except NoFinerMesh as why:
            return f"find out why a yet finer mesh fails: {why}"
        return pairs

    def _wants_more(self) -> bool:
        """On the finest mesh, if their scatter is most of its doubt. Half of the work that is left is
        kept for the first finer one.
        """
        if not self.deeper:
            return False
        level, count = len(self.deeper) + 1, len(self.deeper[-1].numbers)
        scattered = is_scattered(self.deeper[-1], level - 1)
        return (
            any(scattered[step, event.quantity] for step, event in self.columns)
            and 2 * count <= min(len(self.good), _MOST_DEEP)
            and self._work(level, count) - self._work(level, 0) < self.left / 2
        )

    def _climb(self, rows: Array, count: int, solved: int) -> tuple[Pairs, dict[int, str]]:
        numbers, coarse = self.peaks.numbers[rows], self.peaks.values[rows]
        return self.climber(self.samples, numbers, coarse, count, solved)

    def _corrections(self, first: Pairs | None) -> list[list[Correction]]:
        file, aside = self.run.model.file, [self.peaks.numbers[self.good[a]] for a in self.aside]
        return corrections_of(file, self.peaks, first, self.solved, self.deeper, self.rough, aside)

    def _doubt_matters(self) -> bool:
        """Of the meshes alone: neither more pairs nor a strength's detail would be helped."""
        assert self.first is not None
        doubts = beyond_the_meshes(self.run.mesh, self.first, self.deeper, self.rough.inputs)[1]
        error = MeshError(whole := self._corrections(self.first))
        is_steered = self.samples.name == PRIOR
        rare = Corrected(self.peaks, error).rare_events(self.run.study) if is_steered else []
        for step, event in self.columns:
            if (doubt := doubts[step, event.quantity]) < _NEGLIGIBLE:
                continue
            values = self.peaks.values[:, step, event.quantity]
            likely = whole[step][event.quantity](values, self.peaks.numbers)[1]
            # A rare event is as sensitive to the peak, and its own interval is narrow.
            if _widens(likely, doubt, event) or (
                event in rare and (likely > event.limit).sum() < 20
            ):
                return True
        return False

    def _gaps(self) -> Iterator[tuple[Array, Array]]:
        """For each column: the good samples' corrected peaks less the limit, and how unsure they are."""
        corrections = self._corrections(self.first)
        for step, event in self.columns:
            own = corrections[step][event.quantity]
            values = np.nan_to_num(self.peaks.values[self.good, step, event.quantity], nan=1e30)
            yield own.expected(values)[1] - event.limit, np.hypot(*own.fitted(values)[1:]) + 1e-30

    def _doubtful(self, count: int) -> Array:
        """The next samples to pair: those whose verdict may be wrong, until few enough are."""
        assert self.first is not None
        done = len(self.first.numbers)
        fresh = ~np.isin(self.peaks.numbers[self.good], self.first.numbers)
        need, doubts = 0.0, np.zeros(self.aside.shape)
        for (_, event), (gaps, unsure) in zip(self.columns, self._gaps(), strict=True):
            wrong = special.ndtr(-np.abs(gaps) / unsure)
            wrong /= np.sqrt(1 + min((gaps > 0).sum(), (gaps <= 0).sum()))
            need = max(need, wrong[fresh].sum())
            doubts[event.quantity] = np.maximum(doubts[event.quantity], wrong)
        scores = fresh * doubts.max(axis=0)
        most = min(
            max(done, 16), _MOST - done, self.left / self._each(count), (scores > 1e-4).sum()
        )
        chosen = np.argsort(-scores, kind="stable")[: max(int(most), 0) * (need > 0.2)]
        for quantity in {event.quantity for _, event in self.columns} if len(chosen) else ():
            self.aside[quantity, chosen] = True
            self.aside[quantity] &= doubts[quantity] < scores[chosen[-1]]
        return self.good[np.sort(chosen)]


def _joined(old: Pairs, new: Pairs) -> Pairs:
    return Pairs(*(np.concatenate([getattr(p, f.name) for p in (old, new)]) for f in fields(new)))


def _widens(peaks: Array, doubt: float, event: Event) -> bool:
    ends = peaks + np.multiply.outer([-doubt, 0, doubt], np.abs(peaks))
    return widening(with_mesh_error(lambda p: exceeding(p, event.limit), ends)) > _WIDENING
