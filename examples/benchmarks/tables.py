"""The default fit on real tables, beside mgcv and CatBoost.

Usage: python examples/benchmarks/tables.py FOLDER [--time THREADS] [--without ROW]

docs/accuracy.md describes the folder, which also holds the peers' losses on the same splits. With --time, default
CatBoost is fitted to the first split of each set too. Time it on an idle machine. With --without, only TabArena's sets
are fitted, each without that one training row, which shows how much of a figure is the luck of the search.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression

FAMILIES = {"regression": "gaussian", "binary": "binomial", "multiclass": "multinomial"}


def read(path):
    data = pd.read_csv(path)
    return data.astype({name: "category" for name in data if not pd.api.types.is_numeric_dtype(data[name])})


def real_sets(folder):
    """Each set's line of the index, and its training and test rows for each fold."""
    for about in pd.read_csv(folder / "real/index.csv").itertuples():
        data = read(folder / f"real/{about.name}.csv.gz")
        fold = data.pop("fold")
        yield about, [(data[fold != k], data[fold == k]) for k in range(about.folds)]


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def fitted(train, family):
    return NeuralNetRegression.from_formula("y ~ .", train, family=family, missing="keep").fit(disp=False)


def predicted(train, test, family):
    """The default fit's predictions, and the seconds that it took to make the model and fit it."""
    results, seconds = timed(fitted, train, family)
    return results.predict(test), seconds


def losses(y, mean, family):
    return (y - mean) ** 2 if family == "gaussian" else -np.log(np.where(y, mean, 1 - mean).clip(1e-6))


def catboost_seconds(train, family, **options):
    import catboost

    inputs, start = train.drop(columns="y"), time.perf_counter()
    kind = catboost.CatBoostRegressor if family == "gaussian" else catboost.CatBoostClassifier
    model = kind(verbose=0, allow_writing_files=False, **options)
    model.fit(inputs, train.y, cat_features=list(inputs.select_dtypes("category")))
    return time.perf_counter() - start


def real(folder, timed_threads):
    print("| Data | Rows | nnstat | Linear | mgcv | CatBoost |\n|---|---|---|---|---|---|")
    table, times = [], []
    for about, folds in real_sets(folder):
        means, seconds = zip(*(predicted(train, test, about.family) for train, test in folds))
        ours = np.concatenate([losses(test.y, mean, about.family) for (_, test), mean in zip(folds, means)]).mean()
        peers = [about.linear, about.mgcv, about.catboost]
        table.append(np.array([ours, *peers]) / min(peers))
        if timed_threads:
            times.append(
                [
                    seconds[0],
                    catboost_seconds(folds[0][0], about.family, thread_count=timed_threads, one_hot_max_size=32),
                ]
            )
        print(f"| {about.name} | {about.rows:,} |", *(f"{ratio:.3f} |" for ratio in table[-1]), flush=True)
    print("| **Geometric mean** | |", *(f"**{ratio:.3f}** |" for ratio in gmean(table)))
    print("| **Within 1% of the best** | |", *(f"**{count}** |" for count in np.sum(np.array(table) <= 1.01, axis=0)))
    report(times)


def tabarena_sets(folder):
    """Each set's line of the index, its training and test rows, and its family."""
    for about in pd.read_csv(folder / "tabarena/index.csv").itertuples():
        data = read(folder / f"tabarena/{about.name}.csv.gz")
        is_test = data.pop("test")
        yield about, data[~is_test], data[is_test], FAMILIES[about.task]


def tabarena_error(y, mean, family):
    if family == "gaussian":
        return np.sqrt(np.mean((y - mean) ** 2))
    return 1 - roc_auc_score(y, mean) if family == "binomial" else log_loss(y, mean, labels=mean.columns)


def tabarena(folder, timed_threads, left_out):
    print("| Data | Rows | Default | Kriged |\n|---|---|---|---|")
    table, times, kriging_times = [], [], []
    for about, train, test, family in tabarena_sets(folder):
        if left_out is not None:
            train = train.drop(train.index[left_out])
        results, seconds = timed(fitted, train, family)
        kriging, kriging_seconds = timed(results.kriging)
        errors = [tabarena_error(test.y, each.predict(test), family) for each in (results, kriging)]
        table.append(np.array(errors) / about.catboost)
        kriging_times.append(kriging_seconds / seconds)
        if timed_threads:
            times.append([seconds, catboost_seconds(train, family, thread_count=timed_threads)])
        print(f"| {about.name} | {about.rows:,} |", *(f"{ratio:.3f} |" for ratio in table[-1]), flush=True)
    print("| **Geometric mean** | |", *(f"**{ratio:.3f}** |" for ratio in gmean(table)))
    print("| **Ahead on** | |", *(f"**{count}** |" for count in np.sum(np.array(table) <= 1, axis=0)))
    print(f"\nKriging's time over the fit's: {gmean(kriging_times):.2f}, and at worst {max(kriging_times):.1f}.")
    report(times)


def report(times):
    if times:
        ours, theirs = np.transpose(times)
        ratios = ours / theirs
        print(
            f"\n{ours.sum():.1f} s against CatBoost's {theirs.sum():.1f} s: {ours.sum() / theirs.sum():.2f}.", end=" "
        )
        print(f"Set by set, the geometric mean is {gmean(ratios):.2f} and the worst {ratios.max():.1f}.")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", type=int, metavar="THREADS", help="also time CatBoost, with both on so many threads")
    parser.add_argument("--without", type=int, metavar="ROW", help="fit TabArena's sets without this training row")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(arguments.time or 1):
        if arguments.without is None:
            real(arguments.folder, arguments.time)
        tabarena(arguments.folder, arguments.time, arguments.without)


if __name__ == "__main__":
    main()
