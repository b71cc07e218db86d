"""Estimates with their covariance, and tests of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special
from statsmodels.stats.contrast import ContrastResults

from nnstat._util.arrays import Floats, Integers
from nnstat.inference.covariance.delta import two_sided
from nnstat.inference.covariance.inverses import invert

_LEAST_STRENGTH = 1e-10  # of the greatest singular value; a smaller one is rounding


class Test(NamedTuple):
    """An F statistic with its degrees of freedom, the last of which may be infinite. NaN where nothing can be asked."""

    statistic: float = np.nan
    pvalue: float = np.nan
    df_constraint: float = 0
    df_denom: float = np.nan

    @property
    def results(self) -> ContrastResults:
        """The test as statsmodels holds one: by chi-square if the variance is known."""
        rank = self.df_constraint
        if self.df_denom == np.inf:
            found = ContrastResults(
                statistic=self.statistic * rank, df_denom=rank, distribution="chi2", dist_args=(rank,)
            )
        else:
            found = ContrastResults(F=float(self.statistic), df_num=rank, df_denom=self.df_denom)
        found.pvalue = np.float64(self.pvalue)
        return found


def simes(tests: Sequence[Test], weights: Sequence[float] | None = None, total: float | None = None) -> Test:
    """The deciding one of several tests, with the p-value of the hypothesis that all of theirs hold.

    That is the least of p_(k) / W_(k), where W_(k) is the share of the weight that the k smallest p-values have (Simes,
    1986; Benjamini and Hochberg, 1997). Tests that say the same thing so cost nothing. Those that are NaN do not count,
    unless the `total` weight is given.
    """
    pairs = zip(tests, weights or [1.0] * len(tests))
    ranked = sorted((pair for pair in pairs if np.isfinite(pair[0].pvalue)), key=lambda pair: pair[0].pvalue)
    if not ranked:
        return Test()
    cumulative = np.cumsum([weight for _, weight in ranked])
    adjusted = np.array([test.pvalue for test, _ in ranked]) * (total or cumulative[-1]) / cumulative
    return ranked[adjusted.argmin()][0]._replace(pvalue=float(min(adjusted.min(), 1)))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Some numbers, NaN where the data do not determine them.

    Attributes
    ----------
    values : (E,)
    covariance : (E, E)
    df : (E,)
        The degrees of freedom of each variance; infinite for the normal distribution.
    is_exact
        Whether the covariance is a known matrix times one estimated number, as in OLS, or is taken as known.
    shares_df
        Whether the degrees of freedom are the fit's, and not each estimate's own.
    """

    values: Floats
    covariance: Floats
    df: Floats
    is_exact: bool = False
    shares_df: bool = False

    @classmethod
    def whitened(cls, values: Floats, factor: Floats, df: float) -> "Estimates":
        """Independent combinations, of unit variance, of values whose exact covariance is ``factor @ factor.T``.

        The factor's singular values keep twice the digits that the covariance would.
        """
        vectors, strengths, _ = np.linalg.svd(factor, full_matrices=False)
        is_kept = strengths > _LEAST_STRENGTH * strengths[0]
        ratios = values @ vectors[:, is_kept] / strengths[is_kept]
        return cls(ratios, np.eye(len(ratios)), np.full(len(ratios), df), is_exact=True)

    def __getitem__(self, which: Integers) -> "Estimates":
        return Estimates(
            self.values[which], self.covariance[np.ix_(which, which)], self.df[which], self.is_exact, self.shares_df
        )

    @property
    def errors(self) -> Floats:
        """The standard errors."""
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def without(self, unknown: Floats) -> "Estimates":
        """The same, with NaN for some."""
        covariance = np.where(np.logical_or.outer(unknown, unknown), np.nan, self.covariance)
        return Estimates(np.where(unknown, np.nan, self.values), covariance, self.df, self.is_exact, self.shares_df)

    def combined(self, matrix: Floats) -> "Estimates":
        """Linear combinations, each with the fewest degrees of freedom among its parts."""
        used = matrix != 0
        values = matrix @ np.nan_to_num(self.values)
        covariance = matrix @ np.nan_to_num(self.covariance) @ matrix.T
        # The difference of two estimates that the model makes equal is rounding, and so is its variance.
        is_void = np.diag(covariance) <= _LEAST_STRENGTH * (np.abs(matrix) @ np.nan_to_num(self.errors)) ** 2
        is_void &= np.abs(values) <= _LEAST_STRENGTH**0.5 * (np.abs(matrix) @ np.nan_to_num(np.abs(self.values)))
        values[is_void] = 0
        covariance[np.logical_or.outer(is_void, is_void)] = 0
        covariance[used[:, np.isnan(self.errors)].any(axis=1)] = np.nan
        df = np.where(used, self.df, np.inf).min(axis=1, initial=np.inf)
        return Estimates(values, covariance, df, self.is_exact, self.shares_df).without(
            used[:, np.isnan(self.values)].any(axis=1)
        )

    def test(self, unidentified: Floats | None = None) -> Test:
        """Test that all are zero.

        A covariance from few rows or clusters is noisy in every direction, which Hotelling's T-squared allows for.
        Where it is too noisy for that, each estimate is tested by itself.

        Parameters
        ----------
        unidentified : (E, E), optional
            The part of the covariance that stands for directions about which the data say nothing. They do not count.
        """
        if not len(self.values) or not np.isfinite(self.covariance).all() or not self.errors.any():
            return Test()
        root = invert(self.covariance.copy()).root
        rank = root.shape[1] - (0 if unidentified is None else round(np.sum(root * (unidentified @ root))))
        if rank < 1:
            return Test()
        squares = np.sum((self.values @ root) ** 2)
        if np.isinf(self.df).all():
            return Test(squares / rank, special.chdtrc(rank, squares), rank, np.inf)
        df = 1 / np.mean(1 / self.df)
        if df < 2 * rank and rank > 1 and not self.is_exact:
            ratios = self.values / self.errors
            tests = [Test(ratio**2, float(two_sided(ratio, df)), 1, df) for ratio, df in zip(ratios, self.df)]
            return simes(tests)
        df_denom = df if self.is_exact else df - (rank - 1)
        ratio = squares / rank * df_denom / df
        return Test(ratio, special.fdtrc(rank, df_denom, ratio), rank, df_denom)
