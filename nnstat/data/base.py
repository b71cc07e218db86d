"""The one way in which fitting and inference reach rows: sums and maps over blocks.

A function that is passed here must depend on its block alone, so that it can be sent to wherever the rows are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np

from nnstat._util import blocks
from nnstat._util.arrays import Floats, Integers

Block = TypeVar("Block")
Other = TypeVar("Other")
Value = TypeVar("Value")

_PASS_CELLS = 2**20  # of the inputs, in one block


class Data(ABC, Generic[Block]):
    """Rows, wherever they are. `width` is how many values a function holds for each row, if that is many."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[[Block], Value], width: int | None = None) -> Iterator[Value]:
        """Yield a function of each block, in order."""

    def sum(self, function: Callable[[Block], Any], width: int | None = None) -> Any:
        """Add up a function of each block in double precision. It may give an array, or a tuple of them."""
        return blocks.added(self.map(function, width))

    @abstractmethod
    def cluster_sums(self, function: Callable[[Block], Floats], width: int) -> Iterator[Floats]:
        """Sum a function (k, rows) within each cluster, and yield a few clusters (k, clusters) at a time."""

    @abstractmethod
    def head(self, size: int) -> Block:
        """The first rows, in memory."""

    @abstractmethod
    def whole(self, purpose: str) -> Block:
        """All the rows in memory. Where they are not, `purpose` is refused by name."""

    @abstractmethod
    def transformed(self, function: Callable[[Block], Other]) -> "Data[Other]":
        """The rows after a function that works row by row, and whose result is itself rows in memory."""

    @property
    def local_blocks(self) -> list[Block]:
        """The blocks that `map` passes without a `width`, if they are in this process and so worth caching for."""
        return []

    @cached_property
    def nobs(self) -> float:
        """The number of observations."""
        return float(self.sum(lambda block: block.counts.sum()))  # type: ignore[attr-defined]

    @cached_property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.sum(lambda block: block.weights.sum()))  # type: ignore[attr-defined]


class InMemory(Data[Block]):
    """Rows in arrays. A block is a slice of them, of the same type."""

    counts: Floats
    clusters: Integers | None

    @abstractmethod
    def __getitem__(self, which: slice | Integers) -> Self: ...

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The number of inputs."""

    @property
    def safe_counts(self) -> Floats:
        """The counts, with 1 for a row that has none, to divide by."""
        return np.where(self.counts > 0, self.counts, 1)

    @cached_property
    def _cut(self) -> list[Any]:
        size = min(max(_PASS_CELLS // max(self.n_columns, 1), 4096), blocks.PASS_ROWS)
        cuts = blocks.row_blocks(len(self), size)
        return [] if len(cuts) == 1 else [self[cut] for cut in cuts]  # holding itself would delay its being freed

    @property
    def local_blocks(self) -> list[Any]:
        return self._cut or [self]

    def map(self, function: Callable[[Any], Value], width: int | None = None) -> Iterator[Value]:
        if width is None:
            return blocks.map_blocks(function, self.local_blocks)
        return blocks.map_blocks(lambda cut: function(self[cut]), blocks.jacobian_blocks(len(self), width))

    def cluster_sums(self, function: Callable[[Any], Floats], width: int) -> Iterator[Floats]:
        assert self.clusters is not None
        return blocks.group_sums(lambda rows: function(self[rows]), self.clusters, width)

    def head(self, size: int) -> Any:
        return self[:size]

    def whole(self, purpose: str) -> Any:
        return self

    def transformed(self, function: Callable[[Any], Any]) -> Any:
        return function(self)

    def is_whole(self, which: slice | Integers) -> bool:
        """Whether an index takes every row, in order."""
        return isinstance(which, slice) and which.indices(len(self)) == (0, len(self), 1)


def joined(data: Data[Any], function: Callable[[Any], Floats], width: int | None = None) -> Floats:
    """A function (..., rows) of every row, as one array."""
    return np.concatenate(list(data.map(function, width)), axis=-1)
