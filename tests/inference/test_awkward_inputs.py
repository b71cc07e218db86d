"""Inputs that are wild, periodic, splines, or functions of one another."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from nnstat import NeuralNetRegression

model = NeuralNetRegression.from_formula


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def rows(rng):
    frame = pd.DataFrame({"x": rng.normal(size=300), "hour": rng.uniform(0, 24, 300), "age": rng.integers(18, 66, 300)})
    frame["z"] = 0.5 * frame.x + rng.normal(size=300)
    return frame.assign(y=np.sin(1.5 * frame.x) + 0.3 * frame.z + 0.4 * rng.normal(size=300))


@pytest.mark.parametrize("options", [{}, {"hidden": 3}, {"penalty": 0.1}])
@pytest.mark.parametrize("wild", [2e4, -3e10])
def test_a_wild_input_does_not_flatten_the_fit(rows, options, wild):
    rows.loc[7, "x"] = wild
    found = model("y ~ x + z", rows, **options).fit().contrast({"x": 1}, {"x": -1})
    assert found.margeff.iloc[0] == pytest.approx(2 * np.sin(1.5), abs=0.35)


@pytest.mark.filterwarnings("ignore:.*code for a missing value")
@pytest.mark.parametrize("wild", [-1e20, 9.97e36])
def test_a_fill_value_that_swamps_an_input_is_refused(rows, wild):
    rows.loc[7, "x"] = wild
    with pytest.raises(ValueError, match="'x' has the value .* set it to NaN"):
        model("y ~ x + z", rows).fit()


def test_the_linear_model_keeps_a_wild_input(rows):
    rows.loc[7, "x"] = 3e10
    assert_allclose(model("y ~ x + z", rows, hidden=0).fit().params, smf.ols("y ~ x + z", rows).fit().params, 1e-5)


def test_a_periodic_curve_that_was_shrunk_out_keeps_its_error(rows):
    found = model("y ~ x + z + curve(hour, period=24)", rows).fit().contrast({"hour": 6}, {"hour": 18})
    assert found.margeff_se.iloc[0] == pytest.approx(2 * 0.4 * np.sqrt(2 / 300), rel=0.35)  # that of a sine wave


@pytest.mark.parametrize(
    "function",
    [np.square, np.log, np.sqrt, lambda age: (age - 40) ** 2 / 100, lambda age: np.round(np.log(age), 4), np.exp],
)
def test_a_column_that_is_a_curve_of_another_has_no_effect_of_its_own(rows, function):
    rows["age"] /= 10 if function is np.exp else 1
    fit = model("y ~ x + age + other", rows.assign(other=function(rows.age))).fit()
    assert fit.get_margeff().margeff.isna().to_dict() == {"x": False, "age": True, "other": True}
    assert fit.wald_test_terms().table.pvalue.isna().to_dict() == {"x": False, "age": True, "other": True}
    assert "is a function of" in " ".join(str(fit.summary()).split())


def test_but_the_two_may_move_together_or_be_marked_linear(rows):
    rows["square"] = rows.age**2
    together = (
        model("y ~ x + age + square", rows).fit().contrast({"age": 50, "square": 2500}, {"age": 30, "square": 900})
    )
    assert abs(together.tvalues.iloc[0]) < 3
    assert model("y ~ x + linear(age + square)", rows).fit().get_margeff().margeff.notna().all()


def test_a_close_curve_with_noise_of_its_own_is_an_input_like_any_other(rows, rng):
    rows["square"] = rows.x**2 + 0.1 * rng.normal(size=300)
    assert model("y ~ x + square", rows).fit().get_margeff().margeff.notna().all()


def test_the_columns_of_a_spline_get_no_curves_of_their_own(rows):
    rows["y"] += 2 * np.sign(rows.x - 0.3)
    fit = model("y ~ bs(x, df=4) + z", rows).fit()
    assert not [name for name in fit.penalty.index if name.startswith("bs(") and "curve" in name]


@pytest.mark.parametrize("term", ["curve(x)", "curve(x, monotone='increasing')", "curve(day, period=7)"])
def test_the_linearity_test_sees_marked_curves(rows, rng, term):
    rows["day"] = np.arange(300.0)
    rows["y"] = np.tanh(3 * rows.x) + np.sin(2 * np.pi * rows.day / 7) + rng.normal(0, 0.3, 300)
    assert model(f"y ~ {term} + linear(z)", rows).fit().linearity_test().pvalue < 1e-4


def test_the_linearity_test_does_not_depend_on_the_fit(rows, rng):
    rows["y"] = np.abs(rows.x) / 3 + np.exp(rows.z) * rng.normal(size=300)
    fit = model("y ~ x + z", rows).fit()
    assert "dispersion:Intercept" in fit.params
    assert fit.linearity_test().pvalue == pytest.approx(fit.linear.linearity_test().pvalue)


def test_a_linearity_test_in_batches_has_the_statistic_of_its_p_value(rows):
    test = model("y ~ x + z + age + hour", rows[:30], hidden=0).fit().linearity_test()
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic, test.df_num, test.df_denom))


def test_whether_a_factor_interacts_does_not_depend_on_its_reference(rows):
    rows["shift"] = pd.cut(rows.hour, [0, 3, 12, 24]).astype(str)
    first, last = (model(f"y ~ x + C(shift, Treatment({place}))", rows, hidden=0).fit() for place in (0, -1))
    assert_allclose(first.shape_tests(), last.shape_tests(), rtol=1e-5)
