"""Rows in order of time, whose errors are correlated up to some lag (Newey and West, 1987)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat._util.blocks import jacobian_blocks, sum_blocks
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.inference.covariance.dependence.base import Dependence, residual_factor
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, Meat, RowInfluence, row_sums
from nnstat.inference.covariance.laplace import Laplace

_BLOCKS = "groups that mark long blocks of time, such as np.arange(n) // 50"


@dataclass(frozen=True, eq=False)
class Serial(Dependence):
    """Bartlett's kernel over `maxlags` rows. With `correction`, the meat is multiplied by n / (n - edf)."""

    is_ordered = True
    allows_for = "heteroskedasticity and autocorrelation"

    maxlags: int
    correction: bool = False

    @property
    def cov_type(self) -> str:
        return "HAC"

    @property
    def label(self) -> str:
        return f"HAC ({self.maxlags} lags)"

    @property
    def lags(self) -> int:
        return self.maxlags

    @property
    def bandwidth(self) -> float:
        """The sum of Bartlett's squared weights: how many rows of a series are worth one independent row."""
        return max(2 * (self.maxlags + 1) / 3, 1)

    def for_search(self, rows: Observations) -> Observations:
        # Serial correlation passes for curvature as clustering does.
        if not self.maxlags:
            return rows
        times = np.arange(len(rows)) - (len(rows) - 1) / 2  # from the middle, so that the runs are the same in reverse
        runs = (np.sign(times) * np.ceil(np.abs(times) / (self.maxlags + 1))).astype(np.intp)
        return replace(rows, clusters=runs - runs[0])

    def score_covariance(self, laplace: Laplace, data: Data[Observations], bread: Floats | None = None) -> Floats:
        return self._newey_west(lambda block: laplace.scores(laplace.network.evaluate(block)), data, len(laplace.root))

    def meat(self, laplace: Laplace, data: Data[Observations], edf: float, jackknife: bool) -> Floats:
        factor = residual_factor(data.nobs, edf) if self.correction else 1.0
        return factor * self.score_covariance(laplace, data)

    def influence_meats(self, values: InfluenceValues, data: Data[Observations], df_resid: float) -> list[Meat]:
        meats = []
        for influence, sums in zip(values.alone, row_sums(values, data)):
            seen = self._newey_west(partial(_seen, influence), data, values.width)
            df_parts = sums.total, sums.squares * self.bandwidth, df_resid / self.bandwidth
            meats.append(Meat(seen + sums.unseen, *df_parts, by_rows=np.diag(sums.seen)))
        return meats

    def score_df(self, nobs: float, edf: float, outputs: int) -> float:
        return (nobs - edf / outputs) / self.bandwidth

    def resampled_ways(self) -> tuple[Integers, ...]:
        raise ValueError(
            "Resampling rows would lose the serial correlation that cov_type='HAC' allows for. For a block bootstrap, "
            f"fit with cov_type='cluster' and {_BLOCKS}."
        )

    def fold_groups(self) -> Integers | None:
        return None

    def check_folds(self, held_out: list[Integers], counts: Floats, name: str) -> None:
        times = np.cumsum(counts > 0)
        if any(np.ptp(times[rows]) >= len(rows) for rows in held_out):
            raise ValueError(
                f"{name!r} has serially correlated errors, which random folds would reward a model for fitting. "
                f"Pass {_BLOCKS}, or cv=TimeSeriesSplit()."
            )

    def _newey_west(self, scores: Callable[[Observations], Floats], data: Data[Observations], width: int) -> Floats:
        """Bartlett's weights are the overlaps of windows of lags + 1 rows, so this sums the squares of window sums."""
        rows = data.whole("cov_type='HAC'")
        times = np.flatnonzero(rows.counts > 0)
        lags = self.maxlags

        def on_block(ends: slice) -> Floats:
            first = ends.start - lags
            stop = min(ends.stop, len(times))
            padding = 1 + max(-first, 0), ends.stop - stop
            block = rows[times[max(first, 0) : stop]]
            running = np.pad(scores(block) / np.sqrt(block.safe_counts), [(0, 0), padding]).cumsum(axis=1)
            windows = running[:, lags + 1 :] - running[:, : -lags - 1]
            return windows @ windows.T

        return sum_blocks(on_block, jacobian_blocks(len(times) + lags, width)) / (lags + 1)


def _seen(influence: Callable[[Observations], RowInfluence], block: Observations) -> Floats:
    return influence(block).seen
