"""Grow a network from the linear model, a few units at a time, on more and more of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nnstat.arrays import Flags
from nnstat.fitting import units
from nnstat.fitting.optimiser import minimise
from nnstat.fitting.plan import Plan
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.record import Trial
from nnstat.fitting.rows import Rows
from nnstat.fitting.start import LINEAR_DAMPING, null_point, with_output_layer
from nnstat.fitting.state import State, first_state
from nnstat.network.families import Family
from nnstat.starts.basis import moments, unit_weights

G = dict(always=0,abs=5,rb=1,early=0,ms=1,tries=1,p3=6,p2=13,dm=5,eff=12,
    rounds=3,
    inner=3,
    first=3,
    k=2.0,
    margin=0.05,
    patience=2,
    deep=10,
    stride=0.5,
    rich=25,
    single=1e-4,
    deepH=9,
    maxH=64,
    second=0.5,
    cheap=2e6,
)
_FIRST_ROWS = 2000
_ROWS_FACTOR = 4
_MOST_WEIGHTS = 5000


class Stages:
    """Nested samples of the rows, each in both precisions."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.sizes = [len(rows)]
        while self.sizes[0] >= 2 * _FIRST_ROWS:
            self.sizes.insert(0, max(self.sizes[0] // _ROWS_FACTOR, _FIRST_ROWS))
        self._single: Rows | None = None

    def place(self, state: State, size: int | None = None) -> State:
        """Move a network to a sample, in single precision if its noise dwarfs the rounding and its size repays it."""
        problem = state.point.problem
        size = size or len(problem.rows)
        is_noisy = state.scale * problem.rows.nobs > G["single"] * problem.information
        single = state.plan.penalty is None and is_noisy and size * state.point.params.size > 20_000 and state.hidden
        if size == len(problem.rows) and bool(single) == (problem.rows.x.dtype == np.float32):
            return state
        rows = self.rows[:size]
        if single:
            if self._single is None or len(self._single) != size:
                self._single = rows.astype(np.float32)
            rows = self._single
        return replace(state.on(Problem(problem.family, rows)), share=rows.nobs / self.rows.nobs)


def linear_state(plan: Plan, family: Family, rows: Rows, share: float = 1.0) -> State:
    """The linear model, under the plan's penalty."""
    state = replace(first_state(plan, null_point(Problem(family, rows), plan.architecture), share), damping=1e-8)
    return settled(state, rounds=4)


def settled(state: State, held: Flags | None = None, rounds: int | None = None) -> State:
    """Alternate a few steps of the optimiser with new estimates of the decay."""
    state.plan.report(state.hidden)
    if state.plan.penalty is not None:
        state = state.descended(G["first"] + G["rounds"] * G["inner"], held).reassessed()
    else:
        for turn in range(rounds or G["rounds"]):
            state = state.descended(G["inner"] + G["first"] * (held is not None and not turn), None if turn else held)
            state = state.reassessed()
    if state.point.problem.rows.clusters is None:
        return state
    return replace(state, inflation=state.design_effect)


def deepened(state: State, width: int, rng: np.random.Generator) -> State:
    """Put a new hidden layer under the outputs, of at most `width` units that pass on what the network has learnt."""
    point = state.point
    architecture, rows = point.architecture, point.problem.rows[:4000].astype(np.float64)
    layers = architecture.split(point.params[0])
    count = architecture.hidden[-1] if architecture.hidden else architecture.n_inputs
    sources = point.patch(rows).forward.sources[-1]
    sources = rows.x[1:] if not architecture.hidden else sources[0, 1 : 1 + count]
    if architecture.hidden and architecture.origin is not None:
        sources = sources - 1
    mean, covariance = moments(sources, rows.weights)
    learnt = layers[-1][1 : 1 + count]
    strengths, mixtures = np.linalg.eigh(learnt.T @ covariance @ learnt)
    rank = min(len(strengths), count, width)
    width = min(width, max(rank, 2)) if architecture.hidden else rank
    directions = (learnt @ mixtures[:, ::-1])[:, np.arange(width) % rank]
    directions *= np.where(directions.sum(axis=0) < 0, -1, 1)
    directions += 1e-3 * np.abs(directions).max(initial=1e-6) * rng.normal(size=directions.shape)
    shifts = np.linspace(-1, 1, width) if width > rank else np.zeros(width)
    new = unit_weights(directions, mean, covariance, np.full(width, 0.5), shifts)
    deeper = architecture.resized((*architecture.hidden, width))
    ridge = state.scale if state.plan.penalty is None else state.plan.penalty * state.share
    params = with_output_layer(Problem(point.problem.family, rows), deeper, [*layers[:-1], new], ridge + 1e-9)
    return state.at(Point(point.problem, deeper, params[None]))


def widened(state: State, depth: int, count: int, rng: np.random.Generator, relax: bool = False) -> State:
    """Enter units into a hidden layer, and settle."""
    point = state.point
    rivals = 3 if len(point.problem.rows) * point.architecture.n_outputs * point.params.size**2 < G["cheap"] and state.plan.penalty is not None else 1
    if relax or G["always"]:
        precisions = state.precisions.copy()
        precisions[3] = 0
        precisions[1] = min(precisions[1], G["rb"])
        precisions[4:] = np.minimum(precisions[4:], G["abs"] * (1 if relax else G["always"]))
        state = replace(state, precisions=precisions)
    larger, held = units.enter(point, state.penalty, depth, count, rivals, rng)
    return settled(state.at(larger), held)


def stride(width: int) -> int:
    """How many units to enter at once."""
    return max(min(width, 2), int(width * G["stride"]))


def grow_to(stages: Stages, plan: Plan, family: Family, rng: np.random.Generator) -> State:
    """A network of the plan's size, on the smallest sample that can carry it."""
    first = stages.rows[: stages.sizes[0]]
    state = linear_state(plan, family, first, first.nobs / stages.rows.nobs)
    for depth, width in enumerate(plan.architecture.hidden):
        state = settled(stages.place(deepened(state, width, rng)))
        while (missing := width - state.hidden[depth]) > 0:
            size = next((size for size in stages.sizes if size >= G["rich"] * state.edf), stages.sizes[-1])
            state = stages.place(state, max(size, len(state.point.problem.rows)))
            state = widened(state, depth, min(missing, stride(state.hidden[depth])), rng, sum(state.hidden) <= 4)
    return state


def criterion(state: State) -> float:
    """An estimate of the misfit on new data: AIC, corrected for small samples and for the noise absorbed."""
    edf, cells = state.edf, state.cells
    if state.point.problem.family.has_scale:
        return state.misfit + G["k"] * edf * state.design_effect * cells / max(cells - edf - 1, 1e-3)
    return state.misfit + G["k"] * edf * state.design_effect * state.scale


def beats_linear(state: State, linear: State) -> bool:
    """Whether a network is better than the linear model by BIC, which noise seldom passes."""
    effect = state.design_effect
    cost = max(state.edf - linear.edf, 2) * effect * np.log(max(state.point.problem.rows.nobs / effect, 20))
    if state.point.problem.family.has_scale:
        return linear.misfit - state.misfit > cost * state.cells / max(state.cells - state.edf - 1, 1e-3)
    return linear.misfit - state.misfit > cost * state.scale


@dataclass(frozen=True)
class Path:
    """The chosen network (None for the linear model), the next sizes, and every size tried."""

    chosen: State | None
    rivals: list[State]
    trials: list[Trial]


def choose_size(stages: Stages, plan: Plan, family: Family, rng: np.random.Generator) -> Path:
    """Grow while it pays, moving to more rows when it stops paying or the network outgrows its sample."""
    trials: list[Trial] = []
    best, is_curved, may_deepen = None, False, G["tries"]

    def record(state: State) -> float:
        value, rows = criterion(state), len(state.point.problem.rows)
        trials.append(Trial(state.hidden, rows, state.edf, float(state.point.deviance[0]), value))
        return value

    for size in stages.sizes:
        is_last = size == stages.sizes[-1]
        if not is_curved:
            linear = linear_state(plan, family, stages.rows[:size], stages.rows[:size].nobs / stages.rows.nobs)
            record(linear)
        if best is None:
            start = deepened(linear, G["maxH"], rng)
            if plan.penalty is None:
                start = replace(start, precisions=first_state(plan, start.point).precisions)
            best = settled(stages.place(start))
        else:
            best = settled(stages.place(best, size), rounds=2)
        least, tried, failures, state, gain = record(best), [best], 0, best, np.inf
        is_curved = is_curved or beats_linear(best, linear)
        while is_last or size >= G["rich"] * best.edf:
            count = sum(state.hidden)
            patience = 3 if count <= G["p3"] else 2 if count <= G["p2"] else 1
            depth = int(len(state.hidden) > 1 and state.hidden[1] < G["second"] * state.hidden[0])
            step = stride(state.hidden[depth])
            if failures >= patience or not _has_room(state, depth):
                break
            if count > G["p2"] and gain < _margin(state, count + step) * (count + step) / count:
                break
            base = stages.place(state)
            state = widened(base, depth, step, rng, failures > 0 or not is_curved or count <= G['early'])
            value = record(state)
            if may_deepen and len(base.hidden) == 1 and count >= G["deepH"] and base.cells >= G["deep"] * base.edf and is_curved and not failures:
                may_deepen -= 1
                deep = deepened(base, G["maxH"], rng)
                deep = settled(deep, rounds=1)
                deep = widened(deep, 1, max(1, step - deep.hidden[1]), rng)
                if (deep_value := record(deep)) < value - G["dm"] * _margin(deep, sum(deep.hidden)):
                    state, value = deep, deep_value
            tried.append(state)
            is_curved = is_curved or beats_linear(state, linear)
            gain = least - value
            failures += 1
            if gain > _margin(state, sum(state.hidden)):
                failures = 0
            if gain > _margin(state, 0):
                best, least = state, value
    assert best is not None
    if not is_curved:
        return Path(None, tried[:3], trials)
    return Path(best, tried[tried.index(best) + 1 :][:3], trials)


def _margin(state: State, count: int) -> float:
    unit = 1 if state.point.problem.family.has_scale else state.scale
    return unit * max(1, G["margin"] * state.edf * (1 + (count / G["eff"]) ** 2))


def _has_room(state: State, depth: int) -> bool:
    point = state.point
    larger = point.architecture.widened(depth, stride(state.hidden[depth]))
    most = min(_MOST_WEIGHTS, state.cells / 2 if state.plan.penalty == 0 else np.inf)
    unexplained = state.scale * point.problem.rows.nobs / point.problem.information
    is_perfect = point.problem.family.has_scale and unexplained < 1e-4 * (sum(state.hidden) / 16) ** 4
    return larger.n_params <= most and max(larger.hidden) <= G["maxH"] and not is_perfect
