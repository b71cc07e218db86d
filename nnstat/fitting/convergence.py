"""Minimise the loss under a fixed penalty, with the ancillary parameters and the balance of several responses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.fitting import ancillary, noise
from nnstat.fitting.curvature import Curvature, Factorisation
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.intercepts import Arrow
from nnstat.fitting.optimiser import Descent, minimise
from nnstat.fitting.variational import with_variances

_JOINT_STEPS = 25


def factorised(evaluation: Evaluation, penalty: Floats) -> Factorisation:
    """One network's J'WJ plus its penalty, and just enough more to keep that invertible."""
    return evaluation.curvature.factorise(penalty[None] + 1e-13 * evaluation.objective.information)


def rebalanced(evaluation: Evaluation) -> Evaluation:
    """The same network, with each response weighted by the inverse of its residual variance."""
    family = noise.balanced(evaluation.objective.family, evaluation.deviances[0])
    return Evaluation(replace(evaluation.objective, family=family), evaluation.predictor, evaluation.params)


def with_updated_variances(evaluation: Evaluation, penalty: Floats, scale: float, curvature: Curvature) -> Evaluation:
    """The same network, with the errors of any random intercepts as a recent curvature and their decay give them."""
    predictor = evaluation.predictor
    objective = evaluation.objective
    if not isinstance(curvature, Arrow) or objective.family.is_quadratic:  # for least squares the average is a constant
        return evaluation
    variances = scale / (curvature.own.diagonal() + penalty[predictor.n_weights :])
    return Evaluation(objective, with_variances(predictor, variances), evaluation.params)


def converge(
    evaluation: Evaluation,
    penalty: Floats,
    steps: int,
    tolerance: float,
    damping: Floats | float,
    *,
    balance: bool = False,
    polish: bool = True,
    report: Callable[[tuple[int, ...]], None] | None = None,
) -> Descent:
    """`minimise` one network, in turn with whatever else depends on the residuals, until all are at rest."""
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
            evaluation, gain = ancillary.improved(evaluation, penalty, factorised(evaluation, penalty), joint=True)
            taken += 1
        is_last = 0 < gain <= tolerance
    while True:
        descent = minimise(evaluation, penalty, steps - taken, tolerance, damping, polish=polish, report=report)
        evaluation = descent.evaluation
        damping = descent.damping
        taken = taken + descent.steps
        family = evaluation.objective.family
        if taken >= steps or is_last:
            break
        if len(family.ancillary):
            evaluation, gain = ancillary.improved(evaluation, penalty, factorised(evaluation, penalty))
            is_last = gain <= tolerance
        elif balance:
            evaluation = rebalanced(evaluation)
            if np.allclose(evaluation.objective.family.precision, family.precision, rtol=1e-5, atol=1e-6):
                break
        else:
            break
    return replace(descent, steps=taken)
