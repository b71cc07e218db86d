"""Distributions of new observations, one for each row. Parameters are (k, n), and arguments (..., k, n)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from nnstat._util.arrays import Floats

# A mean's error counts for no more than this many times the mean. Beyond it, more variance only piles a positive
# amount up at zero, and its interval shrinks.
MOST_RELATIVE_ERROR = 5.0
MEAN_RANGE = (1e-75, 1e75)  # in which a mean's fourth power is still a number


class PredictiveMoments(NamedTuple):
    """What the distribution of new observations is made from.

    Attributes
    ----------
    outputs : (m, n)
    mean, error : (k, n)
        The predicted mean and its standard error.
    scales : (k, n) or (k, 1)
        The dispersion over the variance weight.
    weights, trials : (n,)
    growth
        What a count's variance under the family adds to its dispersion.
    df
        The degrees of freedom of the dispersion's estimate.
    fitted_fraction
        The share of the observations that the weights used up, by which a maximum-likelihood dispersion is too small.
    group_sds : (n,), optional
        What the random effects of new levels add to each output. The other fields are at effects of zero.
    exog : (n, columns)
        The design rows.
    """

    outputs: Floats
    mean: Floats
    error: Floats
    scales: Floats
    weights: Floats | float
    trials: Floats | None
    growth: float
    df: float
    fitted_fraction: float = 0.0
    group_sds: Floats | None = None
    exog: Floats | None = None

    @property
    def exact(self) -> "PredictiveMoments":
        """The same, as if the fit had no error."""
        return self._replace(error=np.zeros(self.mean.shape), df=np.inf)


class RowDistribution(ABC):
    """A distribution, under scipy's names.

    Attributes
    ----------
    mean, variance : (k, n)
    """

    is_discrete: bool = False

    mean: Floats
    variance: Floats

    @abstractmethod
    def logpdf(self, y: Floats) -> Floats:
        """The log density, or the log probability of a value that has a probability of its own."""

    @abstractmethod
    def cdf(self, y: Floats) -> Floats:
        """The probability of `y` or less."""

    @abstractmethod
    def ppf(self, q: Floats) -> Floats:
        """The least value whose `cdf` reaches `q`."""

    def sf(self, y: Floats) -> Floats:
        """The probability of more than `y`."""
        return 1 - self.cdf(y)

    def mass(self, y: Floats) -> Floats | float:
        """The probability of exactly `y`."""
        return np.exp(self.logpdf(y)) if self.is_discrete else 0.0


class Continuous(RowDistribution):
    """One of scipy's continuous distributions, at the given parameters."""

    def __init__(self, kind: Any, *shapes: Floats | float, loc: Floats | float = 0, scale: Floats | float = 1) -> None:
        self._kind = kind
        self._parameters = (*shapes, loc, scale)

    @cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._kind.mean(*self._parameters)

    @cached_property
    def variance(self) -> Floats:  # type: ignore[override]
        return self._kind.var(*self._parameters)

    def logpdf(self, y: Floats) -> Floats:
        return self._kind.logpdf(y, *self._parameters)

    def cdf(self, y: Floats) -> Floats:
        return self._kind.cdf(y, *self._parameters)

    def sf(self, y: Floats) -> Floats:
        return self._kind.sf(y, *self._parameters)

    def ppf(self, q: Floats) -> Floats:
        return self._kind.ppf(q, *self._parameters)


class Symmetric(Continuous):
    """Student's t about a centre, or with infinite degrees of freedom the normal."""

    def __init__(self, centre: Floats, scale: Floats, df: float) -> None:
        self._standard = (stats.t, df) if np.isfinite(df) else (stats.norm,)
        self.scale = scale
        self.df = df
        super().__init__(*self._standard, loc=centre, scale=scale)
        self.mean = centre

    def ppf(self, q: Floats) -> Floats:
        kind, *shapes = self._standard
        return self.mean + self.scale * kind.ppf(q, *shapes)  # one inversion for all the rows


def in_range(mean: Floats, variance: Floats, most: float = MEAN_RANGE[1]) -> tuple[Floats, Floats, Floats]:
    """A positive mean and its variance in units that arithmetic can bear, and the size of those units.

    The unit is 0 for a mean that has underflowed or left the family's range, and infinite for one that has overflowed.
    """
    held = np.clip(mean, MEAN_RANGE[0], most)
    unit = np.maximum(mean, 0) / held
    relative = variance / mean / mean
    is_lost = ((unit != 1) & ~(relative > 0)) | np.isinf(relative)
    relative = np.clip(np.where(is_lost, MOST_RELATIVE_ERROR**2, relative), *MEAN_RANGE)
    return held, relative * held**2, unit


def times_unit(values: Floats, unit: Floats) -> Floats:
    """Quantiles in the units of `in_range`, taken back. The ends of the support stay where they are."""
    return np.where((values == 0) | np.isinf(values), values, values * unit)


class Amounts(RowDistribution):
    """A distribution of values that are not negative, which `kind` makes from a mean and a variance of any size."""

    def __init__(self, kind: Callable[[Floats, Floats], RowDistribution], mean: Floats, variance: Floats) -> None:
        held, held_variance, self._unit = in_range(mean, variance)
        self._distribution = kind(held, held_variance)
        self.mean = held * self._unit
        self.variance = held_variance * self._unit * self._unit

    def _held(self, y: Floats) -> Floats:
        return times_unit(y, 1 / self._unit)

    def logpdf(self, y: Floats) -> Floats:
        held = self._held(y)
        value = self._distribution.logpdf(np.where(np.isinf(held), 1, held))
        is_outside = np.isinf(held) | np.isneginf(value) | ((held == 0) & (y != 0))
        return np.where(is_outside, -np.inf, value - np.where(y == 0, 0, np.log(self._unit)))

    def mass(self, y: Floats) -> Floats:
        return (y == 0) * self._distribution.mass(np.zeros(self.mean.shape))

    def cdf(self, y: Floats) -> Floats:
        return self._distribution.cdf(self._held(y))

    def sf(self, y: Floats) -> Floats:
        return self._distribution.sf(self._held(y))

    def ppf(self, q: Floats) -> Floats:
        return times_unit(self._distribution.ppf(q), self._unit)


def gamma_distribution(mean: Floats, variance: Floats) -> RowDistribution:
    """The gamma distribution with these moments."""
    return Continuous(stats.gamma, mean**2 / variance, scale=variance / mean)


class WithZeros(RowDistribution):
    """Zero with some probability, and otherwise a draw from a distribution that is never negative."""

    def __init__(self, probability: Floats, rest: RowDistribution) -> None:
        self._probability = probability
        self._rest = rest
        self.is_discrete = rest.is_discrete
        self.mean = (1 - probability) * rest.mean
        self.variance = (1 - probability) * (rest.variance + probability * rest.mean**2)

    def logpdf(self, y: Floats) -> Floats:
        return np.where(y == 0, np.log(self.mass(0 * y)), np.log1p(-self._probability) + self._rest.logpdf(y))

    def mass(self, y: Floats) -> Floats:
        return self._probability * (y == 0) + (1 - self._probability) * self._rest.mass(y)

    def cdf(self, y: Floats) -> Floats:
        return self._probability * (y >= 0) + (1 - self._probability) * self._rest.cdf(y)

    def sf(self, y: Floats) -> Floats:
        return self._probability * (y < 0) + (1 - self._probability) * self._rest.sf(y)

    def ppf(self, q: Floats) -> Floats:
        is_zero = q <= self._probability
        return np.where(
            is_zero, 0, self._rest.ppf(np.where(is_zero, 0, (q - self._probability) / (1 - self._probability)))
        )


class Categorical(RowDistribution):
    """The codes 0, 1, ... of classes with these probabilities (classes, n)."""

    is_discrete = True

    def __init__(self, probabilities: Floats) -> None:
        self.probabilities = probabilities
        self._codes = np.arange(len(probabilities))[:, None]
        self.mean = self._codes.T @ probabilities
        self.variance = np.sum((self._codes - self.mean) ** 2 * probabilities, axis=0, keepdims=True)

    def logpdf(self, y: Floats) -> Floats:
        return np.log(np.sum(self.probabilities * (self._codes == y), axis=-2, keepdims=True))

    def cdf(self, y: Floats) -> Floats:
        return np.sum(self.probabilities * (self._codes <= y), axis=-2, keepdims=True)

    def sf(self, y: Floats) -> Floats:
        return np.sum(self.probabilities * (self._codes > y), axis=-2, keepdims=True)

    def ppf(self, q: Floats) -> Floats:
        return np.sum(np.cumsum(self.probabilities[:-1], axis=0) < q, axis=-2, keepdims=True, dtype=float)
