"""Rows and labels known by what they hold, since Dask promises neither a row's place nor a partition's dtypes."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nnstat._util.arrays import Floats, cumulative_count
from nnstat.design.frames.columns import factorise
from nnstat.design.frames.containers import EXACT_INTEGERS, has_long_integers, unlabelled

Hashes = NDArray[np.uint64]

_NUMERAL = r"0|-?[1-9][0-9]{0,39}|-?(0|[1-9][0-9]*)\.[0-9]*[1-9]"  # as Python writes numbers, so not "007" or "1.10"
_MISSING = np.uint64(0x9E3779B97F4A7C15)
_NOISY_BITS = 29  # of a double, beyond single precision
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def label_hashes(values: Any, name: str, rounded: bool = False) -> Hashes:
    """A hash of each value that does not depend on its dtype: 7, 7.0 and "7" have the same.

    If `rounded`, so do fractions that agree to seven digits, as sums that were taken in another order do.
    """
    values = unlabelled(values)
    if isinstance(values, pd.Categorical):
        return np.append(label_hashes(values.categories, name, rounded), _MISSING)[values.codes]
    if values.dtype.kind in "biuf":
        present = ~np.asarray(pd.isna(values))
        if present.all():
            return _number_hashes(np.asarray(values), rounded)
        hashes = np.full(len(values), _MISSING)
        hashes[present] = _number_hashes(np.asarray(values[present]), rounded)
        return hashes
    if isinstance(values, pd.arrays.DatetimeArray) or isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        times = pd.Index(values)
        return pd.util.hash_array(times.asi8 * _NANOSECONDS[times.unit])
    if values.dtype != object and pd.api.types.is_string_dtype(values.dtype):  # spares a loop over many labels
        codes, distinct = pd.factorize(values)
        labels = np.array(distinct, object)
        may_be_number = pd.Series(distinct).str.fullmatch(_NUMERAL).to_numpy(bool)
    else:
        codes, levels, _ = factorise(values, name)
        labels = np.fromiter(levels, object)
        may_be_number = np.ones(len(labels), bool)
    labels[may_be_number] = np.fromiter(map(_label, labels[may_be_number]), object)
    is_number = may_be_number.copy()
    is_number[may_be_number] = [_fits_a_dtype(label) for label in labels[may_be_number]]
    hashes = np.full(len(labels) + 1, _MISSING)
    hashes[:-1][is_number] = _number_hashes(labels[is_number], rounded)
    hashes[:-1][~is_number] = pd.util.hash_array(np.fromiter(map(str, labels[~is_number]), object), categorize=False)
    return hashes[codes]


def row_hashes(frame: pd.DataFrame, names: Iterable[str]) -> Hashes:
    """A hash of what each row holds in these columns."""
    hashes = np.full(len(frame), _MISSING)
    for name in names:
        hashes = pd.util.hash_array(hashes + label_hashes(frame[name], name, rounded=True))
    return hashes


def row_keys(hashes: Hashes, stream: int = 0) -> Hashes:
    """Random keys that differ between equal rows too, and between streams. Another order gives the same set."""
    return pd.util.hash_array(hashes + pd.util.hash_array(cumulative_count(hashes) + (stream << 40)))


def uniforms(hashes: Hashes) -> Floats:
    """Hashes as draws between 0 and 1."""
    return ((hashes >> np.uint64(12)) + 0.5) / 2.0**52


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames end to end, on a new index."""
    return pd.DataFrame({name: stacked_column([frame[name] for frame in frames]) for name in frames[0]}, copy=False)


def stacked_column(parts: Sequence[pd.Series]) -> pd.Series:
    """The parts of a column end to end, on a new index. A label stays one label, whatever each part's dtype."""
    name = parts[0].name
    parts = [part for part in parts if len(part)] or parts[:1]
    parts = [pd.Series(unlabelled(part), name=name, copy=False) for part in parts]
    if any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        return pd.Series(_stacked_categories([part.astype("category").array for part in parts], name), name=name)
    if len({part.dtype for part in parts}) > 1:
        are_numbers = [pd.api.types.is_numeric_dtype(part.infer_objects()) for part in parts if part.notna().any()]
        if any(are_numbers) and (not all(are_numbers) or any(map(has_long_integers, parts))):
            labels = (_label(value) for part in parts for value in part.tolist())
            return pd.Series(np.fromiter(labels, object), name=name, dtype=object)
    return pd.concat(parts, ignore_index=True)


def _stacked_categories(parts: list[pd.Categorical], name: Any) -> pd.Categorical:
    """Categories keep an order on which all the parts agree. Otherwise none was declared, so they are sorted."""
    first = parts[0]
    if all(part.categories.equals(first.categories) for part in parts):
        return pd.Categorical.from_codes(np.concatenate([part.codes for part in parts]), dtype=first.dtype)
    if any(part.ordered for part in parts):
        raise ValueError(f"{name!r} is ordered, but its partitions have different categories: give it a dtype.")
    united = factorise(unlabelled(stacked_column([pd.Series(part.categories) for part in parts])), str(name))
    tables = np.split(united.codes, np.cumsum([len(part.categories) for part in parts[:-1]]))
    codes = np.concatenate([np.append(table, -1)[part.codes] for table, part in zip(tables, parts)])
    return pd.Categorical.from_codes(codes, pd.Index(list(united.levels), tupleize_cols=False))


def _label(value: Any) -> Any:
    """A whole number as an int, and text that is just how a number is written as that number."""
    if isinstance(value, Decimal):
        value = format(value, "f")
        value = value.rstrip("0").rstrip(".") if "." in value else value
    if isinstance(value, str) and re.fullmatch(_NUMERAL, value):
        number = float(value) if "." in value else int(value)
        return number if repr(number) == value else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _fits_a_dtype(label: Any) -> bool:
    return isinstance(label, float) or isinstance(label, int) and (abs(label) < 2**64 or float(label) == label)


def _number_hashes(numbers: Any, rounded: bool) -> Hashes:
    floats = np.add(numbers, 0.0, dtype=float, casting="unsafe")  # which has no negative zero
    bits = floats.view(np.uint64)
    if rounded:
        fractions = bits + np.uint64(1 << _NOISY_BITS - 1)
        fractions &= np.uint64(2**64 - 2**_NOISY_BITS)
        np.copyto(bits, fractions, where=floats != np.rint(floats))
    hashes = pd.util.hash_array(bits)
    sizes = np.abs(floats)
    if sizes.max(initial=0) >= EXACT_INTEGERS:
        long = (sizes >= EXACT_INTEGERS) & (sizes < np.inf)
        last_bits = (numbers[long] % 4096).astype(np.uint64)  # which a double may have lost
        hashes[long] = pd.util.hash_array(hashes[long] + last_bits)
    return hashes
