"""The linear model, and whether the data can support it without a penalty."""

from dataclasses import replace
from functools import partial

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.base import joined
from nnstat.data.rows import Rows
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import Solver
from nnstat.fitting.start import null_evaluation
from nnstat.predictor.layout import Predictor

_OBSERVATIONS_PER_WEIGHT = 5  # with fewer, least squares adds a quarter to the error of a prediction
_SEPARATION_STEP = 0.1
_NO_GAIN = 1e-11
_MOST_STEPS = 100
_MOST_HALVINGS = 30
_FARTHEST = 20  # outputs further out have too little information to move a step
_BOUNDARY_GAP = 1e-4  # of the median row's


def is_separated(objective: Objective, predictor: Predictor) -> bool:
    """Whether maximum likelihood sends some weights of the linear model to infinity.

    At a finite maximum Newton's step vanishes. Along a separating direction the deviance dies away exponentially, and
    every step moves the linear predictor by about 1.
    """
    rows = replace(objective.pilot, offset=None)
    if (logit := objective.family.as_logit(rows.y)) is None:  # other links hide separation, or mimic it
        return False
    family = logit[0]
    rows = replace(rows, y=logit[1])
    enough = max(SMALL_SAMPLE, 10 * predictor.n_params)
    samples = [rows[:enough], rows] if len(rows) > 2 * enough else [rows]  # the whole is separated only if a part is
    return all(_diverges(null_evaluation(Objective(family, sample), predictor)) for sample in samples)


def has_diverged(objective: Objective, predictor: Predictor, params: Floats, penalty: Floats) -> bool:
    """Whether a fit is on its way to infinity, by `is_separated`'s test. Only weights without a penalty can be."""
    free = predictor
    if penalty.any():
        pairs = zip(predictor.components, predictor.parts(penalty)[1])
        direct = tuple(each for each, layers in pairs if not (each.hidden or layers[-1].any()))
        free = Predictor(direct, predictor.n_outputs) if direct else Predictor.plain(0, (), predictor.n_outputs)
    outputs = _outputs(objective, predictor, params)
    held = replace(objective, rows=replace(objective.pilot, offset=np.clip(outputs, -_FARTHEST, _FARTHEST)))
    # A fit that has leapt so far out is stranded where the likelihood is flat, unless it is at rest there.
    steps = 1 if np.abs(outputs).max() > _FARTHEST else _MOST_STEPS
    return _diverges(Evaluation(held, free, np.zeros((1, free.n_params))), steps)


def is_at_boundary(objective: Objective, predictor: Predictor, params: Floats) -> bool:
    """Whether some row's mean has come to the end of the family's range, where its information is infinite."""
    family = objective.family
    if not family.boundaries:
        return False
    linear = family.linear(_outputs(objective, predictor, params))[:, objective.pilot.weights > 0]
    gaps = np.abs(linear[..., None] - np.array(family.boundaries))
    return bool((gaps.min(axis=1) < _BOUNDARY_GAP * np.median(gaps, axis=1)).any())


def _outputs(objective: Objective, predictor: Predictor, params: Floats) -> Floats:
    return joined(objective.pilot, lambda block: BlockEvaluation(predictor, objective.family, block, params).outputs)


def _diverges(evaluation: Evaluation, steps: int = _MOST_STEPS) -> bool:
    """Take Newton steps until they vanish, or until they gain nothing. Much later, rounding would stop them too."""
    information = evaluation.objective.information
    free = np.zeros(evaluation.params.size)
    for _ in range(steps):
        step = Solver().velocity(evaluation, free[None] + 1e-14 * information, evaluation.gradient)
        move = max(evaluation.objective.rows.map(partial(_longest_move, evaluation, step)))
        if move < _SEPARATION_STEP:
            return False
        if np.vdot(step, evaluation.gradient) < _NO_GAIN * information:
            break
        for halvings in range(_MOST_HALVINGS):
            trial = evaluation.moved(evaluation.params + step / 2**halvings)
            if trial.deviance[0] <= evaluation.deviance[0]:
                break
        evaluation = trial
    return True


def _longest_move(evaluation: Evaluation, step: Floats, rows: Rows) -> float:
    return np.abs(evaluation.evaluate(rows).forward.jvp(step)).max()


def needs_penalty(objective: Objective, predictor: Predictor) -> bool:
    """Whether there are too few observations, or too few outside the commonest class, for so many weights."""
    rows = objective.pilot
    observations = objective.family.effective_observations(rows.y, rows.weights, rows.nobs)
    return observations < _OBSERVATIONS_PER_WEIGHT * (predictor.n_weights - predictor.n_outputs)
