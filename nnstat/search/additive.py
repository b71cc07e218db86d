"""A generalised additive model: linear terms, the marked ones, and a curve for each number that shows one.

A curve is a ridge regression on a gentle and a steep block of fixed logistic units. Each block has its own decay, and
stays only if it raises the evidence. Declared clusters get a random intercept while the decays are estimated, so that
a shared error neither passes for a curve nor hides one. The weights are then solved without it, as a sandwich assumes.
What dependence is left raises the noise that each block must stand out from: see `nnstat.search.dependence`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.effort import MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.data.rows import Rows
from nnstat.families import Family
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING, START_DAMPING
from nnstat.fitting.start import null_evaluation, on_more_rows
from nnstat.predictor.curve_basis import curve_basis
from nnstat.predictor.features import Curves
from nnstat.predictor.layout import FIRST_INPUT, Component, Predictor
from nnstat.predictor.random import RandomTerm
from nnstat.search import tails
from nnstat.search.candidate import ROUND_STEPS, Candidate
from nnstat.search.canonical import rounded
from nnstat.search.criteria import are_clearly_curved, is_clearly_better
from nnstat.search.dependence import with_dependence
from nnstat.search.mixed import without_random_effects
from nnstat.search.networks.refinement import descend
from nnstat.search.numerics import RIDGE, TINY
from nnstat.search.parts import Part, put_together, taken_apart
from nnstat.search.plan import Plan
from nnstat.search.smoothing import at_fixed_smoothing, newton_step, update_smoothing

_MOST_WEIGHTS = 560
_ROWS_PER_UNIT = 10  # a unit that is steep over fewer would make an average slope of their noise
_LATE_SCORE = 3.0  # with which a block that a sample did not need gets a second chance
_AIC_CHARGE = 2  # for a block's decay, which was chosen to raise its evidence
_START_PRECISION = 100.0
_MOST_ROUNDS = 10
_EDF_TOLERANCE = 0.1


class AdditiveTerms(NamedTuple):
    """The parts of an additive model, in the order of its components."""

    linear: Part
    marked: list[Part]
    curves: Part

    @classmethod
    def of(cls, additive: Candidate) -> "AdditiveTerms":
        """Those of a model from `fit_additive`."""
        linear, *marked, curves = taken_apart(additive).parts
        return cls(linear, marked, curves)

    @property
    def parts(self) -> list[Part]:
        """The inverse of `of`."""
        return [self.linear, *self.marked, self.curves]

    @property
    def curved_rows(self) -> Integers:
        """The rows of x that have a curve."""
        return np.unique(self.curves.component.features.rows)

    @property
    def levels_off(self) -> bool:
        """Whether units stand in for the linear terms of long-tailed inputs. See `nnstat.search.tails`."""
        curves = self.curves.component.features
        return isinstance(curves, Curves) and bool(curves.is_trend.any())


def fit_linear(family: Family, rows: Rows, plan: Plan, predictor: Predictor) -> Candidate:
    """A predictor without hidden units, near its minimum under estimated decays."""
    start = null_evaluation(Objective(family, rows), predictor)
    candidate = replace(Candidate.first(plan, start), damping=LINEAR_DAMPING).optimise(ROUND_STEPS)
    if candidate.evaluation is start:  # every step overshot, and estimates made at the start would run wild
        candidate = newton_step(candidate).optimise(ROUND_STEPS)
    return newton_step(update_smoothing(candidate))


def fit_additive(family: Family, rows: Rows, plan: Plan) -> list[Candidate]:
    """The additive model, without curves unless together they are clear; then any with curves that are only likely."""
    rows = rounded(family, rows, "float64")
    has_effects = bool(plan.linear_predictor.random)
    sample = rows if has_effects else rows[:MEDIUM_SAMPLE]  # a sample would leave the levels with too few rows
    predictor = plan.linear_predictor
    modelled = rows
    if has_intercepts := _takes_intercepts(rows, plan):
        assert rows.clusters is not None
        predictor = replace(predictor, random=(RandomTerm(len(rows.x), int(rows.clusters.max()) + 1),))
        modelled = replace(rows, x=np.vstack([rows.x, rows.clusters]))
    candidate, units = _trends(family, modelled[: len(sample)], plan, predictor)
    x = sample.x if units is None else tails.within_reach(sample.x, units)
    basis = replace(curve_basis(x, sample.weights, numbers(x, plan), most=rows.nobs / _ROWS_PER_UNIT), suffix="c")
    selection = _Selection(basis, descend(candidate)[0] if has_effects else candidate)
    if len(sample) > SMALL_SAMPLE:
        selection.move(modelled[: len(sample)])
    selection.admit(-np.inf)
    evidence = selection.select()
    if len(sample) < len(rows):
        selection.move(modelled)
        selection.admit(_LATE_SCORE)
        evidence = selection.select()
    likely = []
    if not are_clearly_curved(evidence, selection.candidate, selection.linear):
        likely = [selection.candidate] if evidence > 0 else []
        selection.drop_all()
    return [_settled(each, units, rows if has_intercepts else None) for each in (selection.candidate, *likely)]


def _settled(found: Candidate, units: Curves | None, plain_rows: Rows | None) -> Candidate:
    """A model with any levelling units among its curves, and moved to any rows that lack the clusters' intercepts."""
    if units is not None:
        found = with_dependence(put_together(found, tails.unfolded(taken_apart(found))))
    if plain_rows is not None:
        found = without_random_effects(found, plain_rows)
        for _ in range(ROUND_STEPS):
            found = at_fixed_smoothing(found)
    return at_fixed_smoothing(found)


def _trends(family: Family, sample: Rows, plan: Plan, predictor: Predictor) -> tuple[Candidate, Curves | None]:
    """The linear model; or if that is clearly better, the one whose trends level off, with its units."""
    linear = fit_linear(family, sample, plan, predictor)
    if family.is_continuous or predictor.random:
        return linear, None
    rows = np.array(numbers(sample.x, plan), int)
    units = tails.levelling_units(sample, rows[tails.kurtosis(sample, rows) > plan.recipe.long_tail])
    if not len(units):
        return linear, None
    rival = fit_linear(family, sample, plan, tails.levelled(predictor, units, sample))
    is_better = is_clearly_better(rival.update_hyperparameters(), linear.update_hyperparameters())
    return (rival, units) if is_better else (linear, None)


def numbers(x: Floats, plan: Plan) -> list[int]:
    """The rows of x that are unmarked design columns with more than two values, and no part of a spline."""
    rows = 1 + np.flatnonzero(~plan.shape.scaling.factors[: plan.predictor.n_inputs])
    rows = np.setdiff1d(rows, plan.splines)
    return [row for row in rows.tolist() if ((x[row] > x[row].min()) & (x[row] < x[row].max())).any()]


def _takes_intercepts(rows: Rows, plan: Plan) -> bool:
    if rows.clusters is None or plan.lags or plan.shape.predictor.random:
        return False
    return bool(3 * (rows.clusters.max() + 1) <= 2 * rows.nobs)  # clusters of one cannot be told from the noise


class _Selection:
    """A candidate, which blocks of a basis its last component holds, and the `linear` model that it began as."""

    def __init__(self, basis: Curves, candidate: Candidate) -> None:
        self._basis = basis
        self.linear = candidate
        self._kept = np.zeros(basis.groups.max(initial=-1) + 1, bool)
        self._rows = basis.rows[np.unique(basis.groups, return_index=True)[1]]
        self.candidate = _without_curves(basis, candidate)

    def move(self, rows: Rows) -> None:
        """Go on with other rows, in single precision if the noise allows."""
        single = self.candidate.allows_single
        objective = Objective(self.candidate.evaluation.objective.family, rows.astype("float32") if single else rows)
        self.candidate, self.linear = (
            replace(each, evaluation=on_more_rows(each.evaluation, objective), factor=None)
            for each in (self.candidate, self.linear)
        )
        self.candidate = newton_step(self.candidate)

    def admit(self, least_score: float) -> None:
        """Enter the blocks that the residuals ask for most, as many as there is room for."""
        evaluation = self.candidate.evaluation
        sizes = np.bincount(self._basis.groups) * evaluation.predictor.n_outputs
        room = max(_MOST_WEIGHTS - evaluation.predictor.linear.n_weights, _MOST_WEIGHTS // 3) - sizes[self._kept].sum()
        if least_score == -np.inf and sizes.sum() <= room:
            return self._keep(sizes > 0)
        scores = np.full(len(sizes), -np.inf)
        scores[~self._kept] = _scores(self._basis.blocks(~self._kept), self._basis.blocks(self._kept), self.candidate)
        order = np.argsort(-scores / np.sqrt(sizes), kind="stable")
        order = order[scores[order] > least_score]
        kept = self._kept.copy()
        kept[order[np.cumsum(sizes[order]) <= room]] = True
        self._keep(kept)

    def drop_all(self) -> None:
        """Go back to linear terms."""
        self.candidate = _without_curves(self._basis, self.linear)
        self._kept = np.zeros_like(self._kept)
        self.candidate = newton_step(update_smoothing(self.candidate))

    def select(self) -> float:
        """Estimate the decays and drop the blocks that do not pay. Returns what the rest gain in marginal AIC."""
        gains = np.zeros(0)
        joint = 0.0
        before = np.nan
        self.candidate = newton_step(update_smoothing(self.candidate, 1)) if not self._is_quadratic else self.candidate
        for _ in range(_MOST_ROUNDS):
            candidate = update_smoothing(with_dependence(self.candidate))
            gains, joint, counts = _evidence(candidate)
            weak = self._weakest(gains, counts, candidate.plan.recipe.block_evidence)
            # A step under a prohibitive decay lets the other weights take over the work of the blocks that go.
            precisions = candidate.precisions.copy()
            precisions[candidate.evaluation.predictor.group_slices[-1]][FIRST_INPUT + weak] = np.inf
            self.candidate = newton_step(replace(candidate, precisions=precisions))
            if len(weak):
                self._keep(self._kept & ~np.isin(np.arange(len(self._kept)), np.flatnonzero(self._kept)[weak]))
            elif abs(candidate.edf - before) < _EDF_TOLERANCE * np.sqrt(candidate.edf):
                break
            before = candidate.edf
        return joint - float(np.minimum(gains, _AIC_CHARGE).sum())  # a block that gains less could be left out

    @property
    def _is_quadratic(self) -> bool:
        return self.candidate.evaluation.objective.family.is_quadratic

    def _weakest(self, gains: Floats, counts: Floats, least: float) -> Integers:
        """The blocks to drop. Either of an input's two may stand in for the other, so only one goes at a time.

        A clearly negative gain means that the decay has yet to rise to its best, where the gain is at least 0.
        """
        weak = np.flatnonzero((gains < least) & (gains > -1))
        weak = weak[np.argsort(gains[weak], kind="stable")]
        # Collinear inputs stand in for each other too, and then their blocks do work although they gain nothing.
        is_working = counts[weak] > 1
        weak = weak[~is_working | (np.cumsum(is_working) == 1)]
        return weak[np.unique(self._rows[self._kept][weak], return_index=True)[1]]

    def _keep(self, kept: Flags) -> None:
        basis = self._basis
        total = taken_apart(self.candidate)
        terms = AdditiveTerms.of(self.candidate)
        component, (old,), priors = terms.curves
        weights = np.zeros((len(basis), old.shape[1]))
        precisions = np.full(len(kept), _START_PRECISION)
        weights[self._kept[basis.groups]] = old
        precisions[self._kept] = priors[FIRST_INPUT:]
        curves = Part(
            replace(component, features=basis.blocks(kept)),
            [weights[kept[basis.groups]]],
            np.append(priors[:FIRST_INPUT], precisions[kept]),
        )
        total = total._replace(parts=terms._replace(curves=curves).parts)
        candidate = with_dependence(put_together(self.candidate, total))
        self.candidate = replace(candidate, damping=LINEAR_DAMPING if self._is_quadratic else START_DAMPING)
        self._kept = kept


def _without_curves(basis: Curves, linear: Candidate) -> Candidate:
    """A linear model, with an empty last component where curves would go."""
    total = taken_apart(linear)
    outputs = linear.evaluation.predictor.n_outputs
    curves = Component(basis.take(np.zeros(0, int)), prior="evidence")
    empty = Part(curves, [np.zeros((0, outputs))], np.full(FIRST_INPUT, _START_PRECISION))
    return put_together(linear, total._replace(parts=[*total.parts, empty]))


def _evidence(candidate: Candidate) -> tuple[Floats, float, Floats]:
    """Twice the log Bayes factor for each block of curves and for all together, and each block's effective parameters.

    By Savage and Dickey, the factor is the prior density at zero over the posterior one. Collinear inputs stand in for
    each other, so their blocks can gain much together and little one by one.
    """
    evaluation = candidate.evaluation
    factor = candidate.factorised()
    predictor = evaluation.predictor
    penalty = candidate.penalty
    best = evaluation.params[0] + factor.solve(evaluation.gradient - penalty * evaluation.params)[0]
    where = predictor.group_slices[-1]
    noisiness = candidate.scale * candidate.inflation * candidate.group_inflation * np.ones(predictor.n_groups)
    scaled = best[: predictor.n_weights] / np.sqrt(noisiness[predictor.groups[: predictor.n_weights]])
    roots = factor.whiten(np.eye(predictor.n_weights))

    def gain(groups: int | Integers) -> float:
        own = np.flatnonzero(np.isin(predictor.groups, groups))
        covariance = roots[:, own].T @ roots[:, own]
        return scaled[own] @ np.linalg.solve(covariance, scaled[own]) + np.linalg.slogdet(covariance * penalty[own])[1]

    blocks = np.arange(where.start + FIRST_INPUT, where.stop)
    counts = np.bincount(predictor.groups, factor.data_shares(), predictor.n_groups)
    return np.array([gain(block) for block in blocks]), gain(blocks), counts[where][FIRST_INPUT:]


def _scores(curves: Curves, present: Curves, candidate: Candidate) -> Floats:
    """For each block, the standardised score test that its weights have no variance (Lin, 1997).

    What its input's linear term and present curves already fit is left out of the test's variance.
    """
    evaluation = candidate.evaluation
    scale = candidate.scale

    def pulls(part: BlockEvaluation) -> Floats:
        return curves.values(part.rows.x.astype("float32", copy=False)) @ part.score[0].T.astype("float32")

    objective = evaluation.objective
    pull = evaluation.total(pulls, len(curves))
    sample = objective.rows.head(SMALL_SAMPLE)
    part = evaluation.evaluate(sample)
    roots = np.sqrt(np.sum(part.root[0] ** 2, axis=(0, 1)) * objective.weight_over(sample) / pull.shape[1])
    scores = []
    for group in range(curves.groups.max(initial=-1) + 1):
        block = curves.take(np.flatnonzero(curves.groups == group))
        own = present.take(np.flatnonzero(present.rows == block.rows[0])).values(sample.x)
        values = block.values(sample.x) * roots
        fitted = np.vstack([sample.x[[0, block.rows[0]]], own]) * roots
        values -= np.linalg.lstsq(fitted @ fitted.T, fitted @ values.T, RIDGE)[0].T @ fitted
        products = scale * (values @ values.T)
        excess = np.sum(pull[curves.groups == group] ** 2) - pull.shape[1] * np.trace(products)
        scores.append(excess / np.sqrt(2 * pull.shape[1] * np.sum(products**2) + TINY))
    return np.array(scores)
