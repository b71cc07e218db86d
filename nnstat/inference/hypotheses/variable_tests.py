"""Whether each variable matters, is curved, and interacts: Wald tests on corrected averages."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress, groupby
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Integers
from nnstat.inference.averages.estimands import effect_roles
from nnstat.inference.averages.population import Population
from nnstat.inference.covariance.estimates import Test, strongest
from nnstat.inference.debiasing.dictionary import Roles
from nnstat.inference.debiasing.one_step import Corrected, Correction, Functionals
from nnstat.inference.debiasing.screening import Pair
from nnstat.inference.hypotheses.shapes import Averages, Shapes

_EFFECT_SHARE = 3  # of a term test's level, against 1 for each other part; and never less than a half
_AT_ONCE = 128  # averages that share a covariance matrix
_ROUNDING = 1e-9  # a smaller gradient is that of an average which the model holds at zero


class _Parts(NamedTuple):
    """The tests from which all are made. A trend can be clear where a dense, steep stretch blurs the average slope."""

    effects: dict[str, Test]
    trends: dict[str, Test]
    curves: dict[str, Test]
    pairs: dict[Pair, Test]
    outputs: dict[str, Test]  # of the effects on the outputs, where those on the mean can cancel
    inseparable: set[str]


@dataclass(frozen=True, eq=False)
class VariableTests:
    """The tests of one fit, each computed on first use.

    Attributes
    ----------
    correction, population
    nonlinear
        The variables that the fit may bend.
    confounded
        Those that are functions of one another, and so have no tests of their own.
    """

    correction: Correction
    population: Population
    nonlinear: Collection[str]
    confounded: Collection[str]

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self.correction.network, self.population)

    @cached_property
    def _parts(self) -> _Parts:
        population = self.population
        shapes = self._shapes
        names = self.population.names
        numbers = [name for name in names if name in population.steps and population.steps[name].has_slope]
        written = [pair for term in population.design.terms for pair in combinations(term.variables, 2)]
        pairs = list({frozenset(pair): pair for pair in [*written, *self.correction.dictionary.pairs]}.values())
        pairs = [pair for pair in pairs if set(pair) <= set(names)]
        curves_along = shapes.curves_along(numbers)
        asked: list[tuple[Averages, Roles | None]] = [
            *zip(shapes.effects(names, set(self.nonlinear)), map(self._roles, names))
        ]
        asked += [(trend, self._roles(name)) for name, (trend, _) in zip(numbers, curves_along)]
        asked += [(curves, None) for _, curves in curves_along]
        asked += [(each, None) for each in shapes.interactions(pairs)]
        if not shapes.mean_shows_outputs:
            asked += zip(shapes.effects(names, set(self.nonlinear), of_outputs=True), map(self._roles, names))
        tests, unknown = zip(*self._tested(asked)) if asked else ((), ())
        found = iter(tests)
        effects, trends, curves = (dict(zip(keys, found)) for keys in (names, numbers, numbers))
        on_pairs = dict(zip(pairs, found))
        effects |= dict.fromkeys(self.confounded, Test())
        inseparable = {*compress(names, unknown), *self.confounded}
        return _Parts(effects, trends, curves, on_pairs, dict(zip(names, found)), inseparable)

    def _roles(self, name: str) -> Roles:
        return effect_roles(self.population, name)

    def curved(self, name: str) -> Test:
        """Whether the outputs bend along a variable."""
        return Test() if name in self._parts.inseparable else self._parts.curves.get(name, Test())

    def interacts(self, name: str) -> Test:
        """Whether a variable's effect depends on any other: the strongest of its pairs, allowing for all of them."""
        pairs = self._parts.pairs
        inseparable = self._parts.inseparable
        own = {pair: test for pair, test in pairs.items() if name in pair and inseparable.isdisjoint(pair)}
        free = {other for pair in self.correction.dictionary.pairs for other in pair}
        partners = {other for pair in own for other in pair} | (free if name in free else set())
        return strongest(list(own.values())).among(len(partners - inseparable) - 1)

    def matters(self, name: str) -> Test:
        """The strongest of a variable's tests, each allowing for the others by its share."""
        tests = [self._parts.effects[name]]
        on_outputs = Test() if name in self._parts.inseparable else self._parts.outputs.get(name, Test())
        terms = [term for term in self.population.design.terms if name in term.variables]
        is_one_weight = (
            len(terms) == len(terms[0].variables) == len(terms[0].columns) == 1 and name not in self.nonlinear
        )
        if not is_one_weight and name not in self._parts.inseparable:
            tests += [self._parts.trends.get(name, Test()), self.curved(name), self.interacts(name)]
        effect, *others = tests
        others = [test for test in (*others, on_outputs) if np.isfinite(test.pvalue)]
        share = max(_EFFECT_SHARE, len(others)) if np.isfinite(effect.pvalue) else 0
        total = share + len(others)
        return strongest([effect.among(total / max(share, 1)), *(test.among(total) for test in others)])

    def interaction(self, first: str, second: str) -> Test:
        """Whether the effect of one variable depends on another."""
        shapes = self._shapes
        own = zip(shapes.effects([first, second], set()), map(self._roles, (first, second)))
        *effects, (test, _) = self._tested([*own, (shapes.interactions([(first, second)])[0], None)])
        is_unknown = any(flag for _, flag in effects) or first in self.confounded or second in self.confounded
        return Test() if is_unknown else test

    def _tested(self, asked: list[tuple[Averages, Roles | None]]) -> list[tuple[Test, bool]]:
        """The joint test of each set of averages, and whether the data cannot tell any of them from other inputs'."""
        sets = [(_free(averages), roles) for averages, roles in asked]
        has_two_forms = [0 < averages.is_leading.sum() < len(averages.found) for averages, _ in sets]
        sets = [(averages if roles else _independent(averages), roles) for averages, roles in sets]
        ends = np.cumsum([len(averages.found) for averages, _ in sets]) // _AT_ONCE
        kept = [place for place, (averages, _) in enumerate(sets) if len(averages.found)]
        batches = [list(batch) for _, batch in groupby(kept, ends.__getitem__)]
        functionals = (_stacked([sets[place] for place in batch]) for batch in batches)
        found = [(Test(), False)] * len(sets)
        for batch, corrected in zip(batches, self.correction.corrected(functionals, is_rough=True)):
            start = 0
            for place in batch:
                (table, is_leading), roles = sets[place]
                own = start + np.arange(len(table))
                start = start + len(table)
                test = self._joint(corrected, own, are_levels=roles is not None)
                if has_two_forms[place]:
                    test = strongest([test, self._joint(corrected, own[is_leading], are_levels=False)]).among(2)
                found[place] = test, bool(np.isnan(test.pvalue))
        return found

    def _joint(self, corrected: Corrected, places: Integers, are_levels: bool) -> Test:
        estimates = corrected.estimates[places]
        noise = self.correction.noise
        if (
            are_levels and not noise.dependence.n_clusters
        ):  # their variances rest on different rows, so degrees of freedom pool
            pooled = (len(places) / len(noise.scales) + 1) / 2
            estimates = replace(estimates, df=np.minimum(estimates.df * pooled, noise.spare))
        return estimates.test(corrected.unidentified[np.ix_(places, places)], corrected.tolerance)


def _stacked(sets: list[tuple[Averages, Roles | None]]) -> Functionals:
    found = np.vstack([averages.found for averages, _ in sets])
    return Functionals(found[:, 0], found[:, 1:].T, [roles for averages, roles in sets for _ in averages.found])


def _independent(averages: Averages) -> Averages:
    """Without those that the earlier ones determine, as where the dictionary has only the plain product of a pair."""
    gradients = averages.found[:, 1:]
    left = np.abs(np.diag(np.linalg.qr(gradients.T, mode="r")))
    is_new = np.flatnonzero(left > _ROUNDING * np.linalg.norm(gradients[: len(left)], axis=1))
    return averages if len(left) < len(gradients) else Averages(averages.found[is_new], averages.is_leading[is_new])


def _free(averages: Averages) -> Averages:
    """Those that exist, and that the model does not hold at zero."""
    found = averages.found
    is_free = np.isfinite(found).all(axis=1) & (np.abs(found[:, 1:]).max(axis=1, initial=0) > _ROUNDING)
    return Averages(found[is_free], averages.is_leading[is_free])
