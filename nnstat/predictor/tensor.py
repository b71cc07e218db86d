"""Tensor products of two bases, of which curves by level and surfaces are made (Wood 2017, section 5.6)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from nnstat._util.arrays import TIE_DECIMALS, Floats, Integers
from nnstat.predictor.features import Curves, Definition, Features, Sources, unused_name
from nnstat.predictor.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Affine(Features):
    """Affine functions of one term's inputs, such as the indicators of a factor's levels.

    Attributes
    ----------
    read_rows
        Row 0 of x, and the term's rows.
    matrix : (features, read_rows)
    names
    """

    read_rows: Integers
    matrix: Floats
    names: tuple[str, ...]

    @classmethod
    def indicators(cls, names: Sequence[str], rows: Integers, points: Floats) -> "Affine":
        """The indicators of levels that lie at some points (rows, levels), in an order that ignores their labels."""
        order = np.lexsort(np.round(points, TIE_DECIMALS))
        corners = np.vstack([np.ones(len(order)), points[:, order]])
        return cls(np.append(0, rows), np.linalg.pinv(corners), tuple(names[level] for level in order))

    @classmethod
    def of_rows(cls, name: str, rows: Integers) -> "Affine":
        """A term's standardised inputs as they are."""
        names = [f"{name}_z{place}" for place in range(1, len(rows) + 1)] if len(rows) > 1 else [f"{name}_z"]
        return cls(np.append(0, rows), np.eye(len(rows), len(rows) + 1, 1), tuple(names))

    @cached_property
    def rows(self) -> Integers:  # type: ignore[override]
        return np.full(len(self.matrix), self.read_rows[-1])

    @cached_property
    def groups(self) -> Integers:  # type: ignore[override]
        return np.arange(len(self.matrix))

    def values(self, x: Floats) -> Floats:
        return self.matrix.astype(x.dtype) @ x[self.read_rows]

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        return self.matrix[:, 1:] @ moves[self.read_rows[1:]]

    def take(self, places: Integers) -> "Affine":
        return replace(self, matrix=self.matrix[places], names=tuple(self.names[place] for place in places))

    def definitions(self, scaling: Scaling, columns: Sequence[str]) -> list[Definition]:
        """A line for each, in the design's columns."""
        inputs = self.read_rows[1:] - 1
        biases = self.matrix @ np.append(1, scaling.origin[inputs])
        slopes = self.matrix[:, 1:] @ scaling.matrix[inputs].toarray()
        is_used = np.abs(slopes) > np.abs(slopes).max() / 10**TIE_DECIMALS
        return [
            Definition(
                unused_name(name, columns),
                "",
                np.round(bias, 14),
                {columns[column]: row[column] for column in np.flatnonzero(used).tolist()},
            )
            for name, bias, row, used in zip(self.names, biases, slopes, is_used)
        ]


@dataclass(frozen=True, eq=False)
class TensorProduct(Features):
    """Products of a unit along one input with a unit along another, or with the indicator of a level; or of two inputs.

    Attributes
    ----------
    first, second
    pairs : (2, features)
        The place in each of them.
    groups : (features,)
    names
        Of the groups.
    """

    is_separable: ClassVar[bool] = False

    first: Curves | Affine
    second: Curves | Affine
    pairs: Integers
    groups: Integers
    names: tuple[str, ...]

    @classmethod
    def of(cls, first: Curves, second: Curves | Affine, blocks: dict[str, tuple[int, int]]) -> "TensorProduct":
        """Every product within some named pairs of groups. Each pair has its own smoothing parameter."""
        pairs = [
            np.array(np.nonzero(np.outer(first.groups == left, second.groups == right)))
            for left, right in blocks.values()
        ]
        groups = np.repeat(np.arange(len(pairs)), [each.shape[1] for each in pairs])
        return cls(first, second, np.hstack(pairs), groups, tuple(blocks))

    @classmethod
    def plain(cls, first: Affine, second: Affine, name: str) -> "TensorProduct":
        """Every product, under one smoothing parameter."""
        pairs = np.indices((len(first), len(second))).reshape(2, -1)
        return cls(first, second, pairs, np.zeros(pairs.shape[1], int), (name,))

    @cached_property
    def rows(self) -> Integers:  # type: ignore[override]
        return self.first.rows[self.pairs[0]]

    def values(self, x: Floats) -> Floats:
        left, right = self.pairs
        return self.first.values(x)[left] * self.second.values(x)[right]

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        left, right = self.pairs
        along_first = self.first.tangents(x, moves)[left] * self.second.values(x)[right]
        return along_first + self.first.values(x)[left] * self.second.tangents(x, moves)[right]

    def reading(self, rows: Integers) -> Integers:
        left, right = self.pairs
        return np.flatnonzero(np.isin(left, self.first.reading(rows)) | np.isin(right, self.second.reading(rows)))

    def take(self, places: Integers) -> "TensorProduct":
        return replace(self, pairs=self.pairs[:, places], groups=self.groups[places])

    def sources(self, scaling: Scaling, columns: Sequence[str]) -> Sources:
        sides = [side.definitions(scaling, columns) for side in (self.first, self.second)]
        # A periodic unit has a line for its cosine before its own.
        lefts, rights = ([line.name for line in lines if line.function != "cos"] for lines in sides)
        factors = [(lefts[left], rights[right]) for left, right in self.pairs.T]
        taken = set(columns)
        products = [Definition(unused_name(":".join(two), taken), "*", 0, dict.fromkeys(two, 1.0)) for two in factors]
        lines = (*sides[0], *sides[1], *products)
        return Sources([line.name for line in products], np.zeros(len(self)), np.eye(len(self)), lines)

    def group_names(self, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
        return dict(enumerate(self.names))
