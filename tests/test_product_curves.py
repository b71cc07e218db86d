"""Curves by level, and surfaces."""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import nnstat
from nnstat import NeuralNetRegression

formula = NeuralNetRegression.from_formula
BOTH = "y ~ g + curve(t, by=g) + curve(u, v)"
HEIGHTS = {"a": 0.0, "b": 1.0, "c": -1.5}


def truth(rows):
    return np.sin(rows.t) * rows.g.map(HEIGHTS) + np.sin(3 * rows.u) * np.cos(4 * rows.v)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    rows = pd.DataFrame({"t": rng.uniform(0, 6, 600), "g": rng.choice(list("abc"), 600), "u": rng.random(600)})
    rows["v"] = (rows.u + 2 * rng.random(600)) / 3
    return rows.assign(y=truth(rows) + rng.normal(0, 0.3, 600))


@pytest.fixture(scope="module")
def fit(data):
    return formula(BOTH, data).fit()


def test_the_truth_is_found_and_the_terms_stay_added(fit, data):
    assert np.std(fit.fittedvalues - truth(data)) < 0.08
    assert np.ptp(fit.predict(data.assign(u=0.2, v=0.3)) - fit.predict(data.assign(u=0.7, v=0.5))) < 1e-9
    assert {"t:g[a] (curve)", "t:g[c] (gentle curve)", "u:v (surface)"} <= set(fit.penalty.index)
    assert_allclose(fit.linear.fittedvalues, smf.ols("y ~ t * g + u * v", data).fit().fittedvalues, atol=1e-7)


def test_labels_units_and_order_do_not_matter(fit, data):
    other = data.assign(g=data.g.map({"a": "z", "b": "y", "c": "x"}), t=2000 - 3 * data.t, u=data.u / 50 + 1)
    again = formula("y ~ curve(v, u) + C(g, Sum) + curve(t, by=g)", other).fit()
    assert_allclose(again.fittedvalues, fit.fittedvalues, atol=0.01)


def test_effects_are_the_fitted_functions_and_cover_the_truth(fit, data):
    for name in "t", "u", "v":
        steps = [fit.predict(data.assign(**{name: data[name] + step})) for step in (1e-5, -1e-5)]
        slope = np.mean(steps[0] - steps[1]) / 2e-5
        assert fit.get_margeff(variables=name, debias=False).margeff[name] == pytest.approx(slope, abs=0.02)
    curves = fit.partial_dependence("t", by="g", values=[1.5, 4.5], reference=3)
    expected = np.outer(list(HEIGHTS.values()), np.sin([1.5, 4.5]) - np.sin(3)).ravel()
    assert (np.abs(curves["mean"] - expected) < 3 * curves["mean_se"]).all() and curves["mean_se"].max() < 0.15
    assert fit.interaction_test("t", "g").pvalue < 1e-6 and fit.interaction_test("u", "v").pvalue < 1e-6


def test_the_equation_the_file_and_the_plots(fit, data, tmp_path):
    columns = pd.DataFrame(fit.model.exog, columns=fit.model.exog_names)
    names = {"X": dict(columns), "logistic": expit, **data[["t", "u", "v"]]}
    exec(fit.equation(17), names)
    assert_allclose(names["y"], fit.fittedvalues, atol=1e-8)
    fit.save(tmp_path / "fit")
    assert nnstat.load(tmp_path / "fit").predict(data).equals(fit.predict(data))
    assert len(fit.plot_effects("t", by="g").axes[0].lines) >= 3
    assert fit.plot_surface("u", "v").axes[0].get_xlabel() == "u"
    plt.close("all")


def test_on_dask(fit, data):
    again = formula(BOTH, dd.from_pandas(data, npartitions=3)).fit()
    assert_allclose(again.predict(data), fit.fittedvalues, atol=0.01)


def test_a_periodic_curve_for_each_value_of_a_dummy(data):
    data = data.assign(late=(data.g == "c") * 1.0)
    mean = np.cos(data.t * np.pi + 2 * data.late)
    fit = formula("y ~ curve(t, by=late, period=2)", data.assign(y=data.y - truth(data) + mean)).fit()
    assert np.std(fit.fittedvalues - mean) < 0.06
    assert_allclose(fit.predict(data.assign(t=data.t + 4)), fit.fittedvalues, atol=1e-9)
