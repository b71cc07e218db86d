"""The optimiser and its curvatures, on standardised problems."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nnstat._util.blocks import computing
from nnstat.data.rows import Rows
from nnstat.families import Outcome, read_family
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import minimise
from nnstat.predictor.layout import Predictor


def read(name, *values, link=None):
    return read_family(name, link, Outcome(("y", "z")[: len(values)], np.array(values)))


FAMILIES = {
    "least squares": (
        replace(read("gaussian", [0, 2], [1, 3]), precision=np.array([0.5, 2])),
        lambda mean, rng: rng.normal(mean, 0.3),
    ),
    "logit": (read("binomial", [0, 0.5]), lambda mean, rng: rng.binomial(5, mean) / 5),
    "poisson": (read("poisson", [0, 2]), lambda mean, rng: rng.poisson(mean) * 1.0),
    "classes": (read("multinomial", [0, 1, 2]), lambda mean, rng: rng.multinomial(1, mean.T).argmax(axis=1)[None]),
}
names, seeds = st.sampled_from(list(FAMILIES)), st.integers(0, 10**6)


@pytest.fixture(autouse=True, scope="module")
def as_inside_a_fit():
    with computing():
        yield


def planted(name, hidden=(2,), rows=200, seed=0):
    """A random network, on weighted, offset data from a two-unit truth."""
    (family, draw), rng = FAMILIES[name], np.random.default_rng(seed)
    shape, x = Predictor.plain(3, hidden, family.n_outputs), np.vstack([np.ones(rows), rng.normal(size=(3, rows))])
    params, offset = rng.normal(size=(1, shape.n_params)), 0.1 * rng.normal(size=(family.n_outputs, rows))
    signal = np.vstack([np.tanh(2 * x[1] - x[2]) + np.tanh(x[3] + 1), np.tanh(x[3] + 1)])[: family.n_outputs]
    y = family.encode(draw(family.mean(signal + offset), rng))
    return Evaluation(Objective(family, Rows(x, y, rng.uniform(0.5, 2, rows), np.ones(rows), offset)), shape, params)


def loss(evaluation, params, penalty):
    return evaluation.moved(params).deviance + params**2 @ penalty


def slopes(evaluation, penalty):
    moves = 1e-6 * np.eye(evaluation.params.size)
    return (
        loss(evaluation, evaluation.params + moves, penalty) - loss(evaluation, evaluation.params - moves, penalty)
    ) / 2e-6


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("rows", [50, 9000])
def test_gradient_and_curvature_over_blocks_of_rows(name, rows):
    evaluation = planted(name, (2, 2), rows)
    vector, ridge = np.cos(evaluation.params), np.ones_like(evaluation.params)
    assert_allclose(-2 * evaluation.gradient[0], slopes(evaluation, 0 * ridge[0]), rtol=1e-5, atol=1e-7 * rows)
    assert_allclose(evaluation.curvature.factorise(ridge).solve(evaluation.product(vector) + vector), vector, atol=1e-7)


@given(names, seeds, st.sampled_from([0.1, 1, 5]), st.sampled_from([0.0, 0.5]))
def test_no_network_of_a_batch_ever_gets_worse(name, seed, spread, decay):
    evaluation = planted(name, rows=40, seed=seed)
    starts, penalty = (
        spread * np.random.default_rng(seed).normal(size=(3, evaluation.params.size)),
        decay + 0 * evaluation.params,
    )
    before, last = starts.copy(), loss(evaluation, starts, penalty[0])
    for steps in (1, 2, 6):
        descent = minimise(evaluation.moved(starts), penalty[0], steps, 1e-8)
        assert descent.steps <= steps and (descent.loss <= last * (1 + 1e-12)).all()
        assert_allclose(descent.loss, loss(evaluation, descent.evaluation.params, penalty[0]), rtol=1e-7)
        last = descent.loss
    assert (starts == before).all()


@given(names, seeds, st.sampled_from([1e-8, 1e-3, 1e6]))
def test_convergence_means_that_the_slope_has_vanished(name, seed, damping):
    evaluation = planted(name, rows=100, seed=seed)
    penalty = np.full(evaluation.params.size, 0.3)
    assert not minimise(evaluation, penalty, 2, 1e-9, damping).converged[0]
    descent = minimise(evaluation, penalty, 1000, 1e-9, damping)
    assert descent.converged[0]
    assert_allclose(slopes(descent.evaluation, penalty), 0, atol=0.01)


def test_steps_that_leave_the_range_of_the_mean_are_rejected():
    x = np.vstack([np.ones(40), np.linspace(-2, 2, 40)])
    y = np.exp(2 * x[1:]).round() + 1  # the first full step fits a line that is negative on the left
    problem = Objective(read("poisson", [0, 2], link="identity"), Rows(x, y, np.ones(40), np.ones(40)))
    start = Evaluation(problem, Predictor.plain(1, (), 1), np.array([[y.mean(), 0]]))
    assert not np.isfinite(start.moved(np.polyfit(x[1], y[0], 1)[None, ::-1]).deviance[0])
    assert_allclose(minimise(start, np.zeros(2), 1, 1e-12, 1e-12).evaluation.params, start.params)
    descent = minimise(start, np.zeros(2), 200, 1e-11, 1e-12)
    assert descent.converged[0] and (descent.evaluation.params @ x > 0).all()
    assert_allclose(slopes(descent.evaluation, np.zeros(2)), 0, atol=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("is_dense", [True, False], ids=["sampled", "kronecker"])
def test_approximate_curvatures_reach_the_same_minimum(name, is_dense, monkeypatch):
    evaluation = planted(name, rows=600)
    penalty = np.full(evaluation.params.size, 1.0)
    exact = minimise(evaluation, penalty, 500, 1e-9)
    start = exact.evaluation.params + 0.1 * np.sin(np.arange(evaluation.params.size))
    for attribute, value in {"is_exact": False, "is_dense": is_dense}.items():
        monkeypatch.setattr(
            Evaluation, attribute, property(lambda _, value=value: value, lambda *_: None), raising=False
        )
    rough = minimise(evaluation.moved(start), penalty, 500, 1e-9)
    assert len(rough.evaluation.sample[0]) < 600 and rough.converged[0]
    assert_allclose(rough.evaluation.params, exact.evaluation.params, atol=1e-3)
