"""Intervals for a new observation, from its family's distribution widened by the uncertainty of the mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats
from nnstat.design import Design, NewRows, Sample
from nnstat.design.design import read_extra
from nnstat.design.tables import Rows, named_table
from nnstat.outcome import Outcome

_SUMMED_COUNTS = 100  # up to about here, adding up the chances of 0, 1, 2... is the fastest way to a quantile


@dataclass(frozen=True, eq=False)
class Noise:
    """How observations scatter about their mean.

    Attributes
    ----------
    family
    scales : (k, 1)
        Each response's dispersion.
    weights, trials : (n,), optional
    growth
        What a count's variance under the family adds to its dispersion.
    """

    family: glm.Family
    scales: Floats
    weights: Floats | None
    trials: Floats | None
    growth: float = 0.0

    def limits(self, block: slice, mean: Floats, error: Floats, alpha: float, critical: float) -> Floats:
        """Lower and upper limits (2, k, n), for a distribution with the mean and variance of a new observation."""
        units = 1 if self.weights is None else self.weights[block]
        scales = self.scales / units
        family, tails = self.family, np.array([alpha / 2, 1 - alpha / 2])[:, None, None]
        if isinstance(family, glm.Gaussian):
            return mean + np.sign(tails - 0.5) * critical * np.sqrt(scales + error**2)
        if self.trials is not None:
            trials = np.where(self.trials[block] >= 1, np.round(self.trials[block]), np.nan)
            scales = scales + self.growth * trials * mean * (1 - mean)
            variance = scales * np.maximum(mean * (1 - mean) - error**2, 0) / trials + error**2
            return _proportion_limits(tails, mean[0], variance[0], trials)[:, None]
        variance = (scales + self.growth * mean) * family.variance(mean) + error**2
        if isinstance(family, glm.Poisson | glm.NegativeBinomial):
            # With a variance weight w the response is a rate: a count over w.
            return _count_limits(tails, mean * units, variance * units**2) / units
        if isinstance(family, glm.InverseGaussian):
            return stats.invgauss.ppf(tails, variance / mean**2, scale=mean**3 / variance)
        return _gamma_limits(tails, mean, variance, _chance_of_zero(family, mean, scales))


def observation_sizes(
    design: Design, outcome: Outcome, data: Any, rows: NewRows, weights: Any, trials: Any
) -> tuple[Floats | None, Floats | None]:
    """The variance weights and the binomial trials at the rows of new data or of a `Sample`, where they are known."""
    if trials is not None and outcome.name != "binomial":
        raise ValueError("trials is for a binomial response. Others take weights.")
    own, names = data if isinstance(data, Sample) else None, design.response.names
    table: Any = own.table if own else named_table(data)
    chosen = own.rows if own else Rows(rows.index, None, len(rows.index), rows.labelled)

    def read(values: Any, option: str) -> Floats | None:
        if values is None:
            return None
        sizes = read_extra(values, option, chosen, table)
        if (sizes < 0).any():
            raise ValueError(f"{option} cannot be negative.")
        return sizes if rows.complete is None else sizes[rows.complete]

    def column(name: str | None) -> Floats | None:
        return read(name, name) if name and table and name in table else None

    weights, trials = read(weights, "weights"), read(trials, "trials")
    if weights is None:
        weights = own.var_weights if own else column(design.named_extras.get("var_weights"))
    if outcome.name != "binomial":
        return weights, None
    if len(names) == 1:  # a proportion, whose variance weights are its trials
        return None, weights if trials is None else trials
    if trials is None:
        successes, failures = own.endog.T if own else map(column, names)
        trials = None if successes is None or failures is None else successes + failures
    return weights, trials


def _chance_of_zero(family: glm.Family, mean: Floats, scales: Floats) -> Floats | float:
    if not isinstance(family, glm.Tweedie) or family.var_power >= 2:
        return 0.0
    return np.exp(-(mean ** (2 - family.var_power)) / (scales * (2 - family.var_power)))


def _gamma_limits(tails: Floats, mean: Floats, variance: Floats, zero: Floats | float) -> Floats:
    """Quantiles of a gamma distribution beside a point mass at zero."""
    positive = mean / (1 - zero)
    spread = (variance + mean**2) / mean - positive
    return spread * special.gammaincinv(positive / spread, np.maximum(tails - zero, 0) / (1 - zero))


def _count_limits(tails: Floats, mean: Floats, variance: Floats) -> Floats:
    """Quantiles (2, k, n) of a negative binomial, which is the Poisson where the variance is no more than the mean."""
    excess = np.maximum(1 - mean / variance, 1e-8)
    size, few = mean * (1 - excess) / excess, mean + 3 * np.sqrt(variance) <= _SUMMED_COUNTS
    counts = np.empty((2, *mean.shape))
    counts[:, ~few] = stats.nbinom.ppf(tails[:, 0], size[~few], 1 - excess[~few])
    size, excess = size[few], excess[few]
    counts[:, few] = _summed(tails[:, 0], np.exp(size * np.log1p(-excess)), lambda k: (size + k) * excess / (k + 1))
    return counts


def _proportion_limits(tails: Floats, mean: Floats, variance: Floats, trials: Floats) -> Floats:
    """Quantiles (2, n) of a beta-binomial count over its trials. Large counts are as good as continuous."""
    rarer, tails = np.clip(np.minimum(mean, 1 - mean), 1e-12, None), tails[:, 0]
    share, shapes = variance / (rarer * (1 - rarer)), np.array([rarer, 1 - rarer])
    few = np.minimum(trials, trials * (rarer + 3 * np.sqrt(variance))) <= _SUMMED_COUNTS
    counts, n = np.empty((2, len(mean))), trials[few]
    a, b = shapes[:, ~few] * (1 / np.clip(share[~few], 1e-12, 1 - 1e-9) - 1)
    counts[:, ~few] = np.round(trials[~few] * special.betaincinv(a, b, tails))
    a, b = shapes[:, few] * (1 / np.clip((share[few] * n - 1) / np.maximum(n - 1, 1), 1e-8, 1 - 1e-9) - 1)
    first = np.exp(special.betaln(a, n + b) - special.betaln(a, b))
    counts[:, few] = _summed(tails, first, lambda k: np.where(k < n, (n - k) * (k + a) / (n - k - 1 + b), 0) / (k + 1))
    return np.where(mean > 0.5, trials - counts[::-1], counts) / trials


def _summed(tails: Floats, chance: Floats, ratio: Callable[[int], Floats]) -> Floats:
    """Quantiles (2, n) of counts, from the chance of 0 and the ratio of the chance of k + 1 to that of k."""
    counts, total, count = np.zeros((2, len(chance))), chance.copy(), 0
    while (short := (total < tails) & (chance > 1e-200)).any():
        chance = chance * ratio(count)
        counts += short & (chance > 0)
        total += chance
        count += 1
    return counts
