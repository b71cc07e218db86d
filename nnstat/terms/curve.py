"""``curve(x)``: a smooth function of one number, as in a generalised additive model.

    f(x) = b x + sum_k w_k tanh(slope_k (x - centre_k)),    w_k ~ N(0, 1 / lambda)

The slope b has a flat prior, and the evidence chooses the smoothing parameter lambda of each block of units. A periodic
curve has no slope. In a monotone one, b and every w_k keep one sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from nnstat.predictor.curve_basis import curve_basis
from nnstat.predictor.layout import Component
from nnstat.terms.kind import FactorShape, Kind, TermInputs
from nnstat.terms.linear import Linear

_DIRECTIONS = {"increasing": 1.0, "decreasing": -1.0}


@dataclass(frozen=True)
class Curve(Kind):
    """A penalised curve.

    Attributes
    ----------
    monotone : {None, "increasing", "decreasing"}
    period : float or None
    """

    mark = "curve"
    is_nonlinear = True
    is_penalised = True
    needs_numbers = True

    monotone: str | None = None
    period: float | None = None

    def checked(self) -> Self:
        monotone = self.monotone
        period = self.period
        if monotone is not None and not (isinstance(monotone, str) and monotone in _DIRECTIONS):
            raise ValueError(f"monotone must be 'increasing' or 'decreasing', not {monotone!r}.")
        if period is None:
            return self
        if not isinstance(period, Real) or isinstance(period, bool) or not 0 < float(period) < np.inf:
            raise ValueError(f"period must be a positive number, not {period!r}.")
        if monotone is not None:
            raise ValueError("a curve that repeats cannot be monotone. Give monotone or period, not both.")
        return replace(self, period=float(period))

    def check_term(self, name: str, factors: Sequence[FactorShape]) -> None:
        if len(factors) > 1:
            raise ValueError(f"A curve is of one number, not of {name}. Write curve(x, by=g) or curve(u, v).")
        if not factors[0].is_numeric:
            raise ValueError(f"{name!r} is categorical, so it has no curve. To add it to the rest, use linear({name}).")
        if factors[0].width != 1:
            raise ValueError(f"{name} has several columns, and a curve is of one number. Use linear({name}).")

    @property
    def label(self) -> str | None:
        return f"period={self.period:g}" if self.period else None

    @property
    def has_free_slopes(self) -> bool:
        return self.is_free_curve

    def components(self, inputs: TermInputs) -> list[Component]:
        rows = inputs.rows.tolist()
        periods = [abs(inputs.gain) * (self.period or np.inf)] * len(rows)
        units = Component(curve_basis(inputs.x, inputs.weights, rows, periods), prior="evidence")
        if not self.monotone:
            return [units]
        signs = _DIRECTIONS[self.monotone] * np.sign(inputs.gain) * inputs.rising()
        slope = Component(inputs.linear_features, prior="flat")
        return [replace(part, signs=np.tile(signs, (part.width, 1))) for part in (slope, units)]

    @property
    def is_free_curve(self) -> bool:
        return not (self.period or self.monotone)

    @property
    def cycle(self) -> float | None:
        return self.period

    def linear_counterpart(self) -> Kind:
        return Linear()
