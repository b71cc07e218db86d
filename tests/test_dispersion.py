"""Counts, shares and amounts whose variance is not the family's, and zeros that are not in excess."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from nnstat import NeuralNetRegression

model = NeuralNetRegression.from_formula


@pytest.fixture
def rng():
    return np.random.default_rng(8)


@pytest.fixture
def rows(rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "group": rng.choice(list("abc"), 400)})
    return frame.assign(z=0.5 * frame.x + rng.normal(size=400), years=rng.uniform(1, 3, 400))


@pytest.mark.parametrize("hidden", ["auto", 0])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_shares_and_amounts_have_the_errors_of_their_own_variance(rows, rng, family, hidden):
    mean = expit(rows.x / 2 - 2)
    rows["y"] = rng.beta(40 * mean, 40 * (1 - mean))
    peer = smf.glm("y ~ x + z", rows, family=getattr(sm.families, family.title())()).fit(cov_type="HC0")
    found = model("y ~ x + z", rows, family=family, hidden=hidden).fit().get_margeff(which="linear")
    assert found.margeff_se["z"] == pytest.approx(peer.bse["z"], rel=0.2)


def test_proportions_of_given_trials_keep_the_binomial_variance(rows, rng):
    rows["y"] = np.round(rng.binomial(30, expit(rows.x)) / 30, 2)
    assert model("y ~ x", rows, family="binomial", hidden=0, var_weights=30).fit().scale == 1


def test_overdispersed_counts_with_excess_zeros_are_not_taken_for_curves(rows, rng):
    mean = np.exp(2.5 + 0.4 * rows.x)
    rows["y"] = rng.poisson(rng.gamma(2, mean / 2)) * (rng.random(400) > 0.3)
    fit = model("y ~ x + z", rows, family="zero_inflated_poisson").fit()
    robust = fit.linear.get_robustcov_results("HC0")
    assert fit.edf < 15 and fit.scale > 3
    assert_allclose(fit.linear.bse, robust.bse, rtol=0.25)


def test_zeros_that_are_not_in_excess_are_pointed_out(rows, rng):
    rows["y"] = rng.binomial(6, expit(rows.x / 3 - 1))
    with pytest.warns(PerfectSeparationWarning, match="no excess zeros"):
        fit = model("y ~ x", rows, family="zero_inflated_poisson", hidden=0).fit()
    assert not fit.converged


def test_a_steep_but_finite_inflation_is_not(rows, rng):
    rows["x"] = np.exp(1.5 * rows.x)
    rows["y"] = rng.poisson(4, 400) * (rng.random(400) > expit(1 - 2 * rows.x))
    fit = model("y ~ x", rows, family="zero_inflated_poisson", hidden=0).fit()
    assert fit.converged and fit.predict(which="linear-inflation").min() < -30


@pytest.mark.parametrize("family", ["poisson", "tweedie", "zero_inflated_negative_binomial"])
def test_a_level_of_zeros_is_named_in_a_warning_and_in_the_summary(rows, rng, family):
    rows["y"] = rng.poisson(3, 400) * (rng.random(400) > 0.3) * (rows.group != "c")
    with pytest.warns(PerfectSeparationWarning, match="where group is 'c'"):
        fit = model("y ~ x + group", rows, family=family).fit()
    summary = " ".join(str(fit.summary()).split())
    assert "where group is 'c'" in summary and "Leave out an input" not in summary


def test_an_exposure_moves_only_the_count_in_the_equation(rows, rng):
    rows["y"] = rng.poisson(2 * rows.years) * (rng.random(400) > 0.4)
    fit = model("y ~ x", rows, family="zero_inflated_poisson", hidden=0, exposure="years").fit()
    names = {"logistic": expit, "exp": np.exp, "log": np.log, "eta": {}, "x": rows.x, "exposure": rows.years}
    exec(fit.equation(17), names)
    assert_allclose(names["y"], fit.fittedvalues)


def test_a_beta_with_a_modelled_dispersion_keeps_its_typical_precision(rows, rng):
    precision = 30 * np.exp(rows.z / 2)
    rows["y"] = rng.beta(precision * expit(rows.x), precision * expit(-rows.x))
    params = model("y ~ x", rows, family="beta", hidden=0, variance="~ z").fit().params
    assert params["precision"] == pytest.approx(1 / np.mean(1 / precision), rel=0.2)
    assert params["dispersion:z"] == pytest.approx(-0.5, abs=0.15)


def test_a_default_that_ends_linear_is_the_linear_model(rows, rng):
    rows = rows[:60].assign(y=rows.x[:60] + rng.standard_cauchy(60))
    default, linear = (model("y ~ x + z", rows, family="student", hidden=hidden).fit() for hidden in ("auto", 0))
    assert_allclose([default.params, default.bse], [linear.params, linear.bse], rtol=1e-3)


def test_a_beta_with_a_modelled_precision_has_the_estimates_and_errors_of_maximum_likelihood():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4000)
    mean = 1 / (1 + np.exp(-1.5 - x))
    precision = np.exp(2.5 + 1.5 * x)
    data = pd.DataFrame({"x": x, "y": rng.beta(mean * precision, (1 - mean) * precision)})
    fit = NeuralNetRegression.from_formula("y ~ x", data, family="beta", variance="~ x", hidden=0).fit()
    peer = BetaModel.from_formula("y ~ x", data, exog_precision_formula="~ x").fit()
    assert np.abs((fit.params.values[:2] - peer.params.values[:2]) / peer.bse.values[:2]).max() < 0.1
    np.testing.assert_allclose(fit.bse.values[:2], peer.bse.values[:2], rtol=0.015)
