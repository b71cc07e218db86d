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

from nnstat.arrays import Flags, Floats
from nnstat.fitting.curvature import Factor, conjugate_gradients
from nnstat.fitting.point import OutputRegression, Point
from nnstat.network.families import LeastSquares

START_DAMPING = 1e-4  # dampings are relative to the problem's information
COLD_DAMPING = 1e-2  # for a start that may be far from any minimum
LINEAR_DAMPING = 1e-12  # a linear model's loss is convex, so full steps are tried first
_LEAST_DAMPING, _MOST_DAMPING = 1e-15, 1e10
_OUTPUT_DAMPING = 0.01  # of the hidden weights' damping
_MOST_BENDING = 4.0  # the largest squared ratio of acceleration to velocity that is trusted
_QUICK = 0.9  # polishing goes on while each fall is at most this share of the last
_ROUNDING = 1e-15
_PERFECT = 1e-18  # a loss this small, relative to the information, is a perfect fit
_ROUGH_ROWS = 2048
_GRAM_COST = 0.15  # forming J'WJ costs about this many products with it for each weight


@dataclass(frozen=True)
class Descent:
    """Where the optimiser stopped: the best point of each network, and its loss, damping and convergence."""

    point: Point
    loss: Floats
    damping: Floats
    converged: Flags
    steps: int

    def best(self, count: int = 1) -> "Descent":
        """The networks with the lowest loss."""
        if len(self.loss) == 1:
            return self
        order = np.argsort(self.loss, kind="stable")[:count]
        point = self.point.moved(self.point.params[order])
        return Descent(point, self.loss[order], self.damping[order], self.converged[order], self.steps)


def minimise(
    point: Point,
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
    point
        The start.
    penalty : (P,)
    steps
        The most steps to try.
    tolerance
        A network has converged when a step can lower its loss by no more than this share, and damping is not why.
    damping
        The damping to start from.
    held : (P,), optional
        Weights that the first step leaves alone.
    polish
        Go on after converging, for as long as each step gains digits quickly.
    report
        Called at every step.
    """
    architecture, information = point.architecture, point.problem.information
    metric, regression, solver = np.full(len(penalty), information), None, Solver()
    if architecture.hidden and isinstance(point.problem.family, LeastSquares):
        metric[architecture.slices[-1]] *= _OUTPUT_DAMPING
        regression = OutputRegression(point, penalty)
    loss = _loss(point, penalty)
    damping = damping * np.ones(len(loss))
    if held is not None:
        ridge = penalty + information * (damping[:, None] + held * _MOST_DAMPING)
        step = Solver(rough=True).velocity(point, ridge, point.gradient - penalty * point.params) * ~held
        point, loss = _better(point, loss, point.moved(point.params + step, regression), penalty)
    converged, last_fall, taken = np.zeros(len(loss), bool), np.full(len(loss), np.inf), int(held is not None)
    while taken < steps:
        taken += 1
        if report:
            report(architecture.hidden)
        shifts, downhill = damping[:, None] * metric, point.gradient - penalty * point.params
        velocity = solver.velocity(point, penalty + shifts, downhill)
        fall, damped = _dot(velocity, downhill), _dot(shifts * velocity, velocity)
        trial = point.moved(point.params + solver.accelerated(point, velocity), regression)
        point, lower = _better(point, loss, trial, penalty)
        gain, loss = loss - lower, lower
        ratio = np.fmin(gain / (fall + damped + 1e-300), 1)
        negligible = np.maximum(fall, gain) <= tolerance * loss + _PERFECT * information
        if negligible.any():
            converged |= negligible & ((damped <= 0.1 * fall) | (ratio < 0.5))
            if converged.all() and not (polish and ((fall < _QUICK * last_fall) & (fall > _ROUNDING * loss)).any()):
                break
        damping = damping * np.where(gain > 0, np.maximum(1 - (2 * ratio - 1) ** 3, 0.2), 4)
        damping, last_fall = np.minimum(np.maximum(damping, _LEAST_DAMPING), _MOST_DAMPING), fall
    return Descent(point, loss, damping, converged, taken)


class Solver:
    """Solves for the steps of one descent.

    Where J'WJ is cheap it is factorised at every step. Otherwise conjugate gradients solve with exact products, and
    one factor preconditions them until they have cost as much as a new one would. A `rough` solver, for one step,
    takes the cheapest preconditioner.
    """

    def __init__(self, rough: bool = False) -> None:
        self._rough = rough
        self._factor: Factor
        self._iterations_left = 0.0

    def velocity(self, point: Point, ridge: Floats, downhill: Floats) -> Floats:
        """Solve (J'WJ + ridge) v = downhill."""
        if point.is_exact:
            self._factor = point.curvature.factor(ridge)
            return self._factor.solve(downhill)
        if self._iterations_left <= 0:
            rows = point.problem.rows
            curvature = point.layerwise_curvature(rows[:_ROUGH_ROWS]) if self._rough else point.curvature
            self._factor = curvature.factor(ridge)
            cost = _GRAM_COST * point.params.size * len(point.sample[0]) / len(rows) if point.is_dense else 0
            self._iterations_left = max(10, cost)
        velocity, iterations = conjugate_gradients(lambda v: point.product(v) + ridge * v, self._factor, downhill)
        self._iterations_left -= iterations
        return velocity

    def accelerated(self, point: Point, velocity: Floats) -> Floats:
        """The velocity plus half the geodesic acceleration, where that is small enough to trust.

        The acceleration is solved with the factor alone, and a layerwise factor is too rough for that.
        """
        if not point.architecture.hidden or not point.is_dense:
            return velocity
        braking = self._factor.solve(point.total(lambda patch: patch.pull_weighted(patch.forward.bend(velocity))))
        is_trusted = _dot(braking, braking) <= _MOST_BENDING * _dot(velocity, velocity)
        return velocity - braking * (0.5 * is_trusted)[:, None]


def _dot(left: Floats, right: Floats) -> Floats:
    return np.add.reduce(left * right, 1)


def _loss(point: Point, penalty: Floats) -> Floats:
    return point.deviance + point.params**2 @ penalty


def _better(point: Point, loss: Floats, trial: Point, penalty: Floats) -> tuple[Point, Floats]:
    """For each network the better of two points, and its loss."""
    trial_loss = _loss(trial, penalty)
    is_better = trial_loss < loss
    count = np.count_nonzero(is_better)
    if count == len(loss):
        return trial, trial_loss
    if not count:
        return point, loss
    return point.moved(np.where(is_better[:, None], trial.params, point.params)), np.fmin(trial_loss, loss)
