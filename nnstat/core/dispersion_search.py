"""Whether the dispersion depends on the inputs, and how: a double GLM (Smyth, 1989) with a network in each half.

The squared residuals, corrected for leverage, are a response of their own. Left to choose, they are modelled only if a
quick test finds a change that is both clear and large enough to matter, and if the fit that follows bears it out.
The mean is fitted again with weights only if the dispersion is very uneven, and that fit is kept only if it is no
worse.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from nnstat._util.arrays import Flags, Floats, Integers, weighted_quantiles
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.design import Design, Term
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.curvature import Dense
from nnstat.fitting.dispersion_model import DispersionModel, dispersion_inputs
from nnstat.fitting.fit import Fit
from nnstat.fitting.network import Network
from nnstat.inference.covariance.laplace import jacobian_width, linearise
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.hypotheses.wald import raw_factor

_MOST_ROWS = 8000
_ROWS_PER_WEIGHT = 20  # of a sample whose own leverages say anything about those of all the rows
_MOST_WORK = 1e9  # operations in J'WJ
_ALPHA = 1e-3  # of modelling a constant dispersion
_INPUT_ALPHA = 0.01  # of giving the dispersion an input that it does not depend on
_LEAST_HETEROSKEDASTICITY = (
    1.0  # the standard deviation of the log dispersion, below which weights seldom help a real mean
)
_LEAST_SHARE = 0.01  # of the variance of the residuals' sizes: a standard deviation that varies by under a tenth
_SAME = 0.95  # a correlation
_ROUNDING = 1e-13  # squared residuals this small, on the scale of the outputs, are no noise at all
_MOST_LEVERAGE = 0.9
_LEAST_MULTIPLE = 1e-4  # or rows without noise would take all the weight
_MOST_ROUNDS = 30
_SETTLED = 1e-4

# Fits a family to rows with these terms and columns, and gives the posterior.
Fitter = Callable[[Design, Observations, Network], Posterior]


class _Round(NamedTuple):
    """A fit, the dispersion about it, and the unweighted squared errors with each row left out in turn."""

    fit: Fit
    dispersion_model: DispersionModel
    errors: Floats


@dataclass(eq=False)
class DispersionSearch:
    """Estimates the dispersion about each fit that it is shown, and says how the rows should then be weighted.

    Attributes
    ----------
    data, order
        The rows of the fit, and an order of which every prefix is a fair sample. Values by row are in that order.
    main, given
        The main design, and the design of the `variance` formula if there is one.
    is_linear
        Whether both halves are linear models, which are then taken in turn until they agree.
    fitter
    """

    data: Observations
    order: Integers
    main: Design
    given: Design | None
    is_linear: bool
    fitter: Fitter
    _model: DispersionModel | None = None
    _used: Floats | float = 1.0
    _refits: int = 0
    _rounds: list[_Round] = field(default_factory=list)

    def precisions(self, fit: Fit) -> Floats | None:
        """What should multiply each row's precision in another fit, or None if this one is the last."""
        network = fit.network
        self._model = dispersion_model = self._fitted(fit) or self._model
        self._refits += 1
        if dispersion_model is None or self._refits > (_MOST_ROUNDS if self.is_linear else 1):
            return None
        multiples = joined(
            self.data, lambda block: dispersion_model.at(network, block.exog, block.offset, block.dispersion_exog)
        )
        multiples = multiples[self.order]
        if self.given is None and not self._is_worth_weighing(network, multiples):
            return None
        before = self._used
        self._used = multiples
        return before / multiples if np.ptp(np.log(before / multiples)) > _SETTLED else None

    def _is_worth_weighing(self, network: Network, multiples: Floats) -> bool:
        """Weights change what a mean that is not quite right averages over, and among groups they pick favourites."""
        if self.data.clusters is not None or network.predictor.random:
            return False
        logs = np.log(multiples)
        shares = self.data.counts[self.order] / self.data.nobs
        return (
            not network.family.has_scale or float((logs - logs @ shares) ** 2 @ shares) > _LEAST_HETEROSKEDASTICITY**2
        )

    def finished(self, last: Fit) -> Fit:
        """The last fit with its dispersion; or the first, if the weights were not asked for and harmed the mean."""
        if self._model is None or not np.ndim(self._used):
            return replace(last, dispersion_model=self._model and replace(self._model, weighs=False))
        first = self._rounds[0]
        latest = self._rounds[-1]
        if (
            self.given is None
            and last.network.family.has_scale
            and _is_worse(latest.errors, first.errors, self.data.counts[self.order])
        ):
            return replace(first.fit, dispersion_model=replace(first.dispersion_model, weighs=False))
        return replace(last, dispersion_model=self._model)

    def _fitted(self, fit: Fit) -> DispersionModel | None:
        network = fit.network
        sample = self.data[self.order if self.is_linear else self.order[:_MOST_ROWS]]
        linear = network.family.linear(network.outputs(sample.exog, sample.offset))
        squares = self._squares(network, sample)
        part = network.evaluate(sample[:_MOST_ROWS])
        if squares.mean() <= _ROUNDING * np.mean(part.root**2):
            return None
        is_tested = self.given is None and self._model is None
        if self.given is None:
            pvalues = trend_pvalues(squares, np.hstack([sample.exog, linear.T]), sample.counts)
            if is_tested and pvalues.min() > _ALPHA / len(pvalues):
                return None
            is_suspect = pvalues[: sample.n_columns] < _INPUT_ALPHA
            likeness = np.corrcoef(linear, sample.exog.T[is_suspect])[0, 1:] if is_suspect.any() else np.zeros(0)
            reads_fit = not (np.abs(likeness) > _SAME).any()  # two curves that stand in for each other would both go
            design, columns = self._chosen(is_suspect, reads_fit)
        else:
            design = self.given
            columns = self._places(self.given)
            reads_fit = False
        exog = dispersion_inputs(columns, linear if reads_fit else None, sample.exog, sample.dispersion_exog)
        free = 1 - self._leverages(network, len(sample))
        errors = squares / free**2
        squares = squares / free
        unit = np.median(squares) or squares.mean()
        squares = squares / unit + _LEAST_MULTIPLE / 100
        rows = Observations(exog, squares[None], sample.counts, sample.counts, clusters=sample.clusters)
        posterior = self.fitter(design, rows, network)
        found = posterior.network
        outputs = found.outputs(exog)[0]
        if is_tested and not _is_borne_out(posterior, outputs, rows):
            return None
        # A free scale becomes the average dispersion. An ancillary one keeps its meaning, unless it is refitted.
        mean = np.log(np.average(np.exp(outputs), weights=sample.counts))
        params = found.params.copy()
        level = mean if network.family.has_scale or self.given is not None else -np.log(unit)
        params[found.predictor.slices[-1].start] -= level
        seen = np.array([-np.inf, np.inf]) if self.is_linear else np.array([outputs.min(), outputs.max()]) - level
        factor = raw_factor(posterior)[: len(found.unit_map.names)]
        edf = posterior.edf - 1 - len(found.family.ancillary)
        limits = np.maximum(seen, np.log(_LEAST_MULTIPLE) + mean - level)
        dispersion_model = DispersionModel(replace(found, params=params), columns, reads_fit, limits, factor, edf)
        self._rounds.append(_Round(fit, dispersion_model, errors))
        return dispersion_model

    def _places(self, given: Design) -> Integers:
        """Those of a formula's columns, among the main design's and any others."""
        if self.data.dispersion_exog is not None:
            return len(self.main.columns) + np.arange(len(given.columns))
        return np.array([self.main.columns.index(column) for column in given.columns], int)

    def _chosen(self, is_suspect: Flags, reads_fit: bool) -> tuple[Design, Integers]:
        """The terms that have a suspect column, then perhaps the fitted predictor; and their columns."""
        main = self.main
        terms = []
        columns = list[int]()
        for term in main.terms:
            if not term.kind.groups_rows and is_suspect[list(term.columns)].any():
                own = tuple(range(len(columns), len(columns) + len(term.columns)))
                terms.append(Term(term.name, own, term.variables, term.categorical))
                columns += term.columns
        names = tuple(main.columns[column] for column in columns)
        if reads_fit:
            names += (next(name for count in range(99) if (name := "fitted" + "_" * count) not in names),)
            terms.append(Term(names[-1], (len(columns),), (), False))
        return replace(main, terms=tuple(terms), columns=names, intercept=True), np.array(columns, int)

    def _as_weighted(self, network: Network, rows: Observations) -> tuple[Observations, Floats]:
        """The first rows with the precisions of the last fit, and the multiples from which those came."""
        multiples = np.broadcast_to(self._used, len(self.order))[: len(rows)]
        endog, weights = network.family.weighted(rows.endog, 1 / multiples)
        return replace(rows, endog=endog, weights=rows.weights * weights), multiples

    def _squares(self, network: Network, sample: Observations) -> Floats:
        """They are taken at each row's own precision, since a beta's variance is not inversely proportional to it."""

        def on_block(block: Observations) -> Floats:
            part = network.evaluate(block)
            return network.family.squares(part.outputs, part.rows.y)[0] * block.unit_weights

        rows, multiples = self._as_weighted(network, sample)
        return multiples * joined(rows, on_block)

    def _leverages(self, network: Network, count: int) -> Floats | float:
        """Those of the first rows, under the precisions of the last fit. Among very many rows they are nothing."""
        if len(self.order) > _MOST_ROWS and len(self.order) > _ROWS_PER_WEIGHT * len(network.all_params):
            return 0.0
        if len(self.order) * len(network.params) ** 2 > _MOST_WORK and len(self.order) > len(network.params):
            return 0.0  # for a large average they would cost more than the fit, and the scale allows for their mean
        rows = self._as_weighted(network, self.data[self.order])[0]
        if network.predictor.hidden and not network.predictor.random:
            return np.minimum(_rough_leverages(network, rows)[:count], _MOST_LEVERAGE)
        local = linearise(network, rows)[0]
        hats = joined(
            rows[:count], lambda block: local.leverages(network.evaluate(block))[:, 0, 0], jacobian_width(network)
        )
        return np.minimum(hats, _MOST_LEVERAGE)


def _rough_leverages(network: Network, rows: Observations) -> Floats:
    """In the search's single precision, at a quarter of the cost of those that are reported."""
    part = BlockEvaluation(
        network.predictor,
        network.family,
        rows.standardised(network.scaling, network.family).astype("float32"),
        network.params,
    )
    jacobian = part.jacobian(part.root)
    whitened = Dense((jacobian @ jacobian.T)[None], single=True).factorise(network.penalty[None]).whiten(jacobian)
    return np.einsum("pn,pn->n", whitened, whitened) / rows.safe_counts


def trend_pvalues(squares: Floats, exog: Floats, counts: Floats) -> Floats:
    """The p-value of a cubic in each column's ranks for the residuals' size, and last that of a line in them all.

    It is 1 for a trend that is too slight to matter.
    """
    sizes = np.sqrt(np.minimum(squares, weighted_quantiles(squares, counts, 0.99)))
    total = counts.sum()
    sizes -= sizes @ counts / total
    ranks = np.array([_ranks(column, counts) for column in exog.T])
    pvalues = np.ones(len(ranks) + 1)
    for place, basis in enumerate([*(np.array([each, each * each, each * each * each]) for each in ranks), ranks]):
        basis = basis - (basis @ counts / total)[:, None]
        pull = basis @ (sizes * counts)
        weights, _, df, _ = np.linalg.lstsq((basis * counts) @ basis.T, pull, 1e-10)
        share = weights @ pull / (sizes**2 @ counts)
        rest = total - df - 1
        if df and rest > 0 and share - df / total > _LEAST_SHARE:
            pvalues[place] = fdtrc(df, rest, share / df / (max(1 - share, 1e-12) / rest))
    return pvalues


def _ranks(values: Floats, counts: Floats) -> Floats:
    """Mid-ranks, from -1/2 to 1/2."""
    codes = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(codes, counts) / counts.sum()
    return (np.cumsum(sizes) - sizes / 2 - 0.5)[codes]


def _is_borne_out(posterior: Posterior, outputs: Floats, rows: Observations) -> bool:
    """Whether the dispersion's model beats a constant by Akaike's criterion, at the squares' own dispersion."""
    family = posterior.network.family
    constant = family.null_outputs(rows.endog, rows.weights)[:, None]
    gain = (family.deviances(constant, rows.endog) - family.deviances(outputs[None], rows.endog))[0] @ rows.weights
    return bool(
        gain / (posterior.scale * posterior.network.inflation) > 2 * (posterior.edf - 1 - len(family.ancillary))
    )


def _is_worse(errors: Floats, before: Floats, counts: Floats) -> bool:
    """Whether some rows' squared errors have grown by more than two standard errors."""
    changes = errors - before
    counts = counts[: len(errors)]
    return bool(changes @ counts > 2 * np.sqrt((changes - np.average(changes, weights=counts)) ** 2 @ counts))
