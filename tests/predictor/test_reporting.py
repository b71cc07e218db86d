"""The map between standardised tanh weights and logistic weights in the data's own units."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.genmod import families as glm

from nnstat.data.observations import Observations
from nnstat.data.standardiser import standardise
from nnstat.families import Outcome, read_family
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.predictor.curve_basis import curve_basis
from nnstat.predictor.features import Columns, Mixtures, Stacked
from nnstat.predictor.layout import Component, Predictor
from nnstat.terms.term import Term

ROWS = 30
TERMS = [Term("a", (0,), ("a",), False), Term("b", (1,), ("b",), False), Term("g", (2, 3), ("g",), True)]
NAMES = ("a", "b", "g1", "g2")
FUNCTIONS = {"": lambda values: values, "logistic": expit, "cos": np.cos}


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    exog = np.column_stack([rng.normal([1e4, 0], [300, 1e-3], (ROWS, 2)), np.eye(3)[np.arange(ROWS) % 3, 1:]])
    responses = [
        (glm.Gaussian(), rng.normal([50, 0], [10, 0.01], (ROWS, 2)).T),
        (glm.Gamma(), rng.gamma(3, 100, (1, ROWS))),
        ("multinomial", rng.permutation(ROWS)[None] % 4.0),
    ]
    (base, endog), bias = draw(st.sampled_from(responses)), draw(st.booleans())
    family = read_family(base, None, Outcome(("y", "z")[: len(endog)], endog))
    data = Observations(exog, endog, np.ones(ROWS), np.ones(ROWS))
    standard = standardise(data, TERMS, family, has_bias=bias, scale_responses=True)
    scaling, numbers = standard.scaling, standard.scaling.rows_of([0, 1])
    columns = Columns.first(scaling.groups, range(4))
    curves = curve_basis(scaling.standardise(exog), data.weights, numbers, [np.inf, 1.5])
    mixed = Mixtures(curves, rng.normal(size=(2, 1 + len(curves))), np.arange(2), numbers, "t")
    first = Component(columns, draw(st.sampled_from([(), (2,), (3, 2)])))
    others = [Component(curves, prior="evidence"), Component(Stacked((mixed, columns)), (2,))]
    components = (first, *(other for other in others if draw(st.booleans())))
    shape = Predictor(components, standard.family.n_outputs, None if bias else scaling.origin)
    params = rng.normal(size=shape.n_params)
    shape.split(params)[-1][0] *= bias
    return Network(shape, scaling, standard.family, NAMES, params, 0 * params), exog


@given(networks())
def test_round_trip(case):
    network, _ = case
    reporting, changes = network.unit_map, np.outer([1, -2], network.params)
    assert_allclose(reporting.to_standard(reporting.to_raw(network.params)), network.params, atol=1e-7)
    assert_allclose(reporting.standard_changes(reporting.raw_changes(changes)), changes, atol=1e-7)


@given(networks())
def test_reported_weights_and_logistic_units_give_the_linear_predictor(case):
    network, exog = case
    values = dict(zip(NAMES, exog.T), Intercept=np.ones(ROWS))
    for name, function, bias, weights in network.unit_map.definitions:
        values[name] = FUNCTIONS[function](bias + sum(weight * values[source] for source, weight in weights.items()))
    for layer, weights in zip(network.unit_map.layers, network.unit_map.split(network.reported)):
        sums = weights.T @ [values[name] for name in layer.row_names]
        values |= dict(zip(layer.targets, expit(sums)))
    assert_allclose(sums, network.predict(exog, readout=Readout(network.family, "linear")), rtol=1e-6)
