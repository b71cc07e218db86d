"""At a given size, challenge the grown network with fresh starts and by exchanging its units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnstat.arrays import Flags, Floats
from nnstat.fitting.optimiser import COLD_DAMPING, Descent, minimise
from nnstat.fitting.point import Point
from nnstat.fitting.start import maxr_start
from nnstat.network.architecture import join
from nnstat.search import units
from nnstat.search.state import LEAST_NOISE, State
from nnstat.starts.basis import moments, unit_weights

_CHALLENGES = (0, 2, 1, 3, 0, 2, 1, 3)  # how many units each exchanges; 0 is a race of fresh starts
_FRESH_STARTS, _RIVALS, _PATIENCE = 12, 4, 3  # at a breadth of 1
_FREE_CELLS = 8000  # the size of Jacobian with a breadth of 1. Smaller ones batch almost for free
_MOST_WORK, _MOST_WORK_ESTIMATED = 3e8, 2e7  # an estimated decay smooths the loss, and leaves less to gain
_FRESH_HEATS, _ENTRY_HEATS, _REMOVAL_HEATS = (12, 16, 20), (4, 10), (2, 10, 20)
_FRESH_SLOPES = (0.25, 3.0)  # smooth functions want gentle starts, and bumps steep ones
_TOLERANCE = 1e-5
_WIN, _TIE = 5e-3, 1e-3  # shares of the loss


def exchanged(state: State, rng: np.random.Generator) -> State:
    """The best network found. The effort falls as steps grow dearer, and ends when challengers stop winning."""
    point = state.point
    if point.work > (_MOST_WORK_ESTIMATED if state.plan.penalty is None else _MOST_WORK):
        return state
    breadth = float(np.clip(np.sqrt(_FREE_CELLS * point.params.size / point.work), 0.5, 2))
    best, idle = _race(state, point, _FRESH_HEATS[:1], damping=state.damping), 0
    for turn, count in enumerate(_CHALLENGES):
        if idle >= _PATIENCE * breadth or best.loss[0] < LEAST_NOISE * point.problem.information:
            break
        state.plan.report(state.hidden)
        if count:
            rival = _swap(state, best.point, turn % len(state.hidden), count, int(_RIVALS * breadth), rng)
        else:
            starts, held = _fresh_starts(state, int(_FRESH_STARTS * breadth), not turn, rng)
            rival = _race(state, starts, _FRESH_HEATS, held)
        gain = 1 - rival.loss[0] / best.loss[0]
        idle, best = 0 if gain > _WIN else idle + 1, rival if gain > 0 else best
        if abs(gain) < _TIE and not count:  # a fresh start that ends at the same loss is good evidence that it is least
            break
    return replace(state, point=best.point, damping=best.damping, factor=None)


def _race(
    state: State, point: Point, heats: Sequence[int], held: Flags | None = None, damping: Floats | float = COLD_DAMPING
) -> Descent:
    """Refine a batch in heats of so many steps. A third of the networks survive each, and one the last."""
    penalty = state.at(point).penalty
    for turn, steps in enumerate(heats, start=1):
        descent = minimise(point, penalty, steps, _TOLERANCE, damping, held=held)
        descent = descent.best(1 if turn == len(heats) else -(-len(descent.loss) // 3))
        point, damping, held = descent.point, descent.damping, None
    return descent


def _swap(state: State, point: Point, depth: int, count: int, rivals: int, rng: np.random.Generator) -> Descent:
    """Enter some units, then remove as many, one at a time."""
    point, held = units.enter(point, state.penalty, depth, count, rivals, rng)
    descent = _race(state, point, _ENTRY_HEATS, held)
    for left in reversed(range(count)):
        point = units.remove_each(descent.point, depth)
        point = point.moved(point.params[np.argsort(point.deviance)[: rivals + 1]])
        descent = _race(state, point, _REMOVAL_HEATS[:1] if left else _REMOVAL_HEATS)
    return descent


def _fresh_starts(state: State, count: int, with_maxr: bool, rng: np.random.Generator) -> tuple[Point, Flags]:
    """Networks of scattered units, one of them the paper's start if asked, and a mask of the hidden weights."""
    problem, architecture = state.point.problem, state.point.architecture
    mean, covariance = moments(problem.rows.x[1:], problem.rows.weights)
    layers = []
    for width in architecture.hidden:
        total = count * width
        slopes = np.repeat(np.geomspace(*_FRESH_SLOPES, count), width) * np.exp(rng.uniform(-0.5, 0.5, total))
        shifts = rng.uniform(-1.7, 1.7, total)
        weights = unit_weights(rng.normal(size=(len(mean), total)), mean, covariance, slopes, shifts)
        layers.append(weights.reshape(-1, count, width).swapaxes(0, 1))
        mean, covariance = np.zeros(width), 0.3 * np.eye(width)  # about the moments of tanh units
    params = join([*layers, np.zeros((count, *architecture.shapes[-1]))])
    start = architecture.slices[-1].start
    params[:, start : start + architecture.n_outputs] = problem.null_outputs
    if with_maxr:
        params[count // 2] = maxr_start(problem, architecture, state.penalty[-1]).params[0]
    return state.point.moved(params), np.arange(architecture.n_params) < start
