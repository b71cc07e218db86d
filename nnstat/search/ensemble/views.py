"""What each member of the average reads, and how much of the additive model it leaves to that model.

Networks that see the inputs differently make different errors, which is why their average beats each of them.

========  ==============================================  =========================
View      Reads                                           Beside
========  ==============================================  =========================
residual  the inputs, tamed if long-tailed; their curves  the whole additive model
raw       the inputs                                      the trends of long tails
curved    the tamed inputs and their curves               the trends of long tails
tamed     the tamed inputs                                the trends of long tails
========  ==============================================  =========================

A factor with many levels enters by its fitted effect. Marked terms are always left to the additive model, and so are
the fixed effects of clusters: a network that read them would fit each cluster's path, which was declared to be noise.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nnstat._util.arrays import Flags, Floats, Integers, is_nested, orientation
from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.predictor.curve_basis import spaced_units
from nnstat.predictor.features import Columns, Curves, Features, Mixtures, Stacked
from nnstat.search import tails
from nnstat.search.additive import AdditiveTerms, numbers
from nnstat.search.candidate import Candidate
from nnstat.search.numerics import RIDGE, TINY
from nnstat.search.parts import taken_apart
from nnstat.search.plan import Plan
from nnstat.search.recipe import View

_TAMING = (8, 1.2, 0.15)  # the units, steepness and evenness of `spaced_units`
_FARTHEST_SHARE = 0.02  # normal scores level off here
_MOST_TAMED = 60  # each costs several units for every row, so among more inputs those with the longest tails are tamed


class Views:
    """The members' inputs, given the additive model. The unmarked inputs are the first rows of x."""

    def __init__(self, additive: Candidate) -> None:
        self._plan = additive.plan
        self._total = taken_apart(additive)
        self._terms = AdditiveTerms.of(additive)
        sample = additive.evaluation.objective.rows.head(MEDIUM_SAMPLE).astype("float64")
        self._x = sample.x
        self._weights = sample.weights / sample.weights.sum()
        self._groups = self._plan.predictor.components[0].features.groups
        self._is_fixed = self._fixed_effects(None if self._plan.lags else sample.clusters)
        rows = np.array(numbers(self._x, self._plan), int)
        kurtosis = tails.kurtosis(sample, rows)
        self._is_number = self._flags(rows[np.argsort(-kurtosis, kind="stable")[:_MOST_TAMED]])
        self._is_long = self._is_number & self._flags(rows[kurtosis > self._plan.recipe.long_tail])

    def features(self, view: View, read: Integers | None = None) -> Features:
        """The inputs of a member's first layer: from every term, or from those of some rows of x."""
        is_read = np.isin(self._groups, self._groups if read is None else self._groups[read - 1]) & ~self._is_fixed
        is_tamed = is_read & (self._is_long if view == "residual" else self._is_number) & (view != "raw")
        is_wide = is_read & wide_factors(self._plan) & (view != "raw")
        has_curve = is_read & self._flags(self._terms.curved_rows) & (view in ("residual", "curved"))
        kinds = (
            (self._columns, is_read & ~is_tamed & ~is_wide),
            (self._tamed, is_tamed),
            (self._factor_effects, is_wide),
            (self._fitted_curves, has_curve),
        )
        parts = [make(which) for make, which in kinds if which.any()]
        return Stacked(tuple(parts)) if len(parts) > 1 else parts[0]

    def held(self, view: View) -> Floats:
        """The additive model's parameters, with zero for those whose work the member takes over.

        Units level off beyond the data, so the trend of a long-tailed input is always left to its linear term.
        """
        total = self._total
        if view == "residual":
            return total.params
        linear, marked, curves = self._terms
        trends = linear._replace(layers=[np.where(self._is_fixed[:, None], linear.layers[0], self._trends)])
        parts = AdditiveTerms(trends, marked, curves._replace(layers=[0 * curves.layers[0]])).parts
        return total._replace(bias=0 * total.bias, parts=parts).params

    @cached_property
    def _trends(self) -> Floats:
        """The linear weights of the long-tailed inputs, held to their slopes in the plane nearest the additive model.

        Among collinear inputs a linear weight may be huge and cancelled by curves, which no member could make up for.
        """
        linear, _, curved = self._terms
        if not self._is_long.any():
            return 0 * linear.layers[0]
        inputs = self._x[1 : 1 + len(self._is_long)]
        bends = curved.component.features.values(self._x)
        weighted = inputs * self._weights
        moments = weighted @ inputs.T
        fitted = moments @ linear.layers[0] + weighted @ (bends.T @ curved.layers[0])
        most = np.abs(np.linalg.solve(moments + RIDGE * np.eye(len(inputs)), fitted)) * self._is_long[:, None]
        return np.clip(linear.layers[0], -most, most)

    def _fixed_effects(self, clusters: Integers | None) -> Flags:
        """The inputs of the wide factors whose levels each lie within one cluster, unless there are no others."""
        is_fixed = np.zeros(len(self._groups), bool)
        if clusters is None:
            return is_fixed
        for group in np.unique(self._groups[wide_factors(self._plan)]):
            is_own = self._groups == group
            levels = np.unique(self._x[1 + np.flatnonzero(is_own)], axis=1, return_inverse=True)[1]
            is_fixed[is_own] = is_nested(levels.ravel(), clusters)
        return is_fixed & ~is_fixed.all()

    def _flags(self, rows: Integers) -> Flags:
        return np.isin(1 + np.arange(len(self._groups)), rows)

    def _columns(self, which: Flags) -> Features:
        places = np.flatnonzero(which)
        columns = np.unique(self._plan.shape.scaling.matrix[places].indices)
        return Columns(1 + places, pd.factorize(self._groups[which])[0], tuple(columns.tolist()))

    def _tamed(self, which: Flags) -> Features:
        """Roughly, normal scores: a smooth distribution function is a sum of logistic curves."""
        rows = (1 + np.flatnonzero(which)).tolist()
        spaced = [self._taming[row] for row in rows]
        units = Curves.of([(row, slopes, centres, np.inf) for row, (slopes, centres, _) in zip(rows, spaced)])
        steps = [np.diff(ndtri(np.clip(below, _FARTHEST_SHARE, 1 - _FARTHEST_SHARE))) + RIDGE for *_, below in spaced]
        return self._sums(replace(units, suffix="t"), np.concatenate(steps)[:, None], units.rows, "tamed")

    @cached_property
    def _taming(self) -> dict[int, tuple[Floats, Floats, Floats]]:
        rows = (1 + np.flatnonzero(self._is_number)).tolist()
        return {row: spaced_units(self._x[row], self._weights, *_TAMING) for row in rows}

    def _factor_effects(self, which: Flags) -> Features:
        columns = self._columns(which)
        owners = columns.rows[np.unique(columns.groups, return_index=True)[1]][columns.groups]
        return self._sums(columns, self._terms.linear.layers[0][which], owners, "effect")

    def _fitted_curves(self, which: Flags) -> Features:
        linear, _, curved = self._terms
        curves = curved.component.features
        assert isinstance(curves, Curves)
        own = which[curves.rows - 1]
        inner = Stacked((self._columns(which), curves.blocks(np.bincount(curves.groups, own) > 0)))
        return self._sums(inner, np.vstack([linear.layers[0][which], curved.layers[0][own]]), inner.rows, "curve")

    def _sums(self, inner: Features, weights: Floats, owners: Integers, suffix: str) -> Mixtures:
        """For each owner, a row of x, the standardised sum of its features by their weights (features, outputs)."""
        rows = np.unique(owners)
        matrix = np.array([_leading(weights * (owners == row)[:, None]) for row in rows])
        values = matrix @ inner.values(self._x)
        means = values @ self._weights
        sds = np.sqrt((values - means[:, None]) ** 2 @ self._weights) + TINY
        matrix = np.column_stack([-means, matrix]) / sds[:, None]
        return Mixtures(inner, matrix, np.arange(len(rows)), rows, suffix)


def wide_factors(plan: Plan) -> Flags:
    """Which of the unmarked inputs belong to a factor with many levels."""
    groups = plan.predictor.components[0].features.groups
    return (np.bincount(groups)[groups] + 1 >= plan.recipe.many_levels) & plan.shape.scaling.factors[: len(groups)]


def _leading(weights: Floats) -> Floats:
    """The mixture of the outputs' weights (features, outputs) that is largest."""
    direction = np.linalg.eigh(weights.T @ weights)[1][:, -1]
    return weights @ direction * orientation(*direction)
