"""Choose the units of one hidden layer from the logistic basis."""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.starts.maxr import Subset

_CELLS = 2**22  # candidate values held at once


def choose_units(
    candidates: Floats, sources: Floats, targets: Floats, weights: Floats, width: int, bias: bool, ridge: float
) -> Floats:
    """Pick by MAXR the candidates that best fit the targets.

    Parameters
    ----------
    candidates : (1 + sources, C)
        Logistic weights.
    sources : (1 + sources, n)
        The layer below, under a row of ones.
    targets : (m, n)
    weights : (n,)
    width
        How many units to pick.
    bias
        Whether the layer above has a bias. Without one, a unit and its mirror image differ, and both are offered.
    ridge
        The decay on the outgoing weights.

    Returns
    -------
    (1 + sources, width)
        Weights of tanh units.
    """
    candidates = candidates / 2 if bias else np.hstack([candidates, -candidates]) / 2
    root = np.sqrt(weights, dtype=float)

    def prepare(values: Floats) -> Floats:
        if bias:
            values -= (values @ weights / weights.sum())[:, None]
        values *= root
        return values

    def values_of(units: Floats) -> Floats:
        values = np.tanh(units.T @ sources)
        return prepare(values if bias else values + 1)

    responses = prepare(targets.astype(float))
    room = max(_CELLS // len(weights), 4 * width)
    if candidates.shape[1] > room:
        chunks = map(values_of, np.array_split(candidates, candidates.shape[1] // room + 1, axis=1))
        fits = [np.sum((chunk @ responses.T) ** 2, axis=1) / (np.sum(chunk**2, axis=1) + 1e-9) for chunk in chunks]
        candidates = candidates[:, np.argsort(-np.concatenate(fits), kind="stable")[:room]]
    # The floor on the ridge keeps out curves that are flat over the data, which only huge weights could use.
    subset = Subset(values_of(candidates), responses, max(ridge, 1e-12 * weights.sum()))
    for _ in subset.grow(width):
        pass
    others = np.setdiff1d(np.arange(candidates.shape[1]), subset.selected)
    return candidates[:, np.resize(np.concatenate([subset.selected, others]).astype(int), width)]
