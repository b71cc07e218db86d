"""An order of the rows that depends on their contents alone, and of which every prefix is a fair sample.

The search reads prefixes of it. Equal rows are merged first, so repeating a row is the same as counting it twice.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import ROUNDING, Floats, Integers, cumulative_count, standard_score
from nnstat._util.blocks import row_blocks
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.observations import Observations
from nnstat.design.frames.columns import Coded
from nnstat.predictor.scaling import Scaling

_LEAD_MEMBERS = 8


class Distinct(NamedTuple):
    """Rows in which one of each set of equal rows has the weight of them all, and the order of those that have any."""

    rows: Observations
    order: Integers

    def head(self, size: int) -> Observations:
        """A fair sample."""
        return self.rows[self.order[:size]]


@dataclass(frozen=True, eq=False)
class RowOrder:
    """The rows that carry weight, ranked by a random projection of their contents.

    Attributes
    ----------
    used
        Where those rows are among all. The other attributes count among these alone.
    ranked
    is_tied : (rows - 1,)
        Whether each ranked row has the position of the next.
    strata
        Codes of the kinds of row that every prefix must hold.
    coded
        The design columns that hold the codes of random terms.
    generator
        For the shuffle. It is copied before each use.
    """

    used: Integers
    ranked: Integers
    is_tied: Floats
    strata: list[Integers]
    coded: list[int]
    generator: np.random.Generator

    @classmethod
    def of(
        cls,
        data: Observations,
        used: Integers,
        scaling: Scaling,
        summary: Floats,
        strata: list[Integers],
        coded: list[int],
    ) -> "RowOrder":
        """Rank the rows that carry weight, given a `summary` of each one's response."""
        generator = np.random.default_rng(0)
        direction = scaling.matrix.T @ generator.normal(size=len(scaling.groups))
        direction[coded] = 0  # the codes of levels depend on their labels
        position = summary + np.log(data.unit_weights)
        if data.offset is not None:
            position += generator.normal() * np.abs(standard_score(data.offset, data.weights / data.weights.sum()))
        for cut in row_blocks(len(data)):
            for column, centre, weight in zip(data.exog[cut].T, scaling.centre, direction):
                position[cut] += (column - centre) * weight
        ranked = np.argsort(position)
        return cls(used, ranked, np.diff(position[ranked]) <= ROUNDING, strata, coded, generator)

    @cached_property
    def rows(self) -> Integers:
        """Every row that carries weight, in order."""
        return self._shuffled(self.ranked)

    def distinct(self, data: Observations) -> Distinct:
        """Merge the rows that agree in everything, their clusters and any further columns included."""
        if not self.is_tied.any():
            return Distinct(data, self.rows)
        runs = np.append(0, np.cumsum(~self.is_tied))
        places = np.flatnonzero(np.append(self.is_tied, False) | np.append(False, self.is_tied))
        tied = self.used[self.ranked[places]]
        codes = pd.factorize(_fingerprints(data[tied]))[0]
        firsts = np.unique(codes, return_index=True)[1]

        weights = data.weights.copy()
        counts = data.counts.copy()
        for values in weights, counts:
            totals = np.bincount(codes, values[tied])
            values[tied] = 0
            values[tied[firsts]] = totals

        kept = places[firsts]
        ranked = self.ranked.copy()
        ranked[kept] = ranked[kept[np.lexsort([*self._group_keys(data, runs)[:, kept], runs[kept]])]]
        ranked = np.delete(ranked, np.delete(places, firsts))
        return Distinct(replace(data, weights=weights, counts=counts), self._shuffled(ranked))

    def _group_keys(self, data: Observations, runs: Integers) -> Floats:
        """For each way of grouping, a number (ways, ranked rows) that tells a row's group by what the group holds."""
        rows = self.used[self.ranked]
        marks = np.random.default_rng(0).integers(2**24, size=runs[-1] + 1)[runs] * data.counts[rows]
        ways = [data.exog[rows, column].astype(np.intp) + 1 for column in self.coded]
        ways += [] if data.clusters is None else [data.clusters[rows]]
        return np.reshape([np.bincount(codes, marks)[codes] for codes in ways], (len(ways), len(rows)))

    def _shuffled(self, ranked: Integers) -> Integers:
        """Ranked rows at random, with the rare classes and levels early, so that the smallest subsample holds them."""
        order = ranked.copy()
        copy.deepcopy(self.generator).shuffle(order)
        early = np.zeros(len(order), bool)
        for codes in self.strata if len(order) > SMALL_SAMPLE else ():
            seen = np.bincount(codes[order[: SMALL_SAMPLE // 2]], minlength=int(codes.max()) + 1)
            members = int(np.clip(SMALL_SAMPLE // (2 * len(seen)), 1, _LEAD_MEMBERS))
            if (is_rare := seen < members).any():
                places = np.flatnonzero(is_rare[codes[order]])
                early[places[cumulative_count(codes[order[places]]) < members]] = True
        if early.any():
            order = np.concatenate([order[early], order[~early]])
        return order if len(self.used) == self.used[-1] + 1 else self.used[order]


def _fingerprints(rows: Observations) -> Integers:
    """A hash of each row, which is the same for the rows that differ in nothing but their counts."""
    carried = [column.codes if isinstance(column, Coded) else column for column in rows.columns.values()]
    parts = [rows.exog, rows.endog.T, rows.unit_weights.astype("float32"), rows.offset, rows.trials, rows.clusters]
    table = np.column_stack([part for part in (*parts, rows.dispersion_exog, *carried) if part is not None])
    return pd.util.hash_pandas_object(pd.DataFrame(table + 0.0), index=False).to_numpy()  # -0.0 becomes 0.0
