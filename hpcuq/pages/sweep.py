"""A sweep's report: the risk against the value, and each run against the first."""

from collections.abc import Callable, Sequence

import numpy as np

from hpcuq.analyses.comparison import Case
from hpcuq.arrays import Array
from hpcuq.figures import charts
from hpcuq.figures.labels import Labels
from hpcuq.pages.draft import Draft, cells
from hpcuq.pages.page import Item, Picture, Section, Table
from hpcuq.risk.paired import Difference

_Key = tuple[int, int]
_PEAK, _MOST_PANELS = "mean peak stress", 5


def sweep_report(name: str, cases: Sequence[Case]) -> Draft:
    keys = ", ".join(cases[0].values)
    units = (cases[0].summary or {}).get("units", {})
    draft = Draft(
        f"hpcuq sweep: {name}",
        f"The study at {len(cases)} values of {keys}, on the same normals.",
        Labels(units.get("length", ""), units.get("stress", "")),
    )
    draft.lead += f" Stresses are in {draft.labels.stress}." * bool(draft.labels.stress)
    warned: dict[str, list[str]] = {}
    for case in cases:
        if not case.summary or case.summary["partial"]:
            draft.errors.append(f"This report is not final: the run at {_words(case)} is partial.")
            continue
        for warning in case.summary.get("warnings", ()):
            warned.setdefault(warning, []).append(_words(case))
    draft.alerts += [f"At {keys} = {'; '.join(values)}: {text}" for text, values in warned.items()]
    events = _events(cases)
    if solved := [case for case in cases if case.summary and "criterion" in case.summary]:
        draft.sections.append(_risk(solved, keys, events, draft))
    if any(case.contrast for case in cases):
        draft.sections.append(_differences(cases, keys, events))
    rows = [(_words(c), f"{c.summary['samples']:,}" if c.summary else "0", c.folder) for c in cases]
    text = "Each folder is an ordinary run, with a report of its own."
    draft.sections.append(Section("The runs", [Table((keys, "Samples", "Folder"), rows), text]))
    return draft


def _words(case: Case) -> str:
    return ", ".join(f"{v:.10g}" if isinstance(v, float) else str(v) for v in case.values.values())


def _events(cases: Sequence[Case]) -> dict[_Key, str]:
    """Each one's name, which is a general one if it differs between the runs."""
    names: dict[_Key, str] = {}
    for case in cases:
        for key, (name, _) in case.events.items():
            names[key] = (
                name if names.get(key, name) == name else f"stress > threshold {key[1] + 1}"
            )
    return names


def _plot(
    cases: Sequence[Case], series: dict[str, Array], caption: str, reference: bool = False
) -> Picture:
    key = next(iter(cases[0].values))
    values = [case.values[key] for case in cases]
    return Picture.of(charts.against_values(values, key, series, reference), caption)


def _series(cases: Sequence[Case], of: Callable[[Case], Sequence[float] | None]) -> Array:
    return np.array([of(case) or [np.nan] * 3 for case in cases]).T


def _risk(cases: Sequence[Case], keys: str, events: dict[_Key, str], draft: Draft) -> Section:
    def probability(case: Case, key: _Key) -> Sequence[float] | None:
        if key not in case.events:
            return None
        found = case.events[key][1]
        return np.nan if found.method == "upper-bound" else found.probability, *found.interval

    def peak(case: Case) -> Sequence[float] | None:
        if not (case.summary and (stress := case.summary.get("stress"))):
            return None
        return [stress["peak_mean"] + k * stress["peak_std"] for k in (0, -1, 1)]

    rows = [
        (c.events[key][0], _words(c), *cells(c.events[key][1]))
        for key in events
        for c in cases
        if key in c.events
    ]
    draft.headlines += [
        "P({1}) at {0} = {2}: {3}, 95 % interval {4} ({5})".format(keys, *r) for r in rows
    ]
    series = {
        f"P({name})": _series(cases, lambda case, key=key: probability(case, key))  # type: ignore[misc]
        for key, name in list(events.items())[:_MOST_PANELS]
    }
    series["peak stress: mean ± standard deviation"] = _series(cases, peak)
    caption = (
        "Probabilities have 95 % intervals. A bar with no dot is a run in which no sample failed."
    )
    items: list[Item] = [
        _plot(cases, series, caption if events else "Each sample's largest stress.")
    ]
    if rows:
        items.append(Table(("Event", keys, "Probability", "95 % interval", "Method"), rows))
    return Section("Risk against the value", items)


def _differences(cases: Sequence[Case], keys: str, events: dict[_Key, str]) -> Section:
    found: dict[str, list[Difference | None]] = {
        f"P({name})": [c.contrast.events.get(key) if c.contrast else None for c in cases]
        for key, name in events.items()
    }
    found[_PEAK] = [c.contrast.peak if c.contrast else None for c in cases]
    rows, series = [], {}
    for number, (name, differences) in enumerate(found.items()):
        for case, d in zip(cases, differences, strict=True):
            if d:
                clear = "yes" if min(d.interval) > 0 or max(d.interval) < 0 else "no"
                interval = "{:+.3g} to {:+.3g}".format(*d.interval)
                rows.append((name, _words(case), f"{d.difference:+.3g}", interval, clear))
        if number < _MOST_PANELS or name == _PEAK:
            ends = [(d.difference, *d.interval) if d else (np.nan,) * 3 for d in differences]
            series[f"change of {name}"] = np.array([(0, 0, 0), *ends[1:]]).T
    items: list[Item] = [
        f"Each run less that at {keys} = {_words(cases[0])}. The runs share their normals, so they "
        "are compared sample by sample. That is sharper than comparing the intervals above, "
        "which may overlap where a change is certain. A rare event, which plain samples seldom "
        "show, is compared by the intervals above where that is sharper.",
        _plot(cases, series, "The changes, with paired 95 % intervals.", reference=True),
        Table(("Quantity", keys, "Change", "Paired 95 % interval", "Beyond chance"), rows),
    ]
    return Section("Differences from the first value", items)
