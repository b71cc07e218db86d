"""The distribution of times whose hazard is constant, on a clock, between knots."""

from functools import cached_property

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.families.clock import Clock
from nnstat.families.distributions.base import RowDistribution

_FRAILTY_RANGE = (1e-9, 0.45)  # beyond a half the times would have no variance
_SMALL_RISK = 1e-5  # below which a series keeps more digits


class Lifetimes(RowDistribution):
    """The time to the first event, under hazards (C, K, n) on a clock for C causes.

    All are multiplied by an unknown gamma factor of mean 1 and variance `frailty` (1, n). The times are those of rows
    that were alive at the clock's origin. Each of its steps has a probability of its own.
    """

    def __init__(self, clock: Clock, by_cause: Floats, frailty: Floats) -> None:
        hazards = by_cause.sum(axis=0)
        self._by_cause = by_cause
        self._clock = clock
        self._hazards = hazards
        self._frailty = np.clip(frailty, *_FRAILTY_RANGE)
        self._starts = clock.readings[clock.edges[:-1]]
        risks = hazards[:-1] * np.diff(self._starts)[:, None]
        self._risks = np.cumsum(np.vstack([0 * hazards[:1], risks]), axis=0)  # up to each interval's start

    def _own(self, values: Floats, intervals: Integers) -> Floats:
        return values[intervals, np.arange(values.shape[1])]

    def log_alive(self, readings: Floats) -> Floats:
        """The log probability of outliving readings of the clock."""
        intervals = np.searchsorted(self._starts[1:], readings)
        onward = self._own(self._hazards, intervals) * np.maximum(readings - self._starts[intervals], 0)
        return -np.log1p(self._frailty * (self._own(self._risks, intervals) + onward)) / self._frailty

    def _hazard_of_survivors(self, cells: Integers, log_alive: Floats) -> Floats:
        """The hazard in some cells among those still alive, whose factors are the smaller ones."""
        return self._own(self._hazards, self._clock.interval_of(cells)) * np.exp(self._frailty * log_alive)

    def logpdf(self, y: Floats) -> Floats:
        cells, is_step, readings = self._clock.locate(y)
        log_alive = self.log_alive(np.where(is_step, self._clock.readings[cells], readings))
        rate = self._hazard_of_survivors(cells, log_alive) * self._clock.paces[cells]
        probability = -np.expm1(-np.log1p(self._frailty * rate) / self._frailty)
        is_early = y < self._clock.limits[0, 0]
        return np.where(is_early, -np.inf, log_alive + np.log(np.where(is_step, probability, rate)))

    def log_cause_density(self, causes: Integers, y: Floats) -> Floats:
        """`logpdf` of an event of a given cause, numbered from 0."""
        intervals = self._clock.interval_of(self._clock.locate(y)[0])
        own = self._by_cause[causes, intervals, np.arange(y.shape[-1])]
        return self.logpdf(y) + np.log(own / self._own(self._hazards, intervals))

    def mass(self, y: Floats) -> Floats:
        return np.where(self._clock.locate(y)[1], np.exp(self.logpdf(y)), 0)

    def sf(self, y: Floats) -> Floats:
        return np.exp(self.log_alive(self._clock.locate(y)[2]))

    def cdf(self, y: Floats) -> Floats:
        return -np.expm1(self.log_alive(self._clock.locate(y)[2]))

    def ppf(self, q: Floats) -> Floats:
        risk = np.expm1(-self._frailty * np.log1p(-q)) / self._frailty
        intervals = np.sum(self._risks[1:] < risk, axis=-2, keepdims=True)
        onward = (risk - self._own(self._risks, intervals)) / self._own(self._hazards, intervals)
        return self._clock.time_at(self._starts[intervals] + onward)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """E[T] and E[T^2] for the time T since the origin: the integrals of S(t) and of 2 t S(t)."""
        clock = self._clock
        frailty = self._frailty
        log_alive = self.log_alive(clock.readings[:, None])
        hazards = self._hazard_of_survivors(np.arange(len(clock.nodes))[:, None], log_alive)
        risks = np.maximum(hazards[:-1] * clock.sizes[:, None], 1e-300)
        log_staying = -np.log1p(frailty * risks) / frailty
        # Over a cell of unit width, for those alive at its start. The last row is for all the time after the cells.
        level = -np.expm1((1 - frailty) * log_staying) / ((1 - frailty) * risks)
        tilted = -np.expm1((1 - 2 * frailty) * log_staying) / ((1 - 2 * frailty) * risks)
        tilted = (tilted - np.exp((1 - frailty) * log_staying)) / ((1 - frailty) * risks)
        tilted = np.where(risks < _SMALL_RISK, 1 / 2 - risks / 3, tilted)
        beyond = 1 / ((1 - frailty) * np.maximum(hazards[-1:], 1e-150))
        level = np.vstack([level * clock.widths[:, None], beyond])
        tilted = np.vstack([tilted * clock.widths[:, None] ** 2, beyond**2 * (1 - frailty) / (1 - 2 * frailty)])
        squares = 2 * (tilted + (clock.nodes - clock.origin)[:, None] * level)
        alive = np.exp(log_alive)
        return np.sum(alive * level, axis=0, keepdims=True), np.sum(alive * squares, axis=0, keepdims=True)

    @cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._clock.origin + self._moments[0]

    @cached_property
    def variance(self) -> Floats:  # type: ignore[override]
        return np.maximum(self._moments[1] - self._moments[0] ** 2, 0)
