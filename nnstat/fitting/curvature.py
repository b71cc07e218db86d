"""The curvature J'WJ, behind one interface: add a diagonal ridge, then solve, whiten or count parameters.

`Dense` holds the matrix. `Kronecker` approximates it layer by layer, for networks too wide to form it. When either is
only approximate, `conjugate_gradients` uses it as the preconditioner for exact matrix-free products.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from nnstat._util.arrays import Floats
from nnstat.predictor.layout import Predictor, join

MOST_LEVERAGE = 0.9  # beyond it a residual says too little about the noise to be stretched any further
_SINGLE_PRECISION = 2e-6  # the relative error of a matrix accumulated in single precision
_MOST_ITERATIONS = 25
_LITTLE = 0.3  # Nash's rule stops where an iteration gains less than this share of the average one


class Factorisation(Protocol):
    """A = J'WJ + diag(ridge), factorised for each network of a batch."""

    def solve(self, vectors: Floats) -> Floats:
        """A^-1 v for each network, (B, P)."""

    def data_shares(self) -> Floats:
        """The diagonal (P,) of A^-1 J'WJ for the first network: how far the data, not the ridge, fix each weight."""

    def whiten(self, columns: Floats) -> Floats:
        """U with U'U = C' A^-1 C, for columns C (P, k) and the first network."""


class Curvature(Protocol):
    """J'WJ for each network of a batch."""

    def factorise(self, ridge: Floats) -> Factorisation:
        """Add a ridge (B, P), which must be the same for all the weights that leave one source."""


class Dense:
    """J'WJ as matrices (B, P, P), in the precision in which they were accumulated."""

    def __init__(self, matrices: Floats, single: bool = False) -> None:
        self.matrices = matrices.astype("float32") if single else matrices

    def factorise(self, ridge: Floats) -> "Cholesky":
        return Cholesky(self.matrices, ridge)


class Cholesky:
    """Lower Cholesky factors. Where rounding has left a matrix indefinite, its ridge is raised until it is not."""

    def __init__(self, matrices: Floats, ridge: Floats) -> None:
        step = matrices.shape[1] + 1
        single = matrices.dtype == np.float32
        diagonals = matrices.reshape(len(matrices), -1)[:, ::step]
        error = _SINGLE_PRECISION * single
        factorise, self._substitute = (lapack.spotrf, blas.strsv) if single else (lapack.dpotrf, blas.dtrsv)
        self._ridge = ridge + error * diagonals if error else ridge.copy()
        copies = matrices.copy()
        copies.reshape(len(matrices), -1)[:, ::step] += self._ridge
        self._lower = copies.swapaxes(1, 2)  # symmetric, so this only gives LAPACK the memory order that it wants
        self._inverse: Floats | None = None
        for index, lower in enumerate(self._lower):
            share = max(error, 1e-15)
            while factorise(lower, 1, 1, 1)[1] and share < 1:
                share *= 10
                self._ridge[index] = ridge[index] + share * diagonals[index]
                lower[:] = matrices[index] + np.diag(self._ridge[index])

    def solve(self, vectors: Floats) -> Floats:
        solutions = vectors.astype(self._lower.dtype)
        for lower, vector in zip(self._lower, solutions):
            self._substitute(lower, vector, 1, 0, 1, 0, 0, 1)
            self._substitute(lower, vector, 1, 0, 1, 1, 0, 1)
        return solutions.astype(float, copy=False)

    def data_shares(self) -> Floats:
        return 1 - self._ridge[0] * np.einsum("ij,ij->j", self.inverse, self.inverse)

    def whiten(self, columns: Floats) -> Floats:
        multiply = blas.get_blas_funcs("trmm", (columns,))
        return multiply(1.0, self.inverse, columns.T, side=1, lower=1, trans_a=1).T

    @property
    def inverse(self) -> Floats:
        """The inverse of the first factor."""
        if self._inverse is None:
            self._inverse = lapack.get_lapack_funcs("trtri", (self._lower,))(self._lower[0], lower=1)[0]
        return self._inverse


class Kronecker:
    """Each layer's block of J'WJ as (moments of its sources) x (moments of its deltas), for one network.

    This is the approximation of Martens and Grosse (2015). A ridge that varies by source alone keeps it exactly
    invertible.
    """

    def __init__(self, predictor: Predictor, sources: list[Floats], deltas: list[Floats]) -> None:
        self._predictor = predictor
        self._sources = sources
        self._deltas = [np.linalg.eigh(moments) for moments in deltas]

    def factorise(self, ridge: Floats) -> "Eigenbases":
        parts = []
        ridges = []
        for moments, (values, right), layer in zip(self._sources, self._deltas, self._predictor.split(ridge[0])):
            scale = np.maximum(layer.min(axis=1), _SINGLE_PRECISION * values[-1]) ** -0.5
            ridges.append(np.repeat(scale**-2, len(values)))
            strengths, left = np.linalg.eigh(moments * scale * scale[:, None])
            parts.append((scale[:, None] * left, 1 / (np.abs(np.outer(strengths, values)) + 1), right))
        return Eigenbases(self._predictor, parts, np.concatenate(ridges))


class Eigenbases:
    """For each layer, bases of its sources and of its targets in which A^-1 is diagonal, and that diagonal."""

    def __init__(self, predictor: Predictor, parts: list[tuple[Floats, Floats, Floats]], ridge: Floats) -> None:
        self._ridge = ridge
        self._split = predictor.split
        self._parts = parts

    def solve(self, vectors: Floats) -> Floats:
        layers = zip(self._parts, self._split(vectors))
        return join([left @ (left.T @ layer @ right * gains) @ right.T for (left, gains, right), layer in layers])

    def data_shares(self) -> Floats:
        inverse = join([left**2 @ gains @ right.T**2 for left, gains, right in self._parts])
        return 1 - self._ridge * inverse

    def whiten(self, columns: Floats) -> Floats:
        layers = zip(self._parts, self._split(columns.T))
        # One product for all the columns is many times quicker than a stack of thin ones.
        turned = (
            np.einsum("ps,npt->nst", left, layer, optimize=True) @ right * np.sqrt(gains)
            for (left, gains, right), layer in layers
        )
        return join(list(turned)).T


def conjugate_gradients(
    product: Callable[[Floats], Floats], factor: Factorisation, vector: Floats
) -> tuple[Floats, int]:
    """Solve A x = vector (1, P) roughly, and count the iterations.

    They stop once one adds little to the fall in the quadratic (Nash, 2000).
    """
    solution = np.zeros_like(vector)
    residual = vector
    direction = factor.solve(residual)
    size = np.vdot(residual, direction)
    fall = 0.0
    iterations = 0
    while size > 0 and iterations < _MOST_ITERATIONS:
        iterations += 1
        image = product(direction)
        length = size / np.vdot(direction, image)
        solution += length * direction
        fall += length * size
        if iterations * length * size < _LITTLE * fall:
            break
        residual = residual - length * image
        preconditioned = factor.solve(residual)
        previous = size
        size = np.vdot(residual, preconditioned)
        direction = preconditioned + size / previous * direction
    return solution, iterations
