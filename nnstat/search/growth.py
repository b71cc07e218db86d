"""Grow a network from the linear model: a layer, or a few units, at a time."""

from dataclasses import replace

import numpy as np

from nnstat.fitting.optimiser import LINEAR_DAMPING
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.start import START_ROWS, null_point, with_output_layer
from nnstat.network.families import Family
from nnstat.search import decay, units
from nnstat.search.plan import Plan
from nnstat.search.stages import Stages
from nnstat.search.state import State
from nnstat.starts.basis import moments, unit_weights

ROUNDS = 3
_GENTLE_SLOPE = 0.5  # a tanh unit this gentle is nearly linear over the data
_RIVALS = 3
_RIVAL_WORK = 2e6  # operations in J'WJ below which Python's overhead makes a batch nearly free


def linear_state(plan: Plan, problem: Problem) -> State:
    """The linear model under the plan's penalty."""
    state = State.first(plan, null_point(problem, plan.architecture))
    return replace(state, damping=LINEAR_DAMPING).settled(ROUNDS + 1)


def stride(width: int) -> int:
    """How many units to enter at once: 1, 2, 4, 6, 9, 13, 19 and so on."""
    return max(min(width, 2), width // 2)


def deepened(state: State, most: int, rng: np.random.Generator) -> State:
    """Put a new hidden layer under the outputs, of a few gentle units that pass on what the network has learnt."""
    point, architecture = state.point, state.point.architecture
    sample = Problem(point.problem.family, point.problem.rows[:START_ROWS].astype("float64"))
    *hidden, output = architecture.split(point.params[0])
    sources = point.patch(sample.rows).forward.units[-1][0] if hidden else sample.rows.x[1:]
    mean, covariance = moments(sources, sample.rows.weights)
    learnt = output[1 : 1 + len(sources)]
    mixtures = np.linalg.eigh(learnt.T @ covariance @ learnt)[1][:, ::-1]
    rank = min(*learnt.shape, most)
    width = min(most, max(rank, 2)) if hidden else rank
    directions = (learnt @ mixtures)[:, np.arange(width) % rank]
    directions *= np.where(directions.sum(axis=0) < 0, -1, 1)
    directions += 1e-3 * np.abs(directions).max(initial=1e-6) * rng.normal(size=directions.shape)  # none may be zero
    shifts = np.linspace(-1, 1, width) if width > rank else np.zeros(width)
    new = unit_weights(directions, mean, covariance, np.full(width, _GENTLE_SLOPE), shifts)
    deeper = architecture.resized((*architecture.hidden, width))
    ridge = state.scale if state.plan.penalty is None else state.decay[decay.OUTPUT_WEIGHTS]
    state = state.at(Point(point.problem, deeper, with_output_layer(sample, deeper, [*hidden, new], ridge)[None]))
    # A linear model's priors say nothing about a network's.
    return state if hidden else replace(state, precisions=State.first(state.plan, state.point).precisions)


def widened(state: State, depth: int, count: int, rng: np.random.Generator, rounds: int = ROUNDS) -> State:
    """Enter units into a hidden layer, and settle. Under a fixed penalty, small networks try several ways."""
    has_rivals = state.plan.penalty is not None and state.point.work < _RIVAL_WORK
    point, new = units.enter(state.point, state.penalty, depth, count, _RIVALS if has_rivals else 1, rng)
    state = state.at(point)
    return replace(state, precisions=decay.admitting(state.precisions, state.groups, new, point)).settled(rounds, new)


def grow_to(stages: Stages, plan: Plan, family: Family, rng: np.random.Generator) -> State:
    """A network of the plan's size, on the smallest sample that can carry it."""
    state = linear_state(plan, stages.problem(family, stages.sizes[0]))
    for depth, width in enumerate(plan.architecture.hidden):
        state = stages.place(deepened(state, width, rng)).settled(ROUNDS)
        while (missing := width - state.hidden[depth]) > 0:
            state = stages.place(state, stages.after(state)[0] if stages.is_outgrown(state) else None)
            # Upper layers start from a working network, and so can take longer strides.
            step = max(stride(state.hidden[depth]), width // 2 if depth else 0)
            state = widened(state, depth, min(missing, step), rng)
    return state
