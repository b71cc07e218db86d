"""The results of a fit: statsmodels' names over the fitted record."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModelResults

from nnstat.arrays import Floats
from nnstat.blocks import computing
from nnstat.fitting.decay import decay_by_name
from nnstat.fitting.noise import Dispersion
from nnstat.fitting.record import Fit, Network
from nnstat.inference.covariance import Estimate, Robust, estimate
from nnstat.inference.statistics import Statistics, fit_statistics, observed_means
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


class NeuralNetResults(GenericLikelihoodModelResults):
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
    """

    def __init__(self, model: "NeuralNetRegression", fit: Fit, settings: Settings) -> None:
        self._fit, self._settings = fit, settings
        self.model = model._sized(self._network)
        self.hidden = self._network.architecture.hidden
        self.converged = fit.converged
        self.mle_retvals = {"converged": fit.converged, "iterations": fit.steps}
        self.cov_type = settings.robust.kind
        self.k_constant = model.k_constant
        self._use_t = isinstance(self._network.family, LeastSquares) and self.cov_type == "nonrobust"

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

    @cached_property
    def linear(self) -> "NeuralNetResults":
        """The linear model of the same family on the same rows, penalised only if the data cannot do without."""
        return self.model._fit_linear(self._settings)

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
