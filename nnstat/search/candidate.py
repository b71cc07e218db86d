"""One network on the way to a fit, with the estimates that shape its loss: decay, dispersion and response weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import LARGE_SAMPLE
from nnstat.fitting import ancillary, noise
from nnstat.fitting.convergence import rebalanced
from nnstat.fitting.curvature import Factorisation
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import LEAST_NOISE, Objective
from nnstat.fitting.optimiser import START_DAMPING, minimise
from nnstat.fitting.variance_components import update_variances
from nnstat.predictor.layout import FLAT
from nnstat.search import decay
from nnstat.search.plan import Plan
from nnstat.search.takeuchi import design_effect

_SEARCH_TOLERANCE = 1.0  # in log-likelihood ratio
ROUND_STEPS = 3
_SINGLE_NOISE = 1e-4  # as a share of the variance
_MOST_FITTED = 0.75  # the share of the degrees of freedom that an estimated decay may leave to the weights


def is_noisy(evaluation: Evaluation) -> bool:
    """Whether the residuals dwarf the rounding of single precision."""
    objective = evaluation.objective
    if not objective.family.is_continuous:
        return True
    return evaluation.total(noise.pearson_sums)[0] > _SINGLE_NOISE * objective.information


@dataclass(frozen=True, eq=False)
class Candidate:
    """A network, or a batch of rivals, and what has been learnt about the noise and the prior.

    Attributes
    ----------
    plan, evaluation
    precisions : (groups,)
        Of the weights' prior, where that is estimated.
    scale
        The dispersion.
    inflation
        How much clusters multiply the variance of the weights.
    group_inflation : (groups,) or 1
        How much dependence multiplies it further, for each group.
    damping
    edf, factor
        The effective number of parameters and the penalised curvature, from the last `update_hyperparameters`.
    """

    plan: Plan
    evaluation: Evaluation
    precisions: Floats
    scale: float
    inflation: float = 1.0
    group_inflation: Floats | float = 1.0
    damping: Floats | float = START_DAMPING
    edf: float = np.nan
    factor: Factorisation | None = None

    @classmethod
    def first(cls, plan: Plan, evaluation: Evaluation) -> "Candidate":
        """A candidate with nothing learnt yet: a gentle prior, and half the response's variance taken for noise."""
        objective = evaluation.objective
        scale = objective.information / objective.rows.nobs / 2 if objective.family.has_scale else 1.0
        return cls(plan, evaluation, decay.uniform(evaluation.predictor, decay.START_PRECISION), scale)

    @property
    def hidden(self) -> tuple[int, ...]:
        """The units in each hidden layer."""
        return self.evaluation.predictor.hidden

    @property
    def n_rows(self) -> int:
        """How many rows the network is being fitted to."""
        return len(self.evaluation.objective.rows)

    @property
    def cells(self) -> float:
        """The number of observed values."""
        return self.evaluation.objective.cells

    @property
    def total_edf(self) -> float:
        """`edf`, and that of the terms in the offset."""
        return self.edf + self._offset_edf

    @property
    def _offset_edf(self) -> float:
        return self.plan.offset_edf * self.evaluation.objective.share

    @property
    def allows_single(self) -> bool:
        """Whether single precision is fine enough beside the noise."""
        return self.plan.penalty is None and self.unexplained > _SINGLE_NOISE

    @property
    def unexplained(self) -> float:
        """The dispersion as a share of the response's variance; 1 for counts and classes."""
        objective = self.evaluation.objective
        is_continuous = objective.family.is_continuous
        return self.scale * objective.rows.nobs / objective.information if is_continuous else 1.0

    @property
    def estimates_decay(self) -> bool:
        """Whether any decay is estimated."""
        is_marked = any(each.prior == "evidence" for each in self.evaluation.predictor.components)
        return self.plan.penalty is None or is_marked

    @property
    def precisions_in_use(self) -> Floats:
        """The precisions, within their bounds."""
        return decay.bounded(self.precisions, self.evaluation, self.unexplained)

    @property
    def decay(self) -> Floats:
        """The decay of each group. A number is scaled to the sample, whose minimum then estimates the whole one's."""
        evaluation = self.evaluation
        given = self.plan.penalty
        noisiness = self.scale * self.inflation * self.group_inflation
        estimated = self.precisions_in_use * noisiness if self.estimates_decay else np.zeros(1)
        if given is not None:
            estimated = np.where(
                decay.takes_penalty(evaluation.predictor), given * evaluation.objective.share, estimated
            )
        estimated[evaluation.predictor.group_slices[-1].stop :] = 1  # a random term's factor holds its covariance
        return estimated

    @cached_property
    def penalty(self) -> Floats:
        """The decay of each weight."""
        return self.decay[self.evaluation.predictor.groups]

    @cached_property
    def design_effect(self) -> float:
        """How much more noise the weights absorb than `edf` says, at least 1. Needs `update_hyperparameters`."""
        is_plain = self.evaluation.objective.pilot.clusters is None and not isinstance(self.plan.dispersion, str)
        if is_plain or self.evaluation.predictor.random:
            return 1.0
        assert self.factor is not None
        return design_effect(self.evaluation, self.factor, self.edf, self.scale)

    def at(self, evaluation: Evaluation) -> "Candidate":
        """Other weights, or another shape, under the same estimates."""
        return replace(self, evaluation=evaluation, damping=START_DAMPING, factor=None)

    def on(self, objective: Objective) -> "Candidate":
        """The same network on other rows, or under another family."""
        return replace(
            self, evaluation=Evaluation(objective, self.evaluation.predictor, self.evaluation.params), factor=None
        )

    def optimise(self, steps: int, held: Flags | None = None) -> "Candidate":
        """The best of the batch after some steps of the optimiser."""
        descent = minimise(self.evaluation, self.penalty, steps, _SEARCH_TOLERANCE, self.damping, held=held).best()
        return replace(self, evaluation=descent.evaluation, damping=descent.damping, factor=None)

    def update_hyperparameters(self) -> "Candidate":
        """With the hyperparameters estimated anew: the dispersion, the decay, and the family's own."""
        candidate = replace(self, evaluation=rebalanced(self.evaluation)) if self.plan.balance else self
        rule = self.plan.dispersion
        if self.evaluation.predictor.random:
            candidate = replace(
                candidate, evaluation=update_variances(candidate.evaluation, self.penalty, rule, self._offset_edf)[0]
            )
        evaluation = candidate.evaluation
        factor = candidate.factorised()
        weight_edf = np.clip(factor.data_shares(), 0, 1)
        edf = float(weight_edf.sum())
        family = evaluation.objective.family
        if len(family.ancillary):
            evaluation = ancillary.improved(evaluation, candidate.penalty, factor)[0]
        is_deviance = family.is_quadratic or not isinstance(rule, str)
        sums = np.array([evaluation.deviance[0], 0]) if is_deviance else evaluation.total(noise.pearson_sums)
        scale = noise.dispersion(rule, sums, self.cells, min(edf + self._offset_edf, evaluation.objective.most_edf))
        scale = max(scale, candidate.least_scale)
        candidate = replace(candidate, evaluation=evaluation, scale=scale, edf=edf, factor=factor)
        if not self.estimates_decay:
            return candidate
        precisions = decay.bounded(self.precisions, evaluation, self.unexplained)
        precisions = decay.updated(precisions, weight_edf, evaluation.params[0], evaluation, self.plan.fast_update)
        return replace(candidate, precisions=precisions).short_of_interpolation()

    @property
    def least_scale(self) -> float:
        """The floor on the dispersion, which data without noise reach."""
        return self.evaluation.objective.least_scale

    def short_of_interpolation(self) -> "Candidate":
        """A network that can fit every value drives its noise and decay to zero. Raise the noise until it cannot."""
        candidate = self
        groups = self.evaluation.predictor.groups
        free = np.count_nonzero(groups == FLAT)
        most = free + _MOST_FITTED * max(self.cells - free, 1)
        while self.plan.penalty is None and len(groups) > most and LEAST_NOISE * candidate.scale < self.scale:
            if candidate.factorised().data_shares().sum() <= most:
                break
            candidate = replace(candidate, scale=2 * candidate.scale)
        return candidate

    def factorised(self) -> Factorisation:
        """The penalised curvature, without the weights that their sign holds at zero."""
        return self.evaluation.factorise(self.penalty)

    def fit(self, rounds: int, held: Flags | None = None) -> "Candidate":
        """Alternate a few steps of the optimiser with new estimates. Newly entered units get a round more."""
        self.plan.report(self.hidden)
        if held is None and self.n_rows > LARGE_SAMPLE and np.isfinite(self.edf):  # a sample has given the estimates
            return self.optimise(1).update_hyperparameters()
        rounds, steps = (rounds, ROUND_STEPS) if self.estimates_decay else (1, rounds * (ROUND_STEPS - 1))
        candidate = self.optimise(steps + ROUND_STEPS * (held is not None), held).update_hyperparameters()
        for _ in range(rounds - 1):
            candidate = candidate.optimise(steps).update_hyperparameters()
        if candidate.evaluation.objective.pilot.clusters is None:
            return candidate
        return replace(candidate, inflation=candidate.design_effect)
