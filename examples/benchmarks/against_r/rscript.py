"""Hand the analyses and their frames to Rscript, and read its figures back."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .declaration import Analysis
from .figures import predicted_rows

HERE = Path(__file__).parent


def run_in_r(analyses: Sequence[Analysis]) -> dict[str, Any]:
    """R's "versions", and under "analyses" each one's figures for its "book" model and any "wider" one."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        requests = [request(analysis, folder / f"{place}.csv") for place, analysis in enumerate(analyses)]
        (folder / "requests.json").write_text(json.dumps(requests), "utf-8")
        subprocess.run(["Rscript", "run.R", folder / "requests.json", folder / "figures.json"], cwd=HERE, check=True)
        return json.loads((folder / "figures.json").read_text("utf-8"))


def request(analysis: Analysis, path: Path) -> dict[str, Any]:
    frame = analysis.frame()
    departure = analysis.departure
    frame.to_csv(path, index=False)
    # R sorts text by the locale, so it is told each factor's levels.
    factors = [column for column in frame if not pd.api.types.is_numeric_dtype(frame[column])]
    return {
        "name": analysis.name,
        "path": str(path),
        "levels": {column: list(pd.Categorical(frame[column]).categories) for column in factors},
        "fit": analysis.r,
        "conventions": dict(analysis.conventions),
        "wider": departure and {"fit": departure.r, "conventions": {"by_steps": "TRUE", **departure.conventions}},
        "rows": [row + 1 for row in predicted_rows(frame)],
    }
