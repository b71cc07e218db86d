"""statsmodels' keywords, and its functions that take results."""

import pickle
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from statsmodels.graphics import regressionplots
from statsmodels.stats import contrast, diagnostic, outliers_influence, sandwich_covariance

from nnstat import NeuralNetRegression

plt.switch_backend("Agg")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, time = rng.normal(size=120), rng.normal(size=120), rng.uniform(1, 3, 120)
    y = np.tanh(2 * a) + 0.5 * b + rng.normal(0, 0.4, 120)
    columns = {"a": a, "b": b, "g": rng.choice(list("uvw"), 120), "time": time, "y": y}
    columns |= {"flag": (y + rng.logistic(size=120) > 0) * 1, "events": rng.poisson(time * np.exp(y / 2))}
    return pd.DataFrame(columns | {"firm": np.arange(120) // 6, "year": np.arange(120) % 6}, np.arange(120) + 500)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def linear(formula, data, **options):
    return NeuralNetRegression.from_formula(formula, data, hidden=0, **options)


def test_predict_takes_statsmodels_keywords(data):
    ours = linear("events ~ a + g", data, family="poisson", exposure=data.time).fit(method="IRLS", full_output=True)
    theirs = smf.glm("events ~ a + g", data, family=sm.families.Poisson(), exposure=data.time).fit()
    new, matrix, time = data[:5], theirs.model.data.orig_exog[:5], data.time[:5]
    assert_allclose(ours.predict(exog=new, exposure=time), theirs.predict(exog=new, exposure=time), rtol=1e-6)
    expected = theirs.predict(new, exposure=time, which="linear")
    for given in [matrix, matrix.to_numpy(), matrix[matrix.columns[::-1]]]:
        assert_allclose(ours.predict(given, transform=False, linear=True, exposure=time), expected, rtol=1e-6)
    found = ours.get_prediction(exog=matrix, transform=False, exposure=time).summary_frame()
    assert_frame_equal(found, ours.get_prediction(new, exposure=time).summary_frame())
    for options, named in [({"exog": new}, "two names"), ({"transform": False}, "columns")]:
        with pytest.raises(ValueError, match=named):
            ours.predict(new, exposure=time, **options)
    with pytest.raises(ValueError, match="give exposure"):
        ours.predict(matrix, transform=False)


def test_fit_takes_use_t(data):
    options = {"cov_type": "HC1", "use_t": True}
    assert_allclose(linear("y ~ a", data).fit(**options).pvalues, smf.ols("y ~ a", data).fit(**options).pvalues)
    with pytest.raises(ValueError, match="method"):
        linear("y ~ a", data).fit(method="maxr")


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_tests_of_the_whole_model(data, cov_type):
    ours, theirs = linear("y ~ b + g", data).fit(cov_type=cov_type), smf.ols("y ~ b + g", data).fit(cov_type=cov_type)
    assert_allclose([ours.fvalue, ours.f_pvalue], [theirs.fvalue, theirs.f_pvalue], rtol=1e-6)
    ours, theirs = linear("flag ~ b + g", data).fit(), smf.logit("flag ~ b + g", data).fit(disp=0)
    assert_allclose([ours.llr, ours.llr_pvalue], [theirs.llr, theirs.llr_pvalue], rtol=1e-5)


@pytest.mark.parametrize("right", ["g - 1", "g + a - 1", "a + b - 1", "C(g, Sum) + a - 1", "C(g, Poly) - 1"])
def test_without_an_intercept_the_names_and_the_f_test_are_statsmodels(data, right):
    ours, theirs = linear(f"y ~ {right}", data).fit(), smf.ols(f"y ~ {right}", data).fit()
    assert_series_equal(ours.params.rename(lambda name: name[2:]), theirs.params)
    assert ours.model.exog_names == theirs.model.exog_names
    assert_allclose([ours.fvalue, ours.f_pvalue], [theirs.fvalue, theirs.f_pvalue], rtol=1e-6)
    assert_series_equal(pickle.loads(pickle.dumps(ours)).params, ours.params)
    assert ours.model.loglike(ours.params[::-1]) == pytest.approx(theirs.llf)


def test_thresholds_are_no_slopes(data):
    fit = linear("year ~ a", data, family="ordinal").fit()
    assert fit.fvalue == pytest.approx(fit.tvalues["year:a"] ** 2)


def test_a_network_has_a_likelihood_ratio_test_but_no_f(data):
    net = NeuralNetRegression.from_formula("y ~ a + b", data, hidden=2).fit()
    noise = NeuralNetRegression.from_formula("time ~ a + b", data, hidden=2).fit()
    assert net.llr_pvalue < 1e-10 and noise.llr_pvalue > 0.05
    with pytest.raises(AttributeError, match="llr_pvalue"):
        net.f_pvalue  # noqa: B018
    assert not hasattr(NeuralNetRegression.from_formula("y ~ a", data, hidden=1, penalty=0).fit(), "llr_pvalue")


def test_another_covariance_afterwards(data):
    ours, theirs = (
        model("y ~ a", data).fit().get_robustcov_results("cluster", groups=data.firm) for model in [linear, smf.ols]
    )
    assert_allclose(np.c_[ours.bse, ours.pvalues], np.c_[theirs.bse, theirs.pvalues], rtol=1e-6)


@pytest.mark.parametrize("response, peer", [("y", smf.ols), ("flag", smf.logit)])
@pytest.mark.parametrize("form", ["names", "frame", "array"])
def test_two_way_clusters(data, response, peer, form):
    ways = data[["firm", "year"]]
    groups = {"names": list(ways), "frame": ways, "array": ways.to_numpy()}[form]
    ours = linear(f"{response} ~ a + b", data).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    theirs = peer(f"{response} ~ a + b", data).fit(cov_type="cluster", cov_kwds={"groups": ways.to_numpy()}, disp=0)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-5)
    assert ours.df_resid_inference == 5


def test_summary2_has_statsmodels_frame(data):
    ours, theirs = linear("y ~ a + g", data).fit().summary2(), smf.ols("y ~ a + g", data).fit().summary2()
    assert_frame_equal(ours.tables[1].rename(lambda name: name[2:]), theirs.tables[1], rtol=1e-6)
    net = NeuralNetRegression.from_formula("y ~ a + g", data, hidden=1).fit()
    assert_allclose(net.summary2().tables[1]["Coef."], net.get_margeff().margeff)
    assert "g[T.v]" in str(net.summary2()) and "g[T.v]" in net.summary2()._repr_html_()


def drawn(figure):
    axis = figure.axes[0]
    parts = [line.get_xydata() for line in axis.lines] + [each.get_offsets() for each in axis.collections]
    return np.concatenate([np.ravel(part) for part in parts] + [each.get_sizes() for each in axis.collections])


CLUSTERS = np.arange(120) // 6
ON_ANY_FIT = {
    "influence_plot": lambda fit: drawn(sm.graphics.influence_plot(fit)),
    "dffits": lambda fit: drawn(sm.graphics.influence_plot(fit, criterion="dffits")),
    "plot_leverage_resid2": lambda fit: drawn(sm.graphics.plot_leverage_resid2(fit)),
    "outlier_test": lambda fit: outliers_influence.outlier_test(fit),
    "het_breuschpagan": lambda fit: diagnostic.het_breuschpagan(fit.resid, fit.model.exog)[:4],
}
SANDWICHES = {
    "cov_cluster": lambda fit: sandwich_covariance.cov_cluster(fit, CLUSTERS),
    "cov_cluster_2groups": lambda fit: sandwich_covariance.cov_cluster_2groups(fit, CLUSTERS, np.arange(120) % 6),
    "cov_hac": sandwich_covariance.cov_hac,
    "cov_white_simple": sandwich_covariance.cov_white_simple,
    "cov_nw_panel": lambda fit: sandwich_covariance.cov_nw_panel(fit, 2, [(0, 60), (60, 120)]),
    "cov_nw_groupsum": lambda fit: sandwich_covariance.cov_nw_groupsum(fit, 2, CLUSTERS),
}
ON_OLS = {
    "reset_ramsey": lambda fit: outliers_influence.reset_ramsey(fit).pvalue,
    "acorr_breusch_godfrey": lambda fit: diagnostic.acorr_breusch_godfrey(fit, 3, store=True)[:4],
    "breaks_hansen": lambda fit: diagnostic.breaks_hansen(fit)[0],
    "plot_partregress_grid": lambda fit: drawn(sm.graphics.plot_partregress_grid(fit)),
    "plot_ccpr": lambda fit: drawn(sm.graphics.plot_ccpr(fit, "a")),
    "plot_ccpr_grid": lambda fit: drawn(sm.graphics.plot_ccpr_grid(fit)),
    "abline_plot": lambda fit: drawn(sm.graphics.abline_plot(model_results=fit)),
    "anova_lm": lambda fit: sm.stats.anova_lm(sm.OLS(fit.model.endog, np.ones(120)).fit(), fit),
}
ON_NONE = [
    *(partial(getattr(regressionplots, name), exog_idx="a") for name in ["plot_fit", "plot_regress_exog"]),
    *(
        partial(getattr(regressionplots, name), focus_exog="a")
        for name in ["plot_added_variable", "plot_partial_residuals", "plot_ceres_residuals"]
    ),
    *(getattr(sandwich_covariance, f"cov_hc{k}") for k in range(4)),
    outliers_influence.OLSInfluence,
    outliers_influence.summary_table,
    lambda fit: outliers_influence.GLMInfluence(fit).summary_frame(),
    lambda fit: outliers_influence.MLEInfluence(fit).summary_frame(),
    partial(contrast.t_test_pairwise, term_name="g"),
    sm.stats.anova_lm,
]


@pytest.fixture(scope="module")
def network(data):
    return NeuralNetRegression.from_formula("y ~ a + b", data, hidden=1).fit()


@pytest.mark.parametrize("name", ON_ANY_FIT | SANDWICHES | ON_OLS)
def test_statsmodels_functions_give_the_same_as_on_ols(data, name):
    function, formula = (ON_ANY_FIT | SANDWICHES | ON_OLS)[name], "y ~ a" if name == "abline_plot" else "y ~ a + b"
    assert_allclose(*(function(model(formula, data).fit()) for model in [linear, smf.ols]), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ON_ANY_FIT)
def test_those_that_need_only_residuals_and_leverages_take_a_network(network, name):
    assert np.isfinite(np.asarray(ON_ANY_FIT[name](network))).all()


@pytest.mark.parametrize("name", SANDWICHES)
def test_sandwiches_take_a_weighted_glm_and_no_network(data, network, name):
    options = {"family": sm.families.Poisson(), "freq_weights": data.year + 1}
    assert_allclose(
        *(SANDWICHES[name](model("events ~ a", data, **options).fit()) for model in [linear, smf.glm]), 1e-5
    )
    with pytest.raises(NotImplementedError, match="cov_type"):
        SANDWICHES[name](network)


@pytest.mark.parametrize("name", ["plot_ccpr", "plot_ccpr_grid"])
def test_those_that_read_coefficients_refuse_a_network(network, name):
    with pytest.raises(NotImplementedError, match="one unpenalised coefficient for each column"):
        ON_OLS[name](network)


@pytest.mark.parametrize("function", ON_NONE)
def test_those_that_need_statsmodels_own_models_raise(data, network, function):
    for fit in [network, linear("y ~ a + g", data).fit()]:
        with pytest.raises((AttributeError, ValueError, NotImplementedError)):
            function(fit)


@pytest.mark.parametrize("name", ["linear_reset", "linear_rainbow", "linear_harvey_collier", "recursive_olsresiduals"])
def test_those_that_check_the_class_refuse_a_network_themselves(network, name):
    with pytest.raises((TypeError, NotImplementedError)):
        getattr(diagnostic, name)(network)


@pytest.mark.parametrize(
    "options",
    [
        {"at": "median"},
        {"at": "zero"},
        {"at": "mean", "atexog": {2: 1.5}},
        {"at": "median", "atexog": {2: 1.5}, "method": "eydx"},
        {"atexog": {3: -1.0}},
        {"count": True},
    ],
)
def test_get_margeff_takes_statsmodels_keywords(data, options):
    data, text = data.assign(h=np.where(data.time > 1.5, "late", "early")), "flag ~ h + a + b + year"
    ours = linear(text, data).fit().get_margeff(dummy=True, **options)
    has_dummies = options.get("at") not in ("median", "zero")  # statsmodels refuses them there
    theirs = smf.logit(text, data).fit(disp=0).get_margeff(dummy=has_dummies, **options)
    assert_allclose(ours.margeff[int(not has_dummies) :], theirs.margeff[int(not has_dummies) :], rtol=1e-4)
    if "count" not in options:  # for which its errors are not those of its effects
        assert_allclose(ours.margeff_se[1:], theirs.margeff_se[1:], rtol=1e-3)


def test_a_networks_effects_at_the_medians_are_its_slopes_there(data):
    net = NeuralNetRegression.from_formula("y ~ a + b", data, hidden=2).fit()
    ends = net.predict({"a": data.a.median() + np.array([-1e-5, 1e-5]), "b": data.b.median()})
    assert net.get_margeff(at="median", debias=False).margeff["a"] == pytest.approx(np.diff(ends)[0] / 2e-5)
    assert "at the medians" in str(net.get_margeff(at="median"))
    with pytest.raises(ValueError, match="dummy=False"):
        linear("y ~ g", data).fit().get_margeff(dummy=False)
