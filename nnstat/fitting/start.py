"""The paper's start: MAXR on the logistic basis, layer by layer, then regression for the output weights."""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING, Descent, minimise
from nnstat.predictor.features import Columns
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Predictor, join
from nnstat.starts.basis import basis_weights
from nnstat.starts.layer import choose_units

_MOST_HALVINGS = 12
_START_ROWS = 4000
_LINEAR_STEPS = 100


def null_evaluation(objective: Objective, predictor: Predictor) -> Evaluation:
    """A predictor without hidden layers, at the weights that fit the mean."""
    params = np.zeros((1, predictor.n_params))
    if predictor.origin is None:
        params[0, : predictor.n_outputs] = objective.null_outputs
    elif objective.null_outputs.any():
        # Zero may lie outside the link's range, so the inputs must stand in for the bias.
        sources = Forward(predictor, params, objective.rows.head(_START_ROWS).x).sources[0]
        ones = np.linalg.lstsq(sources.T, np.ones(sources.shape[1]), None)[0]
        params[0, : predictor.n_weights] = np.outer(ones, objective.null_outputs).ravel()
    return Evaluation(objective, predictor, params)


def fit_linear(objective: Objective, predictor: Predictor, penalty: Floats) -> Descent:
    """A predictor without hidden layers, fitted well enough to start from."""
    start = null_evaluation(objective, predictor)
    return minimise(start, penalty, _LINEAR_STEPS, 1e-6 * objective.cells, LINEAR_DAMPING, polish=True)


def maxr_start(objective: Objective, predictor: Predictor, ridge: float) -> Evaluation:
    """Choose each hidden layer's units from the basis of the layer below, to fit the working response.

    For a gaussian response that is the response itself. For other families it is the target of the first Fisher
    scoring step, which makes the selection a discriminant analysis for classes.
    """
    sample = objective.sampled(_START_ROWS)
    has_trend = bool(predictor.direct)
    base = null_evaluation(sample, predictor.linear)
    if has_trend:
        base = fit_linear(sample, predictor.linear, np.full(base.params.size, ridge)).evaluation
    part = base.evaluate(sample.pilot)
    score = part.score
    root = part.root
    weights = np.maximum(np.sum(root**2, axis=(-3, -2)).ravel() / predictor.n_outputs, 1e-300)
    targets = score[0] / weights + (0 if has_trend else part.forward.outputs[0])
    sources = predictor.components[0].features.read(sample.pilot.x)
    layers = []
    for depth, width in enumerate(predictor.hidden, start=1):
        bias = predictor.origin is None or depth < len(predictor.hidden)
        candidates = basis_weights(sources[1:], weights) if sources[1:].any() else np.zeros((len(sources), 1))
        layers.append(choose_units(candidates, sources, targets, weights, width, bias, ridge))
        sources = np.vstack([sources[:1], np.tanh(layers[-1].T @ sources)])
    return Evaluation(objective, predictor, with_output_layer(sample, predictor, layers, ridge)[None])


def with_output_layer(objective: Objective, predictor: Predictor, hidden: list[Floats], ridge: float) -> Floats:
    """Complete the hidden layers with the output weights that regression on their units gives."""
    output = np.zeros(predictor.shapes[-1])
    sources = Forward(predictor, join([*hidden, output]), objective.pilot.x).sources[-1]
    origin = None if predictor.origin is None else np.zeros(len(output) - 1)
    regression = Predictor.plain(len(output) - 1, (), predictor.n_outputs, origin)
    output[1 : 1 + predictor.hidden[-1]] = ridge
    on_units = Objective(objective.family, replace(objective.pilot, x=np.vstack([objective.pilot.x[:1], sources[1:]])))
    if not objective.family.has_scale:
        output[1:] += 1e-4  # the units may separate the classes
    return np.concatenate([join(hidden), fit_linear(on_units, regression, output.ravel()).evaluation.params[0]])


def on_more_rows(seen: Evaluation, objective: Objective) -> Evaluation:
    """One network on more rows than it has seen, with its linear terms reined in if a far-out row needs that.

    Under a log link such a row's mean can outweigh all the others, and Newton's steps bring it back by 1 at a time.
    """
    predictor = seen.predictor
    evaluation = Evaluation(objective, predictor, seen.params.copy())
    limit = seen.deviance[0] * objective.weight_over(seen.objective.rows) + objective.cells
    for _ in range(_MOST_HALVINGS):
        if objective.family.is_quadratic or evaluation.deviance[0] < limit:
            break
        params = evaluation.params.copy()
        for features, rows in predictor.direct:
            if isinstance(features, Columns):
                predictor.split(params)[-1][:, rows] /= 2
        trial = evaluation.moved(params)
        if np.isfinite(evaluation.deviance[0]) and not trial.deviance[0] < evaluation.deviance[0]:
            break
        evaluation = trial
    return evaluation
