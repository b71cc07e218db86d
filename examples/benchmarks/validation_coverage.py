"""How often the 95% intervals of `validate` on new data cover a fixed model's true metrics.

The inputs are rows of scikit-learn's diabetes data, drawn with replacement. The truth is the value on 200,000 of them.
Run: python examples/benchmarks/validation_coverage.py [--replications 200] [--rows 300]
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import load_diabetes
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression

INPUTS = load_diabetes(as_frame=True).data[["age", "bmi", "bp", "s5"]].pipe(lambda x: x / x.std())
# The response, the model's options, and those of `validate`.
MODELS = {
    "numbers": ("y", {}, {}),
    "two classes": ("flag", {}, {}),
    "competing risks": ("time + end", {"family": "survival", "censored": "none"}, {"at": 0.8}),
}


def draw(count: int, rng: np.random.Generator) -> pd.DataFrame:
    x = INPUTS.iloc[rng.integers(len(INPUTS), size=count)].reset_index(drop=True)
    signal = 0.7 * x.bmi + 0.5 * np.cos(1.5 * x.s5) + 0.3 * x.bp - 0.2
    life = rng.exponential(np.exp(-signal))
    limit = rng.uniform(0, 3, count)
    cause = np.where(rng.random(count) < expit(x.age), "relapse", "death")
    return x.assign(
        y=signal + rng.normal(size=count),
        flag=rng.random(count) < expit(signal),
        time=np.minimum(life, limit),
        end=np.where(life < limit, cause, "none"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--rows", type=int, default=300)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    for name, (response, options, asked) in MODELS.items():
        formula = f"{response} ~ {' + '.join(INPUTS.columns)}"
        results = NeuralNetRegression.from_formula(formula, draw(400, rng), hidden=0, **options).fit()
        truth = results.validate(draw(200_000, rng), groups=np.arange(200_000) % 2, **asked).metrics
        limits = [
            results.validate(draw(arguments.rows, rng), **asked).conf_int() for _ in range(arguments.replications)
        ]
        coverage = pd.DataFrame([truth.between(each.ci_lower, each.ci_upper) for each in limits]).mean()
        print(name, coverage.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
