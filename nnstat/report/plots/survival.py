"""Survival curves, and the cumulative incidence of competing risks."""

from collections.abc import Sequence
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
_AXIS_POINTS = 36  # the height of the ticks and the label under an axis
_LINE_POINTS = 11
_LONGEST_GROUP = 16


def plot_survival(
    results: Results,
    variable: str | None = None,
    by: Any = None,
    *,
    values: Any = None,
    alpha: float = 0.05,
    incidence: bool | None = None,
    observed: bool = True,
    at_risk: bool = True,
    ax: Any = None,
) -> Figure:
    """Draw the average probability of surviving past each time, or each cause's incidence, with intervals.

    The intervals are pointwise. With late entry the curves start at the first entry, and are for those alive then.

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
    incidence : bool, optional
        Whether to draw the cumulative incidence, in a panel for each cause. It is the default for competing risks.
    observed : bool
        Whether to add Kaplan and Meier's curves, or Aalen and Johansen's for the incidence. They adjust for nothing,
        so they are left out with `variable`.
    at_risk : bool
        Whether to print the numbers at risk under the axis, for each group of `by`. Rows on Dask have none.
    ax : matplotlib Axes, or one for each cause, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    if len(columns := analysis.population.by_list(by)) > 1:
        raise ValueError("plot_survival takes one column for by. Join several into one, or use plot_effects.")
    by = columns[0] if columns else None
    if not analysis.family.is_censored:
        raise ValueError(f"plot_survival needs family='survival', not {analysis.family.label!r}.")
    if variable is None and values is not None:
        raise ValueError("values are those of a variable: give that too.")
    if variable is not None and values is None and analysis.population.variable(variable).levels is None:
        known, below = analysis.population.observed(variable)
        values = analysis.population.variable(variable).shown(np.unique(known[np.searchsorted(below, [0.1, 0.5, 0.9])]))

    family: Any = analysis.network.family  # a censored one has a clock
    incidence = family.n_causes > 1 if incidence is None else incidence

    def table(time: float) -> pd.DataFrame:
        which = "incidence" if incidence else "survival", time
        if variable is None:
            found = analysis.average(by, which, alpha)
        else:
            found = analysis.curve(variable, by, values, None, which, alpha)
        if len(found) > _MOST_CURVES:
            raise ValueError(f"There would be {len(found)} curves, too many to draw. Pool the groups, or give values.")
        return found

    times = _times(analysis, family.clock)
    tables = [table(time) for time in times]
    index = tables[0].index
    keys = list(index) if index.nlevels > 1 else [(key,) for key in index]
    is_whole = variable is None and by is None
    labels = [", ".join(f"{text(name)} = {text(part, 4)}" for name, part in zip(index.names, key)) for key in keys]
    paints = canvas.colours(len(index))
    groups = {None if by is None else key[0]: members(analysis, by, key[0]) for key in keys}
    # The plots of rows on Dask see only a pilot of them.
    at_risk = at_risk and bool(np.isclose(analysis.pilot.nobs, analysis.nobs))
    causes = family.cause_names if incidence else [None]
    figure, axes = canvas.panels(len(causes), ax, (4.4, 3.0 + at_risk * _LINE_POINTS / 72 * (1 + len(groups))))
    for code, (axis, cause) in enumerate(zip(axes, causes), start=1):
        points = np.array([(each[cause] if len(causes) > 1 else each)[["mean", *BOUNDS]] for each in tables])
        handles = []
        for place, paint in enumerate(paints):
            curve = _filled_in(family.clock, times, points[:, place], incidence)
            axis.fill_between(curve.index, *curve[BOUNDS].to_numpy().T, color=paint, alpha=0.15, linewidth=0)
            handles += axis.plot(curve["mean"], color=paint, linewidth=1.6, zorder=3)
            if observed and variable is None:
                rows = members(analysis, by, keys[place][0])
                draw_observed(axis, analysis, rows, GREY if is_whole else paint, code if incidence else None)
        axis.set(xlabel=text(family.responses[0]), xlim=(family.clock.origin, times[-1]))
        axis.set_ylim(0, None if incidence else 1.02)
        axis.set_ylabel(f"{'' if variable is None else 'adjusted '}{_name(family, cause)}{family.condition}")
        if at_risk:
            _print_at_risk(
                axis, analysis, groups, paints if variable is None and not is_whole else ["black"] * len(keys)
            )
    labels = ["fit"] if is_whole else labels
    if observed and variable is None:
        handles.append(Line2D([], [], color=GREY, linewidth=0.7))
        labels.append("Aalen–Johansen" if incidence else "Kaplan–Meier")
    canvas.legend(figure if ax is None else axes[0], handles, labels)
    return figure


def _name(family: Any, cause: Any) -> str:
    if family.n_causes == 1:
        return "probability of surviving" if cause is None else "cumulative incidence"
    return "probability of no event" if cause is None else f"cumulative incidence of {text(cause)}"


def _times(analysis: Analysis, clock: Clock) -> Floats:
    """The ends of the baseline's intervals, up to the last event."""
    time, event = analysis.pilot.endog[:2]
    last = time[event * analysis.pilot.counts > 0].max()
    return np.minimum(clock.nodes[clock.edges[1:]], last if last > clock.origin else clock.end)


def _filled_in(clock: Clock, times: Floats, probabilities: Floats, rises: bool) -> pd.DataFrame:
    """A curve with its limits, from those (times, 3) at the intervals' ends. Between them it follows the clock."""
    even = np.linspace(clock.origin, times[-1], _POINTS)[1:]
    is_drawn = clock.nodes <= times[-1]
    moments = np.append(clock.nodes[is_drawn], even)
    readings = np.append(clock.readings[is_drawn], clock.locate(even)[2])
    order = np.lexsort([readings, moments])
    known = np.append(0, clock.locate(times)[2])
    logs = np.log(np.vstack([np.ones(3), np.clip(1 - probabilities if rises else probabilities, 1e-300, 1)]))
    columns = {name: np.exp(np.interp(readings[order], known, own)) for name, own in zip(["mean", *BOUNDS], logs.T)}
    falling = pd.DataFrame(columns, moments[order])
    return 1 - falling if rises else falling


def draw_observed(axis: Axes, analysis: Analysis, rows: Flags, paint: Any, cause: int | None = None) -> None:
    """Draw the steps of some rows' own survival, or of the incidence of a cause, from the first of their entries."""
    data = analysis.pilot
    if not (rows := rows & (data.counts > 0)).any():
        return
    time, causes, entry = data.endog[:3, rows]
    table = RiskTable(time, causes > 0, entry, data.counts[rows])
    probabilities = np.append(1, table.survival) if cause is None else np.append(0, table.incidence(causes == cause))
    steps = np.r_[entry.min(), table.times, time.max()], np.append(probabilities, probabilities[-1])
    axis.step(*steps, where="post", color=paint, linewidth=0.7)


def _print_at_risk(axis: Axes, analysis: Analysis, groups: dict[Any, Flags], paints: Sequence[Any]) -> None:
    """Under each tick, the observations of each group that have entered and not yet left."""
    time, _, entry = analysis.pilot.endog[:3]
    frequencies = analysis.specification.sample.freq_weights
    counts = (analysis.pilot.counts > 0) * (1 if frequencies is None else frequencies)
    start, end = axis.get_xlim()
    ticks = [tick for tick in axis.get_xticks() if start <= tick <= end]
    axis.set_xticks(ticks)

    def write(words: str, x: float, line: int, shift: int = 0, **style: Any) -> None:
        place = (x - start) / (end - start), 0
        offset = shift, -_AXIS_POINTS - _LINE_POINTS * line
        axis.annotate(words, place, offset, "axes fraction", "offset points", va="top", size="small", **style)

    write("number at risk", start, 0, ha="left", color=GREY)
    for line, ((group, rows), paint) in enumerate(zip(groups.items(), paints), start=1):
        if group is not None:
            write(text(group, 4, longest=_LONGEST_GROUP), start, line, -2 * _LINE_POINTS, ha="right", color=paint)
        for tick in ticks:
            has_entered = entry < tick if tick > start else entry <= tick
            write(f"{counts @ (rows & has_entered & (time >= tick)):,.0f}", tick, line, ha="center", color=paint)
