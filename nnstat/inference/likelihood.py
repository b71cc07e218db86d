"""The log-likelihood of a network, with its exact derivatives by the weights and the ancillary parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.inference.covariance.laplace import Laplace, jacobian_width, observed_gram


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A network on its data. Any random effects are taken as they were fitted.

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
    data: Data[Observations]
    scale: float
    pooled: bool

    @cached_property
    def deviances(self) -> Floats:
        """The standardised deviance of each response."""
        network = self.network
        return self.data.sum(lambda block: unit_deviances(network, block) @ block.weights)

    @cached_property
    def scales(self) -> Floats:
        """The dispersion that divides each response's standardised deviance."""
        family = self.network.family
        if not family.is_normal:
            return np.full(len(family.responses), self.scale if family.has_scale else 1.0)
        deviances = self.deviances
        return (np.full_like(deviances, deviances.mean()) if self.pooled else deviances) / self.data.nobs

    def total(self) -> float:
        """The log-likelihood."""
        network = self.network
        scales = self.scales
        return float(self.data.sum(lambda block: row_likelihoods(network, block, scales).sum()))

    def by_row(self) -> Floats:
        """The log-likelihood of each row, its frequency included."""
        network = self.network
        scales = self.scales
        return joined(self.data, lambda block: row_likelihoods(network, block, scales))

    def scores_by_row(self) -> Floats:
        """The derivative (P, n) of each row's log-likelihood. Their sum is exact for profiled variances too."""
        network = self.network
        scales = self.scales[:, None]
        local = Laplace(network)

        def on_block(block: Observations) -> Floats:
            part = network.evaluate(block)
            return local.scores(part, part.score / scales)

        return joined(self.data, on_block, jacobian_width(network))

    def score(self) -> Floats:
        """The derivative (P,) of the log-likelihood."""
        return np.concatenate([self._response_scores().sum(axis=0), self._by_ancillary[0]])

    def hessian(self) -> Floats:
        """The second derivative (P, P) of the log-likelihood."""
        network = self.network
        scales = self.scales[:, None]
        predictor = network.predictor
        directions = np.eye(predictor.n_weights)

        def on_block(block: Observations) -> Floats:
            part = network.evaluate(block)
            return part.forward.vjp_derivative(part.score / scales, directions) - observed_gram(part, scales)

        hessian = self.data.sum(on_block, predictor.n_weights * (sum(predictor.hidden) + predictor.n_outputs))
        if network.family.is_normal:  # the variances move with the weights
            scores = self._response_scores()
            nobs = self.data.nobs
            if self.pooled:
                nobs = nobs * len(scores)
                scores = scores.sum(axis=0, keepdims=True)
            hessian += 2 * scores.T @ scores / nobs
        _, corner, border = self._by_ancillary
        border = border[:, : predictor.n_weights]
        return np.block([[hessian, -border.T], [-border, -corner]])

    @cached_property
    def _by_ancillary(self) -> tuple[Floats, Floats, Floats]:
        network = self.network
        if not len(network.family.ancillary):
            return np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(network.params)))
        return self.data.sum(lambda block: network.evaluate(block).ancillary_derivatives(observed=True))

    def _response_scores(self) -> Floats:
        network = self.network
        selectors = (np.eye(len(self.scales)) / self.scales)[:, :, None]
        return self.data.sum(lambda block: (part := network.evaluate(block)).forward.vjp(selectors * part.score))


def unit_deviances(network: Network, block: Observations) -> Floats:
    """The standardised deviance (responses, n) of one observation of unit weight in each row."""
    part = network.evaluate(block)
    return np.where(block.weights > 0, network.family.deviances(part.outputs, part.rows.y), 0)


def row_likelihoods(network: Network, block: Observations, scales: Floats) -> Floats:
    """The log-likelihood (n,) of each row of a block, at these dispersions."""
    part = network.evaluate(block)
    used = block.counts > 0
    weights = np.where(used, block.unit_weights, 1)
    each = network.family.observation_loglike(part.outputs, part.rows.y, weights, block.trials, scales)
    return np.where(used, block.counts * each.sum(axis=0), 0)
