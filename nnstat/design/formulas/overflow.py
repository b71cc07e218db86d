"""Products, powers and calls in a formula's code, taken in floating point where integers would overflow."""

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from nnstat.design.frames.containers import EXACT_INTEGERS

_OPERATORS = {ast.Mult: "_multiply", ast.Pow: "_power"}


def compile_guarded(code: str) -> CodeType:
    """Compile an expression. It needs `GUARDS` among its names."""
    tree = _Guard().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


class _Guard(ast.NodeTransformer):
    """Writes ``f(a)`` as ``_guarded(f, a)``, and likewise ``a * b``, ``a ** b`` and ``a.f(b)``."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if type(node.op) not in _OPERATORS:
            return node
        return ast.Call(_name("_guarded"), [_name(_OPERATORS[type(node.op)]), node.left, node.right], [])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        called = [node.func]
        if isinstance(node.func, ast.Attribute):
            called = [_name("_method"), node.func.value, ast.Constant(node.func.attr)]
        return ast.Call(_name("_guarded"), [*called, *node.args], node.keywords)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _guarded(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A function's result. If that is of integers, and floats show that they are too long, it is the floats'."""
    result = function(*arguments, **keywords)
    if _holds_integers(result) and any(map(_holds_integers, arguments)):
        with suppress(Exception):  # the function may need integers, as k & 1 does
            wide = function(*map(_widened, arguments), **keywords)
            if np.max(np.abs(np.asarray(wide))) > EXACT_INTEGERS:
                return wide
    return result


def _power(base: Any, exponent: Any) -> Any:
    """numpy refuses the negative powers of integers."""
    return _widened(base) ** exponent if np.min(exponent) < 0 else base**exponent


def _method(owner: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*arguments, **keywords)


def _holds_integers(values: Any) -> bool:
    return isinstance(values, np.ndarray | pd.Series) and values.dtype.kind in "iu"


def _widened(values: Any) -> Any:
    return values.astype(float) if _holds_integers(values) else values


GUARDS = {"_guarded": _guarded, "_multiply": operator.mul, "_power": _power, "_method": _method}
