"""Numbers that stay legible, and names that stay text in every format."""

import math
import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a line break, LaTeX would read a bare [ or * as an argument.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)


def number(value: float) -> str:
    """Four decimals where they suit the value, and at least three significant digits whatever its size."""
    size = abs(value)
    if size == 0 or not math.isfinite(size):
        return f"{value + 0.0:g}"
    if not 1e-4 <= size < 1e7:
        return f"{value:.3e}"
    decimals = 1 if size >= 1e4 else max(4, 2 - math.floor(math.log10(size)))
    return f"{value:.{decimals}f}"


def ratio(value: float) -> str:
    """An odds or rate ratio, with enough decimals to show two digits of its distance from 1."""
    distance = abs(value - 1)
    return f"{value:.{1 - math.floor(math.log10(distance))}f}" if 1e-9 < distance < 1e-3 else number(value)


def statistic(value: float) -> str:
    """Two decimals, for figures without units, such as test statistics and likelihoods."""
    return f"{value:z.2f}" if abs(value) < 1e9 else number(value)


def count(value: float) -> str:
    """A count or degrees of freedom, with a decimal only if it has one."""
    return f"{value:z.0f}" if not math.isfinite(value) or abs(value - round(value)) < 1e-6 else f"{value:z.1f}"


def pvalue(value: float) -> str:
    """A p-value."""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def one_line(text: object) -> str:
    """The text with line breaks and other control characters spelt out."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(text))


def latex(text: str) -> str:
    """The text as LaTeX source."""
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def spreadsheet(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA_START.match(text) else text
