"""The inverse of D = Z'WZ + ridge, the random effects' own block of the curvature.

Each row has one level of the first term, so that term's part of D is block diagonal and is eliminated exactly. What
it leaves of the other terms is the Schur complement S. Crossed terms fill S in, and factorising it would cost the cube
of their levels. So only the smallest terms are factorised, and any larger ones are solved by conjugate gradients,
preconditioned by their diagonal blocks. Variances and the determinant then come from a few random probes of that
solver (Hutchinson, 1990; Ubaru, Chen and Saad, 2017), as Kuendig and Sigrist (2025) propose for crossed effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from nnstat._util.arrays import Floats
from nnstat._util.blocks import jacobian_blocks

_ALWAYS_FACTORISED = 500  # columns of S
_ITERATION_COST = 5e4  # for each product between terms, in operations of a factorisation
_ROUNDING = 1e-13  # of the diagonal, which may dwarf the ridge
_PROBES = 32  # their noise in a variance's estimate is under a fifth of its standard error
_TOLERANCE = 1e-6  # of a residual's length
_ROUGH_TOLERANCE = 1e-3
_PROBE_TOLERANCE = 1e-2
_MOST_ITERATIONS = 1000


class RandomGram(NamedTuple):
    """Z'WZ, cut at the end of the first term.

    Attributes
    ----------
    shapes
        Each term's levels, and its parameters d for each level.
    first : (levels, d, d)
    between, rest
        The products of the first term with the others, and of the others with themselves. None if there are none.
    """

    shapes: tuple[tuple[int, int], ...]
    first: Floats
    between: sparse.csr_array | None
    rest: sparse.csr_array | None

    @classmethod
    def of(cls, matrix: sparse.sparray, shapes: Sequence[tuple[int, int]]) -> "RandomGram":
        """Cut a sparse matrix."""
        levels, width = shapes[0]
        size = levels * width
        matrix = matrix.tocsr()
        first = _diagonal_blocks(matrix, 0, levels, width)
        if len(shapes) == 1:
            return cls(tuple(shapes), first, None, None)
        return cls(tuple(shapes), first, matrix[:size, size:], matrix[size:, size:])

    @property
    def is_factorised(self) -> bool:
        """Whether factorising all of S costs less than iterating would, so that its inverse is exact."""
        if self.between is None:
            return True
        size = self.between.shape[1]
        return size <= _ALWAYS_FACTORISED or size**3 < _ITERATION_COST * self.between.nnz

    def blocks(self) -> list[Floats]:
        """Each term's diagonal blocks (levels, d, d)."""
        starts = np.cumsum([0, *(levels * width for levels, width in self.shapes[1:])])
        return [self.first, *(_diagonal_blocks(self.rest, at, *shape) for at, shape in zip(starts, self.shapes[1:]))]

    def times(self, changes: Sequence[Floats]) -> "RandomGram":
        """T'Z'WZT, where T repeats one matrix (d, d) for each level of each term."""
        first = changes[0].T @ self.first @ changes[0]
        if self.between is None:
            return self._replace(first=first)
        repeated = [np.tile(change, (levels, 1, 1)) for change, (levels, _) in zip(changes, self.shapes)]
        left = _block_diagonal(repeated[:1])
        right = _block_diagonal(repeated[1:])
        between = (left.T @ self.between @ right).tocsr()
        return RandomGram(self.shapes, first, between, (right.T @ self.rest @ right).tocsr())

    def inverse(self, ridge: Floats) -> "RandomInverse":
        """D^-1."""
        levels, width = self.shapes[0]
        size = levels * width
        first = np.linalg.inv(
            self.first * (1 + _ROUNDING * np.eye(width)) + ridge[:size].reshape(levels, width, 1) * np.eye(width)
        )
        if self.between is None or self.rest is None:
            return RandomInverse(self.shapes, first)
        follow = _block_diagonal([first]) @ self.between
        rest = (self.rest + sparse.diags_array(ridge[size:] + _ROUNDING * self.rest.diagonal())).tocsr()
        roots = []
        start = 0
        for levels, width in self.shapes[1:]:
            if self.is_factorised or rest.shape[0] - start <= _ALWAYS_FACTORISED:
                break
            own = slice(start, start + levels * width)
            blocks = _diagonal_blocks(rest, start, levels, width)
            blocks -= _block_products(self.between[:, own], follow[:, own], width)
            roots.append(np.linalg.inv(np.linalg.cholesky(blocks)))
            start = own.stop
        small = (rest[start:, start:] - self.between[:, start:].T @ follow[:, start:]).toarray()
        root = linalg.lapack.dtrtri(np.linalg.cholesky(small), lower=1)[0] if len(small) else small
        if not roots:
            return RandomInverse(self.shapes, first, follow, root)
        return RandomInverse(self.shapes, first, follow, root, _block_diagonal(roots), self.between, rest)


class _Probed(NamedTuple):
    """Estimates of what S^-1 and log det S have beyond the preconditioner's.

    The first is ``left @ right.T``. With the whitened S = I + E it is -E + E S^-1 E, and E is zero in S's own diagonal
    blocks. For those, ``left @ own_right.T`` leaves that term out, whose noise would drown a small variance.
    """

    left: Floats
    right: Floats
    own_right: Floats
    log_determinant: float


@dataclass(frozen=True, eq=False)
class RandomInverse:
    """D^-1 = diag(first, 0) + R S^-1 R', where R' = [-follow', I].

    Attributes
    ----------
    shapes
    first : (levels, d, d)
        The inverses of the first term's blocks.
    follow
        Those times the first term's products with the others. None if there are no others.
    root, large_root
        The inverse Cholesky factors of S on the smallest terms, and of its diagonal blocks on any larger ones.
    between, rest
        The parts of D that give products with S, if there are larger terms.
    """

    shapes: tuple[tuple[int, int], ...]
    first: Floats
    follow: sparse.csr_array | None = None
    root: Floats | None = None
    large_root: sparse.csr_array | None = None
    between: sparse.csr_array | None = None
    rest: sparse.csr_array | None = None

    @property
    def _size(self) -> int:
        return self.first.shape[0] * self.first.shape[1]

    @property
    def _n_large(self) -> int:
        return 0 if self.large_root is None else self.large_root.shape[0]

    def solve(self, columns: Floats) -> Floats:
        """D^-1 times a vector or columns."""
        return self._solve(columns.reshape(len(columns), -1), _TOLERANCE)[0].reshape(columns.shape)

    def project(self, columns: Floats) -> tuple[Floats, Floats]:
        """X = D^-1 B for many columns B, and B'D^-1 B.

        Iterations stop early, and leave residuals R. The error of B'X + X'R is only of the second order in those.
        """
        solved, shortfall = self._solve(columns, _ROUGH_TOLERANCE)
        return solved, columns.T @ solved + shortfall

    def _solve(self, columns: Floats, tolerance: float) -> tuple[Floats, Floats | float]:
        """X and X'R."""
        top = columns[: self._size]
        solved = (self.first @ top.reshape(*self.first.shape[:2], -1)).reshape(top.shape)
        if self.follow is None:
            return solved, 0.0
        whitened = self._whiten(columns[self._size :] - self.follow.T @ top)
        shortfall: Floats | float = 0.0
        if self._n_large:
            found = (self._single if tolerance > _TOLERANCE else self)._iterate(whitened, tolerance)[0].astype(float)
            shortfall = found.T @ (whitened - self._times(found))
            whitened = found
        others = self._unwhiten(whitened)
        return np.vstack([solved - self.follow @ others, others]), shortfall

    @cached_property
    def _single(self) -> "RandomInverse":
        """The same in single precision, which is enough for a rough solve, and halves the memory that it reads."""
        matrices = {name: getattr(self, name) for name in ("follow", "root", "large_root", "between", "rest")}
        return replace(self, **{name: matrix.astype(np.float32) for name, matrix in matrices.items()})

    def _times(self, columns: Floats) -> Floats:
        """The whitened S times columns."""
        assert self.between is not None
        moves = self._unwhiten(columns)
        return self._whiten(self.rest @ moves - self.between.T @ (self.follow @ moves))

    def quadratic(self, columns: sparse.sparray) -> Floats:
        """The diagonal of Z' D^-1 Z for sparse columns Z."""
        columns = columns.tocsr()
        top = columns[: self._size]
        total = (top * (_block_diagonal([self.first]) @ top)).sum(axis=0)
        if self.follow is not None:
            total += self._products(columns[self._size :] - self.follow.T @ top, 1)[:, 0, 0]
        return total

    @cached_property
    def blocks(self) -> list[Floats]:
        """Each term's diagonal blocks (levels, d, d) of D^-1."""
        if self.follow is None:
            return [self.first]
        found = [self.first + self._products(self.follow.T, self.shapes[0][1])]
        start = 0
        for levels, width in self.shapes[1:]:
            units = sparse.eye_array(self.follow.shape[1], levels * width, k=-start)
            found.append(self._products(units, width, is_own=True))
            start += levels * width
        return found

    @property
    def diagonal(self) -> Floats:
        """The diagonal of D^-1."""
        return np.concatenate([np.einsum("lii->li", each).ravel() for each in self.blocks])

    @property
    def log_determinant(self) -> float:
        """log det D."""
        total = -np.linalg.slogdet(self.first)[1].sum()
        for root in (self.root, self.large_root):
            total -= 0 if root is None else 2 * np.log(root.diagonal()).sum()
        return float(total + (self._probed.log_determinant if self._n_large else 0))

    def _whiten(self, columns: Floats) -> Floats:
        small = self.root @ columns[self._n_large :]
        return np.vstack([self.large_root @ columns[: self._n_large], small]) if self._n_large else small

    def _unwhiten(self, columns: Floats) -> Floats:
        assert self.root is not None
        small = self.root.T @ columns[self._n_large :]
        return small if self.large_root is None else np.vstack([self.large_root.T @ columns[: self._n_large], small])

    def _products(self, columns: sparse.sparray, width: int, is_own: bool = False) -> Floats:
        """The diagonal blocks of C' S^-1 C, for sparse columns C in runs of `width`, which may be S's own."""
        assert self.root is not None
        rows = columns.T.tocsr()
        total = np.zeros((rows.shape[0] // width, width, width))
        small = rows[:, self._n_large :]
        root = np.ascontiguousarray(self.root.T)
        for block in jacobian_blocks(len(total), width * len(root)) if small.nnz else ():
            whitened = (small[width * block.start : width * block.stop] @ root).reshape(-1, width, len(root))
            total[block] = np.einsum("lik,ljk->lij", whitened, whitened)
        if self.large_root is not None:
            large = rows[:, : self._n_large] @ self.large_root.T
            total += _block_products(large.T, large.T, width)
            probed = self._probed
            factors = probed.left, probed.own_right if is_own else probed.right
            left, right = ((rows @ each).reshape(len(total), width, -1) for each in factors)
            excess = np.einsum("lik,ljk->lij", left, right)
            total += (excess + excess.swapaxes(1, 2)) / 2
        return total

    @cached_property
    def _probed(self) -> _Probed:
        assert self.rest is not None
        size = self.rest.shape[0]
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (size, _PROBES))
        solved, lengths, ratios = self._single._iterate(probes, _PROBE_TOLERANCE)
        logs = [_lanczos_log(own[own > 0], ratio[own > 0]) for own, ratio in zip(lengths.T, ratios.T)]
        factors = (solved - probes) / _PROBES, probes, probes - self._times(probes)
        left, right, own_right = map(self._unwhiten, factors)
        return _Probed(left, right, own_right, size * float(np.mean(logs)))

    def _iterate(self, targets: Floats, tolerance: float) -> tuple[Floats, Floats, Floats]:
        """Conjugate gradients on the whitened S, for all columns at once. Also gives each step's two coefficients."""
        assert self.root is not None
        residuals = targets.astype(self.root.dtype)
        solved = np.zeros_like(residuals)
        directions = residuals.copy()
        squares = np.einsum("ik,ik->k", residuals, residuals)
        enough = tolerance**2 * squares
        lengths: list[Floats] = []
        ratios = []
        while (is_open := squares > enough).any() and len(lengths) < _MOST_ITERATIONS:
            images = self._times(directions)
            lengths.append(np.where(is_open, squares / np.einsum("ik,ik->k", directions, images), 0))
            solved += lengths[-1] * directions
            residuals -= lengths[-1] * images
            previous = squares
            squares = np.einsum("ik,ik->k", residuals, residuals)
            ratios.append(np.where(is_open, squares / previous, 0))
            directions *= ratios[-1]
            directions += residuals
        return solved, np.array(lengths), np.array(ratios)


def _lanczos_log(lengths: Floats, ratios: Floats) -> float:
    """v' log(B) v for the unit vector v from which conjugate gradients on B took steps with these coefficients."""
    diagonal = 1 / lengths + np.append(0, ratios[:-1] / lengths[:-1])
    values, vectors = linalg.eigh_tridiagonal(diagonal, np.sqrt(ratios[:-1]) / lengths[:-1])
    return float(vectors[0] ** 2 @ np.log(values))


def _diagonal_blocks(matrix: sparse.csr_array, start: int, levels: int, width: int) -> Floats:
    blocks = np.empty((levels, width, width))
    for lag in range(width):
        diagonal = matrix.diagonal(lag)[start:]
        for i in range(width - lag):
            blocks[:, i, i + lag] = blocks[:, i + lag, i] = diagonal[i::width][:levels]
    return blocks


def _block_products(left: sparse.sparray, right: sparse.sparray, width: int) -> Floats:
    """The diagonal blocks of the symmetric product left' right."""
    if width == 1:
        return (left * right).sum(axis=0)[:, None, None]
    lefts = [left.tocsc()[:, i::width] for i in range(width)]
    rights = [right.tocsc()[:, i::width] for i in range(width)]
    return np.array([[(first * second).sum(axis=0) for second in rights] for first in lefts]).T


def _block_diagonal(stacks: Sequence[Floats]) -> sparse.csr_array:
    """The matrix whose diagonal holds the blocks of each stack (levels, d, d) in turn."""
    widths = np.concatenate([np.full(len(each) * each.shape[1], each.shape[1]) for each in stacks])
    starts = np.cumsum([0, *(len(each) * each.shape[1] for each in stacks)])
    columns = [
        np.broadcast_to(np.arange(start, stop).reshape(len(each), 1, -1), each.shape).ravel()
        for each, start, stop in zip(stacks, starts, starts[1:])
    ]
    values = np.concatenate([each.ravel() for each in stacks])
    return sparse.csr_array((values, np.concatenate(columns), np.append(0, np.cumsum(widths))), (len(widths),) * 2)
