"""A weighted sample of many rows, from which sums of products are as good as from all."""

from dataclasses import replace
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import LARGE_SAMPLE
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network

_ROWS_PER_WEIGHT = 25


def enough_rows(weights: int, outputs: int, operations: float) -> int:
    """As many rows as a Gram matrix takes in so many operations, within what is of use and what it needs."""
    return int(max(min(operations / (outputs * weights**2), LARGE_SAMPLE), _ROWS_PER_WEIGHT * weights / outputs))


def thinned(network: Network, data: Data[Observations], size: int) -> Observations:
    """About so many rows, each standing for those that were passed over.

    Half are drawn by their weight. The others are drawn by their share in the information about any one design column,
    so that rare levels, extreme values and the rows where rare events are likely are all there.
    """
    columns, total = data.sum(partial(_totals, network))
    parts = list(data.map(partial(_drawn, network, size / 2 / total, size / 2 / len(columns) / (columns + 1e-300))))
    names = "exog", "weights", "counts", "offset", "trials", "dispersion_exog"
    found = {name: [getattr(part, name) for part in parts] for name in names if getattr(parts[0], name) is not None}
    rows: dict[str, Any] = {name: np.concatenate(each) for name, each in found.items()}
    return Observations(endog=np.hstack([part.endog for part in parts]), **rows)


def _shares(network: Network, block: Observations) -> tuple[Floats, Floats]:
    """Each row's squares (1 + columns, n), and its information."""
    squares = np.ones((1 + block.n_columns, len(block)))
    np.square(np.subtract(block.exog.T, network.scaling.centre[:, None], out=squares[1:]), out=squares[1:])
    if network.family.is_quadratic:  # whose information does not depend on the fit
        return squares, block.weights
    return squares, np.sum(network.evaluate(block).root ** 2, axis=(0, 1))


def _totals(network: Network, block: Observations) -> tuple[Floats, float]:
    squares, information = _shares(network, block)
    return squares @ information, block.weights.sum()


def _drawn(network: Network, rate: float, rates: Floats, block: Observations) -> Observations:
    squares, information = _shares(network, block)
    probabilities = np.minimum(rate * block.weights + information * (rates @ squares), 1)
    rng = np.random.default_rng(crc32(np.ascontiguousarray(block.exog[:64]).tobytes()))
    drawn = np.flatnonzero(rng.random(len(block)) < probabilities)
    rows = replace(block, columns={})[drawn]
    return replace(rows, weights=rows.weights / probabilities[drawn], counts=rows.counts / probabilities[drawn])
