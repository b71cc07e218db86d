"""A random term together with its slopes: the effects as the user wrote them, and as the predictor holds them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat.predictor.random import RandomTerm
from nnstat.predictor.scaling import Scaling
from nnstat.terms.random import Random, RandomSlope
from nnstat.terms.term import Term


class Grouping(NamedTuple):
    """The q effects of each level of one random term.

    Attributes
    ----------
    term
    has_intercept
    columns
        The design column of each slope.
    blocks : (q,)
        Effects are correlated only if they have the same number here.
    row, inputs
        The rows of x that hold the levels' codes; and the constant, then each slope's column.
    centres, gains
        A slope's row of x is ``gain * (column - centre)``.
    """

    term: Term
    has_intercept: bool
    columns: list[int]
    blocks: Integers
    row: int
    inputs: Integers
    centres: Floats
    gains: Floats

    def names(self, columns: Sequence[str]) -> list[str]:
        """The effects' names, given those of the design columns."""
        slopes = ["".join(columns[column].rsplit(f"|{self.term.name}", 1)) for column in self.columns]
        return ["Intercept"] * self.has_intercept + slopes

    @property
    def to_raw(self) -> Floats:
        """The matrix (q, inputs) that takes coefficients of the `inputs` to the effects in the data's units."""
        matrix = np.diag(np.append(1, self.gains))
        matrix[0, 1:] = -self.centres * self.gains
        return matrix[not self.has_intercept :]

    def start(self, variance: float) -> RandomTerm:
        """Uncorrelated effects, of this variance over the noise's. Within a block no origin or unit matters."""
        factor = np.linalg.inv(self._replace(has_intercept=True).to_raw)[:, not self.has_intercept :]
        for block in np.unique(self.blocks):
            factor[:, self.blocks == block] = np.linalg.qr(factor[:, self.blocks == block])[0]
        return RandomTerm(self.row, len(self.term.levels or ()), self.inputs, np.sqrt(variance) * factor, self.blocks)


def groupings(terms: Sequence[Term], scaling: Scaling) -> list[Grouping]:
    """A design's groupings, in the predictor's order: the one with the most levels first."""
    found = [_grouping(term, term.kind, terms, scaling) for term in terms if isinstance(term.kind, Random)]
    return sorted(found, key=lambda each: (-len(each.term.levels or ()), each.row))


def _grouping(term: Term, kind: Random, terms: Sequence[Term], scaling: Scaling) -> Grouping:
    columns: list[int] = []
    blocks: list[str | int] = [""] * kind.intercept
    for slope in terms:
        if isinstance(slope.kind, RandomSlope) and slope.kind.groups == term.name:
            if np.isin(slope.columns, scaling.unused).any():
                raise ValueError(f"{slope.name.rpartition('|')[0]} is constant, so it can have no random slope.")
            columns += slope.columns
            blocks += [column if slope.kind.block is None else slope.kind.block for column in slope.columns]
    rows = np.array([scaling.rows_of([column])[0] for column in (*term.columns, *columns)])
    gains = scaling.matrix.data[scaling.matrix.indptr[rows[1:] - 1]]
    codes = pd.factorize(np.array(blocks, object))[0]
    return Grouping(
        term, kind.intercept, columns, codes, int(rows[0]), np.append(0, rows[1:]), scaling.centre[columns], gains
    )
