"""The pieces in which baseline hazards are constant, for S strata and C causes on one clock of K intervals.

A *group* is one cause in one stratum, and its pieces share out its events. Each piece is a run of the clock's
intervals, and has one parameter. With one group, the pieces are the intervals.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import ndtri

from nnstat._util.arrays import Floats, Integers
from nnstat.families.clock import CRITICAL, LEAST_EVENTS, MOST_INTERVALS, Clock, RiskTable, interval_count, knot_levels

_NO_HAZARD = 1e-9  # a factor that stands for zero, and still has a logarithm
_DECIMALS = 10


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """``log baseline[s, c, k] = parameters[pieces[s, c, k]] + log_factors[s, c, k]``.

    Attributes
    ----------
    clock
    pieces : (S, C, K)
        They are numbered by cause, then by stratum, then by time.
    log_factors : (S, C, K)
        The fixed shape within each piece, which is mostly zero. See `_factors`.
    trends : (P,)
        The normal score of each piece's place among the events. Over a cause's events it averages 0.
    """

    clock: Clock
    pieces: Integers
    log_factors: Floats
    trends: Floats

    @classmethod
    def single(cls, clock: Clock, trends: Floats) -> "BaselineHazard":
        """The baseline of one cause without strata."""
        return cls(clock, np.arange(len(trends)).reshape(1, 1, -1), np.zeros((1, 1, len(trends))), trends)

    @classmethod
    def learn(cls, table: RiskTable, endog: Floats, counts: Floats, shape: tuple[int, int]) -> "BaselineHazard":
        """From rows (time, cause, entry, stratum) with their risk table. `shape` is (S, C)."""
        time, cause, entry, stratum = endog
        groups = (stratum * shape[1] + np.maximum(cause - 1, 0)).astype(np.intp)
        totals = np.bincount(groups, counts * (cause > 0), np.prod(shape))
        wanted = np.array([_piece_count(total, shape[0]) * (total > 0) for total in totals])
        # Each group draws knots in proportion to its pieces, so one that has a stretch of time to itself gets them all.
        emphasis = wanted / np.where(totals > 0, totals, 1)
        is_single = len(totals) == 1
        count = interval_count(table.events.sum()) if is_single else min(wanted.sum(), 2 * MOST_INTERVALS)
        ends, places = np.unique(table.knots(count, (emphasis / emphasis.max())[groups]), return_inverse=True)
        shares = np.diff(knot_levels(count))
        scores = ndtri(knot_levels(count)[1:] - shares / 2)
        scores = np.bincount(places, shares * (scores - shares @ scores)) / np.bincount(places, shares)
        if is_single:
            return cls.single(table.clock(ends), scores)
        first_entries = pd.Series(entry).groupby(stratum).min().to_numpy()
        shared_ends = ends
        ends = np.union1d(ends, table.later_moments(first_entries))
        scores = scores[np.searchsorted(shared_ends, ends)]
        clock = table.clock(ends)
        spells = clock.spells(time, cause, entry)
        slots = groups * len(ends) + clock.interval_of(spells.cells)
        events = np.bincount(slots, counts * spells.events, len(totals) * len(ends)).reshape(*shape, -1)
        exposures = clock.exposures(spells.stop)
        if spells.start.any():
            exposures -= clock.exposures(spells.start)
        members = sparse.csr_array((counts, stratum.astype(np.intp), np.arange(len(time) + 1)), (len(time), shape[0]))
        return cls._tied(clock, scores, events, (exposures @ members).T)

    @classmethod
    def _tied(cls, clock: Clock, scores: Floats, events: Floats, exposures: Floats) -> "BaselineHazard":
        """From the intervals' normal scores (K,), the events (S, C, K) and the exposures (S, K)."""
        pieces = np.zeros(events.shape, np.intp)
        factors = np.full(events.shape, _NO_HAZARD)
        trends: list[float] = []
        for cause, by_stratum in enumerate(events.swapaxes(0, 1)):
            pieces[:, cause] = len(trends)  # a stratum without events borrows a piece, and its factors cancel that
            centre = by_stratum.sum(axis=0) @ scores / (by_stratum.sum() or 1)
            for stratum in np.flatnonzero(by_stratum.any(axis=1)):
                own = by_stratum[stratum]
                runs = _runs(own, _piece_count(own.sum(), len(events)))
                pieces[stratum, cause] = len(trends) + runs
                factors[stratum, cause] = _factors(own, exposures[stratum], runs)
                trends += list(np.bincount(runs, own * scores) / np.bincount(runs, own) - centre)
        # Without the last digits, which depend on the order of the rows.
        return cls(clock, pieces, np.log(factors).round(_DECIMALS), np.round(trends, _DECIMALS))

    @cached_property
    def _trends_by_cause(self) -> list[Floats]:
        return np.split(self.trends, self.pieces.min(axis=(0, 2))[1:])

    @property
    def may_have_trends(self) -> bool:
        """Whether every cause has pieces at different times."""
        return all(np.ptp(trends) > 0 for trends in self._trends_by_cause)

    def loadings(self, width: int) -> Floats:
        """What each cause's level, and if `width` is 2 its trend, adds to the pieces' log hazards (P, C * width)."""
        return block_diag(*(_loadings(trends, width) for trends in self._trends_by_cause))

    @cached_property
    def complements(self) -> dict[int, Floats]:
        """For each width, an orthonormal basis (P, P - C * width) of the baselines that `loadings` do not give."""
        widths = (1, 2) if self.may_have_trends else (1,)
        return {width: block_diag(*(_complement(each, width) for each in self._trends_by_cause)) for width in widths}

    def sum_by_piece(self, values: Floats, indicators: Floats) -> Floats:
        """Add up values (..., C, K, n) within pieces (..., P, n), given the rows' strata as indicators (S, n)."""
        flat = values.reshape(*values.shape[:-3], -1, values.shape[-1])
        if self.pieces.size == len(self.trends) and len(self.pieces) == 1:
            return flat
        sums = np.zeros((*flat.shape[:-2], len(self.trends), flat.shape[-1]))
        for pieces, indicator in zip(self.pieces, indicators):
            own = np.unique(pieces)
            sums[..., own, :] += 1.0 * (own[:, None] == pieces.ravel()) @ flat * indicator
        return sums


def _piece_count(events: float, n_strata: int) -> int:
    """About sqrt(events), or twice that in strata, where coarser pieces give smaller errors than Cox's model does."""
    return interval_count(events if n_strata == 1 else 4 * events)


def _runs(events: Floats, count: int) -> Integers:
    """The piece (K,) of each interval, from one group's events in them. Every piece has some."""
    reached = np.searchsorted(knot_levels(count)[1:], np.cumsum(events) / events.sum() + 1e-9)
    ends_piece = (np.diff(reached, prepend=0) > 0) & (np.arange(len(events)) < np.flatnonzero(events)[-1])
    return np.cumsum(ends_piece) - ends_piece


def _factors(events: Floats, exposures: Floats, runs: Integers) -> Floats:
    """The shape (K,) of one group's hazard within its pieces.

    It is flat unless Kolmogorov's test rejects that, as for a cause that is seen only at visits. The group's own rates
    then take over. As under Kaplan and Meier's curve, there is none while nobody is at risk or after the last event.
    """
    factors = np.ones(len(events))
    is_after = np.arange(len(events)) > np.flatnonzero(events)[-1]
    for piece in range(runs[-1] + 1):
        own = (runs == piece) & ~is_after & (exposures > 0)
        rate = events[own].sum() / exposures[own].sum()
        expected = rate * exposures[own]
        if np.abs(np.cumsum(events[own] - expected)).max() > CRITICAL * np.sqrt(expected.sum()):
            factors[own] = np.maximum(events[own], np.minimum(expected, LEAST_EVENTS)) / expected
    factors[is_after] = LEAST_EVENTS / max(rate * exposures[is_after].sum(), 1)
    return np.where((exposures > 0) | is_after, factors, _NO_HAZARD)


def _loadings(trends: Floats, width: int) -> Floats:
    return np.column_stack([np.ones(len(trends)), trends])[:, :width]


def _complement(trends: Floats, width: int) -> Floats:
    """The orthogonal complement of `_loadings`, by a QR decomposition whose signs are the same on every machine."""
    spanned = [0, int(np.argmax(trends != trends[0]))][:width]
    basis, triangle = np.linalg.qr(np.hstack([_loadings(trends, width), np.delete(np.eye(len(trends)), spanned, 1)]))
    return (basis * np.sign(np.diag(triangle)))[:, width:]
