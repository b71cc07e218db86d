"""An analysis whose answers are pooled over imputations.

The first imputation defines each estimand: its grid, its centres, its groups' limits, and whether an effect is a slope
or a secant. Every fit then estimates that one estimand, over its own completed rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.families.readout import Readout
from nnstat.inference.averages.estimands import AverageFunction, Estimand
from nnstat.inference.covariance.estimates import Estimates, Test
from nnstat.inference.hypotheses.terms import term_table
from nnstat.inference.hypotheses.variable_tests import VariableTests
from nnstat.pooling.rubin import PooledEstimates, pool_tests


@dataclass(eq=False)
class PooledAnalysis(Analysis):
    """The first of some `analyses`, with the effects, curves and tests of them all."""

    analyses: Sequence[Analysis] = field(kw_only=True)

    @classmethod
    def of_each(cls, analyses: Sequence[Analysis]) -> "PooledAnalysis":
        """Pool analyses of one model."""
        first = analyses[0]
        return cls(first.specification, first.fit, first.settings, analyses=analyses)

    @property
    def df_complete(self) -> float:
        """The degrees of freedom that t tests would have if nothing were missing."""
        return float(np.mean([each.df_inference for each in self.analyses]))

    @cached_property
    def linear(self) -> "PooledAnalysis":
        return self.of_each([each.linear for each in self.analyses])

    def answer(self, estimand: Estimand, readout: Readout, debias: bool) -> tuple[Estimates, Floats]:
        answers = [
            each.answer(_on_rows_of(each, estimand), self.readout_of(each, readout), debias) for each in self.analyses
        ]
        parts, starts = zip(*answers)
        return PooledEstimates.of(parts, self.df_complete), np.mean(starts, axis=0)

    def plain_values(self, estimand: Estimand, readout: Readout) -> Floats:
        values = [
            each.plain_values(_on_rows_of(each, estimand), self.readout_of(each, readout)) for each in self.analyses
        ]
        return np.mean(values, axis=0)

    def readout_of(self, analysis: Analysis, readout: Readout) -> Readout:
        """One of the first fit's readouts, in another fit's standardised units."""
        own = replace(analysis.readout(readout.which), logarithm=readout.logarithm)
        if own.names != readout.names:
            raise ValueError(
                f"The fits chose different linear predictors, so which={readout.which!r} cannot be pooled. Ask for the "
                "mean, or fit with hidden=0."
            )
        return own if readout.family is self.family else own.for_changes()

    @cached_property
    def coefficients(self) -> PooledEstimates:
        """The pooled coefficients of linear models. A network's weights have no identity across fits."""
        if self.rules.debias or any(not each.params.index.equals(self.params.index) for each in self.analyses):
            raise ValueError("Only the coefficients of linear models (hidden=0) can be pooled. Use get_margeff.")
        parts = []
        for each in self.analyses:
            factor = each.joint.factor()
            parts.append(
                Estimates(each.params.to_numpy(), factor @ factor.T, np.broadcast_to(each.df_of(), len(factor)))
            )
        return PooledEstimates.of(parts, self.df_complete)

    @computing()
    def pooled_test(self, test: Callable[[VariableTests], Test]) -> Test:
        """One of each fit's tests of its variables, pooled."""
        return pool_tests([test(each.tests) for each in self.analyses])

    def shape_table(self) -> pd.DataFrame:
        """The p-values of whether each variable is curved, and whether it interacts."""
        names = self.population.names
        curved = [self.pooled_test(methodcaller("curved", name)).pvalue for name in names]
        interacts = [self.pooled_test(methodcaller("interacts", name)).pvalue for name in names]
        return pd.DataFrame({"curved": curved, "interacts": interacts}, pd.Index(names, name="variable"), dtype=float)

    @computing()
    def term_tests(self) -> WaldTestResults:
        tables = [each.term_tests().table for each in self.analyses]
        tests = {}
        for name in self.population.names:
            own = [_test(table.loc[name, "pvalue"], table.loc[name, "df_constraint"]) for table in tables]
            places = self._own_coefficients(name)
            tests[name] = self.coefficients[places].test() if len(places) else pool_tests(own)
        return term_table(tests, is_f=True)

    def _own_coefficients(self, name: str) -> Any:
        """The places of the coefficients that are zero just when a variable does not matter; none if none are."""
        design = self.design
        if self.rules.debias or not (design.intercept and self.population.is_alone(name)):
            return []
        columns = [design.columns[column] for term in design.terms if name in term.variables for column in term.columns]
        labels = [f"{output}:{column}" for column in columns for output in self.family.output_names]
        places = self.params.index.get_indexer(labels)
        return places if (places >= 0).all() and np.isfinite(self.coefficients.errors[places]).all() else []

    def linearity_test(self) -> ContrastResults:
        tests = [each.linearity_test() for each in self.analyses]
        return pool_tests([_test(test.pvalue, test.df_num) for test in tests]).results


def _test(pvalue: Any, constraints: Any) -> Test:
    return Test(pvalue=float(pvalue), df_constraint=float(constraints))


def _on_rows_of(analysis: Analysis, estimand: Estimand) -> Estimand:
    """The same numbers, with their averages taken over another imputation's rows."""

    def numbers(average: AverageFunction) -> Floats:
        return estimand.numbers(lambda rows, asked: average(analysis.population.like(rows), asked))

    return estimand._replace(numbers=numbers)
