"""How much noise a network's weights absorb, without trusting the family's variance.

Takeuchi's trace, the sum of s' A^-1 s over the scores s of independent rows or clusters, is ``scale * edf`` when the
family is right. It is larger under clustering, unequal variances and outliers, all of which can pass for curvature.
Each term is divided by 1 - leverage, since fitting has shrunk its residual.
"""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.data.rows import Rows
from nnstat.fitting.curvature import Factorisation
from nnstat.fitting.evaluation import Evaluation
from nnstat.search.numerics import TINY

_MOST_LEVERAGE = 0.8


def design_effect(evaluation: Evaluation, factor: Factorisation, edf: float, scale: float) -> float:
    """Takeuchi's trace over ``scale * edf``, and at least 1. `factor` is that of the penalised curvature A."""
    absorbed = (
        _by_row(evaluation, factor, edf)
        if evaluation.objective.pilot.clusters is None
        else _by_cluster(evaluation, factor)
    )
    return max(1.0, absorbed / (scale * edf + TINY))


def _squared_lengths(factor: Factorisation, columns: Floats) -> Floats:
    whitened = factor.whiten(columns)
    return np.einsum("pn,pn->n", whitened, whitened)


def _corrected_sum(squares: Floats, leverages: Floats) -> float:
    return float(np.sum(squares / (1 - np.minimum(leverages, _MOST_LEVERAGE))))


def _by_row(evaluation: Evaluation, factor: Factorisation, edf: float) -> float:
    rows = evaluation.sample[0]
    is_whole = evaluation.is_exact and len(rows) <= MEDIUM_SAMPLE
    if not is_whole:
        rows = rows.head(MEDIUM_SAMPLE if evaluation.is_exact else SMALL_SAMPLE)

    def on_block(block: Rows) -> Floats:
        part = evaluation.evaluate(block)
        squares = _squared_lengths(factor, part.jacobian(part.score[:, :, None])[0]) / part.rows.counts
        residuals = np.sum(part.family.pearson(part.outputs, part.rows.y)[0] ** 2, axis=0) * part.rows.weights
        leverages = squares / (residuals + TINY)  # in the residual's direction
        return np.array([_corrected_sum(squares, leverages), leverages @ part.rows.counts])

    absorbed, leverage = rows.sum(on_block, evaluation.params.size)
    # The leverages add up to edf only over all the rows and under exact curvature.
    return absorbed if is_whole else absorbed * edf / (leverage * evaluation.predictor.n_outputs + TINY)


def _by_cluster(evaluation: Evaluation, factor: Factorisation) -> float:
    rows = evaluation.objective.rows
    size = evaluation.params.size
    outputs = evaluation.predictor.n_outputs

    def scores_and_means(block: Rows) -> Floats:
        part = evaluation.evaluate(block)
        score = part.score
        root = part.root
        mean = np.broadcast_to(root.sum(axis=-2) * np.sqrt(part.rows.counts / outputs), score.shape)
        jacobian = part.forward.jacobian(np.stack([score, mean.astype(score.dtype)], axis=2))[0]
        return np.vstack([jacobian[:, 0], jacobian[:, 1], part.rows.counts])

    return sum(
        # A cluster's leverage is that of its mean, which is where a shared error lies.
        _corrected_sum(_squared_lengths(factor, sums[:size]), _squared_lengths(factor, sums[size:-1]) / sums[-1])
        for sums in rows.cluster_sums(scores_and_means, 2 * size)
    )
