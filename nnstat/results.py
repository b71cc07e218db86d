"""The results of a fit: statsmodels' names over an `Analysis`."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from nnstat import saving
from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat.bootstrap import Bootstrap, bootstrap
from nnstat.core import mixed, parameters, rowwise
from nnstat.core.analysis import Analysis
from nnstat.core.cov_types import read_dependence
from nnstat.core.findings import without_data
from nnstat.core.lazy import is_lazy, per_row, prediction
from nnstat.core.row_effects import effects_by_row
from nnstat.core.statsmodels_compat import (
    NotForNetworks,
    Unwrapped,
    chosen_point,
    chosen_rows,
    refused,
    slope_constraints,
)
from nnstat.design.formulas.constraints import read_constraints
from nnstat.inference import residuals
from nnstat.inference.averages.shares import variance_shares
from nnstat.inference.covariance.delta import check_alpha, confidence_limits, two_sided
from nnstat.inference.distribution import Distribution
from nnstat.inference.effects import MarginalEffects
from nnstat.inference.hypotheses import wald
from nnstat.inference.hypotheses.overall import likelihood_ratio_pvalue
from nnstat.inference.hypotheses.proportional_hazards import proportional_hazards_test
from nnstat.inference.influence import Influence
from nnstat.inference.prediction import Prediction
from nnstat.inference.row_effects import RowEffects
from nnstat.kriging import Kriging
from nnstat.report.equation import equation
from nnstat.report.summary import describe, summarise, summarise_in_frames
from nnstat.report.tables import FrameSummary, NeuralNetSummary
from nnstat.validation.held_out import validate
from nnstat.validation.result import Validation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _plots() -> Any:
    from nnstat.report import plots  # matplotlib is optional, and slow to load

    return plots


class NeuralNetResults(GenericLikelihoodModelResults):
    """A fitted network. Statistics and covariances are computed when they are first used.

    Attributes
    ----------
    analysis : Analysis
        The internal object that does the work. It is not part of the stable interface.
    model : NeuralNetRegression
        The model, with the size that was fitted.
    hidden : tuple of int
        The units in each hidden layer; empty for the linear model.
    converged : bool
    mle_retvals : dict
        "converged", and the "iterations" of the final refinement.
    cov_type : str
    """

    model_class: ClassVar[Any]  # the model's module sets this, since it imports this one

    def __init__(self, analysis: Analysis, model_class: Any = None) -> None:
        self.analysis = analysis
        self.model = (model_class or self.model_class).around(analysis)
        self.hidden = analysis.hidden
        self.converged = analysis.fit.converged
        self.mle_retvals = {"converged": analysis.fit.converged, "iterations": analysis.fit.steps}
        self.cov_type = analysis.settings.dependence.cov_type
        self.k_constant = analysis.design.k_constant

    @property
    def use_t(self) -> bool:
        """Whether intervals and tests use t and F: for least squares as in OLS, and for a network's clusters."""
        return self.analysis.rules.use_t

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self.analysis = self.analysis.using_t(bool(value))

    @property
    def linear(self) -> "NeuralNetResults":
        """The linear model of the same family on the same rows, penalised only if the data cannot do without."""
        return self if self.analysis.linear is self.analysis else self._linear

    @cached_property
    def _linear(self) -> "NeuralNetResults":
        return NeuralNetResults(self.analysis.linear, type(self.model))

    # Statistics of fit

    @property
    def size_path(self) -> pd.DataFrame:
        """A row for each model tried: the rows used, its edf and standardised deviance, and the criterion.

        `member` names the model, `share` is its weight in the fit, and those that have any are `chosen`.
        """
        path = pd.DataFrame(self.analysis.fit.path)
        return path.assign(chosen=path.share > 0)

    @property
    def nobs(self) -> float:
        """The number of observations: the sum of the frequency weights, without the rows of no weight."""
        return self.analysis.nobs

    @property
    def edf(self) -> float:
        """The effective number of parameters, with the biases, the family's own and those of a modelled dispersion."""
        return self.analysis.edf

    @property
    def df_model(self) -> float:
        """`edf` less the output biases and the family's own parameters."""
        return self.analysis.df_model

    @property
    def df_resid(self) -> float:
        """`nobs` less `edf`; with several responses, less each one's share of it."""
        return self.analysis.df_resid

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of t tests: `df_resid`, or one less than the number of clusters."""
        return self.analysis.df_inference

    @property
    def alpha(self) -> float:
        """The negative binomial's dispersion: its variance is ``mean + alpha * mean**2``."""
        if "alpha" not in self.analysis.family.facts:
            raise AttributeError("Only a negative binomial model has alpha. See scale.")
        return self.analysis.family.facts["alpha"]

    @property
    def scale(self) -> float | pd.Series:
        """The dispersion, which for a gaussian response is the residual variance. One for each of several responses."""
        scales = self.analysis.statistics.scales
        return scales[0] if len(scales) == 1 else pd.Series(scales, self.analysis.family.responses)

    @property
    def llf(self) -> float:
        """The log-likelihood, without the penalty. Random effects are integrated out of it."""
        return self.analysis.statistics.llf

    @property
    def aic(self) -> float:
        """``-2 llf + 2 edf``. Random effects count by their variances and covariances, one each."""
        return self.analysis.measures["aic"]

    @property
    def bic(self) -> float:
        """``-2 llf + edf log(nobs)``."""
        return self.analysis.measures["bic"]

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self.analysis.statistics.ssr

    @property
    def rmse(self) -> float:
        """The root of the mean squared residual."""
        return self.analysis.statistics.rmse

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with a bias alone, and the offset."""
        return self.analysis.statistics.llnull

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic, ``2 (llf - llnull)``."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`: statsmodels' for an unpenalised linear model, and else a cautious one."""
        if self.analysis.rules.dependence.is_design_based:
            raise NotForNetworks("llr_pvalue takes no account of a survey's design: use wald_test_terms().")
        if self.hidden and self.analysis.specification.options.penalty is not None:  # its units may chase any noise
            raise NotForNetworks("llr_pvalue needs hidden units' penalty to be estimated: use wald_test_terms().")
        posterior = self.analysis.posterior
        return likelihood_ratio_pvalue(
            self.llr, self.df_model + self.analysis.marginal_edf - posterior.edf, posterior, self.analysis.rules
        )

    @property
    def fvalue(self) -> float:
        """For an unpenalised linear model, the F statistic of all its slopes. It follows `cov_type`."""
        return float(self.f_test(slope_constraints(self.analysis)).statistic)

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return float(self.f_test(slope_constraints(self.analysis)).pvalue)

    @property
    def deviance(self) -> float:
        """The deviance, which for a gaussian response is `ssr`."""
        return self.analysis.statistics.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with a bias alone, and the offset."""
        return self.analysis.statistics.null_deviance

    @property
    def rsquared(self) -> float:
        """The share of the squares explained, uncentred without a bias. For several responses, its mean."""
        return self.analysis.statistics.rsquared

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the effective number of parameters."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / (self.df_resid or np.nan)

    @property
    def prsquared(self) -> float:
        """McFadden's ``1 - llf / llnull``; if continuous, the deviance explained, or else Cox and Snell's."""
        return self.analysis.statistics.prsquared

    @property
    def fittedvalues(self) -> Any:
        """The fitted mean of each row."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The response less the fitted mean. For classes, the response is 0 or 1."""
        return self._residuals("response")

    resid_response = resid

    @property
    def resid_pearson(self) -> Any:
        """`resid` over the root of the variance function; as in OLS, least squares also divides by that of `scale`."""
        return self._residuals("pearson")

    @property
    def resid_deviance(self) -> Any:
        """The signed root of each row's deviance. With more than two classes it has no sign."""
        return self._residuals("deviance")

    def _residuals(self, kind: residuals.ResidualKind) -> Any:
        return per_row(self.analysis, None, lambda analysis, _: rowwise.own_residuals(analysis, kind))

    @property
    def resid_quantile(self) -> Any:
        """The normal score of each row's place in its fitted distribution, with seeded draws for counts and classes."""
        return per_row(self.analysis, None, lambda analysis, _: rowwise.quantile_residuals(analysis))

    @computing()
    def pred_table(self, threshold: float = 0.5) -> pd.DataFrame:
        """Count the observed classes (rows) by the predicted ones (columns).

        Parameters
        ----------
        threshold : float
            The probability above which the second of two classes is predicted. Among more, the likeliest is.
        """
        family = self.analysis.family
        if not (family.levels or family.takes_trials):
            raise ValueError("pred_table needs a binomial or multinomial response.")
        levels = pd.Index(family.levels or (0, 1), tupleize_cols=False)
        table = residuals.confusion(self.analysis.network, self.analysis.data, threshold)
        return pd.DataFrame(table, levels.rename("observed"), levels.rename("predicted"))

    def get_influence(self) -> Influence:
        """The leverage, studentised residual and Cook's distance of each row that has any weight."""
        return self.analysis.influence()

    # Predictions, effects and tests

    def predict(
        self,
        data: Any = None,
        which: str = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
        exog: Any = None,
        transform: bool = True,
        linear: bool = False,
    ) -> Any:
        """Predict one row for each row of the data, with NaN where an input is missing.

        Parameters
        ----------
        data : DataFrame, dict, Series or array_like, optional
            By default the rows that were fitted. A Series, or a dict of scalars, is one row.
        which : {"mean", "linear", "class", "response"}
            "response" is the mean in the data's units, if the formula transforms the response. Zero-inflated counts
            add "mean-main", "prob-main", "prob-zero" and "linear-inflation", and survival times ``("survival", time)``
            and ``("linear", time)``. Intervals, effects and curves take all but "class".
        offset, exposure : array_like, optional
            Needed if the model had them as values.
        exog, transform, linear
            As in statsmodels: another name for `data`; False if the data are a design matrix; ``which="linear"``.

        Returns
        -------
        Series, DataFrame or ndarray
            A Series for one response; for a binary one, the probability of its second level. Arrays give arrays.
        """
        data = chosen_rows(self.analysis.design, data, exog, transform, offset, exposure)
        settings = "linear" if linear else which, offset, exposure
        return per_row(self.analysis, data, lambda each, rows: rowwise.predict(each, rows, *settings), *settings[1:])

    def get_prediction(
        self,
        data: Any = None,
        which: str = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
        exog: Any = None,
        transform: bool = True,
        linear: bool = False,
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
        exog, transform, linear
            As for `predict`.

        Returns
        -------
        Prediction
            Its ``summary_frame(alpha=0.05)`` has a row for each row of the data.
        """
        data = chosen_rows(self.analysis.design, data, exog, transform, offset, exposure)
        return prediction(self.analysis, data, "linear" if linear else which, offset, exposure, weights, trials)

    def get_distribution(
        self,
        data: Any = None,
        which: str = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> Distribution:
        """The distribution of a new observation in each row, widened by the fit's own uncertainty.

        Parameters
        ----------
        data : DataFrame, dict, Series or array_like, optional
            By default the rows that were fitted.
        which : {"mean", "response"}
            "response" undoes a transform such as ``np.log(y)``.
        offset, exposure, weights, trials
            As for `get_prediction`.

        Returns
        -------
        Distribution
            With scipy's ppf, cdf, sf, logpdf, logpmf, mean and rvs, for quantiles, probabilities and survival curves.
        """
        if is_lazy(self.analysis, data):
            raise ValueError("get_distribution needs rows in memory: give it a partition, as map_partitions does.")
        return rowwise.distribution(self.analysis, data, which, offset, exposure, weights, trials)

    def kriging(self, on: str | Sequence[str] | None = None) -> Kriging:
        """A predictor that adds what the residuals of nearby rows say. The fit and its inference do not change.

        Parameters
        ----------
        on : str or list of str, optional
            The model's variables in which distance is measured, such as longitude and latitude. By default all of them.

        Returns
        -------
        Kriging
            With `predict`, `get_prediction` and `get_distribution`.
        """
        return Kriging.of(self.analysis, on)

    def get_margeff(
        self,
        at: str | Mapping[str, Any] = "overall",
        method: str = "dydx",
        which: str = "mean",
        by: Any = None,
        *,
        variables: str | Sequence[str] | None = None,
        debias: bool = True,
        atexog: Mapping[Any, Any] | None = None,
        dummy: bool | None = None,
        count: bool = False,
        data: Any = None,
    ) -> MarginalEffects | RowEffects:
        """The average effect of each data variable, through whatever transforms hold it.

        A number has a slope. A categorical, or a number with two values, has the change from its first level. In
        a network or a curve, a whole number has the effect of one more.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"} or dict
            Average over the rows; or evaluate at such a point; or set ``{variable: value or values}`` in every row.
            "all" gives each row its own effect.
        method : {"dydx", "eyex", "dyex", "eydx"}
            "e" takes the logarithm of the prediction or of the variable, so "eyex" is the elasticity.
        which : {"mean", "linear"}
            With "linear", ``summary_frame(exp=True)`` gives odds and rate ratios.
        by : column name, Series, array_like or list of columns, optional
            Average within these groups, crossed if there are several. A continuous variable is cut at its quartiles.
        variables : str or list of str, optional
            By default all.
        debias : bool
            Whether to correct for shrinkage, with errors that hold under unequal noise. False gives the fitted
            function's own effects. An unpenalised linear model has statsmodels' either way.
        atexog, dummy, count
            As in statsmodels: values by name or by position in ``model.exog``, which replace those of `at`; a dummy's
            effect, which is always its change from 0 to 1; half a whole number's change from one less to one more.
        data : DataFrame, dict, Series or array_like, optional
            With ``at="all"``, the rows. By default those that were fitted.

        Returns
        -------
        MarginalEffects
            Indexed by output (if there are several), variable, the listed values of `at`, and group.
        RowEffects
            With ``at="all"``. The index ends with the row's label.
        """
        if isinstance(at, str) and at == "all":
            if by is not None or atexog is not None:
                raise ValueError("at='all' gives each row its own effect, so it takes neither by nor atexog.")
            chosen_point(self.analysis.design, at, None, dummy)  # which refuses dummy=False
            return effects_by_row(self.analysis, data, method, which, variables, debias, count)
        if data is not None:
            raise ValueError("data goes with at='all'. Average effects are over the rows that were fitted.")
        at = chosen_point(self.analysis.design, at, atexog, dummy)
        return self.analysis.effects(at, method, which, by, variables, debias, count)

    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        by: Any = None,
        which: str = "mean",
        *,
        debias: bool = True,
    ) -> MarginalEffects:
        """The average prediction with some variables set in every row, less that with others.

        Parameters
        ----------
        first, second : dict
            A value for each of some variables. The others keep their own, so ``{}`` is the rows as observed.
        by, which, debias
            As for `get_margeff`.

        Returns
        -------
        MarginalEffects
            With one row for each output and group.
        """
        return self.analysis.contrast(first, second, by, which, debias)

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
        """The average prediction when one variable is set to each of some values in every row.

        Parameters
        ----------
        variable : str
        by : column name, Series, array_like or list of columns, optional
            A curve for each group, averaged over its own rows. A continuous variable is cut at its quartiles.
        values : array_like, optional
            By default the levels, or up to 30 values from the 1st to the 99th percentile.
        at : "mean" or dict, optional
            Hold the other variables at their means, or some at ``{variable: value or values}``.
        which : {"mean", "linear"}
        alpha : float
        reference : optional
            A value of the variable. The curve is then less its value there, with the interval of that difference.
        debias : bool
            As for `get_margeff`.
        simultaneous : bool
            Whether the limits hold at all the values of each curve together, and not at each by itself.

        Returns
        -------
        DataFrame
            mean, mean_se, mean_ci_lower and mean_ci_upper, under each output if there are several. The index is the
            listed values of `at`, the group, and the variable.
        """
        return self.analysis.curve(variable, by, values, at, which, alpha, reference, debias, simultaneous)

    def wald_test_terms(self) -> WaldTestResults:
        """Test whether each data variable matters at all.

        An unpenalised linear model has the F or chi-square test of the variable's weights. In any other, Simes' rule
        combines the tests of the average effect, of a curve and of interactions, and the deciding one is shown.

        Returns
        -------
        WaldTestResults
            Its `table` has statistic, pvalue and df_constraint for each variable. They are NaN for a variable that
            the data cannot tell from the others.
        """
        return self.analysis.term_tests()

    def shape_tests(self) -> pd.DataFrame:
        """Test whether the linear predictor is curved in each variable, and whether that interacts with any other.

        They are score tests in an additive model with pairwise interactions, whatever network was fitted.

        Returns
        -------
        DataFrame
            The p-values `curved` and `interacts`, by variable. NaN where the question does not arise: levels have no
            curve, and a mark rules out what it forbids.
        """
        return self.analysis.tests.shape_table()

    def interaction_test(self, first: str, second: str) -> ContrastResults:
        """Test whether the effect of one variable on the linear predictor depends on another.

        Returns
        -------
        ContrastResults
            With statistic (an F), pvalue, df_num and df_denom.
        """
        return self.analysis.tests.interaction(first, second).results

    def linearity_test(self) -> ContrastResults:
        """Test whether the linear model misses anything: a score test on curves and products of its columns.

        It follows `cov_type`, and is robust unasked if the linear model's residuals are clearly heteroskedastic. It
        does not depend on the network that was fitted.

        Returns
        -------
        ContrastResults
            With statistic (an F), pvalue, df_num and df_denom.
        """
        return self.analysis.linearity_test()

    @computing()
    def proportional_hazards_test(self) -> pd.DataFrame:
        """Test whether each variable's effect on the hazard changes with time: a score test, as R's ``cox.zph`` is.

        The hypothesis keeps the fit's curves and interactions, and holds them constant over time. The alternative
        lets one variable's slope drift with Kaplan and Meier's curve. It follows `cov_type`.

        Returns
        -------
        DataFrame
            statistic (a chi-square), pvalue and df_constraint, by variable and then for all inputs together; with
            competing risks, for each cause. Under a robust covariance the statistic is an F, with df_denom.
        """
        analysis = self.analysis
        rows = analysis.data.whole("proportional_hazards_test")
        names = analysis.population.names
        return proportional_hazards_test(
            analysis.network, analysis.design, names, rows, analysis.settings.dependence, analysis.edf
        )

    @computing()
    def variance_shares(self) -> pd.DataFrame:
        """Where the fit comes from: each variable's straight, curved and interacting share of its variation.

        Each variable in turn is given other rows' values, and the variance of the linear predictor is split. A factor's
        own part counts as linear, and an interaction counts for each of its variables. The table adds up to 1.
        """
        return variance_shares(self.analysis.network, self.analysis.population)

    def bootstrap(
        self, nrep: int = 200, *, random_state: Any = 0, n_jobs: int | None = None, disp: bool | None = None
    ) -> Bootstrap:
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
        return bootstrap(self.analysis, nrep, random_state, n_jobs, disp)

    def validate(
        self,
        data: Any = None,
        cv: Any = 10,
        at: float | None = None,
        *,
        groups: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        disp: bool | None = None,
    ) -> Validation:
        """Measure discrimination and calibration on rows that the fit has not seen, beside the linear model's.

        Parameters
        ----------
        data : DataFrame, polars DataFrame or dict, optional
            New rows, with the response and any columns that the model's options named. By default the model's own
            rows are cross-validated.
        cv : int, column name, array_like or scikit-learn splitter
            The folds, as for `nnstat.compare`. Each repeats the whole search. It is not used with `data`.
        at : float, optional
            For survival times, when probabilities are judged. By default at the median time of the events.
        groups : column name, Series or array_like, optional
            Rows that the folds and the intervals keep together. For folds, the default is the fit's clusters.
        random_state : int or numpy.random.Generator
        n_jobs : int, optional
            As in joblib. The results do not depend on it.
        disp : bool, optional
            Whether to show a progress bar.

        Returns
        -------
        nnstat.validation.result.Validation
            With metrics, conf_int, summary and plot.
        """
        return validate(self.analysis, data, cv, at, groups, random_state, n_jobs, disp)

    def get_robustcov_results(self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any) -> Self:
        """The same fit under another covariance, with the keywords of `cov_kwds`.

        Other clusters or lags choose the form again, as they would in `fit`, unless that was given `start_params`.
        """
        analysis = self.analysis
        dependence = read_dependence(cov_type, cov_kwds, analysis.specification.sample, analysis.pilot.counts)
        results = type(self)(analysis.under(dependence))
        results.use_t = self.use_t or results.use_t if use_t is None else use_t
        return results

    # Weights

    @property
    def params(self) -> pd.Series:
        """The weights in the data's own units, named ``target:source``, then the family's and the dispersion's."""
        return self.analysis.params

    @property
    def bse(self) -> pd.Series:
        """The weights' standard errors: posterior ones under a penalty, and NaN where the data identify none."""
        return self.analysis.bse

    @property
    def layers(self) -> list[pd.DataFrame]:
        """The weight matrices, sources by targets, with the biases in row 0. Averaged networks stand side by side."""
        return parameters.layers(self.analysis.network)

    @property
    def skip_weights(self) -> pd.DataFrame | None:
        """The weights that pass a network's hidden units by, or None: those of ``skip=True``, and of curves."""
        return parameters.skip_weights(self.analysis.network)

    @property
    def penalty(self) -> float | pd.Series:
        """The weight decay: the number that was used, or the estimate for each term and each kind of weight."""
        return parameters.penalty(self.analysis)

    @property
    def random_effects(self) -> dict[str, Any]:
        """For each random term, a Series of intercepts by level; with slopes or several outputs, a frame."""
        return mixed.random_effects(self.analysis)

    @property
    def random_variances(self) -> dict[str, Any]:
        """For each random term, the variance of its intercepts on the linear predictor's scale."""
        return mixed.random_variances(self.analysis)

    @property
    def random_covariances(self) -> dict[str, pd.DataFrame]:
        """For each random term, the covariance of a level's intercept and slopes on the linear predictor's scale."""
        return {name: each.covariance for name, each in mixed.fitted_groupings(self.analysis).items()}

    def random_conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The standard deviations and correlations of the random effects, with their confidence intervals.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            estimate, lower and upper, by the term's groups and the parameter.
        """
        check_alpha(alpha)
        return mixed.random_table(self.analysis, alpha)

    @cached_property
    def cov_params_default(self) -> pd.DataFrame:
        """The covariance of `params`."""
        factor = self.analysis.joint.factor()
        return pd.DataFrame(factor @ factor.T, self.params.index, self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`. A hidden unit's weights have no t distribution: use `wald_test_terms`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`."""
        return pd.Series(two_sided(self.tvalues.to_numpy(), self.analysis.df_of()), self.params.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower (column 0) and upper (column 1) confidence limits of the weights."""
        return confidence_limits(self.params, self.bse, alpha, self.analysis.df_of())

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> Any:
        """The covariance of the weights, with NaN for those that the data do not identify.

        Parameters
        ----------
        r_matrix : array_like or str, optional
            Combinations of the weights, as for `t_test`, whose covariance is wanted instead.
        column : int, str or list, optional
            The positions or names of some weights.
        """
        if r_matrix is not None and column is not None:
            raise ValueError("Give r_matrix or column, not both.")
        if r_matrix is not None:
            factor = self.analysis.joint.factor(self._constraints(r_matrix)[1])
            return factor @ factor.T
        covariance = self.cov_params_default
        if column is None:
            return covariance.copy()
        return (covariance.iloc if np.asarray(column).dtype.kind in "iu" else covariance.loc)[column, column]

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """`cov_params` over `scale`, for one response and no robust covariance."""
        if self.cov_type != "nonrobust" or len(self.analysis.family.responses) > 1:
            raise NotForNetworks("normalized_cov_params needs one response and cov_type='nonrobust': use cov_params().")
        return self.cov_params_default / self.scale

    def _constraints(self, constraints: Any) -> tuple[Floats, Floats, Floats]:
        return self.params.to_numpy(), *read_constraints(constraints, self.params.index.tolist())

    def _tested(self, constraints: Any) -> tuple[Floats, Floats, Floats, Floats]:
        params, matrix, targets = self._constraints(constraints)
        return self.analysis.joint.factor(matrix), params, matrix, targets

    @computing()
    def t_test(self, r_matrix: Any, *, use_t: bool | None = None) -> ContrastResults:
        """Test each of some linear constraints on the weights. For whether an input matters, see `wald_test_terms`.

        Parameters
        ----------
        r_matrix : str, dict, array_like or tuple
            Such as ``"y:x1 = y:x2, y:Intercept = 0"``; or R, or (R, q), for ``R @ params = q``.
        use_t : bool, optional
            Whether to use t rather than the normal distribution. By default `use_t`.
        """
        tested = self._tested(r_matrix)
        return wald.t_test(*tested, self.analysis.df_of(tested[2], use_t))

    @computing()
    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """Test linear constraints on the weights together. The result is NaN if the data do not identify them.

        Parameters
        ----------
        r_matrix : str, dict, array_like or tuple
            As for `t_test`.
        use_f : bool, optional
            Whether to use F rather than chi-square. By default `use_t`.
        scalar : bool
            Accepted as in statsmodels. The statistic is always a scalar.
        """
        tested = self._tested(r_matrix)
        return wald.wald_test(*tested, self.analysis.df_of(tested[2], use_f, is_joint=True))

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """`wald_test` with the F distribution."""
        return self.wald_test(r_matrix, use_f=True)

    @property
    def df_modelwc(self) -> float:
        """`edf`."""
        return self.edf

    @property
    def score_obsv(self) -> Floats:
        """Each row's score at `params`."""
        return self.model.score_obs(self.params)

    @property
    def hessv(self) -> Floats:
        """The Hessian of the log-likelihood at `params`, without the penalty."""
        return self.model.hessian(self.params)

    covjac = property(refused("covjac", "it ignores the penalty, so use cov_params()"))
    bsejac = property(refused("bsejac", "it ignores the penalty, so use bse"))
    covjhj = property(refused("covjhj", "use fit(cov_type='HC0').cov_params()"))
    bsejhj = property(refused("bsejhj", "use fit(cov_type='HC0').bse"))
    t_test_pairwise = refused("t_test_pairwise", "get_margeff() compares each level with the reference")
    get_nlfun = refused("get_nlfun", "use get_prediction, get_margeff or bootstrap")
    mse_resid = property(refused("mse_resid", "use scale"))
    get_hat_matrix_diag = refused("get_hat_matrix_diag", "use get_influence()")
    _results = property(Unwrapped)
    initialize = refused("initialize", "results come from fit")

    # Reports

    def summary(
        self, alpha: float = 0.05, weights: bool | None = None, title: str | None = None, *, fold: bool = True
    ) -> NeuralNetSummary:
        """The fit beside the linear model's, and each variable's effect and tests, as text, HTML, LaTeX or CSV.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.
        weights : bool, optional
            True lists all the weights, and False none. By default a linear model's are listed, and a given network's.
        title : str, optional
        fold : bool
            Whether a table of over 20 rows gives each long factor one row, and is cut at 60.
        """
        return summarise(self.analysis, alpha, weights, title, fold)

    def summary2(self, *, alpha: float = 0.05, title: str | None = None) -> FrameSummary:
        """A summary whose `tables` are frames: the facts, the coefficients or a network's effects, and the tests."""
        return summarise_in_frames(self.analysis, alpha, title)

    def equation(self, digits: int | None = None) -> str:
        """The fitted function as text, with this many significant digits; by default, as many as the data need."""
        return equation(self.analysis, digits)

    def __repr__(self) -> str:
        return describe(self.analysis)

    def plot_effects(self, variables: Any = None, by: Any = None, **options: Any) -> "Figure":
        """Draw each variable's partial dependence. `nnstat.report.plots.plot_effects` lists the options."""
        return _plots().plot_effects(self._local, variables, by, **options)

    def plot_surface(self, a: str, b: str, **options: Any) -> "Figure":
        """Draw the prediction over two variables. `nnstat.report.plots.plot_surface` lists the options."""
        return _plots().plot_surface(self._local, a, b, **options)

    def plot_shares(self, **options: Any) -> "Figure":
        """Draw `variance_shares`. `nnstat.report.plots.plot_shares` lists the options."""
        return _plots().plot_shares(self._local, **options)

    def plot_margeff(self, variables: Any = None, by: Any = None, **options: Any) -> "Figure":
        """Draw `get_margeff` as a forest plot. `nnstat.report.plots.plot_margeff` lists the options."""
        return _plots().plot_margeff(self, variables, by, **options)

    def plot_row_effects(self, variable: str, against: Any = None, **options: Any) -> "Figure":
        """Draw how an effect varies over the rows. `nnstat.report.plots.plot_row_effects` lists the options."""
        return _plots().plot_row_effects(self._local, variable, against, **options)

    def plot_survival(self, variable: str | None = None, by: Any = None, **options: Any) -> "Figure":
        """Draw survival or incidence curves. `nnstat.report.plots.plot_survival` lists the options."""
        return _plots().plot_survival(self._local, variable, by, **options)

    def plot_random_effects(self, groups: str | None = None, **options: Any) -> "Figure":
        """Draw each group's random effects. `nnstat.report.plots.plot_random_effects` lists the options."""
        return _plots().plot_random_effects(self, groups, **options)

    def plot_groups(self, variable: str, groups: str | None = None, **options: Any) -> "Figure":
        """Draw each group's fitted curve. `nnstat.report.plots.plot_groups` lists the options."""
        return _plots().plot_groups(self._local, variable, groups, **options)

    def plot_network(self, **options: Any) -> "Figure":
        """Draw the units and their weights. `nnstat.report.plots.plot_network` lists the options."""
        return _plots().plot_network(self._local, **options)

    def plot_diagnostics(self, **options: Any) -> "Figure":
        """Draw the residuals and their influence. `nnstat.report.plots.plot_diagnostics` lists the options."""
        return _plots().plot_diagnostics(self._local, **options)

    @property
    def _local(self) -> "NeuralNetResults":
        """What is drawn: of rows on Dask, the pilot."""
        local = self.analysis.local
        return self if local is self.analysis else NeuralNetResults(local, type(self.model))

    # Files and copies

    def save(self, path: Any, remove_data: bool = False) -> None:
        """Write the fit to a file, without the training rows if `remove_data`. This object does not change."""
        saving.save(without_data(self.analysis) if remove_data else self.analysis, path)

    def remove_data(self) -> None:
        """Drop the training rows. `summary`, and `predict` and `get_prediction` on new data, still work."""
        self.__dict__.pop("_linear", None)
        self.__dict__.update(vars(NeuralNetResults(without_data(self.analysis), type(self.model))))

    @classmethod
    def load(cls, path: Any) -> Self:
        """Read a fit that `save` wrote. As with any pickle, load only files that you trust."""
        found = saving.load(path)
        if isinstance(found, list):
            raise ValueError("The file holds pooled fits, which nnstat.load reads.")
        return cls(found)

    def __reduce__(self) -> Any:
        return saving.reduced(self.analysis, "results")

    def __copy__(self) -> Self:
        return type(self)(copy.copy(self.analysis), type(self.model))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self.analysis, memo), type(self.model))
