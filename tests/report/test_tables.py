import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from statsmodels.iolib.summary import Summary
from wcwidth import wcswidth

from nnstat.report import markup
from nnstat.report.tables import summary_of

AWKWARD = [
    *"\\{}$&#%_^~<>|[]*\"'`,;=+-@ \t\n\r",
    "体重",
    "（kg）",
    "e\u0301",
    "a",
    "1",
    "<b>",
    "&amp;",
    r"\end{tabular}",
]
names = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=6).map("".join)


def summary_with(name):
    """The name as a label, a column, the title and a note."""
    frame = pd.DataFrame([[-1.5, 0.25], [1e-9, 0.0]], [name, "plain"], [name, "pvalue"])
    return summary_of(frame, name, [name])


def test_it_is_a_statsmodels_summary():
    summary = summary_with("x")
    assert isinstance(summary, Summary) and summary._repr_html_() == summary.as_html()
    assert summary.tables[0].data == [["", "x", "pvalue"], ["x", "-1.5000", "0.250"], ["plain", "1.000e-09", "<0.001"]]


@given(names.filter(lambda name: wcswidth(markup.one_line(name)) <= 30))  # a longer label takes a line of its own
def test_text_lines_up(name):
    lines = str(summary_with(name)).splitlines()
    rule = lines.index("-" * len(lines[0]))  # a blank title takes no line
    assert len({wcswidth(lines[rule + step]) for step in [-1, 1, 2]}) == 1
    assert lines[rule + 1].startswith(markup.one_line(name))


@given(names)
def test_html_holds_the_name_as_text(name):
    page = ElementTree.fromstring(f"<div>{summary_with(name).as_html()}</div>")
    assert {element.tag for element in page.iter()} == {"div", "table", "caption", "tr", "th", "td", "p"}
    assert "".join(page.itertext()).count(markup.one_line(name)) >= 4
    assert page.find("table/tr[2]/th").text == markup.one_line(name)


@given(names)
@example("=1+1")
@example("-1")
@example(" @x")
def test_csv_holds_no_formula_and_keeps_numbers(name):
    rows = list(csv.reader(io.StringIO(summary_with(name).as_csv()), quoting=csv.QUOTE_NONNUMERIC))
    assert rows[2][0] in (markup.one_line(name), "'" + markup.one_line(name))
    assert rows[2][1:] == [-1.5, 0.25] and rows[3] == ["plain", 1e-9, 0]
    texts = [cell for row in rows for cell in row if isinstance(cell, str)]
    assert not any(text.lstrip().startswith(tuple("=+-@")) for text in texts)


@given(names)
@example("[1]")
def test_latex_is_well_formed(name):
    source = summary_with(name).as_latex()
    commands = "begin end toprule midrule bottomrule textbf par nopagebreak smallskip noindent texttt char"
    commands += " small footnotesize setlength tabcolsep makebox linewidth raggedright"
    symbols = "backslash asciicircum asciitilde asciigrave less greater bar"
    bare = re.sub(r"\\\\|\\[&%$#_{}]|\$-\$", "", source)
    assert set(re.findall(r"\\([a-zA-Z]*)", bare)) <= {*commands.split(), *("text" + s for s in symbols.split())}
    assert not set(bare) & set('%$#_^~<>|"`') and "--" not in bare
    depths = np.cumsum([(character == "{") - (character == "}") for character in bare])
    assert depths.min() == depths[-1] == 0
    assert re.findall(r"\\(begin|end)\{(\w+)", bare) == [
        ("begin", "center"),
        ("begin", "tabular"),
        ("end", "tabular"),
        ("end", "center"),
    ]
    assert [line.count("&") for line in bare.splitlines() if "&" in line] == [2, 2, 2]
    assert not re.search(r"(\\\\|rule)\s*[\[*]", source)


@given(st.floats(-13, 13), st.sampled_from([-1, 1]))
def test_numbers_are_short_and_keep_three_digits(exponent, sign):
    value = sign * 10**exponent
    assert len(markup.number(value)) <= 11
    assert float(markup.number(value)) == pytest.approx(value, rel=0.005, abs=0)


def test_special_numbers():
    assert [markup.number(value) for value in [0.0, -0.0, np.nan, -np.inf]] == ["0", "0", "nan", "-inf"]
    assert [markup.count(value) for value in [3.0, 3.26, np.nan]] == ["3", "3.3", "nan"]


def test_an_index_of_several_levels():
    frame = pd.DataFrame({"effect": [1.0]}, pd.MultiIndex.from_tuples([("x", 40)], names=[None, "age"]))
    assert summary_of(frame, "Effects").tables[0].data == [["", "age", "effect"], ["x", "40", "1.0000"]]


def test_ratios_near_one_show_how_far_from_it_they_are():
    frame = pd.DataFrame({"ratio": [0.999946, 1.5], "ci_upper": [0.9999812, 1.0]})
    rows = summary_of(frame, "Ratios").tables[0].data[1:]
    assert rows == [["0", "0.999946", "0.999981"], ["1", "1.5000", "1.0000"]]
