"""Whether rows are so plainly correlated with those a fixed distance away that errors which ignore it are too small.

The variance of a slope grows with the autocorrelation of its score ``(x - mean(x)) * residual``, and not with that of
the residuals alone (Newey and West, 1987). So patients who are merely grouped by their outcome raise no alarm. A panel
that is sorted by visit shows at the lag of its number of units.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.stats import norm, rankdata

from nnstat._util.arrays import Floats
from nnstat._util.effort import CHEAP_WORK, MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network

_LEAST_CORRELATION = 0.2  # which can make a variance half as large again
_ALPHA = 0.002  # half for neighbouring rows, and half for all the other lags


class SerialCorrelation(NamedTuple):
    """The correlation of an input's scores between rows that are `lag` apart."""

    correlation: float
    lag: int


def serial_correlation(network: Network, data: Data[Observations]) -> SerialCorrelation | None:
    """The correlation at lag 1 if it is significant and large, or else the largest at any lag that is."""
    if isinstance(data, Observations):
        most = min(MEDIUM_SAMPLE, int(CHEAP_WORK) // (1 + data.n_columns))
        products, squares = _lagged_sums(network, most, data)
    else:
        products, squares = data.sum(partial(_lagged_sums, network, SMALL_SAMPLE))
    tests = np.count_nonzero(products[:, 0]) * np.r_[1, np.full(SMALL_SAMPLE - 1, min(SMALL_SAMPLE, len(data)))]
    is_plain = products[:, 1:] > norm.isf(_ALPHA / 2 / np.maximum(tests, 1)) * np.sqrt(np.abs(squares[:, 1:]))
    is_plain &= products[:, 1:] > _LEAST_CORRELATION * products[:, :1]
    correlations = np.divide(products[:, 1:], products[:, :1], np.zeros(is_plain.shape), where=is_plain)
    by_lag = correlations.max(axis=0, initial=0)
    place = 0 if by_lag[0] else int(by_lag.argmax())
    return SerialCorrelation(float(by_lag[place]), place + 1) if by_lag[place] else None


def _lagged_sums(network: Network, most: int, block: Observations) -> Floats:
    """For each input and each lag from 0, the sums of u[i] * u[i + lag] and of its square, over the first rows.

    u is the product of the input's and the residual's centred ranks, so that no few rows decide.
    """
    block = block[np.flatnonzero(block.weights > 0)[:most]]
    steps = np.diff(block.endog[0])
    if (steps >= 0).all() or (steps <= 0).all():  # sorted by the response
        return np.zeros((2, len(network.scaling.groups), SMALL_SAMPLE + 1))
    residuals = network.evaluate(block).score[:1] / np.sqrt(block.weights)
    inputs = network.scaling.standardise(block.exog)[1:]
    middle = (len(block) + 1) / 2
    scores = (rankdata(inputs, axis=1) - middle) * (rankdata(residuals, axis=1) - middle) / middle**2
    scores[[term.row - 1 for term in network.predictor.random]] = 0  # the codes of groups have no slope
    scores -= scores.mean(axis=1, keepdims=True)
    size = next_fast_len(len(block) + SMALL_SAMPLE, real=True)
    return irfft(np.abs(rfft([scores, scores**2], size)) ** 2, size)[..., : SMALL_SAMPLE + 1]
