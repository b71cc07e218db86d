"""Networks' covariances: weights, blocks of rows, and what the data do not identify."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.sandwich_covariance import S_hac_simple
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat import NeuralNetRegression
from nnstat._util import blocks
from nnstat.inference.covariance import gram, thinning
from nnstat.inference.covariance.delta import pooled
from nnstat.inference.covariance.inverses import Whitener, invert

RESPONSES = [("crop", None), ("crop + straw", None), ("ripe", None), ("grade", None), ("weeds", "poisson")]
RESPONSES += [("cost", "gamma"), ("sprouted + failed", "binomial"), ("weeds", "negative_binomial")]


def findings(result, new):
    tables = [result.get_prediction(new).summary_frame(), result.get_margeff().summary_frame()[["effect", "se"]]]
    tables += [result.partial_dependence("heat")]
    numbers = [result.nobs, result.edf, result.llf, result.llnull, result.rsquared, result.rmse, result.deviance]
    return np.concatenate([*map(np.ravel, tables), numbers, [result.linearity_test().statistic]])


@pytest.mark.parametrize("response, family", RESPONSES)
@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "HC3", "cluster"])
def test_frequencies_are_repeated_rows_and_zeros_are_absent_ones(fit, plots, response, family, kind):
    data = plots.assign(repeats=plots.repeats - 1)
    formula, options = f"{response} ~ heat + dose + soil", {"hidden": 1, "penalty": 0.5, "family": family}
    how = {"cov_type": kind, "cov_kwds": {"groups": "farm"} if kind == "cluster" else None}
    weighted = fit(formula, data, how, freq_weights="repeats", **options)
    repeated = fit(
        formula, data.loc[data.index.repeat(data.repeats)], how | {"start_params": weighted.params}, **options
    )
    assert_allclose(findings(weighted, plots[:5]), findings(repeated, plots[:5]), rtol=2e-3, atol=1e-6)
    assert_allclose(*(each.wald_test_terms().table.statistic for each in (weighted, repeated)), rtol=0.3)


@pytest.mark.parametrize("kind", ["nonrobust", "HC2", "cluster", "HAC"])
def test_blocks_of_rows_change_nothing(fit, plots, kind, monkeypatch):
    how = {"cov_type": kind, "cov_kwds": {"cluster": {"groups": "farm"}, "HAC": {"maxlags": 40}}.get(kind)}
    result = fit("grade ~ heat + np.log(dose) + soil", how=how, hidden=2)
    expected = findings(result, plots)
    monkeypatch.setattr(blocks, "PASS_ROWS", 32)
    assert len(blocks.row_blocks(len(plots))) > 1
    assert_allclose(findings(type(result)(replace(result.analysis)), plots), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["HC0", "HC3", "HAC"])
def test_a_networks_sandwich(fit, kind):
    how = {"cov_type": kind, "cov_kwds": {"maxlags": 3} if kind == "HAC" else None}
    result = fit("crop ~ rain + heat", how=how, hidden=1, penalty=0)
    jacobian = result.model.jacobian(result.params)
    inverse = np.linalg.pinv(jacobian, rcond=1e-15).T
    leverage = np.sum(inverse * jacobian, axis=1)
    moves = inverse * (result.resid.to_numpy() / (1 - leverage * (kind == "HC3")))[:, None]
    assert_allclose(result.cov_params(), S_hac_simple(moves, 3 if kind == "HAC" else 0), rtol=1e-5)
    assert_allclose(result.get_influence().hat_matrix_diag, leverage, rtol=1e-6)


@pytest.mark.parametrize("response", ["crop", "crop + straw", "grade"])
def test_leverages_add_up_to_edf(fit, plots, response):
    result = fit(f"{response} ~ rain + heat", hidden=3, freq_weights="repeats")
    assert result.get_influence().hat_matrix_diag @ plots.repeats == pytest.approx(result.edf)


def test_cooks_distance_finds_an_outlier(fit, plots):
    data = plots.assign(crop=plots.crop + 15 * (plots.index == 25))
    assert fit("crop ~ rain + heat", data, hidden=2).get_influence().summary_frame().cooks_d.idxmax() == 25


def test_collinear_inputs_have_no_made_up_errors(fit, plots):
    data = plots.assign(twice=2 * plots.heat)
    result, reduced = fit("crop ~ heat + twice + dose", data, hidden=0), fit("crop ~ heat + dose", hidden=0)
    assert result.bse.isna().tolist() == [False, True, True, False]
    assert result.get_margeff().margeff_se.isna().tolist() == [True, True, False]
    assert result.get_margeff().margeff.isna().tolist() == [True, True, False]
    assert result.wald_test_terms().table.pvalue.isna().tolist() == [True, True, False]
    assert result.t_test("crop:heat + 2 * crop:twice").sd == pytest.approx(reduced.bse["crop:heat"])
    assert result.f_test("crop:dose").pvalue == pytest.approx(reduced.pvalues["crop:dose"])
    assert np.isnan(result.f_test("crop:heat, crop:dose").pvalue)
    assert_allclose(result.get_prediction(data).se_mean, reduced.get_prediction(data).se_mean)
    assert result.get_prediction(data.assign(twice=9)).se_mean.isna().all()


@pytest.mark.parametrize("hidden", [0, 2])
def test_a_constant_input_has_no_findings(plots, hidden):
    with pytest.warns(ValueWarning):
        model = NeuralNetRegression.from_formula("crop ~ heat + flat", plots.assign(flat=3.0), hidden=hidden)
    result = model.fit()
    assert result.get_margeff().margeff.isna().tolist() == [False, True]
    assert result.wald_test_terms().table.pvalue.isna().tolist() == [False, True]
    assert result.bse.filter(like="flat").isna().all()


def test_constraints_far_from_zero(fit, plots):
    near, far = (fit("crop ~ rain", plots.assign(rain=plots.rain + shift), hidden=0) for shift in (0, 1e9))
    expected = near.f_test("crop:Intercept + 600 * crop:rain = 21, crop:rain = 0.02")
    found = far.f_test(([[1, 1e9 + 600], [0, 1]], [21, 0.02]))
    assert found.fvalue == pytest.approx(expected.fvalue, rel=1e-5)
    assert far.f_test(np.eye(2)).fvalue == pytest.approx(near.f_test(np.eye(2)).fvalue, rel=1e-5)


@pytest.mark.parametrize(
    "text, message", [("crop:wind", "constraints"), ("crop:rain = 0, crop:rain = 1", "contradict")]
)
def test_bad_constraints(fit, text, message):
    with pytest.raises(ValueError, match=message):
        fit("crop ~ rain", hidden=0).f_test(text)


def test_a_faded_input_keeps_an_honest_error(fit):
    result = fit("crop ~ rain + heat + dose + soil + area", hidden=3)
    assert result.penalty["area"] > 100 * result.penalty["rain"]
    least_squares = result.rmse / np.sqrt(300 * 1.5**2 / 12)
    assert 0.75 < result.get_margeff().margeff_se["area"] / least_squares < 1.5


@pytest.mark.parametrize("response", ["crop", "crop + straw"])
def test_flexible_fits_jackknife_their_clusters(fit, plots, response):
    data = plots.assign(height=plots.farm % 8 * 1.0, region=plots.farm % 8)
    how = {"cov_type": "cluster", "cov_kwds": {"groups": "region"}}
    result = fit(f"{response} ~ height", data, how)  # an input that is constant in clusters makes the jackknife exact
    left_out = [fit("crop ~ height", data[data.region != k], hidden=0).params["crop:height"] for k in range(8)]
    moves = np.subtract(left_out, result.params["crop:height"])
    assert result.bse["crop:height"] == pytest.approx(np.sqrt(moves @ moves * 299 / 298), rel=1e-5)


@pytest.mark.parametrize("power", [1, 2])
def test_the_dispersion_of_counts_grows_only_if_it_does(fit, power):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    mean = np.exp(1.5 + 0.8 * x)
    shape = 2 if power == 2 else mean / 3
    data = {"x": x, "y": rng.poisson(rng.gamma(shape, mean / shape))}
    default, robust = (fit("y ~ x", data, {"cov_type": kind}, family="poisson") for kind in ("nonrobust", "HC0"))
    assert_allclose(default.bse, robust.bse, rtol=0.15)


def test_larger_sizes_that_disagree_widen_an_interval(fit):
    chosen = fit("crop ~ rain + heat", hidden=2).analysis.posterior
    moved = replace(chosen, network=replace(chosen.network, params=chosen.network.params + 1))

    def first_weight(posterior):
        return posterior.network.params[:1], np.sum(posterior.factor[:1] ** 2, axis=1)

    alone, agreed, disputed = (pooled(first_weight, [chosen, *rest]) for rest in ([], [chosen], [moved]))
    assert_allclose(agreed, alone)
    assert disputed[0] == alone[0] and disputed[1] ** 2 == pytest.approx(alone[1] ** 2 + 0.5)


@given(st.integers(1, 8), st.integers(1, 8), st.integers(0, 999))
def test_inverse_is_a_generalised_one(size, rank, seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-1.5, 1.5, (size, 1))
    columns = rng.normal(size=(size, rank)) * units
    inverse = invert(columns @ columns.T)
    assert inverse.root.shape[1] == min(size, rank)
    assert_allclose(columns @ columns.T @ inverse.root @ inverse.root.T @ columns / units, columns / units, atol=1e-6)
    assert_allclose(columns.T @ inverse.null_space, 0, atol=1e-6)


@given(size=st.integers(1, 200), rank=st.integers(0, 200), is_triangle=st.booleans())
def test_a_whitener_is_the_product_with_the_root(size, rank, is_triangle):
    rng = np.random.default_rng([size, rank])
    root = rng.normal(size=(size, rank)) * (rng.random((size, 1)) < 0.9)
    root, columns = invert(root @ root.T).root if is_triangle else root, rng.normal(size=(size, 3))
    assert_allclose(Whitener(root)(columns), root.T @ columns, atol=1e-10 * np.abs(root).max(initial=0))


def test_single_precision_leaves_a_penalised_covariance_as_it_is(fit, plots, monkeypatch):
    def errors():
        return fit("crop ~ rain + heat + soil", hidden=4, penalty=1.0).get_prediction(plots).se_mean

    exact = errors()
    monkeypatch.setattr(gram, "_EXACT_OPERATIONS", 0)
    assert 0 < np.abs(errors() / exact - 1).max() < 1e-3


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_a_sample_gives_a_large_networks_covariance(cov_type, monkeypatch):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(20_000, 2)), np.arange(20_000) < 15])
    y = np.tanh(x[:, 0] - x[:, 1]) + rng.normal(size=len(x))

    def errors(**options):
        return NeuralNetRegression(y, x, **options).fit(cov_type=cov_type).get_prediction(x[:200]).se_mean

    whole, unpenalised = errors(hidden=1, skip=True, penalty=0.1), errors(hidden=1, penalty=0)
    monkeypatch.setattr(thinning, "LARGE_SAMPLE", 4000)
    assert 0 < np.abs(errors(hidden=1, skip=True, penalty=0.1) / whole - 1).max() < 0.2
    assert_allclose(errors(hidden=1, penalty=0), unpenalised, rtol=1e-12)
