"""Percentile intervals from refits to resampled rows or clusters.

A resample repeats rows, which would fool the choice of size and penalty into fitting noise. So a refit starts from a
fitted network and keeps its size. Refits take turns among the chosen network and the next sizes, which allows for the
choice. They keep only a part of the decay: with all of it, every refit would share the fit's shrinkage, and the
intervals would miss that bias. An input that the estimated decay faded out is first let back in, or its effect would be
zero in every refit.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nnstat.arrays import Floats
from nnstat.blocks import computing, row_blocks
from nnstat.design import NewRows
from nnstat.fitting.optimiser import LINEAR_DAMPING, START_DAMPING, minimise
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.record import Network
from nnstat.inference.covariance import information, open_penalty
from nnstat.inference.delta import Quantity, critical_value
from nnstat.inference.prediction import MEAN_COLUMNS
from nnstat.inference.readout import Readout
from nnstat.options import whole_number
from nnstat.parallel import generator, run_jobs
from nnstat.standard.rows import Rows

if TYPE_CHECKING:
    from nnstat.results import NeuralNetResults

_DECAY_SHARE = 0.25
_STEPS = 40
_CHEAP_CELLS = 2e5  # with a larger Jacobian the tolerance grows, up to the same for each weight
_TOLERANCE = 0.02  # of one observation's share of the loss, which is far below a refit's own noise


def bootstrap(
    results: "NeuralNetResults", nrep: int, random_state: Any, n_jobs: int | None, disp: bool | None
) -> "Bootstrap":
    """Refit `nrep` times. Each refit has its own seed, so it does not matter where it runs."""
    nrep, model, robust = whole_number(nrep, "nrep", 2), results.model, results._settings.robust
    if robust.kind == "HAC":
        raise ValueError(
            "Resampling rows would lose the serial correlation that cov_type='HAC' allows for. For a block bootstrap, "
            "fit with cov_type='cluster' and groups that mark long blocks of time, such as np.arange(n) // 50."
        )
    with computing():
        data = model._data
        rows, networks = model._standard.rows(data, robust.clusters), list(results._fit.networks)
        if model.options.penalty is None:
            networks = [replace(each, penalty=open_penalty(each, information(each, data))) for each in networks]
    seeds = generator(random_state).integers(2**63, size=nrep)
    arguments = ((network, rows, seed) for network, seed in zip(cycle(networks), seeds))
    weights = run_jobs(_refit, arguments, n_jobs, disp, total=nrep, desc="Bootstrapping", unit=" fits")
    return Bootstrap(results, tuple(weights))


def resampled(rows: Rows, rng: np.random.Generator) -> Rows:
    """Draw clusters, or else observations, with replacement. A row that is drawn twice has twice the weight."""
    if rows.clusters is None:
        times = rng.multinomial(max(round(rows.nobs), 2), rows.counts / rows.nobs) / rows.counts
    else:
        codes, labels = pd.factorize(rows.clusters)
        times = np.bincount(rng.integers(len(labels), size=len(labels)), minlength=len(labels))[codes]
    return replace(rows, weights=rows.weights * times, counts=rows.counts * times)[np.flatnonzero(times)]


def _refit(network: Network, rows: Rows, seed: int) -> Floats:
    """The weights for one resample. The scaling stays, so a level or a class that is not drawn keeps its place."""
    architecture, rows = network.architecture, resampled(rows, np.random.default_rng(seed))
    haste = np.clip(len(rows) * architecture.n_params / _CHEAP_CELLS, 1, architecture.n_params)
    tolerance = _TOLERANCE * haste / (rows.nobs * architecture.n_outputs)
    damping = START_DAMPING if architecture.hidden else LINEAR_DAMPING
    with computing():
        start = Point(Problem(network.family, rows), architecture, network.params[None])
        return minimise(start, _DECAY_SHARE * network.penalty, _STEPS, tolerance, damping).point.params[0]


def _table(values: Floats, draws: Floats, alpha: float) -> Floats:
    """Values, standard errors and limits along a new last axis. The limits are the (B + 1) p-th of B draws."""
    critical_value(alpha, np.inf)  # checks alpha
    if (len(draws) + 1) * alpha < 2 - 1e-9:
        raise ValueError(f"alpha={alpha} needs nrep of at least {np.ceil(2 / alpha - 1 - 1e-9):.0f}, not {len(draws)}.")
    with np.errstate(all="ignore"):
        limits = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
        return np.stack([values, draws.std(axis=0, ddof=1), *limits], axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Refits to resampled data, as `NeuralNetResults.bootstrap` returns them.

    Its methods take the arguments of those of the results. Estimates are the original fit's; standard errors and
    percentile intervals come from the refits. Weights are not offered, since units have no identity across refits.
    """

    results: "NeuralNetResults"
    _weights: tuple[Floats, ...]

    def __repr__(self) -> str:
        return f"<Bootstrap of {self.nrep} refits: see get_prediction, get_margeff and partial_dependence>"

    @property
    def nrep(self) -> int:
        """The number of refits."""
        return len(self._weights)

    @cached_property
    def _networks(self) -> list[Network]:
        starts = cycle(self.results._fit.networks)
        return [replace(network, params=params) for network, params in zip(starts, self._weights)]

    def _evaluate(self, function: Callable[[Network], Floats]) -> tuple[Floats, Floats]:
        """A function's value at the fit, and at each refit."""
        return function(self.results._network), np.array([function(network) for network in self._networks])

    def _values(self, quantity: Quantity) -> tuple[Floats, Floats]:
        return self._evaluate(lambda network: quantity(network)[0])

    def get_prediction(
        self, data: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None
    ) -> "BootstrapPrediction":
        """Predictions, whose ``summary_frame(alpha=0.05)`` has intervals for the mean."""
        model = self.results.model
        return BootstrapPrediction(self, model._rows(data, offset, exposure), Readout(model.outcome, which))

    @computing()
    def get_margeff(
        self, at: str | Mapping[str, Any] = "overall", method: str = "dydx", which: str = "mean", by: Any = None
    ) -> "BootstrapEffects":
        """Effects averaged over the original rows, whose ``summary_frame(alpha=0.05)`` has their intervals."""
        quantity, index = self.results._effects(at, method, which, by)
        values, draws = self._values(quantity)
        is_logarithmic, note = which == "linear" or method.startswith("ey"), self.results._population.note
        return BootstrapEffects(pd.Series(values, index), pd.DataFrame(draws, columns=index), note, is_logarithmic)

    @computing()
    def partial_dependence(
        self,
        variable: str,
        by: Any = None,
        *,
        values: ArrayLike | None = None,
        at: str | Mapping[str, Any] | None = None,
        which: str = "mean",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The average prediction at each value of a variable, with a pointwise band."""
        quantity, index, _ = self.results._curve(variable, by, values, at, which)
        table = _table(*self._values(quantity), alpha).reshape(len(index), -1)
        frame = pd.DataFrame(table, index, Readout(self.results.model.outcome, which).columns(MEAN_COLUMNS))
        frame.attrs["note"] = self.results._population.note
        return frame


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapPrediction:
    """Predictions under every refit, as `Bootstrap.get_prediction` returns them."""

    _refits: Bootstrap
    _rows: NewRows
    _readout: Readout

    def __repr__(self) -> str:
        return f"<BootstrapPrediction of {len(self._rows.index)} rows: see summary_frame()>"

    @computing()
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """mean, mean_se, mean_ci_lower and mean_ci_upper for each row, under each output if there are several."""
        rows, columns = self._rows, self._readout.columns(MEAN_COLUMNS)

        def on_block(block: slice) -> Floats:
            exog, offset = rows.exog[block], None if rows.offset is None else rows.offset[block]
            draws = self._refits._evaluate(lambda net: net.predict(exog, offset, self._readout.which == "linear").T)
            return _table(*draws, alpha).reshape(len(exog), len(columns))

        return rows.restore(np.vstack(list(map(on_block, row_blocks(len(rows.exog))))), columns, labelled=True)


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapEffects:
    """Average effects under every refit, as `Bootstrap.get_margeff` returns them.

    Attributes
    ----------
    margeff : Series
        The original fit's.
    draws : DataFrame
        A row for each refit, from which to get the interval of any function of the effects.
    note : str
        "per unit of exposure", if the model has one.
    """

    margeff: pd.Series
    draws: pd.DataFrame
    note: str
    _is_logarithmic: bool

    def __repr__(self) -> str:
        return f"<BootstrapEffects from {len(self.draws)} refits: see summary()>"

    @property
    def margeff_se(self) -> pd.Series:
        """The standard deviation of the refits' effects."""
        return self.draws.std(skipna=False)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower (column 0) and upper (column 1) percentile limits."""
        return self.summary_frame(alpha).iloc[:, 2:].set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05, exp: bool = False) -> pd.DataFrame:
        """A table of effect, se, ci_lower and ci_upper. With `exp`, of ratios, as in `MarginalEffects`."""
        if exp and not self._is_logarithmic:
            raise ValueError("exp=True needs effects on a logarithmic scale: use get_margeff(which='linear').")
        values, draws = self.margeff.to_numpy(), self.draws.to_numpy()
        with np.errstate(over="ignore"):
            table = _table(np.exp(values), np.exp(draws), alpha) if exp else _table(values, draws, alpha)
        frame = pd.DataFrame(table, self.margeff.index, ["ratio" if exp else "effect", "se", "ci_lower", "ci_upper"])
        frame.attrs["note"] = self.note
        return frame

    def summary(self, alpha: float = 0.05, exp: bool = False) -> Any:
        """`summary_frame` as a table that prints as text, HTML, LaTeX or CSV."""
        from nnstat.report.tables import summary_of

        note = f"The limits are {100 * (1 - alpha):g}% percentile intervals from {len(self.draws)} bootstrap refits."
        title = "Ratios" if exp else f"Average effects {self.note}".strip()
        return summary_of(self.summary_frame(alpha, exp), title, [note])
