"""Write the quickstart's output into README.md, and its plot to docs/quickstart.png.

Usage: python docs/refresh_readme.py
"""

import re
import subprocess
import sys
from pathlib import Path

root = Path(__file__).resolve().parents[1]
command = [sys.executable, str(root / "examples/quickstart.py"), str(root / "docs/quickstart.png")]
output = subprocess.check_output(command, text=True)

readme = root / "README.md"
before, after = re.split(r"(?<=```text\n).*?(?=```)", readme.read_text("utf-8"), flags=re.DOTALL)
readme.write_text(before + output + after, "utf-8")
