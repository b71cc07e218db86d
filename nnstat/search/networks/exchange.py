"""At a given size, challenge the grown network with fresh starts and by exchanging its units, as MAXR does."""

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
from nnstat.search.networks.growth import scattered_layers

_CHALLENGES = (0, 2, 1, 3, 0, 2, 1, 3)  # how many units each exchanges; 0 is a race of fresh starts
_RIVALS = 4  # in an exchange, at a breadth of 1. There are three times as many fresh starts
_PATIENCE = 3
_MOST_WORK = 3e8
_MOST_WORK_ESTIMATED = 2e7  # an estimated decay smooths the loss, and leaves less to gain
_FREE_CELLS = 8000  # the size of Jacobian with a breadth of 1. Smaller ones batch almost for free
_HEATS = (4, 12, 24)  # steps
_FRESH_SLOPES = (0.25, 3.0)  # smooth functions want gentle starts, and bumps steep ones
# Gains in the log-likelihood ratio, for each observed value.
_TOLERANCE = 1e-5
_WIN = 5e-3


def exchanged(candidate: Candidate, rng: np.random.Generator) -> Candidate:
    """The best network found. The effort falls as steps grow dearer, and ends when challengers stop winning."""
    evaluation = candidate.evaluation
    if evaluation.work > (_MOST_WORK_ESTIMATED if candidate.plan.penalty is None else _MOST_WORK):
        return candidate
    breadth = float(np.clip(np.sqrt(_FREE_CELLS * evaluation.params.size / evaluation.work), 0.5, 2))
    rivals = int(_RIVALS * breadth)
    best = _race(candidate, evaluation, _HEATS[1:2], damping=candidate.damping)
    idle = 0
    for turn, count in enumerate(_CHALLENGES):
        if idle >= _PATIENCE * breadth or abs(best.loss[0]) < LEAST_NOISE * evaluation.objective.information:
            break
        candidate.plan.report(candidate.hidden)
        if count:
            rival = _swap(candidate, best.evaluation, turn % len(candidate.hidden), count, rivals, rng)
        else:
            starts, held = _fresh_starts(candidate, 3 * rivals, not turn, rng)
            rival = _race(candidate, starts, (_HEATS[1], *_HEATS[1:]), held)
        gain = (best.loss[0] - rival.loss[0]) / evaluation.objective.dispersion(best.loss[0]) / candidate.cells
        idle = 0 if gain > _WIN else idle + 1
        best = rival if gain > 0 else best
    return replace(candidate, evaluation=best.evaluation, damping=best.damping, factor=None)


def _race(
    candidate: Candidate,
    evaluation: Evaluation,
    heats: Sequence[int],
    held: Flags | None = None,
    damping: Floats | float = COLD_DAMPING,
) -> Descent:
    """Successive halving: a third of a batch survives each heat of so many steps, and one network the last."""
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
    descent = _race(candidate, evaluation, _HEATS[:2], held)
    for left in reversed(range(count)):
        evaluation = units.remove_each(descent.evaluation, depth)
        evaluation = evaluation.moved(evaluation.params[np.argsort(evaluation.deviance)[: rivals + 1]])
        descent = _race(candidate, evaluation, _HEATS[:1] if left else _HEATS)
    return descent


def _fresh_starts(
    candidate: Candidate, count: int, with_maxr: bool, rng: np.random.Generator
) -> tuple[Evaluation, Flags]:
    """Networks of scattered units, one of them the paper's start if asked, and a mask of the hidden weights."""
    objective = candidate.evaluation.objective
    predictor = candidate.evaluation.predictor
    output = np.zeros(predictor.shapes[-1])
    output[0] = objective.null_outputs
    slopes = np.geomspace(*_FRESH_SLOPES, count)
    params = np.array([join([*scattered_layers(objective, predictor.hidden, each, rng), output]) for each in slopes])
    if with_maxr:
        params[count // 2] = maxr_start(objective, predictor, candidate.penalty[-1]).params[0]
    return candidate.evaluation.moved(params), np.arange(predictor.n_params) < predictor.slices[-1].start
