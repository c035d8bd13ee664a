"""One column of numbers from a table, as people and spreadsheets save it."""

import re
from pathlib import Path

from hpcuq.arrays import Array
from hpcuq.errors import InputError, at, unknown
from hpcuq.measurements.text import SEPARATORS, numbers, read_lines, require_measurement, split

MAX_BYTES = 20_000_000
_VALUE = re.compile(
    r"[-+.,<>~≈ ]*\d|(-?nan|-?inf|n/?a|null|none|-+)$|#[A-Z/0]+[!?]?$|.* \d+[.,]\d+$", re.I
)

Rows = list[tuple[int, list[str]]]  # with their line numbers


def read_column(path: Path, column: str | None = None) -> Array:
    """The column with this heading, in any letter case, or the file's only column."""
    with at(path):
        lines = read_lines(path, MAX_BYTES)
        cells = _only_column(lines) if column is None else _named_column(lines, column)
        return numbers([line for line, _ in cells], [cell for _, cell in cells])


def _rows(lines: list[str], separator: str) -> Rows:
    """With comments, since NumPy writes its header as one."""
    rows = ((n, split(line, separator)) for n, line in enumerate(lines, 1))
    return [(n, row) for n, row in rows if any(row)]


def _is_comment(row: list[str]) -> bool:
    """Not a spreadsheet's #DIV/0!, nor specimen #2."""
    return row[0] == "#" or row[0].startswith("# ")


def _named_column(lines: list[str], column: str) -> list[tuple[int, str]]:
    wanted = " ".join(column.split()).casefold()
    for separator in SEPARATORS:
        rows = _rows(lines, separator)
        bare = [[row[0].lstrip("# "), *row[1:]] for _, row in rows]
        headers = [i for i, row in enumerate(bare) if wanted in map(str.casefold, row)]
        if not headers:
            continue
        line, header = rows[headers[0]][0], bare[headers[0]]
        header = header[1:] if separator == " " and not header[0] else header
        places = [i for i, cell in enumerate(header) if cell.casefold() == wanted]
        if len(places) > 1:
            raise InputError(f"line {line}: two columns are headed '{column}'")
        body = [row for i, row in enumerate(rows) if i > headers[0] and i not in headers]
        body = [(line, row) for line, row in body if not _is_comment(row)]
        for line, row in body:
            require_measurement(line, row)
            if any(row[len(header) :]) or len(row) <= places[0]:
                raise InputError(f"line {line} has {len(row)} cells, and the header {len(header)}")
        return [(line, row[places[0]]) for line, row in body if row[places[0]]]
    cells = (cell for line in lines[:20] for cell in re.split(r"[;\t,|]", line))
    words = dict.fromkeys(c.strip('" ') for c in cells if re.search(r"[^\W\deE]", c))
    raise InputError(unknown("column", column, words))


def _only_column(lines: list[str]) -> list[tuple[int, str]]:
    rows = [
        (n, [c for c in (cell.strip(",") for cell in row) if c]) for n, row in _rows(lines, ";")
    ]
    rows = [(n, row) for n, row in rows if row and not _is_comment(row)]
    start = next((i for i, (_, row) in enumerate(rows) if _VALUE.match(row[0])), len(rows))
    heading = rows[start - 1][1] if start else [""]
    for line, row in rows[start:] or rows[-1:]:
        # "1,5" is one number only under a heading that is clearly one.
        unsure = "," in row[0] and (not heading[0] or "," in heading[0])
        if len(row) > 1 or unsure or re.search(r"\d[\s|]+[-+.\d]", row[0]):
            raise InputError(f"line {line} seems to have several columns; name one with `column`")
    return [(line, row[0]) for line, row in rows[start:]]
