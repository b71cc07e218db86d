"""Marked terms: fitted first beside the linear model, held as an offset during the search, then refined with it."""

from dataclasses import replace

import numpy as np

from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING
from nnstat.fitting.start import null_evaluation
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Predictor, assemble
from nnstat.search.candidate import Candidate
from nnstat.search.plan import Plan


def linear_predictor(plan: Plan) -> Predictor:
    """The model in which the unmarked terms are linear."""
    whole = plan.shape.predictor
    return replace(
        whole, components=(*plan.predictor.linear.components, *whole.components[len(plan.predictor.components) :])
    )


def marked_start(plan: Plan, objective: Objective) -> Candidate:
    """The `linear_predictor`, at the weights that fit the mean."""
    return replace(Candidate.first(plan, null_evaluation(objective, linear_predictor(plan))), damping=LINEAR_DAMPING)


def held_apart(additive: Candidate) -> Objective:
    """The objective for the unmarked terms alone, whose offset holds the rest."""
    evaluation = additive.evaluation
    predictor = evaluation.predictor
    params = evaluation.params[0].copy()
    rows = evaluation.objective.pilot
    bias, owned, _ = predictor.parts(params)
    bias[:] = owned[0][0][:] = 0
    held = np.hstack(list(rows.map(lambda block: Forward(predictor, params, block.x).outputs)))
    rows = replace(rows, x=rows.x[: 1 + predictor.n_inputs], offset=held if rows.offset is None else held + rows.offset)
    return replace(evaluation.objective, rows=rows)


def rejoined(network: Candidate, additive: Candidate) -> Candidate:
    """A network that was fitted beside the held terms, together with them."""
    found = network.evaluation
    marked = additive.evaluation
    bias, owned, _ = found.predictor.parts(found.params[0])
    _, (_, *others), intercepts = marked.predictor.parts(marked.params[0])
    predictor = replace(marked.predictor, components=(*found.predictor.components, *marked.predictor.components[1:]))
    objective = replace(marked.objective, family=found.objective.family)
    evaluation = Evaluation(objective, predictor, assemble(bias, [*owned, *others], intercepts)[None])
    precisions = np.append(network.precisions, additive.precisions[marked.predictor.group_slices[0].stop :])
    return replace(network.at(evaluation), precisions=precisions, edf=np.nan)
