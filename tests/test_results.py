"""Everything inherited from statsmodels is right for a network, or refuses clearly."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults

from nnstat import NeuralNetRegression
from nnstat.core.findings import findings

rng = np.random.default_rng(5)
DATA = pd.DataFrame({"a": rng.normal(size=150), "b": rng.normal(size=150)})
DATA["y"] = 3 * np.tanh(2 * DATA.a - DATA.b) + 0.3 * rng.normal(size=150)


@pytest.fixture
def net():
    return NeuralNetRegression.from_formula("y ~ a + b", DATA, hidden=1, penalty=0).fit()


def public(base):
    return [name for name in dir(base) if not name.startswith("_")]


def jacobian(net):
    return net.model.jacobian(net.params)


def unscaled(net):
    return np.linalg.inv(jacobian(net).T @ jacobian(net))


def densities(net):
    return stats.norm.logpdf(net.resid, scale=net.rmse)


def differences(function, params):
    return np.transpose([(function(params + step) - function(params - step)) / 2e-6 for step in 1e-6 * np.eye(5)])


def reloaded(net):
    file = io.BytesIO()
    net.save(file)
    file.seek(0)
    return type(net).load(file)


# Each gives what the name holds, and what it should.
RESULTS = {
    "aic": lambda net: (net.aic, -2 * densities(net).sum() + 10),
    "bic": lambda net: (net.bic, -2 * densities(net).sum() + 5 * np.log(150)),
    "llf": lambda net: (net.llf, densities(net).sum()),
    "bse": lambda net: (net.bse, np.sqrt(np.diag(unscaled(net)) * net.ssr / 145)),
    "cov_params": lambda net: (net.cov_params(), unscaled(net) * net.ssr / 145),
    "normalized_cov_params": lambda net: (net.normalized_cov_params, unscaled(net)),
    "conf_int": lambda net: (net.conf_int().T, stats.t.interval(0.95, 145, net.params, net.bse)),
    "tvalues": lambda net: (net.tvalues, net.params / net.bse),
    "pvalues": lambda net: (net.pvalues, 2 * stats.t.sf(abs(net.tvalues), 145)),
    "use_t": lambda net: (net.use_t, True),
    "df_modelwc": lambda net: (net.df_modelwc, 5),
    "t_test": lambda net: (net.t_test("h1_1:b").tvalue, net.tvalues["h1_1:b"]),
    "f_test": lambda net: (net.f_test("h1_1:b").fvalue, net.tvalues["h1_1:b"] ** 2),
    "wald_test": lambda net: (
        net.wald_test("h1_1:b", use_f=False).pvalue,
        stats.chi2.sf(net.tvalues["h1_1:b"] ** 2, 1),
    ),
    "wald_test_terms": lambda net: (net.wald_test_terms().table.pvalue[["a", "b"]], [0, 0]),
    "hessv": lambda net: (net.hessv, differences(net.model.score, net.params)),
    "score_obsv": lambda net: (net.score_obsv, jacobian(net) * net.resid.to_numpy()[:, None] / net.rmse**2),
    "predict": lambda net: (net.predict(DATA), DATA.y - net.resid),
    "get_prediction": lambda net: (
        net.get_prediction().se_mean ** 2,
        np.sum(jacobian(net) @ net.cov_params().to_numpy() * jacobian(net), 1),
    ),
    "summary": lambda net: ("h1_1:b" in str(net.summary()), True),
    "bootstrap": lambda net: (net.bootstrap(20).get_margeff().margeff, net.get_margeff().margeff),
    "save": lambda net: (reloaded(net).bse, net.bse),
    "load": lambda net: (reloaded(net).predict(DATA), net.fittedvalues),
    "remove_data": lambda net: (net.fittedvalues, net.remove_data() or net.predict(DATA)),
}
MODEL = {
    "endog_names": lambda net: (net.model.endog_names == "y", True),
    "exog_names": lambda net: (net.model.exog_names == ["Intercept", "a", "b"], True),
    "fit": lambda net: (net.model.fit().params, net.params),
    "from_formula": lambda net: (net.model.from_formula("y ~ a + b", DATA, hidden=1, penalty=0).fit().llf, net.llf),
    "initialize": lambda net: (net.model.initialize() or net.model.nparams, 5),
    "loglike": lambda net: (net.model.loglike(net.params), densities(net).sum()),
    "loglikeobs": lambda net: (net.model.loglikeobs(net.params), densities(net)),
    "nloglike": lambda net: (net.model.nloglike(net.params), -densities(net).sum()),
    "score": lambda net: (net.model.score(net.params * 0.9), differences(net.model.loglike, net.params * 0.9)),
    "score_obs": lambda net: (net.model.score_obs(net.params * 0.9).sum(axis=0), net.model.score(net.params * 0.9)),
    "hessian": lambda net: (net.model.hessian(net.params), differences(net.model.score, net.params)),
    "information": lambda net: (net.model.information(net.params), -net.hessv),
    "predict": lambda net: (net.model.predict(net.params), net.fittedvalues),
}


@pytest.mark.parametrize(
    "owner, name",
    [("results", name) for name in public(GenericLikelihoodModelResults)]
    + [("model", name) for name in public(GenericLikelihoodModel)],
)
def test_inherited_names(net, owner, name):
    checks, holder = (RESULTS, net) if owner == "results" else (MODEL, net.model)
    if name in checks:
        assert_allclose(*checks[name](net), rtol=1e-5, atol=1e-8)
    else:
        with pytest.raises(NotImplementedError, match="network|linear index"):
            getattr(holder, name)(net.params)


def test_use_t_can_be_switched_off(net):
    with_t = net.get_prediction().conf_int()
    net.use_t = False
    assert_allclose(np.diff(with_t) / np.diff(net.get_prediction().conf_int()), stats.t.ppf(0.975, 145) / 1.959964)
    assert net.wald_test(np.eye(len(net.params))[:2]).distribution == "chi2"


@pytest.mark.parametrize("response", ["y", "I(a + y / 100)"])
def test_the_linear_model_beside_a_fit_refits_as_a_linear_one(response):
    linear = NeuralNetRegression.from_formula(f"{response} ~ a + b", DATA).fit().linear
    assert linear.model.specification.options.hidden == linear.model.fit().hidden == ()
    assert linear.linear is linear


def test_few_clusters_use_t():
    model = NeuralNetRegression.from_formula("y ~ a + b", DATA, hidden=1)
    net = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(150) % 8})
    assert net.use_t and net.get_margeff(debias=False).df == 7 and net.get_margeff().df.max() <= 7


@pytest.mark.parametrize(
    "formula, data, options",
    [
        ("y ~ 1", DATA, {}),
        ("y ~ a", DATA[:2], {"hidden": 0}),
        ("y ~ a + b", DATA[:3], {}),
        ("y ~ a + b", DATA[:8], {"hidden": 5}),
        ("y ~ a + b", DATA, {"hidden": 8, "penalty": 0}),
        ("y ~ a + b", DATA, {"hidden": 2, "penalty": 1e9}),
        ("I(a + b) ~ a + b", DATA, {}),
        ("I(a > 0) ~ a + b", DATA, {}),
        ("I(a > 0) ~ a + b", DATA, {"hidden": 0}),
        ("y ~ I(a > 0) * I(b > 0)", DATA, {}),
        ("y ~ .", pd.DataFrame(rng.normal(size=(20, 40))).add_prefix("x").assign(y=DATA.y), {}),
    ],
)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3", "cluster"])
def test_degenerate_fits_still_have_findings(formula, data, options, cov_type):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        keywords = {"groups": np.arange(len(data)) % 2} if cov_type == "cluster" else None
        result = NeuralNetRegression.from_formula(formula, data, **options).fit(cov_type=cov_type, cov_kwds=keywords)
    variables = list(result.model.design.variables)
    assert findings(result.analysis)["terms"].index.tolist() == variables
    assert [name.partition("[")[0] for name in findings(result.analysis)["effects"].index] == variables
    assert not (findings(result.analysis)["terms"].pvalue > 1).any()
    assert_allclose(result.get_prediction(data).summary_frame()["mean"], result.fittedvalues, atol=1e-9)
    assert len(result.get_influence().summary_frame()) == len(data)
