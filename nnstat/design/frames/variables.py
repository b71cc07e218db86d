"""The data variables behind a model's inputs, and the frame that holds them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, weighted_quantiles
from nnstat.design.frames import times
from nnstat.design.frames.columns import Coded, Column, factorise, gaps, group_codes, known_codes, numbers, recode, take
from nnstat.design.frames.containers import unlabelled


@dataclass(frozen=True)
class Variable:
    """A column of the data that the inputs use.

    Attributes
    ----------
    name : str
    levels : tuple or None
        A categorical's levels, the reference first; (low, high) for a number with two values; else None.
    categorical : bool
    order : tuple or None
        The levels of an ordered categorical, from the lowest up.
    fill : optional
        With ``missing="keep"``, the typical value that stands in for a missing one: the median or the commonest level.
    has_gaps : bool
        Whether it was missing in some of the training rows.
    grouping : bool
        Whether it only names the groups of random terms, so that a level may be new or missing.
    origin : Timestamp, Timedelta or None
        If it is a date or a duration, that from which its days are counted.
    unseen : tuple
        With ``missing="keep"``, the categories that its dtype declared but no training row had. They count as missing.
    """

    name: str
    levels: tuple[Any, ...] | None
    categorical: bool
    order: tuple[Any, ...] | None = None
    fill: Any = None
    has_gaps: bool = False
    grouping: bool = False
    origin: times.Origin | None = None
    unseen: tuple[Any, ...] = ()

    @classmethod
    def describe(cls, name: str, column: Column, counts: Floats | None = None) -> "Variable":
        """The variable of a training column. If it may have gaps, the rows' `counts` decide what fills them."""
        if counts is not None:
            absent = gaps(column)
            present = take(column, ~absent)
            weights = counts[~absent] if counts[~absent].any() else np.ones(np.sum(~absent))
            if isinstance(present, Coded):
                fill = present.levels[np.bincount(present.codes, weights).argmax()]
            else:
                fill = float(weighted_quantiles(present, weights, 0.5))  # a value that every transform can take
            return replace(cls.describe(name, present), fill=fill, has_gaps=bool(counts[absent].any()))
        if isinstance(column, Coded):
            return cls(name, column.levels, True, column.levels if column.ordered else None)
        if len(set(column[:16].tolist())) > 2:
            return cls(name, None, False)
        low = float(column.min())
        high = float(column.max())
        return cls(name, (low, high) if low < high and ((column == low) | (column == high)).all() else None, False)

    @cached_property
    def dtype(self) -> pd.CategoricalDtype:
        """The dtype of a categorical variable in a frame: its codes are positions in `levels`."""
        return categories(self.levels or ())

    def read(self, values: Any) -> Column:
        """Validate new values."""
        if self.origin is not None:
            return times.to_days(values, self.origin, self.name)
        if not self.categorical:
            return numbers(values, self.name)
        levels = self.levels or ()
        column = factorise(values, self.name)
        if self.grouping:
            return Coded(group_codes(column, levels, self.name), levels)
        codes = known_codes(column, (*levels, *self.unseen), self.name)
        return Coded(np.where(codes < len(levels), codes, -1) if self.unseen else codes, levels)

    def shown(self, values: Iterable[Any]) -> list[Any]:
        """Values as the user gives them, and as `read` takes them: days become dates or durations again."""
        return list(values if self.origin is None else times.from_days(list(values), self.origin))

    def label(self, value: float) -> str:
        """One of a number's values, as short text."""
        return f"{value:g}" if self.origin is None else times.label(*self.shown([value]))

    def trust(self, series: pd.Series) -> Column:
        """Take values from a frame of variables, without validation."""
        if not self.categorical:
            return series.to_numpy(dtype=float)
        levels = self.levels or ()
        if series.dtype is self.dtype:  # spares listing the levels of a long factor
            return Coded(series.array.codes, levels)
        return Coded(recode(factorise(unlabelled(series), self.name), levels), levels)

    def filled(self, column: Column) -> Column:
        """The column with the typical value, if one was learnt, in its gaps."""
        if self.fill is None or not (absent := gaps(column)).any():
            return column
        if isinstance(column, Coded):
            return column._replace(codes=np.where(absent, column.levels.index(self.fill), column.codes))
        return np.where(absent, self.fill, column)

    def stored(self, column: Column) -> Any:
        """The column as a frame holds it."""
        if isinstance(column, Coded):
            return pd.Categorical.from_codes(column.codes, dtype=self.dtype, validate=False)
        return column

    def series(self, column: Column) -> pd.Series:
        """The column as a formula's code sees it: a copy, so that the code cannot change our data."""
        column = self.filled(column)
        if not isinstance(column, Coded):
            return pd.Series(column, name=self.name, copy=True)
        if self.order is not None:
            values = pd.Categorical.from_codes(recode(column, self.order), dtype=categories(self.order, True))
            return pd.Series(values, name=self.name)
        levels = self.dtype.categories.to_numpy()
        levels = levels.astype(float) if levels.dtype.kind in "iu" else levels  # integers could overflow
        return pd.Series(levels[column.codes], name=self.name, dtype=levels.dtype)


def categories(levels: tuple[Any, ...], ordered: bool = False) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(list(levels), tupleize_cols=False), ordered)


def variables_frame(columns: Mapping[str, Any], exog: Floats, shared: Mapping[str, int]) -> pd.DataFrame:
    """A frame of the columns, in which those that `shared` finds in `exog` are views of it."""
    if [shared.get(name) for name in columns] == list(range(exog.shape[1])):
        return pd.DataFrame(exog, columns=list(columns), copy=False)
    views = {name: exog[:, shared[name]] if name in shared else column for name, column in columns.items()}
    return pd.DataFrame(views, index=pd.RangeIndex(len(exog)), copy=False)
