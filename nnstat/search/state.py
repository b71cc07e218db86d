"""One network on the way to a fit, with the estimates that shape its loss: decay, dispersion and response weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnstat.arrays import Flags, Floats, Integers
from nnstat.fitting import noise
from nnstat.fitting.curvature import Factor
from nnstat.fitting.optimiser import START_DAMPING, minimise
from nnstat.fitting.point import Point, Problem
from nnstat.network.families import LeastSquares
from nnstat.search import decay
from nnstat.search.absorption import design_effect
from nnstat.search.plan import Plan

LEAST_NOISE = 1e-12  # as a share of the response's variance
_SEARCH_TOLERANCE = 0.02  # in log-likelihood ratio
_ROUND_STEPS = 3
PLENTY_ROWS = 250_000
_MOST_FITTED = 0.75  # the share of the degrees of freedom that an estimated decay may leave to the weights


@dataclass(frozen=True, eq=False)
class State:
    """A network, or a batch of rivals, and what has been learnt about the noise and the prior.

    Attributes
    ----------
    plan, point
    precisions : (groups,)
        Of the weights' prior. Unused when the penalty is a number.
    scale
        The dispersion.
    inflation
        How much clusters multiply the variance of the weights.
    damping
    edf, factor
        The effective number of parameters and the penalised curvature, from the last `reassessed`.
    """

    plan: Plan
    point: Point
    precisions: Floats
    scale: float
    inflation: float = 1.0
    damping: Floats | float = START_DAMPING
    edf: float = np.nan
    factor: Factor | None = None

    @classmethod
    def first(cls, plan: Plan, point: Point) -> "State":
        """A state with nothing learnt yet: a gentle prior, and half the response's variance taken for noise."""
        problem = point.problem
        scale = problem.information / problem.rows.nobs / 2 if problem.family.has_scale else 1.0
        return cls(plan, point, decay.uniform(plan.scaling.groups, decay.START_PRECISION), scale)

    @property
    def hidden(self) -> tuple[int, ...]:
        """The units in each hidden layer."""
        return self.point.architecture.hidden

    @property
    def n_rows(self) -> int:
        """How many rows the network is being fitted to."""
        return len(self.point.problem.rows)

    @property
    def cells(self) -> float:
        """The number of observed values."""
        return self.point.problem.rows.nobs * self.point.architecture.n_outputs

    @property
    def unexplained(self) -> float:
        """The dispersion as a share of the response's variance; 1 for counts and classes."""
        problem = self.point.problem
        return self.scale * problem.rows.nobs / problem.information if problem.family.has_scale else 1.0

    @cached_property
    def groups(self) -> Integers:
        """The decay group of each weight."""
        return decay.weight_groups(self.point.architecture, self.plan.scaling.groups)

    @property
    def decay(self) -> Floats:
        """The decay of each group. A number is scaled to the sample, whose minimum then estimates the whole one's."""
        if self.plan.penalty is None:
            return decay.bounded(self.precisions, self.point, self.unexplained) * self.scale * self.inflation
        return decay.uniform(self.plan.scaling.groups, self.plan.penalty * self.point.problem.share)

    @cached_property
    def penalty(self) -> Floats:
        """The decay of each weight."""
        return self.decay[self.groups]

    @cached_property
    def design_effect(self) -> float:
        """How much more noise the weights absorb than `edf` says, at least 1. Needs `reassessed`."""
        if self.point.problem.rows.clusters is None and not isinstance(self.plan.dispersion, str):
            return 1.0
        assert self.factor is not None
        return design_effect(self.point, self.factor, self.edf, self.scale)

    def at(self, point: Point) -> "State":
        """Other weights, or another shape, under the same estimates."""
        return replace(self, point=point, damping=START_DAMPING, factor=None)

    def on(self, problem: Problem) -> "State":
        """The same network on other rows, or under another family."""
        return replace(self, point=Point(problem, self.point.architecture, self.point.params), factor=None)

    def descended(self, steps: int, held: Flags | None = None) -> "State":
        """The best of the batch after some steps of the optimiser."""
        tolerance = _SEARCH_TOLERANCE / self.cells
        descent = minimise(self.point, self.penalty, steps, tolerance, self.damping, held=held).best()
        return replace(self, point=descent.point, damping=descent.damping, factor=None)

    def reweighted(self) -> "State":
        """With the weights of several responses, and a negative binomial's alpha, estimated anew."""
        problem = self.point.problem
        family = noise.with_best_alpha(self.point) if self.plan.estimate_alpha else problem.family
        family = noise.balanced(family, self.point.deviances[0]) if self.plan.balance and family.has_scale else family
        return self if family is problem.family else self.on(replace(problem, family=family))

    def reassessed(self) -> "State":
        """With the dispersion, the effective number of parameters and the decay estimated anew."""
        state = self.reweighted()
        point, rule, information = state.point, state.plan.dispersion, state.point.problem.information
        factor = state._factor()
        shares = np.clip(factor.data_shares(), 0, 1)
        edf = float(shares.sum())
        is_deviance = isinstance(point.problem.family, LeastSquares) or not isinstance(rule, str)
        sums = np.array([point.deviance[0], 0]) if is_deviance else point.total(noise.pearson_sums)
        scale = noise.dispersion(rule, sums, state.cells, min(edf, 0.9 * state.cells))
        scale = max(scale, LEAST_NOISE * information / state.cells)
        state = replace(state, scale=scale, edf=edf, factor=factor)
        if state.plan.penalty is not None:
            return state
        precisions = decay.updated(
            decay.bounded(state.precisions, point, self.unexplained), state.groups, shares, point
        )
        return replace(state, precisions=precisions)._short_of_interpolation()

    def _short_of_interpolation(self) -> "State":
        """A network that can fit every value drives its noise and decay to zero. Raise the noise until it cannot."""
        state, free = self, np.count_nonzero(self.groups == decay.FREE)
        most = free + _MOST_FITTED * max(self.cells - free, 0.1)
        while (
            len(self.groups) > most and state._factor().data_shares().sum() > most and state.scale < 1e12 * self.scale
        ):
            state = replace(state, scale=2 * state.scale)
        return state

    def _factor(self) -> Factor:
        return self.point.curvature.factor(self.penalty[None] + 1e-13 * self.point.problem.information)

    def settled(self, rounds: int, held: Flags | None = None) -> "State":
        """Alternate a few steps of the optimiser with new estimates. Newly entered units get a round more."""
        self.plan.report(self.hidden)
        if held is None and self.n_rows > PLENTY_ROWS and np.isfinite(self.edf):
            return self.descended(1).reassessed()  # the estimates from a sample a quarter this size are already good
        rounds, steps = (rounds, _ROUND_STEPS) if self.plan.penalty is None else (1, rounds * (_ROUND_STEPS - 1))
        state = self.descended(steps + _ROUND_STEPS * (held is not None), held).reassessed()
        for _ in range(rounds - 1):
            state = state.descended(steps).reassessed()
        return state if state.point.problem.rows.clusters is None else replace(state, inflation=state.design_effect)
