"""A model as nnstat holds it: the design, the family, the options and the rows. It is fitted here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats, are_whole
from nnstat._util.blocks import computing
from nnstat._util.progress import progress_bar
from nnstat.core.dispersion_search import DispersionSearch
from nnstat.core.form import Form
from nnstat.core.observing import observations_of, outcome_of, refuse_no_variation, without_weightless_classes
from nnstat.core.options import FitOptions, ModelOptions
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.data.order import Distinct
from nnstat.data.partitioned import Partitioned, cluster_keys, refuse_partitions
from nnstat.data.standardiser import Standardiser
from nnstat.design import Design, NewRows, Sample
from nnstat.design.empty_levels import empty_levels
from nnstat.design.frames.sample import total_offset
from nnstat.families import Family, read_family
from nnstat.fitting.fit import Fit
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Clustered, Dependence, Independent
from nnstat.inference.covariance.rules import ScaleRule
from nnstat.search.finish import finished
from nnstat.search.recipe import Recipe
from nnstat.terms.grouping import groupings

_INDEPENDENT = Independent()
_RECIPE = Recipe()


@dataclass(frozen=True, eq=False)
class Specification:
    """What is to be fitted. What follows from the rows is computed when it is first used.

    Attributes
    ----------
    design, options
    family
        As it was read: neither standardised nor fitted.
    kept_sample
        The rows, or None once they have been removed.
    n_dropped
        The rows that were dropped for missing values.
    dispersion_design
        That of the `variance` formula, if there is one.
    source
        For the `linear` counterpart of a model, that model, whose rows and scaling it shares.
    """

    design: Design
    family: Family
    options: ModelOptions
    kept_sample: Sample | None
    n_dropped: int
    dispersion_design: Design | None = None
    source: "Specification | None" = None

    @classmethod
    def read(
        cls,
        design: Design,
        sample: Sample,
        options: ModelOptions,
        family: Any,
        link: Any,
        dispersion_design: Design | None = None,
    ) -> "Specification":
        """Choose the family, and refuse what cannot be fitted."""
        if sample.sampling_weights is not None:
            _check_sampling_weights(design, sample)
        with sample.explaining_drops():
            sample = without_weightless_classes(design, sample, family, link)
            response = outcome_of(design, sample)
            chosen = read_family(family, link, response)
            if sample.var_weights is not None:
                # statsmodels' own models, and a given penalty, keep the weights' size.
                rescale = options.penalty is None or any(term.kind.is_penalised for term in design.terms)
                chosen = chosen.with_relative_weights(response, sample.var_weights, sample.counts, rescale)
            chosen.encode_offset(total_offset(sample.offset, sample.exposure))  # which refuses one that has no place
            if sample.exposure is not None and chosen.link_name != "log":
                raise ValueError("exposure needs the log link, as in family='poisson'. For another link use offset.")
            if sample.offset is not None and chosen.link_name == "log":
                _check_log_offset(sample.offset)
            if sample.entry is not None and not chosen.is_censored:
                raise ValueError(f"entry is for survival times, and family={chosen.label!r} has none.")
            if chosen.absorbs_bias and not design.intercept:
                raise ValueError(f"family={chosen.label!r} reports no intercept as it is: take '- 1' or '+ 0' out.")
            if dispersion_design is not None and not (chosen.is_continuous and len(chosen.responses) == 1):
                raise ValueError(
                    f"A variance formula needs one response of a continuous family, not family={chosen.label!r} of "
                    f"{list(chosen.responses)}. For counts, see family='negative_binomial'."
                )
            return cls(design, chosen, options, sample, sample.n_dropped, dispersion_design).checked()

    def checked(self) -> "Specification":
        """The same, unless it is too large or has more free weights than the data can fix."""
        design = self.design
        options = self.options
        refuse_no_variation(self.family, self.pilot)
        outputs = self.standardiser.family.n_outputs
        widest = max(design.terms, key=lambda term: len(term.columns), default=None)
        options.check_size(len(design.columns), *((widest.name, len(widest.columns)) if widest else ("", 0)), outputs)
        predictor = self.form.shape.predictor
        if not predictor.n_inputs and predictor.hidden or predictor.n_weights == outputs and not design.intercept:
            raise ValueError(
                "No unmarked input varies, so there is nothing for hidden units or a model without a bias to read."
            )
        free = np.count_nonzero(predictor.groups == 0) - outputs
        if options.penalty == 0:
            free += self.form.unmarked.n_weights - outputs * (not design.intercept)
            free -= np.count_nonzero(self.form.unmarked.groups == 0) - outputs
        if free > (values := self.data.nobs * outputs):
            raise ValueError(
                f"The model has {free} unpenalised weights but the data only {values:g} values. Use fewer inputs or "
                "hidden units, or a penalty (and no skip weights), or leave hidden and penalty at 'auto'."
            )
        self._refuse_lone_rows()
        return self

    def _refuse_lone_rows(self) -> None:
        """An intercept for each observation shows only in counts, as more variance than the family allows."""
        if self.family.may_be_overdispersed or len(self.data) > len(self.pilot):
            return
        for grouping in groupings(self.design.terms, self.standardiser.scaling):
            term = grouping.term
            most = np.bincount(self.pilot.exog[:, term.columns[0]].astype(np.intp) + 1, self.pilot.counts)[1:].max()
            if most <= 1:
                raise ValueError(
                    f"random({term.name}) has one observation in each group, so under family={self.family.label!r} its "
                    "intercepts cannot be told from the noise. Leave it out, or name groups that have several rows."
                )
            if most <= len(grouping.blocks):
                raise ValueError(
                    f"In {term.name} no group has more rows than its {len(grouping.blocks)} random effects, so they "
                    "cannot be told from the noise. Leave out a slope."
                )

    @cached_property
    def empty_levels(self) -> str:
        """A warning that names the levels in which an outcome never occurs; empty if there are none."""
        occurrences = self.family.occurrences(self.pilot.endog)
        return empty_levels(self.design, self.sample, occurrences, self.pilot.weights > 0)

    @property
    def is_linear_model(self) -> bool:
        """Whether this is OLS, the GLM or a mixed model, as statsmodels would fit it."""
        options = self.options
        return (
            options.hidden == ()
            and not options.penalty
            and not any(term.kind.is_penalised for term in self.design.terms)
        )

    @property
    def is_adaptive(self) -> bool:
        """Whether the data have a say in the function's form, or in how far a large factor is shrunk."""
        has_network = self.options.hidden != ()
        return any(
            term.automatic or term.kind.is_nonlinear or term.kind.may_interact and has_network
            for term in self.design.terms
        )

    @property
    def linear(self) -> "Specification":
        """The model in which every term but a random one is linear, and a penalty is used only if it must be."""
        terms = [term.linear_counterpart() for term in self.design.terms]
        options = replace(self.options, hidden=(), penalty=None)
        return replace(self, design=replace(self.design, terms=tuple(terms)), options=options, source=self)

    @property
    def sample(self) -> Sample:
        """The rows that the model is fitted to, or if they are on Dask, a pilot of them."""
        if self.kept_sample is None:
            raise ValueError(
                "This needs the training data, which remove_data has taken away. predict, get_prediction and summary "
                "work without it, given new data where they take any."
            )
        return self.kept_sample

    @property
    def is_partitioned(self) -> bool:
        """Whether the rows are on Dask."""
        return self.kept_sample is not None and self.kept_sample.partitions is not None

    @cached_property
    def pilot(self) -> Observations:
        """The sample as the fit reads it. Whatever is learnt or chosen is learnt from this."""
        if self.source is not None:
            return self.source.pilot
        return observations_of(self.family, self.design.response.names, self.design.response.levels, self.sample)

    @cached_property
    def data(self) -> Data[Observations]:
        """All the rows, over which totals are taken. In memory they are the pilot."""
        if not self.is_partitioned:
            return self.pilot
        if self.source is not None:
            return self.source.data
        read = partial(observations_of, self.family, self.design.response.names, self.design.response.levels)
        return Partitioned.of(self.sample.partitions, read, self.pilot[self.standardiser.order.rows])

    def on(self, sample: Sample | None) -> "Specification":
        """The model on other rows in memory, or on none. They need not be enough to fit it."""
        return replace(self, kept_sample=sample and replace(sample, partitions=None), source=None)

    def observations(
        self, columns: Callable[[Sample], Mapping[Any, Any]] | None = None, dependence: Dependence = _INDEPENDENT
    ) -> Data[Observations]:
        """`data` with clusters, and with values that a function finds for the rows of a sample as its `columns`."""
        data = self.data
        pilot = replace(dependence.coded(self.pilot), columns=columns(self.sample) if columns else {})
        if not isinstance(data, Partitioned):
            return pilot
        bare = data.read
        groups = dependence.column if isinstance(dependence, Clustered) else None

        def read(sample: Sample) -> Observations:
            keys = None if groups is None else cluster_keys(sample, groups)
            return replace(bare(sample), clusters=keys, columns=columns(sample) if columns else {})

        pilot = pilot[self.standardiser.order.rows]
        return replace(data, read=read, pilot=pilot, n_clusters=dependence.n_clusters)

    @cached_property
    def form(self) -> Form:
        """The linear predictor of the family's own parameters, before it is fitted."""
        if self.source is None:
            return Form.of(self.design, self.options, self.pilot, self.family)
        return Form(self.design, self.options, self.pilot, self.source.standardiser.for_linear_model())

    @property
    def standardiser(self) -> Standardiser:
        """The scaling of the inputs and of the response, and the order of the rows."""
        return self.form.standardiser

    def rows(self, data: Any, offset: Any = None, exposure: Any = None) -> NewRows:
        """New data, or by default the model's own rows, ready to predict."""
        if isinstance(data, NewRows):
            return data
        if data is not None:
            return self.design.read(data, offset, exposure)
        if offset is not None or exposure is not None:
            raise ValueError("offset and exposure go with new data: the model's own rows have theirs.")
        sample = self.sample
        return NewRows(sample.variables, sample.exog, self.pilot.offset, sample.index, None, sample.labelled)

    def scale_rule(self, scale: Any) -> ScaleRule:
        """How the dispersion is found, given the `scale` of `fit`."""
        family = self.standardiser.family
        if scale is None:
            if not family.may_be_overdispersed:
                return "estimate" if family.estimates_scale else 1.0
            return "clear" if self._has_counts else "quasi"
        has_variances = family.has_deviance and len(family.mean_names) == family.n_outputs
        if isinstance(scale, str) and scale.lower() in ("x2", "dev") and has_variances:
            return "dev" if scale.lower() == "dev" else "estimate"
        if isinstance(scale, Real) and not isinstance(scale, bool) and 0 < float(scale) < np.inf:
            if not family.has_scale:
                return float(scale)
            if family.n_outputs == 1:
                return float(scale) / float(family.deviance_units[0])
        raise ValueError(
            f"scale={scale!r} does not suit family={family.label!r}. It may be None; 'X2' or 'dev', for a family with "
            "a variance function; or a positive number, except for several continuous responses."
        )

    @cached_property
    def _has_counts(self) -> bool:
        """Whether the response counts events: as it is, or per trial or unit of exposure that its weights give.

        Other shares and amounts owe their variance to no count, and may have far less than the family's.
        """
        values = self.sample.endog
        weights = self.sample.var_weights
        if weights is None or are_whole(values):
            return are_whole(values)
        return bool(are_whole(weights) and weights.max() > 1) or are_whole(values * weights[:, None])

    def fit(
        self,
        settings: FitOptions,
        start: Network | None = None,
        disp: bool | None = False,
        must_be_nonlinear: bool = False,
        recipe: Recipe = _RECIPE,
    ) -> Fit:
        """Fit, from a given network if there is one.

        If it `must_be_nonlinear`, the linear model is not among the choices.
        """
        form = self.form
        shape = start or form.shape
        with computing(), progress_bar(disp, desc="Fitting", unit=" rounds") as bar:

            def report(hidden: tuple[int, ...]) -> None:
                bar.set_postfix(hidden=hidden, refresh=False)
                bar.update()

            plan = form.plan(
                settings.dispersion,
                shape=shape,
                start=settings.start if start is None else start.all_params,
                maxiter=settings.maxiter,
                report=report,
                lags=settings.dependence.lags,
                must_be_nonlinear=must_be_nonlinear,
                recipe=recipe,
            )
            pilot = settings.dependence.for_search(self.pilot)
            order = self.standardiser.order
            distinct = Distinct(pilot, order.rows) if plan.lags else order.distinct(pilot)
            searched = form.search(plan, distinct)
            fit = searched.fit
            if settings.maxiter != 0 and (self.dispersion_design or start is None and self._may_vary(settings)):
                fit = DispersionSearch(form, distinct, self.dispersion_design).fit(searched)
            if not isinstance(self.data, Partitioned) or len(self.data) == len(self.pilot):
                return fit
            standardised = partial(Observations.standardised, scaling=shape.scaling, family=shape.family)
            rows = fit.weighted(replace(self.data, disp=disp)).transformed(standardised)
            return replace(finished(fit, rows, plan), dispersion_model=fit.dispersion_model)

    def _may_vary(self, settings: FitOptions) -> bool:
        """Whether the data are asked if the dispersion depends on the inputs. A given form of network keeps one."""
        options = self.options
        family = self.family
        return (
            options.variance == "auto"
            and options.hidden is None
            and options.penalty is None
            and not options.skip
            and settings.start == "search"
            and any(term.kind.may_be_nonlinear for term in self.design.terms)
            and settings.dispersion == self.scale_rule(None)
            and family.is_continuous
            and family.shows_dispersion
            and len(family.responses) == 1
        )


def _check_log_offset(offset: Floats) -> None:
    """Beside the greatest mean, the least would be lost in rounding."""
    if np.ptp(offset) > -np.log(np.finfo(float).eps):
        raise ValueError(
            f"The offset runs from {offset.min():g} to {offset.max():g}, and under the log link the mean is multiplied "
            "by its exponential. If it is a time at risk or a size, pass it as exposure=, which takes its log."
        )


def _check_sampling_weights(design: Design, sample: Sample) -> None:
    if sample.partitions is not None:
        refuse_partitions("sampling_weights")
    if sample.freq_weights is not None:
        raise ValueError("Give sampling_weights or freq_weights, not both: a survey has one row for each observation.")
    if grouping := list(design.marked_groups):
        raise ValueError(
            f"A random term for {grouping[0]} cannot take sampling_weights, since each stage of sampling needs its "
            "own. Leave it out, and name the groups in fit(cov_type='survey', cov_kwds={'groups': ...})."
        )
