import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
PRINTS = {
    "binary": "own position 6",
    "counts": "Poisson GLM",
    "harmonic": r"0\.60435 +0\.604.*\n.*0\.61667 +0\.61",
    "multinomial": "Independents are likeliest",
    "quickstart": "cv_loss",
    "regression": "OLS, in every year",
    "several_responses": "Republican +dole",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs(path, tmp_path, monkeypatch, capsys):
    image = tmp_path / "effects.png"
    monkeypatch.setattr(sys, "argv", [str(path), str(image)])
    plt.switch_backend("Agg")
    runpy.run_path(str(path), run_name="__main__")
    plt.close("all")
    output = capsys.readouterr().out
    assert re.search(PRINTS[path.stem], output)
    assert image.exists() == (path.stem == "quickstart")
