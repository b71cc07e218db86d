"""Numbers that probably stand for a missing value, such as -999."""

import re

import numpy as np

from nnstat._util.arrays import Floats

_CODE = re.compile(r"9+[789]?(\.9+|\.25)?|8{3,}|7{3,}|3276[78]|65535|214748364[78]")  # the last are integers' limits
_FILL_VALUE = 1e20  # as in gridded data


def likely_codes(values: Floats) -> list[float]:
    """The extreme values that are spelt as codes and stand apart from the rest. Neither sign is enough alone."""
    found = []
    for sign, extreme in (-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values)):
        if sign * extreme > 0 and (_is_code(extreme) or extreme == -1) and _stands_apart(sign * values, sign):
            found.append(float(extreme))
    return found


def _is_code(value: float) -> bool:
    return abs(value) >= _FILL_VALUE or bool(_CODE.fullmatch(f"{abs(value):.7g}" if value % 1 else f"{abs(value):.0f}"))


def _stands_apart(values: Floats, sign: int) -> bool:
    """Whether the greatest value does, with any codes next to it such as 998 beside 999."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    code = distinct[-1]
    end = len(distinct) - 1
    while end and 9 < distinct[end - 1] < _FILL_VALUE and _is_code(distinct[end - 1]):
        end -= 1
    rest = distinct[:end]
    repeats = counts[end:].sum()
    if len(rest) < 2:
        return False
    gap = distinct[end] - rest[-1]
    span = rest[-1] - rest[0]
    is_scale = len(rest) > 10  # and not a few codes of its own
    is_mass = is_scale and repeats >= 10 and repeats > 5 * counts[max(end - 3, 0) : end].max()
    if sign < 0 and rest[-1] <= 0 and is_scale:  # the only negative value of an amount
        return bool(code > 1 or is_mass)
    if code == 1:
        return False
    if code >= _FILL_VALUE:
        return bool(code > 1e10 * np.abs(rest).max())
    # One row in a long tail may well be far from the next, but several rows do not meet there by chance.
    is_repeated = (repeats >= 3 and gap > span / 4) or (is_mass and gap > 3 * np.diff(rest[-10:]).mean())
    if is_scale and is_repeated and np.mean(np.floor(rest) % 10 == 9) < 0.5:  # prices end in 9 too
        return True
    return bool(gap > (2 if code < 10 else 1) * span and gap > code / 10)  # not the years 92, 95 and 99
