"""The calibration of predictions for rows that a fit has not seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nnstat._util.arrays import Floats, weighted_quantiles
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, GREY, text

_BINS = 10


def plot_calibration(
    names: tuple[Any, ...],
    observed: Floats,
    models: Mapping[str, Floats],
    counts: Floats,
    weights: Floats,
    at: float | None,
    ax: Any,
) -> Figure:
    """A panel for each of k outputs, with a line for each model's predictions (k, n). `counts` share out the bins."""
    figure, axes = canvas.panels(len(names), ax, (3.3, 3.2))
    for place, (axis, name) in enumerate(zip(axes, names)):
        lines = []
        for predicted, paint, style in zip(models.values(), (COLOURS[0], GREY), ("o-", "d--")):
            edges = weighted_quantiles(predicted[place], counts, np.arange(1, _BINS) / _BINS)
            bins = np.searchsorted(edges, predicted[place])
            totals = np.bincount(bins, weights)
            x, y = (np.bincount(bins, weights * each[place])[totals > 0] for each in (predicted, observed))
            totals = totals[totals > 0]
            lines += axis.plot(x / totals, y / totals, style, color=paint, markersize=3.5, linewidth=1)
        axis.axline((np.average(observed[place], weights=weights),) * 2, slope=1, color=GREY, linewidth=0.6, zorder=0)
        what = text(name)
        if at is not None:  # one cause goes by the name of its time column
            what = f"risk of {what} by time {text(at)}" if len(names) > 1 else f"risk by {what} = {text(at)}"
        axis.set(xlabel=f"predicted {what}", ylabel=f"observed {what}")
    canvas.legend(figure if ax is None else axes[0], lines, list(models))
    return figure
