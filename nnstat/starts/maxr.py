"""Multivariate MAXR: enter the best variable, then exchange variables until no exchange helps.

The selected columns are held through an orthonormal basis Q of their span: the coordinates Q'X of every candidate and
Q'Y of the responses. Entering appends a coordinate; removing reflects one away. Both are rank-one updates, and every
possible entry, removal or exchange is priced from the coordinates, so nothing is refitted.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nnstat._util.arrays import Floats, finite_matrix

_DEPENDENT = 1e-9  # a candidate with less of its sum of squares left outside the span cannot enter
_WORTHWHILE = 1e-10  # the least gain from an exchange, as a share of the total sum of squares


class Subset:
    """A least-squares fit of responses (m, n) on a changing subset of candidates (C, n), with no intercept."""

    def __init__(self, candidates: Floats, responses: Floats, ridge: float = 0.0) -> None:
        self._candidates = candidates
        self._squares = np.einsum("cn,cn->c", candidates, candidates) + ridge
        self._left = self._squares.copy()  # each candidate's sum of squares outside the span
        self._cross = candidates @ responses.T  # and its products with the residuals
        self._coordinates = np.empty((0, len(candidates)))
        self._fitted = np.empty((0, len(responses)))
        self._duals = np.empty((0, 0))  # row i is orthogonal to every selected column but the ith
        self.selected: list[int] = []
        self.total = float(np.sum(responses**2))

    @property
    def rss(self) -> float:
        """The trace of the residual cross-products."""
        return max(self.total - float(np.sum(self._fitted**2)), 0.0)

    def enter_best(self) -> bool:
        """Enter the candidate that helps most; False if all that are left depend on the selected ones."""
        gains = self._gains(np.einsum("cm,cm->c", self._cross, self._cross), self._left)
        best = int(gains.argmax())
        if gains[best] < 0:
            return False
        self._enter(best)
        return True

    def remove_worst(self) -> None:
        """Remove the selected variable that is missed least."""
        self._remove(int(np.sum((self._unit_duals() @ self._fitted) ** 2, axis=1).argmin()))

    def exchange(self) -> None:
        """Make the best exchange of one variable for another, until none helps."""
        seen = set()  # rounding could otherwise cycle among near-equal subsets
        while (current := frozenset(self.selected)) not in seen:
            seen.add(current)
            duals = self._unit_duals()
            freed = duals @ self._coordinates
            lost = duals @ self._fitted
            loss = np.sum(lost**2, axis=1)[:, None]
            squared_cross = np.sum(self._cross**2, axis=1) + freed * (2 * lost @ self._cross.T + freed * loss)
            gains = self._gains(squared_cross, self._left + freed**2) - loss
            position, candidate = np.unravel_index(gains.argmax(), gains.shape)
            if gains[position, candidate] > _WORTHWHILE * self.total:
                self._remove(int(position))
                self._enter(int(candidate))

    def grow(self, size: int) -> Iterator[None]:
        """Run forward MAXR up to `size` variables, or as many as are independent, pausing at each size."""
        while len(self.selected) < size and self.enter_best():
            self.exchange()
            yield

    def _gains(self, squared_cross: Floats, left: Floats) -> Floats:
        free = left > _DEPENDENT * self._squares
        free[..., self.selected] = False
        return np.where(free, np.abs(squared_cross) / np.where(free, left, 1), -np.inf)

    def _unit_duals(self) -> Floats:
        return self._duals / np.linalg.norm(self._duals, axis=1, keepdims=True)

    def _enter(self, candidate: int) -> None:
        length = np.sqrt(self._left[candidate])
        inside = self._coordinates[:, candidate]
        row = (self._candidates @ self._candidates[candidate] - inside @ self._coordinates) / length
        row[candidate] = length
        fitted = self._cross[candidate] / length
        duals = np.zeros((len(inside) + 1,) * 2)
        duals[:-1, :-1] = self._duals
        duals[:-1, -1] = -self._duals @ inside / length
        duals[-1, -1] = 1 / length
        self._duals = duals
        self._coordinates = np.vstack([self._coordinates, row])
        self._fitted = np.vstack([self._fitted, fitted])
        self._left -= row**2
        self._cross -= np.outer(row, fitted)
        self.selected.append(candidate)

    def _remove(self, position: int) -> None:
        dual = self._unit_duals()[position]
        row = dual @ self._coordinates
        fitted = dual @ self._fitted
        self._left += row**2
        self._cross += np.outer(row, fitted)
        mirror = dual.copy()
        mirror[-1] += np.copysign(1, dual[-1])
        mirror /= np.linalg.norm(mirror)

        def reflect(matrix: Floats) -> Floats:
            return (matrix - 2 * np.outer(mirror, mirror @ matrix))[:-1]

        self._coordinates = reflect(self._coordinates)
        self._fitted = reflect(self._fitted)
        self._duals = reflect(np.delete(self._duals, position, axis=0).T).T
        del self.selected[position]


@dataclass(frozen=True)
class Selection:
    """The result of `maxr`.

    Attributes
    ----------
    selected : list
        The chosen columns: names for a frame, positions for an array.
    path : DataFrame
        Indexed by size, with the best `variables` found, their `rss` (summed over the responses) and `rsquared`.
    """

    selected: list[Hashable]
    path: pd.DataFrame


def maxr(X: ArrayLike, Y: ArrayLike, size: int, direction: Literal["forward", "backward"] = "forward") -> Selection:
    """Choose the columns of `X` that, with an intercept, best fit all the columns of `Y`.

    Parameters
    ----------
    X : array_like (rows, candidates)
    Y : array_like (rows,) or (rows, responses)
    size : int
        How many columns to choose.
    direction : {"forward", "backward"}
        Forward enters one column at a time. Backward starts from all the independent columns and removes one at a
        time. Either way, columns are exchanged at each size until no exchange helps.

    Returns
    -------
    Selection
        Its path runs from 1 to `size` going forward, and over every size going backward.
    """
    inputs = finite_matrix(X, "X")
    responses = finite_matrix(Y, "Y")
    if len(inputs) != len(responses):
        raise ValueError(f"X has {len(inputs)} rows but Y has {len(responses)}.")
    if direction not in ("forward", "backward"):
        raise ValueError(f"direction must be 'forward' or 'backward', not {direction!r}.")
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 1 <= size <= inputs.shape[1]:
        raise ValueError(f"size must be a whole number from 1 to {inputs.shape[1]}, the columns of X, not {size!r}.")
    if isinstance(X, pd.DataFrame) and isinstance(Y, pd.Series | pd.DataFrame) and not X.index.equals(Y.index):
        raise ValueError("X and Y have different indexes. Align them first.")
    names = list(getattr(X, "columns", range(inputs.shape[1])))
    candidates = _centred(inputs.T)
    ranges = np.ptp(inputs, axis=0)
    candidates /= np.where(ranges > 0, ranges, 1)[:, None]  # squares of extreme values would overflow or vanish
    subset = Subset(candidates, _centred(responses.T))
    if not subset.total:
        raise ValueError("Y is constant, so there is nothing to fit.")
    found = {
        len(subset.selected): ([names[i] for i in sorted(subset.selected)], subset.rss, 1 - subset.rss / subset.total)
        for _ in (subset.grow(size) if direction == "forward" else _shrink(subset))
    }
    if size not in found:
        raise ValueError(f"size is {size}, but X has only {len(found)} linearly independent columns that vary.")
    path = pd.DataFrame.from_dict(found, orient="index", columns=["variables", "rss", "rsquared"])
    return Selection(found[size][0], path.sort_index().rename_axis("size"))


def _centred(values: Floats) -> Floats:
    values = values - values[:, :1]  # measured from one row, a constant is exactly zero
    return values - values.mean(axis=1, keepdims=True)


def _shrink(subset: Subset) -> Iterator[None]:
    while subset.enter_best():
        pass
    while subset.selected:
        subset.exchange()
        yield
        subset.remove_worst()
