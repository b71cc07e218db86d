"""The rows on which a model is fitted."""

import contextlib
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat.design.frames.containers import DataTable, RowIndex, unlabelled
from nnstat.design.frames.contents import Hashes
from nnstat.design.frames.variables import variables_frame

ROW_DATA = ("freq_weights", "var_weights", "sampling_weights", "offset", "exposure", "entry")


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a model uses, as arrays of our own.

    Attributes
    ----------
    exog : ndarray, (n, q)
        The design matrix, without an intercept. `variables` shares its memory: do not write to it.
    endog : ndarray, (n, m)
        The responses; level codes for a categorical one.
    variables : DataFrame
        The data variables that the inputs use, as float64 or category, on a RangeIndex. Kept gaps are NaN.
    labelled : bool
        False when the data were plain arrays.
    freq_weights, var_weights, sampling_weights, offset, exposure, entry : ndarray or None
    n_dropped : int
        The rows dropped for missing values.
    dropped : str
        A sentence that says where those values were missing; empty if no row was dropped.
    dispersion_exog : ndarray or None
        The design of a modelled dispersion, if it has columns that `exog` lacks.
    partitions : Partitions or None
        Where the rows are, if they are on Dask. The sample is then a pilot of them.
    find_keys : callable or None
        For a part of the rows on Dask, gives each row a random key that no other row of any part has.
    """

    exog: Floats
    endog: Floats
    variables: pd.DataFrame
    labelled: bool
    n_dropped: int
    rows: RowIndex
    shared: dict[str, int]  # the variables that are columns of exog
    table: DataTable | None = None  # the caller's data, for `align`; never stored
    freq_weights: Floats | None = None
    var_weights: Floats | None = None
    offset: Floats | None = None
    exposure: Floats | None = None
    entry: Floats | None = None
    dropped: str = ""
    partitions: Any = None
    dispersion_exog: Floats | None = None
    find_keys: Callable[[], Hashes] | None = None
    sampling_weights: Floats | None = None

    @property
    def index(self) -> pd.Index:
        """The labels of the rows."""
        return self.rows.index

    @property
    def counts(self) -> Floats:
        """How much each row counts in an average."""
        return row_counts(len(self.endog), self.freq_weights, self.sampling_weights)

    @property
    def keys(self) -> Hashes:
        """A random key for each row, which is the same every time. Those of equal rows are independent too."""
        if self.find_keys is not None:
            return self.find_keys()
        seed = zlib.crc32(self.endog.tobytes())  # so that other responses get other keys
        return np.random.default_rng(seed).integers(2**64, size=len(self.endog), dtype=np.uint64)

    def explaining_drops(self) -> contextlib.AbstractContextManager[None]:
        """A context in which a refusal also says which rows were dropped, since it may follow from that."""
        return explaining(self.dropped)

    def align(self, values: Any, option: str) -> np.ndarray:
        """Match values such as cluster groups to the sample's rows.

        Parameters
        ----------
        values : str, Series or array_like
            A column of the original data; a Series, aligned by index; or an array as long as the original data
            or as the sample. A stored sample has only the columns that its inputs use.
        option : str
            What to call the values in an error.
        """
        if self.partitions is not None and not isinstance(values, str):
            raise ValueError(f"With a Dask DataFrame, {option} must be a column's name. Add it with data.assign().")
        if self.table is None and isinstance(values, str) and values in self.variables:
            aligned = self._column(values)
        else:
            aligned = self.rows.align(values, option, self.table)
        if n_missing := pd.isna(aligned).sum():
            raise ValueError(f"{option} is missing in {n_missing} of the model's rows: fill it, or leave them out.")
        return np.array(aligned)

    def take(self, rows: Integers) -> "Sample":
        """The sample of the rows at these positions, which may repeat."""
        rows = np.arange(len(self.exog))[rows]
        exog = self.exog.T.take(rows, axis=1).T
        columns = {name: None if name in self.shared else self._column(name)[rows] for name in self.variables}
        row_data = {
            name: values[rows] for name in (*ROW_DATA, "dispersion_exog") if (values := getattr(self, name)) is not None
        }
        variables = variables_frame(columns, exog, self.shared)
        return replace(
            self, exog=exog, endog=self.endog[rows], variables=variables, rows=self.rows.take(rows), **row_data
        )

    def _column(self, name: str) -> Any:
        return unlabelled(self.variables[name])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Sample":
        return self.take(np.arange(len(self.exog)))  # unlike a stored one, it can still find the caller's columns


def row_counts(n_rows: int, freq_weights: Floats | None, sampling_weights: Floats | None) -> Floats:
    """The frequencies, or the sampling weights at a mean of 1 among the rows that have any, or ones."""
    if sampling_weights is None:
        return np.ones(n_rows) if freq_weights is None else freq_weights
    relative = sampling_weights / sampling_weights.max()
    return relative * (np.count_nonzero(relative) / math.fsum(relative))  # whatever the order of the rows


def total_offset(offset: Floats | None = None, exposure: Floats | None = None) -> Floats | None:
    """What is added to the linear predictor, if anything is."""
    if exposure is None:
        return offset
    return np.log(exposure) if offset is None else offset + np.log(exposure)


@contextlib.contextmanager
def explaining(sentence: str) -> Iterator[None]:
    """Add a sentence to the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if sentence and type(error) is ValueError and sentence not in str(error):
            error.args = (f"{error} {sentence}",)
        raise
