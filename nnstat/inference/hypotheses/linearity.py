"""A score test of the linear model against networks (Lee, White and Granger, 1993).

Hidden weights are not identified where the linear model holds, so a likelihood ratio is not chi-square. Instead the
leading principal components of many fixed logistic units, less their linear parts, are offered as further inputs.
Where there are too few rows or clusters to test them at once, they are tested in batches, with Sidak's bound, and the
statistic is the F that has the adjusted p-value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from statsmodels.stats.contrast import ContrastResults

from nnstat._util.arrays import Floats, Integers, winsorised
from nnstat.data.observations import Observations
from nnstat.data.order import RowOrder
from nnstat.design import Term
from nnstat.fitting.network import Network
from nnstat.inference.averages.population import sizes
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.estimates import Test
from nnstat.inference.covariance.inverses import invert
from nnstat.inference.covariance.laplace import Laplace, curvature, widened
from nnstat.inference.covariance.posterior import Posterior, assumed_meat
from nnstat.inference.debiasing.dictionary import Harmonics
from nnstat.predictor.features import Features, Stacked

_BASIS_ROWS = 2000
_LEAST_ROWS = 20_000
_MOST_CONSTRAINTS = 400
_PARTS_PER_CONSTRAINT = 4
_MOST_BATCHES = 4
_LEAST_PVALUE = 1e-12  # below which an F's quantile loses its digits, and the adjustment hardly moves it
_MANY = 1e9  # degrees of freedom that make an F a chi-square
_SHIFTS = np.array([-1.0, 0.0, 1.0])


def _along(mixed: Floats, x: Floats) -> Floats:
    return np.vstack([x[1:].repeat(len(_SHIFTS), axis=0), mixed @ x[1:]])


class _Units(NamedTuple):
    """Fixed units: one for each shift along each input, then one along each of some `mixed` directions."""

    mixed: Floats
    slopes: Floats
    biases: Floats

    def values(self, x: Floats) -> Floats:
        sums = _along(self.mixed, x)
        sums *= self.slopes[:, None]
        sums += self.biases[:, None]
        return np.tanh(sums, out=sums)


@dataclass(frozen=True, eq=False)
class _Components(Features):
    """Combinations (components, units) of fixed units along some rows of x, less those of the rows themselves."""

    inputs: Integers
    units: _Units
    combinations: Floats
    linear_parts: Floats
    groups: Integers

    def values(self, x: Floats) -> Floats:
        x = x[self.inputs]
        return self.combinations @ self.units.values(x) - self.linear_parts @ x


def linearity_test(
    linear: Posterior, terms: Sequence[Term], known: Observations, rows: RowOrder, dependence: Dependence
) -> ContrastResults:
    """Test a linear model's estimate against the curves that some terms allow. The F is exact for least squares."""
    data = known
    outputs = linear.network.predictor.n_outputs
    order = rows.rows
    size = max(_LEAST_ROWS // outputs, 2 * _BASIS_ROWS, len(order) // 8)
    if not dependence.is_ordered and len(order) > size:
        data = data[order[:size]]
        dependence = dependence.on(order[:size], data.counts)
    spare = dependence.score_df(data.counts.sum(), linear.edf, outputs)
    at_once = max(int(spare / (_PARTS_PER_CONSTRAINT * outputs)), 1)
    most = min(_MOST_BATCHES * at_once, max(_MOST_CONSTRAINTS // outputs, 1))
    network = _extended(linear.network, terms, rows.distinct(known).head(_BASIS_ROWS), most)
    if len(network.params) == len(linear.network.params) or not spare > outputs or not linear.scale > 0:
        return ContrastResults(F=np.nan, df_num=0, df_denom=spare)
    score, covariance = _efficient_score(linear, network, data, dependence)
    is_known = not (dependence.is_robust or network.family.has_scale or linear.is_scale_estimated)
    batches = np.array_split(np.arange(len(score)).reshape(-1, outputs), -(-len(score) // (at_once * outputs)))
    tests = [_f_test(score[b], covariance[np.ix_(b, b)], _MANY if is_known else spare) for b in map(np.ravel, batches)]
    best = min(tests, key=lambda test: np.nan_to_num(test.pvalue, nan=2))
    if len(tests) == 1 or np.isnan(best.pvalue):
        return best
    pvalue = Test(pvalue=best.pvalue).among(len(tests)).pvalue
    ratio = stats.f.isf(pvalue, best.df_num, best.df_denom) if pvalue > _LEAST_PVALUE else best.statistic
    return Test(ratio, pvalue, best.df_num, best.df_denom).results


def _f_test(score: Floats, covariance: Floats, parts: float) -> ContrastResults:
    """The covariance comes from the same residuals as the score, which bounds the chi-square by `parts`."""
    whitened = score @ invert(covariance).root
    statistic = whitened @ whitened
    rank = len(whitened)
    ratio = statistic / rank * (parts - rank) / np.maximum(parts - statistic, 1e-12 * parts)
    return ContrastResults(F=float(ratio), df_num=rank, df_denom=parts - rank)


def _efficient_score(
    linear: Posterior, network: Network, data: Observations, dependence: Dependence
) -> tuple[Floats, Floats]:
    """The added inputs' score, less what the estimated weights take from it, and its covariance."""
    matrix, intercepts, score = curvature(network, data)
    added = np.arange(len(linear.network.params), len(network.params))
    kept = np.setdiff1d(np.arange(len(matrix)), added)
    local = Laplace(network, np.zeros((len(matrix), 0)), intercepts)
    inverse = invert((matrix + np.diag(local.penalty))[np.ix_(kept, kept)]).root
    root = np.zeros((len(matrix), inverse.shape[1]))
    root[kept] = inverse
    local = replace(local, root=root)
    efficient = np.eye(len(matrix))[added] - matrix[added] @ root @ root.T
    if dependence.is_robust:
        bread = invert(matrix + np.diag(local.penalty)).root
        meat = dependence.score_covariance(local, data, bread) + linear.scale * local.prior
    elif linear.has_plain_noise:
        meat = linear.scale * (matrix + np.diag(local.penalty))
    else:
        meat = assumed_meat(local, data, linear) + linear.scale * local.prior
    total = score - local.penalty * np.pad(network.params, (0, len(network.family.ancillary)))
    return efficient @ total, efficient @ meat @ efficient.T


def _extended(linear: Network, terms: Sequence[Term], sample: Observations, most: int) -> Network:
    """The linear model with at most so many further inputs, whose weights are zero."""
    free = [column for term in terms if term.kind.may_be_nonlinear for column in term.columns]
    read = np.append(0, linear.scaling.rows_of(free))
    inputs = len(read) - 1
    shares = sizes(sample) / sizes(sample).sum()
    whole = linear.scaling.standardise(sample.exog)
    x = whole[read]
    count = min(most, 4 * inputs + inputs * (inputs - 1) // 2, 2 * inputs + 40)
    if not count:
        return linear
    # The inputs are in an order of their own, so these directions do not depend on the formula's.
    mixed = np.random.default_rng(0).normal(size=(min(3 * count, 120), inputs))
    along = _along(mixed, np.array([winsorised(values, shares) for values in x]))
    centres = along @ shares
    sds = np.maximum(np.sqrt((along - centres[:, None]) ** 2 @ shares), 1e-8)
    units = _Units(mixed, 1 / sds, -centres / sds - np.resize(_SHIFTS, len(along)))
    roots = np.sqrt(shares)
    values = units.values(x) * roots
    x = x * roots
    inverse = invert(x @ x.T).root
    linear_parts = values @ x.T @ inverse @ inverse.T
    values -= linear_parts @ x
    lengths = np.linalg.norm(values, axis=1)
    lengths = np.where(lengths > 1e-4, lengths, np.inf)
    values /= lengths[:, None]
    variances, vectors = linalg.eigh(values @ values.T, subset_by_index=[max(len(values) - count, 0), len(values) - 1])
    kept = variances > 1e-6
    mixtures = (vectors[:, kept] / np.sqrt(variances[kept])).T / lengths
    components = _Components(read, units, mixtures, mixtures @ linear_parts, np.zeros(len(mixtures), int))
    return widened(linear, Stacked((Harmonics.learn(whole, terms, linear.scaling, most=1), components)))
