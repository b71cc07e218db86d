"""The curves and products that a model's terms allow, with the score statistic of each on a sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers, standard_deviation
from nnstat.data.observations import Observations
from nnstat.design import Term
from nnstat.fitting.network import Network
from nnstat.inference.debiasing.bases import LOW_ORDER, MOST_ORDER, Harmonics, Polynomials, Products
from nnstat.predictor.features import Columns, Mixtures, Stacked

SCREENED_ROWS = 5000
MOST_COLUMNS = 250  # of any one kind: a test's curves or products, or a correction's products on either side
FLAT_PRECISION = 1e-8  # a prior precision, relative to the data's, that only makes a singular matrix invertible

# A curve follows its input into the tails. The margin of a product is nearly in the ranks, since corners hold few rows.
_CURVE_REACH = 3
_MARGIN_REACH = 1
_FEWEST_RIVALS = 20  # with fewer, chance alone would often pass the threshold

VariablePair = tuple[str, str]


def evidence(statistics: Floats, count: int) -> Floats:
    """The prior variance, in squared standard errors, that squared z-scores call for: ((z^2 / 2 log count)^2 - 1)+.

    It is zero up to what the largest of `count` scores reaches by chance (Donoho and Johnstone, 1994), and rises from
    there without a jump. The posterior mean is then the adaptive lasso's (Zou, 2006).
    """
    return np.maximum((statistics / (2 * np.log(max(count, _FEWEST_RIVALS)))) ** 2 - 1, 0)


def effective_share(network: Network, rows: Observations) -> float:
    """The share of the observations that each output can draw on: less than 1 where a class or an event is rare."""
    family = network.family
    effective = family.effective_observations(family.encode(rows.endog), rows.weights, rows.nobs)
    return min(effective / network.predictor.n_outputs / rows.nobs, 1)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The *atoms* are the rows of x and functions of single terms. A column is an atom, or a product of two.

    Attributes
    ----------
    network, terms
    rows
        A fair sample.
    most_curves
        How many polynomials all the inputs may have together. Each has at least one.
    """

    network: Network
    terms: Sequence[Term]
    rows: Observations
    most_curves: int

    # The inputs

    @cached_property
    def x(self) -> Floats:
        """The standardised inputs."""
        return self.network.scaling.standardise(self.rows.exog)

    @cached_property
    def _shares(self) -> Floats:
        return self.rows.counts / self.rows.counts.sum()

    @cached_property
    def term_rows(self) -> list[tuple[Term, Integers]]:
        """Each term that varies and is not random, with its rows of x."""
        found = [(term, self.network.scaling.rows_of(term.columns)) for term in self.terms]
        return [(term, rows) for term, rows in found if len(rows) and not term.kind.is_random]

    @cached_property
    def linear_rows(self) -> Integers:
        """The constant, and the rows of x that are not those of random terms."""
        return np.sort(np.concatenate([[0], *(rows for _, rows in self.term_rows)]))

    @cached_property
    def main_rows(self) -> dict[str, Integers]:
        """The rows of x by which each variable enters products: those of its simplest term, unmarked if it has one.

        The variables are in the order of x, which does not depend on the formula's.
        """

        def complexity(entry: tuple[Term, Integers]) -> tuple[int, ...]:
            term, rows = entry
            return not term.kind.may_interact, len(term.variables), len(rows), rows[0]

        found: dict[str, Integers] = {}
        for term, rows in sorted(self.term_rows, key=complexity):
            if not term.indicator:
                found = dict.fromkeys(term.variables, rows) | found
        return dict(sorted(found.items(), key=lambda item: item[1][0]))

    @cached_property
    def holds(self) -> dict[str, Flags]:
        """For each variable, which rows of x read it."""
        holds = {name: np.zeros(len(self.x), bool) for term in self.terms for name in term.variables}
        for term, rows in self.term_rows:
            for name in term.variables:
                holds[name][rows] = True
        return holds

    @cached_property
    def are_apart(self) -> Flags:
        """Whether two rows of x share no variable."""
        holds = np.reshape(list(self.holds.values()), (-1, len(self.x))).astype(np.float32)
        return holds.T @ holds == 0

    @cached_property
    def may_meet(self) -> Flags:
        """Whether the model could hold a product of two rows of x."""
        may_meet = np.zeros((len(self.x), len(self.x)), bool)
        unmarked = {name for term in self.terms if term.kind.may_interact for name in term.variables}
        for names in [unmarked, *(term.variables for term in self.terms if term.kind.is_nonlinear)]:
            rows = [row for name in names for row in self.main_rows.get(name, ())]
            may_meet[np.ix_(rows, rows)] = True
        return may_meet & self.are_apart

    def may_interact(self, first: str, second: str) -> bool:
        """Whether the model could hold products of two variables."""
        rows = self.main_rows
        return first in rows and second in rows and bool(self.may_meet[rows[first][0], rows[second][0]])

    # The atoms

    @cached_property
    def harmonics(self) -> Harmonics:
        """The curves of the periodic terms."""
        return Harmonics.learn(self.x, self.terms, self.network.scaling)

    @cached_property
    def _numbers(self) -> Integers:
        """The rows of x that may have polynomials."""
        numbers = [(term.kind, rows[0]) for term, rows in self.term_rows if len(rows) == 1 and not term.categorical]
        rows = sorted(row for kind, row in numbers if kind.may_be_nonlinear and not kind.cycle)
        return np.array([row for row in rows if len(np.unique(self.x[row])) > 2], int)

    @cached_property
    def _polynomials(self) -> Polynomials:
        most = max(self.most_curves // max(len(self._numbers), 1), 1)
        return Polynomials.learn(self.x, self._shares, self._numbers, most, _CURVE_REACH)

    @cached_property
    def _margin_curves(self) -> Polynomials:
        return Polynomials.learn(self.x, self._shares, self._numbers, LOW_ORDER, _MARGIN_REACH)

    @cached_property
    def curves(self) -> Stacked:
        """Every curve. They follow the rows of x among the atoms."""
        return Stacked((self._polynomials, self.harmonics))

    @cached_property
    def curve_atoms(self) -> Integers:
        """The curves' places among the atoms."""
        return len(self.x) + np.arange(len(self.curves))

    @cached_property
    def curve_orders(self) -> Integers:
        """Each curve's place among those of its input, from 1."""
        return np.concatenate([self._polynomials.orders, self.harmonics.orders])

    @cached_property
    def curve_values(self) -> Floats:
        """The curves on the sample."""
        return self.curves.values(self.x)

    @cached_property
    def _wide_factors(self) -> list[Integers]:
        """The rows of each factor that is wider than a curve. Its fitted effect enters products, as in Tukey's test."""
        return list({rows[0]: rows for rows in self.main_rows.values() if len(rows) > MOST_ORDER}.values())

    @cached_property
    def atoms(self) -> Stacked:
        """The rows of x, their curves, their curves for margins, and the fitted effect of each wide factor."""
        inputs = Columns(np.arange(len(self.x)), np.zeros(len(self.x), int))
        matrix = np.zeros((len(self._wide_factors), 1 + len(self.x)))
        for weights, rows in zip(matrix, self._wide_factors):
            by_output = self.coefficients[rows]
            strongest = by_output[:, np.argmax(np.sum(by_output**2, axis=0))]
            weights[1 + rows] = strongest / standard_deviation(strongest @ self.x[rows], self._shares)
        firsts = np.array([rows[0] for rows in self._wide_factors], int)
        return Stacked(
            (inputs, self.curves, self._margin_curves, Mixtures(inputs, matrix, 0 * firsts, firsts, "score"))
        )

    @cached_property
    def orders(self) -> Integers:
        """Each atom's order as a curve, and 0 for the others."""
        return np.pad(np.append(self.curve_orders, self._margin_curves.orders), (len(self.x), len(self._wide_factors)))

    @cached_property
    def margins(self) -> dict[str, Integers]:
        """The atoms of each variable's margin in a tensor product."""
        places = np.arange(len(self.atoms))
        is_fitted_effect = places >= len(places) - len(self._wide_factors)
        is_margin = ~np.isin(places, self.curve_atoms[: len(self._polynomials)])
        return {
            name: places[np.isin(self.atoms.rows, rows) & is_margin & (is_fitted_effect == (len(rows) > MOST_ORDER))]
            for name, rows in self.main_rows.items()
        }

    def tensor(self, pair: VariablePair, most_order: int) -> list[tuple[int, int]]:
        """The products of two variables' margins, up to an order. That of order k has k columns a side."""
        first, second = (self.margins[name] for name in pair)
        places = np.argwhere(np.maximum.outer(self.orders[first], self.orders[second]) < most_order)
        return sorted((min(first[i], second[j]), max(first[i], second[j])) for i, j in places)

    def columns(self, table: Integers) -> Products:
        """The products of the atoms in a table (columns, 2). A curve is paired with the constant, which is atom 0."""
        return Products(self.atoms, table).take(np.arange(len(table)))

    # Score statistics

    def _regression(self, most_order: int) -> tuple[Floats, Floats]:
        """The inputs' coefficients (rows of x, m), and the weighted residuals (m, n), of the fit's working response.

        It is regressed on the inputs, and by a slight ridge on the curves up to an order.
        """
        target, weights = self._working_response
        columns = np.vstack([self.x[self.linear_rows], self.curve_values[self.curve_orders <= most_order]])
        weighted = columns * np.sqrt(weights)
        gram = weighted @ weighted.T
        ridge = np.full(len(gram), FLAT_PRECISION + (len(gram) / self.rows.counts.sum()) ** 2)
        ridge[: len(self.linear_rows)] = FLAT_PRECISION
        solution = np.linalg.solve(gram + np.diag(ridge * weights.sum()), columns @ target.T)
        coefficients = np.zeros((len(self.x), len(target)))
        coefficients[self.linear_rows] = solution[: len(self.linear_rows)]
        return coefficients, target - (solution.T @ columns) * weights

    @cached_property
    def _working_response(self) -> tuple[Floats, Floats]:
        """W z (m, n) for z = eta + score / W, without the random effects, and W (n,) averaged over the outputs."""
        network = self.network
        part = network.evaluate(self.rows)
        weights = np.sum(part.root**2, axis=(0, 1)) / len(part.outputs)
        fixed = network.with_all(np.r_[network.params, 0 * network.effects]).forward(self.rows.exog)[0].outputs
        return (fixed - fixed.mean(axis=1, keepdims=True)) * weights + part.score, weights

    @cached_property
    def _additive(self) -> tuple[Floats, Floats]:
        return self._regression(LOW_ORDER)

    @property
    def coefficients(self) -> Floats:
        """The inputs' coefficients (rows of x, m) in a regression that also holds their gentle curves."""
        return self._additive[0]

    def statistics(self, residuals: Floats, columns: Floats) -> Floats:
        """Squared z-scores (targets, columns) of weighted residuals e (targets, n): (sum e c)^2 / sum (e c)^2.

        They are robust to unequal variances, and no single row can make one exceed 1.
        """
        tiny = np.finfo(columns.dtype).tiny
        residuals = (residuals / (np.abs(residuals).max(axis=1, keepdims=True) + tiny)).astype(columns.dtype)
        squares = residuals**2 / self.rows.counts.astype(columns.dtype)
        rounding = FLAT_PRECISION * squares.sum(axis=1, keepdims=True) + tiny
        return (residuals @ columns.T) ** 2 / (squares @ (columns**2).T + rounding)

    @cached_property
    def curve_statistics(self) -> Floats:
        """Each curve's statistic against the linear model's residuals."""
        return self.statistics(self._regression(0)[1], self.curve_values).max(axis=0)

    @cached_property
    def centred(self) -> Floats:
        """The atoms on the sample, less their means, in single precision."""
        values = self.atoms.values(self.x)
        return (values - (values @ self._shares)[:, None]).astype(np.float32)

    @cached_property
    def leads(self) -> Integers:
        """The atoms whose products are screened: each margin's, up to its parabola."""
        atoms = np.unique(np.concatenate([np.zeros(0, int), *self.margins.values()]))
        return atoms[self.orders[atoms] <= 1]

    @cached_property
    def lead_pairs(self) -> Flags:
        """Which products (leads, leads) the model could hold, each counted once."""
        rows = self.atoms.rows[self.leads]
        return np.triu(self.may_meet[np.ix_(rows, rows)])

    @cached_property
    def product_statistics(self) -> Floats:
        """Each product's statistic (leads, leads) against the additive model's residuals; 0 outside `lead_pairs`."""
        values = self.centred[self.leads]
        if not len(values):
            return np.zeros((0, 0))
        return np.max([self.statistics(values * row, values) for row in self._additive[1]], axis=0) * self.lead_pairs
