"""Percentile intervals from refits to resampled rows or clusters.

A resample repeats rows, which would fool the choice of size and penalty into fitting noise. So a refit starts from a
fitted network and keeps its size. Refits take turns among the fit and any rivals, which allows for the choice. They
keep only a part of the decay: with all of it, every refit would share the fit's shrinkage, and the intervals would miss
that bias. An input that the estimated decay faded out is first let back in, or its effect would be zero in every
refit.

Effects and curves are corrected in each refit as in the fit: by the fit's representers, on the resample's residuals.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nnstat._util.arrays import Floats, Integers, is_nested
from nnstat._util.blocks import computing, row_blocks
from nnstat._util.parallel import generator, run_jobs
from nnstat.core.analysis import Analysis
from nnstat.core.options import whole_number
from nnstat.data.order import Distinct
from nnstat.data.rows import Rows
from nnstat.design import NewRows
from nnstat.families.readout import Readout
from nnstat.fitting.convergence import converge
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.network import Network
from nnstat.fitting.noise import Dispersion, dispersion, pearson_sums
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING, START_DAMPING
from nnstat.inference.averages.estimands import Estimand
from nnstat.inference.averages.sampling import unit_influences
from nnstat.inference.covariance.delta import check_alpha
from nnstat.inference.covariance.dependence import Dependence, Survey
from nnstat.inference.covariance.laplace import Laplace
from nnstat.inference.effects import effects_heading, require_ratios
from nnstat.inference.prediction import MEAN_COLUMNS
from nnstat.predictor.layout import FIRST_INPUT, Predictor
from nnstat.report.tables import estimates_summary

_MOST_DECAY = 0.1  # of the data's own information about an input's weights
_DECAY_SHARE = 0.25
_STEPS = 40
_CHEAP_CELLS = 2e5  # with a larger Jacobian the tolerance grows, up to the same for each weight
_TOLERANCE = 0.02  # in the log-likelihood ratio, which is far below a refit's own noise


def bootstrap(analysis: Analysis, nrep: int, random_state: Any, n_jobs: int | None, disp: bool | None) -> "Bootstrap":
    """Refit `nrep` times. Each refit has its own seed, so it does not matter where it runs."""
    nrep = whole_number(nrep, "nrep", 2)
    specification = analysis.specification
    with computing():
        data = analysis.data.whole("The bootstrap")
        distinct = _distinct(analysis)
        rows = replace(specification.standardiser, family=analysis.family).rows(distinct)
        networks = list(analysis.fit.networks)
        if specification.options.penalty is None:
            networks = [_opened(each, np.diag(Laplace.at(each, data).information)) for each in networks]
    seeds = generator(random_state).integers(2**63, size=nrep)
    draw = _draws(analysis, distinct)
    arguments = ((network, rows, draw(seed)) for network, seed in zip(cycle(networks), seeds))
    refits = run_jobs(_refit, arguments, n_jobs, disp, total=nrep, desc="Bootstrapping", unit=" fits")
    refitted, noise = zip(*refits)
    return Bootstrap(analysis, refitted, seeds, np.divide(noise, np.mean(noise)))


def _distinct(analysis: Analysis) -> Distinct:
    """The rows, with the clusters that are resampled whole: those that were declared, or a random term's groups."""
    rows = analysis.data.whole("The bootstrap")
    dependence = analysis.rules.dependence
    ways: list[Any] = list(dependence.resampled_ways())
    ways += [rows.exog[:, term.columns[0]] for term in analysis.design.terms if term.kind.groups_rows]
    used = rows.counts > 0
    outermost = [outer for outer in ways if all(is_nested(pd.factorize(inner[used])[0], outer[used]) for inner in ways)]
    if dependence.is_design_based:  # which draws its own units and no others
        outermost = [outer for outer in outermost if outer is ways[0]]
    if ways and not outermost:
        raise ValueError(
            "The bootstrap resamples whole clusters, and cannot follow two ways of clustering, or random terms, that "
            "cross. The errors of get_margeff and get_prediction allow for them."
        )
    clusters = outermost[0] if ways else None
    if clusters is not None and not dependence.is_design_based:
        clusters = pd.factorize(clusters)[0]
    return analysis.specification.standardiser.order.distinct(replace(rows, clusters=clusters))


def _opened(network: Network, information: Floats) -> Network:
    """The network with the decay of its first component's inputs held to a share of their weights' information."""
    predictor = network.predictor
    penalty = network.penalty
    groups = predictor.groups[: len(penalty)]
    own = predictor.group_slices[0]
    is_input = (groups >= own.start + FIRST_INPUT) & (groups < own.stop)
    typical = np.bincount(groups, information[: len(penalty)]) / np.maximum(np.bincount(groups), 1)
    limits = np.maximum(_MOST_DECAY * typical[groups], penalty.min(initial=np.inf, where=is_input))
    return replace(network, penalty=np.where(is_input, np.minimum(penalty, limits), penalty))


def resampled(rows: Rows, times: Floats) -> Rows:
    """A resample, in which a row that is drawn twice has twice the weight."""
    return replace(rows, weights=rows.weights * times, counts=rows.counts * times)[np.flatnonzero(times)]


def _draws(analysis: Analysis, distinct: Distinct) -> Callable[[int], Floats]:
    """What gives the multiplier of each distinct row's weight, in their order, from a resample's seed."""
    rows, order = distinct
    clusters = None if rows.clusters is None else rows.clusters[order]
    return partial(_times_drawn, analysis.rules.dependence, clusters, rows.counts[order])


def _times_drawn(dependence: Dependence, clusters: Integers | None, counts: Floats, seed: int) -> Floats:
    return dependence.times_drawn(clusters, counts, np.random.default_rng(seed))


def _level_draws(predictor: Predictor, rows: Rows, times: Floats) -> Floats:
    """How often each random effect's group was drawn, or 1. A group drawn twice counts its prior twice too."""
    found = [np.zeros(0)]
    for term in predictor.random:
        draws = np.ones(term.n_levels + 1)  # the last is for missing levels
        draws[term.codes(rows.x)] = np.where(times > 0, times, 1)
        found.append(draws[:-1].repeat(term.width * predictor.n_outputs))
    return np.concatenate(found)


def _refit(network: Network, rows: Rows, times: Floats) -> tuple[Network, float]:
    """The network for one resample, and a number in proportion to its dispersion.

    The scaling stays, so a level or a class that is not drawn keeps its place.
    """
    predictor = network.predictor
    draws = _level_draws(predictor, rows, times)
    rows = resampled(rows, times)
    slack = np.clip(len(rows) * predictor.n_params / _CHEAP_CELLS, 1, predictor.n_params)
    penalty = np.concatenate([_DECAY_SHARE * network.penalty, draws * network.effect_penalty])
    damping = START_DAMPING if predictor.hidden else LINEAR_DAMPING
    with computing():
        start = Evaluation(Objective(network.family, rows), predictor, network.all_params[None])
        found = converge(start, penalty, _STEPS, _TOLERANCE * slack, damping, polish=False).evaluation
    rule: Dispersion = "estimate" if network.family.has_scale else 1.0
    noise = max(dispersion(rule, found.total(pearson_sums), rows.nobs, 0), 1e-300)
    return replace(network, family=found.objective.family).with_all(found.params[0]), noise


def _table(values: Floats, draws: Floats, alpha: float) -> Floats:
    """Values, standard errors and limits along a new last axis. The limits are the (B + 1) p-th of B draws."""
    check_alpha(alpha)
    if (len(draws) + 1) * alpha < 2 - 1e-9:
        raise ValueError(f"alpha={alpha} needs nrep of at least {np.ceil(2 / alpha - 1 - 1e-9):.0f}, not {len(draws)}.")
    with np.errstate(all="ignore"):
        limits = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
        return np.stack([values, draws.std(axis=0, ddof=1), *limits], axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Refits to resampled data, as `NeuralNetResults.bootstrap` returns them.

    Its methods take the main arguments of those of the results. Estimates are the original fit's; standard errors and
    percentile intervals come from the refits. Weights are not offered, since units have no identity across refits.
    """

    analysis: Analysis
    networks: tuple[Network, ...]
    seeds: Integers
    _dispersions: Floats  # each refit's, over their mean

    def __repr__(self) -> str:
        return f"<Bootstrap of {self.nrep} refits: see get_prediction, get_margeff and partial_dependence>"

    @property
    def nrep(self) -> int:
        """The number of refits."""
        return len(self.networks)

    def evaluate(self, function: Callable[[Readout, Network], Floats], readout: Readout) -> tuple[Floats, Floats]:
        """A function's value at the fit, and at each refit, with its own ancillary parameters and dispersion."""
        draws = []
        for network, multiple in zip(self.networks, self._dispersions):
            given = self.analysis.readout(readout.which, multiple).given if readout.given else None
            family = readout.family.with_ancillary(network.family.ancillary)
            draws.append(function(replace(readout, family=family, given=given), network))
        return function(readout, self.analysis.network), np.array(draws)

    def _values(self, estimand: Estimand, readout: Readout, debias: bool) -> tuple[Floats, Floats]:
        """The fit's answer to a question, and each refit's."""
        analysis = self.analysis
        estimator = analysis.estimator
        values = analysis.answer(estimand, readout, debias)[0].values
        own, draws = self.evaluate(partial(estimator.values, estimand), readout)
        if debias and analysis.rules.debias and len(values):
            distinct = _distinct(analysis)
            step = estimator.step(estimand, readout, distinct.head(len(analysis.data)))
            times = map(_draws(analysis, distinct), self.seeds)
            own = own + step(analysis.network, 1.0)
            draws = draws + list(map(step, self.networks, times))
        if isinstance(survey := analysis.rules.dependence, Survey) and len(values):  # the inputs were sampled too
            distinct = _distinct(analysis)
            units, firsts = np.unique(survey.codes[0][distinct.order], return_index=True)
            influences = unit_influences(estimand, analysis.network, readout, len(survey.strata))[:, units]
            draws = draws + [influences @ (each[firsts] - 1) for each in map(_draws(analysis, distinct), self.seeds)]
        return values, draws + (values - own)

    def get_prediction(
        self, data: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None
    ) -> "BootstrapPrediction":
        """Predictions, whose ``summary_frame(alpha=0.05)`` has intervals for the mean."""
        rows = self.analysis.specification.rows(data, offset, exposure)
        return BootstrapPrediction(self, rows, self.analysis.readout(which))

    @computing()
    def get_margeff(
        self,
        at: str | Mapping[str, Any] = "overall",
        method: str = "dydx",
        which: str = "mean",
        by: Any = None,
        *,
        variables: Any = None,
        debias: bool = True,
    ) -> "BootstrapEffects":
        """Effects averaged over the original rows, whose ``summary_frame(alpha=0.05)`` has their intervals."""
        estimand, readout = self.analysis.effects_estimand(at, method, which, by, variables)
        values, draws = self._values(estimand, readout, debias)
        index = estimand.index
        ratios = effects_heading(readout, at, method).ratios
        note = self.analysis.population.note
        return BootstrapEffects(pd.Series(values, index), pd.DataFrame(draws, columns=index), note, ratios)

    @computing()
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
    ) -> pd.DataFrame:
        """The average prediction at each value of a variable, with a pointwise band."""
        estimand, readout = self.analysis.curve_estimand(variable, by, values, at, which, reference)
        table = _table(*self._values(estimand, readout, debias), alpha).reshape(len(estimand.index), -1)
        frame = pd.DataFrame(table, estimand.index, readout.columns(MEAN_COLUMNS))
        frame.attrs["note"] = self.analysis.population.note
        return frame


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapPrediction:
    """Predictions under every refit, as `Bootstrap.get_prediction` returns them."""

    _refits: Bootstrap
    _rows: NewRows
    _readout: Readout

    def __repr__(self) -> str:
        return f"<BootstrapPrediction of {len(self._rows.index)} rows: see summary_frame()>"

    @computing()
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """mean, mean_se, mean_ci_lower and mean_ci_upper for each row, under each output if there are several."""
        rows = self._rows
        columns = self._readout.columns(MEAN_COLUMNS)

        def on_block(block: slice) -> Floats:
            exog = rows.exog[block]
            offset = None if rows.offset is None else rows.offset[block]
            draws = self._refits.evaluate(lambda readout, net: net.predict(exog, offset, readout).T, self._readout)
            return _table(*draws, alpha).reshape(len(exog), len(columns))

        return rows.restore(np.vstack(list(map(on_block, row_blocks(len(rows.exog))))), columns, labelled=True)


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapEffects:
    """Average effects under every refit, as `Bootstrap.get_margeff` returns them.

    Attributes
    ----------
    margeff : Series
        The original fit's.
    draws : DataFrame
        A row for each refit, from which to get the interval of any function of the effects.
    note : str
        "per unit of exposure", if the model has one.
    """

    margeff: pd.Series
    draws: pd.DataFrame
    note: str
    _ratio_name: str | None

    def __repr__(self) -> str:
        return f"<BootstrapEffects from {len(self.draws)} refits: see summary()>"

    @property
    def margeff_se(self) -> pd.Series:
        """The standard deviation of the refits' effects."""
        return self.draws.std(skipna=False)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower (column 0) and upper (column 1) percentile limits."""
        return self.summary_frame(alpha).iloc[:, 2:].set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05, exp: bool = False) -> pd.DataFrame:
        """A table of effect, se, ci_lower and ci_upper. With `exp`, of ratios, as in `MarginalEffects`."""
        if exp:
            require_ratios(self._ratio_name)
        values = self.margeff.to_numpy()
        draws = self.draws.to_numpy()
        with np.errstate(over="ignore"):
            table = _table(np.exp(values), np.exp(draws), alpha) if exp else _table(values, draws, alpha)
        frame = pd.DataFrame(table, self.margeff.index, ["ratio" if exp else "effect", "se", "ci_lower", "ci_upper"])
        frame.attrs["note"] = self.note
        return frame

    def summary(self, alpha: float = 0.05, exp: bool = False) -> Any:
        """`summary_frame` as a table that prints as text, HTML, LaTeX or CSV."""
        note = f"The limits are {100 * (1 - alpha):g}% percentile intervals from {len(self.draws)} bootstrap refits."
        title = "Ratios" if exp else f"Average effects {self.note}".strip()
        return estimates_summary(self.summary_frame(alpha, exp), title, alpha, np.inf, [note])
