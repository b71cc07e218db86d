"""The whole fit: a start, a size and a penalty, then the final refinement."""

from dataclasses import replace

import numpy as np

from nnstat.fitting.exchange import exchanged
from nnstat.fitting.growth import Stages, choose_size, criterion, grow_to, linear_state, settled
from nnstat.fitting.linear import is_separated, needs_penalty
from nnstat.fitting.optimiser import minimise
from nnstat.fitting.plan import Plan
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.record import Fit, Network, Trial
from nnstat.fitting.rows import Rows
from nnstat.fitting.start import LINEAR_DAMPING, maxr_start, null_point
from nnstat.fitting.state import State, first_state
from nnstat.network.architecture import canonical
from nnstat.network.families import Family

F = dict(rounds=2, tol=0.002, exact=1e-5)
_STEPS = 1000


def fit_network(family: Family, rows: Rows, plan: Plan) -> Fit:
    """Fit standardised rows, which come in their canonical order."""
    rng = np.random.default_rng(0)  # the rows and columns are in an order of their own, so this depends on them alone
    problem, stages = Problem(family, rows), Stages(rows)
    separated = is_separated(problem, plan.architecture)
    state: State | None = None
    rivals: list[State] = []
    trials: list[Trial] = []
    if not isinstance(plan.start, str):
        state = first_state(plan, Point(problem, plan.architecture, plan.start[None]))
    elif plan.choose_size and plan.architecture.n_inputs:
        path = choose_size(stages, plan, family, rng)
        state, rivals, trials = path.chosen, path.rivals, path.trials
        if state and plan.start == "maxr":
            state = _paper_start(plan, problem, state.hidden)
    elif plan.architecture.hidden and plan.start == "maxr":
        state = _paper_start(plan, problem, plan.architecture.hidden)
    elif plan.architecture.hidden:
        state = exchanged(grow_to(stages, plan, family, rng), rng)
        for size in stages.sizes:
            if size > len(state.point.problem.rows):
                state = settled(stages.place(state, size), rounds=2)
    if state is None:
        is_plain = plan.penalty is None and not separated and not needs_penalty(problem, plan.architecture)
        start = first_state(replace(plan, penalty=0.0) if is_plain else plan, null_point(problem, plan.architecture))
        state = replace(start, damping=LINEAR_DAMPING)
    state, converged, steps = _refined(state)
    trials = trials or [Trial(state.hidden, len(rows), state.edf, float(state.point.deviance[0]), np.nan)]
    networks = tuple(map(_network, [state, *rivals]))
    decay = state.decay if state.plan.penalty is None else None
    converged = converged and not (separated and not state.penalty.any())
    return Fit(networks, decay, tuple(trials), converged, steps, separated)


def _paper_start(plan: Plan, problem: Problem, hidden: tuple[int, ...]) -> State:
    state = first_state(plan, null_point(problem, plan.architecture))
    ridge = state.scale if plan.penalty is None else plan.penalty
    return state.at(maxr_start(problem, plan.architecture.resized(hidden), ridge))


def _refined(state: State) -> tuple[State, bool, int]:
    """Minimise the loss to convergence, with the estimates that shape it. Also returns the number of steps."""
    plan = state.plan
    most = _STEPS if plan.maxiter is None else plan.maxiter
    if not most:
        return state, False, 0
    if plan.penalty is None:
        state = settled(state, rounds=F["rounds"] if np.isfinite(state.edf) else 10)
    is_exact = plan.penalty is not None or not state.hidden
    tolerance = (F["exact"] * state.point.params.size if is_exact else F["tol"] * max(1, state.edf)) / state.cells
    steps = 0
    while True:
        descent = minimise(state.point, state.penalty, most - steps, tolerance, state.damping, polish=is_exact)
        state, steps = replace(state, point=descent.point, damping=descent.damping), steps + descent.steps
        if plan.penalty is None or steps >= most:
            break
        # Response weights and alpha depend on the residuals, so they alternate with the weights until both rest.
        reweighted = state.reweighted()
        if _is_same(reweighted.point.problem.family, state.point.problem.family):
            break
        state = reweighted
    return state, bool(descent.converged[0]), steps


def _is_same(new: Family, old: Family) -> bool:
    alphas = [getattr(family.base, "alpha", 1.0) for family in (new, old)]
    return new is old or np.allclose([*new.precision, alphas[0]], [*old.precision, alphas[1]], rtol=1e-5, atol=1e-6)


def _network(state: State) -> Network:
    architecture, family = state.point.architecture, state.point.problem.family
    params = canonical(architecture, state.point.params[0])
    return Network(architecture, state.plan.scaling, family, params, state.penalty, state.inflation)
