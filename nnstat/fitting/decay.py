"""Weight decay by groups of weights, estimated from the evidence (MacKay, 1992).

The weights of a group have a normal prior with precision alpha, which makes their decay alpha times the dispersion.
The evidence is greatest where ``alpha = effective parameters / sum of squared weights`` in each group. Left alone,
that rule drifts to huge output weights that cancel each other, which fit as polynomials do and extrapolate as badly.
So the prior variances of a layer's outgoing weights may add up to no more than the outputs' own likely variance.
"""

from collections.abc import Mapping

import numpy as np

from nnstat.arrays import Floats, Integers
from nnstat.fitting.scaling import Scaling
from nnstat.network.architecture import Architecture, join

FREE, HIDDEN_BIASES, INNER_WEIGHTS, OUTPUT_WEIGHTS, FIRST_INPUT = range(5)
_KINDS = {HIDDEN_BIASES: "(hidden biases)", INNER_WEIGHTS: "(inner weights)", OUTPUT_WEIGHTS: "(output weights)"}

K = dict(start=2.0, out=2.0, cls=0.1, cap=300.0, amax=30.0, inner=0.1)


def weight_groups(architecture: Architecture, input_groups: Integers) -> Integers:
    """The group (P,) of each weight. Output biases and skip weights are free."""
    layers = [np.full(shape, INNER_WEIGHTS) for shape in architecture.shapes]
    for layer in layers:
        layer[0] = HIDDEN_BIASES
    layers[0][1:] = FIRST_INPUT + input_groups[:, None]
    if architecture.hidden:
        layers[-1][1:] = FREE
        layers[-1][1 : 1 + architecture.hidden[-1]] = OUTPUT_WEIGHTS
    elif architecture.skip:
        layers[0][1:] = FREE
    layers[-1][0] = FREE
    return join(layers)


def uniform(input_groups: Integers, value: float) -> Floats:
    """One value for every group that is not free."""
    values = np.full(FIRST_INPUT + input_groups.max(initial=-1) + 1, value)
    values[FREE] = 0
    return values


def updated_precisions(precisions: Floats, groups: Integers, shares: Floats, params: Floats, linear: bool) -> Floats:
    """One evidence update, given each weight's share of the effective parameters."""
    counts, squares = (np.bincount(groups, values, len(precisions)) for values in (shares, params**2))
    counts, squares = counts + 1e-9, squares + 1e-12
    inputs = slice(FIRST_INPUT, None)
    if linear:
        # One weight says little about its own prior, so each input borrows one parameter's worth from the rest.
        pooled = squares[inputs].sum() / counts[inputs].sum()
        counts, squares = counts + 1, squares + pooled
    updated = np.clip(counts / squares, precisions / 10, precisions * 10)
    return np.where(np.bincount(groups, minlength=len(precisions)) > 0, updated, precisions)


def bounded(precisions: Floats, architecture: Architecture, has_scale: bool) -> Floats:
    """Precisions within the limits that keep a network smooth, and keep every input within reach of the search."""
    precisions = np.clip(precisions, 1e-3 if has_scale or architecture.hidden else 0.25, 1e6)
    precisions[FREE] = 0
    if hidden := architecture.hidden:
        inputs = precisions[FIRST_INPUT:]
        inputs /= max(1, inputs.min() / (K["amax"] * max(1, architecture.n_inputs / 10)))
        np.minimum(inputs, K["cap"] * inputs.min(), out=inputs)
        least = K["out"] * hidden[-1] * (1 if has_scale else K["cls"] / 2)
        precisions[OUTPUT_WEIGHTS] = np.clip(precisions[OUTPUT_WEIGHTS], least, max(least, 100))
        precisions[INNER_WEIGHTS] = np.clip(precisions[INNER_WEIGHTS], K["inner"] * hidden[0], 100)
        precisions[HIDDEN_BIASES] = min(precisions[HIDDEN_BIASES], 4)
    return precisions


def decay_by_name(
    decay: Floats, architecture: Architecture, scaling: Scaling, terms: Mapping[int, str]
) -> dict[str, float]:
    """The decay of each group that the network has, given the term of each design column."""
    first_columns = scaling.matrix.indices[scaling.matrix.indptr[:-1]]
    inputs = sorted(zip(first_columns, scaling.groups))
    names = {FIRST_INPUT + group: terms[column] for column, group in inputs} | _KINDS
    present = set(weight_groups(architecture, scaling.groups))
    return {name: float(decay[group]) for group, name in names.items() if group in present}
