"""What `which` may name besides the plain mean and linear predictors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats


class Quantity(NamedTuple):
    """One number for each row, or a few, that a family offers to predictions, effects and curves.

    Attributes
    ----------
    label
        What it is, after "effects on".
    link
        To the scale on which its intervals are symmetric.
    linked
        From outputs (m, n) to that link (n,), with its derivatives by the outputs (m, n) and any by the
        ancillary parameters (e, n). With k numbers, each of these has an axis for them before the last.
    ratio_name
        What the exponentials of its effects are called, if they mean anything.
    bounds
    names
        Of its k columns, unless it has one with the response's name.
    on_rows
        If it depends on more than the outputs: what gives the quantity for rows with these standardised inputs.
    """

    label: str
    link: links.Link
    linked: Callable[[Floats], tuple[Floats, Floats, Floats | None]]
    ratio_name: str | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    names: tuple[Any, ...] | None = None
    on_rows: Callable[[Floats], "Quantity"] | None = None
