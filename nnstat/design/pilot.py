"""A pilot of a Dask DataFrame: a fair sample of its rows with the witnesses of the rest, held at the driver."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat.arrays import Integers
from nnstat.design.columns import holds_numbers
from nnstat.design.design import Design
from nnstat.design.formula import Formula
from nnstat.design.inputs import MOST_DUMMIES
from nnstat.design.partitions import Partitions, RowFilter
from nnstat.design.sample import Sample
from nnstat.design.selection import check_missing, describe_dropped
from nnstat.design.tables import DataTable, unlabelled
from nnstat.design.witnesses import MANY_LEVELS, witnesses
from nnstat.passes import fold

MOST_ROWS = 250_000
_LEAST_ROWS, _MOST_CELLS = 20_000, 2**24  # a wide design gets fewer rows
_PLACE_BITS = 40  # a row's place is its partition, shifted by so many bits, and its position there


class _Survey(NamedTuple):
    n_rows: int
    n_chosen: int
    n_incomplete: int
    n_used: int
    gaps: Counter[str]
    witnesses: pd.DataFrame  # indexed by place


@dataclass(frozen=True, eq=False)
class Pilot:
    """The rows from which a design is learnt, in place of a Dask DataFrame.

    Attributes
    ----------
    rows
        The fair sample and the witnesses, indexed by their places.
    is_plain
        Which of them are not there just to show the levels of a long factor.
    """

    frame: Any
    filter: RowFilter
    survey: _Survey
    rows: pd.DataFrame
    is_plain: Any

    @classmethod
    def draw(
        cls, frame: Any, parsed: Formula, labels: Collection[str], chosen: RowFilter, missing: str, pools: bool
    ) -> "Pilot":
        """Make two passes: one to count the rows and find the witnesses, and one to sample."""
        parts = chosen.project(frame).to_delayed()
        find = partial(witnesses, parsed=parsed, labels=labels, long_factors=True)
        survey = fold(parts, partial(_survey, chosen, find), partial(_merged, find))
        if not survey.n_chosen:
            raise ValueError("subset chooses no rows." if survey.n_rows else "The data have no rows.")
        if survey.n_incomplete:
            check_missing(survey.gaps, survey.n_incomplete, survey.n_chosen, missing)
        if not survey.n_used:
            raise ValueError(f"Every row has zero weight in {' or '.join(chosen.weights) or 'its trials'}.")
        size = min(max(_MOST_CELLS // _width(survey.witnesses, parsed, labels, pools), _LEAST_ROWS), MOST_ROWS)
        fair = fold(parts, partial(_sampled, chosen, size / survey.n_used), _stacked)
        rows = _stacked([fair, survey.witnesses[~survey.witnesses.index.isin(fair.index)]]).sort_index()
        short = survey.witnesses.index[witnesses(survey.witnesses, parsed, labels, long_factors=False)]
        return cls(frame, chosen, survey, rows, rows.index.isin(fair.index) | rows.index.isin(short))

    @property
    def dropped(self) -> str:
        survey = self.survey
        return describe_dropped(survey.gaps, survey.n_incomplete, survey.n_chosen) if survey.n_incomplete else ""

    def table(self, fetched: dict[str, Any]) -> DataTable:
        """The pilot's rows. A column that they lack is read from the partitions on first use, and put in `fetched`."""
        frame, rows = self.frame, self.rows
        names = [str(label) for label in frame.columns]

        def fetch(position: int) -> Any:
            name = names[position]
            if name not in rows and name not in fetched:
                parts = frame[[frame.columns[position]]].to_delayed()
                fetched[name] = fold(parts, partial(_at_places, rows.index.to_numpy()), _stacked).iloc[:, 0]
            return rows[name] if name in rows else fetched[name]

        return DataTable(names, fetch, pd.RangeIndex(len(rows)), False)

    def completed(self, design: Design, sample: Sample) -> tuple[Design, Sample]:
        """A design and a sample that were made from the pilot, made to stand for all the rows."""
        survey, fetched = self.survey, dict[str, Any]()
        dummies = [len(factor.levels or ()) for factor in design.factors if factor.role != "groups"]
        is_plain = sample.rows.pick(self.is_plain)
        if not is_plain.all() and max(dummies, default=0) <= MANY_LEVELS:
            sample = sample.take(np.flatnonzero(is_plain))
        design = replace(design, row_counts=(survey.n_rows, survey.n_used))
        partitions = Partitions(self.frame, self.filter, design, fetched)
        counts: dict[str, Any] = {"n_dropped": survey.n_incomplete, "dropped": self.dropped}
        return design, replace(sample, table=self.table(fetched), partitions=partitions, **counts)


def _placed(partition: pd.DataFrame, position: int) -> pd.DataFrame:
    start = position << _PLACE_BITS
    return partition.set_axis(pd.RangeIndex(start, start + len(partition))).rename(columns=str)


def _survey(chosen: RowFilter, find: Any, partition: pd.DataFrame, position: int) -> _Survey:
    frame = _placed(partition, position)
    inside, gaps, complete, used = chosen.masks(frame)
    frame = frame if used.all() else frame[used]
    counts = len(partition), int(inside.sum()), int((inside & ~complete).sum()), len(frame)
    return _Survey(*counts, Counter(gaps), frame.iloc[find(frame)])


def _merged(find: Any, surveys: list[_Survey]) -> _Survey:
    *counts, gaps, frames = zip(*surveys)
    frame = _stacked(list(frames))
    n_rows, n_chosen, n_incomplete, n_used = map(sum, counts)
    return _Survey(n_rows, n_chosen, n_incomplete, n_used, sum(gaps, Counter()), frame.iloc[find(frame)])


def _sampled(chosen: RowFilter, rate: float, partition: pd.DataFrame, position: int) -> pd.DataFrame:
    frame = _placed(partition, position)
    frame = frame[np.random.default_rng(position).random(len(frame)) < rate]
    return frame[chosen.masks(frame)[-1]]


def _at_places(places: Integers, partition: pd.DataFrame, position: int) -> pd.DataFrame:
    return _placed(partition, position).loc[places[places >> _PLACE_BITS == position]]


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The frames end to end. Each partition of a Parquet file may have categories of its own."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    stacked = pd.concat(frames)
    for name in stacked:
        if isinstance(frames[0][name].dtype, pd.CategoricalDtype) and stacked[name].dtype != frames[0][name].dtype:
            columns = [frame[name].astype("category") for frame in frames]
            if columns[0].cat.ordered:
                raise ValueError(f"{name!r} is ordered, but its partitions have different categories: give it a dtype.")
            stacked[name] = pd.api.types.union_categoricals(columns)
    return stacked


def _width(frame: pd.DataFrame, parsed: Formula, labels: Collection[str], pools: bool) -> int:
    """Roughly, the number of columns that the design will have."""
    levels = {n: frame[n].nunique() if n in labels or not holds_numbers(unlabelled(frame[n])) else 1 for n in frame}
    widths = [math.prod(levels[name] for name in term.variables) for term in parsed.terms if not term.is_random]
    return 1 + sum(1 if pools and width > MOST_DUMMIES else width for width in widths)
