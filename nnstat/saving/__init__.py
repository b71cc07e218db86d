"""Saving and loading. `schema` names what is stored, `values` makes it plain, and `container` seals it."""

import errno
import io
import operator
import os
import pkgutil
import shutil
import uuid
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nnstat.core.analysis import Analysis
from nnstat.core.findings import without_data
from nnstat.core.specification import Specification
from nnstat.saving import container, format_1
from nnstat.saving.values import Reader, Writer

ContentKind = Literal["results", "pooled", "model"]
Fits = Analysis | list[Analysis]  # one, or one for each imputation


def save(fits: Fits, path: Any) -> None:
    """Write a fit to a path or a binary file. A file that is already at the path is replaced whole or not at all."""
    content = container.as_file(_sealed(fits, "pooled" if isinstance(fits, list) else "results"))
    if hasattr(path, "write"):
        _write_all(path, content)
        return
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {str(path)!r}, which is not a regular file.")
    partial = target.with_name(f".nnstat-{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if partial.exists():
            partial.unlink()


def load(path: Any) -> Fits:
    """Read a fit from a path or a binary file."""
    content = _read_all(path) if hasattr(path, "read") else Path(path).expanduser().read_bytes()
    try:
        kind, found = read(container.from_file(content))
        if kind == "model":
            raise ValueError("It is not a fit: it holds a NeuralNetRegression, which pickle.load opens.")
    except ValueError as error:
        name = repr(str(getattr(path, "name", "the file"))) if hasattr(path, "read") else repr(os.fspath(path))
        raise ValueError(f"Cannot load {name}. {error}") from error.__cause__
    return found


def _write_all(file: Any, content: bytes) -> None:
    """An unbuffered file takes what it can and returns the count. From any other, None means that it took all."""
    rest: bytes | memoryview = content
    while rest:
        count = file.write(rest)
        if count is None and not isinstance(file, io.RawIOBase):
            return
        if not count:
            raise OSError(errno.EIO, f"The file took only {len(content) - len(rest)} of {len(content)} bytes")
        rest = memoryview(rest)[count:]


def _read_all(file: Any) -> Any:
    """A stream may give less than it has left."""
    content = file.read() or b""
    while content and (more := file.read()):
        content += more
    return content


def reduced(content: Fits | Specification, kind: ContentKind) -> tuple[Any, ...]:
    """What `pickle` stores for results or for a model."""
    return operator.call, (_Restore(), np.frombuffer(_sealed(content, kind), np.uint8))


class _Restore:
    """Is unpickled as `nnstat.storage.restore`, which stands above the model and the results."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{container.RESTORER}:restore",)


def read(stored: Any) -> tuple[ContentKind, Any]:
    """The kind and the content of sealed bytes, or of the record of format 1."""
    if isinstance(stored, dict):
        return format_1.migrate(stored)
    record = container.unseal(stored)
    return record["kind"], Reader().read(record["content"])


def _sealed(content: Fits | Specification, kind: ContentKind) -> bytes:
    first = content[0] if isinstance(content, list) else content
    specification = first.specification if isinstance(first, Analysis) else first
    if specification.is_partitioned:  # the rows stay where they are, and the pilot must not pass for them
        if not isinstance(content, Analysis):
            raise ValueError("A model of rows on Dask cannot be pickled before it is fitted: pickle its results.")
        return _sealed(without_data(content), kind)
    writer = Writer(min(specification.design.row_counts) if specification.kept_sample is None else None)
    return container.seal({"kind": kind, "content": writer.write(content)})
