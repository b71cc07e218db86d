"""How much declared dependence inflates the noise in each block of curves.

Dependent errors add to the noise of a regression only as far as the feature is dependent too. So a curve in time must
stand out from the errors' own slow swings, while a curve in an input that changes from row to row loses nothing.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats
from nnstat._util.effort import MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.fitting.evaluation import Evaluation
from nnstat.predictor.features import Features
from nnstat.predictor.layout import FIRST_INPUT
from nnstat.search.candidate import Candidate
from nnstat.search.numerics import TINY


def with_dependence(candidate: Candidate) -> Candidate:
    """A predictor without hidden layers, with the `group_inflation` that its residuals show."""
    evaluation = candidate.evaluation
    plan = candidate.plan
    if evaluation.objective.pilot.clusters is None:
        return candidate
    predictor = evaluation.predictor
    factors = np.ones(evaluation.predictor.n_groups)
    for component, where in zip(predictor.components, predictor.group_slices):
        if component.prior == "evidence" and len(features := component.features):
            own = _serial(evaluation, features, plan.lags) if plan.lags else _clustered(evaluation, features)
            factors[where][FIRST_INPUT:] = np.maximum(own, 1)
    return replace(candidate, group_inflation=factors)


def _clustered(evaluation: Evaluation, features: Features) -> Floats:
    """The variance of each group's score over whole clusters, against that over single rows."""
    rows = evaluation.objective.pilot
    assert rows.clusters is not None
    rows = rows[np.flatnonzero(rows.clusters <= np.sort(rows.clusters)[min(MEDIUM_SAMPLE, len(rows)) - 1])]
    members = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), rows.clusters)))
    scores = evaluation.evaluate(rows).score[0]
    factors = []
    for group in range(features.groups.max() + 1):
        values = features.take(np.flatnonzero(features.groups == group)).values(rows.x)
        if evaluation.predictor.random:  # an intercept has taken what the cluster shares
            means = (values * rows.counts) @ members / np.maximum(rows.counts @ members, TINY)
            values = values - means[:, rows.clusters]
        centred = values - np.average(values, axis=1, weights=rows.counts, keepdims=True)
        terms = (centred[:, None] * scores).reshape(-1, len(rows))
        factors.append(np.sum((terms @ members) ** 2) / (np.sum(terms**2 / rows.counts) + TINY))
    return np.array(factors)


def _serial(evaluation: Evaluation, features: Features, lags: int) -> Floats:
    """``1 + 2 sum(r_k * f_k)`` for each group, from the errors' autocorrelations r and the features' f."""
    rows = evaluation.objective.pilot
    assert rows.times is not None
    places = np.full(rows.times.max() + lags + 1, -1)
    places[rows.times] = np.arange(len(rows))
    scores = np.hstack(list(rows.map(lambda block: evaluation.evaluate(block).score[0])))
    steps = np.arange(1, lags + 1)
    later = [places[rows.times + step] for step in steps]
    errors = np.array([_correlation(scores[:, each >= 0], scores[:, each[each >= 0]]) for each in later])
    # A fitted curve takes the slow swings out of the residuals, but leaves their first autocorrelation.
    errors = np.maximum(errors, max(errors[0], 0) ** steps)
    firsts = np.flatnonzero(later[0] >= 0)[:SMALL_SAMPLE]
    now, then = (features.values(rows.x[:, which]) for which in (firsts, later[0][firsts]))
    owned = (features.groups == group for group in range(features.groups.max(initial=-1) + 1))
    return np.array([1 + 2 * errors @ max(_correlation(now[own], then[own]), 0) ** steps for own in owned])


def _correlation(first: Floats, second: Floats) -> float:
    """Pooled over the lines of two arrays (k, pairs); 0 without any pair."""
    if not first.size:
        return 0.0
    first, second = (values - values.mean(axis=1, keepdims=True) for values in (first, second))
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + TINY))
