"""The one basis in which the correction and the tests look for curves and interactions.

A number's curves are Chebyshev polynomials in u = (x - median) / sqrt((x - median)^2 + spread^2), which is bounded, so
that no far-out row has a curve to itself. They are orthonormal to each other and to x, from the gentlest up, as in
Neyman's (1937) smooth test. A periodic input has harmonics instead. Interactions are tensor products of these.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from nnstat._util.arrays import TIE_DECIMALS, Floats, Integers, weighted_median, winsorised
from nnstat.design import Term
from nnstat.predictor.features import Features
from nnstat.predictor.scaling import Scaling

MOST_ORDER = 8
LOW_ORDER = 3  # the curves up to this order are the gentle ones

_DEGREES = np.array([2, 1, *range(3, MOST_ORDER + 1)])  # the first degree is nearly x itself, so the parabola leads
_LEAST_NEW = 1e-5  # of a column's squared length; if those before it leave less, it adds only rounding
CENTRAL_STEP = 1e-5  # of a standardised input, for a central difference


@dataclass(frozen=True, eq=False)
class Polynomials(Features):
    """Polynomials in bounded transforms of single inputs, orthonormal to each other and to the input on a sample.

    Attributes
    ----------
    rows, groups : (features,)
    shapes : (features, 4)
        The centre and spread of the transform, and the middle and half the width of its range.
    coefficients : (features, 2 + degrees)
        Of the input, a constant, and Chebyshev's polynomials.
    """

    rows: Integers
    groups: Integers
    shapes: Floats
    coefficients: Floats

    @classmethod
    def learn(cls, x: Floats, weights: Floats, rows: Integers, most: int, reach: float) -> "Polynomials":
        """At most so many curves for each of some rows of x. An input with few values has fewer.

        u is nearly linear in x within `reach` mean absolute deviations of the median.
        """
        centres = np.array([weighted_median(x[row], weights) for row in rows])
        deviations = [np.abs(winsorised(x[row], weights) - centre) @ weights for row, centre in zip(rows, centres)]
        spreads = reach * np.array([deviation or 1.0 for deviation in deviations])
        squashed = _squashed(x[rows], np.column_stack([centres, spreads, 0 * centres, 1 + 0 * centres]))
        low = squashed.min(axis=1)
        high = squashed.max(axis=1)
        shapes = np.column_stack([centres, spreads, (high + low) / 2, np.where(high > low, high - low, 1) / 2])
        bases = (_basis(x[[row]], shape[None])[:, 0] for row, shape in zip(rows, shapes))
        found = [_beyond_the_line((basis * weights) @ basis.T)[:most] for basis in bases]
        counts = np.array([len(each) for each in found], int)
        coefficients = np.vstack([np.zeros((0, 2 + len(_DEGREES))), *found])
        return cls(np.repeat(rows, counts), np.zeros(counts.sum(), int), shapes.repeat(counts, axis=0), coefficients)

    @cached_property
    def _runs(self) -> Integers:
        return np.flatnonzero(np.diff(self.rows, prepend=-1, append=-1))

    @property
    def orders(self) -> Integers:
        """Each curve's place among those of its input, from 1."""
        return 1 + np.arange(len(self)) - np.repeat(self._runs[:-1], np.diff(self._runs))

    @cached_property
    def _batches(self) -> list[tuple[Integers, Floats]]:
        """The places (inputs, curves) of the inputs with equally many curves, and the coefficients that those use."""
        counts = np.diff(self._runs)
        batches = []
        for count in set(counts.tolist()):
            places = self._runs[:-1][counts == count, None] + np.arange(count)
            coefficients = self.coefficients[places]
            batches.append((places, coefficients[..., : 1 + np.flatnonzero(coefficients.any(axis=(0, 1)))[-1]]))
        return batches

    def values(self, x: Floats) -> Floats:
        return self._shifted(x, 0)

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        return (self._shifted(x, CENTRAL_STEP) - self._shifted(x, -CENTRAL_STEP)) * (
            moves[self.rows] / (2 * CENTRAL_STEP)
        )

    def _shifted(self, x: Floats, shift: float) -> Floats:
        values = np.empty((len(self), x.shape[1]))
        for places, coefficients in self._batches:
            basis = _basis(x[self.rows[places[:, 0]]] + shift, self.shapes[places[:, 0]], coefficients.shape[2])
            values[places] = coefficients @ basis.swapaxes(0, 1)
        return values

    def take(self, places: Integers) -> Self:
        return type(self)(self.rows[places], self.groups[places], self.shapes[places], self.coefficients[places])


def _squashed(x: Floats, shapes: Floats) -> Floats:
    centre, spread, middle, reach = shapes.T[:, :, None]
    squashed = x - centre
    squashed /= np.sqrt(np.square(squashed) + spread**2)
    squashed -= middle
    squashed *= 1 / reach
    return squashed.clip(-1, 1, out=squashed)


def _basis(x: Floats, shapes: Floats, size: int = 2 + len(_DEGREES)) -> Floats:
    basis = np.empty((size, *x.shape))
    basis[0] = x
    basis[1] = 1
    basis[2] = _squashed(x, shapes)
    twice = 2 * basis[2]
    for degree in range(3, size):
        np.multiply(twice, basis[degree - 1], out=basis[degree])
        basis[degree] -= basis[degree - 2]
    return basis


def _beyond_the_line(gram: Floats) -> Floats:
    """The coefficients of the orthonormal curves, given the products of `_basis`."""
    order = np.array([1, 0, *(1 + _DEGREES)])
    vectors, kept = gram_schmidt(gram[np.ix_(order, order)], np.diag(gram)[order])
    return vectors[kept > 1][:, np.argsort(order)]


def gram_schmidt(gram: Floats, squared_lengths: Floats) -> tuple[Floats, Integers]:
    """Orthonormal combinations (kept, columns) of columns with these products, in order, and the places of the kept.

    A column is skipped if what the earlier ones leave of it is negligible beside its entry in `squared_lengths`.
    """
    vectors = np.zeros(gram.shape)
    kept: list[int] = []
    for place, squared_length in enumerate(squared_lengths):
        earlier = vectors[: len(kept)]
        vector = -(earlier @ gram[place]) @ earlier
        vector[place] += 1
        if (square := vector @ gram @ vector) > _LEAST_NEW * squared_length > 0:
            vectors[len(kept)] = vector / np.sqrt(square)
            kept.append(place)
    return vectors[: len(kept)], np.array(kept, int)


@dataclass(frozen=True, eq=False)
class Harmonics(Features):
    """``sqrt(2) cos(order * rate * u - phase)``: a cosine and a sine of each order, for inputs u that have a period.

    Attributes
    ----------
    rows, orders, rates, phases : (features,)
    """

    rows: Integers
    orders: Integers
    rates: Floats
    phases: Floats

    @classmethod
    def learn(cls, x: Floats, terms: Sequence[Term], scaling: Scaling, most: int = MOST_ORDER // 2) -> "Harmonics":
        """At most so many orders for each periodic term, and no more than its distinct values can tell apart."""
        table = []
        for term in terms:
            for row in scaling.rows_of(term.columns) if term.kind.cycle else ():
                period = abs(scaling.matrix[[row - 1]].sum()) * (term.kind.cycle or np.inf)
                distinct = len(np.unique(np.round((x[row] - x[row, 0]) / period, TIE_DECIMALS) % 1))
                table += [(row, order, 2 * np.pi / period) for order in range(1, min(most, distinct // 2) + 1)]
        rows, orders, rates = np.reshape(sorted(table), (-1, 3)).repeat(2, axis=0).T
        return cls(rows.astype(int), orders.astype(int), rates, np.resize([0, np.pi / 2], len(rows)))

    @cached_property
    def groups(self) -> Integers:  # type: ignore[override]
        return np.zeros(len(self.rows), int)

    def _angles(self, x: Floats) -> Floats:
        return (self.orders * self.rates)[:, None] * x[self.rows] - self.phases[:, None]

    def values(self, x: Floats) -> Floats:
        return np.sqrt(2) * np.cos(self._angles(x))

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        return -np.sqrt(2) * (self.orders * self.rates)[:, None] * np.sin(self._angles(x)) * moves[self.rows]

    def take(self, places: Integers) -> Self:
        return type(self)(self.rows[places], self.orders[places], self.rates[places], self.phases[places])


@dataclass(frozen=True, eq=False)
class Products(Features):
    """Products of two atoms, of which the first is the constant.

    Attributes
    ----------
    atoms
    terms : (features, 2)
        Places among the atoms.
    """

    is_separable: ClassVar[bool] = False

    atoms: Features
    terms: Integers

    @cached_property
    def groups(self) -> Integers:  # type: ignore[override]
        return np.zeros(len(self.terms), int)

    def values(self, x: Floats) -> Floats:
        return self.write(x, np.empty((len(self), x.shape[1]), x.dtype))

    def write(self, x: Floats, out: Floats) -> Floats:
        atoms = self.atoms.values(x)
        for place, (first, second) in enumerate(self.terms.tolist()):  # taking all at once would copy them twice
            np.multiply(atoms[first], atoms[second], out=out[..., place, :])
        return out

    def tangents(self, x: Floats, moves: Floats) -> Floats:
        tangents = self.atoms.tangents(x, moves)
        first, second = self.terms.T
        if not second.any():
            return tangents[first]
        atoms = self.atoms.values(x)
        return tangents[first] * atoms[second] + atoms[first] * tangents[second]

    def reading(self, rows: Integers) -> Integers:
        reads = np.zeros(len(self.atoms), bool)
        reads[self.atoms.reading(rows)] = True
        return np.flatnonzero(reads[self.terms].any(axis=1))

    def take(self, places: Integers) -> Self:
        used = np.union1d(0, self.terms[places])
        return replace(self, atoms=self.atoms.take(used), terms=np.searchsorted(used, self.terms[places]))
