"""What a larger network must gain to be preferred. All are in units of minus twice the log-likelihood."""

import numpy as np

from nnstat.fitting import extras
from nnstat.fitting.objective import LEAST_NOISE
from nnstat.search.candidate import Candidate
from nnstat.search.smoothing import newton_step, update_smoothing

_CHANCE_PER_INPUT = 0.6
_CHANCE_PER_LOG_ROW = 0.75
_CURVE_CHANCE = 4.0
_CURVE_CHANCE_PER_INPUT = 0.5
_FEW_ROWS = 3
_WORTHWHILE = 0.05  # of the error that estimating the weights adds
_WORTHWHILE_PER_VALUE = 4e-4  # and with very many rows, of the noise
_LARGE_NETWORK = 12  # units; from here on, growth is costly and must pay more


def minus_two_loglike(candidate: Candidate, excused: float = 0.0) -> float:
    """Minus twice the log-likelihood, up to a constant, with a free scale profiled out and some deviance excused."""
    objective = candidate.evaluation.objective
    deviance = float(candidate.evaluation.deviance[0]) - excused
    if objective.family.has_scale:
        return candidate.cells * np.log(max(deviance, LEAST_NOISE * objective.information) / candidate.cells)
    return extras.misfit(candidate.evaluation) - excused if len(objective.family.extras) else deviance


def edf_multiplier(candidate: Candidate) -> float:
    """What one effective parameter takes off -2 log L by fitting noise."""
    if candidate.evaluation.objective.family.has_scale:
        return candidate.design_effect * candidate.cells / max(candidate.cells - candidate.total_edf - 1, 1e-3)
    return candidate.design_effect * candidate.scale


def criterion(candidate: Candidate) -> float:
    """An estimate of -2 log L on new data: AIC, corrected for small samples and for the noise absorbed."""
    return minus_two_loglike(candidate) + 2 * candidate.total_edf * edf_multiplier(candidate)


def gain(candidate: Candidate, best: Candidate) -> float:
    """How far a network's criterion is below the best one's."""
    return (
        minus_two_loglike(best, outlier_gain(candidate, best))
        + 2 * best.total_edf * min(edf_multiplier(best), edf_multiplier(candidate))
        - criterion(candidate)
    )


def advantage(candidate: Candidate, simpler: Candidate) -> float:
    """How far a network's criterion is below a simpler model's, in units of the noise that its weights absorb."""
    saved = minus_two_loglike(simpler, outlier_gain(candidate, simpler)) - minus_two_loglike(candidate)
    return saved / edf_multiplier(candidate) - 2 * (candidate.total_edf - simpler.total_edf)


def is_clearly_better(candidate: Candidate, simpler: Candidate) -> bool:
    """Whether a network beats a model without one by more than chance would have it."""
    return advantage(candidate, simpler) > candidate.plan.recipe.chance * selection_threshold(candidate)


def are_clearly_curved(evidence: float, additive: Candidate, linear: Candidate) -> bool:
    """Whether twice the log Bayes factor for the curves is more than chance gives, and the criterion agrees.

    The evidence trusts the family. The criterion allows for few rows, unequal variances and outliers.
    """
    terms = additive.plan.predictor.components[0].features.groups.max() + 1
    bar = additive.plan.recipe.chance * (_CURVE_CHANCE + _CURVE_CHANCE_PER_INPUT * terms)
    return (
        evidence > bar
        and advantage(
            additive.update_hyperparameters(), newton_step(update_smoothing(linear, 1)).update_hyperparameters()
        )
        > bar / 2
    )


def selection_threshold(candidate: Candidate) -> float:
    """The `advantage` that a network seldom has where the simpler model is true.

    It gains a little for each input, by fading those that happen to look weak, and a few more by finding the best of
    many chance bumps. The log makes the rule consistent, as BIC's is.
    """
    inputs = candidate.plan.predictor.components[0].features.groups.max() + 1
    rows = max(candidate.evaluation.objective.rows.nobs, 100)
    return _CHANCE_PER_INPUT * inputs + _CHANCE_PER_LOG_ROW * np.log(rows)


def margin(candidate: Candidate, units: int = 0) -> float:
    """The least gain in the criterion that is worth having, or that is worth the time that so many units take."""
    scale = candidate.inflation * (1 if candidate.evaluation.objective.family.has_scale else candidate.scale)
    effort = (units / _LARGE_NETWORK) ** 2
    return scale * max(1, _WORTHWHILE * candidate.edf * (1 + effort), _WORTHWHILE_PER_VALUE * candidate.cells * effort)


def outlier_gain(candidate: Candidate, other: Candidate) -> float:
    """The deviance that a network saves on its few best observations beyond what it saves on the next best.

    A unit can be spent on one outlier, or on one far-out input, for a large gain that new data will not repeat.
    """
    if not candidate.plan.recipe.outlier_gain:
        return 0.0
    saved = other.evaluation.row_deviances - candidate.evaluation.row_deviances
    counts = other.evaluation.objective.pilot.counts
    few = min(_FEW_ROWS, len(saved) // 4)
    best = np.argpartition(-saved, few)[: few + 1]
    best = best[np.argsort(-saved[best])]
    level = saved[best[min(int(np.searchsorted(np.cumsum(counts[best]), few, "right")), few)]]
    return float(np.maximum(saved[best] - max(level, 0), 0) @ counts[best])
