"""The report's opening: the probability, what it rests on, where failure begins and what drives it."""

import math
from collections.abc import Sequence

import numpy as np

from hpcuq.analyses.findings import NOT_VALIDATED, Beginnings, Wall, beginnings_of, wall_of
from hpcuq.analyses.places import Places
from hpcuq.analyses.results import Results
from hpcuq.analyses.stresses import Stresses
from hpcuq.figures.labels import LENGTH, STRESS, Labels, number
from hpcuq.model.events import RATIO
from hpcuq.pages.draft import Draft
from hpcuq.pages.page import Item, Point, Section, Table
from hpcuq.risk import Estimate

_METHODS = {
    "importance-sampling": "importance sampling, which steers further samples towards failure",
    "subset-sampling": "subset sampling, which steers further samples towards failure",
    "control-variate": "the surrogate's predictions, corrected by true solves",
}
_MOST_NAMED = 4
_STANDS_OUT = 0.2  # the share of the peaks from which one place is worth naming alone


def add_answer(results: Results, stresses: Stresses, draft: Draft) -> None:
    """None is given if the measurements contradict the model."""
    if results.identification and results.identification.rejected:
        return
    if not stresses.statistics:
        title, *words = ["There is no answer, because no sample converged."]
    elif stresses.probabilities:
        title, *words = _probabilities(results, stresses, draft)
    else:
        title, *words = _peak(results, stresses, draft.labels)
    items: list[Item] = [*words]
    if wall := wall_of(results):
        table = _wall(wall, results, draft.labels)
        draft.headlines += ["{}: {}, at {}".format(*row) for row in table.rows[:-1] if row[2]]
        draft.headlines.append(NOT_VALIDATED)
        if (share := sum(place.share for place in wall.at_ends)) >= _STANDS_OUT:
            draft.alerts.append(
                f"{percent(share)} of the peaks lie at an end of the wall, most of them near "
                f"{draft.labels.place(wall.at_ends[0].at)}. So the result depends on how that end is "
                "cut and held. Clip the vessel further out, where it is round."
            )
        items += [
            Table(table.header, [row for row in table.rows if row[1]]),
            Point(NOT_VALIDATED, ""),
        ]
    if (places := stresses.places) and (beginnings := beginnings_of(results)):
        items += [
            Point("What it rests on.", _basis(results, stresses, draft.labels)),
            _where(beginnings, results, stresses, draft.labels),
            Point("What drives it.", _drivers(results, places, draft)),
        ]
    draft.answer = Section(title, items)


def _probabilities(results: Results, stresses: Stresses, draft: Draft) -> list[str]:
    """The first event's sentence, and what else is to be said."""
    label = results.study.failure.label

    def sentence(number: int) -> str:
        event, best = (p := stresses.probabilities[number]).event, p.best
        limit = draft.labels.amount(f"{event.limit:g}", STRESS)
        what = "of rupture" if event.quantity == RATIO else f"that {_the(label)} exceeds {limit}"
        return f"The probability {what} is {_chance(best)}."

    best = stresses.probabilities[0].best
    if best.method == "upper-bound":
        text = (
            f"None of the {results.samples:,} samples failed. So this is only the upper end of a 95 % "
            "interval, and the probability may be far smaller."
        )
    else:
        text = f"Its 95 % interval is {best.words()[1]}."
    if results.failures:
        text += (
            f" It counts the {len(results.failures):,} samples that did not converge as failures."
        )
    if results.identification:
        text += " It is this specimen's, given the measurements, over all load steps."
    others = map(sentence, range(1, min(len(stresses.probabilities), _MOST_NAMED)))
    return [sentence(0), " ".join([text, *others])]


def _chance(estimate: Estimate) -> str:
    p, text = estimate.probability, estimate.words()[0]
    if not 0 < p <= 0.5:
        return f"{text}, or about {percent(p)}" if 0.5 < p < 0.99 else text
    step = 10 ** max(math.floor(math.log10(1 / p)) - 1, 0)  # to two digits
    if estimate.method == "upper-bound":
        return f"{text}, or less than 1 in {step * math.floor(1 / p / step):,}"
    return f"{text}, or about 1 in {step * round(1 / p / step):,}"


def _peak(results: Results, stresses: Stresses, labels: Labels) -> list[str]:
    assert stresses.statistics is not None
    numbers = stresses.statistics.numbers
    mean = labels.amount(numbers["peak_mean"], STRESS)
    return [
        f"The peak of {_the(results.study.failure.label)} is {mean} on average.",
        f"Its standard deviation is {labels.amount(numbers['peak_std'], STRESS, 2)}. For a "
        "probability of failure, give [failure] a strength or thresholds.",
    ]


def _wall(wall: Wall, results: Results, labels: Labels) -> Table:
    """A row has no value if the run does not give it."""
    percentile = results.study.failure.percentile
    peak = f"percentile {percentile:g}" if percentile else "peak"
    (diameter, widest), stress, index = wall.diameter, wall.stress, wall.index
    begins = wall.beginnings.places[0].at if wall.beginnings else None
    rows = [
        ("Largest diameter", labels.amount(diameter, LENGTH), widest),
        (
            f"Wall stress ({peak})",
            stress and f"{number(stress['mean'])} ± {labels.amount(stress['std'], STRESS, 2)}",
            stress and stress["place"],
        ),
        (
            f"Rupture index (stress / strength, {peak})",
            index and f"{index['mean']:.3g} on average, and at most {index['largest']:.3g}",
            index and index["place"],
        ),
        ("Probability of rupture", begins and wall.rupture and wall.rupture.words()[0], begins),
    ]
    worded = [(name, text or "", labels.place(at) if at else "") for name, text, at in rows]
    return Table(("Quantity", "Value", "Where it is highest"), worded)


def _basis(results: Results, stresses: Stresses, labels: Labels) -> str:
    study, label = results.study, results.study.failure.label
    words = [f"Failure is judged by {_the(label)}, {stresses.criterion}."]
    words += ["Rupture means that it exceeds the strength."] * bool(stresses.rupture)
    names = [
        f"“{name}”"
        + f" (median {labels.amount(study.medians[name], name)})" * (not results.identification)
        for group in study.groups
        for name in group
    ]
    if len(names) > 2 * _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    varied = f" of {_listed(names)}" if names else ""
    kind = "posterior" if results.identification else "random"
    text = f"There are {results.samples:,} {kind} samples{varied}"
    if not stresses.probabilities:
        return " ".join([*words, f"{text}."])
    if method := _METHODS.get(stresses.probabilities[0].best.method):
        text += f". The estimate comes from {method}"
    words.append(f"{text}.")
    words += [f"It took {results.solves:,} solves in all."] * (results.solves > results.samples)
    error = results.mesh_error
    mesh = f" and {'a guess at ' * bool(error.unmeasured)}the mesh's error" if error else ""
    words.append(
        f"The interval covers the sampling{mesh}. It takes the study's material, loads"
        f"{', strength' * bool(stresses.rupture)} and distributions to be right."
    )
    return " ".join(words)


def _where(found: Beginnings, results: Results, stresses: Stresses, labels: Labels) -> Point:
    first, *others = found.places
    reach, place = labels.amount(found.reach, LENGTH), labels.place(first.at)
    text = (
        "Most often" if first.share >= _STANDS_OUT else "No one place stands out. Most often it is"
    )
    # A rare event's first place is its likeliest point, whatever its share.
    if others and others[0].share > first.share:
        text = "The likeliest single point is"
    text += f" near {place}, which is marked 1 below: "
    if found.of_failures:
        head = "Where failure begins."
        text += f"{percent(first.share)} of the failures begin within {reach} of it."
    else:
        head = "Where it comes closest to failing." if stresses.probabilities else "Where it peaks."
        peak = "stress over strength" if stresses.rupture else results.study.failure.label
        text += (
            f"in {percent(first.share)} of the samples, {_the(peak)} peaks within {reach} of it."
        )
    if others:
        text += f" The next place is {labels.place(others[0].at)}, with {percent(others[0].share)}."
    return Point(head, text)


def _drivers(results: Results, places: Places, draft: Draft) -> str:
    words = []
    if (found := results.sensitivity) and found.variance:
        totals = (found.failure.shares if found.failure else found.variance).total[0]
        shares = [
            f"“{'” with “'.join(found.groups[k])}” {percent(np.clip(totals[k], 0, 1))}"
            for k in np.argsort(-totals, kind="stable")[:_MOST_NAMED]
        ]
        words.append(
            f"The inputs' total shares in {'whether it fails' if found.failure else 'the peak'} are "
            f"{_listed(shares)}. Inputs that act together each count that part."
        )
    if drivers := places.drivers[:_MOST_NAMED]:
        amount = draft.labels.amount
        apart = [
            f"a {'high' if d.score > 0 else 'low'} “{d.name}” ({amount(d.value, d.name)}, where "
            f"{amount(d.usual, d.name)} is usual)"
            for d in drivers
        ]
        words.append(
            f"At their worst place, the {places.worst:,} worst samples have {_listed(apart)}."
            + " The most unusual comes first." * (len(apart) > 1)
        )
    elif not words:
        words.append(
            "No input sets the worst samples apart beyond chance."
            if places.worst
            else "There are too few samples to tell."
        )
    if not (results.study.sensitivity or results.identification) and results.study.groups[1:]:
        words.append("For each input's share, add [sensitivity] to the study.")
    return " ".join(words)


def percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def _the(label: str) -> str:
    return f"the {label}" if " " in label else label


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
