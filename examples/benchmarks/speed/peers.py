"""The peers, each on standardised data and under its best thread setting."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measure import timed
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

GRID = {"hidden_layer_sizes": [(20,), (100,)], "alpha": [1e-4, 1e-2, 1.0]}
NO_NNET = "Skipped nnet: Rscript is not installed (on Debian, install r-cran-nnet)."
_NNET = """
library(nnet)
a <- commandArgs(TRUE); n <- as.integer(a[2:6]); set.seed(1)
data <- matrix(readBin(a[1], "double", n[1] * n[2]), n[1], byrow = TRUE)
x <- scale(data[, -1, drop = FALSE]); y <- scale(data[, 1])
fit <- function() nnet(x, y, size = n[3], linout = TRUE, maxit = n[4], abstol = 0, trace = FALSE)$fitted.values
seconds <- system.time(fits <- replicate(n[5], fit()))[["elapsed"]]
writeBin(c(seconds, fits * sd(data[, 1]) + mean(data[, 1])), a[1])
"""


def mlp(classes: bool = False, **settings: Any) -> Any:
    """scikit-learn's MLP, with standardised inputs and response."""
    if classes:
        return make_pipeline(StandardScaler(), MLPClassifier(random_state=0, **settings))
    return _standardised(MLPRegressor(random_state=0, **settings))


def grid_search() -> Any:
    """A 5-fold search over six settings of the MLP, on all the cores."""
    return _standardised(GridSearchCV(MLPRegressor(random_state=0), GRID, cv=5, n_jobs=-1))


def _standardised(regressor: Any) -> Any:
    return TransformedTargetRegressor(make_pipeline(StandardScaler(), regressor), transformer=StandardScaler())


def best_time(function: Any, repeats: int = 1) -> tuple[float, Any]:
    """Time a call on one thread and on all, and keep the faster."""
    runs = []
    for threads in (1, os.cpu_count()):
        with threadpool_limits(threads):
            runs.append(timed(function, repeats))
    return min(runs, key=lambda run: run[0])


def has_nnet() -> bool:
    """Whether R can be called."""
    return shutil.which("Rscript") is not None


def nnet(X: np.ndarray, y: np.ndarray, size: int, iterations: int, restarts: int) -> tuple[float, np.ndarray]:
    """The seconds that one run of nnet takes inside R, and the fitted values (restarts, rows)."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "data"), Path(folder, "fit.R")
        np.column_stack([y, X]).astype(float).tofile(path)
        script.write_text(_NNET)
        numbers = [len(y), 1 + X.shape[1], size, iterations, restarts]
        subprocess.run(["Rscript", script, path, *map(str, numbers)], check=True)
        output = np.fromfile(path)
    return output[0] / restarts, output[1:].reshape(restarts, -1)
