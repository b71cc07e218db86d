"""Positive amounts, whose variance is proportional to the cube of their mean."""

import numpy as np
from scipy.special import erfcx, ndtr
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats
from nnstat.families.distributions.base import Amounts, PredictiveMoments, RowDistribution
from nnstat.families.distributions.inversion import positive_quantiles
from nnstat.families.glm import GLM
from nnstat.families.outcome import Outcome


class InverseGaussian(GLM):
    """statsmodels' inverse gaussian family."""

    name = "inverse_gaussian"
    statsmodels = sm.InverseGaussian

    def check_range(self, response: Outcome) -> None:
        response.require(self.name, response.values > 0, "values above 0")

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        return Amounts(Wald, moments.mean, moments.scales * self.variance(moments.mean) + moments.error**2)


class Wald(RowDistribution):
    """The inverse gaussian distribution with a mean and a variance. scipy's fails if it is very narrow or skewed."""

    def __init__(self, mean: Floats, variance: Floats) -> None:
        self.mean = mean
        self.variance = variance

    def _scores(self, y: Floats) -> tuple[Floats, Floats]:
        """The normal scores of a Brownian path that has reached the level by time `y`, and of its reflection."""
        root = np.sqrt(np.maximum(y, 0) / self.mean)
        precision = self.mean / np.sqrt(self.variance)
        return precision * (root - 1 / root), precision * (root + 1 / root)

    def _reflected(self, y: Floats) -> Floats:
        direct, reflected = self._scores(y)
        return np.exp(-(direct**2) / 2) * erfcx(reflected / np.sqrt(2)) / 2

    def logpdf(self, y: Floats) -> Floats:
        log_square = 3 * np.log(self.mean / y) - np.log(2 * np.pi * self.variance) - self._scores(y)[0] ** 2
        return np.where(y > 0, log_square / 2, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        return np.minimum(ndtr(self._scores(y)[0]) + self._reflected(y), 1)

    def sf(self, y: Floats) -> Floats:
        return np.maximum(ndtr(-self._scores(y)[0]) - self._reflected(y), 0)

    def ppf(self, q: Floats) -> Floats:
        return positive_quantiles(Wald, q, self.mean, self.variance, self.mean / (1 + self.variance / self.mean**2))
