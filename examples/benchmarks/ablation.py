"""Switch off each rule of the search, on a case that it is meant for.

Usage: python examples/benchmarks/ablation.py FOLDER [--only NAME ...]

Each figure is over that with the rule, so above 1 is worse. The loss is the root mean squared error against a planted
truth over a few samples. For "tables" it is the geometric mean of the test losses on the first fold of each of
tables.py's sets from statistics, and for "anneal" on that set of TabArena. The time is the processor's.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import cache, partial, partialmethod
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import gmean
from tables import losses, predicted, real_sets, tabarena_error, tabarena_sets
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression
from nnstat.core.specification import Specification
from nnstat.search import criteria
from nnstat.search.networks.growth import stride
from nnstat.search.networks.refinement import descend
from nnstat.search.recipe import Recipe

TEST_ROWS = 2000


def inputs(rng, rows, columns=4):
    return pd.DataFrame(rng.normal(size=(rows + TEST_ROWS, columns))).add_prefix("x")


def error(data, mean, y, formula="y ~ .", copies=1, arguments=None, **options):
    """Fit all but the last rows, and judge by those."""
    train = pd.concat([data.assign(y=y)[:-TEST_ROWS]] * copies, ignore_index=True)
    results = NeuralNetRegression.from_formula(formula, train, **options).fit(disp=False, **arguments or {})
    return np.mean((results.predict(data[-TEST_ROWS:]) - mean[-TEST_ROWS:]) ** 2)


def planted(truth, rows, columns=4, noise=0.5, **options):
    def case(rng):
        data = inputs(rng, rows, columns)
        return error(data, truth(data), truth(data) + noise * rng.normal(size=len(data)), **options)

    return case


def line(x):
    return x.x0 + x.x1


def wave(x):
    return np.sin(2 * x.x0) + x.x1


def mixed(x):
    return np.tanh(x.x0 * x.x1) + np.abs(x.x2)


def ball(x):
    return np.tanh(8 * (x.x0**2 + x.x1**2 + x.x2**2 - 2))


def tail(rng):
    data = inputs(rng, 400).assign(x0=lambda x: np.exp(1.5 * x.x0))
    mean = data.x0 + np.tanh(data.x1 * data.x2)
    return error(data, mean, mean + 0.5 * rng.normal(size=len(data)))


def beyond(rng):
    data = inputs(rng, 400)
    data.loc[400:, "x0"] += 20
    mean = np.minimum(data.x0, 0)
    return error(data, mean, mean + 0.3 * rng.normal(size=len(data)))


def heteroskedastic(rng):
    data = inputs(rng, 200)
    noise = np.exp(1.2 * data.x2) * rng.normal(size=len(data))
    return error(data, line(data), line(data) + noise, variance="constant")


def classes(truth, rows, columns=4, skew=None):
    def case(rng):
        data = inputs(rng, rows, columns)
        mean = expit(truth(data))
        return error(data if skew is None else skew(data), mean, rng.random(len(data)) < mean)

    return case


def ratios(x):
    """Inputs that are far out on both sides, as ratios are."""
    return np.sinh(x) / np.cos(np.minimum(np.abs(x) / 2, 1.55))


def outliers(rng):
    data = inputs(rng, 100)
    mean = line(data)
    return error(data, mean, mean + rng.standard_t(1.5, len(data)) / 4, variance="constant")


def skewed(rng):
    """The squared error of an average slope."""
    data = inputs(rng, 100, 2)[:100].assign(x0=lambda x: np.maximum(np.exp(x.x0) - 0.2, 0))
    y = data.x0 + np.sin(2 * data.x1) + rng.normal(size=100)
    return (NeuralNetRegression(y, data).fit(disp=False).get_margeff().margeff["x0"] - 1) ** 2


def wild(rng):
    data = inputs(rng, 500)
    mean = mixed(data)
    data.loc[0, "x0"] = 1e5
    return error(data, mean, mean + 0.5 * rng.normal(size=len(data)), hidden=6)


def levels(rng):
    data = inputs(rng, 600)
    codes = rng.integers(50, size=len(data))
    mean = data.x0 + 0.2 * rng.normal(size=50)[codes]
    return error(data.assign(level=pd.Categorical(codes)), mean, mean + rng.normal(size=len(data)))


def separated(rng):
    data = inputs(rng, 25)
    mean = expit(3 * line(data))
    return error(data, mean, rng.random(len(data)) < mean)


def serial(rng):
    data = inputs(rng, 400).assign(x0=np.append(np.arange(400) / 100, rng.uniform(0, 4, TEST_ROWS)))
    noise = lfilter([0.6], [1, -0.8], rng.normal(size=len(data)))
    return error(data, data.x0, data.x0 + noise, arguments={"cov_type": "HAC", "cov_kwds": {"maxlags": 15}})


def clustered(rng):
    groups = np.arange(400 + TEST_ROWS) // 10
    data = 0.1 * inputs(rng, 400, 2) + rng.normal(size=(len(groups), 2))[groups]
    y = line(data) + rng.normal(size=len(groups))[groups] + 0.5 * rng.normal(size=len(groups))
    return error(data, line(data), y, arguments={"cov_type": "cluster", "cov_kwds": {"groups": groups[:400]}})


def within(rng):
    groups = np.arange(400 + TEST_ROWS) // 10
    data = inputs(rng, 400, 2)
    mean = 0.5 * np.sin(2 * data.x0)
    shared = 3 * rng.normal(size=len(groups))[groups]
    y = mean + shared - shared[:400].mean() + 0.5 * rng.normal(size=len(groups))
    return error(data, mean, y, arguments={"cov_type": "cluster", "cov_kwds": {"groups": groups[:400]}})


def confounded(rng):
    data = inputs(rng, 1000, 3).assign(x2=lambda x: np.tanh(x.x0 * x.x1) + 0.5 * x.x2)
    mean = np.tanh(data.x0 * data.x1) + data.x2
    return error(data, mean, mean + 0.3 * rng.normal(size=len(data)), "y ~ x0 + x1 + linear(x2)")


def harmonic(rng):
    data = pd.DataFrame(rng.uniform(-0.5, 0.5, (400 + TEST_ROWS, 2))).add_prefix("x")
    mean = 42.659 * (0.1 + data.x0 * (0.05 + data.x0**4 - 10 * data.x0**2 * data.x1**2 + 5 * data.x1**4))
    return error(data, mean, mean, hidden=8, penalty=0)


# Each case, and its number of samples.
CASES = {
    "line": (planted(line, 150), 10),
    "500 inputs": (planted(mixed, 10_000, 500), 1),
    "line, 100 rows": (planted(line, 100), 100),
    "curve": (planted(wave, 300, 10), 5),
    "30 inputs": (planted(mixed, 800, 30), 2),
    "120 inputs": (planted(mixed, 5000, 120), 1),
    "as many inputs as rows": (planted(lambda x: x.sum(axis=1) / 5, 40, 40), 5),
    "30,000 rows": (planted(mixed, 30_000), 1),
    "200,000 rows": (planted(mixed, 200_000), 1),
    "ball": (planted(ball, 2000, 3, 0.1), 2),
    "no noise": (planted(lambda x: np.tanh(x.x0 + x.x1) * np.tanh(x.x2), 2000, 3, 0), 1),
    "3 units for 10 rows": (planted(line, 10, 12, hidden=3), 6),
    "6 units": (planted(lambda x: np.tanh(x.x0 * x.x1), 200, 6, hidden=6), 5),
    "copies": (planted(line, 100, copies=3), 3),
    "beyond the data": (beyond, 4),
    "long tail": (tail, 4),
    "unequal variances": (heteroskedastic, 12),
    "curve within clusters": (within, 4),
    "wild input": (wild, 2),
    "50 levels": (levels, 3),
    "separation": (separated, 10),
    "serial errors": (serial, 5),
    "clusters": (clustered, 8),
    "marked term": (confounded, 2),
    "ratios": (classes(lambda x: x.sum(axis=1) / 2, 1500, 12, ratios), 3),
    "outliers": (outliers, 30),
    "skewed input": (skewed, 40),
    "line, 20 inputs": (planted(line, 400, 20), 12),
    "10,000 precise rows": (planted(ball, 10_000, 3, 0.03), 1),
    "harmonic": (harmonic, 3),
}


def patch(name, value):
    return partial(mock.patch, f"nnstat.search.{name}", value)


def recipe(**changes):
    fit = partialmethod(Specification.fit, recipe=replace(Recipe(), **changes))
    return partial(mock.patch.object, Specification, "fit", fit)


def first(value, *_):
    return value


def constant(value):
    return lambda *_: value


# Each rule, what switches it off, and its case.
RULES = {
    "Linear terms borrow strength": (patch("decay._borrow_strength", first), "as many inputs as rows"),
    "Slopes of a link are bounded": (patch("decay._LINK_SLOPE_VARIANCE", np.inf), "separation"),
    "The fast update": (patch("decay._accelerated", first), "line, 20 inputs"),
    "New units loosen the prior": (patch("decay.admitting", first), "6 units"),
    "Output weights are bounded": (patch("decay._output_variance", constant(1e4)), "tables"),
    "That bound grows with the data": (patch("decay._MOST_TRUST", 1), "10,000 precise rows"),
    "No interpolation": (patch("candidate._MOST_FITTED", np.inf), "3 units for 10 rows"),
    "Evidence for each block": (recipe(block_evidence=-1.0), "curve"),
    "Few steep units on few rows": (patch("additive._ROWS_PER_UNIT", 1), "skewed input"),
    "Screening of blocks": (patch("additive._MOST_WEIGHTS", 3000), "30 inputs"),
    "No steeper beyond the data": (patch("procedure.limited", first), "beyond the data"),
    "The selection threshold": (recipe(chance=0.0), "line"),
    "Smoothing parameters are charged": (patch("additive._AIC_CHARGE", 0), "line, 100 rows"),
    "Curves must lower the criterion": (patch("criteria.is_clearly_better", constant(True)), "unequal variances"),
    "Intercepts for clusters": (patch("additive._takes_intercepts", constant(False)), "curve within clusters"),
    "Design effects of blocks": (patch("additive.with_dependence", first), "serial errors"),
    "Takeuchi's trace": (patch("candidate.design_effect", constant(1.0)), "clusters"),
    "Outliers' gains do not count": (patch("criteria.outlier_gain", constant(0.0)), "outliers"),
    "The margin for growth": (patch("networks.sizes.margin", constant(0.0)), "tables"),
    "A rise in the decay or the noise earns nothing": (patch("networks.sizes._earned", criteria.gain), "tables"),
    "Small members double": (patch("networks.sizes._stride", lambda c, depth: stride(c.hidden[depth])), "tables"),
    "A second layer": (patch("networks.sizes._DEEP_VALUES", np.inf), "ball"),
    "Growth ends without noise": (patch("networks.sizes._EXACT_UNITS", np.inf), "no noise"),
    "Growth ends on a medium sample": (patch("networks.sizes.MEDIUM_SAMPLE", np.inf), "200,000 rows"),
    "Nested samples": (patch("networks.subsamples.SMALL_SAMPLE", 10**6), "30,000 rows"),
    "New units favour relevant inputs": (patch("networks.units._relevance", np.ones_like), "120 inputs"),
    "Exchanges": (patch("networks.single.exchanged", first), "harmonic"),
    "A crawling search begins again": (patch("networks.single._ATTEMPTS", 1), "harmonic"),
    "Wild inputs do not place units": (patch("networks.single._without_wild_inputs", first), "wild input"),
    "The residual member": (recipe(members=("raw", "curved", "tamed")), "tables"),
    "The raw member": (recipe(members=("residual", "curved", "tamed")), "ball"),
    "The curved member": (recipe(members=("residual", "raw", "tamed")), "tables"),
    "The tamed member": (recipe(members=("residual", "raw", "curved")), "tables"),
    "Noisy curves are averaged": (recipe(worth_averaging=np.inf), "tables"),
    "One member if it is precise": (recipe(worth_a_member=0.0), "200,000 rows"),
    "Two members if they are large": (patch("ensemble.average.MANY_WEIGHTS", np.inf), "500 inputs"),
    "Large members drop inputs first": (patch("ensemble.members.MANY_WEIGHTS", np.inf), "500 inputs"),
    "Tempered shares": (recipe(temperature=1e-6), "tables"),
    "Few inputs are tamed": (patch("ensemble.views._MOST_TAMED", 10**6), "120 inputs"),
    "Long tails keep their trend": (recipe(long_tail=np.inf), "long tail"),
    "Trends level off": (patch("additive.is_clearly_better", constant(False)), "ratios"),
    "Many levels are shrunk": (recipe(many_levels=10**6), "50 levels"),
    "Marked terms move with members": (patch("ensemble.members._with_marks", first), "marked term"),
    "Backfitting": (patch("ensemble.average.descend", partial(descend, most=0)), "anneal"),
    "Copies count once": (recipe(copy_odds=np.inf), "copies"),
}


def tables(folder):
    firsts = ((about.family, *folds[0]) for about, folds in real_sets(folder))
    return gmean([losses(test.y, predicted(train, test, family)[0], family).mean() for family, train, test in firsts])


def tabarena(folder, name):
    train, test, family = next(rest for about, *rest in tabarena_sets(folder) if about.name == name)
    return tabarena_error(test.y, predicted(train, test, family)[0], family)


def measure(name, folder):
    """The loss on a case, and the seconds."""
    start = time.process_time()
    if name == "tables":
        loss = tables(folder)
    elif name == "anneal":
        loss = tabarena(folder, name)
    else:
        case, samples = CASES[name]
        loss = np.sqrt(np.mean([case(np.random.default_rng(seed)) for seed in range(samples)]))
    return np.array([loss, time.process_time() - start])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=list(RULES), choices=list(RULES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    default = cache(measure)
    print("| Rule | Case | Loss without it | Time without it |\n|---|---|---|---|")
    for name in arguments.only:
        switch, case = RULES[name]
        with_rule = default(case, arguments.folder)
        with switch():
            loss, seconds = measure(case, arguments.folder) / with_rule
        print(f"| {name} | {case} | {loss:.3f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
