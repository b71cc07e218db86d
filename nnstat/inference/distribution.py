"""The predictive distribution of each row, as users hold it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat._util.parallel import generator
from nnstat.design import NewRows
from nnstat.families import Family
from nnstat.families.distributions.base import RowDistribution


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The distribution of a new observation in each row, as `NeuralNetResults.get_distribution` returns it.

    The methods are those of a frozen scipy distribution. They take one value, or one for each row, and give one for
    each row, as `predict` does. A column of values, such as ``[[0.1], [0.9]]``, gives an array (values, rows).
    Several responses add a last axis, and each has its own distribution. Classes go by their labels.
    """

    _distribution: RowDistribution
    _rows: NewRows
    _family: Family

    def __repr__(self) -> str:
        return f"<Distribution of {len(self._rows.index)} rows: see ppf, cdf, sf, logpdf, mean and rvs>"

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density; or the log probability of a count, a class, or a zero that has a probability of its own."""
        return self._apply(self._distribution.logpdf, self._coded(x))

    def pdf(self, x: ArrayLike) -> Any:
        """The exponential of `logpdf`."""
        return np.exp(self.logpdf(x))

    logpmf = logpdf
    pmf = pdf

    def cdf(self, x: ArrayLike) -> Any:
        """The probability of `x` or less."""
        self._require_order("cdf")
        return self._apply(self._distribution.cdf, self._coded(x))

    def sf(self, x: ArrayLike) -> Any:
        """The probability of more than `x`: for survival times, the survival curve."""
        self._require_order("sf")
        return self._apply(self._distribution.sf, self._coded(x))

    def logcdf(self, x: ArrayLike) -> Any:
        """The logarithm of `cdf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.cdf(x))

    def logsf(self, x: ArrayLike) -> Any:
        """The logarithm of `sf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.sf(x))

    def ppf(self, q: ArrayLike) -> Any:
        """The quantile: the least value whose `cdf` reaches `q`."""
        self._require_order("quantiles")
        if (outside := (probabilities := np.asarray(q, float))[(probabilities < 0) | (probabilities > 1)]).size:
            raise ValueError(f"q must be a probability from 0 to 1, not {outside[0]:g}.")
        return self._apply(self._distribution.ppf, q, gives_values=True)

    def isf(self, q: ArrayLike) -> Any:
        """The value that is exceeded with probability `q`."""
        return self.ppf(np.subtract(1, q))

    def median(self) -> Any:
        """The quantile at a half."""
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper limits that leave out equal tails."""
        if not 0 <= confidence <= 1:
            raise ValueError(f"confidence must lie from 0 to 1, such as 0.95, not {confidence!r}.")
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    @computing()
    def mean(self) -> Any:
        """The mean. That of survival times is not restricted, and so carries the last hazard on for ever."""
        return self._restore(self._moments()[0] if self._family.has_class_means else self._distribution.mean)

    @computing()
    def var(self) -> Any:
        """The variance."""
        return self._restore(self._moments()[1] if self._family.has_class_means else self._distribution.variance)

    def std(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self.var())

    @computing()
    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Draw observations, each independently of the others.

        Parameters
        ----------
        size : int or tuple, optional
            The number of draws for each row, which gives an array (size, rows). By default one, laid out as `predict`
            does. As in scipy, a tuple that ends in the number of rows is the array's shape.
        random_state : int or numpy.random.Generator, optional
        """
        shape = () if size is None else tuple(np.atleast_1d(size))
        shape = shape[:-1] if isinstance(size, tuple) and shape[-1:] == (len(self._rows.index),) else shape
        probabilities = generator(random_state).random((*shape, len(self._family.responses), len(self._rows.exog)))
        return self._restore(self._distribution.ppf(probabilities), gives_values=True)

    def _require_order(self, what: str) -> None:
        if not self._family.has_order:
            raise ValueError(f"Classes that have no order have no {what}. See pmf and rvs.")

    def _moments(self) -> tuple[Floats, Floats]:
        levels = self._family.levels or ()
        if not all(isinstance(level, int | float) for level in levels):
            raise ValueError(
                f"The classes {list(levels[:5])} are not numbers, so have no mean. predict has their probabilities."
            )
        probabilities = np.exp(self._distribution.logpdf(np.arange(len(levels))[:, None, None]))
        values = np.array(levels)[:, None, None]
        mean = np.sum(probabilities * values, axis=0)
        return mean, np.sum(probabilities * (values - mean) ** 2, axis=0)

    def _coded(self, x: Any) -> Any:
        """Classes as their codes. Two classes are also 0 and 1."""
        if (levels := self._family.levels) is None:
            return x
        known = {level: code for code, level in enumerate(levels)}
        known = known if len(levels) > 2 else {0: 0, 1: 1} | known
        codes, labels = pd.factorize(np.asarray(x, object).ravel())
        if unknown := [label for label in labels if label not in known]:
            raise ValueError(f"{unknown[0]!r} is not among the classes {list(levels[:12])}.")
        coded = np.array([*(known[label] for label in labels), np.nan])[codes].reshape(np.shape(x))
        return pd.Series(coded, x.index) if isinstance(x, pd.Series) else coded

    @computing()
    def _apply(self, function: Callable[[Floats], Floats], x: Any, gives_values: bool = False) -> Any:
        rows = self._rows
        width = len(self._family.responses)
        is_labelled = isinstance(x, pd.Series | pd.DataFrame) and rows.labelled and not x.index.equals(rows.index)
        if is_labelled and x.index.is_unique and rows.index.isin(x.index).all() and len(x) == len(rows.index):
            x = x.loc[rows.index]
        values = np.asarray(x, float)
        values = values[..., None] if width == 1 else values
        try:
            values = np.broadcast_to(values, np.broadcast_shapes(values.shape, (len(rows.index), width)))
        except ValueError:
            raise ValueError(
                f"Give one value, one for each of the {len(rows.index)} rows, or a column such as [[0.1], [0.9]] to "
                f"have each in every row; not shape {np.shape(x)}."
            ) from None
        is_spread_out = values.shape[-2] != len(rows.index)  # many values for the only row
        values = (
            values[..., None] if is_spread_out and width == 1 else values[..., None, :] if is_spread_out else values
        )
        values = (values if rows.complete is None else values[..., rows.complete, :]).swapaxes(-1, -2)
        is_missing = np.isnan(values)
        found = np.where(is_missing, np.nan, function(np.where(is_missing, 0.5, values)))
        found = self._restore(found, gives_values)
        return found.squeeze(-1 if width == 1 else -2) if is_spread_out else found

    def _restore(self, values: Floats, gives_values: bool = False) -> Any:
        """Values (..., responses, complete rows) as users get them."""
        rows = self._rows
        family = self._family
        if gives_values and family.levels:
            labels = pd.Index(family.levels, tupleize_cols=False).to_numpy()[np.nan_to_num(values).astype(int)]
            values = np.where(np.isnan(values), np.nan, labels.astype(object)) if np.isnan(values).any() else labels
        if values.ndim == 2:
            return rows.restore_outputs(values, family.responses)
        by_row = np.asarray(
            rows.restore(np.moveaxis(values, -1, 0).reshape(values.shape[-1], np.prod(values.shape[:-1])))
        )
        values = np.moveaxis(by_row.reshape(len(by_row), *values.shape[:-1]), 0, -2)
        return values[..., 0] if len(family.responses) == 1 else values
