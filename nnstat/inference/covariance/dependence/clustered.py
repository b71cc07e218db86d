"""Rows that are correlated within clusters, of one way (Liang and Zeger, 1986) or two."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers, crossed_codes
from nnstat._util.blocks import added
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.curvature import MOST_LEVERAGE
from nnstat.inference.covariance.dependence.base import Dependence, residual_factor
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, Meat
from nnstat.inference.covariance.laplace import Laplace

_ROUNDING = 1e-10
_TWO_WAYS = "The models are clustered in more than one way: pass groups to say which the folds follow."


@dataclass(frozen=True, eq=False)
class Clustered(Dependence):
    """One way of clustering.

    Attributes
    ----------
    codes
        Each row's cluster, for each way; none once the rows are removed.
    count
        The number of clusters that carry weight. Of two ways, the smaller.
    correction
        Whether the meat has a small-sample correction.
    column
        The name of the clusters' column, for rows on Dask. `codes` are then those of the pilot's rows.
    """

    allows_for = "heteroskedasticity and correlation within clusters"

    codes: tuple[Integers, ...]
    count: int
    correction: bool = True
    column: str | None = None

    @staticmethod
    def of(ways: list[Integers], counts: Floats, correction: bool = True) -> "Clustered":
        """For one way or two, on rows that have these counts."""
        kind = Clustered if len(ways) == 1 else TwoWay
        return kind(tuple(ways), 0, correction).on(slice(None), counts)

    @property
    def cov_type(self) -> str:
        return "cluster"

    @property
    def ways(self) -> tuple[Integers, ...]:
        return self.codes

    @property
    def n_clusters(self) -> int:
        return self.count

    @property
    def facts(self) -> dict[str, int]:
        return {"Clusters": self.count}

    def coded(self, rows: Observations) -> Observations:
        return replace(rows, clusters=self.codes[0]) if self.codes else rows

    def on(self, rows: Integers | slice, counts: Floats) -> Self:
        codes = tuple(way[rows] for way in self.codes)
        return replace(self, codes=codes, count=min(int(np.count_nonzero(np.bincount(way, counts))) for way in codes))

    def without_rows(self) -> Self:
        return replace(self, codes=())

    def covariance_of_total(self, totals: Iterable[Floats], data: Data[Observations]) -> Floats:
        """The covariance (k, k) of the sum of clusters' totals (k, clusters), as `data.cluster_sums` yields them."""
        return added(chunk @ chunk.T for chunk in totals)

    def marginal(self, laplace: Laplace, data: Data[Observations]) -> Laplace:
        return laplace.for_clusters(data.head(len(data))) if len(self.codes) == 1 else laplace

    def score_covariance(self, laplace: Laplace, data: Data[Observations], bread: Floats | None = None) -> Floats:
        totals = data.cluster_sums(lambda block: laplace.scores(laplace.network.evaluate(block)), len(laplace.root))
        return self.covariance_of_total(totals, data)

    def meat(self, laplace: Laplace, data: Data[Observations], edf: float, jackknife: bool) -> Floats:
        if not self.correction:
            return self.score_covariance(laplace, data)
        factor = self._residual_factor(data.nobs, edf)
        if jackknife:
            return self.covariance_of_total(_jackknifed_totals(laplace, data), data) * factor
        return self.score_covariance(laplace, data) * (self._cluster_factor * factor)

    @property
    def _cluster_factor(self) -> float:
        return self.count / max(self.count - 1, 1)

    def _residual_factor(self, nobs: float, edf: float) -> float:
        return residual_factor(nobs - 1, edf - 1)

    def influence_meats(self, values: InfluenceValues, data: Data[Observations], df_resid: float) -> list[Meat]:
        return [self._influence_meat(values, batch, data) for batch in range(len(values.alone))]

    def _influence_meat(self, values: InfluenceValues, batch: int, data: Data[Observations]) -> Meat:
        meat = self._by_clusters(values, batch, data)
        return meat if values.overlaps else meat._replace(covariance=meat.covariance * self._cluster_factor)

    def _by_clusters(self, values: InfluenceValues, batch: int, data: Data[Observations]) -> Meat:
        """The meat with clusters as the independent parts."""
        influence = values.alone[batch]
        others: list[tuple[Floats, ...]] = []

        def stacked(block: Observations) -> Floats:
            seen, unseen, variances = influence(block)
            squares = seen**2 / self._repeats(block)
            return np.concatenate([np.stack([variances, seen, squares], axis=1), unseen], axis=1).reshape(
                -1, len(block)
            )

        def seen_totals() -> Iterator[Floats]:
            """The clusters' totals of the seen influence. The same pass adds the meat's other parts to `others`."""
            for sums in data.cluster_sums(stacked, values.width):
                sums = sums.reshape(-1, 3 + values.directions, sums.shape[1])
                unseen = sums[:, 3:].reshape(len(sums), -1)
                estimated = sums[:, 0] - np.sum(sums[:, 3:] ** 2, axis=1)
                own = unseen @ unseen.T, sums[:, 0].sum(axis=1), np.sum(estimated**2, axis=1), sums[:, 2].sum(axis=1)
                others[:] = [added(iter([*others, own]))]
                yield sums[:, 1]

        seen = self.covariance_of_total(seen_totals(), data)
        [(unseen, total, squares, by_rows)] = others
        overlaps = values.overlaps(batch) if values.overlaps else 0
        return Meat(seen + unseen, total, squares + overlaps, self.count - 1.0, by_rows)

    def _repeats(self, block: Observations) -> Floats | float:
        """How many independent observations each row holds."""
        return block.safe_counts

    def score_df(self, nobs: float, edf: float, outputs: int) -> float:
        return self.count

    def t_df(self, df_resid: float) -> float:
        return self.count - 1

    def resampled_ways(self) -> tuple[Integers, ...]:
        return self.codes

    def fold_groups(self) -> Integers | None:
        return pd.factorize(self.codes[0])[0]


@dataclass(frozen=True, eq=False)
class TwoWay(Clustered):
    """Two ways: V = V(first) + V(second) - V(their cells) (Cameron, Gelbach and Miller, 2011).

    The search follows the first way alone.
    """

    @property
    def _with_cells(self) -> list[Integers]:
        """The codes of each way, and of the rows that share a cluster in both."""
        first, second = self.codes
        return [first, second, crossed_codes(first, second)]

    def _one_way_at_a_time(self, data: Data[Observations]) -> Iterator[tuple[Clustered, Observations]]:
        rows = data.whole("Two-way clustering")
        for codes in self._with_cells:
            way = Clustered.of([codes], rows.counts, self.correction)
            yield way, way.coded(rows)

    def score_covariance(self, laplace: Laplace, data: Data[Observations], bread: Floats | None = None) -> Floats:
        parts = [way.score_covariance(laplace, rows) for way, rows in self._one_way_at_a_time(data)]
        return self._combined(parts, laplace.root if bread is None else bread)

    def meat(self, laplace: Laplace, data: Data[Observations], edf: float, jackknife: bool) -> Floats:
        parts = [way.meat(laplace, rows, edf, jackknife) for way, rows in self._one_way_at_a_time(data)]
        return self._combined(parts, laplace.root)

    def _combined(self, parts: list[Floats], root: Floats) -> Floats:
        """V can be negative in some directions, where Cameron and others clip its eigenvalues.

        Here it is first whitened by a `root` of the bread, so that no choice of units or contrasts decides those
        directions. Zero would be certainty, so they keep one cluster's share of the cells' variance.
        """
        first, second, cells = parts
        total = first + second - cells
        if not np.isfinite(total).all():
            return total
        values, vectors = np.linalg.eigh(root.T @ total @ root)
        negative = vectors[:, values < -_ROUNDING * np.abs(values).max(initial=0)]
        directions = root @ negative
        lifted = np.linalg.pinv(root.T) @ negative if negative.size else directions
        return total + lifted @ (directions.T @ (cells / self.count - total) @ directions) @ lifted.T

    def _influence_meat(self, values: InfluenceValues, batch: int, data: Data[Observations]) -> Meat:
        """Each variance is the greatest of V's and either way's (MacKinnon, Nielsen and Webb, 2024)."""
        first = self._by_clusters(values, batch, data)
        rows = data.whole("Two-way clustering")
        second, cells = (
            self._by_clusters(values._replace(overlaps=None), batch, replace(rows, clusters=codes))
            for codes in self._with_cells[1:]
        )
        total = np.nan_to_num(first.covariance + second.covariance - cells.covariance)
        errors = np.sqrt(np.max([np.diag(each) for each in (first.covariance, second.covariance, total)], axis=0))
        eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(total / np.outer(errors, errors), posinf=0, neginf=0))
        correlations = (vectors * np.maximum(eigenvalues, 0)) @ vectors.T
        correlations += np.diag(np.maximum(1 - np.diag(correlations), 0))
        errors /= np.sqrt(np.diag(correlations))
        covariance = correlations * np.outer(errors, errors)
        return Meat(covariance, first.total, np.maximum(first.squares, second.squares), first.most, first.by_rows)

    def fold_groups(self) -> Integers | None:
        raise ValueError(_TWO_WAYS)


def common_groups(dependences: list[Dependence]) -> Integers | None:
    """The groups that the folds of several models keep whole. Models that disagree are refused."""
    found = [groups for each in dependences if (groups := each.fold_groups()) is not None]
    if any((groups != found[0]).any() for groups in found):
        raise ValueError(_TWO_WAYS)
    return found[0] if found else None


def _jackknifed_totals(laplace: Laplace, data: Data[Observations]) -> Iterator[Floats]:
    """The clusters' scores, with each cluster's mean residual as it would be without that cluster.

    A flexible fit absorbs much of what a cluster's errors share. This is the cluster jackknife (CR3) in that one
    direction, which needs only sums over rows.
    """
    network = laplace.network
    root = laplace.root
    size = len(root)
    outputs = network.predictor.n_outputs

    def parts(block: Observations) -> Floats:
        part = network.evaluate(block)
        roots = np.sqrt(block.counts)
        means = laplace.jacobian(part.forward, part.root * roots).reshape(-1, len(block))
        residuals = part.family.pearson(part.outputs, part.rows.y) * np.sqrt(block.weights) * roots
        return np.vstack([laplace.scores(part), means, residuals, block.counts])

    for sums in data.cluster_sums(parts, size * (1 + outputs)):
        means = sums[size : -1 - outputs].reshape(size, outputs, -1)
        counts = np.where(sums[-1] > 0, sums[-1], 1)
        whitened = np.tensordot(root.T, means, 1)
        values, vectors = np.linalg.eigh(np.einsum("kig,kjg->gij", whitened, whitened) / counts[:, None, None])
        gain = 1 / (1 - np.minimum(values, MOST_LEVERAGE)) - 1
        absorbed = np.einsum("gik,gk,gjk,jg->ig", vectors, gain, vectors, sums[-1 - outputs : -1] / counts)
        yield sums[:size] + np.einsum("pig,ig->pg", means, absorbed)
