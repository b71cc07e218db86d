"""The covariance of corrected estimates, which holds under unequal noise, and within clusters or windows of time.

An estimate's error is the sum over rows of its representer times the noise. The residuals show that noise, except for
what the fit has absorbed: a row of leverage h has an expected squared noise of its squared residual plus h times the
dispersion. A cluster's residuals are stretched as Bell and McCaffrey (2002) propose. Each variance has Satterthwaite's
degrees of freedom, which are few where a few rows or clusters carry the estimate.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat._util.blocks import added
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.network import Network
from nnstat.fitting.noise import COUNT_RULES, dispersion, pearson_sums
from nnstat.inference.covariance.linearisation import Linearisation, each_output, forward_width, jacobian_width
from nnstat.inference.covariance.overdispersion import dispersion_line, row_dispersions
from nnstat.inference.covariance.posterior import ScaleRule
from nnstat.inference.covariance.sandwich import Robust, newey_west

_MOST_LEVERAGE = 0.9  # beyond it a cluster's residuals say too little, and the dispersion stands in for them
_LEAST_SHARE = 0.005  # of an estimate's variance, from one cluster
_SCORES = ("scores",)
_UNSEEN = ("unseen",)


class Representers(NamedTuple):
    """Some estimates' rho: (E, places) by the weights that it moves, (E, e) by the extras, and by the intercepts."""

    places: Integers
    weights: Floats
    extras: Floats
    intercepts: Floats

    @classmethod
    def of(cls, network: Network, rho: Floats, precision: type = np.float64) -> "Representers":
        """From rho (P, E), with the precision of its product with the Jacobian."""
        weights, extras, intercepts = np.split(rho, [len(network.params), network.n_estimates])
        places = np.flatnonzero(weights.any(axis=1))
        return cls(places, weights[places].T.astype(precision), extras.T.copy(), intercepts.copy())


def on_outputs(batches: Sequence[Representers], part: BlockEvaluation) -> Iterator[Floats]:
    """Each batch's representers (E, m, n) on a block of rows."""
    seeds = each_output(part.outputs)
    jacobian = part.jacobian(seeds)
    jacobians = {kind: jacobian.astype(kind, copy=False) for kind in {rho.weights.dtype for rho in batches}}
    by_level = part.forward.random_jacobian(seeds).T if part.forward.predictor.random else None
    for rho in batches:
        own = jacobians[rho.weights.dtype]
        changes = (rho.weights @ (own if len(rho.places) == len(own) else own[rho.places])).astype(float, copy=False)
        if by_level is not None:
            changes += (by_level @ rho.intercepts).T
        yield changes.reshape(-1, *part.outputs.shape)


class _Influences(NamedTuple):
    """Each row's share (E, n) in the error: as seen, as unseen (E, r, n), and its variance that can be seen."""

    seen: Floats
    unseen: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class _Residuals:
    """What gives a block's scores after the core's step, and their influence on estimates. It holds no rows."""

    network: Network
    step: Floats

    def scores(self, part: BlockEvaluation) -> Floats:
        return part.score - part.weighted(part.forward.jvp(self.step))

    def influences(self, batches: Sequence[Representers], scales: Floats, block: Observations) -> Iterator[_Influences]:
        part = self.network.evaluate(block)
        scores = block.columns[_SCORES].T if _SCORES in block.columns else self.scores(part)
        by_extras = self.network.family.extra_scores(part.outputs, part.rows.y) * block.weights
        root = part.root * np.sqrt(scales)[:, None]
        hidden = block.columns[_UNSEEN].T if _UNSEEN in block.columns else 0
        for rho, changes in zip(batches, on_outputs(batches, part)):
            seen = np.einsum("emn,mn->en", changes, scores)
            if len(by_extras):
                seen += rho.extras @ by_extras
            whitened = np.einsum("emn,mrn->ern", changes, root)
            yield _Influences(seen, whitened * hidden, np.einsum("ern,ern->en", whitened, whitened))


class Meat(NamedTuple):
    """The covariance (E, E) that noise gives some estimates, and for their degrees of freedom, by Satterthwaite's rule:
    their variances under equal noise, the sums of the squares of those variances' seen shares, and an upper limit.
    """

    covariance: Floats
    total: Floats
    squares: Floats
    most: float

    def df(self, prior: Floats, by_level: Floats) -> Floats:
        """The degrees of freedom, given the prior's variances and each random intercept's estimated share in them."""
        df = (self.total + prior) ** 2 / (self.squares + np.sum(by_level**2, axis=0) + 1e-300)
        return np.clip(np.nan_to_num(df, nan=self.most), 1, max(self.most, 1))


@dataclass(frozen=True, eq=False)
class Noise:
    """The rows with what is known of their noise.

    Attributes
    ----------
    residuals, data, robust
    scales : (m,)
        The dispersion of each output.
    spare
        The residual degrees of freedom.
    local
        The fit's linearisation, if it has stretched the clusters' residuals.
    """

    residuals: _Residuals
    data: Data[Observations]
    robust: Robust
    scales: Floats
    spare: float
    local: Linearisation | None = None

    @property
    def scale(self) -> float:
        """The mean dispersion."""
        return float(self.scales.mean())

    def meats(self, batches: Sequence[Representers]) -> list[Meat]:
        """The meat of each batch of estimates. Independent rows are passed over once for all."""
        robust = self.robust
        outputs = len(self.scales)
        width = jacobian_width(self.residuals.network) + 3 * outputs * max(len(rho.weights) for rho in batches)
        each = [partial(_alone, self.residuals, rho, self.scales) for rho in batches]
        if robust.count:
            found = zip(batches, each)
            return [Meat(*self._clustered(rho, influences, width), robust.count - 1.0) for rho, influences in found]
        sums = self.data.sum(partial(_by_rows, self.residuals, batches, self.scales), width)
        meats = []
        for influences, seen, unseen, total, squares in zip(each, *(sums[k::4] for k in range(4))):
            stretch = 1.0
            if robust.kind == "HAC":
                rows = self.data.whole("cov_type='HAC'")
                scores = partial(_seen, influences, rows)
                times = np.flatnonzero(rows.counts > 0)
                seen = newey_west(scores, times, robust.maxlags, width)
                stretch = robust.bandwidth
            elif self.scale == 1:  # the family's own variance bounds it from below
                squares = 0 * squares
            meats.append(Meat(seen + unseen, total, squares * stretch, self.spare / stretch))
        return meats

    def _clustered(
        self, rho: Representers, influences: Callable[[Observations], _Influences], width: int
    ) -> tuple[Floats, Floats, Floats]:
        robust = self.robust
        outputs = len(self.scales)
        first = _by_clusters(influences, self.data, width, outputs)
        if self.local is not None:
            overlaps = _overlaps(self.local, rho, self.scales, self.data.whole("Leverages"))
            first = first[0], first[1], first[2] + overlaps
        if robust.crossed is None:
            return first[0] * (1 if self.local else robust.count / max(robust.count - 1, 1)), first[1], first[2]
        rows = self.data.whole("Two-way clustering")  # Cameron, Gelbach and Miller (2011)
        second, shared = (
            _by_clusters(influences, replace(rows, clusters=c), width, outputs) for c in (robust.crossed, robust.cells)
        )
        # The difference can fall below either way alone, even to nothing, and no estimate is surer for a second way.
        meat = np.nan_to_num(first[0] + second[0] - shared[0])
        errors = np.sqrt(np.max([np.diag(each) for each in (first[0], second[0], meat)], axis=0))
        values, vectors = np.linalg.eigh(np.nan_to_num(meat / np.outer(errors, errors), posinf=0, neginf=0))
        correlations = (vectors * np.maximum(values, 0)) @ vectors.T
        correlations += np.diag(np.maximum(1 - np.diag(correlations), 0))
        errors /= np.sqrt(np.diag(correlations))
        return correlations * np.outer(errors, errors), first[1], np.maximum(first[2], second[2])


def _alone(residuals: _Residuals, rho: Representers, scales: Floats, block: Observations) -> _Influences:
    return next(residuals.influences([rho], scales, block))


def _seen(influences: Callable[[Observations], _Influences], rows: Observations, times: Integers) -> Floats:
    block = rows[times]
    return influences(block).seen / np.sqrt(block.safe_counts)


def _by_rows(
    residuals: _Residuals, batches: Sequence[Representers], scales: Floats, block: Observations
) -> tuple[Floats, ...]:
    """For each batch: the seen and unseen covariance, the variance under equal noise, and its seen shares' squares."""
    inverse = 1 / block.safe_counts

    def sums(seen: Floats, unseen: Floats, variances: Floats) -> tuple[Floats, ...]:
        total = variances.sum(axis=1)
        variances -= np.einsum("ern,ern->en", unseen, unseen)
        seen *= np.sqrt(inverse)
        unseen = unseen.reshape(len(seen), -1)
        return seen @ seen.T, unseen @ unseen.T, total, np.square(variances, out=variances) @ inverse

    return tuple(chain.from_iterable(sums(*each) for each in residuals.influences(batches, scales, block)))


def _by_clusters(
    influences: Callable[[Observations], _Influences], data: Data[Observations], width: int, outputs: int
) -> tuple[Floats, ...]:
    """The covariance, the variance under equal noise, and the sum of the squares of its seen shares."""

    def stacked(block: Observations) -> Floats:
        seen, unseen, variances = influences(block)
        return np.concatenate([variances[:, None], seen[:, None], unseen], axis=1).reshape(-1, len(block))

    def parts() -> Iterator[tuple[Floats, ...]]:
        for sums in data.cluster_sums(stacked, width):
            sums = sums.reshape(-1, 2 + outputs, sums.shape[1])
            errors = sums[:, 1:].reshape(len(sums), -1)
            shares = sums[:, 0] - np.sum(sums[:, 2:] ** 2, axis=1)
            yield errors @ errors.T, sums[:, 0].sum(axis=1), np.sum(shares**2, axis=1)

    return added(parts())


def find_noise(
    local: Linearisation, gradient: Floats, data: Data[Observations], robust: Robust, rule: ScaleRule, in_memory: bool
) -> Noise:
    """The noise left by the core's step. Leverages are found only for rows that are few, and so `in_memory`."""
    network = local.network
    intercepts = local.intercepts
    step = local.root @ (local.root.T @ (gradient if intercepts is None else intercepts.reduced(gradient)))
    step = step if intercepts is None else intercepts.completed(step, gradient)
    residuals = _Residuals(network, np.delete(step, np.s_[len(network.params) : network.n_estimates]))
    edf = local.edf
    outputs = network.predictor.n_outputs
    spare = data.nobs - edf / len(network.family.responses)

    def dispersions(squares: Callable[[], Floats]) -> Floats:
        if not isinstance(rule, str):
            return np.full(outputs, rule)
        if network.family.has_scale:
            return squares() / (spare if spare > 0.5 else np.nan)
        sums = data.sum(lambda block: pearson_sums(network.evaluate(block)), forward_width(network))
        return np.full(outputs, dispersion("estimate" if rule == "dev" else rule, sums, outputs * data.nobs, edf))

    if not in_memory:
        scales = dispersions(partial(data.sum, lambda block: _of_rows(residuals, None, block)[1].sum(axis=1)))
        return Noise(residuals, data, robust, scales, spare)
    rows = data.whole("Leverages")
    rough = None if robust.count else replace(local, root=local.root.astype(np.float32))
    scores, squares, unseen = joined(rows, partial(_of_rows, residuals, rough), jacobian_width(network))
    scales = dispersions(lambda: squares.sum(axis=1))
    if robust.count:
        scores, unseen = _stretched(local, rows, scores)
    # The largest counts weigh most, and are the noisiest.
    if rule in COUNT_RULES and len(network.family.responses) == 1 and scales[0] > 1:
        unseen *= np.sqrt(row_dispersions(network, rows, dispersion_line(network, rows, scales[0])) / scales[0])
    rows = replace(rows, columns={_SCORES: scores.T, _UNSEEN: unseen.T})
    return Noise(residuals, rows, robust, scales, spare, local if robust.count else None)


def _of_rows(residuals: _Residuals, local: Linearisation | None, block: Observations) -> Floats:
    """Each (m, n): the scores, the squared Pearson residuals of independent outputs, and any leverages' roots."""
    part = residuals.network.evaluate(block)
    scores = residuals.scores(part)
    hats = 0 * scores if local is None else np.einsum("nii->in", local.leverages(part))
    return np.array([scores, scores**2 / (np.sum(part.root**2, axis=1) + 1e-300), np.sqrt(np.clip(hats, 0, 1))])


def _stretched(local: Linearisation, rows: Observations, scores: Floats) -> tuple[Floats, Floats]:
    """Scores (m, n) with each cluster's residuals times (I - H)^-1/2, and the directions (r, n) that show no noise."""
    outputs = len(scores)
    scores = scores.copy()
    unseen = np.zeros(scores.shape)
    for members, own, root, hat_root, leverages, vectors in _cluster_hats(local, rows):
        capped = np.minimum(leverages, _MOST_LEVERAGE)
        # The residuals' products with the eigenvectors follow from the score, without dividing by the information.
        along = (hat_root.T @ np.einsum("kmn,mn->k", own, scores[:, members])) @ vectors / leverages
        restored = (vectors @ (along * ((1 - capped) ** -0.5 - 1))).reshape(outputs, -1)
        scores[:, members] += np.einsum("mrn,rn->mn", root, restored)
        unseen[:, members] = (vectors @ np.sqrt((leverages - capped) / (1 - _MOST_LEVERAGE))).reshape(outputs, -1)
    return scores, unseen


def _overlaps(local: Linearisation, rho: Representers, scales: Floats, rows: Observations) -> Floats:
    """What the correlation of different clusters' residuals adds to the squares of Satterthwaite's rule, (E,).

    With w the rows' weights in an estimate, H the hat matrix and a_g = (I - H_gg)^-1/2 w_g, it is the sum over g != h
    of (a_g' H_gh a_h)^2 (Pustejovsky and Tipton, 2018). Clusters with a slight share in every estimate are left out.
    """
    network = local.network
    assert rows.clusters is not None

    def on_block(block: Observations) -> Floats:
        part = network.evaluate(block)
        return np.einsum("emn,mrn->ern", next(on_outputs([rho], part)), part.root * np.sqrt(scales)[:, None])

    weights = joined(rows, on_block, jacobian_width(network))
    variances = np.array([np.bincount(rows.clusters, np.sum(each**2, axis=0)) for each in weights])
    is_notable = variances > _LEAST_SHARE * variances.sum(axis=1, keepdims=True)
    kept = np.flatnonzero(is_notable.any(axis=0)[rows.clusters])
    projections: list[list[Floats]] = [[] for _ in weights]
    for members, _, _, hat_root, leverages, vectors in _cluster_hats(local, rows[kept]) if len(kept) else ():
        estimates = np.flatnonzero(is_notable[:, rows.clusters[kept[members[0]]]])
        along = weights[estimates][..., kept[members]].reshape(len(estimates), -1) @ vectors
        stretched = along / np.sqrt(1 - np.minimum(leverages, _MOST_LEVERAGE)) * (leverages <= _MOST_LEVERAGE)
        for estimate, projection in zip(estimates, stretched @ (hat_root @ vectors).T):
            projections[estimate].append(projection)
    products = (np.array(each) @ np.transpose(each) if each else np.zeros((0, 0)) for each in projections)
    return np.array([np.sum(each**2) - np.sum(np.diag(each) ** 2) for each in products])


class _ClusterHat(NamedTuple):
    """One cluster's block of the hat matrix, which is ``hat_root.T @ hat_root``.

    Attributes
    ----------
    members : (n,)
    jacobian : (k, m, n)
        Whitened by the root of A^-1.
    root : (m, r, n)
        Of the rows' information.
    hat_root : (k, r * n)
    leverages, vectors
        The block's eigenvalues that are not negligible, and their vectors.
    """

    members: Integers
    jacobian: Floats
    root: Floats
    hat_root: Floats
    leverages: Floats
    vectors: Floats


def _cluster_hats(local: Linearisation, rows: Observations) -> Iterator[_ClusterHat]:
    network = local.network
    assert rows.clusters is not None

    def whitened(block: Observations) -> Floats:
        part = network.evaluate(block)
        return local.whitened(part.forward, each_output(part.outputs)).reshape(-1, len(part.outputs), len(block))

    jacobian = joined(rows, whitened, jacobian_width(network))
    roots = joined(rows, lambda block: network.evaluate(block).root)
    order = np.argsort(rows.clusters, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(rows.clusters[order])) + 1):
        own = jacobian[:, :, members]
        root = roots[:, :, members]
        hat_root = np.einsum("kmn,mrn->krn", own, root).reshape(len(own), -1)
        yield _ClusterHat(members, own, root, hat_root, *_eigen(hat_root))


def _eigen(factor: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ``factor.T @ factor`` that are not negligible, and their vectors."""
    is_tall = len(factor) > factor.shape[1]
    values, vectors = np.linalg.eigh(factor.T @ factor if is_tall else factor @ factor.T)
    vectors = vectors[:, values > 1e-9]
    values = values[values > 1e-9]
    return values, vectors if is_tall else factor.T @ vectors / np.sqrt(values)
