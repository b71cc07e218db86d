"""Factors, in patsy's sense: the columns and expressions of which terms are products."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from ..arrays import Floats
from .columns import Coded, Column, all_finite, drop_unused, factorise, known_codes, numbers, recode, take
from .expressions import Expression
from .formula import Source
from .tables import plain, some, unlabelled
from .variables import Variable

_Marked = type(patsy.builtins.C(None))


@dataclass(frozen=True)
class Factor:
    name: str
    variables: tuple[str, ...]
    expression: Expression | None  # None for the variable itself
    levels: tuple[Any, ...] | None  # None for numbers

    def values(self, variables: Mapping[str, Variable], columns: Mapping[str, Column], strict: bool) -> Floats:
        """Numbers (n, width), or codes (n,). If `strict`, what has no finite coding is refused."""
        if self.expression is None:
            column = columns[self.variables[0]]
            return recode(column, self.levels or ()) if isinstance(column, Coded) else column[:, None]
        series = _series(self.variables, variables, columns)
        column = _as_column(self.expression.evaluate(series, strict), self.name, series, self.levels is not None)
        if strict:
            _refuse_undefined(column, self.name, series)
        if not isinstance(column, Coded):
            return column
        return known_codes(column, self.levels or (), self.name) if strict else recode(column, self.levels or ())

    def relearn(self, variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> "Factor":
        if self.expression is None or not self.expression.states:
            return self
        return replace(self, expression=self.expression.learn(_series(self.variables, variables, columns))[0])


class Learnt(NamedTuple):
    """A factor with what only the making of a design needs."""

    factor: Factor
    values: Floats
    contrast: Any = None


def learn_factor(
    source: Source, variables: Mapping[str, Variable], columns: Mapping[str, Column], row_wise: bool = True
) -> Learnt:
    """Evaluate a factor on the training rows. With `row_wise`, refuse one that new data would change."""
    if isinstance(source, str):
        column = columns[source]
        factor = Factor(source, (source,), None, column.levels if isinstance(column, Coded) else None)
        return Learnt(factor, factor.values(variables, columns, strict=False))
    series = _series(source.variables, variables, columns)
    expression, value = source.learn(series)
    is_direct = source.only_marks_categorical
    column = columns[source.variables[0]] if is_direct else _as_column(value, source.name, series)
    factor = Factor(source.name, source.variables, None if is_direct else expression, None)
    if isinstance(column, Coded):
        column = drop_unused(column)
        if isinstance(value, _Marked) and value.levels is not None:
            listed = tuple(map(plain, value.levels if np.iterable(value.levels) else [value.levels]))
            column = drop_unused(Coded(known_codes(column, listed, source.name), listed))
        factor = replace(factor, levels=column.levels)
    values = column.codes if isinstance(column, Coded) else column
    if row_wise and not is_direct:
        _refuse_unless_row_wise(factor, values, variables, columns)
    _refuse_undefined(column, source.name, series)
    return Learnt(factor, values, value.contrast if isinstance(value, _Marked) else None)


def _series(names: tuple[str, ...], variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> list[Any]:
    return [variables[name].series(columns[name]) for name in names]


def _as_column(value: Any, name: str, series: list[pd.Series], categorical: bool | None = None) -> Column:
    """The result of an expression as codes or as a matrix; `categorical` is None until that has been learnt."""
    if isinstance(value, _Marked):
        value, categorical = value.data, True
    if isinstance(value, pd.Series) and len(value) == len(series[0]) and not value.index.equals(series[0].index):
        raise ValueError(f"{name} reorders or relabels the rows. Make the column in the data instead.")
    array = unlabelled(value)
    if array.ndim not in (1, 2) or len(array) != len(series[0]) or not array.size:
        raise ValueError(f"{name} must give one value for each of {len(series[0])} rows, not shape {array.shape}.")
    if array.ndim == 2:
        if categorical:
            raise ValueError(f"{name} gives a matrix, but categories need a single column.")
        return array.astype(float, copy=False) if array.dtype.kind in "fiub" else _matrix_of(array, name)
    if categorical is None:
        categorical = pd.api.types.infer_dtype(array) in ("string", "boolean", "categorical", "mixed")
    return factorise(array, name) if categorical else numbers(array, name)[:, None]


def _matrix_of(array: Any, name: str) -> Floats:
    return numbers(array.ravel(), name).reshape(array.shape)


def _refuse_undefined(column: Column, name: str, series: list[pd.Series]) -> None:
    if not isinstance(column, Coded) and all_finite(column):
        return
    bad: Any = column.codes < 0 if isinstance(column, Coded) else ~np.isfinite(column).all(axis=1)
    if bad.any():
        where = ", ".join(f"{values.name} = {some([values.iloc[bad.argmax()]])}" for values in series)
        raise ValueError(
            f"{name} is missing or infinite in {bad.sum()} of {len(bad)} rows, first where {where}. "
            "Change the transform, or leave those rows out."
        )


def _refuse_unless_row_wise(
    factor: Factor, values: Floats, variables: Mapping[str, Variable], columns: Mapping[str, Column]
) -> None:
    """A row alone must give what it gave in company. The extreme rows show a mean, rank, lag or cap most surely."""
    finite = np.where(np.isfinite(values), values, 0).reshape(len(values), -1)
    tolerance = 1e-9 * np.ptp(finite, axis=0).max() if factor.levels is None else 0
    for row in {len(values) - 1, *finite.argmin(axis=0)[:4].tolist(), *finite.argmax(axis=0)[:4].tolist()}:
        rows = slice(row, row + 1)
        try:
            alone = factor.values(variables, {name: take(columns[name], rows) for name in factor.variables}, False)
        except ValueError:
            alone = np.empty(0)
        with np.errstate(invalid="ignore"):
            expected = values[rows]
            same = alone.shape == expected.shape and np.allclose(alone, expected, 1e-13, tolerance, equal_nan=True)
        if not same:
            raise ValueError(
                f"{factor.name} is not computed row by row, so it would mean something else on new data. Use "
                "center() or standardize(), which remember the training data, or make the column in the data."
            )
