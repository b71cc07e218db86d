"""The left side of a model: its columns or classes, and the way back from a transformed response to its own units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.factors import Factor, Learnt, is_row_wise
from nnstat.design.frames.columns import Coded, Column
from nnstat.design.frames.containers import some
from nnstat.design.frames.variables import Variable


class _Function(NamedTuple):
    apply: Callable[[Floats], Floats]
    undo: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]  # of undo


_FUNCTIONS = {
    "log": _Function(np.log, np.exp, np.exp),
    "log10": _Function(np.log10, lambda t: 10.0**t, lambda t: np.log(10) * 10.0**t),
    "log2": _Function(np.log2, np.exp2, lambda t: np.log(2) * np.exp2(t)),
    "sqrt": _Function(np.sqrt, lambda t: np.maximum(t, 0) ** 2, lambda t: 2 * np.maximum(t, 0)),
}


@dataclass(frozen=True, eq=False)
class Transform:
    """A strictly monotone function of one column.

    Attributes
    ----------
    variable : str
    increasing : bool
    function : {"log", "log10", "log2", "sqrt"} or None
        With `shift`, the transform is ``function(y + shift)``. Any other is inverted numerically.
    shift : float
    """

    variable: str
    increasing: bool
    function: str | None = None
    shift: float = 0.0
    expression: Expression | None = None
    span: tuple[float, float] = (0.0, 0.0)  # a range on which the expression is monotone

    def apply(self, values: Any) -> Floats:
        """The column's values on the modelled scale."""
        values = np.asarray(values, dtype=float)
        if self.expression is None:
            with np.errstate(all="ignore"):
                return _FUNCTIONS[str(self.function)].apply(values + self.shift)
        column = pd.Series(values.ravel(), name=self.variable, copy=True)
        return np.asarray(self.expression.evaluate([column], strict=False), dtype=float).reshape(values.shape)

    def undo(self, values: Any) -> Floats:
        """Modelled values in the column's units. One that the transform never takes gives the end of its domain."""
        values = np.asarray(values, dtype=float)
        if self.function is not None:
            return _FUNCTIONS[self.function].undo(values) - self.shift
        # Bisection over the floats in their order finds the last digit in 64 steps, whatever the scale.
        low, high = (np.full(values.shape, _rank(np.float64(end).view(np.int64))) for end in self._domain)
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            is_below = (self.apply(_rank(middle).view(float)) < values) == self.increasing
            low = np.where(is_below, middle, low)
            high = np.where(is_below, high, middle)
        return np.where(np.isnan(values), np.nan, _rank(high).view(float))

    def slope(self, values: Any) -> Floats:
        """The derivative of `undo` at modelled values."""
        values = np.asarray(values, dtype=float)
        if self.function is not None:
            return _FUNCTIONS[self.function].slope(values)
        step = 1e-6 * np.maximum(np.abs(values), 1e-3 * np.ptp(self.apply(self.span)))
        return (self.undo(values + step) - self.undo(values - step)) / (2 * step)

    @cached_property
    def _domain(self) -> tuple[float, float]:
        """How far beyond the known range the expression stays finite and monotone."""
        low, high = self.span
        return self._last_monotone(low, (low - high) / 8), self._last_monotone(high, (high - low) / 8)

    def _last_monotone(self, end: float, step: float) -> float:
        growth = 2.0
        for _ in range(200):
            try:
                changes = np.diff(self.apply(end + step * np.array([0, 0.5, 0.999, 1]))) * np.sign(step)
            except ValueError:  # the user's function refuses values outside its domain
                changes = np.array([np.nan])
            if np.isfinite(changes).all() and (changes > 0 if self.increasing else changes < 0).all():
                end = end + step
                step = step * growth
            else:
                step = step / 2
                growth = 1.0
        return end


@dataclass(frozen=True)
class Response:
    """The left side of a model.

    Attributes
    ----------
    names : tuple of str
        The names of its columns.
    levels : tuple or None
        The classes of a categorical response.
    ordered : bool
        Whether the classes are those of an ordered categorical, from the lowest up.
    transform : Transform or None
        Set when the response is a strictly monotone function of one column.
    is_plain : bool
        Whether the response is in the data's own units.
    factors, variables
        How further rows of the training data are read. A stored response has none.
    last_levels : tuple or None
        If the last of several columns is categorical, as a survival time's event may be, the levels of its codes.
    """

    names: tuple[str, ...]
    levels: tuple[Any, ...] | None
    ordered: bool = False
    transform: Transform | None = None
    is_plain: bool = True
    factors: tuple[Factor, ...] = field(default=(), compare=False, repr=False)
    variables: Mapping[str, Variable] = field(default_factory=dict, compare=False, repr=False)
    last_levels: tuple[Any, ...] | None = None

    def undo(self, values: Any) -> Floats:
        """Values on the modelled scale, in the units of the data's column."""
        if self.transform is not None:
            return self.transform.undo(values)
        if not self.is_plain:
            raise ValueError(
                f"{' + '.join(self.names)} cannot be turned back into the data's units. That needs a single response "
                "that is a strictly monotone function of one column, computed row by row, such as np.log(y). A saved "
                "fit must also have been able to store that function."
            )
        return np.asarray(values, dtype=float)


def learn_response(
    learnt: Sequence[Learnt], variables: Mapping[str, Variable], columns: Mapping[str, Column]
) -> tuple[Response, Floats]:
    """The response and its matrix, from the factors on the left of a formula."""
    first = learnt[0]
    factors = tuple(item.factor for item in learnt)
    endog = response_matrix(factors, [item.values for item in learnt])
    if len(learnt) == 1 and (levels := first.factor.levels) is not None:
        if len(levels) == 1:
            raise ValueError(f"The response {first.factor.name!r} has only one class, {levels[0]!r}: it needs two.")
        return Response((first.factor.name,), levels, first.ordered, None, True, factors, variables), endog
    names = []
    for factor, values, *_ in learnt:
        is_matrix = values.ndim == 2 and values.shape[1] > 1
        names += [f"{factor.name}[{j}]" for j in range(values.shape[1])] if is_matrix else [factor.name]
    is_plain = all(factor.expression is None or factor.levels is not None for factor in factors)
    transform = None if is_plain or len(names) > 1 else _learn_transform(first, variables, columns)
    last_levels = factors[-1].levels if _has_labels(factors[-1]) else None
    return Response(tuple(names), None, False, transform, is_plain, factors, variables, last_levels), endog


def response_matrix(factors: Sequence[Factor], values: Sequence[Floats]) -> Floats:
    """The responses (n, m) from their factors' values: the codes of classes, or numbers and booleans."""
    if len(factors) == 1 and factors[0].levels is not None:
        return values[0].astype(float)[:, None]
    parts = []
    for factor, part in zip(factors, values):
        if not _has_labels(factor):
            parts.append(part if factor.levels is None else np.array(factor.levels, dtype=float)[part, None])
        elif factor is factors[-1]:
            parts.append(part.astype(float)[:, None])
        else:
            refuse_labels(factor.name, factor.levels or ())
    return np.hstack(parts)


def _has_labels(factor: Factor) -> bool:
    return factor.levels is not None and not all(isinstance(level, bool) for level in factor.levels)


def refuse_labels(name: str, levels: Sequence[Any]) -> NoReturn:
    """Say that a categorical column cannot be one of several responses."""
    raise ValueError(
        f"The response {name!r} is categorical, so it cannot be one of several. If it says how a time ended, put it "
        f"last, with family='survival' and censored= whichever of {some(levels)} means no event."
    )


def _learn_transform(
    item: Learnt, variables: Mapping[str, Variable], columns: Mapping[str, Column]
) -> Transform | None:
    name = item.factor.variables[0]
    column = columns[name]
    if len(columns) > 1 or isinstance(column, Coded) or not is_row_wise(item, variables, columns):
        return None
    span = float(column.min()), float(column.max())
    transform = Transform(name, True, expression=item.factor.expression, span=span)
    grid = np.linspace(*span, 201)
    try:
        values = transform.apply(grid)
    except ValueError:
        return None
    changes = np.diff(values)
    if not (np.isfinite(values).all() and ((changes > 0).all() or (changes < 0).all())):
        return None
    for function_name, function in _FUNCTIONS.items():  # by their values, so that no spelling is missed
        with np.errstate(all="ignore"):
            shifts = function.undo(values) - grid
            if np.isfinite(shifts).all() and np.allclose(function.apply(grid + shifts[0]), values, 1e-12, 1e-12):
                return Transform(name, True, function_name, float(shifts[0]))
    transform = replace(transform, increasing=bool(changes[0] > 0))
    # Steps and caps can hide between the grid's points, but not from the data's own values.
    distinct, first = np.unique(column[:2000], return_index=True)
    apart = np.diff(distinct) > 1e-9 * np.abs(distinct[1:])
    return transform if (np.diff(item.values[first, 0])[apart] * np.sign(changes[0]) > 0).all() else None


def _rank(bits: Any) -> Any:
    """A float's bits as an integer in the floats' order, and back."""
    return np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)
