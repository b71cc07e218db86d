"""The map from design columns to the standardised inputs that a predictor reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Flags, Floats, Integers

_BLAS_ADVANTAGE = 16  # how many times faster a dense product is, for each entry


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map ``z = matrix @ (exog - centre)`` from design columns to standardised inputs.

    Attributes
    ----------
    centre : (columns,)
    matrix : sparse (inputs, columns)
        Constant columns are not used. Unmarked terms come first, and the level codes of a random term are unchanged.
    groups : (inputs,)
        Inputs of one term share a number, and so a decay.
    """

    centre: Floats
    matrix: sparse.csr_array
    groups: Integers

    @cached_property
    def origin(self) -> Floats:
        """The standardised inputs where every design column is zero."""
        return -(self.matrix @ self.centre)

    @cached_property
    def unused(self) -> Integers:
        """The constant columns."""
        return np.setdiff1d(np.arange(len(self.centre)), self.matrix.indices)

    @property
    def first_columns(self) -> Integers:
        """A design column that each input reads, which tells its term."""
        return self.matrix.indices[self.matrix.indptr[:-1]]

    @cached_property
    def factors(self) -> Flags:
        """Which inputs belong to a factor of three or more levels, and so are not one design column each."""
        readers = np.bincount(self.matrix.indices, minlength=len(self.centre))
        return (np.diff(self.matrix.indptr) > 1) | (readers[self.first_columns] > 1)

    def rows_of(self, columns: Sequence[int] | Integers) -> Integers:
        """The rows of the standardised matrix, whose row 0 holds ones, that read some design columns."""
        is_given = np.zeros(len(self.centre), bool)
        is_given[np.asarray(columns, int)] = True
        return 1 + np.flatnonzero(is_given[self.first_columns])

    def line(self, row: int) -> tuple[int, float, float]:
        """For a row of x that is one number, ``origin + gain * exog[:, column]``: its column, origin and gain."""
        entry = self.matrix.indptr[row - 1]
        return self.matrix.indices[entry], self.origin[row - 1], self.matrix.data[entry]

    def unstandardise(self, x: Floats) -> Floats:
        """The inverse of `standardise`. Constant columns take their one value."""
        return self.centre + x[1:].T @ self._inverse.T

    @cached_property
    def _inverse(self) -> Floats:
        matrix = self.matrix.toarray()
        lengths = np.where(matrix.any(axis=0), np.abs(matrix).max(axis=0, initial=0), 1)  # units may differ vastly
        return np.linalg.pinv(matrix / lengths) / lengths[:, None]

    @cached_property
    def _operator(self) -> Floats | sparse.csr_array:
        """The matrix, dense where a wide factor's simplex fills so much of it that BLAS is quicker."""
        is_filled = self.matrix.nnz > max(
            _BLAS_ADVANTAGE * len(self.groups), np.prod(self.matrix.shape) / _BLAS_ADVANTAGE
        )
        return self.matrix.toarray() if is_filled else self.matrix

    def standardise(self, exog: Floats) -> Floats:
        """Design rows (n, columns) as network inputs (1 + inputs, n)."""
        x = np.empty((1 + len(self.groups), len(exog)))
        x[0] = 1
        x[1:] = self._operator @ np.subtract(exog.T, self.centre[:, None], order="C")
        return x
