"""A sensitivity as `summary.json` holds it."""

from typing import Any

import numpy as np

from hpcuq.analyses.failure_sensitivity import OfFailure
from hpcuq.analyses.sensitivity import Sensitivity
from hpcuq.risk.shares import Shares
from hpcuq.study import Study


def of_sensitivity(found: Sensitivity, study: Study) -> dict[str, Any]:
    part: dict[str, Any] = {"sensitivity_solves": found.solves, "sensitivity_notes": [*found.notes]}
    if not found.variance:
        return part
    places = {name: k for k, group in enumerate(found.groups) for name in group}
    part["sensitivity"] = {
        name: _indices(found.variance, places.get(name))
        | {
            "group": study.linked_to([name]),
            "failure": found.failure and _indices(found.failure.shares, places.get(name)),
            "derivatives": found.failure and _derivatives(found.failure, name),
        }
        for name in study.fields
    }
    return part


def _indices(shares: Shares, group: int | None) -> dict[str, Any]:
    """A field that nothing uses has no share."""
    found: dict[str, Any] = {}
    for key, values in (("first", shares.first), ("total", shares.total)):
        index, *interval = (np.zeros(3) if group is None else values[:, group]).tolist()
        found |= {key: index, f"{key}_interval": interval}
    return found


def _derivatives(failure: OfFailure, name: str) -> dict[str, Any]:
    found = {}
    for parameter in failure.derivatives:
        if parameter.field == name:
            derivative, *interval = failure.derivative(parameter).tolist()
            key = parameter.name + ("" if parameter.axis is None else f"_{parameter.axis + 1}")
            found[key] = {"value": parameter.value, "derivative": derivative, "interval": interval}
    return found
