"""The meat of robust covariances: the empirical covariance of the score, by rows, clusters or windows of time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat._util.blocks import jacobian_blocks, sum_blocks
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.inference.covariance.linearisation import Linearisation, jacobian_width

_MOST_LEVERAGE = 0.9  # a cluster with an input of its own has nothing left to restore
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Robust:
    """A kind of covariance.

    Attributes
    ----------
    kind
    clusters : (n,), optional
        The cluster code of each row. Blocks of the data carry these too.
    maxlags, correction
    count
        The number of clusters that carry weight, or 0. Of two ways, the smaller.
    crossed : (n,), optional
        The codes of a second way of clustering.
    column
        The name of the clusters' column, for rows on Dask. `clusters` are then the codes of the pilot's rows.
    """

    kind: str = "nonrobust"
    clusters: Integers | None = None
    maxlags: int = 0
    correction: bool = False
    count: int = 0
    crossed: Integers | None = None
    column: str | None = None

    @property
    def needs_every_row(self) -> bool:
        """Whether it adds up scores within clusters or windows, for which no sample of the rows will do."""
        return self.kind in ("cluster", "HAC")

    @property
    def cells(self) -> Integers:
        """The codes of the rows that share a cluster in both ways."""
        assert self.clusters is not None and self.crossed is not None
        return pd.factorize(self.clusters.astype(np.int64) * (self.crossed.max() + 1) + self.crossed)[0]

    @property
    def bandwidth(self) -> float:
        """The sum of Bartlett's squared weights: how many rows of a series are worth one independent row."""
        return max(2 * (self.maxlags + 1) / 3, 1)

    def has_dependence_of(self, other: "Robust") -> bool:
        """Whether it takes the same rows to be correlated as another kind does."""
        ways = (self.clusters, other.clusters), (self.crossed, other.crossed)
        return self.maxlags == other.maxlags and all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in ways)

    def on(self, rows: Integers | slice, counts: Floats) -> "Robust":
        """The same kind for some of the rows, which have these counts."""
        if self.clusters is None:
            return self
        clusters = self.clusters[rows]
        crossed = None if self.crossed is None else self.crossed[rows]
        count = min(_count(codes, counts) for codes in (clusters, crossed) if codes is not None)
        return replace(self, clusters=clusters, crossed=crossed, count=count)


def _count(codes: Integers, counts: Floats) -> int:
    return int(np.count_nonzero(np.bincount(codes, counts)))


def robust_meat(
    local: Linearisation, data: Data[Observations], robust: Robust, edf: float, is_flexible: bool
) -> Floats:
    """The covariance of the score with its small-sample factor: statsmodels', less what a jackknife has done."""
    if robust.crossed is not None:
        meat = partial(robust_meat, local, edf=edf, is_flexible=is_flexible)
        return two_way(meat, data, robust, local.root)
    nobs = data.nobs
    groups = robust.count
    spare = nobs - edf if nobs > edf else np.nan
    if not (groups and robust.correction):
        factor = nobs / spare if robust.kind == "HC1" or robust.correction else 1.0
        return factor * score_covariance(local, data, robust)
    if is_flexible:
        return _jackknifed_covariance(local, data) * ((nobs - 1) / spare)
    return score_covariance(local, data, robust) * (groups / max(groups - 1, 1) * (nobs - 1) / spare)


def two_way(
    meat: Callable[[Observations, Robust], Floats], data: Data[Observations], robust: Robust, root: Floats
) -> Floats:
    """The meat of each way of clustering, less that of their cells (Cameron, Gelbach and Miller, 2011).

    The difference can be negative in some directions, and they clip its eigenvalues. Here it is first whitened by a
    `root` of the bread, so that no choice of units or contrasts decides those directions. Zero would be certainty, so
    they keep one cluster's share of the cells' variance.
    """
    rows = data.whole("Two-way clustering")
    meats = []
    for codes in robust.clusters, robust.crossed, robust.cells:
        assert codes is not None
        way = replace(robust, clusters=codes, crossed=None, count=_count(codes, rows.counts))
        meats.append(meat(replace(rows, clusters=codes), way))
    first, second, cells = meats
    total = first + second - cells
    if not np.isfinite(total).all():
        return total
    values, vectors = np.linalg.eigh(root.T @ total @ root)
    negative = vectors[:, values < -_ROUNDING * np.abs(values).max(initial=0)]
    directions = root @ negative
    lifted = np.linalg.pinv(root.T) @ negative if negative.size else directions
    return total + lifted @ (directions.T @ (cells / robust.count - total) @ directions) @ lifted.T


def score_covariance(local: Linearisation, data: Data[Observations], robust: Robust) -> Floats:
    """The empirical covariance of the score. Rows of one frequency weight are independent, unless clustered."""
    network = local.network
    kind = robust.kind
    size = len(local.root)

    def scores(block: Observations) -> Floats:
        part = network.evaluate(block)
        seeds = None
        if kind in ("HC2", "HC3"):
            values, vectors = np.linalg.eigh(local.leverages(part))
            stretch = np.maximum(1 - values, 1e-10) ** (-0.5 if kind == "HC2" else -1)
            residuals = part.family.pearson(part.outputs, part.rows.y) * np.sqrt(block.weights)
            seeds = np.einsum("min,nik,nk,njk,jn->mn", part.root, vectors, stretch, vectors, residuals)
        values = local.scores(part, seeds)
        return values if kind == "cluster" else values / np.sqrt(block.safe_counts)

    if kind == "HAC":
        rows = data.whole("cov_type='HAC'")
        return newey_west(lambda times: scores(rows[times]), np.flatnonzero(rows.counts > 0), robust.maxlags, size)
    if kind == "cluster":
        return sum((sums @ sums.T for sums in data.cluster_sums(scores, size)), np.zeros((size, size)))
    return data.sum(lambda block: (values := scores(block)) @ values.T, jacobian_width(network))


def _jackknifed_covariance(local: Linearisation, data: Data[Observations]) -> Floats:
    """The clustered covariance of the score, with each cluster's mean residual as it would be without that cluster.

    A flexible fit absorbs much of what a cluster's errors share. This is the cluster jackknife (CR3) in that one
    direction, which needs only sums over rows.
    """
    network = local.network
    root = local.root
    size = len(root)
    outputs = network.predictor.n_outputs

    def parts(block: Observations) -> Floats:
        part = network.evaluate(block)
        roots = np.sqrt(block.counts)
        means = local.jacobian(part.forward, part.root * roots).reshape(-1, len(block))
        residuals = part.family.pearson(part.outputs, part.rows.y) * np.sqrt(block.weights) * roots
        return np.vstack([local.scores(part), means, residuals, block.counts])

    total = np.zeros((size, size))
    for sums in data.cluster_sums(parts, size * (1 + outputs)):
        means = sums[size : -1 - outputs].reshape(size, outputs, -1)
        counts = np.where(sums[-1] > 0, sums[-1], 1)
        whitened = np.tensordot(root.T, means, 1)
        values, vectors = np.linalg.eigh(np.einsum("kig,kjg->gij", whitened, whitened) / counts[:, None, None])
        gain = 1 / (1 - np.minimum(values, _MOST_LEVERAGE)) - 1
        absorbed = np.einsum("gik,gk,gjk,jg->ig", vectors, gain, vectors, sums[-1 - outputs : -1] / counts)
        scores = sums[:size] + np.einsum("pig,ig->pg", means, absorbed)
        total += scores @ scores.T
    return total


def newey_west(scores: Callable[[Integers], Floats], times: Integers, lags: int, size: int) -> Floats:
    """Bartlett's weights are the overlaps of windows of lags + 1 rows, so this adds up the squares of window sums."""

    def on_block(ends: slice) -> Floats:
        first = ends.start - lags
        stop = min(ends.stop, len(times))
        padding = 1 + max(-first, 0), ends.stop - stop
        running = np.pad(scores(times[max(first, 0) : stop]), [(0, 0), padding]).cumsum(axis=1)
        windows = running[:, lags + 1 :] - running[:, : -lags - 1]
        return windows @ windows.T

    return sum_blocks(on_block, jacobian_blocks(len(times) + lags, size)) / (lags + 1)
