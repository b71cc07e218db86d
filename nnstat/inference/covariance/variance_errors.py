"""The errors of the random effects' estimated covariances, and the degrees of freedom that follow from them.

They are held as k independent changes of one standard error each, so the variance that they give to any smooth function
is the sum of the squares of its k changes.
"""

from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.fitting.new_groups import NewGroups
from nnstat.fitting.variance_components import VarianceScore, inverse_root
from nnstat.inference.covariance.inverses import square_root
from nnstat.inference.covariance.laplace import Laplace

_LEAST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class VarianceErrors:
    """The k changes.

    Attributes
    ----------
    changes
        For each term (k, q, q): of the covariance of u, which is I in units of the dispersion.
    log_scale : (k,)
        Of the logarithm of the dispersion.
    moves : (P, k)
        Of the network's estimates. In the gaussian family those are orthogonal to the covariances, and these are zero.
    is_singular
        Whether a variance is zero, or a correlation is 1 or -1.
    """

    changes: list[Floats]
    log_scale: Floats
    moves: Floats
    is_singular: bool

    def of_covariances(self, network: Network, scale: float) -> list[Floats]:
        """The changes (k, inputs, inputs) in each term's `NewGroups.covariances`."""
        predictor = network.predictor
        found = []
        for term, where, changes in zip(predictor.random, predictor.random_slices, self.changes):
            relative = changes + self.log_scale[:, None, None] * np.eye(term.width)
            variance = scale * network.inflation / network.all_penalty[where.start]
            found.append(variance * term.factor @ relative @ term.factor.T)
        return found

    def likelihood_bias(self, local: Laplace, scale: float) -> Floats:
        """A factor of the covariance that the estimates lose because maximum likelihood understates the variances.

        It takes the weights for known. REML would add the weights' share of Var(u | y) to the score, and one step of
        scoring turns that into a rise in the covariances. With G groups and p terms between them it is p / G.
        """
        network = local.network
        assert local.elimination is not None
        whitened = (local.elimination.coupling @ local.root).T * np.sqrt(network.effect_penalty)
        parts = network.predictor.random_parts(whitened)
        pairs = list(zip(self.changes, parts))
        steps = (
            sum(np.einsum("kij,ij->k", changes, np.einsum("elim,eljm->ij", part, part)) for changes, part in pairs) / 2
        )
        rise = np.zeros((len(whitened), len(whitened)))
        for changes, part in pairs:
            values, vectors = np.linalg.eigh(np.einsum("k,kij->ij", steps, changes))
            scaled = np.einsum("elim,ij->eljm", part, vectors * np.sqrt(np.maximum(values, 0))).reshape(len(part), -1)
            rise += scaled @ scaled.T
        return np.sqrt(scale) * local.root @ square_root(rise)

    def shifted(self, network: Network, scale: float, length: float) -> list[NewGroups]:
        """The covariances at a start, and then after this share of each change.

        The start is raised by the sizes of those steps, so that none of them takes a singular covariance below zero.
        """
        groups = NewGroups.of(network, scale)
        paths = []
        for covariance, changes in zip(groups.covariances, self.of_covariances(network, scale)):
            values, vectors = np.linalg.eigh(length * changes)
            start = covariance + np.einsum("kia,ka,kja->ij", vectors, np.abs(values), vectors)
            paths.append([start, *(start + length * changes)])
        return [replace(groups, covariances=covariances) for covariances in zip(*paths)]

    def of_variances(self, network: Network, scale: float, variances: Floats, representers: Floats) -> Floats:
        """The changes (k, E) in the variances ``scale * g'A^-1 g``, given the effects' part (effects, E) of A^-1 g."""
        found = np.outer(self.log_scale, variances)
        parts = network.predictor.random_parts(representers.T * np.sqrt(scale * network.effect_penalty))
        for changes, part in zip(self.changes, parts):
            found += np.einsum("kij,eij->ke", changes, np.einsum("elim,eljm->eij", part, part))
        return found


def variance_errors(local: Laplace, data: Data[Observations], scale: float, df_resid: float) -> VarianceErrors:
    """Invert the information about the covariances. `df_resid` is as `VarianceScore` has it."""
    network = local.network
    assert local.elimination is not None
    parts = network.effects, network.effect_penalty, scale, local.elimination
    score = VarianceScore(network.predictor, *parts, local.root, local.root, df_resid)
    is_null = score.is_null
    # A variance of zero keeps its error, unlike in lmerTest, whose intervals between few groups then cover only 0.7.
    information = score.information.copy()
    slopes = np.zeros((network.n_estimates, len(information)))
    first = [entry for entry, (place, _, j) in enumerate(score.entries) if place == 0 and not is_null[0][j]]
    if first and network.predictor.random[0].nodes is not None:
        observed, slopes[:, first] = _by_louis(local, data, scale, score.directions[0][first])
        own = np.ix_(first, first)
        bends = np.diag(score.boundary_curvature[first])
        information[own] = _floored(observed + bends, information[own] + bends)
    root = inverse_root(information)
    changes = [np.einsum("ek,eij->kij", root[: len(each)], each) for each in score.directions]
    log_scale = root[-1] if df_resid else np.zeros(root.shape[1])
    return VarianceErrors(changes, log_scale, slopes @ root, any(each.any() for each in is_null))


def _floored(observed: Floats, expected: Floats) -> Floats:
    """The observed information, but in no direction under a share of the expected. Near a boundary it can vanish."""
    root = inverse_root(expected)
    values, vectors = np.linalg.eigh(np.nan_to_num(root.T @ observed @ root))
    axes = expected @ root @ vectors
    return axes * np.maximum(values, _LEAST_SHARE) @ axes.T


def _by_louis(local: Laplace, data: Data[Observations], scale: float, directions: Floats) -> tuple[Floats, Floats]:
    """The first term's observed information with the estimates profiled out, and their slopes by its covariance.

    By Louis (1982), it is the complete data's information less the posterior variance of their score t = u'E u / 2.
    Likewise the estimates' score changes by its posterior covariance with t.
    """
    network = local.network
    predictor = network.predictor
    term = predictor.random[0]
    assert term.nodes is not None and local.elimination is not None
    offsets = term.nodes.offsets
    weights = term.nodes.weights
    effects = (predictor.random_parts(network.effects)[0][:, None] + offsets) * np.sqrt(
        network.effect_penalty[0] / scale
    )
    moved = np.einsum("eij,lkjm->elkim", directions, effects)
    scores = np.einsum("elkim,lkim->elk", moved, effects) / 2
    scores -= np.einsum("elk,lk->el", scores, weights)[:, :, None]
    traces = np.einsum("eij,fji->ef", directions, directions) * term.n_levels * predictor.n_outputs / 2
    complete = np.einsum("elkim,flkim->ef", moved * weights[:, :, None, None], moved) - traces
    missing = np.einsum("elk,flk->ef", scores * weights, scores)

    def covariance_with(score: Floats) -> Floats:
        signed = replace(term, nodes=term.nodes._replace(weights=weights * score))  # type: ignore[union-attr]
        tilted = replace(network, predictor=replace(predictor, random=(signed, *predictor.random[1:])))

        def on_block(block: Observations) -> Floats:
            part = tilted.evaluate(block)
            by_ancillary = part.likelihood.ancillary_scores(part.outputs, part.rows.y) @ block.weights
            return np.insert(part.gradient(), len(network.params), by_ancillary)

        return data.sum(on_block)

    gradients = np.column_stack([covariance_with(each) for each in scores])
    gradients[network.n_estimates :][: effects[:, 0].size] = 0  # the first term's effects are integrated out
    moves = local.solve(gradients)
    return complete - missing - gradients.T @ moves / scale, moves[: network.n_estimates]
