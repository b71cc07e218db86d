"""How the dispersion of overdispersed counts grows with their size.

One dispersion for all rows is right if the excess variance is proportional to the mean, but it is more often
proportional to its square, and then the rows that weigh most are the noisiest. A line in each row's variance under
the family spans both cases with a single further number.
"""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.fitting.noise import reliability


def dispersion_line(network: Network, data: Data[Observations], scale: float) -> Floats:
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

    excess, spread = data.sum(regression)
    slope = np.clip(excess / (spread + 1e-12), 0, steepest)
    return np.array([scale - slope * centre, slope])


def row_dispersions(network: Network, block: Observations, line: Floats) -> Floats:
    """The dispersion of each row."""
    return line[0] + line[1] * _sizes_and_squares(network, block)[0]


def _sizes_and_squares(network: Network, block: Observations) -> tuple[Floats, Floats]:
    """The variance of each row's count under the family, and its squared Pearson residual."""
    part = network.evaluate(block)
    squares, variances = network.family.count_squares(part.outputs, part.rows.y)
    return block.unit_weights * variances[0], block.unit_weights * squares[0]
