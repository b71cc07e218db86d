"""Squared residuals as a response, whose log mean is the log dispersion of another family (Smyth, 1989)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import betaln
from statsmodels.genmod import families as sm

from nnstat._util.arrays import Floats, weighted_quantiles
from nnstat.families.base import Family
from nnstat.families.gamma import Gamma
from nnstat.families.information import Diagonal
from nnstat.families.linked import LinkedMean
from nnstat.families.outcome import Outcome
from nnstat.predictor.features import unused_name

DF_RANGE = (0.5, 1000.0)


class Squares(Gamma):
    """The gamma's quasi-likelihood, which finds the squares' mean whatever their distribution."""

    output_variance = Family.output_variance

    def summary_score(self, endog: Floats, shares: Floats) -> Floats:
        return super().summary_score(np.cbrt(endog), shares)

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        ratios = y * np.exp(-outputs)
        return 2 * (ratios - 1 - np.log(ratios))

    def roots(self, outputs: Floats) -> Floats:
        return np.ones_like(outputs)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        return y * np.exp(-outputs) - 1


class StudentSquares(LinkedMean):
    """Squares of Student's t, which may have no mean. The ancillary parameter is log(df)."""

    name = "student squares"
    is_continuous = True
    ancillary_names = ("df",)
    ancillary_bounds = np.log(DF_RANGE[0]), np.log(DF_RANGE[1])

    def read(self, response: Outcome, link: sm.links.Link | None) -> Family:
        return self.for_response(response, sm.links.Log(), ancillary=np.zeros(1))

    def summary_score(self, endog: Floats, shares: Floats) -> Floats:
        return super().summary_score(np.log1p(endog), shares)

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        return y.astype("float32")

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return np.log(weighted_quantiles(y[0], weights, [0.65]))

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        df = float(np.exp(self.ancillary[0]))
        constant = float(betaln(df / 2, 0.5) + np.log(df) / 2)
        return -constant - outputs / 2 - (df + 1) / 2 * np.log1p(y * np.exp(-outputs) / df)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        df = float(np.exp(self.ancillary[0]))
        return ((df + 1) * y / (df * np.exp(outputs) + y) - 1) / 2

    def information(self, outputs: Floats, y: Floats) -> Diagonal:
        return Diagonal(np.full_like(outputs, (2 + 6 * np.exp(-self.ancillary[0])) ** -0.5))


def squares_family(family: Family) -> Family:
    """The family of another's `squares`."""
    base = sm.Gamma(sm.links.Log())
    squares = family.family_of_squares() or Squares(base=base)
    return replace(squares, link=base.link, responses=(unused_name("dispersion", family.responses),))
