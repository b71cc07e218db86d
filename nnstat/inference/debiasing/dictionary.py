"""The columns that a correction adds to a fit, and the prior variance of each.

A column can bias an effect only if it predicts both the response and the variable. So its prior variance grows with
its `evidence` on either side. This is double selection (Belloni, Chernozhukov and Hansen, 2014) without its jumps.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.blocks import jacobian_blocks, map_blocks
from nnstat.data.observations import Observations
from nnstat.design import Design, Term
from nnstat.fitting.network import Network
from nnstat.inference.debiasing.bases import LOW_ORDER, Products
from nnstat.inference.debiasing.candidates import (
    FLAT_PRECISION,
    MOST_COLUMNS,
    SCREENED_ROWS,
    Candidates,
    VariablePair,
    effective_share,
    evidence,
)
from nnstat.terms import Linear

_TIE_WEIGHT = 5  # the evidence of a tie is marginal, so it understates what the other columns leave to tell


class Roles(NamedTuple):
    """What an estimand is about: the variables that it changes, and those by whose values it is asked.

    `is_overall` if it is an effect averaged along the changed variable, and so depends little on that one's curves.
    """

    changed: tuple[str, ...]
    given: tuple[str, ...] = ()
    is_overall: bool = False


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The columns, and what is known of each.

    Attributes
    ----------
    products
    holds : name to (columns,)
        Whether a column reads the variable.
    orders : (columns,)
        A curve's place among those of its input, from 1. A product has the sum of its atoms' orders.
    terms : (columns, 2)
        The terms of its two atoms; -1 for the constant.
    is_curve, is_periodic : (columns,)
    by_response : (columns,)
        The `evidence` that a product predicts the response, beyond the inputs' gentle curves.
    by_variable : name to (columns,)
        The `evidence` that it predicts the variable, beyond the other inputs.
    nonlinearity
        The total `evidence` of all the curves and products against the linear model.
    size
        The number of observations that each output can draw on.
    varying
        The variables that have random slopes.
    """

    products: Products
    holds: dict[str, Flags]
    orders: Integers
    terms: Integers
    is_curve: Flags
    is_periodic: Flags
    by_response: Floats
    by_variable: dict[str, Floats]
    nonlinearity: float
    size: float
    varying: tuple[str, ...]

    def narrow_variances(self, roles: Roles) -> Floats:
        """The prior variances, in squared standard errors, of the columns that an estimand cannot do without.

        They are flat for the variable's plain product with each that it is asked by, or its parabola if it is asked by
        itself. The first harmonic is to a periodic curve what the linear term is to any other. A random slope would
        absorb its product with a variable that is constant within groups, so each counts as asked by.
        """
        is_own = self._reads(roles.changed)
        variances = np.where(self.is_periodic & (self.orders == 1), self._affordable(1), 0)
        for name in {*roles.given, *(set(self.varying) - set(roles.changed))}:
            is_lowest = self.is_curve & (self.orders == 1) if name in roles.changed else self.orders == 0
            variances[is_own & self.holds[name] & is_lowest] = 1 / FLAT_PRECISION
        return variances

    def wide_variances(self, roles: Roles, trust: float) -> Floats:
        """The same with every column that could bias the estimand.

        The variable's own gentle curves get `trust` standard errors, which the fit could have missed. Each adds to the
        error, so the higher orders get less.
        """
        is_own = self._reads(roles.changed)
        confounding = self.by_response + _TIE_WEIGHT * ~is_own * sum(self.by_variable[name] for name in roles.changed)
        variances = np.minimum(confounding, self._affordable(np.minimum(confounding, 1).sum()))
        is_gentle = is_own & self.is_curve & (self.orders <= LOW_ORDER)
        decay = 1 / self.orders[is_gentle] ** 2
        variances[is_gentle] += trust**2 * (decay**2 if roles.is_overall else decay)
        return variances + self.narrow_variances(roles)

    def _reads(self, names: Collection[str]) -> Flags:
        return np.any([np.zeros(len(self.orders), bool), *(self.holds[name] for name in names)], axis=0)

    def _affordable(self, count: float) -> float:
        """The greatest prior variance for each of so many columns, so that together they leave the rows some say."""
        return min((self.size / max(count, 1)) ** 2, 1 / FLAT_PRECISION)


def choose_dictionary(
    network: Network,
    design: Design,
    fair: Observations,
    nobs: float,
    has_network: bool,
    asked: Collection[VariablePair],
) -> Dictionary:
    """Screen the candidates on the first of some fair rows.

    Parameters
    ----------
    network, design, fair
    nobs
        The number of observations in all.
    has_network
        Whether the model lets unmarked terms curve and interact.
    asked
        Pairs of variables whose plain products must be there. A variable that is paired with itself gets its products
        with every other, up to those of parabolas.
    """
    terms = [_in_wider_model(term, has_network) for term in design.terms]
    candidates = Candidates(network, terms, fair[:SCREENED_ROWS], LOW_ORDER * MOST_COLUMNS)
    unexplained = _unexplained(candidates)
    curves = _curves(candidates, unexplained)
    slopes = [term for term in terms if term.kind.is_random_slope]
    varying = tuple(dict.fromkeys(name for term in slopes for name in term.variables))
    crossed = [(name, slope) for name in design.variables for slope in varying if name != slope and has_network]
    products = _products(candidates, unexplained, [*asked, *crossed])
    table, by_response, by_row = (np.concatenate(parts) for parts in zip(curves, products))
    rows = candidates.atoms.rows[table]
    is_curve = table[:, 1] == 0
    against_the_line = evidence(candidates.curve_statistics, len(candidates.curves))
    return Dictionary(
        candidates.columns(table),
        {name: holds[rows].any(axis=1) for name, holds in candidates.holds.items()},
        candidates.orders[table].sum(axis=1),
        np.sort(np.append(-1, network.scaling.groups)[rows], axis=1),
        is_curve,
        is_curve & np.isin(rows[:, 0], candidates.harmonics.rows),
        by_response,
        {name: by_row[:, holds].max(axis=1, initial=0) for name, holds in candidates.holds.items()},
        float(against_the_line.sum() + by_response.sum()),
        effective_share(network, fair) * nobs,
        varying,
    )


def _in_wider_model(term: Term, has_network: bool) -> Term:
    """A term that may get no curves or products counts as linear. They would break a monotone curve's order."""
    kind = term.kind
    is_kept = kind.may_interact and has_network or kind.is_free_curve or kind.cycle or kind.is_random
    return term if is_kept else replace(term, kind=Linear())


class _Screened(NamedTuple):
    """Columns as pairs of atoms (columns, 2), with their evidence for the response and (columns, rows of x) for x."""

    table: Integers
    by_response: Floats
    by_row: Floats


def _unexplained(candidates: Candidates) -> Floats:
    """What the other inputs leave of each row of x, times the counts; nothing for the constant and for codes."""
    x = candidates.x[candidates.linear_rows]
    weighted = x * candidates.rows.counts
    gram = weighted @ x.T
    found = np.zeros(candidates.x.shape)
    found[candidates.linear_rows] = np.linalg.inv(gram + FLAT_PRECISION * gram[0, 0] * np.eye(len(x))) @ weighted
    found[0] = 0
    return found


def _curves(candidates: Candidates, unexplained: Floats) -> _Screened:
    """The gentle curves, and all those of an input that predicts another. The response's curves are the fit's to find.

    An input's curves share their evidence, since a strong one hides the rest in the residuals that screen them.
    """
    rows = candidates.curves.rows
    statistics = candidates.statistics(unexplained, candidates.curve_values).T * candidates.are_apart[rows]
    by_row = (rows[:, None] == rows) @ evidence(statistics, len(rows))
    is_kept = (candidates.curve_orders <= LOW_ORDER) | by_row.any(axis=1)
    atoms = candidates.curve_atoms[is_kept]
    return _Screened(np.column_stack([atoms, 0 * atoms]), np.zeros(len(atoms)), by_row[is_kept])


def _products(candidates: Candidates, unexplained: Floats, asked: Collection[VariablePair]) -> _Screened:
    """The products with the most evidence on either side, and the plain products of the pairs that are asked for."""
    pairs = candidates.leads[np.argwhere(candidates.lead_pairs)]
    statistics = candidates.product_statistics[candidates.lead_pairs]
    by_response = evidence(statistics, len(pairs))
    needed = {tuple(pairs[place]): by_response[place] for place in _strongest(by_response)}
    pairs = _of_important_inputs(candidates, pairs)
    by_row = evidence(_against_inputs(candidates, unexplained, pairs), len(pairs))
    tied = {tuple(pairs[place]): by_row[place] for place in _strongest(by_row.max(axis=1, initial=0))}
    plain = [
        (min(atoms), max(atoms))
        for first, second in asked
        if candidates.may_interact(first, second)
        for atoms in product(candidates.main_rows[first], candidates.main_rows[second])
    ]
    modifiers = [
        atoms
        for name, _ in filter(lambda pair: pair[0] == pair[1], asked)
        for other in candidates.margins
        if candidates.may_interact(name, other)
        for atoms in candidates.tensor((name, other), 2)
    ]
    table = sorted({*needed, *tied, *plain, *modifiers})
    untied = np.zeros(len(candidates.x))
    return _Screened(
        np.array(table, int).reshape(-1, 2),
        np.array([needed.get(pair, 0.0) for pair in table]),
        np.reshape([tied.get(pair, untied) for pair in table], (-1, len(untied))),
    )


def _strongest(evidences: Floats) -> Integers:
    return np.argsort(-evidences, kind="stable")[: min(np.count_nonzero(evidences), MOST_COLUMNS)]


def _of_important_inputs(candidates: Candidates, pairs: Integers) -> Integers:
    """The pairs among the leads with the largest coefficients, since each is screened against every input."""
    importance = np.abs(candidates.coefficients).max(axis=1)[candidates.atoms.rows[candidates.leads]]
    leads = candidates.leads[np.argsort(-importance, kind="stable")[: MOST_COLUMNS // 2]]
    return pairs[np.isin(pairs, leads).all(axis=1)]


def _against_inputs(candidates: Candidates, unexplained: Floats, pairs: Integers) -> Floats:
    """The statistics (pairs, rows of x) of some products against each input that is not among their own."""
    atoms = candidates.centred

    def on_block(block: slice) -> Floats:
        first, second = pairs[block].T
        return candidates.statistics(unexplained, atoms[first] * atoms[second]).T

    blocks = jacobian_blocks(len(pairs), len(candidates.rows)) if len(pairs) else []
    statistics = np.vstack([np.zeros((0, len(unexplained))), *map_blocks(on_block, blocks)])
    return statistics * candidates.are_apart[candidates.atoms.rows[pairs]].all(axis=1)
