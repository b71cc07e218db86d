"""Coverage under competing risks, and the test of proportional hazards, on the inputs of scikit-learn's diabetes data.

Run: python examples/benchmarks/families/competing_risks.py [--replications 100] [--only coverage tests]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression

NUMBERS = ["age", "bmi", "bp", "s5"]
SHAPES = {"relapse": 0.8, "death": 1.5}  # of Weibull hazards
TIME = 1.0
STEP = 1e-4


def rates(x: pd.DataFrame) -> np.ndarray:
    """Each cause's cumulative hazard at time 1. Blood pressure has no effect."""
    relapse = 0.3 * x.bmi + 0.5 * np.cos(1.5 * x.s5) - 0.4 * x.treated - 1.1
    death = 0.4 * x.age + 0.3 * np.tanh(x.s5) * (1 + 0.5 * np.tanh(x.age)) - 1.2
    return np.exp([relapse, death])


def incidence(x: pd.DataFrame) -> np.ndarray:
    """The truth (causes, n), by the midpoint rule in each cause's own cumulative hazard."""
    shapes = np.array(list(SHAPES.values()))
    own = rates(x)
    found = []
    for rate, shape in zip(own, shapes):
        times = ((np.arange(200) + 0.5) / 200) ** (1 / shape) * TIME
        found.append(rate * TIME**shape * np.exp(-(times[:, None] ** shapes) @ own).mean(axis=0))
    return np.array(found)


def censored(x: pd.DataFrame, times: np.ndarray, labels: list[str], rng: np.random.Generator) -> pd.DataFrame:
    times = np.vstack([times, rng.uniform(0.3, 4, len(x))])
    return x.assign(time=times.min(axis=0), end=np.array([*labels, "none"])[times.argmin(axis=0)])


def coverage(x: pd.DataFrame, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    times = (rng.exponential(size=(2, len(x))) / rates(x)) ** (1 / np.array(list(SHAPES.values())))[:, None]
    data = censored(x, times, list(SHAPES), rng)
    formula = f"time + end ~ {' + '.join(x.columns)}"
    results = NeuralNetRegression.from_formula(formula, data, family="survival", censored="none").fit()
    which = "incidence", TIME
    truth = incidence(x)
    slopes = {name: (incidence(x.assign(**{name: x[name] + STEP})) - truth).mean(axis=1) / STEP for name in NUMBERS}
    slopes["treated"] = (incidence(x.assign(treated=1)) - incidence(x.assign(treated=0))).mean(axis=1)
    expected = pd.DataFrame(slopes, list(SHAPES)).stack()
    effects = results.get_margeff(which=which).summary_frame().loc[expected.index]
    means = results.get_prediction(which=which).summary_frame()[list(SHAPES)]
    lower, upper = (means.xs(f"mean_ci_{end}", axis=1, level=1).T for end in ("lower", "upper"))
    return {
        "incidence": np.mean(((lower <= truth) & (truth <= upper)).to_numpy()),
        "effects": expected.between(effects.ci_lower, effects.ci_upper).mean(),
        "error over se": np.sqrt(np.mean(((effects.effect - expected) / effects.se) ** 2)),
    }


def tests(x: pd.DataFrame, seed: int) -> dict[str, float]:
    """How often the 5% test rejects. Under the alternative, the treated have another Weibull shape."""
    rng = np.random.default_rng(seed)
    linear = np.exp(0.5 * x.bmi + 0.5 * x.s5 - 0.4 * x.treated - 0.5).to_numpy()
    curved = 2 * rates(x)[0] * np.exp(0.3 * x.age**2).to_numpy()
    found = {}
    for name, rate, hidden, shape in [
        ("size, linear", linear, 0, 1),
        ("size, curved truth, hidden=0", curved, 0, 1),
        ("size, curved truth, default", curved, "auto", 1),
        ("power, linear", linear, 0, 1 + 0.4 * x.treated.to_numpy()),
    ]:
        data = censored(x, ((rng.exponential(size=len(x)) / rate) ** (1 / shape))[None], ["death"], rng)
        formula = f"time + end ~ {' + '.join(x.columns)}"
        model = NeuralNetRegression.from_formula(formula, data, family="survival", censored="none", hidden=hidden)
        is_rejected = model.fit().proportional_hazards_test().pvalue < 0.05
        found[name] = is_rejected["treated"] if name.startswith("power") else is_rejected[x.columns].mean()
    return found


def main() -> None:
    studies = {"coverage": coverage, "tests": tests}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=list(studies), choices=list(studies))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    diabetes = load_diabetes(as_frame=True).data
    x = (diabetes[NUMBERS] / diabetes[NUMBERS].std()).assign(treated=1 * (diabetes.sex > 0))
    for name in arguments.only:
        found = pd.DataFrame([studies[name](x, seed) for seed in range(arguments.replications)])
        print(found.agg(["mean", "sem"]).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
