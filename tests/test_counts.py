"""Overdispersion, and levels without events."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from nnstat import NeuralNetRegression

N = 1000


def person_time(rng, rate, frailty):
    life, end = rng.exponential(1 / rate), rng.uniform(0, 2, N)
    return life < end, {"family": "poisson", "exposure": np.minimum(life, end)}


def unequal_exposures(rng, rate, frailty):
    exposure = rng.lognormal(-2, 2.5, N).clip(max=20)
    return rng.poisson(rate * frailty * exposure), {"family": "poisson", "exposure": exposure}


def sparse(rng, rate, frailty):
    return rng.poisson(0.1 * rate * frailty**2), {"family": "poisson"}


def grouped(rng, rate, frailty):
    trials = np.ceil(rng.lognormal(3, 2, N)).astype(int).clip(max=3000)
    wins = rng.binomial(trials, 1 - np.exp(-0.002 * rate * frailty))
    return np.c_[wins, trials - wins], {"family": "binomial"}


def scale(kind, seed, is_overdispersed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=N)
    y, options = kind(rng, np.exp(0.3 * x), rng.exponential(size=N) if is_overdispersed else 1)
    return NeuralNetRegression(y * 1.0, x, hidden=0, **options).fit().scale


@pytest.mark.parametrize("kind", [person_time, unequal_exposures, sparse, grouped])
def test_rare_events_are_not_overdispersed(kind):
    assert [scale(kind, seed, False) for seed in range(10)] == [1] * 10


@pytest.mark.parametrize("kind", [unequal_exposures, sparse, grouped])
def test_overdispersion_among_rare_events_is_found(kind):
    assert np.median([scale(kind, seed, True) for seed in range(5)]) > 1.3


@pytest.mark.parametrize(
    "formula, family, empty, message",
    [
        ("y ~ x + g", "poisson", "g == 'a'", "no y above 0 where g is 'a'\\."),
        ("y ~ g * b", "negative_binomial", "g == 'c'", "no y above 0 where g is 'c'\\."),
        ("y ~ g * b", "poisson", "g == 'b' and b == 5", "where g is 'b' and b is 5"),
        ("y ~ x + b", "multinomial", "b == 2", "no y of 1 where b is 2"),
        ("I(y > 0) ~ x + I(x > 1)", None, "x > 1", "of True where I\\(x > 1\\) is True"),
        ("y + I(3 - y) ~ g", "binomial", "g == 'b'", "no successes where g is 'b'"),
    ],
)
def test_a_level_without_events_is_named(formula, family, empty, message):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300), "b": rng.choice([2, 5], 300)})
    data["y"] = rng.integers(0, 3, 300)
    NeuralNetRegression.from_formula(formula, data, family=family, hidden=0).fit()
    data.loc[data.eval(empty), "y"] = 0
    with pytest.warns(PerfectSeparationWarning, match=message):
        NeuralNetRegression.from_formula(formula, data, family=family, hidden=0).fit()


def test_a_time_at_risk_given_as_the_offset_is_refused():
    data = pd.DataFrame({"x": np.arange(30.0), "days": np.linspace(100, 900, 30), "y": np.arange(30) % 7})
    with pytest.raises(ValueError, match="pass it as exposure="):
        NeuralNetRegression.from_formula("y ~ x", data, family="poisson", offset="days")
