"""Prediction, inference and the import."""

import compileall
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import peers
from against_peers import fit
from measure import cpu_timed, friedman_sample, row, timed
from methods import fresh
from sklearn.neural_network import MLPRegressor

import nnstat
from nnstat import NeuralNetRegression
from nnstat.sklearn import NeuralNetRegressor

_IMPORTS = """
import time
start = time.perf_counter()
import statsmodels.base.model
middle = time.perf_counter()
import nnstat
print(time.perf_counter() - start, middle - start)
"""


def predict(rows: int = 1_000_000) -> Iterator[str]:
    """A million rows through 10 inputs and 20 units, by each interface."""
    X, y = friedman_sample(rows)
    train = X[:2000], y[:2000]
    peer = MLPRegressor(hidden_layer_sizes=(20,), activation="logistic", max_iter=5).fit(*train)
    theirs = peers.best_time(partial(peer.predict, X), 3)[0]
    frame = pd.DataFrame(X[:, :7]).add_prefix("x").assign(g=np.array(list("abcd"))[(4 * X[:, 7]).astype(int)], y=y)
    cases = [
        ("arrays", fit(*train, hidden=20), X, 1),
        ("scikit-learn", NeuralNetRegressor(hidden=20).fit(*train), X, 1),
        ("formula, string factor", NeuralNetRegression.from_formula("y ~ .", frame[:2000], hidden=20).fit(), frame, 2),
    ]
    for name, model, data, aim in cases:
        yield row(f"`predict`, {name}", timed(partial(model.predict, data), 3)[0], theirs, "MLP of that shape", aim)


def inference(rows: int = 100_000) -> Iterator[str]:
    """Each method on a fresh fit, covariances included, against the fit itself."""
    X, y = friedman_sample(rows)
    fitting, result = cpu_timed(partial(fit, X, y))
    calls = {
        "summary": (),
        "get_prediction": (X,),
        "get_margeff": (),
        "wald_test_terms": (),
        "partial_dependence": ("x1",),
    }
    for name, arguments in calls.items():
        seconds = cpu_timed(partial(getattr(fresh(result), name), *arguments))[0]
        yield row(f"`{name}`, {rows:,} rows", seconds, max(fitting, 1), "the fit or one second", 1)


def row_effects(rows: int = 200_000) -> Iterator[str]:
    """The growth with the rows of the time and the memory that one variable's effect in each row takes."""
    costs = []
    for size in (rows // 10, rows):
        result = fit(*friedman_sample(size), hidden=12)
        seconds = cpu_timed(partial(fresh(result).get_margeff, "all", variables="x1"))[0]
        tracemalloc.start()
        fresh(result).get_margeff("all", variables="x1")
        costs.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    for name, unit, few, many in zip(["time", "memory"], [" s", " MB"], *costs):
        yield row(f"An effect for each of {rows:,} rows: {name}", many, few, "a tenth of the rows", 10, unit)


def importing() -> Iterator[str]:
    """Importing nnstat, against importing statsmodels' base model alone. Both are compiled, as pip leaves them."""
    compileall.compile_dir(nnstat.__path__[0], quiet=1)
    runs = [subprocess.run([sys.executable, "-c", _IMPORTS], capture_output=True, check=True) for _ in range(7)]
    ours, theirs = np.median([np.array(run.stdout.split(), float) for run in runs], axis=0)
    yield row("`import nnstat`", ours, theirs, "statsmodels' base model", 1.1)
