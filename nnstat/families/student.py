"""Numbers with outliers: Student's t about the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import betaln, digamma, zeta
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats, standard_deviation, weighted_quantiles
from nnstat.families.base import Family, Found
from nnstat.families.dispersed import Dispersed
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution, Symmetric
from nnstat.families.information import Diagonal
from nnstat.families.outcome import Outcome
from nnstat.families.squares import DF_RANGE, StudentSquares

# Degrees of freedom under which a ninth, and two fifths, of the rows may be gross errors.
_SEARCH_DF = 8.0
_WILD_DF = 1.5
_DF_PER_SHARE = 10.0  # a network that can pass through many of the rows would call all the others outliers
_LEAST_SCALE = 1e-6  # of the response's standard deviation


@dataclass(frozen=True, eq=False, kw_only=True)
class Student(Dispersed):
    """The ancillary parameters are the logarithms of the degrees of freedom and of the standardised scale.

    Attributes
    ----------
    least_df
        With very long tails, whatever a network has yet to learn passes for outliers, and so it never learns it.
    """

    name = "student"
    output_variance = 0.5
    ancillary_names = "df", "sigma"

    least_df: float = DF_RANGE[0]

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        link = self.checked_link(link, links.Identity)
        response.require_one_column(self.name)
        response.require_numbers(self.name)
        return self.for_response(response, link, ancillary=np.log([8, 0.8]))

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        values = endog[0] if offset is None else endog[0] - offset
        # Otherwise one outlier would set the units.
        winsorised = np.clip(values, *weighted_quantiles(values, weights, [0.025, 0.975]))
        winsorised = (winsorised if np.ptp(winsorised) else values)[None]
        return replace(
            self,
            location=winsorised @ weights * options["has_bias"],
            output_scale=standard_deviation(winsorised, weights),
        )

    def encode(self, endog: Floats) -> Floats:
        return np.vstack([(endog[0] - self.location) / self.output_scale, endog[1]])

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return np.vstack([snap(y[:1]), y[1:]])

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return weighted_quantiles(y[0], weights, [0.5])

    def _parts(self, outputs: Floats, y: Floats) -> tuple[float, Floats, Floats]:
        """The degrees of freedom, each row's inverse squared scale, and the residuals."""
        return float(np.exp(self.ancillary[0])), y[1:] * float(np.exp(-2 * self.ancillary[1])), y[:1] - outputs

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        df, precision, residuals = self._parts(outputs, y)
        constant = float(betaln(df / 2, 0.5) + np.log(df) / 2 + np.log(self.output_scale[0]))
        return np.log(precision) / 2 - constant - (df + 1) / 2 * np.log1p(precision / df * residuals**2)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        df, precision, residuals = self._parts(outputs, y)
        return (df + 1) * residuals / (df / precision + residuals**2)

    def information(self, outputs: Floats, y: Floats) -> Diagonal:
        df, precision, _ = self._parts(outputs, y)
        return Diagonal(np.broadcast_to(np.sqrt(precision * ((df + 1) / (df + 3))), outputs.shape))

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        df, precision, residuals = self._parts(outputs, y)
        ratios = precision / df * residuals**2
        by_scale = (df + 1) * ratios / (1 + ratios) - 1
        by_df = df * (digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(ratios)) + by_scale
        return np.vstack([by_df / 2, by_scale])

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        df, precision, residuals = self._parts(outputs, y)
        fractions = 1 - 1 / (1 + precision[0] / df * residuals[0] ** 2)
        total = weights.sum()
        first = fractions @ weights
        curvature = (df + 1) * (fractions * (1 - fractions)) @ weights
        halves = np.array([df / 2, (df + 1) / 2])
        (constant,) = df**2 / 4 * np.diff(zeta(2, halves)) + df / 2 * np.diff(digamma(halves))
        by_df = total * constant + df / 2 * np.log1p(-fractions) @ weights + df * first - curvature / 2
        information = -np.array([[by_df, df * first - curvature], [df * first - curvature, -2 * curvature]])
        score = self.score(outputs, y)
        near = df / (df + precision * residuals**2)
        cross = np.array([score * (near - df / (df + 1)), 2 * score * near])
        return self.ancillary_scores(outputs, y) @ weights, information, cross

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        return self.reported_ancillary(self.ancillary)[1] ** 2 / endog[1:]

    def searched(self, search: Callable[[Family], Found]) -> Found:
        """Search with the degrees of freedom bounded below, then refit with them free.

        If they then fall below `_WILD_DF`, outliers misled the search, and it is repeated with that as the bound.
        """
        start = self.ancillary
        for least_df in (_SEARCH_DF, _WILD_DF):
            found = search(replace(self, least_df=least_df, ancillary=start))
            freed = max(DF_RANGE[0], _DF_PER_SHARE * found.fitted_fraction)
            if freed >= least_df or found.family.ancillary[0] > np.log(least_df):
                break
            found = found.refitted(replace(self, least_df=freed))
            log_df, log_scale = found.family.ancillary
            if np.exp(log_df) >= _WILD_DF:
                break
            start = np.array([np.log(_WILD_DF), log_scale])
        return found

    def family_of_squares(self) -> Family:
        return StudentSquares(ancillary=self.ancillary[:1])

    def log_precision(self, ancillary: Floats) -> float:
        return float(np.log((np.exp(ancillary[0]) + 1) / (np.exp(ancillary[0]) + 3)) - 2 * ancillary[1])

    def squares(self, outputs: Floats, y: Floats) -> Floats:
        _, precision, residuals = self._parts(outputs, y)
        return precision * residuals**2

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        df, scale = self.reported_ancillary(self.ancillary)
        noise = scale**2 / (moments.weights * (1 - moments.fitted_fraction))
        return Symmetric(moments.mean, np.sqrt(noise + moments.error**2), df)

    @property
    def ancillary_bounds(self) -> tuple[Floats, Floats]:
        return np.log([self.least_df, _LEAST_SCALE]), np.log([DF_RANGE[1], np.inf])

    def reported_ancillary(self, ancillary: Floats) -> Floats:
        return np.exp(ancillary) * [1, self.output_scale[0]]

    def unconstrained_ancillary(self, reported: Floats) -> Floats:
        return np.log(reported / [1, self.output_scale[0]])
