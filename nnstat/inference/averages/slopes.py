"""The derivative of design rows by a data variable, through any code in the formula.

The code cannot be differentiated, and no one step suits every row: ``np.log1p(income)`` bends within 1 of zero and
is linear at a million. So each row's step shrinks until two successive secants agree. A step in the function has no
slope: categorical factors are held, and a jump within a numeric one is passed over.
"""

from collections.abc import Callable, Mapping

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.design import Design
from nnstat.design.formulas.coding import assemble
from nnstat.design.formulas.factors import Factor
from nnstat.design.frames.columns import Column, take

Span = tuple[float, float]

_FIRST_STEP = 1e-3  # of the variable's range
_LAST_STEP = 1e-25  # likewise, for a value of zero, which has no precision of its own to end the search
_SHRINKAGE = 10.37  # not whole, so that the secants of a fine staircase do not agree by chance
_AGREEMENT = 1e-4
_ULPS = 256  # a change of fewer units in the last place may be rounding
_TREAD = 1e-10  # of the variable's range


def design_slopes(design: Design, columns: Mapping[str, Column], name: str, span: Span) -> Floats:
    """The derivative (n, columns) of design rows by a variable whose data lie in `span`. NaN where there is none."""
    shape = len(columns[name]), len(design.columns)
    values = [factor.values(design.variables, columns, strict=False) for factor in design.factors]
    total = np.zeros(shape)
    for place, factor in enumerate(design.factors):
        if name in factor.variables and factor.levels is None and factor.role is None:  # by the product rule
            slopes = factor_slopes(design, factor, columns, name, span)
            for sign, piece in [(1, slopes), (-1, np.zeros_like(slopes))]:
                total += sign * assemble(design.blocks, [*values[:place], piece, *values[place + 1 :]], shape)
    return total


def factor_slopes(design: Design, factor: Factor, columns: Mapping[str, Column], name: str, span: Span) -> Floats:
    """The derivative (n, width) of a numeric factor: the mean of its two sides, or at the data's edge the inner one."""
    values = np.asarray(columns[name])
    low, high = span
    if factor.expression is None:
        return np.ones((len(values), 1))
    here = factor.values(design.variables, columns, strict=False)

    def function(rows: Integers, moved: Floats) -> Floats:
        others = {other: take(columns[other], rows) for other in factor.variables}
        try:
            return factor.values(design.variables, others | {name: moved}, strict=False)
        except ValueError:  # code for whole numbers alone, such as k & 1, is a staircase
            return here[rows]

    reach = (high - low) or abs(high) or 1.0
    with np.errstate(all="ignore"):
        up, down = (_one_side(function, values, here, sign * reach) for sign in (1, -1))
    if low == high:
        return (up + down) / 2
    return np.where((values == low)[:, None], up, np.where((values == high)[:, None], down, (up + down) / 2))


def _one_side(function: Callable[[Integers, Floats], Floats], values: Floats, here: Floats, reach: float) -> Floats:
    """The limit of the secants from each value towards `reach`, or if it jumps there, of those just beside it."""
    least = np.where(values == 0, _LAST_STEP * abs(reach), _ULPS * np.spacing(np.abs(values)))
    steps = np.sign(reach) * np.maximum(_FIRST_STEP * abs(reach), _SHRINKAGE**2 * least)
    found = np.full(here.shape, np.nan)
    rows = np.arange(len(values))
    rungs: list[tuple[Floats, Floats]] = []  # the last three steps, and the changes that they made
    negligible = np.zeros(len(values))
    while len(rows):
        moved = values[rows] + steps[rows]
        rungs = [*rungs[-2:], ((moved - values[rows])[:, None], function(rows, moved) - here[rows])]
        is_open = np.abs(steps[rows]) > _SHRINKAGE * least[rows]
        if len(rungs) > 1:
            step, change = rungs[-1]
            rounding = 8 * np.spacing(np.abs(here[rows]) + np.abs(change)).max(axis=1) / np.abs(step[:, 0])
            secants = [(step, change / step) for step, change in rungs[-2:]]
            slopes, gaps = _extrapolated(*secants)
            if len(rungs) == 2:  # where the slope is zero, secants shrink together and never agree in ratio
                negligible[rows] = 1e-8 * np.nan_to_num(gaps, posinf=0)
            is_done = gaps <= _AGREEMENT * np.abs(slopes).max(axis=1) + rounding + negligible[rows]
            if len(rungs) == 3:
                chords = [(a + b, (far - near) / (a - b)) for (a, far), (b, near) in zip(rungs, rungs[1:])]
                beside, gaps = _extrapolated(*chords)
                is_first = (gaps <= _AGREEMENT * np.abs(beside).max(axis=1)) & np.isnan(found[rows, 0])
                found[rows[is_first]] = beside[is_first]
            found[rows[is_done]] = slopes[is_done]
            is_open &= ~is_done
        rows = rows[is_open]
        rungs = [(step[is_open], change[is_open]) for step, change in rungs]
        steps /= _SHRINKAGE
    # A staircase as fine as np.round(income) looks like a slope from afar.
    nudged = values + _TREAD * reach
    is_visible = np.abs(found * (nudged - values)[:, None]) > _ULPS * np.spacing(np.abs(here))
    return np.where(is_visible & (function(np.arange(len(values)), nudged) == here), 0, found)


def _extrapolated(far: tuple[Floats, Floats], near: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Richardson's limit of two slopes, each given with its distance, and how far they disagree."""
    gaps = near[1] - far[1]
    return near[1] + gaps * near[0] / (far[0] - near[0]), np.abs(gaps).max(axis=1)
