"""The report's parts on a rare event's most likely failure, and on the risk against a load."""

import numpy as np

from hpcuq.analyses.estimates import Probability
from hpcuq.analyses.results import Results
from hpcuq.figures import charts
from hpcuq.figures.labels import STRESS
from hpcuq.figures.maps import Map, maps
from hpcuq.figures.views import View
from hpcuq.pages.draft import Draft
from hpcuq.pages.page import Item, Picture, Section, Table


def doubts_of(event: str, p: Probability, asked: bool) -> list[str]:
    """What has to be said of the further solves."""
    if (steered := p.steered) is None:
        return []
    doubts, more = (
        [],
        " Raise the budget in [failure] rare."
        if asked
        else " For more, add rare = {} to [failure].",
    )
    if steered.estimate and steered.error > steered.wanted:
        seen = (
            f"the error is {100 * steered.error:.0f} %"
            if np.isfinite(steered.error) and p.best is steered.estimate
            else "they gave no narrower interval"
        )
        doubts.append(f"For {event}, the budget of solves ran out, and {seen}.{more}")
    elif steered.solves and not steered.estimate:
        doubts.append(f"For {event}, the budget of solves ran out, and no failure was seen.{more}")
    elif asked and not steered.estimate:
        doubts.append(f"For {event}, no way of failing was found with a probability above 1e-16.")
    if p.is_contradicted:
        doubts.append(
            f"For {event}, plain sampling found failures, or samples that may be, which the "
            "sharper estimate misses. So that one is shown only for comparison."
        )
    if steered.finer and (failed := steered.finer.failures):
        doubts.append(
            f"For {event}, {len(failed)} failing samples did not converge on the finer mesh."
        )
    return doubts


def add_likeliest(results: Results, view: View, draft: Draft) -> None:
    if not results.likeliest:
        return
    (event, found), study = next(iter(results.likeliest.items())), results.study
    name, place = draft.name_of(event, study.failure.label), draft.labels.place(found.place)
    single, amount = found.numbers["numbers"], draft.labels.amount
    values = "".join(f", with {n} = {amount(x, n, 4)}" for n, x in list(single.items())[:1])
    draft.headlines.append(f"The most likely {name} begins at {place}{values}.")
    items: list[Item] = [
        f"Failures begin most often at or near {place}. These are the means over those that do. "
        "`hpcuq export DIR FILE --failures` gives all failing samples, with their weights."
    ]
    if single:
        rows = [
            (n, amount(study.fields[n].distribution.median, n, 4), amount(x, n, 4))
            for n, x in single.items()
        ]
        items.append(Table(("Random number", "Median", "In that failure"), rows))
    pictures = [Map(n, v, "cividis", of=n) for n, v in found.fields.items() if n not in single][:5]
    pictures.append(Map(study.failure.label, found.stress, of=STRESS))
    items.append(Picture.of(maps(view, pictures, 3), f"That failure, averaged {view.note}."))
    draft.sections.append(Section(f"The most likely {name}", items))


def add_curves(results: Results, name: str, draft: Draft) -> None:
    """`name` is the first event's."""
    items: list[Item] = []
    for load, curve in results.curves.items():
        if all(e.method == "upper-bound" for e in curve.estimates):
            most = draft.labels.amount(curve.values.max(), load)
            items.append(f"No sample fails at any value of {load} up to {most}.")
            continue
        rows = [
            (np.nan if e.method == "upper-bound" else e.probability, *e.interval)
            for e in curve.estimates
        ]
        caption = (
            f"P({name}) if {load} were known to have this value, with its 95 % interval. It takes each "
            "sample's peak to grow with the load as the nominal body's does. Where there is a band "
            "and no line, no sample fails."
        )
        items.append(
            Picture.of(charts.against_load(curve.values, np.transpose(rows), load, name), caption)
        )
    if items:
        draft.sections.append(Section("Risk against the load", items))
