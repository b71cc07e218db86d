"""Run the folder as a command. A dependency installs a package named `tests`, so `-m tests.crossings` cannot work."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from crossings.command import main

    sys.exit(main())
