"""The final refinement, and when it has converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families import Family
from nnstat.fitting.convergence import converge
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.fit import Trial
from nnstat.fitting.objective import PLENTY_ROWS, Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING, START_DAMPING, Descent
from nnstat.fitting.start import on_more_rows
from nnstat.predictor.layout import Predictor
from nnstat.search.candidate import Candidate, is_noisy
from nnstat.search.networks.growth import ROUNDS
from nnstat.search.networks.subsamples import Subsamples
from nnstat.search.parts import Sum
from nnstat.search.plan import Plan
from nnstat.search.smoothing import fit_smoothing

# The least fall in the log-likelihood ratio that counts as progress, for each parameter: where steps are cheap, and
# where they are dearest. Estimating a parameter is itself worth 1, so what is left is small beside the standard errors.
_PENALISED = (1e-6, 1e-3)
_UNPENALISED = (2e-4, 2e-2)  # a network's least loss may lie at infinite weights, and never be reached
_ESTIMATED = (2e-3, 2e-2)  # the decay is itself only roughly known
_LEAST_NOISE = 1e-3  # without noise progress never ends, so it is measured against this share of the variance
_CHEAP_WORK = 2e6  # operations in J'WJ
_CHEAP_CELLS = 1e6  # the size of J, which is what a step costs under an estimated decay's few iterations
_MANY_CELLS = 100_000  # beyond this, the limit grows with the rows, or more rows would mean more steps too
_MANY_ROWS = 2_500_000  # likewise for the last descent
_SEEN_ROWS = 16_000
_CHEAP_NEWTON = 3e8
_COLD_ROUNDS = 10
MOST_STEPS = 2000
_LAST_STEPS = 50
_LAST_TOLERANCE = 0.25  # for each weight. Estimating one is itself worth 1, so what is left is small beside the errors


Change = Callable[[Objective], Objective]


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit to the canonical problem.

    Attributes
    ----------
    candidate
        What was optimised last. It has the fitted family, and the design effect.
    total
        The whole predictor, with decays as its priors.
    converged, steps
        Of the last descent.
    path
        The models tried.
    refit
        The same form, fitted under other weights of the rows or other bounds of the family.
    rivals
        Fits that have no part in predictions, and some in their intervals.
    """

    candidate: Candidate
    total: Sum
    converged: bool
    steps: int
    path: Sequence[Trial]
    refit: Callable[[Change], "Solution"]
    rivals: Sequence["Solution"] = ()

    @property
    def family(self) -> Family:
        """The family, with its fitted parameters."""
        return self.candidate.evaluation.objective.family


def refine(candidate: Candidate, most: int | None = None) -> tuple[Candidate, bool, int]:
    """Minimise the loss, with the estimates that shape it. Also returns whether it converged, and in how many steps."""
    most = _most_steps(candidate) if most is None else most
    if most and candidate.estimates_decay and not candidate.hidden:
        candidate = fit_smoothing(candidate)
    elif most and candidate.estimates_decay:
        candidate = candidate.fit(ROUNDS - 1 if np.isfinite(candidate.edf) else _COLD_ROUNDS)
    return descend(candidate, most)


def descend(candidate: Candidate, most: int | None = None) -> tuple[Candidate, bool, int]:
    """As `refine`, under the present decays."""
    plan = candidate.plan
    most = _most_steps(candidate) if most is None else most
    if not most:
        return candidate, False, 0
    descent = converge(
        candidate.evaluation,
        candidate.penalty,
        most,
        _tolerance(candidate),
        candidate.damping,
        balance=plan.balance and plan.penalty is not None,
        polish=plan.penalty is not None or _is_exactly_solved(candidate),
        dispersion=plan.dispersion,
        spent=plan.spent,
        report=plan.report,
    )
    candidate = replace(candidate, evaluation=descent.evaluation, damping=descent.damping)
    return candidate, bool(descent.converged[0]), descent.steps


def last_descent(objective: Objective, predictor: Predictor, params: Floats, penalty: Floats, plan: Plan) -> Descent:
    """Minimise on more rows than the search saw. An estimated decay is a prior, which does not depend on how many."""
    is_flexible = not predictor.is_linear
    growth = max(1, len(objective.rows) / _MANY_ROWS)
    seen = Evaluation(objective.sampled(_SEEN_ROWS), predictor, params[None])
    if is_flexible and plan.penalty is None and is_noisy(seen):
        objective = replace(objective, rows=objective.rows.transformed(methodcaller("astype", "float32")))
    return converge(
        on_more_rows(seen, objective),
        penalty,
        _LAST_STEPS if plan.maxiter is None else plan.maxiter,
        _LAST_TOLERANCE * growth * predictor.n_weights if is_flexible else _PENALISED[0],
        START_DAMPING if predictor.hidden else LINEAR_DAMPING,
        balance=plan.balance,
        polish=not is_flexible,
        dispersion=plan.dispersion,
        report=plan.report,
    )


def on_all_rows(solution: Solution, objective: Objective, plan: Plan) -> Solution:
    """Keep the form that plenty of rows chose, and move its weights to the minimum for all of them."""
    total = solution.total
    predictor = solution.total.predictor
    descent = last_descent(
        replace(objective, family=solution.family), predictor, total.params, total.priors[predictor.groups], plan
    )
    total = Sum.of(descent.evaluation.predictor, descent.evaluation.params[0], total.priors)
    candidate = replace(solution.candidate, evaluation=descent.evaluation)
    return replace(
        solution, candidate=candidate, total=total, converged=bool(descent.converged[0]), steps=descent.steps
    )


def carry(candidate: Candidate, subsamples: Subsamples, size: int) -> Candidate:
    """Move a network to a larger sample. Before a very large one it converges where steps are still cheap."""
    if candidate.n_rows <= PLENTY_ROWS < size:
        candidate = refine(candidate, MOST_STEPS)[0]
    return subsamples.place(candidate, size).fit(ROUNDS - 1)


def _is_exactly_solved(candidate: Candidate) -> bool:
    """Whether Newton's steps are exact and cheap, so that every digit comes almost free."""
    evaluation = candidate.evaluation
    return not candidate.hidden and evaluation.is_exact and evaluation.work < _CHEAP_NEWTON


def _most_steps(candidate: Candidate) -> int:
    return MOST_STEPS if candidate.plan.maxiter is None else candidate.plan.maxiter


def _tolerance(candidate: Candidate) -> float:
    """The gain in the log-likelihood ratio below which a step is not progress."""
    evaluation = candidate.evaluation
    penalty = candidate.plan.penalty
    # Beside estimated decays the last digits are not worth dear steps, nor those of a family's own parameters.
    is_slow = len(evaluation.objective.family.ancillary) or not _is_exactly_solved(candidate)
    if not (candidate.hidden or penalty is None and candidate.penalty.any() and is_slow):
        return _PENALISED[0]
    if penalty is None:
        least, most = _ESTIMATED
        count = np.fmax(candidate.edf, 1)
        cost = candidate.n_rows * evaluation.params.size / _CHEAP_CELLS
    else:
        least, most = _PENALISED if penalty else _UNPENALISED
        count = evaluation.params.size
        cost = evaluation.work / _CHEAP_WORK
    tolerance = np.clip(least * cost, least, most) * count * max(1, candidate.cells / _MANY_CELLS)
    family = evaluation.objective.family
    if not family.is_continuous:
        return tolerance
    noise = evaluation.deviance[0] if family.has_scale else candidate.cells  # else the dispersion is in the information
    return min(
        tolerance * max(1, _LEAST_NOISE * evaluation.objective.information / (noise + 1e-300)), 1e-3 * candidate.cells
    )
