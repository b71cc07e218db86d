"""The groups of rows that `by` names."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat.data.observations import Observations
from nnstat.data.order import RowOrder
from nnstat.design import Design, Sample
from nnstat.design.frames.columns import factorise, recode
from nnstat.design.frames.containers import unlabelled
from nnstat.design.frames.contents import stacked_column

FEW_VALUES = 10  # a number with no more is read value by value


class Subgroups(NamedTuple):
    """The groups into which one column, Series or array divides the rows. It holds no rows, unless `by` does.

    Attributes
    ----------
    by
    groups, labels
        As the sample holds them, and as users see them.
    edges
        The extremes and quartiles of a continuous number.
    """

    by: Any
    groups: pd.Index
    labels: Any
    edges: Floats | None

    @classmethod
    def of(cls, by: Any, design: Design, sample: Sample, known: Observations, order: RowOrder) -> "Subgroups":
        """A date, or a number that is not whole, is cut at its quartiles if it has more than a few values."""
        values = group_values(by, sample).iloc[order.rows]
        edges = None
        is_time = isinstance(by, str) and by in design.times
        if values.dtype.kind == "f" and (is_time or (values % 1).any()) and values.nunique() > FEW_VALUES:
            edges = _quartiles(values.to_numpy(), known.counts[order.rows])
            values = pd.cut(values, edges, include_lowest=True)
        elif sample.partitions is not None:  # the pilot may lack a small group
            values = sample.partitions.fold(partial(_distinct, by), _united, None)
        groups = labels = pd.factorize(values, sort=True)[1]
        if is_time:
            shown = design.variables[by].shown
            labels = shown(groups) if edges is None else pd.IntervalIndex.from_breaks(shown(edges))[groups.codes]
        return cls(by, groups, labels, edges)

    def codes(self, sample: Sample) -> Integers:
        """Each row's place among the groups; negative if it has none."""
        values = group_values(self.by, sample)
        if self.edges is None:
            return recode(factorise(unlabelled(values), "by"), tuple(self.groups)).astype(np.intp)
        quarters = np.where(values.isna(), -1, np.searchsorted(self.edges[1:-1], values))
        return pd.Index(self.groups.codes).get_indexer(quarters)


def cell_codes(groupings: Sequence[Subgroups], sample: Sample) -> Integers:
    """Each row's place in the product of the groupings, of which the last varies fastest; -1 if it lacks any."""
    codes = np.array([grouping.codes(sample) for grouping in groupings])
    shape = [max(len(grouping.groups), 1) for grouping in groupings]
    return np.where((codes < 0).any(axis=0), -1, np.ravel_multi_index(tuple(codes), shape, mode="clip"))


def group_name(by: Any) -> Any:
    """What the groups of one column, Series or array are called."""
    return by if isinstance(by, str) else getattr(by, "name", None) or "group"


def group_values(by: Any, sample: Sample) -> pd.Series:
    """Each row's value of one column, Series or array."""
    return sample.variables[by] if isinstance(by, str) and by in sample.variables else pd.Series(sample.align(by, "by"))


def _quartiles(values: Floats, counts: Floats) -> Floats:
    """The extremes and quartiles, interpolated as numpy would among rows that were repeated so many times."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ends = np.cumsum(counts[order] / min(counts.min(), 1))
    places = np.column_stack([np.append(0, ends[:-1]), ends - 1]).ravel()
    return np.unique(np.interp(np.linspace(0, places[-1], 5), places, values[order].repeat(2)))


def _distinct(by: Any, sample: Sample) -> pd.Series:
    return group_values(by, sample).drop_duplicates()


def _united(parts: list[pd.Series]) -> pd.Series:
    return stacked_column(parts).drop_duplicates()
