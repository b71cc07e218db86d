"""Objects as Python's and numpy's own types, and back. Each other object becomes a dict whose `TAG` names its kind."""

import datetime
import decimal
import importlib
import sys
import uuid
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from nnstat.design import Response
from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.user_code import is_installed
from nnstat.saving import code
from nnstat.saving.libraries import BUILDERS, has_foreign_zone, parts_of
from nnstat.saving.schema import SCHEMA

TAG = "__object__"
_NAMES = {entry.kind: name for name, entry in SCHEMA.items()}
_BUILDERS: dict[str, Callable[..., Any]] = BUILDERS | {
    "dict": dict,
    "module": importlib.import_module,
    "pickle": code.load,
}
_SCALARS = {type(None), bool, int, float, complex, str, bytes, decimal.Decimal, uuid.UUID, *np.sctypeDict.values()}
_SCALARS |= {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}


def _is_scalar(value: Any) -> bool:
    kind = type(value)
    return kind in _SCALARS and not (kind in (datetime.datetime, datetime.time) and has_foreign_zone(value))


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(function, value))
    if type(value) is np.ndarray and value.dtype == object and pd.api.types.infer_dtype(value, False) != "string":
        return np.frompyfunc(function, 1, 1)(value, out=np.empty_like(value))
    return value


class Writer:
    """Makes one record. An object that occurs twice is stored once.

    Parameters
    ----------
    removed_rows
        The number of rows of a fit that is stored without them.
    """

    def __init__(self, removed_rows: int | None = None) -> None:
        self._removed_rows = removed_rows
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._is_in_formula = False

    def write(self, value: Any) -> Any:
        kind = type(value)
        is_plain_dict = kind is dict and TAG not in value and all(map(_is_scalar, value))
        if _is_scalar(value) or kind in (list, tuple, np.ndarray) or is_plain_dict:
            return _map(self.write, value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._object(value)  # the value is kept so that its id stays its own
        return self._seen[id(value)][1]

    def _object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Response) and value.transform is not None:
            try:
                self.write(value.transform)
            except ValueError:  # a response's function that cannot be stored costs only the way back to its units
                value = replace(value, transform=None)
        if isinstance(value, Expression):
            for name, constant in value.constants.items():
                self._write_named(constant, f"{name!r}, which the term {value.name} uses")
            self._write_named(value.states, f"a transform that the term {value.name} uses")
        if stored := _NAMES.get(type(value)):
            return {TAG: stored} | self.write(SCHEMA[stored].describe(value))
        if type(value).__module__.startswith("nnstat."):
            raise TypeError(f"{type(value).__name__} has no line in nnstat/saving/schema.py.")
        return {TAG: self.write(self._parts(value))}

    def _write_named(self, value: Any, name: str) -> None:
        self._is_in_formula = True
        try:
            self.write(value)
        except ValueError as error:
            raise ValueError(f"Cannot store {name}: {error.__cause__ or error}") from error
        finally:
            self._is_in_formula = False

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if self._is_in_formula:
            self._refuse_data(value)
        if type(value) is dict:
            return "dict", list(value.items())
        if isinstance(value, ModuleType) and value.__name__ in sys.modules and is_installed(value.__name__):
            return "module", value.__name__
        try:
            return parts_of(value) or ("pickle", *code.dump(value, self._refuse_data))
        except Exception as error:  # pickling runs the object's own code
            raise ValueError(f"Cannot store the {type(value).__name__} that the model uses: {error}") from error

    def _refuse_data(self, value: Any) -> None:
        """The user's objects may hold no table, and in a fit without its rows nothing long enough to hold those."""
        kind = "DataFrame" if isinstance(value, pd.DataFrame) else type(value).__name__  # by name, for polars too
        is_column = kind in ("Series", "list") or kind == "ndarray" and value.ndim
        if kind == "DataFrame" or is_column and self._removed_rows and len(value) >= self._removed_rows:
            raise ValueError(
                f"it refers to a {kind} of {len(value)} rows, which would be stored with it. Compute the numbers that "
                "it needs beforehand and refer to those alone, or write a lookup table as a dict or a tuple."
            )


class Reader:
    """The inverse of `Writer`."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}

    def read(self, value: Any) -> Any:
        if type(value) is not dict or TAG not in value:
            return _map(self.read, value)
        if id(value) not in self._seen:
            self._seen[id(value)] = self._object(_map(self.read, value))
        return self._seen[id(value)]

    def _object(self, values: dict[str, Any]) -> Any:
        tag = values[TAG]
        name = tag if isinstance(tag, str) else tag[0]
        if name not in (SCHEMA if isinstance(tag, str) else _BUILDERS):
            raise ValueError(f"It holds a {name!r}, which this release does not know. Upgrade nnstat.")
        try:
            return SCHEMA[name].build(values) if isinstance(tag, str) else _BUILDERS[name](*tag[1:])
        except (ImportError, AttributeError) as error:
            raise ValueError(f"It needs something that is not installed here: {error}.") from error
