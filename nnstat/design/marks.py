"""The marks of a model made from arrays, whose options list columns by name or position."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import pandas as pd

from nnstat.design.formulas.parser import Product
from nnstat.design.frames.containers import no_column
from nnstat.terms import MARKS, Kind, Random


def kinds_of_columns(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Kind]:
    """The kind of each column that an option such as `linear` or `curve` lists."""
    kinds: dict[str, Kind] = {}
    for mark, listed in options.items():
        if listed is None:
            continue
        for column in listed if pd.api.types.is_list_like(listed) else [listed]:
            name = _column_name(column, names, mark)
            settings = (listed[column] or {}) if isinstance(listed, Mapping) else {}
            if not isinstance(settings, Mapping):
                raise ValueError(f"{mark}: the settings of {name!r} must be a dict, such as {{'period': 24}}.")
            kind = MARKS[mark].read(settings, f"{mark}= for {name!r}")
            if kinds.setdefault(name, kind) != kind:
                raise ValueError(f"{name!r} is listed as both {kinds[name]} and {kind}: choose one.")
    return kinds


def slopes_of_columns(kinds: Mapping[str, Kind], names: Sequence[str]) -> list[Product]:
    """The terms that the `slopes` of random columns ask for."""
    return [
        Product((_column_name(slope, names, "slopes"),), kind.slope(groups))
        for groups, kind in kinds.items()
        if isinstance(kind, Random)
        for slope in kind.slopes
    ]


def _column_name(column: Any, names: Sequence[str], mark: str) -> str:
    if isinstance(column, str):
        if column not in names:
            raise ValueError(f"{mark}: {no_column(column, names)}")
        return column
    if not isinstance(column, Integral) or isinstance(column, bool):
        raise ValueError(f"{mark} must list columns by name or position, not {column!r}.")
    if not -len(names) <= int(column) < len(names):
        raise ValueError(f"{mark} lists position {column}, but exog has {len(names)} columns, counted from 0.")
    name = names[int(column)]
    if str(column) in names and name != str(column):
        raise ValueError(f"{mark} lists {column}, which is a position and another column's name: give names as text.")
    return name
