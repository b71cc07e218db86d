"""Levenberg-Marquardt with geodesic acceleration; Fisher scoring for families other than the gaussian.

The loss is ``deviance + sum(penalty * weights**2)``. With A = J'WJ + diag(penalty) + damping * I, the velocity v
solves A v = score - penalty * weights. The acceleration a solves A a = -J'W f_vv, where f_vv is the outputs' second
derivative along v, and the step v + a/2 follows the valley's curve (Transtrum and Sethna, 2012). The damping follows
the ratio of the actual to the predicted fall in the loss (Nielsen, 1999).

A batch of networks takes its steps together, each with its own damping, which spreads Python's overhead.
"""

from dataclasses import dataclass

import numpy as np

from nnstat.arrays import Flags, Floats
from nnstat.fitting.curvature import Factor, conjugate_gradients
from nnstat.fitting.point import Point

START_DAMPING = 1e-4  # dampings are relative to the problem's information
_LEAST_DAMPING = 1e-15
_MOST_DAMPING = 1e10
_MOST_BENDING = 4.0  # the largest squared ratio of acceleration to velocity that is trusted
_ROUNDING = 1e-15
_PERFECT = 1e-22  # a loss this small, relative to the information, is a perfect fit
COUNT = [0]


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
    """
    information, solver = point.problem.information, Solver()
    if held is not None and steps:
        ridge = penalty + information * (np.reshape(damping, (-1, 1)) + held * _MOST_DAMPING)
        step = Solver(rough=True).velocity(point, np.broadcast_to(ridge, point.params.shape), _downhill(point, penalty))
        point = _better(point, point.moved(point.params + step * ~held, penalty if VP else None), penalty)[0]
    loss = _loss(point, penalty)
    damping, metric = np.broadcast_to(damping, loss.shape), np.full(len(penalty), information)
    if VP and point.architecture.hidden and type(point.problem.family).__name__ == "LeastSquares":
        metric[point.architecture.slices[-1]] *= OUT
    converged, last_fall, taken = np.zeros(len(loss), bool), np.inf, int(held is not None)
    while taken < steps:
        taken += 1
        COUNT[0] += 1
        shifts, downhill = damping[:, None] * metric, _downhill(point, penalty)
        velocity = solver.velocity(point, penalty + shifts, downhill)
        speed, fall = _dot(velocity, velocity), _dot(velocity, downhill)
        trial = point.moved(point.params + velocity + solver.correction(point, velocity, speed), penalty if VP else None)
        point, lower = _better(point, trial, penalty, loss)
        gain, loss, damped = loss - lower, lower, _dot(shifts * velocity, velocity)
        ratio = np.fmin(gain / (fall + damped + 1e-300), 1)
        negligible = np.maximum(fall, gain) <= tolerance * loss + _PERFECT * information
        converged |= negligible & ((damped <= 0.1 * fall) | (ratio < 0.5))
        damping = damping * np.where(gain > 0, np.maximum(1 - (2 * ratio - 1) ** 3, 0.2), 4)
        damping = np.minimum(np.maximum(damping, _LEAST_DAMPING), _MOST_DAMPING)
        if converged.all() and not (polish and ((fall < 0.8 * last_fall) & (fall > _ROUNDING * loss)).any()):
            break
        last_fall = fall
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
            self._iterations_left = max(10, REFRESH * point.is_dense * point.params.size * len(point.sample[0]) / len(rows))
        velocity, iterations = conjugate_gradients(lambda v: point.product(v) + ridge * v, self._factor, downhill)
        self._iterations_left -= iterations
        return velocity

    def correction(self, point: Point, velocity: Floats, speed: Floats) -> Floats | float:
        """Half the geodesic acceleration, or nothing where that is too large to trust."""
        if not point.architecture.hidden or not (GEO or point.is_dense):
            return 0.0
        braking = self._factor.solve(point.total(lambda patch: patch.pull_weighted(patch.forward.bend(velocity))))
        return braking * (-0.5 * (_dot(braking, braking) <= _MOST_BENDING * speed))[:, None]


GEO = 1
VP = 1
OUT = 0.01
REFRESH = 0.15
_ROUGH_ROWS = 2048


def _dot(left: Floats, right: Floats) -> Floats:
    return (left * right).sum(axis=1)


def _loss(point: Point, penalty: Floats) -> Floats:
    return point.deviance + point.params**2 @ penalty


def _downhill(point: Point, penalty: Floats) -> Floats:
    return point.gradient - penalty * point.params


def _better(point: Point, trial: Point, penalty: Floats, loss: Floats | None = None) -> tuple[Point, Floats]:
    """For each network the better of two points, and its loss."""
    loss = _loss(point, penalty) if loss is None else loss
    trial_loss = _loss(trial, penalty)
    is_better = trial_loss < loss
    if is_better.all():
        return trial, trial_loss
    if not is_better.any():
        return point, loss
    return point.moved(np.where(is_better[:, None], trial.params, point.params)), np.fmin(trial_loss, loss)
