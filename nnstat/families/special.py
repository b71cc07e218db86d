"""Special functions in forms that are quicker on long arrays, or keep more digits, than scipy's."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, xlogy

from nnstat._util.arrays import Floats


def trigamma(x: Floats) -> Floats:
    """The second derivative of the log gamma function of positive values, to nine digits."""
    far = 1 / (x + 5)
    square = far * far
    total = far + square * (0.5 + far * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30))))
    # The five terms 1 / (x + k)^2 that lead up to the series, in pairs with the same sum of x + k.
    middle = (x + 2) ** 2
    return total + 1 / middle + 2 * ((middle + 1) / (middle - 1) ** 2 + (middle + 4) / (x * (x + 4)) ** 2)


def of_counts(function: Callable[[Floats], Floats], counts: Floats) -> Floats:
    """A costly function of values that are not negative, looked up in a table if they are small whole numbers."""
    largest = counts.max(initial=0)
    if largest < counts.size / 2 and ((whole := counts.astype(np.intp)) == counts).all():
        return function(np.arange(largest + 1.0, dtype=float)).take(whole, axis=-1)
    return function(counts.astype(float))


def sum_of_others(probabilities: Floats) -> Floats:
    """1 - p for each class (k, ...), as the sum of the other classes, which stays exact where p rounds to 1."""
    return np.tensordot(1 - np.eye(len(probabilities)), probabilities, 1)


def log_binomial(successes: Floats, failures: Floats, probability: Floats, rest: Floats) -> Floats:
    """The log binomial probability of counts that need not be whole. `rest` is one less the probability.

    It is a ratio of Poisson probabilities, each written about its own peak, so that huge counts cancel no digits.
    """
    trials = successes + failures
    return _log_poisson(successes, trials * probability) + _log_poisson(failures, trials * rest) - _log_peak(trials)


def _log_peak(count: Floats) -> Floats:
    """The log Poisson probability of a count at its own mean, by Stirling's series if it is large."""
    small = np.minimum(count, 100)
    large = np.maximum(count, 100)
    series = -np.log(2 * np.pi * large) / 2 - (1 / 12 - large**-2.0 / 360) / large
    return np.where(count < 100, xlogy(small, small) - small - gammaln(small + 1), series)


def _log_poisson(count: Floats, mean: Floats) -> Floats:
    some = np.where(count > 0, count, 1)
    excess = (mean - count) / some
    log_ratio = np.where(np.abs(excess) < 0.5, np.log1p(np.maximum(excess, -0.5)), np.log(mean) - np.log(some))
    return np.where(count > 0, _log_peak(some) + count * (log_ratio - excess), -mean)
