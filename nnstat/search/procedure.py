"""The whole fit: the default average or a single network, on a problem in canonical form."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.rows import Rows
from nnstat.families import Family
from nnstat.fitting.fit import Fit
from nnstat.fitting.linear_model import has_diverged, is_at_boundary, is_separated
from nnstat.fitting.network import Network
from nnstat.fitting.objective import Objective
from nnstat.fitting.start import null_evaluation
from nnstat.predictor.layout import Predictor, canonical
from nnstat.search.canonical import Transformation, canonical_problem
from nnstat.search.copies import find_copies
from nnstat.search.ensemble.average import fit_average
from nnstat.search.extrapolation import limited
from nnstat.search.networks.refinement import Change, Solution
from nnstat.search.networks.single import fit_single, linear_start, solve
from nnstat.search.networks.sizes import trial
from nnstat.search.plan import Plan


class Searched(NamedTuple):
    """A fit, and what gives the same form fitted again with each row's precision multiplied by a number."""

    fit: Fit
    reweighted: Callable[[Floats], "Searched"]


def search_network(family: Family, rows: Rows, plan: Plan) -> Searched:
    """Fit standardised rows, which come in their canonical order."""
    chooses_form = plan.choose_size and plan.predictor.n_inputs and isinstance(plan.start, str)
    copies = find_copies(rows, plan.recipe.copy_odds) if chooses_form else None
    if copies:
        rows = copies.merged(rows)
        plan = replace(plan, penalty=plan.penalty and plan.penalty / copies.repeats)
    turn = Transformation.none(family)
    if isinstance(plan.start, str):
        family, rows, turn = canonical_problem(family, rows, plan)
        plan = replace(plan, shape=replace(plan.shape, predictor=turn.applied(plan.shape.predictor)))
        _check_start(Objective(family, rows), plan)
    objective = Objective(family, rows)
    repeats = copies.repeats if copies else 1.0
    separated = is_separated(objective, _linear_part(plan))
    search = partial(_search, rows, plan, separated)
    has_curves = any(each.prior != "flat" for each in plan.marked)
    is_flexible = isinstance(plan.start, str) and (plan.choose_size or plan.predictor.hidden or has_curves)
    solution = (family.searched(search) if is_flexible else search(family)).solution
    separated = separated or _has_diverged(solution, objective.pilot) or _is_at_boundary(solution, objective.pilot)

    def searched(solution: Solution) -> Searched:
        def reweighted(precisions: Floats) -> Searched:
            precisions = precisions[copies.firsts] if copies else precisions
            precisions = precisions.astype("float32").astype(float)  # the last digits depend on the order of rows
            return searched(solution.refit(partial(Objective.reweighted, precisions=precisions)))

        total = solution.total
        if plan.maxiter != 0:
            total = limited(total, solution.candidate.evaluation, plan.tied)
        return Searched(_in_original_form(replace(solution, total=total), plan, turn, repeats, separated), reweighted)

    return searched(solution)


class _Found(NamedTuple):
    """A solution, as `Family.searched` sees it."""

    solution: Solution
    n_rows: int

    @property
    def family(self) -> Family:
        return self.solution.family

    @property
    def fitted_fraction(self) -> float:
        total = self.solution.total
        if total.predictor.is_linear and not total.priors.any():
            return 0.0
        return sum(each.edf * each.share for each in self.solution.path) / self.n_rows

    def refitted(self, family: Family) -> "_Found":
        solution = self.solution.refit(lambda each: replace(each, family=family.with_ancillary(each.family.ancillary)))
        return self._replace(solution=solution)


def _search(rows: Rows, plan: Plan, separated: bool, family: Family) -> _Found:
    fit = _default if plan.is_default else fit_single
    if not plan.is_default and plan.shape.predictor.n_params == plan.predictor.n_params:
        rows = replace(rows, x=rows.x[: 1 + plan.predictor.n_inputs])  # any further rows code strata
    objective = Objective(family, rows)
    return _Found(fit(objective, plan, separated), int(np.count_nonzero(objective.pilot.counts)))


def _default(objective: Objective, plan: Plan, separated: bool) -> Solution:
    average = fit_average(objective, plan)
    if not average.is_plain:
        return average.solution()
    linear = solve(linear_start(objective, plan, separated), [])
    is_finite = linear.converged and not _has_diverged(linear, objective.pilot)
    if not (is_finite or separated or plan.maxiter is not None):  # weights that run off to infinity need a decay
        return average.solution()
    path = [replace(each, share=0.0) for each in average.path]
    path.append(replace(trial(linear.candidate.update_hyperparameters(), "linear"), share=1.0))
    rivals = average.rivals

    def with_history(solution: Solution) -> Solution:
        def refit(change: Change) -> Solution:
            return with_history(solution.refit(change))

        return replace(solution, path=path, rivals=rivals, refit=refit)

    return with_history(linear)


def _has_diverged(solution: Solution, rows: Rows) -> bool:
    total = solution.total
    objective = Objective(solution.family, rows)
    predictor = total.predictor
    penalty = total.priors[predictor.groups]
    return solution.family.may_diverge and has_diverged(objective, predictor, total.params, penalty)


def _is_at_boundary(solution: Solution, rows: Rows) -> bool:
    return is_at_boundary(Objective(solution.family, rows), solution.total.predictor, solution.total.params)


def _check_start(objective: Objective, plan: Plan) -> None:
    linear = plan.predictor.linear
    if linear.origin is not None and not np.isfinite(null_evaluation(objective, linear).deviance[0]):
        raise ValueError(
            "Without an intercept, no start was found that keeps the mean inside the family's range under this link. "
            "Keep the intercept, use the log link, or give start_params."
        )


def _linear_part(plan: Plan) -> Predictor:
    """The terms that have a linear part, as a linear model."""
    flat = (replace(each, signs=None) for each in plan.marked if each.prior == "flat")
    return replace(plan.predictor.linear, components=(*plan.predictor.linear.components, *flat))


def _in_original_form(solution: Solution, plan: Plan, turn: Transformation, repeats: float, separated: bool) -> Fit:
    networks = [_network(each, plan, turn, repeats) for each in (solution, *solution.rivals)]
    return Fit(
        networks=tuple(networks),
        decay=solution.total.priors * repeats * turn.weight if solution.candidate.estimates_decay else None,
        path=tuple(solution.path),
        converged=solution.converged and not (separated and not networks[0].all_penalty.any()),
        steps=solution.steps,
        separated=separated,
    )


def _network(solution: Solution, plan: Plan, turn: Transformation, repeats: float) -> Network:
    total = solution.total
    predictor = solution.total.predictor
    shape = replace(
        plan.shape, predictor=predictor, family=solution.family, inflation=solution.candidate.inflation * repeats
    )
    network = turn.undone(shape.with_all(total.params, repeats * total.priors[predictor.groups]))
    return replace(network, params=canonical(network.predictor, network.params))
