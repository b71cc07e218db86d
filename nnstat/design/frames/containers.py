"""Every container as a table of named columns, and the matching of outside values to its rows."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Integers
from nnstat._util.passes import is_dask

EXACT_INTEGERS = 2**53  # a double holds every integer below this


@dataclass(frozen=True)
class DataTable:
    """The caller's data, read a column at a time so that unused columns cost nothing and cannot fail."""

    names: list[str]
    fetch: Callable[[int], Any]
    index: pd.Index
    indexed: bool  # whether the index is the caller's own, and so fit to align by
    positions: dict[str, int | None] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for position, name in enumerate(self.names):
            self.positions[name] = None if name in self.positions else position

    def __contains__(self, name: object) -> bool:
        return name in self.positions

    def __getitem__(self, name: str) -> Any:
        """The column as a numpy or pandas array, without labels."""
        if name not in self:
            raise ValueError(no_column(name, self.names))
        position = self.positions[name]
        if position is None:
            raise ValueError(f"The data have several columns named {name!r}: rename or drop all but one.")
        return unlabelled(self.fetch(position))


@dataclass(frozen=True)
class RowIndex:
    """A choice of a table's rows."""

    index: pd.Index  # labels of the chosen rows
    positions: Integers | None  # None for all rows, in order
    total: int
    indexed: bool

    @classmethod
    def of(cls, table: DataTable) -> "RowIndex":
        return cls(table.index, None, len(table.index), table.indexed)

    def take(self, rows: Integers) -> "RowIndex":
        return RowIndex(
            self.index[rows], rows if self.positions is None else self.positions[rows], self.total, self.indexed
        )

    def pick(self, values: Any) -> Any:
        return values if self.positions is None else values[self.positions]

    def align(self, values: Any, option: str, table: DataTable | None) -> Any:
        """One value for each chosen row, from a column name, a Series or an array."""
        if isinstance(values, str):
            if table is None:
                raise ValueError(f"{option}={values!r}: the original data are not at hand, so pass a Series or array.")
            if values not in table:
                raise ValueError(f"{option}: {no_column(values, table.names)}")
            return self.pick(table[values])
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series) and self.indexed:
            return self._by_label(values, option)
        values = unlabelled(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.shape == (self.total,):
            return self.pick(values)
        if values.shape == (len(self.index),):
            return values
        raise ValueError(f"{option} has shape {values.shape}, but needs one value for each of the {self.total} rows.")

    def _by_label(self, series: pd.Series, option: str) -> Any:
        values = unlabelled(series)
        if len(series) == self.total and self.pick(series.index).equals(self.index):
            return self.pick(values)
        if series.index.equals(self.index):
            return values
        advice = "Give it the data's index, or pass an array (.to_numpy()) to match by position."
        if not (series.index.is_unique and self.index.is_unique):
            raise ValueError(
                f"{option} cannot be aligned with the data: the indexes differ and repeat labels. {advice}"
            )
        found = series.index.get_indexer(self.index)
        if (found < 0).any():
            raise ValueError(f"The index of {option} lacks the data's rows {some(self.index[found < 0])}. {advice}")
        return values[found]

    def subset(self, subset: Any, table: DataTable) -> "RowIndex":
        """The rows that a boolean mask or a list of index labels chooses."""
        if subset is None:
            return self
        is_mask = isinstance(subset, str) or (
            np.ndim(subset) == 1 and pd.api.types.infer_dtype(unlabelled(subset)) == "boolean"
        )
        try:
            if is_mask:
                mask = pd.array(self.align(subset, "subset", table), dtype="boolean")
                chosen = np.flatnonzero(mask.to_numpy(bool, na_value=False))
            else:
                chosen = np.atleast_1d(pd.Series(np.arange(self.total), self.index).loc[subset])
        except (KeyError, TypeError, pd.errors.IndexingError) as error:
            raise ValueError(f"subset must be a boolean mask or labels of the data's index: {error}") from None
        if not is_mask and pd.Index(chosen).has_duplicates:
            raise ValueError("subset repeats row labels. If it is a mask of 0 and 1, pass it as booleans.")
        if not len(chosen):
            raise ValueError("subset chooses no rows.")
        return self.take(chosen)


def some(values: Collection[Any], limit: int = 5) -> str:
    """The first few values, for a message."""
    shown = [repr(plain(value)) for value, _ in zip(values, range(limit))]
    return ", ".join([*shown, "..."] if len(values) > limit else shown)


def plain(value: Any) -> Any:
    """A numpy scalar as Python's own."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def no_column(name: str, names: Iterable[str]) -> str:
    names = list(names)
    close = [other for other in names if other.strip().casefold() == name.casefold()]
    close = close or get_close_matches(name, names, n=1, cutoff=0.7)
    message = f"The data have no column {name!r}."
    if close:
        message += f" Did you mean {close[0]!r}?"
    message += f" Their columns are {some(names, 30)}." if names else " They have no columns."
    if len(names) == 1 and (separators := [mark for mark in ";\t|," if mark in names[0]]):
        message += f" The file may need to be read with sep={separators[0]!r}."
    elif names and 2 * sum(other.startswith("Unnamed: ") for other in names) >= len(names):
        message += " The file may have a title above its header."
    return message


def _is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars.")


def has_long_integers(values: Any) -> bool:
    """Whether an array or a Series has integers that floating point would round."""
    return values.dtype.kind in "iu" and bool(((values >= EXACT_INTEGERS) | (values <= -EXACT_INTEGERS)).any())


def unlabelled(values: Any) -> Any:
    """A numpy array, or a pandas array where numpy has no such dtype. Categories of any library are a Categorical."""
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else unlabelled(values.array)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_dictionary(values) if str(values.dtype).startswith("dictionary") else values
    if _is_polars(values) and hasattr(values, "dtype"):
        return _from_polars(values)
    if type(values).__module__.startswith("pyarrow.") and hasattr(values, "null_count"):
        return unlabelled(pd.arrays.ArrowExtensionArray(values))
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.array(None), np.asarray(values))
    try:
        array = np.asarray(values)
    except ValueError:  # ragged; the caller reports the shape
        return np.asarray(values, dtype=object)
    # numpy would turn the NaN in a list of strings into the text "nan", and round the long integers beside one.
    is_changed = array.dtype.kind in "US" or isinstance(values, list | tuple) and _may_be_rounded(array)
    return np.asarray(values, dtype=object) if is_changed else array


def _may_be_rounded(values: Any) -> bool:
    return values.dtype.kind == "f" and bool((np.abs(values) >= np.float64(EXACT_INTEGERS)).any())


def _from_polars(series: Any) -> Any:
    kind = type(series.dtype).__name__
    if kind in ("Categorical", "Enum"):
        order = series.dtype.categories.to_list() if kind == "Enum" else None
        return pd.Categorical(series.to_numpy(), order, ordered=kind == "Enum")
    if zone := getattr(series.dtype, "time_zone", None):  # to_numpy gives the time in UTC, without saying so
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(zone).array
    if kind in ("Int128", "UInt128"):
        return np.array(series.to_list(), object)
    if series.dtype.is_integer() and series.null_count():  # to_numpy would give floats
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()


def _from_dictionary(values: Any) -> pd.Categorical:
    """An Arrow dictionary. Unless it is ordered, its order is only that in which the labels were met."""
    array = values.__arrow_array__()
    codes, distinct = pd.factorize(pd.arrays.ArrowExtensionArray(array.cast(array.type.value_type)), sort=True)
    labels = pd.Categorical.from_codes(codes, pd.Index(distinct.tolist()))
    if not array.type.ordered:
        return labels
    orders = [chunk.dictionary.drop_null().unique().to_pylist() for chunk in array.chunks]
    order: list[Any] = max(orders, key=len, default=[])
    for other in orders:
        if other != list(filter(set(other).__contains__, order)):
            raise ValueError(
                f"An ordered Arrow column has chunks whose categories disagree: {some(order)} and {some(other)}. "
                "Give it one order with pd.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
            )
    return labels.set_categories(order, ordered=True)


def named_table(data: Any) -> DataTable | None:
    """The table of a container whose columns have names; None for arrays, lists and single columns."""
    if is_dask(data):
        raise ValueError("A Dask collection can be given only to from_formula, predict and get_prediction.")
    if isinstance(data, pd.DataFrame):
        return frame_table(data)
    if _is_polars(data) and hasattr(data, "to_series"):
        return DataTable(data.columns, data.clone().to_series, pd.RangeIndex(len(data)), False)
    if isinstance(data, Mapping):
        return _dict_table(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        columns = dict(pd.DataFrame(list(data)).items())
        exact = {name: [row.get(name) for row in data] for name in columns if _may_be_rounded(columns[name])}
        return _dict_table(columns | exact, indexed=False)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _dict_table({name: data[name] for name in data.dtype.names})
    return None


def frame_table(data: pd.DataFrame) -> DataTable:
    frame = data.copy(deep=False)  # so that sorting the caller's frame later does not move our rows
    labels = frame.columns.tolist()
    return DataTable([str(label) for label in labels], lambda j: frame[labels[j]], frame.index, True)


def _dict_table(data: Mapping[Any, Any], indexed: bool = True) -> DataTable:
    columns = {name: v if isinstance(v, pd.Series) else unlabelled(v) for name, v in data.items()}
    shapes = {name: column.shape for name, column in columns.items() if column.ndim}
    first = next(iter(shapes), None)
    for name, shape in shapes.items():
        if len(shape) > 1:
            raise ValueError(f"Column {name!r} has shape {shape}: give each of its columns a name of its own.")
        if shape != shapes[first]:
            raise ValueError(f"Column {name!r} has {shape[0]} values, but {first!r} has {shapes[first][0]}.")
    indexes = [column.index for column in columns.values() if isinstance(column, pd.Series)]
    index = indexes[0] if indexes else pd.RangeIndex(shapes[first][0] if shapes else 1)
    rows = RowIndex(index, None, len(index), True)
    arrays = [
        rows.align(column, f"column {name!r}", None) if column.ndim else np.repeat(column, len(index))
        for name, column in columns.items()
    ]
    return DataTable([str(name) for name in columns], arrays.__getitem__, index, indexed and bool(indexes))


def as_matrix(data: Any, what: str) -> Any:
    """An array of one or two dimensions."""
    array = unlabelled(data)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{what} must be a frame, or a dense array of one or two dimensions, but {found}.")
    return array


def array_table(array: Any, names: list[str], index: pd.Index | None = None) -> DataTable:
    """The table of a matrix or a single column."""
    columns = [array] if array.ndim == 1 else array.T
    return DataTable(
        names, columns.__getitem__, pd.RangeIndex(len(array)) if index is None else index, index is not None
    )
