"""Rubin's (1987) rules for m imputations, for estimates and for tests.

With W the mean of the estimates' variances and B the variance between them, the total variance is W + (1 + 1/m) B.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from nnstat._util.arrays import Floats
from nnstat.inference.covariance.estimates import Estimates, Test


@dataclass(frozen=True, eq=False)
class PooledEstimates(Estimates):
    """Estimates that keep each imputation's own, so that their combinations are pooled afresh.

    Attributes
    ----------
    fmi : (E,)
        The fraction of missing information.
    parts
    df_resid
        The complete data's degrees of freedom, for the estimates whose own are infinite.
    """

    fmi: Floats = field(kw_only=True)
    parts: Sequence[Estimates] = field(kw_only=True)
    df_resid: float = field(kw_only=True)

    @classmethod
    def of(cls, parts: Sequence[Estimates], df_resid: float) -> "PooledEstimates":
        """Pool estimates of the same numbers, which would have df degrees of freedom if nothing were missing.

        With s the share of the total variance that lies between imputations, Barnard and Rubin's (1999) degrees of
        freedom are 1 / (s^2 / (m - 1) + 1 / observed), where observed = (1 - s) df (df + 1) / (df + 3).
        """
        m = len(parts)
        values = np.array([each.values for each in parts])
        mean = np.mean(values, axis=0)
        deviations = values - mean
        between = (1 + 1 / m) * (deviations.T @ deviations / (m - 1))
        covariance = np.mean([each.covariance for each in parts], axis=0) + between
        increase = (1 + 1 / m) * np.var(values, axis=0, ddof=1)
        total = np.mean([each.errors**2 for each in parts], axis=0) + increase
        share = increase / np.where(total > 0, total, 1)
        df = np.mean([np.where(np.isinf(each.df), df_resid, each.df) for each in parts], axis=0)
        observed = (1 - share) * df * (df + 1) / (df + 3)
        pooled_df = observed / (1 + observed * share**2 / (m - 1))
        fmi = share + (1 - share) * 2 / (pooled_df + 3)
        return cls(mean, covariance, pooled_df, fmi=fmi, parts=parts, df_resid=df_resid)

    def combined(self, matrix: Floats) -> "PooledEstimates":
        return self.of([each.combined(matrix) for each in self.parts], self.df_resid)


def pool_tests(tests: Sequence[Test]) -> Test:
    """The D2 rule of Li, Meng, Raghunathan and Rubin (1991), on the chi-squares d that have the tests' p-values.

    With k constraints and r = (1 + 1/m) var(sqrt(d)), the F statistic is (mean(d) / k - r (m + 1) / (m - 1)) / (1 + r).
    """
    pvalues = np.array([test.pvalue for test in tests])
    if not np.isfinite(pvalues).all():
        return Test()
    m = len(tests)
    k = float(np.median([test.df_constraint for test in tests]))
    squares = special.chdtri(k, np.maximum(pvalues, np.finfo(float).tiny))
    increase = (1 + 1 / m) * np.var(np.sqrt(squares), ddof=1) + np.finfo(float).eps
    statistic = max(squares.mean() / k - increase * (m + 1) / (m - 1), 0) / (1 + increase)
    df = k ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    # scipy's F is inexact once its degrees of freedom are as good as infinite.
    if df * np.finfo(np.float32).eps > 1:
        return Test(statistic, float(special.chdtrc(k, k * statistic)), k, df)
    return Test(statistic, float(special.fdtrc(k, df, statistic)), k, df)
