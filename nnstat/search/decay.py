"""Smoothing parameters by empirical Bayes: automatic relevance determination (MacKay, 1992).

The weights w_g of group g have the prior N(0, 1 / precision_g), and their decay is the precision times the dispersion.
The marginal likelihood, or evidence, is stationary where

    precision_g = edf_g / |w_g|^2.

Left alone, that update drifts to huge output weights that cancel, which fit as polynomials do and extrapolate as badly.
So the prior variances of the output weights may add up to no more than the outputs' own likely variance.
"""

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import LEAST_NOISE, Objective
from nnstat.predictor.layout import FIRST_INPUT, FLAT, OUTPUT_WEIGHTS, Predictor
from nnstat.search.numerics import TINY

START_PRECISION = 2.0
_RANGE = (1e-3, 1e8)
_MOST_CHANGE = 10  # in one update
_LINK_SLOPE_VARIANCE = 4.0  # of a linear model's standardised coefficient
_ROWS_PER_INPUT = 10
_LITTLE_NOISE = 0.02  # as a share of the response's variance
_MOST_TRUST = 20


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


def updated(precisions: Floats, weight_edf: Floats, params: Floats, evaluation: Evaluation, is_fast: bool) -> Floats:
    """MacKay's update, given each weight's value and effective degrees of freedom. For `is_fast` see `Plan`."""
    predictor = evaluation.predictor
    groups = predictor.groups
    inputs = slice(predictor.group_slices[0].start + FIRST_INPUT, predictor.group_slices[0].stop)
    sizes = np.bincount(groups, minlength=len(precisions))
    edf: Floats = np.bincount(groups, weight_edf, len(precisions)) + 1e-9
    squares: Floats = np.bincount(groups, params**2, len(precisions)) + LEAST_NOISE
    if not predictor.components[0].hidden and predictor.n_inputs:
        _borrow_strength(edf[inputs], squares[inputs], predictor.n_inputs / evaluation.objective.rows.nobs)
    change = np.clip(edf / squares / np.maximum(precisions, _RANGE[0]), 1 / _MOST_CHANGE, _MOST_CHANGE)
    if is_fast and predictor.components[0].hidden:
        change[inputs] = _accelerated(change[inputs], (edf / np.maximum(sizes, 1))[inputs])
    return np.where(sizes > 0, precisions * change, precisions)


def _borrow_strength(edf: Floats, squares: Floats, inputs_per_row: float) -> None:
    """Add a scaled inverse chi-square prior about the pooled variance, with more degrees of freedom on few rows.

    One coefficient of a linear model says little about its own variance.
    """
    prior_df = max(1, _ROWS_PER_INPUT * inputs_per_row)
    squares += prior_df * squares.sum() / edf.sum()
    edf += prior_df


def _accelerated(change: Floats, mean_edf: Floats) -> Floats:
    """The rise in a precision that goes straight to the fixed point if its weights are equally well determined.

    It is that of Tipping and Faul (2003). The plain update shrinks an irrelevant input out only slowly.
    """
    mean_edf = np.maximum(mean_edf, 0.3)
    return np.maximum(mean_edf / np.maximum(1 / change - 1 + mean_edf, mean_edf / _MOST_CHANGE), change)


def admitting(precisions: Floats, new: Flags, evaluation: Evaluation) -> Floats:
    """Precisions under which newly entered weights are plausible. An input that was shrunk out can thus return."""
    predictor = evaluation.predictor
    sizes = np.bincount(predictor.groups, new, len(precisions))
    squares = np.bincount(predictor.groups, new * evaluation.params[0] ** 2, len(precisions))
    precisions = np.minimum(precisions, np.where(sizes > 0, 3 * sizes / (squares + TINY), np.inf))
    precisions[predictor.group_slices[0]][OUTPUT_WEIGHTS] = 0  # as loose as `bounded` allows
    return precisions


def bounded(precisions: Floats, evaluation: Evaluation, unexplained: float) -> Floats:
    """Precisions within the limits that keep a network smooth."""
    predictor = evaluation.predictor
    objective = evaluation.objective
    precisions = np.clip(precisions, *_RANGE)
    for component, where in zip(predictor.components, predictor.group_slices):
        own = precisions[where]
        if component.hidden and len(own):
            own[OUTPUT_WEIGHTS] = max(
                own[OUTPUT_WEIGHTS], component.hidden[-1] / _output_variance(objective, unexplained)
            )
        elif not objective.family.is_continuous:  # separation would send a coefficient to infinity
            own[FIRST_INPUT:] = np.maximum(own[FIRST_INPUT:], 1 / _LINK_SLOPE_VARIANCE)
    precisions[FLAT] = 0
    return precisions


def _output_variance(objective: Objective, unexplained: float) -> float:
    """The most that the output weights' prior variances may add up to. It grows with many rows or little noise."""
    trust = max(1, 2 * objective.rows.nobs / MEDIUM_SAMPLE, _LITTLE_NOISE / unexplained)
    return objective.family.output_variance * min(trust, _MOST_TRUST)
