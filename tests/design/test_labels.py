"""Codes, labels and formulas as other programs write them."""

import datetime

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat import NeuralNetRegression

model = NeuralNetRegression.from_formula


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=240), "arm": rng.integers(1, 4, 240), "ward": rng.integers(1, 16, 240)})
    frame["y"] = frame.x + (frame.arm == 2) + rng.normal(size=16)[frame.ward] + 0.3 * rng.normal(size=240)
    return frame


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + (arm | ward)",
        "y ~ x + (1 + arm | ward)",
        "y ~ x + (1 | ward)",
        "y ~ x + (arm || ward)",
        "y ~ arm | ward",
        "y ~ linear(arm | ward)",
        "arm | ward ~ x",
    ],
)
def test_a_bar_is_refused(rows, formula):
    with pytest.raises(ValueError, match=r"has a bar.*random\(ward\)"):
        model(formula, rows)


def test_a_logical_or_inside_a_call_is_code(rows):
    formula = "y ~ I((arm == 1) | (ward > 9))"
    assert_allclose(model(formula, rows, hidden=0).fit().params, smf.ols(formula, rows).fit().params)


@pytest.mark.parametrize("dtype", [int, float])
def test_a_few_whole_numbers_as_text_are_levels(rows, dtype):
    typed = rows.assign(arm=rows.arm.astype(dtype).astype(str))
    fit = model("y ~ x + arm", typed, hidden=0).fit()
    assert_allclose(fit.params, smf.ols("y ~ x + arm", typed).fit().params)
    assert_allclose(fit.predict(rows), fit.fittedvalues)


def test_codes_as_text_keep_their_gaps_and_merge_their_spellings(rows):
    typed = rows.assign(arm=rows.arm.astype(str))
    typed.loc[:3, "arm"] = ["nan", " ", f"{rows.arm[2]}.0", f" {rows.arm[3]}"]
    fit = model("y ~ x + arm", typed, hidden=0).fit()
    assert_allclose(fit.params, smf.ols("y ~ x + C(arm)", rows[2:]).fit().params)
    assert fit.predict(typed).isna().tolist()[:3] == [True, True, False]


@pytest.mark.parametrize("formula", ["y ~ ward", "y ~ np.log(arm)", "y ~ curve(arm)", "arm ~ x"])
def test_text_stays_numbers_where_it_has_many_values_or_is_used_as_a_number(rows, formula):
    typed = rows.astype({"arm": str, "ward": str})
    assert_allclose(model(formula, typed, hidden=0).fit().params, model(formula, rows, hidden=0).fit().params)


SPELLINGS = {
    "whole": lambda ids: ids,
    "float": lambda ids: ids.astype(float),
    "text": lambda ids: ids.astype(str),
    "text of floats": lambda ids: ids.astype(float).astype(str),
    "padded": lambda ids: ids.astype(str).str.zfill(3),
    "bytes": lambda ids: ids.astype(str).map(str.encode),
}


@pytest.mark.parametrize("then", SPELLINGS)
def test_a_known_group_is_known_in_any_dtype(rows, then):
    fit = model("y ~ x + random(ward)", rows.assign(ward=SPELLINGS[then](rows.ward)), hidden=0).fit()
    for spell in SPELLINGS.values():
        assert_allclose(fit.predict(rows.assign(ward=spell(rows.ward))), fit.fittedvalues)


def test_a_day_is_one_group_as_a_timestamp_a_date_or_text(rows):
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(rows.ward, "D")
    fit = model("y ~ x + random(ward)", rows.assign(ward=days), hidden=0).fit()
    for same in days.map(datetime.datetime.date), days.dt.strftime("%Y-%m-%d"):
        assert_allclose(fit.predict(rows.assign(ward=same)), fit.fittedvalues)


def test_a_group_that_may_be_a_known_one_is_pointed_out(rows):
    fit = model("y ~ x + random(ward)", rows.assign(ward="w" + rows.ward.astype(str)), hidden=0).fit()
    with pytest.warns(ValueWarning, match="'W3'.*'w3'"):
        fit.predict({"x": 0, "ward": "W3"})
    fit = model("y ~ x + random(ward)", rows.assign(ward=2**60 + rows.ward), hidden=0).fit()
    with pytest.raises(ValueError, match="too long for floating point"):
        fit.predict({"x": 0, "ward": float(2**60 + 3)})


def test_the_refusal_of_a_text_event_does_not_guess_it(rows):
    rows["status"] = np.where(rows.x > 0, "dead", "living")
    with pytest.raises(ValueError, match="has 'dead', 'living'. Name the censored one"):
        model("ward + status ~ x", rows, family="survival")


def test_an_order_that_nobody_declared_is_not_trusted(rows):
    rows["arm"] = pd.Categorical(rows.arm, [3, 1, 2])
    with pytest.raises(ValueError, match="needs the order of 'arm'"):
        model("arm ~ x", rows, family="ordinal")
    rows["flag"] = pd.Categorical(1 * (rows.y > 0), [1, 0])
    assert model("flag ~ x", rows, hidden=0).fit().params["flag:x"] > 0


@pytest.mark.parametrize("formula", ["y ~ x + random(person)", "I(y > 0) ~ x + random(person)"])
def test_an_intercept_for_each_observation_is_refused(rows, formula):
    with pytest.raises(ValueError, match="one observation in each group"):
        model(formula, rows.assign(person=rows.index))


def test_but_for_counts_it_is_overdispersion(rows):
    rows["count"] = np.random.default_rng(0).poisson(np.exp(1 + rows.x))
    fit = model("count ~ random(person)", rows.assign(person=rows.index), family="poisson").fit()
    assert fit.random_variances["person"] == pytest.approx(rows.x.var(), rel=0.3)


@pytest.mark.parametrize("name", ["x_c1", "x_s1", "x_t1", "x_tamed", "x_curve", "h1_1"])
def test_generated_names_avoid_the_users(rows, name):
    rows[name] = np.cos(np.arange(240))
    rows["y"] += np.sin(2 * rows.x) + 2 * rows.x * rows[name] - rows.y / 1.2
    for formula in f"y ~ x + {name}", f"y ~ curve(x) + {name}":
        fit = model(formula, rows).fit()
        names = {"logistic": expit, "X": rows, **rows.drop(columns="y")}
        exec(fit.equation(17), names)
        assert fit.params.index.is_unique
        assert_allclose(names["y"], fit.fittedvalues, atol=1e-8)


def test_a_response_may_be_called_dispersion(rows):
    fit = model("dispersion ~ x", rows.rename(columns={"y": "dispersion"}), hidden=0, variance="~ x").fit()
    assert fit.params.index.is_unique and len(fit.params) == 4
