"""The Python code in a formula: which names it uses, and its evaluation."""

import ast
import builtins
import copy
import keyword
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import patsy.builtins

from nnstat.design.formulas import transforms
from nnstat.design.formulas.overflow import GUARDS, compile_guarded
from nnstat.design.formulas.user_code import by_value, submodules
from nnstat.design.frames.containers import EXACT_INTEGERS, DataTable, no_column
from nnstat.design.frames.times import Origin, from_days
from nnstat.terms import MARKS

_BUILTINS = vars(builtins) | {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
_SMOOTH = "The network finds curves by itself: list the plain column, as in 'y ~ x', or write curve(x)."
_SPELLINGS = {
    "s": _SMOOTH,
    "poly": _SMOOTH,
    "ns": "Write cr(x, df=4) for a natural spline.",
    "cbind": "Write 'y1 + y2 ~ x', or 'successes + failures ~ x' with family='binomial'.",
    "offset": "Pass offset='column' or exposure='column' beside the formula.",
    "Surv": "Write 'time + event ~ x' with family='survival'.",
    "cluster": "Write fit(cov_type='cluster', cov_kwds={'groups': 'column'}).",
    "frailty": "Write random(g) for a shared frailty.",
    "factor": "Write C(x) for a categorical input.",
    "relevel": "Write C(x, Treatment('level')) to choose the reference.",
} | {name: f"Import numpy as np and write np.{name}(x)." for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")}
_SEES_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "ffill", "bfill"}


@dataclass(frozen=True, eq=False)
class Expression:
    """Code with all that it needs but the data."""

    name: str  # as the user wrote it
    code: str  # with the j-th variable spelt _column_j
    variables: tuple[str, ...]
    constants: dict[str, Any]  # from the caller's environment
    states: tuple[transforms.State, ...] = ()  # of the stateful transforms, in the order of their calls

    def __reduce__(self) -> tuple[Any, ...]:
        """For worker processes: they may be unable to import the user's functions."""
        fields = self.name, self.code, self.variables, self.constants, self.states
        with by_value():
            return _unpickled, (cloudpickle.dumps((fields, submodules(self.code, self.constants))),)

    @cached_property
    def _compiled(self) -> CodeType:
        return compile_guarded(self.code)

    @cached_property
    def only_marks_categorical(self) -> bool:
        """Whether this is C(column, ...), which leaves nothing to evaluate on new data."""
        is_patsys = self.constants.get("C", patsy.builtins.C) is patsy.builtins.C
        call = ast.parse(self.code, mode="eval").body if self.code.startswith("C(_column_0") else None
        is_direct = (
            isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and isinstance(call.args[0], ast.Name)
        )
        return is_patsys and is_direct and len(self.variables) == 1

    def learn(self, columns: list[pd.Series]) -> tuple["Expression", Any]:
        """Learn the stateful transforms (again, if they have been), and evaluate."""
        states: list[transforms.State] = []

        def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self.states:
                states.append(transforms.learn_again(function, args, kwargs, self.states[len(states)]))
            else:
                states.append(transforms.learn(function, args, kwargs))
            return transforms.apply(states[-1], args, kwargs, strict=True)

        value = self._run(columns, call)
        return replace(self, states=tuple(states)), value

    def evaluate(self, columns: list[pd.Series], strict: bool) -> Any:
        states = iter(self.states)
        return self._run(columns, lambda _, /, *args, **kwargs: transforms.apply(next(states), args, kwargs, strict))

    def _run(self, columns: list[pd.Series], call: Callable[..., Any]) -> Any:
        names = {name: _BUILTINS[name] for name in self._compiled.co_names if name in _BUILTINS} | self.constants
        names = {name: partial(call, v) if transforms.is_stateful(v) else v for name, v in names.items()}
        names |= GUARDS | {"_as_integers": _as_integers, "_as_category": _as_category, "_as_times": _as_times}
        try:
            with np.errstate(all="ignore"):  # what is not finite is refused afterwards, by name
                return eval(self._compiled, names | {f"_column_{j}": column for j, column in enumerate(columns)})
        except Exception as error:
            advice = " Powers are written I(x**2)." if "^" in self.name else ""
            if (called := self.name.partition("(")[0]) in MARKS:
                advice = f" Your own {called} hides the mark of that name: rename it, or pass eval_env=-1."
            raise ValueError(f"Cannot evaluate {self.name}: {str(error).rstrip('.')}.{advice}") from error


def _unpickled(content: bytes) -> Expression:
    return Expression(*cloudpickle.loads(content)[0])


def _as_integers(column: pd.Series) -> pd.Series:
    values = column.to_numpy()
    return (
        column.astype(np.int64) if ((values == np.round(values)) & (np.abs(values) <= EXACT_INTEGERS)).all() else column
    )


def _as_times(column: pd.Series, origin: Origin) -> pd.Series:
    """Days as times. A column that was read as labels holds its times already."""
    return pd.Series(from_days(column, origin), name=column.name) if column.dtype.kind == "f" else column


def _as_category(column: pd.Series, categories: tuple[Any, ...]) -> pd.Series:
    ordered = isinstance(column.dtype, pd.CategoricalDtype)  # only ordered variables arrive as categories
    index = pd.Index(list(categories), tupleize_cols=False)
    return pd.Series(pd.Categorical(column.to_numpy(), index, ordered), name=column.name)


def resolve(source: str, table: DataTable, namespace: Any) -> str | Expression:
    """The column that a piece of a formula names, or else its expression."""
    if source in table and source.isascii() and is_bare(source):
        return source
    resolver = _Resolver(source, table, namespace)
    try:
        tree = resolver.visit(ast.parse(source, mode="eval").body)
    except SyntaxError:
        raise ValueError(f"{source!r} in the formula is neither a column nor valid Python.") from None
    if not resolver.variables:
        what = no_column(source, table.names) if source.isidentifier() else f"{source} uses no column of the data."
        raise ValueError(f"{what} Every variable in a formula must be a column.")
    if isinstance(tree, ast.Name):
        return resolver.variables[0]
    return Expression(source, ast.unparse(tree), tuple(resolver.variables), resolver.constants)


def is_bare(name: str) -> bool:
    """Whether Python reads a name as it is written."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


class _Resolver(ast.NodeTransformer):
    """Sorts names into columns and constants. A called name is never a column, so columns may be named C or Q."""

    def __init__(self, source: str, table: DataTable, namespace: Mapping[str, Any]) -> None:
        self.source = source
        self.table = table
        self.namespace = namespace
        self.variables: list[str] = []
        self.constants: dict[str, Any] = {}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = ast.get_source_segment(self.source, node) or node.id
        if name != node.id:
            raise ValueError(f"Python would read {name!r} as {node.id!r}.")
        if name in self.table:
            return self._column(name)
        if name in self.namespace:
            self._constant(name)
        elif name not in _BUILTINS:
            message = no_column(name, self.table.names)
            raise ValueError(f"{message} Import numpy as np first." if name == "np" else message)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        name = node.func.id
        if name == "Q" and len(node.args) == 1:
            quoted = node.args[0]
            label = self.namespace.get(quoted.id) if isinstance(quoted, ast.Name) else getattr(quoted, "value", None)
            return self._column(str(label))
        if callable(self.namespace.get(name)):
            self._constant(name)
        elif name not in _BUILTINS:
            advice = _SPELLINGS.get(name, "Define or import it where the model is made.")
            if name in MARKS:
                advice = f"{name}() marks a whole term on the right of '~', as in {name}(np.log(x))."
            raise ValueError(f"The formula calls {name}(), which is not defined. {advice}")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in _SEES_MISSING:
            raise ValueError(
                f"{node.attr} in {self.source} would see no missing values, since incomplete rows are dropped first. "
                "Make the column in the data instead."
            )
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant):  # whole numbers would allow it
            raise ValueError(f"In {self.source}, ^ is Python's exclusive or. Powers are written I(x**2).")
        return self.generic_visit(node)

    def _refuse_scope(self, node: ast.AST) -> ast.AST:
        raise ValueError(f"{self.source} holds a lambda or a comprehension: define a function, and call that.")

    visit_Lambda = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _refuse_scope

    def _column(self, name: str) -> ast.AST:
        if name not in self.table:
            raise ValueError(no_column(name, self.table.names))
        if name not in self.variables:
            self.variables.append(name)
        return ast.Name(f"_column_{self.variables.index(name)}", ast.Load())

    def _constant(self, name: str) -> None:
        value = self.namespace[name]
        if isinstance(value, np.ndarray | pd.Series | pd.DataFrame | list | dict):
            length = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())[:1]
            if length == self.table.index.shape:
                raise ValueError(
                    f"{name!r} is not a column of the data, but a variable with as many rows. It could not follow "
                    "dropped rows or new data: put it in the data, and name the column in the formula."
                )
            value = copy.copy(value)  # the caller may reuse a list of knots for the next model
        self.constants[name] = value
