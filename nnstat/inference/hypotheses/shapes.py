"""Whether a number's effect is curved, and whether two variables interact: score tests on the observed rows.

Each test drops one curve or one tensor product from the `WorkingModel`, and keeps the others with their estimated
smoothing parameters. The dropped columns' efficient scores get the covariance of any corrected estimate, which follows
the dependence between rows and counts the others' shrinkage. As in Neyman's (1937) smooth test they are tested up to a
few orders: 1 (the parabola or the plain product), 2, 4 and 8. Simes' rule combines those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nnstat._util.arrays import ROUNDING, Flags, Integers
from nnstat.inference.averages.population import Population
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.dispersion import row_dispersions
from nnstat.inference.covariance.estimates import Estimates, Test, simes
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.covariance.rules import InferenceRules
from nnstat.inference.debiasing.bases import MOST_ORDER
from nnstat.inference.debiasing.candidates import MOST_COLUMNS, SCREENED_ROWS, Candidates, VariablePair, effective_share
from nnstat.inference.debiasing.one_step import Step, with_covariances
from nnstat.inference.hypotheses.precisions import estimated_precisions
from nnstat.inference.hypotheses.tested_rows import MainEffects, tested_rows
from nnstat.inference.hypotheses.working_model import WorkingModel, chosen_products

_WEIGHTS = {1: 3, 2: 2, MOST_ORDER // 2: 1, MOST_ORDER: 1}  # of the tests up to each order


@dataclass(frozen=True, eq=False)
class ShapeTests:
    """The tests that go with one linear model, each computed on first use.

    They take from the fit only any weights that a modelled dispersion gave its rows.

    Attributes
    ----------
    linear, population, rules
    asked
        Pairs that get their whole tensor product however many the variables are.
    """

    linear: Posterior
    population: Population
    rules: InferenceRules
    asked: tuple[VariablePair, ...] = ()

    def curved(self, name: str) -> Test:
        """Whether the linear predictors are curved in a number."""
        return _combined(self._curves.get(name, []))

    def interacts(self, name: str, partners: Sequence[str]) -> Test:
        """Whether a variable interacts with any of some others. A pair that screening left out counts as not."""
        tests = []
        count = 0
        for other in partners:
            own = self._pairs.get(frozenset((name, other)))
            tests += own or []
            count += self._candidates.may_interact(name, other) if own is None else bool(own)
        return _combined(tests, count)

    def interaction(self, first: str, second: str) -> Test:
        """Whether two variables interact."""
        pair = first, second
        is_whole = set(chosen_products(self._candidates, self._budget, [pair])) == set(self._products)
        if is_whole:
            return _combined(self._pairs.get(frozenset(pair), []))
        return _combined(replace(self, asked=(pair,))._pairs.get(frozenset(pair), []))

    @cached_property
    def _sample(self) -> tuple[MainEffects, Dependence]:
        network = self.linear.network
        outputs = network.predictor.n_outputs
        rows, dependence = tested_rows(self.population.known, self.population.order, self.rules.dependence, outputs)
        if self.linear.dispersion_line[1] and not (dependence.links_rows or network.predictor.random):
            # Overdispersed counts are noisiest where they weigh most, and a few of those would pass for a shape.
            multiples = row_dispersions(network, rows, self.linear.dispersion_line) / self.linear.scale
            rows = replace(rows, weights=rows.weights / multiples)
        return MainEffects.of(network, self.population, rows), dependence

    @cached_property
    def _budget(self) -> int:
        """How many curves the rows can support, and as many products. Repeated rows add no points to fit them to."""
        main = self._sample[0]
        observations = min(effective_share(main.network, main.rows) * main.rows.nobs, len(self.population.fair))
        return int(min(MOST_COLUMNS / main.network.predictor.n_outputs, observations / 3) + ROUNDING)

    @cached_property
    def _screened(self) -> Integers:
        """The places of the first tested rows in the canonical order."""
        size = len(self._sample[0].rows)
        order = np.arange(size) if size < len(self.population.known) else self.population.order.rows
        return order[:SCREENED_ROWS]

    @cached_property
    def _candidates(self) -> Candidates:
        """The candidate curves and products."""
        main = self._sample[0]
        return Candidates(main.network, main.terms, main.rows[self._screened], self._budget)

    @cached_property
    def _products(self) -> list[tuple[int, int]]:
        return chosen_products(self._candidates, self._budget, self.asked)

    @cached_property
    def _model(self) -> WorkingModel:
        """The working model, fitted again with weights if its independent rows are heteroskedastic."""
        main, dependence = self._sample
        family = main.network.family
        fit = partial(
            WorkingModel.fit, self._candidates, self._products, dependence=dependence, rule=self.rules.dispersion
        )
        model = fit(main.rows, dispersion=self.linear.scale)
        if not family.has_scale or family.n_outputs > 1 or dependence.links_rows or main.network.predictor.random:
            return model
        precisions = estimated_precisions(model.laplace, main.rows, self._screened)
        if precisions is None:
            return model
        return fit(main.rows.with_precisions(family, precisions), dispersion=self.linear.scale)

    @cached_property
    def _reads(self) -> dict[str, Flags]:
        """For each variable, the weights whose columns read it."""
        return {name: holds[self._model.inputs].max(axis=1) for name, holds in self._candidates.holds.items()}

    @cached_property
    def _is_main(self) -> Flags:
        """The weights whose columns read one variable."""
        return np.sum(list(self._reads.values()), axis=0) == 1

    @cached_property
    def _curves(self) -> dict[str, list[Test]]:
        """Each number's tests. Whatever else the formula makes of it alone is tested too, beside its line."""
        lines = self._sample[0].lines
        if not lines or not self.linear.scale > 0:
            return {}
        model = self._model
        indicators = [row for term, rows in self._candidates.term_rows if term.indicator for row in rows]
        is_alone = self._is_main & ~np.isin(model.inputs[:, 0], indicators)
        scores = []
        for name, row in lines.items():
            is_line = (model.inputs[:, 0] == row) & (model.orders == 0)
            scores.append(model.efficient_scores(self._reads[name] & is_alone & ~is_line, is_line))
        return dict(zip(lines, self._tested(scores)))

    @cached_property
    def _pairs(self) -> dict[frozenset[str], list[Test]]:
        """The tests of each pair that has any columns."""
        names = [name for name in self._candidates.main_rows if name in self.population.names]
        if len(names) < 2 or not self.linear.scale > 0:
            return {}
        reads = np.array([self._reads[name] for name in names], np.float32)
        pairs = [(names[first], names[second]) for first, second in np.argwhere(np.triu(reads @ reads.T, 1))]
        return dict(zip(map(frozenset, pairs), self._tested([self._pair_scores(*pair) for pair in pairs])))

    def _pair_scores(self, first: str, second: str) -> tuple[Step, Integers]:
        """A term such as ``g:np.log(x)`` holds a main effect too, so beside one the main curves are not penalised."""
        model = self._model
        is_tested = self._reads[first] & self._reads[second]
        is_written = (model.inputs[is_tested, 1] == 0).any()
        is_curve = (self._reads[first] | self._reads[second]) & self._is_main & (model.orders > 0)
        return model.efficient_scores(is_tested, is_curve & is_written)

    def _tested(self, scores: list[tuple[Step, Integers]]) -> list[list[Test]]:
        """For each set of scores, its test up to each order in `_WEIGHTS`; none if it is empty."""
        if not np.isfinite(self._model.gradient).all():  # a wild input can overflow the linear model
            return [[] for _ in scores]
        steps = [step for step, orders in scores if len(orders)]
        corrected = iter(with_covariances(steps, self._model.noise))
        return [_up_to_orders(next(corrected).estimates, orders) if len(orders) else [] for _, orders in scores]


def _up_to_orders(scores: Estimates, orders: Integers) -> list[Test]:
    return [scores[np.flatnonzero(orders <= max(most, orders[0]))].test() for most in _WEIGHTS]


def _combined(tests: list[Test], sets: int = 1) -> Test:
    """Simes' combination of the tests up to each order, of some of so many sets of columns."""
    weights = list(_WEIGHTS.values())
    return simes(tests, weights * (len(tests) // len(weights)), sets * sum(weights))
