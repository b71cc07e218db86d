"""Term tests and the linearity test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats


@pytest.mark.parametrize(
    "inputs, name, without",
    [
        ("heat * soil + dose", "heat", "soil + dose"),
        ("heat * soil + dose", "soil", "heat + dose"),
        ("heat:soil", "soil", "heat"),
        ("rain + I(rain**2) + I(rain**3) + heat", "rain", "heat"),
        ("bs(dose, df=5) + heat", "dose", "heat"),
        ("C(farm) + heat", "farm", "heat"),
    ],
)
def test_a_linear_models_term_test_drops_the_variable(fit, plots, inputs, name, without):
    expected = smf.ols(f"crop ~ {inputs}", plots).fit().compare_f_test(smf.ols(f"crop ~ {without}", plots).fit())
    found = fit(f"crop ~ {inputs}", hidden=0).wald_test_terms().table.loc[name]
    assert_allclose(found[["statistic", "pvalue", "df_constraint"]], expected, rtol=1e-4)


def test_rare_rows_count_in_a_large_linear_model(fit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=30_000), "y": rng.normal(size=30_000), "dose": 0.0})
    data.loc[:2, "dose"] = [1, 2, 5]
    result = fit("y ~ x + dose + I(dose**2)", data, hidden=0)
    assert result.wald_test_terms().table.statistic["dose"] == pytest.approx(result.f_test(np.eye(4)[2:]).fvalue)


@pytest.mark.parametrize("response, family", [("crop", None), ("ripe", None), ("grade", None), ("pests", "poisson")])
@pytest.mark.parametrize("hidden", [1, 3, (3, 2)])
def test_a_network_finds_what_matters(fit, response, family, hidden):
    pvalues = fit(f"{response} ~ rain + heat + shaded", family=family, hidden=hidden).wald_test_terms().table.pvalue
    assert (pvalues[["rain", "heat"]] < 0.01).all() and pvalues["shaded"] > 0.01


def test_spare_unpenalised_units_do_not_make_a_variable_matter(fit):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(30):
        x, z, noise = rng.normal(size=(3, 200))
        data = {"x": x, "z": z, "y": np.tanh(2 * x) + 0.5 * noise}
        pvalues.append(fit("y ~ x + z", data, hidden=5, penalty=0.001).wald_test_terms().table.pvalue["z"])
    assert np.sum(np.less(pvalues, 0.05)) <= 5


def test_the_reference_level_does_not_matter(fit, plots):
    renamed = plots.assign(soil=plots.soil.replace("clay", "till"))
    first, second = (fit("crop ~ rain + heat + soil", data, hidden=2, penalty=0.1) for data in (plots, renamed))
    assert_allclose(first.wald_test_terms().table, second.wald_test_terms().table, rtol=1e-3)
    assert first.linearity_test().statistic == pytest.approx(second.linearity_test().statistic)


def test_linearity_is_rejected_for_a_curve(fit):
    assert fit("crop ~ rain + heat + dose + soil", hidden=0).linearity_test().pvalue < 1e-5
    assert np.isnan(fit("crop ~ soil", hidden=0).linearity_test().pvalue)  # no function of a factor is curved


@pytest.mark.parametrize("kind", ["nonrobust", "HC3", "cluster", "HAC", "binomial"])
def test_linearity_pvalues_are_uniform_under_a_line(fit, kind):
    rng, n, pvalues = np.random.default_rng(3), 240, []
    farm = np.arange(n) // 6
    keywords = {"cluster": {"groups": farm}, "HAC": {"maxlags": 18}}.get(kind)
    how = {} if kind == "binomial" else {"cov_type": kind, "cov_kwds": keywords}
    for _ in range(60):
        x, noise = rng.normal(size=(2, n))
        if keywords:
            x, noise = rng.normal(size=40)[farm] + 0.3 * x, rng.normal(size=40)[farm] + noise
        y = x + rng.logistic(size=n) > 0 if kind == "binomial" else x + noise * (np.abs(x) if kind == "HC3" else 1)
        pvalues.append(fit("y ~ x", {"x": x, "y": y}, how, hidden=0).linearity_test().pvalue)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01 and np.mean(np.less(pvalues, 0.05)) < 0.15
