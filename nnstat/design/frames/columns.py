"""A column of any dtype as float64 or as level codes, and the refusal of what is neither."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.design.frames import text
from nnstat.design.frames.containers import plain, some
from nnstat.design.frames.times import is_time


class Coded(NamedTuple):
    """Categorical values: positions in `levels`, with -1 for a missing one."""

    codes: Integers
    levels: tuple[Any, ...]
    ordered: bool = False


Column = Floats | Coded


def normalise(values: Any, name: str, categorical: bool = False, may_be_codes: bool = False) -> Column:
    """Read a column as what its values are; `categorical` says to take them as labels, just as they are.

    Text that spells numbers is read as numbers, unless it `may_be_codes` and holds only a few whole ones.
    """
    if not categorical and holds_numbers(values):
        return _floats(values)
    if not categorical and values.dtype.kind in "mM":  # spares listing every date
        _refuse_dates(tuple(values[~pd.isna(values)][:3]), name)
    coded = factorise(values, name)
    if categorical or is_category(values):
        return coded
    _refuse_dates(coded.levels, name)
    if coded.levels and all(isinstance(level, bool) for level in coded.levels):
        return coded
    if mostly_numbers(coded) and not text.are_padded_codes(coded.levels):
        if may_be_codes and text.are_few_codes(coded.levels, len(coded.codes)):
            return _codes(coded)
        return _parse(coded, name, text.AS_THEY_ARE)
    coded = merge_spellings(coded)
    text.refuse_quantities(coded.levels, name)
    text.refuse_doubtful_spellings(coded.levels, name)
    return coded


def is_category(values: Any) -> bool:
    return isinstance(values, pd.Categorical)


def merge_spellings(column: Coded) -> Coded:
    """Make one level of those that are certainly the same, under its tidiest spelling, and sort them as if tidy."""
    keys = [text.tidy(level) for level in column.levels]
    if keys == list(map(str, column.levels)) and len(set(keys)) == len(keys):
        return column
    spelling = dict(zip(keys, column.levels)) | {key: key for key, level in zip(keys, column.levels) if key == level}
    place = {key: k for k, key in enumerate(sorted(spelling))}
    table = np.array([*(place[key] for key in keys), -1], column.codes.dtype)
    return Coded(table[column.codes], tuple(spelling[key] for key in place))


def _codes(column: Coded) -> Coded:
    """Numerals as levels, one for each number that they spell. As among numbers, "nan" and a blank are gaps."""
    present = filter(_is_filled, column.levels)
    spellings = {text.meaning(level): level for level in sorted(present, key=len, reverse=True)}
    levels = tuple(sorted(spellings.values(), key=text.tidy))
    return Coded(recode(column, levels), levels)


def numbers(values: Any, name: str) -> Floats:
    """Read a column that has to be numeric."""
    if holds_numbers(values):
        return _floats(values)
    coded = drop_unused(factorise(values, name))
    _refuse_dates(coded.levels, name)
    return _parse(coded, name, "")


def factorise(values: Any, name: str) -> Coded:
    """Code a column by its own categories, or else by its sorted values."""
    if isinstance(values, pd.Categorical):
        return Coded(values.codes, tuple(map(plain, values.categories.tolist())), bool(values.ordered))
    try:
        codes, uniques = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise ValueError(f"{name!r} holds lists or other containers: it needs one number or label a row.") from None
    found = tuple(map(plain, pd.Series(uniques, dtype=uniques.dtype).tolist()))
    try:
        levels = sorted(found)
    except TypeError:
        levels = sorted(found, key=str)
    return Coded(recode(Coded(codes, found), tuple(levels)), tuple(levels))


def recode(column: Coded, levels: tuple[Any, ...]) -> Integers:
    """The codes of a column among other levels; -1 where it has none of them."""
    if column.levels == levels:
        return column.codes
    place: dict[Any, int] = dict(zip(levels, range(len(levels))))
    table = [place.get(level, -1) for level in column.levels]
    # One file may hold as "2", 2.0 or "a " what another holds as 2 or "a". A key that two levels share matches neither.
    for key_of in text.tidy, text.meaning:
        if -1 in table:
            spelt: dict[Any, int] = {}
            for k, key in enumerate(map(key_of, levels)):
                spelt[key] = -1 if key in spelt else k
            table = [k if k >= 0 else spelt.get(key_of(level), -1) for k, level in zip(table, column.levels)]
    return np.array([*table, -1], np.min_scalar_type(-len(levels) - 1))[column.codes]


def known_codes(column: Coded, levels: tuple[Any, ...], name: str) -> Integers:
    """As `recode`, but a value outside the levels is refused."""
    codes = recode(column, levels)
    unseen = _unmatched(column, codes)
    if unseen and text.are_few_codes(levels, np.inf):  # whose gaps may be text too
        unseen = list(filter(_is_filled, unseen))
    if unseen:
        raise ValueError(f"{name!r} holds {some(unseen)}, not among the model's levels for it: {some(levels, 12)}.")
    return codes


def _unmatched(column: Coded, codes: Integers) -> list[Any]:
    """The labels that `recode` found no level for."""
    return [column.levels[code] for code in np.unique(column.codes[(codes < 0) & (column.codes >= 0)])]


def _is_filled(label: Any) -> bool:
    """Whether text among numerals is neither blank nor "nan"."""
    number = text.to_number(label)
    return number is None or not np.isnan(number)


def group_codes(column: Coded, levels: tuple[Any, ...], name: str) -> Integers:
    """As `recode`, for groups that may be new. One that may well be a known group in another form is pointed out."""
    codes = recode(column, levels)
    new = _unmatched(column, codes)
    if rounded := [label for label in new if isinstance(label, float) and abs(label) > 2**53]:
        raise ValueError(
            f"{name!r} holds labels too long for floating point ({some(rounded, 2)}), which has lost their last "
            "digits. Read the column as text, or with the dtype 'Int64'."
        )
    texts = [label for label in new if isinstance(label, str)]
    known = {text.skeleton(level): level for level in levels} if texts else {}
    if alike := [label for label in texts if text.skeleton(label) in known]:
        message = (
            f"{name!r} holds {alike[0]!r}, which is taken for a new group, though the model has "
            f"{known[text.skeleton(alike[0])]!r}. If they are the same, spell them alike."
        )
        warnings.warn(message, ValueWarning, 2)
    return codes


def drop_unused(column: Coded) -> Coded:
    counts = np.bincount(column.codes.astype(np.intp) + 1, minlength=len(column.levels) + 1)[1:]
    levels = tuple(level for level, count in zip(column.levels, counts) if count)
    table = np.append(np.cumsum(counts > 0) - 1, -1).astype(column.codes.dtype)
    return column if counts.all() else Coded(table[column.codes], levels, column.ordered)


def take(column: Column, rows: Any) -> Any:
    return column._replace(codes=column.codes[rows]) if isinstance(column, Coded) else column[rows]


def gaps(column: Column) -> Flags:
    """Where a column is missing."""
    return column.codes < 0 if isinstance(column, Coded) else np.isnan(column)


def all_finite(values: Floats) -> bool:
    with np.errstate(all="ignore"):  # the sum needs no temporary array; the second test covers its overflow
        return bool(np.isfinite(values.sum()) or np.isfinite(values).all())


def find_missing(columns: Iterable[tuple[str, Column]]) -> tuple[Flags | None, dict[str, int]]:
    """The incomplete rows (None if there are none) and each column's count of gaps. Refuses infinities in the rest."""
    suspects = [
        (n, c) for n, c in columns if (c.codes.min(initial=0) < 0 if isinstance(c, Coded) else not all_finite(c))
    ]
    incomplete = None
    counts = {}
    for name, column in suspects:
        if (absent := gaps(column)).any():
            incomplete = absent if incomplete is None else incomplete | absent
            counts[name] = int(absent.sum())
    for name, column in suspects:
        if not isinstance(column, Coded) and np.isinf(column if incomplete is None else column[~incomplete]).any():
            raise ValueError(f"{name!r} holds infinite values: correct them, or set them to NaN to mark them missing.")
    return incomplete, counts


def refuse_identifier(column: Coded, name: str) -> None:
    if len(column.levels) > max(20, len(column.codes) / 2):
        recurs = len(column.levels) < len(column.codes)
        advice = "Leave it out, group its levels, or mark it with random()." if recurs else "Leave it out."
        raise ValueError(
            f"{name!r} has {len(column.levels)} levels in {len(column.codes)} rows ({some(column.levels, 3)}), so it "
            f"looks like an identifier, from which nothing can be learnt. {advice}"
        )


def check_row_data(row_data: Mapping[str, Floats]) -> None:
    """Refuse weights and exposures outside their range."""
    for option, values in row_data.items():
        if option == "exposure" and (values <= 0).any():
            raise ValueError(f"exposure must be positive, but holds {values.min():g}. Leave such rows out.")
        if option.endswith("weights") and (values < 0).any():
            raise ValueError(f"{option} must not be negative, but holds {values.min():g}.")
    weights = {option: values > 0 for option, values in row_data.items() if option.endswith("weights")}
    if weights and not np.all(list(weights.values()), axis=0).any():
        raise ValueError(f"Every row has zero weight in {' or '.join(weights)}.")


def holds_numbers(values: Any) -> bool:
    if values.dtype == object:
        return pd.api.types.infer_dtype(values) in ("floating", "integer", "mixed-integer-float")
    return values.dtype.kind in "fiu"


def _floats(values: Any) -> Floats:
    if not isinstance(values, np.ndarray):
        return values.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(np.where(pd.isna(values), np.nan, values) if values.dtype == object else values, dtype=float)


def mostly_numbers(column: Coded) -> bool:
    """Whether text is better taken for numbers, perhaps with stray entries, than for labels."""
    filled = np.array([not isinstance(level, str) or bool(level.strip()) for level in column.levels], bool)
    numeric = np.array([text.resembles_number(level) for level in column.levels], bool)[filled]
    if numeric.all() or not numeric.any():
        return bool(numeric.all())
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(filled))[filled]
    return bool(numeric.mean() > 0.5 or counts @ numeric > 0.9 * counts.sum())


def _parse(column: Coded, name: str, advice: str) -> Floats:
    parsed = [text.to_number(level) for level in column.levels]
    stray = [level for level, number in zip(column.levels, parsed) if number is None]
    if stray:
        commas = any(re.search(r"\d,\d", str(level)) for level in stray)
        fix = "Read the file with decimal=',' or thousands=','." if commas else "Correct them, or set them to NaN."
        raise ValueError(f"{name!r} should hold numbers, but also holds {some(stray)}. {fix} {advice}".strip())
    return np.array([*parsed, np.nan])[column.codes]


def _refuse_dates(levels: tuple[Any, ...], name: str) -> None:
    if any(isinstance(level, complex) for level in levels):
        raise ValueError(f"{name!r} holds complex numbers: use their real and imaginary parts as two columns.")
    first = levels[:100]
    dates = [level for level in first if is_time(level) or text.is_date(level)]
    if 2 * len(dates) > len(first):
        raise text.date_refusal(name, dates)
