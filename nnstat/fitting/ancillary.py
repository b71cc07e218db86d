"""A family's ancillary parameters, by Newton's method on the likelihood with the weights profiled out.

Thresholds and the like are far from orthogonal to the weights, so alternating between the two would crawl. With H the
ancillary parameters' information and C their products with the weights, the step solves the Schur complement
H - C A^-1 C'.

A flexible fit leaves residuals that are too small, and maximum likelihood would chase them to a dispersion of zero. So
under a penalty the likelihood is the restricted one, which pays for the precision once for each effective parameter.
"""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families import Family
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.curvature import Factorisation
from nnstat.fitting.evaluation import Evaluation

_LONGEST_STEP = 2.0
_MOST_HALVINGS = 12


def minus_twice_loglike(evaluation: Evaluation) -> float:
    """Minus twice one network's log-likelihood. Unlike the deviance, it can be compared across ancillary parameters."""
    objective = evaluation.objective
    if not (objective.family.has_deviance or objective.pilot.is_single):  # its deviance is then just that
        return float(evaluation.deviance[0])

    def on_block(part: BlockEvaluation) -> float:
        outputs = part.outputs[0].astype(float)
        y = part.rows.y.astype(float)
        return np.sum(part.likelihood.loglike(outputs, y) @ part.rows.weights)

    return -2 * float(evaluation.total(on_block))


def is_free(family: Family, score: Floats) -> Floats:
    """Which ancillary parameters are not held against a bound."""
    low, high = family.ancillary_bounds
    return ~((family.ancillary <= low) & (score <= 0) | (family.ancillary >= high) & (score >= 0))


def improved(
    evaluation: Evaluation, penalty: Floats, factor: Factorisation, joint: bool = False
) -> tuple[Evaluation, float]:
    """One step of the ancillary parameters, with the weights following, and its gain in the log-likelihood ratio.

    If `joint`, the weights also take a Newton step of their own.
    """
    objective = evaluation.objective
    params = evaluation.params
    family = objective.family
    score, information, cross = evaluation.total(BlockEvaluation.ancillary_derivatives)
    if not (np.isfinite(information).all() and np.isfinite(cross).all()):
        return evaluation, 0.0
    size = evaluation.predictor.n_weights  # the likelihood is averaged over random effects, which pays for those
    is_restricted = family.is_continuous and penalty[:size].any()
    edf = float(np.clip(factor.data_shares()[:size], 0, 1).sum()) if is_restricted else 0.0
    if edf:
        score = score - edf / 2 * family.by_ancillary(lambda each: np.array(each.log_precision(each.ancillary)))
    follows = np.vstack([factor.solve(row[None]) for row in cross])
    if evaluation.predictor.signs is not None:
        follows *= evaluation.predictor.signs == 0
    downhill = evaluation.gradient[0] - penalty * params[0] if joint else 0 * penalty
    own = factor.solve(downhill[None])[0] if joint else downhill
    score = score - cross @ own
    free = is_free(family, score)
    values, vectors = np.linalg.eigh((information - cross @ follows.T)[np.ix_(free, free)])
    step = np.zeros(len(score))
    step[free] = vectors @ (score[free] @ vectors / np.maximum(np.abs(values), 1e-12 * objective.cells))
    step /= max(1, np.abs(step).max() / _LONGEST_STEP)
    loss = minus_twice_loglike(evaluation) + params[0] ** 2 @ penalty + edf * family.log_precision(family.ancillary)
    for halvings in range(_MOST_HALVINGS):
        ancillary = np.clip(family.ancillary + step / 2**halvings, *family.ancillary_bounds)
        moved = params + own / 2**halvings - (ancillary - family.ancillary) @ follows
        trial = Evaluation(replace(objective, family=family.with_ancillary(ancillary)), evaluation.predictor, moved)
        if (
            gain := loss - minus_twice_loglike(trial) - moved[0] ** 2 @ penalty - edf * family.log_precision(ancillary)
        ) > 0:
            return trial, gain
        if (step @ score + own @ downhill) / 2**halvings < 1e-13 * objective.cells:
            break
    return evaluation, 0.0
