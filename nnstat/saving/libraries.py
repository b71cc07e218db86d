"""The objects of pandas, scipy, patsy and statsmodels as their parts, so that no file depends on their internals."""

import datetime
import importlib
import zoneinfo
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from scipy import sparse, stats
from statsmodels.genmod import families as sm

_FAMILIES = {"Gaussian": (), "Binomial": (), "Poisson": (), "Gamma": (), "InverseGaussian": ()} | {
    "NegativeBinomial": ("alpha",),
    "Tweedie": ("var_power", "eql"),
}
_PLAIN_LINKS: tuple[str, ...] = ("Identity", "Log", "LogC", "Logit", "Probit", "Cauchy", "CLogLog", "LogLog", "Sqrt")
_PLAIN_LINKS += ("InversePower", "InverseSquared")
_LINKS = dict.fromkeys(_PLAIN_LINKS, ()) | {"Power": ("power",), "NegativeBinomial": ("alpha",), "CDFLink": ("dbn",)}
_PATSY = {id(getattr(patsy.builtins, name)): name for name in patsy.builtins.__all__}


def parts_of(value: Any) -> tuple[Any, ...] | None:
    """A key of `BUILDERS` and the arguments that build the value again, or None if it is not one of theirs."""
    if id(value) in _PATSY:
        return "patsy", _PATSY[id(value)]
    if isinstance(value, sparse.csr_array):
        return "sparse", value.data, value.indices, value.indptr, value.shape
    if isinstance(value, stats.rv_continuous) and type(value) is type(getattr(stats, name := value.name, "")):
        return "distribution", name
    if type(value).__module__ == sm.links.__name__:
        # A deprecated alias, such as `logit`, is a subclass of the link that it stands for.
        name = next(kind.__name__ for kind in type(value).__mro__ if kind.__name__ in _LINKS)
        return "link", name, {key: getattr(value, key) for key in _LINKS[name]}
    if type(value).__module__ == sm.Family.__module__ and (name := type(value).__name__) in _FAMILIES:
        parameters = {key: getattr(value, key) for key in _FAMILIES[name]}
        usual = _family(name, parameters, value.link).variance
        own = value.variance
        is_usual = type(usual) is type(own) and vars(usual) == vars(own)
        return "family", name, parameters, value.link, None if is_usual else own
    return _pandas_parts(value) or _time_parts(value)


def _pandas_parts(value: Any) -> tuple[Any, ...] | None:
    if value is pd.NA or value is pd.NaT:
        return "missing", "NA" if value is pd.NA else "NaT"
    match value:
        case pd.DataFrame():
            return "frame", [column.array for _, column in value.items()], value.index, value.columns
        case pd.Series():
            return "series", value.array, value.index, value.name
        case pd.RangeIndex():
            return "range index", value.start, value.stop, value.step, value.name
        case pd.MultiIndex():
            return "multi index", list(value.levels), list(value.codes), list(value.names)
        case pd.Index():
            return "index", value.array, value.name
        case pd.Categorical():
            return "categorical", value.codes, value.categories, value.ordered
        case pd.arrays.DatetimeArray() if value.tz is not None:
            return "zoned times", value.tz_convert(None).to_numpy(), _zone(value.tz)
        case pd.arrays.PeriodArray():
            return "periods", value.asi8, value.freqstr
        case pd.arrays.IntervalArray():
            return "intervals", value.left, value.right, value.closed
        case pd.arrays.ArrowExtensionArray() if value.dtype.kind in "iu" and value.isna().any():
            return "array", value.to_numpy(object)  # as floats, long integers would be rounded
        case pd.api.extensions.ExtensionArray():
            is_nullable = isinstance(value, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray)
            return (
                ("nullable", value.to_numpy(object), value.dtype.name) if is_nullable else ("array", np.asarray(value))
            )
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
        case pd.Period():
            return "period", value.ordinal, value.freqstr
        case pd.Timestamp():
            return "timestamp", value.to_datetime64(), _zone(value.tz, value)
        case pd.Timedelta():
            return "timedelta", value.to_timedelta64()
    return None


def has_foreign_zone(value: Any) -> bool:
    """Whether this is a time zone of dateutil or pytz, or a time in one. Their classes move between releases."""
    zone = value.tzinfo if isinstance(value, datetime.datetime | datetime.time) else value
    return isinstance(zone, datetime.tzinfo) and type(zone).__module__.partition(".")[0] in ("dateutil", "pytz")


def _time_parts(value: Any) -> tuple[Any, ...] | None:
    if not has_foreign_zone(value):
        return None
    if isinstance(value, datetime.datetime):
        return "datetime", value.astimezone(datetime.UTC), _zone(value.tzinfo, value)
    if isinstance(value, datetime.time):
        return "time", value.replace(tzinfo=None), value.tzinfo
    if hasattr(value, "localize"):  # pytz's own method, which a formula that names the zone may call
        return "pytz zone", value.zone or value.utcoffset(None) // datetime.timedelta(minutes=1)
    if _zone_name(value) is None and value.utcoffset(None) is None:
        raise ValueError(f"the time zone {value!r} has no name. Use a zoneinfo.ZoneInfo.")
    return "zone", _zone(value)


def _zone(zone: Any, moment: datetime.datetime | None = None) -> Any:
    """A foreign zone by its name. One that has none becomes its offset from UTC, or UTC: the instants stay the same."""
    if not has_foreign_zone(zone):
        return zone
    offset = zone.utcoffset(None) if moment is None else moment.utcoffset()
    return _zone_name(zone) or datetime.timezone(offset or datetime.timedelta(0))


def _zone_name(zone: Any) -> str | None:
    """As pandas reads it. pytz's zones lose their library, which pandas no longer brings."""
    if type(zone).__module__.startswith("pytz"):
        return zone.zone
    name = repr(zone).removesuffix("')").removeprefix("tzfile('").rpartition("zoneinfo/")[2]  # dateutil shows its file
    return f"dateutil/{name}" if name in _known_zones() else None


_known_zones = cache(zoneinfo.available_timezones)


def _named_zone(zone: Any) -> datetime.tzinfo:
    return pd.DatetimeTZDtype(tz=zone).tz


def _pytz_zone(name_or_minutes: str | int) -> datetime.tzinfo:
    pytz = importlib.import_module("pytz")
    return pytz.timezone(name_or_minutes) if isinstance(name_or_minutes, str) else pytz.FixedOffset(name_or_minutes)


def _family(name: str, parameters: dict[str, Any], link: sm.links.Link, variance: Any = None) -> sm.Family:
    family = getattr(sm, name)(link, check_link=False, **parameters)
    family.variance = family.variance if variance is None else variance
    return family


def _frame(arrays: list[Any], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(arrays)), index).set_axis(columns, axis=1)


BUILDERS: dict[str, Callable[..., Any]] = {
    "patsy": lambda name: getattr(patsy.builtins, name),
    "sparse": lambda data, indices, pointers, shape: sparse.csr_array((data, indices, pointers), shape),
    "distribution": lambda name: getattr(stats, name),
    "link": lambda name, parameters: getattr(sm.links, name)(**parameters),
    "family": _family,
    "missing": lambda name: getattr(pd, name),
    "frame": _frame,
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "range index": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index of levels": lambda levels, names: pd.MultiIndex.from_arrays(levels, names=names),
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "categorical": pd.Categorical.from_codes,
    "zoned times": lambda times, zone: pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).array,
    "periods": lambda ordinals, frequency: pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).array,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "nullable": pd.array,
    "array": np.asarray,
    "interval": pd.Interval,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "timestamp": lambda time, zone: pd.Timestamp(time).tz_localize("UTC").tz_convert(zone),
    "timedelta": pd.Timedelta,
    "datetime": lambda moment, zone: moment.astimezone(_named_zone(zone)),
    "time": lambda time, zone: time.replace(tzinfo=zone),
    "zone": _named_zone,
    "pytz zone": _pytz_zone,
}
