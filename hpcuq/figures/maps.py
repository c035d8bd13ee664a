"""Values on a mesh or a grid, drawn in colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from hpcuq.arrays import Array
from hpcuq.figures.numbers import Column, record
from hpcuq.figures.style import INK, WIDTH, label, panels
from hpcuq.figures.views import View

SHARES = "magma_r"  # the colours of a probability or another share
RATIOS = "YlOrRd"  # those of a stress over its strength, whose range includes 0


@dataclass(frozen=True, eq=False)
class Map:
    """`of` names the quantity whose unit it has, or is "" for none. By default a share has none,
    and any other map has that of the figure's first, whose title or `scale` names it.
    """

    title: str
    values: Array
    colours: str = "viridis"
    scale: str | None = None  # maps with the same scale share their colour range, and a bar
    largest: bool = False  # where several points fall on one spot, show the largest, not the mean
    of: str | None = None
    marked: bool = False  # with the view's marks


def maps(view: View, items: Sequence[Map], columns: int) -> Figure:
    columns = min(columns, len(items))
    width = min(WIDTH / columns, 4.5)
    height = 0.8 + 0.66 * width * float(np.clip(view.aspect, 0.2, 2.5))
    figure, axes = panels(-(-len(items) // columns), columns, height)
    figure.set_figwidth(width * columns)
    flats = [view.flatten(item.values, item.largest) for item in items]
    numbers = [Column(name, values) for name, values in view.places.items()]
    for number, (ax, item, flat) in enumerate(zip(axes, items, flats, strict=False)):
        kin = [f for f, o in zip(flats, items, strict=True) if item.scale and o.scale == item.scale]
        colours, quantity = colours_of(item, np.array(kin or flat)), _quantity(item, items[0])
        label(ax, item.title, *view.draw(ax, flat, colours), of=quantity)
        numbers.append(Column(item.title, flat, quantity))
        _annotate(ax, view, item, flat)
        beside = items[number + 1 : number + 2] if (number + 1) % columns else ()
        if not any(
            item.scale and (o.scale, o.colours) == (item.scale, item.colours) for o in beside
        ):
            bar = figure.colorbar(colours, cax=ax.inset_axes((1.04, 0, 0.05, 1)))
            bar.ax.tick_params(labelsize=8)
    record(axes[0], "", *numbers)
    for ax in axes[len(items) :]:
        ax.set_axis_off()
    return figure


def colours_of(item: Map, values: Array) -> ScalarMappable:
    """Over the range of these values. NaN is grey."""
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    if item.colours == "RdBu_r":
        low, high = -max(-low, high), max(-low, high)
    if item.colours == RATIOS:
        low = min(low, 0)
    if high - low <= 1e-6 * abs(high):  # rounding noise would fill the colour range
        high += 0.01 * abs(high) or 1
    return ScalarMappable(Normalize(low, high), colormaps[item.colours].with_extremes(bad="0.85"))


def varies(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known) and np.ptp(known) > 1e-6 * abs(known).max())


def _quantity(item: Map, first: Map) -> str:
    if item.of is not None or item.colours == SHARES:
        return item.of or ""
    return first.title if ":" in first.title else first.scale or first.title


def _annotate(ax: Axes, view: View, item: Map, flat: Array) -> None:
    """A map of one colour says why."""
    box = {"facecolor": "white", "edgecolor": INK, "linewidth": 0.6}
    if not varies(flat):
        known = flat[np.isfinite(flat)]
        text = f"{known[0]:.4g} everywhere" if len(known) else "no value anywhere"
        ax.text(0.5, 0.5, text, size=8, ha="center", bbox=box, transform=ax.transAxes)
    elif item.marked:
        for sign, (x, y) in view.marks.items():
            is_high = ax.transLimits.transform((x, y))[1] > 0.75  # where it would meet the title
            ax.annotate(
                sign,
                (x, y),
                (-10, -10 if is_high else 10),
                textcoords="offset points",
                size=7,
                ha="center",
                va="center",
                bbox=box | {"boxstyle": "circle,pad=0.2"},
                arrowprops={"arrowstyle": "-", "color": INK, "lw": 0.8, "shrinkB": 0},
                annotation_clip=False,
            )
