"""What a larger model must gain to be preferred. All are in units of minus twice the log-likelihood."""

import numpy as np

from nnstat.fitting import ancillary
from nnstat.fitting.objective import LEAST_NOISE
from nnstat.search.candidate import Candidate
from nnstat.search.smoothing import newton_step, update_smoothing

_CHARGE_PER_LOG_ROW = 0.75
_FEW_ROWS = 3
_COST_PER_EDF = 8e-3  # what growth must repay, for each unit
_COST_PER_VALUE = 3e-6  # and for each squared unit


def minus_two_loglike(candidate: Candidate, excused: float = 0.0) -> float:
    """Minus twice the log-likelihood, up to a constant, with a free scale profiled out and some deviance excused."""
    objective = candidate.evaluation.objective
    deviance = float(candidate.evaluation.deviance[0]) - excused
    if objective.family.has_scale:
        return candidate.cells * np.log(max(deviance, LEAST_NOISE * objective.information) / candidate.cells)
    return (
        ancillary.minus_twice_loglike(candidate.evaluation) - excused if len(objective.family.ancillary) else deviance
    )


def edf_multiplier(candidate: Candidate) -> float:
    """What one effective parameter takes off -2 log L by fitting noise: 1 for many rows that follow the family."""
    if candidate.evaluation.objective.family.has_scale:
        return candidate.design_effect * candidate.cells / max(candidate.cells - candidate.total_edf - 1, 1)
    return candidate.design_effect * candidate.scale


def criterion(candidate: Candidate) -> float:
    """Takeuchi's information criterion, with Hurvich and Tsai's correction for small samples."""
    return minus_two_loglike(candidate) + 2 * candidate.total_edf * edf_multiplier(candidate)


def gain(candidate: Candidate, simpler: Candidate, excused: float = 0.0) -> float:
    """How far a model's criterion is below a simpler one's, in units of its `edf_multiplier`, which both then use."""
    saved = minus_two_loglike(simpler, excused) - minus_two_loglike(candidate)
    return saved / edf_multiplier(candidate) - 2 * (candidate.total_edf - simpler.total_edf)


def selection_threshold(candidate: Candidate) -> float:
    """The `gain` that a flexible model seldom has where the simpler one is true.

    It gains a little for each term, by shrinking those that happen to look weak, and a few more by finding the best of
    many chance bumps. The log makes the rule consistent, as BIC's is.
    """
    terms = candidate.plan.predictor.components[0].features.groups.max() + 1
    rows = candidate.evaluation.objective.rows.nobs
    return candidate.plan.recipe.chance * (terms / 2 + _CHARGE_PER_LOG_ROW * np.log(rows))


def is_clearly_better(candidate: Candidate, linear: Candidate, thresholds: float = 1.0) -> bool:
    """Whether a model's `gain` on the linear one passes so many thresholds, without what a few outliers give it."""
    return gain(candidate, linear, outlier_gain(candidate, linear)) > thresholds * selection_threshold(candidate)


def are_clearly_curved(evidence: float, additive: Candidate, linear: Candidate) -> bool:
    """Whether the curves' gain in marginal AIC, their `evidence`, passes the threshold, and the criterion agrees.

    The evidence trusts the family. The criterion allows for few rows, unequal variances and outliers.
    """
    if evidence <= selection_threshold(additive):
        return False
    linear = newton_step(update_smoothing(linear, 1)).update_hyperparameters()
    return is_clearly_better(additive.update_hyperparameters(), linear, 0.5)


def margin(candidate: Candidate) -> float:
    """The least `gain` that repays a network's size. A step's cost grows with the square of the units."""
    units = sum(candidate.hidden)
    return 1 + units * (_COST_PER_EDF * candidate.edf + _COST_PER_VALUE * units * candidate.cells)


def outlier_gain(candidate: Candidate, other: Candidate) -> float:
    """The deviance that a model saves on its few best observations beyond what it saves on the next best.

    A unit can be spent on one outlier, or on one far-out input, for a large gain that new data will not repeat.
    """
    saved = other.evaluation.row_deviances - candidate.evaluation.row_deviances
    counts = other.evaluation.objective.pilot.counts
    few = min(_FEW_ROWS, len(saved) // (_FEW_ROWS + 1))
    best = np.argpartition(-saved, few)[: few + 1]
    best = best[np.argsort(-saved[best])]
    level = saved[best[min(int(np.searchsorted(np.cumsum(counts[best]), few, "right")), few)]]
    return float(np.maximum(saved[best] - max(level, 0), 0) @ counts[best])
