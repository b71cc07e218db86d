"""A spread that depends on the inputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from nnstat import NeuralNetRegression, compare

formula = NeuralNetRegression.from_formula


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=["x", "z", "w"])
    mean, sd = data.x + 0.5 * np.sin(3 * data.z), 0.4 * np.exp(data.z)
    return data.assign(
        mean=mean,
        sd=sd,
        even=mean + 0.4 * rng.standard_t(5, n),
        gaussian=mean + sd * rng.normal(size=n),
        student=mean + sd * rng.standard_t(4, n),
        gamma=np.exp(mean) * rng.gamma(4 / sd**2, sd**2 / 4),
        beta=rng.beta(5 * expit(mean) / sd**2, 5 * expit(-mean) / sd**2),
        tweedie=rng.gamma(rng.poisson(np.exp(mean / 2) / sd**2), sd**2 * np.exp(mean / 2)),
        straight=data.x + sd * rng.normal(size=n),
    )


@pytest.fixture(scope="module")
def data():
    return sample(800)


@pytest.fixture(scope="module")
def fit(data):
    return formula("gaussian ~ x + z + w", data).fit()


def is_modelled(results):
    return "dispersion:Intercept" in results.params


@pytest.mark.parametrize("family", ["gaussian", "student", "gamma", "beta", "tweedie"])
def test_intervals_hold_where_it_is_quiet_and_where_it_is_noisy(data, family):
    variance = "~ z" if family == "tweedie" else "auto"
    new, results = sample(4000, seed=1), formula(f"{family} ~ x + z + w", data, family=family, variance=variance).fit()
    lower, upper = results.get_distribution(new).interval(0.8)
    is_below = new[family] <= upper
    assert_allclose(is_below.groupby(pd.qcut(new.z, 3), observed=True).mean(), 0.9, atol=0.045)
    assert_allclose(results.get_prediction(new[:9]).conf_int(obs=True, alpha=0.2), np.c_[lower, upper][:9])


def test_it_is_constant_unless_the_data_or_the_user_say_otherwise(data, fit):
    assert is_modelled(fit) and not is_modelled(fit.linear)
    assert not any(is_modelled(formula("even ~ x + z + w", sample(300, seed)).fit()) for seed in range(5))
    assert not is_modelled(formula("I(2 * x) ~ x + z", data).fit())
    for options in [{"variance": "constant"}, {"hidden": 2}, {"penalty": 0.1}]:
        assert not is_modelled(formula("gaussian ~ x + z", data[:300], **options).fit())


def test_the_mean_is_weighted_only_where_that_is_safe_and_pays(data, fit):
    mild = data.assign(y=data["mean"] + (data.gaussian - data["mean"]) / np.sqrt(data.sd))
    for rows, how in [
        (mild, {}),
        (data.assign(y=data.gaussian), {"cov_type": "cluster", "cov_kwds": {"groups": data.index // 20}}),
    ]:
        auto, constant = (formula("y ~ x + z", rows, variance=each).fit(**how) for each in ("auto", "constant"))
        assert is_modelled(auto)
        assert_allclose(auto.fittedvalues, constant.fittedvalues)
    assert fit.analysis.fit.dispersion_model.weighs
    assert not is_modelled(formula("gaussian ~ linear(x + z)", data).fit())


def test_serial_errors_go_with_a_spread(data):
    assert is_modelled(formula("gaussian ~ x + z", data).fit(cov_type="HAC", cov_kwds={"maxlags": 2}))


def test_errors_allow_for_a_spread_that_does_not_weigh():
    data = sample(3000).assign(y=lambda rows: rows.x + (rows.straight - rows.x) / rows.sd * np.exp(rows.x**2))
    results, robust = formula("y ~ x", data).fit(), formula("y ~ x", data, hidden=0).fit(cov_type="HC0")
    assert results.params["y:x"] == pytest.approx(robust.params["y:x"])
    assert results.bse["y:x"] == pytest.approx(robust.bse["y:x"], rel=0.05)


def test_its_weights_are_parameters_like_the_others(data, fit):
    assert fit.cov_params().shape == (len(fit.params),) * 2 and fit.t_test("dispersion:Intercept = 9").pvalue < 1e-6
    assert fit.aic == pytest.approx(-2 * fit.llf + 2 * fit.edf) and fit.edf > fit.nobs - fit.df_resid + 0.9
    assert fit.model.loglike(fit.params) == pytest.approx(fit.llf)
    assert_allclose(fit.model.predict(fit.params), fit.fittedvalues)
    assert fit.rmse == pytest.approx(np.sqrt(np.mean(fit.resid**2))) and fit.ssr == pytest.approx(np.sum(fit.resid**2))
    assert fit.scale == pytest.approx(np.mean(data.sd**2), rel=0.15)
    assert_allclose(pickle.loads(pickle.dumps(fit)).get_distribution(data).std(), fit.get_distribution().std())


@pytest.mark.parametrize("family", ["gaussian", "gamma", "student", "beta"])
def test_the_score_and_the_hessian_are_those_of_both_predictors(data, family):
    results = formula(f"{family} ~ x + z", data[:200], family=family, hidden=0, variance="~ z").fit()
    model = results.model
    params = results.params.to_numpy() * 1.05
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, centered=True), rtol=1e-4, atol=1e-4)
    assert_allclose(model.score_obs(params).sum(axis=0), model.score(params), atol=1e-6)
    assert_allclose(model.hessian(params), approx_hess(params, model.loglike), rtol=1e-2, atol=0.05)


def test_the_score_follows_a_dispersion_that_reads_the_mean(data):
    rows = data.assign(y=data.x + data.w + np.exp((data.x + data.w) / 2) * (data.gaussian - data["mean"]) / data.sd)
    results = formula("y ~ x + w", rows).fit()
    params = results.params.to_numpy() + 0.01
    assert any("fitted" in name for name in results.params.index)
    expected = approx_fprime(params, results.model.loglike, centered=True)
    assert_allclose(results.model.score(params), expected, rtol=1e-4, atol=1e-3)


def test_a_clear_but_slight_trend_leaves_it_constant():
    rows = sample(20_000)
    rows["y"] = rows.x + (rows.gaussian - rows["mean"]) / rows.sd * np.exp(0.07 * rows.z)
    assert not is_modelled(formula("y ~ x + z", rows).fit())


def test_new_rows_are_no_quieter_or_noisier_than_any_that_were_seen(data):
    results = formula("straight ~ x + z", data).fit()
    seen = results.get_distribution().std()
    far = results.get_distribution(pd.DataFrame({"x": 0.0, "z": [-3.0, 3.0]})).std()
    assert far.between(0.9 * seen.min(), 1.5 * seen.max()).all()


def test_squares_are_corrected_for_leverage_as_in_reml(data):
    rows = data[:60].assign(small=np.arange(60) < 10)
    results = formula("gaussian ~ small * (x + z + w)", rows, hidden=0, variance="~ small").fit()
    large, small = (formula("gaussian ~ x + z + w", own, hidden=0).fit().scale for _, own in rows.groupby("small"))
    assert results.params.iloc[-1] == pytest.approx(np.log(small / large), abs=0.2)


def test_it_reads_only_the_inputs_that_the_screening_suspects(fit):
    names = " ".join(name for name in fit.params.index if name.startswith("dispersion"))
    assert ":z" in names and ":w" not in names


def test_a_linear_spread_has_the_maximum_likelihood_and_may_read_other_columns(data):
    gappy = data.assign(z=data.z.mask(data.index < 10))
    results, rows = formula("straight ~ x", gappy, hidden=0, variance="~ z").fit(), data[10:]

    def misfit(p):
        logs = p[2] + p[3] * rows.z
        return np.sum(np.log(2 * np.pi) + logs + (rows.straight - p[0] - p[1] * rows.x) ** 2 / np.exp(logs)) / 2

    best = minimize(misfit, np.zeros(4))
    assert results.nobs == 790 and results.llf == pytest.approx(-best.fun, abs=0.01) and results.edf == pytest.approx(3)
    assert_allclose(results.params[["straight:x", "dispersion:z"]], best.x[[1, 3]], rtol=0.01)
    assert results.bse["dispersion:z"] == pytest.approx(np.sqrt(2 / 790 / rows.z.var()), rel=0.15)
    assert results.get_distribution(gappy).std().isna().sum() == 10
    assert np.isfinite(compare({"fit": results}, cv=3, loss="log_score").cv_loss["fit"])


def test_the_mean_of_a_logged_response_follows_its_spread():
    data = sample(3000).assign(y=lambda rows: np.exp(rows.straight))
    results, truth = formula("np.log(y) ~ x + z", data).fit(), np.exp(data.x + data.sd**2 / 2)
    means, effects = results.predict(which="response"), results.get_margeff(which="response")
    assert np.mean(np.abs(means / truth - 1)) < 0.03
    assert_allclose(results.get_distribution(which="response").mean(), means)
    assert_allclose(effects.margeff[["x", "z"]], [truth.mean(), (truth * data.sd**2).mean()], rtol=0.25)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"variance": "x"}, "variance must be"),
        ({"variance": "~ absent"}, "absent"),
        ({"variance": "~ x - 1"}, "intercept"),
        ({"variance": "~ x", "family": "poisson"}, "continuous"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ValueError, match=message):
        formula("gamma ~ x", data, **options)


@pytest.mark.parametrize("family", ["gaussian", "student"])
def test_the_precise_rows_do_not_speak_for_the_noisy_ones(family):
    rng = np.random.default_rng(0)
    is_noisy = rng.random(600) < 0.4
    z = rng.normal(size=600) + 0.5 * is_noisy
    x = 0.8 * rng.normal(size=600) + 0.5 * z
    slopes = np.where(is_noisy, 2, 0.2)
    y = slopes * x + 0.3 * z + np.where(is_noisy, 3, 0.15) * rng.standard_t(4, 600)
    results = formula("y ~ x + z + g", pd.DataFrame({"y": y, "x": x, "z": z, "g": is_noisy}), family=family).fit()
    assert results.analysis.fit.dispersion_model.weighs
    overall = results.get_margeff(variables="x").summary_frame().iloc[0]
    assert overall.ci_lower < slopes.mean() < overall.ci_upper
    groups = results.get_margeff(variables="x", by="g").summary_frame()
    assert (abs(groups.effect - [0.2, 2]) < 2.5 * groups.se).all()
    assert groups.se.iloc[0] < groups.se.iloc[1] / 3


@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_noisy_rows_do_not_pass_for_a_curve(family):
    rng = np.random.default_rng(1)
    pvalues = []
    for _ in range(30):
        rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=["x", "z", "w"])
        rows["gaussian"] = rows.z + np.exp(0.6 * rows.x) * rng.normal(size=300)
        rows["tweedie"] = np.exp(1.5 * rows.x) * rng.gamma(2, size=300) * (rng.random(300) < 0.6)
        pvalues.append(formula(f"{family} ~ x + z + w", rows, family=family, hidden=0).fit().linearity_test().pvalue)
    assert np.mean(np.less(pvalues, 0.05)) <= 0.15


def noisy_in_a_tail(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x", "z", "w"])
    rows["x"] = rng.gamma(3, size=400)
    return rows.assign(y=rows.z + np.exp(0.35 * rows.x) * rng.normal(size=400))


def test_noisy_rows_in_a_tail_do_not_pass_for_a_shape():
    pvalues = [formula("y ~ .", noisy_in_a_tail(seed), hidden=0).fit().shape_tests().loc["x"] for seed in range(50)]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.08


def test_the_weights_of_the_shape_tests_do_not_depend_on_the_search():
    rows = noisy_in_a_tail(0).assign(y=lambda rows: rows.z + (rows.y - rows.z) * np.exp(-0.15 * rows.x))
    default = formula("y ~ .", rows).fit()
    assert not default.analysis.fit.dispersion_model.weighs
    assert_allclose(default.shape_tests(), formula("y ~ .", rows, hidden=0).fit().shape_tests(), rtol=1e-5)


def test_a_few_large_overdispersed_counts_do_not_pass_for_a_shape():
    rng = np.random.default_rng(2)
    pvalues = []
    for _ in range(40):
        rows = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x", "z", "w"])
        rows["years"] = np.exp(2 * rng.normal(size=400))
        rows["y"] = rng.poisson(rows.years * np.exp(1 + 0.3 * rows.x) * rng.gamma(3, 1 / 3, 400))
        results = formula("y ~ x + z + w", rows, family="poisson", exposure="years", hidden=0).fit()
        pvalues.append(results.shape_tests().to_numpy())
    assert np.mean(np.less(pvalues, 0.05)) <= 0.08


def test_weights_that_are_no_precisions_do_not_pass_for_a_curve():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(rng.normal(size=(500, 5)), columns=["x", "z", "w", "y", "size"])
    results = formula("y ~ x + z + w", rows, var_weights=np.exp(1.5 * rows["size"]), hidden=0).fit()
    assert results.linearity_test().pvalue > 0.05
