"""``curve(u, v)``: a smooth function of two numbers.

    f(u, v) = f_1(u) + f_2(v) + b u v + sum_jk w_jk t_j(u) t_k(v),    w_jk ~ N(0, 1 / lambda)

The curves f_1 and f_2 are the margins, and t_j is a tanh unit. A gentle and a steep block of products have a smoothing
parameter each. Like mgcv's ``ti(u) + ti(v) + ti(u, v)``, the surface does not depend on the units of u and v.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnstat.predictor.curve_basis import surface_basis
from nnstat.predictor.layout import Component
from nnstat.predictor.tensor import TensorProduct
from nnstat.terms.curve import Curve
from nnstat.terms.kind import FactorShape, Kind, TermInputs
from nnstat.terms.linear import Linear


@dataclass(frozen=True)
class Surface(Kind):
    """What a surface adds to the curves of its two numbers. Its column is their product ``u:v``."""

    mark = "curve"
    arguments = ("",)
    is_nonlinear = True
    is_penalised = True
    stored_features = {"tensor product": TensorProduct}  # noqa: RUF012

    def check_term(self, name: str, factors: Sequence[FactorShape]) -> None:
        if len(factors) != 2 or any(factor.width != 1 for factor in factors):
            raise ValueError(
                f"curve(u, v) takes two different numbers, which {name} is not. For a curve in each level of a factor, "
                "write curve(x, by=g)."
            )

    @property
    def margins(self) -> tuple[Kind, ...]:
        return Curve(), Curve()

    @property
    def has_free_slopes(self) -> bool:
        return True

    def components(self, inputs: TermInputs) -> list[Component]:
        # In the order of x, so that curve(u, v) is curve(v, u).
        rows = inputs.scaling.rows_of([column for margin in inputs.margins for column in margin.columns])
        if len(rows) < 2 or not np.ptp(inputs.x[rows], axis=1).all():
            return []
        first, second = (replace(surface_basis(inputs.x, inputs.weights, row), suffix="m") for row in rows)
        name = ":".join(margin.name for margin in inputs.margins)
        blocks = {f"{name} (gentle surface)": (0, 0), f"{name} (surface)": (1, 1)}
        return [Component(TensorProduct.of(first, second, blocks), prior="evidence")]

    @property
    def is_free_curve(self) -> bool:
        return False  # its column is a product, and its margins are the free curves

    def linear_counterpart(self) -> Kind:
        return Linear()
