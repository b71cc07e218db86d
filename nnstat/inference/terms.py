"""Tests of whether a variable matters at all, in the space of functions rather than of weights.

The contrast is the fitted linear predictor less what it would be with the variable held fixed. It is tested on the
leading components of its own covariance, as Wood (2013) tests a smooth term. The other components may hold most of a
signal, being the best determined, but their variances are too small to trust: they enter as if each had the variance
of the last leading one, and add a fraction of a degree of freedom. Without hidden units the leading components span
the variable's coefficients, and the test is the usual Wald or F test.
"""

import numpy as np
import pandas as pd
from scipy import linalg, special
from statsmodels.stats.contrast import WaldTestResults

from nnstat.arrays import Floats
from nnstat.blocks import map_blocks
from nnstat.inference.covariance import Estimate
from nnstat.inference.population import Population
from nnstat.network.forward import Forward

_CHEAP = 2e7  # operations for one variable
_MOST_ROWS = 2000
_ROWS_PER_COMPONENT = 4
_LEAST_VARIANCE = 1e-13  # relative to the first component's
_LEAST_CURVED_VARIANCE = 1e-4  # below this, a network's curvature in its weights outweighs the delta method


def term_tests(estimate: Estimate, population: Population, df: float, is_flexible: bool) -> WaldTestResults:
    """Test each variable. `df` is infinite for chi-square; `is_flexible` unless the linear model was asked for."""
    names = list(population.design.variables)
    contrasts = _Contrasts(estimate, population)
    tests = list(map_blocks(contrasts.wald, names)) if names else []
    statistics, ranks = np.reshape(tests, (-1, 2)).T
    table = {"statistic": statistics, "pvalue": special.chdtrc(ranks, statistics), "df_constraint": ranks}
    if df < np.inf:
        # A covariance from few clusters is noisy in every direction tested: Hotelling's T-squared allows for that.
        denominators = df - (ranks - 1) * bool(estimate.clusters and is_flexible)
        ratios = statistics * denominators / (df * ranks)
        table |= {"statistic": ratios, "pvalue": special.fdtrc(ranks, denominators, ratios), "df_denom": denominators}
    frame = pd.DataFrame(table, pd.Index(names, name="variable"))
    return WaldTestResults(None, "F" if df < np.inf else "chi2", None, table=frame)


class _Contrasts:
    """The network on a sample of its rows, from which each variable is taken away in turn."""

    def __init__(self, estimate: Estimate, population: Population) -> None:
        self._estimate, self._network, design = estimate, estimate.network, population.design
        architecture = self._network.architecture
        widths = dict.fromkeys(design.variables, 0)
        for term in design.terms:
            widths |= {name: widths[name] + len(term.columns) for name in term.variables}
        self._ranks = {name: self._rank(width) for name, width in widths.items()}
        # All the variables together cost about as much as the covariance did.
        affordable = max(len(population) / (2 * len(widths) + 1), _CHEAP / architecture.n_params**2)
        self._rows = int(min(affordable, _MOST_ROWS) if architecture.hidden else _MOST_ROWS)
        self._sample = population.subsample(max(self._rows, _MOST_ROWS, 2 * max(self._ranks.values(), default=0)))
        self._x = self._network.scaling.standardise(self._sample.exog(slice(None)))
        self._population = population

    def wald(self, name: str) -> tuple[float, float]:
        """The chi-square statistic and its degrees of freedom; NaN and 0 if the data determine none of the contrast."""
        architecture, rank = self._network.architecture, self._ranks[name]
        sample = self._population.subsample(max(self._rows, _ROWS_PER_COMPONENT * rank // architecture.n_outputs))
        x = self._network.scaling.standardise(sample.exog(slice(None)))
        (values, gradients), (held, held_gradients) = (
            self._outputs(z, sample) for z in (x, self._held(name, sample, x))
        )
        values, gradients = self._estimable(values - held, gradients - held_gradients)
        whitened = self._estimate.factor.T @ gradients
        if not whitened.any() or not np.isfinite(whitened).all():
            return np.nan, 0
        if self._estimate.clusters:
            rank = min(rank, self._estimate.clusters // 2 if architecture.hidden else self._estimate.clusters - 1)
        is_tall = len(whitened) > whitened.shape[1]
        gram = whitened.T @ whitened if is_tall else whitened @ whitened.T
        variances, vectors = linalg.eigh(gram, subset_by_index=[max(len(gram) - rank, 0), len(gram) - 1])
        kept = variances > variances[-1] * (_LEAST_CURVED_VARIANCE if architecture.hidden else _LEAST_VARIANCE)
        squares = ((values @ vectors) ** 2 if is_tall else (whitened @ values @ vectors) ** 2 / variances)[kept]
        statistic, variances = np.sum(squares / variances[kept]), variances[kept]
        if not architecture.hidden:
            return statistic, len(variances)
        rest, rest_variance = values @ values - squares.sum(), np.trace(gram) - variances.sum()
        return statistic + max(rest, 0) / variances[0], len(variances) + max(rest_variance, 0) / variances[0]

    def _rank(self, columns: int) -> int:
        """How many components to test: no more than there are weights that leave the variable."""
        architecture = self._network.architecture
        direct = columns * architecture.n_outputs
        if not architecture.hidden:
            return direct
        units = architecture.hidden[0]
        return min(units * architecture.n_outputs + direct, units * columns + direct * architecture.skip)

    def _held(self, name: str, sample: Population, x: Floats) -> Floats:
        """The inputs with a variable at its centre. No level is special, so that the reference does not matter."""
        variable, scaling = sample.variable(name), self._network.scaling
        if sample.own_columns(name) is not None:
            return x * np.append(True, ~sample.own_inputs(name, scaling))[:, None]
        column = sample.values(name)
        if variable.categorical:
            commonest = variable.levels[np.bincount(column.codes, sample.shares).argmax()]  # type: ignore[index]
            centre = sample.read(name, [commonest])
        else:
            centre = np.array([column @ sample.shares])
        return scaling.standardise(sample.setting(name, centre).exog(slice(None)))

    def _outputs(self, x: Floats, sample: Population) -> tuple[Floats, Floats]:
        architecture, roots = self._network.architecture, np.sqrt(sample.shares)
        forward = Forward(architecture, self._network.params, x)
        jacobian = forward.jacobian(np.eye(architecture.n_outputs)[:, :, None] * roots)
        return (forward.outputs * roots).ravel(), jacobian.reshape(len(jacobian), -1)

    def _estimable(self, values: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """Project out the combinations of a contrast that the data do not determine."""
        if self._estimate.identified(gradients).all():
            return values, gradients
        size = np.linalg.norm(gradients / self._estimate.lengths[:, None])
        _, strengths, unknown = np.linalg.svd(self._estimate.null_space.T @ gradients, full_matrices=False)
        unknown = unknown[strengths > 1e-4 * size]
        values, gradients = (part - part @ unknown.T @ unknown for part in (values, gradients))
        return values, gradients * (np.linalg.norm(gradients / self._estimate.lengths[:, None]) > 1e-6 * size)
