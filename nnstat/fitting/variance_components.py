"""The covariances of the random effects: by REML in the gaussian family, and by maximum likelihood in the others.

In units of their prior the effects u of a level have the covariance I. If that becomes I + E, then the log-likelihood
gains tr(S E), where

    S = sum over levels of (u u' + Var(u | y) - I) / 2.

Its information comes from Gilmour, Thompson and Cullis's (1995) average, (E u)'(I - Var(u | y))(F u) / 2, which needs
one solve and no traces. A step of Fisher scoring gives a triangular T, and the factor F becomes F T. So the covariance
stays positive, and may approach a singular one. All this needs only the curvature, and no pass over the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat.fitting import noise
from nnstat.fitting.arrow import Arrow, Elimination, by_level
from nnstat.fitting.evaluation import PINNED, Evaluation
from nnstat.fitting.quadrature import LevelPosteriors, separate_share
from nnstat.predictor.layout import Predictor
from nnstat.predictor.random import RandomTerm

_MOST_STEPS = 100
_MOST_CHANGE = 10.0  # of a standard deviation, in one step
_LONGEST_STEP = 1e4  # an axis whose variance is near zero may take up much of another
_DAMPING = 0.01  # keeps two terms that are nearly alike from trading their variances back and forth
_JITTER = 1e-9
_NEAR = 0.1  # of the effects' penalty
_LEAST_EDF = 1e-5  # of an effect over all its levels, at which its variance counts as zero
_NULL_EDF = 0.01
_EXACT_GAIN = 1e-9
_ROUGH_GAIN = 1e-2  # a step of a tenth of a standard error, which is not taken


@dataclass(frozen=True, eq=False)
class VarianceScore:
    """The derivatives of the marginal likelihood by the covariances.

    Attributes
    ----------
    predictor
    effects, ridge : (effects,)
        Their values and their penalty.
    scale
        The dispersion.
    elimination
    root, integrated_root
        Roots of the weights' block of A^-1: of all the weights, and of those that the likelihood integrates over.
    df_resid
        The residual degrees of freedom, if the dispersion is estimated together with the covariances; otherwise 0.
    """

    predictor: Predictor
    effects: Floats
    ridge: Floats
    scale: float
    elimination: Elimination
    root: Floats
    integrated_root: Floats
    df_resid: float

    @cached_property
    def _standardised(self) -> list[Floats]:
        """Each term's effects (levels, q, m) in units of their prior."""
        return self.predictor.random_parts(self.effects * np.sqrt(self.ridge / self.scale))

    @cached_property
    def _hats(self) -> list[Floats]:
        """For each term the sum (q, q) of I - Var(u | y), whose trace is its effective number of parameters."""
        follows = self.predictor.random_parts((self.elimination.coupling @ self.integrated_root).T)
        outputs = self.predictor.n_outputs
        hats = []
        for term, blocks, moves, ridge in zip(
            self.predictor.random, self.elimination.inverse.blocks, follows, self.predictor.random_parts(self.ridge)
        ):
            total = blocks.sum(axis=0)
            if term.nodes is not None:  # the first term's posterior is not normal
                offsets = term.nodes.offsets.reshape(*term.nodes.weights.shape, -1)
                # In units of its own prior: near a variance of zero, a later dispersion would swamp the difference.
                variance = np.einsum("lki,lkj,lk->ij", offsets, offsets, term.nodes.weights) * term.nodes.precision
                total = total + variance / ridge.flat[0]
                total -= self.elimination.inverse.first.sum(axis=0)
            total = np.einsum("imjm->ij", total.reshape(term.width, outputs, term.width, outputs))
            total = total + np.einsum("klim,kljm->ij", moves, moves)
            hats.append(term.n_levels * outputs * np.eye(term.width) - ridge.flat[0] * total)
        return hats

    @cached_property
    def axes(self) -> list[Floats]:
        """For each term, orthogonal combinations (q, q) of its correlated effects, the best determined first."""
        found = []
        for term, hat in zip(self.predictor.random, self._hats):
            axes = np.eye(term.width)
            for block in np.flatnonzero(np.bincount(term.blocks) > 1):
                own = np.ix_(term.blocks == block, term.blocks == block)
                axes[own] = np.linalg.eigh(hat[own])[1][:, ::-1]
            found.append(axes)
        return found

    @cached_property
    def entries(self) -> list[tuple[int, int, int]]:
        """The term, the row and the column of each entry of the triangles T, along the `axes`."""
        return [(place, *pair) for place, term in enumerate(self.predictor.random) for pair in term.pairs]

    @cached_property
    def directions(self) -> list[Floats]:
        """For each term, the change E (entries, q, q) in its covariance that each entry makes."""
        found = [np.zeros((len(self.entries), term.width, term.width)) for term in self.predictor.random]
        for entry, (place, i, j) in enumerate(self.entries):
            product = np.outer(self.axes[place][:, i], self.axes[place][:, j])
            found[place][entry] = product + product.T
        return found

    @cached_property
    def _moments(self) -> list[tuple[Floats, Floats]]:
        """Along the axes of each term: the sum of u u', and what that should be."""
        squares = (np.einsum("lim,ljm->ij", effects, effects) for effects in self._standardised)
        return [(axes.T @ own @ axes, axes.T @ hat @ axes) for axes, own, hat in zip(self.axes, squares, self._hats)]

    @cached_property
    def _is_zero(self) -> list[Flags]:
        """Along the axes of each term, which variances are as good as zero, and should fall if anything."""
        return [(np.diag(hat) < _LEAST_EDF) & (np.diag(own - hat) <= 0) for own, hat in self._moments]

    @property
    def is_null(self) -> list[Flags]:
        """Along the axes of each term, which variances the fit has taken to zero."""
        return [np.diag(hat) < _NULL_EDF for _, hat in self._moments]

    @property
    def boundary_curvature(self) -> Floats:
        """The covariance is T T', so a variance that should fall gives the likelihood this curvature in each entry."""
        shortfalls = [np.diag(hat - own) for own, hat in self._moments]
        return np.array([max(shortfalls[place][i], 0) for place, i, _ in self.entries])

    @cached_property
    def information(self) -> Floats:
        """About the entries, and last the log dispersion if that is estimated.

        The average information is quadratic in u. So u is first given the sum of squares and products that it should
        have, as it does at an interior maximum. In a balanced design the information is then Fisher's, which is right
        far from the maximum too, and at zero.
        """
        typical = [_rescaling(*each) for each in zip(self.predictor.random, self.axes, self._moments)]
        typical = [np.einsum("ij,ljm->lim", matrix, effects) for matrix, effects in zip(typical, self._standardised)]
        pairs = zip(self.directions, typical)
        moved = np.hstack([np.einsum("eij,ljm->elim", *pair).reshape(len(self.entries), -1) for pair in pairs]).T
        roots = np.sqrt(self.ridge)[:, None]
        whitened = self.root.T @ (self.elimination.coupling.T @ (roots * moved))
        information = moved.T @ moved - self.elimination.inverse.project(roots * moved)[1] - whitened.T @ whitened
        if not self.df_resid:
            return information / 2
        shared = np.concatenate([effects.ravel() for effects in typical]) @ moved
        return np.block([[information, shared[:, None]], [shared, self.df_resid]]) / 2

    def step(self) -> tuple[list[Floats], float]:
        """The change (q, q) of each term's factor, and its gain in the log-likelihood ratio."""
        scores = [squares - hat for squares, hat in self._moments]
        score = np.array([scores[place][i, j] for place, i, j in self.entries])
        information = self.information
        if self.df_resid:
            information = (
                information[:-1, :-1] - np.outer(information[-1, :-1], information[-1, :-1]) / self.df_resid * 2
            )
        information = information + np.diag(self.boundary_curvature)
        free = np.array([not self._is_zero[place][j] for place, _, j in self.entries])
        step = np.zeros(len(score))
        information = information * (1 + _DAMPING * np.eye(len(score)))
        most = np.array([(_MOST_CHANGE**2 - 1) / 2 if i == j else _LONGEST_STEP for _, i, j in self.entries])
        while free.any():  # an entry that would go too far stops at its bound, and the others allow for that
            root = inverse_root(information[np.ix_(free, free)])
            step[free] = root @ ((score - information[:, ~free] @ step[~free])[free] @ root)
            if not (is_far := free & ~(np.abs(step) <= most)).any():
                break
            step = np.clip(np.nan_to_num(step), -most, most)
            free &= ~is_far
        changes = [np.eye(term.width) for term in self.predictor.random]
        for (place, i, j), value in zip(self.entries, step):
            ratio = np.sqrt(1 + 2 * value) if value > 0 else 1 + value  # scoring is exact for a variance that grows
            changes[place][i, j] = max(ratio, 1 / _MOST_CHANGE) if i == j else value
        return [axes @ change for axes, change in zip(self.axes, changes)], float(step @ score)


def _rescaling(term: RandomTerm, axes: Floats, moments: tuple[Floats, Floats]) -> Floats:
    """The matrix (q, q) that takes effects with the first of these sums of squares to some with the second."""
    squares, hat = moments
    squares = np.nan_to_num(squares) * (term.blocks == term.blocks[:, None])
    lower = np.linalg.cholesky(squares + np.diag(_JITTER * np.diag(squares) + 1e-300))
    return axes @ (np.sqrt(np.abs(np.diag(hat)))[:, None] * np.linalg.inv(lower)) @ axes.T


def inverse_root(information: Floats) -> Floats:
    """R with R R' the inverse of an information, without the directions that it cannot tell, as of two equal terms."""
    lengths = np.sqrt(np.abs(np.diag(information)) + 1e-300)
    values, vectors = np.linalg.eigh(np.nan_to_num(information / np.outer(lengths, lengths)))
    kept = np.abs(values) > 1e-4
    return vectors[:, kept] / lengths[:, None] / np.sqrt(np.abs(values[kept]))


def update_variances(
    evaluation: Evaluation, penalty: Floats, rule: noise.Dispersion, spent: float = 0.0
) -> tuple[Evaluation, float]:
    """The same function under better covariances, and what is still moving: a step's gain in the log-likelihood ratio.

    `spent` is the effective number of parameters in the offset.
    """
    objective = evaluation.objective
    predictor = evaluation.predictor
    size = predictor.n_weights
    ridge = evaluation.ridge(penalty)
    if objective.family.is_quadratic:
        return _by_reml(evaluation, ridge, rule, spent)
    factor = evaluation.arrow.factorise(ridge[None])
    scale = rule
    if isinstance(scale, str):
        edf = min(factor.data_shares().sum() + spent, objective.most_edf)
        scale = noise.dispersion(scale, evaluation.total(noise.pearson_sums), objective.cells, edf)
    separate = separate_share(evaluation.arrow.own, factor.elimination.inverse, ridge[size:])
    downhill = evaluation.gradient - ridge * evaluation.params
    if predictor.hidden:  # Newton's step is too long for a network, so the effects alone take it
        downhill[0, :size] = downhill[0, size:] @ factor.elimination.coupling
    step = factor.solve(downhill)
    effects = (evaluation.params + step)[0, size:]
    gain = float(np.vdot(step, downhill)) / scale
    # Far from the minimum Newton's step overshoots, and would make the effects look larger than they are.
    if gain < 1 + _NEAR * evaluation.params[0, size:] ** 2 @ ridge[size:] / scale:
        # Maximum likelihood takes the weights that have no prior for known.
        held = evaluation.arrow.factorise((ridge + (penalty == 0) * PINNED * objective.information)[None])
        roots = factor.weights.inverse.T, held.weights.inverse.T
        changes, own = VarianceScore(predictor, effects, ridge[size:], scale, factor.elimination, *roots, 0).step()
        evaluation = _changed(evaluation, changes, evaluation.arrow.times(_for_outputs(predictor, changes)))
        gain = own if predictor.hidden else gain + own  # a damped network never quite stops
    precisions = ridge[[where.start for where in predictor.random_slices]] / scale
    averaged = replace(predictor, random=LevelPosteriors(evaluation, precisions, scale, separate).terms())
    return Evaluation(objective, averaged, evaluation.params), gain if predictor.random[0].has_posterior else np.inf


def _by_reml(evaluation: Evaluation, ridge: Floats, rule: noise.Dispersion, spent: float) -> tuple[Evaluation, float]:
    """The deviance is quadratic in the effects, so the steps go on to the maximum without the rows."""
    objective = evaluation.objective
    predictor = evaluation.predictor
    size = predictor.n_weights
    arrow = evaluation.arrow
    params = evaluation.params[0]
    gradient = evaluation.gradient[0]
    deviance = evaluation.deviance[0]
    totals = [np.eye(term.width) for term in predictor.random]
    gains: list[float] = []
    wants_digits = predictor.is_linear and not objective.is_single
    for _ in range(_MOST_STEPS):
        factor = arrow.factorise(ridge[None])
        step = factor.solve((gradient - ridge * params)[None])[0]
        params = params + step
        deviance -= step @ (gradient + ridge * params)
        gradient = ridge * params
        scale = rule
        df_resid = 0.0
        if isinstance(scale, str):
            df_resid = objective.cells - min(factor.weights.data_shares().sum() + spent, objective.most_edf)
            scale = max((deviance + gradient[size:] @ params[size:]) / df_resid, objective.least_scale)
        root = factor.weights.inverse.T
        score = VarianceScore(predictor, params[size:], ridge[size:], scale, factor.elimination, root, root, df_resid)
        changes, gain = score.step()
        gains.append(gain)
        if gain < (_EXACT_GAIN if wants_digits and arrow.own.is_factorised else _ROUGH_GAIN):
            break
        totals = [total @ change for total, change in zip(totals, changes)]
        changes = _for_outputs(predictor, changes)
        params = _by_level(predictor, arrow, list(map(np.linalg.inv, changes)), params)
        gradient = _by_level(predictor, arrow, [change.T for change in changes], gradient)
        arrow = arrow.times(changes)
    # Without hidden layers or signs the weights followed exactly, and nothing is left to move.
    is_held = bool(predictor.hidden) or predictor.signs is not None
    return _changed(evaluation, totals, arrow), gains[0] * (len(gains) > 1) * is_held


def _changed(evaluation: Evaluation, changes: list[Floats], arrow: Arrow) -> Evaluation:
    """The same function with each factor F changed to F T, given its curvature."""
    predictor = evaluation.predictor
    terms = tuple(term.times(change) for term, change in zip(predictor.random, changes))
    changes = _for_outputs(predictor, changes)
    params = _by_level(predictor, arrow, list(map(np.linalg.inv, changes)), evaluation.params[0])
    gradient = _by_level(predictor, arrow, [change.T for change in changes], evaluation.gradient[0])
    return evaluation.reparameterised(replace(predictor, random=terms), params[None], gradient[None], arrow)


def _for_outputs(predictor: Predictor, changes: list[Floats]) -> list[Floats]:
    outputs = predictor.n_outputs
    return changes if outputs == 1 else [np.kron(change, np.eye(outputs)) for change in changes]


def _by_level(predictor: Predictor, arrow: Arrow, matrices: list[Floats], values: Floats) -> Floats:
    size = predictor.n_weights
    return np.concatenate([values[:size], by_level(matrices, arrow.own.shapes, values[size:])])
