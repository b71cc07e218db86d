"""A pilot of a Dask DataFrame: a fair sample of its rows and a few that cover the rest, held at the driver.

Rows are known by their contents. Another pass may bring them in another order, or in other partitions.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import Flags, cumulative_count
from nnstat._util.effort import LARGE_SAMPLE, MEDIUM_SAMPLE
from nnstat._util.passes import fold
from nnstat.design.design import Design
from nnstat.design.distributed.coverage import MANY_LEVELS, covering_rows
from nnstat.design.distributed.partitions import CHANGED, Partitions, RowFilter, Signature
from nnstat.design.formulas.parser import Formula
from nnstat.design.frames.columns import holds_numbers
from nnstat.design.frames.containers import DataTable, unlabelled
from nnstat.design.frames.contents import Hashes, row_hashes, row_keys, stacked, uniforms
from nnstat.design.frames.sample import Sample
from nnstat.design.frames.selection import check_missing, describe_dropped
from nnstat.design.frames.times import find_origin
from nnstat.design.right_side import MOST_DUMMIES

MOST_ROWS = LARGE_SAMPLE
_MOST_CELLS = 2**24  # so that a wide design gets fewer rows
_SKETCH_ROWS = 4096  # whose hashes show how often rows repeat
_MOST_REPEATS = 0.01  # the proportion of repeated rows up to which they may be sampled all or none


class _Census(NamedTuple):
    """What a pass over every row finds: its counts, the gaps by column, and the rows that cover every level."""

    n_rows: int
    n_chosen: int
    n_incomplete: int
    n_used: int
    gaps: Counter[str]
    covering: pd.DataFrame
    least_hashes: Hashes

    @property
    def has_repeats(self) -> bool:
        return bool(np.mean(cumulative_count(self.least_hashes) > 0) > _MOST_REPEATS)


@dataclass(frozen=True, eq=False)
class Pilot:
    """The rows from which a design is learnt, in place of a Dask DataFrame.

    Attributes
    ----------
    rows
        The fair sample, and then the covering rows that it lacks.
    is_plain
        Which of them are not there just to show the levels of a long factor.
    """

    frame: Any
    filter: RowFilter
    census: _Census
    rows: pd.DataFrame
    is_plain: Flags

    @classmethod
    def draw(
        cls, frame: Any, parsed: Formula, labels: Collection[str], chosen: RowFilter, missing: str, pools: bool
    ) -> "Pilot":
        """Make two passes: one to count the rows and find the covering ones, and one to sample."""
        parts = chosen.project(frame).to_delayed()
        find = partial(covering_rows, parsed=parsed, labels=labels, long_factors=True)
        census = fold(parts, partial(_census, chosen, find), partial(_merged, chosen, find))
        if not census.n_chosen:
            raise ValueError("subset chooses no rows." if census.n_rows else "The data have no rows.")
        if census.n_incomplete:
            check_missing(census.gaps, census.n_incomplete, census.n_chosen, missing)
        if not census.n_used:
            raise ValueError(f"Every row has zero weight in {' or '.join(chosen.weights) or 'its trials'}.")
        size = min(max(_MOST_CELLS // _width(census.covering, parsed, labels, pools), MEDIUM_SAMPLE), MOST_ROWS)
        fair = fold(parts, partial(_sampled, chosen, size / census.n_used, census.has_repeats), stacked)
        shown = census.covering
        is_short = np.isin(np.arange(len(shown)), covering_rows(shown, parsed, labels, long_factors=False))
        is_new = ~np.isin(row_keys(row_hashes(shown, chosen.columns)), row_keys(row_hashes(fair, chosen.columns)))
        is_plain = np.concatenate([np.ones(len(fair), bool), is_short[is_new]])
        return cls(frame, chosen, census, stacked([fair, shown[is_new]]), is_plain)

    @property
    def dropped(self) -> str:
        census = self.census
        return describe_dropped(census.gaps, census.n_incomplete, census.n_chosen) if census.n_incomplete else ""

    def table(self, fetched: dict[str, Any]) -> DataTable:
        """The pilot's rows. A column that they lack is read from the partitions on first use, and put in `fetched`."""
        rows = self.rows
        names = [str(label) for label in self.frame.columns]

        def fetch(position: int) -> Any:
            name = names[position]
            if name not in rows and name not in fetched:
                fetched[name] = self._fetch(name, fetched)
            return rows[name] if name in rows else fetched[name]

        return DataTable(names, fetch, pd.RangeIndex(len(rows)), False)

    def _fetch(self, name: str, fetched: dict[str, Any]) -> pd.Series:
        """Another column, from rows that hold all that the pilot's do. Where more rows do, those are a fair choice."""
        known = [*self.filter.columns, *fetched]
        hashes = row_hashes(self.rows.assign(**fetched), known)
        wanted = pd.Series(hashes).value_counts()
        parts = self.filter.project(self.frame, [*fetched, name]).to_delayed()
        found = fold(parts, partial(_matches, known, name, wanted), partial(_merged_matches, wanted))
        if len(found) < len(hashes):
            raise ValueError(CHANGED)
        # Equal rows take the values in an order that is random, and that the partitions have no part in.
        found = found.iloc[np.argsort(row_keys(row_hashes(found, ["hash", "value"])))]
        places = pd.Index(row_keys(found["hash"].to_numpy())).get_indexer(row_keys(hashes))
        return found["value"].iloc[places].reset_index(drop=True)

    def completed(self, design: Design, sample: Sample) -> tuple[Design, Sample]:
        """A design and a sample that were made from the pilot, made to stand for all the rows."""
        census = self.census
        fetched = dict[str, Any]()
        dummies = [len(factor.levels or ()) for factor in design.factors if factor.role != "groups"]
        is_plain = sample.rows.pick(self.is_plain)
        if not is_plain.all() and max(dummies, default=0) <= MANY_LEVELS:
            sample = sample.take(np.flatnonzero(is_plain))
        design = replace(design, row_counts=(census.n_rows, census.n_used))
        partitions = Partitions(self.frame, self.filter, design, fetched, Signature.like(sample))
        counts: dict[str, Any] = {"n_dropped": census.n_incomplete, "dropped": self.dropped}
        return design, replace(sample, table=self.table(fetched), partitions=partitions, **counts)


def _census(chosen: RowFilter, find: Any, partition: pd.DataFrame, position: int) -> _Census:
    frame = partition.rename(columns=str)
    inside, gaps, complete, used = chosen.masks(frame)
    frame = frame if used.all() else frame[used]
    counts = len(partition), int(inside.sum()), int((inside & ~complete).sum()), len(frame)
    hashes = row_hashes(frame, chosen.columns)
    return _Census(*counts, Counter(gaps), _covering(find, frame, hashes), _least(hashes))


def _merged(chosen: RowFilter, find: Any, censuses: list[_Census]) -> _Census:
    *counts, gaps, frames, least = zip(*censuses)
    frame = stacked(frames)
    n_rows, n_chosen, n_incomplete, n_used = map(sum, counts)
    shown = _covering(find, frame, row_hashes(frame, chosen.columns))
    return _Census(n_rows, n_chosen, n_incomplete, n_used, sum(gaps, Counter()), shown, _least(np.concatenate(least)))


def _covering(find: Any, frame: pd.DataFrame, hashes: Hashes) -> pd.DataFrame:
    """In the order of the keys, so that the contents decide which rows are chosen."""
    frame = frame.reset_index(drop=True).iloc[np.argsort(row_keys(hashes))]
    return frame.iloc[find(frame)]


def _least(hashes: Hashes) -> Hashes:
    return np.sort(hashes)[:_SKETCH_ROWS].copy()


def _sampled(chosen: RowFilter, rate: float, has_repeats: bool, partition: pd.DataFrame, position: int) -> pd.DataFrame:
    """A row's contents decide whether it is taken, except that equal rows must be drawn one by one."""
    frame = partition.rename(columns=str)
    used = chosen.masks(frame)[-1]
    frame = frame if used.all() else frame[used]
    hashes = row_hashes(frame, chosen.columns)
    is_repeated = has_repeats | pd.Index(hashes).duplicated(keep=False)
    keys = pd.util.hash_array(hashes)
    keys[is_repeated] = row_keys(hashes[is_repeated], position)
    return frame[uniforms(keys) < rate].reset_index(drop=True)


def _matches(known: list[str], name: str, wanted: pd.Series, partition: pd.DataFrame, position: int) -> pd.DataFrame:
    """A column's values in rows whose hashes are wanted, each with a random key."""
    frame = partition.rename(columns=str)
    found = pd.DataFrame({"hash": row_hashes(frame, known), "value": unlabelled(frame[name])})
    found = found[found["hash"].isin(wanted.index)]
    return _merged_matches(wanted, [found.assign(key=row_keys(row_hashes(found, ["hash", "value"]), position))])


def _merged_matches(wanted: pd.Series, matches: list[pd.DataFrame]) -> pd.DataFrame:
    """Of each hash, as many as are wanted: those with the least keys."""
    found = stacked(matches).sort_values("key")
    hashes = found["hash"].to_numpy()
    return found[cumulative_count(hashes) < wanted.reindex(hashes).to_numpy()]


def _width(frame: pd.DataFrame, parsed: Formula, labels: Collection[str], pools: bool) -> int:
    """Roughly, the number of columns that the design will have."""
    columns = {name: unlabelled(frame[name]) for name in frame}
    numbers = {name for name, values in columns.items() if holds_numbers(values) or find_origin(values) is not None}
    levels = {name: 1 if name in numbers and name not in labels else frame[name].nunique() for name in frame}
    widths = [math.prod(levels[name] for name in term.variables) for term in parsed.terms if not term.kind.groups_rows]
    return 1 + sum(1 if pools and width > MOST_DUMMIES else width for width in widths)
