"""The user's own objects, as pickles. Their code is bytecode, which only one version of Python can run."""

import io
import pickle
import sys
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from nnstat.design.formulas.user_code import by_value
from nnstat.saving.libraries import parts_of

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def dump(value: Any, check: Callable[[Any], None]) -> tuple[bytes, str | None, list[Any]]:
    """A pickle, the version of Python that it needs if it holds code, and the libraries' objects taken out of it.

    `check` sees every object that the value refers to.
    """
    carried: list[Any] = []
    python = None

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            nonlocal python
            check(item)
            if isinstance(item, types.CodeType):
                python = PYTHON
            if parts_of(item) is None:
                return None
            carried.append(item)
            return len(carried) - 1

    file = io.BytesIO()
    with by_value():
        Pickler(file, protocol=4).dump(value)
    load(file.getvalue(), python, carried)  # what cannot be loaded has to fail now
    return file.getvalue(), python, carried


def load(content: bytes, python: str | None = None, carried: Sequence[Any] = ()) -> Any:
    """The inverse of `dump`. Format 1 has the content alone."""
    if python not in (None, PYTHON):
        raise ValueError(
            f"It holds a function of your own, stored as the bytecode of Python {python}, which Python {PYTHON} cannot "
            "run. Open it with the Python that saved it, or fit it again."
        )

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return carried[place]

        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            if python is None and name == "_builtin_type":
                return lambda kind: _unversioned_code if kind == "CodeType" else found(kind)
            return found

    return Unpickler(io.BytesIO(content)).load()


def _unversioned_code(*arguments: Any) -> types.CodeType:
    """A code object of format 1, which does not record the Python that wrote it."""
    warnings.warn(
        "This file from nnstat 0.1.0 holds a function of your own as bytecode, and does not record the version of "
        f"Python. Unless that was {PYTHON}, the function can crash the interpreter. Open the file with the Python that "
        "saved it, and save it again.",
        UserWarning,
        2,
    )
    return types.CodeType(*arguments)
