"""The curvature of a predictor with random effects, which are eliminated from it.

With D their own block of J'WJ plus their ridge, and B their products with the weights, the effects follow the weights
by the coupling C = D^-1 B, and the weights alone see the Schur complement J'WJ - B'C.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats
from nnstat.fitting.curvature import Dense
from nnstat.fitting.random_inverse import RandomGram, RandomInverse
from nnstat.predictor.layout import Predictor

_SAME_RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Elimination:
    """The random effects move by minus `coupling` (effects, P) times the others' move, and `inverse` is D^-1."""

    coupling: Floats
    inverse: RandomInverse

    def reduced(self, gradients: Floats) -> Floats:
        """Gradients by the others and then the effects, as gradients by the others when the effects follow them."""
        size = self.coupling.shape[1]
        return gradients[:size] - self.coupling.T @ gradients[size:]

    def completed(self, moves: Floats, gradients: Floats) -> Floats:
        """A^-1 times gradients by the others and the effects, given the others' part of that."""
        return np.concatenate([moves, self.inverse.solve(gradients[len(moves) :]) - self.coupling @ moves])

    def variances(self, root: Floats) -> Floats:
        """The effects' diagonal of A^-1, where ``root @ root.T`` is the others' block."""
        return self.inverse.diagonal + np.sum((self.coupling @ root) ** 2, axis=1)


class Arrow:
    """One network's J'WJ in parts: weights by weights, effects by weights, and effects by effects."""

    def __init__(self, gram: Floats, cross: Floats, own: RandomGram, single: bool = False) -> None:
        self.gram = gram
        self.cross = cross
        self.own = own
        self.single = single
        self._last: tuple[Floats, Floats, Elimination] | None = None

    @classmethod
    def of(cls, predictor: Predictor, gram: Floats, cross: Floats, own: sparse.sparray, single: bool) -> "Arrow":
        """From the sums of `BlockEvaluation.arrow`."""
        shapes = [(term.n_levels, term.width * predictor.n_outputs) for term in predictor.random]
        return cls(gram, cross, RandomGram.of(own, shapes), single)

    def factorise(self, ridge: Floats) -> "Schur":
        return Schur(self, ridge)

    def eliminate(self, ridge: Floats) -> tuple[Floats, Elimination]:
        """The Schur complement, given the effects' ridge. That changes far less often than the weights' does."""
        if self._last is None or np.abs(self._last[0] / ridge - 1).max() > _SAME_RIDGE:
            inverse = self.own.inverse(ridge)
            coupling, absorbed = inverse.project(self.cross)
            self._last = ridge, self.gram - absorbed, Elimination(coupling, inverse)
        return self._last[1:]

    def times(self, changes: Sequence[Floats]) -> "Arrow":
        """The curvature by new effects v, where each level of each term has u = T v for a change T (d, d)."""
        cross = by_level([change.T for change in changes], self.own.shapes, self.cross)
        return Arrow(self.gram, cross, self.own.times(changes), self.single)


def by_level(matrices: Sequence[Floats], shapes: Sequence[tuple[int, int]], values: Floats) -> Floats:
    """Multiply each level's part of a vector or of columns (effects, ...) by its term's matrix."""
    parts = np.split(values, np.cumsum([levels * width for levels, width in shapes[:-1]], dtype=int))
    products = [matrix @ part.reshape(*shape, -1) for matrix, shape, part in zip(matrices, shapes, parts)]
    return np.concatenate([each.reshape(part.shape) for each, part in zip(products, parts)])


class Schur:
    """The factorisation of an `Arrow` with a ridge (1, P)."""

    def __init__(self, arrow: Arrow, ridge: Floats) -> None:
        size = len(arrow.gram)
        self._size = size
        self._ridge = ridge[0, size:]
        complement, self.elimination = arrow.eliminate(self._ridge)
        self.weights = Dense(complement[None], arrow.single).factorise(ridge[:, :size])

    def solve(self, vectors: Floats) -> Floats:
        moves = self.weights.solve(self.elimination.reduced(vectors[0])[None])[0]
        own = self.elimination.inverse.project(vectors[:, self._size :].T)[0][:, 0]  # a step need not be exact
        return np.concatenate([moves, own - self.elimination.coupling @ moves])[None]

    @cached_property
    def _variances(self) -> Floats:
        return self.elimination.variances(self.weights.inverse.T)

    def data_shares(self) -> Floats:
        return np.concatenate([self.weights.data_shares(), 1 - self._ridge * self._variances])

    def whiten(self, columns: Floats) -> Floats:
        return self.weights.whiten(columns)
