from functools import cache

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from nnstat import NeuralNetRegression

matplotlib.use("Agg")

KINDS = {
    "gaussian": ("growth ~ dose + heat + soil", {}),
    "linear": ("growth ~ dose + heat + soil", {"hidden": 0}),
    "deep": ("growth ~ np.log(dose) + heat * soil", {"hidden": (3, 2), "skip": True}),
    "no bias": ("growth ~ dose + heat - 1", {}),
    "responses": ("growth + height ~ dose + heat + soil", {}),
    "binary": ("flowers ~ dose + heat + soil", {}),
    "probit": ("flowers ~ dose + heat", {"link": "probit"}),
    "grouped": ("alive + dead ~ dose + heat", {"family": "binomial", "link": "cloglog"}),
    "multinomial": ("colour ~ dose + heat + soil", {}),
    "poisson": ("pests ~ dose + heat + soil", {"family": "poisson", "exposure": "area"}),
    "negative binomial": ("weeds ~ dose + heat", {"family": "negative_binomial", "offset": "heat_shift"}),
    "gamma": ("cost ~ dose + heat", {"family": "gamma", "freq_weights": "copies"}),
}


def make_data(n):
    rng = np.random.default_rng(3)
    dose, heat, soil = rng.gamma(6, 10, n), rng.normal(20, 4, n), rng.choice(["clay", "loam", "sand"], n)
    vigour = 1.5 * np.tanh((dose - 55) / 15) - ((heat - 21) / 5) ** 2 / 2 + 0.6 * (soil == "loam") + 0.4
    area, alive = rng.uniform(1, 5, n), rng.binomial(12, expit(vigour))
    appeal = np.c_[np.zeros(n), 1.5 * vigour, (heat - 20) / 3] + rng.gumbel(size=(n, 3))
    return pd.DataFrame(
        {
            "dose": dose,
            "heat": heat,
            "soil": soil,
            "area": area,
            "heat_shift": rng.normal(0, 0.1, n),
            "copies": rng.integers(0, 4, n),
            "growth": 30 + 4 * vigour + rng.normal(0, 2, n),
            "height": 0.01 * (heat * dose / 400 + rng.normal(0, 0.4, n)),
            "flowers": rng.random(n) < expit(1.5 * vigour),
            "alive": alive,
            "dead": 12 - alive,
            "colour": np.array(["blue", "red", "white"])[appeal.argmax(axis=1)],
            "pests": rng.poisson(area * np.exp(vigour / 2)),
            "weeds": rng.poisson(rng.gamma(2, 3 * np.exp(vigour / 2))),
            "cost": rng.gamma(8, np.exp(vigour / 3)),
        }
    )


@pytest.fixture(scope="session")
def data():
    return make_data(240)


@pytest.fixture(scope="session")
def fit(data):
    def fit(formula, data=data, fit_options=None, **options):
        options = {"hidden": 2, "penalty": 0.1 if options.get("hidden", 2) else 0} | options
        return NeuralNetRegression.from_formula(formula, data, **options).fit(**fit_options or {})

    return fit


@pytest.fixture(scope="session")
def fitted(fit):
    return cache(lambda kind: fit(KINDS[kind][0], **KINDS[kind][1]))


@pytest.fixture(params=KINDS)
def any_fit(request, fitted):
    return fitted(request.param)
