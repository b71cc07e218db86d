"""Saving, loading and copying. Files and pickles hold one plain record, which `records` lays out.

Pickles name `nnstat.storage.restore`, so that name must stay.
"""

import copy
import os
import pickle
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnstat.design import Design, Sample
from nnstat.model import NeuralNetRegression
from nnstat.results import NeuralNetResults
from nnstat.storage import records
from nnstat.storage.plain import from_plain, to_plain

VERSION = 1
_PROTOCOL = 4  # under protocol 5, numpy 1.26 cannot read the arrays of numpy 2


def save(results: NeuralNetResults, path: Any, remove_data: bool = False) -> None:
    """Write a fit to a path or a binary file. A file that is already at the path is replaced whole or not at all."""
    record = _record(_without_data(results) if remove_data else results)
    if hasattr(path, "write"):
        return pickle.dump(record, path, _PROTOCOL)
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {str(path)!r}, which is not a regular file.")
    partial = target.with_name(f".nnstat-{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            pickle.dump(record, file, _PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: Any) -> NeuralNetResults:
    """Read a fit that `NeuralNetResults.save` wrote.

    Loading runs code, as any pickle does: load only files that you trust.

    Parameters
    ----------
    path : str, path or binary file

    Returns
    -------
    NeuralNetResults
    """
    content = path.read() if hasattr(path, "read") else Path(path).expanduser().read_bytes()
    refusal = f"{str(getattr(path, 'name', path))!r} is not a fit that nnstat saved"
    if not content.startswith(pickle.PROTO) or b"nnstat" not in content[:40]:
        raise ValueError(f"{refusal}.")
    try:
        found = pickle.loads(content)
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{refusal}, or it is damaged: {error}.") from None
    found = restore(found) if isinstance(found, dict) and found.get("format") == "nnstat" else found
    if not isinstance(found, NeuralNetResults):
        raise ValueError(f"{refusal}: it holds a {type(found).__name__}.")
    return found


def restore(record: dict[str, Any]) -> Any:
    """The results or the model that a plain record describes."""
    if record["version"] > VERSION:
        raise ValueError(
            f"This fit was saved by nnstat {record.get('written_by')} in format version {record['version']}, and this "
            f"release reads versions up to {VERSION}. Upgrade nnstat."
        )
    parts = from_plain(record)
    sample = parts["sample"] and Sample.from_record(parts["sample"])
    return records.rebuild(parts | {"design": Design.from_record(parts["design"]), "sample": sample})


def reduce_results(item: NeuralNetResults | NeuralNetRegression) -> tuple[Any, ...]:
    """What `pickle` stores for results or for a model."""
    return restore, (_record(item),)


reduce_model = reduce_results


def duplicate(item: Any) -> Any:
    """A deep copy of results or of a model, even one whose formula could not be stored."""
    return records.rebuild(copy.deepcopy(records.describe(item)))


def strip(results: NeuralNetResults) -> None:
    """Take the training rows from results. Their model is replaced, not emptied, since other fits may share it."""
    bare = _without_data(results)
    users = {name: value for name, value in vars(results).items() if name[0] != "_" and not hasattr(type(bare), name)}
    results.__dict__ = users | vars(bare)


def _without_data(results: NeuralNetResults) -> NeuralNetResults:
    """The same fit, holding what its summary and its intervals need, and no row."""
    model, settings = results.model, results._settings
    empty = NeuralNetRegression._assemble(model.design, model.outcome, model.options, None)
    empty.n_dropped = model.n_dropped
    bare = NeuralNetResults(empty, results._fit, replace(settings, robust=replace(settings.robust, clusters=None)))
    bare.__dict__.update({name: getattr(results, name) for name in ("_use_t", *records.COMPUTED)})
    return bare


def _record(item: NeuralNetResults | NeuralNetRegression) -> dict[str, Any]:
    from nnstat import __version__

    parts = records.describe(item)
    parts |= {"design": parts["design"].to_record(), "sample": parts["sample"] and parts["sample"].to_record()}
    return {"format": "nnstat", "version": VERSION, "written_by": __version__} | to_plain(parts)
