"""Whether the dispersion depends on the inputs, and how: a double GLM (Smyth, 1989) with a network in each half.

The log dispersion is a second linear predictor, fitted to the squared residuals d_i / (1 - h_i), with h the leverages.
Left to choose, it has the inputs that a screening test finds, and the mean is fitted again with weights only if the
dispersion is very uneven.
"""

from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.core.dispersion_screening import has_trend, trend_pvalues
from nnstat.core.form import Form
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.data.order import Distinct
from nnstat.design import Design, Term
from nnstat.families.squares import squares_family
from nnstat.fitting.curvature import MOST_LEVERAGE
from nnstat.fitting.dispersion_model import DispersionModel, dispersion_inputs
from nnstat.fitting.fit import Fit
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Independent
from nnstat.inference.covariance.inverses import RANK_TOLERANCE
from nnstat.inference.covariance.laplace import Laplace, jacobian_width
from nnstat.inference.covariance.posterior import Posterior, find_posterior
from nnstat.inference.covariance.rules import InferenceRules, ScaleRule
from nnstat.inference.hypotheses.wald import raw_factor
from nnstat.predictor.features import unused_name
from nnstat.search.procedure import Searched
from nnstat.search.recipe import Recipe

_INPUT_ALPHA = 0.01  # of giving the dispersion an input that it does not depend on
_LEAST_MULTIPLE = 1e-4  # of the mean dispersion, or rows without noise would take all the weight
_MOST_WORK = 1e9  # operations in J'WJ, beyond which leverages cost more than the fit
_MOST_STEPS = 8  # of the optimiser, on the dispersion's curves
_MOST_ROUNDS = 30
_CURVES_ALONE = Recipe(members=(), chance=0.0)  # which the screening test has already called for


@dataclass(frozen=True, eq=False)
class DispersionSearch:
    """Fits the dispersion's predictor about a mean, and the mean under that dispersion.

    Attributes
    ----------
    mean
        The form of the mean's predictor.
    distinct
        The rows of the fit, with an order of which every prefix is a fair sample. Values by row are in that order.
    given
        The design of the `variance` formula, if there is one.
    """

    mean: Form
    distinct: Distinct
    given: Design | None

    @property
    def _is_linear(self) -> bool:
        """Whether both predictors are linear models, which are then taken in turn until they agree."""
        return self.mean.options.hidden == ()

    def fit(self, searched: Searched) -> Fit:
        """The model of both predictors, starting from a mean that was fitted under a constant dispersion."""
        used = np.ones(len(self.distinct.order))
        model = self._fitted(searched.fit.network, used, is_screened=self.given is None)
        if model is None:
            return searched.fit
        multiples = self._multiples(model, searched.fit.network)
        if self.given is None and not self._is_worth_weighing(searched.fit.network, multiples):
            return replace(searched.fit, dispersion_model=replace(model, weighs=False))
        for _ in range(_MOST_ROUNDS if self._is_linear else 1):
            searched = searched.reweighted(used / multiples)
            used = multiples
            model = self._fitted(searched.fit.network, used, is_screened=False) or model
            multiples = self._multiples(model, searched.fit.network)
            if np.allclose(multiples, used) or not searched.fit.converged:
                break
        return replace(searched.fit, dispersion_model=model)

    def _multiples(self, model: DispersionModel, network: Network) -> Floats:
        rows, order = self.distinct
        return joined(rows, lambda block: model.at(network, block.exog, block.offset, block.dispersion_exog))[order]

    def _is_worth_weighing(self, network: Network, multiples: Floats) -> bool:
        """Whether the log dispersion has a standard deviation above 1, among independent rows.

        Weights change what a misspecified mean averages over, which a slight gain in efficiency does not repay, and
        they are not the efficient ones under clusters. A dispersion among the ancillary parameters always weighs.
        """
        rows, order = self.distinct
        if rows.clusters is not None or network.predictor.random:
            return False
        return not network.family.has_scale or bool(np.cov(np.log(multiples), aweights=rows.counts[order], ddof=0) > 1)

    def _fitted(self, network: Network, used: Floats, is_screened: bool) -> DispersionModel | None:
        """The dispersion about a mean that was fitted with the rows' dispersions at these multiples."""
        sample = self.distinct.head(len(used) if self._is_linear else MEDIUM_SAMPLE)
        linear = network.family.linear(network.outputs(sample.exog, sample.offset))
        squares = _squares(network, sample, used[: len(sample)])
        if squares.mean() <= RANK_TOLERANCE * np.mean(network.evaluate(sample[:MEDIUM_SAMPLE]).root ** 2):
            return None  # the residuals are rounding errors
        if self.given is None:
            pvalues = trend_pvalues(squares, np.hstack([sample.exog, linear.T]), sample.counts)
            if is_screened and not has_trend(pvalues):
                return None
            design, columns = self._chosen(pvalues[: sample.n_columns] < _INPUT_ALPHA)
        else:
            design = self.given
            columns = self._places(self.given)
        reads_fit = self.given is None
        exog = dispersion_inputs(columns, linear if reads_fit else None, sample.exog, sample.dispersion_exog)
        squares = squares / (1 - self._leverages(network, used))
        unit = np.median(squares) or squares.mean()
        squares = squares / unit + _LEAST_MULTIPLE**2  # a gamma response must be positive
        rows = Observations(exog, squares[None], sample.counts, sample.counts, clusters=sample.clusters)
        posterior = self._fit_squares(design, rows, network)
        found = posterior.network
        outputs = found.outputs(exog)[0]
        # A free scale becomes the average dispersion. An ancillary one keeps its meaning, unless it is refitted.
        mean = np.log(np.average(np.exp(outputs), weights=sample.counts))
        level = mean if network.family.has_scale or self.given is not None else -np.log(unit)
        params = found.params.copy()
        params[found.predictor.slices[-1].start] -= level
        seen = np.array([-np.inf, np.inf]) if self._is_linear else np.array([outputs.min(), outputs.max()])
        limits = np.maximum(seen, np.log(_LEAST_MULTIPLE) + mean) - level
        factor = raw_factor(posterior)[: len(found.unit_map.names)]
        edf = posterior.edf - 1 - len(found.family.ancillary)
        return DispersionModel(replace(found, params=params), columns, reads_fit, limits, factor, edf)

    def _fit_squares(self, design: Design, rows: Observations, mean: Network) -> Posterior:
        """The model of the squared residuals, which is linear if the mean was asked to be."""
        is_linear = self._is_linear
        options = replace(
            self.mean.options, hidden=() if is_linear else None, penalty=0.0 if is_linear else None, skip=False
        )
        family = squares_family(mean.family)
        form = Form.of(design, options, rows, family)
        rule: ScaleRule = "estimate" if family.estimates_scale else 1.0
        plan = form.plan(rule, maxiter=None if is_linear else _MOST_STEPS, recipe=_CURVES_ALONE)
        network = form.search(plan, form.standardiser.order.distinct(rows)).fit.network
        return find_posterior(network, rows, InferenceRules.of(network, Independent(), rule, is_linear))

    def _places(self, given: Design) -> Integers:
        """The positions of the variance formula's columns, among the main design's and any others."""
        columns = self.mean.design.columns
        if self.distinct.rows.dispersion_exog is not None:
            return len(columns) + np.arange(len(given.columns))
        return np.array([columns.index(column) for column in given.columns], int)

    def _chosen(self, is_suspect: Flags) -> tuple[Design, Integers]:
        """The terms that have a suspect column, then the mean's predictor; and the terms' columns."""
        main = self.mean.design
        terms = []
        columns = list[int]()
        for term in main.terms:
            if not term.kind.is_random and is_suspect[list(term.columns)].any():
                own = tuple(range(len(columns), len(columns) + len(term.columns)))
                terms.append(Term(term.name, own, term.variables, term.categorical))
                columns += term.columns
        names = tuple(main.columns[column] for column in columns)
        fitted = unused_name("fitted", names)
        terms.append(Term(fitted, (len(columns),), (), False))
        return replace(main, terms=tuple(terms), columns=(*names, fitted), intercept=True), np.array(columns, int)

    def _leverages(self, network: Network, used: Floats) -> Floats | float:
        """The rows' leverages h, or 0 where they cost too much. The scale then still allows for their mean."""
        if len(used) > MEDIUM_SAMPLE or len(used) * len(network.params) ** 2 > _MOST_WORK:
            return 0.0
        rows = self.distinct.head(len(used)).with_precisions(network.family, 1 / used)
        laplace = Laplace.at(network, rows).inverted()
        width = jacobian_width(network)
        hats = joined(rows, lambda block: laplace.leverages(network.evaluate(block))[:, 0, 0], width)
        return np.fmin(hats, MOST_LEVERAGE)  # they are NaN where a wild input overflows the information


def _squares(network: Network, rows: Observations, multiples: Floats) -> Floats:
    """The squared residuals d_i at a multiple of 1.

    They are found at each row's own precision, since a beta's variance is not inversely proportional to that.
    """

    def on_block(block: Observations) -> Floats:
        part = network.evaluate(block)
        return network.family.squares(part.outputs, part.rows.y)[0] * block.unit_weights

    return multiples * joined(rows.with_precisions(network.family, 1 / multiples), on_block)
