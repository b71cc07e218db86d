"""Tests of linear constraints on the reported weights, computed on the standardised scale, where no digits are lost."""

from typing import Any

import numpy as np
from statsmodels.stats.contrast import ContrastResults

from nnstat._util.arrays import Floats
from nnstat.inference.covariance.estimates import Estimates, Test
from nnstat.inference.covariance.posterior import Posterior


def raw_factor(posterior: Posterior, matrix: Floats | None = None) -> Floats:
    """F with F F' the covariance of the reported weights, or of `matrix` times them. Unidentified rows are NaN."""
    network = posterior.network
    factor = network.reported_changes(posterior.factor.T).T
    factor = factor if matrix is None else matrix @ factor
    if not posterior.null_space.size and not len(network.scaling.unused):
        return factor
    gradients = network.reported_changes(np.eye(len(posterior.factor)))
    # The weights of constant inputs, and ancillary parameters at a bound.
    ignored = ~gradients[~posterior.is_held].any(axis=0)
    if matrix is not None:
        gradients = gradients @ matrix.T
        ignored = matrix[:, ignored].any(axis=1)
    return np.where((posterior.identified(gradients) & ~ignored)[:, None], factor, np.nan)


def t_test(factor: Floats, params: Floats, matrix: Floats, targets: Floats, df: Any) -> ContrastResults:
    """Test each constraint by itself, given its `raw_factor`. `df` is infinite for the normal distribution."""
    return t_results(matrix @ params, np.linalg.norm(factor, axis=1), targets, df)


def t_results(effect: Floats, errors: Floats, targets: Floats, df: Any) -> ContrastResults:
    """The t or z tests of ``effect = targets``, as statsmodels holds them."""
    ratios = (effect - targets) / errors
    if np.isinf(df).all():
        return ContrastResults(effect=effect, statistic=ratios, sd=errors, df_denom=np.inf, distribution="norm")
    return ContrastResults(effect=effect, t=ratios, sd=errors, df_denom=np.squeeze(df)[()])


def wald_test(factor: Floats, params: Floats, matrix: Floats, targets: Floats, df: float) -> ContrastResults:
    """Test the constraints together, by F, or by chi-square if `df` is infinite. NaN if any is not identified."""
    errors = np.linalg.norm(factor, axis=1)
    if not (errors > 0).all():
        return Test(df_constraint=len(matrix), df_denom=df).results
    refuse_contradiction(matrix, targets)
    return Estimates.whitened((matrix @ params - targets) / errors, factor / errors[:, None], df).test().results


def refuse_contradiction(matrix: Floats, targets: Floats) -> None:
    """Refuse constraints that no values could meet."""
    lengths = np.linalg.norm(matrix, axis=1)
    matrix = matrix / lengths[:, None]
    targets = targets / lengths
    if np.abs(matrix @ np.linalg.lstsq(matrix, targets, rcond=None)[0] - targets).max() > 1e-6 * np.abs(targets).max():
        raise ValueError("The constraints contradict each other.")
