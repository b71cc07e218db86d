"""Positive amounts, whose variance is proportional to the cube of their mean."""

from scipy import stats
from statsmodels.genmod import families as sm

from nnstat.families.glm import GLM
from nnstat.families.laws import Continuous, Law, Scatter
from nnstat.families.outcome import Outcome


class InverseGaussian(GLM):
    """statsmodels' inverse gaussian family."""

    name = "inversegaussian"
    statsmodels = sm.InverseGaussian

    def check_range(self, response: Outcome) -> None:
        response.require(self.name, response.values > 0, "values above 0")

    def law(self, scatter: Scatter) -> Law:
        mean = scatter.mean
        variance = scatter.scales * self.variance(mean) + scatter.error**2
        return Continuous(stats.invgauss, variance / mean**2, scale=mean**3 / variance)
