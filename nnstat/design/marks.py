"""Marks, which say how a term enters the model: linear(), curve() and random()."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from nnstat.design.frames.tables import no_column

MARKS = ("linear", "curve", "random")


@dataclass(frozen=True)
class Mark:
    kind: str
    monotone: str | None = None
    period: float | None = None
    automatic: bool = False  # a long factor that the user left unmarked

    def __str__(self) -> str:
        given = [f"{name}={value!r}" for name in ("monotone", "period") if (value := getattr(self, name)) is not None]
        return f"{self.kind}({', '.join(given)})"


def read_mark(kind: str, settings: Mapping[str, Any], where: str) -> Mark:
    """Check a mark's settings; `where` is what an error calls it."""
    allowed = ("monotone", "period") if kind == "curve" else ()
    if unknown := [name for name in settings if name not in allowed]:
        takes = "only monotone= and period=" if allowed else "no settings"
        raise ValueError(f"{where}: {kind}() takes {takes}, not {unknown[0]}=.")
    monotone = settings.get("monotone")
    period = settings.get("period")
    if monotone is not None and not (isinstance(monotone, str) and monotone in ("increasing", "decreasing")):
        raise ValueError(f"{where}: monotone must be 'increasing' or 'decreasing', not {monotone!r}.")
    if period is None:
        return Mark(kind, monotone)
    if not isinstance(period, Real) or isinstance(period, bool) or not 0 < float(period) < np.inf:
        raise ValueError(f"{where}: period must be a positive number, not {period!r}.")
    if monotone is not None:
        raise ValueError(f"{where}: a curve that repeats cannot be monotone. Give monotone or period, not both.")
    return Mark(kind, period=float(period))


def marks_of_columns(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Mark]:
    """The mark of each column that the options `linear`, `curve` and `random` list by name or position."""
    marks: dict[str, Mark] = {}
    for kind, listed in options.items():
        if listed is None:
            continue
        for column in listed if pd.api.types.is_list_like(listed) else [listed]:
            name = _column_name(column, names, kind)
            settings = (listed[column] or {}) if isinstance(listed, Mapping) else {}
            if not isinstance(settings, Mapping):
                raise ValueError(f"{kind}: the settings of {name!r} must be a dict, such as {{'period': 24}}.")
            mark = read_mark(kind, settings, f"{kind}= for {name!r}")
            if marks.setdefault(name, mark) != mark:
                raise ValueError(f"{name!r} is listed as both {marks[name]} and {mark}: choose one.")
    return marks


def _column_name(column: Any, names: Sequence[str], kind: str) -> str:
    if isinstance(column, str):
        if column not in names:
            raise ValueError(f"{kind}: {no_column(column, names)}")
        return column
    if not isinstance(column, Integral) or isinstance(column, bool):
        raise ValueError(f"{kind} must list columns by name or position, not {column!r}.")
    if not -len(names) <= int(column) < len(names):
        raise ValueError(f"{kind} lists position {column}, but exog has {len(names)} columns, counted from 0.")
    name = names[int(column)]
    if str(column) in names and name != str(column):
        raise ValueError(f"{kind} lists {column}, which is a position and another column's name: give names as text.")
    return name
