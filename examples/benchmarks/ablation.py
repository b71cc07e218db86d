"""Switch off each constant of the default fit's recipe, and see what it was for.

Usage: python examples/benchmarks/ablation.py FOLDER [--only NAME ...]

Each figure is over the default's, so above 1 is worse. The first three are geometric means of test losses: on the real
sets of tables.py, on its TabArena sets of under 15,000 rows, and on the sets of held_out.py that are prone to outliers.
"Time" is the time for the first two, and "Large" that for 100,000 rows. The others are mean squared errors against a
planted truth, over a few samples each.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partialmethod
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from held_out import cases
from scipy.signal import lfilter
from scipy.stats import gmean
from tables import losses, predicted, real_sets, tabarena_error, tabarena_sets
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression
from nnstat.core.specification import Specification
from nnstat.search.recipe import Recipe

DEFAULT, SAMPLES = Recipe(), 5
HEAVY = ("Ecdat::Clothing", "Ecdat::Labour", "Ecdat::MedExp", "AER::Parade2005", "Ecdat::Doctor")
SWITCHES = {
    "no networks": {"members": ()},
    **{f"no {view} member": {"members": tuple(v for v in DEFAULT.members if v != view)} for view in DEFAULT.members},
    "block_evidence": {"block_evidence": -1.0},
    "chance": {"chance": 0.0},
    "worth_a_member": {"worth_a_member": 0.0},
    "many_curves, worth_averaging": {"worth_averaging": np.inf},
    "temperature": {"temperature": 1e-6},
    "overshoot": {"overshoot": 0.0},
    "deep_units": {"deep_units": 10**6},
    "long_tail": {"long_tail": np.inf},
    "many_levels": {"many_levels": 10**6},
    "copy_odds": {"copy_odds": np.inf},
    "dependence": {"dependence": False},
    "outlier_gain": {"outlier_gain": False},
    "backfit": {"backfit": False},
}


def inputs(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))


def error(data, mean, noise, rows, copies=1, **arguments):
    """Fit the first rows, and judge by all."""
    train = pd.concat([data.assign(y=mean + noise)[:rows]] * copies, ignore_index=True)
    results = NeuralNetRegression.from_formula("y ~ .", train).fit(disp=False, **arguments)
    return np.mean((results.predict(data) - mean) ** 2)


def line(rng):
    data = inputs(rng, 1000)
    return error(data, data.a + data.b, rng.normal(size=1000), 150)


def tail(rng):
    data = inputs(rng, 3000).assign(a=rng.lognormal(0, 1.5, 3000))
    return error(data, data.a + np.tanh(data.b * data.c), 0.5 * rng.normal(size=3000), 400)


def outliers(rng):
    data = inputs(rng, 1000)
    return error(data, data.a + data.b, rng.standard_t(1.5, 1000), 150)


def levels(rng):
    codes = rng.integers(50, size=1000)
    data = inputs(rng, 1000).assign(level=pd.Categorical(codes))
    return error(data, data.a + 0.2 * rng.normal(size=50)[codes], rng.normal(size=1000), 600)


def copied(rng):
    data = inputs(rng, 1000)
    return error(data, data.a, rng.normal(size=1000), 100, copies=3)


def serial(rng):
    data = inputs(rng, 400).assign(a=np.arange(400) / 100)
    noise = lfilter([0.6], [1, -0.8], rng.normal(size=400))
    return error(data, data.a, noise, 400, cov_type="HAC", cov_kwds={"maxlags": 15})


PLANTED = {"Line": line, "Long tail": tail, "Outliers": outliers, "Levels": levels, "Copies": copied, "Serial": serial}


def cross_validated(folds, family):
    """The mean test loss, and the seconds for a fit."""
    means, seconds = zip(*(predicted(train, test, family) for train, test in folds))
    each = [losses(test.y, mean, family) for (_, test), mean in zip(folds, means)]
    return np.concatenate(each).mean(), np.mean(seconds)


def heavy_sets():
    for name, folds in cases():
        if name in HEAVY:
            data = pd.DataFrame(folds[0][0]).add_prefix("x").assign(y=folds[0][1])
            yield [(data.iloc[train], data.iloc[test]) for *_, train, test in folds]


def large_seconds():
    rng = np.random.default_rng(0)
    data = inputs(rng, 100_000)
    data["y"] = np.tanh(data.a * data.b) + np.abs(data.c) + rng.normal(size=len(data))
    return predicted(data, data[:1], "gaussian")[1]


def measure(recipe, folder):
    with mock.patch.object(Specification, "fit", partialmethod(Specification.fit, recipe=recipe)):
        real, seconds = zip(*(cross_validated(folds, about.family) for about, folds in real_sets(folder)))
        errors = []
        for about, train, test, family in tabarena_sets(folder):
            if about.rows < 15_000:
                mean, spent = predicted(train, test, family)
                errors, seconds = [*errors, tabarena_error(test.y, mean, family)], (*seconds, spent)
        heavy = [cross_validated(folds, "gaussian")[0] for folds in heavy_sets()]
        planted = [np.mean([case(np.random.default_rng(seed)) for seed in range(SAMPLES)]) for case in PLANTED.values()]
        return np.array([gmean(real), gmean(errors), gmean(heavy), sum(seconds), large_seconds(), *planted])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=list(SWITCHES), choices=list(SWITCHES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    default, columns = measure(DEFAULT, arguments.folder), ["Real", "TabArena", "Heavy", "Time", "Large", *PLANTED]
    print("| Switched off |", *(f"{name} |" for name in columns))
    print("|---" * (1 + len(columns)) + "|")
    for name in arguments.only:
        ratios = measure(replace(DEFAULT, **SWITCHES[name]), arguments.folder) / default
        print(f"| {name} |", *(f"{ratio:.{3 if k < 2 else 2}f} |" for k, ratio in enumerate(ratios)), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
