"""The shape of a baseline hazard within its intervals: a clock that runs only while, and as fast as, events occur.

Time is cut into intervals that share out the events, and those into *cells*. The clock runs evenly through a cell. A
cell of no width is a *step*: a time that has a probability of its own, such as a visit at which many events were found.

The cells follow the pooled cumulative hazard of Nelson and Aalen, with Efron's allowance for ties. Where d of n rows
at risk have the event, it rises by ``H = 1/n + 1/(n - 1) + ... + 1/(n - d + 1)``, and the d rows, which leave one by
one, miss ``n * H - d`` of that between them. An interval is one cell, and so has a constant hazard, unless it holds a
time when nobody is at risk, or Kolmogorov's test finds that the cumulative hazard is not linear in it. It is then
cut where it departs most, and so on. That one rule finds point masses of events, and stretches without any.

A row is at risk on (entry, time], as in R's ``Surv``. If more rows enter at the first entry than at any other time, as
they do when no entry is given, that is the start of follow-up, and they are at risk at that moment too.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, kolmogi

from nnstat._util.arrays import Flags, Floats, Integers, weighted_quantiles

MOST_INTERVALS = 20
_MOST_CUTS = 100  # the restricted mean costs in proportion to the cells
CRITICAL = float(kolmogi(0.001))
_LEAST_DEPARTURE = 0.01  # in the cumulative hazard, or as a share of it if it stays under 1
LEAST_EVENTS = 0.01  # of a cell that had none, so that no new time is impossible


def rounding(times: Floats, origin: float, end: float) -> Floats:
    """How far times may lie apart and be the same: single precision in the time since the origin, else double."""
    return 2e-7 * np.abs(times - origin) + 1e-13 * (end - origin) + 4 * np.spacing(np.abs(times))


def interval_count(events: float) -> int:
    """How many constant pieces a baseline with so many events has."""
    return int(np.clip(np.sqrt(events + 1e-6), 1, MOST_INTERVALS))


def knot_levels(count: int) -> Floats:
    """The shares (count + 1,) of the events that come before each knot. Hazards change fastest at the start."""
    return np.linspace(0, 1, count + 1) ** 1.5


class Spells(NamedTuple):
    """Rows on a clock.

    Attributes
    ----------
    events
        Which rows had an event while they were at risk.
    cells
        In which the rows end.
    start, stop
        The readings at entry and at the row's time.
    """

    events: Flags
    cells: Integers
    start: Floats
    stop: Floats


@dataclass(frozen=True, eq=False)
class Clock:
    """A reading that is 0 before the first entry, and gains an interval's width in each. Then it keeps plain time.

    Attributes
    ----------
    nodes : (J + 1,)
        The times between the cells, from the first entry to the longest time. That of a step is there twice.
    sizes : (J,)
        What the clock gains in each cell.
    leads : (J,)
        How much of that a tied event misses, on average.
    intervals : (J,)
        To which each cell belongs.
    """

    nodes: Floats
    sizes: Floats
    leads: Floats
    intervals: Integers

    @classmethod
    def plain(cls, edges: Floats, leads: Floats) -> "Clock":
        """The clock that keeps time, with one cell to an interval."""
        return cls(edges, np.diff(edges), leads, np.arange(len(leads)))

    @property
    def origin(self) -> float:
        """The first entry."""
        return float(self.nodes[0])

    @property
    def end(self) -> float:
        """The longest time."""
        return float(self.nodes[-1])

    @cached_property
    def widths(self) -> Floats:
        """The cells' widths in time."""
        return np.diff(self.nodes)

    @cached_property
    def readings(self) -> Floats:
        """The clock's readings at the nodes."""
        return np.append(0, np.cumsum(self.sizes))

    @cached_property
    def edges(self) -> Integers:
        """The places (K + 1,) of the nodes between the intervals."""
        return np.searchsorted(self.intervals, np.arange(self.intervals[-1] + 2))

    @cached_property
    def paces(self) -> Floats:
        """The gain (J + 1,) in a unit of time in each cell, and after the last. A step has its whole size."""
        return np.append(self.sizes / np.where(self.widths > 0, self.widths, 1), 1)

    @cached_property
    def limits(self) -> Floats:
        """The least and the greatest time (2, J + 1) that is each node but for rounding."""
        return self.nodes + np.array([[-1], [1]]) * rounding(self.nodes, self.origin, self.end)

    def locate(self, times: Floats) -> tuple[Integers, Flags, Floats]:
        """The cell of an event at each time (J if it is after the last), whether that is a step, and the reading."""
        following = np.searchsorted(self.limits[1], times)
        is_node = times >= np.append(self.limits[0], np.nan)[following]
        is_step = is_node & np.append(self.widths == 0, [False, False])[following]
        cells = np.maximum(following - 1 + is_step, 0)
        between = self.readings[cells] + self.paces[cells] * np.maximum(times - self.nodes[cells], 0)
        return cells, is_step, np.where(is_node, self.readings.take(following + is_step, mode="clip"), between)

    def reading_at(self, time: float) -> Floats:
        """The reading (1,) at a time, after any step there."""
        return self.locate(np.array([time]))[2]

    def time_at(self, readings: Floats) -> Floats:
        """The first time at which the clock reaches each reading."""
        return np.interp(readings, self.readings, self.nodes) + np.maximum(readings - self.readings[-1], 0)

    def interval_of(self, cells: Integers) -> Integers:
        """The intervals of cells. The last has no end."""
        return self.intervals.take(cells, mode="clip")

    def exposures(self, readings: Floats) -> Floats:
        """How much (K, n) of the readings (n,) was gained in each interval."""
        starts = self.readings[self.edges[:-1], None]
        gains = readings - starts
        np.minimum(gains[:-1], starts[1:] - starts[:-1], out=gains[:-1])
        return np.maximum(gains, 0, out=gains)

    def spells(self, time: Floats, event: Floats, entry: Floats) -> Spells:
        """Place rows on the clock."""
        cells, _, stop = self.locate(time)
        start = np.zeros(stop.shape)
        if (is_late := entry > self.limits[1, 0]).any():
            is_empty = time - entry <= rounding(time, self.origin, self.end)
            start = is_late * np.where(is_empty, stop, np.minimum(self.locate(entry)[2], stop))
        return Spells((event > 0) & (stop > start), cells, start, stop)


class _Cell(NamedTuple):
    start: float
    end: float
    first: int  # the times of its events are those of the table from `first` up to `last`
    last: int


class RiskTable:
    """The events and the rows at risk at each time, from rows that each stand for some count.

    Attributes
    ----------
    times, events, at_risk
        The distinct times of the events that befell rows at risk, their numbers, and the numbers at risk.
    """

    def __init__(self, time: Floats, event: Floats, entry: Floats, counts: Floats) -> None:
        has_count = counts > 0
        moments, (exits, entries) = _distinct(np.array([time, entry])[:, has_count])
        event = event[has_count]
        counts = counts[has_count]
        is_followed = exits > entries
        first = entries[is_followed].min(initial=len(moments) - 1)
        entering = np.bincount(entries, counts, len(moments))
        is_start = is_followed.any() and entering[first] > (1 + 1e-9) * entering[first + 1 :].max(initial=0)
        is_used = is_followed | (is_start & (entries == first) & (exits == first))
        kept = slice(first, exits[is_followed].max(initial=0) + 1)

        def totals(places: Integers, weights: Floats) -> Floats:
            return np.bincount(places, weights * is_used, len(moments))[kept]

        self._moments = moments[kept]
        staying = np.cumsum(totals(entries, counts) - totals(exits, counts))[:-1]
        is_gap = np.cumsum(totals(entries, np.ones(1)) - totals(exits, np.ones(1)))[:-1] == 0
        self._gaps = np.array([self._moments[:-1][is_gap], self._moments[1:][is_gap]])
        self._lived = np.append(0, np.cumsum(np.where(is_gap, 0, staying) * np.diff(self._moments)))
        events = totals(exits, counts * event)
        self.times = self._moments[events > 0]
        self.events = events[events > 0]
        self._has_count = has_count
        self._event_totals = lambda weights: totals(exits, counts * event * weights)[events > 0]
        self.at_risk = np.maximum(np.append(entering[first], staying)[np.flatnonzero(events)], self.events)
        self._rises = digamma(self.at_risk + 1) - digamma(self.at_risk - self.events + 1)
        self._is_tied = self.events > 1 + 1e-6
        self._missed = np.where(self._is_tied, self.at_risk * self._rises - self.events, 0)
        self._least_departure = _LEAST_DEPARTURE * min(self._rises.sum(), 1)

    def weighted_events(self, weights: Floats) -> Floats:
        """`events`, with each row's multiplied by a weight."""
        return self._event_totals(weights[self._has_count])

    @property
    def survival(self) -> Floats:
        """Kaplan and Meier's estimate at `times`."""
        return np.cumprod(1 - self.events / self.at_risk)

    def incidence(self, is_cause: Flags) -> Floats:
        """Aalen and Johansen's estimate at `times` of the cumulative incidence of some rows' events."""
        return np.cumsum(np.append(1, self.survival[:-1]) * self.weighted_events(1.0 * is_cause) / self.at_risk)

    def knots(self, count: int, emphasis: Floats) -> Floats:
        """The times at `knot_levels` of the events, whose rows have these weights. The last is the longest time."""
        knots = weighted_quantiles(self.times, self.weighted_events(emphasis), knot_levels(count)[1:])
        return np.where(knots < self.times[-1], knots, self._moments[-1])

    def later_moments(self, times: Floats) -> Floats:
        """The times after the origin among some entries, as the table has rounded them."""
        places = np.searchsorted(self._moments, times, side="right") - 1
        return self._moments[places[places > 0]]

    def clock(self, ends: Floats) -> Clock:
        """The clock for intervals with these distinct ends."""
        cells = self._refined(self._first_cells(ends))
        intervals = np.searchsorted(ends, [cell.end for cell in cells])
        hazards = np.array([self._hazard(cell) for cell in cells])
        events = np.bincount(intervals, [self.events[cell.first : cell.last].sum() for cell in cells])
        # An interval that ends at a stratum's first entry may have no event.
        per_event = np.divide(np.bincount(intervals, hazards), events, out=np.ones(len(events)), where=events > 0)
        hazards = np.where(hazards > 0, hazards, LEAST_EVENTS * per_event[intervals])
        widths = np.diff(ends, prepend=self._moments[0])
        widths = np.where(widths > 0, widths, widths.mean())  # a point mass at the origin is an interval by itself
        sizes = hazards / np.bincount(intervals, hazards)[intervals] * widths[intervals]
        leads = sizes * [self._lead(cell) for cell in cells]
        return Clock(np.array([self._moments[0], *(cell.end for cell in cells)]), sizes, leads, intervals)

    def _first_cells(self, ends: Floats) -> list[_Cell]:
        """The intervals, cut around the risk set's longest gaps, at the last event, and after any at the origin."""
        origin = self._moments[0]
        gaps = self._gaps[:, np.argsort(self._gaps[0] - self._gaps[1], kind="stable")[: _MOST_CUTS // 2]]
        nodes = np.unique([origin, *ends, *gaps.ravel(), self.times[-1]])
        places = np.searchsorted(self.times, nodes, side="right")
        cells = [_Cell(*times, *held) for times, held in zip(pairwise(nodes), pairwise(places))]
        return [_Cell(origin, origin, 0, 1), *cells] if places[0] else cells

    def _refined(self, cells: list[_Cell]) -> list[_Cell]:
        """Cut the cell that fits worst, until all fit."""
        statistics = {cell: round(self._lack_of_fit(cell), 6) for cell in cells}
        for _ in range(_MOST_CUTS):
            worst = max(statistics, key=statistics.__getitem__)
            if statistics[worst] <= 1:
                break
            del statistics[worst]
            statistics |= {cell: round(self._lack_of_fit(cell), 6) for cell in self._cut(worst)}
        return sorted(statistics)

    def _lead(self, cell: _Cell) -> float:
        """The share of a cell that its events miss, on average, for being tied."""
        own = slice(cell.first, cell.last)
        missed = self._missed[own].sum()
        return float(missed / (self._rises[own].sum() * self.events[own].sum())) if missed else 0.0

    def _hazard(self, cell: _Cell) -> float:
        """The cumulative hazard of a cell if that rises evenly: its events over the mean number at risk."""
        if not (events := self.events[cell.first : cell.last].sum()):
            return 0.0
        if cell.start == cell.end:
            return float(self._rises[cell.first])
        before, after = np.interp([cell.start, cell.end], self._moments, self._lived)
        at_risk = (after - before) / (cell.end - cell.start)
        return float(events / max(at_risk - events * self._lead(cell), 1e-9 * events))

    def _departures(self, cell: _Cell) -> Floats:
        """How far (2, times) the cumulative hazard is below a straight line before each event, and above it after."""
        rises = self._rises[cell.first : cell.last]
        line = rises.sum() * (self.times[cell.first : cell.last] - cell.start) / (cell.end - cell.start)
        above = rises.cumsum() - line
        return np.array([rises - above, above])

    def _lack_of_fit(self, cell: _Cell) -> float:
        """A cell's greatest departure from an even hazard, over the most that chance explains."""
        if cell.first == cell.last or cell.start == cell.end:
            return 0.0
        own = slice(cell.first, cell.last)
        # The second shows a hazard that is carried over a stretch in which few were at risk.
        departure = max(self._departures(cell).max(), abs(self._hazard(cell) - self._rises[own].sum()))
        error = (self.events[own] @ self.at_risk[own] ** -2.0) ** 0.5
        return float(departure / max(CRITICAL * error, self._least_departure))

    def _cut(self, cell: _Cell) -> list[_Cell]:
        """A cell's parts about its greatest departure. Tied events there become a step."""
        departures = self._departures(cell)
        is_above, place = divmod(int(np.argmax(np.round(departures / departures.max(), 6))), departures.shape[1])
        place += cell.first
        time = self.times[place]
        before = _Cell(cell.start, time, cell.first, place)
        after = _Cell(time, cell.end, place + 1, cell.last)
        if is_above and not self._is_tied[place]:
            return [before._replace(last=place + 1), after]
        # A lone event keeps a density: it is given half the time to the nearer of its neighbours.
        spaces = np.abs(np.append(self.times[max(place - 1, 0) : place + 2], cell.start) - time)
        node = time - spaces[spaces > 0].min() / 2
        if self._is_tied[place] or time - node <= 2 * rounding(time, self._moments[0], self._moments[-1]):
            return [before, _Cell(time, time, place, place + 1), *([after] if time < cell.end else [])]
        return [before._replace(end=node), after._replace(start=node, first=place)]


def _distinct(times: Floats) -> tuple[Floats, Integers]:
    """The sorted times that differ by more than rounding, and the place of each given one among them."""
    values, places = np.unique(times.ravel(), return_inverse=True)
    is_new = np.append(True, np.diff(values) > rounding(values[1:], values[0], values[-1]))
    return values[is_new], (np.cumsum(is_new) - 1)[places].reshape(times.shape)
