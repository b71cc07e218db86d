"""The logistic basis along one input, from which its curve is a ridge regression."""

from collections.abc import Sequence

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.predictor.features import Curves

_BLOCKS = ((6, 0.8), (24, 2.5))  # the most units, and their slope times their spacing: gentle, then steep
_SURFACE_BLOCKS = ((5, 0.8), (10, 1.0))
_BEYOND = 2  # gentle units past each end
_EVENNESS = 0.5
_LEAST_MASS = 0.25
_RECURRING = ((6, 0.5), (16, 8.0))  # the units around a period, and their slope


def curve_basis(
    x: Floats, weights: Floats, rows: Sequence[int], periods: Sequence[float] | None = None, most: float = np.inf
) -> Curves:
    """Gentle and steep units along some rows of x, each block a group.

    `periods` are in x's units, or infinite. A steep block has at `most` so many units, or as many as a gentle one.
    """
    blocks = []
    for row, period in zip(rows, [np.inf] * len(rows) if periods is None else periods):
        found = _around(period) if np.isfinite(period) else _at_quantiles(x[row].astype(float), weights, most)
        blocks += [(row, slopes, centres, period) for slopes, centres in found]
    return Curves.of(blocks)


def surface_basis(x: Floats, weights: Floats, row: int) -> Curves:
    """A gentle and a steep block of units along one side of a surface. They are few, since their number is squared."""
    values = x[row].astype(float)
    blocks = [spaced_units(values, weights, *block, _EVENNESS)[:2] for block in _SURFACE_BLOCKS]
    return Curves.of([(row, slopes, centres, np.inf) for slopes, centres in blocks])


def _around(period: float) -> list[tuple[Floats, Floats]]:
    return [(np.full(count, slope), period * np.arange(count) / count) for count, slope in _RECURRING]


def _at_quantiles(values: Floats, weights: Floats, most: float) -> list[tuple[Floats, Floats]]:
    """Two values need no curve, and a few need no gentle block, since the steep one has a unit in every gap."""
    gaps = len(np.unique(values)) - 1
    if gaps < 2:
        return []
    gentle, steepness = _BLOCKS[0]
    count, sharpness = _BLOCKS[1]
    steep = spaced_units(values, weights, int(np.clip(most, gentle, count)), sharpness, _EVENNESS)[:2]
    if gaps < gentle:
        return [steep]
    # Without units past the ends, a slope there could come only from large weights that cancel the linear term's,
    # which would be left on its own just beyond the data.
    slopes, centres, _ = spaced_units(values, weights, gentle, steepness, _EVENNESS)
    steps = steepness * np.arange(1, _BEYOND + 1)
    centres = np.concatenate([centres[0] - steps[::-1] / slopes[0], centres, centres[-1] + steps / slopes[-1]])
    return [(np.pad(slopes, _BEYOND, "edge"), centres), steep]


def spaced_units(
    values: Floats, weights: Floats, most: int, steepness: float, evenness: float
) -> tuple[Floats, Floats, Floats]:
    """Units that each span a stretch of an input, as steep as it is short.

    With an `evenness` of 0 the stretches hold equal proportions of the rows, and with 1 they are equally long. No gap
    between neighbouring values gets much more than one.

    Returns
    -------
    slopes, centres : (units,)
    below : (units + 1,)
        The proportion of the rows below each end of a stretch.
    """
    distinct, places = np.unique(values, return_inverse=True)
    masses = np.bincount(places, weights) / weights.sum()
    below = masses.cumsum() - masses / 2
    count = min(most, len(distinct) - 1)
    # A point mass inside the range would draw a unit as steep as its nearest neighbour is close.
    # One at an end is often a true step.
    if len(distinct) * _LEAST_MASS > count:
        masses[1:-1] = np.minimum(masses[1:-1], _LEAST_MASS / count)
    by_mass = (1 - evenness) * (masses[1:] + masses[:-1]) / 2 / masses.sum()
    gaps = by_mass + evenness * np.diff(distinct) / np.ptp(distinct)
    for _ in range(4):
        gaps = np.minimum(gaps / gaps.sum(), 1 / count)
    points = np.interp(np.linspace(0, gaps.sum(), 2 * count + 1), np.append(0, gaps.cumsum()), distinct)
    ends = points[::2]
    centres = points[1::2]
    lengths = np.minimum(centres - ends[:-1], ends[1:] - centres) + np.diff(ends) / 2
    return steepness / lengths, centres, np.interp(ends, distinct, below)
