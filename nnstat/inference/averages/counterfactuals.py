"""Average predictions, comparisons and slopes over a population, in the sense of marginaleffects.

Each is a sum of terms ``mean_i w_i q(x_i*)``, where q is the quantity that is read off the network and x_i* is row i
with some variables changed. In a slope, q(x_i*) is replaced by the derivative of q at x_i.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat._util.effort import MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.data.observations import Observations
from nnstat.design import Design
from nnstat.design.frames.columns import Column, gaps, take
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.inference.averages.baseline import Baseline, Change, Outputs
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.averages.population import Population, Scenario, length
from nnstat.inference.averages.slopes import Span
from nnstat.inference.averages.windows import Windows

GRADIENT_ROWS = MEDIUM_SAMPLE // 2  # a correction and its error need far fewer rows than the average itself

VariableColumns = Mapping[str, Column]


class Counterfactual(NamedTuple):
    """Some averages that change the same variables. They are over the rows in which those are not missing.

    Attributes
    ----------
    names
        The variables that are changed.
    changes
        Given the inputs that hold those variables and a block's columns, it yields the terms of each average.
    """

    names: tuple[str, ...]
    changes: Callable[[Inputs, VariableColumns], Iterator[list[Change]]]


def predictions(name: str, values: Column) -> Counterfactual:
    """The average prediction with a variable set to each of some values."""

    def changes(inputs: Inputs, columns: VariableColumns) -> Iterator[list[Change]]:
        if len(inputs.design.variables) == 1:  # one evaluation of the formula serves every value
            return ([Change(column[:, None])] for column in inputs.at(columns, {name: values}).T)
        return ([Change(inputs.at(columns, {name: take(values, [k])}))] for k in range(length(values)))

    return Counterfactual((name,), changes)


def as_observed() -> Counterfactual:
    """The average prediction with nothing changed."""
    return Counterfactual((), lambda inputs, columns: iter([[Change(np.zeros((0, 1)))]]))


def comparison(first: VariableColumns, second: VariableColumns) -> Counterfactual:
    """The average prediction with the variables set as in `first`, less that with them set as in `second`."""

    def changes(inputs: Inputs, columns: VariableColumns) -> Iterator[list[Change]]:
        yield [Change(inputs.at(columns, first)), Change(inputs.at(columns, second), -1.0)]

    return Counterfactual(tuple({**first, **second}), changes)


def slope(name: str, span: Span, relative: bool) -> Counterfactual:
    """The average of dq/dx, or if `relative` of x dq/dx."""

    def changes(inputs: Inputs, columns: VariableColumns) -> Iterator[list[Change]]:
        slopes = inputs.slopes(columns, name, span)
        values = np.asarray(columns[name])
        yield [Change(np.where(values == 0, 0, slopes * values) if relative else slopes, is_slope=True)]

    return Counterfactual((name,), changes)


def central_difference(name: str) -> Counterfactual:
    """The average of (q(x + 1) - q(x - 1)) / 2, which is statsmodels' effect of a count."""

    def changes(inputs: Inputs, columns: VariableColumns) -> Iterator[list[Change]]:
        yield [Change(inputs.at(columns, {name: np.asarray(columns[name]) + step}), step / 2) for step in (1, -1)]

    return Counterfactual((name,), changes)


def secants(name: str, windows: Windows, span: Span, relative: bool) -> Counterfactual:
    """The average slope, which is (q(upper) - q(lower)) / (upper - lower) wherever a value has a window."""

    def changes(inputs: Inputs, columns: VariableColumns) -> Iterator[list[Change]]:
        values = np.asarray(columns[name])
        lower, upper = windows.ends(values)
        has_window = upper > lower
        weights = values if relative else 1.0
        weights = weights * has_window / np.where(has_window, upper - lower, 1)
        terms = [Change(inputs.at(columns, {name: end}), sign * weights) for sign, end in [(1, upper), (-1, lower)]]
        if not windows.otherwise:
            [derivative] = next(slope(name, span, relative).changes(inputs, columns))
            terms.append(derivative._replace(values=np.where(has_window, 0, derivative.values)))
        yield terms

    return Counterfactual((name,), changes)


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages of k quantities of one network over a population.

    Each is (k, 1 + P): the value, then the gradient by the weights, ancillary parameters and random effects.
    """

    network: Network
    population: Population
    readout: Readout | Outputs

    def values(self, asked: Sequence[Counterfactual]) -> list[Floats]:
        """The averages (averages, k, 1) of each counterfactual, without gradients."""
        return self._averages(asked, gradients=False)

    def with_gradients(self, asked: Sequence[Counterfactual], is_exact: bool) -> list[Floats]:
        """The averages (averages, k, 1 + P) of each. Unless `is_exact`, gradients may come from a subsample."""
        population = self.population
        size = max(GRADIENT_ROWS // self.network.predictor.n_outputs, SMALL_SAMPLE)
        if is_exact or population.pooled or len(population.fair_members) <= size:
            return self._averages(asked, gradients=True)
        found = replace(self, population=population.subsample(size))._averages(asked, gradients=True)
        return [np.dstack([values, each[..., 1:]]) for values, each in zip(self.values(asked), found)]

    def _averages(self, asked: Sequence[Counterfactual], gradients: bool) -> list[Floats]:
        population = self.population
        network = self.network
        if not asked:
            return []
        inputs = [Inputs.holding(each.names, population.design, network.scaling) for each in asked]
        averaged = averaged_rows(network, population.design)
        sums = _Sums(network, self.readout, population.scenario, list(zip(asked, inputs)), gradients, averaged)
        if population.pooled:
            return sums.at_average(population.data.sum(sums.of_inputs, sums.width), population.fair[:1])
        totals = population.data.sum(sums.of_block, sums.width)
        return [total / size for total, size in zip(totals[::2], totals[1::2])]


@dataclass(frozen=True, eq=False)
class _Sums:
    """What is added up over blocks. It holds no rows."""

    network: Network
    readout: Readout | Outputs
    scenario: Scenario
    asked: list[tuple[Counterfactual, Inputs]]
    gradients: bool
    averaged: Integers  # the rows of x that hold the levels of random terms over which averages are taken

    @property
    def width(self) -> int:
        """Blocks are longer than a Jacobian's, since each average has an overhead and touches few of the features."""
        predictor = self.network.predictor
        features = sum(len(component.features) for component in predictor.components)
        return max(50, features // 16, predictor.n_outputs * (predictor.n_outputs + sum(predictor.hidden)) // 2)

    def of_block(self, block: Observations) -> tuple[Floats, ...]:
        """For each counterfactual, its weighted sums and their total weight."""
        rows = self._rows(block)
        x = self.network.scaling.standardise(rows.exog)
        x[self.averaged] = -1
        baseline = self._baseline(x, rows.offset)
        weights, terms = zip(*(weights_and_terms(*each, rows) for each in self.asked))
        found = self._evaluate(baseline, weights, terms)
        return tuple(part for sums, own in zip(found, weights) for part in (sums, own.sum()))

    def _evaluate(
        self, baseline: Baseline, weights: Sequence[Floats], terms: Sequence[Iterable[list[Change]]]
    ) -> list[Floats]:
        """Each counterfactual's sums, given the weights of its rows and the terms of each of its averages."""
        counts = np.zeros(len(terms), int)

        def weighted() -> Iterator[tuple[Integers, list[Change]]]:
            for place, (_, inputs) in enumerate(self.asked):
                for changes in terms[place]:
                    counts[place] += 1
                    yield inputs.rows, [_weighted(each, weights[place], baseline.x, inputs.rows) for each in changes]

        return np.split(np.concatenate(baseline.sums(weighted(), self.gradients)), counts.cumsum()[:-1])

    def of_inputs(self, block: Observations) -> tuple[Floats, ...]:
        """Weighted sums, each ending with its total weight: of x and the offset, then of every change."""
        rows = self._rows(block)
        offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
        found = [np.vstack([self.network.scaling.standardise(rows.exog), offset, 1 + 0 * offset]) @ rows.sizes]
        for each in self.asked:
            weights, terms = weights_and_terms(*each, rows)
            for change in chain.from_iterable(terms):
                total = np.sum(change.values * weights, axis=1)
                found.append(np.r_[total, np.sum(change.weights * weights), weights.sum()])
        return tuple(found)

    def at_average(self, totals: tuple[Floats, ...], example: Observations) -> list[Floats]:
        """The values at the mean row, from the totals of `of_inputs`. An example row tells which term each total is."""
        means = iter([total[:-1] / total[-1] for total in totals])
        x, offset = np.split(next(means), [-1])
        x[[term.row for term in self.network.predictor.random]] = -1  # the population's, and no one group's
        terms = [
            [
                [change._replace(values=mean[:-1, None], weights=mean[-1]) for change, mean in zip(changes, means)]
                for changes in weights_and_terms(*each, example)[1]
            ]
            for each in self.asked
        ]
        baseline = self._baseline(x[:, None], offset if offset.any() else None)
        return self._evaluate(baseline, [np.ones(1)] * len(terms), terms)

    def _rows(self, block: Observations) -> Observations:
        """The members of a block; if it has none, one row of no weight, which gives the sums their shapes."""
        rows = self.scenario.rows(block)
        return rows if len(rows) else replace(block[:1], counts=np.zeros(1), offset=None)

    def _baseline(self, x: Floats, offset: Floats | None) -> Baseline:
        return Baseline(self.network, self.readout, x, self.network.family.encode_offset(offset))


def averaged_rows(network: Network, design: Design) -> Integers:
    """The rows of x that hold the levels of the random terms over which averages are taken.

    A long factor that became a random term stands for fixed effects, and so each row keeps its level.
    """
    return network.scaling.rows_of(list(design.marked_groups.values()))


def weights_and_terms(
    counterfactual: Counterfactual, inputs: Inputs, rows: Observations
) -> tuple[Floats, Iterator[list[Change]]]:
    """The weight of each row, which is 0 where a changed variable is missing, and the terms of each average."""
    weights = rows.sizes
    columns = {name: rows.columns[name] for name in (*inputs.design.variables, *counterfactual.names)}
    for name in counterfactual.names:
        if (variable := inputs.design.variables[name]).has_gaps:
            weights = weights * ~gaps(columns[name])
            columns[name] = variable.filled(columns[name])
    return weights, counterfactual.changes(inputs, columns)


def _weighted(change: Change, weights: Floats, x: Floats, rows: Integers) -> Change:
    """A change to some rows of x, times the observations' weights. One of weight 0 may lack a value, and stays put."""
    values = change.values
    if not weights.all() and (values.shape[1] > 1 or not weights.any()):
        values = np.where(weights > 0, values, 0 if change.is_slope else x[rows])
    return Change(values, (change.weights * weights)[None], change.is_slope)
