"""The data variables behind a model's inputs, and the frame that holds them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ..arrays import Floats
from .columns import Coded, Column, factorise, known_codes, numbers, recode
from .tables import unlabelled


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
    """

    name: str
    levels: tuple[Any, ...] | None
    categorical: bool
    order: tuple[Any, ...] | None = None

    @classmethod
    def describe(cls, name: str, column: Column) -> "Variable":
        """The variable of a complete column."""
        if isinstance(column, Coded):
            return cls(name, column.levels, True, column.levels if column.ordered else None)
        if len(set(column[:16].tolist())) > 2:
            return cls(name, None, False)
        low, high = float(column.min()), float(column.max())
        return cls(name, (low, high) if low < high and ((column == low) | (column == high)).all() else None, False)

    @cached_property
    def dtype(self) -> pd.CategoricalDtype:
        """The dtype of a categorical variable in a frame: its codes are positions in `levels`."""
        return categories(self.levels or ())

    def read(self, values: Any) -> Column:
        """Validate new values."""
        if not self.categorical:
            return numbers(values, self.name)
        levels = self.levels or ()
        return Coded(known_codes(factorise(values, self.name), levels, self.name), levels)

    def trust(self, series: pd.Series) -> Column:
        """Take values from a frame of variables, without validation."""
        if not self.categorical:
            return series.to_numpy(dtype=float)
        levels = self.levels or ()
        return Coded(recode(factorise(unlabelled(series), self.name), levels), levels)

    def stored(self, column: Column) -> Any:
        """The column as a frame holds it."""
        if isinstance(column, Coded):
            return pd.Categorical.from_codes(column.codes, dtype=self.dtype, validate=False)
        return column

    def series(self, column: Column) -> pd.Series:
        """The column as a formula's code sees it: a copy, so that the code cannot change our data."""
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
