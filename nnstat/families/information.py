"""Each row's Fisher information W about the outputs, in forms that are cheap to apply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nnstat._util.arrays import Floats, Integers


class Information(Protocol):
    """An m x m matrix for each row."""

    def root(self) -> Floats:
        """R (..., m, m, n) with R R' = W."""

    def times(self, values: Floats) -> Floats:
        """W u for values (..., m, n)."""


@dataclass(frozen=True)
class Diagonal:
    """Independent outputs, given the square roots (..., m, n) of their information."""

    roots: Floats

    def root(self) -> Floats:
        return diagonal(self.roots)

    def times(self, values: Floats) -> Floats:
        return self.roots * self.roots * values


@dataclass(frozen=True)
class Full:
    """Dependent outputs, given a root R (..., m, m, n) of their information."""

    roots: Floats

    def root(self) -> Floats:
        return self.roots

    def times(self, values: Floats) -> Floats:
        return np.einsum("...irn,...rn->...in", self.roots, np.einsum("...irn,...in->...rn", self.roots, values))


class Pair(Full):
    """Two dependent outputs, whose root is lower triangular."""

    @classmethod
    def of(cls, first: Floats, both: Floats, second: Floats) -> "Pair":
        """From the entries (..., 1, n) of W. A singular W is nudged, so that the root has an inverse."""
        first = np.sqrt(np.maximum(first, 1e-30))
        both = both / first
        second = np.sqrt(np.maximum(second - both * both, 1e-6 * np.abs(second) + 1e-30))
        return cls(np.stack([np.concatenate(row, axis=-2) for row in [(first, 0 * first), (both, second)]], axis=-3))

    def whitened(self, values: Floats) -> Floats:
        """R^-1 u for values (..., 2, n)."""
        first = values[..., 0, :] / self.roots[..., 0, 0, :]
        second = (values[..., 1, :] - self.roots[..., 1, 0, :] * first) / self.roots[..., 1, 1, :]
        return np.stack([first, second], axis=-2)


@dataclass(frozen=True)
class Pairs:
    """Independent pairs of dependent outputs, as one `Pair` whose arrays have an axis for them: (..., C, 2, n)."""

    pair: Pair

    def root(self) -> Floats:
        roots = self.pair.roots
        count = roots.shape[-4]
        if count > 1:
            roots = roots[..., None, :, :] * np.eye(count, dtype=roots.dtype)[:, None, :, None, None]
        return roots.reshape(*self.pair.roots.shape[:-4], 2 * count, 2 * count, -1)

    def times(self, values: Floats) -> Floats:
        return self._by_pair(self.pair.times, values)

    def whitened(self, values: Floats) -> Floats:
        """R^-1 u for values (..., 2 C, n)."""
        return self._by_pair(self.pair.whitened, values)

    @staticmethod
    def _by_pair(function: Callable[[Floats], Floats], values: Floats) -> Floats:
        found = function(values.reshape(*values.shape[:-2], -1, 2, values.shape[-1]))
        return found.reshape(*found.shape[:-3], *values.shape[-2:])


@dataclass(frozen=True)
class Classes:
    """A multinomial's ``C' (diag(p) - p p') C``, given the coding C (m + 1, m), p and the classes' ranks."""

    coding: Floats
    probabilities: Floats
    ranks: Integers

    def root(self) -> Floats:
        """`drop_class` of the root probabilities times `centred_coding`, with the terms of each class collected."""
        first, *others = np.argsort(self.ranks)
        roots = np.sqrt(self.probabilities)
        dropped = roots[..., first, None, :]
        centres = (self.coding.T @ self.probabilities + self.coding[first, :, None] * dropped) / (1 + dropped)
        root = np.subtract(self.coding[others].T[:, :, None], centres[..., None, :], order="C")
        root *= roots[..., None, others, :]
        return root

    def times(self, values: Floats) -> Floats:
        moves = self.probabilities * (self.coding @ values)
        return self.coding.T @ (moves - self.probabilities * moves.sum(axis=-2, keepdims=True))

    def centred_coding(self) -> Floats:
        """The derivative (..., m, m + 1, n) of the log probabilities by the outputs."""
        return self.coding.T[:, :, None] - (self.coding.T @ self.probabilities)[..., None, :]


def diagonal(values: Floats) -> Floats:
    """Values (..., m, n) as diagonal matrices (..., m, m, n)."""
    size = values.shape[-2]
    return values[..., None, :] if size == 1 else values[..., None, :] * np.eye(size, dtype=values.dtype)[:, :, None]


def drop_class(values: Floats, roots: Floats, ranks: Integers) -> Floats:
    """Reflect vectors over the m + 1 classes, orthogonal to the root probabilities, onto m coordinates."""
    first, *others = np.argsort(ranks)
    reflected = roots[..., others, :] / (1 + roots[..., first, None, :])
    return values[..., others, :] - reflected * values[..., first, None, :]
