"""The optimiser and its curvatures, on standardised problems."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.genmod import families as glm

from nnstat.blocks import computing
from nnstat.fitting.optimiser import minimise
from nnstat.fitting.point import Point, Problem
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family, LeastSquares, Logit, Multinomial
from nnstat.standard.rows import Rows

ONE, TWO = (np.zeros(1), np.ones(1), np.ones(1)), (np.zeros(2), np.ones(2), np.array([0.5, 2]))
FAMILIES = {
    "least squares": (LeastSquares(glm.Gaussian(), *TWO), lambda mean, rng: rng.normal(mean, 0.3)),
    "logit": (Logit(glm.Binomial(), *ONE), lambda mean, rng: rng.binomial(5, mean) / 5),
    "poisson": (Family(glm.Poisson(), *ONE), lambda mean, rng: rng.poisson(mean) * 1.0),
    "classes": (
        Multinomial(glm.Binomial(), *TWO, np.arange(3)),
        lambda mean, rng: rng.multinomial(1, mean.T).argmax(axis=1)[None],
    ),
}
names, seeds = st.sampled_from(list(FAMILIES)), st.integers(0, 10**6)


@pytest.fixture(autouse=True, scope="module")
def as_inside_a_fit():
    with computing():
        yield


def planted(name, hidden=(2,), rows=200, seed=0):
    """A random network, on weighted, offset data from a two-unit truth."""
    (family, draw), rng = FAMILIES[name], np.random.default_rng(seed)
    shape, x = Architecture(3, hidden, family.n_outputs), np.vstack([np.ones(rows), rng.normal(size=(3, rows))])
    params, offset = rng.normal(size=(1, shape.n_params)), 0.1 * rng.normal(size=(family.n_outputs, rows))
    signal = np.vstack([np.tanh(2 * x[1] - x[2]) + np.tanh(x[3] + 1), np.tanh(x[3] + 1)])[: family.n_outputs]
    y = family.encode(draw(family.mean(signal + offset), rng))
    return Point(Problem(family, Rows(x, y, rng.uniform(0.5, 2, rows), np.ones(rows), offset)), shape, params)


def loss(point, params, penalty):
    return point.moved(params).deviance + params**2 @ penalty


def slopes(point, penalty):
    moves = 1e-6 * np.eye(point.params.size)
    return (loss(point, point.params + moves, penalty) - loss(point, point.params - moves, penalty)) / 2e-6


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("rows", [50, 9000])
def test_gradient_and_curvature_over_blocks_of_rows(name, rows):
    point = planted(name, (2, 2), rows)
    vector, ridge = np.cos(point.params), np.ones_like(point.params)
    assert_allclose(-2 * point.gradient[0], slopes(point, 0 * ridge[0]), rtol=1e-5, atol=1e-7 * rows)
    assert_allclose(point.curvature.factor(ridge).solve(point.product(vector) + vector), vector, atol=1e-7)


@given(names, seeds, st.sampled_from([0.1, 1, 5]), st.sampled_from([0.0, 0.5]))
def test_no_network_of_a_batch_ever_gets_worse(name, seed, spread, decay):
    point = planted(name, rows=40, seed=seed)
    starts, penalty = spread * np.random.default_rng(seed).normal(size=(3, point.params.size)), decay + 0 * point.params
    before, last = starts.copy(), loss(point, starts, penalty[0])
    for steps in (1, 2, 6):
        descent = minimise(point.moved(starts), penalty[0], steps, 1e-8)
        assert descent.steps <= steps and (descent.loss <= last * (1 + 1e-12)).all()
        assert_allclose(descent.loss, loss(point, descent.point.params, penalty[0]), rtol=1e-7)
        last = descent.loss
    assert (starts == before).all()


@given(names, seeds, st.sampled_from([1e-8, 1e-3, 1e6]))
def test_convergence_means_that_the_slope_has_vanished(name, seed, damping):
    point = planted(name, rows=100, seed=seed)
    penalty = np.full(point.params.size, 0.3)
    assert not minimise(point, penalty, 2, 1e-11, damping).converged[0]
    descent = minimise(point, penalty, 1000, 1e-11, damping)
    assert descent.converged[0]
    assert_allclose(slopes(descent.point, penalty), 0, atol=0.01)


def test_steps_that_leave_the_range_of_the_mean_are_rejected():
    x = np.vstack([np.ones(40), np.linspace(-2, 2, 40)])
    y = np.exp(2 * x[1:]).round() + 1  # the first full step fits a line that is negative on the left
    problem = Problem(Family(glm.Poisson(glm.links.Identity()), *ONE), Rows(x, y, np.ones(40), np.ones(40)))
    start = Point(problem, Architecture(1, (), 1), np.array([[y.mean(), 0]]))
    assert not np.isfinite(start.moved(np.polyfit(x[1], y[0], 1)[None, ::-1]).deviance[0])
    assert_allclose(minimise(start, np.zeros(2), 1, 1e-12, 1e-12).point.params, start.params)
    descent = minimise(start, np.zeros(2), 200, 1e-12, 1e-12)
    assert descent.converged[0] and (descent.point.params @ x > 0).all()
    assert_allclose(slopes(descent.point, np.zeros(2)), 0, atol=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("is_dense", [True, False], ids=["sampled", "kronecker"])
def test_approximate_curvatures_reach_the_same_minimum(name, is_dense, monkeypatch):
    point = planted(name, rows=600)
    penalty = np.full(point.params.size, 1.0)
    exact = minimise(point, penalty, 500, 1e-12)
    start = exact.point.params + 0.1 * np.sin(np.arange(point.params.size))
    for attribute, value in {"is_exact": False, "is_dense": is_dense}.items():
        monkeypatch.setattr(Point, attribute, property(lambda _, value=value: value, lambda *_: None), raising=False)
    rough = minimise(point.moved(start), penalty, 500, 1e-12)
    assert len(rough.point.sample[0]) < 600 and rough.converged[0]
    assert_allclose(rough.point.params, exact.point.params, atol=1e-3)
