"""Laplace's approximation: a fitted network as a linear model in its estimates, with the curvature A = J'WJ + prior.

The estimates are the weights and the family's ancillary parameters. Random effects are eliminated, as they are in the
fit (`nnstat.fitting.arrow`): they follow the estimates. The posterior, the debiasing step, the tests of shape and the
leverages all take A from here.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers, is_nested
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.ancillary import is_free
from nnstat.fitting.arrow import Arrow, Elimination
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.network import Network
from nnstat.inference.covariance.gram import gram_sums
from nnstat.inference.covariance.inverses import Inverse, Whitener, invert, outer_product
from nnstat.inference.covariance.layer_pairs import LayerPairs, has_many_outputs
from nnstat.predictor.features import Features
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Component

_LEAST_INFORMATION = 0.01  # a standard error of 10 on an ancillary parameter's unconstrained scale


def _empty() -> Floats:
    return np.zeros((0, 0))


def _positive(information: Floats) -> Floats:
    """With any negative eigenvalue reversed. Away from a maximum, rounding would decide which direction was dropped."""
    values, vectors = np.linalg.eigh(np.nan_to_num(information))
    return information if values[0] >= 0 else vectors * np.abs(values) @ vectors.T


@dataclass(frozen=True, eq=False)
class Laplace:
    """A network with its curvature. `at` passes over the rows, and `inverted` then finds the root.

    Attributes
    ----------
    network
    root : (P, k)
        ``root @ root.T`` is A^-1.
    elimination
        How any random effects follow the estimates.
    information : (P, P)
        A without the weights' penalty.
    score : (P,)
    inverse
        A's null space.
    within : (effects,), optional
        Which random effects lie within clusters. Those count as part of a cluster's noise, as in the marginal model,
        so that a sandwich takes their variance from the clusters' scores and not from their prior.
    """

    network: Network
    root: Floats = field(default_factory=_empty)
    elimination: Elimination | None = None
    information: Floats = field(default_factory=_empty)
    score: Floats = field(default_factory=_empty)
    inverse: Inverse | None = None
    within: Flags | None = None

    @classmethod
    def at(
        cls, network: Network, data: Data[Observations], observed: bool = False, moving: Integers | None = None
    ) -> "Laplace":
        """With Fisher's information, unless `observed`. If only some weights are `moving`, the rest have zeros."""
        family = network.family
        size = len(network.params)
        if observed and not network.predictor.random:
            score, matrix = data.sum(
                lambda block: ((part := network.evaluate(block)).gradient(), observed_gram(part)),
                jacobian_width(network),
            )
        else:
            score, matrix, *by_level = gram_sums(network, data, moving)
        border = np.zeros((0, network.predictor.n_params))
        if len(family.ancillary):
            is_joint = observed and not family.has_glm_errors
            by_ancillary, corner, border = data.sum(
                lambda block: network.evaluate(block).ancillary_derivatives(is_joint)
            )
            # One that is at a bound, or so near that the likelihood is flat, has no error, and adds none to the others.
            free = is_free(family, by_ancillary) & (np.diag(corner) > _LEAST_INFORMATION)
            border = border * free[:, None]
            corner = _positive(corner * np.outer(free, free)) * np.outer(free, free)
            score = np.concatenate([score, by_ancillary])
            matrix = np.block([[matrix, border[:, :size].T], [border[:, :size], corner]])
        if not network.predictor.random:
            return cls(network, information=matrix, score=score)
        cross, own = by_level
        arrow = Arrow.of(network.predictor, matrix, np.hstack([cross, border[:, size:].T]), own, single=False)
        matrix, elimination = arrow.eliminate(network.effect_penalty)
        return cls(network, elimination=elimination, information=matrix, score=score)

    def inverted(self, free: Integers | None = None, ridge: Floats | None = None) -> "Laplace":
        """With the root of A^-1: of the block of the `free` estimates, and under another `ridge` than the penalty."""
        ridge = self.penalty if ridge is None else ridge
        own = slice(None) if free is None else free
        matrix = self.information.copy() if free is None else self.information[np.ix_(free, free)]
        matrix[np.diag_indices(len(matrix))] += ridge[own]
        inverse = invert(matrix)
        root = np.zeros((len(ridge), inverse.root.shape[1]))
        root[own] = inverse.root
        return replace(self, root=root, inverse=inverse)

    def overlap(self, held: Integers) -> Floats:
        """O (held, k) for estimates that were not free. Once the free ones follow them, their curvature loses O O'."""
        return self.whitener(self.information[held].T).T

    def solve(self, gradients: Floats) -> Floats:
        """A^-1 times gradients by the estimates and any random effects."""
        if self.elimination is None:
            return self.root @ (self.root.T @ gradients)
        return self.elimination.completed(self.root @ (self.root.T @ self.elimination.reduced(gradients)), gradients)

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
        return replace(self, within=np.repeat(nested, predictor.random_sizes))

    @cached_property
    def marginal(self) -> "Laplace":
        """The same, but the effects that are `within` clusters do not follow the estimates."""
        if self.elimination is None or self.within is None:
            return self
        return Laplace(
            self.network,
            self.root,
            replace(self.elimination, coupling=self.elimination.coupling * ~self.within[:, None]),
        )

    def unseen_by_clusters(self, representers: Floats) -> Floats:
        """The covariance (E, E) at unit dispersion that the other random effects take out of the clusters' scores.

        With rho the effects' part (effects, E) of A^-1 g and L their penalty, it is rho' L D^-1 L rho.
        """
        assert self.elimination is not None
        pulls = representers * (self.network.effect_penalty * (1 if self.within is None else ~self.within))[:, None]
        return pulls.T @ self.elimination.inverse.solve(pulls)

    @property
    def penalty(self) -> Floats:
        """The decay on each estimate."""
        return np.pad(self.network.penalty, (0, len(self.network.family.ancillary)))

    @property
    def prior(self) -> Floats:
        """The part (P, P) of A that is not the Jacobian's own."""
        if self.elimination is None:
            return np.diag(self.penalty)
        assert self.marginal.elimination is not None
        coupling = self.marginal.elimination.coupling
        return np.diag(self.penalty) + (coupling.T * self.network.effect_penalty) @ coupling

    @property
    def edf(self) -> float:
        """The trace of the hat matrix, and one for each of the family's ancillary parameters."""
        network = self.network
        root = self.root
        at_bounds = np.count_nonzero(~root[len(network.params) :].any(axis=1))
        edf = root.shape[1] + at_bounds - self.penalty @ np.einsum("pk,pk->p", root, root)
        if self.elimination is not None:
            variances = self.elimination.variances(root)
            edf += len(variances) - network.effect_penalty @ variances
        return float(edf)

    @property
    def weights_edf(self) -> float:
        """`edf` without the random effects'."""
        return replace(self, elimination=None).edf

    def jacobian(self, forward: Forward, seeds: Floats, by_ancillary: Floats | None = None) -> Floats:
        """Derivatives (P, r * n) of combinations (m, r, n) of the outputs, given any (e, r, n) by `ancillary`."""
        jacobian = forward.jacobian(seeds).reshape(-1, seeds[0].size)
        ancillary = len(self.network.family.ancillary)
        if ancillary:
            shape = ancillary, jacobian.shape[1]
            jacobian = np.vstack([jacobian, np.zeros(shape) if by_ancillary is None else by_ancillary.reshape(shape)])
        if self.elimination is not None:
            jacobian -= (forward.random_jacobian(seeds).T @ self.elimination.coupling).T
        return jacobian

    @cached_property
    def whitener(self) -> Whitener:
        """What multiplies gradients by `root.T`."""
        return Whitener(self.root)

    @cached_property
    def _by_layers(self) -> tuple[LayerPairs, list[Floats]]:
        layers = LayerPairs.of(self.network, np.count_nonzero(self.root, axis=1) > 0)
        return layers, layers.covariance_tables(outer_product(self.root[layers.places]))

    def covariances_by_layers(self, forward: Forward, seeds: Floats, by_ancillary: Floats | None = None) -> Floats:
        """Each row's covariance (n, r, r) of the combinations in `jacobian`, for a network that `has_many_outputs`."""
        layers, tables = self._by_layers
        if by_ancillary is None:
            by_ancillary = np.zeros((len(self.network.family.ancillary), *seeds.shape[1:]))
        return layers.covariances(tables, forward, seeds, by_ancillary)

    def whitened(self, forward: Forward, seeds: Floats) -> Floats:
        """`root.T` times the `jacobian`, (k, r * n), in the root's precision."""
        return self.whitener(self.jacobian(forward, seeds))

    def scores(self, part: BlockEvaluation, seeds: Floats | None = None) -> Floats:
        """Each row's score (P, n), or that for another score (m, n) on the outputs."""
        by_ancillary = part.likelihood.ancillary_scores(part.outputs, part.rows.y) * part.rows.weights
        return self.marginal.jacobian(part.forward, (part.score if seeds is None else seeds)[:, None], by_ancillary)

    def leverages(self, part: BlockEvaluation) -> Floats:
        """The hat matrix's block (n, m, m) for one observation of each row."""
        root = part.root
        if has_many_outputs(self.network):
            hats = self.covariances_by_layers(part.forward, root)
        else:
            whitened = self.whitened(part.forward, root).reshape(self.root.shape[1], *root.shape[1:])
            hats = np.einsum("kin,kjn->nij", whitened, whitened)
        if self.elimination is not None:
            own = self.elimination.inverse.quadratic(part.forward.random_jacobian(root)).reshape(-1, len(part.rows))
            hats += own.T[:, :, None] * np.eye(len(own))
        return hats / part.rows.safe_counts[:, None, None]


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
