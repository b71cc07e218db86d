"""Special functions in forms that are quicker on long arrays than scipy's."""

from collections.abc import Callable

import numpy as np

from nnstat.arrays import Floats


def trigamma(x: Floats) -> Floats:
    """The second derivative of the log gamma function of positive values, to nine digits."""
    far = 1 / (x + 5)
    square = far * far
    total = far + square * (0.5 + far * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30))))
    # The five terms 1 / (x + k)^2 that lead up to the series, in pairs with the same sum of x + k.
    middle = (x + 2) ** 2
    return total + 1 / middle + 2 * ((middle + 1) / (middle - 1) ** 2 + (middle + 4) / (x * (x + 4)) ** 2)


def of_counts(function: Callable[[Floats], Floats], counts: Floats) -> Floats:
    """A costly function of values that are not negative, looked up in a table if they are small whole numbers."""
    largest = counts.max(initial=0)
    if largest < counts.size / 2 and ((whole := counts.astype(np.intp)) == counts).all():
        return function(np.arange(largest + 1.0, dtype=float)).take(whole, axis=-1)
    return function(counts.astype(float))
