"""Shares strictly between 0 and 1, whose variance is ``mean * (1 - mean) / (1 + precision)``."""

from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats
from nnstat.families.base import Family
from nnstat.families.dispersed import Dispersed
from nnstat.families.distributions.base import Continuous, PredictiveMoments, RowDistribution
from nnstat.families.information import Diagonal
from nnstat.families.outcome import Outcome
from nnstat.families.special import trigamma

_EDGE = 1e-12


class Beta(Dispersed):
    """The ancillary parameter is the logarithm of the precision."""

    name = "beta"
    bounds = (0, 1)
    output_variance = 2.0
    has_orthogonal_precision = False
    ancillary_names = ("precision",)
    ancillary_bounds = -np.inf, 20.0

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Logit, links.Probit, links.CLogLog)
        response.require_one_column(self.name)
        response.require_numbers(self.name)
        needs = "values above 0 and below 1 (family='binomial' takes shares that reach them)"
        response.require(self.name, (response.values > 0) & (response.values < 1), needs)
        return self.for_response(response, link, ancillary=np.zeros(1))

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        mean = endog[0] @ weights
        variance = (endog[0] - mean) ** 2 @ weights + _EDGE
        return self.with_ancillary(np.log([max(mean * (1 - mean) / variance - 1, 0.1) / (endog[1] @ weights)]))

    def encode(self, endog: Floats) -> Floats:
        return np.vstack([np.log(endog[0]), np.log1p(-endog[0]), endog[1]])

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return self.link(np.exp(y[:1]) @ weights / weights.sum())

    def _shapes(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The two shapes, and their sum: one number if the rows share it. Always in double precision."""
        mean = np.clip(self.link.inverse(outputs.astype(float)), _EDGE, 1 - _EDGE)
        precision = np.exp(self.ancillary[0]) * (y[2:] if np.ptp(y[2]) else y[2:, :1]).astype(float)
        return mean * precision, (1 - mean) * precision, precision

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        a, b, precision = self._shapes(outputs, y)
        return gammaln(precision) - gammaln(a) - gammaln(b) + (a - 1) * y[0] + (b - 1) * y[1]

    def score(self, outputs: Floats, y: Floats) -> Floats:
        a, b, precision = self._shapes(outputs, y)
        score = precision * self.link.inverse_deriv(outputs.astype(float)) * (y[0] - y[1] - digamma(a) + digamma(b))
        return score.astype(outputs.dtype, copy=False)

    def information(self, outputs: Floats, y: Floats) -> Diagonal:
        a, b, precision = self._shapes(outputs, y)
        roots = precision * self.link.inverse_deriv(outputs.astype(float)) * np.sqrt(trigamma(a) + trigamma(b))
        return Diagonal(roots.astype(outputs.dtype, copy=False))

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        a, b, precision = self._shapes(outputs, y)
        return precision * digamma(precision) + a * (y[0] - digamma(a)) + b * (y[1] - digamma(b))

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        a, b, precision = self._shapes(outputs, y)
        by_a = y[0] - digamma(a)
        by_b = y[1] - digamma(b)
        curvature_a = a * trigamma(a)
        curvature_b = b * trigamma(b)
        scores = precision * digamma(precision) + a * by_a + b * by_b
        information = a * curvature_a + b * curvature_b - precision**2 * trigamma(precision) - scores
        cross = precision * self.link.inverse_deriv(outputs) * (curvature_a - curvature_b - by_a + by_b)
        return scores @ weights, (information @ weights)[None], cross[None]

    def expected_cross(self, outputs: Floats, y: Floats, observed: Floats) -> Floats:
        a, b, precision = self._shapes(outputs, y)
        return (precision * self.link.inverse_deriv(outputs) * (a * trigamma(a) - b * trigamma(b)))[None]

    def precision_information(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        a, b, precision = self._shapes(outputs, y)
        own = a**2 * trigamma(a) + b**2 * trigamma(b) - precision**2 * trigamma(precision)
        return self.expected_cross(outputs, y, own)[0], own

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        mean = self.mean(outputs)
        return mean * (1 - mean) / (1 + np.exp(self.ancillary[0]) * endog[1])

    def squares(self, outputs: Floats, y: Floats) -> Floats:
        """The deviance over its expectation. It is what the likelihood says about a row's precision."""
        a, b, precision = self._shapes(outputs, y)
        deviance = a * (np.log(a / precision) - y[0]) + b * (np.log(b / precision) - y[1])
        by_a, by_b, by_both = (shape * (np.log(shape) - digamma(shape)) for shape in (a, b, precision))
        return np.maximum(deviance, 0) / (by_a + by_b - by_both)

    def log_precision(self, ancillary: Floats) -> float:
        return float(np.logaddexp(0, ancillary[0]))

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        mean = np.clip(moments.mean, 1e-300, 1 - 1e-16)  # far from the data it rounds to an end
        most = mean * (1 - mean)
        own = np.exp(self.ancillary[0]) * moments.weights * (1 - moments.fitted_fraction)
        variance = np.maximum(most - moments.error**2, 0) / (1 + own)
        precision = np.maximum(most / (variance + moments.error**2) - 1, 1e-3)
        return Continuous(stats.beta, mean * precision, (1 - mean) * precision)
