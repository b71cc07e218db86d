"""The results of a fit: intervals, effects, tests, reports and storage, over the estimates."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from nnstat.arrays import Floats
from nnstat.blocks import computing
from nnstat.copying import Copyable
from nnstat.inference import curves, effects
from nnstat.inference.covariance import Estimate, estimate, open_minded
from nnstat.inference.delta import Quantity, delta
from nnstat.inference.influence import Influence, influence
from nnstat.inference.linearity import linearity_test
from nnstat.inference.observations import observation_sizes
from nnstat.inference.population import Population
from nnstat.inference.prediction import Prediction, predict_rows
from nnstat.inference.readout import Readout
from nnstat.inference.terms import term_tests
from nnstat.weights import FittedWeights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BESIDE = ("edf", "llf", "aic", "bic", "rsquared", "prsquared", "rmse")


def _report(name: str) -> Any:
    return import_module(f"nnstat.report.{name}")  # only when needed: matplotlib and wcwidth are slow to load


class NeuralNetResults(Copyable, FittedWeights):
    """A fitted network. Statistics and covariances are computed when they are first used.

    Attributes
    ----------
    model : NeuralNetRegression
        The model, with the size that was fitted.
    hidden : tuple of int
        The units in each hidden layer; empty for the linear model.
    converged : bool
    mle_retvals : dict
        "converged", and the "iterations" of the final refinement.
    cov_type : str
    use_t : bool
        Whether intervals and tests use t and F: for least squares without a robust covariance, as in OLS, and for
        clusters unless ``hidden=0``.
    """

    @cached_property
    def linear(self) -> "NeuralNetResults":
        """The linear model of the same family on the same rows, penalised only if the data cannot do without."""
        options = self.model.options
        is_linear = options.hidden == () and not options.penalty and self.converged
        return self if is_linear else self.model._fit_linear(self._settings)

    @cached_property
    def _population(self) -> Population:
        return Population.of(self.model.design, self.model.sample, self.model._data, self.model._standard.order)

    @computing()
    def get_prediction(
        self,
        data: Any = None,
        which: str = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> Prediction:
        """Predict, with standard errors and intervals that allow for the choice of size.

        Parameters
        ----------
        data : DataFrame, dict, Series or array_like, optional
            By default the rows that were fitted.
        which : {"mean", "linear"}
        offset, exposure : array_like, optional
            Needed if the model had them as values.
        weights : float, array_like or column name, optional
            The variance weights of the new observations. By default the column that the model named, else 1.
        trials : int, array_like or column name, optional
            For a grouped binomial response. By default the successes plus the failures, if the data have them.

        Returns
        -------
        Prediction
            Its ``summary_frame(alpha=0.05)`` has a row for each row of the data.
        """
        model = self.model
        rows = model._rows(data, offset, exposure)
        sizes = observation_sizes(
            model.design, model.outcome, model.sample if data is None else data, rows, weights, trials
        )
        readout = Readout(model.outcome, which)
        return predict_rows(self._estimates, rows, readout, self._df, np.array(self._statistics.scales), *sizes)

    @cached_property
    def _open_minded(self) -> Floats | None:
        """The covariance's factor for questions about one input, if the inputs' decays were estimated."""
        is_tuned = self._fit.decay is not None
        return open_minded(self._estimate, self.model._data, self._settings.robust) if is_tuned else None

    def _effects(
        self, at: Any = "overall", method: str = "dydx", which: str = "mean", by: Any = None
    ) -> tuple[Quantity, pd.Index]:
        return effects.effects(self._population, Readout(self.model.outcome, which), at, method, by)

    @computing()
    def get_margeff(
        self, at: str | Mapping[str, Any] = "overall", method: str = "dydx", which: str = "mean", by: Any = None
    ) -> effects.MarginalEffects:
        """The average effect of each data variable, through whatever transforms hold it.

        A number has a slope. A categorical, or a number with two values, has the change from its first level.

        Parameters
        ----------
        at : {"overall", "mean"} or dict
            Average over the rows; or evaluate at the means; or set ``{variable: value or values}`` in every row.
        method : {"dydx", "eyex", "dyex", "eydx"}
            "e" takes the logarithm of the prediction or of the variable, so "eyex" is the elasticity.
        which : {"mean", "linear"}
            With "linear", ``summary_frame(exp=True)`` gives odds and rate ratios.
        by : column name, Series or array_like, optional
            Average within these groups. A continuous variable is cut at its quartiles.

        Returns
        -------
        MarginalEffects
            Indexed by output (if there are several), variable, the listed values of `at`, and group.
        """
        quantity, index = self._effects(at, method, which, by)
        # Slight curvature hardly moves an overall slope, so a linear model's keep the errors of its coefficients.
        is_plain = not self.hidden and at == "overall" and by is None
        found = delta(quantity, [self._estimate] if is_plain else self._estimates, self._open_minded)
        values, errors = (pd.Series(part, index) for part in found)
        if np.isfinite(self._estimate.scale):
            values = values.mask(errors.isna())  # not identified
        readout, note = Readout(self.model.outcome, which), self._population.note
        heading = effects.heading(readout, at, method)
        return effects.MarginalEffects(values, errors, self._df, self.nobs, heading, note, self.model.endog_names)

    def _curve(
        self, variable: str, by: Any = None, values: Any = None, at: Any = None, which: str = "mean"
    ) -> tuple[Quantity, pd.Index, tuple[Any, ...]]:
        readout = Readout(self.model.outcome, which)
        return *curves.curve(self._population, readout, variable, by, values, at), readout.names

    @computing()
    def partial_dependence(
        self,
        variable: str,
        by: Any = None,
        *,
        values: ArrayLike | None = None,
        at: str | Mapping[str, Any] | None = None,
        which: str = "mean",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The average prediction when one variable is set to each of some values in every row.

        Parameters
        ----------
        variable : str
        by : column name, Series or array_like, optional
            A curve for each group, averaged over its own rows. A continuous variable is cut at its quartiles.
        values : array_like, optional
            By default the levels, or 30 values from the 1st to the 99th percentile.
        at : "mean" or dict, optional
            Hold the other variables at their means, or some at ``{variable: value or values}``.
        which : {"mean", "linear"}
        alpha : float

        Returns
        -------
        DataFrame
            mean, mean_se, mean_ci_lower and mean_ci_upper, under each output if there are several. The index is the
            listed values of `at`, the group, and the variable.
        """
        quantity, index, names = self._curve(variable, by, values, at, which)
        means, errors = (part.reshape(-1, len(names)).T for part in delta(quantity, self._estimates, self._open_minded))
        frame = curves.curve_frame(Readout(self.model.outcome, which), means, errors, index, alpha, self._df)
        frame.attrs["note"] = self._population.note
        return frame

    @cached_property
    def _tested(self) -> Estimate:
        """The network whose terms are tested. Under a light penalty spare units fit noise, and a test believes them."""
        options = self.model.options
        if options.penalty is None or not self.hidden:
            return self._estimate
        settings = replace(self._settings, maxiter=None)
        fit = self.model._run(replace(options, hidden=self.hidden, penalty=None), settings, self._network.params, False)
        return estimate(fit.networks[0], self.model._data, settings.dispersion, settings.robust, is_flexible=True)

    @computing()
    def wald_test_terms(self) -> WaldTestResults:
        """Test whether each data variable matters at all, by how the fitted function changes when it is held fixed.

        If the penalty was given as a number, the tests are of the network refined under an estimated one.

        Returns
        -------
        WaldTestResults
            Its `table` has statistic (F if `use_t`, else chi-square), pvalue and df_constraint for each variable.
            A network's degrees of freedom are effective ones, and need not be whole.
        """
        is_flexible = self.model.options.hidden != ()
        return term_tests(self._tested, self._population, self._settings.robust, self._df, is_flexible)

    @computing()
    def linearity_test(self) -> ContrastResults:
        """Test whether the linear model misses anything: a score test on components of a logistic basis.

        It follows `cov_type`, and does not depend on the network that was fitted.

        Returns
        -------
        ContrastResults
            With statistic (an F), pvalue, df_num and df_denom.
        """
        linear, rule, robust = self.linear._estimate, self._settings.dispersion, self._settings.robust
        if rule == "clear" and linear.scale > 1:  # GLM's one dispersion would be taken for a curve
            linear = estimate(linear.network, self.model._data, rule, robust, is_flexible=True)
        return linearity_test(linear, self._population, robust)

    @computing()
    def get_influence(self) -> Influence:
        """The leverage, studentised residual and Cook's distance of each row."""
        return influence(
            self._estimate, self.model._data, self._settings.robust, self.df_resid, self.model.sample.index
        )

    @cached_property
    def _findings(self) -> dict[str, pd.DataFrame]:
        """What the summary reports that needs the data."""
        found, test, linear = self.get_margeff(), self.linearity_test(), self.linear
        beside = {name: getattr(linear, name) for name in _BESIDE} | {"penalised": linear._network.penalty.any()}
        return {
            "terms": self.wald_test_terms().table,
            "effects": pd.DataFrame({"effect": found.margeff, "se": found.margeff_se, "pvalue": found.pvalues}),
            "linearity": pd.DataFrame(
                [{"statistic": test.statistic, "df_constraint": test.df_num, "pvalue": test.pvalue}]
            ),
            "linear": pd.DataFrame([beside]),
        }

    def bootstrap(
        self, nrep: int = 200, *, random_state: Any = 0, n_jobs: int | None = None, disp: bool | None = None
    ) -> Any:
        """Refit on resampled rows, or clusters, for intervals of predictions and effects.

        Parameters
        ----------
        nrep : int
            The number of refits. Each starts from the fitted weights, and keeps their size and part of their decay.
        random_state : int or numpy.random.Generator
        n_jobs : int, optional
            As in joblib. The results do not depend on it.
        disp : bool, optional
            Whether to show a progress bar.

        Returns
        -------
        nnstat.bootstrap.Bootstrap
            Its get_prediction, get_margeff and partial_dependence give percentile intervals.
        """
        from nnstat.bootstrap import bootstrap

        return bootstrap(self, nrep, random_state, n_jobs, disp)

    def summary(self, alpha: float = 0.05, weights: bool | None = None, title: str | None = None) -> Any:
        """The fit beside the linear model's, term tests, average effects and weights, as text, HTML, LaTeX or CSV.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.
        weights : bool, optional
            True lists all the weights, and False none. By default the table is cut at 60 rows.
        title : str, optional
        """
        return _report("summary").summarise(self, alpha, weights, title)

    def equation(self, digits: int | None = None) -> str:
        """The fitted function as text, with this many significant digits; by default, as many as the data need."""
        return _report("equation").equation(self, digits)

    def __repr__(self) -> str:
        return _report("summary").describe(self)

    def plot_effects(self, variables: Any = None, by: Any = None, **options: Any) -> "Figure":
        """Draw each variable's partial dependence. `nnstat.report.plots.plot_effects` lists the options."""
        return _report("plots").plot_effects(self, variables, by, **options)

    def plot_surface(self, a: str, b: str, **options: Any) -> "Figure":
        """Draw the prediction over two variables. `nnstat.report.plots.plot_surface` lists the options."""
        return _report("plots").plot_surface(self, a, b, **options)

    def plot_network(self, **options: Any) -> "Figure":
        """Draw the units and their weights. `nnstat.report.plots.plot_network` lists the options."""
        return _report("plots").plot_network(self, **options)

    def plot_diagnostics(self, **options: Any) -> "Figure":
        """Draw the residuals and their influence. `nnstat.report.plots.plot_diagnostics` lists the options."""
        return _report("plots").plot_diagnostics(self, **options)

    def save(self, path: Any, remove_data: bool = False) -> None:
        """Write the fit to a file, without the training rows if `remove_data`. This object does not change."""
        from nnstat import storage

        storage.save(self, path, remove_data)

    def remove_data(self) -> None:
        """Drop the training rows. `summary`, and `predict` and `get_prediction` on new data, still work."""
        from nnstat import storage

        storage.strip(self)

    @classmethod
    def load(cls, path: Any) -> "NeuralNetResults":
        """Read a fit that `save` wrote. As with any pickle, load only files that you trust."""
        from nnstat import storage

        return storage.load(path)

    def __reduce__(self) -> Any:
        from nnstat import storage

        return storage.reduce_results(self)
