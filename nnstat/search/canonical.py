"""Rows that are the same to the last bit however the data were presented.

The search is chaotic: a difference in the last digit can grow into another network. So it runs on values rounded to a
grid, with the responses in an order, a direction and a scale of their own.
"""

from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.rows import Rows
from nnstat.families import Family
from nnstat.fitting.network import Network
from nnstat.predictor.layout import Predictor
from nnstat.search.plan import Plan

_GRID = 2.0**-22  # far coarser than rounding errors, and far finer than any noise that is estimated


def rounded(family: Family, rows: Rows, dtype: str) -> Rows:
    """The rows with their standardised values on the grid, and those that keep their units to seven digits."""

    def snap(values: Floats, dtype: str = dtype) -> Floats:
        snapped = np.empty(values.shape, dtype)
        for line, out in zip(values, snapped):
            out[:] = np.rint(line / _GRID) * _GRID
        return snapped

    y = family.rounded(rows.y, snap)
    weights = rows.weights if rows.root_weights is None else rows.weights.astype("float32").astype(float)
    counts = rows.counts.astype("float32").astype(float)  # which under sampling weights are not whole
    offset = None if rows.offset is None else snap(rows.offset)
    return replace(rows, x=snap(rows.x), y=y.astype(dtype, copy=False), weights=weights, counts=counts, offset=offset)


@dataclass(frozen=True, eq=False)
class Transformation:
    """What made a problem canonical.

    Attributes
    ----------
    family
        The original one.
    shift : (m,), permutation : (m, m)
        The outputs lost the shift, and then took the signed permutation.
    weight
        What the rows' weights were divided by.
    """

    family: Family
    shift: Floats
    permutation: Floats
    weight: float = 1.0

    @classmethod
    def none(cls, family: Family) -> "Transformation":
        """The one that changes nothing."""
        return cls(family, np.zeros(family.n_outputs), np.eye(family.n_outputs))

    def applied(self, predictor: Predictor) -> Predictor:
        """A predictor whose signs are those of the canonical outputs."""
        turned = [
            c if c.signs is None else replace(c, signs=c.signs @ self.permutation.T) for c in predictor.components
        ]
        return replace(predictor, components=tuple(turned))

    def undone(self, network: Network) -> Network:
        """A network fitted to the canonical problem, as one of the original."""
        params = network.all_params.copy()
        predictor = network.predictor
        output = params[predictor.slices[-1].start :].reshape(-1, predictor.n_outputs)
        output[:] = output @ self.permutation
        output[0] += self.shift
        precision = network.family.precision @ np.abs(self.permutation)
        family = replace(self.family, precision=precision).with_ancillary(network.family.ancillary)
        predictor = replace(self, permutation=self.permutation.T).applied(predictor)
        predictor = replace(predictor, random=tuple(term.permuted(self.permutation) for term in predictor.random))
        return replace(network, predictor=predictor, family=family).with_all(params, network.all_penalty * self.weight)


def canonical_problem(family: Family, rows: Rows, plan: Plan) -> tuple[Family, Rows, Transformation]:
    """The same problem in canonical form."""
    has_bias = plan.predictor.origin is None
    shares = rows.weights / rows.weights.sum()
    offset = rows.offset
    turned, y, shift, permutation = family.canonical(rows.y, shares, has_bias)
    if has_bias and offset is not None:
        shift = shift - offset @ shares
        offset = offset - (offset @ shares)[:, None]
    # A free scale absorbs the size of the weights, unless the penalty is a number on their scale.
    weight = rows.weights.sum() / rows.nobs if family.has_scale and plan.penalty is None else 1.0
    weights = rows.weights if weight == 1 else rows.weights / weight
    rows = replace(rows, y=y, weights=weights, offset=None if offset is None else permutation @ offset)
    # The ancillary parameters start from sums, whose last digits depend on the order of the rows.
    turned = turned.with_ancillary(np.rint(turned.ancillary / _GRID) * _GRID) if len(turned.ancillary) else turned
    return turned, rows, Transformation(family, shift, permutation, weight)
