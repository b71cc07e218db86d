"""Ordered classes: a latent number, the linear predictor plus logistic or normal noise, cut at thresholds."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri
from statsmodels.genmod.families import links

from nnstat._util.arrays import Flags, Floats
from nnstat.families.base import Family
from nnstat.families.classes import ClassFamily
from nnstat.families.information import Diagonal
from nnstat.families.outcome import Outcome
from nnstat.families.special import sum_of_others

_FAR = 1e3  # stands for the infinite thresholds at either end
_LEAST_PROBABILITY = 1e-300
_MOST_GRADES = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Ordinal(ClassFamily):
    """Cumulative logit or probit. The thresholds are held about their middle, as the logarithms of their gaps.

    The predictor's bias moves them all, and `params` shows it as part of them.
    """

    name = "ordinal"
    absorbs_bias = True
    ancillary_bounds = -15.0, 4.0
    mean_label = "the probability of each grade"

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Logit, links.Probit)
        response.require_one_column(self.name)
        if response.levels and not (response.ordered or _are_rising_numbers(response.levels)):
            raise ValueError(
                f"family='ordinal' needs the order of {response.label!r}, whose categories {list(response.levels[:5])} "
                "have none. Give it by pd.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
            )
        numbers = np.unique(response.values).tolist()
        levels = response.levels or tuple(int(value) if value.is_integer() else value for value in numbers)
        if len(levels) > _MOST_GRADES:
            raise ValueError(
                f"family='ordinal' takes at most {_MOST_GRADES} grades, but {response.label!r} has {len(levels)}. "
                "Group them, or use a continuous family."
            )
        ancillary = np.zeros(max(len(levels) - 2, 0))
        return self.for_response(response, link, levels=levels, ancillary=ancillary)

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        return self.with_ancillary(np.log(np.diff(self._marginal_thresholds(endog, weights))))

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return np.mean(self.thresholds - self._marginal_thresholds(y, weights), keepdims=True)

    def _marginal_thresholds(self, codes: Floats, weights: Floats) -> Floats:
        sizes = np.bincount(self.row_kinds(codes), weights / weights.sum(), len(self.levels)) + 1e-9
        return (logit if self._is_logit else ndtri)(np.cumsum(sizes)[:-1] / sizes.sum())

    # The likelihood

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        return np.log(self._between(*self._own_ends(outputs, y)))

    def score(self, outputs: Floats, y: Floats) -> Floats:
        low, high = self._end_scores(*self._own_ends(outputs, y))
        return -(low + high).astype(outputs.dtype, copy=False)

    def information(self, outputs: Floats, y: Floats) -> Diagonal:
        """The observed information, which is positive, and costs the same however many grades there are."""
        ends = self._own_ends(outputs, y)
        if self._is_logit:
            information = self._density(ends[0]) + self._density(ends[1])
        else:
            low, high = self._end_scores(*ends)
            information = (low + high) ** 2 + low * ends[0] + high * ends[1]
        return Diagonal(np.sqrt(np.maximum(information, 1e-30)).astype(outputs.dtype, copy=False))

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        return self._by_gaps(y, *self._end_scores(*self._own_ends(outputs, y)))[:, 0]

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        codes = self.row_kinds(y)
        size = len(self.levels)
        slopes = self._threshold_slopes
        ends = self._own_ends(outputs, y)
        by_low, by_high = self._end_scores(*ends)
        falls = [np.tanh(end / 2) for end in ends] if self._is_logit else ends  # of the log density
        low = -by_low * (falls[0] + by_low)
        both = -by_low * by_high
        high = -by_high * (falls[1] + by_high)
        sums = [np.bincount(codes, part[0] * weights, size) for part in (by_low, by_high, low, high, both)]
        scores = slopes @ (sums[0][1:] + sums[1][:-1])
        hessian = np.diag(sums[2][1:] + sums[3][:-1]) + np.diag(sums[4][1:-1], 1) + np.diag(sums[4][1:-1], -1)
        information = -slopes @ hessian @ slopes.T - np.diag(scores)  # the gaps are exp(ancillary)
        return scores, information, self._by_gaps(y, low + both, high + both)

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        return 2 * (weights.sum() - np.bincount(self.row_kinds(y), weights).max())

    @cached_property
    def thresholds(self) -> Floats:
        """Where one grade gives way to the next, on the scale of the outputs."""
        rising = np.concatenate([[0], np.cumsum(np.exp(self.ancillary))])
        return rising - rising.mean()

    @cached_property
    def _threshold_slopes(self) -> Floats:
        """The derivatives (e, e + 1) of the thresholds by the ancillary parameters."""
        above = np.triu(np.ones((len(self.ancillary), len(self.ancillary) + 1)), 1)
        return np.exp(self.ancillary)[:, None] * (above - above.mean(axis=1, keepdims=True))

    @cached_property
    def _cuts(self) -> Floats:
        return np.concatenate([[-_FAR], self.thresholds, [_FAR]])

    @property
    def _is_logit(self) -> bool:
        return type(self.link) is links.Logit

    def _own_ends(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The ends of the noise's range that gives each row its grade."""
        codes = self.row_kinds(y)
        return self._cuts[codes] - outputs, self._cuts[1:][codes] - outputs

    def _between(self, low: Floats, high: Floats) -> Floats:
        """The probability of noise between two ends, taken from the nearer tail so that it keeps its digits."""
        cdf = expit if self._is_logit else ndtr
        side = np.copysign(1.0, -(low + high))
        return np.maximum(np.abs(cdf(side * high) - cdf(side * low)), _LEAST_PROBABILITY)

    def _density(self, noise: Floats) -> Floats:
        if self._is_logit:
            odds = np.exp(-np.minimum(np.abs(noise), 700))
            return odds / (1 + odds) ** 2
        return np.exp(-np.minimum(noise**2 / 2, 700)) / np.sqrt(2 * np.pi)

    def _end_scores(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        probability = self._between(low, high)
        return -self._density(low) / probability, self._density(high) / probability

    def _by_gaps(self, y: Floats, by_low: Floats, by_high: Floats) -> Floats:
        """Derivatives (1, n) by the ends of each row's grade, as derivatives (e, 1, n) by the ancillary parameters."""
        slopes = np.pad(self._threshold_slopes, [(0, 0), (1, 1)])
        codes = self.row_kinds(y)
        return slopes[:, None, codes] * by_low + slopes[:, None, codes + 1] * by_high

    # What is read off the outputs

    def mean(self, outputs: Floats) -> Floats:
        ends = self._cuts[:, None] - outputs
        if not self._is_logit:
            return self._between(ends[..., :-1, :], ends[..., 1:, :])
        # F(high) - F(low) is F(high) (1 - F(low)) (1 - exp(low - high)): a product, which keeps its digits.
        odds = np.exp(np.clip(ends, -345, 345, out=ends), out=ends)
        above = 1 / (1 + odds)
        probabilities = (
            odds[..., 1:, :] * above[..., 1:, :] * above[..., :-1, :] * -np.expm1(-np.diff(self._cuts))[:, None]
        )
        return np.maximum(probabilities, _LEAST_PROBABILITY, out=probabilities)

    def rising(self, y: Floats, weights: Floats) -> Floats:
        return np.ones(1)

    def mean_slope(self, outputs: Floats) -> Floats:
        return -np.diff(self._density(self._cuts[:, None] - outputs), axis=0)[None]

    @property
    def mean_link(self) -> links.Link:
        return links.Logit()

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        probabilities = self.mean(outputs)
        rest = sum_of_others(probabilities)
        return np.log(probabilities / rest), self.mean_slope(outputs) / (probabilities * rest)

    # Labels

    @property
    def ancillary_names(self) -> tuple[str, ...]:
        return tuple(f"{lower}/{upper}" for lower, upper in pairwise(self.levels))

    @property
    def bias_loadings(self) -> Floats:
        return -np.ones((len(self.levels) - 1, 1))

    def reported_ancillary(self, ancillary: Floats) -> Floats:
        return replace(self, ancillary=ancillary).thresholds

    def unconstrained_ancillary(self, reported: Floats) -> Floats:
        return np.log(np.diff(reported))

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> list[str]:
        noise = f"cut - eta[{self.responses[0]!r}]"
        probability = f"logistic({noise})" if self._is_logit else f"normal_cdf({noise})"
        return [
            f"thresholds = [{', '.join(ancillary)}]",
            f"at_most = [0, *({probability} for cut in thresholds), 1]",
            *(f"P[{key}] = at_most[{code + 1}] - at_most[{code}]" for code, key in enumerate(keys)),
        ]

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        name = self.responses[0]
        last = len(self.levels) - 1
        return {
            f"{name} above {self.levels[0]!r}": endog[0] > 0,
            f"{name} below {self.levels[last]!r}": endog[0] < last,
        }

    @property
    def notes(self) -> list[str]:
        curve = "logistic" if self._is_logit else "normal distribution"
        return [
            f"The probability of a grade or a lower one is the {curve} function of its threshold less the predictor."
        ]

    @property
    def ratio_name(self) -> str:
        return "Odds ratios" if self._is_logit else super().ratio_name

    @property
    def facts(self) -> dict[str, float]:
        return {}


def _are_rising_numbers(levels: tuple[Any, ...]) -> bool:
    """Whether categories that were not declared to be ordered can only be meant in the order that they have."""
    return all(isinstance(level, int | float) for level in levels) and list(levels) == sorted(levels)
