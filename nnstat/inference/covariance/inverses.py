"""Inverses and roots of positive semi-definite matrices, which may lack full rank."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from nnstat._util.arrays import Floats, Integers

RANK_TOLERANCE = 1e-13  # on a matrix scaled to a unit diagonal
_PANEL = 64  # columns of a root in one product
_LEAST_DIAGONAL = 1e-8  # smaller columns are not scaled up any further, so that rounding is not taken for information


@dataclass(frozen=True, eq=False)
class Inverse:
    """A generalised inverse ``root @ root.T`` of a positive semi-definite matrix, and that matrix's null space."""

    root: Floats
    null_space: Floats
    lengths: Floats


def invert(matrix: Floats) -> Inverse:
    """Invert by pivoted Cholesky, which finds the rank far faster than eigenvalues do. Overwrites `matrix`."""
    lengths, order, lower = _pivoted_cholesky(matrix)
    size, rank = lower.shape
    root = np.zeros((size, rank))
    null_space = np.zeros((size, size - rank))
    if rank:
        root[order[:rank]] = lapack.dtrtri(lower[:rank], lower=1)[0].T
    if rank < size:
        null_space[order[rank:]] = np.eye(size - rank)
        null_space = np.linalg.qr(null_space - root @ lower[rank:].T)[0] / lengths[:, None]
    root /= lengths[:, None]
    return Inverse(root, null_space, lengths)


class Whitener:
    """The product of a root's transpose with columns, in the root's precision.

    A root from `invert` is a triangle whose rows are shuffled. Taken in panels, its zeros cost nothing.
    """

    def __init__(self, root: Floats) -> None:
        rank = root.shape[1]
        firsts = _first_columns(root)
        self._order = np.argsort(firsts, kind="stable")[: np.count_nonzero(firsts < rank)]
        ends = [*range(0, rank, _PANEL), rank]
        counts = np.searchsorted(firsts[self._order], ends[1:])
        self._panels = [root[self._order[:count], start:end].T for count, start, end in zip(counts, ends, ends[1:])]
        self._rank = rank
        self._dtype = root.dtype

    def __call__(self, columns: Floats) -> Floats:
        ordered = columns.astype(self._dtype, copy=False)[self._order]
        whitened = np.empty((self._rank, columns.shape[1]), self._dtype)
        for start, panel in zip(range(0, self._rank, _PANEL), self._panels):
            np.matmul(panel, ordered[: panel.shape[1]], out=whitened[start : start + _PANEL])
        return whitened


def outer_product(root: Floats) -> Floats:
    """``root @ root.T`` in double precision. That of a shuffled triangle takes a third of the time."""
    firsts = _first_columns(root)
    root = root.astype(float, copy=False)
    if not np.array_equal(np.sort(firsts), np.arange(root.shape[1])):
        return root @ root.T
    upper = lapack.dlauum(root[np.argsort(firsts)].T, lower=1, overwrite_c=1)[0].T
    product = upper + upper.T
    product[np.diag_indices(len(product))] /= 2
    return product.take(firsts, axis=0).take(firsts, axis=1)


def _first_columns(root: Floats) -> Integers:
    """Where each row's first entry that is not zero lies; past the end if it has none."""
    return np.argmax(np.column_stack([root != 0, np.ones(len(root), bool)]), axis=1)


def square_root(matrix: Floats) -> Floats:
    """F with F F' equal to a positive semi-definite matrix, which it overwrites."""
    if np.isnan(np.diag(matrix)).any():  # the factorisation would stop at once, and give errors of zero
        return np.full((len(matrix), 1), np.nan)
    lengths, order, lower = _pivoted_cholesky(matrix)
    return lower[np.argsort(order)] * lengths[:, None]


def _pivoted_cholesky(matrix: Floats) -> tuple[Floats, Integers, Floats]:
    diagonal = np.abs(np.diag(matrix))  # an observed information can be negative where a fit is held by a bound
    typical = np.median(diagonal) if len(diagonal) else 0.0
    lengths = np.sqrt(np.maximum(diagonal, _LEAST_DIAGONAL * typical + 1e-200))
    matrix /= lengths
    matrix /= lengths[:, None]
    lower, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=RANK_TOLERANCE, lower=1, overwrite_a=1)
    return lengths, pivots - 1, np.triu(lower.T[:rank]).T
