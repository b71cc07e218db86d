"""Progress bars."""

import sys
from typing import Any

_QUIET_SECONDS = 2


def progress_bar(disp: bool | None, **settings: Any) -> Any:
    """A tqdm bar. With `disp` None it appears after two seconds, and only in a terminal or a notebook."""
    from tqdm.auto import tqdm  # imported late, since it is slow to import

    if sys.stderr is None:  # as under pythonw
        disp = False
    timing = {"delay": _QUIET_SECONDS, "disable": None} if disp is None else {"disable": not disp}
    return tqdm(leave=False, **timing, **settings)
