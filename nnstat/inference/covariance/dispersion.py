"""The one estimate of the dispersion behind errors and tests: Pearson's statistic over its degrees of freedom.

For overdispersed counts, one dispersion is right if the excess variance is proportional to the mean. It is more often
proportional to its square, and then the rows that weigh most are the noisiest. A line in each row's variance under
the family spans both cases with a single further number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.network import Network
from nnstat.fitting.noise import dispersion, pearson_sums, reliability, resolved
from nnstat.inference.covariance.laplace import forward_width
from nnstat.inference.covariance.rules import ScaleRule


class DispersionEstimate(NamedTuple):
    """The fields of a `Posterior` that describe the noise."""

    scale: float
    is_scale_estimated: bool
    residual_covariance: Floats
    dispersion_line: Floats
    deviance: float


def estimate_dispersion(
    network: Network,
    data: Data[Observations],
    rule: ScaleRule,
    edf: float,
    residuals: Callable[[BlockEvaluation], Floats] | None = None,
) -> DispersionEstimate:
    """Estimate it about a fit whose weights have these effective parameters.

    `residuals` may give a block's weighted Pearson residuals (responses, n), in place of the network's own.
    """
    family = network.family
    has_several = len(family.responses) > 1

    def on_block(block: Observations) -> tuple[Floats, ...]:
        part = network.evaluate(block)
        deviance = part.deviances().sum()
        if residuals is not None:
            values = residuals(part)
            return deviance, np.array([np.sum(values**2)]), values @ values.T
        values = family.pearson(part.outputs, part.rows.y) if has_several else block.endog[:0]
        sums = pearson_sums(part) if isinstance(rule, str) and rule != "dev" else np.array([deviance])
        return deviance, sums, (values * block.weights) @ values.T

    deviance, sums, products = data.sum(on_block, forward_width(network))
    cells = family.values_per_row * data.nobs
    taken = resolved("estimate" if rule == "dev" else rule, sums, cells, edf)
    scale = dispersion(taken, sums, cells, edf)
    is_estimated = isinstance(taken, str)
    if has_several:
        sizes = np.diag(products) + 1e-300
        covariance = scale * products / (sizes.mean() if is_estimated else np.sqrt(np.outer(sizes, sizes)))
    else:
        covariance = np.diag([scale, *np.full(family.n_outputs - 1, 1.0 if family.may_be_overdispersed else scale)])
    is_overdispersed = taken == "quasi" and scale > 1 and not has_several
    line = _dispersion_line(network, data, scale) if is_overdispersed else np.array([scale, 0])
    return DispersionEstimate(scale, is_estimated, covariance, line, float(deviance))


def _dispersion_line(network: Network, data: Data[Observations], scale: float) -> Floats:
    """The intercept, at least 1, and the slope, at least 0, of a dispersion that averages `scale`."""

    def moments(block: Observations) -> Floats:
        sizes, squares = _sizes_and_squares(network, block)
        return np.array([np.ones(len(block)), sizes, squares]) @ (block.counts * reliability(sizes))

    total, *sums = data.sum(moments)
    centre, typical = np.array(sums) / total
    steepest = (scale - 1) / centre

    def regression(block: Observations) -> Floats:
        sizes, squares = _sizes_and_squares(network, block)
        weights = block.counts * reliability(sizes) * (sizes - centre) / (1 + steepest * sizes) ** 2
        return np.array([scale * (squares / typical - 1), sizes - centre]) @ weights

    products, squares = data.sum(regression)
    slope = np.clip(products / (squares + 1e-12), 0, steepest)
    return np.array([scale - slope * centre, slope])


def row_dispersions(network: Network, block: Observations, line: Floats) -> Floats:
    """The dispersion of each row."""
    return line[0] + line[1] * _sizes_and_squares(network, block)[0]


def _sizes_and_squares(network: Network, block: Observations) -> tuple[Floats, Floats]:
    """The variance of each row's count under the family, and its squared Pearson residual."""
    part = network.evaluate(block)
    squares, variances = network.family.count_squares(part.outputs, part.rows.y)
    return block.unit_weights * variances[0], block.unit_weights * squares[0]
