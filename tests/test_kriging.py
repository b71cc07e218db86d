"""Kriging: its algebra, its neighbours, what it gains, and its intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit

from nnstat import NeuralNetRegression
from nnstat.kriging.estimation import _Descent
from nnstat.kriging.neighbours import nearest
from nnstat.kriging.process import Metric, Observed, Process
from nnstat.sklearn import NeuralNetClassifier, NeuralNetRegressor

formula = NeuralNetRegression.from_formula


@pytest.fixture(scope="module")
def field():
    """A rough field with a slanted grain, and a covariate. The last 400 rows are new."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((1400, 3)), columns=["east", "north", "x"])
    points = np.column_stack([data.east + data.north, (data.east - data.north) / 3])
    data["truth"] = np.linalg.cholesky(np.exp(-8 * cdist(points, points))) @ rng.normal(size=len(data)) + data.x
    data["y"] = data.truth + 0.3 * rng.normal(size=len(data))
    data["counts"] = rng.poisson(np.exp(1 + data.truth))
    data["event"] = rng.random(len(data)) < expit(2 * data.truth - 1)
    return data[:1000], data[1000:]


@pytest.fixture(scope="module")
def fit(field):
    return formula("y ~ east + north + x", field[0], hidden=0).fit()


@pytest.fixture(scope="module")
def kriged(fit):
    return fit.kriging(on=["east", "north"])


def small_process(width):
    rng = np.random.default_rng(0)
    metric = Metric(np.ones(width), np.eye(width) if width < 5 else None)
    return Process(rng.random((20, width)), rng.normal(size=(2, 20)), rng.uniform(0.5, 2, (2, 20)), metric, 1.7)


def test_with_every_site_as_a_neighbour_it_is_exact_kriging():
    process = small_process(2)
    points = np.random.default_rng(1).random((5, 2))
    cross = 1.7 * np.exp(-cdist(process.sites, points))
    for mean, variance, score, information in zip(*process.predict(points), process.scores, process.information):
        weights = np.linalg.solve(1.7 * np.exp(-cdist(process.sites, process.sites)) + np.diag(1 / information), cross)
        assert_allclose(mean, score / information @ weights, atol=1e-6)
        assert_allclose(variance, 1.7 - np.sum(weights * cross, axis=0), atol=1e-6)


@pytest.mark.parametrize("owners", [[0, 1, 2], [0, 0, 1, 2, 2]])
def test_the_gradient_is_that_of_the_log_score(owners):
    process = small_process(len(owners))
    left_out = Observed(np.arange(20), process.scores, process.information)
    descent = _Descent(process, np.array(owners), 1.5)

    def local(values):
        descent._move(values)
        return descent.process.local(process.sites, np.tile(np.arange(20), (20, 1)), left_out)

    def loss(values):
        found = local(values)
        inflation = 1 + left_out.information * found.variances
        squares = (left_out.scores - left_out.information * found.means) ** 2 / left_out.information
        return np.sum(np.log(inflation) + squares / inflation / descent._scales)

    values = np.random.default_rng(2).normal(0, 0.3, len(descent._values))
    gradient = descent._gradient(local(values), left_out)
    differences = [(loss(values + step) - loss(values - step)) / 2e-3 for step in 1e-3 * np.eye(len(values))]
    assert_allclose(gradient, differences, atol=1e-3)


def test_a_spill_tree_finds_most_neighbours_whatever_the_other_queries():
    points, queries = np.split(np.random.default_rng(0).normal(size=(10_100, 6)), [10_000])
    found = nearest(points, queries, 10)
    exact = np.argsort(cdist(queries, points))[:, :10]
    assert np.mean([np.isin(row, own).mean() for row, own in zip(exact, found)]) > 0.85
    assert set(nearest(points, queries[:1], 10)[0]) == set(found[0])


def test_a_field_is_predicted_with_honest_intervals(field, fit, kriged):
    new = field[1]
    table = kriged.get_prediction(new).summary_frame()
    assert_allclose(table["mean"], kriged.predict(new))
    assert np.std(table["mean"] - new.truth) < 0.55 * np.std(fit.predict(new) - new.truth)
    assert 0.91 < new.y.between(table.obs_ci_lower, table.obs_ci_upper).mean() < 0.985
    assert 0.9 < new.truth.between(table.mean_ci_lower, table.mean_ci_upper).mean() < 0.99


@pytest.mark.parametrize("response, family, factor", [("counts", "poisson", 1), ("event", "binomial", 2)])
def test_counts_and_classes_gain_on_the_links_scale(field, response, family, factor):
    old, new = field
    fit = formula(f"{response} ~ east + north + x", old, family=family, hidden=0).fit()
    errors = [np.std(each.predict(new, "linear") - factor * new.truth) for each in (fit, fit.kriging())]
    assert errors[1] < 0.8 * errors[0]


def test_without_local_structure_it_is_the_fit():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 6))).add_prefix("x")
    fit = formula("x0 ~ .", data, hidden=0).fit()
    assert_allclose(fit.kriging().get_prediction().summary_frame(), fit.get_prediction().summary_frame())


def test_a_process_replaces_a_fit_that_would_stray_in_a_gap():
    rng = np.random.default_rng(0)
    time = np.sort(rng.uniform(0, 100, 800))
    walk = np.cumsum(np.sqrt(np.diff(time, prepend=0)) * rng.normal(size=800))
    kriged = formula("y ~ time", pd.DataFrame({"time": time, "y": walk}), hidden=0).fit().kriging()
    assert walk.min() < kriged.predict({"time": 1e4}).item() < walk.max()


def test_frequency_weights_are_repeated_rows(field):
    old, new = field
    old = old[:150].assign(times=1 + np.arange(150) % 3)
    weighted = formula("y ~ east + north", old, hidden=0, freq_weights="times").fit()
    repeated = formula("y ~ north + east", old.loc[old.index.repeat(old.times)][::-1], hidden=0).fit()
    assert_allclose(weighted.kriging().predict(new), repeated.kriging().predict(new), atol=1e-3)


def test_it_is_stored_as_its_fit(field):
    kriged = (
        formula("counts ~ east + north + x", field[0][:200], family="poisson", hidden=0)
        .fit()
        .kriging(["east", "north"])
    )
    assert_allclose(pickle.loads(pickle.dumps(kriged)).predict(field[1]), kriged.predict(field[1]))


def test_mistakes_are_named(field, fit):
    with pytest.raises(ValueError, match="does not use"):
        fit.kriging(on="height")
    with pytest.raises(ValueError, match="at least one"):
        fit.kriging(on=[])
    bare = formula("np.exp(y) ~ x", field[0][:50], hidden=0).fit()
    bare.remove_data()
    with pytest.raises(ValueError, match="remove_data"):
        bare.kriging()


@pytest.mark.parametrize("kind, response", [(NeuralNetRegressor, "y"), (NeuralNetClassifier, "event")])
def test_the_estimators_krige(field, kind, response):
    field = field[0][:400], field[1]
    old, new = (data[["east", "north"]] for data in field)
    plain, kriging = (kind(0, kriging=each).fit(old, field[0][response]) for each in (False, True))
    assert kriging.score(new, field[1][response]) > plain.score(new, field[1][response]) + 0.03
    if kind is NeuralNetClassifier:
        assert_allclose(pickle.loads(pickle.dumps(kriging)).predict_proba(new), kriging.predict_proba(new))
    else:
        assert kriging.predict(new, return_std=True)[1].mean() < 0.8 * plain.predict(new, return_std=True)[1].mean()
