"""How much of the fitted function's variation each variable brings, and in what way.

Some rows are crossed with some values of a variable. In that table, the variance of the columns' means is the
variable's own curve, which a line splits into a linear and a curved part. What rows and columns leave is its
interaction with all the others. Together they are its total effect (Homma and Saltelli, 1996).
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from nnstat._util.arrays import ROUNDING, Floats
from nnstat.data.observations import Observations
from nnstat.design.frames.columns import Coded, Column, gaps, take
from nnstat.fitting.network import Network
from nnstat.inference.averages.baseline import Baseline, Change, Outputs
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.averages.population import Population

_ROWS = 300
_VALUES = 40
_LEVELS = 100


def variance_shares(network: Network, population: Population) -> pd.DataFrame:
    """The linear, curved and interacting share of each variable. They add up to 1, unless the fit is flat."""
    design = population.design
    rows = population.subsample(_ROWS).fair
    baseline = Baseline(network, Outputs(0), network.scaling.standardise(rows.exog))
    weights = rows.sizes / rows.sizes.sum()
    table = np.zeros((len(design.variables), 3))
    each_row = np.eye(len(rows))
    for place, name in enumerate(design.variables):
        values, probabilities = _representatives(population.fair_members, name)
        inputs = Inputs.holding([name], design, network.scaling)
        settings = (take(values, [k]) for k in range(len(probabilities)))
        changes = ((inputs.rows, [Change(inputs.at(rows.columns, {name: value}), each_row)]) for value in settings)
        crossed = np.array(baseline.sums(changes, gradients=False))[..., 0].transpose(2, 1, 0)
        crossed = np.nan_to_num(crossed - (crossed @ probabilities)[..., None])
        curve = weights @ crossed
        linear = own = np.sum(curve**2 @ probabilities)
        if not isinstance(values, Coded) and len(probabilities) > 2:
            centred = values - values @ probabilities
            linear = np.sum((curve @ (probabilities * centred)) ** 2) / (centred**2 @ probabilities)
        table[place] = linear, own - linear, np.sum(weights @ (crossed - curve[:, None]) ** 2 @ probabilities)
    table[table < ROUNDING * table.sum()] = 0
    index = pd.Index(list(design.variables), name="variable")
    return pd.DataFrame(table / (table.sum() or 1), index, ["straight", "curved", "interacting"])


def _representatives(rows: Observations, name: str) -> tuple[Column, Floats]:
    """Some observed values of a variable, crowded into a number's tails, and the probability of each."""
    present = np.flatnonzero(~gaps(rows.columns[name]))
    column = take(rows.columns[name], present)
    weights = rows.sizes[present]
    keys = column.codes if isinstance(column, Coded) else column
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    probabilities = np.bincount(places, weights) / weights.sum()
    if len(probabilities) <= (_LEVELS if isinstance(column, Coded) else _VALUES):
        return take(column, firsts), probabilities
    edges = (
        np.linspace(0, 1, _LEVELS + 1) if isinstance(column, Coded) else np.r_[0, ndtr(np.linspace(-3, 3, _VALUES)), 1]
    )
    middles = np.searchsorted(probabilities.cumsum()[:-1], (edges[1:] + edges[:-1]) / 2)
    return take(column, firsts[middles]), np.diff(edges)
