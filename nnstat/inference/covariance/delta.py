"""The delta method, allowing for the choice of size.

A quantity is any smooth function of a network. Where the size was chosen from the data, its variance is averaged over
the chosen network and the next sizes, each with its squared distance from the chosen estimate added (Buckland, Burnham
and Augustin, 1997). A network only approximates the truth, and its larger rivals show by how much, so they count
equally however little better they fit.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from nnstat._util.arrays import Floats
from nnstat.inference.covariance.posterior import Posterior

_TEMPERING = 0.7  # for each effective parameter


def pooled(
    moments: Callable[[Posterior], tuple[Floats, Floats]], posteriors: Sequence[Posterior]
) -> tuple[Floats, Floats]:
    """The values at the fitted function and their standard errors, given each network's values and variances."""
    values, total = moments(posteriors[0])
    weights = np.ones(len(values))
    for rival, share in zip(posteriors[1:], _shares(posteriors)):
        others, variances = moments(rival)
        squared_errors = variances + (others - values) ** 2
        total += share * np.where(np.isfinite(squared_errors), squared_errors, 0)
        weights += share * np.isfinite(squared_errors)
    return values, np.sqrt(total / weights)


def _shares(posteriors: Sequence[Posterior]) -> list[float]:
    """The weight of each larger size, the chosen one's being 1."""
    chosen, *rivals = posteriors
    if chosen.network.predictor.hidden:
        return [1.0] * len(rivals)
    # The linear model may be simply true, so networks count only as far as the data support them: by Akaike weights.
    gains = [(chosen.deviance - rival.deviance) / (chosen.scale * rival.network.inflation + 1e-300) for rival in rivals]
    odds = [gain / 2 - (rival.edf - chosen.edf) for gain, rival in zip(gains, rivals)]
    if chosen.network.predictor.is_linear:
        return [np.exp(np.fmin(each, 20)) for each in odds]
    # Curves were chosen too, and are no more likely to be simply true, so the odds are tempered.
    return [np.exp(np.fmin(each / max(1, _TEMPERING * chosen.edf), 0)) for each in odds]


def check_alpha(alpha: float) -> None:
    """Refuse an `alpha` that is no probability."""
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05 for a 95% interval, not {alpha!r}.")


def critical_value(alpha: float, df: Any) -> Any:
    """The multiple of a standard error that a two-sided interval spans: Student's, or for infinite `df` the normal."""
    check_alpha(alpha)
    return -np.where(np.isinf(df), special.ndtri(alpha / 2), special.stdtrit(df, alpha / 2))[()]


def confidence_limits(values: pd.Series, errors: pd.Series, alpha: float, df: Any) -> pd.DataFrame:
    """Wald's lower (column 0) and upper (column 1) limits, as statsmodels' ``conf_int`` lays them out."""
    margin = critical_value(alpha, df) * errors
    return pd.DataFrame({0: values - margin, 1: values + margin})


def two_sided(ratios: Floats, df: Floats | float) -> Floats:
    """The p-values of estimates over their standard errors."""
    return 2 * np.where(np.isinf(df), special.ndtr(-np.abs(ratios)), special.stdtr(df, -np.abs(ratios)))
