"""Enter and remove hidden units: MAXR's moves, carried over to the non-linear fit.

A candidate is worth the loss that it would remove if all the other weights were free to adjust, which to first order
is its fit to the residuals after the Jacobian is projected out. Candidates are shortlisted by MAXR's own cheaper
measure, which projects out the layer's present units alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.rows import Rows
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import LEAST_NOISE
from nnstat.fitting.optimiser import Solver
from nnstat.predictor.layout import join
from nnstat.search.networks.proposals import propose
from nnstat.search.numerics import RIDGE, TINY
from nnstat.starts.basis import moments

_CANDIDATES = 192
_SHORTLIST = 48


def enter(
    evaluation: Evaluation, penalty: Floats, depth: int, count: int, rivals: int, rng: np.random.Generator
) -> tuple[Evaluation, Flags]:
    """Add `count` units to a hidden layer of one network, in `rivals` different ways.

    Returns
    -------
    evaluation
        The larger networks, whose new units have no outgoing weight yet.
    held : (P,)
        The new incoming weights, which the optimiser's first step should leave alone.
    """
    ridge = penalty[None] + RIDGE * evaluation.objective.information
    layer = _Layer(
        evaluation,
        depth,
        penalty,
        Solver().velocity(evaluation, ridge, evaluation.gradient - penalty * evaluation.params),
    )
    candidates = layer.candidates(_CANDIDATES, rng)
    pulls = evaluation.total(lambda part: layer.values(part, candidates) @ layer.residuals(part).T)
    strengths = np.linalg.norm(pulls, axis=1)
    columns = layer.beside_units(candidates)
    worth = strengths**2 / (np.einsum("cn,cn->c", columns, columns) + layer.ridge)
    kept = np.argsort(-worth, kind="stable")[: max(_SHORTLIST * (1 + rivals) // 2, 3 * count)]
    candidates = candidates[:, kept]
    strengths = strengths[kept]
    outgoing = pulls[kept] / np.maximum(strengths, TINY)[:, None]
    if evaluation.is_exact:
        products = layer.beside_jacobian(candidates, outgoing)
    else:
        products = (columns[kept] @ columns[kept].T) * (outgoing @ outgoing.T)
    products[np.diag_indices(len(kept))] = np.abs(np.diag(products)) * (1 + 1e-5) + layer.ridge
    firsts = _forward(products, strengths, int(np.argmax(strengths**2 / np.diag(products))), rivals)
    return layer.with_units(np.stack([candidates[:, _forward(products, strengths, first, count)] for first in firsts]))


def remove_each(evaluation: Evaluation, depth: int) -> Evaluation:
    """One network for each unit of a hidden layer, in which the other units stand in for it as well as they can."""
    part = evaluation.evaluate(evaluation.objective.rows.head(SMALL_SAMPLE))
    sources = _single(part.forward.sources[depth + 1]).astype(float)
    ridge = RIDGE * part.rows.weights.sum() * np.eye(len(sources))
    inverse = np.linalg.inv((sources * part.rows.weights) @ sources.T + ridge)
    networks = []
    for row in range(1, 1 + evaluation.predictor.hidden[depth]):
        layers = evaluation.predictor.split(evaluation.params[0])
        outgoing = layers[depth + 1] - np.outer(inverse[row] / inverse[row, row], layers[depth + 1][row])
        layers[depth : depth + 2] = np.delete(layers[depth], row - 1, axis=1), np.delete(outgoing, row, axis=0)
        networks.append(join(layers))
    return Evaluation(evaluation.objective, evaluation.predictor.widened(depth, -1), np.array(networks))


def _relevance(decays: Floats) -> Floats:
    """The root of each source's prior standard deviation, relative to the greatest."""
    return (decays.min() / decays) ** 0.25 if decays.all() else np.ones(len(decays))


def _single(values: Floats) -> Floats:
    """Drop the batch axis, which the inputs lack."""
    return values.reshape(values.shape[-2:])


@dataclass(frozen=True)
class _Layer:
    """A hidden layer of one network, as a place for new units."""

    evaluation: Evaluation
    depth: int
    penalty: Floats
    pending: Floats  # the Gauss-Newton step that the present weights have yet to take

    @cached_property
    def _sample(self) -> BlockEvaluation:
        return self.evaluation.evaluate(self.evaluation.objective.rows.head(SMALL_SAMPLE))

    @cached_property
    def ridge(self) -> float:
        """The decay on a unit's outgoing weights."""
        return max(
            self.evaluation.predictor.split(self.penalty)[self.depth + 1][1, 0],
            LEAST_NOISE * self.evaluation.objective.information,
        )

    def residuals(self, part: BlockEvaluation) -> Floats:
        """The score (targets, n) of the inputs of the layer above, less what the present weights have yet to fit."""
        score = part.score - part.weighted(part.forward.jvp(self.pending))
        if self.depth + 1 == len(part.forward.units):
            return score[0]
        return part.forward.deltas(score[:, :, None])[self.depth + 1][0, :, 0]

    def values(self, part: BlockEvaluation, candidates: Floats) -> Floats:
        """The candidates' outputs (C, n), as the layer above would read them."""
        sources = _single(part.forward.sources[self.depth])
        predictor = self.evaluation.predictor
        values = candidates.T.astype(sources.dtype) @ sources
        np.tanh(values, out=values)
        return values + 1 if predictor.origin is not None and self.depth + 1 == len(predictor.hidden) else values

    def candidates(self, count: int, rng: np.random.Generator) -> Floats:
        """Incoming weights (1 + sources, count) to choose from."""
        evaluation = self.evaluation
        predictor = self.evaluation.predictor
        sample = self._sample
        mixture = rng.normal(size=predictor.shapes[self.depth + 1][1]).astype(sample.rows.x.dtype)

        def residual_moments(part: BlockEvaluation) -> Floats:
            sources = _single(part.forward.sources[self.depth])
            return (sources * (mixture @ self.residuals(part))) @ sources.T

        relevance = _relevance(predictor.split(self.penalty)[self.depth][1:, 0])
        sources = _single(sample.forward.sources[self.depth])[1:]
        present = predictor.split(evaluation.params[0])[self.depth][1:]
        products = evaluation.total(residual_moments).astype(float)
        return propose(count, sources, moments(sources, sample.rows.weights), products, present, relevance, rng)

    def beside_units(self, candidates: Floats) -> Floats:
        """The candidates (C, k), weighted and with the present units projected out, as if over all the rows."""
        sample = self._sample
        deltas = sample.forward.deltas(sample.seeds(1))[self.depth + 1]
        share = self.evaluation.objective.weight_over(sample.rows)
        root = np.sqrt(np.mean(deltas.reshape(deltas.shape[-3], -1) ** 2, axis=0) * float(share))
        values = self.values(sample, candidates)
        present = _single(sample.forward.sources[self.depth + 1]) * root
        values *= root
        products = (present @ present.T).astype(float)
        products[np.diag_indices(len(products))] += self.ridge + RIDGE * products.max()
        coefficients = np.linalg.solve(products, present @ values.T).T.astype(values.dtype)
        values -= coefficients @ present
        return np.hstack([values, coefficients * float(np.sqrt(self.ridge))])

    def beside_jacobian(self, candidates: Floats, outgoing: Floats) -> Floats:
        """The cross-products (C, C) of the candidates' Jacobian columns, with the present Jacobian projected out."""
        evaluation = self.evaluation
        rows, seeds = evaluation.sample

        def on_block(block: Rows) -> Floats:
            part = evaluation.evaluate(block)
            root = part.seeds(seeds)
            deltas = part.forward.deltas(root)[self.depth + 1]
            columns = np.tensordot(outgoing.astype(deltas.dtype), deltas.reshape(deltas.shape[-3:]), 1)
            columns *= self.values(part, candidates)[:, None]
            columns = columns.reshape(len(columns), -1)
            return np.vstack([columns @ columns.T, part.jacobian(root)[0] @ columns.T])

        products = rows.sum(on_block, evaluation.params.size * seeds)
        own, cross = np.split(products * evaluation.objective.rows.total_weight / rows.total_weight, [len(outgoing)])
        factor = evaluation.curvature.factorise(self.penalty[None] + RIDGE * evaluation.objective.information)
        explained = factor.whiten(cross)
        return own - explained.T @ explained

    def with_units(self, incoming: Floats) -> tuple[Evaluation, Flags]:
        """A network for each set of incoming weights (B, 1 + sources, count), and where those lie."""
        evaluation = self.evaluation
        depth = self.depth
        batch, _, count = incoming.shape
        predictor = evaluation.predictor.widened(depth, count)
        width = evaluation.predictor.hidden[depth]
        layers = evaluation.predictor.split(np.repeat(evaluation.params, batch, axis=0))
        layers[depth] = np.concatenate([layers[depth], incoming], axis=-1)
        layers[depth + 1] = np.insert(layers[depth + 1], [1 + width] * count, 0, axis=-2)
        held = np.zeros(predictor.n_params, bool)
        predictor.split(held)[depth][:, width:] = True
        return Evaluation(evaluation.objective, predictor, join(layers)), held


def _forward(products: Floats, strengths: Floats, first: int, count: int) -> list[int]:
    """Forward selection from a given first candidate, by sweeping."""
    picks = [first]
    least = RIDGE * np.diag(products)
    while len(picks) < count:
        coefficients = products[picks[-1]] / max(products[picks[-1], picks[-1]], least[picks[-1]])
        strengths = strengths - coefficients * strengths[picks[-1]]
        products = products - np.outer(coefficients, products[picks[-1]])
        worth = strengths**2 / np.maximum(np.abs(np.diag(products)), least)
        worth[picks] = -1
        picks.append(int(worth.argmax()))
    return picks
