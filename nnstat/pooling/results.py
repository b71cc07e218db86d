"""`pool`, and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from nnstat import saving
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.data.partitioned import refuse_partitions
from nnstat.design import ROW_DATA
from nnstat.inference.covariance.delta import confidence_limits, two_sided
from nnstat.inference.effects import MarginalEffects
from nnstat.inference.residuals import likeliest
from nnstat.pooling.analysis import PooledAnalysis
from nnstat.pooling.rubin import PooledEstimates
from nnstat.pooling.summary import summarise
from nnstat.report.tables import NeuralNetSummary
from nnstat.results import NeuralNetResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def pool(fits: Iterable[NeuralNetResults]) -> "PooledResults":
    """Combine fits to imputed copies of one data set, by Rubin's rules with Barnard and Rubin's degrees of freedom.

    Parameters
    ----------
    fits : iterable of NeuralNetResults
        At least two, with the same formula, options, `cov_type` and rows. Each may have chosen its own form.

    Returns
    -------
    PooledResults
    """
    given: Any = fits
    fits = list(given) if pd.api.types.is_list_like(given) else [given]
    if others := [type(fit).__name__ for fit in fits if not isinstance(fit, NeuralNetResults)]:
        raise ValueError(f"pool takes a list of the results of nnstat's fit(), not of {others[0]}.")
    if len(fits) < 2:
        raise ValueError(f"pool needs the fits to at least two imputations, and has {len(fits)}.")
    first = _model(fits[0].analysis)
    for place, fit in enumerate(fits):
        for name, value in _model(fit.analysis).items():
            if value != first[name]:
                values = f": {first[name]!r} and {value!r}" if isinstance(value, str) else ""
                raise ValueError(
                    f"Fits 0 and {place} differ in their {name}{values}. pool needs one model, fitted to each "
                    "completed copy of the data."
                )
    return PooledResults(fits)


def _model(analysis: Analysis) -> dict[str, Any]:
    """What must be the same in every fit, under the name by which a difference is reported."""
    specification = analysis.specification
    design = analysis.design
    if specification.is_partitioned:
        refuse_partitions("pool")
    return {
        "formula": "".join((design.formula or "").split()),
        "responses or classes": (analysis.family.responses, analysis.family.levels),
        "family": analysis.family.label,
        "link": analysis.family.link_name,
        "options": specification.options,
        "weights or offsets": [getattr(specification.sample, option) is None for option in ROW_DATA],
        "cov_type": analysis.rules.dependence.label,
        "rows, or the index that labels them": specification.sample.index.tolist(),
        "columns, or the levels of a factor": design.columns,
        "levels of a variable": [variable.levels for variable in design.variables.values() if not variable.grouping],
    }


@dataclass(frozen=True, eq=False, repr=False)
class PooledEffects(MarginalEffects):
    """Average effects that are pooled over imputations. They have all that `MarginalEffects` has."""

    estimates: PooledEstimates

    @property
    def fmi(self) -> pd.Series:
        """The fraction of the information about each effect that is missing."""
        return pd.Series(self.estimates.fmi, self.index)

    def summary_frame(self, alpha: float = 0.05, exp: bool = False) -> pd.DataFrame:
        """The table of `MarginalEffects.summary_frame`, with `fmi` as its last column."""
        return super().summary_frame(alpha, exp).assign(fmi=self.estimates.fmi)


def _pooled_effects(effects: MarginalEffects) -> PooledEffects:
    return PooledEffects(**{each.name: getattr(effects, each.name) for each in fields(effects)})


class PooledResults:
    """Fits to imputed copies of the data, as `pool` returns them. The methods are those of `NeuralNetResults`.

    The first imputation fixes what is estimated: a curve's grid, the values of ``at="mean"``, the limits of the groups
    of `by`, and whether an effect is a slope or that of one more.

    Attributes
    ----------
    fits : list of NeuralNetResults
    """

    def __init__(self, fits: Sequence[NeuralNetResults]) -> None:
        self.fits = list(fits)
        self._analysis = PooledAnalysis.of_each([fit.analysis for fit in fits])
        self.analysis: Analysis = self._analysis

    def __repr__(self) -> str:
        return f"<PooledResults of {len(self.fits)} imputations: see summary()>"

    @property
    def nobs(self) -> float:
        """The number of observations in each fit."""
        return self.analysis.nobs

    def summary(self, alpha: float = 0.05) -> NeuralNetSummary:
        """Each variable's pooled effect and tests, with the fraction of missing information."""
        return summarise(self._analysis, alpha)

    # Effects, curves and predictions

    def get_margeff(
        self,
        at: str | Mapping[str, Any] = "overall",
        method: str = "dydx",
        which: str = "mean",
        by: Any = None,
        *,
        variables: str | Sequence[str] | None = None,
        debias: bool = True,
    ) -> PooledEffects:
        """The average effect of each data variable."""
        return _pooled_effects(self.analysis.effects(at, method, which, by, variables, debias))

    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        by: Any = None,
        which: str = "mean",
        *,
        debias: bool = True,
    ) -> PooledEffects:
        """The average prediction with some variables set in every row, less that with others."""
        return _pooled_effects(self.analysis.contrast(first, second, by, which, debias))

    def partial_dependence(
        self,
        variable: str,
        by: Any = None,
        *,
        values: ArrayLike | None = None,
        at: str | Mapping[str, Any] | None = None,
        which: str = "mean",
        alpha: float = 0.05,
        reference: Any = None,
        debias: bool = True,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """The average prediction when one variable is set to each of some values, with its band."""
        return self.analysis.curve(variable, by, values, at, which, alpha, reference, debias, simultaneous)

    @computing()
    def predict(self, data: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None) -> Any:
        """The mean of the fits' predictions: for new data, or by default each for its own completed rows."""
        if which == "class":
            return self._classes(self.predict(data, offset=offset, exposure=exposure))
        for fit in self.fits:
            self._analysis.readout_of(fit.analysis, self.analysis.readout(which))  # which refuses unlike outputs
        return sum(fit.predict(data, which, offset=offset, exposure=exposure) for fit in self.fits) / len(self.fits)

    def _classes(self, probabilities: Any) -> Any:
        if not (levels := self.analysis.family.levels):
            raise ValueError("which='class' needs a response of classes.")
        table = pd.DataFrame(probabilities)
        labels = pd.Series(pd.Index(levels)[likeliest(table.to_numpy().T)], table.index).mask(table.isna().any(axis=1))
        return labels.to_numpy() if isinstance(probabilities, np.ndarray) else labels

    # Tests

    def wald_test_terms(self) -> WaldTestResults:
        """Test whether each data variable matters at all."""
        return self.analysis.term_tests()

    def shape_tests(self) -> pd.DataFrame:
        """The p-values of whether each variable is curved, and whether it interacts."""
        return self._analysis.shape_table()

    def interaction_test(self, first: str, second: str) -> ContrastResults:
        """Test whether the effect of one variable depends on another."""
        return self._analysis.pooled_test(lambda tests: tests.interaction(first, second)).results

    def linearity_test(self) -> ContrastResults:
        """Test whether the linear model misses anything."""
        return self.analysis.linearity_test()

    # The coefficients of linear models

    def _by_coefficient(self, values: Any) -> pd.Series:
        return pd.Series(values, self.analysis.params.index)

    @property
    def params(self) -> pd.Series:
        """The mean coefficients. Only linear models have them."""
        return self._by_coefficient(self._analysis.coefficients.values)

    @property
    def bse(self) -> pd.Series:
        """The coefficients' standard errors."""
        return self._by_coefficient(self._analysis.coefficients.errors)

    @property
    def df(self) -> pd.Series:
        """The coefficients' degrees of freedom."""
        return self._by_coefficient(self._analysis.coefficients.df)

    @property
    def fmi(self) -> pd.Series:
        """The coefficients' fractions of missing information."""
        return self._by_coefficient(self._analysis.coefficients.fmi)

    @property
    def pvalues(self) -> pd.Series:
        """The coefficients' two-sided p-values."""
        return self._by_coefficient(two_sided((self.params / self.bse).to_numpy(), self.df.to_numpy()))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficients' lower (column 0) and upper (column 1) confidence limits."""
        return confidence_limits(self.params, self.bse, alpha, self.df.to_numpy())

    # Plots and files

    def plot_effects(self, variables: Any = None, by: Any = None, **options: Any) -> "Figure":
        """Draw each variable's pooled curve. The rug shows the first imputation."""
        from nnstat.report import plots  # matplotlib is optional, and slow to load

        if options.get("residuals"):
            raise ValueError("Residuals belong to one imputation: draw them with pooled.fits[0].plot_effects.")
        return plots.plot_effects(self, variables, by, **options)

    def plot_margeff(self, variables: Any = None, by: Any = None, **options: Any) -> "Figure":
        """Draw `get_margeff` as a forest plot."""
        from nnstat.report import plots

        return plots.plot_margeff(self, variables, by, **options)

    def save(self, path: Any) -> None:
        """Write the fits, with their rows, to a file that `nnstat.load` reads."""
        saving.save([fit.analysis for fit in self.fits], path)

    def __reduce__(self) -> Any:
        return saving.reduced([fit.analysis for fit in self.fits], "pooled")
