"""Plots of a random term: each group's effects, and each group's fitted curve."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.core.mixed import FittedGrouping, fitted_groupings
from nnstat.design.frames.containers import some
from nnstat.inference.covariance.delta import critical_value
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, GREY, Results, text

_MOST_LABELS = 40
_MOST_PANELS = 24
_POINTS = 50


def plot_random_effects(results: Results, groups: str | None = None, *, alpha: float = 0.05, ax: Any = None) -> Figure:
    """Draw each group's random effects with their intervals, in the order of the first: a caterpillar plot.

    Parameters
    ----------
    results : NeuralNetResults
    groups : str, optional
        A key of `random_effects`. By default the term with the most levels.
    alpha : float
        One less the level of the intervals.
    ax : Axes or sequence of Axes, optional
        One for each effect.

    Returns
    -------
    matplotlib.figure.Figure
    """
    fitted = _grouping(results.analysis, groups)
    effects = fitted.effects
    order = np.argsort(effects.iloc[:, 0].to_numpy(), kind="stable")
    margins = critical_value(alpha, np.inf) * fitted.errors.iloc[order]
    effects = effects.iloc[order]
    places = np.arange(len(effects))
    has_labels = len(places) <= _MOST_LABELS
    figure, axes = canvas.panels(effects.shape[1], ax, (2.8, max(2.4, 0.17 * len(places)) if has_labels else 3.6))
    for axis, name in zip(axes, effects):
        axis.axvline(0, color=GREY, linewidth=0.8)
        ends = effects[name] - margins[name], effects[name] + margins[name]
        axis.hlines(places, *ends, color=COLOURS[0], linewidth=1, alpha=1 if has_labels else 0.25)
        axis.plot(effects[name], places, "o", color=COLOURS[0], markersize=4 if has_labels else 1.5)
        axis.set_xlabel(text(", ".join(map(str, name)) if isinstance(name, tuple) else name))
        axis.set_yticks([])
    axes[0].set_ylabel(text(effects.index.name))
    if has_labels:
        axes[0].set_yticks(places, [_label(level) for level in effects.index], size="small")
    return figure


@computing()
def plot_groups(
    results: Results,
    variable: str,
    groups: str | None = None,
    *,
    levels: Any = None,
    output: Any = None,
    ax: Any = None,
) -> Figure:
    """Draw each group's fitted curve through its data, beside the curve that a new group with its inputs would have.

    A curve is the mean prediction for the group's rows with the variable set to each value in turn.

    Parameters
    ----------
    results : NeuralNetResults
    variable : str
        A number, such as time.
    groups : str, optional
        A key of `random_effects`. By default the term with the most levels.
    levels : list, optional
        The groups to draw. By default up to 24, spread evenly over the order of their first effect.
    output : optional
        The response or class to draw, if there are several.
    ax : sequence of Axes, optional
        One for each group.

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    fitted = _grouping(analysis, groups)
    [name] = analysis.population.chosen([variable])
    if analysis.design.variables[name].categorical:
        raise ValueError(f"plot_groups draws curves along a number, and {name!r} is categorical.")
    [output, *_] = canvas.chosen_outputs(analysis, output)
    place = list(analysis.readout("mean").names).index(output)
    rows = analysis.specification.rows(None)
    column = fitted.grouping.term.columns[0]
    codes = _chosen_codes(fitted, levels)
    figure, axes = canvas.panels(len(codes), ax, (1.9, 1.6))
    for axis, code in zip(axes, codes):
        members = np.flatnonzero(rows.exog[:, column] == code)
        values = rows.variables[name].to_numpy(float)[members]
        grid = np.linspace(np.nanmin(values), np.nanmax(values), _POINTS)
        own, new = _curves(analysis, members[canvas.some_rows(len(members), _POINTS)], name, grid, column)[:, place]
        shown = analysis.design.variables[name].shown
        family = analysis.family
        if not family.is_censored and (rows.offset is None or family.link_name == "log"):  # else on another scale
            observed = family.observed(analysis.specification.pilot.endog[:, members])[place]
            observed = observed if rows.offset is None else observed / np.exp(rows.offset[members])
            axis.plot(shown(values), observed, "o", color=GREY, markersize=2.5)
        lines = [*axis.plot(shown(grid), own, color=COLOURS[0]), *axis.plot(shown(grid), new, "--", color=COLOURS[1])]
        axis.set_title(_label(fitted.effects.index[code]), size="small")
        axis.tick_params(labelsize="x-small")
        axis.tick_params("x", labelrotation=0 if analysis.design.variables[name].origin is None else 45)
        if axis is not axes[0]:
            axis.sharex(axes[0])
            axis.sharey(axes[0])
    axes[0].autoscale()
    if ax is None:
        figure.supxlabel(text(name), size="medium")
        figure.supylabel(canvas.output_label(analysis, output), size="medium")
    group = text(fitted.grouping.term.name)
    canvas.legend(figure if ax is None else axes[0], lines, [f"this {group}", f"a new {group}"])
    return figure


def _curves(analysis: Analysis, members: np.ndarray, name: str, grid: np.ndarray, column: int) -> np.ndarray:
    """The mean predictions (2, outputs, grid) of some rows: in their own level of a random term, and in a new one."""
    rows = analysis.specification.rows(None)
    design = analysis.design
    frame = rows.variables.iloc[np.tile(members, len(grid))].assign(**{name: grid.repeat(len(members))})
    exog = design.evaluate(design.unpack(frame), len(frame), strict=False)
    unknown = exog.copy()
    unknown[:, column] = -1
    found = np.array([analysis.network.predict(each, None, analysis.readout("mean")) for each in (exog, unknown)])
    return found.reshape(2, -1, len(grid), len(members)).mean(axis=-1)


def _chosen_codes(fitted: FittedGrouping, levels: Any) -> np.ndarray:
    effects = fitted.effects
    if levels is None:
        order = np.argsort(effects.iloc[:, 0].to_numpy(), kind="stable")
        return order[np.unique(np.linspace(0, len(order) - 1, _MOST_PANELS).round().astype(int))]
    codes = effects.index.get_indexer(pd.Index(list(levels), tupleize_cols=False))
    if not len(codes) or (codes < 0).any():
        raise ValueError(f"levels must be among those of {effects.index.name}: {some(effects.index, 12)}.")
    return codes


def _grouping(analysis: Analysis, groups: str | None) -> FittedGrouping:
    found = fitted_groupings(analysis)
    if not found:
        raise ValueError("The model has no random term. Add one, as in random(subject).")
    if groups is not None and groups not in found:
        raise ValueError(f"groups must be one of {list(found)}, not {groups!r}.")
    return found[next(iter(found)) if groups is None else groups]


def _label(level: Any) -> str:
    return text(":".join(map(str, level)) if isinstance(level, tuple) else level)
