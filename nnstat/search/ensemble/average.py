"""The default fit: the additive model, and an average of networks for what that leaves.

    eta = sum of share_k * (the additive terms that member k holds + its network)

which is one additive model plus stacks of units whose output weights are scaled by the shares. Members are grown apart,
since fitting them together would undo the averaging. The shares fall gently with the criterion: it is noisy by about
the effective number of parameters, and most of the gain is from members whose errors differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from nnstat._util.arrays import Floats
from nnstat._util.effort import LARGE_SAMPLE, MEDIUM_SAMPLE
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.fit import Trial
from nnstat.fitting.objective import Objective
from nnstat.predictor.layout import OUTPUT_WEIGHTS
from nnstat.search.additive import AdditiveTerms, fit_additive
from nnstat.search.candidate import Candidate
from nnstat.search.criteria import criterion, gain, is_clearly_better, selection_threshold
from nnstat.search.ensemble.members import MANY_WEIGHTS, Member, finished, grow_member, moved
from nnstat.search.ensemble.views import Views, wide_factors
from nnstat.search.mixed import without_random_effects, working_rows
from nnstat.search.networks.growth import ROUNDS
from nnstat.search.networks.refinement import Change, Solution, descend, on_all_rows
from nnstat.search.networks.sizes import trial
from nnstat.search.parts import Part, Sum, decays_apart, taken_apart
from nnstat.search.plan import Plan
from nnstat.search.smoothing import at_fixed_smoothing, newton_step, update_smoothing

_FIRST_MEMBERS = 2  # so many are tried before networks are given up
_LEAST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Average:
    """The models of a default fit.

    Attributes
    ----------
    objective
        On all the rows. The models are on plenty of them.
    additive, members
    shares : (1 + members,)
        The additive model's first.
    tried
        The sizes on the members' paths.
    fallback
        Where no network was wanted, the last that was tried, which owes least to the additive model.
    mixed
        The additive model with its random effects, if it has any. The others then hold those in their offset.
    rejected
        Any additive model whose curves were likely but not clear.
    """

    objective: Objective
    additive: Candidate
    members: list[Member]
    shares: Floats
    tried: list[Trial]
    fallback: Member | None = None
    mixed: Candidate | None = None
    rejected: Sequence[Candidate] = ()

    @property
    def is_plain(self) -> bool:
        """Whether nothing speaks against the plain linear model."""
        return not (_has_curves(self.additive) or self.members or wide_factors(self.additive.plan).any())

    @property
    def path(self) -> list[Trial]:
        """Every model tried, then those that make the fit."""
        named = [trial(self.additive, "additive"), *(trial(each.candidate, each.view) for each in self.members)]
        return [*self.tried, *(replace(each, share=float(share)) for each, share in zip(named, self.shares))]

    @property
    def rivals(self) -> list[Solution]:
        """The fallback and the rejected curves. They have no part in predictions, but intervals allow for them."""
        if self.members or self.additive.n_rows < len(self.objective.rows):
            return []
        rivals = [Average(self.objective, _held(each), [], np.ones(1), []) for each in self.rejected]
        if self.fallback:
            shares = np.array([0.0, 1.0])
            rivals.append(Average(self.objective, _held(self.additive), [self.fallback], shares, [], mixed=self.mixed))
        return [each.solution() for each in rivals]

    def refit(self, change: Change) -> Solution:
        """The same models, settled under other weights of the rows or other bounds of the family."""
        start = self.mixed or self.additive
        additive = at_fixed_smoothing(newton_step(update_smoothing(start.on(change(start.evaluation.objective)))))
        members = [
            replace(each, candidate=each.candidate.on(change(each.candidate.evaluation.objective)))
            for each in self.members
        ]
        changed = replace(self, objective=change(self.objective), members=members)
        if self.mixed:
            return replace(changed, mixed=additive).backfitted().solution()
        return changed._following(additive).solution()

    def backfitted(self) -> "Average":
        """With the random effects estimated beside the networks, and the networks then fitted beside those."""
        assert self.mixed is not None
        fitted = descend(self._beside_networks() if self.members else self.mixed)[0]
        evaluation = self.mixed.evaluation
        size = evaluation.predictor.n_weights
        params = np.hstack([evaluation.params[:, :size], fitted.evaluation.params[:, size:]])
        mixed = self.mixed.at(Evaluation(evaluation.objective, fitted.evaluation.predictor, params))
        return replace(self, mixed=mixed)._following(_holding(mixed, mixed, fitted))

    def _following(self, additive: Candidate) -> "Average":
        """With the members fitted again beside an additive model whose rows or weights have changed."""
        members = [moved(each, additive) for each in self.members]
        members = [replace(each, candidate=each.candidate.update_hyperparameters().fit(ROUNDS - 1)) for each in members]
        return replace(self, additive=additive, members=members)

    def solution(self) -> Solution:
        """The average as one predictor, whose additive terms are solved once more beside the networks."""
        stacks = [_scaled(member, share) for member, share in zip(self.members, self.shares[1:])]
        additive = self._beside_networks() if stacks else self.mixed or self.additive
        additive, is_converged, steps = descend(additive)
        total = _with_stacks(additive, stacks)
        inflations = [self.additive.inflation, *(member.candidate.inflation for member in self.members)]
        additive = replace(additive, inflation=float(self.shares @ inflations))
        found = Solution(additive, total, is_converged, steps, self.path, self.refit, self.rivals)
        return (
            found if additive.n_rows == len(self.objective.rows) else on_all_rows(found, self.objective, additive.plan)
        )

    def _beside_networks(self) -> Candidate:
        """The average's additive terms, on rows whose offset holds its networks."""
        start = self.mixed or self.additive
        whole = start.evaluation.predictor
        rows = start.evaluation.objective.pilot
        params = self.shares[0] * self.additive.evaluation.params
        offset = 0 if rows.offset is None else rows.offset
        for member, share in zip(self.members, self.shares[1:]):
            bias = taken_apart(member.candidate).bias
            params += share * member.held
            params[0, : len(bias)] += share * bias
            offset = offset + share * member.unit_outputs
        best = self.members[int(self.shares[1:].argmax())].candidate
        objective = Objective(best.evaluation.objective.family, replace(rows, offset=np.asarray(offset, rows.x.dtype)))
        params = np.hstack([params, start.evaluation.params[:, whole.n_weights :]])
        edf = np.array([member.candidate.edf for member in self.members])
        plan = replace(self.additive.plan, offset_edf=float(self.shares[1:] @ edf))
        return replace(start, plan=plan, evaluation=Evaluation(objective, whole, params), scale=best.scale, factor=None)


def fit_average(objective: Objective, plan: Plan) -> Average:
    """Fit the additive model, then members for as long as they can pay."""
    additive, *rejected = fit_additive(objective.family, objective.rows.head(LARGE_SAMPLE), plan)
    if not additive.evaluation.predictor.random:
        return replace(_with_members(objective, additive), rejected=rejected)
    mixed = descend(additive)[0]
    average = replace(_with_members(objective, _holding(mixed, mixed, mixed)), mixed=mixed, rejected=rejected)
    return average.backfitted() if average.members else average


def _held(candidate: Candidate) -> Candidate:
    """A model that takes no further steps."""
    return replace(candidate, plan=replace(candidate.plan, maxiter=0))


def _holding(additive: Candidate, mixed: Candidate, fitted: Candidate) -> Candidate:
    """An additive model on the rows of `mixed`, whose offset then holds the random effects of `fitted`."""
    rows = working_rows(fitted, mixed.evaluation.objective.pilot)
    held = without_random_effects(additive, rows).update_hyperparameters()
    return replace(held, precisions=additive.precisions[: len(held.precisions)])


def _with_members(objective: Objective, additive: Candidate) -> Average:
    plan = additive.plan
    if plan.is_saturated:
        return Average(objective, additive, [], np.ones(1), [])
    views = Views(additive)
    members = list[Member]()
    is_wanted = plan.must_be_nonlinear or _is_noisy(additive)
    for turn, view in enumerate(plan.recipe.members):
        if members and _are_enough(members) or turn >= _FIRST_MEMBERS and not is_wanted:
            break
        if member := grow_member(view, views, additive):
            members.append(member)
            is_wanted = is_wanted or _is_clear(member.candidate, additive)
    tried = [each for member in members for each in member.trials]
    if not is_wanted:
        return Average(objective, additive, [], np.ones(1), tried, members[-1] if members else None)
    members = [finished(member, views, additive) for member in members]
    shares = _shares(additive, members)
    members = [member for member, share in zip(members, shares[1:]) if share]
    return Average(objective, additive, members, np.append(shares[0], shares[1:][shares[1:] > 0]), tried)


def _has_curves(additive: Candidate) -> bool:
    return bool(len(AdditiveTerms.of(additive).curved_rows))


def _is_clear(member: Candidate, additive: Candidate) -> bool:
    """Whether a network is better than by chance. Once curves have ruled out the line, a needless one costs little."""
    if _has_curves(additive):
        return gain(member, additive) > selection_threshold(additive) / 2
    return is_clearly_better(member, additive)


def _is_noisy(additive: Candidate) -> bool:
    """Whether the additive model has so much variance that it gains from networks that are no better than it is.

    Among wild inputs a few rows decide much of it, however many there are in all.
    """
    recipe = additive.plan.recipe
    terms = AdditiveTerms.of(additive)
    is_many = len(terms.curved_rows) >= recipe.many_curves
    return is_many and (terms.levels_off or additive.edf > recipe.worth_averaging * additive.cells)


def _are_enough(members: list[Member]) -> bool:
    """Whether the first has too little variance for further members to repay their time, or all have many weights."""
    first = members[0].candidate
    recipe = first.plan.recipe
    is_precise = first.total_edf / first.cells < recipe.worth_a_member * np.sqrt(first.cells / MEDIUM_SAMPLE)
    n_weights = sum(member.candidate.evaluation.params.size for member in members)
    return is_precise or len(members) >= _FIRST_MEMBERS and n_weights > MANY_WEIGHTS


def _shares(additive: Candidate, members: list[Member]) -> Floats:
    """Tempered Akaike weights, ``exp(-criterion / (temperature * edf))``, of the additive model and each member."""
    plan = additive.plan
    candidates = [additive, *(member.candidate for member in members)]
    best = min(candidates, key=criterion)
    # Each pair is judged by the larger's noise, or a member that had fitted outliers would be charged nothing for it.
    gains = [gain(each, best) if each.total_edf > best.total_edf else -gain(best, each) for each in candidates]
    weights = softmax(np.array(gains) / (plan.recipe.temperature * best.total_edf))
    first = int(plan.must_be_nonlinear and bool(members) and not _has_curves(additive))  # then a member must stay
    is_best = np.arange(len(weights)) == first + weights[first:].argmax()
    weights = np.maximum(weights, is_best * _LEAST_SHARE)
    weights *= is_best | plan.average & (weights >= _LEAST_SHARE)
    return weights / weights.sum()


def _with_stacks(additive: Candidate, stacks: list[Part]) -> Sum:
    total = decays_apart(additive)
    linear, *others = total.parts
    return total._replace(parts=[linear, *(part for part in others if len(part.component.features)), *stacks])


def _scaled(member: Member, share: float) -> Part:
    """A member's units at its share. Its prior is scaled as its function is, which leaves the hidden layers' alone."""
    stack = decays_apart(member.candidate).parts[0]
    *hidden, output = stack.layers
    decay = stack.priors.copy()
    decay[OUTPUT_WEIGHTS] /= share**2
    component = replace(stack.component, features=member.features, share=float(share))
    return Part(component, [*hidden, share * output], decay)
