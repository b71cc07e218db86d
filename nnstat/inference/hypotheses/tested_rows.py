"""The rows and columns on which shapes and linearity are tested."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats, standard_deviation, winsorised
from nnstat._util.effort import MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.data.observations import Observations
from nnstat.data.order import RowOrder
from nnstat.design import Term, Variable
from nnstat.design.frames.columns import Coded, Column
from nnstat.fitting.network import Network
from nnstat.inference.averages.population import Population
from nnstat.inference.covariance.dependence import Dependence

_THINNING = 8


def tested_rows(
    known: Observations, order: RowOrder, dependence: Dependence, outputs: int
) -> tuple[Observations, Dependence]:
    """All the rows; or of very many, a fair sample that grows with their number."""
    size = max(MEDIUM_SAMPLE // outputs, 2 * SMALL_SAMPLE, len(order.rows) // _THINNING)
    known = dependence.coded(known)
    if dependence.is_ordered or len(order.rows) <= size:
        return known, dependence
    rows = known[order.rows[:size]]
    return rows, dependence.on(order.rows[:size], rows.counts)


class MainEffects(NamedTuple):
    """A linear model and its rows, with columns for every variable as the data hold it.

    Attributes
    ----------
    network, terms, rows
        The network's scaling makes the further rows of x, but its predictor does not read them.
    lines : name to row of x
        The column of each number that has a slope.
    """

    network: Network
    terms: list[Term]
    rows: Observations
    lines: dict[str, int]

    @classmethod
    def of(cls, linear: Network, population: Population, rows: Observations) -> "MainEffects":
        """Add what the formula lacks, as ``dose`` beside ``np.log(dose)``, or ``soil`` beside ``dose:soil``."""
        design = population.design
        found = cls(linear, list(design.terms), replace(rows, columns={}), {})
        for name in sorted(population.names):
            variable = design.variables[name]
            values = variable.filled(rows.columns[name])
            own = [t for t in design.terms if name in t.variables and not (t.kind.is_random or t.indicator)]
            alone = [term for term in own if term.variables == (name,)]
            if own and variable.levels and not alone:
                found = found._with_term(name, own, _dummies(variable, values))
            elif own and not variable.levels and population.steps[name].has_slope:
                line = np.asarray(values)[None]
                plain = [term for term in alone if np.array_equal(rows.exog[:, term.columns].T, line)]
                found = found if plain else found._with_term(name, own, line)
                for row in found.network.scaling.rows_of((plain or found.terms[-1:])[0].columns):
                    found.lines[name] = int(row)
        return found

    def _with_term(self, name: str, own: list[Term], columns: Floats) -> "MainEffects":
        """With a term of some columns (k, n), which is as free as the freest of the variable's `own` terms."""
        scaling = self.network.scaling
        kinds = [term.kind.linear_counterpart() if term.kind.cycle else term.kind for term in own]
        kind = max(kinds, key=lambda kind: (kind.may_interact, kind.is_nonlinear))
        places = tuple(range(len(scaling.centre), len(scaling.centre) + len(columns)))
        shares = self.rows.counts / self.rows.counts.sum()
        trimmed = np.array([winsorised(values, shares) for values in columns])
        gains = sparse.diags_array(1 / standard_deviation(trimmed, shares))
        scaling = replace(
            scaling,
            centre=np.append(scaling.centre, trimmed @ shares),
            matrix=sparse.csr_array(sparse.block_diag([scaling.matrix, gains])),
            groups=np.append(scaling.groups, np.full(len(columns), len(scaling.groups))),
        )
        return self._replace(
            network=replace(self.network, scaling=scaling),
            terms=[*self.terms, Term(name, places, (name,), len(columns) > 1, kind)],
            rows=replace(self.rows, exog=np.column_stack([self.rows.exog, columns.T])),
        )


def _dummies(variable: Variable, values: Column) -> Floats:
    levels = variable.levels or ()
    if isinstance(values, Coded):
        return 1.0 * (values.codes == np.arange(1, max(len(levels), 2))[:, None])
    return 1.0 * (values == levels[-1])[None]
