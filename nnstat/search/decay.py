"""Weight decay by groups of weights, estimated from the evidence (MacKay, 1992).

The weights of a group have a normal prior with some precision, and their decay is that times the dispersion. The
evidence is greatest where ``precision = effective parameters / sum of squared weights`` in each group. Left alone, that
rule drifts to huge output weights that cancel each other, which fit as polynomials do and extrapolate as badly. So the
prior variances of the output weights may add up to no more than the outputs' own likely variance.
"""

from collections.abc import Mapping

import numpy as np

from nnstat.arrays import Flags, Floats, Integers
from nnstat.fitting.point import Point
from nnstat.network.architecture import Architecture, join
from nnstat.standard.scaling import Scaling

FREE, HIDDEN_BIASES, INNER_WEIGHTS, OUTPUT_WEIGHTS, FIRST_INPUT = range(5)
_INPUTS = slice(FIRST_INPUT, None)
_KINDS = {HIDDEN_BIASES: "(hidden biases)", INNER_WEIGHTS: "(inner weights)", OUTPUT_WEIGHTS: "(output weights)"}

START_PRECISION = 2.0
_RANGE = (1e-3, 1e8)
_MOST_CHANGE = 10  # in one update
_SCALED_OUTPUT_VARIANCE = 0.5  # of a standardised response
_LINK_OUTPUT_VARIANCE = 10.0  # of a log odds or a log rate
_INNER_VARIANCE = 10.0
_LINK_SLOPE_VARIANCE = 4.0  # of a linear model's standardised coefficient, which separation would send to infinity
_FEW_ROWS, _LITTLE_NOISE, _MOST_TRUST = 10_000, 0.02, 20  # beyond these, data are trusted with larger output weights
_FADING = 1e5  # the most that one input's precision may exceed another's
_ROOM = 3  # how many prior variances a new unit's squared weights may be


def weight_groups(architecture: Architecture, input_groups: Integers) -> Integers:
    """The group (P,) of each weight. Output biases and skip weights are free."""
    layers = [np.full(shape, INNER_WEIGHTS) for shape in architecture.shapes]
    for layer in layers:
        layer[0] = HIDDEN_BIASES
    layers[0][1:] = FIRST_INPUT + input_groups[:, None]
    if architecture.hidden:
        layers[-1][1:] = FREE
        layers[-1][1 : 1 + architecture.hidden[-1]] = OUTPUT_WEIGHTS
    layers[-1][0] = FREE
    return join(layers)


def uniform(input_groups: Integers, value: float) -> Floats:
    """One value for every group that is not free."""
    values = np.full(FIRST_INPUT + input_groups.max(initial=-1) + 1, value)
    values[FREE] = 0
    return values


def updated(precisions: Floats, groups: Integers, shares: Floats, point: Point) -> Floats:
    """One evidence update, given each weight's share of the effective parameters."""
    sizes = np.bincount(groups, minlength=len(precisions))
    counts: Floats = np.bincount(groups, shares, len(precisions)) + 1e-9
    squares: Floats = np.bincount(groups, point.params[0] ** 2, len(precisions)) + 1e-12
    if not point.architecture.hidden and point.architecture.n_inputs:
        # One weight says little about its own prior, so each input borrows from the rest: more when rows are few.
        borrowed = max(1, 10 * point.architecture.n_inputs / point.problem.rows.nobs)
        counts, squares = counts + borrowed, squares + borrowed * squares[_INPUTS].sum() / counts[_INPUTS].sum()
    change = np.clip(counts / squares / np.maximum(precisions, _RANGE[0]), 1 / _MOST_CHANGE, _MOST_CHANGE)
    if point.architecture.hidden:
        # The plain update fades an input slowly. This one has the same fixed point, and goes straight to it if the
        # group's weights are equally well determined (after Tipping and Faul, 2003).
        share = np.maximum(counts / np.maximum(sizes, 1), 0.3)
        direct = share / np.maximum(1 / change - 1 + share, share / _MOST_CHANGE)
        change[_INPUTS] = np.maximum(direct, change)[_INPUTS]
    return np.where(sizes > 0, precisions * change, precisions)


def admitting(precisions: Floats, groups: Integers, new: Flags, point: Point) -> Floats:
    """Precisions loose enough for newly entered weights, which the decay of a faded input would crush at once."""
    sizes, squares = (np.bincount(groups, part, len(precisions)) for part in (new, new * point.params[0] ** 2))
    precisions = np.minimum(precisions, np.where(sizes > 0, _ROOM * sizes / (squares + 1e-300), np.inf))
    precisions[OUTPUT_WEIGHTS] = 0  # as loose as `bounded` allows
    return precisions


def bounded(precisions: Floats, point: Point, unexplained: float) -> Floats:
    """Precisions within the limits that keep a network smooth, and keep it from collapsing to a constant."""
    architecture, has_scale = point.architecture, point.problem.family.has_scale
    precisions = np.clip(precisions, *_RANGE)
    inputs, hidden = precisions[_INPUTS], architecture.hidden
    if hidden:
        inputs /= max(1, inputs.min() / (3 * max(10, architecture.n_inputs)))
        np.minimum(inputs, _FADING * inputs.min(), out=inputs)
        variance = _SCALED_OUTPUT_VARIANCE if has_scale else _LINK_OUTPUT_VARIANCE
        trust = max(1, point.problem.rows.nobs / _FEW_ROWS, _LITTLE_NOISE / unexplained)
        least = hidden[-1] / variance / min(trust, _MOST_TRUST)
        precisions[OUTPUT_WEIGHTS] = max(least, min(precisions[OUTPUT_WEIGHTS], 100))
        precisions[INNER_WEIGHTS] = max(hidden[0] / _INNER_VARIANCE, min(precisions[INNER_WEIGHTS], 100))
        precisions[HIDDEN_BIASES] = min(precisions[HIDDEN_BIASES], 4)
    elif not has_scale:
        np.maximum(inputs, 1 / _LINK_SLOPE_VARIANCE, out=inputs)
    precisions[FREE] = 0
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
