"""Densities, exceedance curves and the surrogate's scores."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from hpcuq.arrays import Array
from hpcuq.report.style import BLUE, GREEN, GREY, ORANGE, label, panels
from hpcuq.risk import exceedance_curve


def _span(values: Array) -> tuple[float, float]:
    """The values' range, widened if they are equal to single precision."""
    low, high = float(values.min()), float(values.max())
    pad = 0 if high - low > 1e-4 * abs(high) else 0.01 * abs(high) or 1
    return low - pad, high + pad


def densities(groups: Mapping[str, Mapping[str, Array]], quantity: str) -> Figure:
    """One panel for each group, with a histogram of each of its series."""
    figure, axes = panels(1, len(groups), 3.0)
    for ax, (title, series) in zip(axes, groups.items(), strict=True):
        pooled = np.concatenate([values.ravel() for values in series.values()])
        count = int(np.clip(np.sqrt(len(pooled) / len(series)), 10, 60))
        for i, (name, values) in enumerate(series.items()):
            narrow = 2 * np.ptp(_span(values)) < np.ptp(_span(pooled))  # such as a posterior
            edges = np.linspace(*_span(values if narrow else pooled), count // (1 + narrow) + 1)
            heights, _ = np.histogram(values, edges, density=True)
            colour, filled = (BLUE, ORANGE, GREEN)[i], i == 0
            ax.stairs(
                heights, edges, fill=filled, color=colour, alpha=0.45 if filled else 1, label=name
            )
        label(ax, title, quantity, "density")
    return figure


def residuals(values: Array) -> Figure:
    """Residuals over their noise, beside the standard normal density."""
    figure = densities({"": {"residuals": values}}, "residual / noise")
    x = np.linspace(-4, 4, 161)
    figure.axes[0].plot(
        x, np.exp(-x * x / 2) / np.sqrt(2 * np.pi), color=ORANGE, label="pure noise"
    )
    label(figure.axes[0], "", "residual / noise", "density")
    return figure


def exceedance(peaks: Array, limits: Sequence[float], quantity: str) -> Figure:
    """`peaks` holds each sample's largest value, or NaN if it did not converge."""
    low, high = _span(np.concatenate([peaks[~np.isnan(peaks)], limits]))
    levels = np.linspace(low - 0.02 * (high - low), high + 0.05 * (high - low), 400)
    probability, lower, upper = exceedance_curve(peaks, levels)
    figure, (ax,) = panels(1, 1, 3.6)
    ax.fill_between(levels, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label="95 % interval")
    ax.plot(levels, np.where(probability > 0, probability, np.nan), color=BLUE, label="estimate")
    for limit in limits:
        ax.axvline(limit, color=ORANGE, linestyle="--", linewidth=1)
    ax.set(yscale="log", ylim=(0.3 / len(peaks), 1.5))
    label(ax, "", quantity, "probability of exceeding it anywhere")
    return figure


def parity(pairs: Mapping[str, tuple[Array, Array]]) -> Figure:
    """Predictions against true values, one panel for each (truth, prediction)."""
    columns = min(len(pairs), 4)
    figure, axes = panels(-(-len(pairs) // columns), columns)
    for ax, (title, (truth, predicted)) in zip(axes, pairs.items(), strict=False):
        step = max(1, truth.size // 5000) | 1
        ax.plot(
            truth.flat[::step], predicted.flat[::step], ".", color=BLUE, markersize=2, alpha=0.5
        )
        ax.plot(*[_span(truth)] * 2, color=GREY, linewidth=1)
        label(ax, title, "true", "surrogate")
    for ax in axes[len(pairs) :]:
        ax.set_axis_off()
    return figure


def reliability(levels: Sequence[float], groups: Mapping[str, Mapping[str, Array]]) -> Figure:
    figure, axes = panels(1, len(groups), 3.8)
    for ax, (title, curves) in zip(axes, groups.items(), strict=True):
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="ideal")
        for (name, observed), colour in zip(curves.items(), (BLUE, ORANGE), strict=False):
            ax.plot(levels, observed, "o-", color=colour, markersize=3, label=name)
        label(ax, title, "nominal level of the band", "share of true values inside it")
    return figure
