"""Factors, in patsy's sense: the columns and expressions of which terms are products."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from nnstat._util.arrays import Floats
from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.parser import Source
from nnstat.design.frames.columns import (
    Coded,
    Column,
    all_finite,
    drop_unused,
    factorise,
    gaps,
    known_codes,
    numbers,
    recode,
    take,
)
from nnstat.design.frames.containers import plain, some, unlabelled
from nnstat.design.frames.times import find_origin, to_days
from nnstat.design.frames.variables import Variable

_Marked = type(patsy.builtins.C(None))


@dataclass(frozen=True)
class Factor:
    """A variable or an expression. Its role is None, or one of these.

    - "groups": the levels of a random term, given as one column of numbers that holds their codes.
    - "dummy": 1 at the first of its levels, and 0 at the others.
    - "indicator": 1 where the variable is missing.
    - "missing level": a categorical variable whose last level stands for its gaps.
    """

    name: str
    variables: tuple[str, ...]
    expression: Expression | None  # None for the variable itself
    levels: tuple[Any, ...] | None  # None for numbers
    role: Literal["groups", "dummy", "indicator", "missing level"] | None = None

    def values(self, variables: Mapping[str, Variable], columns: Mapping[str, Column], strict: bool) -> Floats:
        """Numbers (n, width), or codes (n,). If `strict`, what has no finite coding is refused."""
        levels = self.levels or ()
        column = columns[self.variables[0]]
        if self.role == "groups":
            return recode(self.groups(variables, columns), levels).astype(float)[:, None]
        if self.role == "dummy":
            codes = replace(self, role=None).values(variables, columns, strict)
            return np.where(codes < 0, np.nan, codes == 0)[:, None]
        if self.role == "indicator":
            return gaps(column).astype(float)[:, None]
        if self.role == "missing level" and isinstance(column, Coded):
            return np.where(gaps(column), np.intp(len(levels) - 1), recode(column, levels[:-1]))
        if self.expression is None:
            column = variables[self.variables[0]].filled(column)
            return recode(column, levels) if isinstance(column, Coded) else column[:, None]
        series = _series(self.variables, variables, columns)
        column = as_column(self.expression.evaluate(series, strict), self.name, series, self.levels is not None)
        if strict:
            _refuse_undefined(column, self.name, series)
        if not isinstance(column, Coded):
            return column
        return known_codes(column, levels, self.name) if strict else recode(column, levels)

    def groups(self, variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> Coded:
        """The group of each row: the expression's value, or the combination of the variables' values."""
        parts: list[Any] = [columns[name] for name in self.variables]
        if self.expression is None and len(parts) == 1 and isinstance(parts[0], Coded):
            return parts[0]
        absent = np.any([gaps(part) for part in parts], axis=0)
        if self.expression is not None:
            series = _series(self.variables, variables, columns)
            parts = [as_column(self.expression.evaluate(series, False), self.name, series, categorical=True)]
        parts = [part if isinstance(part, Coded) else factorise(part, self.name) for part in parts]
        if len(parts) == 1:
            return Coded(np.where(absent, -1, parts[0].codes), parts[0].levels)
        shape = [max(len(part.levels), 1) for part in parts]
        cells = np.ravel_multi_index([part.codes[~absent] for part in parts], shape)
        codes = np.full(len(absent), -1)
        codes[~absent], distinct = pd.factorize(cells, sort=True)
        found = np.array(np.unravel_index(distinct, shape))
        return Coded(codes, tuple(zip(*([part.levels[k] for k in row] for part, row in zip(parts, found.tolist())))))

    def relearn(self, variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> "Factor":
        if self.expression is None or not self.expression.states:
            return self
        return replace(self, expression=self.expression.learn(_series(self.variables, variables, columns))[0])


class Learnt(NamedTuple):
    """A factor with what only the making of a design needs."""

    factor: Factor
    values: Floats
    contrast: Any = None
    ordered: bool = False
    automatic: bool = False  # a long factor that was made a random term

    @property
    def is_numeric(self) -> bool:
        """Whether the values are columns of the design matrix as they stand, and not codes that need a contrast."""
        return self.values.ndim == 2


def learn_factor(
    source: Source, variables: Mapping[str, Variable], columns: Mapping[str, Column], row_wise: bool = True
) -> Learnt:
    """Evaluate a factor on the training rows. With `row_wise`, refuse one that new data would change."""
    if isinstance(source, str):
        column = columns[source]
        factor = Factor(source, (source,), None, column.levels if isinstance(column, Coded) else None)
        ordered = isinstance(column, Coded) and column.ordered
        return Learnt(factor, factor.values(variables, columns, strict=False), ordered=ordered)
    series = _series(source.variables, variables, columns)
    expression, value = source.learn(series)
    name = source.variables[0]
    is_direct = source.only_marks_categorical
    column = variables[name].filled(columns[name]) if is_direct else as_column(value, source.name, series)
    factor = Factor(source.name, source.variables, None if is_direct else expression, None)
    if isinstance(column, Coded):
        column = drop_unused(column)
        if isinstance(value, _Marked) and value.levels is not None:
            listed = tuple(map(plain, value.levels if np.iterable(value.levels) else [value.levels]))
            column = drop_unused(Coded(known_codes(column, listed, source.name), listed, column.ordered))
        contrast = value.contrast if isinstance(value, _Marked) else None
        item = Learnt(replace(factor, levels=column.levels), column.codes, contrast, column.ordered)
    else:
        item = Learnt(factor, column)
    if row_wise and not is_direct and not is_row_wise(item, variables, columns):
        raise ValueError(
            f"{factor.name} is not computed row by row, so it would mean something else on new data. Use "
            "center() or standardize(), which remember the training data, or make the column in the data."
        )
    _refuse_undefined(column, source.name, series)
    return item


def learn_groups(factor: Factor, variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> Learnt:
    """A factor as the groups of a random term."""
    groups = drop_unused(factor.groups(variables, columns))
    return Learnt(replace(factor, levels=groups.levels, role="groups"), groups.codes.astype(float)[:, None])


def _series(names: tuple[str, ...], variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> list[Any]:
    return [variables[name].series(columns[name]) for name in names]


def as_column(value: Any, name: str, series: list[pd.Series], categorical: bool | None = None) -> Column:
    """The result of an expression as codes or as a matrix; `categorical` is None until that has been learnt."""
    if isinstance(value, _Marked):
        value = value.data
        categorical = True
    if isinstance(value, pd.Series) and len(value) == len(series[0]) and not value.index.equals(series[0].index):
        raise ValueError(f"{name} reorders or relabels the rows. Make the column in the data instead.")
    array = unlabelled(value)
    if array.ndim not in (1, 2) or len(array) != len(series[0]) or not array.size:
        raise ValueError(f"{name} must give one value for each of {len(series[0])} rows, not shape {array.shape}.")
    if array.ndim == 2:
        if categorical:
            raise ValueError(f"{name} gives a matrix, but categories need a single column.")
        return array.astype(float, copy=False) if array.dtype.kind in "fiub" else _matrix_of(array, name)
    if not categorical and (origin := find_origin(array)) is not None:
        return to_days(array, origin, name)[:, None]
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


def is_row_wise(item: Learnt, variables: Mapping[str, Variable], columns: Mapping[str, Column]) -> bool:
    """Whether a row alone gives what it gave in company. The extreme rows show a mean, rank, lag or cap most surely."""
    factor = item.factor
    values = item.values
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
            return False
    return True
