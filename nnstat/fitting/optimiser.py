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
from nnstat.fitting.point import Point

START_DAMPING = 1e-3  # dampings are relative to the problem's information
_LEAST_DAMPING = 1e-15
_MOST_DAMPING = 1e10
_MOST_BENDING = 1.0  # the largest squared ratio of acceleration to velocity that is trusted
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
    information = point.problem.information
    loss = point.deviance + point.params**2 @ penalty
    damping = np.broadcast_to(damping, loss.shape)
    converged, last_fall, taken = np.zeros(len(loss), bool), np.inf, 0
    while taken < steps:
        taken += 1
        COUNT[0] += 1
        shift = information * damping
        ridge = penalty + shift[:, None]
        if held is not None and taken == 1:
            ridge = ridge + held * information * _MOST_DAMPING
        velocity, step, fall = _propose(point, penalty, ridge)
        if held is not None and taken == 1:
            step = step * ~held
        damped = shift * np.einsum("bp,bp->b", velocity, velocity)
        trial = point.moved(point.params + step)
        trial_loss = trial.deviance + trial.params**2 @ penalty
        better = trial_loss < loss
        ratio = np.where(better, (loss - trial_loss) / (fall + damped), 0)
        negligible = np.maximum(fall, (loss - trial_loss) * better) <= tolerance * loss + _PERFECT * information
        converged |= negligible & ((damped <= 0.1 * fall) | (ratio < 0.5))
        damping = damping * np.where(better, np.maximum(1 - (2 * np.minimum(ratio, 1) - 1) ** 3, 0.2), 4)
        damping = np.minimum(np.maximum(damping, _LEAST_DAMPING), _MOST_DAMPING)
        if better.all():
            point, loss = trial, trial_loss
        elif better.any():
            point = point.moved(np.where(better[:, None], trial.params, point.params))
            loss = np.where(better, trial_loss, loss)
        if converged.all() and not (polish and ((fall < last_fall / 3) & (fall > _ROUNDING * loss)).any()):
            break
        last_fall = fall
    return Descent(point, loss, damping, converged, taken)


def _propose(point: Point, penalty: Floats, ridge: Floats) -> tuple[Floats, Floats, Floats]:
    """The velocity, the accelerated step, and the fall in the damped quadratic model."""
    downhill = point.gradient - penalty * point.params
    factor = point.curvature.factor(ridge)
    step = velocity = point.solve(factor, ridge, downhill)
    if point.architecture.hidden and (point.is_exact or GEO[0]):
        bending = point.total(lambda patch: patch.pull_weighted(patch.forward.bend(velocity)))
        braking = factor.solve(bending) if GEO[0] == 1 else point.solve(factor, ridge, bending)
        trusted = np.einsum("bp,bp->b", braking, braking) <= _MOST_BENDING * np.einsum("bp,bp->b", velocity, velocity)
        step = velocity - braking * (0.5 * trusted[:, None])
    return velocity, step, np.einsum("bp,bp->b", velocity, downhill)


GEO = [2]
