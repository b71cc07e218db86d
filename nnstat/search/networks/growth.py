"""Grow a network from the linear model: a layer, or a few units, at a time."""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.families import Family
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import COLD_DAMPING, LINEAR_DAMPING
from nnstat.fitting.start import null_evaluation, with_output_layer
from nnstat.predictor.layout import join
from nnstat.search import decay
from nnstat.search.candidate import Candidate
from nnstat.search.networks import units
from nnstat.search.networks.subsamples import Subsamples
from nnstat.search.numerics import RIDGE
from nnstat.search.plan import Plan
from nnstat.starts.basis import moments, unit_weights

ROUNDS = 3
_GENTLE_SLOPE = 0.5  # a tanh unit this gentle is nearly linear over the data
_SCATTER = 1.4  # standard deviations
_SLIGHT = 0.01  # the size of a random weight that only breaks a symmetry


def linear_candidate(plan: Plan, objective: Objective) -> Candidate:
    """The linear model under the plan's penalty."""
    candidate = Candidate.first(plan, null_evaluation(objective, plan.predictor.linear))
    return replace(candidate, damping=LINEAR_DAMPING).fit(ROUNDS + 1)


def scattered(
    plan: Plan, objective: Objective, hidden: tuple[int, ...], rng: np.random.Generator, has_mean: bool = False
) -> Candidate:
    """Units in random directions, which as yet add almost nothing to the mean. The offset `has_mean`, or not."""
    predictor = plan.predictor.resized(hidden)
    layers = scattered_layers(objective, hidden, 1.0, rng)
    output = rng.normal(size=predictor.shapes[-1]) * _SLIGHT / np.sqrt(hidden[-1])
    output[0] = 0 if has_mean else objective.null_outputs
    start = Evaluation(objective, predictor, join([*layers, output])[None])
    return replace(Candidate.first(plan, start), damping=COLD_DAMPING)


def scattered_layers(
    objective: Objective, hidden: tuple[int, ...], slope: float, rng: np.random.Generator
) -> list[Floats]:
    """Hidden layers of units with this slope, along random directions and at random places."""
    sample = objective.rows.head(SMALL_SAMPLE)
    mean, covariance = moments(sample.x[1:], sample.weights)
    layers = []
    for width in hidden:
        directions = rng.normal(size=(len(mean), width))
        shifts = rng.uniform(-_SCATTER, _SCATTER, width)
        layers.append(unit_weights(directions, mean, covariance, np.full(width, slope), shifts))
        # About the moments of tanh units.
        mean = np.zeros(width)
        covariance = 0.4 * np.eye(width)
    return layers


def stride(width: int) -> int:
    """How many units to enter at once: 1, 2, 4, 6, 9, 13, 19 and so on."""
    return max(min(width, 2), width // 2)


def deepened(candidate: Candidate, most: int, rng: np.random.Generator) -> Candidate:
    """Put a new hidden layer under the outputs, of a few gentle units that pass on what the network has learnt."""
    evaluation = candidate.evaluation
    predictor = candidate.evaluation.predictor
    sample = evaluation.objective.sampled(SMALL_SAMPLE)
    *hidden, output = predictor.split(evaluation.params[0])
    sources = evaluation.evaluate(sample.pilot).forward.units[-1][0] if hidden else sample.pilot.x[1:]
    mean, covariance = moments(sources, sample.pilot.weights)
    learnt = output[1 : 1 + len(sources)]
    mixtures = np.linalg.eigh(learnt.T @ covariance @ learnt)[1][:, ::-1]
    rank = min(*learnt.shape, most)
    width = min(most, max(rank, 2)) if hidden else rank
    directions = (learnt @ mixtures)[:, np.arange(width) % rank]
    directions *= np.where(directions.sum(axis=0) < 0, -1, 1)
    directions += 1e-3 * np.abs(directions).max(initial=RIDGE) * rng.normal(size=directions.shape)  # none may be zero
    shifts = np.linspace(-1, 1, width) if width > rank else np.zeros(width)
    new = unit_weights(directions, mean, covariance, np.full(width, _GENTLE_SLOPE), shifts)
    deeper = candidate.plan.predictor.resized((*predictor.hidden, width))
    ridge = candidate.scale if candidate.plan.penalty is None else candidate.plan.penalty * evaluation.objective.share
    candidate = candidate.at(
        Evaluation(evaluation.objective, deeper, with_output_layer(sample, deeper, [*hidden, new], ridge)[None])
    )
    # A linear model's priors say nothing about a network's.
    if hidden:
        return candidate
    return replace(candidate, precisions=decay.uniform(deeper, decay.START_PRECISION))


def widened(candidate: Candidate, depth: int, count: int, rng: np.random.Generator) -> Candidate:
    """Enter units into a hidden layer, and fit."""
    evaluation, new = units.enter(candidate.evaluation, candidate.penalty, depth, count, 1, rng)
    candidate = candidate.at(evaluation)
    return replace(candidate, precisions=decay.admitting(candidate.precisions, new, evaluation)).fit(ROUNDS, new)


def grow_to(subsamples: Subsamples, plan: Plan, family: Family, rng: np.random.Generator) -> Candidate:
    """A network of the plan's size, on the smallest sample that can carry it."""
    candidate = linear_candidate(plan, subsamples.objective(family, subsamples.sizes[0]))
    for depth, width in enumerate(plan.predictor.hidden):
        candidate = subsamples.place(deepened(candidate, width, rng)).fit(ROUNDS)
        while (missing := width - candidate.hidden[depth]) > 0:
            candidate = subsamples.place(
                candidate, subsamples.after(candidate)[0] if subsamples.is_outgrown(candidate) else None
            )
            # An upper layer starts from a working network, and so can take longer strides.
            count = max(stride(candidate.hidden[depth]), width // 2 if depth else 0)
            candidate = widened(candidate, depth, min(missing, count), rng)
    return candidate
