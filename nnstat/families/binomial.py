"""Two classes, proportions, and successes beside failures."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, gammaln, rel_entr, xlogy
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Flags, Floats, every_class
from nnstat.families.base import Canonical, Family
from nnstat.families.distributions.base import Categorical, PredictiveMoments, RowDistribution
from nnstat.families.distributions.counts import Proportions
from nnstat.families.glm import GLM
from nnstat.families.information import diagonal
from nnstat.families.outcome import Outcome

_SYMMETRIC_LINKS = (sm.links.Logit, sm.links.Probit, sm.links.Cauchy)


class Binomial(GLM):
    """A proportion under any link."""

    name = "binomial"
    statsmodels = sm.Binomial
    has_scale = False
    is_continuous = False
    takes_trials = True
    bounds = (0, 1)
    output_variance = Family.output_variance
    default_loss = "log_loss"

    def around(self, base: sm.Family, response: Outcome) -> GLM:
        names = response.names
        values = response.values
        if not response.is_binary:
            response.require_numbers(self.name)
        if len(names) > 2:
            raise ValueError(f"family='binomial' takes one response, or successes + failures, not {list(names)}.")
        if len(names) == 2:
            response.require(self.name, values >= 0, "values that are not negative")
        else:
            response.require(self.name, (values >= 0) & (values <= 1), "values from 0 to 1, or successes + failures")
        base.n = 1  # a GLM leaves its trials there
        family = Logit() if type(self) is Binomial and type(base.link) is sm.links.Logit else self
        levels = (response.levels or (0, 1)) if response.is_binary else None
        return family.for_response(response, base.link, base=base, responses=names[:1], levels=levels)

    def observe(self, response: Outcome) -> tuple[Floats, Floats | None]:
        if len(response.values) == 1:
            return response.values, None
        trials = response.values.sum(axis=0)
        return response.values[:1] / np.where(trials > 0, trials, 1), trials

    @property
    def is_reversible(self) -> bool:
        return type(self.link) in _SYMMETRIC_LINKS

    def canonical(self, y: Floats, weights: Floats, has_bias: bool) -> Canonical:
        found = super().canonical(y[:1], weights, has_bias)
        return found._replace(y=self.encode(found.y + (found.permutation[0, 0] < 0)))

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return self.encode(snap(y[:1], "float64")) if self.is_reversible else y

    def observation_loglike(
        self, outputs: Floats, y: Floats, weights: Floats, trials: Floats | None, scales: Floats
    ) -> Floats:
        size = 1 if trials is None else np.where(trials > 0, trials, 1)
        proportion = y[:1]
        ways = gammaln(size + 1) - gammaln(size * proportion + 1) - gammaln(size * (1 - proportion) + 1)
        saturated = ways / size + xlogy(proportion, proportion) + xlogy(1 - proportion, 1 - proportion)
        return weights * (saturated - 0.5 * self.deviances(outputs, y))

    @property
    def may_be_overdispersed(self) -> bool:
        return not self.levels

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        successes = y[0] @ weights
        return 2 * min(successes, weights.sum() - successes)

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        return super().occurrences(endog) or {"successes": endog[0] > 0, "failures": endog[0] < 1}

    def as_logit(self, y: Floats) -> tuple[Family, Floats]:
        base = sm.Binomial()
        logit = Logit(base=base, link=base.link, responses=self.responses)
        return logit, logit.encode(y[:1])

    def mean_deviances(self, observed: Floats, mean: Floats) -> Floats:
        return np.maximum(2 * (rel_entr(observed, mean) + rel_entr(1 - observed, 1 - mean)), 0)

    def has_limits(self, trials: Floats | None) -> bool:
        return not self.levels and trials is not None

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        if self.levels:
            return Categorical(every_class(moments.mean))
        if moments.trials is None:
            raise ValueError("The distribution of a proportion depends on its number of trials: give trials=.")
        mean = moments.mean
        error = moments.error
        trials = np.where(moments.trials >= 1, np.round(moments.trials), np.nan)
        scales = moments.scales + moments.growth * trials * mean * (1 - mean)
        variance = scales * np.maximum(mean * (1 - mean) - error**2, 0) / trials + error**2
        return Proportions(mean, variance, trials)

    @property
    def mean_label(self) -> str:
        return f"the probability that {self.responses[0]} = {self.levels[1]}" if self.levels else "the mean"


class Logit(Binomial):
    """The logit link, in forms that stay exact far into the tails."""

    is_canonical = True

    def mean(self, outputs: Floats) -> Floats:
        return expit(outputs)

    def mean_slope(self, outputs: Floats) -> Floats:
        return diagonal(expit(outputs) * expit(-outputs))

    def encode(self, endog: Floats) -> Floats:
        # The saturated model's log-likelihood rides along as a second row, so that it is computed once.
        return np.vstack([endog, xlogy(endog, endog) + xlogy(1 - endog, 1 - endog)])

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return super().null_outputs(y[:1], weights)

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        return 2 * (np.maximum(outputs, 0) - y[0] * outputs + np.log1p(np.exp(-np.abs(outputs))) + y[1])

    def score(self, outputs: Floats, y: Floats) -> Floats:
        odds = np.exp(-np.minimum(np.abs(outputs), 60))
        rarer = odds / (1 + odds)
        return np.where(outputs > 0, y[0] - 1 + rarer, y[0] - rarer)

    def roots(self, outputs: Floats) -> Floats:
        root_odds = np.exp(-0.5 * np.minimum(np.abs(outputs), 60))
        return root_odds / (1 + root_odds**2)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        return self.score(outputs, y) / self.roots(outputs)
