"""statsmodels' tables and summaries, drawn so that names stay text and wide characters line up."""

import csv
import html
import io
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, product, repeat
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd
from statsmodels.iolib import summary2
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from nnstat.report import markup

# Of a table as statsmodels draws it, and of the widest.
WIDTH = 78
PAGE_WIDTH = 80
TESTS = ["matters", "curved", "interacts"]  # p-values, left blank where the question does not arise
_GAP = 2
_LIMIT = re.compile(r"ci_lower|ci_upper|\[[\d.e-]+|[\d.]+\]")
_WIDEST_SPREAD = 14  # columns are spread to fill a table, but no further than the eye can follow a row
_LATEX_ROWS = 40  # a tabular cannot run over a page, so a longer table is set as several
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or a notebook typesets whatever lies between two dollar signs
_FORMATS: dict[str, Callable[[float], str]] = (
    dict.fromkeys(["pvalue", "p-value", "P>|t|", "P>|z|", "Pr(>|t|)", "Pr(>|z|)"], markup.pvalue)
    | dict.fromkeys(["t", "z", "F", "chi2", "statistic", "Log-Likelihood", "AIC", "BIC"], markup.statistic)
    | dict.fromkeys(["df", "edf", "df_constraint", "No. Observations", "Rows dropped"], markup.count)
    | dict.fromkeys(["Df Model", "Df Residuals", "Weights", "Clusters", "levels"], markup.count)
    | dict.fromkeys(["Strata", "Sampling units", "Imputations"], markup.count)
    | dict.fromkeys(TESTS, markup.pvalue)
    | {"ratio": markup.ratio}
)


class CellText(NamedTuple):
    """A cell: what is printed, and the number behind it if there is one. Labels are set flush left."""

    text: str
    value: float | None = None
    is_label: bool = False


def _label(text: object) -> CellText:
    return CellText(markup.one_line(text), is_label=True)


def _entry(value: Any, kind: object = None) -> CellText:
    if not isinstance(value, Real) or isinstance(value, bool):
        return CellText(markup.one_line(value))
    if kind in TESTS and math.isnan(value):
        return CellText("")
    return CellText(_FORMATS.get(str(kind), markup.number)(float(value)), float(value))


class Table(SimpleTable):
    """A `SimpleTable` with safe output. Make one with `of_frame` or `of_pairs`.

    Parameters
    ----------
    rows : list of list of CellText
    title : str
    has_header : bool
        Whether the first row names the columns.
    footer : str
        A sentence below the rows.

    Attributes
    ----------
    width, full_width : int
        Of its text, and of what that needs to keep every row on one line.
    """

    def __init__(self, rows: list[list[CellText]], title: str, has_header: bool, footer: str = "") -> None:
        super().__init__([[entry.text for entry in row] for row in rows], title=markup.one_line(title))
        self._rows = rows
        self._has_header = has_header
        self.footer = markup.one_line(footer)
        if has_header:
            self._widths = [max(_width(entry.text) for entry in column) for column in zip(*rows)]
        else:  # a name and its value share half of the line
            self._widths = [max(_width(row[k].text + row[k + 1].text) + _GAP for row in rows) for k in (0, 2)]
        self.full_width = _span(self._widths)
        self.width = min(max(WIDTH, self.full_width), PAGE_WIDTH)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, title: str = "", footer: str = "") -> "Table":
        """A frame, with a column of labels for each level of its index. Columns' names decide their formats."""
        levels = [name or "" for name in frame.index.names] if isinstance(frame.index, pd.MultiIndex) else [""]
        rows = [[*map(_label, levels), *(_entry(str(name)) for name in frame.columns)]]
        limits = [name for name in frame.columns if _LIMIT.fullmatch(str(name))] if "ratio" in frame else []
        kinds = ["ratio" if name in limits else name for name in frame.columns]
        for key, values in zip(frame.index, frame.to_numpy(dtype=object)):
            labels = key if isinstance(frame.index, pd.MultiIndex) else [key]
            labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
            rows.append([*map(_label, labels), *map(_entry, values, kinds)])
        return cls(rows, title, True, footer)

    @classmethod
    def of_pairs(cls, facts: dict[str, Any], title: str) -> "Table":
        """Named facts in two columns, as at the top of statsmodels' summaries."""
        pairs = [[_label(f"{name}:"), _entry(value, name)] for name, value in facts.items()]
        pairs += [[_label(""), _entry("")]] * (len(pairs) % 2)
        return cls([left + right for left, right in zip(pairs, pairs[len(pairs) // 2 :])], title, False)

    def as_text(self, **ignored: Any) -> str:
        """The table as plain text."""
        if self._has_header:
            title = textwrap.wrap(self.title, self.width)
            header, *rows = self._row_lines()
            lines = ["=" * self.width, *title, *header, "-" * self.width, *chain(*rows)]
        else:
            lines = [" " * ((self.width - _width(self.title)) // 2) + self.title, "=" * self.width, *self._pair_lines()]
        return "\n".join([*lines, *textwrap.wrap(self.footer, WIDTH), "=" * self.width])

    def _row_lines(self) -> Iterator[list[str]]:
        """The text of each row. Labels that leave its numbers no room take a line of their own."""
        count = sum(entry.is_label for entry in self._rows[0])
        labels = self._widths[:count]
        values = self._widths[count:]
        for _ in range(self.width - self.full_width):
            narrowest = values.index(min(values))
            values[narrowest] += values[narrowest] < _WIDEST_SPREAD
        width = min(self.width, _span(labels + values))
        for row in self._rows:
            numbers = _line(row[count:], values)
            yield _filled(_line(row[:count], labels), numbers, width - _span(values) + _width(numbers))

    def _pair_lines(self) -> Iterator[str]:
        """Two facts a line, or one if they are too long for that."""
        second = min(max(self._widths[1], (self.width - _GAP) // 2), self.width - _GAP - self._widths[0])
        if second < self._widths[1]:
            for k, row in product((0, 2), self._rows):
                yield from filter(None, _filled(row[k].text, row[k + 1].text, self.width))
            return
        widths = self.width - _GAP - second, second
        for row in self._rows:
            halves = (_filled(row[k].text, row[k + 1].text, width)[0] for k, width in zip((0, 2), widths))
            yield (" " * _GAP).join(halves).rstrip()

    def as_html(self, **ignored: Any) -> str:
        """The table as HTML."""

        def cell(entry: CellText, is_header: bool) -> str:
            tag = "th" if is_header or entry.is_label else "td"
            side = "left" if entry.is_label else "right"
            return f'<{tag} style="text-align: {side}">{html.escape(entry.text)}</{tag}>'

        lines = [f'<table class="simpletable {_NO_MATH}">']
        if self.title:
            lines.append(f"<caption>{html.escape(self.title)}</caption>")
        for place, row in enumerate(self._rows):
            lines.append("<tr>" + "".join(cell(entry, self._has_header and not place) for entry in row) + "</tr>")
        return "\n".join([*lines, "</table>", *_html_paragraphs([self.footer])])

    def as_latex_tabular(self, center: bool = True, **ignored: Any) -> str:
        """The table as LaTeX, for the booktabs package."""

        def cell(entry: CellText) -> str:
            source = markup.latex(entry.text)
            return source if entry.value is None else source.replace("-", "$-$")

        rows = [" & ".join(map(cell, row)) + r" \\" for row in self._rows]
        header = [rows.pop(0), r"\midrule"] if self._has_header else []
        columns = "".join("l" if entry.is_label else "r" for entry in self._rows[0])

        def tabular(part: list[str]) -> list[str]:
            return [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *header, *part, r"\bottomrule", r"\end{tabular}"]

        if not center:  # for the caller's own table environment, which gives the caption
            return "\n".join(tabular(rows))
        lines = [r"\begin{center}\small"]
        if self.title:
            lines.append(rf"\textbf{{{markup.latex(self.title)}}}\par\nopagebreak\smallskip")
        if self.full_width > WIDTH - 10:
            lines.append(r"\footnotesize\setlength{\tabcolsep}{3.5pt}")
        for start in range(0, max(len(rows), 1), _LATEX_ROWS):  # a box lets a wide table reach into both margins
            first, *rest, last = tabular(rows[start : start + _LATEX_ROWS])
            lines += [r"\makebox[\linewidth]{" + first, *rest, last + r"}\par\nopagebreak[1]\smallskip"]
        return "\n".join(filter(None, [*lines, markup.latex(self.footer), r"\end{center}"]))

    def as_csv(self, **ignored: Any) -> str:
        """The table as CSV, with numbers in full."""
        rows = [[entry.text if entry.value is None else entry.value for entry in row] for row in self._rows]
        return _csv(row for row in ([self.title], *rows, [self.footer]) if row != [""])


def _width(text: str) -> int:
    from wcwidth import wcswidth  # slow to import

    return wcswidth(text)


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _line(entries: Sequence[CellText], widths: Sequence[int]) -> str:
    return (" " * _GAP).join(map(_pad, entries, widths)).rstrip()


def _pad(entry: CellText, width: int) -> str:
    space = " " * (width - _width(entry.text))
    return entry.text + space if entry.is_label else space + entry.text


def _filled(left: str, right: str, width: int) -> list[str]:
    """A line with text at each end, or two lines if they would meet."""
    space = width - _width(left + right)
    if space >= _GAP or not left or not right:
        return [(left + " " * space + right).rstrip()]
    return [left, *_filled("", right, width)]


def _html_paragraphs(texts: Iterable[str]) -> list[str]:
    return [f'<p class="{_NO_MATH}">{html.escape(text)}</p>' for text in texts if text]


def _csv(rows: Iterable[Sequence[str | float]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([markup.spreadsheet(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return buffer.getvalue().removesuffix("\n")


class NeuralNetSummary(Summary):
    """Tables and notes that print as text, show as HTML in a notebook, and convert to LaTeX and CSV.

    Attributes
    ----------
    tables : list of SimpleTable
    extra_txt : str or None
        The notes, one a line.
    """

    def __init__(self, tables: Sequence[Table], notes: Sequence[str] = ()) -> None:
        super().__init__()
        self.tables = list(tables)
        width = max(table.width for table in tables)
        for table in tables:
            table.width = width
        if notes:
            self.add_extra_txt(["Notes:", *(f"[{k}] {markup.one_line(note)}" for k, note in enumerate(notes, 1))])

    @property
    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def __repr__(self) -> str:
        return self.as_text()

    def as_text(self) -> str:
        """The summary as plain text."""
        lines: list[str] = []
        for table in self.tables:
            first, *rest = table.as_text().split("\n")
            lines += rest if lines[-1:] == [first] else [first, *rest]  # neighbours share a rule
        notes = [textwrap.fill(note, WIDTH, subsequent_indent="    ", break_on_hyphens=False) for note in self._notes]
        return "\n".join([*lines, "", *notes] if notes else lines)

    def as_html(self) -> str:
        """The summary as HTML."""
        return "\n".join([table.as_html() for table in self.tables] + _html_paragraphs(self._notes))

    def as_latex(self) -> str:
        """The summary as LaTeX, for the booktabs package."""
        notes = [rf"\noindent{{\footnotesize\raggedright {markup.latex(note)}\par}}" for note in self._notes]
        return "\n\n".join([table.as_latex_tabular() for table in self.tables] + notes)

    def as_csv(self) -> str:
        """The summary as CSV, with numbers in full and an empty line between tables."""
        notes = [_csv([note] for note in self._notes)] if self._notes else []
        return "\n\n".join([table.as_csv() for table in self.tables] + notes)


class FrameSummary(summary2.Summary):
    """statsmodels' second kind of summary, whose `tables` are frames, drawn as `NeuralNetSummary` draws its own."""

    def __init__(self, frames: Sequence[pd.DataFrame], titles: Sequence[str], notes: Sequence[str]) -> None:
        super().__init__()
        self.tables = list(frames)
        self.extra_txt = list(notes)
        self.title = titles[0]
        self._titles = titles[1:]

    def _drawn(self) -> NeuralNetSummary:
        facts, *frames = self.tables
        tables = [Table.of_frame(frame, title) for frame, title in zip(frames, chain(self._titles, repeat("")))]
        return NeuralNetSummary([Table.of_pairs(facts.iloc[:, 0].to_dict(), self.title), *tables], self.extra_txt)

    def __repr__(self) -> str:
        return self.as_text()

    def as_text(self) -> str:
        """The summary as plain text."""
        return self._drawn().as_text()

    def as_html(self) -> str:
        """The summary as HTML."""
        return self._drawn().as_html()

    def as_latex(self) -> str:
        """The summary as LaTeX, for the booktabs package."""
        return self._drawn().as_latex()


def estimate_headings(alpha: float, df: float) -> list[str]:
    """statsmodels' names for the columns after an estimate: its error, statistic, p-value and limits."""
    letter = "t" if math.isfinite(df) else "z"
    return ["std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def estimates_summary(
    frame: pd.DataFrame, title: str, alpha: float, df: float, notes: Sequence[str] = ()
) -> NeuralNetSummary:
    """A summary of a frame of estimates, se, statistic, pvalue, ci_lower and ci_upper, under the usual headings."""
    headings = dict(zip(["se", "statistic", "pvalue", "ci_lower", "ci_upper"], estimate_headings(alpha, df)))
    return summary_of(frame.rename(columns=headings), title, notes)


def summary_of(frame: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> NeuralNetSummary:
    """A summary of one frame, whose index may have several levels.

    Columns named ``pvalue``, ``P>|t|`` or ``P>|z|`` print as p-values, and ``t``, ``z`` or ``statistic`` as statistics.
    """
    return NeuralNetSummary([Table.of_frame(frame, title)], notes)
