"""How noisy the data are: the dispersion, the balance between responses, and the negative binomial's alpha."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaln

from nnstat.arrays import Floats
from nnstat.fitting.patch import Patch
from nnstat.fitting.point import Point
from nnstat.network.families import Family, LeastSquares

# A number is the dispersion itself; "clear" estimates it only where the data are clearly overdispersed.
Dispersion = float | Literal["estimate", "clear"]

_CLEAR_SCORE = 3.1  # standard errors above 1: one time in a thousand by chance
_CLEAR_RATIO = 1.3  # below this, a 95% interval that ignores the excess still covers 91%
_MOST_IMBALANCE = 1e4  # or a response without noise would take every unit
_ALPHA_RANGE = (1e-6, 1e3)
_ALPHA_ROWS = 200_000


def pearson_sums(patch: Patch) -> Floats:
    """Sums over a block of one network's squared Pearson residuals, and of the variance that those should have."""
    rows, family = patch.rows, patch.family
    squares = np.sum(family.pearson(patch.outputs, rows.y) ** 2 @ rows.weights)
    if family.has_scale:
        return np.array([squares, 0.0])
    # As for a Poisson count: 2, and more where the expected count is small.
    information = np.sum(patch.root**2, axis=-2) / rows.counts
    return np.array([squares, np.sum((2 + 1 / np.maximum(information, 0.05)) @ rows.counts)])


def dispersion(rule: Dispersion, sums: Floats, cells: float, edf: float) -> float:
    """The dispersion under a rule, from `pearson_sums` over `cells` observed values."""
    if not isinstance(rule, str):
        return rule
    estimate = sums[0] / (cells - edf) if cells - edf > 1e-6 else np.nan
    is_clear = estimate > max(_CLEAR_RATIO, 1 + _CLEAR_SCORE * np.sqrt(sums[1]) / cells)
    return float(estimate) if rule == "estimate" or is_clear else 1.0


def balanced(family: Family, deviances: Floats) -> Family:
    """Weight each response by the inverse of its residual variance, keeping the weights' geometric mean."""
    units = family.precision if isinstance(family, LeastSquares) else 1
    deviances = np.maximum(deviances, units * np.max(deviances / units) / _MOST_IMBALANCE + 1e-300)
    return replace(family, precision=family.precision * np.exp(np.log(deviances).mean()) / deviances)


def negative_binomial_misfit(alpha: float, y: Floats, mean: Floats, weights: Floats) -> float:
    """Minus twice the negative binomial log-likelihood."""
    size = 1 / alpha
    loglike = y * np.log(mean / (mean + size)) - size * np.log1p(alpha * mean) - betaln(size, y + 1) - np.log(size + y)
    return float(-2 * np.sum(loglike @ weights))


def with_best_alpha(point: Point) -> Family:
    """The negative binomial family whose alpha has the greatest likelihood at one network's means."""
    patch = point.patch(point.problem.rows[:_ALPHA_ROWS])
    data = (patch.rows.y, np.maximum(patch.family.mean(patch.outputs[0]), 1e-300), patch.rows.weights)
    best = minimize_scalar(
        lambda log_alpha: negative_binomial_misfit(np.exp(log_alpha), *data),
        bounds=np.log(_ALPHA_RANGE),
        options={"xatol": 1e-7},
    )
    return patch.family.with_alpha(float(np.exp(best.x)))
