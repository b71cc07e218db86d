"""Terms as columns of the design matrix: patsy's order, coding and names, assembled a column at a time."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from nnstat._util.arrays import Floats
from nnstat.design.formulas.factors import Learnt
from nnstat.design.formulas.parser import SizeCheck
from nnstat.design.frames.containers import some
from nnstat.terms.kind import Kind, Margin
from nnstat.terms.term import Term


class CodedFactor(NamedTuple):
    """One factor's share in a block of columns, which holds every product of its parts' columns."""

    factor: int
    width: int
    # None for numbers; a contrast matrix; or, to spare a square matrix, the level that each dummy column marks.
    coding: Floats | None


ColumnBlock = tuple[CodedFactor, ...]
_Plan = list[tuple[tuple[int, ...], list[dict[int, bool]]]]  # each term, and by block whether its factors are full


def lay_out(
    terms: Mapping[tuple[int, ...], Kind], learnt: Sequence[Learnt], intercept: bool, check_size: SizeCheck
) -> tuple[tuple[str, ...], tuple[Term, ...], tuple[ColumnBlock, ...]]:
    """The column names, terms and blocks of a design; `terms` are tuples of positions in `learnt`, with their kinds."""
    plan = _plan(list(terms), {k for k, item in enumerate(learnt) if item.is_numeric}, intercept)
    names = _unique(":".join(learnt[k].factor.name for k in term) for term, _ in plan)
    widths = [sum(math.prod(_width(learnt[k], full) for k, full in b.items()) for b in blocks) for _, blocks in plan]
    widest = max(zip(names, widths), key=lambda pair: pair[1], default=("", 0))
    check_size(sum(widths), *widest)
    columns: list[str] = []
    described = []
    blocks = []
    for name, (term, codings) in zip(names, plan):
        start = len(columns)
        for coding in codings:
            coded = [_code(k, learnt[k], full) for k, full in coding.items()]
            blocks.append(tuple(part for part, _ in coded))
            columns += map(":".join, _products([labels for _, labels in coded]))
        factors = [learnt[k].factor for k in term]
        variables = tuple(dict.fromkeys(variable for factor in factors for variable in factor.variables))
        spans_constant = any(all(coding.values()) for coding in codings)
        categorical = not spans_constant and not any(learnt[k].is_numeric for k in term)
        role = factors[0].role
        entry = Term(
            name,
            tuple(range(start, len(columns))),
            variables,
            categorical,
            terms[term],
            levels=factors[0].levels if role == "groups" else None,
            automatic=learnt[term[0]].automatic,
            indicator=role == "indicator",
        )
        described.append(entry)
    alone = [(learnt[term[0]], term[0], entry) for (term, _), entry in zip(plan, described) if len(term) == 1]
    block_of = {block[0].factor: block for block in blocks if len(block) == 1}
    for place, (term, _) in enumerate(plan):
        margins = [_margin(learnt[k], kind, alone, block_of) for k, kind in zip(term, terms[term].margins)]
        described[place] = replace(described[place], margins=tuple(margins))
    return _unique(columns), tuple(described), tuple(blocks)


def _margin(
    wanted: Learnt, kind: Kind, alone: Sequence[tuple[Learnt, int, Term]], block_of: Mapping[int, ColumnBlock]
) -> Margin:
    """The term that a factor has by itself, among the terms of one factor, each with that factor and its position."""
    item, position, term = next(
        (item, position, term)
        for item, position, term in alone
        if (item.factor.variables, item.factor.expression) == (wanted.factor.variables, wanted.factor.expression)
        and term.kind.label == kind.label
        and not term.indicator
    )
    if kind.is_nonlinear:
        return Margin(term.name, term.columns)
    if item.is_numeric:
        ends = float(item.values.min()), float(item.values.max())
        return Margin(term.name, term.columns, tuple(f"{end:g}" for end in ends), tuple((end,) for end in ends))
    levels = item.factor.levels or ()
    block = (block_of[position][0]._replace(factor=0),)
    coding = assemble([block], [np.arange(len(levels))], (len(levels), len(term.columns)))
    if np.linalg.matrix_rank(coding - coding[0]) < len(levels) - 1:
        raise ValueError(f"The contrast in {term.name} does not tell all its levels apart, so they can have no curves.")
    return Margin(term.name, term.columns, levels, tuple(map(tuple, coding.tolist())))


def assemble(blocks: Sequence[ColumnBlock], values: Sequence[Floats], shape: tuple[int, int]) -> Floats:
    """The design matrix, column-major, from each factor's values. An unknown level gives NaN."""
    matrix = np.empty(shape, order="F")
    end = 0
    with np.errstate(all="ignore"):
        for block in blocks:
            start = end
            for picks in _products([range(part.width) for part in block]):
                pieces = (_piece(part, values[part.factor], j) for part, j in zip(block, picks))
                matrix[:, end] = next(pieces)
                for piece in pieces:
                    matrix[:, end] *= piece
                end += 1
            for part in block:
                if part.coding is not None and values[part.factor].min() < 0:
                    matrix[values[part.factor] < 0, start:end] = np.nan
    return matrix


def reference_level(item: Learnt) -> int:
    """The position of a categorical factor's reference among its levels."""
    levels = item.factor.levels or ()
    reference = getattr(item.contrast, "reference", None)
    if reference is None or not isinstance(item.contrast, patsy.Treatment):
        return 0
    if reference in levels:
        return levels.index(reference)
    if isinstance(reference, int) and -len(levels) <= reference < len(levels):
        return reference % len(levels)
    raise ValueError(f"The reference {reference!r} in {item.factor.name} is not among its levels: {some(levels, 12)}.")


def uses_dummies(item: Learnt) -> bool:
    return item.contrast is None or item.contrast is patsy.Treatment or type(item.contrast) is patsy.Treatment


def _plan(terms: Sequence[tuple[int, ...]], numeric: set[int], intercept: bool) -> _Plan:
    """Terms with the same numeric factors stand together, and are coded so as not to repeat each other's span."""
    groups: dict[frozenset[int], list[tuple[int, ...]]] = {frozenset(): [()] if intercept else []}
    for term in terms:
        groups.setdefault(frozenset(numeric.intersection(term)), []).append(term)
    plan = []
    for group in groups.values():
        spanned: set[Any] = set()
        for term in sorted(group, key=len):
            codings = pick_contrasts_for_term(patsy.Term(term), numeric, spanned)
            plan.append((term, [{k: c.get(k, True) for k in term if k in c or k in numeric} for c in codings]))
    return plan[1:] if intercept else plan


def _width(item: Learnt, full: bool) -> int:
    if item.is_numeric:
        return item.values.shape[1]
    given: Any = np.shape(getattr(item.contrast, "matrix", item.contrast)) if item.contrast is not None else ()
    return given[-1] if len(given) == 2 else max(len(item.factor.levels or ()) - (not full), 1)


def _code(position: int, item: Learnt, full: bool) -> tuple[CodedFactor, list[str]]:
    name = item.factor.name
    levels = item.factor.levels or ()
    coding: Any
    if item.is_numeric:
        coding = None
        width = item.values.shape[1]
        suffixes = [""] if width == 1 else [f"[{j}]" for j in range(width)]
    elif len(levels) == 1:  # a constant column, rather than none, so that the model can say that it is ignored
        coding = np.full((1, 1), float(full))
        suffixes = [f"[{levels[0]}]"]
    elif uses_dummies(item):
        coding = np.arange(len(levels)) if full else np.delete(np.arange(len(levels)), reference_level(item))
        suffixes = [f"[{'' if full else 'T.'}{levels[k]}]" for k in coding]
    else:
        try:
            contrast = code_contrast_matrix(full, list(levels), item.contrast)
        except (patsy.PatsyError, AttributeError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"Cannot use the contrast in {name}: {error}") from error
        coding = np.array(contrast.matrix, dtype=float)
        suffixes = contrast.column_suffixes
        if len(coding) != len(levels):
            raise ValueError(f"The contrast in {name} has {len(coding)} rows for the levels {some(levels, 12)}.")
    return CodedFactor(position, len(suffixes), coding), [name + suffix for suffix in suffixes]


def _piece(part: CodedFactor, values: Floats, j: int) -> Floats:
    if part.coding is None:
        return values[:, j]
    return values == int(part.coding[j]) if part.coding.ndim == 1 else part.coding[:, j].take(values)


def _products(choices: list[Any]) -> Iterable[tuple[Any, ...]]:
    """Every combination, the first choice changing fastest."""
    return (picks[::-1] for picks in itertools.product(*reversed(choices)))


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    seen = {"Intercept": None}
    for name in names:
        options = itertools.chain([name], (f"{name}.{k}" for k in itertools.count(1)))
        seen[next(option for option in options if option not in seen)] = None
    return tuple(seen)[1:]
