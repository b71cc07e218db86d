"""Empirical-Bayes smoothing parameters for a predictor that is linear in its weights: a penalised GLM.

The evidence is maximised on the quadratic expansion of the deviance, as in Gu's (1992) performance iteration. With g
the score and H = J'WJ at the weights w, the penalised minimum for any decays L is ``w + (H + L)^-1 (g - L w)``. So the
decays can be updated many times for each pass over the rows.
"""

from dataclasses import replace

import numpy as np

from nnstat.fitting.optimiser import START_DAMPING
from nnstat.search import decay
from nnstat.search.candidate import ROUND_STEPS, Candidate

_MOST_RETRIES = 8
_MOST_ROUNDS = 50
_EDF_TOLERANCE = 0.01


def fit_smoothing(candidate: Candidate) -> Candidate:
    """The decays at the maximum of the evidence, and the weights at the penalised minimum."""
    for _ in range(_MOST_ROUNDS):
        before = candidate.edf
        candidate = update_smoothing(candidate.optimise(_MOST_ROUNDS), _MOST_ROUNDS)
        if abs(candidate.edf - before) < _EDF_TOLERANCE * np.sqrt(candidate.edf):
            break
    return candidate.optimise(ROUND_STEPS)


def update_smoothing(candidate: Candidate, updates: int = 3) -> Candidate:
    """Update the hyperparameters, and then the decays up to so many times more on the quadratic expansion."""
    candidate = candidate.update_hyperparameters()
    evaluation = candidate.evaluation
    params = evaluation.params[0]
    gradient = evaluation.gradient[0]
    last = None
    for _ in range(updates):
        factor = candidate.factorised()
        penalty = candidate.penalty
        downhill = gradient - penalty * params
        step = factor.solve(downhill[None])[0]
        weight_edf = np.clip(factor.data_shares(), 0, 1)
        group_edf = np.bincount(evaluation.predictor.groups, weight_edf)
        edf = float(weight_edf.sum())
        scale = candidate.scale
        if evaluation.objective.family.is_quadratic and isinstance(candidate.plan.dispersion, str):
            deviance = evaluation.deviance[0] - step @ (2 * gradient - downhill + penalty * step)
            scale = max(deviance / (candidate.cells - min(edf, evaluation.objective.most_edf)), candidate.least_scale)
        precisions = decay.updated(candidate.precisions_in_use, weight_edf, params + step, evaluation, False)
        candidate = replace(candidate, precisions=precisions, scale=scale, edf=edf, factor=factor)
        if last is not None and (np.abs(group_edf - last) < _EDF_TOLERANCE * np.sqrt(1 + group_edf)).all():
            break
        last = group_edf
    return candidate.short_of_interpolation()


def newton_step(start: Candidate) -> Candidate:
    """One step that lowers the loss. One that overshoots is tried again with more damping, and the same curvature."""
    candidate = start.optimise(1)
    for _ in range(_MOST_RETRIES):
        if candidate.evaluation is not start.evaluation or start.evaluation.objective.family.is_quadratic:
            break
        candidate = replace(candidate, damping=np.maximum(candidate.damping, START_DAMPING)).optimise(1)
    return candidate


def at_fixed_smoothing(candidate: Candidate) -> Candidate:
    """One Newton step, and the dispersion and edf that follow, under the same prior."""
    return replace(newton_step(candidate).update_hyperparameters(), precisions=candidate.precisions)
