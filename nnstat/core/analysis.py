"""A fit as nnstat holds it: the specification, the fitted networks, and whatever has been inferred from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.core.dispersion_screening import is_heteroskedastic
from nnstat.core.options import FitOptions
from nnstat.core.specification import Specification
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.design import Design, Sample
from nnstat.design.response import Transform
from nnstat.families import Family
from nnstat.families.readout import Readout
from nnstat.families.transformed import response_quantity
from nnstat.fitting.fit import Fit
from nnstat.fitting.network import Network
from nnstat.fitting.new_groups import MarginalReadout, NewGroups
from nnstat.inference import curves
from nnstat.inference.averages import estimands
from nnstat.inference.averages.estimands import Estimand
from nnstat.inference.averages.population import Population
from nnstat.inference.averages.sampling import unit_influences
from nnstat.inference.covariance.dependence import Dependence, Heteroskedastic, Independent, Survey
from nnstat.inference.covariance.dependence.groups import clustered_by_groups
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.covariance.rules import InferenceRules
from nnstat.inference.effects import Heading, MarginalEffects, change_readout, effects_heading
from nnstat.inference.estimator import EffectEstimator
from nnstat.inference.hypotheses.linearity import linearity_test
from nnstat.inference.hypotheses.shapes import ShapeTests
from nnstat.inference.hypotheses.terms import classical_test, term_table
from nnstat.inference.hypotheses.variable_tests import VariableTests
from nnstat.inference.influence import Influence, influence
from nnstat.inference.joint import JointPosterior, location_posterior
from nnstat.inference.predictive import Predictive
from nnstat.inference.statistics import Statistics, fit_statistics, information_criteria

_REJECTED = 0.001  # a p-value of the linearity test
_NEEDED = 0.01  # the p-value at which effects are let change with time


Value = TypeVar("Value")


class _Kept(Generic[Value]):
    """A property of an analysis that is computed once, and held in its `known`."""

    def __init__(self, compute: Callable[["Analysis"], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, analysis: "Analysis", owner: type | None = None) -> Value:
        name = self._compute.__name__
        if name not in analysis.known:
            analysis.known[name] = self._compute(analysis)
        return analysis.known[name]


@dataclass(eq=False)
class Analysis:
    """What `NeuralNetResults` is a front for, and what reports, refits and files are made from.

    Attributes
    ----------
    specification, fit, settings
    wants_t
        The user's choice of t and F or of the normal and chi-square, if there is one.
    known
        Those of `COMPUTED` that are known so far, by name; and the summary's `findings`, once they are.
    """

    # The properties that are computed from the rows on first use, and can be kept without them.
    COMPUTED: ClassVar = ("nobs", "posterior", "posteriors", "statistics")

    specification: Specification
    fit: Fit
    settings: FitOptions
    wants_t: bool | None = None
    known: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, specification: Specification, settings: FitOptions, start: Network | None = None, disp: bool | None = False
    ) -> "Analysis":
        """Fit a specification. A choice of the linear model stands only if the linearity test allows it."""
        found = cls(specification, specification.fit(settings, start, disp), settings)
        is_chosen = specification.options.hidden is None and start is None and settings.maxiter != 0
        free = [term for term in found.design.terms if term.kind.may_be_nonlinear]
        is_open = is_chosen and not (len(free) == 1 and free[0].categorical)  # one factor's linear model misses nothing
        if is_open and found.network.predictor.is_linear and found._rejects_the_line():
            return cls(specification, specification.fit(settings, None, disp, must_be_nonlinear=True), settings)
        return found._simplest() if is_chosen and found.network.predictor.is_linear else found

    def _rejects_the_line(self) -> bool:
        """By the linearity test. The kind of error for independent rows has no say, since it changes no fit."""
        judge = self if self.settings.dependence.links_rows else self.under(Independent())
        return bool(judge.linearity_test().pvalue < _REJECTED)

    def _simplest(self) -> "Analysis":
        """A linear fit, without any predictors that the usual linear model lacks unless they are clearly needed."""
        if self.specification.linear.standardiser.family.n_outputs == self.family.n_outputs:
            return self
        gain = 2 * (self.statistics.llf - self.linear.statistics.llf)
        count = self.marginal_edf - self.linear.marginal_edf
        is_needed = count > 0 and chdtrc(count, gain) < _NEEDED
        if is_needed:
            return self
        fit = self.linear.fit
        rivals = [each.narrowed(fit.network.family) for each in self.fit.networks[1:] if not each.predictor.random]
        return Analysis(self.specification, replace(fit, networks=(fit.network, *rivals)), self.settings)

    @cached_property
    def rules(self) -> InferenceRules:
        """The rules of inference that the fit follows."""
        return self._rules_of(self.network)

    def _rules_of(self, network: Network) -> InferenceRules:
        specification = self.specification
        settings = self.settings
        is_adaptive = specification.is_adaptive
        is_linear_model = specification.is_linear_model
        return InferenceRules.of(
            network, settings.dependence, settings.dispersion, is_linear_model, is_adaptive, self.wants_t
        )

    def using_t(self, use_t: bool) -> "Analysis":
        """The same fit, with t and F or with the normal and chi-square."""
        if use_t == self.rules.use_t:
            return self
        if self.specification.kept_sample is None:
            raise ValueError("use_t cannot change once the data are removed, since the summary's tests need them.")
        known = {name: value for name, value in self.known.items() if name in self.COMPUTED}
        return replace(self, wants_t=use_t, known=known)

    def under(self, dependence: Dependence) -> "Analysis":
        """The fit under another covariance. Other clusters or lags choose the form again, unless a start was given."""
        settings = replace(self.settings, dependence=dependence)
        if settings.has_start_params or dependence.links_same_rows(self.settings.dependence):
            return Analysis(self.specification, self.fit, settings)
        return Analysis.of(self.specification, settings)

    def on(self, sample: Sample | None) -> "Analysis":
        """What is known so far, with some of the rows or none, for results that have a value for each row."""
        settings = replace(self.settings, dependence=self.settings.dependence.without_rows())
        return replace(self, specification=self.specification.on(sample), settings=settings, known=dict(self.known))

    @property
    def design(self) -> Design:
        """How data become inputs."""
        return self.specification.design

    @property
    def network(self) -> Network:
        """The fitted function."""
        return self.fit.network

    @property
    def family(self) -> Family:
        """The fitted family."""
        return self.network.family

    @property
    def hidden(self) -> tuple[int, ...]:
        """The units at each depth."""
        return self.network.predictor.hidden

    @cached_property
    def data(self) -> Data[Observations]:
        """All the rows, with their clusters."""
        return self.fit.weighted(self.specification.observations(dependence=self.settings.dependence))

    @cached_property
    def pilot(self) -> Observations:
        """The rows of the specification's sample, with their clusters. In memory they are all the rows."""
        return self.fit.weighted(self.settings.dependence.coded(self.specification.pilot))

    @property
    def local(self) -> "Analysis":
        """The analysis if its rows are in memory, and else its estimates and their covariance with the pilot's rows."""
        if not self.specification.is_partitioned:
            return self
        known = {name: getattr(self, name) for name in self.COMPUTED}
        return replace(self, specification=self._on_pilot, known=known)

    @cached_property
    def _on_pilot(self) -> Specification:
        return self.specification.on(self.specification.sample)

    @cached_property
    def population(self) -> Population:
        """The rows over which effects are averaged."""
        specification = self.specification
        order = specification.standardiser.order
        dependence = self.rules.dependence
        source = partial(specification.observations, dependence=dependence) if dependence.is_design_based else None
        return Population.of(self.design, specification.sample, self.pilot, order, source or specification.observations)

    # Uncertainty

    def _with_prior(self, network: Network) -> Network:
        """A network whose penalty reads as a prior. One that the user gave was not inflated for clusters."""
        return network if self.specification.options.penalty is None else replace(network, inflation=1.0)

    @computing()
    def _posterior_of(self, network: Network) -> Posterior:
        network = self._with_prior(network)
        return location_posterior(replace(self.fit.predictors, location=network), self.data, self._rules_of(network))

    @_Kept
    def posterior(self) -> Posterior:
        """The fitted function with its covariance."""
        return self._posterior_of(self.network)

    @_Kept
    def posteriors(self) -> list[Posterior]:
        """`posterior`, then those of any rivals, whose dispersion widens intervals."""
        rivals = (replace(network, family=self.family) for network in self.fit.networks[1:])
        return [self.posterior, *map(self._posterior_of, rivals)]

    @property
    def joint(self) -> JointPosterior:
        """The uncertainty of all the model's predictors."""
        return JointPosterior(self.fit.predictors, self.posterior)

    @property
    def has_own_scale(self) -> bool:
        """Whether the dispersion was estimated or given, and is not the family's."""
        rule = self.rules.dispersion
        return self.posterior.is_scale_estimated or not isinstance(rule, str) and rule != 1

    @_Kept
    def nobs(self) -> float:
        """The number of observations."""
        nobs = self.data.nobs
        return float(round(nobs)) if self.rules.dependence.is_design_based else nobs  # the weights' mean is 1

    @property
    def edf(self) -> float:
        """The effective number of parameters, with those of any modelled dispersion."""
        return self.joint.edf

    @property
    def marginal_edf(self) -> float:
        """`edf`, with the covariances of any random effects counted in the place of the effects."""
        return self.edf - self.posterior.edf + self.posterior.marginal_edf

    @property
    def df_model(self) -> float:
        """The effective parameters, less the output biases and the family's own."""
        return self.posterior.edf - self.design.k_constant * self.family.n_outputs - len(self.family.ancillary)

    @property
    def df_resid(self) -> float:
        """`nobs` less each response's share of the effective parameters."""
        return self.nobs - self.posterior.edf / len(self.family.responses)

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t tests: `df_resid`, or one less than the number of clusters."""
        return self.settings.dependence.t_df(self.df_resid)

    @property
    def df(self) -> float:
        """The degrees of freedom of t and F distributions: infinite where the normal and chi-square are used."""
        return self.df_inference if self.rules.use_t else np.inf

    @computing()
    def df_of(self, matrix: Floats | None = None, use_t: bool | None = None, is_joint: bool = False) -> Any:
        """The degrees of freedom of `params` or of a matrix times them: each one's, or one for a joint test."""
        if not (self.rules.use_t if use_t is None else use_t):
            return np.inf
        if not (self.rules.satterthwaite and self.posterior.variance_errors):
            return self.df_inference
        gradients = self.network.reported_changes(np.eye(self.network.n_estimates))
        gradients = np.pad(gradients, [(0, 0), (0, len(self.params) - gradients.shape[1])])
        found = self.posterior.satterthwaite(gradients if matrix is None else gradients @ matrix.T, is_joint)
        return float(found[0]) if is_joint else found

    # Weights

    @cached_property
    def params(self) -> pd.Series:
        """The estimates in the data's own units."""
        predictors = self.fit.predictors
        return pd.Series(predictors.reported, self.design.weight_names(predictors.names, self.family.output_names))

    @cached_property
    @computing()
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return pd.Series(np.linalg.norm(self.joint.factor(), axis=1), self.params.index)

    # The fit

    @_Kept
    @computing()
    def statistics(self) -> Statistics:
        """The likelihood, the deviance and the like."""
        pooled = not self.specification.options.scale_responses
        return fit_statistics(
            self.posterior,
            self.fit.predictors.with_precisions(self.specification.data),
            self.specification.data,
            pooled,
            centred=bool(self.design.k_constant),
        )

    @property
    def measures(self) -> dict[str, float]:
        """The statistics by which fits are set side by side."""
        found = self.statistics
        edf = self.marginal_edf
        criteria = information_criteria(found.llf, edf, self.nobs)
        shares = {"rsquared": found.rsquared, "prsquared": found.prsquared, "rmse": found.rmse}
        return {"edf": edf, "llf": found.llf} | criteria | shares

    @property
    def linear(self) -> "Analysis":
        """The linear model of the same family on the same rows, penalised only if the data cannot do without."""
        return self if self.specification.is_linear_model and self.fit.converged else self._linear

    @cached_property
    def _linear(self) -> "Analysis":
        return Analysis.of(self.specification.linear, replace(self.settings, maxiter=None, has_start_params=False))

    def readout(self, which: Any, inflation: float = 1.0) -> Readout:
        """What `which` names. "response" is the mean in the units of the data's column, at an inflated dispersion."""
        if (transform := self.transform(which)) is None:
            return self._averaged(Readout(self.family, "mean" if which == "response" else which))
        dispersion_model = self.fit.dispersion_model
        if dispersion_model and (dispersion_model.columns >= len(self.design.columns)).any():
            raise ValueError(
                "which='response' needs the terms of the variance formula to be in the main formula too. "
                "get_distribution(data, which='response').mean() does not."
            )
        multiples = partial(dispersion_model.at_standardised, self.network.scaling) if dispersion_model else None
        given = response_quantity(self.family, transform, inflation * self.predictive.scales[:, None], multiples)
        return self._averaged(Readout(self.family, which, given=given))

    def _averaged(self, readout: Readout) -> Readout:
        """A readout that is averaged over the random effects of new levels, unless that would change nothing."""
        if readout.is_affine or not self.network.predictor.random:
            return readout
        rule = self.settings.dispersion
        groups = NewGroups.of(self.network, self.posterior.scale if isinstance(rule, str) else rule)
        return MarginalReadout(readout.family, readout.which, given=readout.given, groups=groups)

    def noisier_readout(self, readout: Readout, share: float) -> Readout:
        """A retransformed readout with the dispersion one standard error higher, for a share of its model's edf."""
        count = 1 + share * (self.fit.dispersion_model.edf if self.fit.dispersion_model else 0)
        return replace(readout, given=self.readout(readout.which, np.exp(np.sqrt(2 * count / self.nobs))).given)

    def transform(self, which: Any) -> Transform | None:
        """What must be undone to give `which`."""
        if which != "response":
            return None
        self.design.response.undo([])  # which refuses what it cannot undo
        return self.design.response.transform

    @property
    def predictive(self) -> Predictive:
        """The distribution of new observations."""
        scales = np.diag(self.posterior.residual_covariance)[: len(self.family.responses)] * self.family.deviance_units
        return Predictive(self.posteriors, scales, self.df, self.nobs, self.fit.dispersion_model)

    @computing()
    def quantile_residuals(self) -> Floats:
        """Residuals (responses, n) of the model's rows that are standard normal if the model is right."""
        rows = self.specification.data.whole("resid_quantile")
        return self.predictive.normal_scores(rows, self.specification.sample.keys)

    @computing()
    def influence(self) -> Influence:
        """How much each row that has weight moves the fit."""
        index = self.specification.sample.index
        rows = self.data.whole("get_influence")
        if self.rules.dependence.is_design_based:  # a row is one observation, whatever it stands for
            rows = replace(rows, counts=np.sign(rows.counts))
        return influence(self.posterior, rows, self.rules, self.df_resid, index).of_rows(rows.counts > 0)

    # Effects and tests

    @property
    def grouping_columns(self) -> list[int]:
        """The design columns of the groups that are taken for clusters: marked ones, unless `cov_type` is robust."""
        return [] if self.settings.dependence.is_robust else list(self.design.marked_groups.values())

    @cached_property
    def grouped(self) -> tuple[Dependence, Data[Observations]] | None:
        """The random terms' groups as clusters, and the rows with those. None unless there are `grouping_columns`."""
        return clustered_by_groups(self.grouping_columns, self.pilot, self.data) if self.grouping_columns else None

    @cached_property
    def estimator(self) -> EffectEstimator:
        """What answers questions about the variables."""
        rules = self.rules
        data = self.data
        if rules.debias and self.grouped is not None:
            dependence, data = self.grouped
            rules = replace(rules, dependence=dependence)
        has_network = self.specification.options.hidden != ()
        network = self._with_prior(self.network)
        return EffectEstimator(network, self.population, data, rules, has_network, self._evening)

    @property
    def _evening(self) -> Callable[[Observations], Observations] | None:
        """What takes a modelled dispersion out of the rows' weights, where an effect may differ between rows.

        Such weights would let the precise rows' effect stand for the noisy rows', which is seldom the same.
        """
        model = self.fit.dispersion_model
        may_vary = self.specification.options.hidden != () and any(t.kind.may_interact for t in self.design.terms)
        if not (model and model.weighs and may_vary):
            return None
        rows = self.pilot
        multiples = joined(rows, lambda block: model.at(self.network, block.exog, block.offset, block.dispersion_exog))
        return partial(model.evened, self.network, np.average(multiples, weights=rows.counts))

    def answer(self, estimand: Estimand, readout: Readout, debias: bool) -> tuple[Estimates, Floats]:
        """The numbers that a question asks for, and those from which any correction started."""
        if debias and self.rules.debias:
            found, start = self.estimator.corrected(estimand, readout)
            if (
                estimand.roles
                and self.network.predictor.random
                and not (self.family.is_quadratic and readout.is_affine)
            ):
                found = self.estimator.with_variance_errors(found, estimand, readout, self.posterior)
        else:
            found = self.estimator.plain(estimand, readout, self.posteriors, self.df)
            start = found.values
        if readout.given:
            found = self._with_dispersion_error(found, estimand, readout)
        if isinstance(survey := self.rules.dependence, Survey) and len(found.values):
            of_inputs = survey.covariance_of_units(unit_influences(estimand, self.network, readout, len(survey.strata)))
            found = replace(found, covariance=found.covariance + of_inputs)
        return found, start

    def plain_values(self, estimand: Estimand, readout: Readout) -> Floats:
        """The fitted function's own numbers, without errors."""
        return self.estimator.values(estimand, readout, self.network)

    def _with_dispersion_error(self, found: Estimates, estimand: Estimand, readout: Readout) -> Estimates:
        """Numbers on the scale of a retransformed response, which moves with the dispersion as with the predictor.

        A modelled log dispersion is taken to be as uncertain as the mean is in units of the noise, with variance 2.
        """
        network = self.network
        noisier = self.noisier_readout(readout, 0)
        moves = self.estimator.values(estimand, noisier, network) - self.estimator.values(estimand, readout, network)
        stretch = 1.0
        if self.fit.dispersion_model:
            forward, outputs = network.forward(self.population.fair.exog[:SMALL_SAMPLE])
            here, there = (each.on_rows(forward.x) for each in (readout, noisier))
            by_noise = np.mean(here.slopes(outputs)) * np.sqrt(self.posterior.scale)
            stretch += self.nobs * (np.mean(there.values(outputs) - here.values(outputs)) / by_noise) ** 2
        return replace(
            found, covariance=stretch * found.covariance + np.outer(moves, moves), is_exact=False, shares_df=False
        )

    def effects_estimand(
        self, at: Any, method: str, which: Any, by: Any, variables: Any, count: bool = False
    ) -> tuple[Estimand, Readout]:
        """The effects of some variables, or by default of all, and what is averaged for them."""
        population = self.population
        readout = change_readout(self.readout(which), method)
        names = population.chosen(variables)
        relative = method.endswith("ex")
        estimand = estimands.effects(
            population, readout.names, names, at, by, relative, self.estimator.nonlinear, count
        )
        return estimand, readout

    @computing()
    def effects(
        self,
        at: Any = "overall",
        method: str = "dydx",
        which: Any = "mean",
        by: Any = None,
        variables: Any = None,
        debias: bool = True,
        count: bool = False,
    ) -> MarginalEffects:
        """The average effect of each data variable."""
        estimand, readout = self.effects_estimand(at, method, which, by, variables, count)
        heading = effects_heading(self.readout(which), at, method)
        return self.labelled(self.answer(estimand, readout, debias)[0], estimand, heading)

    @computing()
    def contrast(self, first: Any, second: Any, by: Any, which: Any, debias: bool) -> MarginalEffects:
        """The average prediction with some variables set, less that with others."""
        readout = self.readout(which)
        estimand = estimands.contrast(self.population, readout.names, first, second, by)
        heading = effects_heading(readout, "overall", "dydx")
        heading = heading._replace(effects=heading.effects.rpartition(":")[0])
        return self.labelled(self.answer(estimand, readout.for_changes(), debias)[0], estimand, heading)

    def labelled(self, found: Estimates, estimand: Estimand, heading: Heading) -> MarginalEffects:
        """An estimand's estimates, as users get them."""
        responses = self.family.responses
        response = responses[0] if len(responses) == 1 else list(responses)
        return MarginalEffects(found, estimand.index, self.nobs, heading, self.population.note, response)

    def curve_estimand(
        self, variable: str, by: Any, values: Any, at: Any, which: Any, reference: Any
    ) -> tuple[Estimand, Readout]:
        """A partial dependence curve, and what is averaged for it."""
        readout = self.readout(which)
        estimand = estimands.curve(self.population, readout.names, variable, by, values, at, reference)
        return estimand, readout if reference is None else readout.for_changes()

    @computing()
    def curve(
        self,
        variable: str,
        by: Any,
        values: Any,
        at: Any,
        which: Any,
        alpha: float,
        reference: Any = None,
        debias: bool = True,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """The average prediction at each of some values of a variable, less any at a reference."""
        estimand, readout = self.curve_estimand(variable, by, values, at, which, reference)
        found, start = self.answer(estimand, readout, debias)
        frame = curves.curve_frame(readout, found, start, estimand.index, alpha, reference is not None, simultaneous)
        frame.attrs["note"] = self.population.note
        return frame

    @computing()
    def bare_curve(self, variable: str, by: Any, values: Any, at: Any, which: Any, reference: Any) -> pd.DataFrame:
        """The column "mean" of the fitted function's own curve, which costs far less than its errors."""
        estimand, readout = self.curve_estimand(variable, by, values, at, which, reference)
        means = self.plain_values(estimand, readout).reshape(len(estimand.index), -1)
        return pd.DataFrame(means, estimand.index, readout.columns(["mean"]))

    @computing()
    def average(self, by: Any, which: Any, alpha: float) -> pd.DataFrame:
        """The fitted function's average over the rows, or over each group's, laid out as a curve."""
        readout = self.readout(which)
        estimand = estimands.average(self.population, readout.names, by)
        return curves.curve_frame(readout, *self.answer(estimand, readout, False), estimand.index, alpha, False)

    @cached_property
    def tests(self) -> VariableTests:
        """The tests of each variable."""
        rules = replace(self.rules, dependence=self._tested_dependence)
        return VariableTests(self.estimator, ShapeTests(self.linear.posterior, self.population, rules))

    @property
    def _tested_dependence(self) -> Dependence:
        """Any slope or curve may vary by the groups of a random term, so shapes are tested with those as clusters."""
        return self.settings.dependence if self.grouped is None else self.grouped[0]

    @computing()
    def term_tests(self) -> WaldTestResults:
        """Whether each data variable matters at all."""
        population = self.population
        if self.rules.debias:
            return term_table({name: self.tests.matters(name) for name in population.names}, is_f=True)
        tests = {
            name: classical_test(self.posterior, population, name, self.df, self.rules.satterthwaite)
            for name in population.names
        }
        return term_table(tests, is_f=self.rules.use_t)

    @computing()
    def linearity_test(self) -> ContrastResults:
        """Whether the linear model misses anything."""
        order = self.specification.standardiser.order
        rows = self.linear.pilot
        dependence = self.settings.dependence
        if self.grouping_columns:
            dependence = clustered_by_groups(self.grouping_columns, rows, rows)[0]
            rows = dependence.coded(rows)
        sample = order.distinct(rows).head(SMALL_SAMPLE)
        if not dependence.is_robust and is_heteroskedastic(self.linear.posterior, sample):
            dependence = Heteroskedastic("HC0")  # the classical F would take the noisy rows for curves
        return linearity_test(self.linear.posterior, self.design.terms, rows, order, dependence)
