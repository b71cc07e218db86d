"""Keep a curve from going on more steeply beyond the data than at their edge.

Logistic units level off, so far from the data a curve has the slope of its linear term. Within the data that term and
the gentle units can stand in for each other, and its slope may be any. It is therefore shrunk until it is no steeper
than the fit is at either edge, and has the same sign. The units take over the rest of the trend.
"""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import FIRST_INPUT
from nnstat.search.additive import AdditiveTerms
from nnstat.search.candidate import Candidate
from nnstat.search.numerics import TINY
from nnstat.search.parts import Sum

_EDGE = 0.1  # the share of an input's range over which the slope at an edge is taken
_MOST_SHRINKAGE = 1000.0


def with_gentler_trends(additive: Candidate, total: Sum) -> Candidate | None:
    """The additive model of a `total` fit, under tighter priors on its linear terms; None if none is too steep."""
    terms = AdditiveTerms.of(additive)
    linear = terms.linear.component.features
    evaluation = additive.evaluation
    predictor = evaluation.predictor
    x = evaluation.objective.pilot.x
    shrinkage = np.ones(predictor.n_groups)
    for row in terms.curved_rows:
        place = int(np.flatnonzero(linear.rows == row)[0])
        slope = terms.linear.layers[0][place]
        allowed = np.min(_edge_slopes(total, x, row) @ slope) / (slope @ slope + TINY)
        group = predictor.group_slices[0].start + FIRST_INPUT + linear.groups[place]
        shrinkage[group] = max(shrinkage[group], 1 / max(allowed, 1 / _MOST_SHRINKAGE))
    weights = np.flatnonzero(shrinkage[predictor.groups[: predictor.n_weights]] > 1)
    if not len(weights):
        return None
    # Adding d to a weight's decay divides it by 1 + d v, where v is its diagonal entry in the inverse curvature.
    variances = np.sum(additive.factorised().whiten(np.eye(predictor.n_weights)[:, weights]) ** 2, axis=0)
    groups = predictor.groups[weights]
    factors = np.ones(predictor.n_groups)
    np.maximum.at(factors, groups, 1 + (shrinkage[groups] - 1) / variances / additive.penalty[weights])
    return replace(additive, precisions=additive.precisions_in_use * factors, factor=None)


def _edge_slopes(total: Sum, x: Floats, row: int) -> Floats:
    """The outputs' slopes (2, m) at the two ends of a row of x, averaged over a few of the observations."""
    ends = np.interp([0, _EDGE, 1 - _EDGE, 1], [0, 1], [x[row].min(), x[row].max()])
    sample = x[:, : SMALL_SAMPLE // len(ends) ** 2].astype(float)
    moved = np.tile(sample, len(ends))
    moved[row] = np.repeat(ends, sample.shape[1])
    outputs = Forward(total.predictor, total.params, moved).outputs
    means = outputs.reshape(len(outputs), len(ends), -1).mean(axis=2)
    return (np.diff(means) / np.diff(ends))[:, ::2].T
