"""One spelling for a term, whether patsy or R named it."""

import re

# In order: each pattern, and what takes its place.
_REWRITES = [
    (r"\s|np\.|`", ""),
    (r"\(Intercept\)", "Intercept"),
    (r"\*\*", "^"),
    (r"""Q\(["'](.*?)["']\)""", r"\1"),
    (r"\b(?:C|factor)\(([\w.]+)\)", r"\1"),
    (r"(?<=\))\[(\d+)\]", lambda basis: str(int(basis[1]) + 1)),  # R counts a spline's columns from 1
    (r"\[(?:T\.)?(.*?)(?:\.0)?\]", r"\1"),
    ("TRUE", "True"),
    (r"\|", "/"),  # between the grades of a threshold
]


def plain(label: str | tuple[str, ...]) -> str:
    text = ":".join(label) if isinstance(label, tuple) else label
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return ":".join(sorted(text.split(":")))
