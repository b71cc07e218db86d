"""The user's own objects, as pickles. Their code is bytecode, which only one version of Python can run."""

import io
import opcode
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from nnstat.design.formulas.user_code import by_value
from nnstat.saving.libraries import parts_of

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_CODE_BYTES = 6  # where the bytecode stands among the arguments of a code object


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
        raise _other_python(f"Python {python}")

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return carried[place]

        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            if python is None and name == "_builtin_type":
                return lambda kind: _checked_code if kind == "CodeType" else found(kind)
            return found

    return Unpickler(io.BytesIO(content)).load()


def _checked_code(*arguments: Any) -> types.CodeType:
    """Format 1 does not say which Python wrote it, but each version spaces its instructions in its own way."""
    operations = arguments[_CODE_BYTES][::2]
    caches = opcode._inline_cache_entries  # type: ignore[attr-defined]
    sizes = caches if isinstance(caches, dict) else dict(zip(opcode.opname, caches))
    names = [opcode.opname[operation] for operation in operations if operation]
    spaced = b"".join(bytes([opcode.opmap.get(name, 0), *[0] * sizes.get(name, 0)]) for name in names)
    if spaced != operations or "RESUME" not in names:
        raise _other_python("another version of Python")
    return types.CodeType(*arguments)


def _other_python(which: str) -> ValueError:
    return ValueError(
        f"It holds a function of your own, stored as the bytecode of {which}, which Python {PYTHON} cannot run. Open "
        "it with the Python that saved it, or fit it again."
    )
