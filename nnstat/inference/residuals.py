"""Residuals, and the table of observed against predicted classes."""

from typing import Literal

import numpy as np

from nnstat.arrays import Floats
from nnstat.fitting.record import Network
from nnstat.inference.likelihood import Likelihood
from nnstat.inference.statistics import observed_means
from nnstat.network.families import Multinomial
from nnstat.standard.prepare import Observations

Kind = Literal["response", "pearson", "deviance"]


def residuals(network: Network, data: Observations, kind: Kind) -> Floats:
    """Residuals (k, n) in the data's units, as in GLM: of one observation in each row, with its variance weight."""
    mean = network.predict(data.exog, data.offset)
    raw = observed_means(network, data) - mean
    if kind == "response":
        return raw if data.trials is None else np.where(data.trials > 0, raw, np.nan)
    weights = data.weights / np.where(data.counts > 0, data.counts, 1)
    if kind == "pearson":
        return raw * np.sqrt(weights / network.family.base.variance(mean))
    likelihood = Likelihood(network, data, 1.0, False)
    sizes = np.sqrt(np.maximum(likelihood.unit_deviances, 0) * likelihood.deviance_units[:, None] * weights)
    return sizes if isinstance(network.family, Multinomial) else sizes * np.sign(raw)


def confusion(network: Network, data: Observations, threshold: float) -> Floats:
    """The number of observations of each class (rows) that are predicted to be of each (columns)."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be a chance from 0 to 1, not {threshold!r}.")
    chances, observed = network.predict(data.exog, data.offset), observed_means(network, data)
    if len(chances) == 1:
        predicted, observed = chances[0] > threshold, np.vstack([1 - observed, observed])
    else:
        predicted = chances.argmax(axis=0)
    counts = data.counts if data.trials is None else data.counts * data.trials
    table = np.array([np.bincount(predicted, counts * shares, len(observed)) for shares in observed])
    return table.round().astype(int) if np.abs(table - table.round()).max() < 1e-6 else table
