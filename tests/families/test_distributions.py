"""The laws of new observations at extreme but legal parameters."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.genmod import families as sm

from nnstat import NeuralNetRegression
from nnstat.families.distributions.base import Amounts, gamma_distribution
from nnstat.families.distributions.compound_poisson import CompoundPoisson
from nnstat.families.distributions.counts import Counts, Proportions
from nnstat.families.inverse_gaussian import Wald

formula = NeuralNetRegression.from_formula
CHANCES = np.array([1e-6, 0.025, 0.3, 0.5, 0.9, 0.975, 1 - 1e-6])[:, None, None]
KINDS = {"gamma": gamma_distribution, "wald": Wald} | {
    f"tweedie {power}": partial(CompoundPoisson, power=power) for power in (1.01, 1.1, 1.5, 1.99)
}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def grid(*values):
    return (each.reshape(1, -1).astype(float) for each in np.meshgrid(*values))


@pytest.mark.parametrize("kind", KINDS)
def test_quantiles_of_amounts_invert_their_chances(kind):
    mean, relative = grid([1e-120, 1e-3, 1, 1e9, 1e120], [1e-10, 1e-4, 0.02, 0.3, 2, 20])
    law = Amounts(KINDS[kind], mean, relative * mean**2)
    values = law.ppf(CHANCES)
    is_inside = values > 1e-290
    assert_allclose(law.cdf(values)[is_inside], np.broadcast_to(CHANCES, values.shape)[is_inside], atol=3e-6)
    assert_allclose(law.cdf(values) + law.sf(values), 1, atol=1e-9)
    assert (np.diff(values, axis=0) >= 0).all()
    top = values[-2]
    step = 1e-4 * top * np.minimum(np.sqrt(relative), 0.1)
    density = (law.sf(top - step) - law.sf(top + step)) / (2 * step)
    assert_allclose(density, np.exp(law.logpdf(top)), rtol=1e-3)
    assert (law.cdf(np.inf + mean) > 1 - 1e-12).all() and (law.cdf(-mean) == 0).all()


def test_wald_is_scipys_inverse_gaussian():
    law = Wald(np.array([[2.0]]), np.array([[3.0]]))
    assert_allclose(law.ppf(CHANCES), stats.invgauss.ppf(CHANCES, 3 / 4, scale=8 / 3), rtol=1e-6)


def test_quantiles_of_counts_are_the_least_that_reach_their_chance():
    mean, relative = grid([1e-200, 1e-3, 3, 150, 1e6, 1e12], [0, 1e-9, 1e-3, 1, 1e4])
    law = Counts(mean, mean + relative * mean**2)
    counts = law.ppf(CHANCES)
    assert (law.cdf(counts) >= CHANCES - 1e-9).all() and (law.cdf(counts - 1) <= CHANCES + 1e-9).all()
    assert_allclose(law.cdf(counts) + law.sf(counts), 1, atol=1e-9)
    is_near = counts < 1e10
    assert_allclose((law.cdf(counts) - law.cdf(counts - 1))[is_near], law.mass(counts)[is_near], rtol=1e-4, atol=1e-13)


def test_huge_poisson_counts_keep_their_spread():
    mean = np.array([[1e9, 1e13]])
    law = Counts(mean, mean)
    assert_allclose((law.ppf(np.full((1, 1), 0.975)) - mean) / np.sqrt(mean), 1.96, atol=1e-3)
    assert_allclose(law.logpdf(mean), -np.log(2 * np.pi * mean) / 2, atol=1e-6)


def test_proportions_without_excess_are_binomial_at_any_number_of_trials():
    trials, successes = grid([1e3, 1e6, 1e9, 1e13], [0.01, 20, 90, 400])
    chance = successes / trials
    law = Proportions(chance, chance * (1 - chance) / trials, trials[0])
    counts = np.round(law.ppf(CHANCES[1:-1]) * trials)
    assert_allclose(law.cdf(counts / trials), stats.binom.cdf(counts, trials, chance), atol=3e-4)
    assert_allclose(law.mass(counts / trials), stats.binom.pmf(counts, trials, chance), rtol=1e-5)
    assert (law.cdf(counts / trials) >= CHANCES[1:-1]).all() and (law.cdf((counts - 1) / trials) < CHANCES[1:-1]).all()


@pytest.mark.parametrize("chance", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("correlation", [1e-4, 0.01, 0.2])
def test_large_proportions_follow_the_beta_binomial(chance, correlation):
    trials = 5000
    variance = chance * (1 - chance) * (1 + (trials - 1) * correlation) / trials
    law = Proportions(np.full((1, 1), chance), np.full((1, 1), variance), np.full(1, trials))
    counts = np.arange(trials + 1)
    masses = stats.betabinom.pmf(counts, trials, chance * (1 / correlation - 1), (1 - chance) * (1 / correlation - 1))
    assert_allclose(law.mass(counts[:, None, None] / trials).ravel(), masses, rtol=1e-6, atol=1e-200)
    assert_allclose(law.cdf(counts[:, None, None] / trials).ravel(), masses.cumsum(), atol=4e-3)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    count = rng.poisson(np.exp(1 + 0.5 * x)) * (rng.random(300) < 0.4 + 0.4 * (x < 0))
    amount = rng.gamma(4, np.exp(0.5 * x))
    return pd.DataFrame({"x": x, "count": count, "amount": amount, "cost": count * amount, "rest": 30 - count})


FAR = {
    "poisson": ("count", "poisson"),
    "negative binomial": ("count", "negative_binomial"),
    "zero-inflated poisson": ("count", "zero_inflated_poisson"),
    "zero-inflated negative binomial": ("count", "zero_inflated_negative_binomial"),
    "binomial": ("count + rest", "binomial"),
    "gamma": ("amount", "gamma"),
    "gamma, identity": ("I(amount + 9)", sm.Gamma(sm.links.Identity(), check_link=False)),
    "inverse gaussian": ("amount", sm.InverseGaussian(sm.links.Log())),
    "tweedie": ("cost", "tweedie"),
    "tweedie of 1": ("cost", sm.Tweedie(var_power=1)),
    "tweedie of 1.5": ("cost", sm.Tweedie(var_power=1.5)),
    "tweedie of 2.5": ("amount", sm.Tweedie(var_power=2.5)),
    "beta": ("I(amount / (4 + amount))", "beta"),
    "student": ("amount", "student"),
    "survival": ("amount + I(count > 0)", "survival"),
    "survival with steps": ("count + I(amount > 2)", "survival"),
}


@pytest.mark.parametrize("name", FAR)
def test_rows_far_from_the_data_have_limits(name, data):
    response, family = FAR[name]
    results = formula(f"{response} ~ x", data, family=family, hidden=0).fit()
    new = {"x": [-1e5, -6000, -1000, -300, -60, 60, 300, 1000, 6000, 1e5]}
    trials = {"trials": 30} if name == "binomial" else {}
    frame = results.get_prediction(new, **trials).summary_frame()
    assert not frame.isna().any().any(), frame.to_string()
    assert (frame.obs_ci_lower <= frame.obs_ci_upper).all(), frame.to_string()
    law = results.get_distribution(new, **trials)
    assert_allclose(law.cdf(1) + law.sf(1), 1)
    assert not np.isnan([law.logpdf(0.5 if name == "beta" else 1), law.mean()]).any()


def test_statsmodels_tweedie_has_the_exact_density(data):
    family = sm.Tweedie(var_power=1.3)
    results = formula("cost ~ x", data, family=family, hidden=0).fit()
    law = results.get_distribution()
    mean = law.mean().to_numpy()
    exact = family.loglike_obs(data.cost.to_numpy(), mean, scale=law.var().to_numpy() / mean**1.3)
    assert_allclose(law.logpdf(data.cost), exact, atol=1e-5)
