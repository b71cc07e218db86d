"""Whole fits, timed to equal or better quality."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from measure import friedman, friedman_sample, rmse, row, timed
from scipy.stats import gmean
from sklearn.metrics import log_loss

from nnstat import NeuralNetRegression

RESTARTS = 200
MEDIUM_SETS, MEDIUM_SPLITS = ("boston", "concrete", "energy", "kin8nm", "wine", "yacht"), 2
TEST_ROWS = 20_000


def fit(X: Any, y: Any, **options: Any) -> Any:
    """Our fit, from the raw data."""
    return NeuralNetRegression(y, X, **options).fit(disp=False)


def small(folder: Path) -> Iterator[str]:
    """NNbenchmark's small sets: our one fit, against nnet's expected time to come within 1% of the best published."""
    if not peers.has_nnet():
        yield peers.NO_NNET
        return
    ours, theirs, reached = [], [], 0
    for case in pd.read_csv(folder / "nnbenchmark/published.csv").query("n < 1000").itertuples():
        X = pd.read_csv(folder / f"nnbenchmark/{case.dataset}.csv")
        y, X = X.pop("y").to_numpy(), X.to_numpy()
        good = 1.01 * case.best_published + 5e-5  # the published figures have four decimals
        seconds, fits = peers.nnet(X, y, case.hidden, 1000, RESTARTS)
        if chance := np.mean([rmse(fitted, y) <= good for fitted in fits]):
            theirs.append(seconds / chance)
            seconds, result = timed(partial(fit, X, y, hidden=case.hidden, penalty=0), 3)
            ours.append(seconds)
            reached += result.rmse <= good
    yield row(f"Small: {len(ours)} sets, {reached} reached", sum(ours), sum(theirs), "nnet with restarts", 0.5)


def medium(folder: Path) -> Iterator[str]:
    """UCI's sets of under 9,000 rows: geometric means of the time and the test error."""
    runs = []
    for name in MEDIUM_SETS:
        data, splits = (pd.read_csv(folder / f"uci/{name}{part}.csv") for part in ("", "_test_splits"))
        y, X = data.pop("y").to_numpy(), data.to_numpy()
        for split in range(MEDIUM_SPLITS):
            test = np.isin(np.arange(len(y)), splits.test_row[splits.split == split])
            train = X[~test], y[~test]
            fits = [
                timed(partial(fit, *train)),
                peers.best_time(partial(peers.mlp().fit, *train)),
                timed(partial(peers.grid_search().fit, *train)),
            ]
            runs.append([(seconds, rmse(model.predict(X[test]), y[test])) for seconds, model in fits])
    ours, default, searched = gmean(runs)
    for theirs, peer, aim in [(default, "default MLP", 1), (searched, "MLP grid search", 0.1)]:
        yield row("Medium: time", ours[0], theirs[0], peer, aim)
        yield row("Medium: test RMSE", ours[1], theirs[1], peer, 1, "")


def large(rows: int = 200_000) -> Iterator[str]:
    """Friedman's function, with errors against the truth on the training rows; and five classes."""
    X, y = friedman_sample(rows)
    seconds, result = timed(partial(fit, X, y))
    adam, adam_model = peers.best_time(partial(peers.mlp().fit, X, y))
    errors = (rmse(model.predict(X), friedman(X)) for model in (result, adam_model))
    yield row("Large: time", seconds, adam, "default MLP", 0.5)
    yield row("Large: error", *errors, "default MLP", 0.5, "")
    yield from _race("Large, 5 classes", *_classes(np.random.default_rng(2), rows // 2 + TEST_ROWS, 5), 0.5, True)


def wide(rows: int = 20_000) -> Iterator[str]:
    """Many inputs, levels, outputs or weights."""
    rng, rows = np.random.default_rng(3), rows + TEST_ROWS
    X = rng.normal(size=(rows, 200))
    a, b, c, d = (X @ rng.normal(size=(200, 4)) / np.sqrt(200)).T
    yield from _race("Wide, 200 inputs", X, np.sin(1.5 * a) + b * c / 2 + abs(d) + rng.normal(0, 0.5, rows), 2)
    X, y = friedman_sample(rows)
    yield from _race("Wide, hidden=(32, 16)", X, y, 1, hidden=(32, 16))
    level, (shift, slope) = rng.integers(100, size=rows), rng.normal(size=(2, 100))
    frame = pd.DataFrame(X[:, :5]).add_prefix("x").assign(level=pd.Categorical(level))
    yield from _race("Wide, 100 levels", frame, y + 3 * shift[level] + 5 * slope[level] * (X[:, 0] - 0.5), 2)
    X, means = _curves(rng, rows, 10)
    yield from _race("Wide, 10 responses", X, means + rng.normal(size=means.shape), 1)
    yield from _race("Wide, 10 classes", *_classes(rng, rows, 10), 2, True)


def _curves(rng: np.random.Generator, rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten inputs, and mixtures of six curves in seven of them."""
    x = rng.normal(size=(10, rows))
    curves = [np.sin(2 * x[0]), x[1] * x[2], abs(x[3]), x[4], np.tanh(x[5] * x[0]), x[6] ** 2 / 2]
    return x.T, np.column_stack(curves) @ rng.normal(size=(6, count))


def _classes(rng: np.random.Generator, rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    X, utilities = _curves(rng, rows, count)
    return X, (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)


def _race(case: str, X: Any, y: np.ndarray, aim: float, classes: bool = False, **options: Any) -> Iterator[str]:
    """Our fit against the default MLP's, in time and in loss on the last rows."""
    train, test = slice(-TEST_ROWS), slice(-TEST_ROWS, None)
    dummies = pd.get_dummies(pd.DataFrame(X)).to_numpy(float)
    ours, result = timed(partial(fit, X[train], y[train], family="multinomial" if classes else None, **options))
    theirs, model = peers.best_time(partial(peers.mlp(classes).fit, dummies[train], y[train]))
    predictions = result.predict(X[test]), (model.predict_proba if classes else model.predict)(dummies[test])
    losses = [log_loss(y[test], values) if classes else rmse(values, y[test]) for values in predictions]
    yield row(f"{case}: time", ours, theirs, "default MLP", aim)
    yield row(f"{case}: test {'log loss' if classes else 'RMSE'}", *losses, "default MLP", 1, "")
