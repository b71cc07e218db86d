"""A quick test of whether the size of the residuals follows any input (Glejser, 1969), on the inputs' ranks."""

import numpy as np
from scipy.special import fdtrc

from nnstat._util.arrays import Floats, mid_ranks, weighted_quantiles
from nnstat.data.observations import Observations
from nnstat.inference.covariance.inverses import RANK_TOLERANCE
from nnstat.inference.covariance.posterior import Posterior

_ALPHA = 1e-3  # of finding a trend where the dispersion is constant
_LEAST_SHARE = 0.01  # of the variance of the residuals' sizes: a standard deviation that varies by under a tenth
_WINSORISED = 0.99  # the quantile of the squares, so that a few outliers make no trend


def is_heteroskedastic(fitted: Posterior, rows: Observations) -> bool:
    """Whether the size of any response's residuals clearly follows an input, a fitted value or the weights.

    It is not asked where the mean fixes the variance, nor of classes, censored times and zero-inflated counts.
    """
    family = fitted.network.family
    has_free_variance = family.is_continuous or fitted.is_scale_estimated or len(family.ancillary)
    if not has_free_variance or family.levels or family.is_censored or family.n_outputs != len(family.responses):
        return False
    part = fitted.network.evaluate(rows)
    columns = np.column_stack([rows.exog, family.linear(part.outputs).T, rows.unit_weights])
    squares = family.squares(part.outputs, part.rows.y) * rows.unit_weights
    return any(has_trend(trend_pvalues(each, columns, rows.counts)) for each in squares)


def has_trend(pvalues: Floats) -> bool:
    """Whether any of the `trend_pvalues` is small, by Bonferroni's rule."""
    return bool(pvalues.min() <= _ALPHA / len(pvalues))


def trend_pvalues(squares: Floats, exog: Floats, counts: Floats) -> Floats:
    """The p-value of a cubic in each column's ranks for the residuals' size, and last that of a line in them all.

    It is 1 for a trend that is too slight to matter.
    """
    sizes = np.sqrt(np.minimum(squares, weighted_quantiles(squares, counts, _WINSORISED)))
    total = counts.sum()
    sizes -= sizes @ counts / total
    ranks = np.array([mid_ranks(column, counts) - 0.5 for column in exog.T])
    pvalues = np.ones(len(ranks) + 1)
    for place, basis in enumerate([*(np.array([each, each * each, each * each * each]) for each in ranks), ranks]):
        basis = basis - (basis @ counts / total)[:, None]
        pull = basis @ (sizes * counts)
        weights, _, df, _ = np.linalg.lstsq((basis * counts) @ basis.T, pull, RANK_TOLERANCE)
        share = weights @ pull / (sizes**2 @ counts)
        rest = total - df - 1
        if df and rest > 0 and share - df / total > _LEAST_SHARE:
            pvalues[place] = fdtrc(df, rest, share / df / (max(1 - share, RANK_TOLERANCE) / rest))
    return pvalues
