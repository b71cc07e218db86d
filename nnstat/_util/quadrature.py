"""Rules for the expectation of a function of independent standard normal variables."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from nnstat._util.arrays import Floats
from nnstat._util.blocks import jacobian_blocks

REACH = 6  # of a trapezoid rule, in standard deviations
_STEP_IN_SDS = 0.8
_LONGEST_STEP = 0.5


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


@dataclass(frozen=True, eq=False)
class Lattice:
    """The trapezoid rule for normals with some means (d, n) and standard deviations (n,), on nodes that all share.

    So a function is evaluated once, however many the means are, and only the weights depend on them. The error falls
    exponentially as the step shrinks. It is under 1e-6 for a logistic or a survival curve.
    """

    means: Floats
    sds: Floats

    @cached_property
    def _step(self) -> float:
        return min(_STEP_IN_SDS * self.sds.min(), _LONGEST_STEP)

    @cached_property
    def _ends(self) -> Floats:
        """The first and the last node (d, 2) of each axis, in steps."""
        lowest = np.min(self.means - REACH * self.sds, axis=1)
        highest = np.max(self.means + REACH * self.sds, axis=1)
        return np.column_stack([np.floor(lowest / self._step), np.ceil(highest / self._step)])

    @property
    def size(self) -> float:
        """The number of nodes. It is not finite if a standard deviation is zero, or a mean is missing."""
        return float(np.prod(np.diff(self._ends) + 1))

    @cached_property
    def _axes(self) -> list[Floats]:
        return [self._step * np.arange(first, last + 1) for first, last in self._ends]

    @property
    def points(self) -> Floats:
        """The nodes (d, size)."""
        return np.reshape(np.meshgrid(*self._axes, indexing="ij"), (len(self.means), -1))

    @cached_property
    def _weights(self) -> list[Floats]:
        """For each axis, the weights (nodes, n). A node's weight is the product of its axes'."""
        pairs = zip(self._axes, self.means)
        densities = [np.exp(-(((axis[:, None] - means) / self.sds) ** 2) / 2) for axis, means in pairs]
        return [each / each.sum(axis=0) for each in densities]

    def averages(self, values: Floats) -> Floats:
        """The expectations (..., n) of a function that has these values (..., size) at the `points`."""
        *others, last = self._weights
        table = values.reshape(-1, len(last))

        def on_block(block: slice) -> Floats:
            sums = table @ last[:, block]
            for weights in reversed(others):
                sums = np.einsum("ijn,jn->in", sums.reshape(-1, *weights[:, block].shape), weights[:, block])
            return sums

        parts = list(map(on_block, jacobian_blocks(len(self.sds), max(len(table), 1))))
        return np.hstack(parts).reshape(*values.shape[:-1], len(self.sds))
