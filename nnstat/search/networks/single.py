"""The papers' plain network: of a given size, or of a chosen one under a given penalty, start or skip weights."""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats, winsorised
from nnstat._util.effort import CHEAP_WORK
from nnstat.families import Family
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.fit import Trial
from nnstat.fitting.linear_model import needs_penalty
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import COLD_DAMPING, LINEAR_DAMPING, START_DAMPING
from nnstat.fitting.start import maxr_start, null_evaluation
from nnstat.search.candidate import Candidate
from nnstat.search.canonical import rounded
from nnstat.search.criteria import is_clearly_better
from nnstat.search.networks.exchange import exchanged
from nnstat.search.networks.growth import ROUNDS, deepened, grow_to, linear_candidate
from nnstat.search.networks.refinement import Change, Solution, carry, refine
from nnstat.search.networks.sizes import MOST_UNITS, SizeSearch, trial
from nnstat.search.networks.subsamples import Subsamples
from nnstat.search.offset import hold, rejoin
from nnstat.search.parts import decays_apart, taken_apart
from nnstat.search.plan import Plan
from nnstat.search.smoothing import fit_smoothing

_ATTEMPTS = 3
_CRAWL_STEPS = 400
_MOST_HALVINGS = 30


def solve(start: Candidate, tried: list[Trial]) -> Solution:
    """Refine one network. Of the sizes tried, the last that is its own has the whole share."""
    candidate, is_converged, steps = refine(start)
    sizes = [each.hidden for each in tried]
    deviance = float(candidate.evaluation.deviance[0])
    path = [Trial(candidate.hidden, candidate.n_rows, candidate.edf, deviance, np.nan)]
    if candidate.hidden in sizes:
        last = len(sizes) - 1 - sizes[::-1].index(candidate.hidden)
        path = [replace(each, share=float(place == last)) for place, each in enumerate(tried)]

    def refit(change: Change) -> Solution:
        return solve(candidate.on(change(candidate.evaluation.objective)), tried)

    return Solution(candidate, decays_apart(candidate), is_converged, steps, path, refit)


def fit_single(objective: Objective, plan: Plan, separated: bool) -> Solution:
    """Search for the network, with any marked terms held apart, and refine it with them."""
    if not isinstance(plan.start, str):
        return solve(_given(objective, plan, plan.start), [])
    if plan.shape.predictor.n_params == plan.predictor.n_params:
        network, tried = _search(objective, plan)
        return solve(network or linear_start(objective, plan, separated), tried)
    if not (plan.choose_size or plan.predictor.hidden):
        return solve(linear_start(objective, plan, separated), [])
    # The marked terms become the search's offset, so they too must be the same to the last bit.
    on_grid = replace(objective, rows=rounded(objective.family, objective.pilot, "float64"))
    # Under a ridge, or one that is nearly collinear with an unmarked term would leave a vast slope there.
    marked = fit_smoothing(linear_start(on_grid, plan, needs_ridge=True))
    if not np.isfinite(marked.evaluation.deviance[0] + marked.edf):
        raise ValueError("The likelihood overflows. Look for a wild value in the input of a random slope or a curve.")
    held = marked.evaluation.params[0].copy()
    bias, owned, _ = marked.evaluation.predictor.parts(held)
    bias[:] = 0
    owned[0][0][:] = 0  # the network takes over the unmarked terms
    rows = hold(marked, held, plan.predictor.components[0].features)
    network, tried = _search(replace(marked.evaluation.objective, rows=rows), plan)
    if network is None:
        return solve(linear_start(objective, plan, separated), tried)
    joint = replace(rejoin(network, marked, held, taken_apart(network), slice(1)), damping=START_DAMPING, edf=np.nan)
    if plan.penalty is not None:
        joint = joint.on(replace(objective, family=joint.evaluation.objective.family))
    return solve(joint, tried)


def linear_start(objective: Objective, plan: Plan, needs_ridge: bool) -> Candidate:
    """Left to choose, the linear model is the plain one that users know, unless the data cannot support it."""
    is_supported = plan.penalty is None and not needs_ridge and not needs_penalty(objective, plan.predictor.linear)
    start = null_evaluation(objective, plan.linear_predictor)
    return replace(Candidate.first(replace(plan, penalty=0.0) if is_supported else plan, start), damping=LINEAR_DAMPING)


def _given(objective: Objective, plan: Plan, params: Floats) -> Candidate:
    evaluation = Evaluation(objective, plan.shape.predictor, np.array([params]))
    if not np.isfinite(evaluation.deviance[0]):
        raise ValueError("start_params give a mean outside the family's range. Choose others, or leave them out.")
    return replace(Candidate.first(plan, evaluation), damping=COLD_DAMPING)


def _search(objective: Objective, plan: Plan) -> tuple[Candidate | None, list[Trial]]:
    """The network to refine, or None for the linear model, and the sizes tried."""
    if not (plan.choose_size or plan.predictor.hidden):
        return None, []
    rng = np.random.default_rng(0)  # the rows and columns are in an order of their own, so draws depend on them alone
    searched = _without_wild_inputs(objective)
    subsamples = Subsamples(searched.pilot)
    hidden = plan.predictor.hidden
    is_chosen = plan.choose_size and plan.predictor.n_inputs
    candidate, tried = _of_chosen_size(subsamples, plan, objective.family, rng) if is_chosen else (None, [])
    if plan.start == "maxr" and (candidate or hidden):
        candidate = _paper_start(plan, searched, candidate.hidden if candidate else hidden)
    elif hidden:
        candidate = _of_given_size(subsamples, plan, objective.family, rng)
    if candidate and (plan.penalty is not None or searched is not objective):
        family = candidate.evaluation.objective.family
        # Under a given penalty, the minimum that was asked for is that of the rows as they are, unrounded.
        rows = objective.rows if plan.penalty is not None else rounded(family, objective.pilot, "float64")
        candidate = _made_finite(candidate.on(replace(objective, family=family, rows=rows)))
    return candidate, tried


def _made_finite(candidate: Candidate) -> Candidate:
    """Skip weights can overflow at a wild value that the search did not see, and no step leaves an infinite loss."""
    evaluation = candidate.evaluation
    if np.isfinite(evaluation.deviance[0]):
        return candidate
    shrunk = (evaluation.moved(evaluation.params / 2**halvings) for halvings in range(_MOST_HALVINGS))
    return candidate.at(min(shrunk, key=lambda each: np.nan_to_num(each.deviance[0], nan=np.inf, posinf=np.inf)))


def _without_wild_inputs(objective: Objective) -> Objective:
    """Units are placed by the inputs' moments, which a wild value would decide alone."""
    rows = objective.pilot
    x = np.array([winsorised(values, rows.weights) for values in rows.x])
    return objective if np.array_equal(x, rows.x) else replace(objective, rows=replace(rows, x=x))


def _of_chosen_size(
    subsamples: Subsamples, plan: Plan, family: Family, rng: np.random.Generator
) -> tuple[Candidate | None, list[Trial]]:
    linear = linear_candidate(plan, subsamples.objective(family, subsamples.sizes[0]))
    search = SizeSearch(subsamples, "network", rng)
    best = search.run(subsamples.place(deepened(linear, MOST_UNITS, rng)).fit(ROUNDS))
    if linear.n_rows < best.n_rows:
        linear = linear_candidate(plan, replace(best.evaluation.objective, family=family))
    is_kept = plan.must_be_nonlinear or is_clearly_better(best, linear)
    return best if is_kept else None, [trial(linear, "linear"), *search.trials]


def _of_given_size(subsamples: Subsamples, plan: Plan, family: Family, rng: np.random.Generator) -> Candidate:
    """Grow and exchange, then carry the network to all the rows.

    A small unpenalised network that is still crawling after hundreds of steps is usually in a poor valley, and a new
    search is a better use of the time than more steps.
    """
    candidate = exchanged(grow_to(subsamples, plan, family, rng), rng)
    if plan.penalty == 0 and plan.maxiter is None and candidate.evaluation.work < CHEAP_WORK:
        attempts = [refine(candidate, _CRAWL_STEPS)]
        while not attempts[-1][1] and len(attempts) < _ATTEMPTS:
            attempts.append(refine(exchanged(grow_to(subsamples, plan, family, rng), rng), _CRAWL_STEPS))
        candidate = min((attempt[0] for attempt in attempts), key=lambda each: each.evaluation.deviance[0])
    for size in subsamples.after(candidate):
        candidate = carry(candidate, subsamples, size)
    return candidate


def _paper_start(plan: Plan, objective: Objective, hidden: tuple[int, ...]) -> Candidate:
    candidate = Candidate.first(plan, null_evaluation(objective, plan.predictor.linear))
    ridge = candidate.scale if plan.penalty is None else plan.penalty
    return replace(
        candidate, evaluation=maxr_start(objective, plan.predictor.resized(hidden), ridge), damping=COLD_DAMPING
    )
