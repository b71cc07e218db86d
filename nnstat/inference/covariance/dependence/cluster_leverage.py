"""The CR2 adjustment of clusters' residuals for their leverage (Bell and McCaffrey, 2002)."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.fitting.curvature import MOST_LEVERAGE
from nnstat.inference.covariance.laplace import Laplace, each_output, jacobian_width

_NEGLIGIBLE = 1e-9  # a leverage
_LEAST_SHARE = 0.005  # of an estimate's variance, from one cluster


def stretched_scores(local: Laplace, rows: Observations, scores: Floats) -> tuple[Floats, Floats]:
    """Scores (m, n) with each cluster's residuals times (I - H)^-1/2, and the directions (r, n) that show no noise."""
    scores = scores.copy()
    unseen = np.zeros(scores.shape)
    for members, own, root, hat_root, leverages, vectors in _cluster_hats(local, rows):
        capped = np.minimum(leverages, MOST_LEVERAGE)
        # The residuals' products with the eigenvectors follow from the score, without dividing by the information.
        whitened = np.einsum("kmgn,mgn->gk", own, scores[:, members])
        along = (whitened[:, None] @ hat_root @ vectors)[:, 0] / leverages
        shape = len(members), -1, members.shape[1]
        restored = np.einsum("gnq,gq->gn", vectors, along * ((1 - capped) ** -0.5 - 1)).reshape(shape)
        scores[:, members] += np.einsum("mrgn,grn->mgn", root, restored)
        lost = np.einsum("gnq,gq->gn", vectors, np.sqrt((leverages - capped) / (1 - MOST_LEVERAGE)))
        unseen[:, members] = lost.reshape(shape).swapaxes(0, 1)
    return scores, unseen


def overlaps(local: Laplace, weights: Floats, rows: Observations) -> Floats:
    """What the correlation of different clusters' residuals adds to the squares of Satterthwaite's rule, (E,).

    With w the rows' `weights` (E, r, n) in an estimate, H the hat matrix and a_g = (I - H_gg)^-1/2 w_g, it is the
    sum over g != h of (a_g' H_gh a_h)^2 (Pustejovsky and Tipton, 2018). Clusters with a slight share in every
    estimate are left out.
    """
    assert rows.clusters is not None
    variances = np.array([np.bincount(rows.clusters, np.sum(each**2, axis=0)) for each in weights])
    is_notable = variances > _LEAST_SHARE * variances.sum(axis=1, keepdims=True)
    kept = np.flatnonzero(is_notable.any(axis=0)[rows.clusters])
    projections: list[list[Floats]] = [[] for _ in weights]
    batches = _cluster_hats(local, rows[kept]) if len(kept) else ()
    for members, hat_root, leverages, vectors in chain.from_iterable(
        zip(batch.members, batch.hat_root, batch.leverages, batch.vectors) for batch in batches
    ):
        estimates = np.flatnonzero(is_notable[:, rows.clusters[kept[members[0]]]])
        along = weights[estimates][..., kept[members]].reshape(len(estimates), -1) @ vectors
        stretched = along / np.sqrt(1 - np.minimum(leverages, MOST_LEVERAGE)) * (leverages <= MOST_LEVERAGE)
        for estimate, projection in zip(estimates, stretched @ (hat_root @ vectors).T):
            projections[estimate].append(projection)
    products = (np.array(each) @ np.transpose(each) if each else np.zeros((0, 0)) for each in projections)
    return np.array([np.sum(each**2) - np.sum(np.diag(each) ** 2) for each in products])


class _ClusterHats(NamedTuple):
    """The blocks of the hat matrix of g clusters of n rows each. One block is ``hat_root.T @ hat_root``.

    Attributes
    ----------
    members : (g, n)
    jacobian : (k, m, g, n)
        Whitened by the root of A^-1.
    root : (m, r, g, n)
        Of the rows' information.
    hat_root : (g, k, r * n)
    leverages, vectors : (g, q) and (g, r * n, q)
        The blocks' eigenvalues and their vectors, which are zero where those are negligible.
    """

    members: Integers
    jacobian: Floats
    root: Floats
    hat_root: Floats
    leverages: Floats
    vectors: Floats


def _cluster_hats(local: Laplace, rows: Observations) -> Iterator[_ClusterHats]:
    network = local.network
    assert rows.clusters is not None

    def whitened(block: Observations) -> Floats:
        part = network.evaluate(block)
        return local.whitened(part.forward, each_output(part.outputs)).reshape(-1, len(part.outputs), len(block))

    jacobian = joined(rows, whitened, jacobian_width(network))
    roots = joined(rows, lambda block: network.evaluate(block).root)
    sizes = np.bincount(rows.clusters)[rows.clusters]
    order = np.lexsort([rows.clusters, sizes])
    for alike in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        members = alike.reshape(-1, sizes[alike[0]])
        own = jacobian[:, :, members]
        root = roots[:, :, members]
        hat_root = np.einsum("kmgn,mrgn->gkrn", own, root).reshape(len(members), len(own), -1)
        yield _ClusterHats(members, own, root, hat_root, *_eigen(hat_root))


def _eigen(factors: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of each ``factor.T @ factor``, from the smaller of its two Gram matrices."""
    transposed = factors.swapaxes(1, 2)
    is_tall = factors.shape[1] > factors.shape[2]
    values, vectors = np.linalg.eigh(transposed @ factors if is_tall else factors @ transposed)
    vectors = vectors * (values > _NEGLIGIBLE)[:, None]
    values = np.maximum(values, _NEGLIGIBLE)
    return values, vectors if is_tall else transposed @ vectors / np.sqrt(values)[:, None]
