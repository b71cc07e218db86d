"""Fixed functions of the standardised inputs, which a component reads."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.predictor.scaling import Scaling


class Definition(NamedTuple):
    """A line of the equation: ``name = function(bias + sum(weight * source))``.

    The function is "logistic", "2 logistic - 1", "cos", or "" for none. With "*" the line is the sources' product.
    """

    name: str
    function: str
    bias: float
    weights: dict[str, float]


class Sources(NamedTuple):
    """Features as users see them: ``features = zero + slope.T @ values``, for the values of `names`.

    A name is a design column's, or is among the `definitions`.
    """

    names: list[str]
    zero: Floats
    slope: Floats
    definitions: tuple[Definition, ...] = ()

    @classmethod
    def joined(cls, parts: Sequence["Sources"]) -> "Sources":
        """The sources of several sets of features, one after another."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            [name for part in parts for name in part.names],
            np.concatenate([part.zero for part in parts]),
            block_diag(*(part.slope for part in parts)),
            tuple(line for part in parts for line in part.definitions),
        )


class Features(ABC):
    """A map from standardised inputs x (1 + inputs, n), whose row 0 holds ones, to features.

    Those that only serve a test need `values` alone.

    Attributes
    ----------
    groups : (features,)
        Features that share a number, counted from 0, share a decay.
    rows : (features,)
        A row of x that each feature reads. If `is_separable`, it reads none of another term.
    """

    is_separable: ClassVar[bool] = True

    groups: Integers
    rows: Integers

    def __len__(self) -> int:
        return len(self.groups)

    @abstractmethod
    def values(self, x: Floats) -> Floats:
        """The features (features, n), in the precision of x."""

    def write(self, x: Floats, out: Floats) -> Floats:
        """Put the values in an array, and return it."""
        out[...] = self.values(x)
        return out

    def read(self, x: Floats) -> Floats:
        """The features under a row of ones."""
        sources = np.empty((1 + len(self), x.shape[1]), x.dtype)
        sources[0] = x[0]
        self.write(x, sources[1:])
        return sources

    def reading(self, rows: Integers) -> Integers:
        """The places of the features that change with some rows of x, which are those of whole terms."""
        return np.flatnonzero((self.rows[:, None] == rows).any(axis=1))

    def take(self, places: Integers) -> "Features":
        """Some of the features, in rising order, for their values alone."""
        raise NotImplementedError

    def at_zero(self, origin: Floats) -> Floats:
        """The features where their reported sources are zero, given x (1 + inputs,) at the data's own zero."""
        return np.zeros(len(self))

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        """The derivative (features, n) of `values` along a change (1 + inputs, n) or (1 + inputs, 1) in x."""
        raise NotImplementedError

    def sources(self, scaling: Scaling, columns: Sequence[str]) -> Sources:
        """The features in the data's units, given the names of the design columns."""
        raise NotImplementedError

    def group_names(self, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
        """A name for each group, in the order of the formula, given the term of each design column."""
        raise NotImplementedError


def unused_name(name: str, taken: Collection[str]) -> str:
    """A generated name, with as many underscores after it as keep it apart from the user's own."""
    while name in taken:
        name += "_"
    return name


def names_by_term(rows: Integers, groups: Integers, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
    """The term that each group of features reads, in the order of the formula."""
    return {int(group): terms[column] for column, group in sorted(zip(scaling.first_columns[rows - 1], groups))}


@dataclass(frozen=True, eq=False)
class Columns(Features):
    """Some rows of x as they are.

    Attributes
    ----------
    rows : (features,)
    groups
    columns
        The design columns that are reported for them, constant ones included.
    """

    rows: Integers
    groups: Integers
    columns: tuple[int, ...] = ()

    @classmethod
    def first(cls, groups: Integers, columns: Sequence[int] = ()) -> "Columns":
        """The leading rows of x, one for each entry of `groups`."""
        return cls(np.arange(1, 1 + len(groups)), groups, tuple(columns))

    @cached_property
    def _where(self) -> slice | Integers:
        rows = self.rows
        is_run = not len(rows) or (np.diff(rows) == 1).all()
        return slice(int(rows[0]) if len(rows) else 1, int(rows[-1]) + 1 if len(rows) else 1) if is_run else rows

    def values(self, x: Floats) -> Floats:
        return x[self._where]

    def take(self, places: Integers) -> "Columns":
        return Columns(self.rows[places], self.groups[places])

    def read(self, x: Floats) -> Floats:
        where = self._where
        return x[: where.stop] if isinstance(where, slice) and where.start == 1 else super().read(x)

    def at_zero(self, origin: Floats) -> Floats:
        return origin[self.rows]

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        return np.broadcast_to(moves[self._where], (len(self), x.shape[1]))

    def sources(self, scaling: Scaling, columns: Sequence[str]) -> Sources:
        slope = scaling.matrix.toarray()[self.rows - 1][:, list(self.columns)].T
        return Sources([columns[column] for column in self.columns], scaling.origin[self.rows - 1], slope)

    def group_names(self, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
        return names_by_term(self.rows, self.groups, scaling, terms)


@dataclass(frozen=True, eq=False)
class Curves(Features):
    """Fixed units ``tanh(slope * (u - centre))``, each along one input u that is a single design column.

    With a finite period, ``u - centre`` gives way to its angle's cosine less 1: a bump that recurs.

    Attributes
    ----------
    rows, slopes, centres, periods, groups : (features,)
    suffix
        Tells the units' names from those of other curves of the same input.
    """

    rows: Integers
    slopes: Floats
    centres: Floats
    periods: Floats
    groups: Integers
    suffix: str = "s"

    def take(self, places: Integers) -> "Curves":
        return replace(
            self, **{name: getattr(self, name)[places] for name in ("rows", "slopes", "centres", "periods", "groups")}
        )

    @classmethod
    def of(cls, blocks: Sequence[tuple[int, Floats, Floats, float]]) -> "Curves":
        """The units of some blocks, each a group: its row of x, slopes, centres and period."""
        table = [np.broadcast_arrays(*block, group) for group, block in enumerate(blocks)]
        rows, slopes, centres, periods, groups = np.hstack([np.zeros((5, 0)), *table])
        return cls(rows.astype(int), slopes, centres, periods, groups.astype(int))

    @cached_property
    def is_trend(self) -> Flags:
        """Which groups are one unit, which stands for a linear term that levels off."""
        return np.bincount(self.groups) == 1

    def as_blocks(self) -> list[tuple[int, Floats, Floats, float]]:
        """The inverse of `of`."""
        blocks = (self.take(np.flatnonzero(self.groups == group)) for group in np.unique(self.groups))
        return [(each.rows[0], each.slopes, each.centres, each.periods[0]) for each in blocks]

    def blocks(self, kept: Flags) -> "Curves":
        """The units of some of the groups."""
        taken = self.take(np.flatnonzero(kept[self.groups]))
        return replace(taken, groups=(np.cumsum(kept) - 1)[taken.groups])

    @cached_property
    def _recurring(self) -> Integers:
        return np.flatnonzero(np.isfinite(self.periods))

    @cached_property
    def _entry(self) -> tuple[Integers, Floats, Floats]:
        """The rows of x that are read, the weights that give each unit's argument or angle, and that one's slope."""
        rates = np.where(np.isfinite(self.periods), 2 * np.pi / self.periods, self.slopes)
        read, places = np.unique(np.append(0, self.rows), return_inverse=True)
        weights = np.zeros((len(self), len(read)))
        weights[:, 0] = -rates * self.centres
        weights[np.arange(len(self)), places[1:]] = rates
        return read, weights, rates

    def values(self, x: Floats) -> Floats:
        return self.write(x, np.empty((len(self), x.shape[1]), x.dtype))

    def write(self, x: Floats, out: Floats) -> Floats:
        read, weights, _ = self._entry
        which = self._recurring
        np.matmul(weights.astype(x.dtype), x[read], out=out)
        if len(which):
            out[..., which, :] = (np.cos(out[..., which, :]) - 1) * self.slopes[which, None]
        return np.tanh(out, out=out)

    def at_zero(self, origin: Floats) -> Floats:
        return np.full(len(self), -1.0)

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        read, weights, rates = self._entry
        which = self._recurring
        tangents = (1 - self.values(x) ** 2) * self.slopes[:, None]
        tangents[which] *= -rates[which, None] * np.sin(weights[which] @ x[read])
        return tangents * moves[self.rows]

    def sources(self, scaling: Scaling, columns: Sequence[str]) -> Sources:
        names = []
        lines = []
        counts = dict[str, int]()
        taken = set(columns)
        for row, slope, centre, period in zip(self.rows, self.slopes, self.centres, self.periods):
            place, origin, gain = scaling.line(row)
            source = columns[place]
            bias = origin - centre
            counts[source] = counts.get(source, 0) + 1
            names.append(name := unused_name(f"{source}_{self.suffix}{counts[source]}", taken))
            if np.isfinite(period):
                turn = 2 * np.pi / period
                cosine = unused_name(f"{name}_cos", taken)
                lines.append(Definition(cosine, "cos", turn * bias, {source: turn * gain}))
                source = cosine
                bias = -1.0
                gain = 1.0
            lines.append(Definition(name, "logistic", 2 * slope * bias, {source: 2 * slope * gain}))
        return Sources(names, np.full(len(self), -1.0), 2 * np.eye(len(self)), tuple(lines))

    def definitions(self, scaling: Scaling, columns: Sequence[str]) -> list[Definition]:
        """The lines of the units as they are, between -1 and 1."""
        lines = self.sources(scaling, columns).definitions
        return [line._replace(function="2 logistic - 1") if line.function == "logistic" else line for line in lines]

    def group_names(self, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
        named = names_by_term(self.rows, self.groups, scaling, terms)

        def kind(group: int) -> str:
            if self.is_trend[group]:
                return "trend"
            has_next = named.get(group + 1) == named[group] and not self.is_trend[group + 1]
            return "gentle curve" if has_next else "curve"

        return {group: f"{name} ({kind(group)})" for group, name in named.items()}


@dataclass(frozen=True, eq=False)
class Stacked(Features):
    """Several sets of features, one after another, each with groups of its own."""

    parts: tuple[Features, ...]

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum([0, *(part.groups.max(initial=-1) + 1 for part in self.parts)])

    @cached_property
    def groups(self) -> Integers:  # type: ignore[override]
        return np.concatenate([start + part.groups for start, part in zip(self._starts, self.parts)])

    @cached_property
    def rows(self) -> Integers:  # type: ignore[override]
        return np.concatenate([part.rows for part in self.parts])

    def values(self, x: Floats) -> Floats:
        return self.read(x)[1:]

    def write(self, x: Floats, out: Floats) -> Floats:
        start = 0
        for part in self.parts:
            start += len(part.write(x, out[start : start + len(part)]))
        return out

    def take(self, places: Integers) -> Features:
        ends = np.cumsum([len(part) for part in self.parts])
        owned = zip(self.parts, ends, np.split(places, np.searchsorted(places, ends[:-1])))
        parts = tuple(part.take(own - end + len(part)) for part, end, own in owned if len(own))
        return parts[0] if len(parts) == 1 else Stacked(parts or (Columns(places, places),))

    def at_zero(self, origin: Floats) -> Floats:
        return np.concatenate([part.at_zero(origin) for part in self.parts])

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        return np.vstack([part.tangents(x, moves) for part in self.parts])

    def sources(self, scaling: Scaling, columns: Sequence[str]) -> Sources:
        return Sources.joined([part.sources(scaling, columns) for part in self.parts])

    def group_names(self, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
        named = zip(self._starts, (part.group_names(scaling, terms) for part in self.parts))
        return {int(start + group): name for start, names in named for group, name in names.items()}


@dataclass(frozen=True, eq=False)
class Mixtures(Features):
    """Fixed sums of other features, such as an input's fitted curve.

    Attributes
    ----------
    inner
    matrix : (features, 1 + inner features)
    groups : (features,)
    rows : (features,)
        A row of x from the term that each feature stands for, which names it.
    suffix
    """

    inner: Features
    matrix: Floats
    groups: Integers
    rows: Integers
    suffix: str

    def values(self, x: Floats) -> Floats:
        matrix = self.matrix.astype(x.dtype)
        return matrix[:, 1:] @ self.inner.values(x) + matrix[:, :1]

    def take(self, places: Integers) -> "Mixtures":
        used = np.flatnonzero(self.matrix[places, 1:].any(axis=0))
        matrix = self.matrix[np.ix_(places, np.r_[0, 1 + used])]
        return replace(
            self, inner=self.inner.take(used), matrix=matrix, groups=self.groups[places], rows=self.rows[places]
        )

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        return self.matrix[:, 1:] @ self.inner.tangents(x, moves)

    def sources(self, scaling: Scaling, columns: Sequence[str]) -> Sources:
        inner = self.inner.sources(scaling, columns)
        names = [f"{columns[place]}_{self.suffix}" for place in scaling.first_columns[self.rows - 1]]
        names = [
            name + str(names[:k].count(name) + 1) if names.count(name) > 1 else name for k, name in enumerate(names)
        ]
        names = [unused_name(name, columns) for name in names]
        biases = self.matrix[:, 0] + self.matrix[:, 1:] @ inner.zero
        weights = self.matrix[:, 1:] @ inner.slope.T
        lines = [
            Definition(name, "", bias, {inner.names[k]: row[k] for k in np.flatnonzero(row)})
            for name, bias, row in zip(names, biases, weights)
        ]
        return Sources(names, np.zeros(len(self)), np.eye(len(self)), (*inner.definitions, *lines))

    def group_names(self, scaling: Scaling, terms: Sequence[str]) -> dict[int, str]:
        named = names_by_term(self.rows, self.groups, scaling, terms)
        return {group: f"{name} ({self.suffix})" for group, name in named.items()}
