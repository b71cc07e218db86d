"""Where the fit comes from."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nnstat.inference.averages.shares import variance_shares
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, Results, text

_MOST_BARS = 25
_PAINTS = {"straight": "#BBD8EA", "curved": COLOURS[0], "interacting": COLOURS[1]}


def plot_shares(results: Results, *, ax: Any = None) -> Figure:
    """Draw `variance_shares`: each variable's straight, curved and interacting share of the fit, the largest first.

    Parameters
    ----------
    results : NeuralNetResults
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    shares = variance_shares(results.analysis.network, results.analysis.population)
    if not len(shares):
        raise ValueError("There is no variable to draw.")
    shares = shares.iloc[np.argsort(-shares.sum(axis=1).to_numpy(), kind="stable")]
    labels = [text(name) for name in shares.index]
    table = shares.to_numpy()
    if len(table) > _MOST_BARS:
        labels = [*labels[: _MOST_BARS - 1], f"{len(table) - _MOST_BARS + 1:,} others"]
        table = np.vstack([table[: _MOST_BARS - 1], table[_MOST_BARS - 1 :].sum(axis=0)])
    figure, (axis,) = canvas.panels(1, ax, (3.8 + 0.07 * max(map(len, labels)), max(0.4 + 0.24 * len(table), 1.1)))
    starts = np.cumsum(table, axis=1) - table
    places = np.arange(len(table))
    bars = [
        axis.barh(places, *part, color=paint) for *part, paint in zip(table.T, [0.7] * 3, starts.T, _PAINTS.values())
    ]
    totals = [f"{total:.0%}" if total >= 0.005 else "<1%" for total in table.sum(axis=1)]
    axis.bar_label(bars[-1], totals, padding=3, size="small")
    axis.set_yticks(places, labels)
    axis.set(ylim=(len(table) - 0.4, -0.6), xlim=(0, 1.12 * table.sum(axis=1).max() or 1))
    axis.set_xlabel("share of the variation in the linear predictor")
    axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axis.locator_params("x", steps=[1, 2, 5, 10])
    axis.tick_params("y", length=0)
    canvas.legend(
        figure if ax is None else axis, [each[0] for each in bars], ["linear, or by level", *list(_PAINTS)[1:]]
    )
    return figure
