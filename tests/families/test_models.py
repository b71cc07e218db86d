"""The further families as whole models: beside statsmodels', and through all that a fit offers."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, ndtr
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from nnstat import NeuralNetRegression

formula = NeuralNetRegression.from_formula
GRADES = ["poor", "fair", "good", "best"]
BFGS = {"disp": 0, "method": "bfgs", "maxiter": 2000, "gtol": 1e-7}
MODELS = {
    "ordinal": "grade",
    "student": "wild",
    "beta": "share",
    "tweedie": "amount",
    "zero_inflated_poisson": "inflated",
    "zero_inflated_negative_binomial": "both",
    "survival": "time + event",
}


def sample(n, bend=0.0, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"u": rng.normal(size=n), "v": rng.uniform(0, 2, n), "g": rng.integers(0, 20, n)})
    eta = 0.5 * data.u - 0.4 * data.v + bend * np.cos(2 * data.u)
    rate, is_kept = np.exp(1.2 + eta), rng.random(n) > expit(data.v - 2)
    life, end = (rng.exponential(size=n) * np.exp(-eta)) ** 0.7, rng.uniform(0, 4, n)
    return data.assign(
        grade=pd.cut(2 * eta + rng.logistic(size=n), [-np.inf, -2, -0.5, 1, np.inf], labels=GRADES),
        wild=eta + 0.5 * rng.standard_t(3, n),
        share=rng.beta(12 * expit(eta), 12 * expit(-eta)),
        amount=rng.gamma(rng.poisson(np.sqrt(rate)), np.sqrt(rate)),
        inflated=rng.poisson(rate) * is_kept,
        both=rng.negative_binomial(3, 3 / (3 + rate)) * is_kept,
        time=np.minimum(life, end),
        event=life < end,
    )


@pytest.fixture(scope="module")
def data():
    return sample(500)


def fit_linear(family, data, **options):
    return formula(f"{MODELS[family]} ~ u + v", data, family=family, hidden=0, **options).fit()


PEERS = {
    "ordinal": lambda d, x: OrderedModel(d.grade, d[["u", "v"]], distr="logit"),
    "student": lambda d, x: TLinearModel(d.wild, x),
    "beta": lambda d, x: BetaModel(d.share, x),
    "zero_inflated_poisson": lambda d, x: sm.ZeroInflatedPoisson(d.inflated, x, x),
    "zero_inflated_negative_binomial": lambda d, x: sm.ZeroInflatedNegativeBinomialP(d.both, x, x),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", PEERS)
def test_a_linear_model_is_statsmodels_own(family, data):
    """The errors are from differences of the peer's likelihood: its zero-inflated Poisson's Hessian lacks a block."""
    ours, peer = fit_linear(family, data), PEERS[family](data, sm.add_constant(data[["u", "v"]]))
    theirs = peer.fit(**BFGS)
    params, place, name = np.asarray(theirs.params), peer.exog_names.index("u"), f"{MODELS[family]}:u"
    assert ours.llf == pytest.approx(theirs.llf, abs=1e-4) and ours.edf == pytest.approx(len(params)) == len(
        ours.params
    )
    assert ours.params[name] == pytest.approx(params[place], rel=1e-3)
    assert ours.bse[name] ** 2 == pytest.approx(
        np.linalg.inv(-approx_hess(params, peer.loglike))[place, place], rel=2e-3
    )


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_thresholds_are_the_cut_points(data, link):
    ours, peer = (
        formula("grade ~ u + v", data, link=link, hidden=0).fit(),
        OrderedModel(data.grade, data[["u", "v"]], distr=link),
    )
    theirs = peer.fit(**BFGS)
    assert list(ours.params.index) == ["grade:u", "grade:v", "poor/fair", "fair/good", "good/best"]
    assert_allclose(ours.params.iloc[2:], peer.transform_threshold_params(theirs.params)[1:-1], atol=1e-4)
    assert_allclose(ours.bse.iloc[:3], theirs.bse.iloc[:3], rtol=1e-3)
    assert_allclose(ours.get_distribution().cdf("fair"), theirs.predict()[:, :2].sum(axis=1), atol=1e-4)


def test_tweedie_is_the_glm_at_its_power(data):
    ours = fit_linear("tweedie", data)
    family = sm.families.Tweedie(var_power=ours.params["power"])
    theirs = sm.GLM(data.amount, sm.add_constant(data[["u", "v"]]), family).fit()
    assert ours.params["power"] == pytest.approx(1.5, abs=2.5 * ours.bse["power"])
    assert_allclose(ours.params.iloc[:3], theirs.params, rtol=1e-4)
    assert_allclose(
        [*ours.bse.iloc[:3], ours.scale, ours.deviance], [*theirs.bse, theirs.scale, theirs.deviance], rtol=5e-3
    )
    assert ours.llf == pytest.approx(family.loglike(data.amount.to_numpy(), theirs.mu, scale=ours.params["dispersion"]))


@pytest.mark.parametrize("kind", ["plain", "late entry", "ties and zeros"])
def test_proportional_hazards_are_close_to_coxs(kind):
    data = sample(1500).assign(start=0.0)
    if kind == "late entry":
        data = data.assign(start=np.random.default_rng(1).uniform(0, 1, len(data))).query("start < time")
    if kind == "ties and zeros":
        data["time"] = np.round(data.time * 4)
    ours = fit_linear("survival", data, entry="start")
    entry = data.start if kind == "late entry" else None
    theirs = sm.PHReg(data.time, data[["u", "v"]], status=data.event, entry=entry, ties="efron").fit()
    assert_allclose(ours.params.iloc[:2], theirs.params, atol=0.3 * theirs.bse.min())
    assert_allclose(ours.bse.iloc[:2], theirs.bse, rtol=0.03)
    assert abs(ours.resid.sum()) < 1e-3 and stats.kstest(ours.resid_quantile, "norm").pvalue > 0.01


def test_hazards_stay_proportional_unless_the_data_say_otherwise():
    data = sample(500, seed=1)
    results = formula("time + event ~ u + v", data, family="survival", offset=data.v / 9).fit()
    assert_allclose(results.params, fit_linear("survival", data, offset=data.v / 9).params, rtol=1e-5)
    assert np.isfinite(results.bootstrap(40).get_margeff().margeff_se).all() and "proportional" in str(
        results.summary()
    )


def test_survival_curves_may_cross():
    rng = np.random.default_rng(1)
    arm = rng.integers(0, 2, 3000)
    life, end = rng.weibull(np.where(arm, 2, 0.8)), rng.uniform(0, 3, 3000)
    data = pd.DataFrame({"arm": arm, "time": np.minimum(life, end), "event": life < end})
    results, times = formula("time + event ~ arm", data, family="survival").fit(), np.array([[0.3], [1.6]])
    assert_allclose(results.get_distribution({"arm": [0, 1]}).sf(times), np.exp(-(times ** [0.8, 2])), atol=0.04)
    early, late = (results.get_margeff(which=("linear", time)).margeff["arm"] for time in (0.2, 1.5))
    assert early < -0.3 and late > 0.7
    gain = results.get_margeff(which=("survival", 0.3))
    assert gain.margeff["arm"] == pytest.approx(np.exp(-0.09) - np.exp(-(0.3**0.8)), abs=3 * gain.margeff_se["arm"])
    assert results.linear.params.index.str.contains(":").sum() == 1


@pytest.mark.parametrize("family", MODELS)
def test_the_model_has_the_derivatives_of_its_likelihood(family, data):
    results = fit_linear(family, data[:150])
    model, params = results.model, results.params.to_numpy() * 1.02
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, centered=True), rtol=1e-4, atol=1e-4)
    assert_allclose(model.hessian(params), approx_fprime(params, model.score, centered=True), rtol=1e-3, atol=1e-2)
    slopes = approx_fprime(params, lambda at: model.predict(at).T.ravel(), centered=True)
    assert_allclose(model.jacobian(params), slopes, atol=1e-5)


@pytest.mark.parametrize("family", MODELS)
def test_frequency_weights_repeat_rows(family, data):
    rows = data[:150].assign(copies=lambda rows: 1 + rows.g % 3)
    weighted, repeated = (
        fit_linear(family, rows, freq_weights="copies"),
        fit_linear(family, rows.loc[rows.index.repeat(rows.copies)]),
    )
    assert_allclose([*weighted.params, *weighted.bse], [*repeated.params, *repeated.bse], rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("family", MODELS)
def test_a_default_fit_finds_the_curve_and_can_be_written_and_stored(family):
    data, new = sample(500, 0.8), sample(2000, 0.8, seed=1)
    results = formula(f"{MODELS[family]} ~ u + v", data, family=family).fit()
    assert results.converged and results.aic < results.linear.aic - 10
    assert stats.kstest(results.resid_quantile, "norm").pvalue > 0.001
    names = {"logistic": expit, "normal_cdf": ndtr, "exp": math.exp, "eta": {}, "P": {}, "u": new.u[0], "v": new.v[0]}
    exec(results.equation(17), names)
    written = list(names["P"].values()) or names[MODELS[family].split()[0]]
    assert_allclose(written, results.predict(new[:1]).squeeze(), rtol=1e-8)
    loaded = pickle.loads(pickle.dumps(results))
    assert_allclose(loaded.get_prediction(new[:5]).summary_frame(), results.get_prediction(new[:5]).summary_frame())


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("amount ~ u", {"family": "beta"}, "below 1.*'amount' has"),
        ("wild ~ u", {"family": "tweedie"}, "not negative.*'wild' has"),
        ("amount ~ u", {"family": "zero_inflated_poisson"}, "whole numbers.*'amount' has"),
        ("I(both + 1) ~ u", {"family": "zero_inflated_poisson"}, "no zeros"),
        ("time ~ u", {"family": "survival"}, "a time and an event"),
        ("event + time ~ u", {"family": "survival"}, "'time' has"),
        ("time + event ~ u", {"family": "survival", "entry": "v"}, "entry must lie"),
        ("wild ~ u", {"entry": "v"}, "entry is for survival"),
        ("grade.astype(str) ~ u", {"family": "ordinal"}, "needs the order"),
        ("grade ~ u - 1", {}, "no intercept"),
        ("wild + share ~ u", {"family": "student"}, "one response"),
        ("share ~ u", {"family": "beta", "link": "log"}, "takes link="),
    ],
)
def test_refusals(data, text, options, message):
    with pytest.raises(ValueError, match=message):
        formula(text, data, **options)


@pytest.mark.parametrize("family", ["ordinal", "zero_inflated_poisson", "survival"])
def test_a_monotone_curve_rises_in_the_grade_the_count_or_the_hazard(family):
    text = f"{MODELS[family]} ~ curve(u, monotone='increasing')"
    results = formula(text, sample(300, 0.8), family=family, hidden=0).fit()
    curve = results.predict({"u": np.linspace(-3, 3, 40)}, which="mean" if "zero" in family else "linear")
    assert curve.diff().min() > -1e-9 and np.ptp(curve) > 1


def test_a_distribution_takes_and_gives_values_as_predict_does(data):
    results = formula("wild ~ u", data, hidden=0).fit()
    new = data[:4].assign(u=[0, np.nan, 1, 2]).set_axis(list("abcd"))
    law, bands = results.get_distribution(new), sm.OLS.from_formula("wild ~ u", data).fit().get_prediction(new.dropna())
    assert_allclose(law.ppf([[0.025], [0.975]])[:, [0, 2, 3]].T, bands.conf_int(obs=True))
    assert law.cdf(new.wild[::-1]).equals(law.cdf(new.wild)) and law.mean().isna().tolist() == [
        False,
        True,
        False,
        False,
    ]
    assert_allclose(law.rvs(20_000, random_state=0).std(axis=0), law.std(), rtol=0.03)
    assert results.get_distribution(new[:1]).ppf([0.1, 0.5, 0.9]).shape == (3,)
    with pytest.raises(ValueError, match="one for each of the 4 rows"):
        law.ppf([0.1, 0.9])
    with pytest.raises(ValueError, match="from 0 to 1"):
        law.ppf(95)


def test_a_distribution_of_classes_goes_by_their_labels(data):
    results = fit_linear("ordinal", data)
    law, chances = results.get_distribution(), results.predict()
    assert law.logpmf(data.grade).sum() == pytest.approx(results.llf)
    assert_allclose(law.sf("fair"), chances.good + chances.best)
    assert set(law.median()) <= set(GRADES) == set(law.rvs(random_state=0))
    with pytest.raises(ValueError, match="'great' is not among"):
        law.pmf("great")


def test_the_response_is_the_mean_and_not_the_plain_inverse(data):
    rows = data.assign(y=np.exp(data.u + stats.norm.ppf((np.argsort(data.v) + 0.5) / len(data))))
    logged, rooted = (formula(f"np.{name}(y) ~ u", rows, hidden=0).fit() for name in ("log", "sqrt"))
    means = logged.predict(which="response")
    assert_allclose(means, np.exp(logged.fittedvalues + logged.scale / 2))
    assert logged.get_margeff(which="response").margeff["u"] == pytest.approx(means.mean() * logged.params.iloc[1])
    assert_allclose(
        logged.get_prediction(which="response").conf_int(obs=True), np.exp(logged.get_prediction().conf_int(obs=True))
    )
    assert_allclose(
        logged.get_distribution(which="response").logpdf(rows.y),
        logged.get_distribution().logpdf(np.log(rows.y)) - np.log(rows.y),
    )
    assert (rooted.predict(which="response") > rooted.fittedvalues.clip(0) ** 2).all()
    with pytest.raises(ValueError, match="too long a tail"):
        formula("np.log(y) ~ u", rows.assign(y=np.exp(data.wild)), family="student", hidden=0).fit().predict(
            which="response"
        )


def test_an_unknown_family_has_no_distribution(data):
    class Unknown(sm.families.Family):
        def __init__(self):
            super().__init__(sm.families.links.Log(), sm.families.varfuncs.mu_squared, check_link=False)

        _resid_dev, loglike_obs = sm.families.Gamma._resid_dev, sm.families.Gamma.loglike_obs
        _clean = sm.families.Gamma._clean

    results = formula("share ~ u", data, family=Unknown(), hidden=0).fit()
    assert "obs_ci_upper" not in results.get_prediction().summary_frame()
    with pytest.raises(ValueError, match="does not supply a distribution"):
        results.get_distribution()


def test_an_inverse_link_is_refused_for_a_response_on_both_sides_of_zero():
    x = np.linspace(-1, 1, 30)
    with pytest.raises(ValueError, match="cannot reach or cross 0"):
        NeuralNetRegression(x + 0.2, x, family="gaussian", link="inverse")
