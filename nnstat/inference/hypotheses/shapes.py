"""Averages of the outputs that are exactly zero if a variable has no effect, is linear, or does not interact.

Each is a difference of the fitted function between rows that differ in one or two variables, so it stays zero
whatever the other variables do, and however the inputs are correlated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers, standard_score
from nnstat.data.observations import Observations
from nnstat.design.frames.columns import Coded, Column, take
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.inference.averages.baseline import Baseline, Change, Outputs
from nnstat.inference.averages.counterfactuals import Averager
from nnstat.inference.averages.estimands import effect_counterfactual
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.averages.population import Population, sizes
from nnstat.inference.debiasing.dictionary import LOW_ORDERS, Polynomials

_EFFECT_ROWS = 1000
_CURVE_ROWS = 24
_CURVE_POINTS = 16
_PAIR_ROWS = 384
_MOST_LEVELS = 5  # a factor with more interacts through its fitted effect


class Averages(NamedTuple):
    """Values with their gradients (E, 1 + P), and which of them show the commonest form of what is asked."""

    found: Floats
    is_leading: Flags


@dataclass(frozen=True, eq=False)
class Shapes:
    """A network on a few of a population's rows."""

    network: Network
    population: Population

    @property
    def mean_shows_outputs(self) -> bool:
        """Whether the mean has as many free values as there are outputs, so that no two of them can cancel in it."""
        family = self.network.family
        return len(family.mean_names) >= family.n_outputs

    def effects(self, names: list[str], nonlinear: set[str], of_outputs: bool = False) -> list[Averages]:
        """Each variable's average slope over its span, or the differences of its levels from their mean.

        They are of the mean, as the reported effects are, unless one output moves the probabilities of many grades.
        """
        family = self.network.family
        of_outputs |= len(family.mean_names) > family.n_outputs + 1
        readout: Readout | Outputs = self._outputs if of_outputs else Readout(family, "mean").for_changes()
        population = self.population.subsample(_EFFECT_ROWS)
        asked = [effect_counterfactual(self.population, name, False, name in nonlinear) for name in names]
        found = Averager(self.network, population, readout).with_gradients(asked, is_exact=True)
        return [
            _flat(_centred(each) if population.levels(name) else each * np.ptp(population.steps[name].span))
            for name, each in zip(names, found)
        ]

    def curves_along(self, names: list[str]) -> list[tuple[Averages, Averages]]:
        """The line in each number's partial dependence, and the gentle curves beyond that. The parabola leads."""
        found = self._tiled[1].sums(map(self._along, names), gradients=True)
        return [(_flat(each[:1]), _flat(each[1:], np.arange(1, len(each)) == 1)) for each in found]

    def interactions(self, pairs: list[tuple[str, str]]) -> list[Averages]:
        """Differences in differences between each row's values of two variables and other values, by their products."""
        exchanges = {name: self._exchange(name) for name in {name for pair in pairs for name in pair}}
        found = self._plain[1].sums((self._corners({name: exchanges[name] for name in pair}) for pair in pairs), True)
        is_linear = {
            name: (np.arange(len(scores)) == 0) | bool(self.population.variable(name).levels)
            for name, (_, scores) in exchanges.items()
        }
        return [_flat(each, np.outer(is_linear[a], is_linear[b]).ravel()) for each, (a, b) in zip(found, pairs)]

    def _along(self, name: str) -> tuple[Integers, list[Change]]:
        """A few rows at each point of a grid, weighted by a line and by curves in it."""
        values, cdf = self.population.observed(name)
        rows = self._tiled[0]
        places = np.searchsorted(cdf, np.linspace(0.01, 0.99, _CURVE_POINTS))
        if len(np.unique(places)) <= LOW_ORDERS:  # most rows share a few values
            places = np.searchsorted(np.arange(len(values)), np.linspace(0, len(values) - 1, _CURVE_POINTS))
        grid = values[places]
        count = len(rows) // _CURVE_POINTS
        inputs = self._inputs(name)
        moved = inputs.at(rows.columns, {name: grid.repeat(count)})
        is_defined = np.tile(np.isfinite(moved).all(axis=0).reshape(-1, count).all(axis=0), _CURVE_POINTS)
        weights = _line_and_curves(grid, LOW_ORDERS).repeat(count, axis=1) * is_defined / len(rows)
        return inputs.rows, [Change(np.where(is_defined, moved, 0), weights)]

    def _corners(self, exchanges: dict[str, tuple[list[Column], Floats]]) -> tuple[Integers, list[Change]]:
        """The four ways to give each row its own or another value of two variables."""
        rows = self._plain[0]
        inputs = self._inputs(*exchanges)
        (first, (a, by_a)), (second, (b, by_b)) = exchanges.items()
        corners = [inputs.at(rows.columns, {first: a[i], second: b[j]}) for i in (0, 1) for j in (0, 1)]
        is_defined = np.isfinite(corners).all(axis=(0, 1))
        weights = (by_a[:, None] * by_b).reshape(-1, len(rows)) * is_defined * sizes(rows) / sizes(rows).sum()
        changes = [Change(np.where(is_defined, at, 0), sign * weights) for at, sign in zip(corners, (1, -1, -1, 1))]
        return inputs.rows, changes

    def _exchange(self, name: str) -> tuple[list[Column], Floats]:
        """Each row's value of a variable and another, and the difference (q, n) between them in a few scores."""
        variable = self.population.variable(name)
        rows, baseline = self._plain
        own = variable.filled(rows.columns[name])
        count = len(rows)
        if variable.levels is None:
            values, cdf = self.population.observed(name)
            ends = [np.asarray(own), np.roll(np.asarray(own), 1)]
            if np.mean(ends[0] == ends[1]) > 0.5:  # most rows share a value
                ends[1] = values[np.arange(count) * len(values) // count]
            scores = _line_and_curves(np.concatenate(ends), 1)
            scores[0] = np.clip(scores[0], -3, 3)
            return list(ends), scores[:, :count] - scores[:, count:]
        levels = len(variable.levels)
        codes = own.codes.astype(int) if isinstance(own, Coded) else (own == variable.levels[1]).astype(int)
        table = Coded(np.arange(levels), own.levels) if isinstance(own, Coded) else np.array(variable.levels)
        others = np.roll(codes, 1) if levels > 2 else 1 - codes
        counts = np.bincount(codes, None, levels)
        means = np.bincount(codes, baseline.outputs[0], levels) / np.maximum(counts, 1)
        # The commonest level is left out, since the test's degrees of freedom must not depend on the reference.
        scores = np.eye(levels)[np.lexsort([np.abs(means - baseline.outputs[0].mean()), -counts])[1:]]
        if levels > _MOST_LEVELS:
            scores = standard_score(means, np.full(levels, 1 / levels))[None]
        return [take(table, codes), take(table, others)], scores[:, codes] - scores[:, others]

    def _inputs(self, *names: str) -> Inputs:
        return Inputs.holding(names, self.population.design, self.network.scaling)

    @property
    def _outputs(self) -> Outputs:
        return Outputs(len(self.network.family.ancillary))

    def _with_baseline(self, rows: Observations) -> tuple[Observations, Baseline]:
        return rows, Baseline(self.network, self._outputs, self.network.scaling.standardise(rows.exog))

    @cached_property
    def _plain(self) -> tuple[Observations, Baseline]:
        return self._with_baseline(self.population.fair[:_PAIR_ROWS])

    @cached_property
    def _tiled(self) -> tuple[Observations, Baseline]:
        fair = self.population.fair
        return self._with_baseline(fair[np.tile(np.arange(min(len(fair), _CURVE_ROWS)), _CURVE_POINTS)])


def _line_and_curves(values: Floats, count: int) -> Floats:
    """The standard score of some values, and at most so many curves that are orthonormal to it."""
    weights = np.full(len(values), 1 / len(values))
    x = np.vstack([np.ones(len(values)), standard_score(values, weights)])
    return np.vstack([x[1], Polynomials.learn(x, weights, np.array([1]), count).values(x)])


def _centred(levels: Floats) -> Floats:
    return levels[1:] - levels[0] if len(levels) <= 2 else levels - levels.mean(axis=0)


def _flat(found: Floats, is_leading: Flags | None = None) -> Averages:
    is_leading = np.ones(len(found), bool) if is_leading is None else is_leading
    return Averages(found.reshape(-1, found.shape[-1]), is_leading.repeat(found.shape[1]))
