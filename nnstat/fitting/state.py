"""One network on the way to a fit, with the estimates that shape its loss: decay, dispersion and response weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnstat.arrays import Flags, Floats, Integers
from nnstat.blocks import group_sums, jacobian_blocks, map_blocks
from nnstat.fitting import decay, noise
from nnstat.fitting.curvature import Factor
from nnstat.fitting.optimiser import START_DAMPING, minimise
from nnstat.fitting.plan import Plan
from nnstat.fitting.point import Point, Problem
from nnstat.network.families import LeastSquares

_LEAST_SCALE = 1e-12  # relative to the information in one observation
_MOST_LEVERAGE = 0.8
T = dict(tol=0.02)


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
    share
        The part of all the data that the point's rows are, by which a numeric penalty is scaled.
    damping
    edf, factor
        The effective number of parameters and the penalised curvature, from the last `reassessed`.
    """

    plan: Plan
    point: Point
    precisions: Floats
    scale: float
    inflation: float = 1.0
    share: float = 1.0
    damping: Floats | float = START_DAMPING
    edf: float = np.nan
    factor: Factor | None = None

    @property
    def hidden(self) -> tuple[int, ...]:
        """The units in each hidden layer."""
        return self.point.architecture.hidden

    @property
    def cells(self) -> float:
        """The number of observed values."""
        return self.point.problem.rows.nobs * self.point.architecture.n_outputs

    @cached_property
    def groups(self) -> Integers:
        """The decay group of each weight."""
        return decay.weight_groups(self.point.architecture, self.plan.scaling.groups)

    @property
    def decay(self) -> Floats:
        """The decay of each group."""
        if self.plan.penalty is not None:
            return decay.uniform(self.plan.scaling.groups, self.plan.penalty * self.share)
        precisions = decay.bounded(self.precisions, self.point.architecture, self.point.problem.family.has_scale)
        return precisions * self.scale * self.inflation

    @cached_property
    def penalty(self) -> Floats:
        """The decay of each weight."""
        return self.decay[self.groups]

    def at(self, point: Point) -> "State":
        """Other weights, or another shape, under the same estimates."""
        return replace(self, point=point, damping=START_DAMPING, factor=None)

    def on(self, problem: Problem) -> "State":
        """The same network on other rows, or under another family."""
        return replace(self, point=Point(problem, self.point.architecture, self.point.params), factor=None)

    def descended(self, steps: int, held: Flags | None = None) -> "State":
        """The best of the batch after some steps of the optimiser."""
        descent = minimise(self.point, self.penalty, steps, T["tol"] / self.cells, self.damping, held=held).best()
        return replace(self, point=descent.point, damping=descent.damping, factor=None)

    def reweighted(self) -> "State":
        """With the weights of several responses, and a negative binomial's alpha, estimated anew."""
        problem = self.point.problem
        family = noise.with_best_alpha(self.point) if self.plan.estimate_alpha else problem.family
        family = noise.balanced(family, self.point.deviances[0]) if self.plan.balance and family.has_scale else family
        return self if family is problem.family else self.on(Problem(family, problem.rows))

    def reassessed(self) -> "State":
        """With the dispersion, the effective number of parameters and the decay estimated anew."""
        state = self.reweighted()
        point, plan = state.point, state.plan
        information = point.problem.information
        factor = point.curvature.factor(state.penalty[None] + 1e-13 * information)
        shares = np.clip(factor.data_shares(), 0, 1)
        edf = float(shares.sum())
        if isinstance(point.problem.family, LeastSquares):
            sums = np.array([point.deviance[0], 0])
        else:
            sums = point.total(noise.pearson_sums) if isinstance(plan.dispersion, str) else np.zeros(2)
        scale = noise.dispersion(plan.dispersion, sums, state.cells, min(edf, 0.9 * state.cells))
        scale = max(scale, _LEAST_SCALE * information / state.cells)
        precisions = decay.bounded(state.precisions, point.architecture, point.problem.family.has_scale)
        precisions = decay.updated_precisions(precisions, state.groups, shares, point.params[0], not state.hidden)
        return replace(state, precisions=precisions, scale=scale, edf=edf, factor=factor)

    @property
    def misfit(self) -> float:
        """Minus twice the log-likelihood, up to a constant, with a free scale profiled out."""
        problem, deviance = self.point.problem, float(self.point.deviance[0])
        if problem.family.has_scale:
            return self.cells * np.log(max(deviance, _LEAST_SCALE * problem.information) / self.cells)
        if not self.plan.estimate_alpha:
            return deviance
        y = problem.rows.y.astype(float)
        alpha = problem.family.base.alpha
        return deviance + noise.negative_binomial_misfit(alpha, y, np.maximum(y, 1e-300), problem.rows.weights)

    @cached_property
    def design_effect(self) -> float:
        """How much more noise the weights absorb than `edf` says, at least 1. Needs `reassessed`.

        It is Takeuchi's trace over `edf`, with each row's or cluster's score corrected for its leverage, and so grows
        with clustering, unequal variances and outliers.
        """
        if self.point.problem.rows.clusters is not None:
            absorbed = self._absorbed_by_cluster()
        elif isinstance(self.plan.dispersion, str):
            absorbed = self._absorbed_by_row()
        else:
            return 1.0
        return max(1.0, absorbed / (self.scale * self.edf + 1e-300))

    def _whitened(self, columns: Floats) -> Floats:
        assert self.factor is not None
        whitened = self.factor.whiten(columns)
        return np.einsum("pn,pn->n", whitened, whitened)

    def _absorbed_by_row(self) -> float:
        point = self.point
        rows = point.sample[0]

        def on_block(block: slice) -> Floats:
            patch = point.patch(rows[block])
            squares = self._whitened(patch.jacobian(patch.working[0][:, :, None])[0]) / patch.rows.counts
            residuals = np.sum(patch.family.pearson(patch.outputs, patch.rows.y)[0] ** 2, axis=0) * patch.rows.weights
            leverage = squares / (residuals + 1e-300)  # in the residual's direction
            return np.array(
                [np.sum(squares / (1 - np.minimum(leverage, _MOST_LEVERAGE))), leverage @ patch.rows.counts]
            )

        absorbed, leverage = sum(map_blocks(on_block, jacobian_blocks(len(rows), point.params.size)), np.zeros(2))
        # The leverages add up to edf only over all the rows and under exact curvature.
        return absorbed if point.is_exact else absorbed * self.edf / (leverage * point.architecture.n_outputs)

    def _absorbed_by_cluster(self) -> float:
        point, size = self.point, self.point.params.size
        rows, outputs = point.problem.rows, point.architecture.n_outputs

        def scores_and_means(which: Integers) -> Floats:
            patch = point.patch(rows[which])
            score, root = patch.working
            mean = np.broadcast_to(root.sum(axis=-2) * np.sqrt(patch.rows.counts / outputs), score.shape)
            jacobian = patch.forward.jacobian(np.stack([score, mean.astype(score.dtype)], axis=2))[0]
            return np.vstack([jacobian[:, 0], jacobian[:, 1], patch.rows.counts])

        assert rows.clusters is not None
        absorbed = 0.0
        for sums in group_sums(scores_and_means, rows.clusters, 2 * size):
            leverage = self._whitened(sums[size:-1]) / sums[-1]  # of the cluster's mean
            absorbed += np.sum(self._whitened(sums[:size]) / (1 - np.minimum(leverage, _MOST_LEVERAGE)))
        return absorbed


def first_state(plan: Plan, point: Point, share: float = 1.0) -> State:
    """A state with nothing learnt yet: a gentle prior, and half the response's variance taken for noise."""
    problem = point.problem
    scale = problem.information / problem.rows.nobs / 2 if problem.family.has_scale else 1.0
    return State(plan, point, decay.uniform(plan.scaling.groups, decay.K["start"]), scale, share=share)
