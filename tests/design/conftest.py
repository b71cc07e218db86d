import numpy as np
import pandas as pd
import patsy
import pytest

from nnstat.design import from_arrays, from_formula


def any_size(*_):
    pass


@pytest.fixture(scope="session")
def build():
    def build(formula, data, subset=None, names=None, missing="drop", check_size=any_size, hidden=(), **row_data):
        env = patsy.EvalEnvironment([{"np": np, "pd": pd} | (names or {})])
        return from_formula(formula, data, subset, env, missing, row_data, check_size, hidden)

    return build


@pytest.fixture(scope="session")
def arrays():
    def arrays(endog, exog, missing="raise", hidden=(), marks=None, **row_data):
        return from_arrays(endog, exog, missing, row_data, any_size, hidden, marks)

    return arrays


@pytest.fixture(scope="session")
def make_data():
    def make_data(n=60, seed=0):
        rng = np.random.default_rng(seed)
        columns = {
            "y": rng.normal(size=n),
            "x": rng.uniform(1, 3, n),
            "z": rng.normal(size=n),
            "g": rng.permutation(np.resize(["a", "b", "c"], n)),
            "k": rng.permutation(np.resize([2, 5, 7, 9], n)),
            "b": rng.permutation(np.resize([True, False], n)),
            "w": rng.uniform(0.5, 2, n),
        }
        return pd.DataFrame(columns, index=np.arange(n)[::-1] + 100)

    return make_data


@pytest.fixture
def data(make_data):
    return make_data()
