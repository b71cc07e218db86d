"""The dtype in which a formula's code sees each column.

Variables are held as float64 or as labels. The rule is that code sees a column as it was given, except that arithmetic
sees numbers: text and categories that spell numbers are converted where the code computes with them, and times are
days in code that does nothing else. This is read from the syntax. `overflow.py` keeps the arithmetic of integers right.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.factors import as_column
from nnstat.design.frames.columns import Coded, factorise
from nnstat.design.frames.containers import EXACT_INTEGERS
from nnstat.design.frames.times import find_origin, is_time


def seen_as_given(expression: Expression) -> set[str]:
    """The variables that the code uses in some other way than to compute with them."""
    uses = _uses(ast.parse(expression.code), expression)
    return {name for name, _, parent in uses if not _is_arithmetic(parent, expression)}


def with_given_dtypes(expression: Expression, given: Mapping[str, Any]) -> Expression:
    """The expression, with code that turns each variable back into the dtype of its `given` column."""
    tree = ast.parse(expression.code, mode="eval")
    constants = dict(expression.constants)
    for name, node, parent in list(_uses(tree, expression)):
        values = given[name]
        # ast.unparse writes a name as it stands, so a name may be given any code.
        if isinstance(values, pd.Categorical) and not _is_arithmetic(parent, expression):
            key = f"_categories_{expression.variables.index(name)}"
            constants[key] = factorise(values, name).levels
            node.id = f"_as_category({node.id}, {key})"
        elif (origin := find_origin(values)) is not None and not _is_all_arithmetic(expression):
            key = f"_origin_{expression.variables.index(name)}"
            constants[key] = origin
            node.id = f"_as_times({node.id}, {key})"
        elif pd.api.types.infer_dtype(values) == "integer":
            node.id = f"_as_integers({node.id})"
        elif str(values.dtype).lower() in ("float32", "float[pyarrow]") and isinstance(parent, ast.Compare):
            node.id = f"{node.id}.astype('float32')"
    restored = replace(expression, code=ast.unparse(tree), constants=constants)
    _refuse_lost_digits(expression, restored, given)
    return restored


def _uses(tree: ast.AST, expression: Expression) -> Iterator[tuple[str, ast.Name, ast.AST]]:
    """Each mention of a variable: its name, its node, and the operation or call that takes it."""
    names = {f"_column_{j}": name for j, name in enumerate(expression.variables)}
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Name) and node.id in names:
                yield names[node.id], node, calls.get(parent, parent) if isinstance(parent, ast.Attribute) else parent


def _is_arithmetic(node: ast.AST, expression: Expression) -> bool:
    """Whether this is a cast to numbers, an operator, or a function of numpy, patsy or Python, with no text in it."""
    if re.fullmatch(r"_column_\d+\.astype\(('|np\.)?(float|int)\d*'?\)", ast.unparse(node)):
        return True
    if isinstance(node, ast.Call):
        root = ast.unparse(node.func).partition(".")[0]
        called = expression.constants.get(root, np)
        computes = not root.startswith("_column_") and (called is np or isinstance(called, np.ufunc))
    else:
        computes = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare)
    return computes and not any(_is_text(operand, expression) for operand in ast.iter_child_nodes(node))


def _is_all_arithmetic(expression: Expression) -> bool:
    """Whether the code needs nothing of a time but its days: it reads no attribute of one, and holds no other time."""
    for node in ast.walk(ast.parse(expression.code)):
        if isinstance(node, ast.Attribute) and "_column_" in ast.unparse(node):
            return False
        if isinstance(node, ast.Call | ast.BinOp | ast.Compare) and not _is_arithmetic(node, expression):
            return False
    return not any(map(is_time, expression.constants.values()))


def _is_text(node: ast.AST, expression: Expression) -> bool:
    if isinstance(node, ast.List | ast.Tuple | ast.BinOp):
        return any(_is_text(part, expression) for part in ast.iter_child_nodes(node))
    value = expression.constants.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    return any(isinstance(item, str) for item in (value if isinstance(value, list | tuple) else [value]))


def _refuse_lost_digits(expression: Expression, restored: Expression, given: Mapping[str, Any]) -> None:
    """Refuse code whose result depends on the last digits of integers that float64 cannot hold."""
    whole = [name for name in expression.variables if pd.api.types.infer_dtype(given[name]) == "integer"]
    long = [name for name in whole if pd.Series(given[name]).abs().max() > EXACT_INTEGERS]
    if not long:
        return
    exact = pd.DataFrame({name: given[name] for name in expression.variables}).dropna()
    held = exact.astype(dict.fromkeys(long, float))
    results = []
    for code, frame in (expression, exact), (restored, held):
        series = [frame[name] for name in frame]
        result = as_column(code.learn(series)[1], expression.name, series)
        results.append(result.codes if isinstance(result, Coded) else result)
    if not np.allclose(results[0], results[1], atol=0):
        raise ValueError(
            f"{long[0]!r} holds integers too long to keep exactly, which {expression.name} needs. "
            "Make the column in the data instead."
        )
