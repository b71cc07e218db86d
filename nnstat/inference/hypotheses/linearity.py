"""A score test of the linear model against curves and products of its columns (Ramsey, 1969; Neyman, 1937).

The added columns do not depend on the response, so for least squares with normal errors the F is exact. Where there are
too few rows or clusters to test them at once, they are tested in batches, which Simes' rule combines.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from statsmodels.stats.contrast import ContrastResults

from nnstat._util.arrays import ROUNDING, Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.observations import Observations
from nnstat.data.order import RowOrder
from nnstat.design import Term
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.estimates import Estimates, Test, simes
from nnstat.inference.covariance.inverses import RANK_TOLERANCE, invert
from nnstat.inference.covariance.laplace import Laplace, widened
from nnstat.inference.covariance.posterior import Posterior, assumed_meat
from nnstat.inference.debiasing.bases import LOW_ORDER, gram_schmidt
from nnstat.inference.debiasing.candidates import MOST_COLUMNS, Candidates
from nnstat.inference.hypotheses.tested_rows import tested_rows

_PARTS_PER_CONSTRAINT = 4  # rows or clusters; also the most batches
_MOST_PRODUCTS = 45  # those of ten inputs
_MANY = 1e9  # degrees of freedom that make an F a chi-square


def linearity_test(
    linear: Posterior, terms: Sequence[Term], known: Observations, rows: RowOrder, dependence: Dependence
) -> ContrastResults:
    """Test a linear model's estimate against the curves that some terms allow. The F is exact for least squares."""
    outputs = linear.network.predictor.n_outputs
    data, dependence = tested_rows(known, rows, dependence, outputs)
    df = dependence.score_df(data.counts.sum(), linear.edf, outputs)
    at_once = max(int(df / (_PARTS_PER_CONSTRAINT * outputs) + ROUNDING), 1)
    most = min(_PARTS_PER_CONSTRAINT * at_once, max(MOST_COLUMNS // outputs, 1))
    network = _extended(linear.network, terms, rows.distinct(known).head(SMALL_SAMPLE), most)
    if len(network.params) == len(linear.network.params) or not df > outputs or not linear.scale > 0:
        return ContrastResults(F=np.nan, df_num=0, df_denom=df)
    score, covariance = _efficient_score(linear, network, data, dependence)
    is_known = not (dependence.is_robust or network.family.has_scale or linear.is_scale_estimated)
    batches = np.array_split(np.arange(len(score)).reshape(-1, outputs), -(-len(score) // (at_once * outputs)))
    parts = _MANY if is_known else df
    tests = [
        _f_test(score[batch], covariance[np.ix_(batch, batch)], parts, dependence.is_design_based)
        for batch in map(np.ravel, batches)
    ]
    best = simes(tests)
    if len(tests) > 1 and best.pvalue > RANK_TOLERANCE:  # the F that has the adjusted p-value, while that has digits
        best = best._replace(statistic=stats.f.isf(best.pvalue, best.df_constraint, best.df_denom))
    return best.results


def _f_test(score: Floats, covariance: Floats, parts: float, is_centred: bool) -> Test:
    """The covariance comes from the residuals under the hypothesis, so the score's own share is taken out of it.

    A survey's is centred within strata, and so holds no such share. Its F is that of Hotelling's T-squared.
    """
    whitened = score @ invert(covariance).root
    rank = len(whitened)
    share = 1 if is_centred else whitened @ whitened
    left = max(parts - share, RANK_TOLERANCE * parts) / (parts - rank)
    return Estimates(whitened, left * np.eye(rank), np.full(rank, parts - rank), is_exact=True).test()


def _efficient_score(
    linear: Posterior, network: Network, data: Observations, dependence: Dependence
) -> tuple[Floats, Floats]:
    """The added inputs' score, less what the estimated weights take from it, and its covariance."""
    whole = Laplace.at(network, data)
    matrix = whole.information
    added = np.arange(len(linear.network.params), len(network.params))
    local = dependence.marginal(whole.inverted(np.setdiff1d(np.arange(len(matrix)), added)), data)
    efficient = np.eye(len(matrix))[added] - local.overlap(added) @ local.root.T
    if dependence.is_robust:
        meat = dependence.score_covariance(local, data, whole.inverted().root) + linear.scale * local.prior
        if dependence.n_clusters and local.elimination is not None:
            meat += linear.scale * local.unseen_by_clusters(local.elimination.coupling)
    elif linear.has_plain_noise:
        meat = linear.scale * (matrix + np.diag(local.penalty))
    else:
        meat = assumed_meat(local, data, linear) + linear.scale * local.prior
    total = local.score - local.penalty * np.pad(network.params, (0, len(network.family.ancillary)))
    return efficient @ total, efficient @ meat @ efficient.T


def _extended(linear: Network, terms: Sequence[Term], sample: Observations, most: int) -> Network:
    """The linear model with at most so many further columns, whose weights are zero.

    They are the parabolas, the plain products of the inputs that come first in x, and then the other gentle curves.
    """
    candidates = Candidates(linear, terms, sample, MOST_COLUMNS)
    orders = candidates.curve_orders
    curves = np.column_stack([candidates.curve_atoms, 0 * orders])
    later, earlier = np.nonzero(np.tril(candidates.may_meet))
    products = np.column_stack([earlier, later])[:_MOST_PRODUCTS]
    gentle = (curves[orders == order] for order in range(2, LOW_ORDER + 2))
    table = np.vstack([curves[orders == 1], products, *gentle])[: 2 * most]
    if not len(table):
        return linear
    present = candidates.x[candidates.linear_rows]
    values = np.vstack([present, candidates.columns(table).values(candidates.x)])
    gram = (values * sample.counts) @ values.T
    kept = gram_schmidt(gram, np.diag(gram))[1] - len(present)
    return widened(linear, candidates.columns(table[kept[kept >= 0][:most]]))
