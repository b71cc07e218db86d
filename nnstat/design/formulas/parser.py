"""A formula's text as lists of terms, by patsy's parser and algebra."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise, product
from typing import Any, NamedTuple

from patsy import EvalEnvironment, Origin, PatsyError, Term
from patsy.desc import Evaluator, IntermediateExpr
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula
from patsy.tokens import python_tokenize

from nnstat.design.formulas.expressions import Expression, is_bare, resolve
from nnstat.design.frames.containers import DataTable
from nnstat.terms import KINDS, MARKS, Kind, Random, Unmarked

Source = str | Expression  # a column's name, or code
SizeCheck = Callable[[int, str, int], None]


class Product(NamedTuple):
    """A term as it was written."""

    sources: tuple[Source, ...]
    kind: Kind
    automatic: bool = False  # a long factor that was made a random term

    @property
    def name(self) -> str:
        return ":".join(source if isinstance(source, str) else source.name for source in self.sources)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for source in self.sources for name in variables_of(source)))


class Formula(NamedTuple):
    responses: list[Source]
    terms: list[Product]
    intercept: bool

    @property
    def inputs(self) -> list[Source]:
        return list(dict.fromkeys(source for term in self.terms for source in term.sources))

    def substitute(self, changes: Mapping[Source, Source]) -> "Formula":
        """The formula with some of its sources replaced."""
        terms = [term._replace(sources=tuple(changes.get(s, s) for s in term.sources)) for term in self.terms]
        return Formula([changes.get(source, source) for source in self.responses], terms, self.intercept)


class _Marked(NamedTuple):
    """A factor in patsy's algebra."""

    source: Source
    kind: Kind = Unmarked()

    @property
    def is_marked(self) -> bool:
        return self.kind != Unmarked()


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


def is_direct(source: Source) -> bool:
    """Whether a source is a column, perhaps inside C()."""
    return isinstance(source, str) or source.only_marks_categorical


def parse(
    text: str, table: DataTable, env: EvalEnvironment, reserved: Collection[str], check_size: SizeCheck
) -> Formula:
    """Parse a formula. Its `.` stands for the columns that are not in the response, marked, in C(), or `reserved`."""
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
        if any(term.factors[0].is_marked for term in left):
            *others, last = (f"{mark}()" for mark in MARKS)
            raise ValueError(f"{', '.join(others)} and {last} mark inputs, so they belong on the right of '~'.")
        responses = [term.factors[0].source for term in left]
        taken = {name for source in responses for name in variables_of(source)} | set(reserved)
        taken.update(algebra.marked_variables(tree.args[1]), algebra.categorical_variables(tree.args[1]))
        algebra.dot = [name for name in table.names if name not in taken]
        right = algebra.eval(tree.args[1])
    except (PatsyError, ValueError) as error:
        message = f"Cannot read the formula: {error}\n" if isinstance(error, PatsyError) else f"{error} "
        raise ValueError((message + _quoting_advice(text, table)).strip()) from None
    terms = [_product(term) for term in right.terms]
    for term in terms:
        own = term.sources if len(term.sources) == 1 or term.kind.margins else ()
        for source in set(own).intersection(responses):
            name = term._replace(sources=(source,)).name
            raise ValueError(f"{name!r} is on both sides of the formula: a response cannot be its own input.")
    return Formula(responses, terms, not right.intercept_removed)


def _product(term: Term) -> Product:
    kinds = list(dict.fromkeys(factor.kind for factor in term.factors))
    whole = Product(tuple(dict.fromkeys(factor.source for factor in term.factors)), kinds[0])
    if len(kinds) == 1:
        return whole
    if any(kind.is_random for kind in kinds):
        raise ValueError(f"{whole.name} would be a random slope. Write that as random(x | groups).")
    raise ValueError(
        f"The factors of {whole.name} are not marked alike. Mark the whole term, as in linear({whole.name}), "
        "or none of it."
    )


class _Algebra(Evaluator):
    """patsy's evaluation of a parse tree, with our own factors, `.`, and sums of any length."""

    def __init__(self, table: DataTable, env: EvalEnvironment, check_size: SizeCheck) -> None:
        super().__init__()
        self.table = table
        self.env = env
        self.check_size = check_size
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
            if node.type == "-":  # so that `linear(.) - x` removes x
                removed = set(self.eval(node.args[1]).terms)
                value.terms = tuple(term for term in value.terms if _with_kind(term, Unmarked()) not in removed)
        return value

    def marked_variables(self, tree: ParseNode) -> Iterator[str]:
        """The variables to which a mark gives a term of their own."""
        for node in _nodes(tree):
            if node.type == "PYTHON_EXPR" and self._split_mark(node.token.extra):
                for term in map(_product, self._leaf(node).terms):
                    is_alone = len(term.sources) == 1 and not term.kind.is_random
                    if is_alone or term.kind.groups_rows or term.kind.margins:
                        yield from term.variables

    def categorical_variables(self, tree: ParseNode) -> Iterator[str]:
        """The variables that C() adds as terms of their own. Beside those, the plain columns would be collinear."""
        for node in _summands(tree):
            if node.type == "PYTHON_EXPR" and node.token.extra.startswith("C("):
                source = self._leaf(node).terms[0].factors[0].source
                if isinstance(source, Expression) and source.only_marks_categorical:
                    yield from source.variables

    def _leaf(self, node: ParseNode) -> IntermediateExpr:
        code = node.token.extra
        if parts := self._split_mark(code):
            return self._marked(code, *parts)
        if code != "." and code not in self.sources:
            _refuse_bar(code)
            self.sources[code] = resolve(code, self.table, self.env.namespace)
        sources = self.dot if code == "." else [self.sources[code]]
        return IntermediateExpr(False, None, False, [Term([_Marked(source)]) for source in sources])

    def _split_mark(self, code: str) -> tuple[str, list[str]] | None:
        """The mark and the arguments of code that calls a mark."""
        mark = code.partition("(")[0]
        if mark not in MARKS or mark == code or callable(self.env.namespace.get(mark)):
            return None
        depth = 0
        cuts = [len(mark)]
        for _, token, origin in python_tokenize(code):
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if token == "," and depth == 1:
                cuts.append(origin.start)
            if token == ")" and not depth and origin.end < len(code):
                return None
        return mark, [code[start + 1 : end].strip() for start, end in pairwise([*cuts, len(code) - 1])]

    def _marked(self, code: str, mark: str, arguments: list[str]) -> IntermediateExpr:
        chosen, factors, settings = _read_call(code, mark, arguments)
        try:
            named = self.env.eval(f"(lambda **named: named)({', '.join(settings)})")
        except Exception as error:
            raise ValueError(f"Cannot evaluate the settings in {code}: {error}.") from error
        kind = chosen.read(named, code)
        if isinstance(kind, Random) and kind != Random():
            raise ValueError(f"{code}: in a formula write random(x | g), random(0 + x | g) or random(x || g).")
        if isinstance(kind, Random) and (bars := _bars(factors[0])):
            return self._with_slopes(code, factors[0][: bars[0].start], factors[0][bars[-1].end :], bars)
        combinations = product(*(self._inner_terms(inner, code) for inner in factors))
        terms = [Term([factor for term in each for factor in term.factors]) for each in combinations]
        return IntermediateExpr(False, None, False, [_with_kind(term, kind) for term in terms])

    def _inner_terms(self, inner: str, code: str) -> tuple[Term, ...]:
        tree = parse_formula(inner)
        if len(tree.args) != 1:
            raise ValueError(f"{code} cannot hold a '~'.")
        self._refuse_arithmetic(tree.args[0], code)
        terms = self.eval(tree.args[0]).terms
        if any(factor.is_marked for term in terms for factor in term.factors):
            raise ValueError(f"{code} has one mark inside another: choose one.")
        return terms

    def _with_slopes(self, code: str, effects: str, groups: str, bars: list[Origin]) -> IntermediateExpr:
        """lme4's ``effects | groups``, or with two bars uncorrelated effects."""
        if not (effects.strip() and groups.strip()) or bars[-1].end - bars[0].start > len("| |"):
            raise ValueError(f"{code} needs effects on the left of one bar, and groups on its right: random(x | g).")
        varying = self.eval(parse_formula(effects).args[-1])
        if "~" in effects or any(factor.is_marked for term in varying.terms for factor in term.factors):
            raise ValueError(f"{code} has a mark or a '~' among its slopes. Give plain terms, as in x + I(x**2).")
        names = [_product(term).name for term in varying.terms]
        settings = {
            "slopes": names,
            "intercept": not varying.intercept_removed,
            "correlated": len(bars) == 1 or not names,
        }
        kind = Random.read(settings, code)
        terms = []
        for grouping in self._inner_terms(groups, code):
            slope = kind.slope(_product(grouping).name)
            terms += [_with_kind(grouping, kind), *(_with_kind(term, slope) for term in varying.terms)]
        return IntermediateExpr(False, None, False, terms)

    @staticmethod
    def _refuse_arithmetic(tree: ParseNode, code: str) -> None:
        """A mark holds terms, so `x ** 2` and `x - z` in it would be just x."""
        nodes = list(_nodes(tree))
        has_dot = any(node.type == "PYTHON_EXPR" and node.token.extra == "." for node in nodes)
        powers = [node for node in nodes if node.type == "**"]
        exponents = [node.args[1] for node in powers]
        has_number = any(node.type in ("ZERO", "ONE", "NUMBER") and node not in exponents for node in nodes)
        is_idle = any(node.type == "-" for node in nodes) or any(not node.args[0].args for node in powers)
        if has_number or (is_idle and not has_dot):
            mark = code.partition("(")[0]
            inner = tree.origin.relevant_code()
            raise ValueError(f"{code} holds terms, as a formula does. For arithmetic write {mark}(I({inner})).")


def _read_call(code: str, mark: str, arguments: list[str]) -> tuple[type[Kind], list[str], list[str]]:
    """The kind of term that a mark's arguments ask for, those of them that are factors, and the settings."""
    kinds = {kind.arguments: kind for kind in KINDS.values() if kind.mark == mark}
    keywords = []
    factors = arguments[:1]
    settings = []
    for argument in filter(None, arguments[1:]):
        match = re.match(r"(\w+)\s*=(?!=)", argument)
        keyword = match[1] if match else ""
        if argument.startswith("**") or match and not any(keyword in own for own in kinds):
            settings.append(argument)
        else:
            keywords.append(keyword)
            factors.append(argument[match.end() if match else 0 :].strip())
    if tuple(keywords) not in kinds or not all(factors):
        calls = [f"{mark}({', '.join(['a', *(f'{word}=b' if word else 'b' for word in own)])})" for own in kinds]
        advice = f"For two terms, write {mark}(a) + {mark}(b)."
        if any(kind.stratifies for kind in kinds.values()):
            advice = "For the combinations of several columns, make them one column of the data."
        raise ValueError(f"{code} is not of the form {' or '.join(calls)}, with named settings after. {advice}")
    return kinds[tuple(keywords)], factors, settings


def _bars(code: str) -> list[Origin]:
    """Where code has bars that are outside all brackets."""
    depth = 0
    found = []
    for _, token, origin in python_tokenize(code):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "|" and not depth:
            found.append(origin)
    return found


def _refuse_bar(code: str) -> None:
    """In R's packages a bar sets off groups, instruments or fixed effects. Python would take it for a bitwise or."""
    if bars := _bars(code):
        after = code[bars[0].end :].strip("| ")
        raise ValueError(
            f"The formula has a bar, in '{code}'. Write a random intercept as random({after}), a random slope as "
            f"random(x | {after}), fixed effects as linear(C({after})), and a logical or inside I(). There are no "
            "instruments."
        )


def _nodes(tree: ParseNode) -> Iterator[ParseNode]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        waiting += node.args
        yield node


def _summands(tree: ParseNode) -> Iterator[ParseNode]:
    while tree.type in ("+", "-") and len(tree.args) == 2:
        if tree.type == "+":
            yield tree.args[1]
        tree = tree.args[0]
    yield tree


def _with_kind(term: Term, kind: Kind) -> Term:
    return Term([_Marked(factor.source, kind) for factor in term.factors])


def _quoting_advice(text: str, table: DataTable) -> str:
    unquoted = re.sub(r"""Q\(\s*("[^"]*"|'[^']*')\s*\)""", "", text)
    awkward = [
        name
        for name in table.names
        if name.strip() and not is_bare(name) and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted)
    ]
    if not awkward and re.search(r"\)\s*\^", text):
        return "Write (a + b)**2 for the terms and their products, and I(x**2) for a square."
    if not awkward:
        return "Write C(x) for a categorical input." if "as.factor" in text else ""
    name = max(awkward, key=len)
    quoted = repr(name) if '"' in name or "\\" in name else f'"{name}"'
    return f"The column {name!r} is not a Python name, so write it as Q({quoted})."
