"""One untuned fit against the best published networks on NNbenchmark's and UCI's data.

Usage: python examples/benchmarks/published.py FOLDER

See docs/accuracy.md for the folder's layout and the sources.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from nnstat import NeuralNetRegression


def nnbenchmark(folder):
    print("| Data | Units | nnstat | Best published | Best of any run |\n|---|---|---|---|---|")
    for case in pd.read_csv(folder / "published.csv").itertuples():
        data = pd.read_csv(folder / f"{case.dataset}.csv")
        rmse = NeuralNetRegression.from_formula("y ~ .", data, hidden=case.hidden, penalty=0).fit().rmse
        print(
            f"| {case.dataset} | {case.hidden} | {rmse:.4f} | {case.best_published:.4f} | {case.best_of_any_run:.4f} |"
        )


def split_error(data, test_rows):
    is_test = np.isin(np.arange(len(data)), test_rows)
    fit = NeuralNetRegression.from_formula("y ~ .", data[~is_test]).fit()
    return np.sqrt(np.mean((fit.predict(data[is_test]) - data.y[is_test]) ** 2))


def uci(folder):
    print("\n| Data | Rows | Splits | nnstat | Tuned dropout network | Ratio |\n|---|---|---|---|---|---|")
    ratios = {}
    for name, scores in pd.read_csv(folder / "dropout_2018_per_split.csv").groupby("dataset"):
        data, splits = pd.read_csv(folder / f"{name}.csv"), pd.read_csv(folder / f"{name}_test_splits.csv")
        count = 20 if len(data) < 2000 else 2
        ours = np.mean([split_error(data, rows) for split, rows in splits.groupby("split").test_row if split < count])
        theirs = scores.rmse[scores.split < count].mean()
        ratios[name] = ours / theirs
        print(f"| {name} | {len(data):,} | {count} | {ours:.3g} | {theirs:.3g} | {ratios[name]:.3f} |", flush=True)
    del ratios["naval"]  # it has no noise, and would carry the mean alone
    print(f"| **Geometric mean without naval** | | | | | **{gmean(list(ratios.values())):.3f}** |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # naval has constant inputs
    nnbenchmark(Path(sys.argv[1], "nnbenchmark"))
    uci(Path(sys.argv[1], "uci"))
