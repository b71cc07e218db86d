"""Columns that a correction adds to a fit: curves of single inputs, and products of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers, weighted_median, winsorised
from nnstat.design import Term
from nnstat.predictor.features import Features
from nnstat.predictor.scaling import Scaling

_DEGREES = np.array([2, 1, 3, 4, 5, 6, 7, 8])  # the first degree is nearly the input itself, so a parabola comes first
_SPREADS = 2.5  # mean absolute deviations, within which the squashed input is nearly linear
_LEAST_NEW = 0.003  # of a polynomial's size, that must be left by those before it
_STEP = 1e-5  # of a standardised input, for a central difference
LOW_ORDERS = 3  # how many of an input's curves are gentle

_UNNOTICED = 1.0  # the prior variance of a variable's own first curve, in squared standard errors
_FLAT = 1e6


@dataclass(frozen=True, eq=False)
class Polynomials(Features):
    """Polynomials in bounded transforms of single inputs, orthonormal to each other and to the input on a sample.

    Attributes
    ----------
    rows, groups : (features,)
    shapes : (features, 4)
        The centre and spread of the transform, and the middle and half the width of its range.
    coefficients : (features, 2 + degrees)
        Of a constant, the input, and Chebyshev's polynomials.
    """

    rows: Integers
    groups: Integers
    shapes: Floats
    coefficients: Floats

    @classmethod
    def learn(cls, x: Floats, weights: Floats, rows: Integers, most: int = len(_DEGREES)) -> "Polynomials":
        """At most so many curves for each of some rows of x. An input with few values has fewer."""
        centres = np.array([weighted_median(x[row], weights) for row in rows])
        deviations = [np.abs(winsorised(x[row], weights) - centre) @ weights for row, centre in zip(rows, centres)]
        spreads = np.maximum(_SPREADS * np.array(deviations), 1e-12)
        squashed = _squashed(x[rows], np.column_stack([centres, spreads, 0 * centres, 1 + 0 * centres]))
        low = squashed.min(axis=1)
        high = squashed.max(axis=1)
        shapes = np.column_stack([centres, spreads, (high + low) / 2, np.maximum(high - low, 1e-12) / 2])
        bases = (_basis(x[[row]], shape[None])[:, 0] for row, shape in zip(rows, shapes))
        found = [_orthonormal((basis * weights) @ basis.T)[:most] for basis in bases]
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
        return (self._shifted(x, _STEP) - self._shifted(x, -_STEP)) * (moves[self.rows] / (2 * _STEP))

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


def _orthonormal(gram: Floats) -> Floats:
    """Gram-Schmidt on a basis with these products, without the constant, the input, and whatever adds nothing."""
    found = np.zeros((0, len(gram)))
    for place in [1, 0, *(1 + _DEGREES)]:
        vector = np.eye(len(gram))[place] - (found @ gram[place]) @ found
        if (square := vector @ gram @ vector) > _LEAST_NEW**2 * gram[place, place]:
            found = np.vstack([found, vector / np.sqrt(square)])
    return found[2:]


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
    def learn(cls, x: Floats, terms: Sequence[Term], scaling: Scaling, most: int = len(_DEGREES) // 2) -> "Harmonics":
        """At most so many orders for each periodic term, and no more than its distinct values can tell apart."""
        table = []
        for term in terms:
            for row in scaling.rows_of(term.columns) if term.kind.cycle else ():
                period = abs(scaling.matrix[[row - 1]].sum()) * (term.kind.cycle or np.inf)
                distinct = len(np.unique(np.round((x[row] - x[row, 0]) / period, 6) % 1))
                waves = [(order, phase) for order in range(1, most + 1) for phase in (0, np.pi / 2)]
                table += [(row, order, 2 * np.pi / period, phase) for order, phase in waves if 2 * order <= distinct]
        rows, orders, rates, phases = np.reshape(sorted(table), (-1, 4)).T
        return cls(rows.astype(int), orders.astype(int), rates, phases)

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
        atoms = self.atoms.values(x)
        first, second = self.terms.T
        # Curves come first, and are no product.
        values = atoms[first]
        start = np.count_nonzero(second.cumsum() == 0)
        values[start:] *= atoms[second[start:]]
        return values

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


class Roles(NamedTuple):
    """What a question is about: the variables that it changes, and those by whose values it is asked.

    `is_overall` if it is an effect averaged along the changed variable, and so depends little on that one's bends.
    """

    changed: tuple[str, ...]
    given: tuple[str, ...] = ()
    is_overall: bool = False


Focus = Roles


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The columns, and what is known of each.

    Attributes
    ----------
    products
    holds : name to (columns,)
        Whether a column reads the variable.
    orders : (columns,)
        A curve's place among those of its input, from 1; 0 for a product.
    is_plain : (columns,)
        Whether it is the product of two inputs as they are.
    allowed : (columns,)
        Whether the model, as the user restricted it, could hold the column.
    needed : (columns,)
        Whether the response clearly depends on it.
    tied : name to (columns,)
        Whether it clearly predicts the variable.
    pairs, whole_pairs
        The variables whose interaction is tested, and those of them that have the products of their curves too.
    size
        The number of observations that each output can draw on.
    """

    products: Products
    holds: dict[str, Flags]
    orders: Integers
    is_plain: Flags
    allowed: Flags
    needed: Flags
    tied: dict[str, Flags]
    pairs: list[tuple[str, str]]
    whole_pairs: list[tuple[str, str]]
    size: float

    def prior_variances(self, roles: Roles | None) -> Floats:
        """The prior variance of each column in squared standard errors, for an effect or, without one, for tests.

        Columns that could confound are as good as flat while they are few beside the observations. A variable's own
        curves are only as loose as what the fit could have failed to notice, since each adds to its error.
        """
        if roles is None:
            is_likely = (self.orders == 1) | self.is_plain | self.needed | np.any(list(self.tied.values()), axis=0)
            rest = np.where(self.orders <= LOW_ORDERS, 2 * _UNNOTICED, _UNNOTICED / 2)
            return np.where(is_likely, max(self._affordable(int(is_likely.sum())), 4 * _UNNOTICED), rest)
        nothing = np.zeros(len(self.orders), bool)
        is_own, is_tied = (
            np.any([nothing, *(of[name] for name in roles.changed)], 0) for of in (self.holds, self.tied)
        )
        is_low_order = is_own & (self.orders > 0) & (self.orders <= LOW_ORDERS)
        prior_variances = np.where(
            is_low_order, _UNNOTICED / np.maximum(self.orders, 1) ** (4 if roles.is_overall else 2), 0
        )
        is_loose = self.allowed & (self.needed | is_tied & ~is_own)
        prior_variances[is_loose] = self._affordable(int(is_loose.sum()))
        for name in roles.given:
            if name in roles.changed:
                prior_variances[is_low_order & self.holds[name] & (self.orders == 1)] = _FLAT
            else:
                prior_variances[is_own & self.holds[name] & self.is_plain] = _FLAT
        return prior_variances * self.allowed

    def _affordable(self, count: int) -> float:
        return min((self.size / max(count, 1)) ** 2, _FLAT)
