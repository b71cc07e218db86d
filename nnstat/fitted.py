"""The estimates and statistics of a fit: statsmodels' names over the fitted record."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults

from nnstat.arrays import Floats
from nnstat.blocks import computing
from nnstat.fitting.decay import decay_by_name
from nnstat.fitting.noise import Dispersion
from nnstat.fitting.record import Fit, Network
from nnstat.inference import residuals
from nnstat.inference.covariance import Estimate, Robust, estimate
from nnstat.inference.delta import critical_value, two_sided
from nnstat.inference.statistics import Statistics, fit_statistics
from nnstat.network.families import LeastSquares

if TYPE_CHECKING:
    from nnstat.model import NeuralNetRegression


@dataclass(frozen=True)
class Settings:
    """The checked arguments of `fit`, with which a refit repeats it."""

    start: Literal["search", "maxr"]
    maxiter: int | None
    robust: Robust
    dispersion: Dispersion


class FittedNetwork(GenericLikelihoodModelResults):
    """The part of `NeuralNetResults` that holds the weights, the statistics of fit and the predictions."""

    def __init__(self, model: "NeuralNetRegression", fit: Fit, settings: Settings) -> None:
        self._fit, self._settings = fit, settings
        self.model = model._sized(self._network)
        self.hidden = self._network.architecture.hidden
        self.converged = fit.converged
        self.mle_retvals = {"converged": fit.converged, "iterations": fit.steps}
        self.cov_type = settings.robust.kind
        self.k_constant = model.k_constant
        self.model._dispersion_of = lambda: self._estimate.scale
        is_exact = isinstance(self._network.family, LeastSquares) and self.cov_type == "nonrobust"
        self._use_t = is_exact or self.cov_type == "cluster" and model.options.hidden != ()

    @property
    def _network(self) -> Network:
        return self._fit.networks[0]

    @computing()
    def _estimate_of(self, network: Network) -> Estimate:
        return estimate(network, self.model._data, self._settings.dispersion, self._settings.robust)

    @cached_property
    def _estimate(self) -> Estimate:
        return self._estimate_of(self._network)

    @cached_property
    def _estimates(self) -> list[Estimate]:
        """The chosen network, then the next sizes, whose spread allows for the choice."""
        return [self._estimate, *map(self._estimate_of, self._fit.networks[1:])]

    @cached_property
    @computing()
    def _statistics(self) -> Statistics:
        return fit_statistics(self._estimate, self.model._data, not self.model.options.scale_responses)

    @property
    def _df(self) -> float:
        """The degrees of freedom of t and F distributions: infinite where the normal and chi-square are used."""
        return self.df_resid_inference if self.use_t else np.inf

    @cached_property
    def params(self) -> pd.Series:
        """The weights in the data's own units, named ``target:source``."""
        return pd.Series(self._network.reporting.to_raw(self._network.params), self.model.data.param_names)

    @cached_property
    def _matrices(self) -> list[pd.DataFrame]:
        layers = zip(self._network.reporting.split(self.params.to_numpy()), self.model._layer_names)
        return [pd.DataFrame(values, sources, targets) for values, (sources, targets) in layers]

    @property
    def layers(self) -> list[pd.DataFrame]:
        """The weight matrices, sources by targets, with the biases in row 0."""
        *hidden, output = self._matrices
        return [*hidden, output.iloc[: self.k_constant + self.hidden[-1]] if self.hidden else output]

    @property
    def skip_weights(self) -> pd.DataFrame | None:
        """The weights from the inputs straight to the outputs of a network with ``skip=True``, else None."""
        has_them = self.hidden and self._network.architecture.skip
        return self._matrices[-1].iloc[self.k_constant + self.hidden[-1] :] if has_them else None

    @property
    def penalty(self) -> float | pd.Series:
        """The weight decay: the number that was used, or the estimate for each term and each kind of weight."""
        if self._fit.decay is None:
            return float(self._network.penalty.max(initial=0))
        terms = {column: term.name for term in self.model.design.terms for column in term.columns}
        return pd.Series(decay_by_name(self._fit.decay, self._network.architecture, self._network.scaling, terms))

    @property
    def size_path(self) -> pd.DataFrame:
        """A row for each size tried: the rows it was fitted to, its edf and standardised deviance, and the criterion."""
        path = pd.DataFrame(self._fit.path)
        return path.assign(chosen=[hidden == self.hidden for hidden in path.hidden])

    @cached_property
    def _raw_factor(self) -> Floats:
        """F with F F' the covariance of `params`. The rows of unidentified weights are NaN."""
        reporting, estimate = self._network.reporting, self._estimate
        factor = reporting.raw_changes(estimate.factor.T).T
        known = np.ones(len(factor), bool)
        if estimate.null_space.size or len(self._network.scaling.unused):
            gradients = reporting.raw_changes(np.eye(len(estimate.factor)))
            known = estimate.identified(gradients) & gradients.any(axis=0)
        return np.where(known[:, None], factor, np.nan)

    @cached_property
    def bse(self) -> pd.Series:
        """The weights' standard errors: posterior ones under a penalty, and NaN where the data identify none."""
        return pd.Series(np.linalg.norm(self._raw_factor, axis=1), self.params.index)

    @cached_property
    def cov_params_default(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return pd.DataFrame(self._raw_factor @ self._raw_factor.T, self.params.index, self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`. A hidden unit's weights have no t distribution: use `wald_test_terms`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`."""
        return pd.Series(two_sided(self.tvalues.to_numpy(), self._df), self.params.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower (column 0) and upper (column 1) confidence limits of the weights."""
        margin = critical_value(alpha, self._df) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    @cached_property
    def nobs(self) -> float:
        """The number of observations: the sum of the frequency weights, without the rows of no weight."""
        return float(self.model._data.counts.sum())

    @property
    def edf(self) -> float:
        """The effective number of parameters, biases included."""
        return self._estimate.edf

    @property
    def df_model(self) -> float:
        """`edf` less the output biases."""
        return self.edf - self.k_constant * self._network.architecture.n_outputs

    @property
    def df_resid(self) -> float:
        """`nobs` less `edf`; with several responses, less each one's share of it."""
        return self.nobs - self.edf / len(self.model.outcome.responses)

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of t tests: `df_resid`, or one less than the number of clusters."""
        return self._estimate.clusters - 1 if self._estimate.clusters else self.df_resid

    @property
    def alpha(self) -> float:
        """The negative binomial's dispersion: its variance is ``mean + alpha * mean**2``."""
        if self.model.outcome.name != "negative_binomial":
            raise AttributeError("Only a negative binomial model has alpha. See scale.")
        return float(self._network.family.base.alpha)

    @property
    def scale(self) -> float | pd.Series:
        """The dispersion, which for a gaussian response is the residual variance. One for each of several responses."""
        scales = self._statistics.scales
        return scales[0] if len(scales) == 1 else pd.Series(scales, self.model.outcome.responses)

    @property
    def llf(self) -> float:
        """The log-likelihood, without the penalty."""
        return self._statistics.llf

    @property
    def aic(self) -> float:
        """``-2 llf + 2 edf``."""
        return -2 * self.llf + 2 * self.edf

    @property
    def bic(self) -> float:
        """``-2 llf + edf log(nobs)``."""
        return -2 * self.llf + self.edf * np.log(self.nobs)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self._statistics.ssr

    @property
    def rmse(self) -> float:
        """The root of the mean squared residual."""
        return self._statistics.rmse

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with a bias alone, and the offset."""
        return self._statistics.llnull

    @property
    def deviance(self) -> float:
        """The deviance, which for a gaussian response is `ssr`."""
        return self._statistics.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with a bias alone, and the offset."""
        return self._statistics.null_deviance

    @property
    def rsquared(self) -> float:
        """The share of the squares explained, uncentred without a bias. For several responses, its mean."""
        return self._statistics.rsquared

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the effective number of parameters."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / (self.df_resid or np.nan)

    @property
    def prsquared(self) -> float:
        """McFadden's ``1 - llf / llnull``; for a continuous response, the share of the deviance explained."""
        return self._statistics.prsquared

    @property
    def fittedvalues(self) -> Any:
        """The fitted mean of each row."""
        return self.predict()

    @computing()
    def _residuals(self, kind: residuals.Kind) -> Any:
        values = residuals.residuals(self._network, self.model._data, kind)
        if kind == "pearson" and isinstance(self._network.family, LeastSquares):
            values /= np.sqrt(self._statistics.scales)[:, None]
        rows = self.model._rows(None)
        return rows.restore(values[0]) if len(values) == 1 else rows.restore(values.T, self.model.outcome.means)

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

    @computing()
    def pred_table(self, threshold: float = 0.5) -> pd.DataFrame:
        """Count the observed classes (rows) by the predicted ones (columns).

        Parameters
        ----------
        threshold : float
            The chance above which the second of two classes is predicted. Among more, the likeliest is.
        """
        if self.model.outcome.name not in ("binomial", "multinomial"):
            raise ValueError("pred_table needs a binomial or multinomial response.")
        levels = pd.Index(self.model.outcome.levels or (0, 1), tupleize_cols=False)
        table = residuals.confusion(self._network, self.model._data, threshold)
        return pd.DataFrame(table, levels.rename("observed"), levels.rename("predicted"))

    @computing()
    def predict(self, data: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None) -> Any:
        """Predict one row for each row of the data, with NaN where an input is missing.

        Parameters
        ----------
        data : DataFrame, dict, Series or array_like, optional
            By default the rows that were fitted. A Series, or a dict of scalars, is one row.
        which : {"mean", "linear", "class"}
        offset, exposure : array_like, optional
            Needed if the model had them as values.

        Returns
        -------
        Series, DataFrame or ndarray
            A Series for one response; for a binary one, the chance of its second level. Arrays give arrays.
        """
        outcome = self.model.outcome
        if which not in ("mean", "linear", "class") or which == "class" and not outcome.levels:
            raise ValueError(f"which must be 'mean', 'linear' or, for a response of classes, 'class', not {which!r}.")
        rows = self.model._rows(data, offset, exposure)
        values = self._network.predict(rows.exog, rows.offset, linear=which == "linear")
        if which == "class":
            codes = values.argmax(axis=0) if outcome.is_multinomial else (values[0] > 0.5).astype(int)
            return rows.restore(pd.Index(outcome.levels).to_numpy()[codes])
        names = outcome.outputs if which == "linear" else outcome.means
        return rows.restore(values[0]) if len(values) == 1 else rows.restore(values.T, names)
