"""J'WJ and J C J' for a network with many outputs, without its Jacobian J.

The derivative of r combinations of the outputs by a layer's weight (i, t) is ``sources[i] * deltas[t, :]``. So for two
layers, the block of J'J sums a product of two sources times a product of two deltas:

    J'J[(i, t), (j, u)] = sum over rows of (sources[i] * sources[j]) * (deltas[t, :] @ deltas[u, :]).

The sum over the r combinations is taken first, and a row costs P^2 in place of r P^2. Each row's J C J' is the adjoint.
Within one layer both products are symmetric, and only their triangles are formed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.blocks import added, row_blocks
from nnstat.fitting.network import Network
from nnstat.predictor.forward import Forward

_MANY_OUTPUTS = 6  # with fewer, forming the products costs more than it saves
_PAIRS_AT_ONCE = 1024


def has_many_outputs(network: Network) -> bool:
    """Whether a network is better taken by layers. Eliminating random effects would mix the layers."""
    return network.predictor.n_outputs >= _MANY_OUTPUTS and not network.predictor.random


class _Pairs(NamedTuple):
    """The `first` and `second` members of some pairs, and the table (a, b) of each pair's place."""

    first: Integers
    second: Integers
    places: Integers

    @classmethod
    def of(cls, a: int, b: int, is_symmetric: bool) -> "_Pairs":
        first, second = np.triu_indices(a) if is_symmetric else np.indices((a, b)).reshape(2, -1)
        places = np.zeros((a, b), int)
        places[first, second] = np.arange(len(first))
        return cls(first, second, np.maximum(places, places.T) if is_symmetric else places)

    def taken(self, matrices: Floats) -> Floats:
        """The pairs' entries (n, pairs) of matrices (n, a, b)."""
        return matrices.reshape(len(matrices), -1).take(self.first * matrices.shape[2] + self.second, axis=1)

    def products(self, left: Floats, right: Floats) -> Iterator[tuple[slice, Floats]]:
        """Those (pairs, n) of the rows of two arrays, a part at a time."""
        for part in row_blocks(len(self.first), _PAIRS_AT_ONCE):
            yield part, left[self.first[part]] * right[self.second[part]]


class _Block(NamedTuple):
    """Two layers, with their pairs of sources and of targets."""

    left: int
    right: int
    sources: _Pairs
    targets: _Pairs


@dataclass(frozen=True, eq=False)
class LayerPairs:
    """A symmetric matrix over some estimates, as a table (pairs of sources, pairs of targets) for each two layers.

    Any ancillary parameters count as a last layer, whose one source is constant.

    Attributes
    ----------
    sources, targets
        For each layer, the places of the sources that are kept, and the number of targets.
    places
        Those of the kept estimates among all.
    """

    sources: Sequence[Integers]
    targets: Sequence[int]
    places: Integers

    @classmethod
    def of(cls, network: Network, is_wanted: Flags) -> "LayerPairs":
        """Keep the sources that have any of the wanted estimates."""
        layers = [*network.predictor.split(is_wanted[: len(network.params)]), is_wanted[None, len(network.params) :]]
        are_kept = [layer.any(axis=1) for layer in layers]
        targets = [layer.shape[1] for layer in layers]
        places = np.flatnonzero(np.concatenate([is_kept.repeat(count) for is_kept, count in zip(are_kept, targets)]))
        return cls(list(map(np.flatnonzero, are_kept)), targets, places)

    @cached_property
    def _blocks(self) -> list[_Block]:
        used = [layer for layer, sources in enumerate(self.sources) if len(sources)]
        return [
            _Block(
                left,
                right,
                _Pairs.of(len(self.sources[left]), len(self.sources[right]), left == right),
                _Pairs.of(self.targets[left], self.targets[right], left == right),
            )
            for left, right in combinations_with_replacement(used, 2)
        ]

    @cached_property
    def _slices(self) -> list[slice]:
        sizes = [len(sources) * count for sources, count in zip(self.sources, self.targets)]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]

    def _values(self, forward: Forward) -> list[Floats]:
        return [values[kept] for values, kept in zip([*forward.sources, forward.x[:1]], self.sources)]

    def gram_tables(self, forward: Forward, seeds: Floats) -> tuple[Floats, ...]:
        """The weights' tables of J'J on a block of rows, for some combinations (m, r, n) of the outputs."""
        deltas = list(map(by_row, forward.deltas(seeds)))
        values = self._values(forward)
        tables = []
        for left, right, sources, targets in self._blocks:
            products = targets.taken(deltas[left] @ deltas[right].swapaxes(1, 2))
            table = np.empty((len(sources.first), len(targets.first)))
            for part, pairs in sources.products(values[left], values[right]):
                np.matmul(pairs, products, out=table[part])
            tables.append(table)
        return tuple(tables)

    def matrix(self, tables: Sequence[Floats]) -> Floats:
        """The matrix over `places` that some `gram_tables` stand for."""
        matrix = np.empty((len(self.places), len(self.places)))
        for (left, right, sources, targets), table in zip(self._blocks, tables):
            block = matrix[self._slices[left], self._slices[right]]
            for rows, places in zip(np.split(block, len(sources.places)), sources.places):
                rows[:] = table[places].take(targets.places, axis=1).swapaxes(0, 1).reshape(rows.shape)
            if left != right:
                matrix[self._slices[right], self._slices[left]] = block.T
        return matrix

    def covariance_tables(self, covariance: Floats) -> list[Floats]:
        """From C over `places`, the tables that take products of sources to the covariances of the layers' sums."""
        tables = []
        for left, right, sources, targets in self._blocks:
            block = covariance[self._slices[left], self._slices[right]]
            block = block.reshape(len(self.sources[left]), self.targets[left], -1, self.targets[right])
            by_pair = block[sources.first, :, sources.second]
            table = targets.taken(by_pair)
            if left == right:  # halved, since `covariances` adds the transpose; one product stands for both orders
                table += targets.taken(by_pair.swapaxes(1, 2))
                table /= np.where(sources.first == sources.second, 4, 2)[:, None]
            tables.append(table)
        return tables

    def covariances(self, tables: Sequence[Floats], forward: Forward, seeds: Floats, by_ancillary: Floats) -> Floats:
        """Each row's J C J' (n, r, r), given the combinations' slopes by the outputs and by `ancillary` (e, r, n)."""
        deltas = list(map(by_row, [*forward.deltas(seeds), by_ancillary]))
        values = self._values(forward)
        half = np.zeros((seeds.shape[2], seeds.shape[1], seeds.shape[1]))
        for (left, right, sources, targets), table in zip(self._blocks, tables):
            of_sums = added(pairs.T @ table[part] for part, pairs in sources.products(values[left], values[right]))
            half += deltas[left].swapaxes(1, 2) @ (of_sums.take(targets.places, axis=1) @ deltas[right])
        return half + half.swapaxes(1, 2)


def by_row(values: Floats) -> Floats:
    """Values (a, b, n) as a matrix for each row (n, a, b), laid out for BLAS."""
    return np.ascontiguousarray(np.moveaxis(values, -1, 0))
