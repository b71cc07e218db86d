"""What a kind of dependence between rows must say, for the search, errors, tests, the bootstrap and folds."""

from dataclasses import dataclass
from typing import ClassVar, NoReturn, Self

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, Meat
from nnstat.inference.covariance.laplace import Laplace


@dataclass(frozen=True, eq=False)
class Dependence:
    """Which rows may be correlated. What a kind does not supply is refused, and never taken from another."""

    is_robust: ClassVar[bool] = True  # the covariance comes from the residuals, and not from the family's variance
    links_rows: ClassVar[bool] = True  # scores are added up across rows, so no sample of the rows can stand for all
    is_ordered: ClassVar[bool] = False  # the order of the rows matters, so they are never merged or sampled
    is_design_based: ClassVar[bool] = False  # averages are a population's, so the sampling of the inputs counts too
    allows_for: ClassVar[str] = ""  # what the errors are robust to

    @property
    def cov_type(self) -> str:
        """statsmodels' name for it."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        """Its name in a summary."""
        return self.cov_type

    @property
    def facts(self) -> dict[str, int]:
        """The counts that a summary gives beside it."""
        return {}

    @property
    def note(self) -> str:
        """What a summary says of the errors, if anything."""
        return self.allows_for and f"Standard errors and tests are robust to {self.allows_for}."

    # The rows

    @property
    def ways(self) -> tuple[Integers, ...]:
        """Each row's cluster in each way of clustering."""
        return ()

    @property
    def n_clusters(self) -> int:
        """The number of clusters that carry weight, or 0. Of two ways, the smaller."""
        return 0

    @property
    def lags(self) -> int:
        """How many rows apart errors may be correlated."""
        return 0

    def coded(self, rows: Observations) -> Observations:
        """Rows in memory with the codes that sums by cluster need."""
        return rows

    def for_search(self, rows: Observations) -> Observations:
        """Rows with the clusters from which the search takes its design effect."""
        return self.coded(rows)

    def on(self, rows: Integers | slice, counts: Floats) -> Self:
        """The same kind for some of the rows, which have these counts."""
        return self

    def without_rows(self) -> Self:
        """The same kind, holding nothing about any row."""
        return self

    def links_same_rows(self, other: "Dependence") -> bool:
        """Whether it takes the same rows to be correlated as another does."""
        is_alike = self.lags == other.lags and len(self.ways) == len(other.ways)
        return is_alike and all(map(np.array_equal, self.ways, other.ways))

    # Errors and tests

    def marginal(self, laplace: Laplace, data: Data[Observations]) -> Laplace:
        """The curvature with any random effects that this kind takes for part of the noise."""
        return laplace

    def score_covariance(self, laplace: Laplace, data: Data[Observations], bread: Floats | None = None) -> Floats:
        """The empirical covariance of the score. `bread` is a root of A^-1 that spans it, by default `laplace`'s."""
        self._refuse("A robust covariance")

    def meat(self, laplace: Laplace, data: Data[Observations], edf: float, jackknife: bool) -> Floats:
        """`score_covariance` with its small-sample correction: statsmodels', or a `jackknife` for flexible fits."""
        self._refuse("A robust covariance")

    def influence_meats(self, values: InfluenceValues, data: Data[Observations], df_resid: float) -> list[Meat]:
        """The covariance and the degrees of freedom of each batch of debiased estimates."""
        self._refuse("A debiased estimate")

    def score_df(self, nobs: float, edf: float, outputs: int) -> float:
        """The degrees of freedom with which the score's covariance is estimated."""
        self._refuse("A score test")

    def t_df(self, df_resid: float) -> float:
        """The degrees of freedom of t tests of the weights."""
        return df_resid

    # Resampling

    def resampled_ways(self) -> tuple[Integers, ...]:
        """The ways of clustering whose clusters a bootstrap must keep whole."""
        self._refuse("The bootstrap")

    def times_drawn(self, clusters: Integers | None, counts: Floats, rng: np.random.Generator) -> Floats:
        """What multiplies each row's weight when its clusters, or else observations, are drawn with replacement."""
        if clusters is None:
            return rng.multinomial(max(round(counts.sum()), 2), counts / counts.sum()) / counts
        codes, labels = pd.factorize(clusters)
        return np.bincount(rng.integers(len(labels), size=len(labels)), minlength=len(labels))[codes]

    def fold_groups(self) -> Integers | None:
        """The groups that cross-validation keeps whole, if the user names none."""
        self._refuse("Cross-validation")

    def check_folds(self, held_out: list[Integers], counts: Floats, name: str) -> None:
        """Refuse folds that would reward the model `name` for fitting correlated errors."""

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(f"{what} is not provided under cov_type={self.cov_type!r}.")


def residual_factor(nobs: float, edf: float) -> float:
    """HC1's correction, n / (n - edf)."""
    return nobs / (nobs - edf) if nobs > edf else np.nan
