"""Switch off each constant of the default fit's recipe, and see what it was for.

Usage: python examples/benchmarks/ablation.py FOLDER [--only NAME ...]

Each figure is over the default's, so above 1 is worse. "Real" is the geometric mean of the test loss on the first fold
of each real set of tables.py, and "Time" the time for those fits. The others are mean squared errors against a planted
truth, over a few samples each.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partialmethod
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gmean
from tables import losses, predicted, real_sets
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression
from nnstat.search.recipe import Recipe
from nnstat.specification import Specification

DEFAULT, SAMPLES = Recipe(), 5
SWITCHES = {
    "no networks": {"members": ()},
    **{f"no {view} member": {"members": tuple(v for v in DEFAULT.members if v != view)} for view in DEFAULT.members},
    "block_evidence": {"block_evidence": -1.0},
    "chance": {"chance": 0.0},
    "worth_a_member": {"worth_a_member": 0.0},
    "many_curves, worth_averaging": {"worth_averaging": np.inf},
    "pooling": {"pooling": 0.0},
    "temperature": {"temperature": 1e-6},
    "overshoot": {"overshoot": 0.0},
    "deep_units": {"deep_units": 10**6},
    "long_tail": {"long_tail": np.inf},
    "many_levels": {"many_levels": 10**6},
    "copy_odds": {"copy_odds": np.inf},
    "dependence": {"dependence": False},
    "windfall": {"windfall": False},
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


def measure(recipe, sets):
    with mock.patch.object(Specification, "fit", partialmethod(Specification.fit, recipe=recipe)):
        means, seconds = zip(*(predicted(train, test, family) for train, test, family in sets))
        real = gmean([np.mean(losses(test.y, mean, family)) for (_, test, family), mean in zip(sets, means)])
        planted = [np.mean([case(np.random.default_rng(seed)) for seed in range(SAMPLES)]) for case in PLANTED.values()]
    return np.array([real, sum(seconds), *planted])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=list(SWITCHES), choices=list(SWITCHES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    sets = [(*folds[0], about.family) for about, folds in real_sets(arguments.folder)]
    default = measure(DEFAULT, sets)
    print("| Switched off | Real | Time |", *(f"{name} |" for name in PLANTED))
    print("|---" * (3 + len(PLANTED)) + "|")
    for name in arguments.only:
        real, *others = measure(replace(DEFAULT, **SWITCHES[name]), sets) / default
        print(f"| {name} | {real:.3f} |", *(f"{ratio:.2f} |" for ratio in others), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
