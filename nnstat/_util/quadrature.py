"""Rules for the expectation of a function of independent standard normal variables."""

from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from nnstat._util.arrays import Floats


@cache
def hermite_rule(points: tuple[int, ...]) -> tuple[Floats, Floats]:
    """The nodes (K, axes) and weights (K,) of the product of Gauss-Hermite rules with so many points on each axis."""
    nodes, weights = zip(*map(hermegauss, points))
    products = np.prod(list(product(*weights)), axis=1)
    return np.array(list(product(*nodes))), products / products.sum()


@cache
def axis_rule(dimensions: int) -> tuple[Floats, Floats]:
    """Two nodes on each axis, which is the least that is exact for cubics."""
    nodes = np.sqrt(dimensions) * np.vstack([np.eye(dimensions), -np.eye(dimensions)])
    return nodes, np.full(len(nodes), 1 / len(nodes))
