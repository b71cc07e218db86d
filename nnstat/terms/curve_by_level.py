"""``curve(x, by=g)``: a curve for each level of a factor.

    f(x, g) = f_0(x) + a_g + b_g x + sum_k w_gk tanh(slope_k (x - centre_k)),    w_gk ~ N(0, 1 / lambda_g)

The common curve f_0 and the intercepts a_g are the margins. Each level departs from the common curve as far as its own
smoothing parameters allow. In mgcv this is ``g + s(x) + s(x, by=g)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnstat.predictor.curve_basis import curve_basis
from nnstat.predictor.layout import Component
from nnstat.predictor.tensor import Affine, TensorProduct
from nnstat.terms.curve import Curve
from nnstat.terms.kind import FactorShape, Kind, TermInputs
from nnstat.terms.linear import Linear

_MOST_LEVELS = 40  # each has up to 34 weights, and the cost of a step is the cube of their number


@dataclass(frozen=True)
class CurveByLevel(Curve):
    """Each level's departure from a common curve. Its columns are the product ``x:g``."""

    arguments = ("by",)
    stored_features = {"tensor product": TensorProduct, "indicators": Affine}  # noqa: RUF012

    def check_term(self, name: str, factors: Sequence[FactorShape]) -> None:
        if self.monotone:
            raise ValueError(f"The curves of {name} cannot be monotone: give curve() monotone= or by=, not both.")
        if len(factors) != 2 or factors[0].width != 1:
            raise ValueError(f"curve(x, by=g) takes one number and one factor, which {name} is not.")
        n_levels = factors[1].n_levels
        if n_levels is None:
            raise ValueError(
                f"In {name}, by= is a number with over two values. Write by=C(g) if they are levels, or curve(x, z) "
                "for a surface."
            )
        if n_levels > _MOST_LEVELS:
            raise ValueError(
                f"{name} would need {n_levels:,} curves, and by= takes at most {_MOST_LEVELS} levels. Group them, or "
                "write curve(x) beside a random term."
            )

    @property
    def margins(self) -> tuple[Kind, ...]:
        return Curve(period=self.period), Linear()

    @property
    def has_free_slopes(self) -> bool:
        return not self.period

    def components(self, inputs: TermInputs) -> list[Component]:
        number, factor = inputs.margins
        along = replace(inputs, columns=number.columns)
        by = replace(inputs, columns=factor.columns)
        periods = [abs(along.gain) * (self.period or np.inf)] * len(along.rows)
        units = curve_basis(inputs.x, inputs.weights, along.rows.tolist(), periods)
        if not len(units) or not len(by.rows):
            return []
        names = [f"{factor.name}[{level}]" for level in factor.levels]
        levels = Affine.indicators(names, by.rows, by.standardised(np.array(factor.coding)))
        kinds = ["gentle curve", "curve"][-1 - units.groups.max() :]
        blocks = {
            f"{number.name}:{name} ({kind})": (group, level)
            for level, name in enumerate(levels.names)
            for group, kind in enumerate(kinds)
        }
        return [Component(TensorProduct.of(replace(units, suffix="b"), levels, blocks), prior="evidence")]

    @property
    def is_free_curve(self) -> bool:
        return False  # its columns are products, and its margin is the free curve

    @property
    def cycle(self) -> None:
        return None
