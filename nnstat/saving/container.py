"""The bytes of a file: a record, sealed with a checksum, inside a pickle that hands it to `nnstat.storage.restore`.

The outer pickle serves `pickle.load` and statsmodels' `load`. nnstat compares it with what it should be and never runs
it, since a damaged pickle can do anything.
"""

import hashlib
import io
import pickle
import re
import struct
from typing import Any

VERSION = 3
RESTORER = "nnstat.storage"

_PROTOCOL = 4  # under protocol 5, numpy 1.26 cannot read the arrays of numpy 2
_MARK = b"<nnstat fit>"
_HEADER = struct.Struct(f"<{len(_MARK)}s32sQH")  # the mark, the SHA-256 of all that follows it, the size, the version
_CHECKED = len(_MARK) + 32
_OPENING = pickle.PROTO + bytes([_PROTOCOL]) + pickle.GLOBAL + f"{RESTORER}\nrestore\n".encode() + pickle.BINBYTES8
_CLOSING = pickle.TUPLE1 + pickle.REDUCE + pickle.STOP
_HEAD = 400  # a pickle of results comes to the mark within this many bytes
_PICKLED = re.compile(rb"\x80(\x03c|[\x04\x05]\x95.{8}\x8c.)_?operator.{1,3}call", re.DOTALL)  # a fit alone
_FORMAT_1 = re.compile(rb"\x80.{0,80}format.{1,8}nnstat.{1,8}version", re.DOTALL)
_COMPRESSED = (b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
_DAMAGED = "It is damaged: its checksum does not match its contents."


def seal(record: dict[str, Any]) -> bytes:
    """A plain record as bytes that carry their own size, version and checksum."""
    body = pickle.dumps(record, _PROTOCOL)
    size = _HEADER.size + len(body)
    checksum = hashlib.sha256(_HEADER.pack(_MARK, b"", size, VERSION)[_CHECKED:])
    checksum.update(body)
    return _HEADER.pack(_MARK, checksum.digest(), size, VERSION) + body


def unseal(stored: Any) -> dict[str, Any]:
    """The record in a buffer that starts with sealed bytes."""
    sealed = memoryview(stored)
    if len(sealed) < _HEADER.size:
        raise ValueError(_DAMAGED)
    mark, checksum, size, version = _HEADER.unpack_from(sealed)
    if mark != _MARK or hashlib.sha256(sealed[_CHECKED:size]).digest() != checksum:
        raise ValueError(_DAMAGED)
    if version > VERSION:
        raise ValueError(f"It has format version {version}, and this release reads up to {VERSION}. Upgrade nnstat.")
    return pickle.loads(sealed[_HEADER.size : size])


def as_file(sealed: bytes) -> bytes:
    """The pickle that holds sealed bytes."""
    return b"".join([_opening(len(sealed)), sealed, _CLOSING])


def _opening(size: int) -> bytes:
    return _OPENING + struct.pack("<Q", size)


def from_file(content: bytes) -> memoryview | dict[str, Any]:
    """What a file holds for `restore`, whether `save` or `pickle.dump` wrote it."""
    if not isinstance(content, bytes):
        raise ValueError("It is open as text: open it with mode 'rb'.")
    if _FORMAT_1.match(content):
        return _unpickle_format_1(content)
    start = content.find(_MARK, 0, _HEAD)
    if b"joblib" in content[: max(start, 0)] and RESTORER.encode() in content[:start]:
        raise ValueError("joblib.dump wrote it, so open it with joblib.load.")
    if start == len(_opening(0)) or content.startswith(_OPENING):
        if not (content.startswith(_opening(len(content) - start - len(_CLOSING))) and content.endswith(_CLOSING)):
            raise ValueError("It is damaged: it is cut short, or its first or last bytes have changed.")
    elif start < 0 and content.startswith(_COMPRESSED):
        raise ValueError("It is not a fit that `save` wrote. If joblib.dump compressed it, open it with joblib.load.")
    elif start < 0:
        raise ValueError("It is not a fit that nnstat saved.")
    elif not _PICKLED.match(content):
        raise ValueError("It is a pickle of an old protocol or of more than a fit, so open it with pickle.load.")
    return memoryview(content)[start:]


class _Format1Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("joblib."):
            raise ValueError("joblib.dump wrote it, so open it with joblib.load.")
        return dict if (module, name) == (RESTORER, "restore") else super().find_class(module, name)


def _unpickle_format_1(content: bytes) -> dict[str, Any]:
    try:
        found = _Format1Unpickler(io.BytesIO(content)).load()
    except Exception as error:  # format 1 has no checksum, so damage shows as any error at all
        raise ValueError(str(error) if "joblib" in str(error) else f"It is damaged: {error!r}.") from None
    if not isinstance(found, dict) or found.get("format") != "nnstat":
        raise ValueError("It is a pickle of more than a fit, so open it with pickle.load.")
    return found
