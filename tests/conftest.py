"""Seeded property tests, and responses of every family around a given linear predictor."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from nnstat import NeuralNetRegression

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")

DRAWS = {
    "gaussian": lambda f, rng: f + 0.5 * rng.normal(size=len(f)),
    "two responses": lambda f, rng: f + 0.5 * rng.normal(size=len(f)),
    "binomial": lambda f, rng: np.where(2 * f + rng.logistic(size=len(f)) > 0, "u", "v"),
    "multinomial": lambda f, rng: np.array(list("uvw"))[
        (np.outer(f, [0, 2, -2]) + rng.gumbel(size=(len(f), 3))).argmax(1)
    ],
    "poisson": lambda f, rng: rng.poisson(np.exp(1 + f)),
    "gamma": lambda f, rng: rng.gamma(4, np.exp(f)),
    "negative_binomial": lambda f, rng: rng.poisson(np.exp(1.5 + f) * rng.gamma(5, 0.2, len(f))),
}


@dataclass(frozen=True)
class Simulation:
    """Data of one family, in the columns y (and z), x0, x1, ..., and models of them."""

    name: str

    def frame(self, truth=lambda x: np.sin(2 * x[0]) + 0.5 * x[1], rows=300, inputs=2, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(inputs, rows))
        columns = {f"x{place}": values for place, values in enumerate(x)}
        if self.name == "two responses":
            columns["z"] = 20 * (x[1] - truth(x) + rng.normal(size=rows))
        return pd.DataFrame(columns | {"y": DRAWS[self.name](truth(x), rng)})

    def model(self, frame, inputs=".", responses=None, **options):
        family, default = ("gaussian", "y + z") if self.name == "two responses" else (self.name, "y")
        return NeuralNetRegression.from_formula(f"{responses or default} ~ {inputs}", frame, family=family, **options)


@pytest.fixture(params=DRAWS)
def family(request):
    return Simulation(request.param)


@pytest.fixture
def gaussian():
    return Simulation("gaussian")
