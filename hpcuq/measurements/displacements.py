"""Measured displacements: the plain CSV, and the exports of DICe, VIC-3D and GOM."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError, at
from hpcuq.measurements.headers import Header, find_header, require_one_unit
from hpcuq.measurements.text import numbers, read_lines, require_measurement, split

MAX_BYTES = 500_000_000
_MISSING = re.compile(r"|[-+]?nan|-?nan\(ind\)|#?n/?a|null|none|-+|\?+", re.I)
_COMMENT = re.compile(r'\s*"?(\*\*\*|%|#(?!N/A|[A-Z/0]+[!?]))')
_UNIT = re.compile(r"[\[(]?([mcuµμ�]?m|px|pixels?|in|inch)[\])]?", re.I)


@dataclass(frozen=True, eq=False)
class Displacements:
    """In the file's own axes and units, without the points that were lost."""

    name: str
    kind: str  # "plain", "DICe", "VIC", "GOM" or "GOM node map"
    positions: Array  # (n, 2 or 3)
    values: Array  # the same shape; NaN where a component was not measured
    steps: Array  # (n,): from the column `step`, or 0 without one
    lines: Array  # (n,)
    lost: int


def read_displacements(path: Path | str) -> Displacements:
    """The kind of file is told by its header."""
    path = Path(path)
    with at(path):
        text = read_lines(path, MAX_BYTES)
        header = find_header(text)
        used = [*header.measured, *header.flags, *([] if header.step is None else [header.step])]
        lines, table = _table(text, header, used)

        def column(number: int | None) -> Array:
            return np.full(len(lines), np.nan) if number is None else table[:, used.index(number)]

        positions = np.column_stack([column(c) for c in header.positions])
        values = np.column_stack([column(c) for c in header.displacements])
        kept = ~(np.isnan(positions).any(axis=1) | np.isnan(values).all(axis=1))
        for flag in header.flags:
            kept &= ~(column(flag) < 0)
        if not kept.any():
            raise InputError(f"all {len(kept):,} points are lost or blank")
        steps = np.zeros(kept.sum()) if header.step is None else column(header.step)[kept]
        if header.step is not None and (bad := ~(steps >= 1) | (steps % 1 != 0)).any():
            raise InputError(f"line {lines[kept][bad][0]}: step must count the load steps, from 1")
        found = positions[kept], values[kept], steps.astype(int), lines[kept]
        measured = Displacements(path.name, header.kind, *found, int((~kept).sum()))
        _require_distinct(measured)
        return measured


def _rows(text: Sequence[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    width = max(i for i, cell in enumerate(header.cells) if cell) + 1
    for number, line in enumerate(text[header.line :], header.line + 1):
        if _COMMENT.match(line) or line == text[header.line - 1]:
            continue
        if not any(row := split(line, header.separator)):
            continue
        if row[0][:1].isalpha():
            require_measurement(number, row)
        if len(row) < width or any(row[width:]):
            hint = "; decimal commas need semicolons between the cells" * (
                header.separator == "," and len(row) > width
            )
            raise InputError(f"line {number} has {len(row)} cells, and the header {width}{hint}")
        if all(_UNIT.fullmatch(row[c]) for c in header.measured):
            require_one_unit(number, [row[c] for c in header.measured])
            continue
        if number == header.line + 1 and not "".join(row).strip("-"):  # a rule, or no units
            continue
        yield number, row


def _table(text: Sequence[str], header: Header, used: Sequence[int]) -> tuple[Array, Array]:
    """The rows' line numbers, and the numbers in the used columns. NaN marks a blank."""
    lines, given, cells = array("q"), array("b"), []
    for number, row in _rows(text, header):
        lines.append(number)
        for column in used:
            given.append(present := not _MISSING.fullmatch(row[column]))
            if present:
                cells.append(row[column])
    if not lines:
        raise InputError(f"there are no points below the header on line {header.line}")
    mask = np.array(given, dtype=bool).reshape(len(lines), -1)
    table = np.full(mask.shape, np.nan)
    if cells:
        table[mask] = numbers(np.repeat(lines, mask.sum(axis=1)), cells)
    return np.array(lines), table


def _require_distinct(measured: Displacements) -> None:
    """A point that is given twice would count as twice as sure, or belongs to another load."""
    for component in measured.values.T:
        places = np.column_stack([measured.positions, measured.steps])[~np.isnan(component)]
        order = np.lexsort(places.T)
        if len(same := np.flatnonzero(~np.diff(places[order], axis=0).any(axis=1))):
            first, second = measured.lines[~np.isnan(component)][order[same[0] : same[0] + 2]]
            raise InputError(
                f"lines {first} and {second} give the same point. Remove one, or if they are from "
                "different loads, add a column 'step'"
            )
