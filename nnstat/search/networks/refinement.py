"""The final refinement, and when it has converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import CHEAP_WORK, LARGE_SAMPLE, MEDIUM_SAMPLE
from nnstat.families import Family
from nnstat.fitting.convergence import converge
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.fit import Trial
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING, START_DAMPING, Descent
from nnstat.fitting.start import on_more_rows
from nnstat.predictor.layout import Predictor
from nnstat.search.candidate import Candidate, is_noisy
from nnstat.search.networks.growth import ROUNDS
from nnstat.search.networks.subsamples import Subsamples
from nnstat.search.numerics import TINY
from nnstat.search.parts import Sum
from nnstat.search.plan import Plan
from nnstat.search.smoothing import fit_smoothing

# The least fall in the log-likelihood ratio that counts as progress, for each parameter. Estimating a parameter is
# itself worth 1, so what is left is small beside the standard errors.
_EXACT = 1e-6
_ROUGH = 2e-4  # where the decay is itself an estimate, or the least loss may lie at infinite weights
_LOOSEST = 0.02  # where steps are dear
_LEAST_NOISE = 1e-3  # without noise progress never ends, so it is measured against this share of the variance
_MANY_VALUES = 100_000  # beyond this, the limit grows with the rows, or more rows would mean more steps too
_CHEAP_NEWTON = 3e8
_COLD_ROUNDS = 10
MOST_STEPS = 2000
_LAST_STEPS = 50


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
        spent=plan.offset_edf,
        report=plan.report,
    )
    candidate = replace(candidate, evaluation=descent.evaluation, damping=descent.damping)
    return candidate, bool(descent.converged[0]), descent.steps


def last_descent(objective: Objective, predictor: Predictor, params: Floats, penalty: Floats, plan: Plan) -> Descent:
    """Minimise on more rows than the search saw. An estimated decay is a prior, which does not depend on how many."""
    is_flexible = not predictor.is_linear
    seen = Evaluation(objective.sampled(MEDIUM_SAMPLE), predictor, params[None])
    if is_flexible and plan.penalty is None and is_noisy(seen):
        objective = replace(objective, rows=objective.rows.transformed(methodcaller("astype", "float32")))
    return converge(
        on_more_rows(seen, objective),
        penalty,
        _LAST_STEPS if plan.maxiter is None else plan.maxiter,
        _LOOSEST * _growth(objective) * predictor.n_weights if is_flexible else _EXACT,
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
    if candidate.n_rows <= LARGE_SAMPLE < size:
        candidate = refine(candidate, MOST_STEPS)[0]
    return subsamples.place(candidate, size).fit(ROUNDS - 1)


def _is_exactly_solved(candidate: Candidate) -> bool:
    """Whether Newton's steps are exact and cheap, so that every digit comes almost free."""
    evaluation = candidate.evaluation
    if len(evaluation.predictor.random) > 1 and not evaluation.arrow.own.is_factorised:
        return False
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
        return _EXACT
    least = _EXACT if penalty else _ROUGH
    count = np.fmax(candidate.edf, 1) if penalty is None else evaluation.params.size
    objective = evaluation.objective
    tolerance = np.clip(least * evaluation.work / CHEAP_WORK, least, _LOOSEST) * count * _growth(objective)
    if not objective.family.is_continuous:
        return tolerance
    # Without a scale, the dispersion is in the information.
    noise = evaluation.deviance[0] if objective.family.has_scale else candidate.cells
    tolerance *= max(1, _LEAST_NOISE * objective.information / (noise + TINY))
    return min(tolerance, _LEAST_NOISE * candidate.cells)


def _growth(objective: Objective) -> float:
    return max(1, objective.cells / _MANY_VALUES)
