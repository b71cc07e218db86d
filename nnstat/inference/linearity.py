"""A score test of the linear model against networks (Lee, White and Granger, 1993).

Hidden weights are not identified where the linear model holds, so a likelihood ratio is not chi-square. Instead the
leading principal components of many fixed logistic units, less their linear parts, are offered as further inputs.
Where there are too few rows or clusters to test them at once, they are tested in batches, with Bonferroni's bound.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from statsmodels.stats.contrast import ContrastResults

from nnstat.arrays import Floats
from nnstat.blocks import row_blocks, sum_blocks
from nnstat.fitting.record import Network
from nnstat.inference.covariance import (
    Estimate,
    Robust,
    assumed_score_covariance,
    has_plain_noise,
    information,
    invert,
    score_covariance,
)
from nnstat.inference.population import Population
from nnstat.standard.prepare import Observations
from nnstat.standard.scaling import Scaling

_BASIS_ROWS = 2000
_LEAST_ROWS = 20_000
_MOST_CONSTRAINTS = 400
_PARTS_PER_CONSTRAINT = 4
_MOST_BATCHES = 4
_MANY = 1e9  # degrees of freedom that make an F a chi-square
_SHIFTS = np.array([-1.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class _Extended(Scaling):
    """Standardised inputs, followed by combinations (components, units + 1 + inputs) of fixed units and of them."""

    units: Floats
    combinations: Floats

    def standardise(self, exog: Floats) -> Floats:
        x = super().standardise(exog)
        return np.vstack([x, self.combinations @ np.vstack([np.tanh(self.units @ x), x])])


def linearity_test(linear: Estimate, population: Population, robust: Robust) -> ContrastResults:
    """Test a linear model's estimate. The statistic is an F, which for least squares is exact."""
    data, outputs = population.data, linear.network.architecture.n_outputs
    size = max(_LEAST_ROWS // outputs, 2 * _BASIS_ROWS, len(population) // 8)
    if robust.kind != "HAC" and len(population) > size:
        rows = population.order[:size]
        data, robust = data[rows], replace(robust, clusters=None if robust.clusters is None else robust.clusters[rows])
    spare = _independent_parts(data, robust, linear)
    at_once = max(int(spare / (_PARTS_PER_CONSTRAINT * outputs)), 1)
    most = min(_MOST_BATCHES * at_once, max(_MOST_CONSTRAINTS // outputs, 1))
    network = _extended(linear.network, population.subsample(_BASIS_ROWS), most)
    if len(network.params) == len(linear.network.params) or not spare > outputs or not linear.scale > 0:
        return ContrastResults(F=np.nan, df_num=0, df_denom=spare)
    score, covariance = _efficient_score(linear, network, data, robust)
    is_known = robust.kind == "nonrobust" and not network.family.has_scale and linear.scale == 1
    batches = np.array_split(np.arange(len(score)).reshape(-1, outputs), -(-len(score) // (at_once * outputs)))
    tests = [_f_test(score[b], covariance[np.ix_(b, b)], _MANY if is_known else spare) for b in map(np.ravel, batches)]
    best = min(tests, key=lambda test: np.nan_to_num(test.pvalue, nan=2))
    best.pvalue = np.minimum(best.pvalue * len(tests), 1)
    return best


def _f_test(score: Floats, covariance: Floats, parts: float) -> ContrastResults:
    """The covariance comes from the same residuals as the score, which bounds the chi-square by `parts`."""
    whitened = score @ invert(covariance).root
    statistic, rank = whitened @ whitened, len(whitened)
    ratio = statistic / rank * (parts - rank) / np.maximum(parts - statistic, 1e-12 * parts)
    return ContrastResults(F=float(ratio), df_num=rank, df_denom=parts - rank)


def _efficient_score(linear: Estimate, network: Network, data: Observations, robust: Robust) -> tuple[Floats, Floats]:
    """The added inputs' score, less what the estimated weights take from it, and its covariance."""
    kept = len(linear.network.params)
    curvature = information(network, data)
    root = invert(curvature[:kept, :kept] + np.diag(linear.network.penalty)).root
    efficient = np.hstack([-curvature[kept:, :kept] @ root @ root.T, np.eye(len(curvature) - kept)])
    if robust.kind != "nonrobust":
        meat = score_covariance(network, data, robust, np.pad(root, [(0, len(efficient)), (0, 0)]))
    elif has_plain_noise(linear):
        meat = curvature * linear.scale
    else:
        meat = assumed_score_covariance(network, data, linear)
    meat += np.diag(linear.scale * network.penalty)

    def score(block: slice) -> Floats:
        patch = network.patch(data[block])
        return patch.forward.pull(patch.score)

    total = sum_blocks(score, row_blocks(len(data))) - network.penalty * network.params
    return efficient @ total, efficient @ meat @ efficient.T


def _independent_parts(data: Observations, robust: Robust, linear: Estimate) -> float:
    """The degrees of freedom with which the score's covariance is estimated."""
    outputs, nobs = linear.network.architecture.n_outputs, data.counts.sum()
    if robust.kind == "nonrobust":
        return nobs * outputs - linear.edf
    bandwidth = max(2 * (robust.maxlags + 1) / 3, 1)  # the sum of Bartlett's squared weights
    return robust.count(data) or (nobs - linear.edf / outputs) / bandwidth


def _extended(linear: Network, sample: Population, most: int) -> Network:
    """The linear model with at most so many further inputs, whose weights are zero."""
    scaling, inputs, shares = linear.scaling, linear.architecture.n_inputs, sample.shares
    x = scaling.standardise(sample.exog(slice(None)))
    count = min(most, 4 * inputs + inputs * (inputs - 1) // 2, 2 * inputs + 40)
    if not count:
        return linear
    # The inputs are in an order of their own, so these directions do not depend on the formula's.
    mixed = np.random.default_rng(0).normal(size=(min(3 * count, 120), inputs))
    directions = np.vstack([np.repeat(np.eye(inputs), len(_SHIFTS), axis=0), mixed])
    along = directions @ x[1:]
    centres = along @ shares
    spreads = np.maximum(np.sqrt((along - centres[:, None]) ** 2 @ shares), 1e-8)
    units = np.column_stack([-centres / spreads - np.resize(_SHIFTS, len(directions)), directions / spreads[:, None]])
    roots = np.sqrt(shares)
    values, x = np.tanh(units @ x) * roots, x * roots
    inverse = invert(x @ x.T).root
    linear_parts = values @ x.T @ inverse @ inverse.T
    values -= linear_parts @ x
    sizes = np.linalg.norm(values, axis=1)
    sizes = np.where(sizes > 1e-4, sizes, np.inf)
    values /= sizes[:, None]
    variances, vectors = linalg.eigh(values @ values.T, subset_by_index=[max(len(values) - count, 0), len(values) - 1])
    kept = variances > 1e-6
    mixtures = (vectors[:, kept] / np.sqrt(variances[kept])).T / sizes
    combinations = np.hstack([mixtures, -mixtures @ linear_parts])
    extended = _Extended(scaling.centre, scaling.matrix, scaling.groups, units, combinations)
    architecture, added = linear.architecture, len(mixtures)
    origin = None if architecture.origin is None else np.pad(architecture.origin, (0, added))
    params, penalty = (np.pad(part, (0, added * architecture.n_outputs)) for part in (linear.params, linear.penalty))
    return Network(
        replace(architecture, n_inputs=inputs + added, origin=origin), extended, linear.family, params, penalty
    )
