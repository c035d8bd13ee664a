"""Material axes from *Orientation. They are NaN wherever the deck is not understood."""

from contextlib import suppress

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.mesh.readers.abaqus.deck import Block, Line
from hpcuq.mesh.readers.abaqus.sets import Sets


def assign_axes(axes: Array, sets: Sets, centres: Array) -> None:
    """Fill in the rows of `axes` (cells, axis, 3) that an instance's sections cover."""
    instance = sets.geometry.instance
    for block in instance.blocks:
        if block.keyword != "SOLIDSECTION" or "ORIENTATION" not in block.parameters:
            continue
        cells = np.unique(sets.members("ELSET", block.line, [block.required("ELSET")]))
        with suppress(InputError), np.errstate(all="ignore"):
            if "COMPOSITE" not in block.parameters:  # its layers have axes of their own
                orientation = _named(sets, "ORIENTATION", block.required("ORIENTATION"), block.line)
                local = (centres[cells] - instance.shift) @ instance.rotation
                axes[cells] = _axes(orientation, sets, cells, local) @ instance.rotation.T


def _named(sets: Sets, keyword: str, name: str, line: Line) -> Block:
    found = [
        block
        for block in sets.geometry.instance.blocks
        if block.keyword == keyword and block.parameters.get("NAME", "").upper() == name.upper()
    ]
    if len(found) != 1:
        raise line.error(f"{name} is not defined once")
    return found[0]


def _axes(block: Block, sets: Sets, cells: Array, centres: Array) -> Array:
    block.allow("NAME", "SYSTEM", "DEFINITION", "LOCALDIRECTIONS")
    system = block.option("SYSTEM", "RECTANGULAR")
    if block.option("DEFINITION", "COORDINATES") != "COORDINATES" or not block.data:
        raise block.line.error("unsupported definition")
    first = block.data[0]
    if len(first.fields()) == 1:
        values = _distribution(sets, first.fields()[0], first, cells, 6)
    elif len(first.fields()) in (6, 9):
        values = np.tile(first.reals(), (len(cells), 1))
    else:
        raise first.error("expected two or three points")
    a, b = values[:, :3], values[:, 3:6]
    if system in ("RECTANGULAR", "R"):
        origin = values[:, 6:] if values.shape[1] == 9 else 0
        one = _unit(a - origin)
        three = _normal(one, b - origin)
        two = np.cross(three, one)
    elif system in ("CYLINDRICAL", "C"):
        three = _unit(b - a)
        two = _normal(three, centres - a)
        one = np.cross(two, three)
    else:
        raise block.line.error("unsupported system")
    axes = np.stack([one, two, three], axis=1)
    if len(block.data) > 1:
        axes = _turned(axes, block.data[1], sets, cells)
    return np.where(np.isfinite(axes).all(axis=(1, 2), keepdims=True), axes, np.nan)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _normal(unit: Array, other: Array) -> Array:
    normal = np.cross(unit, _unit(other))
    return np.where(np.linalg.norm(normal, axis=1, keepdims=True) > 1e-9, _unit(normal), np.nan)


def _turned(axes: Array, line: Line, sets: Sets, cells: Array) -> Array:
    """The additional rotation about one local axis, whose angle may be a distribution."""
    about, angle = [*line.fields(), ""][:2]
    if about not in ("", "1", "2", "3"):
        raise line.error("expected an axis")
    try:
        degrees = np.full((len(cells), 1), line.real(angle))
    except InputError:
        degrees = _distribution(sets, angle, line, cells, 1)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    i, j = int(about or 1) % 3, (int(about or 1) + 1) % 3
    turned = axes.copy()
    turned[:, i] = cos * axes[:, i] + sin * axes[:, j]
    turned[:, j] = cos * axes[:, j] - sin * axes[:, i]
    return turned


def _distribution(sets: Sets, name: str, where: Line, cells: Array, width: int) -> Array:
    block = _named(sets, "DISTRIBUTION", name, where)
    if block.option("LOCATION", "ELEMENT") != "ELEMENT":
        raise block.line.error("unsupported location")
    default = [np.nan] * width
    given: dict[int, list[float]] = {}
    for line in block.data:
        label, *texts = line.fields()
        if len(texts) != width:
            raise line.error(f"expected {width} values")
        row = [line.real(text) for text in texts]
        if label:
            given |= dict.fromkeys(sets.members("ELSET", line, [label]).tolist(), row)
        else:
            default = row
    return np.array([given.get(cell, default) for cell in cells.tolist()]).reshape(-1, width)
