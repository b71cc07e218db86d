"""Rows that are the same to the last bit however the data were presented.

The search is chaotic: a difference in the last digit can grow into another network. So it runs on values rounded to a
grid, with the responses in an order and a direction of their own.
"""

from dataclasses import dataclass, replace

import numpy as np
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats
from nnstat.fitting.record import Network
from nnstat.network.families import Family, LeastSquares, Logit, Multinomial
from nnstat.standard.rows import Rows

_GRID = 2.0**-22  # far coarser than rounding errors, and far finer than any noise that is estimated
_KEY_ROWS = 2000


def rounded(family: Family, rows: Rows, dtype: str) -> Rows:
    """The rows with their standardised values on the grid."""

    def snap(values: Floats) -> Floats:
        snapped = np.empty(values.shape, dtype)
        for line, out in zip(values, snapped):
            out[:] = np.rint(line / _GRID) * _GRID
        return snapped

    y = snap(rows.y) if isinstance(family, LeastSquares) else rows.y
    y = (y.astype("float32") if _has_units(family) else y).astype(dtype, copy=False)
    return replace(rows, x=snap(rows.x), y=y, offset=None if rows.offset is None else snap(rows.offset))


@dataclass(frozen=True, eq=False)
class Turn:
    """What took a family's outputs to neutral ones: less a shift (m,), then a signed permutation (m, m)."""

    family: Family
    shift: Floats
    permutation: Floats

    def back(self, network: Network) -> Network:
        """A network fitted to neutral responses, as one of the original family."""
        params = network.params.copy()
        output = network.architecture.split(params)[-1]
        output[:] = output @ self.permutation
        output[0] += self.shift
        precision = network.family.precision @ np.abs(self.permutation)
        return replace(
            network, params=params, family=replace(self.family, base=network.family.base, precision=precision)
        )


def neutral_responses(family: Family, rows: Rows, bias: bool) -> tuple[Family, Rows, Turn]:
    """The same problem with its responses in a canonical order, direction and scale."""
    size, y = family.n_outputs, rows.y
    if isinstance(family, Multinomial):
        ranked = replace(family, ranks=np.arange(size + 1))
        return ranked, replace(rows, y=y[np.argsort(family.ranks)]), Turn(family, np.zeros(size), np.eye(size))
    units = y @ rows.weights / rows.weights.sum() if bias and _has_units(family) else np.ones(len(y))
    y = y / units[:, None]
    lead = y[:size, :_KEY_ROWS]
    keys = (lead - lead.mean(axis=1, keepdims=True)) @ np.random.default_rng(0).normal(size=lead.shape[1])
    order = np.argsort(np.abs(keys))
    signs = np.where(keys < 0, -1.0, 1.0) if isinstance(family, LeastSquares | Logit) else np.ones(size)
    permutation = np.diag(signs)[order]
    y = family.encode(y[:1] if signs[0] > 0 else 1 - y[:1]) if isinstance(family, Logit) else permutation @ y
    ordered = replace(
        family, location=family.location[order], spread=family.spread[order], precision=family.precision[order]
    )
    rows = replace(rows, y=y, offset=None if rows.offset is None else permutation @ rows.offset)
    return ordered, rows, Turn(family, np.log(units[:size]), permutation)


def _has_units(family: Family) -> bool:
    """Whether the response keeps its own units, which move the bias and nothing else."""
    return isinstance(family.base, glm.Gamma) and isinstance(family.base.link, glm.links.Log)
