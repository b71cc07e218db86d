"""Right-censored times, with late entry, ties, strata and competing risks. Hazards are piecewise exponential.

Time is read on a clock (see `clock`) of K intervals. For each unit that the clock gains in interval k, a row of stratum
s has, from each cause c,

    log hazard[c, k] = baseline[s, c, k] + level[c] + trend score[s, c, k] * trend[c].

The levels and trends are the outputs. A trend score is the normal score of a time's place among the events, so that, as
in Cox's model, the scale of time hardly matters. A linear model has no trends, and so has proportional hazards. A row
that ends in interval j has

    log-likelihood = sum over c of (event[c] * (log hazard[c, j] + log pace) - sum over k of hazard[c, k] exposure[k]),

which is that of Poisson counts in each interval (Holford, 1980; Prentice and others, 1978). The exposure is what the
clock gains while the row is at risk, less what an event misses for being tied (Efron, 1977). The pace, the clock's at
the event, is a constant. The clock starts at the first entry, so all that is read off is conditional on being alive
then, as Kaplan and Meier's curve is.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from statsmodels.genmod.families import links

from nnstat._util.arrays import Flags, Floats, Integers, standard_score
from nnstat.families import survival_curves as curves
from nnstat.families import survival_text as text
from nnstat.families.base import Canonical, Family
from nnstat.families.baseline_hazard import BaselineHazard
from nnstat.families.clock import Clock, RiskTable, rounding
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution
from nnstat.families.distributions.lifetimes import Lifetimes
from nnstat.families.distributions.mixture import Mixture
from nnstat.families.events import Events
from nnstat.families.information import Diagonal, Information, Pair, Pairs
from nnstat.families.outcome import Outcome
from nnstat.families.quantity import Quantity
from nnstat.families.strata import InputScaling, Strata

_LEAST_EXPOSURE = 1e-8  # in expected events, so that every row has some information
_LOG_HAZARD_RANGE = (-300, 300)
_TREND_SIZE = 0.3  # how much an effect is likely to change over time, beside its own size
_LEAST_EVENTS_A_STRATUM = 5
_MOST_STRATA = 100
_TIMED = ("survival", "incidence", "mean", "linear")

Curve = Callable[[Clock, float, Floats], tuple[Floats, Floats]]  # a function of `survival_curves`


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Family):
    """Each cause has a level and any trend as outputs. The ancillary parameters are the rest of the baseline.

    Rows are observed as (time, cause, entry, stratum). Causes are numbered from 1, and 0 is a censored time.

    Attributes
    ----------
    censored
        The label of a censored time, unless events are 1 and censored times 0.
    events, strata, baseline
    omits_events
        Whether some events came at their row's entry, before it was at risk.
    """

    name = "survival"
    is_canonical = absorbs_bias = is_censored = True
    bounds = (0, np.inf)
    ratio_name = "Hazard ratios"

    censored: Any = None
    events: Events = field(default_factory=Events)
    strata: Strata | None = None
    baseline: BaselineHazard = field(
        default_factory=lambda: BaselineHazard.single(Clock.plain(np.arange(2.0), np.zeros(1)), np.zeros(1))
    )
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

    def with_scaling(self, scaling: InputScaling, exog: Floats) -> Self:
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

    def encode(self, endog: Floats) -> Floats:
        """The cause, ``stratum * K + interval``, the log pace, and each exposure's events at the typical hazard."""
        clock = self.clock
        events, cells, start, stop = clock.spells(*endog[:3])
        intervals = clock.interval_of(cells)
        earliest = np.maximum(start, clock.readings[cells])
        stop = np.where(events, np.maximum(stop - np.append(clock.leads, 0)[cells], earliest), stop)
        expected = clock.exposures(stop)
        if start.any():
            expected -= clock.exposures(start)
        expected *= np.exp(self.location[0])
        expected[intervals, np.arange(len(stop))] += _LEAST_EXPOSURE
        slots = endog[3] * len(expected) + intervals
        return np.vstack([events * endog[1], slots, np.log(clock.paces)[cells], expected])

    def canonical(self, y: Floats, weights: Floats, has_bias: bool) -> Canonical:
        """The typical hazards are sums, whose last digits depend on the order of the rows."""
        location = self.location.astype("float32").astype(float)
        change = location - self.location
        shift = (change - change[0]) * self._is_level
        return Canonical(replace(self, location=location), y, shift, np.eye(self.n_outputs))

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return y.astype("float32")

    def encode_offset(self, offset: Floats | None) -> Floats | None:
        return None if offset is None else self._is_level[:, None] * offset

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        expected = self._sums(np.zeros((self.n_outputs, len(weights))), y, np.ones((1, 1)))[:, 0] @ weights
        return (
            np.repeat(np.log(np.maximum(self._are_events(y) @ weights, 1e-9) / expected), self._width) * self._is_level
        )

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        return float((y[0] > 0) @ weights)

    # The layout

    @property
    def clock(self) -> Clock:
        """The intervals, and the shape of the baseline within them."""
        return self.baseline.clock

    @property
    def n_causes(self) -> int:
        """C, which is 1 without competing risks."""
        return len(self.events.causes)

    @property
    def n_strata(self) -> int:
        """S, which is 1 without strata."""
        return len(self.strata.labels) if self.strata else 1

    @property
    def _width(self) -> int:
        """The outputs of one cause: its level, and any trend."""
        return self.n_outputs // self.n_causes

    @property
    def _is_level(self) -> Floats:
        return 1.0 * (np.arange(self.n_outputs) % self._width == 0)

    def _by_cause(self, outputs: Floats) -> Floats:
        return outputs.reshape(*outputs.shape[:-2], self.n_causes, self._width, outputs.shape[-1])

    @cached_property
    def bias_loadings(self) -> Floats:  # type: ignore[override]
        return self.baseline.loadings(self._width)

    @cached_property
    def _loadings(self) -> Floats:
        """What takes a cause's outputs to its log hazards (S, C, width, K)."""
        trends = self.baseline.trends[self.baseline.pieces]
        return np.stack([np.ones_like(trends), trends][: self._width], axis=2) * self.output_scale[: self._width, None]

    @property
    def _basis(self) -> Floats:
        """What takes the ancillary parameters to the pieces' log hazards (P, e)."""
        return self.baseline.complements[self._width]

    @cached_property
    def _log_baseline(self) -> Floats:
        """The log hazards (S, C, K) at outputs of zero, less that of the typical hazard, ``location[0]``."""
        levels = self.location[:: self._width, None] - self.location[0]
        return (self._basis @ self.ancillary)[self.baseline.pieces] + self.baseline.log_factors + levels

    # The likelihood

    def _are_events(self, y: Floats) -> Flags:
        """Whether each row had an event of each cause (C, n)."""
        return y[0] == np.arange(1, self.n_causes + 1)[:, None]

    @staticmethod
    def _at_own_time(table: Floats, y: Floats, dtype: Any = float) -> Floats:
        """A table's (S, ..., K) entries (..., n) for each row's stratum and last interval."""
        by_slot = np.moveaxis(table, 0, -2).reshape(*table.shape[1:-1], len(table) * table.shape[-1])
        return by_slot.astype(dtype).take(y[1].astype(np.intp), axis=-1)

    def _sums(self, outputs: Floats, y: Floats, factors: Floats) -> Floats:
        """Sums (..., C, r, n) over intervals of the expected events, times factors that broadcast to (S, C, r, K)."""
        factors = (factors * np.exp(self._log_baseline[:, :, None])).astype(outputs.dtype)
        outputs = self._by_cause(outputs)

        def in_stratum(stratum: int, rows: Integers | slice) -> Floats:
            expected = y[3:, rows]
            if self._width == 2:
                trends = self._loadings[stratum, :, 1, :, None].astype(outputs.dtype) * outputs[..., 1:, rows]
                expected = np.multiply(np.exp(trends, out=trends), expected, out=trends)
            return np.exp(outputs[..., :1, rows]) * (factors[stratum] @ expected)

        if self.strata is None:
            return in_stratum(0, slice(None))
        sums = np.empty((*outputs.shape[:-2], factors.shape[-2], y.shape[-1]), outputs.dtype)
        strata = y[1] // factors.shape[-1]
        for stratum in range(self.n_strata):
            rows = np.flatnonzero(strata == stratum)
            sums[..., rows] = in_stratum(stratum, rows)
        return sums

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        log_hazards = np.sum(self._at_own_time(self._loadings, y, outputs.dtype) * self._by_cause(outputs), axis=-2)
        log_hazards += self._at_own_time(self._log_baseline + self.location[0], y, outputs.dtype)
        by_cause = self._are_events(y) * (log_hazards + y[2]) - self._sums(outputs, y, np.ones((1, 1)))[..., 0, :]
        return by_cause.sum(axis=-2, keepdims=True)

    def _residual_sums(self, outputs: Floats, y: Floats, factors: Floats) -> Floats:
        """`_sums` of the observed less the expected events."""
        observed = self._are_events(y)[:, None] * self._at_own_time(factors, y, outputs.dtype)
        return observed - self._sums(outputs, y, factors)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return self._residual_sums(outputs, y, self._loadings).reshape(outputs.shape)

    def information(self, outputs: Floats, y: Floats) -> Information:
        if self._width == 1:
            return Diagonal(np.sqrt(self._sums(outputs, y, np.ones((1, 1)))[..., 0, :]))
        moments = self._sums(outputs, y, self._loadings[:, :, 1:] ** np.arange(3)[:, None])
        return Pairs(Pair.of(*np.split(moments, 3, axis=-2)))

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        information = self.information(outputs, y)
        if isinstance(information, Pairs):
            return information.whitened(self.score(outputs, y))
        return self.score(outputs, y) / np.maximum(cast(Diagonal, information).roots, 1e-30)

    @property
    def _ancillary_loadings(self) -> Floats:
        """What takes the ancillary parameters to the log hazards (S, C, e, K)."""
        return self._basis[self.baseline.pieces].swapaxes(2, 3)

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        return self._residual_sums(outputs, y, self._ancillary_loadings).sum(axis=0)

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        basis = self._basis.T
        events, expected = self._totals_by_piece(outputs, y, weights)
        products = self._ancillary_loadings[:, :, :, None] * self._loadings[:, :, None]
        cross = self._sums(outputs, y, products.reshape(*products.shape[:2], -1, products.shape[-1]))
        cross = cross.reshape(self.n_causes, len(basis), self._width, y.shape[-1]).swapaxes(0, 1)
        return basis @ (events - expected), basis * expected @ basis.T, cross.reshape(len(basis), *outputs.shape)

    def proportional_counts(self, outputs: Floats, y: Floats) -> tuple[Integers, Floats, Floats]:
        """Each row's piece, events and expected events, all (C, K, n), at these outputs' levels with no trend."""
        count = len(y) - 3
        strata, intervals = np.divmod(y[1].astype(np.intp), count)
        events = self._are_events(y)[:, None] & (intervals == np.arange(count)[:, None])
        expected = self._sums(self._is_level[:, None] * outputs, y, np.eye(count))
        return np.moveaxis(self.baseline.pieces, 0, -1)[..., strata], events, expected

    def _totals_by_piece(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted sums (P,) of the events and of the expected events."""
        pieces = self.baseline.pieces
        own = self._at_own_time(pieces, y, np.intp)
        events = np.bincount(own.ravel(), np.ravel(self._are_events(y) * weights), len(self.baseline.trends))
        by_stratum = weights * (y[1] // pieces.shape[-1] == np.arange(len(pieces))[:, None])
        expected = self._sums(outputs, y, np.eye(pieces.shape[-1])) @ by_stratum.T
        return events, np.bincount(pieces.ravel(), np.moveaxis(expected, -1, 0).ravel())

    # What is read off the outputs

    def _hazards(self, outputs: Floats, indicators: Floats) -> Floats:
        """The hazards (C, K, n) of rows whose strata have these indicators (S, n)."""
        outputs = self._by_cause(outputs)
        logs = np.tensordot(self._log_baseline + self.location[0], indicators, (0, 0)) + outputs[:, :1]
        if self._width == 2:
            logs += np.tensordot(self._loadings[:, :, 1], indicators, (0, 0)) * outputs[:, 1:]
        return np.exp(np.clip(logs, *_LOG_HAZARD_RANGE, out=logs), out=logs)

    def _curve(self, curve: Curve, time: float, indicators: Floats | None, outputs: Floats) -> tuple[Floats, ...]:
        """A curve's values (k, n) in rows of these strata, with their slopes by the outputs and by `ancillary`."""
        if self.strata and indicators is None:
            self.refuse("this for a model with strata")
        indicators = np.ones((1, 1)) if indicators is None else indicators
        values, slopes = curve(self.clock, time, self._hazards(outputs, indicators))
        by_piece = self.baseline.sum_by_piece(slopes, indicators)
        by_outputs = (self.bias_loadings * self.output_scale).T @ by_piece
        return values, by_outputs.swapaxes(0, 1), (self._basis.T @ by_piece).swapaxes(0, 1)

    def _curve_quantity(self, blank: Quantity, curve: Curve, time: float, x: Floats | None = None) -> Quantity:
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
        """It is every cause's hazard that rises, on average over time."""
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
            blank = Quantity(f"the probability of {outcome} {when}{self.condition}", curves.LogLog(), unset)
            return self._curve_quantity(blank, curves.loglog_survival, time)
        if kind == "incidence":
            label = f"the cumulative incidence by {when}{self.condition}"
            blank = Quantity(label, links.Logit(), unset, names=self.cause_names)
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
        doubts = np.append(np.where(clock.widths > 0, 2 * clock.leads, clock.sizes), 0)  # in a tied event's reading
        earliest = np.maximum(stop - events * doubts[cells], start)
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
            notes.append(f"Each of the {self.n_strata} levels of {self.strata.name} has its own baseline hazard.")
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
