"""From a fit to a pilot to the fit to all the rows, wherever those are."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnstat.fitting.fit import Fit
from nnstat.fitting.objective import Objective
from nnstat.search.extrapolation import limited
from nnstat.search.networks.refinement import last_descent
from nnstat.search.parts import Sum
from nnstat.search.plan import Plan
from nnstat.search.procedure import search_network


def finished(fit: Fit, rows: Any, plan: Plan) -> Fit:
    """Keep the form that the pilot chose, and move its weights to the minimum for all the rows."""
    network = fit.network
    predictor = fit.network.predictor
    if plan.maxiter == 0:
        return fit
    if fit.decay is not None and not predictor.hidden:  # cheap enough to estimate its decays again
        plan = replace(plan, shape=network, start=network.all_params, choose_size=False)
        return replace(search_network(network.family, rows, plan).fit, path=fit.path)
    descent = last_descent(Objective(network.family, rows), predictor, network.all_params, network.all_penalty, plan)
    evaluation = descent.evaluation
    decays = np.zeros(predictor.n_groups)
    decays[predictor.groups] = network.all_penalty
    total = limited(Sum.of(evaluation.predictor, evaluation.params[0], decays), evaluation, plan.tied)
    network = replace(network, predictor=evaluation.predictor, family=evaluation.objective.family)
    network = network.with_all(total.params)
    converged = bool(descent.converged[0]) and not (fit.separated and not network.penalty.any())
    return replace(fit, networks=(network, *fit.networks[1:]), converged=converged, steps=descent.steps)
