"""How much noise a network's weights absorb, without trusting the family's variance.

Takeuchi's trace, the sum of s' A^-1 s over the scores s of independent rows or clusters, is ``scale * edf`` when the
family is right. It is larger under clustering, unequal variances and outliers, all of which can pass for curvature.
Each term is divided by 1 - leverage, since fitting has shrunk its residual.
"""

import numpy as np

from nnstat.arrays import Floats, Integers
from nnstat.blocks import group_sums, jacobian_blocks, sum_blocks
from nnstat.fitting.curvature import Factor
from nnstat.fitting.point import Point

_MOST_LEVERAGE = 0.8


def design_effect(point: Point, factor: Factor, edf: float, scale: float) -> float:
    """Takeuchi's trace over ``scale * edf``, and at least 1. `factor` is that of the penalised curvature A."""
    absorbed = _by_row(point, factor, edf) if point.problem.rows.clusters is None else _by_cluster(point, factor)
    return max(1.0, absorbed / (scale * edf + 1e-300))


def _squared_lengths(factor: Factor, columns: Floats) -> Floats:
    whitened = factor.whiten(columns)
    return np.einsum("pn,pn->n", whitened, whitened)


def _corrected_sum(squares: Floats, leverages: Floats) -> float:
    return float(np.sum(squares / (1 - np.minimum(leverages, _MOST_LEVERAGE))))


def _by_row(point: Point, factor: Factor, edf: float) -> float:
    rows = point.sample[0]

    def on_block(block: slice) -> Floats:
        patch = point.patch(rows[block])
        squares = _squared_lengths(factor, patch.jacobian(patch.score[:, :, None])[0]) / patch.rows.counts
        residuals = np.sum(patch.family.pearson(patch.outputs, patch.rows.y)[0] ** 2, axis=0) * patch.rows.weights
        leverages = squares / (residuals + 1e-300)  # in the residual's direction
        return np.array([_corrected_sum(squares, leverages), leverages @ patch.rows.counts])

    absorbed, leverage = sum_blocks(on_block, jacobian_blocks(len(rows), point.params.size))
    # The leverages add up to edf only over all the rows and under exact curvature.
    return absorbed if point.is_exact else absorbed * edf / (leverage * point.architecture.n_outputs + 1e-300)


def _by_cluster(point: Point, factor: Factor) -> float:
    rows, size, outputs = point.problem.rows, point.params.size, point.architecture.n_outputs

    def scores_and_means(which: Integers) -> Floats:
        patch = point.patch(rows[which])
        score, root = patch.score, patch.root
        mean = np.broadcast_to(root.sum(axis=-2) * np.sqrt(patch.rows.counts / outputs), score.shape)
        jacobian = patch.forward.jacobian(np.stack([score, mean.astype(score.dtype)], axis=2))[0]
        return np.vstack([jacobian[:, 0], jacobian[:, 1], patch.rows.counts])

    assert rows.clusters is not None
    return sum(
        # A cluster's leverage is that of its mean, which is where a shared error lies.
        _corrected_sum(_squared_lengths(factor, sums[:size]), _squared_lengths(factor, sums[size:-1]) / sums[-1])
        for sums in group_sums(scores_and_means, rows.clusters, 2 * size)
    )
