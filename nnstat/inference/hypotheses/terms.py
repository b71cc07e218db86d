"""The classical test of each variable in a model without any penalty or curve: the Wald or F test of its weights."""

from functools import partial

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from nnstat._util.arrays import Floats
from nnstat.data.observations import Observations
from nnstat.design.frames.columns import Column
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.averages.population import Population, Scenario
from nnstat.inference.covariance.estimates import Estimates, Test
from nnstat.inference.covariance.inverses import square_root
from nnstat.inference.covariance.posterior import Posterior


def classical_test(posterior: Posterior, population: Population, name: str, df: float, satterthwaite: bool) -> Test:
    """Test every combination of weights through which a variable can change a prediction."""
    network = posterior.network
    inputs = Inputs.holding([name], population.design, network.scaling)
    basis = np.eye(len(inputs.rows))
    if not population.is_alone(name):
        levels = population.levels(name)
        variable = population.variable(name)
        held = (
            population.read(name, levels[:1])
            if variable.levels
            else population.nearest(name, population.means([name])[name])
        )
        gram = population.data.sum(partial(_changes, population.scenario, inputs, {name: held}))
        basis = np.linalg.qr(square_root(gram))[0]
    moves = np.zeros((1 + len(network.scaling.groups), basis.shape[1]))
    moves[inputs.rows] = basis
    sources = np.vstack([moves[:1], *(features.values(moves) for features, _ in network.predictor.direct)])
    gradients = np.kron(sources, np.eye(network.predictor.n_outputs))
    ancillary = [(0, len(network.family.ancillary)), (0, 0)]
    values, gradients = _estimable(posterior, network.params @ gradients, np.pad(gradients, ancillary))
    whitened = posterior.factor.T @ gradients
    if not np.isfinite(whitened).all() or not whitened.any():
        return Test()
    if satterthwaite and np.isfinite(df) and posterior.variance_errors:
        [df] = posterior.satterthwaite(gradients, is_joint=True)
    return Estimates.whitened(values, whitened.T, df).test()


def _changes(scenario: Scenario, inputs: Inputs, held: dict[str, Column], block: Observations) -> Floats:
    """The products of the changes in some inputs when a variable is held fixed."""
    columns = scenario.members(block).columns
    changes = np.nan_to_num(inputs.at(columns, {}) - inputs.at(columns, held), posinf=0, neginf=0)
    return changes @ changes.T


def _estimable(posterior: Posterior, values: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """A contrast without the combinations that the data do not determine."""
    if np.isfinite(gradients).all() and not posterior.identified(gradients).all():
        size = np.linalg.norm(gradients / posterior.lengths[:, None])
        _, strengths, unknown = np.linalg.svd(posterior.null_space.T @ gradients, full_matrices=False)
        unknown = unknown[strengths > 1e-4 * size]
        values, gradients = (part - part @ unknown.T @ unknown for part in (values, gradients))
        gradients *= np.linalg.norm(gradients / posterior.lengths[:, None]) > 1e-6 * size
    return values, gradients


def term_table(tests: dict[str, Test], is_f: bool) -> WaldTestResults:
    """Each variable's test, as statsmodels holds them."""
    return WaldTestResults(None, "F" if is_f else "chi2", None, table=frame_of_tests(tests, is_f))


def frame_of_tests(tests: dict[str, Test], is_f: bool) -> pd.DataFrame:
    """A row for each variable: its F test, or if the denominator's degrees of freedom are infinite its chi-square."""
    table = np.array(list(tests.values()), float).reshape(-1, len(Test._fields))
    columns = dict(zip(Test._fields, table.T))
    if not is_f:
        columns["statistic"] *= columns["df_constraint"]
        del columns["df_denom"]
    return pd.DataFrame(columns, pd.Index(list(tests), name="variable"))
