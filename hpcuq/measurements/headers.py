"""Finds the header of a displacement file, and what its columns mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hpcuq.arrays import AXES
from hpcuq.errors import InputError
from hpcuq.measurements.text import SEPARATORS, is_number, split

_HEADER_LINES = 1000  # in which it is looked for
_UNIT = re.compile(r"\s*([\[(].*[\])]|[_/]([mcuµμ]?m|px))$", re.I)


def _along_axes(pattern: str) -> tuple[str, ...]:
    return tuple(pattern.format(axis) for axis in AXES)


# A file's kind, and the names of its positions and displacements. The first that is there counts.
_LAYOUTS = [
    ("DICe", _along_axes("modelcoordinates{}"), _along_axes("modeldisplacement{}")),
    ("DICe", _along_axes("coordinate{}"), _along_axes("displacement{}")),
    ("GOM node map", _along_axes("{}undef"), tuple("uvw")),
    ("GOM node map", _along_axes("{}undf"), tuple("uvw")),
    ("plain", AXES, _along_axes("u{}")),
    ("GOM", AXES, _along_axes("displacement{}")),
    ("GOM", AXES, _along_axes("d{}")),
    ("VIC", AXES, tuple("uvw")),
]
_KNOWN = {name for _, *groups in _LAYOUTS for names in groups for name in names}


@dataclass(frozen=True)
class Header:
    """Columns are numbers from 0, or None where the file lacks them."""

    line: int
    separator: str
    cells: Sequence[str]
    kind: str
    positions: Sequence[int]  # two or three
    displacements: Sequence[int | None]  # as many
    flags: Sequence[int]  # negative at a lost point
    step: int | None

    @property
    def measured(self) -> list[int]:
        return [*self.positions, *(c for c in self.displacements if c is not None)]


def _bare(cell: str) -> str:
    return re.sub(r"[\s_.]", "", _UNIT.sub("", cell))


def _cells(line: str, separator: str) -> list[str]:
    """NumPy and GOM write the header as a comment, and a unit may stand apart from its name."""
    return split(re.sub(r" +([\[(])", r"\1", re.sub(r"^\s*[#%]+ *", "", line)), separator)


def find_header(lines: Sequence[str]) -> Header:
    """Of the rows above the first numbers, the one that names the most known columns, or the last."""
    if not any(line.strip(SEPARATORS) for line in lines):
        raise InputError("the file is empty")
    most, best = 2, None
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        if best and most > 2 and sum(map(is_number, split(line, best[1]))) > 3:
            break
        for separator in SEPARATORS[::-1] if re.search("[xyzXYZ]", line) else "":
            cells = _cells(line, separator)
            if (score := len({_bare(cell).lower() for cell in cells} & _KNOWN)) >= most:
                most, best = score, (number, separator, cells)
    if best is None:
        raise InputError(
            "there is no header that names the columns, such as x,y,z,ux,uy,uz or that of a DICe, "
            "VIC-3D or GOM export"
        )
    return _read(*best)


def _read(line: int, separator: str, cells: Sequence[str]) -> Header:
    names = [_bare(cell) for cell in cells]
    # VIC-3D has X and U in lengths, beside x and u in pixels.
    exact = {"X", "x"} <= set(names)

    def column(name: str) -> int | None:
        cased = exact and len(name) == 1
        found = [
            i for i, n in enumerate(names) if (n == name.upper() if cased else n.lower() == name)
        ]
        if len(found) > 1:
            hint = "; VIC-3D tells them apart by their letter case" if len(name) == 1 else ""
            raise InputError(f"line {line}: two columns are headed '{cells[found[0]]}'{hint}")
        return found[0] if found else None

    lowered = {name.lower() for name in names}
    fitting = [layout for layout in _LAYOUTS if all(lowered & set(group) for group in layout[1:])]
    listed = ", ".join(filter(None, cells[:20]))
    if fitting:
        kind, at, by = fitting[0]
        positions, displacements = list(map(column, at)), list(map(column, by))
    if not fitting or displacements == [None] * 3:
        what = "positions, such as x" if lowered & {"u", "ux", "uy", "uz"} and not fitting else ""
        raise InputError(
            f"line {line}: no column holds {what or 'displacements, such as ux, uy or uz'}; "
            f"the header has {listed}"
        )
    count = 2 if positions[2] is None and displacements[2] is None else 3
    for name, found in zip(at[:count], positions, strict=False):
        if found is None:
            raise InputError(
                f"line {line}: the column '{name}' is missing; the header has {listed}"
            )
    header = Header(
        line,
        separator,
        cells,
        kind,
        [found for found in positions if found is not None],
        displacements[:count],
        [found for found in map(column, ("sigma", "match")) if found is not None],
        column("step"),
    )
    units = (_UNIT.search(cells[c]) for c in header.measured)
    require_one_unit(line, [unit[1] for unit in units if unit])
    return header


def require_one_unit(line: int, units: Sequence[str]) -> None:
    if len(distinct := sorted({unit.strip("[]() _/").lower() for unit in units})) > 1:
        raise InputError(
            f"line {line}: positions and displacements need one unit, not {' and '.join(distinct)}"
        )
