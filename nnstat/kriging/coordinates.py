"""The space in which rows are near or far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers, weighted_quantiles
from nnstat.design.frames.variables import Variable
from nnstat.kriging.neighbours import FEW_DIMENSIONS

_KNOTS = np.linspace(0, 1, 21)
_LEVEL_WIDTH = 12  # the most coordinates of a factor


@dataclass(frozen=True, eq=False)
class _Number:
    """A piecewise linear function of a number, which goes on beyond the knots at its average slope."""

    variable: Variable
    knots: Floats
    scores: Floats

    @classmethod
    def of(cls, variable: Variable, values: Floats, counts: Floats, by_rank: bool) -> "_Number":
        is_known = ~np.isnan(values)
        values = values[is_known]
        counts = counts[is_known]
        knots, places = np.unique(weighted_quantiles(values, counts, _KNOTS), return_inverse=True)
        scores = np.bincount(places, _KNOTS) / np.bincount(places) if by_rank else knots
        placed = np.interp(values, knots, scores)
        placed -= (mean := np.average(placed, weights=counts))
        return cls(variable, knots, (scores - mean) / (np.sqrt(np.average(placed**2, weights=counts)) or 1))

    def __call__(self, series: pd.Series) -> Floats:
        values = series.to_numpy(float)
        beyond = values - np.clip(values, self.knots[0], self.knots[-1])
        placed = np.interp(values, self.knots, self.scores) + beyond * np.ptp(self.scores) / (np.ptp(self.knots) or 1)
        return np.column_stack([np.nan_to_num(placed), *[2.0 * np.isnan(values)] * self.variable.has_gaps])


@dataclass(frozen=True, eq=False)
class _Factor:
    """A point for each level, and last for a missing or new one. Every two levels are about 2 apart."""

    variable: Variable
    points: Floats

    @classmethod
    def of(cls, variable: Variable) -> "_Factor":
        count = len(variable.levels or ()) + variable.has_gaps
        if count <= _LEVEL_WIDTH:
            points = np.eye(count)
        else:  # a random projection of the indicators
            points = np.random.default_rng(count).normal(size=(count, _LEVEL_WIDTH))
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        points = points if variable.has_gaps else np.vstack([points, np.zeros(points.shape[1])])
        return cls(variable, np.sqrt(2) * points)

    def __call__(self, series: pd.Series) -> Floats:
        return self.points[self.variable.trust(series).codes]  # type: ignore[union-attr]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A map from data variables to points.

    Attributes
    ----------
    parts
        One for each variable.
    owners : (coordinates,)
        The variable that each coordinate belongs to.
    """

    parts: tuple[_Number | _Factor, ...]
    owners: Integers

    @classmethod
    def of(cls, variables: Sequence[Variable], frame: pd.DataFrame, counts: Floats) -> "Coordinates":
        """Numbers are standardised. Unless they are as few as those of space and time, they are ranked first."""
        by_rank = len(variables) > FEW_DIMENSIONS or any(each.categorical for each in variables)
        parts = tuple(
            _Factor.of(each)
            if each.categorical
            else _Number.of(each, frame[each.name].to_numpy(float), counts, by_rank)
            for each in variables
        )
        widths = [part(frame[part.variable.name].iloc[:1]).shape[1] for part in parts]
        return cls(parts, np.repeat(np.arange(len(parts)), widths))

    @property
    def names(self) -> list[str]:
        """The variables."""
        return [part.variable.name for part in self.parts]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """The points (rows, coordinates)."""
        return np.hstack([part(frame[part.variable.name]) for part in self.parts])
