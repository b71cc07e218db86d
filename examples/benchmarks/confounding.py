"""Do effects and term tests hold on the designs that studies have? Planted truths on real covariates.

python examples/benchmarks/confounding.py DATA --replications 400

DATA holds studies/nhefs.csv and studies/fatalities.csv. With --acic it scores DATA/acic2016 instead.
"""

import argparse
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
from tqdm import tqdm

from nnstat import NeuralNetRegression

PEOPLE = "sex + race + age + education + smokeintensity + smokeyrs + exercise + wt71"

# The family, the mean given the truth, and the response at a standard normal score.
RESPONSES: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    "gaussian": ("gaussian", lambda truth: truth, lambda mean, score: mean + score),
    "binary": ("binomial", special.expit, lambda mean, score: 1 * (stats.norm.sf(score) < mean)),
    "count": ("poisson", np.exp, lambda mean, score: stats.poisson.ppf(stats.norm.cdf(score), mean)),
}


@dataclass(frozen=True)
class Study:
    """Covariates with a truth. `t` has an effect, and `null` has none.

    Attributes
    ----------
    data, scores
        The covariates, and a standard normal score for each row's noise.
    truth
        The linear predictor of any such covariates.
    terms, right
        The formula that the default fit is given, and that of the correctly specified linear model.
    """

    data: pd.DataFrame
    scores: Any
    truth: Callable[[pd.DataFrame], Any]
    terms: str
    right: str
    by: str | None = None
    fit: dict[str, Any] = field(default_factory=dict)


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(next(folder.glob(f"{name}.csv*")))


def people(folder: Path, rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Some of the NHEFS smokers, with whether they quit as `t`, and their standardised age and weight."""
    data = read(folder, "studies/nhefs").sample(rows, random_state=rng, ignore_index=True)
    return data.assign(t=data.qsmk, null=data.active, a=(data.age - 44) / 12, w=(data.wt71 - 71) / 15)


def confounded(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """Both `t` and `null` follow a curve and a product of the covariates, as the response does."""
    data = people(folder, rng, 1000)
    shared = np.cos(1.5 * data.a) + 0.6 * data.a * data.w
    data = data.assign(t=shared + rng.normal(size=1000), null=shared + rng.normal(size=1000))

    def truth(x: pd.DataFrame) -> Any:
        return 0.15 * x.t + 0.6 * np.cos(1.5 * x.a) + 0.25 * x.a * x.w + 0.2 * x.sex - 0.3

    terms = f"t + null + {PEOPLE}"
    return Study(data, rng.normal(size=1000), truth, terms, f"{terms} + np.cos(1.5 * a) + age:wt71")


def panel(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """48 states' beer taxes over 7 years, with state effects that follow the tax, and noise that persists."""
    data = read(folder, "studies/fatalities").rename(columns={"tax": "t"})
    data = data.assign(null=np.roll(data.t, 7 * 5), level=0.8 * (data.groupby("state").y.transform("mean") - 2))
    persistence = np.linalg.cholesky(0.8 ** np.abs(np.subtract.outer(range(7), range(7))))
    scores = (rng.normal(size=(48, 7)) @ persistence.T).ravel()
    if response == "binary":  # five respondents a year, since seven yes or no answers say little about a state
        data = data.loc[data.index.repeat(5)].reset_index(drop=True)
        scores = 0.3 * scores.repeat(5) + np.sqrt(0.91) * rng.normal(size=len(data))
    base = 2 if response == "count" else 0

    def truth(x: pd.DataFrame) -> Any:
        return base + x.level - 0.6 * x.t + 0.03 * (x.year - 1985)

    terms = "t + null + state + C(year)"
    return Study(data, scores, truth, terms, terms, fit={"cov_type": "cluster", "cov_kwds": {"groups": "state"}})


def subgroups(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """The effect of quitting differs by sex."""

    def truth(x: pd.DataFrame) -> Any:
        return x.t * (0.5 - 0.3 * x.sex) - 0.25 * x.a - 0.15 * x.a**2 - 0.2 * x.w

    terms = f"t + null + {PEOPLE}"
    return Study(people(folder, rng, 1500), rng.normal(size=1500), truth, terms, f"{terms} + t:sex + I(a**2)", "sex")


def few_rows(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """Under five rows for each of ten inputs."""
    data, terms = people(folder, rng, 48), f"t + null + {PEOPLE}"
    return Study(data, rng.normal(size=48), lambda x: 0.5 * x.t + 0.3 * x.a - 0.2 * x.w, terms, terms)


def rare_events(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """About 30 events in 1,000 rows; for a gaussian response, about 15 treated."""
    data, terms, base = people(folder, rng, 1000), f"t + null + {PEOPLE}", 0 if response == "gaussian" else -4
    if response == "gaussian":
        data["t"] *= rng.random(1000) < 0.06
    return Study(data, rng.normal(size=1000), lambda x: base + 0.7 * x.t + 0.5 * x.a + 0.3 * x.sex, terms, terms)


def unequal_noise(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """The noise grows with `t` and with `null`."""
    data = people(folder, rng, 600)
    data = data.assign(null=0.5 * data.w + 0.87 * rng.normal(size=600))
    scores, terms = rng.normal(size=600) * np.exp(0.5 * data.null + 0.5 * data.t - 0.5), f"t + null + {PEOPLE}"
    return Study(data, scores, lambda x: 0.3 * x.t + 0.5 * np.cos(1.5 * x.a), terms, f"{terms} + np.cos(1.5 * a)")


def six_clusters(folder: Path, rng: np.random.Generator, response: str) -> Study:
    """Six sites, which share half the noise and much of `null`."""
    data, site = people(folder, rng, 600), np.arange(600) % 6
    data = data.assign(site=site, null=rng.normal(size=6)[site] + rng.normal(size=600))
    scores, terms = (rng.normal(size=6)[site] + rng.normal(size=600)) / np.sqrt(2), f"t + null + {PEOPLE}"
    fit = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}, "use_t": True}
    return Study(
        data, scores, lambda x: 0.5 * x.t + 0.5 * np.cos(1.5 * x.a), terms, f"{terms} + np.cos(1.5 * a)", fit=fit
    )


CELLS = [
    (design, response) for design in (confounded, panel, subgroups, few_rows, rare_events) for response in RESPONSES
]
CELLS += [(unequal_noise, "gaussian"), (six_clusters, "gaussian")]


def replicate(folder: Path, design: Callable[..., Study], response: str, number: int) -> dict[str, float]:
    """One sample: the default fit's and the right model's intervals for `t`, and their tests of `null`."""
    study = design(
        folder, np.random.default_rng([zlib.crc32(f"{design.__name__} {response}".encode()), number]), response
    )
    (family, mean, draw), x = RESPONSES[response], study.data
    data = x.assign(y=draw(mean(study.truth(x)), study.scores))
    low, high, step = (0, 1, 1) if x.t.nunique() == 2 else (x.t, x.t + 1e-6, 1e-6)
    changes = (mean(study.truth(x.assign(t=high))) - mean(study.truth(x.assign(t=low)))) / step
    effect = changes.groupby(x[study.by] if study.by else np.zeros(len(x))).mean().to_numpy()
    found = {}
    for name, terms, hidden in [("", study.terms, "auto"), ("right ", study.right, 0)]:
        with warnings.catch_warnings(action="ignore"):
            options = {"penalty": 0} if hidden == 0 else {}
            model = NeuralNetRegression.from_formula(f"y ~ {terms}", data, family=family, hidden=hidden, **options)
            fit = model.fit(**study.fit, disp=False)
            effects = fit.get_margeff(variables="t", by=study.by)
            lower, upper = effects.conf_int().to_numpy().T
            found[f"{name}coverage"] = np.mean((lower <= effect) & (effect <= upper))
            found[f"{name}width"] = np.mean(upper - lower)
            found[f"{name}size"] = fit.wald_test_terms().table.pvalue["null"] < 0.05
            found[f"{name}error"] = np.mean(effects.margeff - effect)
    return found


def confounding_table(folder: Path, replications: int, jobs: int, only: str) -> None:
    """Print each cell's rates. Errors and widths are medians, since classes may separate in the right model."""
    print("| design | response | coverage | size | bias | error | width | right model's coverage | its size |")
    print("|---|---|" + "--:|" * 7)
    for design, response in CELLS:
        if only not in f"{design.__name__} {response}":
            continue
        runs = Parallel(jobs)(delayed(replicate)(folder, design, response, number) for number in range(replications))
        table = pd.DataFrame(runs, dtype=float)
        rates, width = table.mean(), table["width"].median() / table["right width"].median()
        cells = [f"{rates['coverage']:.3f}", f"{rates['size']:.3f}", f"{rates['error'] / table['error'].std():.2f}"]
        error = table["error"].abs().median() / table["right error"].abs().median()
        cells += [f"{error:.2f}", f"{width:.2f}", f"{rates['right coverage']:.3f}", f"{rates['right size']:.3f}"]
        print(f"| {design.__name__.replace('_', ' ')} | {response} | {' | '.join(cells)} |", flush=True)


def acic_setting(folder: Path, setting: int, truth: float) -> tuple[float, float, bool]:
    """The error and the width of the effect on the treated, in standard deviations of y, and whether it covers."""
    outcomes = read(folder, "acic2016/outcomes")
    data = read(folder, "acic2016/x").assign(z=outcomes[f"z{setting}"], y=outcomes[f"y{setting}"])
    fit = NeuralNetRegression.from_formula("y ~ .", data).fit(disp=False)
    treated = fit.get_margeff(variables="z", by="z").summary_frame().iloc[1]
    error, width = treated.effect - truth, treated.ci_upper - treated.ci_lower
    return error / data.y.std(), width / data.y.std(), treated.ci_lower <= truth <= treated.ci_upper


def acic(folder: Path, jobs: int) -> None:
    """Score the first replication of the 77 settings of the 2016 contest (Dorie and others, 2019)."""
    settings = read(folder, "acic2016/truth").itertuples(index=False)
    runs = Parallel(jobs, return_as="generator")(delayed(acic_setting)(folder, *setting) for setting in settings)
    error, width, covers = np.transpose(list(tqdm(runs, total=77, disable=None)))
    print(f"RMSE {np.sqrt(np.mean(error**2)):.4f}, coverage {covers.mean():.3f}, width {width.mean():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="run only the cells whose design or response contains this")
    parser.add_argument("--acic", action="store_true")
    arguments = parser.parse_args()
    if arguments.acic:
        acic(arguments.data, arguments.jobs)
    else:
        confounding_table(arguments.data, arguments.replications, arguments.jobs, arguments.only)


if __name__ == "__main__":
    main()
