"""The tables behind effect curves: where they are computed, and how they are smoothed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import PchipInterpolator

from nnstat._util.arrays import ROUNDING
from nnstat.core.analysis import Analysis
from nnstat.design import Variable
from nnstat.design.frames.containers import unlabelled
from nnstat.report.plots.canvas import text

BOUNDS = ["mean_ci_lower", "mean_ci_upper"]
_NODES = 45  # at which a curve is computed, however many points draw it
_NODES_PER_PERIOD = 12
_MOST_NODES = 600
_FEW_VALUES = 12
_POINTS = 200


class EffectCurve(NamedTuple):
    """One line of a panel: its label, the fit's table from `partial_dependence`, and the linear model's.

    `key` holds its values of `at` and its group, and `output` its response or class.
    """

    label: str
    key: tuple[Any, ...]
    output: Any
    table: pd.DataFrame
    linear: pd.DataFrame | None


def is_smooth(analysis: Analysis, name: str) -> bool:
    """Whether a variable is a number that the formula can take at any value in its range."""
    population = analysis.population
    return population.variable(name).levels is None and not population.steps[name].has_steps


def nodes(analysis: Analysis, name: str, is_whole_range: bool, reference: Any) -> list[Any]:
    """Values of a number that are spread half evenly and half as its data, from its 1st to its 99th percentile."""
    variable = analysis.population.variable(name)
    values, below = analysis.population.observed(name)
    first, last = np.searchsorted(below, [0.01 + ROUNDING, 0.99 - ROUNDING])
    if not is_whole_range and first < last:
        values = values[first : last + 1]
        below = below[first : last + 1]
    if len(values) == 1:
        return variable.shown(values)
    periods = [term.kind.cycle for term in analysis.design.terms if term.kind.cycle and name in term.variables]
    count = np.clip(_NODES_PER_PERIOD * np.ptp(values) / min(periods, default=np.inf), _NODES, _MOST_NODES)
    progress = (values - values[0]) / np.ptp(values) + (below - below[0]) / np.ptp(below)
    found = np.interp(np.linspace(0, 2, int(count)), progress, values)
    if name in analysis.estimator.nonlinear:  # no data show a free curve between a few values, or between whole ones
        is_whole = analysis.population.steps[name].is_whole
        found = values if len(values) <= _FEW_VALUES else found.round() if is_whole else found
    if reference is not None:
        position = np.asarray(analysis.population.read(name, [reference]))
        found = np.append(found, position) if values[0] < position[0] < values[-1] else found
    return variable.shown(np.unique(found))


def typical(analysis: Analysis, name: str) -> Any:
    """A variable's reference level, or its median."""
    if levels := analysis.population.variable(name).levels:
        return levels[0]
    values, below = analysis.population.observed(name)
    return analysis.population.variable(name).shown(values[np.searchsorted(below, [0.5])])[0]


def in_days(curve: EffectCurve, variable: Variable) -> EffectCurve:
    """A curve along a date or a duration, with days for its index. Any other is left as it is."""
    if variable.origin is None:
        return curve
    days = pd.Index(variable.read(unlabelled(curve.table.index)))
    linear = None if curve.linear is None else curve.linear.set_axis(days)
    return curve._replace(table=curve.table.set_axis(days), linear=linear)


def smoothed(table: pd.DataFrame) -> pd.DataFrame:
    """The table at its own values and 200 more.

    The interpolation never overshoots, so probabilities stay probabilities.
    """
    x = table.index.to_numpy(dtype=float)
    if len(x) < 2:
        return table
    points = np.union1d(x, np.linspace(x[0], x[-1], _POINTS))
    columns = {}
    for name, values in table.items():
        is_known = np.isfinite(values.to_numpy())
        found = PchipInterpolator(x, np.where(is_known, values, 0))(points)
        columns[name] = np.where(np.interp(points, x, ~is_known) > 0, np.nan, found)
    return pd.DataFrame(columns, pd.Index(points, name=table.index.name))


def split(tables: list[pd.DataFrame], outputs: list[Any]) -> list[EffectCurve]:
    """The curves in the fit's table, and in the linear model's if there is one: by group, or else by output."""

    def parts(table: pd.DataFrame) -> dict[tuple[Any, Any], pd.DataFrame]:
        by_output = {name: table[name] if table.columns.nlevels > 1 else table for name in outputs}
        if not (outer := list(range(table.index.nlevels - 1))):
            return {((), name): part for name, part in by_output.items()}
        part = by_output[outputs[0]]
        keys = [key[:-1] for key in table.index]
        return {(key, outputs[0]): part[[key == k for k in keys]].droplevel(outer) for key in dict.fromkeys(keys)}

    own, *linear = map(parts, tables)
    curves = []
    for (key, output), table in own.items():
        label = ", ".join(f"{text(name)} = {text(value)}" for name, value in zip(tables[0].index.names, key))
        curves.append(
            EffectCurve(label or text(output), key, output, table, linear[0][key, output] if linear else None)
        )
    return curves
