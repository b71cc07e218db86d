"""Averages over a population of what a network would give if some variables were changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.observations import Observations
from nnstat.design.frames.columns import Column, gaps, take
from nnstat.fitting.network import Network
from nnstat.inference.averages.counterfactuals import Baseline, Move, Reach, Reading
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.averages.population import Population, Scenario, length, sizes
from nnstat.inference.averages.slopes import Span
from nnstat.inference.averages.windows import Windows

GRADIENT_ROWS = 10_000  # a correction and its error need far fewer rows than the average itself

Columns = Mapping[str, Column]


class Shift(NamedTuple):
    """Changed inputs, or if `is_slope` their derivatives, with a multiplier for each row or for all."""

    inputs: Floats
    times: Floats | float = 1.0
    is_slope: bool = False


class Probe(NamedTuple):
    """Variables, and what gives for their inputs and a block's columns the shifts that make up each average.

    The averages are over the rows that have the variables.
    """

    names: tuple[str, ...]
    shifts: Callable[[Inputs, Columns], Iterator[list[Shift]]]


def at_values(name: str, values: Column) -> Probe:
    """The average with a variable set to each of some values."""

    def shifts(inputs: Inputs, columns: Columns) -> Iterator[list[Shift]]:
        if len(inputs.design.variables) == 1:  # one evaluation of the formula serves every value
            return ([Shift(column[:, None])] for column in inputs.at(columns, {name: values}).T)
        return ([Shift(inputs.at(columns, {name: take(values, [k])}))] for k in range(length(values)))

    return Probe((name,), shifts)


def as_observed() -> Probe:
    """The average with nothing changed."""
    return Probe((), lambda inputs, columns: iter([[Shift(np.zeros((0, 1)))]]))


def difference(first: Columns, second: Columns) -> Probe:
    """The average with some variables set to one value each, less that with others."""

    def shifts(inputs: Inputs, columns: Columns) -> Iterator[list[Shift]]:
        yield [Shift(inputs.at(columns, first)), Shift(inputs.at(columns, second), -1.0)]

    return Probe(tuple({**first, **second}), shifts)


def slope(name: str, span: Span, relative: bool) -> Probe:
    """The average derivative by a number, or if `relative` by its logarithm."""

    def shifts(inputs: Inputs, columns: Columns) -> Iterator[list[Shift]]:
        slopes = inputs.slopes(columns, name, span)
        values = np.asarray(columns[name])
        yield [Shift(np.where(values == 0, 0, slopes * values) if relative else slopes, is_slope=True)]

    return Probe((name,), shifts)


def either_side(name: str) -> Probe:
    """Half the average change from one less to one more, which is statsmodels' effect of a count."""

    def shifts(inputs: Inputs, columns: Columns) -> Iterator[list[Shift]]:
        yield [Shift(inputs.at(columns, {name: np.asarray(columns[name]) + step}), step / 2) for step in (1, -1)]

    return Probe((name,), shifts)


def secants(name: str, windows: Windows, span: Span, relative: bool) -> Probe:
    """The average slope of a number, which is that of a secant wherever a value has a window."""

    def shifts(inputs: Inputs, columns: Columns) -> Iterator[list[Shift]]:
        values = np.asarray(columns[name])
        lower, upper = windows.ends(values)
        has_window = upper > lower
        times = values if relative else 1.0
        times = times * has_window / np.where(has_window, upper - lower, 1)
        found = [Shift(inputs.at(columns, {name: end}), sign * times) for sign, end in [(1, upper), (-1, lower)]]
        if not windows.otherwise:
            [derivative] = next(slope(name, span, relative).shifts(inputs, columns))
            found.append(derivative._replace(inputs=np.where(has_window, 0, derivative.inputs)))
        yield found

    return Probe((name,), shifts)


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages of a reading of one network over a population.

    Each is (k, 1 + P): the value, then the gradient by the network's weights, extras and random intercepts.
    """

    network: Network
    population: Population
    reading: Reading

    def values(self, probes: Sequence[Probe]) -> list[Floats]:
        """The averages (averages, k, 1) of each probe, without gradients."""
        return self._averages(probes, gradients=False)

    def with_gradients(self, probes: Sequence[Probe], is_exact: bool) -> list[Floats]:
        """The averages (averages, k, 1 + P) of each probe. Unless `is_exact`, gradients may come from a sample."""
        population = self.population
        if is_exact or population.pooled or len(population.fair_members) <= GRADIENT_ROWS:
            return self._averages(probes, gradients=True)
        found = replace(self, population=population.subsample(GRADIENT_ROWS))._averages(probes, gradients=True)
        return [np.dstack([values, each[..., 1:]]) for values, each in zip(self.values(probes), found)]

    def _averages(self, probes: Sequence[Probe], gradients: bool) -> list[Floats]:
        population = self.population
        network = self.network
        if not probes:
            return []
        inputs = [Inputs.holding(probe.names, population.design, network.scaling) for probe in probes]
        reaches = [Reach.of(network.predictor, each.rows) for each in inputs]
        sums = _Sums(network, self.reading, population.scenario, list(zip(probes, inputs, reaches)), gradients)
        if population.pooled:
            return sums.at_average(population.data.sum(sums.inputs, sums.width), population.fair[:1])
        totals = population.data.sum(sums.of_block, sums.width)
        return [total / size for total, size in zip(totals[::2], totals[1::2])]


@dataclass(frozen=True, eq=False)
class _Sums:
    """What is added up over blocks. It holds no rows."""

    network: Network
    reading: Reading
    scenario: Scenario
    probes: list[tuple[Probe, Inputs, Reach]]
    gradients: bool

    @property
    def width(self) -> int:
        """Blocks are longer than a Jacobian's, since each probe has an overhead and touches few of the features."""
        predictor = self.network.predictor
        features = sum(len(component.features) for component in predictor.components)
        return max(50, features // 16, predictor.n_outputs * (predictor.n_outputs + sum(predictor.hidden)) // 2)

    def of_block(self, block: Observations) -> tuple[Floats, ...]:
        """For each probe, its weighted sums and their total weight."""
        rows = self._rows(block)
        baseline = self._baseline(self.network.scaling.standardise(rows.exog), rows.offset)
        weights, items = zip(*(self._items(probe, inputs, rows) for probe, inputs, _ in self.probes))
        found = self._found(baseline, weights, items)
        return tuple(part for sums, own in zip(found, weights) for part in (sums, own.sum()))

    def _found(
        self, baseline: Baseline, weights: Sequence[Floats], items: Sequence[Iterable[list[Shift]]]
    ) -> list[Floats]:
        """Each probe's sums, given its rows' weights and its items."""
        counts = np.zeros(len(items), int)

        def moves() -> Iterator[list[Move]]:
            for place, (*_, reach) in enumerate(self.probes):
                for item in items[place]:
                    counts[place] += 1
                    yield [_move(baseline.x, reach, weights[place], shift) for shift in item]

        return np.split(np.concatenate(baseline.sums(moves(), self.gradients)), counts.cumsum()[:-1])

    def inputs(self, block: Observations) -> tuple[Floats, ...]:
        """Weighted sums, each ending with its total weight: of x and the offset, then of every shift."""
        rows = self._rows(block)
        offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
        found = [np.vstack([self.network.scaling.standardise(rows.exog), offset, 1 + 0 * offset]) @ sizes(rows)]
        for probe, inputs, _ in self.probes:
            weights, items = self._items(probe, inputs, rows)
            for shift in (shift for item in items for shift in item):
                total = np.sum(shift.inputs * weights, axis=1)
                found.append(np.r_[total, np.sum(shift.times * weights), weights.sum()])
        return tuple(found)

    def at_average(self, totals: tuple[Floats, ...], example: Observations) -> list[Floats]:
        """The averages at the one row that is the average of `inputs`. An example row shows how to read those."""
        means = iter([total[:-1] / total[-1] for total in totals])
        x, offset = np.split(next(means), [-1])
        x[[term.row for term in self.network.predictor.random]] = -1  # the population's, and no one group's
        items = [
            [
                [shift._replace(inputs=mean[:-1, None], times=mean[-1]) for shift, mean in zip(item, means)]
                for item in self._items(probe, inputs, example)[1]
            ]
            for probe, inputs, _ in self.probes
        ]
        baseline = self._baseline(x[:, None], offset if offset.any() else None)
        return self._found(baseline, [np.ones(1)] * len(items), items)

    def _rows(self, block: Observations) -> Observations:
        """The members of a block; if it has none, one row of no weight, which gives the sums their shapes."""
        rows = self.scenario.rows(block)
        return rows if len(rows) else replace(block[:1], counts=np.zeros(1), offset=None)

    def _baseline(self, x: Floats, offset: Floats | None) -> Baseline:
        return Baseline(self.network, self.reading, x, self.network.family.encode_offset(offset))

    @staticmethod
    def _items(probe: Probe, inputs: Inputs, rows: Observations) -> tuple[Floats, Iterator[list[Shift]]]:
        weights = sizes(rows)
        columns = {name: rows.columns[name] for name in (*inputs.design.variables, *probe.names)}
        for name in probe.names:
            if (variable := inputs.design.variables[name]).has_gaps:
                weights = weights * ~gaps(columns[name])
                columns[name] = variable.filled(columns[name])
        return weights, probe.shifts(inputs, columns)


def _move(x: Floats, reach: Reach, weights: Floats, shift: Shift) -> Move:
    inputs = shift.inputs
    if not weights.all() and (inputs.shape[1] > 1 or not weights.any()):  # a row that does not count may have no value
        inputs = np.where(weights > 0, inputs, 0 if shift.is_slope else x[reach.rows])
    return Move(reach, inputs, (shift.times * weights)[None], shift.is_slope)
