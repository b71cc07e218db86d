"""The short cuts for many outputs, and averages that share a lattice, against the plain ways."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from nnstat import NeuralNetRegression, NeuralNetResults
from nnstat._util.quadrature import Lattice, hermite_rule
from nnstat.inference.averages import rows
from nnstat.inference.covariance import layer_pairs
from nnstat.inference.covariance.inverses import invert, outer_product
from nnstat.inference.covariance.laplace import Laplace
from nnstat.inference.debiasing import heterogeneity, one_step, variance

CASES = {
    "classes": ("kind ~ a + b", {"family": "multinomial", "hidden": (3, 2), "skip": True, "penalty": 0.5}),
    "causes": ("time + end ~ a + b", {"family": "survival", "censored": 0, "hidden": 2, "penalty": 0.5}),
}


@pytest.fixture(scope="module", params=CASES)
def result(request):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    data["kind"] = (data.to_numpy() @ rng.normal(size=(2, 4)) + rng.gumbel(size=(200, 4))).argmax(axis=1)
    data = data.assign(time=rng.exponential(np.exp(data.a)), end=rng.integers(3, size=200))
    formula, options = CASES[request.param]
    return NeuralNetRegression.from_formula(formula, data, **options).fit()


def test_pairs_of_layers_give_what_the_jacobian_does(result, monkeypatch):
    def figures(least_outputs):
        monkeypatch.setattr(layer_pairs, "_MANY_OUTPUTS", least_outputs)
        fresh = result.get_robustcov_results("HC3")
        network = fresh.analysis.network
        assert layer_pairs.has_many_outputs(network) == (least_outputs == 2)
        moving = np.arange(network.predictor.slices[1].start, len(network.params))
        without_first_layer = Laplace.at(network, fresh.analysis.data, moving=moving).information
        found = fresh.get_prediction().se_mean, fresh.get_influence().hat_matrix_diag, fresh.get_margeff().margeff_se
        return without_first_layer, fresh.bse, *found

    for by_layers, plain in zip(figures(2), figures(99)):
        assert_allclose(by_layers, plain, rtol=1e-4, atol=1e-9)


def test_the_columns_of_a_factor_give_the_errors_that_gradients_do(result, monkeypatch):
    def errors(by_columns):
        monkeypatch.setattr(rows, "has_many_outputs", lambda network: by_columns)
        return result.get_margeff(at="all", variables="a", data={"a": [0, 1], "b": [1, -1]}).margeff_se

    assert_allclose(errors(True), errors(False), rtol=1e-6)


@pytest.mark.parametrize("rank", [5, 3])
def test_the_outer_product_of_a_root(rank):
    factor = np.random.default_rng(0).normal(size=(5, rank))
    root = invert(factor @ factor.T).root
    assert_allclose(outer_product(root), root @ root.T, atol=1e-12)


@pytest.mark.parametrize("sd", [0.1, 0.6, 2.0])
def test_a_lattice_averages_to_six_digits(sd):
    def function(outputs):
        return np.vstack([softmax(np.vstack([0 * outputs[0], outputs]), axis=0), np.exp(-np.exp(outputs[0]))])

    means = np.random.default_rng(0).normal(size=(2, 4))
    sds = sd * np.array([1, 1, 1.2, 1.5])
    nodes, weights = hermite_rule((300, 300))
    expected = [function(mean[:, None] + own * nodes.T) @ weights for mean, own in zip(means.T, sds)]
    lattice = Lattice(means, sds)
    assert_allclose(lattice.averages(function(lattice.points)).T, expected, atol=1e-6)


@pytest.fixture(scope="module")
def many_classes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 2)) @ [[1, 0.6], [0, 0.8]], columns=["a", "b"])
    utilities = np.column_stack([data.a, np.abs(data.b)]) @ rng.normal(size=(2, 8))
    data["kind"] = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
    return NeuralNetRegression.from_formula("kind ~ a + b", data, family="multinomial", hidden=8, penalty=1.0).fit()


def effects_anew(result):
    return NeuralNetResults(replace(result.analysis, known={})).get_margeff()


def test_mixtures_of_the_outputs_give_what_all_of_them_do(many_classes, monkeypatch):
    exact = effects_anew(many_classes)
    monkeypatch.setattr(variance, "_SEED_COST", 0)
    monkeypatch.setattr(one_step, "_topped_up", lambda covariance, *_: covariance)  # which would hide an error
    mixed = effects_anew(many_classes)
    monkeypatch.setattr(variance, "_SEED_COST", np.inf)
    plain = effects_anew(many_classes)
    assert_allclose(mixed.margeff, exact.margeff, rtol=1e-9)
    assert_allclose(mixed.margeff_se, plain.margeff_se, rtol=0.005)
    assert not np.allclose(mixed.margeff_se, plain.margeff_se, rtol=1e-6, atol=0)


def test_the_strongest_units_stand_for_all(many_classes, monkeypatch):
    exact = effects_anew(many_classes)
    monkeypatch.setattr(one_step, "_MOST_HIDDEN_WEIGHTS", 4 * 7)
    rough = effects_anew(many_classes)
    assert 0 < np.max(np.abs(rough.margeff - exact.margeff) / exact.margeff_se) < 0.3
    assert_allclose(rough.margeff_se, exact.margeff_se, rtol=0.1)


def test_draws_give_the_errors_of_each_rows_effects(many_classes, monkeypatch):
    def errors():
        return many_classes.get_margeff(at="all", variables="a", data={"a": [0, 1], "b": [1, -1]}).margeff_se

    exact = errors()
    monkeypatch.setattr(heterogeneity, "SMALL_SAMPLE", 0)
    assert 0 < np.abs(errors() / exact - 1).max() < 0.1
