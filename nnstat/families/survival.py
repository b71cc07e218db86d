"""Right-censored times, with late entry and ties. Hazards are piecewise exponential on a clock (see `clock`).

Knots share out the events equally. In interval k, a row's hazard for each unit that the clock gains is

    log hazard[k] = baseline[k] + first output + trend[k] * second output.

The trend is the normal score of the interval's place among the events, so that, as in Cox's model, the scale of time
hardly matters. A linear model has no second output, and so has proportional hazards. A row that ends in interval j has

    log-likelihood = event * (log hazard[j] + log pace) - sum over k of hazard[k] * exposure[k],

which is that of Poisson counts in each interval (Holford, 1980). The exposure is what the clock gains while the row is
at risk, less what an event misses for being tied (Efron, 1977). The pace, the clock's at the event, is a constant. The
clock starts at the first entry, so all that is read off is conditional on being alive then, as Kaplan and Meier's is.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from scipy.special import ndtri
from statsmodels.genmod.families import links

from nnstat._util.arrays import Flags, Floats, Integers, standard_score
from nnstat.families.base import Family
from nnstat.families.clock import Clock, RiskTable, rounding
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution
from nnstat.families.distributions.lifetimes import Lifetimes
from nnstat.families.information import Diagonal, Information, Pair
from nnstat.families.outcome import Outcome
from nnstat.families.quantity import Quantity

_LEAST_EXPOSURE = 1e-8  # in expected events, so that every row has some information
_LOG_HAZARD_RANGE = (-300, 300)
_TREND_SIZE = 0.3  # how much an effect is likely to change over time, beside its own size


class _LogSince(links.Link):
    """The logarithm of the time since an origin."""

    def __init__(self, origin: float) -> None:
        self.origin = origin

    def __call__(self, p: Floats) -> Floats:
        return np.log(p - self.origin)

    def deriv(self, p: Floats) -> Floats:
        return 1 / (p - self.origin)

    def inverse(self, z: Floats) -> Floats:
        return self.origin + np.exp(z)

    def inverse_deriv(self, z: Floats) -> Floats:
        return np.exp(z)


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Family):
    """The ancillary parameters are the part of the baseline that the outputs' biases do not give.

    Attributes
    ----------
    clock
        The intervals, and the shape of the baseline within them.
    trends : (K,)
        What the second output is multiplied by in each interval. Over the events it averages 0.
    omits_events
        Whether some events came at their row's entry, before it was at risk.
    """

    name = "survival"
    is_canonical = absorbs_bias = is_censored = True
    bounds = (0, np.inf)
    ratio_name = "Hazard ratios"

    clock: Clock = field(default_factory=lambda: Clock.plain(np.arange(2.0), np.zeros(1)))
    trends: Floats = field(default_factory=lambda: np.zeros(1))
    omits_events: bool = False

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Log)
        names = response.names
        values = response.values
        if len(names) != 2 or response.levels:
            raise ValueError(
                f"family='survival' needs a time and an event, as in 'time + event ~ x', not {response.label!r}. "
                "The event is 1 or True where it was seen, and 0 or False where the time is censored."
            )
        anything = np.ones(values.shape[1], bool)
        if response.entry is None:
            is_time = values[0] >= -rounding(np.zeros(1), 0, values[0].max(initial=0))
            response.require(self.name, np.array([is_time, anything]), "times that are not negative, or else entry=")
        needs = "a time, and then an event that is 1 where it was seen and 0 where the time is censored"
        response.require(self.name, np.array([anything, (values[1] == 0) | (values[1] == 1)]), needs)
        if response.entry is not None and len(response.entry):
            _require_order(response.entry, values[0], names[0])
        return self.for_response(response, link, responses=names[:1])

    def observe(self, response: Outcome) -> tuple[Floats, None]:
        return np.vstack([response.values, 0 * response.values[0] if response.entry is None else response.entry]), None

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        time, event, entry = endog
        table = RiskTable(time, event, entry, weights * options["nobs"])
        if not len(table.times):
            raise ValueError(f"family='survival' needs events, but {self.responses[0]!r} has none after entry.")
        ends, intervals = np.unique(table.knots(), return_inverse=True)
        outputs = min(len(ends), 2)
        family = replace(
            self,
            clock=table.clock(ends),
            trends=np.bincount(intervals, normal_scores(len(intervals))) / np.bincount(intervals),
            location=np.zeros(outputs),
            output_scale=np.array([1, _TREND_SIZE])[:outputs],
            precision=np.ones(outputs),
        )
        y = family.encode(endog)
        crude = np.log(np.bincount(family._intervals(y), y[0] * weights) / (y[3:] @ weights))
        return replace(
            family,
            location=crude.mean() * np.eye(outputs)[0],
            ancillary=crude @ family._basis,
            omits_events=bool((event - y[0]) @ weights),
        )

    def for_linear_model(self) -> Self:
        family = replace(self, location=self.location[:1], output_scale=np.ones(1), precision=np.ones(1))
        return family.with_ancillary(self._baseline @ family._basis)

    def summary_score(self, endog: Floats, weights: Floats) -> Floats:
        y = self.encode(endog)
        return standard_score(y[0] - np.exp(self._baseline) @ y[3:], weights)

    def row_kinds(self, endog: Floats) -> Integers:
        spells = self.clock.spells(*endog)
        return (1 + self.clock.interval_of(spells.cells)) * spells.events

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        return {"events": endog[1] > 0}

    def encode(self, endog: Floats) -> Floats:
        """The event, its interval and log pace, and the events that each exposure brings at the typical hazard."""
        clock = self.clock
        events, cells, start, stop = clock.spells(*endog)
        intervals = clock.interval_of(cells)
        earliest = np.maximum(start, clock.readings[cells])
        stop = np.where(events, np.maximum(stop - np.append(clock.leads, 0)[cells], earliest), stop)
        expected = clock.exposures(stop)
        if start.any():
            expected -= clock.exposures(start)
        expected *= np.exp(self.location[0])
        expected[intervals, np.arange(len(stop))] += _LEAST_EXPOSURE
        return np.vstack([events, intervals, np.log(clock.paces)[cells], expected])

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return y.astype("float32")

    def encode_offset(self, offset: Floats | None) -> Floats | None:
        return None if offset is None else np.eye(self.n_outputs, 1) * offset

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        ratio = max(y[0] @ weights, 1e-9) / (np.exp(self._baseline) @ (y[3:] @ weights))
        return np.log(ratio) * np.eye(self.n_outputs)[0]

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        return float(y[0] @ weights)

    # The baseline

    @cached_property
    def bias_loadings(self) -> Floats:  # type: ignore[override]
        return np.column_stack([np.ones(len(self.trends)), self.trends])[:, : self.n_outputs]

    @cached_property
    def _loadings(self) -> Floats:
        """What takes the outputs to the log hazards (K, m)."""
        return self.bias_loadings * self.output_scale

    @cached_property
    def _basis(self) -> Floats:
        return _complement(tuple(self.trends), self.n_outputs)

    @cached_property
    def _baseline(self) -> Floats:
        return self._basis @ self.ancillary

    @staticmethod
    def _intervals(y: Floats) -> Integers:
        return y[1].astype(np.intp)

    # The likelihood

    def _sums(self, outputs: Floats, y: Floats, factors: Floats) -> Floats:
        """Sums (..., r, n) over the intervals of the expected events, times factors (r, K)."""
        factors = (factors * np.exp(self._baseline)).astype(outputs.dtype)
        expected = y[3:]
        if self.n_outputs == 2:
            trends = self._loadings[:, 1:].astype(outputs.dtype) * outputs[..., 1:, :]
            expected = np.multiply(np.exp(trends, out=trends), expected, out=trends)
        return np.exp(outputs[..., :1, :]) * (factors @ expected)

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        own = self._intervals(y)
        log_hazard = np.sum(self._loadings.T.astype(outputs.dtype)[:, own] * outputs, axis=-2, keepdims=True)
        log_hazard += (self._baseline + self.location[0]).astype(outputs.dtype)[own]
        return y[0] * (log_hazard + y[2]) - self._sums(outputs, y, np.ones((1, 1)))

    def score(self, outputs: Floats, y: Floats) -> Floats:
        loadings = self._loadings.T
        return y[0] * loadings.astype(outputs.dtype)[:, self._intervals(y)] - self._sums(outputs, y, loadings)

    def information(self, outputs: Floats, y: Floats) -> Information:
        if self.n_outputs == 1:
            return Diagonal(np.sqrt(self._sums(outputs, y, np.ones((1, 1)))))
        return Pair.of(*np.split(self._sums(outputs, y, self._loadings[:, 1] ** np.arange(3)[:, None]), 3, axis=-2))

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        information = self.information(outputs, y)
        if isinstance(information, Pair):
            return information.whitened(self.score(outputs, y))
        return super().pearson(outputs, y)

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        return y[0] * self._basis.T[:, self._intervals(y)] - self._sums(outputs, y, self._basis.T)

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        basis = self._basis.T
        count = len(self.trends)
        expected = self._sums(outputs, y, np.eye(count))
        totals = expected @ weights
        events = np.bincount(self._intervals(y), y[0] * weights, count)
        cross = (basis[:, None] * self._loadings.T).reshape(-1, count) @ expected
        return basis @ (events - totals), basis * totals @ basis.T, cross.reshape(len(basis), *outputs.shape)

    # What is read off the outputs

    def _log_hazards(self, outputs: Floats) -> Floats:
        return (self._baseline + self.location[0])[:, None] + self._loadings @ outputs

    def _hazards(self, outputs: Floats) -> Floats:
        logs = self._log_hazards(outputs)
        return np.exp(np.clip(logs, *_LOG_HAZARD_RANGE, out=logs), out=logs)

    def _through_hazards(self, value: Floats, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """A value with its slopes by the outputs and ancillary parameters, given those (K, n) by the log hazards."""
        return value, self._loadings.T @ slopes, self._basis.T @ slopes

    def _log_mean(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the time that is lived from the origin to the longest one."""
        clock = self.clock
        hazards = self._hazards(outputs)
        # Back from the last cell, a row at a time, which stays in cache: the time still to be lived at its start.
        onward = np.zeros(outputs.shape[-1])
        slopes = np.zeros_like(hazards)  # of that time at each interval's start, by the interval's log hazard
        passing = np.ones_like(hazards)
        for interval, width, size in zip(clock.intervals[::-1], clock.widths[::-1], clock.sizes[::-1]):
            risk = hazards[interval] * size
            dying = -np.expm1(-risk)
            staying = 1 - dying
            lived = dying / risk * width
            slopes[interval] = staying * (slopes[interval] + width - risk * onward) - lived
            passing[interval] *= staying
            onward = lived + staying * onward
        onward = np.maximum(onward, 1e-300)  # all may fail at the origin
        alive = 1 / onward
        for interval in range(len(hazards)):
            slopes[interval] *= alive
            alive *= passing[interval]
        return self._through_hazards(np.log(onward), slopes)

    def _log_hazard_in(self, interval: int, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        logs = self._log_hazards(outputs)
        return self._through_hazards(logs[interval], np.broadcast_to(np.eye(len(logs))[:, interval, None], logs.shape))

    def _loglog_survival(self, reading: Floats, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        risks = self._hazards(outputs) * self.clock.exposures(reading) + 1e-300
        return self._through_hazards(-np.log(risks.sum(axis=0)), -risks / risks.sum(axis=0))

    def mean(self, outputs: Floats) -> Floats:
        return self.mean_link.inverse(self._log_mean(outputs)[0])[None]

    @property
    def mean_link(self) -> links.Link:
        return _LogSince(self.clock.origin)

    def rising(self, y: Floats, weights: Floats) -> Floats:
        """It is the hazard that rises, on average over time."""
        return np.eye(self.n_outputs)[0]

    def mean_slope(self, outputs: Floats) -> Floats:
        value, slopes = self.linked_mean(outputs)
        return np.exp(value) * slopes

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        value, slopes, _ = self._log_mean(outputs)
        return value[None], slopes[:, None]

    @property
    def span(self) -> tuple[float, float]:
        """The first entry and the longest time."""
        return self.clock.origin, self.clock.end

    def quantities(self) -> dict[str, Quantity]:
        return {
            "mean": Quantity(self.mean_label, self.mean_link, self._log_mean, bounds=self.span),
            "linear": self.predictor_quantity(0, "the log hazard", "Hazard ratios"),
        }

    def quantity(self, which: Any) -> Quantity | None:
        if which in ("mean", "linear"):
            return super().quantity(which)
        kind, time = which if isinstance(which, tuple) and len(which) == 2 else (None, None)
        if kind not in ("survival", "linear") or not isinstance(time, Real):
            raise ValueError(f"which must be 'mean', 'linear', ('survival', time) or ('linear', time), not {which!r}.")
        origin, end = self.span
        if not min(self.clock.limits[0, 0], 0) <= (time := float(time)) <= self.clock.limits[1, -1]:
            raise ValueError(f"which={which!r} needs a time from {origin:.10g} to the longest observed, {end:.10g}.")
        cells, _, reading = self.clock.locate(np.array([time]))
        if kind == "linear":
            linked = partial(self._log_hazard_in, int(self.clock.interval_of(cells)[0]))
            return Quantity(f"the log hazard at {self._text(time)}", links.Identity(), linked, "Hazard ratios")
        label = f"the probability of surviving past {self._text(time)}{self.condition}"
        return Quantity(label, links.LogLog(), partial(self._loglog_survival, reading))

    def observed(self, endog: Floats) -> Floats:
        self.refuse("an observed value to set beside the mean, since times are censored")

    def residuals(self, outputs: Floats, endog: Floats) -> Floats:
        """Martingale residuals: the event, less the events that were expected in the row's time."""
        return self.clock.spells(*endog).events - self.residual_variance(outputs, endog)

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        return self._sums(outputs, self.encode(endog), np.ones((1, 1)))

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        by_level = self.mean_slope(moments.outputs)[0]
        frailty = (moments.error / np.minimum(by_level, -1e-300)) ** 2
        return Lifetimes(self.clock, self._hazards(moments.outputs), frailty)

    def log_score(self, distribution: RowDistribution, endog: Floats) -> Floats:
        log_alive = cast(Lifetimes, distribution).log_alive
        events, _, start, stop = self.clock.spells(*endog[:, None])
        return np.where(events, distribution.logpdf(endog[:1]), log_alive(stop)) - log_alive(start)

    def probability_range(self, distribution: RowDistribution, endog: Floats) -> tuple[Floats, Floats]:
        log_alive = cast(Lifetimes, distribution).log_alive
        clock = self.clock
        events, cells, start, stop = clock.spells(*endog[:, None])
        doubts = np.append(np.where(clock.widths > 0, 2 * clock.leads, clock.sizes), 0)  # in a tied event's reading
        earliest = np.maximum(stop - events * doubts[cells], start)
        return events * np.exp(log_alive(stop) - log_alive(start)), np.exp(log_alive(earliest) - log_alive(start))

    # Labels

    def _text(self, time: float) -> str:
        """A time to six digits, and more if the origin would use them up."""
        origin, end = self.span
        return f"{time:.{6 + int(np.log10(max(abs(origin) / (end - origin), 1)))}g}"

    @property
    def condition(self) -> str:
        """What follows the name of a probability or a mean, if nobody was at risk from time 0."""
        return f", if alive at {self._text(self.clock.origin)}" if self.clock.origin else ""

    @property
    def ancillary_names(self) -> tuple[str, ...]:
        edges = pairwise(map(self._text, self.clock.nodes[self.clock.edges]))
        names = [f"log hazard at {end}" if start == end else f"log hazard {start} to {end}" for start, end in edges]
        return tuple(names if len(set(names)) == len(names) else (f"log hazard {k + 1}" for k in range(len(names))))

    def reported_ancillary(self, ancillary: Floats) -> Floats:
        return self._basis @ ancillary

    def unconstrained_ancillary(self, reported: Floats) -> Floats:
        return reported @ self._basis

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> list[str]:
        level, *trend = (f"eta[{name!r}]" for name in self.output_names)
        lines = [
            f"widths = {self.clock.widths.tolist()}",
            f"exposures = {self.clock.sizes.tolist()}",
            f"intervals = {self.clock.intervals.tolist()}",
            f"log_hazards = [base + {level} for base in [{', '.join(ancillary)}]]",
        ]
        if trend:
            lines.append(f"trends = {self.trends.tolist()}")
            lines.append(f"log_hazards = [each + trend*{trend[0]} for each, trend in zip(log_hazards, trends)]")
        return [
            "# The hazard is constant in each of these stretches of time. One of no width is a point mass of events",
            *lines,
            f"alive, lived = 1, {self.clock.origin!r}",
            "for width, exposure, interval in zip(widths, exposures, intervals):",
            "    risk = exposure*exp(log_hazards[interval])",
            "    lived += alive*width*(1 - exp(-risk))/risk",
            "    alive *= exp(-risk)",
            f"{target} = lived",
        ]

    @property
    def notes(self) -> list[str]:
        kind = "Hazards are proportional" if self.n_outputs == 1 else "Effects may change with time"
        notes = [f"{kind}. For hazard ratios, use get_margeff(which='linear').summary(exp=True)."]
        if origin := self.clock.origin:
            notes.append(f"Probabilities and times are for those alive at {self._text(origin)}, the first entry.")
        if self.omits_events:
            notes.append("Events at the very time of a row's entry are left out: a row is at risk only after it.")
        return notes

    @property
    def facts(self) -> dict[str, float]:
        return {}

    @property
    def output_names(self) -> tuple[Any, ...]:
        return (self.responses[0], f"{self.responses[0]} trend")[: self.n_outputs]

    @property
    def mean_label(self) -> str:
        return f"the mean of {self.responses[0]}, restricted to {self._text(self.clock.end)}{self.condition}"


def normal_scores(count: int) -> Floats:
    """The standard normal's quantiles at the middles of so many equal shares."""
    return ndtri((np.arange(count) + 0.5) / count)


@lru_cache(maxsize=64)
def _complement(trends: tuple[float, ...], outputs: int) -> Floats:
    """An orthonormal basis (K, K - m) of the baselines that the biases do not give, the same on every machine."""
    given = np.column_stack([np.ones(len(trends)), trends])[:, :outputs]
    basis, triangle = np.linalg.qr(np.hstack([given, np.eye(len(trends))[:, outputs:]]))
    return (basis * np.sign(np.diag(triangle)))[:, outputs:]


def _require_order(entry: Floats, time: Floats, name: str) -> None:
    """Refuse a row that ends before it enters."""
    if (is_bad := entry - time > rounding(time, entry.min(), time.max())).any():
        row = np.argmax(is_bad)
        raise ValueError(
            f"entry must lie at or before the row's time, but is {entry[row]:.10g} where {name!r} is {time[row]:.10g}."
        )
