"""R's figures as they are kept for the tests, so that a comparison needs no R."""

import json
from pathlib import Path
from typing import Any

from .analyses import ANALYSES

PATH = Path(__file__).parents[3] / "tests" / "fixtures" / "r_figures.json"


def read_reference() -> dict[str, Any]:
    return json.loads(PATH.read_text("utf-8"))


def write_reference(reference: dict[str, Any]) -> None:
    """Keep the stored figures of analyses that were not run. Each has one line, so that a diff shows which changed."""
    stored = read_reference() if PATH.exists() else {"versions": {}, "analyses": {}}
    versions = stored["versions"] | reference["versions"]
    known = stored["analyses"] | reference["analyses"]
    names = [analysis.name for analysis in ANALYSES if analysis.name in known]
    lines = [f"{json.dumps(name)}: {json.dumps(known[name])}" for name in names]
    analyses = ",\n".join(lines)
    PATH.write_text(f'{{"versions": {json.dumps(versions)},\n"analyses": {{\n{analyses}\n}}}}\n', "utf-8")
