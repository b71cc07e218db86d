"""At a given size, challenge the grown network with fresh starts and by exchanging its units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnstat.arrays import Flags
from nnstat.fitting import units
from nnstat.fitting.optimiser import Descent, minimise
from nnstat.fitting.point import Point
from nnstat.fitting.start import maxr_start
from nnstat.fitting.state import LEAST_NOISE, State
from nnstat.network.architecture import join
from nnstat.starts.basis import moments, unit_weights

E = dict(
    fresh=12,
    heats=(8, 12, 20),
    moves=(0, 2, 1, 3, 0, 2, 1, 3),
    B=4,
    s1=(3, 6),
    s2=2,
    s3=(6, 12),
    slopes=(0.3, 1.5),
    maxr=1,
    damp=1e-2,
    tol=1e-5,
    patience=3,
    tie=2,
    first=20,
)


def exchanged(state: State, rng: np.random.Generator) -> State:
    """The best network found. The effort falls as steps grow dearer, and ends when challengers stop winning."""
    work = state.point.work
    if work > (3e8 if state.plan.penalty is not None else 2e7):
        return state
    breadth = 1.0 if work < 2e7 else 0.25
    best, idle = _race(state, state.point, (E["first"],), damping=state.damping), 0
    for turn, count in enumerate(E["moves"]):
        if idle >= E["patience"] * breadth or best.loss[0] < LEAST_NOISE * state.point.problem.information:
            break
        state.plan.report(state.hidden)
        if count:
            rival = _swap(state, best.point, turn % len(state.hidden), count, int(E["B"] * breadth), rng)
        else:
            point, held = _fresh_starts(state, int(E["fresh"] * breadth), not turn and E["maxr"], rng)
            rival = _race(state, point, E["heats"], held)
        gain = 1 - rival.loss[0] / best.loss[0]
        idle = 0 if gain > 0.005 else idle + (E["tie"] if abs(gain) < 1e-3 and not count else 1)
        best = rival if gain > 0 else best
    return replace(state, point=best.point, damping=best.damping, factor=None)


def _race(state: State, point: Point, heats: Sequence[int], held: Flags | None = None, damping=None) -> Descent:
    """Refine a batch in heats of so many steps. A third of the networks survive each, and one the last."""
    penalty, damping = state.at(point).penalty, E["damp"] if damping is None else damping
    for turn, steps in enumerate(heats, start=1):
        descent = minimise(point, penalty, steps, E["tol"], damping, held=held)
        descent = descent.best(1 if turn == len(heats) else -(-len(descent.loss) // 3))
        point, damping, held = descent.point, descent.damping, None
    return descent


def _swap(state: State, point: Point, depth: int, count: int, rivals: int, rng: np.random.Generator) -> Descent:
    """Enter some units, then remove as many, one at a time."""
    point, held = units.enter(point, state.penalty, depth, count, rivals, rng)
    descent = _race(state, point, E["s1"], held)
    for left in reversed(range(count)):
        point = units.remove_each(descent.point, depth)
        point = point.moved(point.params[np.argsort(point.deviance)[: rivals + 1]])
        descent = _race(state, point, (E["s2"],) if left else (E["s2"], *E["s3"]))
    return descent


def _fresh_starts(state: State, count: int, with_maxr: bool, rng: np.random.Generator) -> tuple[Point, Flags]:
    """Networks of scattered units, the first of them the paper's start if asked, and the mask of their hidden weights."""
    problem, architecture = state.point.problem, state.point.architecture
    mean, covariance = moments(problem.rows.x[1:], problem.rows.weights)
    layers = []
    for width in architecture.hidden:
        total = count * width
        slopes, shifts = np.exp(rng.uniform(*np.log(E["slopes"]), total)), rng.uniform(-1.7, 1.7, total)
        weights = unit_weights(rng.normal(size=(len(mean), total)), mean, covariance, slopes, shifts)
        layers.append(weights.reshape(-1, count, width).swapaxes(0, 1))
        mean, covariance = np.zeros(width), 0.3 * np.eye(width)  # about the moments of tanh units
    params = join([*layers, np.zeros((count, *architecture.shapes[-1]))])
    start = architecture.slices[-1].start
    params[:, start : start + architecture.n_outputs] = problem.null_outputs
    if with_maxr:
        params[0] = maxr_start(problem, architecture, state.penalty[-1]).params
    return state.point.moved(params), np.arange(architecture.n_params) < start
