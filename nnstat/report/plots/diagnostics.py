"""Diagnostics that suit the family: residuals for numbers, calibration for classes, and influence for both."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats
from scipy.special import logsumexp
from statsmodels.stats.proportion import proportion_confint

from nnstat._util.arrays import Floats, Integers
from nnstat.core.analysis import Analysis
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, GREY, Results, text
from nnstat.report.plots.survival import draw_observed

_REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "dashed", "zorder": 1.5}
_DENSITY = LinearSegmentedColormap.from_list("density", ["#9CC8E2", COLOURS[0], "#002B45"])


def plot_diagnostics(results: Results, *, output: Any = None, ax: Any = None) -> Figure:
    """Draw checks of the fit, on the rows that were fitted.

    A numeric response has four panels: observed against fitted, residuals against fitted, normal quantiles, and
    influence. Counts get randomised quantile residuals (Dunn and Smyth, 1996), which are normal under the model even
    where counts are small. Classes have three panels: calibration, how well they are told apart, and influence.
    Survival times have the fitted curves of three groups of risk beside Kaplan and Meier's, and martingale residuals.
    More than 3,000 points are drawn as a density.

    Parameters
    ----------
    results : NeuralNetResults
    output : optional
        A response, or a list of them; for a multinomial model, the classes to calibrate. By default all.
    ax : sequence of matplotlib Axes, optional
        One for each panel.

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    family = analysis.family
    data = analysis.pilot
    outputs = canvas.chosen_outputs(analysis, output)
    used = data.counts > 0
    places = [family.mean_names.index(name) for name in outputs]
    influence = analysis.influence()
    leverage = influence.hat_matrix_diag
    cooks = influence.cooks_distance[0]
    labels = analysis.specification.sample.index[used]
    fitted = analysis.network.predict(data.exog, data.offset)[:, used]
    if family.is_censored:
        figure, axes = canvas.panels(4, ax, (3.3, 2.9))
        _survival_checks(axes, analysis)
        _influence(axes[3], leverage, cooks, labels)
        return figure
    observed = family.observed(data.endog)[:, used]
    if family.levels:
        figure, axes = canvas.panels(3, ax, (3.3, 3.2))
        lines = _calibration(axes[0], observed[places], fitted[places], data.weights[used])
        if family.has_class_means:
            is_long = ax is None and len(outputs) > canvas.MOST_CLASSES
            canvas.legend(figure if is_long else axes[0], lines, [text(name) for name in outputs])
            _confusion(axes[1], family.levels, observed.argmax(axis=0), fitted.argmax(axis=0), data.weights[used])
        else:
            _probabilities_by_class(axes[1], analysis, observed[0], fitted[0], data.weights[used])
        _influence(axes[2], leverage, cooks, labels)
        return figure
    figure, axes = canvas.panels(4, ax, (3.3, 2.9) if len(outputs) == 1 else (2.8, 2.6), blocks=len(outputs))
    residuals, kind = _residuals(analysis, observed, fitted)
    for start, name, place in zip(range(0, len(axes), 4), outputs, places):
        agreement, trend, normal, outliers = axes[start : start + 4]
        name = f"{text(name)} (proportion)" if family.takes_trials else text(name)
        _cloud(agreement, fitted[place], observed[place])
        agreement.axline((fitted[place, 0],) * 2, slope=1, **_REFERENCE)
        agreement.set(title="Observed and fitted", xlabel=f"fitted {name}", ylabel=f"observed {name}")
        _residual_trend(trend, fitted[place], residuals[place], data.counts[used])
        trend.set(title="Residuals", xlabel=f"fitted {name}", ylabel=kind)
        _normal_quantiles(normal, residuals[place], data.counts[used])
        normal.set(title="Normal Q-Q", xlabel="normal quantile", ylabel=kind)
        _influence(outliers, leverage, cooks, labels)
        outliers.set_title("Influence on all responses" if len(family.responses) > 1 else "Influence")
    return figure


def _survival_checks(axes: list[Axes], analysis: Analysis) -> None:
    data = analysis.pilot
    network = analysis.network
    used = data.counts > 0
    counts = data.counts[used]
    outputs = network.outputs(data.exog, data.offset)
    risk = logsumexp(analysis.readout("linear").values(outputs), axis=0)  # of all causes
    thirds = np.searchsorted(np.quantile(risk[used], [1 / 3, 2 / 3]), risk)
    family: Any = network.family
    times = np.linspace(family.span[0], family.span[1], 101)
    lines = []
    for third, paint in zip(np.unique(thirds[used]), COLOURS):
        rows = np.flatnonzero(used & (thirds == third))
        rows = rows[canvas.some_rows(len(rows), 1000)]
        x = network.scaling.standardise(data.exog[rows])
        probabilities = [analysis.readout(("survival", time)).on_rows(x).values(outputs[:, rows])[0] for time in times]
        lines += axes[0].plot(times, np.average(probabilities, 1, data.counts[rows]), color=paint, linewidth=1.5)
        draw_observed(axes[0], analysis, thirds == third, paint)
    canvas.legend(axes[0], lines, [["low risk", "middle", "high risk"][third] for third in np.unique(thirds[used])])
    axes[0].set(title="Fitted and Kaplan–Meier", xlabel=text(analysis.family.responses[0]), ylim=(0, 1.02))
    axes[0].set_ylabel(f"probability of surviving{family.condition}")
    _residual_trend(axes[1], risk[used], analysis.family.residuals(outputs, data.endog)[0, used], counts)
    axes[1].set(title="Residuals", xlabel="fitted log hazard", ylabel="martingale residual")
    _normal_quantiles(axes[2], analysis.quantile_residuals()[0, used], counts)
    axes[2].set(title="Normal Q-Q", xlabel="normal quantile", ylabel="quantile residual")


def _residuals(analysis: Analysis, observed: Floats, fitted: Floats) -> tuple[Floats, str]:
    """Residuals (responses, rows) that are near standard normal under the model, and their name."""
    data = analysis.pilot
    family = analysis.family
    precision = data.unit_weights[data.counts > 0]
    if family.has_limits(precision) and np.isfinite(found := analysis.quantile_residuals()[:, data.counts > 0]).all():
        return found, "scaled residual" if family.is_normal else "quantile residual"
    scales = np.maximum(analysis.statistics.scales, 1e-300)[:, None]
    sizes = np.sqrt(family.mean_deviances(observed, fitted) * precision / scales)
    return np.sign(observed - fitted) * sizes, "scaled deviance residual"


def _cloud(axis: Axes, x: Floats, y: Floats) -> None:
    x, y = np.stack([x, y])[:, np.isfinite(x + y)]
    if len(x) > canvas.MOST_POINTS:
        axis.hexbin(x, y, gridsize=55, bins="log", mincnt=1, cmap=_DENSITY, linewidths=0.2)
    else:
        axis.scatter(x, y, 12 if len(x) < 500 else 6, COLOURS[0], alpha=0.55 if len(x) < 500 else 0.35, linewidths=0)
    axis.locator_params(nbins=5)


def _bins(x: Floats, weights: Floats, into_tails: bool = False) -> Integers:
    """Number the rows by up to ten equal groups along x, or by 30 that shrink towards the ends. Ties stay together."""
    count = int(np.clip(weights.sum() // 25, 2, 10))
    reach = stats.norm.isf(min(100 / len(x), 0.5))
    proportions = stats.norm.cdf(np.linspace(-reach, reach, 29)) if into_tails else np.arange(1, count) / count
    return np.unique(np.searchsorted(np.quantile(x, proportions), x), return_inverse=True)[1]


def _means(bins: Integers, values: Floats, weights: Floats) -> Floats:
    return np.bincount(bins, weights * values) / np.bincount(bins, weights)


def _residual_trend(axis: Axes, fitted: Floats, residuals: Floats, counts: Floats) -> None:
    _cloud(axis, fitted, residuals)
    axis.axhline(0, **_REFERENCE)
    bins = _bins(fitted, counts, into_tails=len(fitted) > canvas.MOST_POINTS)
    axis.plot(_means(bins, fitted, counts), _means(bins, residuals, counts), color=COLOURS[1], linewidth=1.5)


def _normal_quantiles(axis: Axes, residuals: Floats, counts: Floats) -> None:
    order = np.argsort(residuals)
    expected = stats.norm.ppf((np.cumsum(counts[order]) - counts[order] / 2) / counts.sum())
    # Evenly spaced along the axis, so that the crowded middle is thinned and the tails are whole.
    shown = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 1000)))
    _cloud(axis, expected[shown], residuals[order[shown]])
    axis.axline((0, 0), slope=1, **_REFERENCE)


def _influence(axis: Axes, leverage: Floats, cooks: Floats, labels: pd.Index) -> None:
    _cloud(axis, leverage, cooks)
    style: dict[str, Any] = {"textcoords": "offset points", "size": "small", "va": "center"}
    written: list[Floats] = []
    points = np.nan_to_num(np.c_[leverage, cooks], posinf=0)
    for row in np.argsort(-points[:, 1])[:3]:
        if not any((np.abs(points[row] - other) < points.max(axis=0) * [0.2, 0.06]).all() for other in written):
            side = "right" if points[row, 0] > np.mean(axis.get_xlim()) else "left"
            shift = -4 if side == "right" else 4
            axis.annotate(text(labels[row]), tuple(points[row]), (shift, 0), ha=side, **style)
            written.append(points[row])
    axis.set(title="Influence", xlabel="leverage", ylabel="Cook's distance")


def _calibration(axis: Axes, observed: Floats, fitted: Floats, weights: Floats) -> list[Line2D]:
    lines = []
    has_intervals = len(fitted) <= canvas.MOST_CLASSES
    for paint, outcomes, probabilities in zip(canvas.colours(len(fitted)), observed, fitted):
        bins = _bins(probabilities, weights)
        x = _means(bins, probabilities, weights)
        proportions = _means(bins, outcomes, weights)
        sizes = np.bincount(bins, weights)
        if has_intervals:
            lower, upper = proportion_confint(proportions * sizes, sizes, method="wilson")
            axis.vlines(x, lower, upper, paint, linewidth=0.8, alpha=0.7)
        lines += axis.plot(x, proportions, "o-", color=paint, markersize=3.5, linewidth=1)
    axis.axline((0, 0), slope=1, **_REFERENCE)
    axis.set(
        title="Calibration",
        xlabel="fitted probability",
        ylabel="observed proportion, 95% interval" if has_intervals else "observed proportion",
    )
    return lines


def _probabilities_by_class(axis: Axes, analysis: Analysis, observed: Floats, fitted: Floats, weights: Floats) -> None:
    family = analysis.family
    edges = np.histogram_bin_edges(fitted, 20)
    patches = []
    for code, paint in enumerate([COLOURS[1], COLOURS[0]]):
        totals = np.histogram(fitted, edges, weights=weights * (observed == code))[0]
        patches.append(axis.stairs(totals / totals.sum(), edges, fill=True, color=paint, alpha=0.5))
    canvas.legend(axis, patches, [text(level) for level in family.levels or ()])
    axis.locator_params(nbins=5)
    axis.set(title="Probabilities by observed class", ylabel="proportion of the class")
    axis.set_xlabel(f"fitted {canvas.output_label(analysis, family.mean_names[0])}")


def _confusion(axis: Axes, levels: tuple[Any, ...], observed: Integers, predicted: Integers, weights: Floats) -> None:
    size = len(levels)
    table = np.bincount(observed * size + predicted, weights, size**2).reshape(size, size)
    proportions = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
    axis.imshow(proportions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), proportion in np.ndenumerate(proportions if size <= 7 else []):
        axis.text(
            column,
            row,
            f"{proportion:.0%}",
            ha="center",
            va="center",
            size="small",
            c="w" if proportion > 0.55 else "k",
        )
    canvas.level_ticks(axis.xaxis, levels)
    canvas.level_ticks(axis.yaxis, levels)
    axis.set(title="Proportion of each observed class", xlabel="likeliest class", ylabel="observed class")
