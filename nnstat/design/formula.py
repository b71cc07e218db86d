"""A formula's text as lists of terms, by patsy's parser and algebra."""

import math
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from patsy import EvalEnvironment, PatsyError, Term
from patsy.desc import Evaluator, IntermediateExpr
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from .expressions import Expression, is_bare, resolve
from .tables import Table

Source = str | Expression  # a column's name, or code
SizeCheck = Callable[[int, str, int], None]


class Formula(NamedTuple):
    responses: list[Source]
    terms: list[tuple[Source, ...]]
    intercept: bool


def capture_environment(eval_env: int | EvalEnvironment) -> EvalEnvironment:
    """Capture the names that a formula may use; call this directly from the public function.

    Parameters
    ----------
    eval_env : int or patsy.EvalEnvironment
        0 for the names of the public function's caller, 1 for that caller's caller, and so on.
        -1 gives no names, as in statsmodels.
    """
    if not isinstance(eval_env, int | EvalEnvironment):
        raise ValueError(f"eval_env must be an integer or a patsy.EvalEnvironment, not {type(eval_env).__name__}.")
    return EvalEnvironment([]) if eval_env == -1 else EvalEnvironment.capture(eval_env, reference=2)


def variables_of(source: Source) -> tuple[str, ...]:
    return (source,) if isinstance(source, str) else source.variables


def parse(text: str, table: Table, env: EvalEnvironment, reserved: Collection[str], check_size: SizeCheck) -> Formula:
    """Parse a formula. Its `.` stands for the columns that are neither in the response nor `reserved`."""
    if not isinstance(text, str):
        raise ValueError(f"formula must be text such as 'y ~ x1 + x2', not a {type(text).__name__}.")
    try:
        tree = parse_formula(text)
        if len(tree.args) != 2:
            raise ValueError("The formula needs a response on the left of '~', as in 'y ~ x1 + x2'.")
        algebra = _Algebra(table, env, check_size)
        left = algebra.eval(tree.args[0]).terms
        if not left or any(len(term.factors) != 1 for term in left):
            raise ValueError("The left of '~' must list the responses, as in 'y ~ x' or 'y1 + y2 ~ x'.")
        responses = [term.factors[0] for term in left]
        taken = {name for source in responses for name in variables_of(source)} | set(reserved)
        algebra.dot = [name for name in table.names if name not in taken]
        right = algebra.eval(tree.args[1])
    except (PatsyError, ValueError) as error:
        message = f"Cannot read the formula: {error}\n" if isinstance(error, PatsyError) else f"{error} "
        raise ValueError((message + _quoting_advice(text, table)).strip()) from None
    for term in set(left) & set(right.terms):
        name = getattr(term.factors[0], "name", term.factors[0])
        raise ValueError(f"{name!r} is on both sides of the formula: a response cannot be its own input.")
    return Formula(responses, [term.factors for term in right.terms], not right.intercept_removed)


class _Algebra(Evaluator):
    """patsy's evaluation of a parse tree, with our own factors, `.`, and sums of any length."""

    def __init__(self, table: Table, env: EvalEnvironment, check_size: SizeCheck) -> None:
        super().__init__()
        self.table, self.namespace, self.check_size = table, env.namespace, check_size
        self.dot: list[str] = []
        self.sources: dict[str, Source] = {}
        self.add_op("PYTHON_EXPR", 0, _Algebra._leaf)
        self.add_op("EVALUATED", 0, lambda _, node: node.token)

    def eval(self, tree: ParseNode, require_evalexpr: bool = True) -> Any:
        spine = []
        while tree.type in ("+", "-", "**") and len(tree.args) == 2:  # patsy would recurse once for each term
            spine.append(tree)
            tree = tree.args[0]
        value = super().eval(tree, require_evalexpr)
        for node in reversed(spine):
            if node.type == "**" and node.args[1].type == "NUMBER" and node.args[1].token.extra.isdigit():
                n_terms = sum(len(term.factors) == 1 for term in value.terms)
                count = sum(math.comb(n_terms, k + 1) for k in range(min(int(node.args[1].token.extra), n_terms)))
                self.check_size(count, node.origin.relevant_code(), count)  # before patsy lists them all
            left = ParseNode("EVALUATED", value, [], node.args[0].origin)
            value = super().eval(ParseNode(node.type, node.token, [left, node.args[1]], node.origin))
        return value

    def _leaf(self, node: ParseNode) -> IntermediateExpr:
        code = node.token.extra
        if code != "." and code not in self.sources:
            self.sources[code] = resolve(code, self.table, self.namespace)
        sources = self.dot if code == "." else [self.sources[code]]
        return IntermediateExpr(False, None, False, [Term([source]) for source in sources])


def _quoting_advice(text: str, table: Table) -> str:
    unquoted = re.sub(r"""Q\(\s*("[^"]*"|'[^']*')\s*\)""", "", text)
    awkward = [
        name
        for name in table.names
        if name.strip() and not is_bare(name) and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted)
    ]
    if not awkward:
        return "Write C(x) for a categorical input." if "as.factor" in text else ""
    name = max(awkward, key=len)
    quoted = repr(name) if '"' in name or "\\" in name else f'"{name}"'
    return f"The column {name!r} is not a Python name, so write it as Q({quoted})."
