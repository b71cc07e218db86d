"""Counts with excess zeros: a mixture of a point mass at 0 and a Poisson or negative binomial."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betaln, expit, gammaln
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats
from nnstat.families.base import Family
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution, WithZeros
from nnstat.families.distributions.counts import Counts
from nnstat.families.information import Pair
from nnstat.families.negative_binomial import ALPHA_RANGE, alpha_curvatures, alpha_scores
from nnstat.families.outcome import Outcome
from nnstat.families.quantity import Quantity
from nnstat.families.special import of_counts
from nnstat.predictor.features import unused_name

_FARTHEST = 30  # log odds, and log rates, whose exponentials are still safe in single precision


class ZeroInflatedPoisson(Family):
    """The outputs are the log mean of the count, and the log odds of a certain zero."""

    name = "zero_inflated_poisson"
    bounds = (0, np.inf)
    ratio_name = "Rate ratios"
    may_diverge = True
    separation = "In some rows the data show no excess zeros, or nothing else (a family without inflation may suit)"

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Log)
        values = response.values
        response.require_one_column(self.name)
        response.require_numbers(self.name)
        response.require(self.name, (values >= 0) & (values == np.round(values)), "whole numbers that are not negative")
        if values.min() > 0 or values.max() == 1:
            reason = "has no zeros" if values.min() else "is never above 1, so excess zeros cannot be told from others"
            raise ValueError(f"family={self.name!r} does not suit {response.label!r}, which {reason}.")
        return self.for_response(response, link, n_outputs=2)

    def encode_offset(self, offset: Floats | None) -> Floats | None:
        return None if offset is None else np.vstack([offset, np.zeros_like(offset)])

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        mean, positive = np.array([y[0], y[0] > 0]) @ weights / weights.sum() + 1e-9
        rate = mean / positive
        for _ in range(5):  # the rate whose positive counts have this mean
            rate = -np.expm1(self._log_zero(rate)) * mean / positive
        inflation = np.clip(1 - mean / rate, 0.05, 0.99)
        return np.log([mean / (1 - inflation), inflation / (1 - inflation)])

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        positive = (y[0] > 0) @ weights
        return 4 * min(positive, weights.sum() - positive)

    occurrences = Family.positive_occurrences

    @property
    def may_be_overdispersed(self) -> bool:
        return not len(self.ancillary)

    def count_squares(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The squared standardised score of the count alone: whether a zero is certain cannot be overdispersed."""
        variance = self.information(outputs, y).root()[..., :1, 0, :] ** 2
        return self.score(outputs, y)[..., :1, :] ** 2 / variance, variance

    # The count's own distribution

    @property
    def _alpha(self) -> float:
        return 0.0

    def _log_zero(self, rate: Floats) -> Floats:
        return -rate

    def _count_loglike(self, log_rate: Floats, rate: Floats, y: Floats) -> Floats:
        return y * log_rate - rate - of_counts(lambda counts: gammaln(counts + 1), y).astype(y.dtype)

    # The likelihood

    def _parts(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """The count's mean, P(excess zero) and P(excess zero | y = 0), each (..., 1, n)."""
        rate = np.exp(np.clip(outputs[..., :1, :], -_FARTHEST, _FARTHEST))
        log_odds = np.clip(outputs[..., 1:, :], -_FARTHEST, _FARTHEST)
        return rate, 1 / (1 + np.exp(-log_odds)), 1 / (1 + np.exp(np.maximum(self._log_zero(rate) - log_odds, -60)))

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        log_rate = outputs[..., :1, :]
        log_odds = outputs[..., 1:, :]
        count = self._count_loglike(log_rate, np.exp(log_rate), y)
        return count + (y == 0) * _softplus(log_odds - count) - _softplus(log_odds)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        rate, probability, posterior = self._parts(outputs)
        certain = posterior * (y == 0)
        return np.concatenate([(1 - certain) * (y - rate) / (1 + self._alpha * rate), certain - probability], axis=-2)

    def information(self, outputs: Floats, y: Floats) -> Pair:
        rate, probability, posterior = self._parts(outputs)
        plain = rate / (1 + self._alpha * rate)
        unsure = probability * (1 - posterior)
        return Pair.of(
            plain * (1 - probability - plain * unsure), -plain * unsure, probability * (posterior - probability)
        )

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        return self.information(outputs, y).whitened(self.score(outputs, y))

    def observed_information(self, outputs: Floats, y: Floats) -> Floats:
        rate, probability, posterior = (part[0] for part in self._parts(outputs))
        certain = posterior * (y[0] == 0)
        deflation = 1 / (1 + self._alpha * rate)
        unsure = certain * (1 - certain)
        plain = rate * deflation
        by_rate = (1 - certain) * plain * deflation * (1 + self._alpha * y[0]) - unsure * plain**2
        return np.array([[by_rate, -unsure * plain], [-unsure * plain, probability * (1 - probability) - unsure]])

    # What is read off the outputs

    def mean(self, outputs: Floats) -> Floats:
        return np.exp(outputs[..., :1, :]) * expit(-outputs[..., 1:, :])

    def mean_slope(self, outputs: Floats) -> Floats:
        return self.mean(outputs) * self.linked_mean(outputs)[1]

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        return outputs[:1] - _softplus(outputs[1:]), np.array([np.ones_like(outputs[:1]), -expit(outputs[1:])])

    def quantities(self) -> dict[str, Quantity]:
        return {
            "linear": self.predictor_quantity(0, "the log mean of the count", "Rate ratios"),
            "linear-inflation": self.predictor_quantity(1, "the log odds of an excess zero", "Odds ratios"),
            "mean-main": self.predictor_quantity(0, "the mean of the count")._replace(link=links.Log()),
            "prob-main": Quantity("the probability of no excess zero", links.Logit(), self._main_odds, bounds=(0, 1)),
            "prob-zero": Quantity("the probability of a zero", links.Logit(), self._zero_odds, bounds=(0, 1)),
        }

    def _main_odds(self, outputs: Floats) -> tuple[Floats, Floats, None]:
        return -outputs[1], np.array([[0.0], [-1.0]]) + 0 * outputs, None

    def _zero_odds(self, outputs: Floats) -> tuple[Floats, Floats, None]:
        rate, _, posterior = (part[0] for part in self._parts(outputs))
        log_zero = self._log_zero(rate)
        positive = -np.expm1(log_zero)
        by_rate = -rate / (1 + self._alpha * rate) * (1 - posterior + np.exp(log_zero) / positive)
        return np.logaddexp(outputs[1], log_zero) - np.log(positive), np.array([by_rate, posterior]), None

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        rate, probability, _ = self._parts(outputs)
        return (1 - probability) * rate * (1 + (self._alpha + probability) * rate)

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        rate, probability, _ = self._parts(moments.outputs)
        dispersion = moments.scales + moments.growth * (1 - probability) * rate
        variance = dispersion * rate * (1 + self._alpha * rate) + moments.error**2 / np.maximum(1 - probability, 1e-300)
        return WithZeros(probability, Counts(rate, variance))

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> list[str]:
        count, zero = (f"eta[{name!r}]" for name in self.output_names)
        return [f"# {zero} is the log odds of an excess zero", f"{target} = exp({count})*logistic(-{zero})"]

    @property
    def output_names(self) -> tuple[Any, ...]:
        return self.responses[0], unused_name("inflate", self.responses)


class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson):
    """The count's variance is ``mean + alpha * mean**2``. The ancillary parameter is the logarithm of alpha."""

    name = "zero_inflated_negative_binomial"
    ancillary_names = ("alpha",)
    ancillary_bounds = np.log(ALPHA_RANGE[0]), np.log(ALPHA_RANGE[1])

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        return replace(super().read(response, link), ancillary=np.log([0.5]))

    @property
    def _alpha(self) -> float:
        return float(np.exp(self.ancillary[0]))

    def _log_zero(self, rate: Floats) -> Floats:
        return -np.log1p(self._alpha * rate) / self._alpha

    def _count_loglike(self, log_rate: Floats, rate: Floats, y: Floats) -> Floats:
        size = 1 / self._alpha
        ways = of_counts(lambda counts: -betaln(size, counts + 1) - np.log(size + counts) - counts * np.log(size), y)
        return ways.astype(y.dtype) + y * log_rate - (y + size) * np.log1p(rate / size)

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        rate, _, posterior = self._parts(outputs)
        return (1 - posterior * (y == 0)) * alpha_scores(rate, y, self._alpha)

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        rate, _, posterior = self._parts(outputs)
        alpha = self._alpha
        certain = posterior * (y == 0)
        scores = alpha_scores(rate, y, alpha)
        information = (1 - certain) * (scores - alpha_curvatures(rate, y, alpha) - certain * scores**2)
        by_rate = (y - rate) / (1 + alpha * rate)
        unsure = certain * (1 - certain)
        by_alpha = (1 - certain) * alpha * rate / (1 + alpha * rate)
        cross = np.vstack([by_rate * (by_alpha - unsure * scores), unsure * scores])
        return (1 - certain) * scores @ weights, (information @ weights)[None], cross[None]

    def expected_cross(self, outputs: Floats, y: Floats, observed: Floats) -> Floats:
        rate, probability, posterior = self._parts(outputs)
        by_odds = probability * (1 - posterior) * alpha_scores(rate, 0 * y, self._alpha)
        return np.vstack([by_odds * rate / (1 + self._alpha * rate), by_odds])[None]


def _softplus(values: Floats) -> Floats:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.minimum(np.abs(values), 60)))
