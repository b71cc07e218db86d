"""The delta method, allowing for the choice of size.

A quantity is any smooth function of a network. Where the size was chosen from the data, its variance is averaged over
the chosen network and the next sizes, each with its squared distance from the chosen estimate added (Buckland, Burnham
and Augustin, 1997). A network only approximates the truth, and its larger rivals show by how much, so they count
equally however little better they fit.
"""

from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np
from scipy import special

from nnstat.arrays import Floats
from nnstat.fitting.record import Network
from nnstat.inference.covariance import Estimate

# Gives values (k,) and their gradients (P, k) by the standardised weights.
Quantity = Callable[[Network], tuple[Floats, Floats]]


def delta(quantity: Quantity, estimates: Sequence[Estimate], least: Floats | None = None) -> tuple[Floats, Floats]:
    """A quantity's values at the first estimate, and their standard errors. NaN where the data do not determine it.

    `least` is the factor of another covariance of the first estimate, whose errors are a lower bound.
    """
    values, gradients = quantity(estimates[0].network)
    total, weights = _variances(estimates[0].factor, gradients), np.ones(len(values))
    known, floor = estimates[0].identified(gradients), 0 if least is None else _variances(least, gradients)
    for estimate, share in zip(estimates[1:], _shares(estimates)):
        others, gradients = quantity(estimate.network)
        spread = _variances(estimate.factor, gradients) + (others - values) ** 2
        is_known = estimate.identified(gradients) & np.isfinite(spread)
        total += share * np.where(is_known, spread, 0)
        weights += share * is_known
    return values, np.where(known, np.sqrt(np.maximum(total / weights, floor)), np.nan)


def _variances(factor: Floats, gradients: Floats) -> Floats:
    whitened = factor.T @ gradients
    return np.einsum("kn,kn->n", whitened, whitened)


def _shares(estimates: Sequence[Estimate]) -> list[float]:
    """The weight of each larger size, the chosen one's being 1."""
    chosen, *rivals = estimates
    if chosen.network.architecture.hidden:
        return [1.0] * len(rivals)
    # The linear model may be simply true, so networks count only as far as the data support them: by Akaike weights.
    gains = [(chosen.deviance - rival.deviance) / (chosen.scale * rival.network.inflation + 1e-300) for rival in rivals]
    return [np.exp(np.fmin(gain / 2 - (rival.edf - chosen.edf), 20)) for gain, rival in zip(gains, rivals)]


def critical_value(alpha: float, df: float) -> float:
    """The multiple of a standard error that a two-sided interval spans: Student's, or for infinite `df` the normal."""
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05 for a 95% interval, not {alpha!r}.")
    return -float(special.ndtri(alpha / 2) if df == np.inf else special.stdtrit(df, alpha / 2))


def two_sided(ratios: Floats, df: float) -> Floats:
    """The p-values of estimates over their standard errors."""
    return 2 * (special.ndtr(-np.abs(ratios)) if df == np.inf else special.stdtr(df, -np.abs(ratios)))
