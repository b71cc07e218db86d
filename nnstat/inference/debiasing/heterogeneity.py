"""The posterior from which each row's effect of one variable is read.

A fit leaves out the interactions that are too weak to help its predictions, and its own posterior is then sure that
they are zero. So the wider model holds the variable's product with every other, as Hahn, Murray and Carvalho's (2020)
treatment function does, with prior variances that the evidence chooses.
"""

from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.fitting.arrow import Elimination
from nnstat.fitting.network import Network
from nnstat.inference.covariance.inverses import invert, square_root
from nnstat.inference.covariance.layer_pairs import has_many_outputs
from nnstat.inference.debiasing.dictionary import Roles
from nnstat.inference.debiasing.one_step import Correction, Step, with_covariances
from nnstat.inference.debiasing.smoothing import Blocks

_DRAWS = 500
_ROUGH_DRAWS = 20  # for variances that are either negligible or overwhelming


class WidePosterior(NamedTuple):
    """A wider model's posterior, linearised at `network`. It answers as a `Posterior` does.

    Attributes
    ----------
    network, elimination, scale
    factor : (P, k)
        The covariance of the estimates is ``factor @ factor.T``.
    unidentified : (P, z)
        The same for the directions in which only a flat prior bounds them.
    shift
        From the network's estimates, and then its random effects, to the mode.
    """

    network: Network
    elimination: Elimination | None
    scale: float
    factor: Floats
    unidentified: Floats
    shift: Floats

    def identified(self, gradients: Floats) -> Flags:
        """Which functions, given their gradients (P, k), the data determine."""
        whole, flat = (np.sum((factor.T @ gradients) ** 2, axis=0) for factor in (self.factor, self.unidentified))
        return is_determined(whole, flat)


def is_determined(whole: Floats, flat: Floats) -> Flags:
    """Whether a flat prior gives less than half of each variance."""
    return flat <= whole / 2


def wide_posterior(correction: Correction, name: str) -> WidePosterior:
    """The posterior of a correction whose dictionary holds the products of one variable with the others."""
    network = correction.network
    core = correction.core
    ridge = _ridge(correction, name)
    used = np.flatnonzero(np.isfinite(ridge))
    curvature = correction.remainder[used][:, used] + np.diag(ridge[used])
    added_root = invert(curvature).root if len(used) else curvature
    rank = correction.root.shape[1]
    root = np.zeros((network.n_estimates, rank + added_root.shape[1]))
    root[core, :rank] = correction.root
    root[core, rank:] = -correction.root @ (correction.overlap[used].T @ added_root)
    root[correction.added[used], rank:] = added_root

    moves = -network.params[correction.added]
    moves[used] += added_root @ (added_root.T @ correction.added_score[used])
    shift = np.zeros(network.n_estimates)
    shift[correction.added] = moves
    gradient = correction.reduced(correction.gradient)[core]
    shift[core] = correction.root @ (correction.root.T @ gradient - correction.overlap.T @ moves)
    rho = root
    if (elimination := correction.elimination) is not None:
        shift = elimination.completed(shift, correction.gradient)
        rho = np.vstack([root, -elimination.coupling @ root])

    prior = correction.prior.copy()
    prior[correction.added[used]] = ridge[used]
    size = root.shape[1]
    whitened = Step.of(network, np.zeros(size), rho, np.eye(size), np.sqrt(prior)[:, None] * rho, correction.flat)
    [found] = with_covariances([whitened], correction.noise)
    factor = square_root(np.nan_to_num(found.estimates.covariance))
    unidentified = square_root(found.unidentified)
    if has_many_outputs(network) and size > SMALL_SAMPLE:
        factor = _draws(factor, _DRAWS)
        unidentified = _draws(unidentified, _ROUGH_DRAWS)
    return WidePosterior(network, elimination, correction.noise.scale, root @ factor, root @ unidentified, shift)


def _draws(factor: Floats, count: int) -> Floats:
    """A factor of fewer columns, whose standard errors have the relative error ``1 / sqrt(2 count)``."""
    return factor @ np.random.default_rng(0).normal(size=(factor.shape[1], count)) / np.sqrt(count)


def _ridge(correction: Correction, name: str) -> Floats:
    """The added weights' prior precisions: those for the average effect, and looser ones for the modifiers.

    The evidence is read twice, with a variance for each modifier and with one for all, and the two are averaged. So a
    strong modifier stands out, and many weak ones still widen the intervals.
    """
    dictionary = correction.dictionary
    outputs = correction.network.predictor.n_outputs
    ridge = correction.ridge(dictionary.wide_variances(Roles((name,)), correction.trust))
    is_modifier = (dictionary.holds[name] & ~dictionary.is_curve).repeat(outputs) & (correction.information > 0)
    is_other = np.isfinite(ridge) & ~is_modifier
    used = np.flatnonzero(is_modifier | is_other)
    curvature = correction.remainder[used][:, used] + np.diag(np.where(is_other, ridge, 0)[used])
    precisions = (correction.information * (1 + dictionary.orders.repeat(outputs)) ** 2)[is_modifier]
    terms = dictionary.terms.repeat(outputs, axis=0)[is_modifier]
    variances = 1 / ridge[is_modifier]
    for labels in (terms, 0 * terms):
        blocks = Blocks.of(np.flatnonzero(is_modifier[used]), labels, precisions)
        variances += 0.5 / blocks.estimated(curvature, correction.added_score[used], correction.noise.scale).penalty
    ridge[is_modifier] = 1 / variances
    return ridge
