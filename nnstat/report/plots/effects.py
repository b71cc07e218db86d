"""Effect curves: the average prediction along each variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnstat._util.arrays import Floats
from nnstat.core.analysis import Analysis
from nnstat.design import Variable
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import GREY, Results, text
from nnstat.report.plots.effect_curves import BOUNDS, EffectCurve, in_days, is_smooth, nodes, smoothed, split, typical
from nnstat.report.plots.residuals import members, scaled_residuals
from nnstat.report.plots.time_axis import time_ticks
from nnstat.report.structure import Structure

_MOST_VARIABLES = 36
_MOST_GROUPS = 12
_SPIKES = 100

Points = tuple[Floats, Floats]


def plot_effects(
    results: Results,
    variables: str | Sequence[str] | None = None,
    by: Any = None,
    *,
    output: Any = None,
    which: Any = "mean",
    at: Any = None,
    values: Any = None,
    reference: Any = None,
    exp: bool = False,
    residuals: bool = False,
    debias: bool = True,
    alpha: float = 0.05,
    simultaneous: bool = False,
    linear: bool = True,
    rug: bool = True,
    sharey: bool = True,
    ax: Any = None,
) -> Figure:
    """Draw `partial_dependence` for each variable: a curve and its band, or for a factor, points and intervals.

    Parameters
    ----------
    results : NeuralNetResults
    variables : str or list of str, optional
        By default all that vary, but those in `by` and `at`; of more than 36, those with the strongest term tests.
    by : column name, Series, array_like or list of columns, optional
        Up to 12 groups, each of which gets a curve. A continuous variable is cut at its quartiles.
    output : optional
        A response or class, or a list of them. By default each response has its own panels, and up to six classes
        share theirs unless there are groups.
    which, at, debias
        As for `partial_dependence`. Each listed value of `at` gets a curve.
    values, reference : optional
        As for `partial_dependence`; for several variables, a dict of them by variable.
    exp : bool
        With ``which="linear"``, draw odds, rate or hazard ratios on a logarithmic axis. The reference is by default
        the median, or the first level.
    residuals : bool
        Whether to draw each row at the curve plus its residual. With one input, those are the data.
    alpha : float
        One minus the level of the intervals.
    simultaneous : bool
        Whether each band holds along its whole curve, and not at each point by itself.
    linear : bool
        Whether to add the linear model, dashed, to a fit that is not linear.
    rug : bool
        Whether to show where the data lie, by spikes as tall as they are dense.
    sharey : bool
        Whether the panels of one response share their vertical scale, so that a variable that matters little looks
        flat.
    ax : matplotlib Axes or sequence of them, optional
        One for each panel.

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    outputs = canvas.chosen_outputs(analysis, output, which)
    ratios = analysis.readout(which).ratio_name
    if exp and not ratios:
        raise ValueError("exp=True needs a curve on a logarithmic scale: give which='linear' too.")
    candidates = _candidates(analysis, by, at) if variables is None else analysis.population.chosen(variables)
    names = _strongest(analysis, candidates) if variables is None else candidates
    if not names:
        raise ValueError("There is no variable to draw.")
    _, groups, parts = analysis.population.scenarios("overall" if at is None else at, by)
    if len(groups) > _MOST_GROUPS:
        raise ValueError(
            f"{parts[-1]!r} makes {len(groups)} curves, too many to draw. Pool its values, as pd.qcut(values, 4) does."
        )
    grids = _by_variable(values, names, "values")
    references = _by_variable(reference, names, "reference")
    if exp or references:
        references = {name: typical(analysis, name) for name in names} | references
    errors = scaled_residuals(analysis, which) if residuals else None
    has_linear = linear and not Structure.of(analysis).is_linear
    smooth = {name for name in names if name not in grids and is_smooth(analysis, name)}
    grids |= {name: nodes(analysis, name, residuals, references.get(name)) for name in smooth}

    def tables(name: str) -> list[pd.DataFrame]:
        estimand = (name, by, grids.get(name), at, which)
        against = references.get(name)
        found = [analysis.curve(*estimand, alpha, against, debias, simultaneous)]
        return [*found, analysis.linear.bare_curve(*estimand, against)] if has_linear else found

    found = {name: tables(name) for name in names}
    has_groups = found[names[0]][0].index.nlevels > 1
    are_together = analysis.family.has_class_means and not has_groups and len(outputs) <= canvas.MOST_CLASSES
    blocks = [outputs] if are_together else [[name] for name in outputs]
    count = len(names) * len(blocks)
    size = (4.2, 2.9) if count == 1 else (2.9, 2.3) if count in (2, 4) else (2.3, 2.1) if count <= 12 else (2.0, 1.7)
    figure, axes = canvas.panels(len(names), ax, size, blocks=len(blocks))
    for start, block in zip(range(0, len(axes), len(names)), blocks):
        panels = [
            [_finished(each, analysis.design.variables[name], name in smooth) for each in split(found[name], block)]
            for name in names
        ]
        clouds = [_clouds(analysis, name, by, curves, errors) for name, curves in zip(names, panels)]
        shared = _limits([curve for curves in panels for curve in curves], [each for own in clouds for each in own])
        for axis, name, curves, cloud in zip(axes[start:], names, panels, clouds):
            _draw(axis, analysis, name, curves, cloud, rug)
            axis.set(xlabel=text(name), ylim=shared if sharey else _limits(curves, cloud))
            if references:
                axis.axhline(0, color=GREY, linewidth=0.6, zorder=1)
                axis.set_xlabel(f"{text(name)}\n(against {text(references[name], 4)})")
            if exp:
                canvas.ratio_ticks(axis.yaxis)
            if ax is not None or len(names) == 1 or axis.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                axis.set_ylabel(_vertical_label(analysis, block, which, bool(references), exp, axis))
            else:
                axis.tick_params(labelleft=not sharey)
    if ax is None:
        canvas.make_room_below(figure)
    _legend(figure if ax is None else axes[0], panels[0], alpha, simultaneous)
    if ax is None and len(names) < len(candidates):
        note = f"The {len(names)} of {len(candidates):,} variables with the strongest term tests"
        figure.supxlabel(note, size="medium")
    return figure


def _candidates(analysis: Analysis, by: Any, at: Any) -> list[str]:
    population = analysis.population
    held = {
        *(at if isinstance(at, Mapping) else ()),
        *(each for each in population.by_list(by) if isinstance(each, str)),
    }
    names = [name for name in population.names if name not in held]
    return [name for name in names if population.variable(name).levels or len(population.observed(name)[0]) > 1]


def _strongest(analysis: Analysis, names: list[str]) -> list[str]:
    if len(names) <= _MOST_VARIABLES:
        return names
    tests = analysis.term_tests().table.loc[names].sort_values(["pvalue", "statistic"], ascending=[True, False])
    return [name for name in names if name in tests.index[:_MOST_VARIABLES]]


def _by_variable(given: Any, names: list[str], option: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) and len(names) == 1:
        return {names[0]: given}
    if not isinstance(given, Mapping) or not set(given) <= set(names):
        raise ValueError(f"With several variables, {option} must be a dict whose keys are among {names}.")
    return dict(given)


def _finished(curve: EffectCurve, variable: Variable, smooth: bool) -> EffectCurve:
    curve = in_days(curve, variable)
    if not smooth:
        return curve
    return curve._replace(table=smoothed(curve.table), linear=None if curve.linear is None else smoothed(curve.linear))


def _clouds(
    analysis: Analysis, name: str, by: Any, curves: list[EffectCurve], errors: dict[Any, Floats] | None
) -> list[Points]:
    """For each curve, its rows' places and partial residuals. A factor's places count its drawn levels."""
    if errors is None:
        return []
    column = analysis.specification.sample.variables[name]
    clouds = []
    shown = np.isin(np.arange(len(column)), canvas.some_rows(len(column)))
    for curve in curves:
        drawn = curve.table["mean"]
        groups = zip(reversed(analysis.population.by_list(by)), reversed(curve.key))
        rows = np.all([shown, *(members(analysis, each, group) for each, group in groups)], axis=0)
        if analysis.design.variables[name].levels is None:
            x = column.to_numpy()[rows]
            drawn = drawn.sort_index()
            heights = np.interp(x, drawn.index.to_numpy(dtype=float), drawn, np.nan, np.nan)
        else:
            x = pd.Index(list(drawn.index), tupleize_cols=False).get_indexer(column[rows])
            heights = np.append(drawn, np.nan)[x]
        y = heights + errors[curve.output][rows]
        clouds.append((x[np.isfinite(y)], y[np.isfinite(y)]))
    return clouds


def _limits(curves: list[EffectCurve], clouds: list[Points]) -> tuple[float, float] | None:
    """Room for the curves and most points, and for the bands and the linear model unless they would flatten those."""
    means = np.concatenate([curve.table["mean"] for curve in curves])
    others = [curve.table[BOUNDS].to_numpy().ravel() for curve in curves]
    if not np.isfinite(means).any():
        return None
    low = np.nanmin(means)
    high = np.nanmax(means)
    reach = np.abs(np.concatenate(others) - np.nanmean(means))
    if not (span := max(high - low, np.nanmedian(reach) if np.isfinite(reach).any() else 0)) > 0:
        return None
    others += [curve.linear["mean"].to_numpy() for curve in curves if curve.linear is not None]
    values = np.clip(np.concatenate([means, *others]), low - span, high + span)
    if clouds and len(points := np.concatenate([y for _, y in clouds])):
        values = np.append(values, np.quantile(points, [0.002, 0.998], method="nearest"))
    low = np.nanmin(values)
    high = np.nanmax(values)
    return low - 0.12 * (high - low), high + 0.04 * (high - low)


def _draw(
    axis: Axes, analysis: Analysis, name: str, curves: list[EffectCurve], clouds: list[Points], rug: bool
) -> None:
    paints = canvas.colours(len(curves))
    linear_paints = paints if len(curves) > 1 else [GREY]
    if any(curve.table[BOUNDS].isna().to_numpy().mean() > 0.5 for curve in curves):
        axis.text(0.5, 0.97, "not identified", ha="center", va="top", color=GREY, transform=axis.transAxes)
    if analysis.design.variables[name].levels is not None:
        _draw_levels(axis, curves, clouds, paints, linear_paints)
        return
    for curve, paint, linear_paint in zip(curves, paints, linear_paints):
        table = curve.table.sort_index()
        x = table.index.to_numpy(dtype=float)
        faintness = 0.2 if len(curves) < 3 else 0.12
        axis.fill_between(x, *table[BOUNDS].to_numpy().T, color=paint, alpha=faintness, linewidth=0)
        axis.plot(x, table["mean"].to_numpy(), color=paint, linewidth=1.6, zorder=3)
        if curve.linear is not None:
            axis.plot(x, curve.linear["mean"].sort_index(), color=linear_paint, linewidth=0.9, linestyle="dashed")
    for (x, y), paint in zip(clouds, paints if len(curves) > 1 else ["0.25"]):
        _scatter(axis, x, y, paint)
    drawn = np.concatenate([curve.table.index.to_numpy(dtype=float) for curve in curves])
    axis.set_xlim(np.array([-0.03, 0.03]) * (np.ptp(drawn) or 1) + [drawn.min(), drawn.max()])
    is_long = np.abs(drawn).max() >= 1e4 or np.ptp(drawn) < 0.1  # matplotlib's spacing assumes a few digits
    axis.locator_params(
        "x",
        nbins=3 if is_long else "auto",
        steps=[1, 2, 5, 10],
        min_n_ticks=2 if is_long else 3,
        integer=analysis.population.steps[name].is_whole,
    )
    if name in analysis.design.times:
        time_ticks(axis.xaxis, analysis.design.times[name])
    if rug and not clouds:
        _draw_rug(axis, analysis, name, drawn.min(), drawn.max())


def _scatter(axis: Axes, x: Floats, y: Floats, paint: Any) -> None:
    size = 9 if len(x) < 300 else 4
    faintness = 0.5 if len(x) < 300 else np.clip(250 / len(x), 0.15, 0.4)
    axis.scatter(x, y, size, color=paint, alpha=faintness, linewidths=0, zorder=2, rasterized=len(x) > 1000)


def _draw_rug(axis: Axes, analysis: Analysis, name: str, low: float, high: float) -> None:
    """A spike for each value, or for each of 100 bins. Whole numbers are binned by whole steps, so none is doubled."""
    rows = analysis.population.fair_members
    values = rows.columns[name]
    weights = rows.sizes
    inside = (values >= low) & (values <= high)
    values = values[inside]
    weights = weights[inside]
    if len(np.unique(values)) > _SPIKES:
        width = (high - low) / _SPIKES
        width = width if (values % 1).any() else np.ceil(width)
        values = np.minimum(values.min() + width * (np.floor((values - values.min()) / width) + 0.5), high)
    places, codes = np.unique(values, return_inverse=True)
    totals = np.bincount(codes, weights)
    heights = 0.012 + 0.07 * totals / totals.max(initial=1e-300)
    axis.vlines(
        places, 0, heights, "0.35", linewidth=0.7 if len(places) > 25 else 1.6, transform=axis.get_xaxis_transform()
    )


def _draw_levels(
    axis: Axes, curves: list[EffectCurve], clouds: list[Points], paints: Sequence[Any], linear_paints: Sequence[Any]
) -> None:
    levels = list(curves[0].table.index)
    step = 0.7 / (len(curves) + 1)
    size = 4 if len(levels) * len(curves) <= 15 else 2.5
    shifts = step * (np.arange(len(curves)) - (len(curves) - 1) / 2)
    for curve, shift, paint, linear_paint in zip(curves, shifts, paints, linear_paints):
        x = np.arange(len(levels)) + shift
        bounds = curve.table[BOUNDS].to_numpy()
        axis.vlines(x, *bounds.T, color=paint, linewidth=size / 3.5, zorder=3)
        axis.plot(x, curve.table["mean"].to_numpy(), "o", color=paint, markersize=size, zorder=3)
        if curve.linear is not None and len(levels) * len(curves) <= 20:
            style: dict[str, Any] = {"markersize": size, "fillstyle": "none", "markeredgewidth": 0.7}
            axis.plot(x + 0.45 * step, curve.linear["mean"].to_numpy(), "D", color=linear_paint, **style)
    for (x, y), shift, paint in zip(clouds, shifts, paints if len(curves) > 1 else ["0.55"]):
        _scatter(axis, x + shift + np.random.default_rng(0).uniform(-0.4, 0.4, len(x)) * step, y, paint)
    canvas.level_ticks(axis.xaxis, levels)
    axis.set_xlim(-0.6, len(levels) - 0.4)


def _vertical_label(analysis: Analysis, outputs: list[Any], which: Any, is_change: bool, exp: bool, axis: Axes) -> str:
    family = analysis.family
    if len(outputs) == 1:
        label = canvas.output_label(analysis, outputs[0], which)
    else:
        levels: Any = family.levels
        label = f"P({text(family.responses[0])})" if which == "mean" else f"log odds against {text(levels[0])}"
    if exp:
        ratio = canvas.ratio_label(analysis.readout(which).ratio_name)
        label = ratio if len(analysis.readout(which).names) == 1 or len(outputs) > 1 else f"{ratio}, {text(outputs[0])}"
    elif is_change:
        label = f"change in {label}"
    return canvas.wrapped(
        label, max(18, int(axis.get_position().height * axis.figure.bbox.height / axis.figure.dpi * 13))
    )


def _legend(where: Figure | Axes, curves: list[EffectCurve], alpha: float, simultaneous: bool) -> None:
    has_linear = curves[0].linear is not None
    if curves[0].key or len(curves) > 1:
        labels = [curve.label for curve in curves]
    else:
        kind = "simultaneous band" if simultaneous else "intervals"
        labels = [f"fit, with {100 * (1 - alpha):g}% {kind}"] if has_linear else []
    handles = [Line2D([], [], color=paint, linewidth=1.6) for paint in canvas.colours(len(labels))]
    if has_linear:
        style: dict[str, Any] = {"linewidth": 0.9, "linestyle": "dashed", "markersize": 4, "fillstyle": "none"}
        handles.append(Line2D([], [], color=GREY, marker="D", **style))
        labels.append("linear model")
    canvas.legend(where, handles, labels)
