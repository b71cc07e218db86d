"""Families: the loss on the network's outputs, with its gradient and curvature.

Outputs are (..., m, n) and standardised: the linear predictor in the data's units is
``location + output_map @ outputs``. Everything here is for one row of unit weight, at unit dispersion.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import helmert
from scipy.special import expit, xlogy
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats, Integers
from nnstat.network.information import Classes, Diagonal, Information, diagonal, drop_class


@dataclass(frozen=True, eq=False)
class Family:
    """Independent responses from a statsmodels family, one for each output.

    Attributes
    ----------
    base
        The statsmodels family, with its link.
    location, spread : (m,)
        Take the outputs to the linear predictor.
    precision : (m,)
        The weight of each response's deviance.
    """

    base: glm.Family
    location: Floats
    spread: Floats
    precision: Floats

    @property
    def n_outputs(self) -> int:
        """The number of outputs that the network needs."""
        return len(self.spread)

    @property
    def output_map(self) -> Floats:
        """The matrix that takes the outputs to the linear predictor."""
        return np.diag(self.spread)

    @cached_property
    def has_scale(self) -> bool:
        """Whether the distribution has a free scale, as the gaussian and gamma do."""
        return not isinstance(self.base, glm.Binomial | glm.Poisson | glm.NegativeBinomial)

    def with_alpha(self, alpha: float) -> "Family":
        """A negative binomial family with another dispersion."""
        base = copy.copy(self.base)
        base.alpha, base.variance = alpha, glm.varfuncs.NegativeBinomial(alpha)
        return replace(self, base=base)

    def encode(self, endog: Floats) -> Floats:
        """The response (m, n) in the form that `deviances` and `score` take."""
        return endog

    def encode_offset(self, offset: Floats | None) -> Floats | None:
        """An offset (n,) on the linear predictor as one (m, n) on the outputs."""
        return None if offset is None else offset / self.spread[:, None]

    def linear(self, outputs: Floats) -> Floats:
        """The linear predictor in the data's units."""
        return self.location[:, None] + self.spread[:, None] * outputs

    def mean(self, outputs: Floats) -> Floats:
        """The mean (k, n) in the data's units: one row for each response or class."""
        return self.base.link.inverse(self.linear(outputs))

    def mean_slope(self, outputs: Floats) -> Floats:
        """The derivative of the mean by the outputs, as seeds (m, k, n)."""
        return diagonal(self.spread[:, None] * self.base.link.inverse_deriv(self.linear(outputs)))

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        """Constant outputs (m,) that fit the encoded response's mean, kept off the edge of its range."""
        mean = y @ weights / weights.sum()
        if isinstance(self.base.link, glm.links.Logit):  # probit and the other links to a chance are its subclasses
            mean = np.clip(mean, 1e-9, 1 - 1e-9)
        elif not self.has_scale:
            mean = np.maximum(mean, 1e-9)
        return (self.base.link(mean) - self.location) / self.spread

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        """Unit deviances (..., m, n), not finite where the mean leaves its range."""
        mean = self.mean(outputs)
        deviances = self.precision[:, None] * self.base.resid_dev(np.broadcast_to(y, mean.shape), mean) ** 2
        if isinstance(self.base, glm.Gaussian):
            return deviances
        return np.where(
            (mean > 0) & (mean <= (1 if isinstance(self.base, glm.Binomial) else np.inf)), deviances, np.inf
        )

    def score(self, outputs: Floats, y: Floats) -> Floats:
        """Minus half the deviance's derivative by the outputs, (..., m, n)."""
        return (self._roots(outputs) * self.pearson(outputs, y)).astype(outputs.dtype, copy=False)

    def information(self, outputs: Floats) -> Information:
        """The variance of the score."""
        return Diagonal(self._roots(outputs).astype(outputs.dtype, copy=False))

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        """Pearson residuals (..., m, n): the score is the root of the information times these."""
        mean = self.mean(outputs)
        return (y - mean) * self._inverse_spread(mean)

    def observed_information(self, outputs: Floats, y: Floats) -> Floats:
        """Half the deviance's second derivative by the outputs, (m, m, n)."""
        root = self.information(outputs).root()
        if type(self) is not Family:  # the subclasses have canonical links, for which it is the Fisher information
            return np.einsum("irn,jrn->ijn", root, root)
        mean, link = self.mean(outputs), self.base.link
        bending = self.base.variance.deriv(mean.ravel()).reshape(mean.shape) / self.base.variance(mean)
        return root**2 * (1 + (y - mean) * (bending + link.deriv2(mean) / link.deriv(mean)))

    def _inverse_spread(self, mean: Floats) -> Floats:
        return np.sqrt(self.precision[:, None] / np.maximum(self.base.variance(mean), 1e-300))

    def _roots(self, outputs: Floats) -> Floats:
        linear, link = self.linear(outputs), self.base.link
        return self._inverse_spread(link.inverse(linear)) * self.spread[:, None] * link.inverse_deriv(linear)


class LeastSquares(Family):
    """Gaussian responses with the identity link, fitted on their standardised scale."""

    def encode(self, endog: Floats) -> Floats:
        return (endog - self.location[:, None]) / self.spread[:, None]

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return y @ weights / weights.sum()

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        residuals = self.pearson(outputs, y)
        return np.square(residuals, out=residuals)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return y - outputs if self.n_outputs == 1 else self.precision.astype(outputs.dtype)[:, None] * (y - outputs)

    def _roots(self, outputs: Floats) -> Floats:
        return np.sqrt(self.precision).astype(outputs.dtype)[:, None].repeat(outputs.shape[-1], axis=1)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        residuals = y - outputs
        if self.n_outputs > 1:
            residuals *= np.sqrt(self.precision).astype(outputs.dtype)[:, None]
        return residuals


class Logit(Family):
    """Binomial proportions with the logit link, in forms that stay exact far into the tails."""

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

    def _roots(self, outputs: Floats) -> Floats:
        root_odds = np.exp(-0.5 * np.minimum(np.abs(outputs), 60))
        return root_odds / (1 + root_odds**2)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        return self.score(outputs, y) / self._roots(outputs)


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """Classes, with outputs in orthonormal sum-to-zero coding so that no class is special to the penalty.

    Attributes
    ----------
    ranks : (m + 1,)
        Each class's place in an order that does not depend on the labels.
    """

    ranks: Integers

    @cached_property
    def coding(self) -> Floats:
        """The matrix (m + 1, m) that takes outputs to the classes' log chances, up to a constant."""
        return helmert(len(self.ranks)).T[self.ranks]

    @property
    def output_map(self) -> Floats:
        return self.coding[1:] - self.coding[0]

    def encode(self, endog: Floats) -> Floats:
        return (endog == np.arange(len(self.ranks))[:, None]).astype(float)

    def linear(self, outputs: Floats) -> Floats:
        return self.output_map @ outputs

    def mean(self, outputs: Floats) -> Floats:
        odds = np.exp(np.maximum(self._logits(outputs), -60))
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    def mean_slope(self, outputs: Floats) -> Floats:
        return self.information(outputs).centred_coding() * self.mean(outputs)

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return self.coding.T @ np.log(np.maximum(y @ weights / weights.sum(), 1e-6))

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        logits = self._logits(outputs)
        return 2 * (np.log(np.exp(logits).sum(axis=-2, keepdims=True)) - (y * logits).sum(axis=-2, keepdims=True))

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return self.coding.T.astype(outputs.dtype) @ (y - self.mean(outputs))

    def information(self, outputs: Floats) -> Classes:
        return Classes(self.coding.astype(outputs.dtype), self.mean(outputs), self.ranks)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        roots = np.sqrt(self.mean(outputs))
        return drop_class(y / roots - roots, roots, self.ranks)

    def _logits(self, outputs: Floats) -> Floats:
        logits = self.coding.astype(outputs.dtype) @ outputs
        logits -= logits.max(axis=-2, keepdims=True)
        return logits
