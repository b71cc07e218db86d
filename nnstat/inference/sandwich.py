"""The meat of robust covariances: the empirical covariance of the score, by rows, clusters or windows of time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnstat.arrays import Floats, Integers
from nnstat.blocks import group_sums, jacobian_blocks, sum_blocks
from nnstat.fitting.point import Patch
from nnstat.fitting.record import Network
from nnstat.standard.prepare import Observations

_MOST_LEVERAGE = 0.9  # a cluster with an input of its own has nothing left to restore


@dataclass(frozen=True, eq=False)
class Robust:
    """A kind of covariance, with the cluster code of each row or the number of lags."""

    kind: str = "nonrobust"
    clusters: Integers | None = None
    maxlags: int = 0
    correction: bool = False

    def count(self, data: Observations) -> int:
        """The number of clusters that carry weight, or 0."""
        return 0 if self.clusters is None else int(np.count_nonzero(np.bincount(self.clusters, data.counts)))


def blocks_for(network: Network, data: Observations) -> list[slice]:
    """Blocks of rows whose Jacobian is small."""
    return jacobian_blocks(len(data), network.architecture.n_params * network.architecture.n_outputs)


def leverages(patch: Patch, root: Floats) -> Floats:
    """The hat matrix's block (n, m, m) for one observation of each row, given the root of A^-1."""
    whitened = (root.T @ patch.jacobian(patch.root)).reshape(root.shape[1], -1, len(patch.rows))
    return np.einsum("kin,kjn->nij", whitened, whitened) / _safe(patch.rows.counts)[:, None, None]


def _safe(counts: Floats) -> Floats:
    return np.where(counts > 0, counts, 1)


def score_covariance(network: Network, data: Observations, robust: Robust, root: Floats) -> Floats:
    """The empirical covariance of the score. Rows of one frequency weight are independent, unless clustered."""

    def scores(rows: slice | Integers) -> Floats:
        patch = network.patch(data[rows])
        seeds = patch.score
        if robust.kind in ("HC2", "HC3"):
            values, vectors = np.linalg.eigh(leverages(patch, root))
            stretch = np.maximum(1 - values, 1e-10) ** (-0.5 if robust.kind == "HC2" else -1)
            residuals = patch.family.pearson(patch.outputs, patch.rows.y) * np.sqrt(patch.rows.weights)
            seeds = np.einsum("min,nik,nk,njk,jn->mn", patch.root, vectors, stretch, vectors, residuals)
        if robust.clusters is None:
            seeds = seeds / np.sqrt(_safe(patch.rows.counts))
        return patch.jacobian(seeds[:, None])

    blocks = blocks_for(network, data)
    if robust.kind == "HAC":
        return _newey_west(scores, np.flatnonzero(data.counts > 0), robust.maxlags, len(root))
    if robust.clusters is None:
        return sum_blocks(lambda block: (values := scores(block)) @ values.T, blocks)
    return sum((sums @ sums.T for sums in group_sums(scores, robust.clusters, len(root))), np.zeros((len(root),) * 2))


def jackknifed_covariance(network: Network, data: Observations, clusters: Integers, root: Floats) -> Floats:
    """The clustered covariance of the score, with each cluster's mean residual as it would be without that cluster.

    A flexible fit absorbs much of what a cluster's errors share. This is the cluster jackknife (CR3) in that one
    direction, which needs only sums over rows.
    """
    size, outputs = len(root), network.architecture.n_outputs

    def parts(rows: Integers) -> Floats:
        patch = network.patch(data[rows])
        score, information, roots = patch.score, patch.root, np.sqrt(patch.rows.counts)
        jacobian = patch.forward.jacobian(np.concatenate([score[:, None], information * roots], axis=1))
        residuals = patch.family.pearson(patch.outputs, patch.rows.y) * np.sqrt(patch.rows.weights) * roots
        return np.vstack([jacobian.reshape(-1, len(rows)), residuals, patch.rows.counts])

    total = np.zeros((size, size))
    for sums in group_sums(parts, clusters, size * (1 + outputs)):
        jacobian, counts = sums[: -1 - outputs].reshape(size, 1 + outputs, -1), _safe(sums[-1])
        whitened = np.tensordot(root.T, jacobian[:, 1:], 1)
        values, vectors = np.linalg.eigh(np.einsum("kig,kjg->gij", whitened, whitened) / counts[:, None, None])
        gain = 1 / (1 - np.minimum(values, _MOST_LEVERAGE)) - 1
        absorbed = np.einsum("gik,gk,gjk,jg->ig", vectors, gain, vectors, sums[-1 - outputs : -1] / counts)
        scores = jacobian[:, 0] + np.einsum("pig,ig->pg", jacobian[:, 1:], absorbed)
        total += scores @ scores.T
    return total


def _newey_west(scores: Callable[[Integers], Floats], times: Integers, lags: int, size: int) -> Floats:
    """Bartlett's weights are the overlaps of windows of lags + 1 rows, so this adds up the squares of window sums."""

    def on_block(ends: slice) -> Floats:
        first, stop = ends.start - lags, min(ends.stop, len(times))
        padding = 1 + max(-first, 0), ends.stop - stop
        running = np.pad(scores(times[max(first, 0) : stop]), [(0, 0), padding]).cumsum(axis=1)
        windows = running[:, lags + 1 :] - running[:, : -lags - 1]
        return windows @ windows.T

    return sum_blocks(on_block, jacobian_blocks(len(times) + lags, size)) / (lags + 1)


def correction(robust: Robust, data: Observations, edf: float, is_jackknifed: bool) -> float:
    """The small-sample factor for the covariance of the score: statsmodels', less what the jackknife has done."""
    nobs = data.counts.sum()
    if robust.clusters is not None and robust.correction:
        groups = robust.count(data)
        return (1 if is_jackknifed else groups / max(groups - 1, 1)) * (nobs - 1) / (nobs - edf)
    return nobs / (nobs - edf) if robust.kind == "HC1" or robust.correction else 1.0
