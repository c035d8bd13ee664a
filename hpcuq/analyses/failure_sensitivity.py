"""Which inputs drive the failure, and its probability's derivatives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcuq.analyses.failing import Failing, drawn
from hpcuq.analyses.nudges import Parameter, nudges_of, parameters_of
from hpcuq.analyses.swaps import BLOCKS, Trial
from hpcuq.analyses.trials import FEWEST, Trials
from hpcuq.analyses.variations import DONORS, Variations, evened, excess
from hpcuq.arrays import Array
from hpcuq.fields import generator
from hpcuq.model import Event
from hpcuq.risk import shares
from hpcuq.risk.shares import Shares
from hpcuq.risk.weighted import systematic
from hpcuq.store.folder import checksum

_FEWEST_CHECKED, _FEWEST_CLUSTERS = 10, 3
_MOST_UNKNOWN = 0.1  # the share of the failures whose solve failed, beyond which no slope is given


class Guesses(NamedTuple):
    """What the shares of the variance have shown of the approximation."""

    peaks: Array  # of the draws from `BLOCKS` on
    error: float  # its root mean square, over that of the peaks

    def scatter(self, limit: float) -> float:
        return max(self.error, 2e-3) * max(abs(limit), float(np.median(self.peaks)))


@dataclass(frozen=True, eq=False)
class OfFailure:
    event: Event
    probability: float
    error: float  # its relative standard error
    samples: float  # the failing ones that were used, by their effective number
    shares: Shares
    derivatives: Mapping[Parameter, Array]  # of ln P, each with the ends of its interval

    def derivative(self, parameter: Parameter) -> Array:
        """Of P itself, with an interval that holds P's own error too."""
        slope, _, high = self.derivatives[parameter]
        half = np.hypot(high - slope, 1.96 * self.error * slope)
        return self.probability * (slope + half * np.array([0, -1, 1]))


def of_failure(trials: Trials, failing: Failing, guesses: Guesses, budget: int) -> OfFailure | None:
    """All ranks call this. None, with a note, if the failing samples or the `budget` are too few."""
    study, end = trials.run.study, int(trials.solves[0]) + budget
    used = [name for name in study.fields if name not in study.unused_fields]
    parameters = parameters_of(trials.run.model, used)
    nudging = sum(parameter.field in study.inputs for parameter in parameters)
    if failing.numbers is not None:
        failing = _screened(trials, failing, guesses, budget // 3)
    # A sample whose peak is not known takes a solve. One that is checked takes those of its nudges.
    count = min(int(np.count_nonzero(failing.weights)), 2 * budget // 5)
    own, swaps = failing.peaks is None, 2 * len(study.groups)
    left, each = end - int(trials.solves[0]) - count * own, nudging + (not own)
    checked = min(count, left // (each + 2 * swaps))
    if lack := _lack(failing, checked, _FEWEST_CHECKED * 3 * (each + 2 * swaps + 1)):
        trials.notes.append(f"There is no sensitivity of the failure, because {lack}.")
        return None

    rng = generator(study.seed, "/sensitivity", 0)
    order, weights, few = shares.by_priority(failing.weights, (count, checked), rng)
    scatter = 1.5 * guesses.scatter(failing.limit)  # a swap has the errors of two peaks
    varied = _Varied(trials, failing, order[:count], float(f"{scatter:.2g}"))
    rows, clusters = varied.rows(parameters, checked), failing.clusters[order[:count]]
    checks = min(left - checked * each, 2 * count * swaps)
    *errors, counts = varied.errors(rows, weights, checks, rng)
    found, hopeful = (
        shares.failure_shares(weights, clusters, rows["chances"] + wrong, DONORS, counts)
        for wrong in errors
    )
    return OfFailure(
        failing.event,
        float(failing.weights.sum()),
        failing.error,
        shares.effective_count(weights),
        found.covering(hopeful) if len(study.groups) > 1 else Shares.whole(),
        _derivatives(trials.notes, failing.limit, parameters, rows, weights, clusters, few),
    )


def _lack(failing: Failing, checked: int, enough: int) -> str | None:
    probability, worth = failing.weights.sum(), shares.effective_count(failing.weights)
    if worth < FEWEST - 0.5:
        more = "more samples" if failing.key == "plain" else "a smaller failure.rare.error"
        return f"it needs {FEWEST} failing samples, and has {worth:.0f}. Use {more}"
    if shares.independent_count(failing.weights, failing.clusters) < _FEWEST_CLUSTERS:
        return "too few repeats of the rare event found it. Raise failure.rare.budget"
    if (1 - probability) * worth < FEWEST * probability / 2:
        return "nearly all samples fail"
    if checked < _FEWEST_CHECKED:
        return f"sensitivity.budget is too small. Set it to {enough:,}"
    return None


def _screened(trials: Trials, plain: Failing, guesses: Guesses, most: int) -> Failing:
    """With the failures among at most so many fresh draws that the approximation finds risky.

    The plain samples alone stand for the failures that it would overlook.
    """
    assert plain.numbers is not None and plain.peaks is not None
    border, known = plain.limit - 1.5 * guesses.scatter(plain.limit), plain.peaks.tolist()
    order = np.argsort(guesses.peaks, kind="stable")
    risky = order[guesses.peaks[order] > border]
    if (count := min(most, len(risky))) <= len(known):
        return plain
    rng = generator(trials.run.study.seed, "/sensitivity", 1)
    numbers = np.append(plain.numbers, BLOCKS + risky[systematic(np.ones(len(risky)), count, rng)])
    known += [None] * count

    def prepare() -> Callable[[int], Trial]:
        swaps = trials.swaps
        return lambda row: swaps.single(int(numbers[row]), known[row])

    origin = {"numbers": checksum({"numbers": numbers})}
    rows = trials.rows("risky", len(numbers), "Finding more failures", prepare, origin)
    peaks, is_risky = rows["true"][:, 0], (numbers >= BLOCKS) | (rows["approximate"][:, 0] > border)
    weights = 1 / (len(trials.peaks) + is_risky * len(guesses.peaks) * count / len(risky))
    chosen = (each[~(peaks <= plain.limit)] for each in (numbers, peaks, weights))
    return drawn(trials.run.model, plain.event, plain.limit, *chosen)


@dataclass(eq=False)
class _Varied:
    """The failing samples in this `order`."""

    trials: Trials
    failing: Failing
    order: Array
    scatter: float
    _variations: Variations | None = None

    def rows(self, parameters: Sequence[Parameter], checked: int) -> dict[str, Array]:
        """As `Variations.sample` gives them, with NaN for a parameter that has no nudge."""

        def prepare() -> Callable[[int], Trial]:
            variations, nudges = self._prepared(), nudges_of(self.trials.run.model, parameters)
            places = [parameters.index(own) for nudge in nudges for own in nudge.parameters]

            def spread(found: dict[str, Array]) -> dict[str, Array]:
                for key in ("slopes", "true_slopes"):
                    found[key], own = np.full(len(parameters), np.nan), found[key]
                    found[key][places] = own
                return found

            def trial(rank: int) -> Trial:
                row, way = int(self.order[rank]), 1 - 2 * (rank % 2)
                own = variations.sample(row, way, nudges, rank < checked)
                return replace(own, finish=lambda true: spread(own.finish(true)))

            return trial

        origin = self._origin | {"checked": checked}
        return self.trials.rows("failing", len(self.order), "Varying the failures", prepare, origin)

    def errors(
        self, rows: Mapping[str, Array], weights: Array, count: int, rng: np.random.Generator
    ) -> list[Array]:
        """Of the chances, by about `count` solves: if those that fail are failures, and if they are not.

        Both are (samples, swaps), and unbiased. The third array counts each swap's solves.
        """
        odds = np.array([weights * evened(doubts) for doubts in rows["doubts"].T])
        odds *= ((1 + evened(weights @ rows["doubts"])) / odds.sum(axis=1))[:, None]
        odds *= count / odds.sum()
        swaps, ranks = np.unravel_index(systematic(odds.ravel(), count, rng), odds.shape)

        def prepare() -> Callable[[int], Trial]:
            check, peaks = self._prepared().check, rows["peak"][:, 0]
            return lambda n: check(n, int(self.order[ranks[n]]), int(swaps[n]), peaks[ranks[n]])

        origin = self._origin | {"checks": checksum({"ranks": ranks, "swaps": swaps})}
        found = self.trials.rows("checks", count, "Checking the swaps", prepare, origin)
        true, expected, undo = (found[key][:, 0] for key in ("true", "expected", "weight"))
        limit, errors = self.failing.limit, np.zeros((2, *odds.shape))
        for own, fails in zip(errors, (~(true <= limit), true > limit), strict=True):
            np.add.at(own, (swaps, ranks), undo * (fails - expected) / odds[swaps, ranks])
        return [*errors.mT, np.bincount(swaps)]

    @property
    def _origin(self) -> dict[str, object]:
        failing = self.failing
        numbers = self.order[:0] if failing.numbers is None else failing.numbers
        samples = checksum({"order": self.order, "numbers": numbers})
        return {"origin": [failing.key, samples, f"{failing.limit:.6g}", self.scatter]}

    def _prepared(self) -> Variations:
        """Only if there is work to do, and before threads share it."""
        if self._variations is None:
            self._variations = Variations(self.trials.swaps, self.failing, self.scatter)
            _ = self._variations.donors
        return self._variations


def _derivatives(
    notes: list[str],
    limit: float,
    parameters: Sequence[Parameter],
    rows: Mapping[str, Array],
    weights: Array,
    clusters: Array,
    checked: Array,
) -> dict[Parameter, Array]:
    beyond, slopes = excess(rows["peak"][:, 0], limit), rows["slopes"]
    solved, errors = np.isfinite(beyond), (rows["true_slopes"] - slopes)[: len(checked)]
    if np.average(~solved, weights=weights) > _MOST_UNKNOWN:
        notes.append(
            "The probability has no derivatives, because too many of its failures are solves "
            "that did not converge."
        )
        return {}
    own = solved[: len(checked)]
    known = np.average(np.isnan(errors[own]), 0, checked[own]) <= _MOST_UNKNOWN
    for parameter in (p for p, is_known in zip(parameters, known, strict=True) if not is_known):
        paired = np.isfinite(slopes[:, parameters.index(parameter)]).any()
        why = "too many solves failed" if paired else "its sampler gives no paired fields"
        notes.append(f"There is no derivative by the {parameter.name} of {parameter.field}: {why}.")
    slopes = np.where(solved[:, None], slopes, np.nan)[:, known]
    found = shares.log_derivatives(
        weights, clusters, np.where(solved, beyond, 1e30), slopes, checked, errors[:, known]
    )
    return dict(zip((parameters[k] for k in np.flatnonzero(known).tolist()), found.T, strict=True))
