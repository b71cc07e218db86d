"""How one variable's effect varies from row to row, and with what."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnstat.core.analysis import Analysis
from nnstat.core.row_effects import effects_by_row
from nnstat.inference.averages.estimands import effect_labels
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, GREY, Results, text
from nnstat.report.plots.time_axis import time_ticks

_MODIFIERS = 3
_BINS = 10
_MOST_INTERVALS = 600


def plot_row_effects(
    results: Results,
    variable: str,
    against: str | Sequence[str] | None = None,
    *,
    level: Any = None,
    output: Any = None,
    which: Any = "mean",
    debias: bool = True,
    alpha: float = 0.05,
    ax: Any = None,
) -> Figure:
    """Draw a variable's effect in each of the model's rows with its interval: in rising order, and against others.

    Parameters
    ----------
    results : NeuralNetResults
    variable : str
    against : str or list of str, optional
        By default the three variables, its own included, whose deciles or levels explain most of the effect's variance.
        That share is an association: a variable may have it through another with which it is correlated.
    level : optional
        For a factor, the level whose change from the first is drawn. By default the second.
    output : optional
        A response or class. By default the last.
    which, debias
        As for `get_margeff`.
    alpha : float
        One minus the level of each row's interval.
    ax : sequence of matplotlib Axes, optional
        One for the ordered effects, and one for each variable in `against`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    label = _label(analysis, variable, level)
    outputs = canvas.chosen_outputs(analysis, output, which)
    table = effects_by_row(analysis, None, "dydx", which, variable, debias).summary_frame(alpha)
    table = (table.loc[outputs[-1]] if table.index.nlevels > 2 else table).loc[label].reset_index(drop=True)
    table = table[(analysis.pilot.counts > 0) & table["effect"].notna().to_numpy()]
    if table.empty:
        raise ValueError(f"No row has an effect of {variable!r}: the data cannot tell it from other inputs.")
    columns = analysis.specification.sample.variables.iloc[table.index]
    shares = {name: _explained(table["effect"], columns[name]) for name in analysis.population.chosen(against)}
    names = list(shares) if against is not None else sorted(shares, key=lambda name: -shares[name])[:_MODIFIERS]
    figure, axes = canvas.panels(1 + len(names), ax, (2.9, 2.3))
    ordered = table.sort_values("effect")
    percentiles = np.linspace(0, 100, len(ordered))
    _draw(axes[0], percentiles, ordered)
    axes[0].set_xlabel("percentile of the effect")
    for axis, name in zip(axes[1:], names):
        axis.sharey(axes[0])
        _draw(axis, _places(axis, analysis, name, columns[name]), table)
        axis.set_xlabel(f"{text(name)} (explains {shares[name]:.0%})")
    quantity = canvas.output_label(analysis, outputs[-1], which)
    axes[0].set_ylabel(canvas.wrapped(f"effect of {text(label)} on {quantity}", 28))
    handles = [Line2D([], [], color=COLOURS[0], marker="o", markersize=3, linewidth=0.6)]
    canvas.legend(figure if ax is None else axes[0], handles, [f"a row, with its {100 * (1 - alpha):g}% interval"])
    return figure


def _label(analysis: Analysis, variable: str, level: Any) -> str:
    if not isinstance(variable, str):
        raise ValueError(f"variable must be the name of one variable, not {variable!r}.")
    population = analysis.population
    labels = effect_labels(population, *population.chosen(variable))
    levels = list(population.levels(variable)[1:])
    if not labels or level is not None and level not in levels:
        raise ValueError(f"level must be one of the levels of {variable!r} after the first, {levels}, not {level!r}.")
    return labels[0 if level is None else levels.index(level)]


def _explained(effects: pd.Series, column: pd.Series) -> float:
    """The adjusted R-squared of the effects' means by a variable's levels or deciles."""
    is_cut = column.dtype.kind == "f" and column.nunique() > _BINS
    groups = pd.factorize(pd.qcut(column, _BINS, duplicates="drop") if is_cut else column)[0]
    residuals = effects - effects.groupby(groups).transform("mean")
    within = np.sum(residuals**2) / max(len(effects) - len(set(groups)), 1)
    is_constant = np.allclose(effects, effects.mean(), rtol=1e-6, atol=0)
    return 0.0 if is_constant else max(1 - within / effects.var(), 0.0)


def _places(axis: Axes, analysis: Analysis, name: str, column: pd.Series) -> Any:
    """Where the rows stand along a variable's axis, which this labels. Levels are jittered."""
    levels = analysis.design.variables[name].levels
    if levels is None:
        if name in analysis.design.times:
            time_ticks(axis.xaxis, analysis.design.times[name])
        return column.to_numpy(dtype=float)
    canvas.level_ticks(axis.xaxis, levels)
    codes = pd.Index(list(levels), tupleize_cols=False).get_indexer(column)
    return np.where(codes < 0, np.nan, codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes)))


def _draw(axis: Axes, x: Any, table: pd.DataFrame) -> None:
    shown = canvas.some_rows(len(table), _MOST_INTERVALS)
    effects, lower, upper = table[["effect", "ci_lower", "ci_upper"]].to_numpy()[shown].T
    axis.vlines(x[shown], lower, upper, color=COLOURS[0], alpha=np.clip(60 / len(shown), 0.1, 0.5), linewidth=0.6)
    axis.scatter(x[shown], effects, 5, color=COLOURS[0], linewidths=0, zorder=3)
    axis.axhline(0, color=GREY, linewidth=0.6, zorder=1)
