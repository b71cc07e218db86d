"""At a given size, challenge the grown network with fresh starts and by exchanging its units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import LEAST_NOISE
from nnstat.fitting.optimiser import COLD_DAMPING, Descent, minimise
from nnstat.fitting.start import maxr_start
from nnstat.predictor.layout import join
from nnstat.search.candidate import Candidate
from nnstat.search.networks import units
from nnstat.starts.basis import moments, unit_weights

_CHALLENGES = (0, 2, 1, 3, 0, 2, 1, 3)  # how many units each exchanges; 0 is a race of fresh starts
# At a breadth of 1.
_FRESH_STARTS = 12
_RIVALS = 4
_PATIENCE = 3
_FREE_CELLS = 8000  # the size of Jacobian with a breadth of 1. Smaller ones batch almost for free
# An estimated decay smooths the loss, and leaves less to gain.
_MOST_WORK = 3e8
_MOST_WORK_ESTIMATED = 2e7
_FRESH_HEATS = (12, 16, 20)
_ENTRY_HEATS = (4, 10)
_REMOVAL_HEATS = (2, 10, 20)
_FRESH_SLOPES = (0.25, 3.0)  # smooth functions want gentle starts, and bumps steep ones
# Gains in the log-likelihood ratio, for each observed value.
_TOLERANCE = 1e-5
_WIN = 5e-3
_TIE = 1e-3


def exchanged(candidate: Candidate, rng: np.random.Generator) -> Candidate:
    """The best network found. The effort falls as steps grow dearer, and ends when challengers stop winning."""
    evaluation = candidate.evaluation
    if evaluation.work > (_MOST_WORK_ESTIMATED if candidate.plan.penalty is None else _MOST_WORK):
        return candidate
    breadth = float(np.clip(np.sqrt(_FREE_CELLS * evaluation.params.size / evaluation.work), 0.5, 2))
    best = _race(candidate, evaluation, _FRESH_HEATS[:1], damping=candidate.damping)
    idle = 0
    for turn, count in enumerate(_CHALLENGES):
        if idle >= _PATIENCE * breadth or abs(best.loss[0]) < LEAST_NOISE * evaluation.objective.information:
            break
        candidate.plan.report(candidate.hidden)
        if count:
            rival = _swap(candidate, best.evaluation, turn % len(candidate.hidden), count, int(_RIVALS * breadth), rng)
        else:
            starts, held = _fresh_starts(candidate, int(_FRESH_STARTS * breadth), not turn, rng)
            rival = _race(candidate, starts, _FRESH_HEATS, held)
        gain = (best.loss[0] - rival.loss[0]) / evaluation.objective.dispersion(best.loss[0]) / candidate.cells
        idle = 0 if gain > _WIN else idle + 1
        best = rival if gain > 0 else best
        if abs(gain) < _TIE and not count:  # a fresh start that ends at the same loss is good evidence that it is least
            break
    return replace(candidate, evaluation=best.evaluation, damping=best.damping, factor=None)


def _race(
    candidate: Candidate,
    evaluation: Evaluation,
    heats: Sequence[int],
    held: Flags | None = None,
    damping: Floats | float = COLD_DAMPING,
) -> Descent:
    """Refine a batch in heats of so many steps. A third of the networks survive each, and one the last."""
    penalty = candidate.at(evaluation).penalty
    for turn, steps in enumerate(heats, start=1):
        descent = minimise(evaluation, penalty, steps, _TOLERANCE * candidate.cells, damping, held=held)
        descent = descent.best(1 if turn == len(heats) else -(-len(descent.loss) // 3))
        evaluation = descent.evaluation
        damping = descent.damping
        held = None
    return descent


def _swap(
    candidate: Candidate, evaluation: Evaluation, depth: int, count: int, rivals: int, rng: np.random.Generator
) -> Descent:
    """Enter some units, then remove as many, one at a time."""
    evaluation, held = units.enter(evaluation, candidate.penalty, depth, count, rivals, rng)
    descent = _race(candidate, evaluation, _ENTRY_HEATS, held)
    for left in reversed(range(count)):
        evaluation = units.remove_each(descent.evaluation, depth)
        evaluation = evaluation.moved(evaluation.params[np.argsort(evaluation.deviance)[: rivals + 1]])
        descent = _race(candidate, evaluation, _REMOVAL_HEATS[:1] if left else _REMOVAL_HEATS)
    return descent


def _fresh_starts(
    candidate: Candidate, count: int, with_maxr: bool, rng: np.random.Generator
) -> tuple[Evaluation, Flags]:
    """Networks of scattered units, one of them the paper's start if asked, and a mask of the hidden weights."""
    objective = candidate.evaluation.objective
    predictor = candidate.evaluation.predictor
    mean, covariance = moments(objective.pilot.x[1:], objective.pilot.weights)
    layers = []
    for width in predictor.hidden:
        total = count * width
        slopes = np.repeat(np.geomspace(*_FRESH_SLOPES, count), width) * np.exp(rng.uniform(-0.5, 0.5, total))
        shifts = rng.uniform(-1.7, 1.7, total)
        weights = unit_weights(rng.normal(size=(len(mean), total)), mean, covariance, slopes, shifts)
        layers.append(weights.reshape(-1, count, width).swapaxes(0, 1))
        # About the moments of tanh units.
        mean = np.zeros(width)
        covariance = 0.3 * np.eye(width)
    params = join([*layers, np.zeros((count, *predictor.shapes[-1]))])
    start = predictor.slices[-1].start
    params[:, start : start + predictor.n_outputs] = objective.null_outputs
    if with_maxr:
        params[count // 2] = maxr_start(objective, predictor, candidate.penalty[-1]).params[0]
    return candidate.evaluation.moved(params), np.arange(predictor.n_params) < start
