"""Positive amounts, whose standard deviation is proportional to their mean."""

from collections.abc import Callable

import numpy as np
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats
from nnstat.families.base import Canonical
from nnstat.families.distributions.base import Amounts, PredictiveMoments, RowDistribution, gamma_distribution
from nnstat.families.glm import GLM
from nnstat.families.outcome import Outcome


class Gamma(GLM):
    """The gamma family, by default under the log link."""

    name = "gamma"
    statsmodels = sm.Gamma

    @classmethod
    def usual_base(cls, link: sm.links.Link | None) -> sm.Family:
        return super().usual_base(sm.links.Log() if link is None else link)

    def check_range(self, response: Outcome) -> None:
        response.require(self.name, response.values > 0, "values above 0")

    @property
    def _has_units(self) -> bool:
        """Whether the response keeps its own units, which move the bias and nothing else."""
        return isinstance(self.link, sm.links.Log)

    def canonical(self, y: Floats, weights: Floats, has_bias: bool) -> Canonical:
        if not (has_bias and self._has_units):
            return super().canonical(y, weights, has_bias)
        return super().canonical(y / (y @ weights)[:, None], weights, has_bias)._replace(shift=np.log(y @ weights))

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return y.astype("float32") if self._has_units else y

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        return Amounts(
            gamma_distribution, moments.mean, moments.scales * self.variance(moments.mean) + moments.error**2
        )
