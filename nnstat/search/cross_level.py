"""Interactions that random effects would absorb, such as that of a treatment with time in a growth study.

Networks are grown with the random effects in their offset, so they see little of a product that those can imitate: that
of an input which is constant within groups with another such, or with one that has a random slope. Each of these
products gets a score test in the linear mixed model, with the groups as clusters. Those that pass join the additive
model, where they are estimated beside the random effects.
"""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from nnstat._util.arrays import ROUNDING, Flags, Floats, Integers
from nnstat._util.effort import LARGE_SAMPLE
from nnstat.data.rows import Rows
from nnstat.families import Family
from nnstat.predictor.layout import Component
from nnstat.predictor.random import RandomTerm
from nnstat.predictor.tensor import Affine, TensorProduct
from nnstat.search.additive import fit_linear
from nnstat.search.canonical import rounded
from nnstat.search.networks.refinement import descend
from nnstat.search.numerics import TINY
from nnstat.search.plan import Plan

_LEVEL = 0.05  # of all the tests together, by Bonferroni's rule
_MOST_WEIGHTS = 200

TermPair = tuple[int, int]  # two unmarked terms, by their groups in the scaling


def with_cross_level_products(family: Family, rows: Rows, plan: Plan, terms: list[RandomTerm]) -> Plan:
    """The plan, with the products that the data ask for among those that some random terms would absorb."""
    rows = rounded(family, rows.head(LARGE_SAMPLE), "float64")
    groups = plan.shape.scaling.groups[: plan.predictor.n_inputs]
    absorbed = [(term, pairs) for term in terms if (pairs := _absorbed_pairs(term, rows, groups))]
    if not absorbed:
        return plan
    linear = descend(fit_linear(family, rows, plan, plan.linear_predictor))[0]
    scores = linear.evaluation.evaluate(rows).score[0]
    pvalues: dict[TermPair, float] = {}
    for term, pairs in absorbed:
        for pair, pvalue in zip(pairs, _pvalues(term, pairs, rows, groups, scores)):
            pvalues[pair] = max(pvalue, pvalues.get(pair, 0))
    chosen = sorted((pair for pair in pvalues if pvalues[pair] * len(pvalues) < _LEVEL), key=pvalues.__getitem__)
    sizes = np.cumsum([np.bincount(groups)[list(pair)].prod() * len(scores) for pair in chosen])
    added = [_component(plan, groups, pair) for pair in sorted(chosen[: np.count_nonzero(sizes <= _MOST_WEIGHTS)])]
    predictor = replace(plan.shape.predictor, components=(*plan.shape.predictor.components, *added))
    params = np.zeros(predictor.n_params)
    return replace(plan, shape=replace(plan.shape, predictor=predictor).with_all(params, params))


def _absorbed_pairs(term: RandomTerm, rows: Rows, groups: Integers) -> list[TermPair]:
    """The pairs whose products the term's effects can imitate. The first of each is constant within its levels."""
    x = rows.x[1 : 1 + len(groups)]
    slopes = rows.x[np.union1d(0, term.inputs)]
    constant = _all_zero(x - _level_values(term, rows, x)[:, term.codes(rows.x)], groups)
    sloped = _all_zero(x - np.linalg.lstsq(slopes.T, x.T, rcond=None)[0].T @ slopes, groups) & ~constant
    between = np.flatnonzero(constant).tolist()
    return [*combinations(between, 2), *product(between, np.flatnonzero(sloped).tolist())]


def _level_values(term: RandomTerm, rows: Rows, x: Floats) -> Floats:
    """Some inputs (k, levels + 1) in one row of each level. The last stands for a missing level."""
    values = np.zeros((len(x), term.n_levels + 1))
    values[:, term.codes(rows.x)] = x
    return values


def _all_zero(residuals: Floats, groups: Integers) -> Flags:
    """For each term, whether its inputs' residuals are no more than rounding."""
    return np.bincount(groups, np.mean(residuals**2, axis=1)) < ROUNDING


def _pvalues(term: RandomTerm, pairs: list[TermPair], rows: Rows, groups: Integers, scores: Floats) -> Floats:
    """Each pair's sum of squared z-scores, (sum_j s_j)^2 / sum_j s_j^2 over the levels j, against chi-square."""
    x = rows.x[1 : 1 + len(groups)]
    between = _level_values(term, rows, x)
    by_level = sparse.eye_array(term.n_levels + 1, format="csr")[term.codes(rows.x)]
    totals = (x * scores[:, None]).reshape(-1, len(rows)) @ by_level
    totals = totals.reshape(len(scores), len(x), -1).swapaxes(1, 2)
    # The main effects are fitted, so only what the intercept's score leaves of a level's total is free to vary.
    own = (scores @ by_level)[:, :, None]
    totals -= own * np.sum(own * totals, axis=1, keepdims=True) / (np.sum(own**2, axis=1, keepdims=True) + TINY)
    squares = np.sum((between @ totals) ** 2 / (between**2 @ totals**2 + TINY), axis=0)
    members = 1.0 * (groups == np.arange(groups.max() + 1)[:, None])
    first, second = np.transpose(pairs)
    sizes = members.sum(axis=1)
    return chdtrc(len(scores) * sizes[first] * sizes[second], (members @ squares @ members.T)[first, second])


def _component(plan: Plan, groups: Integers, pair: TermPair) -> Component:
    shape = plan.shape
    rows = [1 + np.flatnonzero(groups == group) for group in sorted(pair)]
    names = [shape.columns[shape.scaling.first_columns[own[0] - 1]].partition("[")[0] for own in rows]
    first, second = map(Affine.of_rows, names, rows)
    return Component(TensorProduct.plain(first, second, ":".join(names)), prior="evidence")
