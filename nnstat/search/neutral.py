"""Rows that are the same to the last bit however the data were presented.

The search is chaotic: a difference in the last digit can grow into another network. So it runs on values rounded to a
grid, with the responses in an order, a direction and a scale of their own.
"""

from dataclasses import dataclass, replace

import numpy as np
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats
from nnstat.fitting.record import Network
from nnstat.network.families import Family, LeastSquares, Multinomial
from nnstat.search.plan import Plan
from nnstat.standard.rows import Rows

_GRID = 2.0**-22  # far coarser than rounding errors, and far finer than any noise that is estimated
_KEY_ROWS = 2000
_SYMMETRIC_LINKS = (glm.links.Logit, glm.links.Probit, glm.links.Cauchy)


def rounded(family: Family, rows: Rows, dtype: str) -> Rows:
    """The rows with their standardised values on the grid, and those that keep their units to seven digits."""

    def snap(values: Floats, dtype: str = dtype) -> Floats:
        snapped = np.empty(values.shape, dtype)
        for line, out in zip(values, snapped):
            out[:] = np.rint(line / _GRID) * _GRID
        return snapped

    if _is_reversible(family):
        y = snap(rows.y) if isinstance(family, LeastSquares) else family.encode(snap(rows.y[:1], "float64"))
    else:
        y = rows.y.astype("float32") if _has_units(family) else rows.y
    weights = rows.weights if rows.root_weights is None else rows.weights.astype("float32").astype(float)
    offset = None if rows.offset is None else snap(rows.offset)
    return replace(rows, x=snap(rows.x), y=y.astype(dtype, copy=False), weights=weights, offset=offset)


@dataclass(frozen=True, eq=False)
class Turn:
    """What made a problem neutral.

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
    def none(cls, family: Family) -> "Turn":
        """The turn that changes nothing."""
        return cls(family, np.zeros(family.n_outputs), np.eye(family.n_outputs))

    def back(self, network: Network) -> Network:
        """A network fitted to the neutral problem, as one of the original."""
        params = network.params.copy()
        output = network.architecture.split(params)[-1]
        output[:] = output @ self.permutation
        output[0] += self.shift
        precision = network.family.precision @ np.abs(self.permutation)
        family = replace(self.family, base=network.family.base, precision=precision)
        return replace(network, params=params, family=family, penalty=network.penalty * self.weight)


def neutral(family: Family, rows: Rows, plan: Plan) -> tuple[Family, Rows, Turn]:
    """The same problem in canonical form."""
    size, has_bias = family.n_outputs, plan.architecture.origin is None
    if isinstance(family, Multinomial):
        ranked = replace(family, ranks=np.arange(size + 1))
        return ranked, replace(rows, y=rows.y[np.argsort(family.ranks)]), Turn.none(family)
    shares, y, offset, shift = rows.weights / rows.weights.sum(), rows.y[:size], rows.offset, np.zeros(size)
    if has_bias and _has_units(family):
        y, shift = y / (y @ shares)[:, None], np.log(y @ shares)
    if has_bias and offset is not None:
        offset, shift = offset - (offset @ shares)[:, None], shift - offset @ shares
    lead = y[:, :_KEY_ROWS]
    keys = (lead - lead.mean(axis=1, keepdims=True)) @ np.random.default_rng(0).normal(size=lead.shape[1])
    order = np.argsort(np.abs(keys))
    permutation = np.diag(np.where((keys < 0) & _is_reversible(family), -1.0, 1.0))[order]
    y = permutation @ y
    if isinstance(family.base, glm.Binomial):
        y = family.encode(y + (permutation[0, 0] < 0))
    # A free scale absorbs the size of the weights, unless the penalty is a number on their scale.
    weight = rows.weights.sum() / rows.nobs if family.has_scale and plan.penalty is None else 1.0
    weights = rows.weights if weight == 1 else rows.weights / weight
    ordered = replace(
        family, location=family.location[order], spread=family.spread[order], precision=family.precision[order]
    )
    rows = replace(rows, y=y, weights=weights, offset=None if offset is None else permutation @ offset)
    return ordered, rows, Turn(family, shift, permutation, weight)


def _is_reversible(family: Family) -> bool:
    """Whether reversing the response only reverses the outputs."""
    is_symmetric = isinstance(family.base, glm.Binomial) and type(family.base.link) in _SYMMETRIC_LINKS
    return isinstance(family, LeastSquares) or is_symmetric and not isinstance(family, Multinomial)


def _has_units(family: Family) -> bool:
    """Whether the response keeps its own units, which move the bias and nothing else."""
    return isinstance(family.base, glm.Gamma) and isinstance(family.base.link, glm.links.Log)
