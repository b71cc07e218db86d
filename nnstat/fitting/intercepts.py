"""Random intercepts, solved by their structure.

With D their own block of J'WJ plus their decay, and B their products with the weights, the intercepts follow the
weights by the coupling C = D^-1 B, and the weights alone see the Schur complement J'WJ - B'C. Each row has one level of
the first term, so that term's part of D is block diagonal. Any other terms are eliminated from it in the same way.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from nnstat._util.arrays import Floats
from nnstat._util.blocks import jacobian_blocks
from nnstat.fitting.curvature import Dense
from nnstat.predictor.layout import Predictor


@dataclass(frozen=True, eq=False)
class InterceptInverse:
    """``D^-1 = first' first + (root @ rest)' (root @ rest)``, with `first` and `rest` sparse and `root` small."""

    first: sparse.csr_array
    rest: sparse.csr_array
    root: Floats

    @classmethod
    def of(cls, predictor: Predictor, own: sparse.sparray, ridge: Floats) -> "InterceptInverse":
        """Invert the intercepts' block of J'WJ plus a ridge."""
        outputs = predictor.n_outputs
        levels = predictor.random[0].n_levels
        matrix = (own + sparse.diags_array(ridge)).tocsr()
        size = outputs * levels
        roots = np.linalg.inv(np.linalg.cholesky(matrix[:size, :size].tobsr((outputs, outputs)).data))
        first = sparse.bsr_array((roots, np.arange(levels), np.arange(levels + 1)), (size, len(ridge))).tocsr()
        shared = first @ matrix[:, size:]
        rest = (sparse.eye_array(len(ridge) - size, len(ridge), k=size) - shared.T @ first).tocsr()
        lower = np.linalg.cholesky((matrix[size:, size:] - shared.T @ shared).toarray())
        return cls(first, rest, linalg.lapack.dtrtri(lower, lower=1)[0] if len(lower) else lower)

    def solve(self, columns: Floats) -> Floats:
        """D^-1 times columns."""
        return self.first.T @ (self.first @ columns) + self.rest.T @ (self.root.T @ (self.root @ (self.rest @ columns)))

    def quadratic(self, columns: sparse.sparray) -> Floats:
        """The diagonal of Z' D^-1 Z for sparse columns Z."""
        total = (self.first @ columns).power(2).sum(axis=0)
        rest = (self.rest @ columns).T.tocsr()
        for block in jacobian_blocks(len(total), len(self.root)) if len(self.root) else ():
            total[block] += np.sum((rest[block] @ self.root.T) ** 2, axis=1)
        return total


class Arrow:
    """One network's J'WJ in the parts that `BlockEvaluation.arrow` gives."""

    def __init__(self, predictor: Predictor, gram: Floats, cross: Floats, own: sparse.sparray, single: bool) -> None:
        self.predictor = predictor
        self.gram = gram
        self.cross = cross
        self.own = own
        self.single = single

    def factorise(self, ridge: Floats) -> "Schur":
        return Schur(self, ridge)

    def eliminated(self, ridge: Floats) -> tuple[Floats, Floats, InterceptInverse]:
        """The Schur complement, the coupling and D^-1, given the intercepts' ridge."""
        inverse = InterceptInverse.of(self.predictor, self.own, ridge)
        coupling = inverse.solve(self.cross)
        return self.gram - self.cross.T @ coupling, coupling, inverse


class Schur:
    """The factorisation of an `Arrow` with a ridge (1, P)."""

    def __init__(self, arrow: Arrow, ridge: Floats) -> None:
        self._size = size = arrow.predictor.n_weights
        self._ridge = ridge[0, size:]
        complement, self._coupling, self._inverse = arrow.eliminated(self._ridge)
        self._weights = Dense(complement[None], arrow.single).factorise(ridge[:, :size])

    def solve(self, vectors: Floats) -> Floats:
        own = vectors[0, self._size :]
        weights = self._weights.solve(vectors[:, : self._size] - own @ self._coupling)[0]
        return np.concatenate([weights, self._inverse.solve(own) - self._coupling @ weights])[None]

    def data_shares(self) -> Floats:
        variances = self._inverse.quadratic(sparse.eye_array(len(self._ridge), format="csc"))
        variances += np.sum((self._coupling @ self._weights.inverse.T) ** 2, axis=1)
        return np.concatenate([self._weights.data_shares(), 1 - self._ridge * variances])

    def whiten(self, columns: Floats) -> Floats:
        return self._weights.whiten(columns)
