import copy
import csv
import html
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col
from statsmodels.tools.sm_exceptions import ConvergenceWarning, PerfectSeparationWarning, ValueWarning
from wcwidth import wcswidth

from nnstat.core.findings import findings


def words(results, **options):
    return " ".join(str(results.summary(**options)).split())


def numbers(summary, title):
    """The numbers in the table whose title starts so, read back from its CSV."""
    table = next(table for table in summary.tables if table.title.startswith(title))
    rows = list(csv.reader(io.StringIO(table.as_csv()), quoting=csv.QUOTE_NONNUMERIC))[2:]
    return np.array([[cell for cell in row if isinstance(cell, float)] for row in rows])


def test_the_tables_hold_the_results(any_fit):
    summary = any_fit.summary(alpha=0.1, weights=False)
    effects = any_fit.get_margeff().summary_frame(alpha=0.1)[["effect", "se", "ci_lower", "ci_upper"]]
    table = next(table for table in summary.tables if table.title.startswith("Average effects"))
    shown = pd.read_csv(io.StringIO(table.as_csv()), skiprows=1, index_col=list(range(effects.index.nlevels)))
    shown = shown.rename(index=lambda label: str(label).removesuffix(" (per unit)"), level=0)
    shown.index = shown.index.swaplevel() if shown.index.nlevels > 1 else shown.index
    assert_allclose(shown.loc[effects.index, ["effect", "std err", "[0.05", "0.95]"]], effects)
    tests = next(table for table in summary.tables if "matters" in table.data[0])
    matters = pd.read_csv(io.StringIO(tests.as_csv()), skiprows=1).matters
    assert_allclose(matters.dropna(), any_fit.wald_test_terms().table.pvalue.astype(float))
    assert numbers(summary, "Linearity")[0, 2] == any_fit.linearity_test().pvalue
    assert max(map(wcswidth, str(any_fit.summary()).splitlines())) <= 80


@pytest.mark.parametrize("hidden", [0, 1])
@pytest.mark.parametrize("family", ["ordinal", "multinomial", "zero_inflated_negative_binomial", "survival"])
def test_long_names_keep_to_the_page_and_lose_nothing(fit, data, family, hidden):
    grades = pd.qcut(data.growth, 3, ["strongly disagree", "neither agree nor disagree", "strongly agree"])
    responses = {"zero_inflated_negative_binomial": data.weeds, "survival": data.cost}
    data = data.assign(satisfaction_with_transport=responses.get(family, grades))
    data = data.assign(household_income=1000 * data.dose, highest_qualification=data.soil + " secondary school")
    response = "satisfaction_with_transport" + (" + flowers" if family == "survival" else "")
    results = fit(f"{response} ~ household_income + highest_qualification", data, family=family, hidden=hidden)
    effects = results.get_margeff()
    for summary in [results.summary(), results.summary2(), effects.summary()]:
        assert max(map(wcswidth, str(summary).splitlines())) <= 80
    summary = results.summary()
    assert all(cell in str(summary) for table in summary.tables for row in table.data for cell in row)


def test_a_network_stands_beside_ols_and_its_weights_have_no_p_values(fitted, data):
    results, ols = fitted("gaussian"), smf.ols("growth ~ dose + heat + soil", data).fit()
    network, linear = numbers(results.summary(), "Fit beside")
    assert_allclose(network, [results.edf, results.rsquared, results.rmse, results.llf, results.aic, results.bic])
    assert_allclose(linear, [5, ols.rsquared, np.sqrt(ols.ssr / ols.nobs), ols.llf, ols.aic, ols.bic])
    assert_allclose(numbers(results.summary(), "Weights"), np.c_[results.params, results.bse])
    assert "h1_1:dose" not in words(results, weights=False)


@pytest.mark.parametrize("response, peer", [("growth", smf.ols), ("flowers", smf.logit)])
def test_without_hidden_units_the_second_table_is_statsmodels(fit, data, response, peer):
    formula, data = f"{response} ~ dose + soil", data.astype({"flowers": int})
    ours, theirs = fit(formula, data, hidden=0).summary().tables[1], peer(formula, data).fit(disp=0)
    assert ours.data[0] == theirs.summary().tables[1].data[0]
    expected = np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()]
    assert_allclose(pd.read_csv(io.StringIO(ours.as_csv()), index_col=0), expected, rtol=1e-5, atol=1e-9)


def test_effects_that_repeat_the_coefficients_are_left_out(fit, fitted):
    assert "Average effects" not in words(fitted("linear")) and "matters" in words(fitted("linear"))
    assert "Average effects" in words(fit("growth ~ np.log(dose)", hidden=0))


@pytest.mark.parametrize("hidden", [0, "auto"])
def test_fixed_effects_take_one_row(fit, data, hidden):
    panel = data.assign(farm=np.arange(240) // 8, year=np.arange(240) % 8)
    results = fit("growth ~ dose + soil + linear(C(farm)) + linear(C(year))", panel, hidden=hidden, penalty="auto")
    text, whole = str(results.summary()), str(results.summary(fold=False))
    assert len(text.splitlines()) <= 50 and "soil[T.sand]" in text and "[T.7]" not in text
    assert "farm" in text and "year" in text and "fold=False" in text
    assert whole.count("[T.") >= 2 + 29 + 7 and "fold=False" not in whole


def test_the_default_fit_lists_no_weights_but_the_familys_own(fit):
    results = fit("weeds ~ dose + heat", hidden="auto", penalty="auto", family="negative_binomial")
    assert "weeds:" not in words(results) and "weeds:Intercept" in words(results, weights=True)
    assert_allclose(numbers(results.summary(), "Parameters of the family"), [[results.alpha, results.bse["alpha"]]])


def table_of(summary, title):
    table = next(table for table in summary.tables if table.title.startswith(title))
    return pd.read_csv(io.StringIO(table.as_csv()), skiprows=1, index_col=0)


def test_a_default_fit_that_ends_linear_gives_one_answer(fit):
    results = fit("growth ~ area + soil", hidden="auto", penalty="auto")
    assert results.analysis.network.predictor.is_linear and "growth:" not in words(results)
    effects = table_of(results.summary(), "Average effects")
    assert_allclose(effects["effect"], results.get_margeff().margeff)
    assert_allclose(effects["linear"], results.linear.get_margeff().margeff)
    assert_allclose(results.summary2().tables[1]["Coef."], effects["effect"])
    assert "matters" not in effects and set(table_of(results.summary(), "P-values").index) == {"area", "soil"}
    assert "Levels are compared with soil = clay" in words(results)


@pytest.mark.parametrize("hidden", [0, "auto"])
def test_survival_leads_with_hazard_ratios(fit, hidden):
    results = fit("cost + flowers ~ heat + soil", family="survival", hidden=hidden, penalty="auto")
    expected = results.get_margeff(which="linear").summary_frame(exp=True)[["ratio", "ci_lower", "ci_upper"]]
    assert results.summary().tables[1].title.startswith("Hazard ratios") and "restricted" not in words(results)
    shown = table_of(results.summary(), "Hazard ratios").rename(index=lambda name: name.removeprefix("cost:"))
    assert_allclose(shown.loc[expected.index, ["ratio", "[0.025", "0.975]"]], expected, rtol=1e-6)


def test_a_positive_parameter_is_not_tested_against_zero(fit):
    results = fit("weeds ~ dose", hidden=0, family="negative_binomial")
    assert "alpha" not in results.summary().tables[1].as_text() and "alpha" not in results.summary2().tables[1].index
    assert table_of(results.summary(), "Parameters of").columns.tolist() == ["estimate", "std err"]
    assert "Family: negative_binomial" in words(results)


def test_labels_say_what_an_effect_is(fit, data):
    bands = pd.cut(data.dose, 3, labels=["<=20", "20-50", ">50"]).astype(str)
    rows = data.assign(grade=data.copies.astype(float), band=bands, hour=np.arange(240) % 24)
    results = fit("growth ~ np.log(area) + C(grade) + band + curve(hour, period=24)", rows, hidden=0)
    labels = table_of(results.summary(), "Average effects").index
    assert {"area (per unit)", "grade[T.2]"} <= set(labels) and "hour" not in labels
    assert "hour" in table_of(results.summary(), "P-values").index and "not of np.log(area)" in words(results)
    assert results.partial_dependence("band").index.tolist() == ["<=20", "20-50", ">50"]
    assert results.get_margeff(variables="area", by="grade").pairwise().index[0] == ("area", "1 - 0")


def test_ratio_tables_have_the_main_headings(fit):
    results = fit("flowers ~ dose + soil", hidden=0)
    ratios = results.get_margeff(which="linear").summary(alpha=0.1, exp=True).tables[0].data[0]
    assert ratios[1] == "ratio" and ratios[2:] == results.summary(alpha=0.1).tables[1].data[0][2:]


def test_the_heading_and_labels_give_the_values_that_were_set(fit):
    results = fit("growth ~ dose + heat + soil", hidden=0)
    table = results.get_margeff(variables="soil", at={"heat": 0.5, "dose": [1.0, 2.0]}).summary().tables[0]
    assert table.title.endswith("with heat = 0.5, dose as listed")
    assert {row[1] for row in table.data[1:]} == {"1", "2"}


def test_the_note_on_the_dispersion_names_a_factor_once(fit):
    assert "The dispersion depends on soil (hetero" in words(fit("growth ~ heat + soil", hidden=0, variance="~ soil"))


@pytest.mark.parametrize("weights", ["freq_weights", "sampling_weights"])
def test_survival_counts_the_events_of_each_cause(fit, data, weights):
    ends = data.assign(end=np.resize(["relapse", "death", "death", "well"], 240), w=np.resize([1, 2, 2, 1], 240))
    results = fit("area + end ~ heat", ends, family="survival", censored="well", hidden=0, **{weights: "w"})
    results.remove_data()
    deaths = 240 if weights == "freq_weights" else 120
    assert f"No. events of 'death': {deaths} " in words(results)
    assert "No. events of 'relapse': 60 " in words(results)


def test_a_modelled_spread_stands_apart(fit, data):
    noisy = data.assign(growth=data.heat + np.exp(data.area / 2) * np.random.default_rng(0).standard_t(8, 240))
    given = fit("growth ~ heat + area", noisy, hidden=0, variance="~ area", family="student")
    assert "The dispersion depends on area (heteroskedasticity)." in words(given)
    assert "dispersion" not in given.summary().tables[1].as_text()
    assert numbers(given.summary(), "Coefficients of the log")[-1, 0] == given.params["dispersion:area"]
    assert numbers(given.summary(weights=False), "Parameters of")[0, 0] == given.params["df"]
    chosen = fit("growth ~ heat + area", noisy, hidden="auto", penalty="auto")
    assert "Dispersion: modelled" in words(chosen) and "dispersion:" not in words(chosen)
    assert "dispersion:" in words(chosen, weights=True)


def test_a_modelled_dispersion_is_also_set_aside_for_the_comparison(fit, data):
    noise = np.exp(2 * data.heat / data.heat.std() / 3) * np.random.default_rng(0).normal(0, 0.3, 240)
    results = fit("growth ~ heat", data.assign(growth=data.heat**2 + noise), hidden="auto", penalty="auto")
    both, constant, _ = table_of(results.summary(), "Fit beside")["Log-Likelihood"]
    assert both == pytest.approx(results.llf)
    assert constant == pytest.approx(-120 * (np.log(2 * np.pi * results.ssr / 240) + 1))


def test_a_long_baseline_hazard_is_listed_on_request(fit):
    results = fit("cost + flowers ~ dose", family="survival", hidden=0)
    assert "log hazard 0 to" not in words(results) and "log hazard 0 to" in words(results, fold=False)


def test_random_variances(fit, data):
    results = fit("growth ~ curve(heat) + random(soil)", hidden=0)
    variance = results.random_variances["soil"]
    assert_allclose(numbers(results.summary(), "Random effects"), [[3, *results.random_conf_int().iloc[0]]])
    assert_allclose(results.random_conf_int()["estimate"], variance**0.5)


def test_a_straight_fit_is_not_called_enough_beside_a_failed_linearity_test(fit):
    results = fit("growth ~ area", hidden="auto", penalty="auto")
    assert "this is the linear model" in words(results)
    findings(results.analysis)["linearity"]["pvalue"] = 1e-6
    assert "this is the linear model" not in words(results) and "finds something that it misses" in words(results)


def test_long_tables_are_cut(fit):
    results = fit("growth ~ dose + heat + soil", hidden=12, penalty=1.0)
    assert len(results.summary().tables[-1]) == 1 + 60 and "13 more rows" in words(results)
    assert len(results.summary(weights=True).tables[-1]) == 1 + 73 and "more rows" not in words(results, weights=True)


@pytest.mark.parametrize(
    "formula, options, said",
    [
        ("growth ~ dose", {"penalty": 0.1}, "posterior"),
        ("growth ~ dose", {"hidden": "auto", "penalty": "auto"}, "AIC and BIC flatter it"),
        ("growth ~ area", {"hidden": "auto", "penalty": "auto"}, "this is the linear model"),
        ("growth ~ dose + I(2 * dose)", {}, "nan for 2 of the weights"),
        ("growth ~ dose - 1", {}, "uncentred"),
        ("growth ~ dose", {"fit_options": {"cov_type": "HC3"}}, "robust to heteroskedasticity"),
        ("growth ~ dose", {"fit_options": {"cov_type": "cluster", "cov_kwds": {"groups": "copies"}}}, "Clusters: 4"),
        ("growth ~ dose", {"fit_options": {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}}, "HAC (3 lags)"),
        ("growth ~ dose", {"hidden": 2, "fit_options": {"maxiter": 0}}, "starting values"),
        ("pests ~ dose", {"family": "poisson", "exposure": "area"}, "per unit of exposure"),
        ("weeds ~ dose", {"family": "poisson"}, "overdispersed"),
        ("weeds ~ dose", {"family": "poisson", "fit_options": {"scale": 2}}, "fixed at 2"),
        ("weeds ~ dose", {"family": "negative_binomial"}, "alpha * mean^2, was estimated"),
    ],
)
def test_it_says_what_applies_and_only_then(fit, fitted, formula, options, said):
    assert said in words(fit(formula, **{"hidden": 0} | options))
    assert said not in words(fitted("linear"))


@pytest.mark.parametrize(
    "formula, options, warning, said",
    [
        ("I(dose > 60) ~ dose", {}, PerfectSeparationWarning, "separate the classes"),
        ("growth ~ dose + heat", {"fit_options": {"start": "maxr", "maxiter": 1}}, ConvergenceWarning, "not converged"),
        ("growth ~ dose + I(0 * heat)", {}, ValueWarning, "ignored: I(0 * heat)"),
    ],
)
def test_it_repeats_warnings(fit, formula, options, warning, said):
    with pytest.warns(warning):
        results = fit(formula, **options)
    assert said in words(results)


def test_it_is_the_same_without_the_data(fit, data):
    gaps = data.assign(dose=data.dose.mask(data.index < 3))
    results = fit("growth ~ dose + soil", gaps, {"cov_type": "cluster", "cov_kwds": {"groups": "weeds"}})
    stripped = copy.deepcopy(results)
    stripped.remove_data()
    assert "Rows dropped: 3" in words(stripped)
    assert words(stripped) == words(results) and repr(stripped) == repr(results)


def test_names_stay_text(fit, data):
    names = {"flowers": "<i>y</i>", "dose": "体重（kg）", "heat": "=R&D, 5%"}
    summary = fit('Q("<i>y</i>") ~ .', data[list(names)].rename(columns=names)).summary(title="<u>")
    assert not any(tag in summary.as_html() for tag in ["<i>", "<u>"])
    assert all(name in html.unescape(summary.as_html()) and name in str(summary) for name in names.values())
    assert r"=R\&D, 5\%" in summary.as_latex() and '"\'=R&D, 5%"' in summary.as_csv()


@pytest.mark.parametrize("options", [{"alpha": 5}, {"weights": "all"}])
def test_bad_options(fitted, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fitted("gaussian").summary(**options)


def test_repr_is_short_and_computes_no_covariance(fit):
    results = fit("growth ~ dose + heat")
    assert repr(results) == "<NeuralNetResults: growth ~ dose + heat, gaussian, hidden=(2,), 9 weights, nobs=240>"
    assert "posterior" not in results.analysis.known


def test_summary_col_takes_results(fitted, data):
    results, ols = fitted("gaussian"), smf.ols("growth ~ dose + heat + soil", data).fit()
    table = summary_col([ols, results], model_names=["ols", "net"], info_dict={"N": lambda r: int(r.nobs)}).tables[0]
    assert table.loc["h1_1:dose", "net"] == f"{results.params['h1_1:dose']:.4f}"
    assert table.loc["R-squared"].tolist() == [f"{ols.rsquared:.4f}", f"{results.rsquared:.4f}"]
    assert table.loc["N"].tolist() == [240, 240]


def test_summary_col_lines_effects_up_with_coefficients(fitted, data):
    effects, ols = fitted("gaussian").get_margeff(), smf.ols("growth ~ dose + heat + soil", data).fit()
    table = summary_col([ols, effects], model_names=["ols", "net"]).tables[0]
    for name in ["dose", "soil[T.loam]"]:
        assert table.loc[name].tolist() == [f"{ols.params[name]:.4f}", f"{effects.margeff[name]:.4f}"]
        assert table.net.iloc[list(table.index).index(name) + 1] == f"({effects.margeff_se[name]:.4f})"


def test_notes_on_kept_gaps_and_on_a_slope_against_the_linear_models(fit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.exponential(size=600), "z": rng.normal(size=600)})
    data["y"] = 3 * np.exp(-5 * data.x) + data.x + rng.normal(0, 0.3, 600)
    data.loc[:20, "z"] = np.nan
    text = " ".join(str(fit("y ~ x + z", data, hidden="auto", penalty="auto", missing="keep").summary()).split())
    assert "Rows that lack z were kept" in text and "The average slope of x has the opposite sign" in text
