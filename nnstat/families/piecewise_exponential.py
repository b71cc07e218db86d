"""The piecewise exponential likelihood of right-censored times, with late entry, ties, strata and competing risks.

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
from functools import cached_property
from typing import Any, cast

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.families.base import Canonical, Family
from nnstat.families.baseline_hazard import BaselineHazard
from nnstat.families.clock import Clock
from nnstat.families.events import Events
from nnstat.families.information import Diagonal, Information, Pair, Pairs
from nnstat.families.strata import Strata

_LEAST_EXPOSURE = 1e-8  # in expected events, so that every row has some information


@dataclass(frozen=True, eq=False, kw_only=True)
class PiecewiseExponential(Family):
    """Each cause has a level and any trend as outputs. The ancillary parameters are the rest of the baseline.

    Rows are observed as (time, cause, entry, stratum). Causes are numbered from 1, and 0 is a censored time.
    """

    is_canonical = True
    absorbs_bias = True
    is_censored = True

    events: Events = field(default_factory=Events)
    strata: Strata | None = None
    baseline: BaselineHazard = field(
        default_factory=lambda: BaselineHazard.single(Clock.plain(np.arange(2.0), np.zeros(1)), np.zeros(1))
    )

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

    # The response as the likelihood reads it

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
            expected = y[3:, rows] if isinstance(rows, slice) else y[3:].take(rows, axis=1)
            if self._width == 2:
                trends = self._loadings[stratum, :, 1, :, None].astype(outputs.dtype) * outputs[..., 1:, rows]
                expected = np.multiply(np.exp(trends, out=trends), expected, out=trends)
            return np.exp(outputs[..., :1, rows]) * (factors[stratum] @ expected)

        if self.strata is None:
            return in_stratum(0, slice(None))
        sums = np.empty((*outputs.shape[:-2], factors.shape[-2], y.shape[-1]), outputs.dtype)
        strata = y[1].astype(np.intp) // factors.shape[-1]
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
        by_stratum = weights * (y[1].astype(np.intp) // pieces.shape[-1] == np.arange(len(pieces))[:, None])
        expected = self._sums(outputs, y, np.eye(pieces.shape[-1])) @ by_stratum.T
        return events, np.bincount(pieces.ravel(), np.moveaxis(expected, -1, 0).ravel())
