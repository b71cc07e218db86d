"""The covariance and the likelihood of all of a model's predictors together, by the estimates that are reported."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.fitting.dispersion_model import DispersionModel
from nnstat.fitting.network import Network
from nnstat.fitting.predictors import Predictors
from nnstat.inference.covariance.inverses import invert
from nnstat.inference.covariance.laplace import Laplace, jacobian_width
from nnstat.inference.covariance.posterior import Posterior, find_posterior
from nnstat.inference.covariance.rules import InferenceRules
from nnstat.inference.hypotheses.wald import raw_factor
from nnstat.inference.likelihood import Likelihood, row_likelihoods

_STEP = np.finfo(float).eps ** (1 / 3)  # of a central difference on a standardised scale


def location_posterior(predictors: Predictors, data: Data[Observations], rules: InferenceRules) -> Posterior:
    """The covariance of the location's estimates, given the rows as the fit weighed them."""
    network = predictors.location
    dispersion = predictors.dispersion
    if dispersion is None or not dispersion.weighs:
        return find_posterior(network, data, rules, dispersion)
    posterior = find_posterior(network, data, rules)
    if network.family.has_orthogonal_precision:
        return posterior
    return replace(posterior, factor=np.hstack([posterior.factor, _passed_on(network, data, dispersion)]))


def _passed_on(network: Network, data: Data[Observations], dispersion: DispersionModel) -> Floats:
    """The factor of A^-1 B (D - B' A^-1 B)^-1 B' A^-1, which the joint information [[A, B], [B', D]] adds to A^-1."""
    laplace = Laplace.at(network, data).inverted()

    def on_block(block: Observations) -> tuple[Floats, Floats]:
        part = network.evaluate(block)
        cross, own = (each * block.weights for each in network.family.precision_information(part.outputs, part.rows.y))
        slopes = dispersion.jacobian(network.family.linear(part.outputs), block.exog, block.dispersion_exog)
        return laplace.jacobian(part.forward, cross[:, None], own) @ slopes.T, (slopes * own) @ slopes.T

    cross, own = data.sum(on_block, jacobian_width(network))
    whitened = laplace.root.T @ cross
    information = own + np.diag(dispersion.network.penalty / 2) - whitened.T @ whitened
    # The bias repeats the family's own precision.
    moving = np.arange(len(own)) != dispersion.network.predictor.slices[-1].start
    return laplace.root @ whitened[:, moving] @ invert(information[np.ix_(moving, moving)]).root


@dataclass(frozen=True, eq=False)
class JointPosterior:
    """The uncertainty of every predictor. The dispersion's weights are taken to be uncorrelated with the others."""

    predictors: Predictors
    location: Posterior

    @property
    def edf(self) -> float:
        """The effective number of parameters."""
        dispersion = self.predictors.dispersion
        return self.location.edf + (dispersion.edf if dispersion else 0)

    @computing()
    def factor(self, matrix: Floats | None = None) -> Floats:
        """F with F F' the covariance of the estimates, or of a matrix times them. Unidentified rows are NaN."""
        if (dispersion := self.predictors.dispersion) is None:
            return raw_factor(self.location, matrix)
        if matrix is None:
            return block_diag(raw_factor(self.location), dispersion.factor)
        main, own = self.predictors.split(matrix)
        of_dispersion = own @ np.nan_to_num(dispersion.factor)
        of_dispersion[own[:, np.isnan(dispersion.factor).any(axis=1)].any(axis=1)] = np.nan
        return np.hstack([raw_factor(self.location, main), of_dispersion])


@dataclass(frozen=True, eq=False)
class JointLikelihood:
    """The log-likelihood and its derivatives. `scale` and `pooled` are as for `Likelihood`."""

    predictors: Predictors
    data: Data[Observations]
    scale: float
    pooled: bool

    @cached_property
    def given_dispersion(self) -> Likelihood:
        """The likelihood as a function of the location alone."""
        return Likelihood(self.predictors.location, self.predictors.with_precisions(self.data), self.scale, self.pooled)

    def scores_by_row(self) -> Floats:
        """The derivative (reported estimates, n) of each row's log-likelihood."""
        network = self.predictors.location
        scores = network.by_reported(self.given_dispersion.scores_by_row())
        if self.predictors.dispersion is None:
            return scores
        through_dispersion = joined(self.data, self._through_dispersion, jacobian_width(network))
        through_dispersion[: len(scores)] += scores
        return through_dispersion

    def score(self) -> Floats:
        """The derivative of the log-likelihood."""
        network = self.predictors.location
        score = network.by_reported(self.given_dispersion.score())
        if self.predictors.dispersion is None:
            return score
        total = self.data.sum(lambda block: self._through_dispersion(block).sum(axis=1), jacobian_width(network))
        total[: len(score)] += score
        return total

    def hessian(self) -> Floats:
        """The second derivative: exact under a constant dispersion, and else by differences of the score."""
        if self.predictors.dispersion is None:
            return self._exact_hessian()
        reported = self.predictors.reported
        slopes = [each.by_reported(np.eye(each.n_estimates)) for each in self.predictors.each]
        lengths = np.concatenate([np.linalg.norm(each, axis=1) for each in slopes])
        steps = _STEP / np.where(lengths > 0, lengths, 1)

        def score_at(change: Floats) -> Floats:
            return replace(self, predictors=self.predictors.with_reported(reported + change)).score()

        hessian = np.array([score_at(change) - score_at(-change) for change in np.diag(steps)]) / (2 * steps[:, None])
        return (hessian + hessian.T) / 2

    def _exact_hessian(self) -> Floats:
        likelihood = self.given_dispersion
        network = likelihood.network
        hessian = likelihood.hessian()
        if size := len(network.family.ancillary):  # they are reported on another scale
            score = network.by_reported(likelihood.score())[-len(network.family.ancillary_names) :]
            hessian[-size:, -size:] -= network.family.by_ancillary(
                lambda a: a.by_ancillary(lambda b: b.reported_ancillary(b.ancillary) @ score)
            )
        return network.by_reported(network.by_reported(hessian).T)

    def _through_dispersion(self, block: Observations) -> Floats:
        """Each row's dl / d log(phi) times d log(phi) / d estimates. The dispersion phi may read the location too."""
        network = self.predictors.location
        dispersion = self.predictors.dispersion
        assert dispersion is not None
        family = network.family
        forward, outputs = network.forward(block.exog, block.offset)

        def log_multiples(change: float) -> Floats:
            return np.log(dispersion.multiples(family.linear(outputs + change), block.exog, block.dispersion_exog))

        def likelihoods(logs: Floats) -> Floats:
            rows = block.with_precisions(family, np.exp(-logs))
            return row_likelihoods(network, rows, self.given_dispersion.scales)

        logs = log_multiples(0)
        by_log = (likelihoods(logs + _STEP) - likelihoods(logs - _STEP)) / (2 * _STEP)
        by_outputs = by_log * (log_multiples(_STEP) - log_multiples(-_STEP)) / (2 * _STEP)
        location = Laplace(network).jacobian(forward, by_outputs[None, None])
        is_free = ~np.isclose(logs[:, None], dispersion.limits, rtol=0, atol=_STEP**2).any(axis=1)
        own = dispersion.jacobian(family.linear(outputs), block.exog, block.dispersion_exog) * (by_log * is_free)
        return np.vstack([network.by_reported(location), dispersion.by_reported(own)])
