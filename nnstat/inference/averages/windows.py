"""The secants that stand for a flexible fit's slope at values that many rows share.

A fit may curve freely between observed values, so the data say nothing of its derivative at a whole number, a dose, or
a point mass such as zero earnings. They do show the secant to another observed value, if enough rows lie near that one.
So a secant passes over a third as many rows as its own value holds, or a third of all on that side if those are fewer.
Among values that are about equally common it ends at the next, and it never hangs on a rare neighbour of a common one.
"""

from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import ROUNDING, Floats

_MOST_STEPS = 100  # a step of a hundredth, of the range or of the rows, is as fine as a derivative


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
        lower = np.where(is_listed, self.lower[places], values)
        upper = np.where(is_listed, self.upper[places], values + self.otherwise)
        return lower, upper


def is_count(values: Floats) -> bool:
    """Whether whole numbers, in rising order, are few enough to have the effect of one more."""
    return bool(values[-1] - values[0] <= _MOST_STEPS)


def upwards(values: Floats, cdf: Floats) -> Windows:
    """From each of some whole numbers up, and to the greatest from below, given their distribution function."""
    lower, upper = _neighbours(values, cdf)
    return Windows(values, np.append(values[:-1], lower[-1]), upper, 1.0)


def around_masses(values: Floats, cdf: Floats, nobs: float) -> Windows | None:
    """Across each point mass, which is a value of at least three rows; None if there is none."""
    is_mass = np.diff(cdf, prepend=0) >= max(1 / _MOST_STEPS, 3 / nobs) - ROUNDING
    lower, upper = _neighbours(values, cdf)
    return Windows(values[is_mass], lower[is_mass], upper[is_mass], 0.0) if is_mass.any() else None


def _neighbours(values: Floats, cdf: Floats) -> tuple[Floats, Floats]:
    """Where each value's secants end, below it and above. The least and the greatest end at themselves."""
    masses = np.diff(cdf, prepend=0)
    below = cdf - masses
    lower = np.searchsorted(cdf, below - np.minimum(masses, below) / 3 + ROUNDING)
    upper = np.searchsorted(cdf, cdf + np.minimum(masses, 1 - cdf) / 3 - ROUNDING)
    return values[lower], values[upper]
