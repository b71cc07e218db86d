"""Independent responses from one of statsmodels' exponential families, one for each output."""

import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats, standard_deviation
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.families.base import Canonical, Family
from nnstat.families.information import Diagonal, Information
from nnstat.families.linked import LinkedMean
from nnstat.families.outcome import Outcome

_MARGIN = 1e-3  # on the outputs' scale; the information at a boundary itself is infinite


@dataclass(frozen=True, eq=False, kw_only=True)
class GLM(LinkedMean):
    """Any statsmodels family. Those that nnstat knows are subclasses, which add their distribution.

    Attributes
    ----------
    base
        The statsmodels family, whose link is `link`.
    """

    name = "glm"
    has_scale = True
    is_continuous = True
    has_deviance = True
    bounds = (0.0, np.inf)
    output_variance = 0.5
    default_loss = "deviance"
    statsmodels: ClassVar[type[sm.Family]] = sm.Family

    base: sm.Family = None

    def read(self, response: Outcome, link: sm.links.Link | None) -> Family:
        if link is not None and not self.takes(link):
            raise ValueError(f"link={type(link).__name__.lower()!r} does not suit family={self.name!r}.")
        return self.around(self.usual_base(copy.deepcopy(link)), response)

    @classmethod
    def takes(cls, link: sm.links.Link) -> bool:
        """Whether the link suits the family."""
        return type(link) in cls.statsmodels.links

    @classmethod
    def usual_base(cls, link: sm.links.Link | None) -> sm.Family:
        """The statsmodels family that the name stands for."""
        return cls.statsmodels(link, check_link=False)

    def around(self, base: sm.Family, response: Outcome) -> "GLM":
        """The family for a statsmodels one, once the response is checked."""
        family = self.for_response(response, base.link, len(response.names), base=base)
        response.require_numbers(family.label)
        family.check_range(response)
        return family

    def check_range(self, response: Outcome) -> None:
        """Refuse values that the family cannot have."""
        response.require(self.label, response.values >= 0, "values that are not negative")

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        if not isinstance(self.link, sm.links.Power):  # only their linear predictors carry the response's units
            return self
        sd = self.response_scale(endog, weights, options["scale_responses"])
        scale = sd * np.abs(self.link.deriv(endog @ weights))
        mantissa, exponent = np.frexp(
            scale
        )  # its last digits depend on the order of the rows, and would reach the search
        return replace(self, output_scale=np.ldexp(mantissa.astype("float32").astype(float), exponent))

    @staticmethod
    def response_scale(endog: Floats, weights: Floats, separately: bool) -> Floats:
        """The standard deviation of each response, or for all their geometric mean."""
        sd = standard_deviation(endog, weights)
        return sd if separately else np.exp(np.log(sd).mean()) * np.ones(len(endog))

    @property
    def is_reversible(self) -> bool:
        """Whether reversing the response only reverses the outputs."""
        return False

    def canonical(self, y: Floats, weights: Floats, has_bias: bool) -> Canonical:
        lead = y[:, :SMALL_SAMPLE]
        keys = (lead - lead.mean(axis=1, keepdims=True)) @ np.random.default_rng(0).normal(size=lead.shape[1])
        order = np.argsort(np.abs(keys))
        permutation = np.diag(np.where((keys < 0) & self.is_reversible, -1.0, 1.0))[order]
        family = replace(
            self, location=self.location[order], output_scale=self.output_scale[order], precision=self.precision[order]
        )
        return Canonical(family, permutation @ y, np.zeros(len(y)), permutation)

    @property
    def boundaries(self) -> tuple[float, ...]:
        if self.is_continuous:
            return ()
        if isinstance(self.link, sm.links.Log):
            return (0.0,) if self.bounds[1] == 1 else ()
        is_identity = isinstance(self.link, sm.links.Power) and self.link.power == 1
        return tuple(filter(np.isfinite, self.bounds)) if is_identity else ()

    @property
    def has_pole(self) -> bool:
        return isinstance(self.link, sm.links.Power) and self.link.power < 0

    def clipped(self, outputs: Floats) -> Floats:
        if not self.boundaries:
            return outputs
        ends = (self.link(np.array(self.bounds, float))[:, None] - self.location) / self.output_scale
        low, high = ends[..., None].astype(outputs.dtype)
        return np.clip(outputs, low + _MARGIN, high - _MARGIN)

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        mean = y @ weights / weights.sum()
        if isinstance(self.link, sm.links.Logit):  # probit and the other links to a probability are its subclasses
            mean = np.clip(mean, 1e-9, 1 - 1e-9)
        elif not self.has_scale:
            mean = np.maximum(mean, 1e-9)
        return (self.link(mean) - self.location) / self.output_scale

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        return self.observation_loglike(outputs, y, np.ones(y.shape[-1]), None, np.ones(len(y)))

    def observation_loglike(
        self, outputs: Floats, y: Floats, weights: Floats, trials: Floats | None, scales: Floats
    ) -> Floats:
        parts = zip(y, self.mean(outputs), scales * self.deviance_units)
        return np.array([self.base.loglike_obs(values, mean, weights, scale) for values, mean, scale in parts])

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        mean = self.mean(outputs)
        low, high = self.bounds
        deviances = self.precision[:, None] * self.base.resid_dev(np.broadcast_to(y, mean.shape), mean) ** 2
        return np.where((mean > low) & (mean <= high), deviances, np.inf)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return (self.roots(outputs) * self.pearson(outputs, y)).astype(outputs.dtype, copy=False)

    def information(self, outputs: Floats, y: Floats) -> Information:
        return Diagonal(self.roots(outputs).astype(outputs.dtype, copy=False))

    def roots(self, outputs: Floats) -> Floats:
        """The square root (..., m, n) of each output's information."""
        linear = self.linear(outputs)
        return (
            self._inverse_sd(self.link.inverse(linear)) * self.output_scale[:, None] * self.link.inverse_deriv(linear)
        )

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        mean = self.mean(outputs)
        return (y - mean) * self._inverse_sd(mean)

    def observed_information(self, outputs: Floats, y: Floats) -> Floats:
        if self.is_canonical:
            return super().observed_information(outputs, y)
        mean = self.mean(outputs)
        root = self.information(outputs, y).root()
        variance_slope = self.base.variance.deriv(mean.ravel()).reshape(mean.shape) / self.base.variance(mean)
        return root**2 * (1 + (y - mean) * (variance_slope + self.link.deriv2(mean) / self.link.deriv(mean)))

    def _inverse_sd(self, mean: Floats) -> Floats:
        return np.sqrt(self.precision[:, None] / np.maximum(self.base.variance(mean), 1e-300))

    @property
    def deviance_units(self) -> Floats:
        return 1 / self.precision

    def variance(self, mean: Floats) -> Floats:
        return self.base.variance(mean)

    def mean_deviances(self, observed: Floats, mean: Floats) -> Floats:
        return np.where(np.isinf(mean), np.inf, self.base.resid_dev(observed, mean) ** 2)

    @property
    def label(self) -> str:
        return type(self.base).__name__.lower() if self.name == GLM.name else self.name

    @property
    def public(self) -> Any:
        return self.base
