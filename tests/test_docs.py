import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import nnstat

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))


def python_blocks(page):
    """The page's code, each block padded so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    found = re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.mark.filterwarnings("error::statsmodels.tools.sm_exceptions.ModelWarning")
@pytest.mark.parametrize("page", [page for page in [README, *PAGES] if python_blocks(page)], ids=lambda page: page.stem)
def test_the_code_runs_without_a_warning_from_a_model(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    names = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page, "exec"), names)
    plt.close("all")


def test_the_manual_builds_without_warnings_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "--keep-going", "-q", ROOT / "docs", tmp_path]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    documented = set(re.findall(r'id="nnstat\.([\w.]+)"', (tmp_path / "api.html").read_text("utf-8")))
    assert documented >= {*nnstat.__all__, "NeuralNetResults.params", "NeuralNetRegression.jacobian"}


def test_the_readme_links_to_every_page_and_to_no_missing_file():
    linked = {ROOT / target for target in re.findall(r"\]\((?!https?:)([^)#]+)", README.read_text("utf-8"))}
    assert [path for path in linked if not path.exists()] == []
    assert [page.name for page in PAGES if page not in linked] == ["index.md"]
