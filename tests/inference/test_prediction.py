"""Intervals for the mean and for new observations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from nnstat import NeuralNetRegression
from nnstat.families import Outcome, read_family
from nnstat.families.distributions.base import PredictiveMoments

families = sm.families


def limits(family, mean, scale=1.0, error=0.0, weights=None, trials=None):
    mean, weights = np.array([[mean]]), weights or 1.0
    sizes = None if trials is None else np.array([float(trials)])
    scatter = PredictiveMoments(
        mean, mean, np.array([[error]]), np.array([[scale / weights]]), weights, sizes, 0.0, np.inf
    )
    family = read_family(family, None, Outcome(("y",), np.array([[0.3, 0.6]])))
    with np.errstate(all="ignore"):
        return np.ravel(family.distribution(scatter).ppf(np.array([0.05, 0.95])[:, None, None]))


@pytest.mark.parametrize(
    "family, options, distribution",
    [
        (families.Poisson(), {}, stats.poisson(6)),
        (families.Poisson(), {"scale": 3}, stats.nbinom(3, 1 / 3)),
        (families.Poisson(), {"error": np.sqrt(12)}, stats.nbinom(3, 1 / 3)),
        (families.NegativeBinomial(alpha=0.5), {}, stats.nbinom(2, 0.25)),
        (families.Gamma(), {"scale": 0.5, "weights": 2}, stats.gamma(4, scale=1.5)),
        (families.InverseGaussian(), {"scale": 0.1}, stats.invgauss(0.6, scale=10)),
    ],
)
def test_observations_follow_their_family(family, options, distribution):
    assert_allclose(limits(family, 6.0, **options), distribution.ppf([0.05, 0.95]))


@given(st.floats(0.001, 0.999), st.integers(1, 5000))
def test_proportions_are_binomial(chance, trials):
    counts = limits(families.Binomial(), chance, trials=trials) * trials
    assert_allclose(
        counts, stats.binom.ppf([0.0500001, 0.9499999], trials, chance), atol=1.01 if trials > 100 else 1e-9
    )


def test_overdispersed_proportions_are_beta_binomial():
    counts = limits(families.Binomial(), 0.75, scale=1 + 19 / 9, trials=20) * 20
    assert_allclose(counts, stats.betabinom.ppf([0.05, 0.95], 20, 6, 2))


def test_tweedie_limits_cover():
    rng = np.random.default_rng(0)
    claims = rng.gamma(rng.poisson(2 * np.sqrt(2), 20_000), np.sqrt(2) / 2)  # mean 2, power 1.5, scale 1
    lower, upper = limits(families.Tweedie(var_power=1.5), 2.0)
    assert lower == 0 and np.mean(claims <= upper) == pytest.approx(0.95, abs=0.01)


def test_trials_come_from_the_data_or_the_caller(fit, plots):
    result = fit("sprouted + failed ~ rain + heat", hidden=1, family="binomial")
    own, inputs = result.get_prediction().summary_frame(), plots[["rain", "heat"]]
    assert_allclose(result.get_prediction(plots).summary_frame(), own)
    assert_allclose(result.get_prediction(inputs, trials=plots.sprouted + plots.failed).summary_frame(), own)
    assert "obs_ci_lower" not in result.get_prediction(inputs).summary_frame()
    assert (plots.sprouted / (plots.sprouted + plots.failed)).between(own.obs_ci_lower, own.obs_ci_upper).mean() > 0.93


@pytest.mark.parametrize("response", ["ripe", "grade"])
def test_chances_stay_in_range_far_from_the_data(fit, plots, response):
    result, far = fit(f"{response} ~ rain + heat", hidden=0), plots.assign(heat=plots.heat * 300)
    table = result.get_prediction(far).summary_frame().to_numpy().reshape(-1, 4)
    assert_allclose(table[:, 0], np.ravel(result.predict(far)), atol=1e-12)
    assert (table[:, 2] >= 0).all() and (table[:, 2] <= table[:, 3]).all() and (table[:, 3] <= 1).all()


def test_rows_come_back_as_they_went_in(fit, plots):
    result = fit("crop + straw ~ rain + soil", hidden=1)
    new = plots[:4].assign(rain=[600, np.nan, 650, 700]).set_axis(list("aabb"))
    table = result.get_prediction(new).summary_frame()
    assert table.index.equals(new.index) and table.isna().all(axis=1).tolist() == [False, True, False, False]
    pd.testing.assert_frame_equal(table.xs("mean", axis=1, level=1), result.predict(new), check_names=False)
    assert result.get_prediction(new[:0]).summary_frame().shape == (0, 12)
    assert result.get_prediction(new[:0]).conf_int().shape == (0, 2, 2)
    assert result.get_prediction(new[1:2]).summary_frame().isna().all(axis=None)


def test_arrays_give_arrays(plots):
    inputs = plots[["rain", "heat"]].to_numpy()
    result = NeuralNetRegression(plots.crop.to_numpy(), inputs, hidden=1).fit()
    prediction = result.get_prediction(inputs[:3], weights=[1, 4, 1e12])
    assert isinstance(prediction.se_mean, np.ndarray) and isinstance(result.resid, np.ndarray)
    assert_allclose(prediction.conf_int(obs=True)[2], prediction.conf_int()[2])
    assert result.get_margeff().margeff.index.tolist() == ["x1", "x2"]
