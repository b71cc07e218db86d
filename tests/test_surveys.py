"""Sampling weights, strata and sampling units. test_against_r.py holds the figures of R's survey."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from nnstat import NeuralNetRegression, compare
from nnstat.validation import splits

formula = NeuralNetRegression.from_formula
DESIGN = {"cov_type": "survey", "cov_kwds": {"groups": "unit", "strata": "stratum"}}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"stratum": np.arange(360) // 45, "unit": np.arange(360) // 15 % 3})
    rows["x"] = rng.normal(size=360) + rows.stratum / 4 + rng.normal(size=24).repeat(15)
    rows["t"] = rng.integers(2, size=360)
    rows["y"] = np.sin(rows.x) + rows.t * rows.x + rng.normal(size=360) / 2
    return rows.assign(w=1 / (0.1 + expit(rows.x)))


@pytest.fixture(scope="module")
def fit(data):
    return formula("y ~ x + t", data, sampling_weights="w").fit(**DESIGN)


def error_of_mean(values, rows):
    """The textbook's, for three units in each stratum."""
    shares = rows.w / rows.w.sum()
    totals = (shares * (values - shares @ values)).groupby([rows.stratum, rows.unit]).sum()
    return np.sqrt(3 * totals.groupby("stratum").var().sum())


def test_a_mean_has_the_textbooks_error_and_degrees_of_freedom(data):
    results = formula("y ~ 1", data, hidden=0, sampling_weights="w").fit(**DESIGN)
    assert results.params.iloc[0] == pytest.approx(np.average(data.y, weights=data.w))
    assert results.bse.iloc[0] == pytest.approx(error_of_mean(data.y, data))
    assert (results.nobs, results.df_resid_inference, results.use_t) == (360, 16, True)


def test_the_linearity_test_is_the_wald_test_of_what_it_adds(data):
    """Three values leave only the parabola. The score's covariance is then near that of the wider model."""
    rows = data.assign(x=np.arange(360) % 3)
    rows["y"] += 0.3 * rows.x**2
    test = formula("y ~ x", rows, hidden=0, sampling_weights="w").fit(**DESIGN).linearity_test()
    wider = formula("y ~ x + I(x**2)", rows, hidden=0, sampling_weights="w").fit(**DESIGN)
    assert (test.df_num, test.df_denom) == (1, 16)
    assert test.fvalue == pytest.approx(wider.tvalues.iloc[-1] ** 2, rel=0.2)


def test_a_domain_keeps_the_units_that_have_no_row_in_it(data):
    inside = data.x > 1.5
    assert inside.groupby([data.stratum, data.unit]).sum().min() == 0
    results = formula("y ~ 1", data, subset=inside, hidden=0, sampling_weights="w").fit(**DESIGN)
    assert results.bse.iloc[0] == pytest.approx(error_of_mean(data.y, data.assign(w=data.w * inside)))


def test_an_average_effect_allows_for_the_sampling_of_the_inputs(data):
    results = formula("y ~ x * t", data, hidden=0, sampling_weights="w").fit(**DESIGN)
    given_inputs = results.t_test([0, 0, 1, np.average(data.x, weights=data.w)])
    own_effects = results.predict(data.assign(t=1)) - results.predict(data.assign(t=0))
    effects = results.get_margeff()
    assert effects.margeff["t"] == pytest.approx(given_inputs.effect[0])
    assert effects.margeff_se["t"] == pytest.approx(np.hypot(given_inputs.sd[0], error_of_mean(own_effects, data)))
    slopes = results.predict(data.assign(x=data.x + 1)) - results.predict(data)
    given_inputs = results.t_test([0, 1, 0, np.average(data.t, weights=data.w)])
    assert effects.margeff_se["x"] == pytest.approx(np.hypot(given_inputs.sd[0], error_of_mean(slopes, data)))
    assert_allclose(results.bootstrap(400).get_margeff().margeff_se, effects.margeff_se, rtol=0.15)


def test_the_weights_have_no_units_and_ask_for_design_based_errors(data):
    first, second = (formula("y ~ x + t", data, sampling_weights=unit * data.w).fit() for unit in (1, 2.0**20))
    assert first.cov_type == "survey"
    assert_allclose(first.get_margeff().summary_frame(), second.get_margeff().summary_frame())


def test_leverages_are_those_of_whole_rows(data):
    results = formula("y ~ x + t", data, hidden=0, sampling_weights="w").fit()
    assert results.get_influence().hat_matrix_diag.sum() == pytest.approx(3)


def test_a_stratum_of_one_unit_is_centred_at_zero_and_named(data):
    rows = data.assign(unit=data.unit.where(data.stratum > 0, 0))
    results = formula("y ~ 1", rows, hidden=0, sampling_weights="w").fit(**DESIGN)
    shares = rows.w / rows.w.sum()
    totals = (shares * (rows.y - shares @ rows.y)).groupby([rows.stratum, rows.unit]).sum()
    assert results.bse.iloc[0] ** 2 == pytest.approx(3 * totals.groupby("stratum").var().sum() + totals[0, 0] ** 2)
    assert "One stratum has a single sampling unit" in " ".join(str(results.summary()).split())
    assert results.bootstrap(400).get_prediction(rows[:1]).summary_frame().mean_se[0] == pytest.approx(
        results.bse.iloc[0], rel=0.15
    )


def test_folds_keep_units_whole_and_share_out_the_strata(data, monkeypatch):
    drawn = []
    draw = splits.draw_folds
    monkeypatch.setattr(splits, "draw_folds", lambda *given: drawn.extend(draw(*given)) or drawn)
    results = formula("y ~ 1", data, hidden=0, sampling_weights="w").fit(**DESIGN)
    found = compare({"mean": results}, cv=3).iloc[0]
    losses = pd.Series(0.0, data.index)
    for fold in drawn:
        held = data.iloc[fold.rows]
        assert held.groupby("stratum").unit.agg(["nunique", "size"]).to_numpy().tolist() == [[1, 15]] * 8
        rest = data.drop(held.index)
        losses[held.index] = (held.y - np.average(rest.y, weights=rest.w)) ** 2
    assert_allclose(
        [found.cv_loss, found.cv_loss_se], [np.average(losses, weights=data.w), error_of_mean(losses, data)]
    )


def test_a_saved_fit_keeps_its_design(data, fit):
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(loaded.get_margeff().summary_frame(), fit.get_margeff().summary_frame())
    loaded.remove_data()
    assert str(loaded.summary()) == str(fit.summary())
    assert "Strata" in str(fit.summary())


@pytest.mark.parametrize(
    "text, options, settings, message",
    [
        ("y ~ x", {"sampling_weights": "x"}, {}, "must not be negative"),
        ("y ~ x", {"sampling_weights": "w", "freq_weights": "t"}, {}, "not both"),
        ("y ~ x + random(stratum)", {"sampling_weights": "w"}, {}, "random term"),
        ("y ~ x", {"sampling_weights": "w"}, {"cov_type": "HC1"}, "must be 'survey'"),
        ("y ~ x", {"freq_weights": "t"}, {"cov_type": "survey"}, "not freq_weights"),
        ("y ~ x", {}, {"cov_type": "survey", "cov_kwds": {"fpc": "w"}}, "takes the keys"),
        ("y ~ x", {}, {"cov_type": "survey", "cov_kwds": {"strata": "absent"}}, "absent"),
        ("y ~ x", {}, {"cov_type": "survey", "cov_kwds": {"groups": "unit", "strata": "unit"}}, "two sampling units"),
    ],
)
def test_refusals(data, text, options, settings, message):
    with pytest.raises(ValueError, match=message):
        formula(text, data, hidden=0, **options).fit(**settings)


def test_an_oversampled_group_keeps_its_precision():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"is_rare": np.arange(600) % 2 == 0, "y": rng.random(600) < 0.3})
    model = formula("y ~ is_rare", rows.assign(w=np.where(rows.is_rare, 1, 20)), sampling_weights="w")
    assert model.fit().get_margeff().margeff_se.item() == pytest.approx(np.sqrt(0.3 * 0.7 * 2 / 300), rel=0.08)
