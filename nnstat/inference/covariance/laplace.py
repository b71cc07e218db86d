"""A fitted network as a linear model in its estimates: the Jacobian, the curvature A and its inverse.

The estimates are the weights and the family's ancillary parameters. Random intercepts are eliminated: they
follow the estimates.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers, is_nested
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.ancillary import is_free
from nnstat.fitting.arrow import Arrow, Elimination
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.network import Network
from nnstat.inference.covariance.gram import gram_sums
from nnstat.inference.covariance.inverses import Inverse, Whitener, invert
from nnstat.predictor.features import Features
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Component

_LEAST_INFORMATION = 0.01  # a standard error of 10 on an ancillary parameter's unconstrained scale


@dataclass(frozen=True, eq=False)
class Laplace:
    """A network with `root` (P, k), for which ``root @ root.T`` is A^-1.

    Attributes
    ----------
    network, root
    intercepts
        How any random effects follow the estimates.
    within : (effects,), optional
        Which random effects lie within clusters. Those count as part of a cluster's noise, as in the marginal model,
        so that a sandwich takes their variance from the clusters' scores and not from their prior.
    """

    network: Network
    root: Floats
    intercepts: Elimination | None = None
    within: Flags | None = None

    def for_clusters(self, rows: Observations) -> "Laplace":
        """With the random terms that are nested in the clusters of these rows marked as `within` them."""
        predictor = self.network.predictor
        if not predictor.random:
            return self
        assert rows.clusters is not None
        nested = []
        for term in predictor.random:
            codes = self.network.levels(term, rows.exog)
            is_known = (codes >= 0) & (rows.counts > 0)
            nested.append(is_nested(codes[is_known], rows.clusters[is_known]))
        return replace(self, within=np.repeat(nested, [where.stop - where.start for where in predictor.random_slices]))

    @cached_property
    def marginal(self) -> "Laplace":
        """The same, but the effects that are `within` clusters do not follow the estimates."""
        if self.intercepts is None or self.within is None:
            return self
        return Laplace(
            self.network, self.root, replace(self.intercepts, coupling=self.intercepts.coupling * ~self.within[:, None])
        )

    def unseen_by_clusters(self, representers: Floats) -> Floats:
        """The covariance (E, E) at unit dispersion that the other random effects take out of the clusters' scores.

        With rho the effects' part (effects, E) of A^-1 g and L their penalty, it is rho' L D^-1 L rho.
        """
        assert self.intercepts is not None
        pulls = representers * (self.network.intercept_penalty * (1 if self.within is None else ~self.within))[:, None]
        return pulls.T @ self.intercepts.inverse.solve(pulls)

    @property
    def penalty(self) -> Floats:
        """The decay on each estimate."""
        return np.pad(self.network.penalty, (0, len(self.network.family.ancillary)))

    @property
    def prior(self) -> Floats:
        """The part (P, P) of A that is not the Jacobian's own."""
        if self.intercepts is None:
            return np.diag(self.penalty)
        assert self.marginal.intercepts is not None
        coupling = self.marginal.intercepts.coupling
        return np.diag(self.penalty) + (coupling.T * self.network.intercept_penalty) @ coupling

    @property
    def edf(self) -> float:
        """The trace of the hat matrix, and one for each of the family's ancillary parameters."""
        network = self.network
        root = self.root
        at_bounds = np.count_nonzero(~root[len(network.params) :].any(axis=1))
        edf = root.shape[1] + at_bounds - self.penalty @ np.einsum("pk,pk->p", root, root)
        if self.intercepts is not None:
            variances = self.intercepts.variances(root)
            edf += len(variances) - network.intercept_penalty @ variances
        return float(edf)

    @property
    def weights_edf(self) -> float:
        """`edf` without the random effects'."""
        return replace(self, intercepts=None).edf

    def jacobian(self, forward: Forward, seeds: Floats, by_ancillary: Floats | None = None) -> Floats:
        """Derivatives (P, r * n) of combinations (m, r, n) of the outputs, given any (e, r, n) by `ancillary`."""
        jacobian = forward.jacobian(seeds).reshape(-1, seeds[0].size)
        ancillary = len(self.network.family.ancillary)
        if ancillary:
            shape = ancillary, jacobian.shape[1]
            jacobian = np.vstack([jacobian, np.zeros(shape) if by_ancillary is None else by_ancillary.reshape(shape)])
        if self.intercepts is not None:
            jacobian -= (forward.random_jacobian(seeds).T @ self.intercepts.coupling).T
        return jacobian

    @cached_property
    def _whitener(self) -> Whitener:
        return Whitener(self.root)

    def whitened(self, forward: Forward, seeds: Floats) -> Floats:
        """`root.T` times the `jacobian`, (k, r * n), in the root's precision."""
        return self._whitener(self.jacobian(forward, seeds))

    def scores(self, part: BlockEvaluation, seeds: Floats | None = None) -> Floats:
        """Each row's score (P, n), or that for another score (m, n) on the outputs."""
        by_ancillary = part.likelihood.ancillary_scores(part.outputs, part.rows.y) * part.rows.weights
        return self.marginal.jacobian(part.forward, (part.score if seeds is None else seeds)[:, None], by_ancillary)

    def leverages(self, part: BlockEvaluation) -> Floats:
        """The hat matrix's block (n, m, m) for one observation of each row."""
        counts = part.rows.counts
        root = part.root
        whitened = self.whitened(part.forward, root).reshape(self.root.shape[1], -1, len(counts))
        hats = np.einsum("kin,kjn->nij", whitened, whitened)
        if self.intercepts is not None:
            own = self.intercepts.inverse.quadratic(part.forward.random_jacobian(root)).reshape(-1, len(counts))
            hats += own.T[:, :, None] * np.eye(len(own))
        return hats / np.where(counts > 0, counts, 1)[:, None, None]


def forward_width(network: Network) -> int:
    """How many features and units a forward pass has for each row."""
    return (
        sum(len(each.features) + sum(each.hidden) for each in network.predictor.components)
        + network.predictor.n_outputs
    )


def jacobian_width(network: Network) -> int:
    """How many values the Jacobian has for each row."""
    return network.n_estimates * network.predictor.n_outputs


def widened(network: Network, features: Features) -> Network:
    """The same function, with weights of zero on more features. They come last in the output layer."""
    predictor = replace(
        network.predictor, components=(*network.predictor.components, Component(features, prior="flat"))
    )
    params, penalty = (np.pad(part, (0, predictor.n_weights - len(part))) for part in (network.params, network.penalty))
    return replace(network, predictor=predictor, params=params, penalty=penalty)


def each_output(outputs: Floats) -> Floats:
    """The seeds (m, m, n) that pick each of the outputs (m, n) in turn."""
    return np.broadcast_to(np.eye(len(outputs))[:, :, None], (len(outputs), *outputs.shape))


def observed_gram(part: BlockEvaluation, scales: Floats | float = 1.0) -> Floats:
    """J'WJ with the deviance's own second derivative by the outputs for W, in place of its expectation."""
    weights = part.family.observed_information(part.outputs, part.rows.y) * part.rows.weights / scales
    return part.jacobian(each_output(part.outputs)) @ part.jacobian(weights).T


class ReducedCurvature(NamedTuple):
    """A without the weights' decay, how any random intercepts were eliminated from it, and the estimates' score."""

    matrix: Floats
    intercepts: Elimination | None
    score: Floats


def curvature(
    network: Network, data: Data[Observations], observed: bool = False, moving: Integers | None = None
) -> ReducedCurvature:
    """Pass over the rows. If only some weights are `moving`, the others' entries mean nothing."""
    family = network.family
    size = len(network.params)
    if observed and not network.predictor.random:
        score, matrix = data.sum(
            lambda block: ((part := network.evaluate(block)).gradient(), observed_gram(part)), jacobian_width(network)
        )
    else:
        score, matrix, *by_level = gram_sums(network, data, moving)
    border = np.zeros((0, network.predictor.n_params))
    if len(family.ancillary):
        is_joint = observed and not family.has_glm_errors
        by_ancillary, corner, border = data.sum(lambda block: network.evaluate(block).ancillary_derivatives(is_joint))
        # One that is at a bound, or so near that the likelihood is flat, has no error, and adds none to the others.
        free = is_free(family, by_ancillary) & (np.diag(corner) > _LEAST_INFORMATION)
        border = border * free[:, None]
        corner = corner * np.outer(free, free)
        score = np.concatenate([score, by_ancillary])
        matrix = np.block([[matrix, border[:, :size].T], [border[:, :size], corner]])
    if not network.predictor.random:
        return ReducedCurvature(matrix, None, score)
    cross, own = by_level
    arrow = Arrow.of(network.predictor, matrix, np.hstack([cross, border[:, size:].T]), own, single=False)
    return ReducedCurvature(*arrow.eliminate(network.intercept_penalty), score)


def linearise(network: Network, data: Data[Observations], observed: bool = False) -> tuple[Laplace, Inverse]:
    """Invert A, which holds Fisher's information unless `observed`."""
    matrix, intercepts, _ = curvature(network, data, observed)
    matrix[np.diag_indices(len(network.penalty))] += network.penalty
    inverse = invert(matrix)
    return Laplace(network, inverse.root, intercepts), inverse
