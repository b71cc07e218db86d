"""Do the default fit's 95% intervals and 5% tests keep their word? A simulation, printed as a Markdown table.

python examples/benchmarks/calibration.py --replications 200

mean, obs: coverage of the mean and of an observation, at new rows.
width, error: the width of the interval for the mean, and the mean absolute error. An exact interval about a normal
    error is 4.9 times as wide as that.
effect, effect of w: coverage of all the average effects, and of that of w alone.
curve: pointwise coverage of the partial dependence on u.
size, power: how often term tests reject for variables that do not, and do, matter.
nonlinear, hidden: how often the linearity test rejects, and how often the fit has hidden units.
"""

import argparse
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from tqdm import tqdm

from nnstat import NeuralNetRegression, NeuralNetResults

NEW_ROWS = 200
CLUSTERS = 40
TRIALS = 12
NUMBERS = ["u", "v", "w", "z"]

# Every truth depends on u, v and w. None depends on z, which is correlated with u, or on the factor h.
TRUTHS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "bump": lambda x: 2.5 * np.exp(-(x.u**2 + x.v**2) / 2) + 0.4 * x.w - 1,
    "kink": lambda x: np.abs(x.u) + 0.4 * x.v * x.w + 0.4 * x.w - 1,
    "wave": lambda x: np.cos(1.5 * x.u + x.v) + 0.4 * x.w,
    "levels": lambda x: np.where(x.g == "a", np.tanh(2 * x.u), -0.5 * x.u) + (x.g == "c") + 0.4 * (x.v + x.w),
    "faint w": lambda x: 2.5 * np.exp(-(x.u**2 + x.v**2) / 2) + 0.06 * x.w - 1,
    "slight": lambda x: 0.6 * x.u + 0.1 * x.u**2 - 0.4 * x.v + 0.4 * x.w,
    "linear": lambda x: 0.6 * x.u - 0.4 * x.v + 0.4 * x.w,
}


@dataclass(frozen=True)
class Noise:
    """A kind of response: its mean (rows, outputs) given the truth, a draw about that mean, and how it is fitted."""

    mean: Callable[[Any, pd.DataFrame], Any]
    draw: Callable[[Any, pd.DataFrame, np.random.Generator], Any]
    response: str = "y"
    options: dict[str, Any] = field(default_factory=dict)
    fit: dict[str, Any] = field(default_factory=dict)


def same(truth: Any, x: pd.DataFrame) -> Any:
    return truth


def rate(truth: Any, x: pd.DataFrame) -> Any:
    return np.exp(1 + 0.7 * truth)


def overdispersed(mean: Any, x: pd.DataFrame, rng: np.random.Generator) -> Any:
    return rng.poisson(mean * rng.gamma(3, 1 / 3, len(x)))


def clustered(mean: Any, x: pd.DataFrame, rng: np.random.Generator) -> Any:
    return mean + 0.4 * rng.normal(size=CLUSTERS)[x.site] + 0.4 * rng.normal(size=len(x))


NOISES = {
    "gaussian": Noise(same, lambda mean, x, rng: rng.normal(mean, 0.5)),
    "binomial": Noise(lambda truth, x: special.expit(2 * truth), lambda mean, x, rng: rng.binomial(1, mean)),
    "grouped binomial": Noise(
        lambda truth, x: special.expit(truth),
        lambda mean, x, rng: rng.binomial(TRIALS, mean) / TRIALS,
        options={"family": "binomial", "var_weights": "trials"},
    ),
    "multinomial": Noise(
        lambda truth, x: special.softmax(np.c_[0 * truth, 2 * truth, x.v - truth], axis=1),
        lambda mean, x, rng: rng.multinomial(1, mean).argmax(axis=1),
        options={"family": "multinomial"},
    ),
    "Poisson": Noise(rate, lambda mean, x, rng: rng.poisson(mean), options={"family": "poisson"}),
    "overdispersed Poisson": Noise(rate, overdispersed, options={"family": "poisson"}),
    "negative binomial": Noise(rate, overdispersed, options={"family": "negative_binomial"}),
    "gamma": Noise(rate, lambda mean, x, rng: rng.gamma(4, mean / 4), options={"family": "gamma"}),
    "two correlated responses": Noise(
        lambda truth, x: np.c_[truth, 0.5 * x.v - truth],
        lambda mean, x, rng: mean + rng.multivariate_normal([0, 0], [[0.25, 0.2], [0.2, 0.36]], len(x)),
        response="y + y2",
    ),
    "heteroskedastic, HC3": Noise(
        same, lambda mean, x, rng: rng.normal(mean, 0.2 + 0.4 * np.abs(x.z)), fit={"cov_type": "HC3"}
    ),
    f"{CLUSTERS} clusters": Noise(same, clustered, fit={"cov_type": "cluster", "cov_kwds": {"groups": "site"}}),
}

CELLS = [
    ("gaussian", "wave", 60),
    ("gaussian", "bump", 150),
    ("gaussian", "bump", 1000),
    ("gaussian", "kink", 400),
    ("gaussian", "wave", 400),
    ("gaussian", "levels", 400),
    ("gaussian", "faint w", 400),
    ("gaussian", "slight", 400),
    ("gaussian", "linear", 400),
    ("binomial", "bump", 800),
    ("binomial", "linear", 400),
    ("grouped binomial", "wave", 300),
    ("multinomial", "wave", 600),
    ("Poisson", "bump", 400),
    ("overdispersed Poisson", "wave", 600),
    ("overdispersed Poisson", "linear", 400),
    ("negative binomial", "kink", 600),
    ("gamma", "wave", 400),
    ("two correlated responses", "bump", 400),
    ("heteroskedastic, HC3", "wave", 400),
    ("heteroskedastic, HC3", "linear", 400),
    (f"{CLUSTERS} clusters", "wave", 600),
    (f"{CLUSTERS} clusters", "linear", 600),
]


def inputs(rng: np.random.Generator, rows: int, has_clusters: bool) -> pd.DataFrame:
    """Normal, uniform and skewed inputs of unit variance. With clusters, u varies mostly between them."""
    site, u = rng.integers(0, CLUSTERS, rows), rng.normal(size=rows)
    u = 0.8 * rng.normal(size=CLUSTERS)[site] + 0.6 * u if has_clusters else u
    numbers = {"u": u, "v": rng.uniform(-1.73, 1.73, rows), "w": (rng.gamma(4, size=rows) - 4) / 2}
    factors = {"g": rng.choice(list("abc"), rows), "h": rng.choice(list("pqrs"), rows, p=[0.4, 0.3, 0.2, 0.1])}
    return pd.DataFrame(numbers | factors).assign(z=0.5 * u + 0.87 * rng.normal(size=rows), site=site, trials=TRIALS)


@dataclass(frozen=True)
class Replication:
    """One sample from one cell."""

    noise: str
    truth: str
    rows: int
    number: int

    def mean(self, x: pd.DataFrame) -> Any:
        return NOISES[self.noise].mean(np.asarray(TRUTHS[self.truth](x)), x)

    def sample(self, rows: int) -> pd.DataFrame:
        rng = np.random.default_rng([zlib.crc32(repr(self).encode()), rows])
        x = inputs(rng, rows, "clusters" in self.noise)
        responses = np.reshape(NOISES[self.noise].draw(self.mean(x), x, rng), (rows, -1))
        return x.assign(**dict(zip(["y", "y2"], responses.T)))

    def model(self) -> NeuralNetRegression:
        noise, terms = NOISES[self.noise], NUMBERS + ["g", "h"] * (self.truth == "levels")
        formula = f"{noise.response} ~ {' + '.join(terms)}"
        return NeuralNetRegression.from_formula(formula, self.sample(self.rows), **noise.options)

    def true_effects(self, x: pd.DataFrame) -> Any:
        """Average effects (outputs, effects) in the sample, in the formula's order."""
        changes = [(self.mean(x.assign(**{name: x[name] + 1e-6})) - self.mean(x)) / 1e-6 for name in NUMBERS]
        if self.truth == "levels":
            changes += [self.mean(x.assign(g=level)) - self.mean(x.assign(g="a")) for level in "bc"]
            changes += [np.zeros(len(x))] * 3
        return np.reshape(np.mean(changes, axis=1), (len(changes), -1)).T

    def judge(self, fit: NeuralNetResults) -> dict[str, float]:
        """What was covered and what was rejected."""
        x, new = self.sample(self.rows), self.sample(NEW_ROWS)
        prediction, mean = fit.get_prediction(new), self.mean(new)
        limits = prediction.conf_int()
        labels = NUMBERS + ["g[T.b]", "g[T.c]", "h[T.q]", "h[T.r]", "h[T.s]"] * (self.truth == "levels")
        effects = fit.get_margeff().conf_int()
        effects = effects.loc[
            pd.MultiIndex.from_product([fit.predict(new).columns, labels]) if mean.ndim > 1 else labels
        ]
        curve = fit.partial_dependence("u")
        true_curve = np.array([self.mean(x.assign(u=value)).mean(axis=0) for value in curve.index])
        true_effects = self.true_effects(x)
        rejected = fit.wald_test_terms().table.pvalue < 0.05
        observed = new.filter(regex="^y").squeeze(axis=1).to_numpy()
        is_numeric = self.noise not in ("binomial", "multinomial")
        return {
            "mean": covered(mean, limits),
            "width": np.mean(limits[..., 1] - limits[..., 0]),
            "error": np.mean(np.abs(np.asarray(prediction.predicted_mean) - mean)),
            "obs": covered(observed, prediction.conf_int(obs=True)) if is_numeric else np.nan,
            "effect": covered(true_effects.ravel(), effects.to_numpy()),
            "effect of w": covered(true_effects[:, 2], effects.to_numpy().reshape(-1, len(labels), 2)[:, 2]),
            "curve": covered(true_curve.ravel(), curve.to_numpy().reshape(-1, 4)[:, 2:]),
            "size": rejected.filter(["z", "h"]).mean(),
            "power": rejected.filter(["u", "v", "w", "g"]).mean(),
            "nonlinear": fit.linearity_test().pvalue < 0.05,
            "hidden": bool(fit.hidden),
        }

    def run(self) -> dict[str, float]:
        return self.judge(self.model().fit(**NOISES[self.noise].fit, disp=False))


def covered(values: Any, limits: Any) -> float:
    return float(np.mean((limits[..., 0] - 1e-9 <= values) & (values <= limits[..., 1] + 1e-9)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="run only the cells whose response or truth contains this")
    arguments = parser.parse_args()
    cells = [cell for cell in CELLS if arguments.only in " ".join(cell[:2])]
    runs = [Replication(*cell, number) for cell in cells for number in range(arguments.replications)]
    outcomes = Parallel(arguments.jobs, return_as="generator")(delayed(run.run)() for run in runs)
    rates = pd.DataFrame(list(tqdm(outcomes, total=len(runs), disable=None)))
    rates = rates.groupby(rates.index // arguments.replications).mean()
    print("| " + " | ".join(["response", "truth", "rows", *rates.columns]) + " |")
    print("|---|---|" + "--:|" * (1 + rates.shape[1]))
    for cell, row in zip(cells, rates.to_numpy(float)):
        print(
            "| " + " | ".join([*map(str, cell), *("" if np.isnan(value) else f"{value:.3f}" for value in row)]) + " |"
        )


if __name__ == "__main__":
    main()
