"""What can be asked of a fit about its variables: effects, contrasts and curves, as averages to be taken."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import ROUNDING, Floats
from nnstat.design.frames.columns import Coded, Column
from nnstat.design.frames.text import in_natural_order, level_label
from nnstat.design.frames.times import whole_seconds
from nnstat.inference.averages import counterfactuals, windows
from nnstat.inference.averages.counterfactuals import Counterfactual
from nnstat.inference.averages.groups import FEW_VALUES, group_name
from nnstat.inference.averages.population import Population, labels_index
from nnstat.inference.debiasing.dictionary import Roles

# Gives each counterfactual's averages (averages, k, 1 + P) over a population; without gradients, (averages, k, 1).
AverageFunction = Callable[[Population, Sequence[Counterfactual]], list[Floats]]

_POINTS = 30
_MOST_POINTS = 5000  # their covariance is a dense matrix
_TAIL = 0.01  # of the rows, that lie beyond each end of a curve


class Estimand(NamedTuple):
    """E numbers that are linear combinations of averages.

    Attributes
    ----------
    numbers
        Makes them, with any gradients (E, 1 + P), from a function that takes averages.
    index
        Their labels.
    roles
        For each, the variables that it changes and those that it is conditional on.
    """

    numbers: Callable[[AverageFunction], Floats]
    index: pd.Index
    roles: list[Roles]


def effects(
    population: Population,
    outputs: Sequence[Any],
    names: Sequence[str],
    at: Any,
    by: Any,
    relative: bool,
    nonlinear: Collection[str],
    count: bool = False,
) -> Estimand:
    """The effects of some variables. `relative` slopes are by the variable's logarithm."""
    groups, labels, parts = population.scenarios(at, by)
    asked = [effect_counterfactual(population, name, relative, name in nonlinear, count) for name in names]
    rows = [(name, label) for name in names for label in effect_labels(population, name)]

    def changes(name: str, found: Floats) -> Floats:
        if not population.levels(name):
            is_date = isinstance(population.variable(name).origin, pd.Timestamp)
            return np.nan * found if relative and is_date else found  # a date has no natural zero
        return np.nan * found[1:] if relative else found[1:] - found[0]  # a change of level is no percentage

    def numbers(average: AverageFunction) -> Floats:
        if not rows:
            return np.zeros((0, 1))
        found = np.array([np.concatenate(list(map(changes, names, average(group, asked)))) for group in groups])
        found = found.transpose(2, 1, 0, 3).reshape(-1, found.shape[-1])
        if found.shape[1] > 1:
            found[~found[:, 1:].any(axis=1)] = np.nan  # a variable that is constant, or has neither a slope nor levels
        return found

    given = _given(population, at, by)
    roles = [effect_roles(population, name, given) for _ in outputs for name, _ in rows for _ in labels]
    return Estimand(numbers, _index(outputs, [label for _, label in rows], labels, parts), roles)


def effect_roles(population: Population, name: str, given: tuple[str, ...] = ()) -> Roles:
    """The roles in an effect. That of a level is a contrast, and is corrected as one."""
    return Roles((name,), given, is_overall=name not in given and not population.levels(name))


def effect_counterfactual(
    population: Population, name: str, relative: bool, is_nonlinear: bool, count: bool = False
) -> Counterfactual:
    """The averages at a variable's levels, or else its slope.

    Where the fit may be nonlinear, whole numbers have the effect of one more, and point masses that of a secant.
    """
    if levels := population.levels(name):
        return counterfactuals.predictions(
            name, population.variable(name).read(pd.Index(levels, tupleize_cols=False).to_numpy())
        )
    steps = population.steps[name]
    if count and steps.is_whole and steps.has_slope and not relative:
        return counterfactuals.central_difference(name)
    if is_nonlinear and steps.has_slope and len((observed := population.observed(name))[0]) > 1:
        if steps.is_whole and windows.is_count(observed[0]):
            return counterfactuals.secants(name, windows.upwards(*observed), steps.span, relative)
        if not steps.has_steps and (masses := windows.around_masses(*observed, population.fair.nobs)):
            return counterfactuals.secants(name, masses, steps.span, relative)
    return counterfactuals.slope(name, steps.span, relative)


def effect_labels(population: Population, name: str) -> list[str]:
    """The names of a variable's effects."""
    variable = population.variable(name)
    if variable.categorical:
        return [f"{name}[T.{level_label(level)}]" for level in population.levels(name)[1:]]
    if variable.levels is None and population.levels(name):
        return [f"{name}[T.{label}]" for label in population.steps[name].labels[1:]]
    return [name]


def contrast(population: Population, outputs: Sequence[Any], first: Any, second: Any, by: Any) -> Estimand:
    """The average with the variables of one dict set, less that with those of another."""
    sides = [_settings(population, settings) for settings in (first, second)]
    names = list({**first, **second})
    changed = tuple(name for name in names if not all(_is_same(side.get(name), sides[0].get(name)) for side in sides))
    if not changed:
        raise ValueError("first and second set the same values, so there is nothing to compare.")
    groups, labels, parts = population.scenarios("overall", by)
    asked = [counterfactuals.comparison(*sides)]

    def numbers(average: AverageFunction) -> Floats:
        found = np.concatenate([average(group, asked)[0] for group in groups]).swapaxes(0, 1)
        return found.reshape(-1, found.shape[-1])

    texts = (", ".join(f"{name}={value}" for name, value in side.items()) or "as observed" for side in (first, second))
    others = names if len(changed) > 1 else [name for name in names if name not in changed]
    roles = Roles(changed, tuple(dict.fromkeys([*others, *_given(population, None, by)])))
    return Estimand(numbers, _index(outputs, [" vs ".join(texts)], labels, parts), [roles] * len(outputs) * len(groups))


def curve(
    population: Population, outputs: Sequence[Any], name: str, by: Any, values: Any, at: Any, reference: Any
) -> Estimand:
    """The average at each of some values of a variable, less any at a reference. Each label has a number per output."""
    if values is None:
        grid = _grid(population, name)
    else:
        grid = list(values) if pd.api.types.is_list_like(values) else [values]
    if pd.api.types.is_list_like(reference):
        raise ValueError(f"reference must be one value of {name!r}, not {reference!r}.")
    column = population.read(name, grid)
    if name in population.design.times:  # however they were spelt
        shown = population.variable(name).shown
        grid = shown(column)
        reference = None if reference is None else shown(population.read(name, [reference]))[0]
    asked = [
        counterfactuals.predictions(name, population.read(name, grid if reference is None else [*grid, reference]))
    ]
    groups, labels, parts = population.scenarios("overall" if at is None else at, by)
    if len(groups) > 1 and len(groups) * len(grid) > _MOST_POINTS:
        raise ValueError(
            f"{parts[-1]!r} makes {len(groups):,} curves of {len(grid)} points, and at most {_MOST_POINTS:,} points "
            "can be estimated together. Pool its values, as pd.qcut(values, 4) does, or give fewer values."
        )
    if isinstance(at, Mapping) and name in at:
        raise ValueError(f"{name!r} cannot be in at, since the curve varies it. Use values.")

    def numbers(average: AverageFunction) -> Floats:
        found = np.array([average(group, asked)[0] for group in groups])
        if reference is not None:
            found = found[:, :-1] - found[:, -1:]
            found[:, [value == reference for value in grid]] = 0
        return found.reshape(-1, found.shape[-1])

    index = labels_index([(*label, value) for label in labels for value in grid], [*parts, name])
    given = tuple(other for other in _given(population, at, by) if other != name)
    return Estimand(numbers, index, [Roles((name,), given)] * len(outputs) * len(index))


def average(population: Population, outputs: Sequence[Any], by: Any) -> Estimand:
    """The average over the rows as they are, or over each group's."""
    groups, labels, parts = population.scenarios("overall", by)

    def numbers(average: AverageFunction) -> Floats:
        return np.concatenate([average(group, [counterfactuals.as_observed()])[0][0] for group in groups])

    index = labels_index(labels, parts) if parts else pd.Index(["all"])
    return Estimand(numbers, index, [Roles((), ())] * len(outputs) * len(groups))


def _grid(population: Population, name: str) -> list[Any]:
    if levels := population.variable(name).levels:
        return in_natural_order(levels)
    shown = population.variable(name).shown
    values, cdf = population.observed(name)
    steps = population.steps[name]
    if len(values) <= FEW_VALUES:  # no data lie between them
        return shown(values.tolist())
    low, high = values[np.searchsorted(cdf, [_TAIL + ROUNDING, 1 - _TAIL - ROUNDING])]
    if low == high:
        low, high = values[[0, -1]]
    grid = np.linspace(low, high, _POINTS)
    if name in population.design.times:
        grid = whole_seconds(grid)
    if steps.has_steps:  # between the observed values, a factor may have no level
        grid = np.append(population.nearest(name, grid), steps.values)
    return shown(np.unique(grid.round() + 0.0 if steps.is_whole else grid).tolist())


def _settings(population: Population, settings: Any) -> dict[str, Column]:
    if not isinstance(settings, Mapping) or any(map(pd.api.types.is_list_like, settings.values())):
        raise ValueError(f"A contrast takes two dicts of variables, each with one value, not {settings!r}.")
    return {name: population.read(name, [value]) for name, value in settings.items()}


def _is_same(first: Column | None, second: Column | None) -> bool:
    values = [column.codes if isinstance(column, Coded) else column for column in (first, second)]
    return first is not None and second is not None and bool(values[0] == values[1])


def _given(population: Population, at: Any, by: Any) -> tuple[str, ...]:
    """The model's variables by whose values a question is asked."""
    names = [*(at if isinstance(at, Mapping) else ()), *map(group_name, population.by_list(by))]
    return tuple(dict.fromkeys(name for name in names if name in population.design.variables))


def _index(outputs: Sequence[Any], rows: list[str], labels: list[tuple[Any, ...]], parts: list[Any]) -> pd.Index:
    heads = [(name,) for name in outputs] if len(outputs) > 1 else [()]
    head = ["output"] if len(outputs) > 1 else []
    entries = [(*output, row, *label) for output in heads for row in rows for label in labels]
    return labels_index(entries, [*head, "variable", *parts])
