"""Counts, whose variance is their mean."""

from functools import cached_property

import numpy as np
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats
from nnstat.families.base import Family
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution
from nnstat.families.distributions.counts import Counts
from nnstat.families.glm import GLM


class Poisson(GLM):
    """Counts, or with variance weights, rates."""

    name = "poisson"
    statsmodels = sm.Poisson
    has_scale = False
    is_continuous = False
    bounds = (0, np.inf)
    output_variance = Family.output_variance

    @property
    def may_be_overdispersed(self) -> bool:
        return True

    @cached_property
    def _is_log(self) -> bool:
        """Whether the outputs are the log means, as is usual. Closed forms are then far quicker than statsmodels'."""
        is_unscaled = not self.location.any() and (self.output_scale == 1).all() and (self.precision == 1).all()
        return type(self.link) is sm.links.Log and bool(is_unscaled)

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        if not self._is_log:
            return super().deviances(outputs, y)
        outputs = outputs.astype(float, copy=False)
        y = y.astype(float, copy=False)
        halves = y * (np.log(np.maximum(y, 1e-300)) - outputs) + self._rest_of_deviance(np.exp(outputs), y)
        return 2 * np.maximum(halves, 0)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        if not self._is_log:
            return super().score(outputs, y)
        mean = np.exp(outputs)
        return self._over_inflation(y - mean, mean).astype(outputs.dtype, copy=False)

    def roots(self, outputs: Floats) -> Floats:
        if not self._is_log:
            return super().roots(outputs)
        mean = np.exp(outputs)
        return np.sqrt(self._over_inflation(mean, mean))

    def _rest_of_deviance(self, mean: Floats, y: Floats) -> Floats:
        """Half the deviance, less ``y log(y / mean)``."""
        return mean - y

    def _over_inflation(self, values: Floats, mean: Floats) -> Floats:
        """Values over the variance inflation, variance / mean."""
        return values

    occurrences = Family.positive_occurrences

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        mean = moments.mean
        variance = (moments.scales + moments.growth * mean) * self.variance(mean) + moments.error**2
        return Counts(mean, variance, moments.weights)  # with a variance weight w the response is a count over w

    @property
    def ratio_name(self) -> str:
        return "Rate ratios" if self.link_name == "log" else super().ratio_name
