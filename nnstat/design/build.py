"""From the caller's data to a design and a sample, through one row mask."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import EvalEnvironment
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat._util.arrays import Floats
from nnstat._util.passes import is_dask
from nnstat.design.design import Design
from nnstat.design.distributed.partitions import RowFilter
from nnstat.design.distributed.pilot import Pilot
from nnstat.design.formulas.coding import assemble, lay_out
from nnstat.design.formulas.factors import learn_factor
from nnstat.design.formulas.margins import with_margins
from nnstat.design.formulas.parser import Formula, Product, SizeCheck, parse
from nnstat.design.frames.columns import Coded, Column, factorise, is_category, recode, refuse_identifier
from nnstat.design.frames.containers import DataTable, RowIndex, array_table, as_matrix, frame_table, named_table
from nnstat.design.frames.sample import Sample, explaining
from nnstat.design.frames.selection import UsedColumns
from nnstat.design.frames.sentinels import likely_codes
from nnstat.design.frames.text import to_number
from nnstat.design.frames.variables import Variable
from nnstat.design.intake import (
    keep_numbers_numeric,
    read_inputs,
    read_response,
    read_responses,
    read_row_data,
    restore_dtypes,
    strata_variables,
    taken_as_they_are,
    time_origins,
)
from nnstat.design.marks import kinds_of_columns, slopes_of_columns
from nnstat.design.response import learn_response
from nnstat.design.right_side import RightSide, grouping_variables
from nnstat.terms import MARKS, Unmarked

Hidden = tuple[int, ...] | None


def from_formula(
    formula: str,
    data: Any,
    subset: Any,
    env: EvalEnvironment,
    missing: str,
    row_data: Mapping[str, Any],
    check_size: SizeCheck,
    hidden: Hidden = (),
    marks: Mapping[str, Any] | None = None,
    counts_trials: bool = False,
) -> tuple[Design, Sample]:
    """Make a design and its sample from a formula.

    Parameters
    ----------
    formula : str
    data : pandas, polars or Dask frame, dict of columns, list of dicts, or structured array
    subset : boolean mask, index labels or None
    env : patsy.EvalEnvironment
        From `capture_environment`.
    missing : {"drop", "raise", "none", "keep"}
    row_data : mapping
        Any of freq_weights, var_weights, offset, exposure and entry: None, an array, a Series or a column name.
    check_size : callable
        Called with the number of columns, the widest term and its width before the matrix is allocated.
    hidden : tuple of int or None
        The model's hidden layers. A linear model, (), is coded as statsmodels codes it. A model whose size is to be
        chosen, None, takes long factors as random terms.
    marks : mapping, optional
        The options of `from_arrays`, of which a formula takes only "strata".
    counts_trials : bool
        Whether two responses are successes and failures, so that a row with neither has no weight.
    """
    strata = (marks or {}).get("strata")
    if strata is not None and not isinstance(strata, str):
        raise ValueError("strata must name one column of the data, so that new rows can have it too.")
    for mark, listed in (marks or {}).items():
        if listed is not None and not MARKS[mark].stratifies:
            raise ValueError(f"{mark}= lists the columns of arrays. In a formula, write the term as {mark}(x).")
    table = frame_table(pd.DataFrame(columns=data.columns)) if _is_dask_frame(data) else named_table(data)
    if table is None:
        raise ValueError(f"data must be a frame or a dict of columns, not a {type(data).__name__}.")
    named = _named_row_data(row_data)
    stratified = kinds_of_columns({"strata": strata}, table.names)
    parsed = with_margins(parse(formula, table, env, [*named.values(), *stratified], check_size))
    parsed = parsed._replace(terms=[*parsed.terms, *(Product((name,), kind) for name, kind in stratified.items())])
    pilot = None
    if _is_dask_frame(data):
        labels = taken_as_they_are([*parsed.responses, *parsed.inputs]) | grouping_variables(parsed.terms)
        labels |= strata_variables(parsed)
        chosen = RowFilter.of(parsed, table.names, subset, missing, row_data, counts_trials)
        pilot = Pilot.draw(data, parsed, labels, chosen, missing, pools=hidden is None)
        table = frame_table(pilot.rows)
        subset = None
    rows = RowIndex.of(table).subset(subset, table)
    parsed = keep_numbers_numeric(parsed, table, rows)
    responses = read_responses(parsed.responses, table, rows)
    data = UsedColumns(responses, read_inputs(parsed, table, rows), read_row_data(row_data, rows, table), rows)
    del responses  # the columns may be as large as the design matrix
    data = replace(data.complete(missing), counts_trials=counts_trials)
    with explaining(data.dropped if pilot is None else pilot.dropped):
        parsed = restore_dtypes(parsed, table, data.rows)
        fields = {"formula": formula, "named_row_data": named}
        design, sample = _build(parsed, data, table, check_size, hidden, True, fields)
    _warn_of_codes(design, sample, data)
    return (design, sample) if pilot is None else pilot.completed(design, sample)


def from_arrays(
    endog: Any,
    exog: Any,
    missing: str,
    row_data: Mapping[str, Any],
    check_size: SizeCheck,
    hidden: Hidden = (),
    marks: Mapping[str, Any] | None = None,
    counts_trials: bool = False,
) -> tuple[Design, Sample]:
    """Make a design and its sample from arrays or frames.

    Parameters
    ----------
    endog, exog : array_like, Series or frame
        Aligned by index when both have one. Columns of ones in `exog` are dropped; None means no inputs.
    missing, row_data, check_size, hidden, counts_trials
        As in `from_formula`; a name is a column of an `exog` frame, which is then no input.
    marks : mapping, optional
        For any mark, such as "curve", columns of `exog` by name or position; a dict adds settings.
    """
    left, left_is_named = _as_table(endog, "endog", "y")
    right, is_named = _as_table(np.empty((len(left.index), 0)) if exog is None else exog, "exog", "x")
    if len(left.index) != len(right.index):
        raise ValueError(f"endog has {len(left.index)} rows, but exog has {len(right.index)}.")
    if not left.names:
        raise ValueError("endog has no columns.")
    rows = RowIndex.of(left if left.indexed and not right.indexed else right)
    order = rows.align(pd.Series(np.arange(rows.total), left.index), "endog", None) if left.indexed else slice(None)
    responses = {name: read_response(left[name][order], name, False) for name in left.names}
    named = _named_row_data(row_data)
    ones = [name for name in right.names if name not in named.values() and _is_ones(right[name])]
    if not is_named:
        numbers = iter(range(1, len(right.names) + 1))
        right = replace(right, names=["const" if name in ones else f"x{next(numbers)}" for name in right.names])
        ones = ["const"] if ones else []
    layout = tuple(None if name in ones else name for name in right.names if name not in named.values())
    marked = kinds_of_columns(marks or {}, right.names)
    for name in marked.keys() - set(layout):
        raise ValueError(f"{name!r} is constant, or is a weight or an offset, so it cannot be {marked[name]}.")
    terms = [Product((name,), marked.get(name, Unmarked())) for name in layout if name is not None]
    terms += slopes_of_columns(marked, right.names)
    parsed = Formula(list(left.names), terms, True)
    data = UsedColumns(responses, read_inputs(parsed, right, rows), read_row_data(row_data, rows, right), rows)
    del responses
    data = replace(data.complete(missing), counts_trials=counts_trials)
    fields: dict[str, Any] = {"formula": None, "named_row_data": named}
    fields |= {"layout": layout, "named": is_named, "ones": ones[0] if ones else None}
    with explaining(data.dropped):
        labelled = rows.indexed or is_named or left_is_named
        design, sample = _build(parsed, data, right, check_size, hidden, labelled, fields)
    _warn_of_codes(design, sample, data)
    return design, sample


def relearn(design: Design, sample: Sample) -> tuple[Design, Sample]:
    """Learn the stateful transforms again from this sample alone, keeping the levels, columns and spline bounds."""
    if not any(factor.expression and factor.expression.states for factor in design.factors):
        return design, sample
    columns = design.unpack(sample.variables)
    design = replace(design, factors=tuple(factor.relearn(design.variables, columns) for factor in design.factors))
    exog = design.evaluate(columns, len(sample.exog), strict=True)
    return design, replace(sample, exog=exog, variables=design.frame(columns, exog))


def _is_dask_frame(data: Any) -> bool:
    return is_dask(data) and hasattr(data, "columns") and data.ndim == 2


def _as_table(data: Any, what: str, stem: str) -> tuple[DataTable, bool]:
    """The table of endog or exog, and whether its names are the caller's."""
    table = named_table(data)
    if table is not None:
        return table, True
    array = as_matrix(data, what)
    name = getattr(data, "name", None)
    index = data.index if isinstance(data, pd.Series) else None
    if array.ndim == 1 and name not in (None, ""):
        return array_table(array, [str(name)], index), True
    if what == "exog" and array.dtype == bool:
        array = array.astype(float)
    width = 1 if array.ndim == 1 else array.shape[1]
    names = ["y"] if stem == "y" and width == 1 else [f"{stem}{j + 1}" for j in range(width)]
    return array_table(array, names, index), False


def _is_ones(values: Any) -> bool:
    first = pd.Series(values[:1], dtype=object).tolist()
    if is_category(values) or not first or isinstance(first[0], bool | np.bool_) or to_number(first[0]) != 1:
        return False
    column = factorise(values, "exog")
    return column.codes.min() >= 0 and all(to_number(level) == 1 for level in column.levels)


def _named_row_data(row_data: Mapping[str, Any]) -> dict[str, str]:
    return {option: values for option, values in row_data.items() if isinstance(values, str)}


def _build(
    parsed: Formula,
    data: UsedColumns,
    table: DataTable,
    check_size: SizeCheck,
    hidden: Hidden,
    labelled: bool,
    fields: dict[str, Any],
) -> tuple[Design, Sample]:
    described = {name: Variable.describe(name, column) for name, column in data.responses.items()}
    left = [learn_factor(source, described, data.responses, row_wise=False) for source in parsed.responses]
    for item in left:
        if item.factor.levels is not None:
            refuse_identifier(Coded(item.values, item.factor.levels), item.factor.name)
    counts = data.counts if data.keeps_missing else None
    right = RightSide(
        parsed.terms, data.inputs, time_origins(data.inputs, table), counts, pool_long_factors=hidden is None
    )
    response, endog = learn_response(left, described, data.responses)
    absent = data.weightless_levels(
        [*(item.values for item in left if not item.is_numeric), *right.level_codes()], endog
    )
    if absent is not None:
        return _build(parsed, data.keep(~absent), table, check_size, hidden, labelled, fields)
    # With hidden units, a bias beside a factor's contrasts is the same model as its full dummies without one.
    intercept = parsed.intercept or (hidden != () and right.has_categorical_term)
    columns, terms, blocks = lay_out(right.terms, right.learnt, intercept, check_size)
    exog = assemble(blocks, [item.values for item in right.learnt], (len(endog), len(columns)))
    if not intercept and (constants := np.flatnonzero((np.ptp(exog, axis=0) == 0) & (exog[0] != 0))).size:
        # A constant input would be ignored, so the bias stands for it.
        design, sample = _build(parsed._replace(intercept=True), data, table, check_size, hidden, labelled, fields)
        is_replaced = exog[0, constants[0]] == 1 and columns[constants[0]] not in design.columns
        return replace(design, ones=columns[constants[0]] if is_replaced else None), sample
    design = Design(
        columns=columns,
        terms=terms,
        variables=_with_unseen(right.variables, table) if data.keeps_missing else right.variables,
        response=response,
        intercept=intercept,
        offsets=tuple(option for option in ("offset", "exposure") if option in data.row_data),
        factors=tuple(item.factor for item in right.learnt),
        blocks=blocks,
        row_counts=(data.rows.total, len(endog)),
        **fields,
    )
    design.refuse_overflow(exog)
    if not intercept:
        design = _with_implicit_constant(design, exog, hidden)
    unshared = {
        name: _own(column, design.variables[name]) for name, column in data.inputs.items() if name not in design.shared
    }
    row_data: dict[str, Any] = {option: np.array(values) for option, values in data.row_data.items()}
    frame = design.frame(unshared, exog)
    sample = Sample(exog, endog, frame, labelled, data.n_dropped, data.rows, design.shared, table, **row_data)
    return design, replace(sample, dropped=data.dropped)


def _with_unseen(variables: dict[str, Variable], table: DataTable) -> dict[str, Variable]:
    """Note the categories that a factor's dtype declares and its rows lack. In new data such a one is no mistake."""
    found = dict(variables)
    for name, variable in variables.items():
        if variable.categorical and not variable.grouping and is_category(table[name]):
            declared = factorise(table[name], name).levels
            seen = set(variable.levels or ())
            found[name] = replace(variable, unseen=tuple(level for level in declared if level not in seen))
    return found


def _with_implicit_constant(design: Design, exog: Floats, hidden: Hidden) -> Design:
    """Find whether the columns of a model without a bias add up to a constant, as dummies and some splines do."""
    matrix = exog[:, [column for term in design.terms if not term.kind.is_random for column in term.columns]]
    if not 0 < matrix.shape[1] < len(matrix) or np.abs(matrix @ constant_weights(matrix) - 1).max() > 1e-11:
        return design
    return replace(design, spans_constant=True) if hidden == () else replace(design, intercept=True)


def constant_weights(matrix: Floats) -> Floats:
    """The combination of some columns that comes nearest to 1."""
    sizes = np.where(matrix.any(axis=0), np.abs(matrix).max(axis=0), 1)
    return np.linalg.lstsq(matrix / sizes, np.ones(len(matrix)), rcond=None)[0] / sizes


def _warn_of_codes(design: Design, sample: Sample, data: UsedColumns) -> None:
    for name, column in (data.responses | data.inputs).items():
        if isinstance(column, Coded) or name in design.times:
            continue
        values = sample.exog[:, sample.shared[name]] if name in sample.shared else column  # contiguous, so quicker
        for code in likely_codes(values):
            message = (
                f"{name!r} is {code:.12g} in {np.sum(values == code)} of {len(values)} rows, apart from its other "
                "values. If that is a code for a missing value, set it to NaN: it is being used as a number."
            )
            warnings.warn(message, ValueWarning, 4)


def _own(column: Column, variable: Variable) -> Column:
    """A copy that later changes to the caller's data cannot reach, coded as the variable's levels are."""
    levels = variable.levels or ()
    return Coded(recode(column, levels).copy(), levels) if isinstance(column, Coded) else column.copy()
