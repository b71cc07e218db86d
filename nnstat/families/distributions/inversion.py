"""Quantiles of distributions that have no formula for them. Both searches keep a bracket, and so always end."""

from collections.abc import Callable

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families.distributions.base import RowDistribution

_MOST_STEPS = 100
_LOG_RANGE = (-700.0, 700.0)
_TOLERANCE = 1e-8  # as a share of the nearer tail


def positive_quantiles(
    kind: Callable[[Floats, Floats], RowDistribution], q: Floats, mean: Floats, variance: Floats, start: Floats
) -> Floats:
    """Quantiles of a distribution that is continuous above 0, which `kind` makes from a mean and a variance.

    Newton's method runs on the logarithm. Where it gains too little, as between the peaks of a density, the bracket is
    halved instead.
    """
    q, mean, variance, start = np.broadcast_arrays(q, mean, variance, start)
    found = np.where(q == 1, np.inf, 0 * variance)
    active = (q > kind(mean, variance).mass(np.zeros(q.shape))) & (q < 1) & ~np.isnan(variance)
    q, mean, variance, start = (values[active] for values in (q, mean, variance, start))
    logs = np.clip(np.log(np.where(start >= 0, start, mean)), *_LOG_RANGE)
    low = np.full(len(q), _LOG_RANGE[0])
    high = np.full(len(q), _LOG_RANGE[1])
    moves = high - low
    left = np.arange(len(q))
    for _ in range(_MOST_STEPS):
        short = np.empty(len(left))
        is_upper = q[left] > 0.5  # where the upper tail keeps more digits
        upper = left[is_upper]
        lower = left[~is_upper]
        short[is_upper] = kind(mean[upper], variance[upper]).sf(np.exp(logs[upper])) - (1 - q[upper])
        short[~is_upper] = q[lower] - kind(mean[lower], variance[lower]).cdf(np.exp(logs[lower]))
        is_open = (np.abs(short) > _TOLERANCE * np.minimum(q, 1 - q)[left]) & (moves[left] > 1e-13)
        if not len(left := left[is_open]):
            break
        short = short[is_open]
        here = logs[left]
        low[left] = np.where(short > 0, here, low[left])
        high[left] = np.where(short > 0, high[left], here)
        step = short / np.exp(kind(mean[left], variance[left]).logpdf(np.exp(here)) + here)
        is_good = (here + step >= low[left]) & (here + step <= high[left]) & (np.abs(step) < 0.9 * moves[left])
        logs[left] = np.where(is_good, here + step, (low[left] + high[left]) / 2)
        moves[left] = np.abs(logs[left] - here)
    found[active] = np.exp(logs)
    return found


def whole_quantiles(cdf: Callable[..., Floats], q: Floats, start: Floats, *parameters: Floats) -> Floats:
    """Quantiles (n,) of counts, given their `cdf(count, *parameters)`. Steps from the start double, and then halve."""
    low = np.full(len(q), -1.0)  # whose cdf falls short
    high = np.where(np.isnan(start), np.nan, np.inf)
    probes = np.maximum(np.round(start), 0)
    steps = np.maximum(np.spacing(probes), 1)
    left = np.flatnonzero(np.isfinite(start))
    while len(left):
        here = probes[left]
        is_short = cdf(here, *(each[left] for each in parameters)) < q[left]
        low[left] = np.where(is_short, here, low[left])
        high[left] = np.where(is_short, high[left], here)
        middle = np.floor((low[left] + high[left]) / 2)
        probes[left] = np.clip(middle, here - steps[left], here + steps[left])
        steps[left] *= 2
        left = left[(probes[left] > low[left]) & (probes[left] < high[left])]
    return high
