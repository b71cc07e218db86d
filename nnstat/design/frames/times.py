"""Dates, times and durations, each held as the number of days since an origin.

The origin is the start of 1970 for dates, as in R and matplotlib; that instant in UTC for dates that have a time zone,
so that days are elapsed time; and no time at all for durations, among which a time of day is the time since midnight.
"""

import datetime
import re
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.design.frames.containers import some

Origin: TypeAlias = pd.Timestamp | pd.Timedelta

_SECONDS = 86_400  # in a day
_MICROSECONDS = 10**6 * _SECONDS  # a double holds today's dates to a third of one
_DATES = (datetime.date, np.datetime64, pd.Period)
_DURATIONS = (datetime.timedelta, np.timedelta64, datetime.time)


def find_origin(values: Any) -> Origin | None:
    """The origin of a column of dates or durations; None for any other column."""
    if isinstance(values, pd.Categorical) or values.dtype.kind in "fiub":
        return None
    first = _first(values)
    if isinstance(first, _DURATIONS) or values.dtype.kind == "m":
        return pd.Timedelta(0)
    if isinstance(first, _DATES) or values.dtype.kind == "M":
        zone = getattr(first, "tzinfo", None)
        return pd.Timestamp(0) if zone is None else pd.Timestamp(0, tz="UTC").tz_convert(zone)
    return None


def is_time(value: Any) -> bool:
    """Whether one value is a date or a duration."""
    return isinstance(value, _DATES + _DURATIONS)


def to_days(values: Any, origin: Origin, name: str) -> Floats:
    """Times as days, NaN where they are missing. Text is read as ISO 8601, by default in the origin's time zone."""
    if _has_one_clock(values):
        return _elapsed(pd.Index(values), origin, name)
    try:
        codes, distinct = pd.factorize(values)
        times = [_read(value, origin) for value in distinct]
        is_zoned = getattr(origin, "tz", None) is not None and all(getattr(time, "tz", None) for time in times)
        index = pd.to_datetime(times, utc=True) if is_zoned else pd.Index(times)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name!r} should hold {_described(origin)}. {error}") from None
    return np.append(_elapsed(index, origin, name), np.nan)[codes]


def from_days(days: Any, origin: Origin) -> pd.Index:
    """The inverse of `to_days`, to the microsecond."""
    elapsed = np.rint(np.asarray(days, dtype=float) * _MICROSECONDS)
    if isinstance(origin, pd.Timedelta):
        return pd.TimedeltaIndex(elapsed.astype("m8[us]"))
    dates = pd.DatetimeIndex(elapsed.astype("M8[us]"))
    return dates if origin.tz is None else dates.tz_localize("UTC").tz_convert(origin.tz)


def whole_seconds(days: Floats) -> Floats:
    """A grid of days rounded to the second, unless its steps are finer."""
    seconds = days * _SECONDS
    return np.round(seconds) / _SECONDS if np.diff(seconds).min() >= 1 else days


def describe_days(origin: Origin) -> str:
    """What the number is that stands for a time."""
    if isinstance(origin, pd.Timedelta):
        return "in days"
    return "in days since 1970-01-01" + ("" if origin.tz is None else " UTC")


def label(time: Origin) -> str:
    """A time without the parts that are zero or understood."""
    if isinstance(time, pd.Timedelta):
        text = str(time.round("s")).removesuffix(" 00:00:00").removeprefix("0 days ")
        return re.sub(r"^1 days", "1 day", text)
    return str(time.tz_localize(None).round("s")).removesuffix(" 00:00:00")


def _first(values: Any) -> Any:
    """The first value that is not missing, if any."""
    if len(values) and not np.any(pd.isna(values[0])):
        return values[0]
    return next(iter(values[~np.asarray(pd.isna(values))]), None)


def _has_one_clock(values: Any) -> bool:
    """Whether the dtype is numpy's or pandas' own for dates or durations, which are read without a loop."""
    return values.dtype.kind in "mM" and not isinstance(values.dtype, pd.ArrowDtype)


def _read(value: Any, origin: Origin) -> Origin:
    if isinstance(value, str) and isinstance(origin, pd.Timestamp):
        if not value.strip()[:4].isdigit():  # 03/04/2020 is not the same day everywhere
            raise ValueError(f"Write {value!r} with the year first, or convert it with pd.to_datetime.")
        date = pd.Timestamp(value)
        return date.tz_localize(origin.tz) if date.tz is None else date
    if isinstance(value, pd.Period):
        return value.start_time
    if isinstance(value, datetime.time):
        return pd.Timedelta(value.replace(tzinfo=None).isoformat())
    if isinstance(value, _DATES):
        return pd.Timestamp(value)
    if isinstance(value, _DURATIONS) or isinstance(value, str) and not value.strip().isdigit():
        return pd.Timedelta(value)
    raise ValueError(f"It holds {some([value])}.")


def _elapsed(times: pd.Index, origin: Origin, name: str) -> Floats:
    if times.isna().all():
        return np.full(len(times), np.nan)
    kind = pd.TimedeltaIndex if isinstance(origin, pd.Timedelta) else pd.DatetimeIndex
    if not isinstance(times, kind) or (getattr(times, "tz", None) is None) != (getattr(origin, "tz", None) is None):
        advice = " Use .dt.tz_localize to add or remove a time zone." if isinstance(origin, pd.Timestamp) else ""
        raise ValueError(f"{name!r} should hold {_described(origin)}, but holds {some(times.dropna(), 2)}.{advice}")
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8 / _MICROSECONDS)


def _described(origin: Origin) -> str:
    if isinstance(origin, pd.Timedelta):
        return "durations or times of day"
    return f"dates {'without' if origin.tz is None else 'with'} a time zone"
