"""Whether each variable matters, is curved, and interacts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.families.readout import Readout
from nnstat.inference.averages.baseline import Outputs
from nnstat.inference.averages.counterfactuals import Averager
from nnstat.inference.averages.estimands import effect_counterfactual, effect_roles
from nnstat.inference.covariance.estimates import Test, simes
from nnstat.inference.debiasing.one_step import Functionals
from nnstat.inference.estimator import EffectEstimator
from nnstat.inference.hypotheses.shapes import ShapeTests


@dataclass(frozen=True, eq=False)
class VariableTests:
    """The tests of one fit. A variable that the data cannot tell from the others has none."""

    estimator: EffectEstimator
    shapes: ShapeTests

    def curved(self, name: str) -> Test:
        """Whether the linear predictors are curved in a variable."""
        return self.shapes.curved(name) if name in self._separable else Test()

    def interacts(self, name: str) -> Test:
        """Whether a variable's effect depends on any other."""
        return self._interactions.get(name, Test())

    @computing()
    def shape_table(self) -> pd.DataFrame:
        """The p-values of whether each variable is curved, and whether it interacts."""
        names = self.estimator.population.names
        table = [(self.curved(name).pvalue, self.interacts(name).pvalue) for name in names]
        return pd.DataFrame(table, pd.Index(names, name="variable"), ["curved", "interacts"], float)

    @computing()
    def interaction(self, first: str, second: str) -> Test:
        """Whether the effect of one variable depends on another."""
        if len(self.estimator.population.chosen([first, second])) < 2:
            raise ValueError(f"An interaction is of two variables, not of {first!r} with itself. See shape_tests.")
        is_known = first in self._separable and second in self._separable
        return self.shapes.interaction(first, second) if is_known else Test()

    def matters(self, name: str) -> Test:
        """Simes' combination of the test of the average effect, which has two thirds of the weight, and the others."""
        if name not in self._separable:
            return Test()
        effect, *others = (tests.get(name, Test()) for tests, _ in self._effects)
        terms = [
            term
            for term in self.estimator.population.design.terms
            if name in term.variables and not term.kind.is_random
        ]
        is_one_term = len(terms) == len(terms[0].variables) == 1
        is_linear = name not in self.estimator.nonlinear and is_one_term and len(terms[0].columns) == 1
        if not is_linear:
            others += [self.curved(name), self.interacts(name)]
        others = [test for test in others if np.isfinite(test.pvalue)]
        return simes([effect, *others], [2 * len(others) or 1] + [1] * len(others))

    @cached_property
    def _interactions(self) -> dict[str, Test]:
        return {name: self.shapes.interacts(name, self._separable) for name in self._separable}

    @cached_property
    def _separable(self) -> list[str]:
        confounded = {name for pair in self.estimator.exact_curves for name in pair} | self._effects[0][1]
        return [name for name in self.estimator.population.names if name not in confounded]

    @cached_property
    def _effects(self) -> list[tuple[dict[str, Test], set[str]]]:
        """`_effect_tests` on the mean, as effects are reported; and on the outputs, if those could cancel in it.

        Where a few outputs move the probabilities of many grades, they alone are tested.
        """
        family = self.estimator.network.family
        readouts: list[Readout | Outputs] = []
        if len(family.mean_names) <= family.n_outputs + 1:
            readouts.append(Readout(family, "mean").for_changes())
        if not readouts or len(family.mean_names) < family.n_outputs:
            readouts.append(Outputs(len(family.ancillary)))
        return list(map(self._effect_tests, readouts))

    def _effect_tests(self, readout: Readout | Outputs) -> tuple[dict[str, Test], set[str]]:
        """The Wald test of each variable's average effects, and the variables whose effects the data cannot show."""
        estimator = self.estimator
        population = estimator.population
        correction = estimator.correction()
        asked = [
            effect_counterfactual(population, name, False, name in estimator.nonlinear) for name in population.names
        ]
        averager = Averager(correction.network, population.subsample(SMALL_SAMPLE), readout)
        effects = {
            name: _effects(averages, bool(population.levels(name)))
            for name, averages in zip(population.names, averager.with_gradients(asked, is_exact=True))
        }
        names = np.array([name for name, table in effects.items() for _ in table], object)
        if not len(names):
            return {}, set()
        table = np.vstack(list(effects.values()))
        roles = [effect_roles(population, name) for name in names]
        corrected = correction.corrected(Functionals(table[:, 0], table[:, 1:].T, roles))
        noise = correction.noise
        tests = {}
        for name in dict.fromkeys(names):
            places = np.flatnonzero(names == name)
            estimates = corrected.estimates[places]
            if not noise.dependence.n_clusters:  # the variances of levels rest on different rows, so their df add up
                pooled = max((len(places) / len(noise.scales) + 1) / 2, 1)
                estimates = replace(estimates, df=np.minimum(estimates.df * pooled, noise.df_resid))
            tests[name] = estimates.test(corrected.unidentified[np.ix_(places, places)])
        return tests, {name for name, test in tests.items() if np.isnan(test.pvalue)}


def _effects(averages: Floats, has_levels: bool) -> Floats:
    """The effects (E, 1 + P) that exist. Several levels are set against their mean, so that none is the reference."""
    if has_levels:
        averages = averages[1:] - averages[0] if len(averages) <= 2 else averages - averages.mean(axis=0)
    table = averages.reshape(-1, averages.shape[-1])
    return table[np.isfinite(table).all(axis=1) & table[:, 1:].any(axis=1)]
