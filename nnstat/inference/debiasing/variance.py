"""The covariance of corrected estimates, which holds under unequal noise, and within clusters or windows of time.

An estimate's error is the sum over rows of its representer times the noise. The residuals show that noise, except for
what the fit has absorbed: a row of leverage h has an expected squared noise of its squared residual plus h times the
dispersion. A cluster's residuals are stretched as Bell and McCaffrey (2002) propose. Each variance has Satterthwaite's
degrees of freedom, which are few where a few rows or clusters carry the estimate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.dependence.cluster_leverage import overlaps, stretched_scores
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, Meat, RowInfluence
from nnstat.inference.covariance.dispersion import estimate_dispersion, row_dispersions
from nnstat.inference.covariance.laplace import Laplace, each_output, jacobian_width
from nnstat.inference.covariance.layer_pairs import by_row
from nnstat.inference.covariance.rules import ScaleRule

_SCORES = ("scores",)
_UNSEEN = ("unseen",)
_SEED_COST = 4  # of a Jacobian for one combination of the outputs, over that of carrying rho to one output


class Representers(NamedTuple):
    """Some estimates' rho: (E, weights) by the weights, (E, e) by `ancillary`, and by the effects."""

    weights: Floats
    ancillary: Floats
    effects: Floats

    @classmethod
    def of(cls, network: Network, rho: Floats) -> "Representers":
        """From rho (P, E)."""
        weights, ancillary, effects = np.split(rho, [len(network.params), network.n_estimates])
        return cls(weights.T.copy(), ancillary.T.copy(), effects.copy())

    def marginal(self, within: Flags | None) -> "Representers":
        """Without the random effects that are `within` clusters, and so part of their noise."""
        return self if within is None else self._replace(effects=self.effects * ~within[:, None])


def on_outputs(batches: Sequence[Representers], part: BlockEvaluation) -> Iterator[Floats]:
    """Each batch's representers (E, m, n) on a block of rows."""
    forward = part.forward
    seeds = each_output(part.outputs)
    by_level = forward.random_jacobian(seeds).T if forward.predictor.random else None
    # A Jacobian has a column for each output, so with several it costs more than carrying rho through the layers.
    jacobian = part.jacobian(seeds) if len(seeds) == 1 else None
    for rho in batches:
        changes = forward.jvp(rho.weights) if jacobian is None else rho.weights @ jacobian
        changes = changes.reshape(-1, *part.outputs.shape)
        if by_level is not None:
            changes += (by_level @ rho.effects).T.reshape(changes.shape)
        yield changes


def _whitened(changes: Floats, root: Floats) -> Floats:
    """Each row's product (E, r, n) of representers (E, m, n) with the root (m, r, n) of its information."""
    return changes * root if len(root) == 1 else np.moveaxis(by_row(changes) @ by_row(root), 0, -1)


def _unseen(whitened: Floats, absorbed: Floats | None) -> Floats:
    """The unseen influence, from the roots of the rows' leverages (n, r) or from the clusters' directions (n, r, q)."""
    if absorbed is None:
        return np.zeros_like(whitened[:, :1])
    return whitened * absorbed.T if absorbed.ndim == 2 else np.einsum("ern,nrq->eqn", whitened, absorbed)


@dataclass(frozen=True, eq=False)
class _Residuals:
    """What gives a block's scores after the core's step, and their influence on estimates. It holds no rows.

    If there are `mixtures`, so many combinations of a row's outputs stand for them all.
    """

    network: Network
    step: Floats
    within: Flags | None = None
    mixtures: int = 0

    def scores(self, part: BlockEvaluation) -> Floats:
        return part.score - part.weighted(part.forward.jvp(self.step))

    def pearson(self, part: BlockEvaluation) -> Floats:
        """The weighted Pearson residuals of independent outputs."""
        return self.scores(part) / np.sqrt(np.sum(part.root**2, axis=1) + 1e-300)

    def influences(
        self, batches: Sequence[Representers], scales: Floats, block: Observations
    ) -> Iterator[RowInfluence]:
        part = self.network.evaluate(block)
        scores = block.columns[_SCORES].T if _SCORES in block.columns else self.scores(part)
        by_ancillary = self.network.family.ancillary_scores(part.outputs, part.rows.y) * block.weights
        root = part.root * np.sqrt(scales)[:, None]
        if self.mixtures:
            yield from self._by_mixtures(batches, part, scores, by_ancillary, root, block.columns.get(_UNSEEN))
            return
        whole = None if self.within is None else on_outputs(batches, part)
        for rho, changes in zip(batches, on_outputs([rho.marginal(self.within) for rho in batches], part)):
            seen = np.einsum("emn,mn->en", changes, scores)
            if len(by_ancillary):
                seen += rho.ancillary @ by_ancillary
            whitened = _whitened(changes, root)
            others = whitened if whole is None else _whitened(next(whole), root)
            unseen = _unseen(whitened, block.columns.get(_UNSEEN))
            yield RowInfluence(seen, unseen, np.einsum("ern,ern->en", whitened, others))

    def _by_mixtures(
        self,
        batches: Sequence[Representers],
        part: BlockEvaluation,
        scores: Floats,
        by_ancillary: Floats,
        root: Floats,
        absorbed: Floats | None,
    ) -> Iterator[RowInfluence]:
        """The seen influence is exact. The others mix the root's columns with random signs z (Hutchinson, 1990).

        R z z' R' has the mean R R', and its errors cancel over the rows.
        """
        count = self.mixtures
        signs = np.random.default_rng(len(part.rows)).choice([-1.0, 1.0], (count, *scores.shape)) / np.sqrt(count)
        signs = np.concatenate([signs, signs * (0 if absorbed is None else absorbed.T)])
        seeds = np.concatenate([scores[:, None], np.einsum("mrn,srn->msn", root, signs)], axis=1)
        moving = np.any([rho.weights.any(axis=0) for rho in batches], axis=0)
        jacobian = part.jacobian(seeds)[moving]
        for rho in batches:
            products = (rho.weights.compress(moving, axis=1) @ jacobian).reshape(-1, 1 + len(signs), len(part.rows))
            seen, whitened, unseen = np.split(products, [1, 1 + count], axis=1)
            yield RowInfluence(seen[:, 0] + rho.ancillary @ by_ancillary, unseen, np.sum(whitened**2, axis=1))


@dataclass(frozen=True, eq=False)
class Noise:
    """The rows with what is known of their noise.

    Attributes
    ----------
    residuals, data, dependence
    scales : (m,)
        The dispersion of each output.
    is_bounded
        Whether the family's variance is known, and bounds that of the estimates from below.
    df_resid
        The residual degrees of freedom.
    laplace
    is_stretched
        Whether the clusters' residuals were adjusted by their leverages.
    directions
        In how many a row's or a cluster's noise may be unseen.
    is_efficient
        Whether rows are weighted by their precisions, without which the information bounds no variance.
    """

    residuals: _Residuals
    data: Data[Observations]
    dependence: Dependence
    scales: Floats
    is_bounded: bool
    df_resid: float
    laplace: Laplace
    is_stretched: bool = False
    directions: int = 1
    is_efficient: bool = True

    @property
    def scale(self) -> float:
        """The mean dispersion."""
        return float(self.scales.mean())

    def prior_variances(self, rho: Representers, prior: Floats, by_level: Floats) -> tuple[Floats, Floats]:
        """The prior's covariance and each random effect's share in it, where clusters show some of those effects."""
        if not (self.dependence.n_clusters and len(by_level)):
            return prior, by_level
        if (within := self.residuals.within) is not None:
            by_prior = rho.effects[within] * np.sqrt(self.residuals.network.effect_penalty[within])[:, None]
            prior = prior - by_prior.T @ by_prior
            by_level = by_level[~within]
        return prior + self.laplace.unseen_by_clusters(rho.effects), by_level

    def meats(self, batches: Sequence[Representers]) -> list[Meat]:
        """The meat of each batch of estimates."""
        held = 2 * len(self.scales) + max(len(self.scales), self.directions)
        values = InfluenceValues(
            together=partial(self.residuals.influences, batches, self.scales),
            alone=[partial(_alone, self.residuals, rho, self.scales) for rho in batches],
            width=jacobian_width(self.residuals.network) + held * max(len(rho.weights) for rho in batches),
            directions=self.directions,
            is_bounded=self.is_bounded and self.is_efficient,
            overlaps=(lambda batch: self._overlaps(batches[batch])) if self.is_stretched else None,
        )
        return self.dependence.influence_meats(values, self.data, self.df_resid)

    def _overlaps(self, rho: Representers) -> Floats:
        network = self.laplace.network
        rows = self.data.whole("Leverages")
        rho = rho.marginal(self.laplace.within)

        def on_block(block: Observations) -> Floats:
            part = network.evaluate(block)
            return _whitened(next(on_outputs([rho], part)), part.root * np.sqrt(self.scales)[:, None])

        return overlaps(self.laplace, joined(rows, on_block, jacobian_width(network)), rows)


def _alone(residuals: _Residuals, rho: Representers, scales: Floats, block: Observations) -> RowInfluence:
    return next(residuals.influences([rho], scales, block))


def find_noise(
    local: Laplace, gradient: Floats, data: Data[Observations], dependence: Dependence, rule: ScaleRule, in_memory: bool
) -> Noise:
    """The noise left by the core's step. Leverages are found only for rows that are few, and so `in_memory`."""
    network = local.network
    local = dependence.marginal(local, data)
    step = local.solve(gradient)
    step = np.delete(step, np.s_[len(network.params) : network.n_estimates])
    residuals = _Residuals(network, step, local.within, _mixtures(network, dependence, len(data)))
    edf = local.edf
    outputs = network.predictor.n_outputs
    df_resid = data.nobs - edf / len(network.family.responses)
    has_scale = network.family.has_scale
    stepped = residuals.pearson if has_scale else None
    estimate = estimate_dispersion(network, data, "estimate" if rule == "dev" else rule, edf, stepped)
    scales = np.diag(estimate.residual_covariance) if has_scale else np.full(outputs, estimate.scale)
    is_bounded = not (has_scale or estimate.is_scale_estimated)
    if not in_memory:
        return Noise(residuals, data, dependence, scales, is_bounded, df_resid, local)
    rows = data.whole("Leverages")
    rough = None if dependence.n_clusters else replace(local, root=local.root.astype(np.float32))
    scores, unseen = joined(rows, partial(_of_rows, residuals, rough), jacobian_width(network))
    if dependence.n_clusters:
        scores, unseen = stretched_scores(local, rows, scores)
    if estimate.dispersion_line[1]:  # the largest counts weigh most, and are the noisiest
        unseen *= np.sqrt(row_dispersions(network, rows, estimate.dispersion_line) / estimate.scale)
    rows = replace(rows, columns={_SCORES: scores.T, _UNSEEN: unseen.T})
    return Noise(
        residuals, rows, dependence, scales, is_bounded, df_resid, local, bool(dependence.n_clusters), len(unseen)
    )


def _mixtures(network: Network, dependence: Dependence, n_rows: int) -> int:
    """How many mixtures of each independent row's outputs make a small sample in all; none unless they save work."""
    count = -(-SMALL_SAMPLE // n_rows)
    is_cheaper = _SEED_COST * (1 + 2 * count) < network.predictor.n_outputs
    return count if is_cheaper and not (dependence.links_rows or network.predictor.random) else 0


def _of_rows(residuals: _Residuals, local: Laplace | None, block: Observations) -> Floats:
    """Each (m, n): the scores, and the roots of any leverages."""
    part = residuals.network.evaluate(block)
    scores = residuals.scores(part)
    hats = 0 * scores if local is None else np.einsum("nii->in", local.leverages(part))
    return np.array([scores, np.sqrt(np.clip(hats, 0, 1))])
