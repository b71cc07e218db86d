"""Estimate a process's ratio and metric by leave-one-out cross-validation.

With the mean u and the variance v that its neighbours give it, a left-out observation has the loss

    log(1 + w v) + (s - w u)^2 / (scale w (1 + w v)),

which is minus twice its normal log score. Stochastic gradient steps (Kingma and Ba, 2015) lower that in a few stages,
and the neighbours are found anew for each.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat._util.effort import MEDIUM_SAMPLE, SMALL_SAMPLE
from nnstat.kriging.neighbours import FEW_DIMENSIONS
from nnstat.kriging.process import FAR, NEAR, Local, Metric, Observed, Process

_STAGES = 3
_STEPS = 16  # in a stage
_BATCH = 128  # the most outputs of observations in a step
_RATE = 0.25
_MEMORIES = (0.7, 0.95)  # of the gradient, and of its square
_START_RATIO = 0.1  # to the variance of a typical observation's noise
_CHANCE_RATIO = 0.05  # about what learning the metric finds in pure noise, and so is taken off
_GAPS = 0.2  # the share of the observations that are predicted as if they lay in a gap, which tells the range
_POOLING = 0.05  # of the own log stretches towards zero, in each step
_TINY = float(np.finfo(np.float32).tiny)


class Estimate(NamedTuple):
    """A fitted process, and how it predicts a sample of left-out observations.

    Attributes
    ----------
    process
    scales, process_scales : (m,)
        The dispersion that the process leaves, and the unit of its own variances.
    error
        The sum of the squared scores that it leaves.
    plain_scales, plain_error
        The dispersion and that sum without a process.
    """

    process: Process
    scales: Floats
    process_scales: Floats
    error: float
    plain_scales: Floats
    plain_error: float


def estimate(points: Floats, owners: Integers, scores: Floats, information: Floats, counts: Floats) -> Estimate:
    """Fit a process to rows with these points (n, p), scores and information (m, n), and numbers of observations.

    Coordinates with the same owner share their stretch.
    """
    rng = np.random.default_rng(0)
    process, singles, counts = _merged(points, scores, information, counts, rng)
    typical = float(np.average(singles.information.mean(axis=0), weights=counts))

    def draw(size: int) -> Observed:
        """A systematic sample of the observations, in a random order."""
        size = min(size, max(int(counts.sum()), len(counts)))
        ticks = (rng.permutation(size) + rng.random()) * counts.sum() / size
        return singles.take(np.minimum(np.searchsorted(counts.cumsum(), ticks), len(counts) - 1))

    outputs = len(scores)
    checks = draw(SMALL_SAMPLE // outputs + 1)
    batch = int(np.ceil(np.clip(counts.sum() / _STEPS, _BATCH / 2, _BATCH) / outputs))
    first = process.sites[checks.sites[:_BATCH]]
    near = process.sites[process.neighbours(first)[:, :NEAR]]
    spacing = np.linalg.norm(near - first[:, None], axis=-1).mean() or 1.0
    descent = _Descent(replace(process, ratio=_START_RATIO / typical), owners, 0.5 / spacing)
    # A large field repays a finer estimate.
    stages = _STAGES * (2 if process.has_far_neighbours and len(process.sites) > MEDIUM_SAMPLE else 1)
    for _ in range(stages):
        descent.run(draw(batch * _STEPS), batch, rng)
    process = replace(descent.process, ratio=max(descent.process.ratio - _CHANCE_RATIO / typical, 0.0))
    scales, error = _left_out(process, checks)
    process_scales = scales
    if process.has_far_neighbours:  # a field that is smoother than the model looks too calm from its nearest rows
        process_scales = np.maximum(scales, _left_out(process, checks, in_gaps=True)[0])
    return Estimate(process, scales, process_scales, error, *_left_out(replace(process, ratio=0.0), checks))


def _left_out(process: Process, checks: Observed, in_gaps: bool = False) -> tuple[Floats, float]:
    """The scales (m,) that standardise the scores that left-out observations keep, and the sum of their squares."""
    means, variances = process.predict(process.sites[checks.sites], checks, in_gaps)
    squares = (checks.scores - checks.information * means) ** 2
    standardised = squares / (1 + checks.information * variances)
    return standardised.sum(axis=1) / checks.information.sum(axis=1) + _TINY, float(squares.sum())


def _merged(
    points: Floats, scores: Floats, information: Floats, counts: Floats, rng: np.random.Generator
) -> tuple[Process, Observed, Floats]:
    """A process on the distinct points; and in an order of their own, one observation and the count of each row."""
    sites, codes = _distinct(points)
    shuffled = rng.permutation(len(sites))
    codes = np.argsort(shuffled)[codes]
    sums = [np.array([np.bincount(codes, line) for line in each]) for each in (scores, information)]
    width = points.shape[1]
    metric = Metric(np.ones(width), np.eye(width) if width <= FEW_DIMENSIONS else None)
    singles = Observed(codes, scores / np.maximum(counts, 1), information / np.maximum(counts, 1))
    order = np.lexsort([singles.scores[0], codes])
    return Process(sites[shuffled], sums[0], sums[1], metric, 0.0), singles.take(order), counts[order]


def _distinct(points: Floats) -> tuple[Floats, Integers]:
    """The distinct points in order, and each row's place among them. `np.unique` takes three times as long."""
    order = np.lexsort(points.T[::-1])
    ordered = points.take(order, axis=0)
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    return ordered[is_new], (np.cumsum(is_new) - 1)[np.argsort(order)]


class _Descent:
    """Adam on the log ratio, a log stretch that all coordinates share, each owner's own, and the shear."""

    def __init__(self, process: Process, owners: Integers, stretch: float) -> None:
        self._owners = owners
        self._own = slice(2, 3 + owners.max())
        self._upper = np.triu_indices(0 if process.metric.shear is None else len(owners), 1)
        self._values = np.r_[np.log([process.ratio, stretch]), np.zeros(owners.max() + 1 + len(self._upper[0]))]
        self._moments = np.zeros((2, len(self._values)))
        self._steps = 0
        self._scales: Floats | None = None
        self.process = process
        self._move(self._values)

    def run(self, sample: Observed, batch: int, rng: np.random.Generator) -> None:
        """One stage, which ends at the average of its second half."""
        sites = self.process.sites
        neighbours = self.process.neighbours(sites[sample.sites])
        thinnings = np.maximum((np.arange(neighbours.shape[1]) - NEAR) // FAR + 1, 0)
        memories = np.array(_MEMORIES)[:, None]
        path = []
        for rows in np.arange(_STEPS * batch).reshape(_STEPS, batch) % len(neighbours):
            left_out = sample.take(rows)
            least = rng.integers(thinnings.max() + 1, size=(batch, 1)) * (rng.random((batch, 1)) < _GAPS)
            places = np.where(thinnings >= least, neighbours[rows], -1)
            gradient = self._gradient(self.process.local(sites[left_out.sites], places, left_out), left_out)
            self._steps += 1
            self._moments = memories * self._moments + (1 - memories) * [gradient, gradient**2]
            mean, square = self._moments / (1 - memories**self._steps)
            values = self._values - _RATE * mean / (np.sqrt(square) + _TINY)
            values[self._own] *= 1 - _POOLING
            path.append(values)
            self._move(values)
        self._move(np.mean(path[_STEPS // 2 :], axis=0))

    def _move(self, values: Floats) -> None:
        self._values = values
        shear = self.process.metric.shear
        if shear is not None:
            shear = np.eye(len(shear))
            shear[self._upper] = values[self._own.stop :] / 2
        metric = Metric(np.exp(values[1] + values[self._own])[self._owners], shear)
        self.process = replace(self.process, ratio=float(np.exp(values[0])), metric=metric)

    def _gradient(self, local: Local, left_out: Observed) -> Floats:
        """With a = (1, -weights) and b = (0, duals), dK moves the mean by a' dK b and the variance by a' dK a."""
        information = left_out.information
        inflation = 1 + information * local.variances
        residuals = left_out.scores - information * local.means
        scales = np.sum(residuals**2 / inflation, axis=1, keepdims=True) / information.sum(axis=1, keepdims=True)
        self._scales = scales if self._scales is None else scales + _MEMORIES[0] * (self._scales - scales)
        pulls = residuals / inflation / (self._scales + _TINY)
        by_variance = (information - residuals * pulls) / inflation
        a = np.insert(-local.weights, 0, 1, axis=-1)
        b = np.insert(local.duals, 0, 0, axis=-1)
        right = by_variance[..., None] * a - 2 * pulls[..., None] * b
        by_log_covariance = np.moveaxis(a, 0, -1) @ np.moveaxis(right, 0, 1) * local.covariances
        # A distance moves with the metric by the outer product of its step over its length: a graph Laplacian's form.
        edges = -by_log_covariance / np.where(
            local.distances > np.sqrt(np.finfo(np.float32).eps), local.distances, np.inf
        )
        edges += edges.swapaxes(1, 2).copy()
        metric = self.process.metric
        moved = metric(local.steps)
        pulled = (edges.sum(axis=2)[..., None] * moved - edges @ moved).reshape(-1, len(self._owners))
        stretched = (local.steps * metric.stretch).reshape(pulled.shape)
        if metric.shear is None:
            by_stretch = np.einsum("np,np->p", stretched, pulled)
            by_shear = np.zeros(0)
        else:
            products = stretched.T @ pulled
            by_stretch = np.sum(products * metric.shear, axis=1)
            by_shear = products[self._upper] / 2
        return np.r_[by_log_covariance.sum(), by_stretch.sum(), np.bincount(self._owners, by_stretch), by_shear]
