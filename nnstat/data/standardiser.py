"""From data in its own units to a standardised problem whose rows and columns come in a canonical order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat.arrays import Floats, Integers, standard_score
from nnstat.blocks import map_blocks, row_blocks
from nnstat.data.observations import Observations
from nnstat.data.rows import Rows
from nnstat.data.scaling import Scaling, TermColumns, learn_scaling
from nnstat.families import Family

PILOT_ROWS = 2000  # the smallest subsample, which must hold every class and level
_LEAD_MEMBERS = 8


@dataclass(frozen=True, eq=False)
class Standardiser:
    """What standardising learnt, and the order of the rows that carry weight. Every prefix of it is a fair sample."""

    scaling: Scaling
    family: Family
    order: Integers

    def for_linear_model(self) -> "Standardiser":
        """The same, with the family as a linear model has it."""
        return replace(self, family=self.family.for_linear_model())

    def rows(self, data: Observations) -> Rows:
        """The standardised rows, in order."""
        x, count = np.empty((1 + len(self.scaling.groups), len(data))), len(self.order)

        def fill(block: slice) -> None:
            x[:, block] = self.scaling.standardise(data.exog[block])

        def reorder(row: int) -> None:  # one input at a time, which misses the cache far less than whole rows do
            x[row, :count] = x[row].take(self.order)

        list(map_blocks(fill, row_blocks(len(data))))
        list(map_blocks(reorder, range(1, len(x))))
        y = self.family.encode(data.endog[:, self.order])
        offset = self.family.encode_offset(None if data.offset is None else data.offset[self.order])
        clusters = None if data.clusters is None else pd.factorize(data.clusters[self.order])[0]
        weights, counts = data.weights[self.order], data.counts[self.order]
        return Rows(np.ascontiguousarray(x[:, :count]), y, weights, counts, offset, clusters)


def standardise(data: Observations, terms: Sequence[TermColumns], family: Family, **options: Any) -> Standardiser:
    """Learn the standardised problem. The options are those of `Family.standardised`."""
    used = np.flatnonzero(data.weights > 0)
    if not (is_whole := len(used) == len(data)):
        data = data[used]
    shares = data.weights / data.weights.sum()
    family = family.standardised(data.endog, data.exog, shares, data.offset, **options)
    summary = family.summary_score(data.endog, shares)
    coded = [column for term in terms if term.mark == "random" for column in term.columns]
    scaling, strata = learn_scaling(data.exog, terms, data.weights, summary)
    if (
        not np.round((summary * summary * summary) @ shares, 7)
        and _trend_skew(data, scaling, summary * shares, coded) < 0
    ):
        summary = -summary  # balanced classes have no skew of their own to orient them
        scaling, strata = learn_scaling(data.exog, terms, data.weights, summary)
    if (kinds := family.strata(data.endog)) is not None:
        strata.append(kinds)
    order = _row_order(data, scaling, summary, strata, coded)
    return Standardiser(scaling, family, order if is_whole else used[order])


def _trend_skew(data: Observations, scaling: Scaling, weighted: Floats, coded: list[int]) -> float:
    """The third moment of a response's linear trend, which changes sign with the response and not with the inputs."""
    x = scaling.standardise(data.exog)
    x[scaling.rows_of(coded)] = 0
    return float(((x[1:] @ weighted) @ x[1:]) ** 3 @ data.weights)


def _row_order(
    data: Observations, scaling: Scaling, summary: Floats, strata: list[Integers], coded: list[int]
) -> Integers:
    """A shuffle that depends on the rows' contents and not on their order, with the rare classes and levels early."""
    rng = np.random.default_rng(0)
    direction = scaling.matrix.T @ rng.normal(size=len(scaling.groups))
    direction[coded] = 0  # the codes of levels depend on their labels
    position = summary + np.log(data.weights)
    if data.offset is not None:
        position += rng.normal() * np.abs(standard_score(data.offset, data.weights / data.weights.sum()))
    for cut in row_blocks(len(data)):
        for column, centre, weight in zip(data.exog[cut].T, scaling.centre, direction):
            position[cut] += (column - centre) * weight
    order = np.argsort(position)
    rng.shuffle(order)
    if len(order) <= PILOT_ROWS or not strata:
        return order
    early = np.zeros(len(order), bool)
    for codes in strata:
        seen = np.bincount(codes[order[: PILOT_ROWS // 2]], minlength=int(codes.max()) + 1)
        members = int(np.clip(PILOT_ROWS // (2 * len(seen)), 1, _LEAD_MEMBERS))
        if (is_rare := seen < members).any():
            places = np.flatnonzero(is_rare[codes[order]])
            early[places[pd.Series(places).groupby(codes[order[places]]).cumcount().to_numpy() < members]] = True
    return np.concatenate([order[early], order[~early]])
