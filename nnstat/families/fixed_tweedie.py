"""Amounts whose variance is a given power of their mean."""

from functools import partial

import numpy as np
from statsmodels.genmod import families as sm

from nnstat.families.base import Family
from nnstat.families.distributions.base import (
    MEAN_RANGE,
    Amounts,
    PredictiveMoments,
    RowDistribution,
    WithZeros,
    gamma_distribution,
)
from nnstat.families.distributions.compound_poisson import CompoundPoisson
from nnstat.families.glm import GLM
from nnstat.families.inverse_gaussian import Wald
from nnstat.families.outcome import Outcome


class FixedTweedie(GLM):
    """statsmodels' Tweedie family, at its given `var_power`."""

    name = "tweedie"
    statsmodels = sm.Tweedie
    shows_dispersion = False  # a run of exact zeros would pass for a dispersion of nothing

    def check_range(self, response: Outcome) -> None:
        if self.base.var_power >= 2:
            response.require(self.name, response.values > 0, "values above 0")
        super().check_range(response)

    occurrences = Family.positive_occurrences

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        """Tweedie's own for a power between 1 and 2, of 2 or of 3. Any other is a gamma with the right moments."""
        power = self.base.var_power
        mean = moments.mean
        variance = moments.scales * self.variance(mean) + moments.error**2
        if 1 < power < 2:
            return Amounts(partial(CompoundPoisson, power=power), mean, variance)
        if power >= 2:
            return Amounts(Wald if power == 3 else gamma_distribution, mean, variance)
        # At a power of 1 Tweedie's own lies on the multiples of the dispersion, which data do not.
        rate = np.clip(mean, *MEAN_RANGE) ** (2 - power) / (moments.scales * (2 - power))
        some = -np.expm1(-rate)
        return WithZeros(
            1 - some, Amounts(gamma_distribution, mean / some, (variance - (1 - some) * mean**2 / some) / some)
        )
