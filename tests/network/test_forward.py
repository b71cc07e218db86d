"""The forward pass against its definition, and each of its derivatives against differences."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nnstat.network.architecture import Architecture, canonical, join
from nnstat.network.forward import Forward

ROWS = 7
HIDDEN = [(1,), (3,), (3, 2), (2, 1, 3)]
BATCHES = [(), (1,), (3,)]


@st.composite
def networks(draw, hidden=((), *HIDDEN), batches=BATCHES):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    inputs, outputs = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    origin = rng.normal(size=inputs) if draw(st.booleans()) else None
    shape = Architecture(inputs, draw(st.sampled_from(hidden)), outputs, draw(st.booleans()), origin)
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
    *hidden, output = shape.split(params)
    values = inputs = x[1:].T
    for layer in hidden:
        values = np.tanh(layer[0] + values @ layer[1:])
    has_bias = shape.origin is None
    direct = inputs if has_bias else inputs - shape.origin
    sources = [values if has_bias else values + 1] * bool(hidden) + [direct] * (shape.skip or not hidden)
    assert_allclose(Forward(shape, params, x).outputs.T, has_bias * output[0] + np.hstack(sources) @ output[1:])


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
    assert_allclose(forward.pull(seed), np.einsum("...pmn,...mn->...p", jacobian, seed), atol=1e-7)
    assert_allclose(forward.tangents(direction)[-1], np.einsum("...pmn,...p->...mn", jacobian, direction), atol=1e-7)


@given(networks(HIDDEN))
def test_second_derivative_along_a_direction(network):
    shape, params, x, rng = network
    direction = rng.normal(size=params.shape)
    expected = slope(lambda p: Forward(shape, p, x).tangents(direction)[-1], params, direction)
    assert_allclose(Forward(shape, params, x).bend(direction), expected, atol=1e-6)


@given(networks(batches=[()]))
def test_derivative_of_the_gradient(network):
    shape, params, x, rng = network
    seed, directions = rng.normal(size=(shape.n_outputs, ROWS)), rng.normal(size=(2, shape.n_params))
    expected = [slope(lambda p: Forward(shape, p, x).pull(seed), params, direction) for direction in directions]
    assert_allclose(Forward(shape, params, x).pull_derivative(seed, directions), expected, atol=1e-6)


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
    for of in (lambda f: f.outputs, lambda f: f.pull(f.outputs), lambda f: f.bend(direction)):
        assert of(single).dtype == np.float32
        assert_allclose(of(single), of(double), rtol=1e-3, atol=1e-3)


@given(networks(HIDDEN, batches=[()]))
def test_equal_networks_have_one_canonical_form(network):
    shape, params, x, rng = network
    layers = shape.split(params.copy())
    for depth, width in enumerate(shape.hidden):
        may_flip = shape.origin is None or depth + 1 < len(shape.hidden)
        shuffle = np.eye(width)[rng.permutation(width)] * rng.choice([-1, 1] if may_flip else [1], width)
        layers[depth] = layers[depth] @ shuffle
        layers[depth + 1][1 : 1 + width] = shuffle.T @ layers[depth + 1][1 : 1 + width]
    assert_allclose(canonical(shape, join(layers)), canonical(shape, params))
    assert_allclose(Forward(shape, canonical(shape, params), x).outputs, Forward(shape, params, x).outputs, atol=1e-12)
