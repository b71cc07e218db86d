"""Without hidden units, everything is statsmodels' own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
families, links = sm.families, sm.families.links
INPUTS = "soil + rain + heat"
COVARIANCES = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
COUNTS = ["grouped", "poisson", "root poisson"]
GLMS = {
    "logit": ("ripe", families.Binomial()),
    "probit": ("ripe", families.Binomial(links.Probit())),
    "cloglog": ("ripe", families.Binomial(links.CLogLog())),
    "grouped": ("sprouted + failed", families.Binomial()),
    "poisson": ("pests", families.Poisson()),
    "root poisson": ("pests", families.Poisson(links.Sqrt())),
    "negative binomial": ("weeds", families.NegativeBinomial(alpha=0.4)),
    "gamma": ("cost", families.Gamma(links.Log())),
    "inverse gamma": ("cost", families.Gamma()),
    "inverse gaussian": ("cost", families.InverseGaussian(links.Log())),
    "log gaussian": ("crop", families.Gaussian(links.Log())),
    "tweedie": ("weeds", families.Tweedie(var_power=1.4)),
}


def covariance(kind, plots):
    return {"cov_type": kind, "cov_kwds": {"cluster": {"groups": plots.farm}, "HAC": {"maxlags": 4}}.get(kind)}


def assert_same(ours, theirs, names, rtol=2e-5):
    for name in names.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=rtol, atol=1e-7, err_msg=name)


def glm_pair(fit, plots, case, extras=(), **how):
    response, family = GLMS[case]
    formula, extras = f"{response} ~ {INPUTS}", dict(extras)
    how = how if case not in COUNTS else {"scale": 1.0} | how  # by default ours allows for overdispersion
    columns = {option: plots[name] for option, name in extras.items()}
    theirs = smf.glm(formula, plots, family=family, **columns).fit(tol=1e-13, **how)
    return fit(formula, hidden=0, family=family, how=how, **extras), theirs


@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares(fit, plots, kind, weighted):
    how = covariance(kind, plots)
    ours = fit(f"crop ~ {INPUTS}", hidden=0, how=how, var_weights="area" if weighted else None)
    theirs = smf.wls(f"crop ~ {INPUTS}", plots, weights=plots.area if weighted else 1.0).fit(**how)
    assert_same(ours, theirs, "params bse tvalues pvalues llf aic bic scale ssr rsquared rsquared_adj use_t", 1e-6)
    assert_same(ours, theirs, "df_model df_resid nobs fittedvalues resid resid_pearson", 1e-6)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), rtol=1e-6)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-6)
    expected = theirs.get_prediction(plots, weights=plots.area if weighted else None).summary_frame(0.1)
    assert_allclose(ours.get_prediction(plots).summary_frame(0.1), expected, rtol=1e-6)
    columns = ["statistic", "pvalue", "df_constraint"]
    expected = theirs.wald_test_terms(scalar=True).table.iloc[1:][columns].astype(float)
    assert_allclose(ours.wald_test_terms().table[columns], expected, rtol=1e-5)
    assert_allclose(ours.get_margeff().margeff, theirs.params[1:], rtol=1e-6)
    assert_allclose(ours.get_margeff().pvalues, theirs.pvalues[1:], rtol=1e-4)


def test_least_squares_without_a_bias(fit, plots):
    ours, theirs = fit("crop ~ rain + shaded - 1", hidden=0), smf.ols("crop ~ rain + shaded - 1", plots).fit()
    assert_same(ours, theirs, "params bse llf aic rsquared rsquared_adj df_model df_resid")
    assert_same(ours.get_margeff(), theirs, "params bse")
    assert_allclose(ours.wald_test_terms().table.statistic, theirs.tvalues**2)


@pytest.mark.parametrize("case", GLMS)
@pytest.mark.parametrize("extras", [{}, {"freq_weights": "repeats", "offset": "shift"}, {"var_weights": "repeats"}])
def test_glm(fit, plots, case, extras):
    if case == "inverse gamma":
        extras = {option: name for option, name in extras.items() if option != "offset"}
    ours, theirs = glm_pair(fit, plots, case, extras)
    assert_same(ours, theirs, "params bse scale deviance null_deviance df_resid fittedvalues")
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-3)
    assert_same(ours, theirs, "resid_pearson resid_deviance", 1e-4)
    if case != "log gaussian" and not (case == "grouped" and "var_weights" in extras):
        assert_same(ours, theirs, "llf llnull aic")
    assert ours.model.loglike(ours.params) == pytest.approx(ours.llf)
    expected = theirs.get_prediction(plots, offset=plots["shift"].to_numpy() if "offset" in extras else None)
    found, expected = ours.get_prediction(plots).summary_frame().to_numpy(), expected.summary_frame().to_numpy()
    assert_allclose(found[:, :2], expected[:, :2], rtol=2e-5)
    assert_allclose(found[:, 2:4], np.sort(expected[:, 2:]), rtol=2e-5)


@pytest.mark.parametrize("case", ["logit", "probit", "grouped", "poisson", "gamma", "inverse gamma", "log gaussian"])
@pytest.mark.parametrize("kind", ["HC0", "cluster", "HAC"])
def test_robust_glm(fit, plots, case, kind):
    assert_same(*glm_pair(fit, plots, case, **covariance(kind, plots)), "bse use_t")


@pytest.mark.parametrize("case", ["logit", "poisson"])
@pytest.mark.parametrize("kind, power", [("HC2", 1), ("HC3", 2)])
def test_leverage_corrections_are_real(fit, plots, case, kind, power):
    theirs = glm_pair(fit, plots, case)[1]
    scores = theirs.model.score_obs(theirs.params) / (1 - theirs.get_hat_matrix_diag()[:, None]) ** (power / 2)
    expected = np.linalg.norm(scores @ theirs.cov_params().to_numpy(), axis=0)
    assert_allclose(glm_pair(fit, plots, case, cov_type=kind)[0].bse, expected, rtol=1e-5)


@pytest.mark.parametrize("case", ["poisson", "grouped", "gamma", "log gaussian"])
@pytest.mark.parametrize("scale", ["X2", "dev", 1.7])
def test_scale(fit, plots, case, scale):
    if (case, scale) == ("grouped", "X2"):  # statsmodels leaves the trials out of this one
        ours, theirs = glm_pair(fit, plots, case, scale=scale)
        assert ours.scale == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)
    else:
        assert_same(*glm_pair(fit, plots, case, scale=scale), "scale bse")


@pytest.mark.parametrize("scale", [0, -1.0, np.nan, True, "pearson"])
def test_bad_scale(fit, scale):
    with pytest.raises(ValueError, match="scale="):
        fit("pests ~ rain", hidden=0, family="poisson", how={"scale": scale})


def test_overdispersion_is_estimated_only_where_it_is_clear(fit):
    formula = "{} ~ rain + heat + dose + soil"
    assert fit(formula.format("pests"), hidden=0, family="poisson", exposure="area").scale == 1
    assert fit(formula.format("weeds"), hidden=0, family="poisson").scale > 2


def test_overdispersed_counts_with_unequal_exposures_have_the_right_errors(fit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "years": rng.lognormal(0, 1.2, 2000)})
    mean = data.years * np.exp(1 + 0.3 * data.x)
    data["y"] = rng.poisson(mean * rng.gamma(2, 0.5, 2000))
    design = np.column_stack([np.ones(2000), data.x])
    influences = np.linalg.solve(design.T * mean.to_numpy() @ design, design.T)
    expected = np.sqrt(influences**2 @ (mean + mean**2 / 2))
    assert_allclose(fit("y ~ x", data, hidden=0, family="poisson", exposure="years").bse, expected, rtol=0.15)


def test_negative_binomial_alpha(fit, plots):
    ours = fit(f"weeds ~ {INPUTS}", hidden=0, family="negative_binomial")
    theirs = smf.negativebinomial(f"weeds ~ {INPUTS}", plots).fit(
        method="newton", start_params=[*ours.params[:-1], 0.5], disp=0
    )
    assert_allclose([*ours.params, ours.llf, ours.aic], [*theirs.params, theirs.llf, theirs.aic], rtol=1e-5)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-4)
    away = 0.9 * ours.params.to_numpy()
    assert_allclose(ours.model.hessian(away), theirs.model.hessian(away), rtol=1e-3, atol=1e-8)
    assert ours.alpha == ours.params["alpha"] == ours.model.family.alpha
    assert_allclose(ours.llnull, theirs.llnull, rtol=1e-5)
    assert not hasattr(fit("crop ~ rain", hidden=0), "alpha")


@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "cluster"])
def test_multinomial(fit, plots, kind):
    how = covariance(kind, plots)
    ours = fit("grade ~ rain + heat", hidden=0, how=how)
    theirs = smf.mnlogit("code ~ rain + heat", plots.assign(code=pd.factorize(plots.grade, sort=True)[0]))
    theirs = theirs.fit(disp=0, **how)
    assert_allclose(ours.bse, np.ravel(theirs.bse), rtol=1e-5)
    assert_same(ours, theirs, "llf llnull prsquared aic")
    assert_allclose(ours.pred_table(), theirs.pred_table())
    assert_allclose(ours.get_margeff().margeff, theirs.get_margeff().margeff.T.ravel(), rtol=1e-5)
    assert_allclose(ours.get_margeff().margeff_se, theirs.get_margeff().margeff_se.T.ravel(), rtol=1e-4)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("method", ["dydx", "eyex", "dyex", "eydx"])
def test_logit_effects(fit, plots, at, method):
    how = covariance("cluster", plots)
    ours = fit("ripe ~ rain + dose", hidden=0, how=how).get_margeff(at, method)
    theirs = smf.logit("ripe ~ rain + dose", plots).fit(disp=0, **how).get_margeff(at, method)
    assert_same(ours, theirs, "margeff margeff_se")


def test_odds_ratios_and_classes(fit, plots):
    ours, theirs = fit(f"ripe ~ {INPUTS}", hidden=0), smf.logit(f"ripe ~ {INPUTS}", plots).fit(disp=0)
    table = ours.get_margeff(which="linear").summary_frame(exp=True)
    assert_allclose(table.ratio, np.exp(theirs.params[1:]), rtol=1e-6)
    assert_allclose(table[["ci_lower", "ci_upper"]], np.exp(theirs.conf_int()[1:]), rtol=1e-5)
    assert "Odds ratios" in str(ours.get_margeff(which="linear").summary(exp=True))
    assert_allclose(ours.pred_table(0.3), theirs.pred_table(0.3))
    assert_same(ours, theirs, "llnull prsquared")


@pytest.mark.parametrize("kind", ["nonrobust", "HC3", "cluster"])
def test_several_responses_are_several_regressions(fit, plots, kind):
    how = covariance(kind, plots)
    ours = fit(f"crop + straw ~ {INPUTS}", hidden=0, how=how)
    theirs = {name: smf.ols(f"{name} ~ {INPUTS}", plots).fit(**how) for name in ["crop", "straw"]}
    for name, single in theirs.items():
        assert_allclose(ours.bse.filter(like=name), single.bse, rtol=1e-5)
        assert_allclose(ours.get_prediction().summary_frame()[name], single.get_prediction().summary_frame(), rtol=1e-5)
    assert ours.llf == pytest.approx(sum(single.llf for single in theirs.values()))
    if kind == "nonrobust":
        across = theirs["crop"].resid @ theirs["straw"].resid / ours.df_resid
        expected = across * theirs["crop"].normalized_cov_params.loc["rain", "rain"]
        assert ours.cov_params().loc["crop:rain", "straw:rain"] == pytest.approx(expected, rel=1e-5)


def test_ols_influence(fit, plots):
    ours = fit(f"crop ~ {INPUTS}", hidden=0).get_influence()
    theirs = smf.ols(f"crop ~ {INPUTS}", plots).fit().get_influence()
    assert_same(ours, theirs, "hat_matrix_diag resid_studentized_internal cooks_distance")
    assert ours.summary_frame().index.equals(plots.index)


@pytest.mark.parametrize("case", ["logit", "poisson", "gamma", "inverse gamma"])
def test_glm_influence(fit, plots, case):
    ours, theirs = (result.get_influence() for result in glm_pair(fit, plots, case))
    assert_same(ours, theirs, "hat_matrix_diag resid_studentized")
    assert_allclose(ours.cooks_distance[0], theirs.cooks_distance[0], rtol=1e-4)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1"])
def test_constraints(fit, plots, kind):
    ours = fit(f"crop ~ {INPUTS}", hidden=0, how={"cov_type": kind})
    theirs = smf.ols(f"crop ~ {INPUTS}", plots).fit(cov_type=kind)
    text = "{0}soil[T.loam] - {0}soil[T.sand] = 1, 10 * {0}rain + {0}heat = -1"
    found, expected = ours.t_test(text.format("crop:")), theirs.t_test(text.format(""))
    assert_allclose(found.summary_frame(), expected.summary_frame(), rtol=1e-6)
    assert_same(ours.f_test(text.format("crop:")), theirs.f_test(text.format("")), "fvalue pvalue df_num")
    found, expected = ours.wald_test(np.eye(5)[1:3]), theirs.wald_test(np.eye(5)[1:3], scalar=True)
    assert_same(found, expected, "statistic pvalue")
    assert str(found)[:6] == str(expected)[:6]
    assert_allclose(ours.cov_params(np.eye(5)[1:3]), ours.cov_params(column=[1, 2]))
    assert ours.t_test(pd.Series({"crop:heat": 1})).effect == ours.params["crop:heat"]
