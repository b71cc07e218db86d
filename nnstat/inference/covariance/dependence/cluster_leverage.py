"""The CR2 adjustment of clusters' residuals for their leverage (Bell and McCaffrey, 2002)."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers, cumulative_count
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.fitting.curvature import MOST_LEVERAGE
from nnstat.inference.covariance.laplace import Laplace, each_output, jacobian_width

_NEGLIGIBLE = 1e-9  # a leverage
_LEAST_SHARE = 0.005  # of an estimate's variance, from one cluster


def stretched_scores(local: Laplace, rows: Observations, scores: Floats) -> tuple[Floats, Floats]:
    """Scores (m, n) with each cluster's residuals times (I - H)^-1/2, and the directions that show no noise.

    Those are (q, r, n), for the most that any cluster has. Their signs are arbitrary, so they cannot be added up.
    """
    scores = scores.copy()
    unseen = np.zeros((1, *scores.shape))
    for members, own, root, hat_root, leverages, vectors in _cluster_hats(local, rows):
        capped = np.minimum(leverages, MOST_LEVERAGE)
        # The residuals' products with the eigenvectors follow from the score, without dividing by the information.
        whitened = np.einsum("kmgn,mgn->gk", own, scores[:, members])
        along = (whitened[:, None] @ hat_root @ vectors)[:, 0] / leverages
        vectors = vectors[:, : len(scores) * members.shape[1]]
        shape = len(members), -1, members.shape[1]
        restored = np.einsum("gnq,gq->gn", vectors, along * ((1 - capped) ** -0.5 - 1)).reshape(shape)
        scores[:, members] += np.einsum("mrgn,grn->mgn", root, restored)
        count = max(np.sum(leverages > MOST_LEVERAGE, axis=1).max(), 1)  # eigenvalues rise, so these are the last
        lost = vectors[..., -count:] * np.sqrt((leverages - capped) / (1 - MOST_LEVERAGE))[:, None, -count:]
        if count > len(unseen):
            unseen = np.pad(unseen, [(0, count - len(unseen)), (0, 0), (0, 0)])
        unseen[:count, :, members] = lost.reshape(*shape, count).transpose(3, 1, 0, 2)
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
        along = (
            weights[estimates][..., kept[members]].reshape(len(estimates), -1)
            @ vectors[: weights.shape[1] * len(members)]
        )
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
        That of the marginal model, whitened by the root of A^-1.
    root : (m, r, g, n)
        Of the rows' information.
    hat_root : (g, k, r * n + effects)
        The prior of a random effect within a cluster is one more observation of it (Henderson, 1950).
    leverages, vectors : (g, q) and (g, r * n + effects, q)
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

    def whitened(laplace: Laplace, block: Observations) -> Floats:
        part = network.evaluate(block)
        return laplace.whitened(part.forward, each_output(part.outputs)).reshape(-1, len(part.outputs), len(block))

    jacobian = joined(rows, partial(whitened, local), jacobian_width(network))
    marginal = (
        jacobian if local.within is None else joined(rows, partial(whitened, local.marginal), jacobian_width(network))
    )
    owners = np.zeros(0, int) if local.within is None else _owners(local, rows)
    roots = joined(rows, lambda block: network.evaluate(block).root)
    sizes = np.bincount(rows.clusters)[rows.clusters]
    order = np.lexsort([rows.clusters, sizes])
    for alike in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        members = alike.reshape(-1, sizes[alike[0]])
        root = roots[:, :, members]
        hat_root = np.einsum("kmgn,mrgn->gkrn", jacobian[:, :, members], root)
        hat_root = hat_root.reshape(*hat_root.shape[:2], root.shape[1] * members.shape[1])
        if local.within is not None:
            hat_root = np.dstack([hat_root, _prior_rows(local, owners, rows.clusters[members[:, 0]])])
        yield _ClusterHats(members, marginal[:, :, members], root, hat_root, *_eigen(hat_root))


def _owners(local: Laplace, rows: Observations) -> Integers:
    """The cluster that each random effect lies within, or -1."""
    network = local.network
    assert rows.clusters is not None and local.within is not None
    used = rows.counts > 0
    owners = []
    for term in network.predictor.random:
        by_level = np.full(term.n_levels + 1, -1)  # the last is for missing levels
        by_level[network.levels(term, rows.exog)[used]] = rows.clusters[used]
        owners.append(by_level[:-1].repeat(term.width * network.predictor.n_outputs))
    return np.where(local.within, np.concatenate(owners), -1)


def _prior_rows(local: Laplace, owners: Integers, clusters: Integers) -> Floats:
    """The whitened Jacobian (g, k, effects) of the priors within some clusters, which are sorted. Zeros pad it."""
    assert local.elimination is not None
    effects = np.flatnonzero(np.isin(owners, clusters))
    places = np.searchsorted(clusters, owners[effects])
    ranks = cumulative_count(places)
    found = np.zeros((len(clusters), local.root.shape[1], ranks.max(initial=-1) + 1))
    roots = np.sqrt(local.network.effect_penalty[effects])
    found[places, :, ranks] = -roots[:, None] * (local.elimination.coupling[effects] @ local.root)
    return found


def _eigen(factors: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of each ``factor.T @ factor``, from the smaller of its two Gram matrices."""
    transposed = factors.swapaxes(1, 2)
    is_tall = factors.shape[1] > factors.shape[2]
    values, vectors = np.linalg.eigh(transposed @ factors if is_tall else factors @ transposed)
    vectors = vectors * (values > _NEGLIGIBLE)[:, None]
    values = np.maximum(values, _NEGLIGIBLE)
    return values, vectors if is_tall else transposed @ vectors / np.sqrt(values)[:, None]
