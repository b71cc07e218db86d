"""Names for array types, weighted moments, group codes, and the check for arrays given straight to the mathematics."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[Any]
Integers = NDArray[Any]
Flags = NDArray[Any]

TIE_DECIMALS = 7  # statistics that agree this far are ties, so that rounding never decides an order
ROUNDING = 1e-12  # of a number near 1, after sums over many rows
_FENCE = 100


def finite_matrix(values: ArrayLike, name: str) -> Floats:
    """Finite numbers as a matrix, a vector being one column; otherwise a ValueError that names the argument."""
    try:
        matrix = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from None
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise ValueError(f"{name} must be a non-empty vector or matrix, but has shape {matrix.shape}.")
    matrix = matrix.reshape(len(matrix), -1)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name} has a NaN or infinite value at row {row}, column {column}.")
    return matrix


def are_whole(values: Floats) -> bool:
    """Whether all the values are whole numbers, but for rounding."""
    return bool(np.allclose(values, np.round(values), rtol=1e-7, atol=1e-9))


def standard_deviation(values: Floats, shares: Floats) -> Floats:
    """Standard deviations along the last axis, with 1 for a constant."""
    values = values - values[..., :1]
    sd = np.sqrt((values - (values @ shares)[..., None]) ** 2 @ shares)
    return np.where(sd > 0, sd, 1)


def weighted_quantiles(values: Floats, weights: Floats, probabilities: ArrayLike) -> Floats:
    """The least values that have these shares of the weight at or below them."""
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    return values[order[np.searchsorted(shares, np.asarray(probabilities) - 1e-9)]]


def mid_ranks(values: Floats, weights: Floats) -> Floats:
    """The share of the weight below each value, with half of that at it."""
    codes = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(codes, weights) / weights.sum()
    return (np.cumsum(sizes) - sizes / 2)[codes]


def winsorised(values: Floats, weights: Floats) -> Floats:
    """Values with any wild ones moved to the nearest of the others.

    A wild value lies beyond the middle 80% by more than `_FENCE` times the length of that middle.
    """
    bins = ((values - values.min()) * (_FENCE / (np.ptp(values) or 1))).astype(np.intp)
    if np.convolve(np.bincount(bins, weights), [1, 1]).max() < 0.8 * weights.sum():  # which spares a sort
        return values
    low, high = weighted_quantiles(values, weights, [0.1, 0.9])
    if high - low <= ROUNDING * min(np.ptp(values), 1):  # most share a value, as in a factor with a rare level
        return values
    reach = _FENCE * (high - low)
    others = values[(values >= low - reach) & (values <= high + reach)]
    return values if len(others) == len(values) else np.clip(values, others.min(), others.max())


def standard_score(values: Floats, shares: Floats) -> Floats:
    """Values at mean 0 and variance 1, in the direction that makes their skew positive."""
    scores = (values - values @ shares) / standard_deviation(values, shares)
    return scores * orientation((scores * scores * scores) @ shares)


def orientation(*statistics: float) -> float:
    """The sign of the first statistic that is not zero."""
    return next((float(np.sign(value)) for value in np.round(statistics, TIE_DECIMALS) if value), 1.0)


def weighted_median(values: Floats, shares: Floats) -> float:
    """The median under weights that sum to 1, or the middle of the two values that halve them."""
    order = np.argsort(values)
    places = np.searchsorted(shares[order].cumsum(), [0.5 - 1e-9, 0.5 + 1e-9])
    return float(values[order[places]].mean())


def is_nested(inner: Integers, outer: Integers) -> bool:
    """Whether rows with the same `inner` code, which counts from 0, always have the same `outer` one."""
    owners = np.zeros(inner.max(initial=0) + 1, outer.dtype)
    owners[inner] = outer
    return bool((owners[inner] == outer).all())


def crossed_codes(first: Integers, second: Integers) -> Integers:
    """A code for each pair of codes that occurs, in the order of appearance. -1 counts as any other code."""
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 2) + second)[0]


def cumulative_count(codes: Integers) -> Integers:
    """For each code, how many equal ones come before it."""
    if pd.Index(codes).is_unique:
        return np.zeros(len(codes), np.int64)
    return pd.Series(codes).groupby(codes, sort=False).cumcount().to_numpy()


def every_class(probabilities: Floats) -> Floats:
    """The probabilities (classes, n) of all classes. A single row is that of the second of two."""
    return np.vstack([1 - probabilities, probabilities]) if len(probabilities) == 1 else probabilities
