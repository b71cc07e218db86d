import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from nnstat import NeuralNetRegression


@pytest.fixture(scope="session")
def plots():
    """A field trial with a response of every kind. Tests must not change it."""
    rng = np.random.default_rng(11)
    n = 300
    rain, heat, dose = rng.normal(size=n), rng.uniform(-1.5, 1.5, n), rng.uniform(0.5, 4, n)
    soil, area = rng.choice(["clay", "loam", "sand"], n), rng.uniform(0.5, 2, n)
    vigour = np.tanh(1.5 * rain - heat) + 0.5 * np.log(dose) + 0.5 * (soil == "loam")
    sown = rng.integers(4, 15, n)
    sprouted = rng.binomial(sown, expit(vigour - 0.5))
    return pd.DataFrame(
        {
            "rain": 600 + 80 * rain,
            "heat": heat,
            "dose": dose,
            "soil": soil,
            "shaded": rng.integers(0, 2, n),
            "area": area,
            "shift": 0.2 * rng.normal(size=n),
            "repeats": rng.integers(1, 4, n),
            "farm": rng.integers(0, 30, n),
            "crop": 20 + 3 * vigour + rng.normal(size=n),
            "straw": 0.01 * (heat**2 + vigour + 0.5 * rng.normal(size=n)),
            "ripe": (2 * vigour + rng.logistic(size=n) > 1).astype(int),
            "grade": np.array(list("ABC"))[
                (np.c_[0 * heat, 2 * vigour, heat] + rng.gumbel(size=(n, 3))).argmax(axis=1)
            ],
            "pests": rng.poisson(area * np.exp(0.5 + 0.6 * vigour)),
            "weeds": rng.poisson(np.exp(1 + 0.6 * vigour) * rng.gamma(2, 0.5, n)),
            "cost": rng.gamma(6, np.exp(0.3 * vigour) / 6),
            "sprouted": sprouted,
            "failed": sown - sprouted,
        },
        index=np.arange(n) * 2 + 5,
    )


@pytest.fixture(scope="session")
def fit(plots):
    """Fit a formula to the trial, or to other data. Keywords of `fit` go in `how`."""

    def fit(formula, data=plots, how=None, **options):
        return NeuralNetRegression.from_formula(formula, data, **options).fit(**how or {})

    return fit
