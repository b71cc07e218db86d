"""Weight decay by groups of weights, estimated from the evidence (MacKay, 1992).

The weights of a group have a normal prior with some precision, and their decay is that times the dispersion. The
evidence is greatest where ``precision = effective parameters / sum of squared weights`` in each group. Left alone, that
rule drifts to huge output weights that cancel each other, which fit as polynomials do and extrapolate as badly. So the
prior variances of the output weights may add up to no more than the outputs' own likely variance.
"""

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat.fitting.evaluation import Evaluation
from nnstat.predictor.layout import FIRST_INPUT, FLAT, HIDDEN_BIASES, INNER_WEIGHTS, OUTPUT_WEIGHTS, Predictor

_INPUTS = slice(FIRST_INPUT, None)

START_PRECISION = 2.0
_RANGE = (1e-3, 1e8)
_MOST_CHANGE = 10  # in one update
_INNER_VARIANCE = 10.0
_LINK_SLOPE_VARIANCE = 4.0  # of a linear model's standardised coefficient, which separation would send to infinity
# Beyond these, data are trusted with larger output weights.
_FEW_ROWS = 10_000
_LITTLE_NOISE = 0.02
_MOST_TRUST = 20
_FADING = 1e5  # the most that one input's precision may exceed another's
_ROOM = 3  # how many prior variances a new unit's squared weights may be


def uniform(predictor: Predictor, value: float) -> Floats:
    """One value for every group but the flat one."""
    values = np.full(predictor.n_groups, value)
    values[FLAT] = 0
    return values


def takes_penalty(predictor: Predictor) -> Flags:
    """Which groups take the model's penalty, if that is a number."""
    taken = np.zeros(predictor.n_groups, bool)
    for component, where in zip(predictor.components, predictor.group_slices):
        taken[where] = component.prior == "penalty"
    return taken


def updated(precisions: Floats, shares: Floats, params: Floats, evaluation: Evaluation) -> Floats:
    """One evidence update, given each parameter's value and its share of the effective parameters."""
    predictor = evaluation.predictor
    groups = predictor.groups
    first = predictor.components[0]
    inputs = slice(predictor.group_slices[0].start + FIRST_INPUT, predictor.group_slices[0].stop)
    sizes = np.bincount(groups, minlength=len(precisions))
    counts: Floats = np.bincount(groups, shares, len(precisions)) + 1e-9
    squares: Floats = np.bincount(groups, params**2, len(precisions)) + 1e-12
    if not first.hidden and predictor.n_inputs:
        # One weight says little about its own prior, so each input borrows from the rest: more when rows are few.
        borrowed = max(1, 10 * predictor.n_inputs / evaluation.objective.rows.nobs)
        squares[inputs] += borrowed * squares[inputs].sum() / counts[inputs].sum()
        counts[inputs] += borrowed
    change = np.clip(counts / squares / np.maximum(precisions, _RANGE[0]), 1 / _MOST_CHANGE, _MOST_CHANGE)
    if first.hidden:
        # The plain update fades an input slowly. This one has the same fixed point, and goes linear to it if the
        # group's weights are equally well determined (after Tipping and Faul, 2003).
        share = np.maximum(counts / np.maximum(sizes, 1), 0.3)
        direct = share / np.maximum(1 / change - 1 + share, share / _MOST_CHANGE)
        change[inputs] = np.maximum(direct, change)[inputs]
    return np.where(sizes > 0, precisions * change, precisions)


def admitting(precisions: Floats, new: Flags, evaluation: Evaluation) -> Floats:
    """Precisions loose enough for newly entered weights, which the decay of a faded input would crush at once."""
    predictor = evaluation.predictor
    parts = (new, new * evaluation.params[0] ** 2)
    sizes, squares = (np.bincount(predictor.groups, part, len(precisions)) for part in parts)
    precisions = np.minimum(precisions, np.where(sizes > 0, _ROOM * sizes / (squares + 1e-300), np.inf))
    precisions[predictor.group_slices[0]][OUTPUT_WEIGHTS] = 0  # as loose as `bounded` allows
    return precisions


def bounded(precisions: Floats, evaluation: Evaluation, unexplained: float) -> Floats:
    """Precisions within the limits that keep a network smooth, and keep it from collapsing to a constant."""
    predictor = evaluation.predictor
    objective = evaluation.objective
    precisions = np.clip(precisions, *_RANGE)
    for component, where in zip(predictor.components, predictor.group_slices):
        own = precisions[where]
        hidden = component.hidden
        inputs = own[_INPUTS]
        if hidden and len(own):
            inputs /= max(1, inputs.min() / (3 * max(10, len(component.features))))
            np.minimum(inputs, _FADING * inputs.min(), out=inputs)
            trust = max(1, objective.rows.nobs / _FEW_ROWS, _LITTLE_NOISE / unexplained)
            least = hidden[-1] / objective.family.output_variance / min(trust, _MOST_TRUST)
            own[OUTPUT_WEIGHTS] = max(least, min(own[OUTPUT_WEIGHTS], 100))
            own[INNER_WEIGHTS] = max(hidden[0] / _INNER_VARIANCE, min(own[INNER_WEIGHTS], 100))
            own[HIDDEN_BIASES] = min(own[HIDDEN_BIASES], 4)
        elif not objective.family.is_continuous:
            np.maximum(inputs, 1 / _LINK_SLOPE_VARIANCE, out=inputs)
    precisions[FLAT] = 0
    return precisions
