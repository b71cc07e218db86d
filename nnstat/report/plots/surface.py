"""The average prediction over two variables."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.interpolate import make_interp_spline
from scipy.ndimage import distance_transform_edt, gaussian_filter

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.inference.averages.counterfactuals import Averager, predictions
from nnstat.report.plots.canvas import Results, chosen_outputs, output_label, panels, some_rows, text
from nnstat.report.plots.time_axis import time_ticks

_GRID = 101
_NODES = 35  # at which the average is computed, along each side
_AVERAGED_ROWS = 500


def plot_surface(
    results: Results,
    a: str,
    b: str,
    *,
    output: Any = None,
    which: Any = "mean",
    too_far: float | None = 0.1,
    ax: Any = None,
) -> Figure:
    """Draw contours of the average prediction over two numeric variables, left blank where there are no data.

    The other variables keep their observed values, in a fixed sample of 500 rows if there are more.

    Parameters
    ----------
    results : NeuralNetResults
    a, b : str
        The horizontal and the vertical variable, each from its 1st to its 99th percentile.
    output : optional
        A response or class, or a list of them. By default each has a panel.
    which
        As for `partial_dependence`.
    too_far : float or None
        Leave blank what is further than this from every row, as a share of the panel's side. None draws everything.
    ax : matplotlib Axes or sequence of them, optional
        One for each panel.

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    outputs = chosen_outputs(analysis, output, which)
    used = analysis.pilot.counts > 0
    _check(analysis, a, b, too_far)
    points = analysis.specification.sample.variables[[a, b]].to_numpy()[used]
    points = points[np.isfinite(points).all(axis=1)]
    grids = [_grid(values) for values in points.T]
    surfaces = _surfaces(analysis, a, b, grids, which)
    excess = _distances(points, grids) - (2 if too_far is None else too_far)  # no distance reaches 2
    figure, axes = panels(len(outputs), ax, (4.4, 3.5))
    dots = points[some_rows(len(points), 500)]
    for axis, name in zip(axes, outputs):
        values = surfaces[chosen_outputs(analysis, None, which).index(name)]
        values = np.ma.masked_where(excess > 3 / _GRID, values)
        ends = (0, 1) if len(outputs) > 1 and analysis.family.levels and which == "mean" else None
        levels = MaxNLocator(16, steps=[1, 2, 5, 10]).tick_values(*ends or (values.min(), values.max()))
        filled = axis.contourf(*grids, values, levels=levels, cmap="viridis")
        axis.contour(filled, colors="white", linewidths=0.4, linestyles="solid", alpha=0.6)
        axis.contourf(*grids, excess, levels=[1e-9, 2], colors=[axis.get_facecolor()], zorder=2.1)  # a smooth edge
        axis.figure.colorbar(filled, ax=axis, label=output_label(analysis, name, which))
        axis.scatter(dots[:, 0], dots[:, 1], 6, color="0.1", edgecolors="white", linewidths=0.3, alpha=0.6, zorder=2.2)
        axis.set(xlabel=text(a), ylabel=text(b), xlim=grids[0][[0, -1]], ylim=grids[1][[0, -1]])
        for side, variable in (axis.xaxis, a), (axis.yaxis, b):
            if variable in analysis.design.times:
                time_ticks(side, analysis.design.times[variable])
    return figure


def _check(analysis: Analysis, a: str, b: str, too_far: float | None) -> None:
    analysis.population.chosen([a, b])
    if a == b:
        raise ValueError(f"A surface needs two different variables, not {a!r} twice.")
    if too_far is not None and not too_far > 0:
        raise ValueError(f"too_far must be a positive number or None, not {too_far!r}.")
    for name, other in [(a, b), (b, a)]:
        if analysis.design.variables[name].levels is not None:
            raise ValueError(f"{name!r} has levels, not a range: use plot_effects({other!r}, by={name!r}).")
        if analysis.population.steps[name].has_steps:
            raise ValueError(
                f"The formula reads {name!r} in steps, not as a range: use plot_effects({other!r}, by={name!r})."
            )
        if len(analysis.population.observed(name)[0]) < 2:
            raise ValueError(f"{name!r} is constant, so there is no surface to draw.")


def _grid(values: Floats) -> Floats:
    low, high = np.percentile(values, [1, 99], method="inverted_cdf")
    return np.linspace(low, high, _GRID) if low < high else np.linspace(values.min(), values.max(), _GRID)


@computing()
def _surfaces(analysis: Analysis, a: str, b: str, grids: list[Floats], which: Any) -> Floats:
    """The average predictions (outputs, b, a)."""
    population = analysis.population
    readout = analysis.readout(which)
    is_alone = len(analysis.design.variables) == 2 and population.sample.offset is None  # then all rows give the same
    members = population.subsample(1 if is_alone else _AVERAGED_ROWS)
    across, up = (np.linspace(grid[0], grid[-1], _NODES) for grid in grids)
    averagers = (Averager(analysis.network, members.setting(b, value), readout) for value in up[:, None])
    nodes = np.array([each.values([predictions(a, across)])[0][..., 0] for each in averagers])
    along_a = make_interp_spline(across, nodes, axis=1)(grids[0])
    return make_interp_spline(up, along_a)(grids[1]).transpose(2, 0, 1)


def _distances(points: Floats, grids: list[Floats]) -> Floats:
    """How far each node (b, a) is from the nearest node that has a row, as a share of the side."""
    across, up = (np.rint((values - grid[0]) / (grid[1] - grid[0])) for values, grid in zip(points.T, grids))
    inside = (np.minimum(across, up) >= 0) & (np.maximum(across, up) < _GRID)
    empty = np.ones((_GRID, _GRID), bool)
    empty[up[inside].astype(int), across[inside].astype(int)] = False
    return gaussian_filter(distance_transform_edt(empty), 2, mode="nearest") / (_GRID - 1)
