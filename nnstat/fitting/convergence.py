"""Minimise the loss under a fixed penalty, with the ancillary parameters and the balance of several responses."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.fitting import ancillary, noise
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.optimiser import Descent, minimise
from nnstat.fitting.variance_components import update_variances

_JOINT_STEPS = 25
_ROUGH_GAIN = 1.0
_SLOW = 0.9  # a round's gain as a share of the last one's
_MOST_ROUNDS = 100  # of the covariances beside a predictor without hidden units, where twenty are many
# The least and the greatest gain at which covariances are at rest. Its root is their step in standard errors.
_EXACT_GAINS = (1e-4, 1e-2)
_PROBED_GAINS = (1e-2, 1.0)


def rebalanced(evaluation: Evaluation) -> Evaluation:
    """The same network, with each response weighted by the inverse of its residual variance."""
    family = noise.balanced(evaluation.objective.family, evaluation.deviances[0])
    return Evaluation(replace(evaluation.objective, family=family), evaluation.predictor, evaluation.params)


def converge(
    evaluation: Evaluation,
    penalty: Floats,
    steps: int,
    tolerance: float,
    damping: Floats | float,
    *,
    balance: bool = False,
    polish: bool = True,
    dispersion: noise.Dispersion | None = None,
    spent: float = 0.0,
    report: Callable[[tuple[int, ...]], None] | None = None,
) -> Descent:
    """`minimise` one network, in turn with whatever else depends on the residuals, until all are at rest.

    Given a rule for the `dispersion`, the covariances of any random effects are estimated too, beside an offset that
    has `spent` effective parameters.
    """
    taken = 0
    is_last = False
    predictor = evaluation.predictor
    if (
        len(evaluation.objective.family.ancillary)
        and not (predictor.hidden or predictor.random)
        and predictor.signs is None
    ):
        gain = np.inf
        while taken < min(steps - 1, _JOINT_STEPS) and gain > tolerance:  # far quicker, where it needs no damping
            evaluation, gain = ancillary.improved(evaluation, penalty, evaluation.factorise(penalty), joint=True)
            taken += 1
        is_last = 0 < gain <= tolerance
    has_variances = bool(predictor.random) and dispersion is not None
    enough = tolerance
    if has_variances:
        enough = float(np.clip(tolerance, *_EXACT_GAINS if evaluation.arrow.own.is_factorised else _PROBED_GAINS))
    rough_gain = _ROUGH_GAIN
    last_gain = np.inf
    for rounds in count(1):
        # Until the covariances are at rest the weights need not be.
        is_rough = has_variances and not is_last
        limit = max(tolerance, rough_gain) if is_rough else tolerance
        descent = minimise(
            evaluation, penalty, steps - taken, limit, damping, polish=polish and not is_rough, report=report
        )
        has_failed = is_rough and descent.evaluation is evaluation
        evaluation = descent.evaluation
        damping = descent.damping * (4 if has_failed else 1)  # or the next round would try the same step
        taken += descent.steps
        family = evaluation.objective.family
        if taken >= steps or is_last or not (len(family.ancillary) or balance or has_variances):
            break
        if has_variances and not predictor.hidden and rounds > _MOST_ROUNDS:
            return replace(descent, steps=taken, converged=np.zeros(1, bool))
        is_last = True
        if len(family.ancillary):
            evaluation, gain = ancillary.improved(evaluation, penalty, evaluation.factorise(penalty))
            is_last = gain <= enough
        elif balance:
            evaluation = rebalanced(evaluation)
            is_last = np.allclose(evaluation.objective.family.precision, family.precision, rtol=1e-5, atol=1e-6)
            if is_last and not has_variances:
                break
        if has_variances and dispersion is not None:
            evaluation, gain = update_variances(evaluation, penalty, dispersion, spent)
            is_last &= gain <= enough
            if gain > _SLOW * last_gain:  # it is the weights' roughness that keeps the covariances moving
                rough_gain = min(rough_gain, gain) / 10
            last_gain = gain
    return replace(descent, steps=taken)
