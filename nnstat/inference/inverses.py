"""Inverses and roots of positive semi-definite matrices, which may lack full rank."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from nnstat.arrays import Floats, Integers

RANK_TOLERANCE = 1e-13  # on a matrix scaled to a unit diagonal
_LEAST_DIAGONAL = 1e-8  # smaller columns are not scaled up any further, so that rounding is not taken for information


@dataclass(frozen=True, eq=False)
class Inverse:
    """A generalised inverse ``root @ root.T`` of a positive semi-definite matrix, and that matrix's null space."""

    root: Floats
    null_space: Floats
    lengths: Floats


def invert(matrix: Floats, tolerance: float = RANK_TOLERANCE) -> Inverse:
    """Invert by pivoted Cholesky, which finds the rank far faster than eigenvalues do. Overwrites `matrix`."""
    lengths, order, lower = _pivoted_cholesky(matrix, tolerance)
    size, rank = lower.shape
    root, null_space = np.zeros((size, rank)), np.zeros((size, size - rank))
    if rank:
        root[order[:rank]] = lapack.dtrtri(lower[:rank], lower=1)[0].T
    if rank < size:
        null_space[order[rank:]] = np.eye(size - rank)
        null_space = np.linalg.qr(null_space - root @ lower[rank:].T)[0] / lengths[:, None]
    root /= lengths[:, None]
    return Inverse(root, null_space, lengths)


def square_root(matrix: Floats) -> Floats:
    """F with F F' equal to a positive semi-definite matrix, which it overwrites."""
    lengths, order, lower = _pivoted_cholesky(matrix)
    return lower[np.argsort(order)] * lengths[:, None]


def _pivoted_cholesky(matrix: Floats, tolerance: float = RANK_TOLERANCE) -> tuple[Floats, Integers, Floats]:
    diagonal = np.diag(matrix)
    lengths = np.sqrt(np.maximum(diagonal, _LEAST_DIAGONAL * np.median(diagonal) + 1e-200))
    matrix /= lengths
    matrix /= lengths[:, None]
    lower, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=1, overwrite_a=1)
    return lengths, pivots - 1, np.tril(lower[:, :rank])
