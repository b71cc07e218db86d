"""The whole fit: a start, a size and a penalty, then the final refinement."""

from dataclasses import replace

import numpy as np

from nnstat.arrays import Floats
from nnstat.fitting.linear import is_separated, needs_penalty
from nnstat.fitting.optimiser import COLD_DAMPING, LINEAR_DAMPING, minimise
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.record import Fit, Network, Trial
from nnstat.fitting.start import maxr_start, null_point
from nnstat.network.architecture import canonical
from nnstat.network.families import Family
from nnstat.search.decay import START_PRECISION
from nnstat.search.exchange import exchanged
from nnstat.search.growth import grow_to
from nnstat.search.neutral import Turn, neutral
from nnstat.search.plan import Plan
from nnstat.search.refinement import MOST_STEPS, carried, refined
from nnstat.search.sizes import SizeSearch
from nnstat.search.stages import Stages
from nnstat.search.state import State
from nnstat.standard.rows import Rows

_TREND_STEPS = 4
_ATTEMPTS, _CRAWL_STEPS, _RETRY_WORK = 3, 400, 2e6


def fit_network(family: Family, rows: Rows, plan: Plan) -> Fit:
    """Fit standardised rows, which come in their canonical order."""
    family, rows, turn = (
        neutral(family, rows, plan) if isinstance(plan.start, str) else (family, rows, Turn.none(family))
    )
    problem = Problem(family, rows)
    separated = is_separated(problem, plan.architecture)
    state, rivals, trials = _search(problem, plan) if isinstance(plan.start, str) else (_given(problem, plan), [], [])
    state = state or _linear_start(plan, problem, separated)
    state, converged, steps = refined(state, MOST_STEPS if plan.maxiter is None else plan.maxiter)
    return Fit(
        networks=(_network(state, turn), *(_rival(each, turn, bool(state.hidden)) for each in rivals)),
        decay=state.decay * turn.weight if state.plan.penalty is None else None,
        path=tuple(trials or [Trial(state.hidden, len(rows), state.edf, float(state.point.deviance[0]), np.nan)]),
        converged=converged and not (separated and not state.penalty.any()),
        steps=steps,
        separated=separated,
    )


def _given(problem: Problem, plan: Plan) -> State:
    point = Point(problem, plan.architecture, np.array([plan.start]))
    if not np.isfinite(point.deviance[0]):
        raise ValueError("start_params give a mean outside the family's range. Choose others, or leave them out.")
    return replace(State.first(plan, point), damping=COLD_DAMPING)


def _search(problem: Problem, plan: Plan) -> tuple[State | None, list[State], list[Trial]]:
    """The network to refine (None for the linear model), the next sizes, and the sizes tried."""
    if plan.architecture.origin is not None and not np.isfinite(null_point(problem, plan.architecture).deviance[0]):
        raise ValueError(
            "Without an intercept, no start was found that keeps the mean inside the family's range under this link. "
            "Keep the intercept, use the log link, or give start_params."
        )
    rng = np.random.default_rng(0)  # the rows and columns are in an order of their own, so draws depend on them alone
    stages, hidden = Stages(problem.rows), plan.architecture.hidden
    search = SizeSearch(stages, plan, rng)
    state, rivals = search.run(problem.family) if plan.choose_size and plan.architecture.n_inputs else (None, [])
    if plan.start == "maxr" and (state or hidden):
        state = _paper_start(plan, problem, state.hidden if state else hidden)
    elif hidden:
        state = _of_given_size(stages, plan, problem.family, rng)
    if state and plan.penalty is not None:  # the minimum that was asked for is that of the unrounded rows
        state = state.on(replace(problem, family=state.point.problem.family))
    return state, rivals, search.trials


def _of_given_size(stages: Stages, plan: Plan, family: Family, rng: np.random.Generator) -> State:
    """Grow and exchange, then carry the network to all the rows.

    A small unpenalised network that is still crawling after hundreds of steps is usually in a poor valley, and a new
    search is a better use of the time than more steps.
    """
    state = exchanged(grow_to(stages, plan, family, rng), rng)
    if plan.penalty == 0 and plan.maxiter is None and state.point.work < _RETRY_WORK:
        attempts = [refined(state, _CRAWL_STEPS)]
        while not attempts[-1][1] and len(attempts) < _ATTEMPTS:
            attempts.append(refined(exchanged(grow_to(stages, plan, family, rng), rng), _CRAWL_STEPS))
        state = min((attempt[0] for attempt in attempts), key=lambda each: each.point.deviance[0])
    for size in stages.after(state):
        state = carried(state, stages, size)
    return state


def _linear_start(plan: Plan, problem: Problem, separated: bool) -> State:
    """Left to choose, the linear model is the plain one that users know, unless the data cannot support it."""
    if plan.penalty is None and not separated and not needs_penalty(problem, plan.architecture):
        plan = replace(plan, penalty=0.0)
    return replace(State.first(plan, null_point(problem, plan.architecture)), damping=LINEAR_DAMPING)


def _paper_start(plan: Plan, problem: Problem, hidden: tuple[int, ...]) -> State:
    state = State.first(plan, null_point(problem, plan.architecture))
    ridge = state.scale if plan.penalty is None else plan.penalty
    return replace(state, point=maxr_start(problem, plan.architecture.resized(hidden), ridge), damping=COLD_DAMPING)


def _rival(state: State, turn: Turn, with_trend: bool) -> Network:
    """A larger network for the intervals to consult.

    Units flatten a straight trend in the tail of a skewed input, at every size alike. Skip weights let the rivals of a
    chosen network show that bias.
    """
    point, architecture = state.point, state.point.architecture
    if not with_trend or architecture.skip:
        return _network(state, turn)
    count = architecture.n_inputs * architecture.n_outputs
    penalty = np.append(state.penalty, np.full(count, START_PRECISION * state.scale * state.inflation))
    start = Point(point.problem, replace(architecture, skip=True), np.pad(point.params, [(0, 0), (0, count)]))
    return _network(
        state.at(minimise(start, penalty, _TREND_STEPS, 1 / state.cells, state.damping).point), turn, penalty
    )


def _network(state: State, turn: Turn, penalty: Floats | None = None) -> Network:
    point, penalty = state.point, state.penalty if penalty is None else penalty
    parts = point.architecture, state.plan.scaling, point.problem.family, point.params[0], penalty
    network = turn.back(Network(*parts, state.inflation))
    return replace(network, params=canonical(network.architecture, network.params))
