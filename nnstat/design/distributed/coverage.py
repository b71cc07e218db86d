"""The few rows from which a design learns what it would from all of them: every level, extreme and gap."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Integers, crossed_codes, cumulative_count
from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.factors import as_column
from nnstat.design.formulas.parser import Formula, Product, Source
from nnstat.design.frames.columns import Coded, Column, factorise, holds_numbers, numbers
from nnstat.design.frames.containers import unlabelled
from nnstat.design.frames.times import find_origin, to_days

_MEMBERS = 8  # of each level, so that no column of the design is constant by chance
_OUTCOME_MEMBERS = 100  # or a few rows of a rare event would seem to be separated from the rest
MANY_LEVELS = 1000  # beyond this a factor is a random term, and two rows a level show that it is no identifier
_MOST_LEVELS = 200_000
_FEW_VALUES = 50  # numbers with so few may be classes or steps
_FIRST_ROWS = 250  # which show whether a number has few values, and are kept so that they show it again


def covering_rows(frame: pd.DataFrame, parsed: Formula, labels: Collection[str], long_factors: bool) -> Integers:
    """The positions of those rows. `labels` are the columns whose numbers are categories.

    Earlier rows are preferred. So those found among several frames' covering rows cover the frames together.
    """
    if frame.empty:
        return np.zeros(0, int)
    columns: dict[Source, Column | None] = {name: _column(frame[name], name in labels) for name in frame}
    for source in [*parsed.responses, *parsed.inputs]:
        if isinstance(source, Expression):
            is_direct = source.only_marks_categorical
            columns[source] = columns[source.variables[0]] if is_direct else _evaluated(source, frame)
    outcomes = _outcomes([columns[source] for source in parsed.responses], len(frame))
    found = [np.arange(min(len(frame), _FIRST_ROWS)), _first_members(outcomes, _OUTCOME_MEMBERS)]
    factors = [column.codes for column in columns.values() if isinstance(column, Coded)]
    for column in columns.values():
        for values in column.reshape(len(frame), -1).T if isinstance(column, np.ndarray) else ():
            found.append(_extremes(values))
            if (codes := _few_values(values)) is not None:
                found.append(_first_members(crossed_codes(codes, outcomes), 1))
    factors += [_cells(term, columns, frame) for term in parsed.terms if len(term.sources) > 1 or term.kind.groups_rows]
    for codes in factors:
        if codes.max() < MANY_LEVELS:  # with each outcome, or a rare level would seem to lack one
            found += [_first_members(codes, _MEMBERS), _first_members(crossed_codes(codes, outcomes), 1)]
        elif long_factors:
            found.append(_first_members(codes, 2))
    return np.unique(np.concatenate(found))


def _column(series: pd.Series, is_labels: bool) -> Column:
    values = unlabelled(series)
    name = str(series.name)
    if not is_labels and holds_numbers(values):
        return numbers(values, name)
    if not is_labels and (origin := find_origin(values)) is not None:
        return to_days(values, origin, name)
    column = factorise(values, name)
    if len(column.levels) > _MOST_LEVELS:
        raise ValueError(
            f"{name!r} has over {_MOST_LEVELS:,} different labels, which is too many for a factor. If they are "
            "numbers or dates, convert the column to that dtype. Otherwise leave it out, or group its levels."
        )
    return column


def _evaluated(expression: Expression, frame: pd.DataFrame) -> Column | None:
    """Code on the rows that have its variables. If it fails here, it will where the design is learnt or applied."""
    present = frame[list(expression.variables)].notna().all(axis=1).to_numpy()
    if not present.any():
        return None
    rows = np.where(present, np.arange(len(frame)), present.argmax())
    series = [frame[name].iloc[rows].reset_index(drop=True) for name in expression.variables]
    try:
        return as_column(expression.learn(series)[1], expression.name, series)
    except ValueError:
        return None


def _extremes(values: Any) -> Integers:
    absent = np.isnan(values)
    if absent.all():
        return np.zeros(1, int)
    return np.array([np.nanargmin(values), np.nanargmax(values), absent.argmax()])


def _cells(term: Product, columns: dict[Source, Column | None], frame: pd.DataFrame) -> Integers:
    """A code for each combination of a term's levels, and of where its numbers are zero."""
    cells = np.zeros(len(frame), np.int64)
    for source in term.sources:
        column = columns[source]
        if isinstance(column, Coded):
            codes = column.codes
        elif column is None:
            continue
        else:
            values = column.reshape(len(frame), -1)[:, 0]
            codes = pd.factorize(values)[0] if term.kind.groups_rows else values != 0
        cells = crossed_codes(cells, codes)
    return cells


def _outcomes(responses: list[Column | None], n_rows: int) -> Integers:
    """A code for each row's class, or for which of its first two responses, such as a time and an event, are zero."""
    outcomes = np.zeros(n_rows, np.int64)
    for column in responses[:2]:
        if isinstance(column, np.ndarray):
            values = column.reshape(n_rows, -1)[:, 0]
            outcomes = crossed_codes(outcomes, values != 0)
        elif column is not None and len(column.levels) <= _FEW_VALUES:
            outcomes = crossed_codes(outcomes, column.codes)
    return outcomes


def _few_values(values: Any) -> Integers | None:
    """Codes for the first few distinct values of a number that seems to have few; any others share one."""
    if len(pd.unique(values[:_FIRST_ROWS])) > _FEW_VALUES:
        return None
    return np.minimum(pd.factorize(values)[0], 2 * _FEW_VALUES)


def _first_members(codes: Integers, count: int) -> Integers:
    return np.flatnonzero(cumulative_count(codes) < count)
