"""Whether the residuals follow each other so plainly that errors which ignore it cannot be trusted."""

from functools import partial

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.inference.covariance.laplace import forward_width

_LEAST_CORRELATION = 0.2  # which can make a variance half as large again
_LEAST_Z = 4.0


def serial_correlation(network: Network, data: Data[Observations]) -> float | None:
    """The correlation of successive rows' scores, if it is plain and the rows are not sorted by the response."""
    products, squares, spread, rises, falls = data.sum(partial(_sums, network), forward_width(network))
    correlations = products / squares
    is_plain = (correlations > _LEAST_CORRELATION) & (products > _LEAST_Z * np.sqrt(spread))
    return float(correlations[is_plain].max()) if is_plain.any() and rises and falls else None


def _sums(network: Network, block: Observations) -> tuple[Floats, ...]:
    block = block[np.flatnonzero(block.weights > 0)]
    scores = network.evaluate(block).score / np.sqrt(block.weights)
    steps = np.diff(block.endog[0])
    products = scores[:, 1:] * scores[:, :-1]
    return (
        products.sum(axis=1),
        np.sum(scores**2, axis=1),
        np.sum(products**2, axis=1),
        np.sum(steps > 0),
        np.sum(steps < 0),
    )
