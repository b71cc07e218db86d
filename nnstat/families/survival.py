"""The survival family: how times and events are read, and the curves, means and labels that a fit gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from statsmodels.genmod.families import links

from nnstat._util.arrays import Flags, Floats, Integers, standard_score
from nnstat.families import survival_curves as curves
from nnstat.families import survival_text as text
from nnstat.families.base import Family
from nnstat.families.baseline_hazard import BaselineHazard
from nnstat.families.clock import Clock, RiskTable, rounding
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution
from nnstat.families.distributions.lifetimes import Lifetimes
from nnstat.families.distributions.mixture import Mixture
from nnstat.families.events import Events
from nnstat.families.outcome import Outcome
from nnstat.families.piecewise_exponential import PiecewiseExponential
from nnstat.families.quantity import Quantity
from nnstat.predictor.scaling import Scaling

_LOG_HAZARD_RANGE = (-300, 300)
_TREND_SIZE = 0.3  # how much an effect is likely to change over time, beside its own size
_LEAST_EVENTS_A_STRATUM = 5
_MOST_STRATA = 100
_TIMED = ("survival", "incidence", "mean", "linear")

HazardFunction = Callable[[Clock, float, Floats], tuple[Floats, Floats]]  # a function of `survival_curves`


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(PiecewiseExponential):
    """Right-censored times, whose mean is restricted to the longest time.

    Attributes
    ----------
    censored
        The label of a censored time, unless events are 1 and censored times 0.
    omits_events
        Whether some events came at their row's entry, before it was at risk.
    """

    name = "survival"
    bounds = (0, np.inf)
    ratio_name = "Hazard ratios"

    censored: Any = None
    omits_events: bool = False

    # Reading the response

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Log)
        names = response.names
        values = response.values
        if len(names) != 2 or response.levels:
            raise ValueError(
                f"family='survival' needs a time and an event, as in 'time + event ~ x', not {response.label!r}. "
                "The event is 1 or True where it was seen, and 0 or False where the time is censored."
            )
        if response.entry is None:
            is_time = values[:1] >= -rounding(np.zeros(1), 0, values[0].max(initial=0))
            response.require(self.name, is_time, "times that are not negative, or else entry=")
        events = Events.read(response, self.censored)
        if response.entry is not None and len(response.entry):
            _require_order(response.entry, values[0], names[0])
        fields = {"responses": names[:1], "events": events, "strata": response.strata}
        return self.for_response(response, link, len(events.causes), **fields)

    def observe(self, response: Outcome) -> tuple[Floats, None]:
        time = response.values[0]
        entry = 0 * time if response.entry is None else response.entry
        stratum = 0 * time if self.strata is None or response.exog is None else self.strata.codes(response.exog)
        return np.vstack([time, self.events.codes(response), entry, stratum]), None

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        counts = weights * options["nobs"]
        table = self._checked_table(endog, counts)
        baseline = BaselineHazard.learn(table, endog, counts, (self.n_strata, self.n_causes))
        is_counted = baseline.clock.spells(*endog[:3]).events
        for code, cause in enumerate(self.events.causes, start=1):
            if not (endog[1, is_counted] == code).any():
                raise ValueError(f"family='survival' needs events of each cause, but {cause!r} has none after entry.")
        scales = np.tile([1, _TREND_SIZE][: 1 + baseline.may_have_trends], self.n_causes).astype(float)
        ancillary = np.zeros(len(baseline.trends) - len(scales))
        flat = replace(self, baseline=baseline, ancillary=ancillary, location=0 * scales, output_scale=scales)
        y = flat.encode(endog)
        crude = np.log(np.divide(*flat._totals_by_piece(np.zeros((len(scales), len(weights))), y, weights)))
        levels = baseline.loadings(1)
        return replace(
            flat,
            location=np.kron(crude @ levels / levels.sum(axis=0), np.eye(flat._width)[0]),
            precision=np.ones(len(scales)),
            ancillary=crude @ flat._basis,
            omits_events=bool(((endog[1] > 0) & ~is_counted).any()),
        )

    def _checked_table(self, endog: Floats, counts: Floats) -> RiskTable:
        time, cause, entry, _ = endog
        table = RiskTable(time, cause > 0, entry, counts)
        if not len(table.times):
            raise ValueError(f"family='survival' needs events, but {self.responses[0]!r} has none after entry.")
        events = table.events.sum()
        if self.strata and self.n_strata > min(_MOST_STRATA, events / _LEAST_EVENTS_A_STRATUM):
            raise ValueError(
                f"{self.strata.name!r} has {self.n_strata} strata for {events:.0f} events. Each gets a baseline, so "
                f"there may be at most {_MOST_STRATA}, with {_LEAST_EVENTS_A_STRATUM} events each on average. For "
                f"matched sets or many centres, write random({self.strata.name}) in the formula."
            )
        return table

    def with_scaling(self, scaling: Scaling, exog: Floats) -> Self:
        return replace(self, strata=self.strata.with_scaling(scaling, exog)) if self.strata else self

    def for_linear_model(self) -> Self:
        ones = np.ones(self.n_causes)
        family = replace(self, location=self.location[:: self._width], output_scale=ones, precision=ones)
        return family.with_ancillary(self._basis @ self.ancillary @ family._basis)

    def summary_score(self, endog: Floats, weights: Floats) -> Floats:
        return standard_score(self.residuals(np.zeros((self.n_outputs, len(weights))), endog)[0], weights)

    def row_kinds(self, endog: Floats) -> Integers:
        spells = self.clock.spells(*endog[:3])
        cause, stratum = endog[[1, 3]].astype(np.intp)
        return (1 + self.baseline.pieces[stratum, cause - 1, self.clock.interval_of(spells.cells)]) * spells.events

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        if self.n_causes == 1:
            return {"events": endog[1] > 0}
        return {f"events of {cause!r}": endog[1] == code for code, cause in enumerate(self.events.causes, start=1)}

    # What is read off the outputs

    def _hazards(self, outputs: Floats, indicators: Floats) -> Floats:
        """The hazards (C, K, n) of rows whose strata have these indicators (S, n)."""
        outputs = self._by_cause(outputs)
        logs = np.tensordot(self._log_baseline + self.location[0], indicators, (0, 0)) + outputs[:, :1]
        if self._width == 2:
            logs += np.tensordot(self._loadings[:, :, 1], indicators, (0, 0)) * outputs[:, 1:]
        return np.exp(np.clip(logs, *_LOG_HAZARD_RANGE, out=logs), out=logs)

    def _curve(
        self, curve: HazardFunction, time: float, indicators: Floats | None, outputs: Floats
    ) -> tuple[Floats, ...]:
        """A curve's values (k, n) in rows of these strata, with their slopes by the outputs and by `ancillary`."""
        if self.strata and indicators is None:
            self.refuse("this for a model with strata")
        indicators = np.ones((1, 1)) if indicators is None else indicators
        values, slopes = curve(self.clock, time, self._hazards(outputs, indicators))
        by_piece = self.baseline.sum_by_piece(slopes, indicators)
        by_outputs = (self.bias_loadings * self.output_scale).T @ by_piece
        return values, by_outputs.swapaxes(0, 1), (self._basis.T @ by_piece).swapaxes(0, 1)

    def _curve_quantity(self, blank: Quantity, curve: HazardFunction, time: float, x: Floats | None = None) -> Quantity:
        on_rows = partial(self._curve_quantity, blank, curve, time) if self.strata else None
        indicators = self.strata.indicators(x) if self.strata and x is not None else None  # now, since x may be reused
        linked: Any = partial(self._curve, curve, time, indicators)
        return blank._replace(linked=linked, on_rows=on_rows)

    def mean(self, outputs: Floats) -> Floats:
        return self.mean_link.inverse(self.linked_mean(outputs)[0])

    @property
    def mean_link(self) -> links.Link:
        return curves.LogSince(self.clock.origin)

    def rising(self, y: Floats, weights: Floats) -> Floats:
        """A monotone curve raises every cause's level, which is its hazard on average over time."""
        return self._is_level

    def mean_slope(self, outputs: Floats) -> Floats:
        value, slopes = self.linked_mean(outputs)
        return np.exp(value) * slopes

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        value, slopes, _ = self._curve(curves.log_restricted_mean, self.clock.end, None, outputs)
        return value, slopes

    @property
    def span(self) -> tuple[float, float]:
        """The first entry and the longest time."""
        return self.clock.origin, self.clock.end

    def quantities(self) -> dict[str, Quantity]:
        linear = self.predictor_quantity(slice(None, None, self._width), "the log hazard", self.ratio_name)
        return {"mean": self._quantity_at("mean", self.clock.end), "linear": linear._replace(names=self.cause_names)}

    def quantity(self, which: Any) -> Quantity | None:
        if which in ("mean", "linear"):
            return super().quantity(which)
        kind, time = which if isinstance(which, tuple) and len(which) == 2 else (None, None)
        if kind not in _TIMED or not isinstance(time, Real):
            timed = ", ".join(f"({each!r}, time)" for each in _TIMED)
            raise ValueError(f"which must be one of 'mean', 'linear', {timed}, not {which!r}.")
        origin, end = self.span
        limits = self.clock.limits
        earliest = np.nextafter(limits[1, 0], np.inf) if kind == "mean" else min(limits[0, 0], 0)
        if not earliest <= (time := float(time)) <= limits[1, -1]:
            start = "after" if kind == "mean" else "from"
            raise ValueError(f"which={which!r} needs a time {start} {origin:.10g} to the longest observed, {end:.10g}.")
        return self._quantity_at(kind, time)

    def _quantity_at(self, kind: str, time: float) -> Quantity:
        when = text.time_text(self.clock, time)
        unset: Any = None
        if kind == "mean":
            label = f"the mean of {self.responses[0]}, restricted to {when}{self.condition}"
            blank = Quantity(label, self.mean_link, unset, bounds=(self.clock.origin, time))
            return self._curve_quantity(blank, curves.log_restricted_mean, time)
        if kind == "survival":
            outcome = "surviving past" if self.n_causes == 1 else "no event by"
            blank = Quantity(
                f"the probability of {outcome} {when}{self.condition}", curves.LogLog(), unset, bounds=(0, 1)
            )
            return self._curve_quantity(blank, curves.loglog_survival, time)
        if kind == "incidence":
            label = f"the cumulative incidence by {when}{self.condition}"
            blank = Quantity(label, links.Logit(), unset, bounds=(0, 1), names=self.cause_names)
            return self._curve_quantity(blank, curves.logit_incidence, time)
        blank = Quantity(f"the log hazard at {when}", links.Identity(), unset, self.ratio_name, names=self.cause_names)
        return self._curve_quantity(blank, curves.log_hazards_at, time)

    def observed(self, endog: Floats) -> Floats:
        self.refuse("an observed value to set beside the mean, since times are censored")

    def residuals(self, outputs: Floats, endog: Floats) -> Floats:
        """Martingale residuals: any event, less the events of all causes that were expected in the row's time."""
        return self.clock.spells(*endog[:3]).events - self.residual_variance(outputs, endog)

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        return self._sums(outputs, self.encode(endog), np.ones((1, 1))).sum(axis=0)

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        indicators = np.ones((1, 1))
        if self.strata:
            indicators = np.eye(self.n_strata)[:, self.strata.codes(cast(Floats, moments.exog))]
        hazards = self._hazards(moments.outputs, indicators)
        log_mean, slopes = curves.log_restricted_mean(self.clock, self.clock.end, hazards)
        by_level = np.exp(log_mean) * slopes.sum(axis=(1, 2))
        return Lifetimes(self.clock, hazards, frailty=(moments.error / np.minimum(by_level, -1e-300)) ** 2)

    def log_score(self, distribution: RowDistribution, endog: Floats) -> Floats:
        events, _, start, stop = self.clock.spells(*endog[:3, None])
        causes = endog[1].astype(np.intp) - 1
        of_event = _log_average(distribution, lambda each: each.log_cause_density(causes, endog[:1]))
        return np.where(events, of_event, _log_alive(distribution, stop)) - _log_alive(distribution, start)

    def probability_range(self, distribution: RowDistribution, endog: Floats) -> tuple[Floats, Floats]:
        log_alive = partial(_log_alive, distribution)
        clock = self.clock
        events, cells, start, stop = clock.spells(*endog[:3, None])
        widths = np.append(np.where(clock.widths > 0, 2 * clock.leads, clock.sizes), 0)  # of a tied event's reading
        earliest = np.maximum(stop - events * widths[cells], start)
        return events * np.exp(log_alive(stop) - log_alive(start)), np.exp(log_alive(earliest) - log_alive(start))

    # Labels

    @property
    def condition(self) -> str:
        """What follows the name of a probability or a mean, if nobody was at risk from time 0."""
        return f", if alive at {text.time_text(self.clock, self.clock.origin)}" if self.clock.origin else ""

    @property
    def cause_names(self) -> tuple[Any, ...]:
        """The labels of competing risks, or else the response's name."""
        return self.events.causes if self.n_causes > 1 else self.responses

    @property
    def output_names(self) -> tuple[Any, ...]:
        return tuple(name for cause in self.cause_names for name in (cause, f"{cause} trend")[: self._width])

    @property
    def ancillary_names(self) -> tuple[str, ...]:
        return text.piece_names(self.baseline, self.events, self.strata)

    def reported_ancillary(self, ancillary: Floats) -> Floats:
        return self._basis @ ancillary

    def reported_slopes(self) -> Floats:
        return self._basis.T

    def unconstrained_ancillary(self, reported: Floats) -> Floats:
        return reported @ self._basis

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> list[str]:
        return text.mean_lines(self.baseline, self.strata, self.output_names, target, ancillary)

    @property
    def notes(self) -> list[str]:
        varying = "Effects may change with time, so each hazard ratio is averaged over the events' times."
        kind = "Hazards are proportional." if self._width == 1 else varying
        notes = [f"{kind} For effects on the mean time, use get_margeff()."]
        if self.n_causes > 1:
            notes.append(
                "Each cause has its own hazard, and the mean is of the time to the first event. For a cause's "
                "probability by time t, use which=('incidence', t)."
            )
        if self.strata:
            notes.append(
                f"Each of the {self.n_strata} levels of {self.strata.name} has its own baseline hazard. After a "
                "stratum's last event its curve stays level, as Kaplan and Meier's does."
            )
        if origin := self.clock.origin:
            first = text.time_text(self.clock, origin)
            notes.append(f"Probabilities and times are for those alive at {first}, the first entry.")
        if self.omits_events:
            notes.append("Events at the very time of a row's entry are left out: a row is at risk only after it.")
        return notes

    @property
    def facts(self) -> dict[str, float]:
        return {}

    @property
    def mean_label(self) -> str:
        return self._quantity_at("mean", self.clock.end).label


def _log_average(distribution: RowDistribution, log_value: Callable[[Lifetimes], Floats]) -> Floats:
    """A log probability, which for new levels of a random term is averaged over their effects."""
    if isinstance(distribution, Mixture):
        return distribution.log_average([log_value(cast(Lifetimes, part)) for part in distribution.parts])
    return log_value(cast(Lifetimes, distribution))


def _log_alive(distribution: RowDistribution, readings: Floats) -> Floats:
    return _log_average(distribution, lambda each: each.log_alive(readings))


def _require_order(entry: Floats, time: Floats, name: str) -> None:
    """Refuse a row that ends before it enters."""
    if (is_bad := entry - time > rounding(time, entry.min(), time.max())).any():
        row = np.argmax(is_bad)
        raise ValueError(
            f"entry must lie at or before the row's time, but is {entry[row]:.10g} where {name!r} is {time[row]:.10g}."
        )
