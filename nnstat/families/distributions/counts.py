"""Distributions of counts and of successes out of trials, given by their mean and variance."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from nnstat._util.arrays import Flags, Floats
from nnstat.families.distributions.base import MEAN_RANGE, RowDistribution, in_range, times_unit
from nnstat.families.distributions.inversion import whole_quantiles
from nnstat.families.special import log_binomial

_SUMMED_COUNTS = 100  # up to about here, adding up the probabilities of 0, 1, 2... is the fastest way to a quantile
_MOST_TERMS = 2000  # of such a sum, in a long tail
_MOST_COUNT = 1e14  # above which whole numbers are too close to tell apart, and counts go in larger units
_LEAST_EXCESS = 1e-8  # of a variance over the Poisson's or the binomial's, as a share of it

Ratio = Callable[[int], Floats]  # of the probability of k + 1 to that of k


class Counts(RowDistribution):
    """A negative binomial count over `units`. It is the Poisson where the variance is no more than that allows."""

    is_discrete = True

    def __init__(self, mean: Floats, variance: Floats, units: Floats | float = 1.0) -> None:
        expected, held_variance, unit = in_range(mean * units, variance * units**2, _MOST_COUNT)
        self._unit = np.maximum(unit, 1) / units  # what one count is worth
        # Both are kept, since either may be too near 1 to give the other.
        self._probability = np.minimum(expected / held_variance, 1 - _LEAST_EXCESS)
        self._excess = np.maximum(1 - self._probability, _LEAST_EXCESS)
        self._size = expected * self._probability / self._excess
        self.mean = np.maximum(mean, 0)
        self.variance = self.mean * self._unit / self._probability

    def logpdf(self, y: Floats) -> Floats:
        counts = times_unit(y, 1 / self._unit)
        count = np.round(counts)
        binomial = log_binomial(self._size, count, self._probability, self._excess)
        value = binomial + np.log(self._size / (self._size + count))
        return np.where(_is_whole(counts) & (count >= 0), value, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        return _count_tail(_floor(times_unit(y, 1 / self._unit)), self._size, self._probability, self._excess)

    def sf(self, y: Floats) -> Floats:
        return _count_tail(
            _floor(times_unit(y, 1 / self._unit)), self._size, self._probability, self._excess, is_upper=True
        )

    def ppf(self, q: Floats) -> Floats:
        mean = self._size * self._excess / self._probability
        deviation = np.sqrt(mean / self._probability)
        few = mean + 3 * deviation <= _SUMMED_COUNTS
        q = q + 0 * mean
        size = self._size[few]
        excess = self._excess[few]
        counts = np.where(q == 0, 0, np.full(q.shape, np.nan))
        first = self.logpdf(np.zeros(mean.shape))[few]
        probabilities = np.where(q < 1, q, 0)[..., few]
        counts[..., few] = _quantiles(probabilities, np.exp(first), lambda k: (size + k) * excess / (k + 1))
        if (left := ~(counts < _MOST_TERMS) & (q < 1)).any():
            parts = self._size, self._probability, self._excess, mean
            *parameters, mean = (np.broadcast_to(part, q.shape)[left] for part in parts)
            # From the gamma with the same three moments.
            scale = (1 + parameters[2]) / parameters[1] / 2
            shape = mean / parameters[1] / scale**2
            start = mean + scale * (special.gammaincinv(shape, q[left]) - shape)
            counts[left] = whole_quantiles(_count_tail, q[left], start, *parameters)
        return times_unit(np.where(q == 1, np.inf, counts), self._unit)


def _count_tail(count: Floats, size: Floats, probability: Floats, excess: Floats, is_upper: bool = False) -> Floats:
    """The negative binomial's probability of a whole count or less; or if `is_upper`, of more."""
    direct = stats.beta.sf if is_upper else stats.beta.cdf
    turned = stats.beta.cdf if is_upper else stats.beta.sf
    count, size, probability, excess = np.broadcast_arrays(count, size, probability, excess)
    following = np.clip(count + 1, 1, MEAN_RANGE[1] ** 2)
    small = probability < excess
    tail = np.empty(count.shape)
    tail[small] = direct(probability[small], size[small], following[small])
    tail[~small] = turned(excess[~small], following[~small], size[~small])
    return np.where(count < 0, float(is_upper), tail)


class Proportions(RowDistribution):
    """A beta-binomial count over its trials (n,). It is the binomial where the variance is no more than that allows.

    The rarer of the two outcomes is the one that is counted, so that sums are short and keep their digits. Large counts
    are as good as continuous: they follow the beta with the same three moments.
    """

    is_discrete = True

    def __init__(self, mean: Floats, variance: Floats, trials: Floats) -> None:
        self._trials = trials = trials + np.zeros(mean.shape)
        self._is_turned = mean > 0.5
        rarer = np.maximum(np.minimum(mean, 1 - mean), MEAN_RANGE[0])
        probabilities = np.array([rarer, 1 - rarer])
        others = np.maximum(trials - 1, 1)
        correlation = (variance / (rarer * (1 - rarer)) * trials - 1) / others
        correlation = np.clip(correlation, _LEAST_EXCESS / others, 1 - 1e-9)
        share = (1 + (trials - 1) * correlation) / trials  # of the variance of one trial
        self.mean = np.clip(mean, 0, 1)
        self.variance = share * rarer * (1 - rarer)
        self._shapes = probabilities * (1 / correlation - 1)
        self._few: Flags = np.minimum(trials, trials * (rarer + 3 * np.sqrt(self.variance))) <= _SUMMED_COUNTS
        # The beta's range is the trials, stretched about the mean until its skew is the count's.
        skew = (1 + (2 * trials - 1) * correlation) / (1 + correlation) / trials
        stretch = np.maximum(share + np.sqrt(np.maximum(share**2 - skew**2 * share, 0)), skew) / skew
        self._beta = probabilities * np.maximum(stretch**2 / share - 1, 1e-9)
        self._lowest = trials * rarer * (1 - stretch)
        self._range = trials * stretch

    def _log_probability(self, count: Floats) -> Floats:
        """log P(count) = log P(count | p) + log f(p) - log f(p | count), taken at the posterior mean of p."""
        first, second = self._shapes
        rest = self._trials - count
        probabilities = np.array([first + count, second + rest]) / (first + second + self._trials)

        def log_beta(a: Floats, b: Floats) -> Floats:
            return log_binomial(a, b, *probabilities) + np.log(a) + np.log(b / (a + b))

        return (
            log_binomial(count, rest, *probabilities) + log_beta(first, second) - log_beta(first + count, second + rest)
        )

    def logpdf(self, y: Floats) -> Floats:
        count = np.round(y * self._trials)
        value = self._log_probability(np.where(self._is_turned, self._trials - count, count))
        is_possible = _is_whole(y * self._trials) & (count >= 0) & (count <= self._trials)
        return np.where(is_possible | np.isnan(self._trials), value, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        few = self._few
        trials = self._trials
        count = _floor(y * trials)
        count = np.where(self._is_turned, trials - count - 1, count)
        probabilities = np.zeros(count.shape)
        probabilities[..., few] = _probabilities_up_to(
            np.where(count < trials, count, -1)[..., few], *self._recurrence()
        )
        if (far := ~few | (count >= _MOST_TERMS)).any():
            *beta, place = np.broadcast_arrays(*self._beta, np.clip((count + 0.5 - self._lowest) / self._range, 0, 1))
            probabilities[far] = np.maximum(probabilities[far], special.betainc(beta[0][far], beta[1][far], place[far]))
        probabilities = np.where(count < 0, 0, np.where(count >= trials, 1, np.minimum(probabilities, 1)))
        return np.where(self._is_turned, 1 - probabilities, probabilities)

    def ppf(self, q: Floats) -> Floats:
        few = self._few
        trials = self._trials
        q = np.where(self._is_turned, 1 - q, q)
        counts = np.zeros(q.shape)
        counts[..., few] = _quantiles(np.where(q < 1, q, 0)[..., few], *self._recurrence())
        if (far := ~few | (counts >= _MOST_TERMS)).any():
            a, b, lowest, width = (np.broadcast_to(x, q.shape)[far] for x in (*self._beta, self._lowest, self._range))
            counts[far] = np.maximum(counts[far], np.ceil(lowest + width * special.betaincinv(a, b, q[far]) - 0.5))
        counts = np.where(q == 1, trials, np.minimum(counts, trials))
        return np.where(self._is_turned, trials - counts, counts) / trials

    def _recurrence(self) -> tuple[Floats, Ratio]:
        a, b = self._shapes[:, self._few]
        n = self._trials[self._few]
        first = np.exp(self._log_probability(0 * self._trials)[self._few])
        return first, lambda k: np.where(k < n, (n - k) * (k + a) / (n - k - 1 + b), 0) / (k + 1)


def _slack(counts: Floats) -> Floats:
    """The rounding of a count that was divided by its trials or its weight."""
    return np.minimum(1e-6 + 1e-15 * np.abs(counts), 0.5)


def _floor(counts: Floats) -> Floats:
    return np.floor(counts + _slack(counts))


def _is_whole(counts: Floats) -> Flags:
    return np.abs(counts - np.round(counts)) <= _slack(counts)


def _quantiles(q: Floats, probability: Floats, ratio: Ratio) -> Floats:
    """Quantiles (..., n) of counts, from the probability (n,) of 0. The sum stops at `_MOST_TERMS`."""
    counts = np.zeros(q.shape)
    total = probability.copy()
    count = 0
    while count < _MOST_TERMS and (short := (total < q) & (probability > 1e-200)).any():
        probability = probability * ratio(count)
        counts += short & (probability > 0)
        total += probability
        count += 1
    return counts


def _probabilities_up_to(counts: Floats, probability: Floats, ratio: Ratio) -> Floats:
    """The probabilities (..., n) of no more than some counts, from the probability (n,) of 0."""
    totals = np.zeros(counts.shape)
    count = 0
    while count < _MOST_TERMS and (within := (counts >= count) & (probability > 1e-200)).any():
        totals += within * probability
        probability = probability * ratio(count)
        count += 1
    return totals
