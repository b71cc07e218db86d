"""One member of the average: a network on one view of the inputs, beside a part of the additive model."""

from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.base import joined
from nnstat.data.rows import Rows
from nnstat.fitting.fit import Trial
from nnstat.fitting.objective import Objective
from nnstat.predictor.features import Features
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import FIRST_INPUT, Component, Predictor
from nnstat.search.candidate import Candidate
from nnstat.search.canonical import rounded
from nnstat.search.criteria import edf_multiplier, minus_two_loglike
from nnstat.search.ensemble.views import Views, wide_factors
from nnstat.search.networks.growth import ROUNDS, deepened, linear_candidate, scattered, widened
from nnstat.search.networks.refinement import carry
from nnstat.search.networks.sizes import MOST_MEMBER_WEIGHTS, MOST_UNITS, SizeSearch
from nnstat.search.networks.subsamples import Subsamples
from nnstat.search.offset import hold, rejoin
from nnstat.search.parts import Part, put_together, taken_apart
from nnstat.search.recipe import View

_FIRST_UNITS = 4
_SCATTERED_UNITS = 16
_ROWS_PER_WEIGHT = 8
MANY_WEIGHTS = 3000  # the covariance and the effects pay for their square
_MOST_ROUNDS = 10
_SLIGHT = 0.05  # for each effective parameter
_FEW_TERMS = 30  # among k terms, chance leaves an irrelevant one up to log(1 + k / this) effective parameters


@dataclass(frozen=True, eq=False)
class Member:
    """A network that was fitted with some of the additive model as its offset.

    Attributes
    ----------
    view, features
    held
        The additive model's parameters that make the offset.
    candidate
        The network, on rows whose inputs are the features' values.
    trials
        The sizes on its growth path.
    """

    view: View
    features: Features
    held: Floats
    candidate: Candidate
    trials: list[Trial]

    @property
    def unit_outputs(self) -> Floats:
        """What the units add (m, n) to the outputs, without the bias."""
        own = self.candidate.evaluation
        total = taken_apart(self.candidate)
        params = total._replace(bias=0 * total.bias).params
        return joined(own.objective.rows, lambda block: Forward(own.predictor, params, block.x).outputs)


def grow_member(view: View, views: Views, additive: Candidate) -> Member | None:
    """Fit a member; None if its offset leaves no start inside the family's range.

    Most are grown, which finds their size and the rare useful directions. The "tamed" one starts with two full layers
    of scattered units, which is quicker and makes other errors.
    """
    rng = np.random.default_rng(list(view.encode()))  # rows and columns are in an order of their own
    features = views.features(view)
    held = views.held(view)
    predictor = _reading(features, additive)
    inherited = _inherited_edf(view, held, additive)
    plan = replace(additive.plan, predictor=predictor, fast_update=view == "raw", offset_edf=inherited)
    subsamples = Subsamples(hold(additive, held, features))
    family = additive.evaluation.objective.family
    objective = subsamples.objective(family, subsamples.sizes[0])
    most = min(MOST_MEMBER_WEIGHTS, additive.cells / _ROWS_PER_WEIGHT)
    width = int(np.clip(most // len(features), _FIRST_UNITS, _SCATTERED_UNITS))
    hidden = (width, width // 2) if view == "tamed" else (1,)
    start = scattered(plan, objective, hidden, rng, has_mean=view == "residual")
    if not np.isfinite(start.evaluation.deviance[0]):
        return None
    if view == "tamed":
        return Member(view, features, held, _fitted_at_once(start, subsamples), [])
    if view == "residual":
        start = subsamples.place(replace(start, scale=additive.scale))
    else:
        start = subsamples.place(deepened(linear_candidate(plan, objective), MOST_UNITS, rng)).fit(1)
    if not np.isfinite(start.evaluation.deviance[0]):  # beside an offset, it may lie outside the family's range
        return None
    search = SizeSearch(subsamples, view, rng)
    candidate = search.run(widened(start, 0, max(_FIRST_UNITS - 1, family.n_outputs - start.hidden[0]), rng))
    return Member(view, features, held, candidate, search.trials)


def finished(member: Member, views: Views, additive: Candidate) -> Member:
    """Converge, and drop the terms that are shrunk out, which spares every later step their weights.

    A weak input may find its use only late, so the terms go first only where steps are dear.
    """
    is_large = member.candidate.evaluation.params.size > MANY_WEIGHTS
    candidate = member.candidate if is_large else _converged(member.candidate)
    features = member.features
    assert candidate.factor is not None
    weight_edf = candidate.evaluation.predictor.split(np.clip(candidate.factor.data_shares(), 0, 1))[0]
    term_edf = np.bincount(features.groups, weight_edf[1:].sum(axis=1))[features.groups]
    least = min(np.log1p((features.groups.max() + 1) / _FEW_TERMS), term_edf.max())
    kept = views.features(member.view, features.rows[term_edf >= least])
    if len(kept) < len(features):
        total = taken_apart(candidate)
        is_kept = np.isin(features.rows, kept.rows)
        component, (first, *layers), priors = total.parts[0]
        predictor = _reading(kept, additive)
        rows = hold(additive, member.held, kept)
        is_used = np.append(np.ones(FIRST_INPUT, bool), np.bincount(features.groups, is_kept) > 0)
        component = replace(predictor.components[0], hidden=component.hidden)
        part = Part(component, [first[np.append(True, is_kept)], *layers], priors[is_used])
        candidate = replace(candidate, plan=replace(candidate.plan, predictor=predictor))
        candidate = put_together(candidate, total._replace(frame=predictor, parts=[part]), _on(candidate, rows))
        candidate = candidate.fit(1)
    if is_large:
        candidate = _converged(candidate)
    if additive.plan.marked:
        return _with_marks(replace(member, features=kept, candidate=candidate), additive)
    return replace(member, features=kept, candidate=candidate)


def _converged(candidate: Candidate) -> Candidate:
    """Fit until a round changes the criterion's parts by little beside the edf, or beside the round's cost."""
    for _ in range(_MOST_ROUNDS):
        before = candidate
        candidate = candidate.fit(1)
        change = abs(minus_two_loglike(before) - minus_two_loglike(candidate)) / edf_multiplier(candidate)
        if change + 2 * abs(before.edf - candidate.edf) < _SLIGHT * candidate.edf + candidate.cells / SMALL_SAMPLE:
            break
    return candidate


def _inherited_edf(view: View, held: Floats, additive: Candidate) -> float:
    """The additive model's effective parameters that a member uses: those of the held terms and the factors' effects.

    A factor's fitted effect counts in full, since a network that reads it can undo its shrinkage.
    """
    assert additive.factor is not None
    weight_edf = np.clip(additive.factor.data_shares(), 0, 1) * (held != 0)
    bias, ((linear,), *_), _ = additive.evaluation.predictor.parts(weight_edf)
    bias[:] = 0  # the member has its own
    if view != "raw":
        linear[wide_factors(additive.plan)] = 1
    return float(weight_edf.sum())


def _fitted_at_once(start: Candidate, subsamples: Subsamples) -> Candidate:
    enough = min(subsamples.sizes[-1], _ROWS_PER_WEIGHT * start.evaluation.params.size)
    candidate = subsamples.place(start, next(size for size in subsamples.sizes if size >= enough))
    candidate = candidate.optimise(ROUNDS).fit(ROUNDS + 1)
    for size in subsamples.after(candidate):
        candidate = carry(candidate, subsamples, size)
    return candidate


def moved(member: Member, additive: Candidate) -> Member:
    """The member on the additive model's rows, or with its held terms, which have changed."""
    rows = hold(additive, member.held, member.features)
    return replace(member, candidate=member.candidate.on(_on(member.candidate, rows)))


def _on(candidate: Candidate, rows: Rows) -> Objective:
    objective = candidate.evaluation.objective
    return replace(objective, rows=rounded(objective.family, rows, "float32" if objective.is_single else "float64"))


def _with_marks(member: Member, additive: Candidate) -> Member:
    """Let the additive model move with the network, so that marked terms are adjusted for what the network found."""
    own = taken_apart(member.candidate)
    stack = own.parts[0]
    stack = stack._replace(component=replace(stack.component, features=member.features))
    end = len(additive.evaluation.predictor.components)
    joint = rejoin(member.candidate, additive, member.held, own._replace(parts=[stack]), slice(end, None))
    joint = replace(joint, plan=additive.plan).fit(ROUNDS - 1)
    total = taken_apart(joint)
    *parts, stack = total.parts
    own = own._replace(bias=0 * own.bias, parts=[stack._replace(component=own.parts[0].component)])
    objective = replace(member.candidate.evaluation.objective, family=joint.evaluation.objective.family)
    candidate = put_together(member.candidate, own, objective)
    member = moved(replace(member, held=total._replace(parts=parts).params, candidate=candidate), additive)
    candidate = member.candidate.update_hyperparameters()
    plan = replace(candidate.plan, offset_edf=joint.edf - candidate.edf)
    return replace(member, candidate=replace(candidate, plan=plan))


def _reading(features: Features, additive: Candidate) -> Predictor:
    """A predictor for the rows that `hold` gives."""
    whole = additive.evaluation.predictor
    x = additive.evaluation.objective.pilot.x
    return Predictor((Component(features),), whole.n_outputs, whole.origin).precomputed(x[:, :1])[0]
