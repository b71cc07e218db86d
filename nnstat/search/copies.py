"""Rows that are copies of one observation, as a bootstrap or a careless join leaves them.

Copies agree in their noise, which a flexible fit would take for signal. Independent observations can be equal too, as
in a table of counts, but then rows with the same inputs often differ in their response.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat._util.effort import LARGE_SAMPLE
from nnstat.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Copies:
    """The observation (n,) that each row is a copy of, the first row of each, and how many copies each has."""

    codes: Integers
    firsts: Integers
    counts: Floats

    @property
    def repeats(self) -> float:
        """How much the copies overstate the information: Kish's design effect."""
        return float(self.counts @ self.counts / self.counts.sum())

    def merged(self, rows: Rows) -> Rows:
        """One row for each observation. Weights keep their proportions, and so an unpenalised fit is the same."""
        weights = np.bincount(self.codes, rows.weights) / self.repeats
        return replace(rows[self.firsts], weights=weights, counts=np.minimum(self.counts, 1))


def find_copies(rows: Rows, least_odds: float) -> Copies | None:
    """The copies among some rows, if equal rows are copies."""
    if len(rows) > LARGE_SAMPLE and find_copies(rows[:LARGE_SAMPLE], least_odds) is None:
        return None
    inputs = _codes(rows.x if rows.offset is None else np.vstack([rows.x, rows.offset]))
    if inputs.max() + 1 == len(rows) and rows.counts.max() <= 1:
        return None
    responses = _codes(rows.y)
    codes = pd.factorize(inputs * (responses.max() + 1) + responses)[0]
    counts = np.bincount(codes, rows.counts)
    firsts = np.unique(codes, return_index=True)[1]
    if counts.max() <= 1 or not _are_copies(counts, inputs[firsts], responses[firsts], least_odds):
        return None
    return Copies(codes, firsts, counts)


def _codes(values: Floats) -> Integers:
    """Equal columns get equal codes."""
    keys = np.zeros(values.shape[1])
    for line, weight in zip(values, np.random.default_rng(0).normal(size=len(values))):
        keys += weight * line
    return pd.factorize(keys)[0]


def _are_copies(counts: Floats, inputs: Integers, responses: Integers, least_odds: float) -> bool:
    """Whether observations that share their inputs share their response far more often than any two do."""
    sizes = np.bincount(inputs, counts)
    is_shared = sizes > 1
    equal_pairs = np.bincount(inputs, counts * np.maximum(counts - 1, 0))
    agreement = np.mean(equal_pairs[is_shared] / (sizes * (sizes - 1))[is_shared])
    chance = np.sum((np.bincount(responses, counts) / counts.sum()) ** 2)
    return bool(agreement * (1 - chance) > least_odds * chance * max(1 - agreement, 0))
