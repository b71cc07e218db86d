"""Numbers that a formula reads as categories or by steps, as in ``I(age >= 65)`` or ``C(np.minimum(children, 3))``."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers, crossed_codes
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.design import Design, Variable
from nnstat.design.formulas.factors import Factor
from nnstat.design.frames.columns import Column, gaps, take
from nnstat.inference.averages.slopes import Span, factor_slopes

_PROBES = 16
_LARGEST_WHOLE = 1e9
_MOST_STAIRS = 20  # a finer staircase is a rounded number, and not a set of groups


class Steps(NamedTuple):
    """How a number enters.

    Attributes
    ----------
    has_slope, has_steps
        Whether any factor that holds it changes smoothly with it, and whether any does not.
    span, is_whole
        Its least and greatest values, and whether all are whole numbers to which 1 can be added exactly.
    values, labels
        If it enters by steps alone: an observed value on each step, the reference first, and the steps' names.
    """

    has_slope: bool
    has_steps: bool
    span: Span
    is_whole: bool
    values: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()


def find_steps(design: Design, columns: Mapping[str, Column], name: str) -> Steps:
    """Read off the formula, on the data's rows, how a number enters."""
    factors = [factor for factor in design.factors if name in factor.variables and factor.role is None]
    if design.variables[name].has_gaps:
        present = ~gaps(columns[name])
        columns = {other: take(columns[other], present) for factor in factors for other in factor.variables}
    own = np.asarray(columns[name])
    span = float(own.min()), float(own.max())
    facts = (
        span,
        bool(np.abs(span).max() < _LARGEST_WHOLE and (own[:SMALL_SAMPLE] % 1 == 0).all() and (own % 1 == 0).all()),
    )
    is_flat = [_is_flat(design, factor, columns, name, span) for factor in factors]
    if not all(is_flat):
        return Steps(True, any(is_flat), *facts)
    distinct, places = np.unique(own, return_inverse=True)
    stairs = _stairs(design, factors, columns, name, distinct)
    values = distinct[np.unique(stairs, return_index=True)[1]]
    levels = factors[0].levels if len(factors) == 1 and len(factors[0].variables) == 1 else None
    # In I(a > b) the step lies elsewhere in each row, so no value stands for either side of it.
    rounded = {**columns, name: values[stairs[places]]}
    is_common = np.array_equal(_read(design, factors, columns), _read(design, factors, rounded))
    if not is_common or len(values) < 2 or levels is None and len(values) > _MOST_STAIRS:
        return Steps(False, True, *facts)
    if levels is None:
        labels = [
            _range_label(design.variables[name], distinct, np.flatnonzero(stairs == stair))
            for stair in range(len(values))
        ]
        return Steps(False, True, *facts, tuple(values.tolist()), tuple(labels))
    codes = factors[0].values(design.variables, {name: values}, strict=False).astype(int)
    order = np.lexsort([codes, codes != _reference(design, factors[0])])
    labels = [_level_label(factors[0], levels[code]) for code in codes[order]]
    return Steps(False, True, *facts, tuple(values[order].tolist()), tuple(labels))


def _is_flat(design: Design, factor: Factor, columns: Mapping[str, Column], name: str, span: Span) -> bool:
    if factor.levels is not None or factor.expression is None:
        return factor.levels is not None
    return not any(
        factor_slopes(design, factor, {v: take(columns[v], rows) for v in factor.variables}, name, span).any()
        for rows in (slice(SMALL_SAMPLE), slice(None))
    )


def _read(design: Design, factors: list[Factor], columns: Mapping[str, Column]) -> Floats:
    return np.column_stack([factor.values(design.variables, columns, strict=False) for factor in factors])


def _stairs(
    design: Design, factors: list[Factor], columns: Mapping[str, Column], name: str, distinct: Floats
) -> Integers:
    """Number the distinct values alike if they give the same factors, beside the other variables of a few rows."""
    others = {other for factor in factors for other in factor.variables} - {name}
    stairs = np.zeros(len(distinct), int)
    for row in np.linspace(0, len(columns[name]) - 1, _PROBES if others else 1).astype(int):
        probe = {other: take(columns[other], np.full(len(distinct), row)) for other in others}
        for column in _read(design, factors, probe | {name: distinct}).T:
            stairs = crossed_codes(stairs, pd.factorize(column)[0])
    return stairs


def _reference(design: Design, factor: Factor) -> int:
    """The level that treatment coding leaves out, or else the first."""
    codings = (part.coding for block in design.blocks for part in block if design.factors[part.factor] is factor)
    marked = next((coding for coding in codings if coding is not None and coding.ndim == 1), np.empty(0))
    return int(next(iter(np.setdiff1d(np.arange(len(factor.levels or ())), marked)), 0))


def _level_label(factor: Factor, level: object) -> str:
    if isinstance(level, bool | np.bool_):
        condition = factor.name[2:-1] if factor.name.startswith(("I(", "C(")) else factor.name
        return condition if level else f"not {condition}"
    return f"{level:g}" if isinstance(level, float) else str(level)


def _range_label(variable: Variable, distinct: Floats, places: Integers) -> str:
    values = distinct[places]
    if len(places) > 1 and (np.diff(places) == 1).all():
        return f"{variable.label(values[0])} to {variable.label(values[-1])}"
    return ", ".join(map(variable.label, values[:3])) + (", ..." if len(values) > 3 else "")
