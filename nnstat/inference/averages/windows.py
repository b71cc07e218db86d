"""The ranges over which a flexible fit's slope is measured, at values that many rows share.

A fit may bend freely between observed values, so the data say nothing of its derivative at a whole number, a dose, or
a heap such as zero earnings. They do show the secant to other observed values.
"""

from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats

_MOST_STEPS = 100  # over a longer range, one more is as fine as a derivative
# Of a heap.
_LEAST_SHARE = 0.01
_LEAST_ROWS = 3
_FARTHEST = 0.5  # standard deviations


class Windows(NamedTuple):
    """Some values in rising order with their secants' ends, and the width of the secant from any other value."""

    values: Floats
    lower: Floats
    upper: Floats
    otherwise: float

    def ends(self, values: Floats) -> tuple[Floats, Floats]:
        """The lower and upper end for each of some values."""
        places = np.minimum(np.searchsorted(self.values, values), len(self.values) - 1)
        is_listed = self.values[places] == values
        return np.where(is_listed, self.lower[places], values), np.where(
            is_listed, self.upper[places], values + self.otherwise
        )


def is_count(values: Floats) -> bool:
    """Whether whole numbers, in rising order, are few enough to have the effect of one more."""
    return bool(values[-1] - values[0] <= _MOST_STEPS)


def to_next(values: Floats) -> Windows:
    """From each of some whole numbers to the next that is observed, and to the greatest from the one before."""
    return Windows(values, np.append(values[:-1], values[-2]), np.append(values[1:], values[-1]), 1.0)


def around_masses(values: Floats, below: Floats, nobs: float) -> Windows | None:
    """From each heap to as many rows on either side as it holds, given the share at or below each value.

    A window reaches the neighbouring values, and beyond those no further than keeps the secant near the slope.
    """
    shares = np.diff(below, prepend=0)
    masses = np.flatnonzero(shares >= max(_LEAST_SHARE, _LEAST_ROWS / nobs) - 1e-12)
    reach = _FARTHEST * np.sqrt((values - values @ shares) ** 2 @ shares)
    lower = np.searchsorted(below, (below - 2 * shares)[masses] + 1e-9)
    upper = np.searchsorted(below, (below + shares)[masses] - 1e-9)
    lower = np.maximum(lower, np.searchsorted(values, values[masses] - reach))
    upper = np.minimum(upper, np.searchsorted(values, values[masses] + reach) - 1)
    ends = np.clip([np.minimum(lower, masses - 1), np.maximum(upper, masses + 1)], 0, len(values) - 1)
    return Windows(values[masses], values[ends[0]], values[ends[1]], 0.0) if len(masses) else None
