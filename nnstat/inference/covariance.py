"""The covariance of a network's standardised weights, in double precision and from all the rows.

With A = J'WJ + diag(penalty), it is ``scale * A^-1``: the classical covariance without a penalty, and the posterior
one with it. Robust covariances are ``A^-1 (meat + scale * penalty) A^-1``, whose last term keeps the uncertainty that
shrinkage would otherwise hide. Covariances are held as factors F, with covariance F F'.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from nnstat.arrays import Flags, Floats, Integers
from nnstat.blocks import row_blocks, sum_blocks
from nnstat.fitting.noise import Dispersion, dispersion, pearson_sums
from nnstat.fitting.point import Patch
from nnstat.fitting.record import Network
from nnstat.inference.overdispersion import dispersion_line, row_dispersions
from nnstat.inference.sandwich import Robust, blocks_for, correction, jackknifed_covariance, score_covariance
from nnstat.network.families import Family, Multinomial
from nnstat.search.decay import FIRST_INPUT, weight_groups
from nnstat.standard.prepare import Observations

ScaleRule = Dispersion | Literal["dev"]  # "dev" estimates the dispersion from the deviance

_MOST_DECAY = 0.1  # of the data's own information about a weight
_RANK_TOLERANCE = 1e-13  # on a matrix scaled to a unit diagonal
_LEAST_DIAGONAL = 1e-8  # smaller columns are not scaled up any further, so that rounding is not taken for information
_UNIDENTIFIED = 1e-4  # the share of a gradient's length that may lie in the null space


@dataclass(frozen=True, eq=False)
class Estimate:
    """A network with its uncertainty.

    Attributes
    ----------
    network
    factor : (P, k)
        The covariance of the standardised weights is ``factor @ factor.T``.
    null_space : (P, z)
        Directions in which the data and the penalty say nothing, orthonormal once multiplied by `lengths`.
    lengths : (P,)
        The square root of A's diagonal.
    edf
        The trace of the hat matrix.
    scale
        The dispersion, in the standardised deviance's units.
    residual_covariance : (m, m)
        Of the Pearson residuals, as the model takes it to be. Its diagonal averages `scale`.
    dispersion_line : (2,)
        The dispersion of a count is a line in its variance under the family. Elsewhere the slope is 0.
    deviance
        Standardised.
    clusters
        The number of clusters, or 0.
    """

    network: Network
    factor: Floats
    null_space: Floats
    lengths: Floats
    edf: float
    scale: float
    residual_covariance: Floats
    dispersion_line: Floats
    deviance: float
    clusters: int

    def identified(self, gradients: Floats) -> Flags:
        """Which functions, given their gradients (P, k) by the standardised weights, the data determine."""
        if not self.null_space.size:
            return np.ones(gradients.shape[1], bool)
        outside = np.linalg.norm(self.null_space.T @ gradients, axis=0)
        return outside <= _UNIDENTIFIED * np.linalg.norm(gradients / self.lengths[:, None], axis=0)


@dataclass(frozen=True, eq=False)
class Inverse:
    """A generalised inverse ``root @ root.T`` of a positive semi-definite matrix, and that matrix's null space."""

    root: Floats
    null_space: Floats
    lengths: Floats


def invert(matrix: Floats) -> Inverse:
    """Invert by pivoted Cholesky, which finds the rank far faster than eigenvalues do. Overwrites `matrix`."""
    lengths, order, lower = _pivoted_cholesky(matrix)
    size, rank = lower.shape
    root, null_space = np.zeros((size, rank)), np.zeros((size, size - rank))
    if rank:
        root[order[:rank]] = lapack.dtrtri(lower[:rank], lower=1)[0].T
    null_space[order[rank:]] = np.eye(size - rank)
    null_space -= root @ lower[rank:].T
    root /= lengths[:, None]
    return Inverse(root, np.linalg.qr(null_space)[0] / lengths[:, None], lengths)


def square_root(matrix: Floats) -> Floats:
    """F with F F' equal to a positive semi-definite matrix, which it overwrites."""
    lengths, order, lower = _pivoted_cholesky(matrix)
    return lower[np.argsort(order)] * lengths[:, None]


def _pivoted_cholesky(matrix: Floats) -> tuple[Floats, Integers, Floats]:
    diagonal = np.diag(matrix)
    lengths = np.sqrt(np.maximum(diagonal, _LEAST_DIAGONAL * np.median(diagonal) + 1e-200))
    matrix /= lengths
    matrix /= lengths[:, None]
    lower, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_RANK_TOLERANCE, lower=1, overwrite_a=1)
    return lengths, pivots - 1, np.tril(lower[:, :rank])


def information(network: Network, data: Observations, mixing: Floats | None = None) -> Floats:
    """J'WJ; or, given a root (m, m) of the Pearson residuals' covariance, the covariance of the score."""

    def on_block(block: slice) -> Floats:
        patch = network.patch(data[block])
        root = patch.root
        return patch.gram(root if mixing is None else np.einsum("mrn,rs->msn", root, mixing))

    return sum_blocks(on_block, blocks_for(network, data))


def observed_information(patch: Patch, scales: Floats | float = 1.0) -> Floats:
    """J'WJ with the deviance's own second derivative by the outputs for W, in place of its expectation."""
    weights = patch.family.observed_information(patch.outputs, patch.rows.y) * patch.rows.weights / scales
    identity = np.broadcast_to(np.eye(len(weights))[:, :, None], weights.shape)
    return patch.jacobian(identity) @ patch.jacobian(weights).T


def estimate(network: Network, data: Observations, rule: ScaleRule, robust: Robust, is_flexible: bool) -> Estimate:
    """A fitted network's covariance. Unless `is_flexible`, it is a linear model that keeps to statsmodels' methods."""
    inverse = invert(information(network, data) + np.diag(network.penalty))
    root, outputs = inverse.root, network.architecture.n_outputs
    edf = float(root.shape[1] - network.penalty @ np.einsum("pk,pk->p", root, root))
    deviance = float(sum_blocks(lambda block: network.patch(data[block]).deviances().sum(), row_blocks(len(data))))
    scale, correlated = _noise(network, data, rule, edf, deviance)
    is_overdispersed = is_flexible and rule == "clear" and scale > 1 and outputs == 1
    line = dispersion_line(network, data, scale) if is_overdispersed else np.array([scale, 0])
    found = Estimate(
        network, root, inverse.null_space, inverse.lengths, edf, scale, correlated, line, deviance, robust.count(data)
    )
    return replace(found, factor=_factor(found, root, data, robust, is_flexible))


def open_minded(tuned: Estimate, data: Observations, robust: Robust) -> Floats:
    """The factor of the covariance if no input's decay could rule out an effect that the data do not.

    The estimated decay of a weak input is often all but infinite. That suits predictions, but would make the input's
    own effect 0 with no error. The last column is how far the weights would move under the milder decay, counted as
    one of two rival fits.
    """
    network, curvature = tuned.network, information(tuned.network, data)
    penalty = open_penalty(network, curvature)
    curvature[np.diag_indices(len(penalty))] += penalty
    relaxed = replace(tuned, network=replace(network, penalty=penalty))
    root = invert(curvature).root
    move = root @ (root.T @ ((network.penalty - penalty) * network.params))
    return np.column_stack([_factor(relaxed, root, data, robust, is_flexible=True), move / np.sqrt(2)])


def open_penalty(network: Network, curvature: Floats) -> Floats:
    """The penalty with each input's decay held to a share of its weights' information, given J'WJ."""
    groups = weight_groups(network.architecture, network.scaling.groups)
    is_input = groups >= FIRST_INPUT
    typical = np.bincount(groups, np.diag(curvature)) / np.maximum(np.bincount(groups), 1)
    limits = np.maximum(_MOST_DECAY * typical[groups], network.penalty.min(initial=np.inf, where=is_input))
    return np.where(is_input, np.minimum(network.penalty, limits), network.penalty)


def _factor(noise: Estimate, root: Floats, data: Observations, robust: Robust, is_flexible: bool) -> Floats:
    network = noise.network
    if robust.kind == "nonrobust" and has_plain_noise(noise) or not np.isfinite(noise.scale):
        return root * np.sqrt(noise.scale)
    if robust.kind == "nonrobust":
        meat = assumed_score_covariance(network, data, noise)
    else:
        is_jackknifed = is_flexible and robust.correction
        if is_jackknifed and robust.clusters is not None:
            meat = jackknifed_covariance(network, data, robust.clusters, root)
        else:
            meat = score_covariance(network, data, robust, root)
        meat *= correction(robust, data, noise.edf / len(data.endog), is_jackknifed)
        root = bread_root(network, data, root)
    meat[np.diag_indices(len(meat))] += noise.scale * network.inflation * network.penalty
    return root @ square_root(root.T @ meat @ root)


def has_plain_noise(estimate: Estimate) -> bool:
    """Whether the model takes the score's covariance to be the scale times J'WJ."""
    network = estimate.network
    is_single = network.architecture.n_outputs == 1 or isinstance(network.family, Multinomial)
    return is_single and not estimate.dispersion_line[1]


def inverse_root(estimate: Estimate, data: Observations, robust: Robust) -> Floats:
    """R with R R' = A^-1, which a plain covariance already holds."""
    if robust.kind == "nonrobust" and has_plain_noise(estimate) and estimate.scale > 0:
        return estimate.factor / np.sqrt(estimate.scale)
    return invert(information(estimate.network, data) + np.diag(estimate.network.penalty)).root


def assumed_score_covariance(network: Network, data: Observations, noise: Estimate) -> Floats:
    """The covariance of the score with correlated responses, or with a dispersion that grows."""
    if noise.dispersion_line[1]:
        dispersions = row_dispersions(noise.network, data, noise.dispersion_line)
        return information(network, replace(data, weights=data.weights * dispersions))
    return information(network, data, square_root(noise.residual_covariance.copy()))


def _noise(network: Network, data: Observations, rule: ScaleRule, edf: float, deviance: float) -> tuple[float, Floats]:
    outputs, blocks = network.architecture.n_outputs, row_blocks(len(data))
    cells = outputs * data.counts.sum()
    if rule == "dev":
        scale = dispersion("estimate", np.array([deviance, 0]), cells, edf)
    elif isinstance(rule, str):
        scale = dispersion(rule, sum_blocks(lambda block: pearson_sums(network.patch(data[block])), blocks), cells, edf)
    else:
        scale = rule
    if outputs == 1 or isinstance(network.family, Multinomial):
        return scale, scale * np.eye(outputs)

    def cross_products(block: slice) -> Floats:
        patch = network.patch(data[block])
        residuals = patch.family.pearson(patch.outputs, patch.rows.y)
        return (residuals * patch.rows.weights) @ residuals.T

    products = sum_blocks(cross_products, blocks)
    sizes = np.diag(products) + 1e-300
    return scale, scale * products / (np.sqrt(np.outer(sizes, sizes)) if scale == 1 else sizes.mean())


def is_glm(network: Network) -> bool:
    """Whether it is a linear model whose observed information may differ from the expected."""
    return not network.architecture.hidden and type(network.family) is Family


def bread_root(network: Network, data: Observations, root: Floats) -> Floats:
    """The root of the bread. A GLM's is its observed information, as in statsmodels; a network's stays Fisher's."""
    if not is_glm(network):
        return root
    observed = sum_blocks(lambda block: observed_information(network.patch(data[block])), blocks_for(network, data))
    return invert(observed + np.diag(network.penalty)).root
