"""Survival curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnstat._util.arrays import Flags, Floats
from nnstat.core.analysis import Analysis
from nnstat.families.clock import Clock, RiskTable
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import GREY, Results, text
from nnstat.report.plots.effect_curves import BOUNDS
from nnstat.report.plots.residuals import members

_POINTS = 201
_MOST_CURVES = 12


def plot_survival(
    results: Results,
    variable: str | None = None,
    by: Any = None,
    *,
    values: Any = None,
    alpha: float = 0.05,
    observed: bool = True,
    ax: Any = None,
) -> Figure:
    """Draw the average probability of surviving past each time, with pointwise intervals.

    With late entry the curves start at the first entry, and are for those who were alive then.

    Parameters
    ----------
    results : NeuralNetResults
        Of ``family="survival"``.
    variable : str, optional
        Set this variable to each of `values` in every row, which gives curves that are adjusted for the others.
    by : column name, Series or array_like, optional
        Average each group over its own rows. A continuous variable is cut at its quartiles.
    values : array_like, optional
        By default the variable's levels, or its 10th, 50th and 90th percentiles.
    alpha : float
        One minus the level of the intervals.
    observed : bool
        Whether to add Kaplan and Meier's curves. They adjust for nothing, so they are left out with `variable`.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    if not analysis.family.is_censored:
        raise ValueError(f"plot_survival needs family='survival', not {analysis.family.label!r}.")
    if variable is None and values is not None:
        raise ValueError("values are those of a variable: give that too.")
    if variable is not None and values is None and analysis.population.variable(variable).levels is None:
        known, below = analysis.population.observed(variable)
        values = analysis.population.variable(variable).shown(np.unique(known[np.searchsorted(below, [0.1, 0.5, 0.9])]))

    def table(time: float) -> pd.DataFrame:
        if variable is None:
            found = analysis.average(by, ("survival", time), alpha)
        else:
            found = analysis.curve(variable, by, values, None, ("survival", time), alpha)
        if len(found) > _MOST_CURVES:
            raise ValueError(f"There would be {len(found)} curves, too many to draw. Pool the groups, or give values.")
        return found[["mean", *BOUNDS]]

    family: Any = analysis.network.family  # a censored one has a clock
    times = _times(analysis, family.clock)
    tables = [table(time) for time in times]
    index = tables[0].index
    has_observed = observed and variable is None
    figure, (axis,) = canvas.panels(1, ax, (4.4, 3.0))
    handles = []
    labels = []
    for place, paint in enumerate(canvas.colours(len(index))):
        curve = _filled_in(family.clock, times, np.array([each.iloc[place] for each in tables]))
        axis.fill_between(curve.index, *curve[BOUNDS].to_numpy().T, color=paint, alpha=0.15, linewidth=0)
        handles += axis.plot(curve["mean"], color=paint, linewidth=1.6, zorder=3)
        key = index[place] if index.nlevels > 1 else (index[place],)
        is_whole = variable is None and by is None
        labels.append("fit" if is_whole else ", ".join(f"{text(n)} = {text(v, 4)}" for n, v in zip(index.names, key)))
        if has_observed:
            draw_kaplan_meier(axis, analysis, members(analysis, by, key[-1]), GREY if is_whole else paint)
    if has_observed:
        handles = [*handles, Line2D([], [], color=GREY, linewidth=0.7)]
        labels = [*labels, "Kaplan–Meier"]
    axis.set(xlabel=text(analysis.family.responses[0]), xlim=(family.clock.origin, curve.index[-1]), ylim=(0, 1.02))
    axis.set_ylabel(f"{'' if variable is None else 'adjusted '}probability of surviving{family.condition}")
    canvas.legend(figure if ax is None else axis, handles, labels)
    return figure


def _times(analysis: Analysis, clock: Clock) -> Floats:
    """The ends of the baseline's intervals, up to the last event."""
    time, event, _ = analysis.pilot.endog
    last = time[event * analysis.pilot.counts > 0].max()
    return np.minimum(clock.nodes[clock.edges[1:]], last if last > clock.origin else clock.end)


def _filled_in(clock: Clock, times: Floats, probabilities: Floats) -> pd.DataFrame:
    """A curve with its limits, from those (times, 3) at the intervals' ends. Between them it follows the clock."""
    even = np.linspace(clock.origin, times[-1], _POINTS)[1:]
    is_drawn = clock.nodes <= times[-1]
    moments = np.append(clock.nodes[is_drawn], even)
    readings = np.append(clock.readings[is_drawn], clock.locate(even)[2])
    order = np.lexsort([readings, moments])
    known = np.append(0, clock.locate(times)[2])
    logs = np.log(np.vstack([np.ones(3), np.clip(probabilities, 1e-300, 1)]))
    columns = {name: np.exp(np.interp(readings[order], known, own)) for name, own in zip(["mean", *BOUNDS], logs.T)}
    return pd.DataFrame(columns, moments[order])


def draw_kaplan_meier(axis: Axes, analysis: Analysis, rows: Flags, paint: Any) -> None:
    """Draw the steps of some rows' own survival curve, from the first of their entries."""
    data = analysis.pilot
    if not (rows := rows & (data.counts > 0)).any():
        return
    time, event, entry = data.endog[:, rows]
    table = RiskTable(time, event, entry, data.counts[rows])
    probabilities = np.append(1, np.cumprod(1 - table.events / table.at_risk))
    steps = np.r_[entry.min(), table.times, time.max()], np.append(probabilities, probabilities[-1])
    axis.step(*steps, where="post", color=paint, linewidth=0.7)
