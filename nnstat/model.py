"""The model: data and options in, results out. statsmodels' names over a `Specification`."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.tools.sm_exceptions import ConvergenceWarning, PerfectSeparationWarning, ValueWarning

from nnstat import design as door
from nnstat import saving
from nnstat._util.arrays import Floats, finite_matrix
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.core.cov_types import read_dependence
from nnstat.core.options import FitOptions, ModelOptions, read_options, whole_number
from nnstat.core.specification import Specification
from nnstat.core.statsmodels_compat import OPTIMISERS
from nnstat.data.partitioned import refuse_partitions
from nnstat.design.dispersion_formula import with_variance
from nnstat.families import takes_trials
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.fitting.predictors import Predictors
from nnstat.inference.covariance.laplace import Laplace
from nnstat.inference.joint import JointLikelihood
from nnstat.results import NeuralNetResults
from nnstat.terms import MARKS


class NeuralNetRegression(GenericLikelihoodModel):
    """A feed-forward network of logistic units, as a regression model.

    Parameters
    ----------
    endog : array_like
        The response, or several as columns.
    exog : array_like
        The inputs. They need no scaling, and a column of ones changes nothing.
    missing : {"raise", "drop", "keep"}
        What to do with rows that have a missing value. "keep" keeps those that lack only inputs.
    **options
        hidden : "auto", int or tuple of int
            The units in each hidden layer. 0 is the linear model: OLS, logit, multinomial logit or GLM. The default
            lets the data choose among linear terms, a curve for each input, and an average of several networks.
        average : bool
            Whether the default averages its networks (default), or keeps the best one, for a shorter equation.
        family : str, statsmodels family or nnstat.families.Family, optional
            "gaussian", "student", "gamma", "beta", "tweedie", "binomial", "ordinal", "multinomial", "poisson",
            "negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial", or "survival" with the
            response ``time + event``. The default reads the response: two classes are binomial, more are ordinal if
            they are an ordered categorical and otherwise multinomial, and numbers are gaussian.
        link : str or statsmodels link, optional
            By default the family's usual link, which for the gamma is the log.
        penalty : "auto" or float
            Weight decay. A number minimises ``deviance + penalty * sum(weights**2)`` on the standardised scale. The
            default estimates one decay for each input, except that ``hidden=0`` is unpenalised.
        scale_responses : bool
            Whether several responses are weighted by their inverse residual variances (default), or summed raw.
        skip : bool
            Whether to add unpenalised weights from the inputs straight to the outputs. Default False.
        variance : "auto", "constant" or formula
            Whether the dispersion of one continuous response depends on the inputs. By default it does where the data
            clearly show it, unless `hidden` or `penalty` is given. A formula such as ``"~ x + z"`` names its inputs.
        freq_weights, var_weights, offset, exposure : array_like, Series or column name
            As in statsmodels' GLM.
        sampling_weights : array_like, Series or column name
            A survey's inverse probabilities of selection, in any units. Effects, curves and statistics are then the
            population's, and errors follow the design.
        entry : array_like, Series or column name
            For survival times, the time at which each row came under observation. By default 0.
            Probabilities and times are then for those alive at the first entry.
        censored : label, optional
            For survival times, the value of the event column that means a censored time. Several other values are
            competing risks. By default events are 1 or True, and censored times 0 or False.
        strata : column name, optional
            For survival times, a column whose levels each have a baseline hazard. With arrays it is one of `exog`.
        linear, curve, random : column name or position, or a list of them
            The columns of `exog` that enter linearly, by a curve of their own, or as random effects. A formula
            says this with ``linear()``, ``curve()`` and ``random()``.

    See Also
    --------
    NeuralNetRegression.from_formula
    """

    def __init__(self, endog: Any, exog: Any, *, missing: str = "raise", **options: Any) -> None:
        checked, family, link, row_data = read_options(options)
        if checked.variance.startswith("~"):
            raise ValueError("A variance formula needs from_formula. With arrays, variance is 'auto' or 'constant'.")
        design, sample = door.from_arrays(endog, exog, missing, row_data, **_reading(checked, family, options))
        self._start(Specification.read(design, sample, checked, family, link))

    @classmethod
    def from_formula(
        cls, formula: str, data: Any, subset: Any = None, *, eval_env: Any = 0, missing: str = "drop", **options: Any
    ) -> Self:
        """Make a model from a formula, which lists the inputs; all of them may interact.

        Parameters
        ----------
        formula : str
            ``y1 + y2 ~ x`` has two responses, ``y ~ .`` uses every other column, and ``- 1`` removes the output bias.
        data : DataFrame, polars DataFrame or dict
        subset : array_like, optional
            A mask or the labels of the rows to use.
        eval_env : int or patsy.EvalEnvironment
            Where the formula's other names are looked up: 0 is the caller.
        missing : {"drop", "raise", "keep"}
        **options
            As for `NeuralNetRegression`.
        """
        checked, family, link, row_data = read_options(options)
        environment = door.capture_environment(eval_env)
        reading = _reading(checked, family, options)
        read = partial(door.from_formula, data=data, env=environment, missing=missing, row_data=row_data, **reading)
        if checked.variance.startswith("~"):
            design, sample, dispersion_design = with_variance(read, formula, checked.variance, subset)
        else:
            design, sample = read(formula=formula, subset=subset)
            dispersion_design = None
        model = cls.__new__(cls)
        model._start(Specification.read(design, sample, checked, family, link, dispersion_design))
        return model

    @classmethod
    def around(cls, content: Specification | Analysis) -> Self:
        """The model for a specification, or for a fit, whose size and family it then has."""
        model = cls.__new__(cls)
        model._attach(content)
        return model

    def _start(self, specification: Specification) -> None:
        self._attach(specification)
        dropped = specification.sample.dropped
        for column in specification.standardiser.scaling.unused:
            warnings.warn(
                f"The input {self.design.columns[column]!r} is constant, and is ignored. {dropped}".strip(),
                ValueWarning,
                3,
            )

    def _attach(self, content: Specification | Analysis) -> None:
        self.analysis = content if isinstance(content, Analysis) else None
        self.specification = content.specification if isinstance(content, Analysis) else content
        design = self.specification.design
        family = content.family
        sample = self.specification.kept_sample
        empty = np.zeros((0, len(design.response.names))), np.zeros((0, len(design.columns)))
        endog, exog = empty if sample is None else (sample.endog, sample.exog)
        response: Any = endog[:, 0] if endog.shape[1] == 1 else endog
        is_labelled = sample is not None and response.ndim == 1
        if sample is not None and is_labelled:
            response = pd.Series(response, sample.index, copy=False)
        super().__init__(response, exog, hasconst=False)
        del self.exog  # with its constant it is a copy, and so is made on first use
        if is_labelled:  # by this index, statsmodels' plots label the rows of get_influence
            has_weight = self.specification.pilot.counts > 0
            self.data.orig_endog = response if has_weight.all() else response[has_weight]
        if self.specification.is_partitioned:  # the pilot's rows must not pass for all
            self.endog = self.data.endog = self.data.exog = self.data.orig_endog = self.data.orig_exog = None
        self.design = design
        self.formula = design.formula
        self.family = family.public
        self.k_constant = design.k_constant
        self.n_dropped = self.specification.n_dropped
        self.data.xnames = design.exog_names
        self.data.ynames = family.responses[0] if len(family.responses) == 1 else list(family.responses)
        self._init_keys: list[str] = []
        if self._shape is not None:
            names = self._shape.names
            self.data.param_names = design.weight_names(names, family.output_names)
            self.nparams = len(self.data.param_names)

    @cached_property
    def exog(self) -> Floats:
        """The design matrix, with its constant, as statsmodels' own models hold it."""
        self._refuse_partitions("model.exog")
        return self.design.with_constant(self.data.exog)

    @property
    def freq_weights(self) -> Floats:
        """How many observations each row stands for, as in statsmodels' GLM."""
        self._refuse_partitions("model.freq_weights")
        sample = self.specification.sample
        return np.ones(len(sample.exog)) if sample.freq_weights is None else sample.freq_weights.copy()

    @property
    def _shape(self) -> Predictors | None:
        """The predictors whose weights `params` arguments replace."""
        if self.analysis is not None:
            return self.analysis.fit.predictors
        return None if self.specification.options.hidden is None else Predictors(self.specification.form.shape)

    @property
    def hidden(self) -> tuple[int, ...] | Literal["auto"]:
        """The units in each hidden layer."""
        return "auto" if self._shape is None else self._shape.location.predictor.hidden

    def fit(
        self,
        start_params: ArrayLike | None = None,
        *,
        start: Literal["search", "maxr"] = "search",
        maxiter: int | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        scale: Literal["X2", "dev"] | float | None = None,
        disp: bool | None = None,
        use_t: bool | None = None,
        method: str | None = None,
        full_output: bool = True,
    ) -> NeuralNetResults:
        """Fit the network. The same data always give the same fit.

        Parameters
        ----------
        start_params : array_like, optional
            Weights to start from, in the data's units, in place of `start`. The size must be given.
        start : {"search", "maxr"}
            "maxr" is the paper's start. "search" goes on to enter and exchange units.
        maxiter : int, optional
            The most steps in the final refinement. 0 returns the starting values.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "survey"}
            By default "nonrobust", or "survey" if the model has `sampling_weights`.
        cov_kwds : dict, optional
            ``{"groups": column name, Series or array}`` for clusters, which the choice of size and penalty then
            respects; ``{"maxlags": int}`` for HAC. Both also take "use_correction". A survey takes "groups" for its
            primary sampling units and "strata", and either may be absent.
        scale : "X2", "dev" or float, optional
            The dispersion. For Poisson and grouped binomial data the default estimates it only where they are clearly
            overdispersed. "X2" always estimates it, "dev" does so from the deviance, and a number fixes it.
        disp : bool, optional
            Whether to show a progress bar. By default one appears after two seconds in a terminal or notebook.
        use_t : bool, optional
            Whether intervals and tests use t and F, in place of the normal and chi-square.
        method, full_output
            Accepted as in statsmodels, and without effect: there is one optimiser.

        Returns
        -------
        NeuralNetResults
        """
        if start not in ("search", "maxr"):
            raise ValueError(f"start must be 'search' or 'maxr', not {start!r}.")
        if method is not None and str(method).lower() not in OPTIMISERS:
            raise ValueError(
                f"method={method!r} is not one of statsmodels' optimisers. Leave it out: it has no effect."
            )
        specification = self.specification
        data = specification.pilot
        maxiter = None if maxiter is None else whole_number(maxiter, "maxiter")
        dependence = read_dependence(cov_type, cov_kwds, specification.sample, data.counts)
        settings = FitOptions(start, maxiter, dependence, specification.scale_rule(scale), start_params is not None)
        given = None if start_params is None else self._network(start_params, "start_params")
        analysis = Analysis.of(specification, settings, given, disp)
        analysis = analysis if use_t is None else analysis.using_t(bool(use_t))
        fit = analysis.fit
        if specification.empty_levels:
            warnings.warn(specification.empty_levels, PerfectSeparationWarning, 2)
        elif fit.separated:
            warnings.warn(fit.separation, PerfectSeparationWarning, 2)
        elif not fit.converged and maxiter != 0:
            message = f"The fit had not converged after {fit.steps} steps. Raise maxiter, or use a penalty."
            warnings.warn(message, ConvergenceWarning, 2)
        return NeuralNetResults(analysis, type(self))

    # The model at given weights

    def _network(self, params: ArrayLike, name: str = "params") -> Network:
        """The network that weights in the data's units describe."""
        return self._predictors(params, name).location

    def _predictors(self, params: ArrayLike, name: str = "params") -> Predictors:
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
        return self._shape.with_reported(values[:, 0])

    def _likelihood(self, params: ArrayLike) -> JointLikelihood:
        predictors = self._predictors(params)
        network = predictors.location
        specification = self.specification
        scale = 1.0 if self.analysis is None else self.analysis.posterior.scale
        network = replace(network, predictor=network.predictor.at_mean())
        pooled = not specification.options.scale_responses
        return JointLikelihood(replace(predictors, location=network), specification.data, scale, pooled)

    def _refuse_partitions(self, purpose: str) -> None:
        if self.specification.is_partitioned:
            refuse_partitions(purpose)

    def _design_rows(self, exog: Any, offset: Any, exposure: Any) -> tuple[Floats, Floats | None]:
        if exog is None:
            self._refuse_partitions("A model's predict or jacobian without exog")
        if self.formula is not None and isinstance(exog, np.ndarray) and not self.design.offsets:
            return self.design.without_constant(finite_matrix(np.atleast_2d(exog), "exog")), None
        rows = self.specification.rows(exog, offset, exposure)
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
        mean = Readout(network.family, "mean").on_rows(forward.x)
        local = Laplace(network)
        jacobian = network.by_reported(local.jacobian(forward, mean.slopes(outputs), mean.ancillary_slopes(outputs))).T
        return np.pad(jacobian, [(0, 0), (0, self.nparams - jacobian.shape[1])])  # the dispersion leaves the mean alone

    @computing()
    def loglikeobs(self, params: ArrayLike) -> Floats:
        """The log-likelihood of each row. Gaussian variances are profiled out."""
        self._refuse_partitions("loglikeobs")
        return self._likelihood(params).given_dispersion.by_row()

    @computing()
    def loglike(self, params: ArrayLike) -> float:
        """The log-likelihood, without the penalty."""
        return self._likelihood(params).given_dispersion.total()

    @computing()
    def score(self, params: ArrayLike) -> Floats:
        """The derivative of `loglike`."""
        return self._likelihood(params).score()

    @computing()
    def score_obs(self, params: ArrayLike) -> Floats:
        """Each row's share of `score`."""
        self._refuse_partitions("score_obs")
        return self._likelihood(params).scores_by_row().T

    @computing()
    def hessian(self, params: ArrayLike) -> Floats:
        """The second derivative of `loglike`."""
        return self._likelihood(params).hessian()

    def information(self, params: ArrayLike) -> Floats:
        """The observed information: minus `hessian`."""
        return -self.hessian(params)

    # What statsmodels' base class would get wrong

    def initialize(self) -> None:
        """Does nothing: the degrees of freedom come from the fit."""

    def _unsupported(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not defined for a network."""
        raise NotImplementedError("This is for models with one linear index. See jacobian, hessian and results.layers.")

    hessian_factor = expandparams = reduceparams = _unsupported

    def __reduce__(self) -> Any:
        return saving.reduced(self.analysis or self.specification, "model")

    def __copy__(self) -> Self:
        return self.around(self.analysis or self.specification)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.around(copy.deepcopy(self.analysis or self.specification, memo))


def _reading(options: ModelOptions, family: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the reading of the data must know of the model."""
    return {
        "check_size": options.check_size,
        "hidden": options.hidden,
        "marks": {name: given.get(name) for name in MARKS},
        "counts_trials": takes_trials(family),
    }


NeuralNetResults.model_class = NeuralNetRegression
