"""Every method of the results, on fits of several shapes, against the time of the fit."""

import signal
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import pyplot
from measure import cpu_timed
from scipy.special import expit

import nnstat
from nnstat import NeuralNetRegression, NeuralNetResults

_PATIENCE = 30  # seconds


class Case(NamedTuple):
    """A model of `y`, or of `time` and `y`, whose inputs include the numbers x0, x1 and x2 and the factor f."""

    data: pd.DataFrame
    formula: str = "y ~ ."
    family: str = "gaussian"
    censored: int | None = None

    def fit(self) -> NeuralNetResults:
        model = NeuralNetRegression.from_formula(self.formula, self.data, family=self.family, censored=self.censored)
        return model.fit(disp=False)


def _inputs(rows: int, count: int) -> tuple[pd.DataFrame, np.ndarray, np.random.Generator]:
    """Normal inputs and a factor, and a function of them with a curve and an interaction."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count - 1, rows))
    level = rng.integers(3, size=rows)
    data = pd.DataFrame(x.T).add_prefix("x").assign(f=pd.Categorical.from_codes(level, list("abc")))
    return data, np.tanh(x[0] * x[1]) + np.abs(x[2]) + x[0] / 2 + level / 2, rng


def numbers(rows: int, count: int) -> Case:
    data, mean, rng = _inputs(rows, count)
    return Case(data.assign(y=rng.normal(mean, 0.5)))


def classes(rows: int = 5000, count: int = 50) -> Case:
    data, mean, rng = _inputs(rows, 10)
    utilities = np.column_stack([mean - mean.mean(), data.x1, data.x3]) @ rng.normal(size=(3, count))
    return Case(data.assign(y=(utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)), family="multinomial")


def _lifetimes(data: pd.DataFrame, log_hazards: list[Any], rng: np.random.Generator) -> pd.DataFrame:
    """The first of a censoring time and a time for each cause, and which it was."""
    times = rng.exponential([np.ones(len(data)), *np.exp(-np.array(log_hazards))])
    return data.assign(time=times.min(axis=0), y=times.argmin(axis=0))


def competing_risks(rows: int = 2000) -> Case:
    data, mean, rng = _inputs(rows, 6)
    return Case(_lifetimes(data, [mean - 1, data.x1 / 2], rng), "time + y ~ .", "survival", censored=0)


def mixed(family: str, rows: int) -> Case:
    data, mean, rng = _inputs(rows, 4)
    group = np.arange(rows) // 10
    data["g"] = group
    eta = mean - 1 + rng.normal(0, 0.7, rows)[group]
    inputs = "x0 + x1 + x2 + f + random(g)"
    if family == "survival":
        return Case(_lifetimes(data, [eta], rng), f"time + y ~ {inputs}", family)
    if family == "multinomial":
        utilities = np.column_stack([0 * eta, eta, data.x1 + rng.normal(0, 0.7, rows)[group]])
        return Case(data.assign(y=(utilities + rng.gumbel(size=(rows, 3))).argmax(axis=1)), f"y ~ {inputs}", family)
    return Case(data.assign(y=1 * (rng.random(rows) < expit(eta))), f"y ~ {inputs}", family)


CASES: dict[str, Callable[[], Case]] = {
    "Small": lambda: numbers(500, 6),
    "Wide": lambda: numbers(5000, 400),
    "Classes": classes,
    "Large": lambda: numbers(200_000, 10),
    "Risks": competing_risks,
    "Mixed": lambda: mixed("binomial", 2000),
    "Mixed classes": lambda: mixed("multinomial", 500),
    "Frailty": lambda: mixed("survival", 500),
}


def _reloaded(result: NeuralNetResults, data: pd.DataFrame) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder, "fit"))
        return nnstat.load(Path(folder, "fit"))


def _row_effects(result: NeuralNetResults) -> Any:
    which = "linear" if result.analysis.network.predictor.random else "mean"  # all that a mixed model offers
    return result.get_margeff(at="all", variables="x0", which=which)


METHODS: dict[str, Callable[[NeuralNetResults, pd.DataFrame], Any]] = {
    "summary()": lambda result, data: str(result.summary()),
    "bse": lambda result, data: result.bse,
    "predict(data)": lambda result, data: result.predict(data),
    "get_prediction(data)": lambda result, data: result.get_prediction(data).summary_frame(),
    "get_distribution(data)": lambda result, data: result.get_distribution(data).mean(),
    "get_margeff()": lambda result, data: result.get_margeff().summary_frame(),
    'get_margeff(by="f")': lambda result, data: result.get_margeff(by="f").summary_frame(),
    'get_margeff(at="mean")': lambda result, data: result.get_margeff(at="mean").summary_frame(),
    'get_margeff(at="all")': lambda result, data: _row_effects(result).summary_frame(),
    "contrast": lambda result, data: result.contrast({"x0": 1}, {"x0": 0}).summary_frame(),
    "partial_dependence": lambda result, data: result.partial_dependence("x0"),
    "partial_dependence, simultaneous": lambda result, data: result.partial_dependence("x0", simultaneous=True),
    "wald_test_terms()": lambda result, data: result.wald_test_terms(),
    "shape_tests()": lambda result, data: result.shape_tests(),
    "interaction_test": lambda result, data: result.interaction_test("x0", "x1"),
    "linearity_test()": lambda result, data: result.linearity_test(),
    "proportional_hazards_test()": lambda result, data: result.proportional_hazards_test(),
    "variance_shares()": lambda result, data: result.variance_shares(),
    "get_influence()": lambda result, data: result.get_influence().summary_frame(),
    "resid_quantile": lambda result, data: result.resid_quantile,
    "validate(data)": lambda result, data: result.validate(data).summary(),
    "kriging()": lambda result, data: result.kriging(),
    "equation()": lambda result, data: result.equation(),
    "save, load": _reloaded,
    'plot_effects("x0")': lambda result, data: result.plot_effects("x0"),
    "plot_surface": lambda result, data: result.plot_surface("x0", "x1"),
    "plot_survival": lambda result, data: result.plot_survival("f"),
    "plot_diagnostics": lambda result, data: result.plot_diagnostics(),
    "plot_network": lambda result, data: result.plot_network(),
}


def fresh(result: NeuralNetResults) -> NeuralNetResults:
    """The same fit, with nothing yet inferred from it."""
    return NeuralNetResults(replace(result.analysis, known={}))


def _give_up(*_: Any) -> None:
    raise TimeoutError


def _cell(call: Callable[[], Any], aim: float) -> str:
    """The seconds, in bold if they miss the aim; nothing if the method does not apply."""
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
    try:
        seconds = cpu_timed(call)[0]
    except TimeoutError:
        return f"**> {_PATIENCE}**"
    except ValueError:
        return ""
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        pyplot.close("all")
    return f"{seconds:.2f}" if seconds <= aim else f"**{seconds:.2f}**"


def _column(case: Case) -> list[str]:
    seconds, result = cpu_timed(case.fit)
    cells = [f"{seconds:.2f}"]
    for name, method in METHODS.items():
        aim = max(1, seconds * (1 if name in ("summary()", "kriging()") else 2))
        cells.append(_cell(partial(method, fresh(result), case.data), aim))
    return cells


def table() -> Iterator[str]:
    """The processor time of the fit, and of each method's first call. It is a table of its own."""
    columns = [_column(make()) for make in CASES.values()]
    yield f"\n| Seconds | {' | '.join(CASES)} |\n|---|{'---|' * len(CASES)}"
    for name, *cells in zip(["The fit", *(f"`{name}`" for name in METHODS)], *columns):
        yield f"| {name} | {' | '.join(cells)} |"
