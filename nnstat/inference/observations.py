"""Intervals for a new observation, from its family's distribution widened by the uncertainty of the mean."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats

_SUMMED_COUNTS = 100  # a beta-binomial that reaches further than this is as good as continuous


@dataclass(frozen=True, eq=False)
class Noise:
    """How observations scatter about their mean.

    Attributes
    ----------
    family
    scales : (k, 1)
        Each response's dispersion.
    weights, trials : (n,), optional
    """

    family: glm.Family
    scales: Floats
    weights: Floats | None
    trials: Floats | None

    def limits(self, block: slice, mean: Floats, error: Floats, alpha: float, critical: float) -> Floats:
        """Lower and upper limits (2, k, n), for a distribution with the mean and variance of a new observation."""
        scales = self.scales if self.weights is None else self.scales / self.weights[block]
        family, tails = self.family, np.array([alpha / 2, 1 - alpha / 2])[:, None, None]
        if isinstance(family, glm.Gaussian):
            return mean + np.sign(tails - 0.5) * critical * np.sqrt(scales + error**2)
        if self.trials is not None:
            trials = np.where(self.trials[block] >= 1, np.round(self.trials[block]), np.nan)
            variance = scales * np.maximum(mean * (1 - mean) - error**2, 0) / trials + error**2
            return _proportion_limits(tails, mean[0], variance[0], trials)[:, None]
        variance = scales * family.variance(mean) + error**2
        if isinstance(family, glm.Poisson | glm.NegativeBinomial):
            # With a variance weight w the response is a rate: a count over w.
            units = 1 if self.weights is None else self.weights[block]
            chance = np.minimum(mean / (variance * units), 1 - 1e-8)
            return stats.nbinom.ppf(tails, mean * units * chance / (1 - chance), chance) / units
        if isinstance(family, glm.InverseGaussian):
            return stats.invgauss.ppf(tails, variance / mean**2, scale=mean**3 / variance)
        return _gamma_limits(tails, mean, variance, _chance_of_zero(family, mean, scales))


def _chance_of_zero(family: glm.Family, mean: Floats, scales: Floats) -> Floats | float:
    if not isinstance(family, glm.Tweedie) or family.var_power >= 2:
        return 0.0
    return np.exp(-(mean ** (2 - family.var_power)) / (scales * (2 - family.var_power)))


def _gamma_limits(tails: Floats, mean: Floats, variance: Floats, zero: Floats | float) -> Floats:
    """Quantiles of a gamma distribution beside a point mass at zero."""
    positive = mean / (1 - zero)
    spread = (variance + mean**2) / mean - positive
    return spread * special.gammaincinv(positive / spread, np.maximum(tails - zero, 0) / (1 - zero))


def _proportion_limits(tails: Floats, mean: Floats, variance: Floats, trials: Floats) -> Floats:
    """Quantiles (2, n) of a beta-binomial count over its trials."""
    rarer = np.clip(np.minimum(mean, 1 - mean), 1e-12, None)
    share, tails = variance / (rarer * (1 - rarer)), tails[:, 0]
    size = 1 / np.clip(share, 1e-12, 1 - 1e-9) - 1
    counts = np.round(trials * special.betaincinv(rarer * size, (1 - rarer) * size, tails))
    few = np.flatnonzero(np.minimum(trials, trials * (rarer + 8 * np.sqrt(variance))) <= _SUMMED_COUNTS)
    if len(few):
        size = 1 / np.clip((share * trials - 1) / np.maximum(trials - 1, 1), 1e-8, 1 - 1e-9)[few] - 1
        steps = np.arange(min(trials[few].max(), _SUMMED_COUNTS) + 1)[:, None]
        below = stats.betabinom.pmf(steps, trials[few], rarer[few] * size, (1 - rarer[few]) * size).cumsum(axis=0)
        counts[:, few] = (below < tails[:, None]).sum(axis=1)
    return np.where(mean > 0.5, trials - counts[::-1], counts) / trials
