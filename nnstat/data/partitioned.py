"""Rows that stay on Dask's workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from nnstat._util import blocks
from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import Block, Data
from nnstat.design import Partitions, Sample
from nnstat.design.frames.contents import label_hashes

_CLUSTER_CELLS = 2**22  # of the sums of clusters, in one pass


@dataclass(frozen=True, eq=False)
class Partitioned(Data[Block]):
    """Rows that each pass reads anew from a Dask DataFrame.

    Attributes
    ----------
    partitions
    read
        Turns a sample into rows in memory. It is sent to the workers.
    pilot
        Some of the rows, at the driver, in an order of which every prefix is a fair sample.
    totals
        The number of rows, the number of observations, and the sum of the weights.
    n_clusters
        The number of clusters, whose codes on the workers are `cluster_keys`.
    disp
        Whether a pass shows its progress.
    """

    partitions: Partitions
    read: Callable[[Sample], Any]
    pilot: Any
    totals: Floats
    n_clusters: int = 0
    disp: bool | None = None

    @classmethod
    def of(cls, partitions: Partitions, read: Callable[[Sample], Any], pilot: Any) -> "Partitioned[Any]":
        """Count the rows, in a pass that also meets any that cannot be read."""
        return cls(partitions, read, pilot, np.zeros(3))._counted()

    def _counted(self) -> "Partitioned[Any]":
        totals = self.sum(lambda block: np.array([len(block), block.counts.sum(), block.weights.sum()]))
        return replace(self, totals=totals)

    def __len__(self) -> int:
        return int(self.totals[0])

    @cached_property
    def nobs(self) -> float:
        return float(self.totals[1])

    @cached_property
    def total_weight(self) -> float:
        return float(self.totals[2])

    def map(self, function: Callable[[Any], Any], width: int | None = None) -> Iterator[Any]:
        return iter(self._fold(lambda rows: list(rows.map(function, width)), lambda lists: sum(lists, [])))

    def sum(self, function: Callable[[Any], Any], width: int | None = None) -> Any:
        return self._fold(lambda rows: rows.sum(function, width), _added)

    def cluster_sums(self, function: Callable[[Any], Floats], width: int) -> Iterator[Floats]:
        """Clusters may span partitions, so their sums are merged by key. Many clusters take several passes."""
        passes = -(-self.n_clusters * width // _CLUSTER_CELLS)
        for share in range(passes):

            def on_rows(rows: Any, share: int = share) -> tuple[Integers, Floats] | None:
                rows = rows if passes == 1 else rows[np.flatnonzero(rows.clusters % passes == share)]
                if not len(rows):
                    return None
                return np.unique(rows.clusters), np.hstack(list(rows.cluster_sums(function, width)))

            if (found := self._fold(on_rows, _merged_by_key)) is not None:
                yield found[1]

    def head(self, size: int) -> Any:
        return self.pilot.head(size)

    def whole(self, purpose: str) -> NoReturn:
        refuse_partitions(purpose)

    def transformed(self, function: Callable[[Any], Any]) -> "Partitioned[Any]":
        read = self.read
        pilot = function(self.pilot)
        rows = replace(self, read=lambda sample: function(read(sample)), pilot=pilot)
        is_same = np.array_equal(pilot.weights, self.pilot.weights) and np.array_equal(pilot.counts, self.pilot.counts)
        return rows if is_same else rows._counted()

    def _fold(self, function: Callable[[Any], Any], combine: Callable[[list[Any]], Any]) -> Any:
        read = self.read
        return self.partitions.fold(lambda sample: function(read(sample)), combine, self.disp)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Partitioned[Block]":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("A function that is sent to the workers must not refer to the data as a whole.")


def refuse_partitions(purpose: str) -> NoReturn:
    """Say that something cannot be done for rows on Dask."""
    raise ValueError(
        f"{purpose} needs all the rows in memory, and these are in a Dask DataFrame. Fit data.compute(), or a sample."
    )


def cluster_keys(sample: Sample, column: str) -> Integers:
    """Codes for clusters that every partition agrees on without a table: 63 bits of each label's hash."""
    return (label_hashes(sample.align(column, "groups"), column) >> np.uint64(1)).astype(np.int64)


def count_clusters(partitions: Partitions, column: str) -> int:
    """The number of labels in a column, among the rows that the model uses."""

    def merged(parts: list[Integers]) -> Integers:
        return np.unique(np.concatenate(parts))

    return len(partitions.fold(lambda sample: np.unique(cluster_keys(sample, column)), merged, None))


def _added(parts: list[Any]) -> Any:
    # Sums are made in place, and an answer that Dask holds may be read-only, or be needed again after a failure.
    first = parts[0]
    own = tuple(part.copy() for part in first) if isinstance(first, tuple) else first.copy()
    return blocks.added(iter([own, *parts[1:]]))


def _merged_by_key(parts: list[tuple[Integers, Floats] | None]) -> tuple[Integers, Floats] | None:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    keys, places = np.unique(np.concatenate([keys for keys, _ in present]), return_inverse=True)
    members = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
    return keys, (members @ np.vstack([sums.T for _, sums in present])).T
