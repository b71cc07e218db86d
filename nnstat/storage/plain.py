"""Take the last objects out of a record: pandas' labels become their parts, and a user's own become bytes."""

import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nnstat.design.records import pickle_by_value

_TAG = "__object__"
_READERS: dict[str, Callable[..., Any]] = {
    "interval": pd.Interval,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "timestamp": lambda time, zone: pd.Timestamp(time).tz_localize("UTC").tz_convert(zone),
    "timedelta": pd.Timedelta,
    "missing": lambda name: getattr(pd, name),
    "pickle": pickle.loads,
}


def to_plain(value: Any) -> Any:
    """The value with only Python's and numpy's own types in it."""
    if type(value) is dict:
        return {key: to_plain(item) for key, item in value.items()}
    if type(value) in (list, tuple) or isinstance(value, np.ndarray):
        return _map(to_plain, value)
    library = type(value).__module__.partition(".")[0]
    is_standard = library == "numpy" or library in sys.stdlib_module_names and not callable(value)
    return value if is_standard else {_TAG: to_plain(_parts(value))}


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`."""
    if type(value) is dict and _TAG in value:
        kind, *parts = from_plain(value[_TAG])
        return _READERS[kind](*parts)
    if type(value) is dict:
        return {key: from_plain(item) for key, item in value.items()}
    return _map(from_plain, value) if type(value) in (list, tuple) or isinstance(value, np.ndarray) else value


def _map(function: Callable[[Any], Any], values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return type(values)(map(function, values))
    if values.dtype != object or pd.api.types.infer_dtype(values, skipna=False) == "string":
        return values
    return np.frompyfunc(function, 1, 1)(values)


def _parts(value: Any) -> tuple[Any, ...]:
    if value is pd.NA or value is pd.NaT:
        return "missing", "NA" if value is pd.NA else "NaT"
    if isinstance(value, pd.Interval):
        return "interval", value.left, value.right, value.closed
    if isinstance(value, pd.Period):
        return "period", value.ordinal, value.freqstr
    if isinstance(value, pd.Timestamp):
        return "timestamp", value.to_datetime64(), getattr(value.tz, "key", None) or getattr(value.tz, "zone", value.tz)
    if isinstance(value, pd.Timedelta):
        return "timedelta", value.to_timedelta64()
    try:
        return "pickle", pickle_by_value(value, [sys.maxsize])
    except Exception as error:
        raise ValueError(f"Cannot store the {type(value).__name__} that the model uses: {error}") from error
