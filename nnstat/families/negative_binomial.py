"""Counts whose variance is ``mean + alpha * mean**2``."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import betaln, digamma, zeta
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats
from nnstat.families.base import Family
from nnstat.families.outcome import Outcome
from nnstat.families.poisson import Poisson
from nnstat.families.special import of_counts

ALPHA_RANGE = (1e-6, 1e3)


class NegativeBinomial(Poisson):
    """The ancillary parameter is log(alpha). A statsmodels family brings its own alpha, and then there is none."""

    name = "negative_binomial"
    statsmodels = sm.NegativeBinomial
    may_be_overdispersed = False
    ancillary_bounds = np.log(ALPHA_RANGE[0]), np.log(ALPHA_RANGE[1])

    def read(self, response: Outcome, link: sm.links.Link | None) -> Family:
        return super().read(response, link).with_ancillary(np.zeros(1))

    @classmethod
    def takes(cls, link: sm.links.Link) -> bool:
        return super().takes(link) and not isinstance(link, sm.links.CLogLog)  # which would keep the mean under 1

    @classmethod
    def usual_base(cls, link: sm.links.Link | None) -> sm.Family:
        return sm.NegativeBinomial(link, alpha=1.0, check_link=False)

    def _rest_of_deviance(self, mean: Floats, y: Floats) -> Floats:
        size = 1 / self.base.alpha
        return (y + size) * np.log1p((mean - y) / (y + size))

    def _over_inflation(self, values: Floats, mean: Floats) -> Floats:
        return values / (1 + float(self.base.alpha) * mean)

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        mean = self.mean(outputs)
        size = 1 / self.base.alpha
        ways = of_counts(lambda counts: -betaln(size, counts + 1) - np.log(size + counts), y)
        logs = outputs if self._is_log else np.log(mean)
        return y * (logs - np.log(size)) - (y + size) * np.log1p(mean / size) + ways

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        return alpha_scores(self.mean(outputs), y, self.base.alpha).sum(axis=0, keepdims=True)[: len(self.ancillary)]

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        mean = self.mean(outputs)
        alpha = self.base.alpha
        scores = alpha_scores(mean, y, alpha)
        cross = self.score(outputs, y) * alpha * mean / (1 + alpha * mean)
        information = np.sum((scores - alpha_curvatures(mean, y, alpha)) @ weights)
        return np.array([np.sum(scores @ weights)]), np.array([[information]]), cross[None]

    @property
    def ancillary_names(self) -> tuple[str, ...]:
        return ("alpha",)[: len(self.ancillary)]

    def with_ancillary(self, ancillary: Floats) -> Self:
        if not len(ancillary):
            return self
        base = copy.copy(self.base)
        base.alpha = float(np.exp(ancillary[0]))
        base.variance = sm.varfuncs.NegativeBinomial(base.alpha)
        return replace(self, base=base, ancillary=ancillary)

    @property
    def notes(self) -> list[str]:
        return ["Alpha, in variance = mean + alpha * mean^2, was estimated."] if len(self.ancillary) else []

    @property
    def facts(self) -> dict[str, float]:
        return {"alpha": float(self.base.alpha)}


def alpha_scores(mean: Floats, y: Floats, alpha: float) -> Floats:
    """The derivative of each count's log-likelihood by the logarithm of alpha."""
    size = 1 / alpha
    ways = of_counts(lambda counts: digamma(size + counts) - digamma(size), y)
    return -size * (ways - np.log1p(mean / size) + (mean - y) / (mean + size))


def alpha_curvatures(mean: Floats, y: Floats, alpha: float) -> Floats:
    """The derivative of `alpha_scores` by the logarithm of alpha, plus those scores."""
    size = 1 / alpha
    ways = of_counts(lambda counts: zeta(2, size + counts) - zeta(2, size), y)
    return size**2 * (ways + 1 / size - 1 / (mean + size) - (mean - y) / (mean + size) ** 2)
