"""What the sampling of the inputs adds to the error of a population's average (Graubard and Korn, 1999).

The average of the rows' own values m_i under weights w_i is a ratio. To first order, it moves by the total of

    u_i = w_i (m_i - average) / sum(w).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats, Integers
from nnstat.data.observations import Observations
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.inference.averages.baseline import Baseline, Change, central_steps
from nnstat.inference.averages.counterfactuals import Counterfactual, averaged_rows, weights_and_terms
from nnstat.inference.averages.estimands import Estimand
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.averages.population import Population, Scenario
from nnstat.inference.covariance.laplace import forward_width


def unit_influences(estimand: Estimand, network: Network, readout: Readout, n_units: int) -> Floats:
    """The total (E, units) of u over the rows of each sampling unit, which are the population's clusters."""
    # An estimand is linear in its averages, so it carries these along as it would their gradients.
    found = estimand.numbers(partial(_averages, network, readout, n_units))
    return np.nan_to_num(found[:, 1:], posinf=0, neginf=0)


def _averages(
    network: Network, readout: Readout, n_units: int, population: Population, asked: Sequence[Counterfactual]
) -> list[Floats]:
    """For each counterfactual (averages, k, 1 + units): the value, then each unit's influence on it."""
    on_block = partial(_by_row, network, readout, population.scenario, averaged_rows(network, population.design), asked)
    blocks = [each for each in population.data.map(on_block, forward_width(network)) if each]
    units = np.concatenate([clusters for clusters, _ in blocks])
    members = sparse.csr_array((np.ones(len(units)), (np.arange(len(units)), units)), (len(units), n_units))
    found = []
    for parts in zip(*(parts for _, parts in blocks)):
        weights, values = (np.concatenate(each, axis=-1) for each in zip(*parts))
        shares = weights / weights.sum()
        values = np.where(weights > 0, values, 0)
        averages = (values @ shares)[..., None]
        totals = ((values - averages) * shares).reshape(-1, len(units)) @ members
        if population.pooled:  # the effects at a centre take that centre as given
            totals = 0 * totals
        found.append(np.dstack([averages, totals.reshape(*values.shape[:2], n_units)]))
    return found


def _by_row(
    network: Network,
    readout: Readout,
    scenario: Scenario,
    averaged: Integers,
    asked: Sequence[Counterfactual],
    block: Observations,
) -> tuple[Integers, list[tuple[Floats, Floats]]] | None:
    """The units of a block's members, and for each counterfactual their weights (n,) and values (averages, k, n)."""
    rows = scenario.rows(block)
    if not len(rows):
        return None
    assert rows.clusters is not None
    x = network.scaling.standardise(rows.exog)
    x[averaged] = -1
    baseline = Baseline(network, readout, x, network.family.encode_offset(rows.offset))
    found = []
    for counterfactual in asked:
        inputs = Inputs.holding(counterfactual.names, scenario.design, network.scaling)
        weights, terms = weights_and_terms(counterfactual, inputs, rows)
        values = [sum(_values(baseline, inputs.rows, change) for change in changes) for changes in terms]
        found.append((weights, np.array(values)))
    return rows.clusters, found


def _values(baseline: Baseline, rows: Integers, change: Change) -> Floats:
    """Each row's term (k, n). A slope is a central difference."""
    if not change.is_slope:
        return change.weights * baseline.values_at(rows, change.values)
    steps = central_steps(change.values)
    above, below = (baseline.values_at(rows, baseline.x[rows] + step * change.values) for step in (steps, -steps))
    return change.weights * (above - below) / (2 * steps)
