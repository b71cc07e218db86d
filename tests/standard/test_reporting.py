"""The map between standardised tanh weights and logistic weights in the data's own units."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.genmod import families as glm

from nnstat.fitting.record import Network
from nnstat.network.architecture import Architecture
from nnstat.standard.prepare import Observations, standardise

ROWS = 30
TERMS = [([0], False), ([1], False), ([2, 3], True)]


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    exog = np.column_stack([rng.normal([1e4, 0], [300, 1e-3], (ROWS, 2)), np.eye(3)[np.arange(ROWS) % 3, 1:]])
    responses = [
        (glm.Gaussian(), rng.normal([50, 0], [10, 0.01], (ROWS, 2)).T),
        (glm.Gamma(), rng.gamma(3, 100, (1, ROWS))),
        (4, rng.permutation(ROWS)[None] % 4.0),
    ]
    (base, endog), bias = draw(st.sampled_from(responses)), draw(st.booleans())
    standard = standardise(Observations(exog, endog, np.ones(ROWS), np.ones(ROWS)), TERMS, base, bias, True)
    hidden, origin = draw(st.sampled_from([(), (2,), (3, 2)])), None if bias else standard.scaling.origin
    shape = Architecture(4, hidden, standard.family.n_outputs, draw(st.booleans()), origin)
    params = rng.normal(size=shape.n_params)
    shape.split(params)[-1][0] *= bias
    return Network(shape, standard.scaling, standard.family, params, 0 * params), exog


@given(networks())
def test_round_trip(case):
    network, _ = case
    reporting, changes = network.reporting, np.outer([1, -2], network.params)
    assert_allclose(reporting.to_standard(reporting.to_raw(network.params)), network.params, atol=1e-7)
    assert_allclose(reporting.standard_changes(reporting.raw_changes(changes)), changes, atol=1e-7)


@given(networks())
def test_reported_weights_and_logistic_units_give_the_linear_predictor(case):
    network, exog = case
    shape, values = network.architecture, exog
    *hidden, output = network.reporting.split(network.reporting.to_raw(network.params))
    for layer in hidden:
        values = expit(layer[0] + values @ layer[1:])
    sources = [np.ones(ROWS)] * (shape.origin is None) + [values] + [exog] * bool(shape.skip and hidden)
    assert_allclose(np.column_stack(sources) @ output, network.predict(exog, linear=True).T, rtol=1e-7)
