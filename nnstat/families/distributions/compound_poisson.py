"""The sum of a Poisson number of gamma amounts, which is Tweedie's distribution for powers between 1 and 2.

Its density is a series over the number of amounts (Dunn and Smyth, 2005). The terms form a smooth bell, so where it
is wide, every few of them give the sum as well as all do.
"""

from functools import partial

import numpy as np
from scipy.special import gammainc, gammaincc, gammaincinv, gammaln, xlogy

from nnstat._util.arrays import Floats
from nnstat.families.distributions.base import RowDistribution, gamma_distribution
from nnstat.families.distributions.inversion import positive_quantiles
from nnstat.families.special import of_counts

_TERMS = 30
_REACH = 7  # standard deviations of the number of amounts
_MOST_AMOUNTS = 1e8  # beyond which the sum is a gamma to more digits than the series keeps


def series(slopes: Floats, shape: float) -> tuple[Floats, Floats, Floats]:
    """The logarithm (n,) of the sum over j > 0 of ``exp(slope * j) / (j! * gamma(shape * j))``.

    Also the values of j (terms, n) that stand for it, and their shares in it.
    """
    peak = np.exp(np.minimum((slopes - shape * np.log(shape)) / (1 + shape), 30))
    stride = np.where(peak < _TERMS / 3, 1, np.maximum(np.round(0.7 * np.sqrt(peak / (1 + shape))), 1))
    numbers = np.maximum(np.round(peak) - stride * (_TERMS // 2 - 1), 1) + stride * np.arange(_TERMS)[:, None]
    terms = numbers * slopes - of_counts(lambda j: gammaln(j + 1) + gammaln(shape * j), numbers)
    largest = terms.max(axis=0)
    terms = np.exp(np.maximum(terms - largest, -100, out=terms), out=terms)
    total = terms.sum(axis=0)
    return largest + np.log(total * stride), numbers, terms / total


class CompoundPoisson(RowDistribution):
    """Tweedie's distribution with a mean, a variance and a power."""

    def __init__(self, mean: Floats, variance: Floats, power: float) -> None:
        self.mean = mean
        self.variance = variance
        self._power = power
        self._rate = mean**2 / (variance * (2 - power))
        self._shape = (2 - power) / (power - 1)
        self._scale = (power - 1) * variance / mean
        self._is_gamma = self._rate > _MOST_AMOUNTS

    def logpdf(self, y: Floats) -> Floats:
        amounts = np.where(y > 0, y, 1) / self._scale
        slopes = np.nan_to_num(np.log(self._rate) + self._shape * np.log(amounts))
        total = series(slopes.ravel(), self._shape)[0].reshape(slopes.shape)
        value = total - amounts - np.log(amounts * self._scale) - self._rate
        if self._is_gamma.any():
            value = np.where(self._is_gamma, gamma_distribution(self.mean, self.variance).logpdf(y), value)
        return np.where(y == 0, -self._rate, np.where((y < 0) | np.isinf(amounts), -np.inf, value))

    def mass(self, y: Floats) -> Floats:
        return np.exp(-self._rate) * (y == 0)

    def cdf(self, y: Floats) -> Floats:
        return np.minimum(np.exp(-self._rate) * (y >= 0) + self._mixed(gammainc, y), 1)

    def sf(self, y: Floats) -> Floats:
        return np.minimum(np.exp(-self._rate) * (y < 0) + self._mixed(gammaincc, y), 1)

    def _mixed(self, function: np.ufunc, y: Floats) -> Floats:
        """A function of the gamma's shape and of the amount, summed over the probabilities of one or more amounts."""
        rate, amounts, is_gamma = np.broadcast_arrays(self._rate, np.maximum(y, 0) / self._scale, self._is_gamma)
        stride = np.maximum(np.floor(0.5 * np.sqrt(rate / (1 + self._shape))), 1)
        numbers = np.maximum(np.floor(rate - _REACH * np.sqrt(rate)), 1)
        total = 0 * rate
        weight = np.where(is_gamma, 1, 0 * rate)
        total[is_gamma] = function(rate[is_gamma] * (2 - self._power), amounts[is_gamma] * (self._power - 1))
        active = np.isfinite(rate) & ~is_gamma
        while active.any():
            j = numbers[active]
            mean = rate[active]
            probabilities = stride[active] * np.exp(xlogy(j, mean) - mean - gammaln(j + 1))
            total[active] += probabilities * function(self._shape * j, amounts[active])
            weight[active] += probabilities
            numbers += stride
            active[active] = (j < mean) | (probabilities > 1e-17 * weight[active])
        return total / weight * -np.expm1(-rate)  # so that the terms that are left out cost nothing at the ends

    def ppf(self, q: Floats) -> Floats:
        """The search starts from the gamma with the moments of the positive part."""
        some = -np.expm1(-self._rate)
        scale = self.variance / self.mean - self.mean * np.exp(-self._rate) / some
        start = scale * gammaincinv(self.mean / some / scale, np.clip(1 - (1 - q) / some, 0, 1))
        return positive_quantiles(partial(CompoundPoisson, power=self._power), q, self.mean, self.variance, start)
