"""A stratified sample of units that were drawn with replacement, by linearisation (Binder, 1983).

With z_hi the total of the weighted values in unit i of stratum h, which has n_h units, a total has the covariance

    V = sum_h n_h / (n_h - 1) sum_i (z_hi - mean_h z) (z_hi - mean_h z)'.

A unit whose rows were all left out is still among the n_h, with a total of zero, as in the analysis of a domain. A
stratum of one unit has no variance of its own to show, so its total is centred at zero, which errs on the wide side.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers, crossed_codes, cumulative_count
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.inference.covariance.dependence.clustered import Clustered
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, Meat, RowInfluence


@dataclass(frozen=True, eq=False)
class Survey(Clustered):
    """The clusters are the primary sampling units, which may be single rows. `Observations.counts` are the weights.

    Attributes
    ----------
    strata : (units,)
        The stratum of each unit, by its code.
    sizes : (strata,)
        The number of units that were sampled in each stratum.
    n_strata, n_lonely
        How many strata carry weight, and how many of those had one unit.
    """

    is_design_based = True

    strata: Integers = field(kw_only=True)
    sizes: Integers = field(kw_only=True)
    n_strata: int = 0
    n_lonely: int = 0

    @classmethod
    def of_design(cls, units: Integers, strata: Integers, rows: Integers | slice, counts: Floats) -> Self:
        """From the codes of every sampled row, of which the model uses some `rows` with these weights.

        Units are nested in strata, so one code in two strata is two units.
        """
        codes = crossed_codes(strata, units)
        of_units = np.zeros(codes.max() + 1, int)
        of_units[codes] = strata
        return cls((codes,), 0, strata=of_units, sizes=np.bincount(of_units)).on(rows, counts)

    @property
    def cov_type(self) -> str:
        return "survey"

    @property
    def facts(self) -> dict[str, int]:
        return {"Strata": self.n_strata, "Sampling units": self.count}

    @property
    def note(self) -> str:
        text = f"Standard errors and tests follow the survey's design, on {self._df:,} degrees of freedom."
        if not self.n_lonely:
            return text
        subject = "One stratum has" if self.n_lonely == 1 else f"{self.n_lonely:,} strata have"
        return f"{text} {subject} a single sampling unit, whose total is centred at zero. That widens the errors."

    def on(self, rows: Integers | slice, counts: Floats) -> Self:
        survey = super().on(rows, counts)
        present = np.unique(self.strata[survey.codes[0][counts > 0]])
        return replace(survey, n_strata=len(present), n_lonely=int(np.sum(self.sizes[present] == 1)))

    def without_rows(self) -> Self:
        return replace(self, codes=(), strata=self.strata[:0])

    @property
    def _df(self) -> int:
        """The units less the strata."""
        return max(self.count - self.n_strata, 1)

    def t_df(self, df_resid: float) -> float:
        return self._df

    def score_df(self, nobs: float, edf: float, outputs: int) -> float:
        return self._df + 1

    def covariance_of_total(self, totals: Iterable[Floats], data: Data[Observations]) -> Floats:
        clusters = data.whole("cov_type='survey'").clusters
        assert clusters is not None
        return self._covariance(totals, self.strata[np.unique(clusters)])

    def covariance_of_units(self, totals: Floats) -> Floats:
        """V, from the totals (k, units) of every unit in the order of their codes."""
        return self._covariance([totals], self.strata)

    def _covariance(self, totals: Iterable[Floats], strata: Integers) -> Floats:
        factors = self.sizes / np.maximum(self.sizes - 1, 1)
        products: Floats | float = 0.0
        by_stratum = None
        for chunk in totals:
            own, strata = np.split(strata, [chunk.shape[1]])
            products = products + (chunk * factors[own]) @ chunk.T
            if by_stratum is None:
                by_stratum = np.zeros((len(self.sizes), len(chunk)))
            np.add.at(by_stratum, own, chunk.T)
        assert by_stratum is not None
        return products - (by_stratum.T * (self.sizes > 1) / np.maximum(self.sizes - 1, 1)) @ by_stratum

    @property
    def _cluster_factor(self) -> float:
        return 1.0  # each stratum has its own

    def _residual_factor(self, nobs: float, edf: float) -> float:
        return 1.0

    def _repeats(self, block: Observations) -> Floats | float:
        return 1.0

    def influence_meats(self, values: InfluenceValues, data: Data[Observations], df_resid: float) -> list[Meat]:
        values = values._replace(alone=[partial(_of_one_observation, influence) for influence in values.alone])
        # Each stratum's mean takes one of its units' degrees of freedom.
        lost = (self.count - 1) / self._df
        meats = super().influence_meats(values, data, df_resid)
        return [meat._replace(squares=meat.squares * lost, most=self._df) for meat in meats]

    def times_drawn(self, clusters: Integers | None, counts: Floats, rng: np.random.Generator) -> Floats:
        """Rao and Wu's (1988) bootstrap: n_h - 1 units of each stratum, each counted n_h / (n_h - 1) times.

        A unit that is alone in its stratum is drawn against one that has no rows.
        """
        assert clusters is not None
        codes, units = pd.factorize(clusters)
        strata, labels = pd.factorize(self.strata[units])
        sizes = np.maximum(self.sizes[labels], 2)
        starts = np.cumsum(sizes) - sizes
        drawn = np.repeat(starts, sizes - 1) + rng.integers(np.repeat(sizes, sizes - 1))
        places = starts[strata] + cumulative_count(strata)
        return (np.bincount(drawn, minlength=sizes.sum())[places] * (sizes / (sizes - 1))[strata])[codes]

    def fold_strata(self) -> Integers:
        """The stratum of each row. Random folds take their share of each."""
        return self.strata[self.codes[0]]


def _of_one_observation(influence: Callable[[Observations], RowInfluence], block: Observations) -> RowInfluence:
    """A row of sampling weight w has w^2 times the variance of one observation, where w repeats would have w times."""
    seen, unseen, variances = influence(block)
    return RowInfluence(seen, unseen * np.sqrt(block.counts), variances * block.counts)
