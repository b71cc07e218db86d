"""The whole fit: a start, a size and a penalty, then the final refinement."""

from dataclasses import replace

import numpy as np

from nnstat.fitting.linear import is_separated, needs_penalty
from nnstat.fitting.optimiser import COLD_DAMPING, LINEAR_DAMPING, minimise
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.record import Fit, Network, Trial
from nnstat.fitting.start import maxr_start, null_point
from nnstat.network.architecture import canonical
from nnstat.network.families import Family
from nnstat.search.exchange import exchanged
from nnstat.search.growth import ROUNDS, grow_to
from nnstat.search.neutral import Turn, neutral_responses
from nnstat.search.plan import Plan
from nnstat.search.sizes import SizeSearch
from nnstat.search.stages import Stages
from nnstat.search.state import State
from nnstat.standard.rows import Rows

_STEPS = 2000
# The least fall in the log-likelihood ratio that counts as progress, for each parameter. Estimating a parameter is
# itself worth 1, so what is left undone is a small part of the standard errors.
_FIXED_TOLERANCE = 1e-5
_UNPENALISED_TOLERANCE = 2e-4  # a network's least loss may lie at infinite weights, and never be reached
_ESTIMATED_TOLERANCE = 2e-3  # under an estimated decay, which is itself only roughly known
_CHEAP_CELLS, _MOST_HASTE = 1e6, 10  # with a larger Jacobian steps are dear, and must gain more
_LEAST_NOISE = 1e-3  # without noise progress never ends, so it is measured against at least this share of the variance
_COLD_ROUNDS = 10


def fit_network(family: Family, rows: Rows, plan: Plan) -> Fit:
    """Fit standardised rows, which come in their canonical order."""
    turn = None
    if isinstance(plan.start, str):
        family, rows, turn = neutral_responses(family, rows, plan.architecture.origin is None)
    problem = Problem(family, rows)
    separated = is_separated(problem, plan.architecture)
    if isinstance(plan.start, str):
        state, rivals, trials = _search(problem, plan)
    else:
        given = State.first(plan, Point(problem, plan.architecture, plan.start[None]))
        state, rivals, trials = replace(given, damping=COLD_DAMPING), [], []
    state, converged, steps = _refined(state or _linear_start(plan, problem, separated))
    return Fit(
        networks=tuple(_network(each, turn) for each in [state, *rivals]),
        decay=state.decay if state.plan.penalty is None else None,
        path=tuple(trials or [Trial(state.hidden, len(rows), state.edf, float(state.point.deviance[0]), np.nan)]),
        converged=converged and not (separated and not state.penalty.any()),
        steps=steps,
        separated=separated,
    )


def _search(problem: Problem, plan: Plan) -> tuple[State | None, list[State], list[Trial]]:
    """The network to refine (None for the linear model), the next sizes, and the sizes tried."""
    rng = np.random.default_rng(0)  # the rows and columns are in an order of their own, so draws depend on them alone
    stages, hidden = Stages(problem.rows), plan.architecture.hidden
    search = SizeSearch(stages, plan, rng)
    state, rivals = search.run(problem.family) if plan.choose_size and plan.architecture.n_inputs else (None, [])
    if plan.start == "maxr" and (state or hidden):
        state = _paper_start(plan, problem, state.hidden if state else hidden)
    elif hidden:
        state = exchanged(grow_to(stages, plan, problem.family, rng), rng)
        for size in stages.after(state):
            state = stages.place(state, size).settled(ROUNDS - 1)
    if state and plan.penalty is not None:  # the minimum that was asked for is that of the unrounded rows
        state = state.on(replace(problem, family=state.point.problem.family))
    return state, rivals, search.trials


def _linear_start(plan: Plan, problem: Problem, separated: bool) -> State:
    """Left to choose, the linear model is the plain one that users know, unless the data cannot support it."""
    if plan.penalty is None and not separated and not needs_penalty(problem, plan.architecture):
        plan = replace(plan, penalty=0.0)
    return replace(State.first(plan, null_point(problem, plan.architecture)), damping=LINEAR_DAMPING)


def _paper_start(plan: Plan, problem: Problem, hidden: tuple[int, ...]) -> State:
    state = State.first(plan, null_point(problem, plan.architecture))
    ridge = state.scale if plan.penalty is None else plan.penalty
    return replace(state, point=maxr_start(problem, plan.architecture.resized(hidden), ridge), damping=COLD_DAMPING)


def _refined(state: State) -> tuple[State, bool, int]:
    """Minimise the loss to convergence, with the estimates that shape it. Also returns the number of steps."""
    plan = state.plan
    most = _STEPS if plan.maxiter is None else plan.maxiter
    if not most:
        return state, False, 0
    if plan.penalty is None:
        state = state.settled(ROUNDS - 1 if np.isfinite(state.edf) else _COLD_ROUNDS)
    is_exact = plan.penalty is not None or not state.hidden
    tolerance, steps = _tolerance(state), 0
    while True:
        descent = minimise(
            state.point, state.penalty, most - steps, tolerance, state.damping, polish=is_exact, report=plan.report
        )
        state, steps = replace(state, point=descent.point, damping=descent.damping), steps + descent.steps
        if plan.penalty is None or steps >= most:
            break
        # Response weights and alpha depend on the residuals, so they alternate with the weights until both rest.
        reweighted = state.reweighted()
        if _is_same(reweighted.point.problem.family, state.point.problem.family):
            break
        state = reweighted
    return state, bool(descent.converged[0]), steps


def _tolerance(state: State) -> float:
    """The share of the loss below which a step's gain is not progress."""
    point, penalty = state.point, state.plan.penalty
    if not state.hidden:
        return _FIXED_TOLERANCE / state.cells
    haste = np.clip(state.n_rows * point.params.size / _CHEAP_CELLS, 1, _MOST_HASTE)
    if penalty is None:
        tolerance = haste * _ESTIMATED_TOLERANCE * state.edf / state.cells
    else:
        tolerance = (
            haste**2 * (_FIXED_TOLERANCE if penalty else _UNPENALISED_TOLERANCE) * point.params.size / state.cells
        )
    if not point.problem.family.has_scale:
        return tolerance
    return min(tolerance * max(1, _LEAST_NOISE * point.problem.information / (point.deviance[0] + 1e-300)), 1e-3)


def _is_same(new: Family, old: Family) -> bool:
    alphas = [getattr(family.base, "alpha", 1.0) for family in (new, old)]
    return new is old or np.allclose([*new.precision, alphas[0]], [*old.precision, alphas[1]], rtol=1e-5, atol=1e-6)


def _network(state: State, turn: Turn | None) -> Network:
    architecture, family = state.point.architecture, state.point.problem.family
    network = Network(architecture, state.plan.scaling, family, state.point.params[0], state.penalty, state.inflation)
    network = turn.back(network) if turn else network
    return replace(network, params=canonical(architecture, network.params))
