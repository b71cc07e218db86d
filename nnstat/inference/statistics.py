"""Statistics of fit, in the data's own units."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.convergence import converge
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.network import Network
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import LINEAR_DAMPING
from nnstat.fitting.quadrature import LevelPosteriors, separate_share
from nnstat.fitting.start import null_evaluation
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.likelihood import Likelihood
from nnstat.predictor.layout import Predictor
from nnstat.predictor.scaling import Scaling

_NULL_STEPS = 200
_NULL_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Statistics:
    """Numbers that sum up a fit. `scales` and `rsquareds` have an entry for each response."""

    llf: float
    llnull: float
    deviance: float
    null_deviance: float
    ssr: float
    rmse: float
    rsquared: float
    prsquared: float
    rsquareds: tuple[float, ...]
    scales: tuple[float, ...]


def fit_statistics(
    posterior: Posterior, data: Data[Observations], plain: Data[Observations], pooled: bool, centred: bool
) -> Statistics:
    """Compute them all. Several responses' R-squared is their mean, or if `pooled` that of their total.

    Sums of squares are of the `plain` rows, which no modelled dispersion has weighted.
    """
    network = posterior.network
    family = network.family
    outputs = data.transformed(partial(_with_outputs, network))
    reader = _reader(network)
    bare = data.transformed(lambda block: replace(block, exog=block.exog[:, :0], columns={}))
    fitted = Likelihood(reader, outputs, posterior.scale, pooled)
    null_network = _null_network(network, bare)
    null = Likelihood(replace(null_network, family=family), bare, posterior.scale, pooled)
    deviance, null_deviance = (part.deviances * family.deviance_units for part in (fitted, null))
    llf = fitted.total() + (_integration(posterior, data, fitted) if network.predictor.random else 0)
    llnull = replace(null, network=null_network).total()
    ssr, unweighted, total = _squares(reader, outputs, centred) if plain is data else _squares(network, plain, centred)
    is_total = pooled or len(family.responses) == 1
    if not (family.is_continuous or family.is_censored):
        explained = 1 - llf / llnull
    elif family.has_deviance:
        explained = 1 - deviance.sum() / null_deviance.sum()
    else:  # Cox and Snell's, since the likelihood of a density depends on the response's units
        explained = -np.expm1(2 * (llnull - llf) / data.nobs)
    return Statistics(
        llf=llf,
        llnull=llnull,
        prsquared=float(explained),
        deviance=float(deviance.sum()),
        null_deviance=float(null_deviance.sum()),
        ssr=float(ssr.sum()),
        rmse=float(np.sqrt(np.mean(unweighted) / data.nobs)),
        rsquared=float(1 - (ssr.sum() / total.sum() if is_total else np.mean(ssr / total))),
        rsquareds=tuple((1 - ssr / total).tolist()),
        scales=tuple((np.diag(posterior.residual_covariance)[: len(deviance)] * family.deviance_units).tolist()),
    )


def information_criteria(llf: float, edf: float, nobs: float) -> dict[str, float]:
    """Akaike's and Schwarz's, with effective parameters in place of their number."""
    return {"aic": -2 * llf + 2 * edf, "bic": -2 * llf + edf * np.log(nobs)}


def _integration(posterior: Posterior, data: Data[Observations], given: Likelihood) -> float:
    """What takes the log-likelihood at the fitted random effects to the marginal one.

    In the gaussian family that is ``-(n log(1 + u'Lu / deviance) + log det(D / L)) / 2`` for the effects' penalty L
    (Bates and others, 2015, equation 34).
    """
    network = posterior.network
    family = network.family
    penalty = network.effect_penalty
    deviance = given.deviances.sum()
    if family.is_quadratic:
        assert posterior.elimination is not None
        determinant = posterior.elimination.inverse.log_determinant - np.log(penalty).sum()
        cells = data.nobs * len(family.responses)
        return -float(cells * np.log1p(network.effects**2 @ penalty / deviance) + determinant) / 2
    objective = Objective(family, data.transformed(lambda block: block.standardised(network.scaling, family)))
    evaluation = Evaluation(objective, network.predictor, network.all_params[None])
    starts = [where.start for where in network.predictor.random_slices]
    precisions = network.all_penalty[starts] / (posterior.scale * network.inflation)
    scale = float(given.scales.mean())
    assert posterior.elimination is not None
    separate = separate_share(evaluation.arrow.own, posterior.elimination.inverse, penalty)
    return deviance / (2 * scale) + LevelPosteriors(evaluation, precisions, scale, separate).log_integral()


def _with_outputs(network: Network, block: Observations) -> Observations:
    """Rows with the network's outputs for their design, which spares evaluating it in every pass."""
    return replace(block, exog=network.outputs(block.exog, block.offset).T, offset=None, columns={})


def _reader(network: Network) -> Network:
    """The network whose outputs are the design of `_with_outputs`."""
    count = network.predictor.n_outputs
    scaling = Scaling(np.zeros(count), sparse.eye_array(count, format="csr"), np.arange(count))
    weights = np.eye(1 + count, count, -1).ravel()
    return Network(Predictor.plain(count, (), count), scaling, network.family, (), weights, 0 * weights)


def _squares(network: Network, data: Data[Observations], centred: bool) -> tuple[Floats, Floats, Floats]:
    """The sums of squared residuals with and without variance weights, and the weighted total sum of squares."""
    family = network.family
    if family.is_censored:
        return (np.array([np.nan]),) * 3
    centre = data.sum(lambda block: family.observed(block.endog) @ block.weights) / data.total_weight * centred

    def on_block(block: Observations) -> tuple[Floats, Floats, Floats]:
        observed = family.observed(block.endog)
        errors = (observed - family.mean(network.evaluate(block).outputs)) ** 2
        return errors @ block.weights, errors @ block.counts, (observed - centre[:, None]) ** 2 @ block.weights

    return data.sum(on_block)


def _null_network(network: Network, bare: Data[Observations]) -> Network:
    """The model with a bias alone, the offset, and ancillary parameters of its own."""
    family = network.family
    predictor = Predictor.plain(0, (), network.predictor.n_outputs)
    scaling = Scaling(np.zeros(0), network.scaling.matrix[:0, :0], np.zeros(0, int))
    penalty = np.zeros(family.n_outputs)
    objective = Objective(family, bare.transformed(lambda block: block.standardised(scaling, family)))
    found = null_evaluation(objective, predictor)
    if (
        objective.pilot is not objective.rows
        or objective.pilot.offset is not None
        or len(family.ancillary)
        or not family.has_deviance
    ):
        found = converge(found, penalty, _NULL_STEPS, _NULL_TOLERANCE, LINEAR_DAMPING).evaluation
    return Network(predictor, scaling, found.objective.family, (), found.params[0], penalty)
