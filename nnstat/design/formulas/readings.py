"""The dtype in which a formula's code sees each column.

Variables are held as float64 or as labels, in which nothing overflows and slopes can be taken. Code that would notice
the difference from the column as it was given, such as ``k & 1`` or ``code == '2'``, gets that dtype back.
"""

import ast
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.factors import as_column
from nnstat.design.frames.columns import Coded, Column, all_finite, factorise

_MOST_TRIALS = 32  # every subset of five variables
_CANNOT_OVERFLOW = {"I", "C", "astype", "isin", "len", "startswith", "endswith", "zfill"}


def text_variables(expression: Expression, given: Mapping[str, Any], held: Mapping[str, Column]) -> tuple[str, ...]:
    """The columns of numerals that the code treats as text. `given` has the columns in their own dtypes."""
    numerals = [
        name
        for name in expression.variables
        if not isinstance(held[name], Coded) and pd.api.types.infer_dtype(given[name]) == "string"
    ]
    if not numerals:
        return ()
    series = _complete_series(expression, given, held)
    numbers = {name: pd.Series(held[name][_complete(expression, held)]) for name in numerals}
    as_numbers = _attempt(expression, series | numbers)
    # Arithmetic on text repeats and joins it. That is meant only if numbers fail or pass through untouched.
    computes = isinstance(as_numbers, np.ndarray) and not any(
        np.array_equal(as_numbers[:, 0], column) for column in numbers.values()
    )
    for chosen in _subsets([name for name in numerals if name not in _multiplied(expression)]):
        result = _attempt(expression, series | {name: numbers[name] for name in numerals if name not in chosen})
        if result is None or (isinstance(result, Coded) and computes):
            continue
        if as_numbers is None or (_varies(result) and not _same(result, as_numbers)):
            return chosen
    return ()


def with_given_dtypes(expression: Expression, given: Mapping[str, Any], held: Mapping[str, Column]) -> Expression:
    """The expression, made to see the categories, single precision and integers on which its result depends."""
    names = expression.variables
    singles = [name for name in names if str(given[name].dtype).lower() in ("float32", "float[pyarrow]")]
    expression = _converted(expression, dict.fromkeys(singles, "{}.astype('float32')"), only_compared=True)
    categorical = [name for name in names if isinstance(given[name], pd.Categorical)]
    whole = [name for name in names if pd.api.types.infer_dtype(given[name]) == "integer"]
    if not categorical and not whole:
        return expression
    series = _complete_series(expression, given, held)
    if categorical and _attempt(expression, series) is None:  # such as arithmetic on categories that are numbers
        series |= {name: pd.Series(np.asarray(series[name])) for name in categorical}
        series |= {name: series[name].astype(float) for name in categorical if series[name].dtype.kind in "iu"}
        categorical = []
    whole = _needed_as_integers(expression, series, whole)
    constants = {f"_categories_{names.index(name)}": factorise(given[name], name).levels for name in categorical}
    templates = {name: f"_as_category({{}}, _categories_{names.index(name)})" for name in categorical}
    expression = _converted(expression, templates | dict.fromkeys(whole, "_as_integers({})"))
    return replace(expression, constants=expression.constants | constants)


def _needed_as_integers(expression: Expression, series: dict[str, pd.Series], whole: list[str]) -> list[str]:
    def attempt(chosen: Collection[str], dtype: str) -> Column | None:
        casts = {name: series[name].astype(dtype if name in chosen else float) for name in whole}
        return _attempt(expression, series | casts)

    as_floats = attempt((), "int64") if whole else None
    for chosen in _subsets(whole):
        result = attempt(chosen, "int64")
        if _same(result, as_floats):
            break
        if result is not None and (
            _cannot_overflow(expression)
            # A result that overflowed depends on the integers' width, unless a comparison hides that.
            or (_same(result, attempt(chosen, "int32")) and _may_differ_soundly(expression, result, as_floats))
        ):
            for name in chosen:
                if series[name].abs().max() > 2**53:
                    raise ValueError(
                        f"{name!r} holds integers too long to keep exactly, which {expression.name} needs. "
                        "Make the column in the data instead."
                    )
            return list(chosen)
    return []


def _may_differ_soundly(expression: Expression, as_integers: Column, as_floats: Column | None) -> bool:
    """Floats give what integers do, except that they may fail, and that they are spelt otherwise in labels and text."""
    if as_floats is None:
        return True
    codes = [result.codes for result in (as_floats, as_integers) if isinstance(result, Coded)]
    if len(codes) == 2 and np.array_equal(codes[0], codes[1]):
        return True
    makes_text = re.search(r"str|repr|format|\bf['\"]", expression.code)
    return _varies(as_integers) and bool(makes_text or any(map(callable, expression.constants.values())))


def _complete(expression: Expression, held: Mapping[str, Column]) -> Any:
    columns = [held[name] for name in expression.variables]
    return np.all([c.codes >= 0 if isinstance(c, Coded) else ~np.isnan(c) for c in columns], axis=0)


def _complete_series(
    expression: Expression, given: Mapping[str, Any], held: Mapping[str, Column]
) -> dict[str, pd.Series]:
    """The complete rows of the code's columns, in the numpy dtype nearest to their own."""
    rows = _complete(expression, held)
    series = {}
    for name in expression.variables:
        values = given[name][rows]
        column = held[name]
        kind = pd.api.types.infer_dtype(values)
        if kind == "integer":
            values = np.asarray(values, dtype=np.int64 if int(np.asarray(values).max(initial=0)) < 2**63 else float)
        elif kind == "string" and not isinstance(column, Coded):
            values = np.asarray(values, dtype=object)
        elif not isinstance(column, Coded):
            values = column[rows]
        elif kind != "categorical":
            values = pd.Index(column.levels).to_numpy()[column.codes[rows]]
        series[name] = pd.Series(values, name=name, dtype=values.dtype)
    return series


def _attempt(expression: Expression, series: Mapping[str, pd.Series]) -> Column | None:
    """What the code gives, or None if it fails or leaves a row undefined."""
    columns = [series[name].copy() for name in expression.variables]
    try:
        result = as_column(expression.learn(columns)[1], expression.name, columns)
    except ValueError:
        return None
    return result if (result.codes.min() >= 0 if isinstance(result, Coded) else all_finite(result)) else None


def _subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    """The largest first."""
    sizes = range(len(names), 0, -1)
    return itertools.islice((s for size in sizes for s in itertools.combinations(names, size)), _MOST_TRIALS)


def _varies(result: Column) -> bool:
    return bool(np.ptp(result.codes if isinstance(result, Coded) else result, axis=0).any())


def _same(first: Column | None, second: Column | None) -> bool:
    if isinstance(first, Coded) and isinstance(second, Coded):  # 1 and 1.0 name their columns differently
        return str(first.levels) == str(second.levels) and np.array_equal(first.codes, second.codes)
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and first.shape == second.shape:
        return np.allclose(first, second, 1e-12, 1e-9 * np.ptp(second))
    return False


def _multiplied(expression: Expression) -> set[str]:
    """The variables that the code multiplies directly; as text they could fill the memory."""
    nodes = ast.walk(ast.parse(expression.code))
    products = [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)]
    sides = {ast.unparse(side) for node in products for side in (node.left, node.right)}
    return {name for j, name in enumerate(expression.variables) if f"_column_{j}" in sides}


def _cannot_overflow(expression: Expression) -> bool:
    nodes = list(ast.walk(ast.parse(expression.code)))
    calls = {ast.unparse(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)}
    return calls <= _CANNOT_OVERFLOW and not any(isinstance(node, ast.Mult | ast.Pow | ast.LShift) for node in nodes)


def _converted(expression: Expression, templates: Mapping[str, str], only_compared: bool = False) -> Expression:
    """The expression with each of these variables put into its template of code."""
    if not templates:
        return expression
    wrapped = {f"_column_{expression.variables.index(name)}": template for name, template in templates.items()}
    tree = ast.parse(expression.code, mode="eval")
    nodes: list[Any] = list(ast.walk(tree))
    if only_compared:
        nodes = [side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)]
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in wrapped:
            node.id = wrapped[node.id].format(node.id)  # unparse writes a name as it stands
    return replace(expression, code=ast.unparse(tree))
