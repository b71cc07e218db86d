"""A table of the summary before it is drawn, and how a long one is made to fit a page."""

from typing import Any, NamedTuple

import pandas as pd

from nnstat.report.tables import Table

MOST_ROWS = 60
_PAGE_ROWS = 20  # a longer table has its long factors folded
_SHORT_FACTOR = 5  # rows, which are never folded


class Section(NamedTuple):
    """A table before it is drawn. `source` is where to find it whole, and `owners` the factor behind each row."""

    title: str
    frame: pd.DataFrame
    source: str = ""
    owners: Any = None


def page_sized(section: Section) -> Table:
    """The table with its long factors folded if it would fill a page, and cut if it still would."""
    frame = section.frame
    footers = []
    may_fold = section.owners is not None and len(frame) > _PAGE_ROWS
    if may_fold and (folded := _folded(frame, section.owners)) is not None:
        frame = folded
        footers.append("Long factors take one row: summary(fold=False) lists their levels.")
    if (more := len(frame) - MOST_ROWS) > 0:
        footers.insert(0, f"... and {more:,} more rows: see {section.source}, or summary(fold=False).")
    return Table.of_frame(frame.iloc[:MOST_ROWS], section.title, " ".join(footers))


def _folded(frame: pd.DataFrame, owners: pd.Series) -> pd.DataFrame | None:
    """One row, with no numbers, for each owner of many rows. `owners` holds the label that the row would have."""
    outputs = len(frame.index.unique("output")) if "output" in frame.index.names else 1
    is_long = (owners.map(owners.value_counts()) > _SHORT_FACTOR * outputs).to_numpy()
    if not is_long.any():
        return None
    blanks = ("",) * (frame.index.nlevels - 1)
    frame = frame.astype(object)
    frame.loc[is_long] = ""
    labels = [
        ((owner, *blanks) if blanks else owner) if folds else label
        for label, owner, folds in zip(frame.index, owners, is_long)
    ]
    frame.index = pd.MultiIndex.from_tuples(labels, names=frame.index.names) if blanks else pd.Index(labels)
    return frame[~(is_long & owners.duplicated().to_numpy())]
