"""From data in its own units to a standardised problem whose rows and columns come in a canonical order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import TIE_DECIMALS, Floats
from nnstat._util.blocks import map_blocks, row_blocks
from nnstat.data.observations import Observations
from nnstat.data.order import Distinct, RowOrder
from nnstat.data.rows import Rows
from nnstat.data.standard_inputs import learn_scaling
from nnstat.families import Family
from nnstat.predictor.scaling import Scaling
from nnstat.terms.term import Term


@dataclass(frozen=True, eq=False)
class Standardiser:
    """What standardising learnt, and the order of the rows."""

    scaling: Scaling
    family: Family
    order: RowOrder

    def for_linear_model(self) -> "Standardiser":
        """The same, with the family as a linear model has it."""
        return replace(self, family=self.family.for_linear_model())

    def rows(self, distinct: Distinct) -> Rows:
        """The standardised rows, in order."""
        data, order = distinct
        x = np.empty((1 + len(self.scaling.groups), len(data)))
        count = len(order)

        def fill(block: slice) -> None:
            x[:, block] = self.scaling.standardise(data.exog[block])

        def reorder(row: int) -> None:  # one input at a time, which misses the cache far less than whole rows do
            x[row, :count] = x[row].take(order)

        list(map_blocks(fill, row_blocks(len(data))))
        list(map_blocks(reorder, range(1, len(x))))
        y = self.family.encode(data.endog[:, order])
        offset = self.family.encode_offset(None if data.offset is None else data.offset[order])
        clusters = None if data.clusters is None else pd.factorize(data.clusters[order])[0]
        weights = data.weights[order]
        counts = data.counts[order]
        return Rows(np.ascontiguousarray(x[:, :count]), y, weights, counts, offset, clusters)


def standardise(data: Observations, terms: Sequence[Term], family: Family, **options: Any) -> Standardiser:
    """Learn the standardised problem. The options are those of `Family.standardised`."""
    used = np.flatnonzero(data.weights > 0)
    if len(used) < len(data):
        data = data[used]
    shares = data.weights / data.weights.sum()
    family = family.standardised(data.endog, data.exog, shares, data.offset, **options)
    summary = family.summary_score(data.endog, shares)
    coded = [column for term in terms if term.kind.groups_rows for column in term.columns]
    scaling, strata = learn_scaling(data.exog, terms, data.weights, summary)
    if (
        not np.round((summary * summary * summary) @ shares, TIE_DECIMALS)
        and _trend_skew(data, scaling, summary * shares, coded) < 0
    ):
        summary = -summary  # balanced classes have no skew of their own to orient them
        scaling, strata = learn_scaling(data.exog, terms, data.weights, summary)
    if (kinds := family.row_kinds(data.endog)) is not None:
        strata.append(kinds)
    family = family.with_scaling(scaling, data.exog)
    return Standardiser(scaling, family, RowOrder.of(data, used, scaling, summary, strata, coded))


def _trend_skew(data: Observations, scaling: Scaling, weighted: Floats, coded: list[int]) -> float:
    """The third moment of a response's linear trend, which changes sign with the response and not with the inputs."""
    x = scaling.standardise(data.exog)
    x[scaling.rows_of(coded)] = 0
    return float(((x[1:] @ weighted) @ x[1:]) ** 3 @ data.weights)
