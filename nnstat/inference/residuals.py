"""Residuals, and the table of observed against predicted classes."""

from typing import Literal

import numpy as np

from nnstat._util.arrays import Floats, every_class
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.inference.likelihood import unit_deviances

ResidualKind = Literal["response", "pearson", "deviance"]


def residuals(network: Network, block: Observations, kind: ResidualKind) -> Floats:
    """Residuals (k, n) in the data's units, as in GLM: of one observation in each row, with its variance weight."""
    family = network.family
    outputs = network.forward(block.exog, block.offset)[1]
    raw = family.residuals(outputs, block.endog)
    if kind == "response":
        return raw if block.trials is None else np.where(block.trials > 0, raw, np.nan)
    if kind == "pearson":
        return raw * np.sqrt(block.unit_weights / family.residual_variance(outputs, block.endog))
    if not family.has_deviance:
        family.refuse("deviance residuals")
    sizes = np.sqrt(np.maximum(unit_deviances(network, block), 0) * family.deviance_units[:, None] * block.unit_weights)
    return sizes * np.sign(raw) if len(sizes) == len(raw) else sizes


def confusion(network: Network, data: Data[Observations], threshold: float) -> Floats:
    """The number of observations of each class (rows) that are predicted to be of each (columns)."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")

    def on_block(block: Observations) -> Floats:
        observed = every_class(network.family.observed(block.endog))
        predicted = likeliest(network.family.mean(network.forward(block.exog, block.offset)[1]), threshold)
        return np.array([np.bincount(predicted, block.sizes * shares, len(observed)) for shares in observed])

    table = data.sum(on_block)
    return table.round().astype(int) if np.abs(table - table.round()).max() < 1e-6 else table


def likeliest(probabilities: Floats, threshold: float = 0.5) -> Floats:
    """The code of the class to predict. One row of probabilities is that of the second of two classes."""
    return (probabilities[0] > threshold).astype(int) if len(probabilities) == 1 else probabilities.argmax(axis=0)
