"""The model at given weights: its predictions, its likelihood, and their derivatives."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import GenericLikelihoodModel

from nnstat.arrays import Floats, finite_matrix
from nnstat.blocks import computing
from nnstat.design import Design, NewRows, Sample
from nnstat.fitting.record import Network
from nnstat.inference.likelihood import Likelihood
from nnstat.options import Options
from nnstat.standard.prepare import Observations


class NetworkLikelihood(GenericLikelihoodModel):
    """The part of `NeuralNetRegression` that takes weights in the data's units."""

    design: Design
    options: Options
    _sample: Sample | None
    _observations: Observations
    _shape: Network | None
    _dispersion_of: Callable[[], float] | None

    @property
    def sample(self) -> Sample:
        """The rows that the model is fitted to."""
        if self._sample is None:
            raise ValueError(
                "This needs the training data, which remove_data has taken away. predict, get_prediction and summary "
                "work without it, given new data where they take any."
            )
        return self._sample

    @property
    def _data(self) -> Observations:
        _ = self.sample  # raises if the data were removed
        return self._observations

    def _network(self, params: ArrayLike, name: str = "params") -> Network:
        """The network that weights in the data's units describe."""
        if self._shape is None:
            raise ValueError(
                f"{name} needs a known size: give hidden=, or use results.model, which has the chosen one."
            )
        names = self.data.param_names
        if isinstance(params, pd.Series) and set(params.index) == set(names):
            params = params[names]
        values = finite_matrix(params, name)
        if values.shape != (len(names), 1):
            raise ValueError(f"{name} must be a vector of {len(names)} weights, but has shape {np.shape(params)}.")
        return replace(self._shape, params=self._shape.reporting.to_standard(values[:, 0]))

    def _likelihood(self, params: ArrayLike) -> Likelihood:
        network = self._network(params)
        scale = self._dispersion_of() if self._dispersion_of else 1.0
        return Likelihood(network, self._data, scale, not self.options.scale_responses)

    def _by_raw(self, derivatives: Floats) -> Floats:
        """Derivatives (P, ...) by the standardised weights, as derivatives by the reported ones."""
        assert self._shape is not None
        return self._shape.reporting.standard_changes(np.eye(self.nparams)) @ derivatives

    def _rows(self, data: Any, offset: Any = None, exposure: Any = None) -> NewRows:
        """New data, or by default the model's own rows, ready to predict."""
        if data is not None:
            return self.design.read(data, offset, exposure)
        if offset is not None or exposure is not None:
            raise ValueError("offset and exposure go with new data: the model's own rows have theirs.")
        sample = self.sample
        return NewRows(sample.variables, sample.exog, self._data.offset, sample.index, None, sample.labelled)

    def _design_rows(self, exog: Any, offset: Any, exposure: Any) -> tuple[Floats, Floats | None]:
        if self.formula is not None and isinstance(exog, np.ndarray) and not self.design.offsets:
            matrix, columns = finite_matrix(np.atleast_2d(exog), "exog"), len(self.design.columns)
            matrix = matrix[:, 1:] if matrix.shape[1] == columns + 1 and (matrix[:, 0] == 1).all() else matrix
            if matrix.shape[1] != columns:
                raise ValueError(f"exog must have the {columns} columns {self.exog_names}, not {matrix.shape[1]}.")
            return matrix, None
        rows = self._rows(exog, offset, exposure)
        if rows.complete is not None:
            raise ValueError("exog has missing values. results.predict gives NaN for such rows.")
        return rows.exog, rows.offset

    @computing()
    def predict(self, params: ArrayLike, exog: Any = None, *, offset: Any = None, exposure: Any = None) -> Floats:
        """The mean at given weights, for new data, a design matrix, or by default the model's own rows."""
        mean = self._network(params).predict(*self._design_rows(exog, offset, exposure))
        return mean[0] if len(mean) == 1 else mean.T

    @computing()
    def jacobian(self, params: ArrayLike, exog: Any = None, *, offset: Any = None, exposure: Any = None) -> Floats:
        """The derivative of `predict` by the weights, with one block of rows for each response or class."""
        network = self._network(params)
        forward, outputs = network.forward(*self._design_rows(exog, offset, exposure))
        return self._by_raw(forward.jacobian(network.family.mean_slope(outputs)).reshape(len(network.params), -1)).T

    @computing()
    def loglikeobs(self, params: ArrayLike) -> Floats:
        """The log-likelihood of each row. Gaussian variances are profiled out."""
        return self._likelihood(params).by_row()

    def loglike(self, params: ArrayLike) -> float:
        """The log-likelihood, without the penalty."""
        return float(self.loglikeobs(params).sum())

    @computing()
    def score(self, params: ArrayLike) -> Floats:
        """The derivative of `loglike`."""
        return self._by_raw(self._likelihood(params).score())

    @computing()
    def score_obs(self, params: ArrayLike) -> Floats:
        """Each row's share of `score`."""
        return self._by_raw(self._likelihood(params).scores_by_row()).T

    @computing()
    def hessian(self, params: ArrayLike) -> Floats:
        """The second derivative of `loglike`."""
        return self._by_raw(self._by_raw(self._likelihood(params).hessian()).T)

    def information(self, params: ArrayLike) -> Floats:
        """The observed information: minus `hessian`."""
        return -self.hessian(params)

    def initialize(self) -> None:
        """Does nothing: the degrees of freedom come from the fit."""

    def _unsupported(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not defined for a network."""
        raise NotImplementedError("This is for models with one linear index. See jacobian, hessian and results.layers.")

    hessian_factor = expandparams = reduceparams = _unsupported
