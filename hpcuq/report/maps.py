"""Values on a mesh or a grid, drawn in colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from hpcuq.arrays import AXES, Array
from hpcuq.mesh import Mesh, lattice_of
from hpcuq.report.style import WIDTH, label, panels


@dataclass(frozen=True, eq=False)
class Map:
    title: str
    values: Array
    colours: str = "viridis"
    scale: str | None = None  # maps with the same scale share their colour range
    largest: bool = False  # where several points fall on one spot, show the largest, not the mean


class View(Protocol):
    """A way to see all the points of a body at once."""

    @property
    def note(self) -> str: ...
    @property
    def aspect(self) -> float: ...
    def flatten(self, item: Map) -> Array: ...
    def draw(self, ax: Axes, flat: Array, colours: ScalarMappable) -> tuple[str, str]: ...


@dataclass(frozen=True, eq=False)
class Sheet:
    """Points on a lattice, seen through its thinnest direction."""

    sites: Array  # (layers, columns, rows)
    edges: tuple[Array, Array]
    names: tuple[str, str]
    note: str

    @property
    def aspect(self) -> float:
        return float(np.ptp(self.edges[1]) / np.ptp(self.edges[0]))

    def flatten(self, item: Map) -> Array:
        layers = item.values.reshape(-1)[self.sites]
        return layers.max(axis=0) if item.largest else layers.mean(axis=0)

    def draw(self, ax: Axes, flat: Array, colours: ScalarMappable) -> tuple[str, str]:
        ax.pcolormesh(*self.edges, flat.T, cmap=colours.cmap, clim=colours.get_clim())
        ax.set_box_aspect(np.clip(self.aspect, 0.2, 2.5))
        return self.names


def sheet_of(points: Array, low: Array, high: Array, names: Sequence[str]) -> Sheet | None:
    """The view of points that fill a lattice in the box from `low` to `high`."""
    if (lattice := lattice_of(points)) is None:
        return None
    thin = int(np.argmin(lattice.index.shape))
    a, b = (axis for axis in range(3) if axis != thin)
    first, second = (cell_edges(lattice.ticks[i], low[i], high[i]) for i in (a, b))
    sites = np.moveaxis(lattice.index, thin, 0)
    return Sheet(sites, (first, second), (names[a], names[b]), f"through {names[thin]}")


def cell_edges(ticks: Array, low: float, high: float) -> Array:
    return np.concatenate([[low], (ticks[1:] + ticks[:-1]) / 2, [high]])


def view_of(mesh: Mesh) -> View:
    view = sheet_of(mesh.quadrature_points, mesh.points.min(axis=0), mesh.points.max(axis=0), AXES)
    assert view is not None
    return view


def maps(view: View, items: Sequence[Map], columns: int) -> Figure:
    columns = min(columns, len(items))
    width = min(WIDTH / columns, 4.5)
    height = 0.8 + 0.66 * width * float(np.clip(view.aspect, 0.2, 2.5))
    figure, axes = panels(-(-len(items) // columns), columns, height)
    figure.set_figwidth(width * columns)
    flats = [view.flatten(item) for item in items]
    for ax, item, flat in zip(axes, items, flats, strict=False):
        kin = [f for f, o in zip(flats, items, strict=True) if item.scale and o.scale == item.scale]
        low, high = float(np.min(kin or flat)), float(np.max(kin or flat))
        if item.colours == "RdBu_r":
            low, high = -max(-low, high), max(-low, high)
        if high - low <= 1e-6 * abs(high):  # rounding noise would fill the colour range
            high += 0.01 * abs(high) or 1
        colours = ScalarMappable(Normalize(low, high), item.colours)
        label(ax, item.title, *view.draw(ax, flat, colours))
        bar = figure.colorbar(colours, cax=ax.inset_axes((1.04, 0, 0.05, 1)))
        bar.ax.tick_params(labelsize=8)
    for ax in axes[len(items) :]:
        ax.set_axis_off()
    return figure
