"""Large tables beside the tools that people use for them: LightGBM, CatBoost, mgcv's bam and MixedLM."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from measure import cpu_timed, rmse, row, timed

from nnstat import NeuralNetRegression, NeuralNetResults

_BAM = """
suppressMessages(library(mgcv))
a <- commandArgs(TRUE); d <- read.csv(a[1], stringsAsFactors = TRUE); test <- d$test == 1
seconds <- system.time(fit <- bam(as.formula(a[2]), poisson, d[!test, ], discrete = TRUE, nthreads = 2))[["elapsed"]]
writeBin(c(seconds, as.vector(predict(fit, d[test, ], type = "response"))), a[1])
"""


def fit(text: str, data: pd.DataFrame, **options: object) -> NeuralNetResults:
    """Our fit, from the frame."""
    return NeuralNetRegression.from_formula(text, data, **options).fit(disp=False)


def ridge_and_kink(rows: int, inputs: int = 10, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal inputs and ``tanh(x0 * x1) + abs(x2)`` with noise of 0.5, and that function itself."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(inputs, rows))
    mean = np.tanh(x[0] * x[1]) + np.abs(x[2])
    return pd.DataFrame(x.T).add_prefix("x").assign(y=mean + rng.normal(0, 0.5, rows)), mean


def boosting() -> Iterator[str]:
    """The default fit beside LightGBM's, with errors against the truth on new rows."""
    new, truth = ridge_and_kink(50_000, seed=1)
    for rows in (200_000, 2_000_000):
        data = ridge_and_kink(rows)[0]
        ours, result = timed(partial(fit, "y ~ .", data))
        theirs, trees = timed(partial(LGBMRegressor(verbose=-1).fit, data.drop(columns="y"), data.y), 2)
        errors = rmse(result.predict(new), truth), rmse(trees.predict(new.drop(columns="y")), truth)
        yield row(f"{rows:,} rows: time", ours, theirs, "default LightGBM", 3)
        yield row(f"{rows:,} rows: error", *errors, "default LightGBM", 0.25, "")
    yield row(f"`summary`, {rows:,} rows", timed(result.summary)[0], ours, "the fit", 1)


def summaries(rows: int = 20_000) -> Iterator[str]:
    """The summary of wide fits, beside the fit itself."""
    rng, data = np.random.default_rng(2), ridge_and_kink(rows)[0]
    level = rng.integers(500, size=rows)
    factor = data.assign(level=pd.Categorical(level), y=data.y + rng.normal(size=500)[level])
    for case, frame in [("a 500-level factor", factor), ("500 inputs", ridge_and_kink(rows, 500)[0])]:
        seconds, result = cpu_timed(partial(fit, "y ~ .", frame))
        yield row(f"`summary`, {case}", cpu_timed(result.summary)[0], seconds, "the fit", 1)


def claims(folder: Path) -> Iterator[str]:
    """Claim frequencies beside bam with a smooth of each number. Every fourth row is held out."""
    data = _read(folder / "claims.csv.gz")
    test = np.arange(len(data)) % 4 == 0
    ours, result = timed(partial(fit, "y ~ .", data[~test], family="poisson", exposure="expo"))
    inputs = data.drop(columns=["y", "expo"])
    terms = [
        f"s({name})" if values.dtype.kind in "if" and values.nunique() > 10 else name for name, values in inputs.items()
    ]
    with tempfile.TemporaryDirectory() as scratch:
        path, script = Path(scratch, "data"), Path(scratch, "fit.R")
        data.assign(test=test * 1).to_csv(path, index=False)
        script.write_text(_BAM)
        subprocess.run(["Rscript", script, path, f"y ~ {' + '.join(terms)} + offset(log(expo))"], check=True)
        theirs, *means = np.fromfile(path)
    predictions = result.predict(data[test]), np.array(means)
    deviances = [100 * sm.families.Poisson().deviance(data.y[test], mean) / test.sum() for mean in predictions]
    yield row("Claims: time", ours, theirs, "`bam(discrete=TRUE)`", 0.5)
    yield row("Claims: test deviance", *deviances, "`bam(discrete=TRUE)`", 1, "", digits=5)


def levels(folder: Path) -> Iterator[str]:
    """Delivery times, one of whose factors has 1,320 levels."""
    data = _read(folder / "tabarena/Food_Delivery_Time.csv.gz")
    test = data.pop("test")
    inputs = data.drop(columns="y")
    factors = list(inputs.select_dtypes("category"))
    trees = CatBoostRegressor(cat_features=factors, verbose=False, allow_writing_files=False)
    ours, result = timed(partial(fit, "y ~ .", data[~test]))
    theirs = timed(partial(trees.fit, inputs[~test], data.y[~test]))[0]
    errors = (rmse(model.predict(inputs[test]), data.y[test]) for model in (result, trees))
    yield row("A 1,320-level factor: time", ours, theirs, "default CatBoost", 0.5)
    yield row("A 1,320-level factor: test RMSE", *errors, "default CatBoost", 1, "")


def _read(path: Path) -> pd.DataFrame:
    data = pd.read_csv(path)
    return data.astype({name: "category" for name in data if not pd.api.types.is_numeric_dtype(data[name])})
