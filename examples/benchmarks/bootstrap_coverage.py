"""How often 95% bootstrap intervals cover the truth, beside the delta method's.

Usage: python examples/benchmarks/bootstrap_coverage.py [samples]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from nnstat import NeuralNetRegression

ROWS, NREP, INPUTS = 400, 39, list("abcd")


def curved(x):
    return np.tanh(2 * x.a - x.b) + 0.4 * x.b**2 + 0.5 * x.c


def normal(mean, rng):
    return mean + 0.5 * rng.normal(size=ROWS)


CASES = {
    "linear": (lambda x: x.a - 0.7 * x.b, normal),
    "curved": (curved, normal),
    "weak inputs": (lambda x: curved(x) - 0.47 * x.c + 0.045 * x.d, normal),
    "interaction": (lambda x: x.a + 0.5 * x.b * x.c, normal),
    "clustered": (curved, lambda mean, rng: normal(mean, rng) + np.repeat(0.3 * rng.normal(size=ROWS // 8), 8)),
    "binary": (lambda x: expit(3 * np.tanh(2 * x.a - x.b) + x.c), lambda mean, rng: rng.binomial(1, mean)),
}


def one_sample(case, rng):
    truth, observe = CASES[case]
    x, new = (pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=INPUTS) for _ in range(2))
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(ROWS) // 8}} if case == "clustered" else {}
    fit = NeuralNetRegression(observe(truth(x), rng), x).fit(**clusters)
    slopes = pd.Series({name: (truth(x.assign(**{name: x[name] + 1e-6})) - truth(x)).mean() / 1e-6 for name in INPUTS})
    for method, source in {"bootstrap": fit.bootstrap(NREP, random_state=rng), "delta": fit}.items():
        bands, limits = source.get_prediction(new).summary_frame(), source.get_margeff().conf_int()
        yield {
            "case": case,
            "method": method,
            "mean": truth(new).between(bands.mean_ci_lower, bands.mean_ci_upper).mean(),
            "width": (bands.mean_ci_upper - bands.mean_ci_lower).mean(),
            "effects": slopes.between(limits[0], limits[1]).mean(),
        }


if __name__ == "__main__":
    rng, samples = np.random.default_rng(0), int(sys.argv[1]) if len(sys.argv) > 1 else 50
    rows = [row for case in CASES for _ in range(samples) for row in one_sample(case, rng)]
    print(pd.DataFrame(rows).groupby(["case", "method"], sort=False).mean().round(3))
