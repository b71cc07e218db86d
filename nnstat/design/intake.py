"""The columns that a formula uses, each read from the table in the way that its use there asks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.design.design import read_row_values
from nnstat.design.formulas.dtypes import seen_as_given, with_given_dtypes
from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.parser import Formula, Source, variables_of
from nnstat.design.frames.columns import (
    Coded,
    Column,
    factorise,
    is_category,
    merge_spellings,
    mostly_numbers,
    normalise,
    recode,
)
from nnstat.design.frames.containers import DataTable, RowIndex
from nnstat.design.frames.text import refuse_missing_marks
from nnstat.design.frames.times import Origin, find_origin, to_days
from nnstat.design.right_side import grouping_variables

_TEXT = ("string", "mixed", "mixed-integer")


def read_row_data(row_data: Mapping[str, Any], rows: RowIndex, table: DataTable) -> dict[str, Floats]:
    return {
        option: read_row_values(values, option, rows, table)
        for option, values in row_data.items()
        if values is not None
    }


def taken_as_they_are(sources: Iterable[Source]) -> set[str]:
    """The variables inside C(), and those whose text the formula's own code works on."""
    names = set()
    for source in sources:
        if isinstance(source, Expression):
            names |= {name for j, name in enumerate(source.variables) if f"_column_{j}.str." in source.code}
            if source.only_marks_categorical:
                names.add(source.variables[0])
    return names


def strata_variables(parsed: Formula) -> set[str]:
    """The columns that name strata, whose numbers are only labels."""
    return {name for term in parsed.terms if term.kind.stratifies for name in term.sources if isinstance(name, str)}


def keep_numbers_numeric(parsed: Formula, table: DataTable, rows: RowIndex) -> Formula:
    """In `x + C(x)` the variable is categorical, so its bare use needs code that turns it back into numbers."""
    changes: dict[Source, Source] = {}
    for name in taken_as_they_are(parsed.inputs).intersection(parsed.inputs):
        values = rows.pick(table[name])
        if find_origin(values) is not None:
            raise ValueError(f"{name!r} holds times, which cannot be both levels and days. Copy it to another column.")
        if pd.api.types.infer_dtype(values) != "string" and not isinstance(normalise(values, name), Coded):
            changes[name] = Expression(name, "_column_0.astype(float)", (name,), {})
    terms = [old if old.kind.groups_rows else new for old, new in zip(parsed.terms, parsed.substitute(changes).terms)]
    return parsed._replace(terms=terms)


def read_response(values: Any, name: str, as_it_is: bool) -> Column:
    column = normalise(values, name, as_it_is)
    if isinstance(column, Coded) and not as_it_is and not is_category(values):
        refuse_missing_marks(column.levels, name)
    if isinstance(column, Coded) and not as_it_is and not column.ordered and column.levels == (1, 0):
        return Coded(recode(column, column.levels[::-1]), column.levels[::-1])  # the event is 1, or True
    return column


def read_responses(sources: Sequence[Source], table: DataTable, rows: RowIndex) -> dict[str, Column]:
    labels = taken_as_they_are(sources)
    names = dict.fromkeys(name for source in sources for name in variables_of(source))
    texts = _kept_as_text(sources, table) - labels
    return {
        name: _text(rows.pick(table[name]), name)
        if name in texts
        else read_response(rows.pick(table[name]), name, name in labels)
        for name in names
    }


def read_inputs(parsed: Formula, table: DataTable, rows: RowIndex) -> dict[str, Column]:
    labels = taken_as_they_are(parsed.inputs) | strata_variables(parsed)
    groups = grouping_variables(parsed.terms)
    numbers = _taken_as_numbers(parsed)
    texts = _kept_as_text(parsed.inputs, table)
    texts |= {name for name in groups if pd.api.types.infer_dtype(table[name]) in _TEXT}
    columns: dict[str, Column] = {}
    for name in dict.fromkeys(name for term in parsed.terms for name in term.variables):
        values = rows.pick(table[name])
        if name in texts and name not in labels:
            columns[name] = _text(values, name)
        elif name not in labels | groups and (origin := find_origin(values)) is not None:
            columns[name] = to_days(values, origin, name)
        else:
            columns[name] = normalise(values, name, name in labels or name in groups, may_be_codes=name not in numbers)
    return columns


def time_origins(columns: Mapping[str, Column], table: DataTable) -> dict[str, Origin]:
    """The origin of each of the inputs that were read as days."""
    found = {name: find_origin(table[name]) for name, column in columns.items() if not isinstance(column, Coded)}
    return {name: origin for name, origin in found.items() if origin is not None}


def _taken_as_numbers(parsed: Formula) -> set[str]:
    """The variables whose kind of term needs numbers, or that the formula's own code computes with."""
    marked = {
        name for term in parsed.terms if term.kind.needs_numbers and not term.kind.margins for name in term.variables
    }
    return marked | {name for source in parsed.inputs if isinstance(source, Expression) for name in source.variables}


def _kept_as_text(sources: Iterable[Source], table: DataTable) -> set[str]:
    """The columns of numerals that the formula's code is to see as text."""
    seen = {name for source in sources if isinstance(source, Expression) for name in seen_as_given(source)}
    texts = [name for name in seen if pd.api.types.infer_dtype(table[name]) == "string"]
    return {name for name in texts if mostly_numbers(factorise(table[name], name))}


def _text(values: Any, name: str) -> Coded:
    return merge_spellings(factorise(values, name))


def restore_dtypes(parsed: Formula, table: DataTable, rows: RowIndex) -> Formula:
    """Let the formula's code see the columns in the dtypes in which they were given."""
    changes: dict[Source, Source] = {}
    for source in [*parsed.responses, *parsed.inputs]:
        if isinstance(source, Expression) and not source.only_marks_categorical:
            changes[source] = with_given_dtypes(source, {name: rows.pick(table[name]) for name in source.variables})
    return parsed.substitute(changes)
