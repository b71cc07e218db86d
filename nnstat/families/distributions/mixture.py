"""A finite mixture of distributions, as that of an observation in a group whose random effects are unknown."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from nnstat._util.arrays import Floats
from nnstat.families.distributions.base import RowDistribution

_HALVINGS = 45


class Mixture(RowDistribution):
    """A draw from one of the `parts`, which have these probabilities."""

    def __init__(self, parts: Sequence[RowDistribution], weights: Floats, unit: Floats | float = 1.0) -> None:
        """The values of discrete parts are whole multiples of the `unit`."""
        self.parts = parts
        self.weights = weights
        self.is_discrete = parts[0].is_discrete
        self._unit = unit
        self.mean = self._average([part.mean for part in parts])
        self.variance = self._average([part.variance + (part.mean - self.mean) ** 2 for part in parts])

    def _average(self, values: Sequence[Floats | float]) -> Floats:
        return np.tensordot(self.weights, np.array(values), 1)

    def log_average(self, logs: Sequence[Floats]) -> Floats:
        """The logarithm of the average of values, given the logarithm of each part's."""
        return logsumexp(np.moveaxis(np.array(logs), 0, -1), axis=-1, b=self.weights)

    def logpdf(self, y: Floats) -> Floats:
        return self.log_average([part.logpdf(y) for part in self.parts])

    def mass(self, y: Floats) -> Floats:
        return self._average([part.mass(y) for part in self.parts])

    def cdf(self, y: Floats) -> Floats:
        return self._average([part.cdf(y) for part in self.parts])

    def sf(self, y: Floats) -> Floats:
        return self._average([part.sf(y) for part in self.parts])

    def ppf(self, q: Floats) -> Floats:
        """By bisection between the parts' own quantiles, on a scale that is logarithmic far from zero."""
        quantiles = np.array([part.ppf(q) for part in self.parts])
        low = quantiles.min(axis=0)
        high = quantiles.max(axis=0)
        high = np.where(self.cdf(low) >= q, low, high)
        size = (
            self._unit if self.is_discrete else np.maximum(np.abs(quantiles).min(axis=0), 1e-9 * np.abs(high)) + 1e-300
        )
        for _ in range(_HALVINGS):
            middle = size * np.sinh((np.arcsinh(low / size) + np.arcsinh(high / size)) / 2)
            if self.is_discrete:
                middle = np.maximum(np.floor(middle / size), np.round(low / size) + 1) * size
            is_open = (middle < high - self.is_discrete * size / 2) & np.isfinite(middle)
            if not is_open.any():
                break
            is_short = self.cdf(np.where(is_open, middle, low)) < q
            low = np.where(is_open & is_short, middle, low)
            high = np.where(is_open & ~is_short, middle, high)
        return high
