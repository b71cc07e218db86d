"""Which curves and products a correction needs: those that predict the response, and those that predict an input.

This is double selection (Belloni, Chernozhukov and Hansen, 2014). A column that does neither clearly can bias an
effect only by the product of two small errors.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
import pandas as pd

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.blocks import map_blocks
from nnstat.data.observations import Observations
from nnstat.design import Design
from nnstat.fitting.network import Network
from nnstat.inference.debiasing.dictionary import LOW_ORDERS, Dictionary, Harmonics, Polynomials, Products
from nnstat.predictor.features import Columns, Mixtures, Stacked

_ROWS = 5000
_MOST_CURVES = 1000
_MOST_LEADS = 120  # atoms whose products are screened against every input
_MOST_PRODUCTS = 250  # of each kind: tied, and needed. Also of the columns that only widen a test
_MOST_LEVELS = 5  # a term with more is one score in products
_ALL_PAIRS = 6  # variables, up to which every pair is tested
_PRODUCT_CELLS = 2**21

Pair = tuple[str, str]


def choose_dictionary(
    network: Network, design: Design, fair: Observations, size: float, mixes: bool, asked: Collection[Pair]
) -> Dictionary:
    """Screen on the first of some fair rows.

    Parameters
    ----------
    network, design, fair
    size
        The number of observations that each output can draw on.
    mixes
        Whether the model lets unmarked terms bend and interact.
    asked
        Pairs of variables whose products must be there.
    """
    screen = _Screen(network, design, fair[:_ROWS])
    atoms = screen.atoms
    names = list(design.variables)
    tied = screen.tied_curves()
    terms: dict[tuple[int, ...], None] = dict.fromkeys((place,) for place in screen.useful_curves())
    needed = screen.needed_products()
    likeliest = screen.likeliest_pairs()
    asked = list(filter(screen.are_free, asked))
    pairs, whole = (list(dict.fromkeys([*some, *asked])) for some in (likeliest, screen.strongest(likeliest)))
    for term, inputs in screen.tied_products():
        tied.setdefault(term, set()).update(inputs)
    terms |= dict.fromkeys([*sorted(needed), *tied])
    for first, second in pairs:
        leads = screen.leads if (first, second) in whole else screen.plain_leads
        terms |= dict.fromkeys(_sorted_products(leads[first], leads[second]))
    for first, second in asked:
        terms |= dict.fromkeys(_sorted_products(screen.free_rows[first], screen.free_rows[second]))
    table = np.zeros((len(terms), 2), int)
    for place, term in enumerate(terms):
        table[place, : len(term)] = term
    holds = screen.holds[:, atoms.rows[table]].max(axis=2)
    ties = np.zeros((screen.holds.shape[1], len(terms)), bool)
    for place, term in enumerate(terms):
        ties[list(tied.get(term, ())), place] = True
    orders = np.where(table[:, 1] == 0, screen.orders[table[:, 0]], 0)
    allowed = mixes | np.isin(atoms.rows[table[:, 0]], [*screen.marked_curves, *screen.harmonics.rows])
    is_needed = np.array([term in needed for term in terms], bool)
    # The first harmonic is to a periodic curve what the linear term is to any other.
    is_needed |= (orders == 1) & np.isin(atoms.rows[table[:, 0]], screen.harmonics.rows)
    by_name = {name: ties[inputs].any(axis=0) for name, inputs in zip(names, screen.holds)}
    is_plain = (np.count_nonzero(table, axis=1) == 2) & (table < len(screen.x)).all(axis=1)
    return Dictionary(
        Products(atoms, table).take(np.arange(len(table))),
        dict(zip(names, holds)),
        orders,
        is_plain,
        allowed,
        is_needed,
        by_name,
        pairs,
        whole,
        size,
    )


def _sorted_products(first: Collection[int], second: Collection[int]) -> Iterator[tuple[int, ...]]:
    return (tuple(sorted(pair)) for pair in product(first, second))


def _clear(strengths: Floats, count: int) -> Integers:
    """The strongest of the squared z-scores that are beyond what the best of so many would reach by chance."""
    places = np.flatnonzero(strengths > 2 * np.log(max(count, 20)))
    return places[np.argsort(-strengths[places], kind="stable")[:_MOST_PRODUCTS]]


@dataclass(frozen=True, eq=False)
class _Screen:
    """A sample of rows, and what is learnt from it on the way to a dictionary."""

    network: Network
    design: Design
    rows: Observations

    @cached_property
    def x(self) -> Floats:
        return self.network.scaling.standardise(self.rows.exog)

    @cached_property
    def term_rows(self) -> list[Integers]:
        """The rows of x that each term makes."""
        return [self.network.scaling.rows_of(term.columns) for term in self.design.terms]

    @cached_property
    def holds(self) -> Flags:
        """Whether each row of x (columns) reads each variable (rows)."""
        holds = {name: np.zeros(len(self.x), bool) for name in self.design.variables}
        for term, rows in zip(self.design.terms, self.term_rows):
            for name in term.variables:
                holds[name][rows] = True
        return np.array(list(holds.values())).reshape(-1, len(self.x))

    @cached_property
    def linear_rows(self) -> Integers:
        """The constant, and the rows of x that are not codes."""
        return np.setdiff1d(np.arange(len(self.x)), [term.row for term in self.network.predictor.random])

    @cached_property
    def marked_curves(self) -> list[int]:
        terms = zip(self.design.terms, self.term_rows)
        return [row for t, rows in terms if t.kind.is_free_curve for row in rows]

    @cached_property
    def free_rows(self) -> dict[str, Integers]:
        """For each variable that may interact, the rows of its first unmarked term; of one of its own if it has any."""
        found: dict[str, Integers] = {}
        for term, rows in sorted(zip(self.design.terms, self.term_rows), key=lambda pair: len(pair[0].variables)):
            if term.kind.may_interact and len(rows) and not term.indicator:
                found = dict.fromkeys(term.variables, rows) | found
        return dict(sorted(found.items(), key=lambda item: item[1][0]))  # x's order does not depend on the formula's

    def are_free(self, pair: Pair) -> bool:
        return pair[0] != pair[1] and all(name in self.free_rows for name in pair)

    @cached_property
    def harmonics(self) -> Harmonics:
        return Harmonics.learn(self.x, self.design.terms, self.network.scaling)

    @cached_property
    def polynomials(self) -> Polynomials:
        terms = zip(self.design.terms, self.term_rows)
        rows = [rows[0] for term, rows in terms if term.kind.may_interact and len(rows) == 1 and not term.categorical]
        most = max(min(_MOST_CURVES // max(len(rows), 1), int(self.rows.counts.sum()) // 15), 2)
        places = np.array(sorted([*rows, *self.marked_curves]), int)
        return Polynomials.learn(self.x, self.rows.counts / self.rows.counts.sum(), places, most)

    @cached_property
    def curves(self) -> Stacked:
        return Stacked((self.polynomials, self.harmonics))

    @cached_property
    def curve_orders(self) -> Integers:
        return np.concatenate([self.polynomials.orders, self.harmonics.orders])

    @cached_property
    def curve_values(self) -> Floats:
        return self.curves.values(self.x)

    @property
    def curve_places(self) -> range:
        return range(len(self.x), len(self.x) + len(self.curves))

    @cached_property
    def _additive(self) -> tuple[Floats, Floats]:
        """Of the working response on low-order curves: the inputs' coefficients (rows, m), and weighted residuals."""
        network = self.network
        part = network.evaluate(self.rows)
        weights = np.sum(part.root**2, axis=(0, 1)) / len(part.outputs)
        fixed = network.with_all(np.r_[network.params, 0 * network.intercepts]).forward(self.rows.exog)[0].outputs
        target = (fixed - fixed.mean(axis=1, keepdims=True)) * weights + part.score
        columns = np.vstack([self.x[self.linear_rows], self.curve_values[self.curve_orders <= LOW_ORDERS]])
        weighted = columns * np.sqrt(weights)
        gram = weighted @ weighted.T
        ridge = np.full(len(gram), max(len(gram) / self.rows.counts.sum(), 1e-3) ** 2)
        ridge[: len(self.linear_rows)] = 1e-8
        gram[np.diag_indices(len(gram))] += ridge * weights.sum()
        solution = np.linalg.solve(gram, columns @ target.T)
        coefficients = np.zeros((len(self.x), len(target)))
        coefficients[self.linear_rows] = solution[: len(self.linear_rows)]
        return coefficients, target - (solution.T @ columns) * weights

    @property
    def residuals(self) -> Floats:
        return self._additive[1]

    @cached_property
    def _wide(self) -> list[Integers]:
        return list({rows[0]: rows for rows in self.free_rows.values() if len(rows) >= _MOST_LEVELS}.values())

    @cached_property
    def atoms(self) -> Stacked:
        """The rows of x, their curves, and the fitted score of each wide term."""
        count = len(self._wide)
        inputs = Columns(np.arange(len(self.x)), np.zeros(len(self.x), int))
        matrix = np.zeros((count, 1 + len(self.x)))
        for scores, rows in zip(matrix, self._wide):
            own = self._additive[0][rows]
            weights = own[:, np.argmax(np.sum(own**2, axis=0))]
            scores[1 + rows] = weights / (np.std(weights @ self.x[rows]) + 1e-300)
        firsts = np.array([rows[0] for rows in self._wide], int)
        return Stacked((inputs, self.curves, Mixtures(inputs, matrix, np.zeros(count, int), firsts, "score")))

    @cached_property
    def orders(self) -> Integers:
        return np.concatenate([np.zeros(len(self.x), int), self.curve_orders, np.zeros(len(self._wide), int)])

    @cached_property
    def leads(self) -> dict[str, Integers]:
        """The atoms by which each variable enters products: its inputs and first curve, or its score."""
        rows = self.atoms.rows
        is_input = np.arange(len(self.atoms)) < self.curve_places.stop
        return {
            name: np.flatnonzero(np.isin(rows, own) & (self.orders <= 1) & (is_input == (len(own) < _MOST_LEVELS)))
            for name, own in self.free_rows.items()
        }

    @cached_property
    def plain_leads(self) -> dict[str, Integers]:
        """The same without the curves."""
        return {name: own[self.orders[own] == 0] for name, own in self.leads.items()}

    @cached_property
    def _centred(self) -> Floats:
        values = self.atoms.values(self.x)
        return (values - (values @ self.rows.counts / self.rows.counts.sum())[:, None]).astype(np.float32)

    @cached_property
    def _lead_atoms(self) -> Integers:
        return np.unique(np.concatenate([np.zeros(0, int), *self.leads.values()]))

    def _candidates(self, atoms: Integers) -> Flags:
        """Which products of some atoms are of different variables, each product once."""
        holds = self.holds[:, self.atoms.rows[atoms]].astype(np.float32)
        return np.triu(holds.T @ holds == 0)

    @cached_property
    def _by_response(self) -> Floats:
        """The strength (leads, leads) of each product in the additive model's residuals; 0 for what is no candidate."""
        values = self._centred[self._lead_atoms]
        strengths = np.max([self._strengths(values * row, values) for row in self.residuals], axis=0)
        return strengths * self._candidates(self._lead_atoms)

    def needed_products(self) -> set[tuple[int, ...]]:
        """The products that help to predict the response."""
        strengths = self._by_response
        places = np.unravel_index(_clear(strengths.ravel(), int(np.count_nonzero(strengths))), strengths.shape)
        return set(zip(*(self._lead_atoms[each].tolist() for each in places)))

    def _strengths(self, residuals: Floats, columns: Floats) -> Floats:
        """Squared z-scores (targets, columns), robust to unequal variances, of weighted residuals (targets, n)."""
        residuals = (residuals / (np.abs(residuals).max(axis=1, keepdims=True) + 1e-300)).astype(columns.dtype)
        squares = residuals**2 / self.rows.counts.astype(columns.dtype)
        return (residuals @ columns.T) ** 2 / (squares @ (columns**2).T + 1e-6 * squares.sum(axis=1)[:, None] + 1e-30)

    @cached_property
    def _unexplained(self) -> Floats:
        """What the other inputs leave of each, with the rows' weights; nothing for the constant and for codes."""
        x = self.x[self.linear_rows]
        found = np.zeros(self.x.shape)
        gram = (x * self.rows.counts) @ x.T
        found[self.linear_rows] = np.linalg.inv(gram + 1e-8 * gram[0, 0] * np.eye(len(x))) @ (x * self.rows.counts)
        found[0] = 0
        return found

    def _are_apart(self, atoms: Integers) -> Flags:
        """Whether each row of x (rows) shares no variable with each atom (columns)."""
        holds = self.holds.astype(float)
        return holds.T @ holds[:, self.atoms.rows[atoms]] == 0

    def useful_curves(self) -> Integers:
        """Every input's first curve, the low orders of those that bend most, and all of any that bends sharply."""
        strengths = self._strengths(self.residuals, self.curve_values).max(axis=0)
        curves = self.curves
        is_sharp = np.isin(curves.rows, curves.rows[_clear(strengths, len(strengths))])
        ranked = pd.unique(curves.rows[np.argsort(-strengths, kind="stable")])
        most = np.where(np.isin(curves.rows, ranked[: _MOST_PRODUCTS // (LOW_ORDERS - 1)]), LOW_ORDERS, 1)
        return np.array(self.curve_places, int)[is_sharp | (self.curve_orders <= most)]

    def tied_curves(self) -> dict[tuple[int, ...], set[int]]:
        """The rows of x that each curve helps to predict. If one of an input's curves does, all of them count."""
        places = np.array(self.curve_places, int)
        rows = self.curves.rows
        strengths = self._strengths(self._unexplained, self.curve_values) * self._are_apart(places)
        tied: dict[tuple[int, ...], set[int]] = {}
        for row, own in enumerate(strengths):
            if len(clear := _clear(own, len(own))):
                for place in places[np.isin(rows, rows[clear])]:
                    tied.setdefault((place,), set()).add(row)
        return tied

    def tied_products(self) -> Iterator[tuple[tuple[int, ...], list[int]]]:
        """Products of the atoms that matter most, each with the rows of x that it helps to predict."""
        importance = np.abs(self._additive[0]).max(axis=1)[self.atoms.rows[self._lead_atoms]]
        leads = np.sort(self._lead_atoms[np.argsort(-importance, kind="stable")[:_MOST_LEADS]])
        pairs = leads[np.argwhere(self._candidates(leads))]
        chunks = np.array_split(pairs, 1 + len(pairs) * len(self.rows) // _PRODUCT_CELLS)
        atoms = self._centred
        unexplained = self._unexplained
        found = map_blocks(lambda chunk: self._strengths(unexplained, atoms[chunk[:, 0]] * atoms[chunk[:, 1]]), chunks)
        strengths = np.hstack(list(found))
        strengths *= self._are_apart(pairs[:, 0]) * self._are_apart(pairs[:, 1])
        for place in _clear(strengths.max(axis=0), len(pairs)):
            yield tuple(pairs[place].tolist()), _clear(strengths[:, place], len(pairs)).tolist()

    def likeliest_pairs(self) -> list[Pair]:
        """Every pair of variables if there are few, and otherwise each with the partner that screens best."""
        names = list(self.free_rows)
        if len(names) <= _ALL_PAIRS:
            return list(combinations(names, 2))
        partners = (self._by_names - np.eye(len(names))).argmax(axis=1)
        return [(names[min(a, b)], names[max(a, b)]) for a, b in enumerate(partners)]

    def strongest(self, pairs: list[Pair]) -> list[Pair]:
        """As many of some pairs as can have every product of their leads. The others get their plain product."""
        places = {name: place for place, name in enumerate(self.free_rows)}
        ranked = sorted(dict.fromkeys(pairs), key=lambda pair: -self._by_names[places[pair[0]], places[pair[1]]])
        return ranked[: _MOST_PRODUCTS // 4]

    @cached_property
    def _by_names(self) -> Floats:
        """The strength of the strongest product of each two variables."""
        strengths = self._by_response + self._by_response.T
        owned = [np.searchsorted(self._lead_atoms, self.leads[name]) for name in self.free_rows]
        by_name = np.array([strengths[own].max(axis=0) for own in owned])
        return np.array([by_name[:, own].max(axis=1) for own in owned])
