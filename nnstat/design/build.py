"""From the caller's data to a design and a sample, through one row mask."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from patsy import EvalEnvironment

from ..arrays import Floats
from .columns import Coded, Column, check_extras, drop_unused, find_missing, normalise, recode, refuse_identifier, take
from .design import Design, Response, read_extra
from .expressions import Expression
from .factors import Learnt, learn_factor
from .formula import Formula, SizeCheck, Source, parse, variables_of
from .sample import Sample
from .tables import Rows, Table, array_table, as_matrix, named_table
from .terms import assemble, lay_out, reference_level
from .variables import Variable


class _Data(NamedTuple):
    """Normalised columns on the chosen rows."""

    responses: dict[str, Column]
    inputs: dict[str, Column]
    extras: dict[str, Any]
    rows: Rows
    n_dropped: int = 0


def from_formula(
    formula: str,
    data: Any,
    subset: Any,
    env: EvalEnvironment,
    missing: str,
    extras: Mapping[str, Any],
    check_size: SizeCheck,
) -> tuple[Design, Sample]:
    """Make a design and its sample from a formula.

    Parameters
    ----------
    formula : str
    data : pandas or polars frame, dict of columns, list of dicts, or structured array
    subset : boolean mask, index labels or None
    env : patsy.EvalEnvironment
        From `capture_environment`.
    missing : {"drop", "raise", "none"}
    extras : mapping
        Any of freq_weights, var_weights, offset and exposure: None, an array, a Series or a column name.
    check_size : callable
        Called with the number of columns, the widest term and its width before the matrix is allocated.
    """
    table = named_table(data)
    if table is None:
        raise ValueError(f"data must be a frame or a dict of columns, not a {type(data).__name__}.")
    named = _named_extras(extras)
    parsed = parse(formula, table, env, named.values(), check_size)
    rows = Rows.of(table).subset(subset, table)
    parsed = _keep_numbers_numeric(parsed, table, rows)
    responses = _read(parsed.responses, table, rows)
    inputs = _read([source for term in parsed.terms for source in term], table, rows)
    clean = _complete(_Data(responses, inputs, _read_extras(extras, rows, table), rows), missing)
    del responses, inputs  # they may be as large as the design matrix
    return _build(parsed, clean, table, check_size, labelled=True, formula=formula, named_extras=named)


def from_arrays(
    endog: Any, exog: Any, missing: str, extras: Mapping[str, Any], check_size: SizeCheck
) -> tuple[Design, Sample]:
    """Make a design and its sample from arrays or frames.

    Parameters
    ----------
    endog, exog : array_like, Series or frame
        Aligned by index when both have one. Columns of ones in `exog` are dropped; None means no inputs.
    missing, extras, check_size
        As in `from_formula`; a name is a column of an `exog` frame, which is then no input.
    """
    left, left_is_named = _as_table(endog, "endog", "y")
    right, is_named = _as_table(np.empty((len(left.index), 0)) if exog is None else exog, "exog", "x")
    if len(left.index) != len(right.index):
        raise ValueError(f"endog has {len(left.index)} rows, but exog has {len(right.index)}.")
    if not left.names:
        raise ValueError("endog has no columns.")
    rows = Rows.of(left if left.indexed and not right.indexed else right)
    order = rows.align(pd.Series(np.arange(rows.total), left.index), "endog", None) if left.indexed else slice(None)
    responses = {name: normalise(left[name][order], name) for name in left.names}
    named = _named_extras(extras)
    inputs = _read([name for name in right.names if name not in named.values()], right, rows)
    kept = [name for name, column in inputs.items() if not _is_ones(column)]
    names = {name: name if is_named else f"x{j + 1}" for j, name in enumerate(kept)}
    layout = tuple(names.get(name) for name in inputs)
    inputs = {names[name]: inputs[name] for name in kept}
    clean = _complete(_Data(responses, inputs, _read_extras(extras, rows, right), rows), missing)
    del responses, inputs
    if not is_named:
        right = replace(right, names=[names.get(name, "const") for name in right.names])
    parsed = Formula(list(left.names), [(name,) for name in clean.inputs], True)
    labelled = rows.indexed or is_named or left_is_named
    return _build(parsed, clean, right, check_size, labelled, named_extras=named, layout=layout, named=is_named)


def relearn(design: Design, sample: Sample) -> tuple[Design, Sample]:
    """Learn the stateful transforms again from this sample alone, keeping the levels, columns and spline bounds."""
    if not any(factor.expression and factor.expression.states for factor in design.factors):
        return design, sample
    columns = design.unpack(sample.variables)
    design = replace(design, factors=tuple(factor.relearn(design.variables, columns) for factor in design.factors))
    exog = design.evaluate(columns, len(sample.exog), strict=True)
    return design, replace(sample, exog=exog, variables=design.frame(columns, exog))


def _as_table(data: Any, what: str, stem: str) -> tuple[Table, bool]:
    """The table of endog or exog, and whether its names are the caller's."""
    table = named_table(data)
    if table is not None:
        return table, True
    array, name = as_matrix(data, what), getattr(data, "name", None)
    index = data.index if isinstance(data, pd.Series) else None
    if array.ndim == 1 and name not in (None, ""):
        return array_table(array, [str(name)], index), True
    if what == "exog" and array.dtype == bool:
        array = array.astype(float)
    width = 1 if array.ndim == 1 else array.shape[1]
    names = ["y"] if stem == "y" and width == 1 else [f"{stem}{j + 1}" for j in range(width)]
    return array_table(array, names, index), False


def _is_ones(column: Column) -> bool:
    return not isinstance(column, Coded) and 1 in column[:1] and bool((column == 1).all())


def _named_extras(extras: Mapping[str, Any]) -> dict[str, str]:
    return {option: values for option, values in extras.items() if isinstance(values, str)}


def _read_extras(extras: Mapping[str, Any], rows: Rows, table: Table) -> dict[str, Floats]:
    return {option: read_extra(values, option, rows, table) for option, values in extras.items() if values is not None}


def _marked_categorical(sources: Iterable[Source]) -> set[str]:
    return {s.variables[0] for s in set(sources) if isinstance(s, Expression) and s.only_marks_categorical}


def _keep_numbers_numeric(parsed: Formula, table: Table, rows: Rows) -> Formula:
    """In `x + C(x)` the variable is categorical, so its bare use needs code that turns it back into numbers."""
    sources = {source for term in parsed.terms for source in term}
    numeric: dict[Source, Source] = {
        name: Expression(name, "_column_0.astype(float)", (name,), {})
        for name in _marked_categorical(sources) & sources
        if not isinstance(normalise(rows.pick(table[name]), name), Coded)
    }
    return parsed._replace(terms=[tuple(numeric.get(source, source) for source in term) for term in parsed.terms])


def _read(sources: Sequence[Source], table: Table, rows: Rows) -> dict[str, Column]:
    marked = _marked_categorical(sources)
    names = dict.fromkeys(name for source in sources for name in variables_of(source))
    return {name: normalise(rows.pick(table[name]), name, name in marked) for name in names}


def _complete(data: _Data, missing: str) -> _Data:
    """Drop or refuse the incomplete rows."""
    if missing not in ("drop", "raise", "none"):
        raise ValueError(f"missing must be 'drop' or 'raise', not {missing!r}.")
    if not len(data.rows.index):
        raise ValueError("The data have no rows.")
    groups = [data.responses, data.inputs, data.extras]
    incomplete, counts = find_missing(item for group in groups for item in group.items())
    rows = data.rows
    if incomplete is not None:
        worst = sorted(counts, key=lambda name: -counts[name])[:8]
        where = ", ".join(f"{name!r} ({counts[name]} of {len(incomplete)} rows)" for name in worst)
        if incomplete.all():
            raise ValueError(f"No row is complete: values are missing in {where}. Leave out or fill such columns.")
        if missing != "drop":
            raise ValueError(f"Values are missing (NaN) in {where}. Fill them, or pass missing='drop'.")
        kept = np.flatnonzero(~incomplete)
        groups, rows = [{name: take(c, kept) for name, c in group.items()} for group in groups], rows.take(kept)
    responses, inputs, extras = (
        {n: drop_unused(c) if isinstance(c, Coded) else c for n, c in g.items()} for g in groups
    )
    check_extras(extras)  # type: ignore[arg-type]
    return _Data(responses, inputs, extras, rows, len(data.rows.index) - len(rows.index))


def _learn(
    sources: Sequence[Source], columns: dict[str, Column], row_wise: bool
) -> tuple[list[Learnt], dict[str, Any]]:
    variables = {name: Variable.describe(name, column) for name, column in columns.items()}
    learnt = [learn_factor(source, variables, columns, row_wise) for source in sources]
    for factor, values, _ in learnt:
        if factor.levels is not None:
            refuse_identifier(Coded(values, factor.levels), factor.name)
    return learnt, variables


def _response(sources: Sequence[Source], columns: dict[str, Column]) -> tuple[Response, Floats]:
    learnt, _ = _learn(sources, columns, row_wise=False)
    factor, values, _ = learnt[0]
    if len(learnt) == 1 and factor.levels is not None:
        if len(factor.levels) == 1:
            raise ValueError(f"The response {factor.name!r} has only one class, {factor.levels[0]!r}: it needs two.")
        return Response((factor.name,), factor.levels), values.astype(float)[:, None]
    names, parts = [], []
    for factor, values, _ in learnt:
        if factor.levels is not None:
            if not all(isinstance(level, bool) for level in factor.levels):
                raise ValueError(f"The response {factor.name!r} is categorical, so it cannot be one of several.")
            values = np.array(factor.levels, dtype=float)[values, None]
        names += [factor.name] if values.shape[1] == 1 else [f"{factor.name}[{j}]" for j in range(values.shape[1])]
        parts.append(values)
    return Response(tuple(names), None), np.hstack(parts)


def _put_references_first(learnt: Sequence[Learnt], variables: dict[str, Variable]) -> None:
    for item in reversed(learnt):  # the first mention of a variable wins
        name, levels = item.factor.variables[0], item.factor.levels
        if levels is not None and item.factor.expression is None:
            first = reference_level(item)
            variables[name] = replace(variables[name], levels=(levels[first], *levels[:first], *levels[first + 1 :]))


def _build(
    parsed: Formula, data: _Data, table: Table, check_size: SizeCheck, labelled: bool, **fields: Any
) -> tuple[Design, Sample]:
    response, endog = _response(parsed.responses, data.responses)
    place = {source: k for k, source in enumerate(dict.fromkeys(s for term in parsed.terms for s in term))}
    learnt, variables = _learn(list(place), data.inputs, row_wise=True)
    _put_references_first(learnt, variables)
    columns, terms, blocks = lay_out([tuple(place[s] for s in term) for term in parsed.terms], learnt, check_size)
    design = Design(
        formula=fields.pop("formula", None),
        columns=columns,
        terms=terms,
        variables=variables,
        response=response,
        intercept=parsed.intercept,
        offsets=tuple(option for option in ("offset", "exposure") if option in data.extras),
        factors=tuple(item.factor for item in learnt),
        blocks=blocks,
        row_counts=(data.rows.total, len(endog)),
        **fields,
    )
    exog = assemble(blocks, [item.values for item in learnt], (len(endog), len(columns)))
    design.refuse_overflow(exog)
    unshared = {
        name: _own(column, variables[name]) for name, column in data.inputs.items() if name not in design.shared
    }
    extras = {option: np.array(values) for option, values in data.extras.items()}
    frame = design.frame(unshared, exog)
    return design, Sample(exog, endog, frame, labelled, data.n_dropped, data.rows, design.shared, table, **extras)


def _own(column: Column, variable: Variable) -> Column:
    """A copy that later changes to the caller's data cannot reach, coded as the variable's levels are."""
    levels = variable.levels or ()
    return Coded(recode(column, levels).copy(), levels) if isinstance(column, Coded) else column.copy()
