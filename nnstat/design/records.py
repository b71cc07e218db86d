"""What a formula takes from its environment, as plain data: modules by name, the user's functions by value."""

import importlib
import io
import itertools
import pickle
import re
import sys
import sysconfig
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from .expressions import Expression

_FEW_ROWS = 10  # so short a list is more likely to be knots or levels than data


def expression_record(expression: Expression, row_counts: Collection[int]) -> dict[str, Any]:
    def store(value: Any, name: str) -> tuple[str, Any]:
        try:
            return _store(value, row_counts)
        except Exception as error:
            raise ValueError(f"Cannot store {name}, which the term {expression.name} uses: {error}") from error

    return {
        "name": expression.name,
        "code": expression.code,
        "variables": expression.variables,
        "imports": _submodules(expression),
        "constants": {name: store(value, repr(name)) for name, value in expression.constants.items()},
        "states": [{key: store(v, "a transform") for key, v in state.items()} for state in expression.states],
    }


def read_expression(record: dict[str, Any]) -> Expression:
    for module in record["imports"]:
        importlib.import_module(module)
    constants = {name: _load(*stored) for name, stored in record["constants"].items()}
    states = tuple({key: _load(*stored) for key, stored in state.items()} for state in record["states"])
    return Expression(record["name"], record["code"], tuple(record["variables"]), constants, states)


def _submodules(expression: Expression) -> list[str]:
    """After `import a.b`, the code can say a.b.f(x), but importing a alone would not be enough."""
    found: list[str] = []
    for dotted in re.findall(r"\w+(?:\.\w+)+", expression.code):
        root, *parts = dotted.split(".")
        module = expression.constants.get(root)
        if isinstance(module, ModuleType) and not _is_users(module):
            found += itertools.accumulate([module.__name__, *parts], "{}.{}".format)
    return [name for name in found if name in sys.modules]


def _store(value: Any, row_counts: Collection[int]) -> tuple[str, Any]:
    if _is_plain(value):
        return "value", value
    for name in patsy.builtins.__all__:  # pickle would copy these, internals and all
        if value is getattr(patsy.builtins, name):
            return "patsy", name
    if isinstance(value, ModuleType) and not _is_users(value) and value.__name__ in sys.modules:
        return "module", value.__name__
    return "pickle", pickle_by_value(value, row_counts)


def _load(kind: str, stored: Any) -> Any:
    if kind == "patsy":
        return getattr(patsy.builtins, stored)
    if kind == "module":
        return importlib.import_module(stored)
    return pickle.loads(stored) if kind == "pickle" else stored


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype != object
    return value is None or type(value) in (bool, int, float, str, bytes)


def _is_users(module: ModuleType | None) -> bool:
    """Whether a module is a script or a file beside one, which the next process may not find."""
    path = getattr(module, "__file__", None) or ""
    installed = "site-packages" in path or "dist-packages" in path or path.startswith(sysconfig.get_path("stdlib"))
    return getattr(module, "__name__", "") == "__main__" or (path.endswith(".py") and not installed)


def _refuse_data(value: Any, row_counts: Collection[int]) -> None:
    kind = "DataFrame" if isinstance(value, pd.DataFrame) else type(value).__name__  # by name, for polars too
    length = len(value) if kind in ("Series", "list") or (type(value) is np.ndarray and value.ndim) else 0
    # A longer Series is likely a column of the data before a split; a longer array may well be a lookup table.
    is_column = length >= min(row_counts) if kind == "Series" else length in row_counts
    if kind == "DataFrame" or (is_column and length > _FEW_ROWS):
        raise ValueError(
            f"it refers to a {type(value).__name__} of {len(value)} rows, which would be stored with it. "
            "Compute the numbers that it needs beforehand, and refer to those alone."
        )


def pickle_by_value(value: Any, row_counts: Collection[int]) -> bytes:
    """Pickle an object with the user's code that it needs. Frames, and columns of these lengths, are refused."""
    import cloudpickle

    registered = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> None:  # pickle shows it every object before storing that
            _refuse_data(item, row_counts)
            module = sys.modules.get(item.__module__) if isinstance(item, FunctionType | type) else item
            if not isinstance(module, ModuleType) or sys.modules.get(module.__name__) is not module:
                return
            if _is_users(module) and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.append(module)

    file = io.BytesIO()
    try:
        Pickler(file).dump(value)
    finally:
        for module in registered:
            cloudpickle.unregister_pickle_by_value(module)
    pickle.loads(file.getvalue())  # what cannot be loaded has to fail now
    return file.getvalue()
