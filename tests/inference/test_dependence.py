"""Errors, degrees of freedom, tests and resamples under clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from nnstat import NeuralNetRegression

model = NeuralNetRegression.from_formula


def clustered(*groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": list(groups) if len(groups) > 1 else groups[0]}}


def panel(seed, shared=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"firm": np.repeat(np.arange(24), 9), "year": np.tile(np.arange(9), 24)})
    frame["x"] = rng.normal(size=216) + 3 * shared * rng.normal(size=9)[frame.year]
    frame["y"] = frame.x + rng.normal(size=216) + 3 * shared * rng.normal(size=9)[frame.year]
    return frame


@pytest.mark.parametrize("seed", range(12))
def test_two_way_errors_are_positive_whatever_the_order_and_the_coding(seed):
    rows = panel(seed)
    first = model("y ~ x + C(year)", rows, hidden=0).fit(**clustered("firm", "year"))
    second = model("y ~ C(year, Sum) + x", rows[::-1], hidden=0).fit(**clustered("year", "firm"))
    raw = smf.ols("y ~ x + C(year)", rows).fit(cov_type="cluster", cov_kwds={"groups": rows[["firm", "year"]].values})
    assert first.bse["y:x"] == pytest.approx(second.bse["y:x"], rel=1e-6)
    assert first.bse["y:x"] ** 2 >= raw.cov_params().loc["x", "x"] * (1 - 1e-9)
    assert np.linalg.eigvalsh(first.cov_params()).min() > 0


def test_the_linearity_test_follows_both_ways():
    pvalues = [
        model("y ~ x", panel(seed, shared=1), hidden=0).fit(**clustered("firm", "year")).linearity_test().pvalue
        for seed in range(20)
    ]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.15


@pytest.mark.parametrize("treated", [2, 4, 12])
def test_degrees_of_freedom_are_bell_and_mccaffreys(treated):
    rows = panel(0).assign(t=lambda frame: 1 * (frame.firm < treated))
    design = np.column_stack([np.ones(216), rows.t, rows.x])
    inverse = np.linalg.pinv(design)
    residual_maker = np.eye(216) - design @ inverse
    stretched = np.zeros((216, 24))
    for firm, members in enumerate(np.arange(216).reshape(24, 9)):
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(members, members)])
        stretched[members, firm] = vectors / np.sqrt(values) @ vectors.T @ inverse[1, members]
    values = np.linalg.eigvalsh(stretched.T @ residual_maker @ stretched)
    effects = model("y ~ linear(t + x) + curve(year)", rows).fit(**clustered("firm")).get_margeff(variables="t")
    assert effects.df["t"] == pytest.approx(values.sum() ** 2 / np.sum(values**2), rel=0.05)


def test_the_bootstrap_refuses_ways_that_cross():
    rows = panel(0)
    with pytest.raises(ValueError, match="two ways of clustering"):
        model("y ~ x", rows, hidden=0).fit(**clustered("firm", "year")).bootstrap(40)
    with pytest.raises(ValueError, match="random terms, that cross"):
        model("y ~ x + random(firm) + random(year)", rows, hidden=0).fit().bootstrap(40)


def test_the_bootstrap_draws_a_random_terms_groups_whole():
    rng = np.random.default_rng(0)
    rows = panel(0).assign(size=lambda frame: rng.normal(size=24)[frame.firm])
    rows["y"] += 2 * rng.normal(size=24)[rows.firm]
    fit = model("y ~ x + size + random(firm)", rows, hidden=0).fit()
    assert fit.bootstrap(100).get_margeff().margeff_se["size"] == pytest.approx(fit.bse["y:size"], rel=0.35)


def test_another_covariance_keeps_a_fit_from_given_weights():
    rows = panel(0)
    rows["y"] += np.sin(3 * rows.x)
    fit = model("y ~ x", rows, hidden=2, penalty=0.01).fit(np.linspace(-1, 1, 7), maxiter=0)
    for other in fit.get_robustcov_results("HC1"), fit.get_robustcov_results("cluster", groups="firm"):
        assert_allclose(other.params, fit.params)
        assert not np.allclose(other.bse, fit.bse)


def test_use_t_reaches_a_summary_that_was_already_made():
    fit = model("y ~ x + C(year)", panel(0)[:18], hidden=0).fit()
    fit.summary()
    fit.use_t = False
    assert str(fit.summary()) == str(fit.model.fit(use_t=False).summary())
