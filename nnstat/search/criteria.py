"""What a larger network must gain to be preferred. All are in units of minus twice the log-likelihood."""

import numpy as np

from nnstat.arrays import Floats
from nnstat.blocks import map_blocks
from nnstat.fitting.noise import negative_binomial_misfit
from nnstat.search.state import LEAST_NOISE, State
from nnstat.standard.rows import Rows

_CHANCE_PER_INPUT, _CHANCE_PER_LOG_ROW = 1.2, 1.5
_FEW_ROWS = 3
_WORTHWHILE = 0.05  # of the error that estimating the weights adds
_WORTHWHILE_PER_VALUE = 4e-4  # and with very many rows, of the noise
_LARGE_NETWORK = 12  # units; from here on, growth is costly and must pay more


def misfit(state: State, excused: float = 0.0) -> float:
    """Minus twice the log-likelihood, up to a constant, with a free scale profiled out and some deviance excused."""
    problem, deviance = state.point.problem, float(state.point.deviance[0]) - excused
    if problem.family.has_scale:
        return state.cells * np.log(max(deviance, LEAST_NOISE * problem.information) / state.cells)
    if not state.plan.estimate_alpha:
        return deviance
    y = problem.rows.y.astype(float)  # deviances under different alphas differ by their saturated likelihoods
    return deviance + negative_binomial_misfit(
        problem.family.base.alpha, y, np.maximum(y, 1e-300), problem.rows.weights
    )


def price(state: State) -> float:
    """What one effective parameter takes off the misfit by fitting noise."""
    if state.point.problem.family.has_scale:
        return state.design_effect * state.cells / max(state.cells - state.edf - 1, 1e-3)
    return state.design_effect * state.scale


def criterion(state: State) -> float:
    """An estimate of the misfit on new data: AIC, corrected for small samples and for the noise absorbed."""
    return misfit(state) + 2 * state.edf * price(state)


def gain(state: State, best: State) -> float:
    """How far a network's criterion is below the best one's. The price is noisy, so its fall counts for nothing."""
    return misfit(best, _windfall(state, best)) + 2 * best.edf * min(price(best), price(state)) - criterion(state)


def beats_linear(state: State, linear: State) -> bool:
    """Whether a network's criterion is lower than the linear model's by more than chance makes it.

    Under a linear truth a network still gains about 1 for each input, by fading those that happen to look weak, and
    a few more by finding the best of many chance bumps. The log makes the rule consistent, as BIC's is.
    """
    advantage = (misfit(linear, _windfall(state, linear)) - misfit(state)) / price(state) - 2 * (state.edf - linear.edf)
    inputs = state.plan.scaling.groups.max() + 1
    return advantage > _CHANCE_PER_INPUT * inputs + _CHANCE_PER_LOG_ROW * np.log(
        max(state.point.problem.rows.nobs, 100)
    )


def margin(state: State, units: int = 0) -> float:
    """The least gain in the criterion that is worth having, or that is worth the time that so many units take."""
    scale = state.inflation * (1 if state.point.problem.family.has_scale else state.scale)
    effort = (units / _LARGE_NETWORK) ** 2
    return scale * max(1, _WORTHWHILE * state.edf * (1 + effort), _WORTHWHILE_PER_VALUE * state.cells * effort)


def _windfall(state: State, other: State) -> float:
    """The deviance that a network saves on its few best observations beyond what it saves on the next best.

    A unit can be spent on one outlier, or on one far-out input, for a large gain that new data will not repeat.
    """
    problem = state.point.problem

    def savings(rows: Rows) -> Floats:
        before, after = (problem.family.deviances(each.point.patch(rows).outputs[0], rows.y) for each in (other, state))
        return (before - after).sum(axis=0) * rows.weights / rows.counts

    saved, counts = np.concatenate(list(map_blocks(savings, problem.blocks))), problem.rows.counts
    few = min(_FEW_ROWS, len(saved) // 4)
    best = np.argpartition(-saved, few)[: few + 1]
    best = best[np.argsort(-saved[best])]
    level = saved[best[min(int(np.searchsorted(np.cumsum(counts[best]), few, "right")), few)]]
    return float(np.maximum(saved[best] - max(level, 0), 0) @ counts[best])
