"""Right-censored times, with late entry. The hazard is constant between knots that share out the events equally.

In interval k the log hazard is ``baseline[k] + first output + trend[k] * second output``. The trend is the normal
score of the interval's place among the events, so that, as in Cox's model, the scale of time hardly matters. A linear
model has no second output, and so has proportional hazards. The likelihood is that of Poisson counts in each interval
(Holford, 1980), summed within a row.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from statsmodels.genmod.families import links

from nnstat.arrays import Flags, Floats, Integers, standard_score, weighted_quantiles
from nnstat.families.base import Family
from nnstat.families.information import Diagonal, Information, Pair
from nnstat.families.laws import Law, Scatter
from nnstat.families.lifetimes import Lifetimes, exposures
from nnstat.families.outcome import Outcome
from nnstat.families.quantity import Quantity

_MOST_INTERVALS = 20
_LEAST_EXPOSURE = 1e-8  # in expected events, so that an event at the moment of entry has some information
_TREND_SIZE = 0.3  # how much an effect is likely to change over time, beside its own size


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Family):
    """The extras are the part of the baseline that the outputs' biases do not give.

    Attributes
    ----------
    edges : (K + 1,)
        Zero, the knots, and the longest time. The last interval's hazard goes on beyond it.
    leads : (K,)
        How much earlier, on average, the events took place that are tied at an interval's end.
    """

    name = "survival"
    is_canonical = absorbs_bias = is_censored = True
    bounds = (0, np.inf)
    default_loss = "log_score"
    ratio_name = "Hazard ratios"

    edges: Floats = field(default_factory=lambda: np.arange(2.0))
    leads: Floats = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def read(cls, response: Outcome, link: links.Link | None) -> Family:
        link, names, values = cls.checked_link(link, links.Log), response.names, response.values
        if len(names) != 2 or response.levels:
            raise ValueError(
                f"family='survival' needs a time and an event, as in 'time + event ~ x', not {response.label!r}. "
                "The event is 1 or True where it was seen, and 0 or False where the time is censored."
            )
        anything = np.ones(values.shape[1], bool)
        response.require(cls.name, np.array([values[0] >= 0, anything]), "times that are not negative")
        needs = "a time, and then an event that is 1 where it was seen and 0 where the time is censored"
        response.require(cls.name, np.array([anything, (values[1] == 0) | (values[1] == 1)]), needs)
        if response.entry is not None and (is_bad := (response.entry < 0) | (response.entry > values[0])).any():
            row = np.argmax(is_bad)
            raise ValueError(
                f"entry must lie from 0 to the row's time, but is {response.entry[row]:g} where {names[0]!r} is "
                f"{values[0, row]:g}."
            )
        return cls(responses=names[:1], link=link, **cls.unscaled(1))

    def observe(self, response: Outcome) -> tuple[Floats, None]:
        return np.vstack([response.values, 0 * response.values[0] if response.entry is None else response.entry]), None

    def standardised(self, endog: Floats, exog: Floats, shares: Floats, offset: Floats | None, **options: Any) -> Self:
        time, event, entry = endog
        events = event * shares * options["nobs"]
        if not events @ (time > entry):
            raise ValueError(f"family='survival' needs events, but {self.responses[0]!r} has none after entry.")
        count = int(np.clip(np.sqrt(events.sum()), 1, _MOST_INTERVALS))
        seen = (events > 0) & (time > entry)
        knots = np.unique(weighted_quantiles(time[seen], events[seen], np.arange(1, count) / count))
        edges = np.concatenate([[0], knots[knots < time[seen].max()], [time.max()]])
        # Tied events are taken to lie evenly since the time before, much as in Efron's approximation.
        tied = np.array([max(events @ (time == end), 1) for end in edges[1:]])
        gaps = edges[1:] - [np.max(time, where=time < end, initial=0) for end in edges[1:]]
        family = replace(self, edges=edges, leads=gaps * (tied - 1) / (2 * tied))
        outputs = min(len(edges) - 1, 2)
        family = replace(family, location=np.zeros(outputs), spread=np.array([1, _TREND_SIZE])[:outputs])
        y = family.encode(endog)
        crude = np.log(np.bincount(family._intervals(y), event * shares) / (y[2:] @ shares))
        location = crude.mean() * np.eye(outputs)[0]
        return replace(family, location=location, precision=np.ones(outputs), extras=crude @ family._basis)

    def for_linear_model(self) -> Self:
        extras = self._baseline @ _complement(len(self.leads), 1)
        return replace(self, extras=extras, location=self.location[:1], spread=np.ones(1), precision=np.ones(1))

    def summary_score(self, endog: Floats, shares: Floats) -> Floats:
        y = self.encode(endog)
        return standard_score(y[0] - np.exp(self._baseline) @ y[2:], shares)

    def strata(self, endog: Floats) -> Integers:
        return ((1 + self._interval_of(endog[0])) * endog[1]).astype(int)

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        return {"events": endog[1] > 0}

    def encode(self, endog: Floats) -> Floats:
        """The event, its interval, and the events that each interval's exposure brings at the typical hazard."""
        (time, event, entry), intervals = endog, self._interval_of(endog[0])
        end = np.maximum(time - event * (time == self.edges[intervals + 1]) * self.leads[intervals], entry)
        expected = (exposures(self.edges, end[None]) - exposures(self.edges, entry[None])) * np.exp(self.location[0])
        expected[intervals, np.arange(len(time))] += _LEAST_EXPOSURE
        return np.vstack([event, intervals, expected])

    def encode_offset(self, offset: Floats | None) -> Floats | None:
        return None if offset is None else np.eye(self.n_outputs, 1) * offset

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        ratio = max(y[0] @ weights, 1e-9) / (np.exp(self._baseline) @ (y[2:] @ weights))
        return np.log(ratio) * np.eye(self.n_outputs)[0]

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        return float(y[0] @ weights)

    # The baseline

    @cached_property
    def bias_shares(self) -> Floats:  # type: ignore[override]
        return _trends(len(self.leads))[:, : self.n_outputs]

    @cached_property
    def _loadings(self) -> Floats:
        """What takes the outputs to the log hazards (K, m)."""
        return self.bias_shares * self.spread

    @cached_property
    def _basis(self) -> Floats:
        return _complement(len(self.leads), self.n_outputs)

    @cached_property
    def _baseline(self) -> Floats:
        return self._basis @ self.extras

    def _interval_of(self, time: Any) -> Integers:
        return np.searchsorted(self.edges[1:-1], time)

    @staticmethod
    def _intervals(y: Floats) -> Integers:
        return y[1].astype(np.intp)

    # The likelihood

    def _sums(self, outputs: Floats, y: Floats, factors: Floats) -> Floats:
        """Sums (..., r, n) over the intervals of the expected events, times factors (r, K)."""
        factors, expected = (factors * np.exp(self._baseline)).astype(outputs.dtype), y[2:]
        if self.n_outputs == 2:
            trends = self._loadings[:, 1:].astype(outputs.dtype) * outputs[..., 1:, :]
            expected = np.multiply(np.exp(trends, out=trends), expected, out=trends)
        return np.exp(outputs[..., :1, :]) * (factors @ expected)

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        own = self._intervals(y)
        log_hazard = np.sum(self._loadings.T.astype(outputs.dtype)[:, own] * outputs, axis=-2, keepdims=True)
        log_hazard += (self._baseline + self.location[0]).astype(outputs.dtype)[own]
        return y[0] * log_hazard - self._sums(outputs, y, np.ones((1, 1)))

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

    def extra_scores(self, outputs: Floats, y: Floats) -> Floats:
        return y[0] * self._basis.T[:, self._intervals(y)] - self._sums(outputs, y, self._basis.T)

    def extra_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        basis, count = self._basis.T, len(self.leads)
        expected = self._sums(outputs, y, np.eye(count))
        totals, events = expected @ weights, np.bincount(self._intervals(y), y[0] * weights, count)
        cross = (basis[:, None] * self._loadings.T).reshape(-1, count) @ expected
        return basis @ (events - totals), basis * totals @ basis.T, cross.reshape(len(basis), *outputs.shape)

    # What is read off the outputs

    def _log_hazards(self, outputs: Floats) -> Floats:
        return (self._baseline + self.location[0])[:, None] + self._loadings @ outputs

    def _through_hazards(self, value: Floats, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """A value with its derivatives by the outputs and the extras, given those (K, n) by the log hazards."""
        return value, self._loadings.T @ slopes, self._basis.T @ slopes

    def _log_mean(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the time that is lived within the longest one."""
        widths, logs = np.diff(self.edges), self._log_hazards(outputs)
        hazards = np.exp(np.clip(logs, -300, 300, out=logs), out=logs)
        # Back from the last interval, a row at a time, which stays in cache: the time still to be lived at its start.
        onward, slopes, staying = np.zeros(outputs.shape[-1]), np.empty_like(hazards), hazards
        for k in reversed(range(len(widths))):
            risk = hazards[k] * widths[k]
            dying = -np.expm1(-risk)
            lived, staying[k] = dying / hazards[k], 1 - dying
            slopes[k] = staying[k] * (widths[k] - risk * onward) - lived
            onward = lived + staying[k] * onward
        alive = 1 / onward
        for k in range(len(widths)):
            slopes[k] *= alive
            alive *= staying[k]
        return self._through_hazards(np.log(onward), slopes)

    def _log_hazard_at(self, time: float, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        own, logs = self._interval_of(time), self._log_hazards(outputs)
        return self._through_hazards(logs[own], np.broadcast_to(np.eye(len(logs))[:, own, None], logs.shape))

    def _loglog_survival(self, time: float, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        risks = np.exp(self._log_hazards(outputs)) * exposures(self.edges, np.full((1, 1), time)) + 1e-300
        return self._through_hazards(-np.log(risks.sum(axis=0)), -risks / risks.sum(axis=0))

    def mean(self, outputs: Floats) -> Floats:
        return np.exp(self._log_mean(outputs)[0])[None]

    def rising(self, y: Floats, weights: Floats) -> Floats:
        """It is the hazard that rises, on average over time."""
        return np.eye(self.n_outputs)[0]

    def mean_slope(self, outputs: Floats) -> Floats:
        value, slopes = self.linked_mean(outputs)
        return np.exp(value) * slopes

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        value, slopes, _ = self._log_mean(outputs)
        return value[None], slopes[:, None]

    def quantities(self) -> dict[str, Quantity]:
        return {
            "mean": Quantity(self.mean_label, links.Log(), self._log_mean, bounds=(0, self.edges[-1])),
            "linear": self.predictor_quantity(0, "the log hazard", "Hazard ratios"),
        }

    def quantity(self, which: Any) -> Quantity | None:
        if which in ("mean", "linear"):
            return super().quantity(which)
        kind, time = which if isinstance(which, tuple) and len(which) == 2 else (None, None)
        if kind not in ("survival", "linear") or not isinstance(time, Real):
            raise ValueError(f"which must be 'mean', 'linear', ('survival', time) or ('linear', time), not {which!r}.")
        if not 0 <= (time := float(time)) <= self.edges[-1]:
            raise ValueError(f"which={which!r} needs a time from 0 to the longest observed, {self.edges[-1]:g}.")
        if kind == "linear":
            label = f"the log hazard at {time:g}"
            return Quantity(label, links.Identity(), partial(self._log_hazard_at, time), "Hazard ratios")
        return Quantity(f"the chance of surviving past {time:g}", links.LogLog(), partial(self._loglog_survival, time))

    def observed(self, endog: Floats) -> Floats:
        self.refuse("an observed value to set beside the mean, since times are censored")

    def residuals(self, outputs: Floats, endog: Floats) -> Floats:
        """Martingale residuals: the event, less the events that were expected in the row's time."""
        return endog[1] - self.residual_variance(outputs, endog)

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        return self._sums(outputs, self.encode(endog), np.ones((1, 1)))

    def law(self, scatter: Scatter) -> Law:
        by_level = scatter.mean * self._log_mean(scatter.outputs)[1][0]
        frailty = (scatter.error / np.minimum(by_level, -1e-300)) ** 2
        return Lifetimes(self.edges, np.exp(self._log_hazards(scatter.outputs)), frailty)

    def log_score(self, law: Law, endog: Floats) -> Floats:
        time, event, entry = endog[:, None]
        return np.where(event > 0, law.logpdf(time), np.log(law.sf(time))) - np.log(law.sf(entry))

    def chance_range(self, law: Law, endog: Floats) -> tuple[Floats, Floats]:
        time, event, entry = endog[:, None]
        intervals = self._interval_of(time)
        earliest = np.maximum(time - 2 * event * (time == self.edges[intervals + 1]) * self.leads[intervals], entry)
        return event * law.sf(time) / law.sf(entry), law.sf(earliest) / law.sf(entry)

    # Labels

    @property
    def extra_names(self) -> tuple[str, ...]:
        names = [f"log hazard {start:.6g} to {end:.6g}" for start, end in pairwise(self.edges)]
        return tuple(names if len(set(names)) == len(names) else (f"log hazard {k + 1}" for k in range(len(names))))

    def reported_extras(self, extras: Floats) -> Floats:
        return self._basis @ extras

    def unconstrained_extras(self, reported: Floats) -> Floats:
        return reported @ self._basis

    def mean_lines(self, keys: list[str], target: str, extras: list[str]) -> list[str]:
        level, *trend = (f"eta[{name!r}]" for name in self.output_names)
        lines = [
            f"widths = {np.diff(self.edges).tolist()}",
            f"log_hazards = [base + {level} for base in [{', '.join(extras)}]]",
        ]
        if trend:
            lines.append(f"trends = {self.bias_shares[:, 1].tolist()}")
            lines.append(f"log_hazards = [each + trend*{trend[0]} for each, trend in zip(log_hazards, trends)]")
        return [
            "# The hazard is constant in each of these intervals, from time 0",
            *lines,
            "alive, lived = 1, 0",
            "for width, hazard in zip(widths, map(exp, log_hazards)):",
            "    lived += alive*(1 - exp(-hazard*width))/hazard",
            "    alive *= exp(-hazard*width)",
            f"{target} = lived",
        ]

    @property
    def notes(self) -> list[str]:
        kind = "Hazards are proportional" if self.n_outputs == 1 else "Effects may change with time"
        return [f"{kind}. For hazard ratios, use get_margeff(which='linear').summary(exp=True)."]

    @property
    def facts(self) -> dict[str, float]:
        return {}

    @property
    def output_names(self) -> tuple[Any, ...]:
        return (self.responses[0], f"{self.responses[0]} trend")[: self.n_outputs]

    @property
    def mean_label(self) -> str:
        return f"the mean of {self.responses[0]}, restricted to {self.edges[-1]:g}"


@cache
def _complement(count: int, outputs: int) -> Floats:
    """An orthonormal basis (K, K - m) of the baselines that the biases do not give, the same on every machine."""
    basis, triangle = np.linalg.qr(np.hstack([_trends(count)[:, :outputs], np.eye(count)[:, outputs:]]))
    return (basis * np.sign(np.diag(triangle)))[:, outputs:]


def _trends(count: int) -> Floats:
    return np.column_stack([np.ones(count), ndtri((np.arange(count) + 0.5) / count)])
