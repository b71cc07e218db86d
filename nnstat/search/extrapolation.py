"""Keep a curve from going on more steeply beyond the data than at their edge.

The data say little about the units near a curve's ends, and less about its linear term, which is all that is left far
away. The fit's slopes are linear in the weights w that feed the outputs directly, so the limits are inequalities
C w <= 0. The weights are moved to the nearest point that meets them, in the metric of the penalised curvature A:

    step = -A^-1 C' l,    where l >= 0 minimises  l' C A^-1 C' l / 2 - l' C w.

That is the constrained minimum of the loss's quadratic expansion, and so changes the fit within the data least.
Where data are so precise that they contradict a limit, it moves the fit by a few standard errors and no further.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import LARGE_SAMPLE
from nnstat.data.base import joined
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.predictor.features import Curves
from nnstat.predictor.forward import Forward
from nnstat.search.numerics import TINY
from nnstat.search.parts import Sum

# Slopes are taken between these distances from an edge, in lengths of the input's range.
_INSIDE = (-0.1, -0.02, 0.0)
_BEYOND = (0.1, 0.2, 0.4, 1.0, 3.0, 100.0)
_AVERAGED_ROWS = 48
_MOST_ERRORS = 3
_SLACK = 0.03  # in standard errors. It keeps limits that conflict from asking for a vast step


def limited(total: Sum, evaluation: Evaluation, tied: Sequence[int]) -> Sum:
    """A fit whose priors are decays, with its curves limited. The `evaluation` is of it, or of its direct parts.

    The `tied` rows of x cannot move alone, so the slope along one would depend on how the others are coded.
    """
    curves = [part.component.features for part in total.parts if isinstance(part.component.features, Curves)]
    rows = sorted({int(row) for each in curves for row in each.rows[np.isinf(each.periods)]} - set(tied))
    if not rows:
        return total
    predictor = total.predictor
    pilot = evaluation.objective.pilot
    is_direct = np.ones(predictor.n_params, bool)
    *hidden, output = predictor.split(is_direct)
    for layer in hidden:
        layer[:] = False
    for component, own in zip(predictor.components, predictor.output_rows):
        output[own] = not component.hidden
    limits = np.vstack([_limits(total, pilot.x, row, output[:, 0]) for row in rows])
    if predictor.signs is not None:
        signs = predictor.signs[predictor.slices[-1]]
        limits = np.vstack([limits, -np.diag(signs)[signs != 0]])
    excess = limits @ total.params[predictor.slices[-1]]
    if excess.max() <= 0:
        return total
    penalty = total.priors[predictor.groups][is_direct]
    if evaluation.predictor.hidden:
        whole = evaluation.objective
        evaluation = _direct_parts(total, whole)
        penalty[: evaluation.predictor.n_weights] /= whole.weight_over(evaluation.objective.rows)
    params = total.params
    params[is_direct] += _step(limits[:, output.ravel()], excess, evaluation, penalty)
    if predictor.signs is not None:  # the slack
        params[predictor.signs * params < 0] = 0
    return Sum.of(predictor, params, total.priors)


def _limits(total: Sum, x: Floats, row: int, is_direct: Flags) -> Floats:
    """The rows of C, by the output layer's weights, for one input. Slopes are averaged over a few observations.

    The direct parts are nowhere steeper than at their edge. Far away, where networks have levelled off, the slope also
    lies between zero and that of the whole fit over the last stretch of the data.
    """
    distances = np.ptp(x[row]).astype(float) * np.array([*_INSIDE, *_BEYOND])
    points = np.array([x[row].min() - distances, x[row].max() + distances])
    sample = x[:, :_AVERAGED_ROWS].astype(float)
    moved = np.tile(sample, points.size)
    moved[row] = np.repeat(points, sample.shape[1])
    forward = Forward(total.predictor, total.params, moved)
    means = forward.sources[-1].reshape(-1, *points.shape, sample.shape[1]).mean(axis=-1)
    limits = []
    for slopes in np.moveaxis(np.diff(means) / np.diff(distances), 0, -1):
        stretch = slopes[0]
        edge, *beyond = slopes[1:] * is_direct
        for weights, output in zip(forward.layers[-1].T, np.eye(total.predictor.n_outputs)):
            sign = np.copysign(1, edge @ weights)
            far_sign = np.copysign(1, stretch @ weights)
            own = [
                *(each - sign * edge for each in beyond),
                *(-each - sign * edge for each in beyond),
                far_sign * (beyond[-1] - stretch),
                -far_sign * beyond[-1],
            ]
            limits.append(np.kron(own, output))
    return np.vstack(limits)


def _direct_parts(total: Sum, objective: Objective) -> Evaluation:
    """The parts without hidden layers, on plenty of rows whose offset holds the others."""
    rows = objective.rows.head(LARGE_SAMPLE)
    direct = total._replace(parts=[part for part in total.parts if not part.component.hidden])
    networks = [part for part in total.parts if part.component.hidden]
    others = Sum(replace(total.frame, random=()), 0 * total.bias, networks, np.zeros(0), np.zeros(0))
    shift = joined(rows, lambda block: Forward(others.predictor, others.params, block.x).outputs)
    rows = replace(rows, offset=shift if rows.offset is None else shift + rows.offset)
    return Evaluation(Objective(objective.family, rows), direct.predictor, direct.params[None])


def _step(limits: Floats, excess: Floats, evaluation: Evaluation, penalty: Floats) -> Floats:
    """The least step under which ``excess + limits @ step <= 0``."""
    factor = evaluation.factorise(penalty)
    whitened = factor.whiten(limits.T)
    lengths = np.linalg.norm(whitened, axis=0) + TINY
    sd = np.sqrt(evaluation.objective.dispersion(np.abs(evaluation.deviance[0]))) + TINY
    demands = np.minimum(excess / lengths / sd, _MOST_ERRORS)
    is_near = demands > -_MOST_ERRORS
    if not is_near.any():  # as when the loss has overflowed. An empty system would crash scipy's solver
        return np.zeros(len(penalty))
    system = np.vstack([(whitened / lengths)[:, is_near], _SLACK * np.eye(is_near.sum())])
    target = np.append(np.zeros(len(whitened)), demands[is_near] / _SLACK)
    multipliers = nnls(system, target)[0] * sd / lengths[is_near]
    return -factor.solve(np.pad(multipliers @ limits[is_near], (0, len(penalty) - limits.shape[1]))[None])[0]
