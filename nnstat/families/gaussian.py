"""Gaussian responses: least squares under the identity link, and non-linear least squares under any other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution, Symmetric
from nnstat.families.glm import GLM
from nnstat.families.outcome import Outcome

_MOST_ACROSS = 0.2  # of the rows, which noise may take past a zero that their mean cannot pass


class Gaussian(GLM):
    """Gaussian responses under any link."""

    name = "gaussian"
    statsmodels = sm.Gaussian
    is_normal = True
    bounds = (-np.inf, np.inf)
    default_loss = "squared_error"

    @classmethod
    def takes(cls, link: sm.links.Link) -> bool:
        return True

    def around(self, base: sm.Family, response: Outcome) -> GLM:
        is_identity = isinstance(base.link, sm.links.Power) and base.link.power == 1
        if is_identity and type(self) is Gaussian:
            return LeastSquares().around(base, response)
        return super().around(base, response)

    def check_range(self, response: Outcome) -> None:
        with np.errstate(all="ignore"):
            means = response.values.mean(axis=1)
            reachable = np.isclose(self.link.inverse(self.link(means)), means, atol=0)
        for name, mean, is_reached, values in zip(response.names, means, reachable, response.values):
            if not is_reached and np.ptp(values):
                raise ValueError(f"The link cannot reach the mean of {name!r}, {mean:g}: rescale it.")
            has_pole = isinstance(self.link, sm.links.Power) and self.link.power < 0
            if has_pole and min(np.mean(values < 0), np.mean(values > 0)) > _MOST_ACROSS:
                raise ValueError(
                    f"The link cannot reach or cross 0, but {name!r} lies on both sides of it. Use the identity link."
                )

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        precision = self.response_scale(endog, weights, options["scale_responses"]) ** -2
        return replace(super().standardised(endog, exog, weights, offset, **options), precision=precision)

    def observation_loglike(
        self, outputs: Floats, y: Floats, weights: Floats, trials: Floats | None, scales: Floats
    ) -> Floats:
        variances = (scales * self.deviance_units)[:, None] / weights
        return -0.5 * (np.log(2 * np.pi * variances) + weights * self.deviances(outputs, y) / scales[:, None])

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        return Symmetric(moments.mean, np.sqrt(moments.scales + moments.error**2), moments.df)


class LeastSquares(Gaussian):
    """Gaussian responses with the identity link, fitted on their standardised scale."""

    is_quadratic = True
    is_canonical = True
    is_reversible = True

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        endog = endog if offset is None else endog - offset
        sd = self.response_scale(endog, weights, options["scale_responses"])
        return replace(self, location=endog @ weights * options["has_bias"], output_scale=sd)

    def encode(self, endog: Floats) -> Floats:
        return (endog - self.location[:, None]) / self.output_scale[:, None]

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return snap(y)

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return y @ weights / weights.sum()

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        residuals = self.pearson(outputs, y)
        return np.square(residuals, out=residuals)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return y - outputs if self.n_outputs == 1 else self.precision.astype(outputs.dtype)[:, None] * (y - outputs)

    def roots(self, outputs: Floats) -> Floats:
        return np.sqrt(self.precision).astype(outputs.dtype)[:, None].repeat(outputs.shape[-1], axis=1)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        residuals = y - outputs
        if self.n_outputs > 1:
            residuals *= np.sqrt(self.precision).astype(outputs.dtype)[:, None]
        return residuals

    @property
    def deviance_units(self) -> Floats:
        return self.output_scale**2 / self.precision
