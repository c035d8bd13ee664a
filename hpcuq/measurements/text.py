"""Lines, cells and numbers, as people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError

SEPARATORS = ";\t,| "
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(
    r"(grand |sub)?(total|sum|mean|average|avg|median|std|stdev|sd|min|max)[.:]?", re.I
)


def read_lines(path: Path, most_bytes: int) -> list[str]:
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"the file is larger than {most_bytes // 10**6} MB")
        # Only headings can be other than ASCII, and a spoilt one is then reported as unknown.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise InputError("this is not a UTF-8 text file; save it as CSV UTF-8")
    return text.replace("−", "-").splitlines()


def split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"cannot be read: {error}") from None
    return [" ".join(cell.split()) for cell in cells]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def require_measurement(line: int, row: Sequence[str]) -> None:
    if any(map(_SUMMARY.fullmatch, row)):
        raise InputError(f"line {line} looks like a summary, and no measurement; remove it")


def numbers(lines: Sequence[int] | Array, cells: Sequence[str]) -> Array:
    """`lines` gives each cell's line. A comma marks decimals, unless it might mark thousands."""
    if not cells:
        raise InputError("there are no numbers")
    for line, cell in zip(lines, cells, strict=True):
        if not (is_number(cell) and math.isfinite(float(cell.replace(",", ".")))):
            raise InputError(f"line {line}: '{cell[:40]}' is not a plain number")
    commas = [i for i, cell in enumerate(cells) if "," in cell]
    if commas and (
        any("." in cell for cell in cells) or all(_GROUPED.fullmatch(cells[i]) for i in commas)
    ):
        raise InputError(
            f"line {lines[commas[0]]}: the comma in '{cells[commas[0]]}' may mark decimals or "
            "thousands; use a point"
        )
    return np.array([float(cell.replace(",", ".")) for cell in cells])
