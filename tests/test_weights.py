"""What frequency and variance weights mean, in every kind of fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from nnstat import NeuralNetRegression

model = NeuralNetRegression.from_formula


@pytest.fixture
def rows():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"u": rng.normal(size=160), "site": rng.integers(0, 12, 160), "times": rng.integers(1, 4, 160)}
    )
    frame["v"] = 0.6 * frame.u + rng.normal(size=160)
    truth = np.sin(1.5 * frame.u) + 0.4 * frame.v
    frame["y"] = truth + 0.4 * rng.normal(size=12)[frame.site] + 0.5 * rng.normal(size=160)
    frame["flag"] = 1 * (rng.random(160) < expit(2 * truth))
    frame["count"] = rng.poisson(np.exp(truth))
    frame["grade"] = np.digitize(2 * truth + rng.logistic(size=160), [-1, 0, 1.5])
    frame["population"] = np.round(rng.lognormal(7, 0.5, 160))
    return frame


@pytest.mark.parametrize("hidden", ["auto", 3])
@pytest.mark.parametrize("formula", ["y ~ u + v", "flag ~ u + v", "y ~ u + v + random(site)"])
def test_frequency_weights_are_repeated_rows(rows, formula, hidden):
    repeated = rows.loc[rows.index.repeat(rows.times)].sample(frac=1, random_state=0)
    counted = model(formula, rows, hidden=hidden, freq_weights="times").fit()
    listed = model(formula, repeated, hidden=hidden).fit()
    assert_allclose(counted.predict(rows), listed.predict(rows), atol=1e-6)
    assert_allclose(counted.get_margeff().summary_frame(), listed.get_margeff().summary_frame(), rtol=1e-4)


def test_frequency_weights_decide_what_fills_a_gap_and_where_quartiles_lie(rows):
    rows["times"] += 5 * (rows.v > 1)
    rows.loc[:9, "v"] = np.nan
    repeated = rows.loc[rows.index.repeat(rows.times)]
    counted = model("y ~ u * v", rows, hidden=0, missing="keep", freq_weights="times").fit()
    listed = model("y ~ u * v", repeated, hidden=0, missing="keep").fit()
    assert_allclose(counted.params, listed.params)
    by_quartile = counted.get_margeff(variables="v", by="u").margeff
    pd.testing.assert_series_equal(by_quartile, listed.get_margeff(variables="v", by="u").margeff)
    assert by_quartile.index.get_level_values("u").tolist() == pd.qcut(repeated.u, 4).cat.categories.tolist()


def test_equal_rows_in_different_groups_may_come_in_any_order(rows):
    rows["u"] = rows.u.round()
    fits = [model("flag ~ u + random(site)", each, hidden=2).fit() for each in (rows, rows[::-1])]
    assert_allclose(fits[0].predict(rows), fits[1].predict(rows), atol=1e-8)


@pytest.mark.parametrize(
    "formula, family",
    [
        ("flag ~ u + v", None),
        ("count ~ u + v", "poisson"),
        ("count ~ u + v", "negative_binomial"),
        ("grade ~ u + v", "ordinal"),
        ("times + flag ~ u + v", "survival"),
    ],
)
def test_the_units_of_weights_on_single_observations_do_not_matter(rows, formula, family):
    large = model(formula, rows, family=family, var_weights=rows.population).fit()
    small = model(formula, rows, family=family, var_weights=rows.population / rows.population.sum()).fit()
    assert large.edf < 25
    assert_allclose(large.get_margeff().summary_frame(), small.get_margeff().summary_frame(), rtol=1e-3, atol=1e-9)


def test_the_linear_model_keeps_statsmodels_meaning_of_a_weight(rows):
    ours = model("flag ~ u + v", rows, hidden=0, var_weights="population").fit()
    theirs = smf.glm("flag ~ u + v", rows, family=sm.families.Binomial(), var_weights=rows.population).fit()
    assert_allclose(ours.bse, theirs.bse, rtol=1e-5)


def test_a_whole_count_has_a_distribution_on_the_whole_numbers_under_any_weights(rows):
    fit = model("count ~ u + v", rows, family="poisson", hidden=0, var_weights=1 + rows.u**2).fit()
    assert np.isfinite(fit.resid_quantile).all()


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
@pytest.mark.parametrize("absent", [0, 1, 3])
def test_a_numbered_class_without_weight_is_left_out(rows, family, absent):
    weighted = model("grade ~ u", rows, family=family, hidden=0, freq_weights=1 * (rows.grade != absent)).fit()
    dropped = model("grade ~ u", rows[rows.grade != absent], family=family, hidden=0).fit()
    pd.testing.assert_series_equal(weighted.bse, dropped.bse)


def test_a_far_row_of_no_weight_changes_nothing(rows):
    rows.loc[0, ["u", "times"]] = 1e6, 0
    with_row, without = (
        model("count ~ u + v", each, family="poisson", freq_weights="times").fit() for each in (rows, rows[1:])
    )
    assert str(with_row.summary()) == str(without.summary())


def test_influence_leaves_out_the_rows_of_no_weight(rows):
    fit = model("y ~ u", rows, hidden=0, var_weights=1.0 * (rows.index % 3 > 0)).fit()
    expected = smf.ols("y ~ u", rows[rows.index % 3 > 0]).fit().get_influence().summary_frame()
    pd.testing.assert_series_equal(fit.get_influence().summary_frame().hat_diag, expected.hat_diag)
    assert fit.model.data.row_labels.equals(expected.index)


def test_weights_is_answered_with_its_two_meanings(rows):
    with pytest.raises(TypeError, match="freq_weights for counts .* var_weights for precisions"):
        model("y ~ u", rows, weights="times")
