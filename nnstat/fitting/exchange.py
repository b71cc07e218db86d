"""Exchange units at a given size."""

from dataclasses import replace

import numpy as np

from nnstat.fitting import units
from nnstat.fitting.optimiser import Descent, minimise
from nnstat.fitting.point import Point
from nnstat.fitting.start import maxr_start
from nnstat.fitting.state import State
from nnstat.network.architecture import join
from nnstat.starts.basis import moments, unit_weights

E = dict(fresh=12, heats=(12, 20, 40), swaps=(1, 2, 3), B=4, s1=10, s2=3, s3=(12, 24), soft=0.0, slopes=(0.3, 1.5), maxr=0, damp=1e-4, fd=1e-3, again=0, tol=1e-5)


def race(point, penalty, heats, held=None, damping=None):
    descent = None
    damping = damping or E["damp"]
    for turn, steps in enumerate(heats):
        descent = minimise(point, penalty, steps, E["tol"], damping, held=None if turn else held)
        descent = descent.best(1 if turn + 1 == len(heats) else -(-len(descent.loss) // 3))
        point, damping = descent.point, descent.damping
    return descent


def fresh(point, count, rng):
    architecture, rows = point.architecture, point.problem.rows
    mean, covariance = moments(rows.x[1:], rows.weights)
    layers, held = [], np.zeros(architecture.n_params, bool)
    for depth, width in enumerate(architecture.hidden):
        total = width * count
        if depth:
            mean, covariance = np.zeros(architecture.hidden[depth - 1]), 0.3 * np.eye(architecture.hidden[depth - 1])
        slopes = np.exp(rng.uniform(*np.log(E["slopes"]), total))
        new = unit_weights(rng.normal(size=(len(mean), total)), mean, covariance, slopes, rng.uniform(-1.7, 1.7, total))
        layers.append(new.reshape(-1, count, width).swapaxes(0, 1))
    held[: architecture.slices[-1].start] = True
    return point.moved(join([*layers, np.zeros((count, *architecture.shapes[-1]))])), held


def exchanged(state: State, rng: np.random.Generator) -> State:
    if state.plan.penalty is None:
        return state
    def pen(point, loss):
        return state.at(point).penalty + E["soft"] * loss / state.cells
    best = minimise(state.point, state.penalty, E["heats"][-1], E["tol"], state.damping)
    def challenge(d):
        nonlocal best
        if E["soft"]:
            d = minimise(d.point, state.penalty, 10, E["tol"], d.damping)
        won = d.loss[0] < best.loss[0] * 0.995
        if d.loss[0] < best.loss[0]:
            best = d
        return won
    if E["fresh"]:
        point, held = fresh(best.point, E["fresh"], rng)
        challenge(race(point, pen(point, best.loss[0]), E["heats"], held, E["fd"]))
    queue = list(E["swaps"])
    extra = E["again"]
    while queue:
        r = queue.pop(0)
        if -r >= best.point.architecture.hidden[0]:
            continue
        point, held = units.enter(best.point, state.penalty, 0, abs(r), E["B"], rng) if r > 0 else (best.point, None)
        if r > 0:
            point = race(point, pen(point, best.loss[0]), (E["s1"] // 2, E["s1"]), held).point
        for left in reversed(range(abs(r))):
            point = units.remove_each(point, 0)
            point = point.moved(point.params[np.argsort(point.deviance)[: E["B"] + 1]])
            d = race(point, pen(point, best.loss[0]), (E["s2"],) if left or r < 0 else (E["s2"], *E["s3"]))
            point = d.point
        if r < 0:
            point, held = units.enter(point, state.at(point).penalty, 0, -r, E["B"], rng)
            d = race(point, pen(point, best.loss[0]), (E["s1"], *E["s3"]), held)
        if challenge(d) and extra:
            extra -= 1
            queue.append(r)
    return replace(state, point=best.point, damping=best.damping)
