"""The covariance of a network's weights and its family's ancillary parameters.

With A = J'WJ + diag(penalty), it is ``scale * A^-1``: the classical covariance without a penalty, and the posterior
one with it. Robust covariances are ``A^-1 (meat + scale * penalty) A^-1``, whose last term keeps the uncertainty that
shrinkage would otherwise hide. Covariances are held as factors F, with covariance F F'.
"""

from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.arrow import Elimination
from nnstat.fitting.dispersion_model import DispersionModel
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.dispersion import estimate_dispersion, row_dispersions
from nnstat.inference.covariance.inverses import invert, square_root
from nnstat.inference.covariance.laplace import Laplace, jacobian_width
from nnstat.inference.covariance.rules import InferenceRules
from nnstat.inference.covariance.thinning import enough_rows, thinned
from nnstat.inference.covariance.variance_errors import VarianceErrors, variance_errors

_GRAM_OPERATIONS = 5e10  # for a penalised network, beyond which a weighted sample of the rows stands in for them
_UNIDENTIFIED = 1e-4  # the share of a gradient's length that may lie in the null space


@dataclass(frozen=True, eq=False)
class Posterior:
    """A network with its uncertainty.

    Attributes
    ----------
    network
    factor : (P, k)
        The covariance of the network's estimates is ``factor @ factor.T``.
    null_space : (P, z)
        Directions in which the data and the penalty say nothing, orthonormal once multiplied by `lengths`.
    lengths : (P,)
        The square root of A's diagonal.
    edf
        The trace of the hat matrix, and one for each of the family's ancillary parameters.
    scale
        The dispersion, in the standardised deviance's units.
    residual_covariance : (m, m)
        Of the Pearson residuals, as the model takes it to be. Its diagonal averages `scale`.
    dispersion_line : (2,)
        The dispersion of a count is a line in its variance under the family. Elsewhere the slope is 0.
    deviance
        Standardised.
    is_scale_estimated
        Whether the dispersion comes from the residuals, and not from the family or the user.
    elimination
        How any random effects follow the estimates, and their variance given those.
    is_heteroskedastic
        Whether the errors allow for a dispersion that the rows' weights do not hold.
    variance_errors
        Those of any random effects' covariances. What they add to the estimates' covariance is in `factor`.
    random_edf
        The random effects' part of `edf`.
    """

    network: Network
    factor: Floats
    null_space: Floats
    lengths: Floats
    edf: float
    scale: float
    residual_covariance: Floats
    dispersion_line: Floats
    deviance: float
    is_scale_estimated: bool
    elimination: Elimination | None = None
    is_heteroskedastic: bool = False
    variance_errors: VarianceErrors | None = None
    random_edf: float = 0.0

    @property
    def is_held(self) -> Flags:
        """Which estimates are ancillary parameters at a bound. They have no error, and add none to others."""
        return (np.arange(len(self.factor)) >= len(self.network.params)) & ~self.factor.any(axis=1)

    def identified(self, gradients: Floats) -> Flags:
        """Which functions, given their gradients (P, k) by the estimates, the data determine."""
        if not self.null_space.size:
            return np.ones(gradients.shape[1], bool)
        gradients = gradients * ~self.is_held[:, None]
        outside = np.linalg.norm(self.null_space.T @ gradients, axis=0)
        return outside <= _UNIDENTIFIED * np.linalg.norm(gradients / self.lengths[:, None], axis=0)

    @property
    def marginal_edf(self) -> float:
        """The parameters of the marginal likelihood: the covariances of any random effects, in place of the effects."""
        return self.edf - self.random_edf + sum(len(term.pairs) for term in self.network.predictor.random)

    def satterthwaite(self, gradients: Floats, is_joint: bool = False) -> Floats:
        """The degrees of freedom (E,) of functions in a mixed model, given their gradients (P or P + effects, E).

        They are 2 V^2 / Var(V) for an estimated variance V (Giesbrecht and Burns, 1985). If `is_joint`, one number
        serves the F test of all, and V is the sum of the variances of their uncorrelated, standardised combinations.
        """
        assert self.elimination is not None and self.variance_errors is not None
        size = len(self.factor)
        gradients = np.pad(gradients, [(0, size + len(self.network.effects) - len(gradients)), (0, 0)])
        reduced = self.elimination.reduced(gradients)
        moves = self.variance_errors.moves
        representers = (self.factor @ (self.factor.T @ reduced) - moves @ (moves.T @ reduced)) / self.scale
        representers = self.elimination.completed(representers, gradients)
        if is_joint:
            root = invert(np.nan_to_num(gradients.T @ representers)).root
            gradients = gradients @ root
            representers = representers @ root
        variances = self.scale * np.sum(gradients * representers, axis=0)
        changes = self.variance_errors.of_variances(self.network, self.scale, variances, representers[size:])
        if is_joint:
            variances = variances.sum(keepdims=True)
            changes = changes.sum(axis=1, keepdims=True)
        return np.fmax(np.nan_to_num(2 * variances**2 / np.sum(changes**2, axis=0), nan=np.inf, posinf=np.inf), 1)

    @property
    def has_plain_noise(self) -> bool:
        """Whether the model takes the score's covariance to be the scale times J'WJ."""
        is_one_dispersion = (
            len(self.network.family.responses) == 1 and not np.ptp(self.residual_covariance.diagonal()) > 0
        )
        return is_one_dispersion and not (self.dispersion_line[1] or self.is_heteroskedastic)

    def laplace(self, data: Data[Observations], dependence: Dependence) -> Laplace:
        """The network with the root of A^-1, which a plain covariance already holds."""
        is_plain = not dependence.is_robust and self.has_plain_noise and not len(self.network.family.ancillary)
        if is_plain and self.scale > 0 and self.variance_errors is None:
            return Laplace(self.network, self.factor / np.sqrt(self.scale), self.elimination)
        return Laplace.at(self.network, data).inverted()


def find_posterior(
    network: Network, data: Data[Observations], rules: InferenceRules, dispersion_model: DispersionModel | None = None
) -> Posterior:
    """A fitted network's covariance. `dispersion_model` is one that the rows' weights do not hold."""
    dependence = rules.dependence
    rows = data
    if network.predictor.hidden and network.penalty.any() and not (network.predictor.random or dependence.links_rows):
        size = enough_rows(network.n_estimates, network.predictor.n_outputs, _GRAM_OPERATIONS)
        rows = thinned(network, data, size) if len(data) > 2 * size else data
    local = Laplace.at(network, rows, observed=rules.information == "observed").inverted()
    assert local.inverse is not None
    edf = local.edf
    noise = estimate_dispersion(network, data, rules.dispersion, edf - len(network.family.ancillary))
    found = Posterior(
        network,
        local.root,
        local.inverse.null_space,
        local.inverse.lengths,
        edf,
        elimination=local.elimination,
        is_heteroskedastic=dispersion_model is not None,
        **noise._asdict(),
    )
    if not 0 < np.trace(noise.residual_covariance) < np.inf:
        return replace(found, factor=local.root * np.sqrt(noise.scale))
    found = replace(found, factor=_factor(local, rows, data, found, rules, dispersion_model))
    if not network.predictor.random:
        return found
    is_profiled = network.family.is_quadratic and noise.is_scale_estimated
    df_resid = data.nobs * network.predictor.n_outputs - local.weights_edf if is_profiled else 0
    errors = variance_errors(local, data, noise.scale * network.inflation, df_resid)
    factor = np.hstack([found.factor, errors.moves])
    if not (network.family.is_quadratic or network.penalty.any() or dependence.is_robust):
        factor = np.hstack([factor, errors.likelihood_bias(local, noise.scale)])
    return replace(found, factor=factor, variance_errors=errors, random_edf=edf - local.weights_edf)


def _factor(
    local: Laplace,
    rows: Data[Observations],
    data: Data[Observations],
    noise: Posterior,
    rules: InferenceRules,
    dispersion_model: DispersionModel | None,
) -> Floats:
    """The factor of the covariance. `rows` are the `data`, or a sample that stands for them."""
    network = local.network
    dependence = rules.dependence
    if not dependence.is_robust and noise.has_plain_noise:
        return local.root * np.sqrt(noise.scale)
    if not dependence.is_robust:
        meat = assumed_meat(local, rows, noise, dispersion_model)
    else:
        local = dependence.marginal(local, rows)
        edf = local.weights_edf if dependence.n_clusters else noise.edf
        meat = dependence.meat(local, rows, edf / len(network.family.responses), rules.jackknife)
        if dependence.n_clusters and local.elimination is not None:
            meat += noise.scale * local.unseen_by_clusters(local.elimination.coupling)
        if rules.bread != rules.information:
            local = Laplace.at(network, data, observed=True).inverted()
    meat += noise.scale * network.inflation * local.prior
    return local.root @ square_root(local.root.T @ meat @ local.root)


def assumed_meat(
    local: Laplace, data: Data[Observations], noise: Posterior, dispersion_model: DispersionModel | None = None
) -> Floats:
    """The covariance of the score with correlated responses, or with a dispersion that grows or is modelled."""
    network = local.network
    line = noise.dispersion_line
    mixing = square_root(noise.residual_covariance.copy())

    def on_block(block: Observations) -> Floats:
        part = network.evaluate(block)
        if line[1]:
            seeds = part.root.copy()
            seeds[:, 0] *= np.sqrt(row_dispersions(noise.network, block, line))
        else:
            seeds = np.einsum("mrn,rs->msn", part.root, mixing)
        if dispersion_model:
            seeds = seeds * np.sqrt(
                dispersion_model.multiples(network.family.linear(part.outputs), block.exog, block.dispersion_exog)
            )
        jacobian = local.jacobian(part.forward, seeds)
        scores = network.family.ancillary_scores(part.outputs, part.rows.y) * block.weights / np.sqrt(block.safe_counts)
        products = jacobian @ jacobian.T
        products[len(network.params) :, len(network.params) :] += scores @ scores.T
        return products

    return data.sum(on_block, jacobian_width(network))
