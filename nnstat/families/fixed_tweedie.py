"""Amounts whose variance is a given power of their mean."""

import numpy as np
from statsmodels.genmod import families as sm

from nnstat.arrays import Flags, Floats
from nnstat.families.glm import GLM
from nnstat.families.laws import Law, Scatter, WithZeros, gamma_law
from nnstat.families.outcome import Outcome


class FixedTweedie(GLM):
    """statsmodels' Tweedie family, at the power that it brings."""

    name = "tweedie"
    statsmodels = sm.Tweedie
    shows_spread = False  # a run of exact zeros would pass for a dispersion of nothing

    def check_range(self, response: Outcome) -> None:
        if self.base.var_power >= 2:
            response.require(self.name, response.values > 0, "values above 0")
        super().check_range(response)

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        return {f"{name} above 0": values > 0 for name, values in zip(self.responses, endog)}

    def law(self, scatter: Scatter) -> Law:
        """A gamma distribution beside the chance of zero, with the right mean and variance, at any power."""
        mean, rest = scatter.mean, 2 - self.base.var_power
        zero = np.exp(-(mean**rest) / (scatter.scales * rest)) if rest > 0 else 0 * mean
        square = scatter.scales * self.variance(mean) + scatter.error**2 + mean**2
        return WithZeros(zero, gamma_law(mean / (1 - zero), square / (1 - zero) - (mean / (1 - zero)) ** 2))
