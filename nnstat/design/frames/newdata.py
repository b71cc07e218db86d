"""New data for a fitted model: finding its columns, and giving results back row for row."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Flags, Floats
from nnstat.design.frames.containers import DataTable, array_table, as_matrix, named_table, some, unlabelled


@dataclass(frozen=True, eq=False)
class NewRows:
    """The complete rows of new data.

    Attributes
    ----------
    variables : DataFrame
        Their variables, on a RangeIndex.
    exog : ndarray
        Their design matrix. It may be the caller's own array: do not write to it.
    offset : ndarray or None
        Their offset plus the log of their exposure.
    index : Index
        The labels of all the rows, complete or not.
    complete : ndarray of bool, or None if every row is
    labelled : bool
        False for arrays and lists.
    """

    variables: pd.DataFrame
    exog: Floats
    offset: Floats | None
    index: pd.Index
    complete: Flags | None
    labelled: bool

    def restore(self, values: Any, names: Any = None, *, labelled: bool = False) -> Any:
        """Give one row out for each row in, with NaN for the incomplete ones.

        Parameters
        ----------
        values : array_like, (rows,) or (rows, k)
            Results for the complete rows.
        names : optional
            The columns of a frame, or the name of a Series.
        labelled : bool
            Return pandas objects for array input too.
        """
        values = np.asarray(values)
        if self.complete is not None:
            dtype = values.dtype if values.dtype.kind == "f" else object
            filled = np.full((len(self.index), *values.shape[1:]), np.nan, dtype)
            filled[self.complete] = values
            values = filled
        if not (labelled or self.labelled):
            return values
        if values.ndim == 2:
            return pd.DataFrame(values, self.index, names, copy=False)
        return pd.Series(values, self.index, name=names[0] if pd.api.types.is_list_like(names) else names, copy=False)

    def restore_outputs(self, values: Floats, names: Any) -> Any:
        """`restore` for values (k, rows) of outputs with these names. One output gives one dimension."""
        return self.restore(values[0]) if len(values) == 1 else self.restore(values.T, names)


def match_names(data: Any, needed: Collection[str], named: bool) -> DataTable | None:
    """The table of data that is read by name; None for data that is read by position."""
    if isinstance(data, pd.Series):
        if len(needed) == 1 and str(data.name) in needed:
            return array_table(unlabelled(data), [str(data.name)], data.index)
        has_names = data.index.inferred_type == "string"
        if not (has_names and named or len(needed) > 1 and set(needed) <= set(map(str, data.index))):
            return None
        return array_table(data.to_numpy(dtype=object)[None, :], list(map(str, data.index)), _row_label(data))
    table = named_table(data)
    return table if table is not None and (named or all(name in table for name in needed)) else None


def match_positions(data: Any, layout: tuple[str | None, ...]) -> tuple[Any, pd.Index | None]:
    """The inputs' columns of an array, and its row labels. `layout` has None where the first array had ones."""
    width = sum(name is not None for name in layout)
    table = named_table(data)
    index = getattr(data, "index", None) if isinstance(data, pd.Series) else table and table.index
    if table is not None:
        data = pd.DataFrame({name: table[name] for name in table.names}, copy=False)
    array = as_matrix([data] if np.isscalar(data) else data, "The new data")
    if array.ndim == 1:
        is_row = width > 1
        array = np.asarray(array)[None, :] if is_row else np.asarray(array)[:, None]
        index = _row_label(data) if is_row and index is not None else index
    return _without_ones(array, layout, width), index


def _row_label(row: pd.Series) -> pd.Index:
    return pd.Index([0 if row.name is None else row.name])


def _without_ones(array: Any, layout: tuple[str | None, ...], width: int) -> Any:
    def is_ones(j: int) -> bool:
        return bool(pd.Series(array[:, j]).dropna().eq(1).all())

    if array.shape[1] == width or not width:
        return array[:, :width]
    if array.shape[1] == len(layout):
        kept = [j for j, name in enumerate(layout) if name is not None]
        in_place = all(is_ones(j) for j, name in enumerate(layout) if name is None)
        if not in_place and len(array) > 1 and any(is_ones(j) for j in {0, len(layout) - 1}.intersection(kept)):
            raise ValueError("The new data have their column of ones in another place than the model's data had.")
        return array[:, kept[0] : kept[-1] + 1] if kept[-1] - kept[0] < width else array[:, kept]
    if array.shape[1] == width + 1 and (is_ones(0) or is_ones(-1)):
        return array[:, 1:] if is_ones(0) else array[:, :-1]
    names = [name for name in layout if name is not None]
    raise ValueError(f"The new data have {array.shape[1]} columns, but the model has {width} inputs: {some(names)}.")
