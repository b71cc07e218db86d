"""Standardised rows, as the optimiser sees them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import InMemory


@dataclass(frozen=True, eq=False)
class Rows(InMemory["Rows"]):
    """Feature-major data.

    Attributes
    ----------
    x : (1 + inputs, n)
        Standardised inputs under a row of ones. Its precision is that of the whole computation.
    y : (k, n)
        The response, encoded by the family.
    weights : (n,)
        Each row's weight in the deviance: frequency times variance weight times trials.
    counts : (n,)
        How many observations each row stands for.
    offset : (m, n), optional
        Added to the outputs.
    clusters : (n,), optional
        Codes of groups whose errors may be correlated.
    times : (n,), optional
        Each row's place in a series whose neighbouring errors may be correlated.
    """

    x: Floats
    y: Floats
    weights: Floats
    counts: Floats
    offset: Floats | None = None
    clusters: Integers | None = None
    times: Integers | None = None

    def __len__(self) -> int:
        return self.x.shape[1]

    def __getitem__(self, which: slice | Integers) -> "Rows":
        if self.is_whole(which):
            return self
        parts: list[Any] = [self.x, self.y, self.weights, self.counts, self.offset, self.clusters, self.times]
        taken: list[Any] = [part if part is None else part[..., which] for part in parts]
        return Rows(*taken)

    def astype(self, dtype: str) -> "Rows":
        """The same rows in another precision. Weights stay double, so that sums over rows do."""
        if self.x.dtype == dtype:
            return self
        offset = None if self.offset is None else self.offset.astype(dtype)
        return replace(self, x=self.x.astype(dtype), y=self.y.astype(dtype), offset=offset)

    @property
    def is_single(self) -> bool:
        """Whether the rows are in single precision."""
        return self.x.dtype == np.float32

    @property
    def n_columns(self) -> int:
        return len(self.x)

    @cached_property
    def root_weights(self) -> Floats | None:
        """Square roots of the weights, or None if all are 1."""
        return None if (self.weights == 1).all() else np.sqrt(self.weights).astype(self.x.dtype)
