"""Fits to imputed copies. test_against_r.py holds the figures of R's mice."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import chdtrc

import nnstat
from nnstat.inference.covariance.estimates import Test as OneTest
from nnstat.pooling.rubin import pool_tests
from nnstat.sklearn import NeuralNetRegressor

formula = nnstat.NeuralNetRegression.from_formula


@pytest.fixture(scope="module")
def copies():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(-2, 2, 200), "z": rng.normal(size=200), "g": rng.choice(list("abc"), 200)})
    rows["y"] = rows.x**2 + rows.z + (rows.g == "b") + rng.normal(size=200) / 2
    rows["flag"] = np.where(rows.y > 1.5, "high", "low")
    is_missing = rng.random(200) < 0.3
    return [rows.assign(z=rows.z + is_missing * rng.normal(size=200) / 2) for _ in range(4)]


@pytest.fixture(scope="module")
def pooled(copies):
    return nnstat.pool(formula("y ~ x + z + g", rows).fit() for rows in copies)


def rubin(values, errors):
    return np.mean(values, axis=0), np.sqrt(np.mean(np.square(errors), axis=0) + 1.25 * np.var(values, axis=0, ddof=1))


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.get_margeff(),
        lambda fit: fit.get_margeff(method="dyex", at={"x": [0, 1]}, variables="z"),
        lambda fit: fit.get_margeff(by="g", variables="z").pairwise(),
        lambda fit: fit.contrast({"x": 1}, {"x": 0}),
    ],
)
def test_effects_follow_rubins_rules(pooled, ask):
    own = [ask(fit) for fit in pooled.fits]
    found = ask(pooled)
    expected = rubin([each.margeff for each in own], [each.margeff_se for each in own])
    assert_allclose([found.margeff, found.margeff_se], expected)
    assert (found.df < np.max([each.df for each in own])).all()
    assert found.summary_frame().fmi.between(0, 1).all()


def test_only_the_imputed_variable_lacks_much_information(pooled):
    fmi = pooled.get_margeff().fmi
    assert fmi["z"] > 0.1
    same = nnstat.pool([pooled.fits[0]] * 3)
    assert (same.get_margeff().fmi < 0.05).all()
    assert_allclose(same.shape_tests(), pooled.fits[0].shape_tests(), rtol=1e-6)


def test_a_curve_has_one_grid_and_groups_have_one_set_of_limits(pooled):
    curve = pooled.partial_dependence("z")
    own = [fit.partial_dependence("z", values=curve.index) for fit in pooled.fits]
    assert curve.index.equals(pooled.fits[0].partial_dependence("z").index)
    assert_allclose(
        [curve["mean"], curve.mean_se], rubin([each["mean"] for each in own], [each.mean_se for each in own])
    )
    assert pooled.get_margeff(by="z").index.equals(pooled.fits[0].get_margeff(by="z").index)


def test_whether_an_effect_is_a_slope_or_that_of_one_more_is_decided_once(copies):
    whole = copies[0].assign(x=(1.5 * copies[0].x).round())
    nearly = whole.assign(x=whole.x + 1e-3 * (whole.index == 0))
    fits = [formula("y ~ x + z", rows).fit() for rows in (whole, nearly)]
    steps, slope = (fit.get_margeff(at={"x": 1}, debias=False).margeff["x"] for fit in fits)
    assert abs(steps - slope) > 0.2
    assert nnstat.pool(fits).get_margeff(at={"x": 1}, debias=False).margeff["x"] == pytest.approx(steps, abs=0.05)


def test_tests_find_what_was_planted(pooled):
    assert (pooled.wald_test_terms().table.pvalue < 0.001).all()
    assert pooled.shape_tests().curved["x"] < 0.001 < pooled.shape_tests().curved["z"]
    assert pooled.linearity_test().pvalue < 0.001 < pooled.interaction_test("x", "z").pvalue


def test_chi_squares_are_pooled_by_the_d2_rule():
    found = pool_tests([OneTest(pvalue=chdtrc(3, square), df_constraint=3) for square in (5.0, 9.0, 12.0, 7.5)])
    assert_allclose([found.statistic, found.df_denom, found.pvalue], [1.689075, 21.51773, 0.1991104], rtol=1e-5)


def test_a_linear_models_test_of_one_coefficient_is_its_t_test(copies):
    linear = nnstat.pool([formula("y ~ x + z", rows, hidden=0).fit() for rows in copies])
    assert_allclose(linear.wald_test_terms().table.pvalue, linear.pvalues[1:])
    assert_allclose(linear.conf_int()[1:], linear.get_margeff().conf_int())
    assert "Coefficients" in str(linear.summary())


def test_predictions_are_the_mean_of_the_fits(copies):
    fits = [formula("flag ~ x + z", rows, hidden=0).fit() for rows in copies]
    new = copies[0].assign(x=copies[0].x.mask(copies[0].index == 0))
    probabilities = nnstat.pool(fits).predict(new)
    assert_allclose(probabilities, np.mean([fit.predict(new) for fit in fits], axis=0))
    classes = nnstat.pool(fits).predict(new, which="class")
    assert pd.isna(classes[0]) and ((classes == "low") == (probabilities > 0.5)).all()


def test_plots_draw_the_pooled_numbers(pooled):
    [axes] = pooled.plot_effects("g", linear=False).axes
    drawn = np.concatenate([line.get_ydata() for line in axes.lines])
    assert all(np.isclose(drawn, mean).any() for mean in pooled.partial_dependence("g")["mean"])
    assert pooled.plot_effects("x").axes[0].lines and pooled.plot_margeff().axes[0].has_data()
    pyplot.close("all")


def test_it_is_saved_and_loaded(pooled, tmp_path):
    pooled.save(tmp_path / "pooled")
    for loaded in nnstat.load(tmp_path / "pooled"), pickle.loads(pickle.dumps(pooled)):
        assert_frame_equal(loaded.get_margeff().summary_frame(), pooled.get_margeff().summary_frame())
    assert "4 imputations" in str(pooled.summary())


def test_refusals(copies, pooled):
    def fit(text="y ~ x + z", rows=copies[1], cov_type=None, **options):
        return formula(text, rows, **{"hidden": 0} | options).fit(cov_type=cov_type)

    others = {
        "formula": fit("y ~ x"),
        "family": fit(family="student"),
        "options": fit(hidden=1),
        "rows": fit(rows=copies[1][1:]),
        "cov_type": fit(cov_type="HC1"),
        "not of DataFrame": copies[0],
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            nnstat.pool([fit(rows=copies[0]), other])
    with pytest.raises(ValueError, match="at least two"):
        nnstat.pool(fit())
    with pytest.raises(ValueError, match="linear models"):
        _ = pooled.params


def test_the_regressor_gives_the_predictive_standard_deviation(copies):
    rows = copies[0]
    regressor = NeuralNetRegressor(hidden=0).fit(rows[["x", "z"]], rows.y)
    mean, deviation = regressor.predict(rows[["x", "z"]], return_std=True)
    results = regressor.results_
    variance = (results.scale + results.get_prediction().se_mean ** 2) * results.df_resid / (results.df_resid - 2)
    assert_allclose([mean, deviation], [results.predict(), np.sqrt(variance)])
    both = NeuralNetRegressor(hidden=0).fit(rows[["x"]].to_numpy(), rows[["y", "z"]])
    assert [each.shape for each in both.predict(rows[["x"]].to_numpy(), return_std=True)] == [(200, 2)] * 2


def test_the_summary_averages_random_effects(copies):
    pooled = nnstat.pool(formula("y ~ x + z + random(g)", rows, hidden=0).fit() for rows in copies)
    expected = np.mean([fit.random_variances["g"] ** 0.5 for fit in pooled.fits])
    line = next(line for line in str(pooled.summary()).splitlines() if line.startswith("g: sd(Intercept)"))
    assert float(line.split()[-1]) == pytest.approx(expected, abs=1e-4)
