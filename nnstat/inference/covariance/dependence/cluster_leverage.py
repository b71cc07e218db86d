"""The CR2 adjustment of clusters' residuals for their leverage (Bell and McCaffrey, 2002)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.fitting.curvature import MOST_LEVERAGE
from nnstat.inference.covariance.laplace import Laplace, each_output, jacobian_width

_LEAST_SHARE = 0.005  # of an estimate's variance, from one cluster


def stretched_scores(local: Laplace, rows: Observations, scores: Floats) -> tuple[Floats, Floats]:
    """Scores (m, n) with each cluster's residuals times (I - H)^-1/2, and the directions (r, n) that show no noise."""
    outputs = len(scores)
    scores = scores.copy()
    unseen = np.zeros(scores.shape)
    for members, own, root, hat_root, leverages, vectors in _cluster_hats(local, rows):
        capped = np.minimum(leverages, MOST_LEVERAGE)
        # The residuals' products with the eigenvectors follow from the score, without dividing by the information.
        along = (hat_root.T @ np.einsum("kmn,mn->k", own, scores[:, members])) @ vectors / leverages
        restored = (vectors @ (along * ((1 - capped) ** -0.5 - 1))).reshape(outputs, -1)
        scores[:, members] += np.einsum("mrn,rn->mn", root, restored)
        unseen[:, members] = (vectors @ np.sqrt((leverages - capped) / (1 - MOST_LEVERAGE))).reshape(outputs, -1)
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
    for members, _, _, hat_root, leverages, vectors in _cluster_hats(local, rows[kept]) if len(kept) else ():
        estimates = np.flatnonzero(is_notable[:, rows.clusters[kept[members[0]]]])
        along = weights[estimates][..., kept[members]].reshape(len(estimates), -1) @ vectors
        stretched = along / np.sqrt(1 - np.minimum(leverages, MOST_LEVERAGE)) * (leverages <= MOST_LEVERAGE)
        for estimate, projection in zip(estimates, stretched @ (hat_root @ vectors).T):
            projections[estimate].append(projection)
    products = (np.array(each) @ np.transpose(each) if each else np.zeros((0, 0)) for each in projections)
    return np.array([np.sum(each**2) - np.sum(np.diag(each) ** 2) for each in products])


class _ClusterHat(NamedTuple):
    """One cluster's block of the hat matrix, which is ``hat_root.T @ hat_root``.

    Attributes
    ----------
    members : (n,)
    jacobian : (k, m, n)
        Whitened by the root of A^-1.
    root : (m, r, n)
        Of the rows' information.
    hat_root : (k, r * n)
    leverages, vectors
        The block's eigenvalues that are not negligible, and their vectors.
    """

    members: Integers
    jacobian: Floats
    root: Floats
    hat_root: Floats
    leverages: Floats
    vectors: Floats


def _cluster_hats(local: Laplace, rows: Observations) -> Iterator[_ClusterHat]:
    network = local.network
    assert rows.clusters is not None

    def whitened(block: Observations) -> Floats:
        part = network.evaluate(block)
        return local.whitened(part.forward, each_output(part.outputs)).reshape(-1, len(part.outputs), len(block))

    jacobian = joined(rows, whitened, jacobian_width(network))
    roots = joined(rows, lambda block: network.evaluate(block).root)
    order = np.argsort(rows.clusters, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(rows.clusters[order])) + 1):
        own = jacobian[:, :, members]
        root = roots[:, :, members]
        hat_root = np.einsum("kmn,mrn->krn", own, root).reshape(len(own), -1)
        yield _ClusterHat(members, own, root, hat_root, *_eigen(hat_root))


def _eigen(factor: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ``factor.T @ factor`` that are not negligible, and their vectors."""
    is_tall = len(factor) > factor.shape[1]
    values, vectors = np.linalg.eigh(factor.T @ factor if is_tall else factor @ factor.T)
    vectors = vectors[:, values > 1e-9]
    values = values[values > 1e-9]
    return values, vectors if is_tall else factor.T @ vectors / np.sqrt(values)
