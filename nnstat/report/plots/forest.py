"""Forest plots: effects and their intervals, one a line."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nnstat.inference.effects import MarginalEffects
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, GREY, Results, text
from nnstat.report.structure import Structure

_MOST_ROWS = 80
_MARKERS = "oDs^v"


def plot_margeff(
    results: Results,
    variables: Any = None,
    by: Any = None,
    *,
    which: Any = None,
    at: Any = "overall",
    exp: bool = False,
    per: Mapping[str, float] | None = None,
    linear: bool = True,
    alpha: float = 0.05,
    ax: Any = None,
) -> Figure:
    """Draw `get_margeff` as a forest plot.

    Parameters
    ----------
    results : NeuralNetResults
    variables, by, at
        As for `get_margeff`.
    which : optional
        Likewise. By default "mean", or with `exp`, "linear".
    exp, per, alpha, ax
        As for `plot_forest`.
    linear : bool
        Whether to add the linear model's effects to those of a fit that is not linear.

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    which = which or ("linear" if exp else "mean")
    fits = {"fit": analysis}
    if linear and not Structure.of(analysis).is_linear:
        fits["linear model"] = analysis.linear
    effects = {name: fit.effects(at, "dydx", which, by, variables, fit is analysis) for name, fit in fits.items()}
    return plot_forest(effects, exp=exp, per=per, alpha=alpha, ax=ax)


def plot_forest(
    effects: MarginalEffects | Mapping[Any, MarginalEffects],
    *,
    exp: bool = False,
    per: Mapping[str, float] | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Figure:
    """Draw effects with their intervals, and print the numbers beside them.

    Parameters
    ----------
    effects : MarginalEffects, or dict of up to five
        From `get_margeff`, `contrast` or `pairwise`. The numbers that are printed are the first's.
    exp : bool
        Draw odds, rate or hazard ratios on a logarithmic axis. The effects must be on the linear predictor.
    per : dict, optional
        Multiply the slopes of some variables, as in ``{"age": 10}`` for ten years.
    alpha : float
        One minus the level of the intervals.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    named = dict(effects) if isinstance(effects, Mapping) else {"": effects}
    if not 0 < len(named) <= len(_MARKERS) or not all(isinstance(each, MarginalEffects) for each in named.values()):
        raise ValueError("effects must be what get_margeff or contrast returns, or a dict of up to five of those.")
    first = next(iter(named.values()))
    per = dict(per or {})
    first.summary_frame(alpha, exp)  # refuses ratios that would mean nothing
    tables = [_table(each, per, alpha) for each in named.values()]
    rows = list(dict.fromkeys(key for table in tables for key in table.index))
    if not 0 < len(rows) <= _MOST_ROWS:
        raise ValueError(f"A forest plot takes 1 to {_MOST_ROWS} effects, not {len(rows)}. Choose some by variables=.")
    if unknown := [name for name in per if not any(name in key for key in rows)]:
        raise ValueError(f"per names {unknown[0]!r}, which has no slope among the effects.")
    labels = [_label(key, first.margeff.index.names, per) for key in rows]
    height = 0.5 + len(rows) * (0.16 + 0.06 * len(named))
    figure, (axis,) = canvas.panels(1, ax, (4.3 + 0.07 * max(map(len, labels)), max(height, 1.2)))
    handles = []
    places = np.arange(len(rows))
    for order, (table, marker) in enumerate(zip(tables, _MARKERS)):
        found = [table.loc[[key]].iloc[0] if key in table.index else [np.nan] * 3 for key in rows]
        values, lower, upper = np.array(found).T
        y = places + 0.6 / len(named) * (order - (len(named) - 1) / 2)
        paint = COLOURS[order] if len(named) != 2 or not order else GREY
        axis.hlines(y, lower, upper, paint, linewidth=0.8 if order else 1.3)
        handles += axis.plot(
            values, y, marker, color=paint, markersize=3.5 if order else 4.5, mfc="w" if order else paint
        )
        if not order:
            numbers = [_numbers(np.exp(row) if exp else row, exp) for row in np.c_[values, lower, upper]]
    axis.axvline(0, color=GREY, linewidth=0.6, zorder=1)
    axis.set_yticks(places, labels)
    axis.set_ylim(len(rows) - 0.4, -0.6)
    axis.tick_params("y", length=0)
    axis.spines["left"].set_visible(False)
    side = axis.secondary_yaxis("right")
    side.set_ticks(places, numbers, size="small")
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
    name = canvas.ratio_label(first.heading.ratios) if exp else first.heading.effects.removesuffix(": dy/dx")
    name = (name[0].lower() + name[1:]).replace("effects on", "effect on").replace("$", r"\$")
    axis.set_xlabel(canvas.wrapped(f"{name} ({100 * (1 - alpha):g}% interval)", 50))
    axis.locator_params("x", nbins=5)
    if exp:
        canvas.ratio_ticks(axis.xaxis)
    if len(named) > 1:
        canvas.legend(figure if ax is None else axis, handles, [text(name) for name in named])
    return figure


def _table(effects: MarginalEffects, per: Mapping[str, float], alpha: float) -> pd.DataFrame:
    """The effects and their limits, each under a tuple."""
    table = effects.summary_frame(alpha)[["effect", "ci_lower", "ci_upper"]]
    keys = [key if isinstance(key, tuple) else (key,) for key in table.index]
    names = table.index.get_level_values("variable") if "variable" in table.index.names else [""] * len(keys)
    table = table.mul([per.get(name, 1) for name in names], axis=0)
    return table.set_axis(pd.Index(keys, tupleize_cols=False))


def _label(key: tuple[Any, ...], names: list[Any], per: Mapping[str, float]) -> str:
    parts = []
    for name, value in zip(names, key):
        if name == "variable":
            variable, is_level, level = str(value).partition("[T.")
            unit = f" (per {per[value]:g})" if value in per else ""
            parts.append(f"{text(variable)}: {text(level[:-1])}" if is_level else text(value) + unit)
        else:
            parts.append(text(value) if name in ("output", None) else f"{text(name)} = {text(value)}")
    return ", ".join(parts)


def _numbers(values: Any, is_ratio: bool) -> str:
    """An estimate and its limits, to two digits of the interval's half width."""
    if not np.isfinite(values).all():
        return "not identified"
    half = (values[2] - values[1]) / 2
    decimals = max(2 * is_ratio, 1 - int(np.floor(np.log10(abs(half))))) if half else 2
    form = f"z.{decimals}f" if decimals <= 6 and np.abs(values).max() < 1e7 else ".2e"
    estimate, lower, upper = (format(value, form).replace("-", "−") for value in values)
    return f"{estimate} ({lower}, {upper})"
