"""Abaqus input decks. meshio refuses or misreads too many real ones to be of use here."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from hpcuq.arrays import Array
from hpcuq.mesh.readers.abaqus.deck import read_blocks
from hpcuq.mesh.readers.abaqus.geometry import Geometry, read_geometry
from hpcuq.mesh.readers.abaqus.orientations import assign_axes
from hpcuq.mesh.readers.abaqus.sets import Sets
from hpcuq.mesh.readers.abaqus.structure import Instance, instances
from hpcuq.mesh.readers.source import Cells, Source, chosen, joined
from hpcuq.mesh.readers.topology import corner_faces, is_outer

T = TypeVar("T")


def read_abaqus(path: Path) -> Source:
    geometries = _geometries(instances(read_blocks(path)))
    points = np.vstack([g.points @ g.instance.rotation.T + g.instance.shift for g in geometries])
    blocks = [block for geometry in geometries for block in geometry.blocks]
    named = {g.instance.name.upper(): Sets(g, {}, blocks) for g in geometries[:-1]}
    scopes = [*named.values(), Sets(geometries[-1], named, blocks)]
    free_faces = _free_faces(blocks)
    for sets in scopes:
        sets.read_surfaces(free_faces)
        _refuse_sections_on_markers(sets, blocks)
    starts = [geometry.first_cell for geometry in geometries]
    owners = Counter(key for sets in scopes for key in sets.spelling)
    return Source(
        path,
        points,
        blocks,
        lambda cell: geometries[bisect_right(starts, cell) - 1].place(cell),
        _public(scopes, owners, lambda sets: sets.listed("ELSET")),
        _public(scopes, owners, lambda sets: sets.listed("NSET")),
        _public(scopes, owners, lambda sets: sets.faces),
        _vectors(scopes, points, blocks),
    )


def _geometries(placed: Sequence[Instance]) -> list[Geometry]:
    for block in placed[-1].blocks:
        if block.keyword == "SYSTEM" and len(placed) > 1 and any(x.fields()[0] for x in block.data):
            raise block.line.error("*System outside the parts of an assembly is not supported")
    geometries, nodes, cells = [], 0, 0
    for instance in placed:
        geometries.append(read_geometry(instance, nodes, cells))
        nodes, cells = nodes + len(geometries[-1].points), cells + len(geometries[-1].lines)
    return geometries


def _free_faces(blocks: Sequence[Cells]) -> Callable[[Array], Array]:
    """A function from cells to the corners of their faces on the outside of the whole model."""

    @cache
    def outer() -> tuple[Array, Array]:
        solid = next((block.shape for block in blocks if block.shape.dimension == 3), None)
        if solid is None:
            return np.empty((0, 3), int), np.empty(0, int)
        # A second kind of solid is refused later.
        is_solid = np.repeat([b.shape == solid for b in blocks], [len(b.nodes) for b in blocks])
        cells = np.vstack([block.nodes for block in blocks if block.shape == solid])
        free = is_outer(cells)
        return corner_faces(cells)[free], np.flatnonzero(is_solid)[free.nonzero()[0]]

    return lambda cells: outer()[0][np.isin(outer()[1], cells)]


def _refuse_sections_on_markers(sets: Sets, blocks: Sequence[Cells]) -> None:
    """With a section, a surface or line element would carry load."""
    if all(block.shape.dimension == 3 for block in blocks):
        return
    for block in sets.geometry.instance.blocks:
        if block.keyword.endswith("SECTION") and "ELSET" in block.parameters:
            cells = np.unique(sets.members("ELSET", block.line, [block.required("ELSET")]))
            if any(shape.dimension < 3 for shape, _ in chosen(blocks, cells)):
                raise block.line.error(
                    f"{block.title} is given to plane or truss elements, which are not supported"
                )


def _public(
    scopes: Sequence[Sets], owners: Mapping[str, int], of: Callable[[Sets], Mapping[str, T]]
) -> dict[str, T]:
    """INSTANCE.SET for a set of a part, and also SET if nothing else has that name."""
    plain, qualified = {}, {}
    for sets in scopes:
        instance = sets.geometry.instance.name
        for key, members in of(sets).items():
            if not instance or owners[key] == 1:
                plain[sets.spelling[key]] = members
            if instance:
                qualified[f"{instance}.{sets.spelling[key]}"] = members
    return plain | {name: members for name, members in qualified.items() if name not in plain}


def _vectors(scopes: Sequence[Sets], points: Array, blocks: Sequence[Cells]) -> dict[str, Array]:
    keywords = [block for sets in scopes for block in sets.geometry.instance.blocks]
    oriented = any(b.keyword == "SOLIDSECTION" and "ORIENTATION" in b.parameters for b in keywords)
    if not oriented or not len(joined([block.nodes[:1] for block in blocks])):
        return {}
    centres = np.vstack([points[block.nodes].mean(axis=1) for block in blocks])
    axes = np.full((len(centres), 3, 3), np.nan)
    for sets in scopes:
        assign_axes(axes, sets, centres)
    return {f"axis{k + 1}": axes[:, k] for k in range(3)}
