"""The work behind a sensitivity: samples in which groups of fields are swapped for another's.

Each row depends on its number alone, so any thread or rank may compute it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpcuq.analyses.additive import Additive
from hpcuq.arrays import Array
from hpcuq.fields import generator
from hpcuq.model import Model
from hpcuq.model.inputs import Fields
from hpcuq.model.model import stacked
from hpcuq.runs import Samples

BLOCK, _SHUFFLES = 64, 12  # draws in a row of the approximation alone; how often they are mixed
BLOCKS = 1 << 40  # where their numbers begin, far beyond those of the plain samples
Row = tuple[dict[str, Array], str | None]  # its arrays, and why a solve failed
_Felt = tuple[int, ...]  # tells apart the draws that need solves of their own


@dataclass(frozen=True, eq=False)
class Trial:
    """A row before its solves. `finish` makes its arrays from the true peaks of the `draws`."""

    draws: Sequence[Fields]
    finish: Callable[[Array], dict[str, Array]]
    known: dict[_Felt, Array] = field(default_factory=dict)  # judged outputs that are stored


@dataclass(frozen=True, eq=False)
class Swaps:
    """`samples` from the number `fitted` on are those that the approximation has not seen."""

    samples: Samples
    fitted: int
    quantity: int
    additive: Additive

    @property
    def model(self) -> Model:
        return self.samples.model

    def block(self, number: int) -> Trial:
        """The approximation alone. `values` is (pairs, 2 + groups), as `shares.products` takes it.

        For each field, `moves` is by element the mean of Δx Δy / 2 and `spreads` that of Δx² / 2.
        `guesses` holds the draws' own peaks.
        """
        means = []

        def draws() -> Iterator[Fields]:
            for k in range(BLOCK):
                fields = self.model.inputs.draw(BLOCKS + BLOCK * number + k)
                means.append(self._by_element(fields))
                yield fields

        terms, peaks = self.additive.terms(self.model, draws()), self.additive.peaks
        x, groups = np.stack(means, axis=1), np.arange(len(terms))[:, None]
        values, pulls = [], np.zeros(terms.shape[:2])
        rng = generator(self.model.study.seed, "/sensitivity/block", number)
        for _ in range(_SHUFFLES):
            # Groups are independent, so each may be shuffled by itself. Their chance correlations
            # then average out, which would otherwise be most of the error.
            order = rng.permuted(np.tile(np.arange(BLOCK), (len(terms), 1)), axis=1)
            mixed = terms[groups, order]
            own = peaks(whole := mixed.sum(axis=0))
            moved = peaks(whole - mixed + np.roll(mixed, 1, axis=1))
            values.append(np.column_stack([own, np.roll(own, 1), *moved]))
            pulls[groups, order] += np.roll(moved - own, -1, axis=1) - (moved - own)
        moves = np.einsum("fk,fke->fe", pulls[self._mapped[1]], x) / (2 * _SHUFFLES * BLOCK)
        found = {"values": np.vstack(values), "moves": moves, "spreads": x.var(1, ddof=1)}
        return Trial([], lambda _: found | {"guesses": peaks(terms.sum(axis=0))})

    def pair(self, number: int) -> Trial:
        """`true` and `approximate` values, (2 + groups,), and the `changes` Δx by element."""
        first = self.fitted + 2 * number
        a, b = (self.model.inputs.draw(n) for n in (first, first + 1))
        draws = [a, b, *(swapped(a, b, group) for group in self.additive.groups)]
        stored, key = self.samples.within(range(first, first + 2)), self.model.judged_output
        known = {
            self._felt(draws[n - first]): output
            for batch in stored.batches([key])
            for n, output in zip(batch["number"], batch[key], strict=True)
        }
        changes = (self._by_element(b) - self._by_element(a)).astype(np.float32)
        found = {"approximate": self._approximate(draws), "changes": changes}
        return Trial(draws, lambda true: found | {"true": true}, known)

    def single(self, number: int, peak: float | None) -> Trial:
        """The `true` and the `approximate` peak of one draw, which is solved unless it is known."""
        draws = [self.model.inputs.draw(number)]
        found = {"approximate": self._approximate(draws)}
        if peak is None:
            return Trial(draws, lambda true: found | {"true": true})
        return Trial([], lambda _: found | {"true": np.array([peak])})

    def _approximate(self, draws: Sequence[Fields]) -> Array:
        """(draws,): their peaks."""
        return self.additive.peaks(self.additive.terms(self.model, draws).sum(axis=0))

    def rows(self, trials: Iterable[Trial]) -> list[Row]:
        """Trials wait for each other until their solves fill a batch."""
        found, waiting = list[Row](), list[Trial]()
        for trial in trials:
            waiting.append(trial)
            if sum(len(self._unsolved(each)) for each in waiting) >= self.model.batch:
                found, waiting = found + self._solve(waiting), []
        return found + self._solve(waiting)

    def _solve(self, trials: Sequence[Trial]) -> list[Row]:
        model, key, unsolved = self.model, self.model.judged_output, [*map(self._unsolved, trials)]
        draws, size = [fields for own in unsolved for fields in own.values()], model.batch
        batches = (model.solved_together(draws[k : k + size]) for k in range(0, len(draws), size))
        solved, rows = (sample for batch in batches for sample in batch), list[Row]()
        for trial, own in zip(trials, unsolved, strict=True):
            samples = {felt: next(solved) for felt in own}
            known = trial.known | {felt: sample.arrays[key] for felt, sample in samples.items()}
            true = [
                model.peaks(stacked([fields], "fields/") | {key: known[self._felt(fields)][None]})
                for fields in trial.draws
            ]
            failures = [sample.failure for sample in samples.values() if sample.failure]
            arrays = trial.finish(np.array([each[0, self.quantity] for each in true], float))
            arrays |= {"solves": np.array([len(samples), len(failures)])}
            rows.append((arrays, next(iter(failures), None)))
        return rows

    def _unsolved(self, trial: Trial) -> dict[_Felt, Fields]:
        """Draws that share the fields which the solver feels share one solve."""
        draws = {self._felt(fields): fields for fields in trial.draws}
        return {felt: fields for felt, fields in draws.items() if felt not in trial.known}

    def _felt(self, fields: Fields) -> _Felt:
        return tuple(id(fields[name]) for name in self.additive.readings)

    @property
    def _mapped(self) -> tuple[list[str], list[int]]:
        return mapped(self.model, self.additive.groups)

    def _by_element(self, fields: Fields) -> Array:
        """(fields, elements): the mean of each that is `mapped`."""
        elements = self.model.mesh.element_of_point
        sums = [np.bincount(elements, fields[name]) for name in self._mapped[0]]
        counts = np.bincount(elements)
        return np.reshape(sums, (-1, len(counts))) / counts


def mapped(model: Model, groups: Sequence[Sequence[str]]) -> tuple[list[str], list[int]]:
    """The fields that vary in space, and the group of each."""
    numbers = model.study.random_numbers
    found = {name: k for k, group in enumerate(groups) for name in group if name not in numbers}
    return list(found), list(found.values())


def swapped(fields: Fields, other: Fields, names: Sequence[str]) -> Fields:
    """With these from the `other`."""
    return fields | {name: other[name] for name in names}
