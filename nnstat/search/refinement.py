"""The final refinement, and when it has converged."""

from dataclasses import replace

import numpy as np

from nnstat.fitting.optimiser import minimise
from nnstat.network.families import Family
from nnstat.search.growth import ROUNDS
from nnstat.search.stages import Stages
from nnstat.search.state import PLENTY_ROWS, State

# The least fall in the log-likelihood ratio that counts as progress, for each parameter: where steps are cheap, and
# where they are dearest. Estimating a parameter is itself worth 1, so what is left is small beside the standard errors.
_PENALISED = (1e-6, 1e-3)
_UNPENALISED = (2e-4, 2e-2)  # a network's least loss may lie at infinite weights, and never be reached
_ESTIMATED = (2e-3, 2e-2)  # the decay is itself only roughly known
_LEAST_NOISE = 1e-3  # without noise progress never ends, so it is measured against this share of the variance
_CHEAP_WORK = 2e6  # operations in J'WJ
_CHEAP_CELLS = 1e6  # the size of J, which is what a step costs under an estimated decay's few iterations
_MANY_CELLS = 100_000  # beyond this, progress is a share of the loss, or more rows would mean more steps too
_COLD_ROUNDS = 10
MOST_STEPS = 2000


def refined(state: State, most: int) -> tuple[State, bool, int]:
    """Minimise the loss, with the estimates that shape it. Also returns whether it converged, and in how many steps."""
    plan = state.plan
    if not most:
        return state, False, 0
    if plan.penalty is None:
        state = state.settled(ROUNDS - 1 if np.isfinite(state.edf) else _COLD_ROUNDS)
    polish, tolerance, steps = plan.penalty is not None or not state.hidden, _tolerance(state), 0
    while True:
        descent = minimise(
            state.point, state.penalty, most - steps, tolerance, state.damping, polish=polish, report=plan.report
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


def carried(state: State, stages: Stages, size: int) -> State:
    """Move a network to a larger sample. Before a very large one it converges where steps are still cheap."""
    if state.n_rows <= PLENTY_ROWS < size:
        state = refined(state, MOST_STEPS)[0]
    return stages.place(state, size).settled(ROUNDS - 1)


def _tolerance(state: State) -> float:
    """The share of the loss below which a step's gain is not progress."""
    point, penalty = state.point, state.plan.penalty
    if not state.hidden:
        return _PENALISED[0] / state.cells
    if penalty is None:
        (least, most), count, cost = _ESTIMATED, state.edf, state.n_rows * point.params.size / _CHEAP_CELLS
    else:
        (least, most), count, cost = (
            _PENALISED if penalty else _UNPENALISED,
            point.params.size,
            point.work / _CHEAP_WORK,
        )
    tolerance = np.clip(least * cost, least, most) * count / min(state.cells, _MANY_CELLS)
    if not point.problem.family.has_scale:
        return tolerance
    return min(tolerance * max(1, _LEAST_NOISE * point.problem.information / (point.deviance[0] + 1e-300)), 1e-3)


def _is_same(new: Family, old: Family) -> bool:
    alphas = [getattr(family.base, "alpha", 1.0) for family in (new, old)]
    return new is old or np.allclose([*new.precision, alphas[0]], [*old.precision, alphas[1]], rtol=1e-5, atol=1e-6)
