"""The sum over rows of J'WJ, which is most of the cost of a covariance."""

from functools import partial
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat._util.blocks import jacobian_blocks
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.inference.covariance.layer_pairs import LayerPairs, has_many_outputs

_MOST_WIDTH = 500  # keeps blocks of rows long beside the square matrix that each of them makes
_EXACT_OPERATIONS = 5e9  # beyond these, single precision serves the weights whose decay dwarfs its rounding
_SINGLE_REACH = 1e3  # the most information that such a weight has, over its decay


def gram_sums(network: Network, data: Data[Observations], moving: Integers | None = None) -> tuple[Any, ...]:
    """The weights' score and J'WJ; then any random effects' products with the weights and with themselves.

    If only some layers' weights are `moving`, the others have zeros in J'WJ.
    """
    size = len(network.params)
    moving = np.arange(size) if moving is None else moving
    sums = _by_layers if has_many_outputs(network) else _by_jacobian
    score, gram, *by_level = sums(network, data, moving)
    if len(moving) == size:
        return score, gram, *by_level
    matrix = np.zeros((size, size))
    matrix[moving[:, None], moving] = gram
    return score, matrix, *by_level


def _by_layers(network: Network, data: Data[Observations], moving: Integers) -> tuple[Any, ...]:
    layers = LayerPairs.of(network, np.isin(np.arange(network.n_estimates), moving))

    def on_block(block: Observations) -> tuple[Floats, ...]:
        part = network.evaluate(block)
        return part.forward.vjp(part.score), *layers.gram_tables(part.forward, part.root)

    score, *tables = data.sum(on_block, 2 * _MOST_WIDTH)
    return score, layers.matrix(tables)


def _by_jacobian(network: Network, data: Data[Observations], moving: Integers) -> tuple[Any, ...]:
    size = len(network.params)
    outputs = network.predictor.n_outputs
    kept = slice(None) if len(moving) == size else moving
    width = outputs * min(size, _MOST_WIDTH)
    limits = np.zeros(size)
    if len(data) * outputs * size**2 > _EXACT_OPERATIONS:  # the blocks' rounding errors add up in squares
        limits = _SINGLE_REACH * network.penalty / np.sqrt(len(jacobian_blocks(len(data), width)))
    return data.sum(partial(_on_block, network, kept, limits[kept]), width)


def _on_block(network: Network, kept: Integers | slice, limits: Floats, block: Observations) -> tuple[Any, ...]:
    part = network.evaluate(block)
    jacobian = part.jacobian(root := part.root)
    sums = part.forward.vjp(part.score), _mixed_product(jacobian[kept], limits)
    if not network.predictor.random:
        return sums
    return *sums, *part.random_products(root, jacobian)


def _mixed_product(jacobian: Floats, limits: Floats) -> Floats:
    """J J', in single precision between rows whose squared lengths are below their limits."""
    strong = np.flatnonzero(np.einsum("pn,pn->p", jacobian, jacobian) >= limits if limits.any() else limits == 0)
    if 5 * len(strong) > len(jacobian):  # too many to gain by it
        return jacobian @ jacobian.T
    single = jacobian.astype(np.float32)
    gram = (single @ single.T).astype(float)
    exact = jacobian[strong] @ jacobian.T
    gram[strong] = exact
    gram[:, strong] = exact.T
    return gram
