"""Weights for the shape tests, by feasible generalised least squares with Harvey's (1976) multiplicative model.

Unweighted, a few noisy rows in an input's tail would pass for a curve. The logarithms of the squared residuals are
regressed on the terms, the fitted value and the rows' weights. Each of those is shrunk by its own evidence, to nothing
where it has little, so that the weights and the tests move smoothly with the data.
"""

import numpy as np
from scipy.special import fdtrc, ndtri

from nnstat._util.arrays import ROUNDING, TIE_DECIMALS, Floats, Integers, mid_ranks, weighted_quantiles
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.fitting.curvature import MOST_LEVERAGE
from nnstat.inference.covariance.inverses import RANK_TOLERANCE
from nnstat.inference.covariance.laplace import Laplace, jacobian_width

_ALPHA = 0.05  # of weighting rows whose dispersion is constant
_FLOOR = 0.05  # of the median square: it is added to each, lest tiny ones decide the fit (Carroll and Ruppert, 1988)
_LEAST_SHARE = 0.005  # of the logarithms' variance: a trend too slight to repay a second fit


def estimated_precisions(fitted: Laplace, rows: Observations, screened: Integers) -> Floats | None:
    """Each row's precision about a fit, or None if the `screened` rows show no trend in it."""
    sample = rows[screened] if len(screened) < len(rows) else rows
    logs = _log_squares(fitted, sample)
    blocks = _blocks(fitted, sample)
    pvalues = np.array([_pvalue(_basis(block, sample.counts), logs, sample.counts) for block in blocks])
    # A non-negative garrote (Breiman, 1995): 0 at Bonferroni's level, and near 1 far beyond it.
    level = _ALPHA / len(pvalues)
    factors = np.where(pvalues < level, 1 - np.log(level) / np.log(np.clip(pvalues, 1e-300, level)), 0)
    if not factors.any():
        return None
    if sample is not rows:
        logs = _log_squares(fitted, rows)
        blocks = _blocks(fitted, rows)
    bases = [_basis(block, rows.counts) for block, factor in zip(blocks, factors) if factor]
    basis = np.vstack(bases)
    weighted = basis * rows.counts / rows.counts.sum()
    penalty = np.repeat(1 / factors[factors > 0] - 1, [len(each) for each in bases])
    slopes = np.linalg.solve(weighted @ basis.T + np.diag(penalty), weighted @ logs)
    return np.exp(-slopes @ basis)


def _log_squares(fitted: Laplace, rows: Observations) -> Floats:
    """Of the residuals, each over one less its leverage; or zeros if the fit is exact or has overflowed."""
    network = fitted.network

    def on_block(block: Observations) -> Floats:
        part = network.evaluate(block)
        hats = np.fmin(fitted.leverages(part)[:, 0, 0], MOST_LEVERAGE)
        return network.family.squares(part.outputs, part.rows.y)[0] * block.unit_weights / (1 - hats)

    squares = joined(rows, on_block, jacobian_width(network))
    floor = _FLOOR * weighted_quantiles(squares, rows.counts, 0.5)
    return np.log(squares + floor) if floor > 0 and np.isfinite(squares).all() else np.zeros(len(rows))


def _blocks(fitted: Laplace, rows: Observations) -> list[Floats]:
    """The columns (k, n) of each term, then the fitted value and the weight, whose ties rounding must not break."""
    network = fitted.network
    x = network.scaling.standardise(rows.exog)[1:]
    groups = network.scaling.groups
    outputs = network.outputs(rows.exog, rows.offset)[0]
    others = np.array([outputs, rows.unit_weights / rows.unit_weights.max()])
    return [*(x[groups == group] for group in np.unique(groups)), *np.round(others, TIE_DECIMALS)[:, None]]


def _basis(block: Floats, counts: Floats) -> Floats:
    """Centred, orthonormal columns that span a term's own; or for a single column, a parabola in its normal scores."""
    if len(block) == 1:
        # Rows of no weight can have ranks of 0 or 1.
        scores = ndtri(np.clip(mid_ranks(block[0], counts), ROUNDING, 1 - ROUNDING))
        block = np.array([scores, scores**2])
    shares = counts / counts.sum()
    block = block - (block @ shares)[:, None]
    variances, directions = np.linalg.eigh((block * shares) @ block.T)
    is_kept = variances > RANK_TOLERANCE * max(variances.max(), 1)
    return (directions[:, is_kept] / np.sqrt(variances[is_kept])).T @ block


def _pvalue(basis: Floats, values: Floats, counts: Floats) -> float:
    """Of the F test that a `_basis` explains more than the least share of some values' variance."""
    shares = counts / counts.sum()
    variance = (values - values @ shares) ** 2 @ shares
    rest = counts.sum() - len(basis) - 1
    if not (len(basis) and rest > 0 and variance > RANK_TOLERANCE):
        return 1.0
    explained = np.sum((basis @ (values * shares)) ** 2) / variance
    ratio = max(explained - _LEAST_SHARE, 0) / max(1 - explained, RANK_TOLERANCE)
    return float(fdtrc(len(basis), rest, ratio * rest / len(basis)))
