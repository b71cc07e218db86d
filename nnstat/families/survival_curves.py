"""What follows from the hazards (C, K, n) of C causes in the K intervals of a clock.

Each function gives values (k, n) on the scale of their link, and the derivatives (k, C, K, n) by the log hazards.
"""

import numpy as np
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats
from nnstat.families.clock import Clock
from nnstat.families.special import sum_of_others

_TINY = 1e-300


class LogSince(links.Link):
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


class LogLog(links.LogLog):
    """statsmodels' link, which here keeps its digits below a probability of 1e-16."""

    def __call__(self, p: Floats) -> Floats:
        return -np.log(-np.log(np.clip(p, _TINY, np.nextafter(1, 0))))


def log_restricted_mean(clock: Clock, time: float, hazards: Floats) -> tuple[Floats, Floats]:
    """The logarithm of the area under the survival curve, from the origin to a time."""
    widths = np.diff(np.minimum(clock.nodes, time))
    sizes = np.diff(np.minimum(clock.readings, clock.reading_at(time)))
    total = hazards[0] if len(hazards) == 1 else hazards.sum(axis=0)
    # Back from the last cell, a row at a time, which stays in cache: the time still to be lived at its start.
    onward = np.zeros(total.shape[-1])
    slopes = np.zeros_like(total)  # of that time at each interval's start, by the interval's log hazard
    passing = np.ones_like(total)
    for cell in np.flatnonzero(sizes > 0)[::-1]:
        interval = clock.intervals[cell]
        risk = total[interval] * sizes[cell]
        dying = -np.expm1(-risk)
        staying = 1 - dying
        lived = dying / risk * widths[cell]
        slopes[interval] = staying * (slopes[interval] + widths[cell] - risk * onward) - lived
        passing[interval] *= staying
        onward = lived + staying * onward
    onward = np.maximum(onward, _TINY)  # all may fail at the origin
    alive = 1 / onward
    for interval in range(len(total)):
        slopes[interval] *= alive
        alive *= passing[interval]
    return np.log(onward)[None], (slopes[None] if len(hazards) == 1 else slopes * hazards / total)[None]


def loglog_survival(clock: Clock, time: float, hazards: Floats) -> tuple[Floats, Floats]:
    """Minus the logarithm of the cumulative hazard of all causes."""
    risks = hazards * clock.exposures(clock.reading_at(time)) + _TINY
    total = risks.sum(axis=(0, 1))
    return -np.log(total)[None], (-risks / total)[None]


def logit_incidence(clock: Clock, time: float, hazards: Floats) -> tuple[Floats, Floats]:
    """The log odds of each cause's cumulative incidence (Aalen and Johansen, 1978).

    With R[k] the cumulative hazard of all causes within interval k, and S[k] the survival to its start,
    ``incidence[c] = sum over k of S[k] (1 - exp(-R[k])) hazard[c, k] / hazard[all, k]``.
    """
    fractions = hazards / hazards.sum(axis=0)
    risks = hazards.sum(axis=0) * clock.exposures(clock.reading_at(time))
    after = np.exp(-np.cumsum(risks, axis=0))
    failing = np.vstack([np.ones_like(after[:1]), after[:-1]]) * -np.expm1(-risks)
    gains = failing * fractions
    later = np.cumsum(gains[:, ::-1], axis=1)[:, ::-1] - gains
    slopes = (risks * (after * fractions - later) - gains)[:, None] * fractions
    slopes[np.diag_indices(len(hazards))] += gains
    incidence = gains.sum(axis=1) + _TINY
    rest = after[-1] + sum_of_others(incidence) + _TINY
    # The rest's slopes are the opposite of these, but near an incidence of 1 only its own keep their digits.
    by_rest = sum_of_others(slopes) - after[-1] * risks * fractions
    return np.log(incidence) - np.log(rest), slopes / incidence[:, None, None] - by_rest / rest[:, None, None]


def log_hazards_at(clock: Clock, time: float, hazards: Floats) -> tuple[Floats, Floats]:
    """Each cause's log hazard in the interval that holds a time."""
    interval = int(clock.interval_of(clock.locate(np.array([time]))[0])[0])
    slopes = np.zeros((len(hazards), *hazards.shape))
    slopes[:, :, interval] = np.eye(len(hazards))[:, :, None]
    return np.log(hazards[:, interval]), slopes
