"""Levenberg-Marquardt with geodesic acceleration; Fisher scoring for families other than the gaussian.

The loss is ``deviance + sum(penalty * weights**2)``. With A = J'WJ + diag(penalty + damping), the velocity v solves
A v = score - penalty * weights. The acceleration a solves A a = -J'W f_vv, where f_vv is the outputs' second derivative
along v, and the step v + a/2 follows the valley's curve (Transtrum and Sethna, 2012). The damping follows the ratio of
the actual to the predicted fall in the loss (Nielsen, 1999).

Least squares is linear in the output weights, so they are hardly damped, and are solved for exactly after each step.
This is variable projection (Golub and Pereyra, 1973), and crosses long valleys in far fewer steps.

A batch of networks takes its steps together, each with its own damping, which spreads Python's overhead.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat.fitting.curvature import Factorisation, conjugate_gradients
from nnstat.fitting.evaluation import Evaluation, OutputRegression

START_DAMPING = 1e-4  # dampings are relative to the objective's information
COLD_DAMPING = 1e-2  # for a start that may be far from any minimum
LINEAR_DAMPING = 1e-12  # a linear model's loss is convex, so full steps are tried first
_LEAST_DAMPING = 1e-15
_MOST_DAMPING = 1e10
_OUTPUT_DAMPING = 0.01  # of the hidden weights' damping
_SLIGHT_DAMPING = 0.1  # of the penalty
_MOST_ACCELERATION = 4.0  # the largest squared ratio of acceleration to velocity that is trusted
_QUICK = 0.9  # polishing goes on while each fall is at most this share of the last
_ROUNDING = 1e-15
_PERFECT = 1e-18  # a loss this small, relative to the information, is a perfect fit
_ROUGH_ROWS = 2048
_GRAM_COST = 0.15  # forming J'WJ costs about this many products with it for each weight


@dataclass(frozen=True)
class Descent:
    """Where the optimiser stopped: the best weights of each network, and its loss, damping and convergence."""

    evaluation: Evaluation
    loss: Floats
    damping: Floats
    converged: Flags
    steps: int

    def best(self, count: int = 1) -> "Descent":
        """The networks with the lowest loss."""
        if len(self.loss) == 1:
            return self
        order = np.argsort(self.loss, kind="stable")[:count]
        evaluation = self.evaluation.moved(self.evaluation.params[order])
        return Descent(evaluation, self.loss[order], self.damping[order], self.converged[order], self.steps)


def minimise(
    evaluation: Evaluation,
    penalty: Floats,
    steps: int,
    tolerance: float,
    damping: Floats | float = START_DAMPING,
    *,
    held: Flags | None = None,
    polish: bool = False,
    report: Callable[[tuple[int, ...]], None] | None = None,
) -> Descent:
    """Lower the loss of a batch of networks. A step that is not finite or does not help is never taken.

    Parameters
    ----------
    evaluation
        The start.
    penalty : (P,)
    steps
        The most steps to try.
    tolerance
        A network has converged when a step can gain no more than this in the log-likelihood ratio, and damping is
        not why.
    damping
        The damping to start from.
    held : (P,), optional
        Weights that the first step leaves alone.
    polish
        Go on after converging, for as long as each step gains digits quickly.
    report
        Called at every step.
    """
    predictor = evaluation.predictor
    objective = evaluation.objective
    information = objective.information
    metric = np.full(len(penalty), information)
    regression = None
    solver = Solver()
    for where, term in zip(predictor.random_slices, predictor.random):
        metric[where] *= np.mean(term.factor**2) / term.n_levels
    is_spared = objective.is_single and not evaluation.is_kept  # a rough fit does without the further pass
    if predictor.hidden and objective.family.is_quadratic and predictor.signs is None and not is_spared:
        metric[predictor.slices[-1]] *= _OUTPUT_DAMPING
        regression = OutputRegression(evaluation, penalty)
    loss = _loss(evaluation, penalty)
    damping = damping * np.ones(len(loss))
    if held is not None:
        ridge = penalty + information * (damping[:, None] + held * _MOST_DAMPING)
        step = Solver(rough=True).velocity(evaluation, ridge, evaluation.gradient - penalty * evaluation.params) * ~held
        evaluation, loss = _better(evaluation, loss, evaluation.moved(evaluation.params + step, regression), penalty)
    converged = np.zeros(len(loss), bool)
    last_fall = np.full(len(loss), np.inf)
    taken = int(held is not None)
    while taken < steps:
        taken += 1
        if report:
            report(predictor.hidden)
        shifts = damping[:, None] * metric
        if predictor.random:  # a slight damping is not worth eliminating the random effects anew
            shifts[:, predictor.n_weights :] *= (shifts > _SLIGHT_DAMPING * penalty)[:, predictor.n_weights :]
        downhill = evaluation.gradient - penalty * evaluation.params
        velocity = solver.feasible(evaluation, penalty + shifts, downhill)
        fall = _dot(velocity, downhill)
        damped = _dot(shifts * velocity, velocity)
        trial = evaluation.moved(solver.advanced(evaluation, velocity), regression)
        evaluation, lower = _better(evaluation, loss, trial, penalty)
        gain = loss - lower
        loss = lower
        ratio = np.fmin(gain / (fall + damped + 1e-300), 1)
        negligible = np.maximum(fall, gain) <= tolerance * objective.dispersion(loss) + _PERFECT * information
        if negligible.any():
            converged |= negligible & ((damped <= 0.1 * fall) | (ratio < 0.5))
            if converged.all() and not (
                polish and ((fall < _QUICK * last_fall) & (fall > _ROUNDING * np.abs(loss))).any()
            ):
                break
        damping = damping * np.where(gain > 0, np.maximum(1 - (2 * ratio - 1) ** 3, 0.2), 4)
        damping = np.minimum(np.maximum(damping, _LEAST_DAMPING), _MOST_DAMPING)
        last_fall = fall
    return Descent(evaluation, loss, damping, converged, taken)


class Solver:
    """Solves for the steps of one descent.

    Where J'WJ is cheap it is factorised at every step. Otherwise conjugate gradients solve with products, and
    one factor preconditions them until they have cost as much as a new one would. A `rough` solver, for one step,
    takes the cheapest preconditioner.
    """

    def __init__(self, rough: bool = False) -> None:
        self._rough = rough
        self._factor: Factorisation
        self._iterations_left = 0.0

    def velocity(self, evaluation: Evaluation, ridge: Floats, downhill: Floats) -> Floats:
        """Solve (J'WJ + ridge) v = downhill."""
        if evaluation.is_exact:
            self._factor = evaluation.curvature.factorise(ridge)
            return self._factor.solve(downhill)
        if self._iterations_left <= 0:
            rows = evaluation.objective.rows
            curvature = evaluation.layerwise_curvature(rows.head(_ROUGH_ROWS)) if self._rough else evaluation.curvature
            self._factor = curvature.factorise(ridge)
            cost = (
                _GRAM_COST * evaluation.params.size * len(evaluation.sample[0]) / len(rows)
                if evaluation.is_dense
                else 0
            )
            self._iterations_left = max(10, cost)
        velocity, iterations = conjugate_gradients(lambda v: evaluation.product(v) + ridge * v, self._factor, downhill)
        self._iterations_left -= iterations
        return velocity

    def feasible(self, evaluation: Evaluation, ridge: Floats, downhill: Floats) -> Floats:
        """`velocity`, but weights that would lose the sign that they must keep are taken to zero instead."""
        signs = evaluation.predictor.signs
        params = evaluation.params
        if signs is None:
            return self.velocity(evaluation, ridge, downhill)
        pinned = (signs != 0) & (params == 0) & (signs * downhill <= 0)
        while True:
            pull = pinned * _MOST_DAMPING * evaluation.objective.information
            velocity = np.where(pinned, -params, Solver().velocity(evaluation, ridge + pull, downhill - pull * params))
            if not (crossing := signs * (params + velocity) < 0).any():
                return velocity
            pinned |= crossing

    def advanced(self, evaluation: Evaluation, velocity: Floats) -> Floats:
        """The parameters after the velocity, and half the geodesic acceleration where that is small enough to trust.

        The acceleration is solved with the factor alone, and a layerwise factor is too rough for that.
        """
        predictor = evaluation.predictor
        if not predictor.hidden or not evaluation.is_dense or predictor.random or predictor.signs is not None:
            return evaluation.params + velocity
        braking = self._factor.solve(evaluation.geodesic_term(velocity))
        is_trusted = _dot(braking, braking) <= _MOST_ACCELERATION * _dot(velocity, velocity)
        return evaluation.params + (velocity - braking * (0.5 * is_trusted)[:, None])


def _dot(left: Floats, right: Floats) -> Floats:
    return np.add.reduce(left * right, 1)


def _loss(evaluation: Evaluation, penalty: Floats) -> Floats:
    return evaluation.deviance + evaluation.params**2 @ penalty


def _better(evaluation: Evaluation, loss: Floats, trial: Evaluation, penalty: Floats) -> tuple[Evaluation, Floats]:
    """For each network the better of two evaluations, and its loss."""
    trial_loss = _loss(trial, penalty)
    is_better = trial_loss < loss
    count = np.count_nonzero(is_better)
    if count == len(loss):
        return trial, trial_loss
    if not count:
        return evaluation, loss
    return evaluation.moved(np.where(is_better[:, None], trial.params, evaluation.params)), np.fmin(trial_loss, loss)
