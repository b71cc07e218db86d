"""How noisy the data are: the dispersion, and the balance between responses."""

from dataclasses import replace
from typing import Literal

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families import Family
from nnstat.fitting.block import BlockEvaluation

# A number is the dispersion itself, and "estimate" is Pearson's. The other two weigh each row by its `reliability`:
# "clear" estimates it only where counts are clearly overdispersed, and "quasi" always, for proportions and amounts.
Dispersion = float | Literal["estimate", "clear", "quasi"]

_CLEAR_SCORE = 3.1  # standard errors above 1: one time in a thousand by chance
_CLEAR_RATIO = 1.3  # below this, a 95% interval that ignores the excess still covers 91%
_MOST_IMBALANCE = 1e4  # or a response without noise would take every unit


def pearson_sums(part: BlockEvaluation) -> Floats:
    """Sums over a block for one network: of the squared Pearson residuals and, for counts, three more.

    Those are of the squares weighted by `reliability`, of the weights, and of the weighted squares' variance.
    """
    rows = part.rows
    family = part.family
    if not family.may_be_overdispersed:
        return np.array([np.sum(family.pearson(part.outputs, rows.y) ** 2 * rows.weights)])
    squares, sizes = family.count_squares(part.outputs, rows.y)
    squares = squares * rows.weights
    sizes = sizes * rows.weights / rows.safe_counts
    shares = reliability(sizes)
    variances = 2 * shares**2 + shares / np.maximum(sizes, 1)  # a Poisson count's square has variance 2 + 1 / size
    return np.array(
        [squares.sum(), np.sum(shares * squares), np.sum(shares @ rows.counts), np.sum(variances @ rows.counts)]
    )


def reliability(sizes: Floats) -> Floats:
    """The weight of a count's squared Pearson residual in the dispersion, given its variance under the family.

    One event where 0.001 were expected has a square of 1,000, and if the event itself ends the exposure the squares
    have no finite mean. So a row that expects less than one event counts as that share of a row.
    """
    return np.minimum(sizes, 1)


def resolved(rule: Dispersion, sums: Floats, cells: float, edf: float) -> Dispersion:
    """The rule, with "clear" decided: counts have an estimated dispersion, or else a dispersion of 1."""
    if rule != "clear":
        return rule
    _, _, total, variance = sums
    least = max(_CLEAR_RATIO, 1 + _CLEAR_SCORE * np.sqrt(variance) / total)
    return "quasi" if dispersion("quasi", sums, cells, edf) > least else 1.0


def dispersion(rule: Dispersion, sums: Floats, cells: float, edf: float) -> float:
    """The dispersion under a rule, from `pearson_sums` over `cells` observed values."""
    rule = resolved(rule, sums, cells, edf)
    if not isinstance(rule, str):
        return rule
    residual_share = 1 - edf / cells if cells - edf > 1e-6 else np.nan
    if rule == "estimate":
        return float(sums[0] / cells / residual_share)
    _, squares, total, _ = sums
    return float(squares / total / residual_share)


def balanced(family: Family, deviances: Floats) -> Family:
    """Weight each response by the inverse of its residual variance, keeping the weights' geometric mean."""
    units = family.precision if family.is_quadratic else 1
    deviances = np.maximum(deviances, units * np.max(deviances / units) / _MOST_IMBALANCE + 1e-300)
    return replace(family, precision=family.precision * np.exp(np.log(deviances).mean()) / deviances)
