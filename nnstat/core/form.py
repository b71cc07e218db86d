"""One linear predictor before it is fitted. The mean has one, and so has a modelled dispersion."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nnstat._util.blocks import computing
from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.core.options import ModelOptions
from nnstat.data.observations import Observations
from nnstat.data.order import Distinct
from nnstat.data.standardiser import Standardiser, standardise
from nnstat.design import Design
from nnstat.families import Family
from nnstat.fitting.network import Network
from nnstat.inference.covariance.rules import ScaleRule
from nnstat.predictor.layout import Predictor
from nnstat.search.canonical import rounded
from nnstat.search.cross_level import with_cross_level_products
from nnstat.search.plan import Plan
from nnstat.search.procedure import Searched, search_network
from nnstat.terms.assembly import unmarked_predictor, with_marks

_VARIANCE_NEAR_BOUNDARY = 1e-3  # to start from; freer random effects would run into it, and be stranded there


@dataclass(frozen=True, eq=False)
class Form:
    """A linear predictor's terms and options, with the rows from which it is learnt and their scaling."""

    design: Design
    options: ModelOptions
    rows: Observations
    standardiser: Standardiser

    @classmethod
    @computing()
    def of(cls, design: Design, options: ModelOptions, rows: Observations, family: Family) -> "Form":
        """Learn the scaling of the inputs and of the response, and the order of the rows."""
        found = standardise(
            rows,
            design.terms,
            family,
            nobs=rows.nobs,
            has_bias=design.intercept,
            scale_responses=options.scale_responses,
        )
        return cls(design, options, rows, found.for_linear_model() if options.hidden == () else found)

    @cached_property
    def unmarked(self) -> Predictor:
        """The network on the unmarked terms. Where its size is to be chosen, it has no hidden layer yet."""
        design = self.design
        options = self.options
        standard = self.standardiser
        shape = options.hidden or (), standard.family.n_outputs
        skip = options.skip and options.hidden != ()
        return unmarked_predictor(design.terms, standard.scaling, *shape, has_bias=design.intercept, skip=skip)

    @cached_property
    @computing()
    def shape(self) -> Network:
        """A network of this form, with weights of zero."""
        standard = self.standardiser
        terms = self.design.terms
        predictor = self.unmarked if self.options.hidden else self.unmarked.linear
        if not all(term.kind.may_interact for term in terms):
            family = standard.family
            pilot = standard.order.distinct(self.rows).head(MEDIUM_SAMPLE)
            rows = rounded(family, pilot.standardised(standard.scaling, family), "float64")  # which place the knots
            rising = partial(family.rising, rows.y, rows.weights)
            variance = _VARIANCE_NEAR_BOUNDARY if family.boundaries else 1.0
            predictor = with_marks(predictor, terms, standard.scaling, rows.x, rows.weights, rising, variance)
        empty = np.zeros(0)
        zeros = np.zeros(predictor.n_params)
        network = Network(predictor, standard.scaling, standard.family, self.design.columns, empty, empty)
        return network.with_all(zeros, zeros)

    def plan(self, dispersion: ScaleRule, **settings: Any) -> Plan:
        """What the search is to do. The settings are further fields of a `Plan`."""
        options = self.options
        family = self.standardiser.family
        plan = Plan(
            self.shape,
            self.unmarked,
            choose_size=options.hidden is None,
            penalty=options.penalty,
            start="search",
            maxiter=None,
            dispersion="estimate" if dispersion == "dev" else dispersion,
            balance=options.scale_responses and len(family.responses) > 1 and family.has_scale,
            report=lambda hidden: None,
            average=options.average,
            splines=self._spline_rows,
            tied=self._tied_rows,
        )
        return replace(plan, **settings)

    def search(self, plan: Plan, distinct: Distinct) -> Searched:
        """Fit the predictor to its rows, as `distinct` has merged and ordered them."""
        rows = replace(self.standardiser.rows(distinct), times=distinct.order if plan.lags else None)
        marked = self.standardiser.scaling.rows_of(list(self.design.marked_groups.values()))
        if plan.is_default and (random := [term for term in plan.shape.predictor.random if term.row in marked]):
            plan = with_cross_level_products(plan.shape.family, rows, plan, random)
        return search_network(plan.shape.family, rows, plan)

    @property
    def _spline_rows(self) -> tuple[int, ...]:
        """The standardised inputs that are the columns of a basis, such as ``bs(x)``, and so are curves already."""
        design = self.design
        is_basis = [any(part.coding is None and part.width > 1 for part in block) for block in design.blocks]
        starts = [start for start, flag in zip(design.block_at, is_basis) if flag]
        columns = [
            column for term in design.terms if not set(term.columns).isdisjoint(starts) for column in term.columns
        ]
        return tuple(self.standardiser.scaling.rows_of(columns).tolist())

    @property
    def _tied_rows(self) -> tuple[int, ...]:
        """The standardised inputs whose variables enter the mean by more than one term."""
        terms = [term for term in self.design.terms if not (term.indicator or term.kind.is_random)]
        uses = Counter(name for term in terms for name in term.variables)
        columns = [
            column for term in terms if any(uses[name] > 1 for name in term.variables) for column in term.columns
        ]
        return tuple(self.standardiser.scaling.rows_of(columns).tolist())
