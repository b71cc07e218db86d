"""A transformed response, taken back to the units of its column."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats
from nnstat.design.response import Transform
from nnstat.families.base import Family, by_outputs
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution, Symmetric
from nnstat.families.quantity import Quantity

_NODES, _WEIGHTS = hermegauss(19)
_MOST_TAIL = 0.01  # of a mean, from beyond the probability of one in a billion
_LOG_BASES = {"log": 1.0, "log2": np.log(2), "log10": np.log(10)}


class Transformed(RowDistribution):
    """The distribution of a column, given that of its transform.

    The moments are those of the `fitted` distribution, which leaves out the error of the estimates. That error would
    bring Student's t, whose exponential has no mean.
    """

    def __init__(self, distribution: RowDistribution, fitted: RowDistribution, transform: Transform) -> None:
        self._distribution = distribution
        self._fitted = fitted
        self._transform = transform
        self.is_discrete = distribution.is_discrete

    def logpdf(self, y: Floats) -> Floats:
        modelled = self._transform.apply(y)
        stretch = 0 if self.is_discrete else np.log(np.abs(self._transform.slope(modelled)))
        return np.where(np.isfinite(modelled), self._distribution.logpdf(modelled) - stretch, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        modelled = self._transform.apply(y)
        probabilities = (
            self._distribution.cdf(modelled) if self._transform.increasing else self._distribution.sf(modelled)
        )
        return np.where(np.isnan(modelled), y > self.ppf(np.full((1, 1), 0.5)), probabilities)  # outside the domain

    def ppf(self, q: Floats) -> Floats:
        return self._transform.undo(self._distribution.ppf(q if self._transform.increasing else 1 - q))

    def _expected(self, power: int) -> Floats:
        rate = _LOG_BASES.get(str(self._transform.function))
        if rate and power == 1 and isinstance(self._fitted, Symmetric) and np.isinf(self._fitted.df):  # the lognormal
            return self._transform.undo(self._fitted.mean + rate / 2 * self._fitted.scale**2)
        terms = self._transform.undo(self._fitted.ppf(ndtr(_NODES)[:, None, None])) ** power
        terms *= _WEIGHTS[:, None, None] / _WEIGHTS.sum()
        sizes = np.abs(terms)
        is_in_tails = sizes[[0, 1, -2, -1]].sum(axis=0) > _MOST_TAIL * sizes.sum(axis=0)
        if self.is_discrete or is_in_tails.any() or np.isinf(sizes).any():
            raise ValueError(
                f"The mean of {self._transform.variable!r} cannot be had from this model, whose distribution has too "
                "long a tail or is not continuous. get_distribution(data, which='response') has the median."
            )
        return terms.sum(axis=0)

    @cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._expected(1)

    @cached_property
    def variance(self) -> Floats:  # type: ignore[override]
        return self._expected(2) - self.mean**2


def response_quantity(
    family: Family,
    transform: Transform,
    scales: Floats,
    multiples: Callable[[Floats, Floats], Floats] | None = None,
    x: Floats | None = None,
) -> Quantity:
    """The column's mean, for rows of unit weight at these dispersions (1, 1).

    `multiples` gives those of a modelled dispersion from the standardised inputs `x` and the linear predictor.
    """
    link = links.Log() if transform.function is not None and not transform.shift else links.Identity()

    def value(outputs: Floats) -> Floats:
        if multiples and x is None:
            raise ValueError(
                "This cannot take which='response' under a modelled dispersion. Fit with variance='constant'."
            )
        mean = family.mean(outputs)
        weights = 1 / multiples(x, family.linear(outputs)) if multiples and x is not None else 1.0
        distribution = family.distribution(
            PredictiveMoments(outputs, mean, 0 * mean, scales / weights, weights, None, 0.0, np.inf)
        )
        means = Transformed(distribution, distribution, transform).mean[0]
        return np.log(means) if isinstance(link, links.Log) else means

    def linked(outputs: Floats) -> tuple[Floats, Floats, None]:
        return value(outputs), by_outputs(value, outputs), None

    on_rows = partial(response_quantity, family, transform, scales, multiples) if multiples else None
    return Quantity(f"the mean of {transform.variable}", link, linked, names=(transform.variable,), on_rows=on_rows)
