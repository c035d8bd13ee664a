"""The report's parts that compare the posterior with the prior."""

import numpy as np

from hpcuq.analyses.identification import SILENT, Change, Identification
from hpcuq.figures import charts
from hpcuq.figures.maps import Map, maps
from hpcuq.figures.views import View
from hpcuq.model.events import RATIO, STRESS
from hpcuq.pages.draft import Draft
from hpcuq.pages.misfit import misfit_section
from hpcuq.pages.page import Item, Picture, Section, Table
from hpcuq.pages.priors import priors_sections
from hpcuq.study import Study

_FEW = 50  # independent samples
_UNLIKELY = 0.05  # a chance to survive the test


def add_identification(found: Identification, study: Study, view: View, draft: Draft) -> None:
    draft.lead = f"This specimen's posterior, by the {found.method} method: {draft.lead}"
    draft.errors += [found.rejected] if found.rejected else []
    priors = [] if found.rejected else priors_sections(found, draft)
    misfit = misfit_section(found, study, view, draft)
    if found.method == "chaos":
        draft.alerts.append(
            "The chaos update is quick, but overconfident where the model is far from linear. "
            "Confirm it with the default method."
        )
    if found.change:
        risk = _risk(found.change, _survival(found, draft), study, draft)
        draft.sections += [risk, _fields(found.change, view)]
    draft.sections += [*priors, misfit]
    if (effective := found.chains.get("effective_size", _FEW)) < _FEW and not found.rejected:
        draft.alerts.append(
            f"The chains moved slowly: only {effective:.0f} of {found.members:,} samples count as "
            'independent, so the bands may be too narrow. inference.method = "mcmc" runs them longer.'
        )


def _survival(found: Identification, draft: Draft) -> str:
    """Says at the top if the study makes it unlikely, and returns what the risk rests on."""
    if found.survival is None:
        return (
            "The risk rests on the displacements alone, and not on whether the specimen survived."
        )
    share = f"{100 * found.survival['share']:.2g}".replace("1e+02", "100") + " %"
    if not found.survival["used"]:
        draft.alerts.append(
            "By this study the specimen would have torn in the test, so its strength is too low, or "
            "it did tear. The risk does not assume that it survived."
        )
        return "Next to no sample survives the test, so the risk does not assume that this one did."
    if found.survival["share"] < _UNLIKELY:
        draft.alerts.append(
            f"By this study only {share} of such specimens survive the test. The risk assumes that "
            "this one did; if it tore, set measurements.survived = false."
        )
    return f"The risk assumes that the specimen survived the test, as {share} of those like it do."


def _risk(change: Change, basis: str, study: Study, draft: Draft) -> Section:
    label, factors, tested = study.failure.label, study.loading.steps, min(change.risks)
    shown = np.unique(np.linspace(tested, len(factors) - 1, 8).round().astype(int)).tolist()
    rows = []
    for number, event in enumerate(change.risks[tested]):
        for step in shown:
            name, (prior, posterior) = event.name(label), change.risks[step][event]
            load = f"{factors[step]:g}{' (tested)' if step == tested else ''}"
            rows.append((name, load, *prior.words(), *posterior.words()))
            if not number:
                draft.headlines.append(
                    f"P({name}) up to load factor {load}: {prior.words()[0]} before, and "
                    f"{posterior.words()[0]} after"
                )

    interval = "95 % interval"
    header = "Event", "Up to load factor", "Before", interval, "After", interval
    items: list[Item] = [Table(header, rows)] if rows else []
    quantity, name = (
        (RATIO, f"{label} / strength") if study.failure.strengths() else (STRESS, label)
    )
    groups = {
        f"up to load factor {factors[step]:g}": {
            which: peaks[~np.isnan(peaks)]
            for which, found in change.peaks.items()
            if not np.isnan(peaks := found[:, step, quantity]).all()
        }
        for step in sorted({tested, len(factors) - 1})
    }
    if all(groups.values()):
        caption = "The largest value in each sample."
        caption += " Rupture is a ratio above 1." if quantity == RATIO else ""
        items.append(Picture.of(charts.densities(groups, name), caption))
    items.append(
        f"{basis} The intervals cover the sampling and the mesh, and not a wrong law or support. "
        + (
            "For the risk at a higher load than was tested, add its factor to loading.steps, in "
            "a new run."
            if tested == len(factors) - 1
            else "The sections on rupture and stress below are the posterior's, over all load steps."
        )
    )
    return Section("Risk before and after the measurement", items)


def _fields(change: Change, view: View) -> Section:
    rows, items = [], list[Item]()
    for name, field in change.fields.items():
        text = "{:.4g} ± {:.2g}|{:.4g} ± {:.2g}|{:.0%}".format(*field.numbers.values())
        rows.append((name, *text.replace("%", " %").split("|")))
        if not field.is_informed:
            items.append(f"The displacements do not depend on {name}, so it keeps its prior.")
        elif field.values:
            figure = charts.densities({name: field.values}, name)
            items.append(Picture.of(figure, f"The number {name}."))
        else:
            pictures = [
                Map(f"{name}: prior mean", field.prior.mean, scale="mean"),
                Map("posterior mean", field.posterior.mean, scale="mean"),
                Map("share of the spread that is left", field.left, "magma_r"),
                Map("prior standard deviation", field.prior.std, "cividis", "std"),
                Map("posterior standard deviation", field.posterior.std, "cividis", "std"),
            ]
            caption = (
                f"Averaged {view.note}. The third map is the posterior's standard deviation over the "
                f"prior's. It is grey where the data say next to nothing: above {SILENT}, with much "
                "the same mean."
            )
            items.append(Picture.of(maps(view, pictures, 3), caption))
    header = "Field, over the volume", "Prior", "Posterior", "Volume on which the data say nothing"
    return Section("What is inside", [Table(header, rows), *items])
