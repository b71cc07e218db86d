"""One step from a fit that was tuned to predict, to estimates that are not shrunk by what confounds them.

The fit's prior is widened by a flat linear term for every input, and by the columns of a `Dictionary`, each with the
variance that the estimand needs. With D the Jacobian of the wider model, L its prior precision and g the gradient of
its log posterior, a functional m of the fitted function moves by rho'g,

    rho = (D'WD + L)^-1 m(D).

This is the one-step estimator of debiased machine learning (Chernozhukov, Newey and Singh, 2022), whose representer is
D rho. The fit's own weights and the flat ones are eliminated once, which leaves each estimand a small system.

Where the data show no curve or product at all, the dictionary mostly adds noise. The estimate then lies between the
wide model's and that of a narrow one without it, as in Hansen's (2016) Stein averaging. The error stays the wide one's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.design import Design
from nnstat.fitting.arrow import Elimination
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.network import Network
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING, minimise
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.covariance.laplace import Laplace, forward_width, widened
from nnstat.inference.covariance.rules import ScaleRule
from nnstat.inference.covariance.thinning import enough_rows, thinned
from nnstat.inference.debiasing.bases import LOW_ORDER
from nnstat.inference.debiasing.candidates import FLAT_PRECISION, evidence
from nnstat.inference.debiasing.dictionary import Dictionary, Roles
from nnstat.inference.debiasing.variance import Noise, Representers, find_noise
from nnstat.predictor.features import Columns
from nnstat.predictor.layout import Component, Predictor

_FLAT = 1e-10  # of the information about a bias, and so far below that of any column of the dictionary
_GRAM_OPERATIONS = 5e9  # beyond which a weighted sample of the rows stands in for them
_MOST_HIDDEN_WEIGHTS = 600
_APPROACH_STEPS = 8
_APPROACH_DECAY = 40.0  # on a curve or product; that on a standardised input is 1


class Functionals(NamedTuple):
    """Some values (E,) of the wider model, their finite gradients (P, E), and what each is about."""

    values: Floats
    gradients: Floats
    roles: Sequence[Roles]


class Corrected(NamedTuple):
    """Estimates, the part of their covariance that is a flat prior's, and which of them that part dominates."""

    estimates: Estimates
    unidentified: Floats
    unknown: Flags


class Step(NamedTuple):
    """Functionals after their step, before the rows' noise is known.

    Attributes
    ----------
    values : (E,)
    rho
    assumed, prior, unidentified : (E, E)
        At unit dispersion: the wider model's own covariance, the prior's part of that, and the flat prior's.
    by_level : (effects, E)
        Each random effect's share in the prior's variances.
    untaken : (E, E) or 0
        The square of the step that would fit an average's members together. The other variances are those about the
        estimates that take it.
    """

    values: Floats
    rho: Representers
    assumed: Floats
    prior: Floats
    unidentified: Floats
    by_level: Floats
    untaken: Floats | float = 0.0

    @classmethod
    def of(
        cls, network: Network, values: Floats, rho: Floats, assumed: Floats, by_prior: Floats, flat: Flags
    ) -> "Step":
        """From rho (P, E), and `by_prior`, which is rho times the roots of the prior precisions."""
        by_flat = by_prior[flat]
        by_any = by_prior[by_prior.any(axis=1)]
        by_level = by_prior[network.n_estimates :] ** 2
        return cls(values, Representers.of(network, rho), assumed, by_any.T @ by_any, by_flat.T @ by_flat, by_level)


@dataclass(frozen=True, eq=False)
class Correction:
    """A fit's wider model, ready for questions.

    Attributes
    ----------
    network
        The wider model where the step starts. Gradients are by its weights, ancillary parameters and random effects.
    dictionary
    core, added
        The places among its estimates of those outside the dictionary, and of the dictionary's weights.
    slopes
        For each variable, the places in the core of its linear terms.
    root : (core, rank)
        ``root @ root.T`` is the inverse of the core's curvature.
    overlap : (added, rank)
        The products of the added columns with the core's, times `root`.
    remainder : (added, added)
        The added columns' curvature, once the core is eliminated.
    information : (added,)
        The same diagonal before it is.
    elimination
    gradient
        Of the log posterior, like any other gradient.
    imbalance : (rank,)
        Its part by the weights of an average's members at the fit, times `root`. A step along it would fit the members
        together, which undoes the averaging and makes an effect unsteady, so it is not taken.
    prior, flat
        For each entry of a gradient: the prior precision without the dictionary's, and whether that stands for none.
    noise
    """

    network: Network
    dictionary: Dictionary
    core: Integers
    added: Integers
    slopes: dict[str, Integers]
    root: Floats
    overlap: Floats
    remainder: Floats
    information: Floats
    elimination: Elimination | None
    gradient: Floats
    imbalance: Floats
    prior: Floats
    flat: Flags
    noise: Noise

    def step(self, asked: Functionals) -> Step:
        """Solve for the representers, and take the step."""
        size = self.network.n_estimates
        dictionary = self.dictionary
        gradients = asked.gradients
        groups = dict[Roles, list[int]]()
        for place, roles in enumerate(asked.roles):
            groups.setdefault(roles, []).append(place)
        reduced = self.reduced(gradients)
        whitened = self.root.T @ reduced[self.core]
        wide, narrow, penalised = np.zeros((3, len(self.added), len(asked.roles)))
        followed = whitened.copy()
        narrow_shares = np.zeros(len(asked.roles))
        for roles, places in groups.items():
            which = np.array(places)
            ridge = self.ridge(dictionary.wide_variances(roles, self.trust))
            used = np.flatnonzero(np.isfinite(ridge))  # the narrow model's are among them
            cells = np.ix_(used, which)
            overlap = self.overlap[used]
            remainder = self.remainder[np.ix_(used, used)]
            slopes = [place for name in roles.changed for place in self.slopes[name]]
            left = reduced[np.ix_(self.added[used], which)] - overlap @ whitened[:, which]
            right = np.hstack([left, overlap @ self.root[slopes].T])
            wide[cells], wide_slopes = np.hsplit(_solved(remainder, ridge[used], right), [len(which)])
            narrow_ridge = self.ridge(dictionary.narrow_variances(roles))
            narrow[cells], narrow_slopes = np.hsplit(_solved(remainder, narrow_ridge[used], right), [len(which)])
            narrow_shares[which] = self._narrow_share(wide_slopes - narrow_slopes, remainder, self.added_score[used])
            penalised[cells] = np.sqrt(ridge[used])[:, None] * wide[cells]
            followed[:, which] -= overlap.T @ wide[cells]
        rho = np.zeros(gradients.shape)
        rho[self.added] = wide
        rho[self.core] = self.root @ followed
        if self.elimination is not None:
            rho = self.elimination.completed(rho[:size], gradients)
        by_rho, by_whitened = self._returns
        values = asked.values + self.gradient @ rho + by_rho @ wide + by_whitened @ whitened
        values -= self.network.params[self.added] @ reduced[self.added]
        values -= narrow_shares * (self.added_score @ (wide - narrow))
        by_prior = np.sqrt(self.prior)[:, None] * rho
        by_prior[self.added] = penalised
        untaken = self._untaken @ whitened
        moving = rho.any(axis=1)
        step = Step.of(self.network, values - untaken, rho, gradients[moving].T @ rho[moving], by_prior, self.flat)
        return step._replace(untaken=np.outer(untaken, untaken))

    def corrected(self, asked: Functionals) -> Corrected:
        """The functionals after their step, with their covariance."""
        return with_covariances([self.step(asked)], self.noise)[0]

    def ridge(self, variances: Floats) -> Floats:
        """The added weights' prior precisions, given each column's prior variance in squared standard errors."""
        variances = variances.repeat(self.network.predictor.n_outputs)
        return np.where(variances * self.information > 0, self.information / variances, np.inf)

    @cached_property
    def added_score(self) -> Floats:
        """The score of the added weights at zero, once the core is eliminated."""
        gradient = self.reduced(self.gradient)
        return gradient[self.added] - self.overlap @ (self.root.T @ gradient[self.core]) + self._returns[0]

    @cached_property
    def _untaken(self) -> Floats:
        """The projection of the core's step on the `imbalance`, and no more than that.

        A limit on extrapolation leaves the curves with a score, which the members' then echoes. Freeing the curves
        while that echo is held would take a far longer step than the one that is to be shortened.
        """
        whole = self.root.T @ self.reduced(self.gradient)[self.core]
        share = np.nan_to_num(whole @ self.imbalance / (self.imbalance @ self.imbalance))
        return np.clip(share, 0, 1) * self.imbalance

    @cached_property
    def _nonlinearity(self) -> float:
        """The `evidence` of all the curves and products.

        Screening understates a column that the inputs partly explain, so its score given the core counts as well.
        """
        variances = self.noise.scale * (np.diag(self.remainder) + FLAT_PRECISION * self.information)
        statistics = np.nan_to_num(self.added_score**2 / variances)
        return self.dictionary.nonlinearity + evidence(statistics, len(statistics)).sum()

    @property
    def trust(self) -> float:
        """How far estimates move at least from the narrow model's to the wide one's: half way if all is linear."""
        return 1 - 0.5 / (1 + self._nonlinearity) ** 2

    def _narrow_share(self, gaps: Floats, remainder: Floats, score: Floats) -> float:
        """The narrow model's weight, given how the two models' representers (columns, slopes) of some slopes differ.

        Many columns that are each too weak to show can confound a slope together, which Hausman's (1978) test sees.
        """
        variances = self.noise.scale * np.sum(gaps * (remainder @ gaps), axis=0)
        statistics = np.nan_to_num((score @ gaps) ** 2 / variances, posinf=0)
        return (1 - self.trust) / (1 + evidence(statistics, len(statistics)).sum()) ** 2

    def reduced(self, gradients: Floats) -> Floats:
        """Gradients by the estimates, once any random effects follow them."""
        return gradients if self.elimination is None else self.elimination.reduced(gradients)

    @cached_property
    def _returns(self) -> tuple[Floats, Floats]:
        """w' `remainder` and w' `overlap`, for the dictionary's starting weights w. Their prior is centred at zero."""
        start = self.network.params[self.added]
        return start @ self.remainder, start @ self.overlap


def _solved(remainder: Floats, ridge: Floats, right: Floats) -> Floats:
    """(remainder + ridge)^-1 right, where an infinite ridge holds a weight at zero."""
    used = np.flatnonzero(np.isfinite(ridge))
    solved = np.zeros(right.shape)
    solved[used] = np.linalg.solve(remainder[np.ix_(used, used)] + np.diag(ridge[used]), right[used])
    return solved


def with_covariances(steps: Sequence[Step], noise: Noise) -> list[Corrected]:
    """Each step's estimates. Their covariance is the sandwich on the rows' influence, plus rho' L rho for shrinkage."""
    network = noise.residuals.network
    scale = noise.scale * network.inflation
    found = []
    for step, meat in zip(steps, noise.meats([step.rho for step in steps]) if steps else ()):
        prior, by_level = noise.prior_variances(step.rho, step.prior, step.by_level)
        covariance = meat.covariance + scale * prior
        unidentified = np.diag(step.unidentified)
        if noise.is_efficient and not network.family.has_scale:
            assumed = min(noise.scale, 1) * (step.assumed - step.unidentified)
            if noise.dependence.is_design_based:  # the information takes sampling weights for frequencies
                ratios = np.sqrt(np.nan_to_num((meat.total + np.diag(prior)) / np.diag(step.assumed)))
                assumed *= np.outer(ratios, ratios)
            # A contrast within clusters rightly has less variance than among independent rows.
            shown = np.fmax(np.diag(meat.covariance), meat.by_rows) + scale * (np.diag(prior) - unidentified)
            covariance = _topped_up(covariance, assumed, shown)
        estimates = Estimates(step.values, covariance + step.untaken, meat.df(scale * np.diag(prior), scale * by_level))
        found.append(Corrected(estimates, scale * step.unidentified, unidentified > np.diag(step.assumed) / 2))
    return found


def _topped_up(covariance: Floats, assumed: Floats, shown: Floats) -> Floats:
    """A covariance, plus what the variances that the residuals have `shown` lack of those that the family assumes.

    Rows in which a rare outcome did not occur have small residuals, which hide how much it would have mattered.
    """
    shortfall = np.sqrt(np.clip(np.nan_to_num(1 - shown / np.diag(assumed)), 0, 1))
    return covariance + (assumed + assumed.T) / 2 * np.outer(shortfall, shortfall)


def correct(
    fitted: Network,
    design: Design,
    dictionary: Dictionary,
    data: Data[Observations],
    as_fitted: Data[Observations],
    dependence: Dependence,
    rule: ScaleRule,
) -> Correction:
    """Widen a fit, and eliminate its core. `as_fitted` has the rows of `data` with the weights that the fit gave."""
    network, linear_terms = _with_linear_terms(fitted, design)
    network = wider = widened(network, dictionary.products)
    size = wider.n_estimates
    outputs = wider.predictor.n_outputs
    decays, stand_ins = _member_decays(wider)
    enough = partial(enough_rows, int(np.count_nonzero(stand_ins)), outputs)
    rows: Data[Observations] = data
    is_small = len(data.head(enough(_GRAM_OPERATIONS))) == len(data)  # rows on Dask have only their pilot at hand
    if is_small:
        rows = data.head(len(data))
        if not wider.family.is_quadratic:  # under evened weights, precise rows would be left many errors away
            network = _approached(wider, linear_terms, dictionary, as_fitted.head(len(data)))
    elif not fitted.predictor.random:  # whose levels a sample would leave with too few rows
        rows = thinned(fitted, data, enough(_GRAM_OPERATIONS / 2))

    columns = slice(len(wider.params) - outputs * len(dictionary.orders), len(wider.params))
    added = np.arange(columns.start, columns.stop)
    prior = np.concatenate(
        [decays * np.where(stand_ins, stand_ins, 1), np.zeros(len(wider.family.ancillary)), wider.effect_penalty]
    )
    prior[size:] *= ~_fixed_effects(fitted, design)
    gradient, information = data.sum(partial(score_and_information, network), forward_width(network))
    imbalance = _imbalance(wider, decays, as_fitted, gradient if network is wider and data is as_fitted else None)
    gradient[: len(wider.params)] -= decays * wider.params
    gradient[size:] -= prior[size:] * wider.effects
    if (signs := fitted.predictor.signs) is not None:  # a weight that its sign holds at zero is in balance there
        gradient[np.flatnonzero((signs != 0)[: len(fitted.params)] & (fitted.params == 0))] = 0
    flat = prior == 0
    flat[added] = False
    prior[flat] = _FLAT * information
    network = replace(network, penalty=prior[: len(wider.params)], effect_penalty=prior[size:])

    local = Laplace.at(network, rows, moving=np.flatnonzero(stand_ins))
    is_free = np.diag(local.information)[len(stand_ins) :] != 0  # an ancillary parameter at its bound is not
    core = np.setdiff1d(np.flatnonzero(np.append(stand_ins, is_free)), added)
    local = local.inverted(core, prior[:size])
    overlap = np.ascontiguousarray(local.overlap(added))
    own = local.information[columns, columns]
    local = Laplace(network, local.root, local.elimination)  # without the matrix, which is large
    if not is_small and dependence.links_rows:
        rows = data
    noise = find_noise(local, gradient, rows, dependence, rule, in_memory=is_small or rows is not data)
    noise = replace(noise, is_efficient=data is as_fitted)
    parts = local.root[core], overlap, own - overlap @ overlap.T, np.diag(own).copy(), local.elimination
    slopes = _slopes(wider, design, core)
    imbalance = local.root.T @ imbalance
    return Correction(network, dictionary, core, added, slopes, *parts, gradient, imbalance, prior, flat, noise)


def _imbalance(network: Network, decays: Floats, data: Data[Observations], score: Floats | None) -> Floats:
    """The log posterior's gradient by the weights of an average's members, and zero for the other estimates.

    The network's `score` is found if it is not given.
    """
    imbalance = np.zeros(network.n_estimates)
    stacks = network.predictor.parts(np.arange(len(network.params)))[1]
    members = [stack for stack, component in zip(stacks, network.predictor.components) if component.share < 1]
    if members:
        own = np.concatenate([layer.ravel() for stack in members for layer in stack])
        if score is None:
            score = data.sum(partial(score_and_information, network), forward_width(network))[0]
        imbalance[own] = score[own] - decays[own] * network.params[own]
    return imbalance


def _member_decays(network: Network) -> tuple[Floats, Floats]:
    """The decays under which an average is near its mode, and what multiplies each; 0 for a weight that is held.

    A member feels only its share of the residuals, so it is in balance with that share of its decay. Members can move
    the function in much the same ways, and the cost is the square of their weights. So of large ones, those with the
    greatest shares take over the prior variance of all the hidden layers. With many outputs the same is done for the
    weights that leave the units.
    """
    decays = network.penalty.copy()
    multipliers = np.ones(len(network.penalty))
    stacks, factors = (
        [own for own in network.predictor.parts(part)[1] if len(own) > 1] for part in (decays, multipliers)
    )
    shares = [component.share for component in network.predictor.components if component.hidden]
    if not shares:
        return decays, multipliers
    order = np.argsort(np.negative(shares), kind="stable")
    sizes = np.cumsum([sum(layer.size for layer in stacks[place]) for place in order])
    kept = order[: max(int(np.searchsorted(sizes, _MOST_HIDDEN_WEIGHTS, "right")), 1)]
    for place, share in enumerate(shares):
        for layer in stacks[place]:
            layer *= share
        for layer in factors[place][:-1]:
            layer *= np.take(shares, kept).sum() / sum(shares) if place in kept else 0
    _keep_strongest_units(network, decays, multipliers)
    return decays, multipliers


def _keep_strongest_units(network: Network, decays: Floats, multipliers: Floats) -> None:
    """Set the multipliers so that the units with the largest output weights stand for all, as in Nystrom's method."""
    predictor = network.predictor
    stacks = [rows for each, rows in zip(predictor.components, predictor.output_rows) if each.hidden]
    units = np.concatenate([np.arange(rows.start, rows.stop) for rows in stacks])
    count = _MOST_HIDDEN_WEIGHTS // predictor.n_outputs
    weights, precisions, factors = (predictor.split(part)[-1] for part in (network.params, decays, multipliers))
    if len(units) <= count or not precisions[units].all():
        return
    ranked = units[np.argsort(-np.linalg.norm(weights[units], axis=1), kind="stable")]
    factors[ranked[:count]] = np.sum(1 / precisions[ranked[:count]]) / np.sum(1 / precisions[units])
    factors[ranked[count:]] = 0


def _with_linear_terms(network: Network, design: Design) -> tuple[Network, dict[int, int]]:
    """The same function with an unpenalised linear term for each unmarked input.

    Also gives, for the row of x of each such input, the row of the output layer that holds its term.
    """
    rows = network.scaling.rows_of(
        [column for term in design.terms if term.kind.may_interact for column in term.columns]
    )
    lacking = np.setdiff1d(rows, list(_linear_terms(network.predictor)))
    network = widened(network, Columns(lacking, 0 * lacking))
    terms = _linear_terms(network.predictor)
    linear_terms = {row: terms[row] for row in rows.tolist()}
    network.predictor.split(network.penalty)[-1][list(linear_terms.values())] = 0
    return network, linear_terms


def _linear_terms(predictor: Predictor) -> dict[int, int]:
    plain = [(features.rows.tolist(), own) for features, own in predictor.direct if isinstance(features, Columns)]
    return {row: place for rows, own in plain for place, row in enumerate(rows, own.start)}


def _slopes(network: Network, design: Design, core: Integers) -> dict[str, Integers]:
    """For each variable, the places in the core of the linear terms that it has by itself."""
    predictor = network.predictor
    places = predictor.split(np.arange(len(network.params)))[-1]
    linear_terms = _linear_terms(predictor)
    found = dict.fromkeys(design.variables, np.zeros(0, int))
    for term in design.terms:
        rows = [linear_terms[row] for row in network.scaling.rows_of(term.columns) if row in linear_terms]
        if len(term.variables) == 1:
            own = np.intersect1d(core, places[rows], assume_unique=True, return_indices=True)[1]
            found[term.variables[0]] = np.append(found[term.variables[0]], own)
    return found


def _approached(wider: Network, linear_terms: dict[int, int], dictionary: Dictionary, data: Observations) -> Network:
    """Fit the linear terms and the likeliest columns under a mild decay: from afar, one Newton step overshoots."""
    predictor = wider.predictor
    part = wider.evaluate(data)
    outputs = predictor.n_outputs
    rows = np.array(list(linear_terms), int)
    likely = np.flatnonzero((dictionary.by_response > 0) | dictionary.is_curve & (dictionary.orders < LOW_ORDER))
    components = Component(Columns(rows, 0 * rows)), Component(dictionary.products.take(likely))
    small, x = Predictor(components, outputs, predictor.origin).precomputed(part.rows.x)
    objective = Objective(wider.family, replace(part.rows, x=x, offset=part.outputs))
    penalty = np.repeat([0, 1, _APPROACH_DECAY], outputs * np.array([1, len(linear_terms), len(likely)]))
    start = Evaluation(objective, small, np.zeros((1, small.n_params)))
    found = minimise(start, penalty, _APPROACH_STEPS, 1 / _APPROACH_DECAY, LINEAR_DAMPING).evaluation.params[0]
    params = wider.params.copy()
    places = [0, *linear_terms.values(), *(predictor.output_rows[-1].start + likely)]
    predictor.split(params)[-1][places] += small.split(found)[0]
    return replace(wider, params=params)


def _fixed_effects(network: Network, design: Design) -> Flags:
    """Which random effects stand for the dummies of a large factor, and so may be tied to any other input."""
    rows = [row for term in design.terms if term.automatic for row in network.scaling.rows_of(term.columns)]
    predictor = network.predictor
    return np.repeat([term.row in rows for term in predictor.random], predictor.random_sizes or 0).astype(bool)


def score_and_information(network: Network, block: Observations) -> tuple[Floats, float]:
    """The score by the weights, ancillary parameters and effects, and the information about a bias."""
    part = network.evaluate(block)
    size = len(network.params)
    by_ancillary = network.family.ancillary_scores(part.outputs, part.rows.y) @ block.weights
    return np.insert(part.gradient(), size, by_ancillary), np.sum(part.root**2) / len(part.outputs)
