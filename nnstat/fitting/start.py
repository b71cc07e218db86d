"""The paper's start: MAXR on the logistic basis, layer by layer, then regression for the output weights."""

from dataclasses import replace

import numpy as np

from nnstat.arrays import Floats
from nnstat.fitting.optimiser import LINEAR_DAMPING, Descent, minimise
from nnstat.fitting.point import Point, Problem
from nnstat.network.architecture import Architecture, join
from nnstat.network.forward import Forward
from nnstat.starts.basis import basis_weights
from nnstat.starts.layer import choose_units

START_ROWS = 4000
_LINEAR_STEPS = 100


def null_point(problem: Problem, architecture: Architecture) -> Point:
    """The linear model that fits the mean."""
    linear = architecture.resized(())
    params = np.zeros((1, linear.n_params))
    if linear.origin is None:
        params[0, : linear.n_outputs] = problem.null_outputs
    elif problem.null_outputs.any():  # zero may lie outside the link's range, so the inputs must stand in for the bias
        sources = Forward(linear, params, problem.rows.x[:, :START_ROWS]).sources[0]
        params[0] = np.outer(
            np.linalg.lstsq(sources.T, np.ones(sources.shape[1]), None)[0], problem.null_outputs
        ).ravel()
    return Point(problem, linear, params)


def fit_linear(problem: Problem, architecture: Architecture, penalty: Floats, tolerance: float = 1e-10) -> Descent:
    """The model with no hidden layer."""
    return minimise(null_point(problem, architecture), penalty, _LINEAR_STEPS, tolerance, LINEAR_DAMPING, polish=True)


def maxr_start(problem: Problem, architecture: Architecture, ridge: float) -> Point:
    """Choose each hidden layer's units from the basis of the layer below, to fit the working response.

    For a gaussian response that is the response itself. For other families it is the target of the first Fisher
    scoring step, which makes the selection a discriminant analysis for classes.
    """
    sample = Problem(problem.family, problem.rows[:START_ROWS].astype("float64"))
    base = null_point(sample, architecture)
    if architecture.skip:
        base = fit_linear(sample, architecture, np.full(base.params.size, ridge), 1e-6).point
    patch = base.patch(sample.rows)
    score, root = patch.score, patch.root
    weights = np.maximum(np.sum(root**2, axis=(-3, -2)).ravel() / architecture.n_outputs, 1e-300)
    targets = score[0] / weights + (0 if architecture.skip else patch.forward.outputs[0])
    sources, layers = sample.rows.x, []
    for depth, width in enumerate(architecture.hidden, start=1):
        bias = architecture.origin is None or depth < len(architecture.hidden)
        candidates = basis_weights(sources[1:], weights) if sources[1:].any() else np.zeros((len(sources), 1))
        layers.append(choose_units(candidates, sources, targets, weights, width, bias, ridge))
        sources = np.vstack([sources[:1], np.tanh(layers[-1].T @ sources)])
    return Point(problem, architecture, with_output_layer(sample, architecture, layers, ridge)[None])


def with_output_layer(problem: Problem, architecture: Architecture, hidden: list[Floats], ridge: float) -> Floats:
    """Complete the hidden layers with the output weights that regression on their units gives."""
    output = np.zeros(architecture.shapes[-1])
    sources = Forward(architecture, join([*hidden, output]), problem.rows.x).sources[-1]
    origin = None if architecture.origin is None else np.zeros(len(output) - 1)
    regression = Architecture(len(output) - 1, (), architecture.n_outputs, origin=origin)
    output[1 : 1 + architecture.hidden[-1]] = ridge
    on_units = Problem(problem.family, replace(problem.rows, x=np.vstack([problem.rows.x[:1], sources[1:]])))
    if not problem.family.has_scale:
        output[1:] += 1e-4  # the units may separate the classes
    return np.concatenate([join(hidden), fit_linear(on_units, regression, output.ravel(), 1e-6).point.params[0]])
