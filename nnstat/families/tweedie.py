"""Amounts with exact zeros, whose variance is ``dispersion * mean**power`` for an estimated power from 1 to 2."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import digamma
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats, Integers
from nnstat._util.blocks import row_blocks
from nnstat.families.base import Family
from nnstat.families.dispersed import Dispersed
from nnstat.families.distributions.base import Amounts, PredictiveMoments, RowDistribution
from nnstat.families.distributions.compound_poisson import CompoundPoisson, series
from nnstat.families.information import Diagonal
from nnstat.families.outcome import Outcome
from nnstat.families.special import of_counts, trigamma

_POWER_RANGE = (1.01, 1.99)
_SERIES_ROWS = 1000  # whose terms stay in cache


class Tweedie(Dispersed):
    """The ancillary parameters are the power, and the log dispersion that the response has in units of its mean.

    Both are orthogonal to the mean. The errors take the dispersion from Pearson's statistic, as a GLM's do.

    Attributes
    ----------
    location
        The logarithm of the response's mean.
    """

    name = "tweedie"
    bounds = (0, np.inf)
    output_variance = 2.0
    has_deviance = True
    estimates_scale = True
    shows_dispersion = False  # a run of exact zeros would pass for a dispersion of nothing
    has_glm_errors = True
    ancillary_names = "power", "dispersion"
    ancillary_bounds = np.array([_POWER_RANGE[0], -15]), np.array([_POWER_RANGE[1], np.inf])

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Log)
        response.require_one_column(self.name)
        response.require_numbers(self.name)
        response.require(self.name, response.values >= 0, "values that are not negative")
        return self.for_response(response, link, ancillary=np.array([1.5, 0.0]))

    def standardised(
        self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: bool
    ) -> Self:
        unit = endog[0] @ weights if options["has_bias"] else 1.0
        mean = endog[0] @ weights / unit
        dispersion = (endog[1] * (endog[0] / unit - mean) ** 2) @ weights / mean**1.5
        return replace(self, location=np.log([unit]), ancillary=np.array([1.5, np.log(dispersion + 1e-9)]))

    def row_kinds(self, endog: Floats) -> Integers:
        return (endog[0] > 0).astype(np.int8)

    occurrences = Family.positive_occurrences

    def encode(self, endog: Floats) -> Floats:
        return np.vstack([endog[0] / np.exp(self.location), endog[1]])

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return y.astype("float32")

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return np.log([max(y[0] @ (weights * y[1]) / (weights @ y[1]), 1e-9)])

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        return min(nobs, 2 * (y[0] > 0) @ weights)

    # The likelihood

    def _exponents(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The expected number of amounts, and the response over an amount's gamma scale."""
        power = float(self.ancillary[0])
        common = y[1:] * np.exp((1 - power) * outputs - float(self.ancillary[1]))
        return common * np.exp(outputs) / (2 - power), common * y[:1] / (power - 1)

    def _series(self, y: Floats) -> Iterator[tuple[Integers, Floats, tuple[Floats, Floats, Floats]]]:
        """Some positive rows, the logarithm of their response over the gamma scale at a mean of 1, and their series."""
        power, log_dispersion = self.ancillary
        positive = np.flatnonzero(y[0] > 0)
        for block in row_blocks(len(positive), _SERIES_ROWS):
            amounts, precisions = y[:, positive[block]].astype(float)
            logs = np.log(amounts * precisions / (power - 1)) - log_dispersion
            shape = (2 - power) / (power - 1)
            yield positive[block], logs, series(shape * logs + np.log(precisions / (2 - power)) - log_dispersion, shape)

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        rate, amount = self._exponents(outputs, y)
        power = float(self.ancillary[0])
        saturated = y[1:] * y[:1] ** (2 - power) * float(np.exp(-self.ancillary[1]) / ((2 - power) * (power - 1)))
        return 2 * (rate + amount - saturated)

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        constants = np.zeros(y.shape[-1])
        for rows, _, (total, _, _) in self._series(y):
            constants[rows] = total - np.log(y[0, rows]) - self.location
        return constants - np.add(*self._exponents(outputs, y))

    def score(self, outputs: Floats, y: Floats) -> Floats:
        rate, amount = self._exponents(outputs, y)
        power = float(self.ancillary[0])
        return (power - 1) * amount - (2 - power) * rate

    def information(self, outputs: Floats, y: Floats) -> Diagonal:
        return Diagonal(np.sqrt(y[1:] * np.exp(float(2 - self.ancillary[0]) * outputs - float(self.ancillary[1]))))

    def _derivatives(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The ancillary scores (2, n), and the second derivatives (3, n) by the power, by both, and by the other.

        Given the number j of amounts the log-likelihood is explicit, so these are its moments over j (Louis, 1982).
        """
        above = self.ancillary[0] - 1
        below = 2 - self.ancillary[0]
        rate, amount = (part[0] for part in self._exponents(outputs, y))
        by_rate = 1 / below - outputs[0]
        by_amount = -1 / above - outputs[0]
        by_power = rate * by_rate + amount * by_amount
        curvature = rate * (by_rate**2 + below**-2) + amount * (by_amount**2 + above**-2)
        scores = np.array([-by_power, rate + amount])
        hessian = np.array([-curvature, by_power, -rate - amount])
        for rows, logs, (_, numbers, shares) in self._series(y):
            of_series = self._series_derivatives(logs, numbers, shares)
            scores[:, rows] += of_series[:2]
            hessian[:, rows] += of_series[2:]
        return scores, hessian

    def _series_derivatives(self, logs: Floats, numbers: Floats, shares: Floats) -> list[Floats]:
        """What the series of positive rows adds to those five."""
        above = self.ancillary[0] - 1
        below = 2 - self.ancillary[0]
        shape = below / above

        def mean(*factors: Floats) -> Floats:
            return np.einsum(",".join(["jn"] * (1 + len(factors))) + "->n", shares, *factors)

        # Shifted by one, to be finite at j = 0.
        digammas = of_counts(lambda j: j * digamma(shape * j + 1) - 1 / shape, numbers)
        trigamma_mean = mean(of_counts(lambda j: j**2 * trigamma(shape * j + 1) + shape**-2, numbers))
        number = mean(numbers)
        digamma_mean = mean(digammas)
        slope = 1 / below - shape / above - logs / above**2
        slope_change = (2 * logs + 2 + below) / above**3 + below**-2
        deviations = numbers - number
        moves = slope * deviations + (digammas - digamma_mean) / above**2
        return [
            number * slope + digamma_mean / above**2,
            -number / above,
            mean(moves, moves) + number * slope_change - 2 * digamma_mean / above**3 - trigamma_mean / above**4,
            number / above**2 - mean(moves, deviations) / above,
            mean(deviations, deviations) / above**2,
        ]

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        return self._derivatives(outputs, y)[0]

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        scores, hessian = self._derivatives(outputs, y)
        score = self.score(outputs, y)
        return scores @ weights, -(hessian @ weights)[[[0, 1], [1, 2]]], np.array([score * outputs, score])

    @property
    def deviance_units(self) -> Floats:
        return self.reported_ancillary(self.ancillary)[1:]

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        return self.mean(outputs) ** self.ancillary[0] / endog[1]

    def mean_deviances(self, observed: Floats, mean: Floats) -> Floats:
        y = self.encode(np.vstack([observed, np.ones_like(observed)]))
        return np.maximum(self.deviances(np.log(mean) - self.location, y), 0) * self.deviance_units

    def log_precision(self, ancillary: Floats) -> float:
        return float(-ancillary[1])

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        power, dispersion = self.reported_ancillary(self.ancillary)
        dispersion /= 1 - moments.fitted_fraction
        variance = dispersion / moments.weights * moments.mean**power + moments.error**2
        return Amounts(partial(CompoundPoisson, power=power), moments.mean, variance)

    def reported_ancillary(self, ancillary: Floats) -> Floats:
        return np.array([ancillary[0], np.exp(ancillary[1] + (2 - ancillary[0]) * self.location[0])])

    def unconstrained_ancillary(self, reported: Floats) -> Floats:
        return np.array([reported[0], np.log(reported[1]) - (2 - reported[0]) * self.location[0]])
