"""The forward pass against its definition, and each of its derivatives against differences."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nnstat.predictor.features import Columns, Curves, Mixtures, Stacked
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Component, Predictor, RandomTerm, assemble, canonical, join

ROWS = 7
HIDDEN = [(1,), (3,), (3, 2), (2, 1, 3)]
BATCHES = [(), (1,), (3,)]


@st.composite
def networks(draw, hidden=((), *HIDDEN), batches=BATCHES):
    """A sum of a network and any of skip weights, curves, and a second network on mixtures of those."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    inputs, outputs = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    origin = rng.normal(size=inputs) if draw(st.booleans()) else None
    columns, pair = Columns.first(np.arange(inputs)), np.arange(2)
    curves = Curves(np.array([1, inputs]), rng.normal(size=2), rng.normal(size=2), np.array([np.inf, 2.0]), pair)
    mixed = Mixtures(Stacked((columns, curves)), rng.normal(size=(2, inputs + 3)), pair, 1 + 0 * pair, "t")
    others = [Component(columns, prior="flat"), Component(curves, prior="evidence"), Component(mixed, (2, 2))]
    first = Component(columns, draw(st.sampled_from(hidden)))
    shape = Predictor((first, *(other for other in others if draw(st.booleans()))), outputs, origin)
    params = rng.normal(size=(*draw(st.sampled_from(batches)), shape.n_params))
    return shape, params, np.vstack([np.ones(ROWS), rng.normal(size=(inputs, ROWS))]), rng


def slope(function, at, direction, step=1e-6):
    return (function(at + step * direction) - function(at - step * direction)) / (2 * step)


def jacobian_by_differences(shape, params, x):
    """(..., P, m, n)"""
    slopes = [slope(lambda p: Forward(shape, p, x).outputs, params, axis) for axis in np.eye(shape.n_params)]
    return np.stack(slopes, axis=-3)


@given(networks(batches=[()]))
def test_outputs_follow_the_definition(network):
    shape, params, x, _ = network
    (bias, owned, intercepts), has_bias = shape.parts(params), shape.origin is None
    total = has_bias * bias
    for component, (*hidden, output) in zip(shape.components, owned):
        values = component.features.values(x).T
        for layer in hidden:
            values = np.tanh(layer[0] + values @ layer[1:])
        zero = 0 if has_bias else -1 if hidden else component.features.at_zero(np.r_[1, shape.origin])
        total = total + (values - zero) @ output
    assert_allclose(Forward(shape, params, x).outputs.T, total, atol=1e-12)
    assert_array_equal(assemble(bias, owned, intercepts), params)


@given(networks())
def test_precomputed_features_change_nothing(network):
    shape, params, x, _ = network
    quick, features = shape.precomputed(x)
    assert_allclose(Forward(quick, params, features).outputs, Forward(shape, params, x).outputs, atol=1e-12)
    assert_array_equal(quick.groups, shape.groups)


@given(networks(batches=[()]))
def test_derivative_of_the_features_by_the_inputs(network):
    shape, _, x, rng = network
    moves = np.vstack([0 * x[0], rng.normal(size=x[1:].shape)])
    for features in (component.features for component in shape.components):
        assert_allclose(features.tangents(x, moves), slope(features.values, x, moves), atol=1e-6)


@given(networks(batches=[()]))
def test_derivatives_by_random_intercepts(network):
    shape, params, x, rng = network
    shape = replace(shape, random=(RandomTerm(len(x), 4), RandomTerm(len(x) + 1, 2)))
    x = np.vstack([x, rng.integers(-1, 4, ROWS), rng.integers(-1, 2, ROWS)])
    params, direction = np.r_[params, rng.normal(size=6 * shape.n_outputs)], rng.normal(size=shape.n_params)
    forward, seeds = Forward(shape, params, x), rng.normal(size=(shape.n_outputs, 2, ROWS))
    jacobian = jacobian_by_differences(shape, params, x)
    expected = np.einsum("pmn,mrn->prn", jacobian[shape.n_weights :], seeds).reshape(-1, 2 * ROWS)
    assert_allclose(forward.random_jacobian(seeds).toarray(), expected, atol=1e-7)
    assert_allclose(forward.jvp(direction), np.tensordot(direction, jacobian, 1), atol=1e-6)


@given(networks(batches=[(3,)]))
def test_a_batch_is_its_networks_one_by_one(network):
    shape, params, x, _ = network
    assert_allclose(Forward(shape, params, x).outputs, [Forward(shape, each, x).outputs for each in params])
    assert_array_equal(join(shape.split(params)), params)


@given(networks(), st.integers(1, 3))
def test_jacobian(network, n_seeds):
    shape, params, x, rng = network
    seeds = rng.normal(size=(*params.shape[:-1], shape.n_outputs, n_seeds, ROWS))
    expected = np.einsum("...pmn,...mrn->...prn", jacobian_by_differences(shape, params, x), seeds)
    assert_allclose(Forward(shape, params, x).jacobian(seeds), expected, atol=1e-7)


@given(networks())
def test_products_with_the_jacobian(network):
    shape, params, x, rng = network
    forward, jacobian = Forward(shape, params, x), jacobian_by_differences(shape, params, x)
    seed, direction = rng.normal(size=forward.outputs.shape), rng.normal(size=params.shape)
    assert_allclose(forward.vjp(seed), np.einsum("...pmn,...mn->...p", jacobian, seed), atol=1e-7)
    assert_allclose(forward.jvp(direction), np.einsum("...pmn,...p->...mn", jacobian, direction), atol=1e-7)


@given(networks(HIDDEN))
def test_second_derivative_along_a_direction(network):
    shape, params, x, rng = network
    direction = rng.normal(size=params.shape)
    expected = slope(lambda p: Forward(shape, p, x).jvp(direction), params, direction)
    assert_allclose(Forward(shape, params, x).second_derivative(direction), expected, atol=1e-6)


@given(networks(batches=[()]))
def test_derivative_of_the_gradient(network):
    shape, params, x, rng = network
    seed, directions = rng.normal(size=(shape.n_outputs, ROWS)), rng.normal(size=(2, shape.n_params))
    expected = [slope(lambda p: Forward(shape, p, x).vjp(seed), params, direction) for direction in directions]
    assert_allclose(Forward(shape, params, x).vjp_derivative(seed, directions), expected, atol=1e-6)


@given(networks())
def test_moving_the_output_layer_equals_a_new_pass(network):
    shape, params, x, rng = network
    forward, moved, before = Forward(shape, params, x), params.copy(), params.copy()
    change = rng.normal(size=shape.split(params)[-1].shape)
    shape.split(moved)[-1][:] += change
    forward.move_output_layer(change)
    assert_allclose(forward.outputs, Forward(shape, moved, x).outputs, atol=1e-12)
    assert_array_equal(params, before)


@given(networks(HIDDEN))
def test_single_precision_stays_single(network):
    shape, params, x, rng = network
    single, double, direction = Forward(shape, params, x.astype("float32")), Forward(shape, params, x), params / 3
    for of in (lambda f: f.outputs, lambda f: f.vjp(f.outputs), lambda f: f.second_derivative(direction)):
        assert of(single).dtype == np.float32
        assert_allclose(of(single), of(double), rtol=1e-3, atol=1e-3)


@given(networks(HIDDEN, batches=[()]))
def test_equal_networks_have_one_canonical_form(network):
    shape, params, x, rng = network
    layers = shape.split(params.copy())
    for depth, (_, reader, rows) in enumerate(shape.wires):
        may_flip, width = shape.origin is None or reader > 0, shape.shapes[depth][1]
        shuffle = np.eye(width)[rng.permutation(width)] * rng.choice([-1, 1] if may_flip else [1], width)
        layers[depth] = layers[depth] @ shuffle
        layers[reader][rows] = shuffle.T @ layers[reader][rows]
    assert_allclose(canonical(shape, join(layers)), canonical(shape, params))
    assert_allclose(Forward(shape, canonical(shape, params), x).outputs, Forward(shape, params, x).outputs, atol=1e-12)
