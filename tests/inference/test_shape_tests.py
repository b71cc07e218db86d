"""Tests of curves and interactions: their size under confounding, and their power beside a correct F test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from scipy.stats import norm

from nnstat import NeuralNetRegression

formula = NeuralNetRegression.from_formula


def linear(text, data, **options):
    """Shape tests do not depend on the network, so the quickest fit serves."""
    return formula(text, data, hidden=0, **options).fit()


def correlated(seed, n=400, correlation=0.8):
    rng = np.random.default_rng(seed)
    a, other, c, noise = rng.normal(size=(4, n))
    return pd.DataFrame({"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * other, "c": c, "noise": noise})


def score(pvalue):
    return norm.isf(pvalue / 2)


def test_which_variable_bends_and_which_interact():
    rng = np.random.default_rng(2)
    a, b, c, line = rng.normal(size=(4, 800)) + 0.6 * rng.normal(size=800)
    data = {"a": a, "b": b, "c": c, "line": line, "y": np.cos(1.5 * a) + 0.4 * b * c + line + rng.normal(size=800)}
    result = formula("y ~ a + b + c + line", data).fit()
    assert (result.shape_tests() < 0.01).to_dict("list") == {"curved": [1, 0, 0, 0], "interacts": [0, 1, 1, 0]}
    assert result.interaction_test("c", "b").pvalue < 1e-6 < 0.01 < result.interaction_test("a", "line").pvalue


def test_a_curve_among_correlated_inputs_has_most_of_the_right_models_evidence():
    ratios = []
    for seed in range(8):
        data = correlated(seed).eval("y = 0.25 * a**2 + b + noise")
        right = smf.ols("y ~ a + b + c + I(a**2) + I(b**2)", data).fit().pvalues["I(a ** 2)"]
        ratios.append(score(linear("y ~ a + b + c", data).shape_tests().curved["a"]) / score(right))
    assert np.mean(ratios) > 0.65


def test_a_variable_that_follows_anothers_curve_is_not_found_curved():
    """It needs the undersmoothing, and curves that reach into the tails."""
    pvalues = []
    for seed in range(30):
        data = correlated(seed, 500).eval("t = a**2 + c").eval("y = 0.5 * a + 0.3 * a**2 + noise")
        pvalues.append(linear("y ~ t + a", data).shape_tests().curved["t"])
    assert np.mean(np.less(pvalues, 0.1)) <= 0.2


def test_a_product_of_correlated_inputs_is_not_taken_for_curves():
    tables = [linear("y ~ a + b", correlated(seed).eval("y = 0.6 * a * b + noise")).shape_tests() for seed in range(12)]
    rejections = (pd.concat(tables) < 0.05).mean()
    assert rejections["curved"] <= 0.25 and rejections["interacts"] >= 0.75


def test_a_wave_and_a_hill_need_the_higher_orders():
    data = correlated(0, 800, 0.3)
    wave = linear("y ~ a + b", data.eval("y = 0.5 * sin(4 * a) + noise"))
    hill = linear("y ~ a + b", data.eval("y = 2.5 * exp(-4 * (a**2 + b**2)) + noise"))
    assert wave.shape_tests().curved["a"] < 1e-4 and hill.interaction_test("a", "b").pvalue < 1e-4


def test_shapes_are_about_the_data_variable():
    data = correlated(1).eval("dose = exp(a / 2)")
    curved = [
        linear("y ~ np.log(dose) + c", data.eval(f"y = 3 * {truth} + noise")).shape_tests().curved["dose"]
        for truth in ("log(dose)", "dose")
    ]
    assert curved[0] < 1e-6 and curved[1] > 0.01


@pytest.mark.parametrize("terms", ["g * a", "g:a", "g:h + a", "g / np.exp(a)"])
def test_a_written_interaction_is_tested_beside_its_main_effects(terms):
    data = correlated(2).assign(g=np.resize(list("pqr"), 400), h=np.resize(list("uuvv"), 400))
    other, values = ("h", data.h == "v") if "h" in terms else ("a", np.exp(data.a) if "exp" in terms else data.a)
    pvalues = [
        linear(f"y ~ {terms}", data.assign(y=(data.g == "q") * (1 + size * values) + values + data.noise))
        .interaction_test("g", other)
        .pvalue
        for size in (0, 1.5)
    ]
    assert pvalues[0] > 0.01 and pvalues[1] < 1e-4


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "gamma", "ordinal", "multinomial"])
def test_shapes_are_on_the_links_scale(family):
    data, rng = correlated(3, 1200, 0.5), np.random.default_rng(3)
    eta = 1.2 * np.cos(1.5 * data.a) + 0.7 * data.b + 0.5 * data.c
    grades = np.digitize(1.5 * eta + rng.logistic(size=1200), [0, 1.5])
    y = {
        "binomial": rng.random(1200) < expit(eta),
        "poisson": rng.poisson(np.exp(eta)),
        "negative_binomial": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, 1200)),
        "gamma": np.exp(eta) * rng.gamma(3, 1 / 3, 1200),
        "ordinal": grades,
        "multinomial": np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(1200, 3)), axis=1),
    }[family]
    pvalues = linear("y ~ a + b + c", data.assign(y=y), family=family).shape_tests().stack()
    assert pvalues["a", "curved"] < 1e-6 and pvalues.drop(("a", "curved")).min() > 0.005


def test_shared_noise_is_not_taken_for_a_curve():
    site, pvalues = np.arange(400) // 16, []
    for seed in range(12):
        data = correlated(seed).assign(site=site).eval("y = a + noise")
        data = data.assign(a=data.a[site].to_numpy(), y=data.y[site].to_numpy() + 0.3 * data.c)
        model = formula("y ~ a", data, hidden=0)
        fits = model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": "site"})
        pvalues.append([fit.shape_tests().curved["a"] for fit in fits])
    ignored, clustered = np.mean(np.less(pvalues, 0.05), axis=0)
    assert ignored > 0.7 and clustered < 0.2


def test_slopes_that_vary_by_group_are_no_interaction_with_a_groups_treatment():
    subject, time, pvalues = np.arange(300) // 10, np.arange(300) % 10, []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        data = {"subject": subject, "time": time, "arm": subject % 2}
        data["y"] = rng.normal(size=30)[subject] * (time - 4.5) + rng.normal(size=30)[subject] + rng.normal(size=300)
        pvalues.append(linear("y ~ time + arm + random(subject)", data).interaction_test("time", "arm").pvalue)
    assert min(pvalues) > 0.01


def test_a_product_is_found_among_more_pairs_than_the_rows_could_hold():
    data = pd.DataFrame(np.random.default_rng(3).normal(size=(400, 26))).add_prefix("x")
    result = linear("x0 ~ .", data.eval("x0 = x0 + 0.4 * x3 * x20"))
    assert result.shape_tests().query("interacts < 0.002").index.tolist() == ["x3", "x20"]


def test_a_named_pair_gets_its_whole_tensor_product():
    data = pd.DataFrame(np.random.default_rng(4).uniform(-1, 1, size=(400, 16))).add_prefix("x")
    result = linear("x0 ~ .", data.eval("x0 = x0 + 0.6 * sin(5 * x1) * sin(5 * x2)"))
    assert result.interaction_test("x1", "x2").pvalue < 1e-4


def test_a_wide_factor_interacts_through_its_fitted_effect():
    data = correlated(5, 600).assign(g=np.arange(600) % 30)
    effect = np.sin(data.g)
    test = linear("y ~ C(g) + a", data.assign(y=2 * effect + 0.5 * effect * data.a + data.noise)).interaction_test(
        "g", "a"
    )
    assert test.pvalue < 1e-6 and test.df_num <= 4


def test_one_row_moves_no_test_far():
    data = correlated(6, 300).eval("y = 0.15 * a**2 + 0.15 * b * c + noise")
    scores = [score(linear("y ~ a + b + c", rows).shape_tests()) for rows in (data, *map(data.drop, (0, 1, 3)))]
    assert np.abs(np.subtract(scores, scores[0])).max() < 0.4


def test_few_clusters_do_not_hide_a_clear_effect():
    data = correlated(1, 600).assign(site=np.arange(600) % 4).eval("y = 0.6 * c + a**2 + noise")
    result = formula("y ~ a + b + c", data, hidden=2).fit(cov_type="cluster", cov_kwds={"groups": "site"})
    assert result.wald_test_terms().table.pvalue["c"] <= 1.501 * result.get_margeff().pvalues["c"] < 0.01


def test_many_small_levels_matter_together():
    data = correlated(7, 240).assign(g=np.arange(240) % 40)
    result = formula("y ~ C(g) + a", data.assign(y=0.55 * (-1) ** data.g + data.noise), hidden=0, penalty=0.1).fit()
    test = result.wald_test_terms().table.loc["g"]
    assert test.pvalue < 0.01 and test.df_constraint == 39
