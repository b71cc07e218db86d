"""The log-likelihood of a network, with its exact derivatives by the standardised weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlogy
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats
from nnstat.blocks import jacobian_blocks, map_blocks, row_blocks, sum_blocks
from nnstat.fitting.record import Network
from nnstat.inference.covariance import blocks_for, observed_information
from nnstat.network.families import Family, LeastSquares, Multinomial
from nnstat.standard.prepare import Observations


def deviance_units(family: Family) -> Floats:
    """What takes each response's standardised deviance, or its dispersion, to the data's units."""
    if isinstance(family, Multinomial):
        return np.ones(1)
    return (family.spread**2 if isinstance(family, LeastSquares) else 1) / family.precision


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A network on its data.

    Attributes
    ----------
    network, data
    scale
        The dispersion in the standardised deviance's units, for the gamma and its like. Gaussian variances are
        profiled out, and counts and classes have none.
    pooled
        Whether gaussian responses share one variance.
    """

    network: Network
    data: Observations
    scale: float
    pooled: bool

    @cached_property
    def unit_deviances(self) -> Floats:
        """The standardised deviance (responses, n) of one observation of unit weight in each row."""

        def on_block(block: slice) -> Floats:
            patch = self.network.patch(self.data[block])
            return np.where(patch.rows.weights > 0, patch.family.deviances(patch.outputs, patch.rows.y), 0)

        return np.hstack(list(map_blocks(on_block, row_blocks(len(self.data)))))

    @property
    def deviance_units(self) -> Floats:
        """What takes each response's standardised deviance to the data's units."""
        return deviance_units(self.network.family)

    @cached_property
    def scales(self) -> Floats:
        """The dispersion that divides each response's standardised deviance."""
        deviances = self.unit_deviances @ self.data.weights
        if not self._is_profiled:
            return np.full(len(deviances), self.scale if self.network.family.has_scale else 1.0)
        return (np.full_like(deviances, deviances.mean()) if self.pooled else deviances) / self.data.counts.sum()

    def by_row(self) -> Floats:
        """The log-likelihood of each row, its frequency included."""
        data, family = self.data, self.network.family
        used = data.counts > 0
        each = np.where(used, data.weights, 1) / np.where(used, data.counts, 1)
        scales = (self.scales * self.deviance_units)[:, None]
        if self._is_profiled:
            saturated = -0.5 * np.log(2 * np.pi * scales / each)
        elif isinstance(family, Multinomial):
            saturated = np.zeros((1, 1))
        elif isinstance(family.base, glm.Binomial):
            trials, y = 1 if data.trials is None else np.where(used, data.trials, 1), data.endog
            ways = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
            saturated = each * (ways / trials + xlogy(y, y) + xlogy(1 - y, 1 - y))
        else:
            parts = zip(data.endog, self.network.predict(data.exog, data.offset), scales[:, 0])
            total = sum(family.base.loglike_obs(y, mean, each, scale) for y, mean, scale in parts)
            return np.where(used, data.counts * total, 0)
        return np.sum(data.counts * saturated - 0.5 * data.weights * self.unit_deviances / self.scales[:, None], axis=0)

    def scores_by_row(self) -> Floats:
        """The derivative (P, n) of each row's log-likelihood. Their sum is exact for profiled variances too."""
        scales = self.scales[:, None]

        def on_block(block: slice) -> Floats:
            patch = self.network.patch(self.data[block])
            return patch.jacobian((patch.score / scales)[:, None])

        return np.hstack(list(map_blocks(on_block, blocks_for(self.network, self.data))))

    def score(self) -> Floats:
        """The derivative (P,) of the log-likelihood."""
        return self._response_scores().sum(axis=0)

    def hessian(self) -> Floats:
        """The second derivative (P, P) of the log-likelihood."""
        architecture, scales = self.network.architecture, self.scales[:, None]
        directions = np.eye(architecture.n_params)

        def on_block(block: slice) -> Floats:
            patch = self.network.patch(self.data[block])
            bending = patch.forward.pull_derivative(patch.score / scales, directions)
            return bending - observed_information(patch, scales)

        width = sum(architecture.hidden) + architecture.n_outputs
        hessian = sum_blocks(on_block, jacobian_blocks(len(self.data), architecture.n_params * width))
        if self._is_profiled:  # the variances move with the weights
            scores, nobs = self._response_scores(), self.data.counts.sum()
            if self.pooled:
                scores, nobs = scores.sum(axis=0, keepdims=True), nobs * len(scores)
            hessian += 2 * scores.T @ scores / nobs
        return hessian

    @property
    def _is_profiled(self) -> bool:
        return isinstance(self.network.family.base, glm.Gaussian)

    def _response_scores(self) -> Floats:
        selectors = (np.eye(len(self.scales)) / self.scales)[:, :, None]

        def on_block(block: slice) -> Floats:
            patch = self.network.patch(self.data[block])
            return patch.forward.pull(selectors * patch.score)

        return sum_blocks(on_block, row_blocks(len(self.data)))
