"""What release 0.1.0 inferred from the rows, where today's rules differ. A file of format 1 may not hold it yet."""

from dataclasses import replace

import numpy as np

from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.fitting.network import Network
from nnstat.inference.covariance.posterior import Posterior, find_posterior
from nnstat.inference.statistics import fit_statistics


@computing()
def complete(analysis: Analysis) -> Analysis:
    """Give an analysis the covariances and statistics that the release would have computed from its rows."""
    known = analysis.computed
    family = analysis.family
    is_ridge = analysis.specification.options.hidden == () and not analysis.specification.is_classical
    if (analysis.settings.dispersion == "clear" or is_ridge) and "posteriors" not in known:
        posteriors = [_posterior(analysis, replace(network, family=family)) for network in analysis.fit.networks]
        analysis.knowing({"posterior": posteriors[0], "posteriors": posteriors})
    if len((estimated := analysis.specification.family).extras) and "statistics" not in known:
        # The errors took alpha as known, but the null model had an alpha of its own.
        extras = estimated.unconstrained_extras(np.array(list(family.facts.values())))
        posterior = replace(analysis.posterior, network=replace(analysis.network, family=family.with_extras(extras)))
        pooled = not analysis.specification.options.scale_responses
        centred = analysis.design.intercept
        analysis.knowing({"statistics": fit_statistics(posterior, analysis.pilot, analysis.pilot, pooled, centred)})
    return analysis


def _posterior(analysis: Analysis, network: Network) -> Posterior:
    """The release counted every row in full towards the dispersion, however few events it expected."""
    data = analysis.pilot
    options = analysis.specification.options
    outputs = network.predictor.n_outputs
    network = network if options.penalty is None else replace(network, inflation=1.0)
    robust = analysis.settings.robust
    is_flexible = options.hidden != ()
    if analysis.settings.dispersion != "clear":
        return find_posterior(network, data, analysis.settings.dispersion, robust, is_flexible)
    scale = find_posterior(network, data, "estimate", robust, is_flexible).scale
    used = data[np.flatnonzero(data.counts)]
    part = network.evaluate(used)
    counts = used.counts
    information = np.sum(part.root**2, axis=-2) / counts
    error = np.sqrt(np.sum((2 + 1 / np.maximum(information, 0.05)) @ counts)) / (outputs * counts.sum())
    scale = scale if scale > max(1.3, 1 + 3.1 * error) else 1.0
    slope = centre = 0.0
    if is_flexible and scale > 1 and outputs == 1:
        mean = network.family.mean(part.outputs)[0]
        variance = np.maximum(network.family.variance(mean), 1e-300)
        sizes = used.unit_weights * variance
        squares = used.unit_weights * (used.endog[0] - mean) ** 2 / variance
        centre = np.average(sizes, weights=counts)
        steepest = (scale - 1) / centre
        weights = counts * (sizes - centre) / (1 + steepest * sizes) ** 2
        excess = scale * (squares / np.average(squares, weights=counts) - 1)
        slope = np.clip(weights @ excess / (weights @ (sizes - centre) + 1e-12), 0, steepest)
    return find_posterior(network, data, scale, robust, is_flexible, np.array([scale - slope * centre, slope]))
