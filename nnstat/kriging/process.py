"""A nearest-neighbour Gaussian process for working residuals (Vecchia, 1988; Datta and others, 2016).

An observation with the score s and the information w about an output has the working residual

    z = s / w = u(x) + e,    var(e) = scale / w,    cov(u(x), u(x')) = scale * ratio * exp(-|x - x'|).

Each output has a process u of its own, with the same ratio and distance. It is predicted from neighbours alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.blocks import map_blocks
from nnstat.kriging.neighbours import FEW_DIMENSIONS, nearest

NEAR = 24  # neighbours among all the sites
FAR = 6  # and in few dimensions, among each of ever thinner samples, which surround a gap
_THINNING = 8
_BLOCK = 256


class Observed(NamedTuple):
    """Observations at sites (n,), with their scores and information (m, n)."""

    sites: Integers
    scores: Floats
    information: Floats

    def take(self, places: Integers) -> "Observed":
        """Some of them."""
        return Observed(*(values[..., places] for values in self))


class Metric(NamedTuple):
    """The distance is Euclidean after each coordinate is stretched, and in few dimensions sheared."""

    stretch: Floats
    shear: Floats | None

    def __call__(self, points: Floats) -> Floats:
        return points * self.stretch if self.shear is None else points * self.stretch @ self.shear


class Local(NamedTuple):
    """The kriging of n points, each from k neighbours. With K their covariances, ``A = K + diag(1 / w)``.

    Attributes
    ----------
    steps : (n, 1 + k, p)
        From each point to itself and to its neighbours, before the metric.
    distances, covariances : (n, 1 + k, 1 + k)
    weights, duals : (m, n, k)
        The kriging weights, and ``A^-1 z``.
    means, variances : (m, n)
        Of the process. Variances are in units of the scale.
    """

    steps: Floats
    distances: Floats
    covariances: Floats
    weights: Floats
    duals: Floats
    means: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class Process:
    """The process, given the observations.

    Attributes
    ----------
    sites : (sites, p)
        The distinct points, in a random order.
    scores, information : (m, sites)
        Summed over the observations at each.
    metric, ratio
    """

    sites: Floats
    scores: Floats
    information: Floats
    metric: Metric
    ratio: float

    @property
    def has_far_neighbours(self) -> bool:
        """Whether there is a thinner sample."""
        return self.sites.shape[1] <= FEW_DIMENSIONS and len(self.sites) >= 2 * FAR * _THINNING

    def neighbours(self, points: Floats) -> Integers:
        """The sites (n, k) from which each point is predicted: `NEAR`, then `FAR` at a time. Some may repeat."""
        sites = self.metric(self.sites)
        points = self.metric(points)
        found = [nearest(sites, points, min(NEAR, len(sites)))]
        while sites.shape[1] <= FEW_DIMENSIONS and len(sites := sites[: len(sites) // _THINNING]) >= 2 * FAR:
            found.append(nearest(sites, points, FAR))
        return np.hstack(found)

    def local(self, points: Floats, places: Integers, left_out: Observed | None = None) -> Local:
        """Krige some points from the sites at `places`, of which -1 is none, without one observation each."""
        steps = np.concatenate([points[:, None], self.sites[places]], axis=1) - points[:, None]
        moved = self.metric(steps)
        products = moved @ moved.swapaxes(1, 2)
        squares = np.einsum("nii->ni", products)
        distances = np.sqrt(np.maximum(squares[:, :, None] + squares[:, None] - 2 * products, 0))
        covariances = self.ratio * np.exp(-distances)
        scores = self.scores[:, places]
        information = self.information[:, places]
        if left_out is not None:
            is_own = places == left_out.sites[:, None]
            scores = scores - is_own * left_out.scores[..., None]
            information = information - is_own * left_out.information[..., None]
        # As ``W^1/2 (I + W^1/2 K W^1/2)^-1 W^1/2``, the inverse of A allows for neighbours without information.
        is_used = _are_used(places) & (information > np.finfo(np.float32).eps * self.information[:, places])
        roots = np.sqrt(information * is_used)
        system = roots[..., None] * covariances[:, 1:, 1:] * roots[..., None, :] + np.eye(places.shape[1])
        cross = covariances[:, 0, 1:]
        sides = np.stack([roots * cross, scores * is_used / np.where(is_used, roots, 1)], axis=-1)
        weights, duals = np.moveaxis(roots[..., None] * np.linalg.solve(system, sides), -1, 0)
        variances = np.maximum(self.ratio - np.sum(weights * cross, axis=-1), 0)
        return Local(steps, distances, covariances, weights, duals, np.sum(duals * cross, axis=-1), variances)

    def predict(self, points: Floats, left_out: Observed | None = None, in_gaps: bool = False) -> tuple[Floats, Floats]:
        """The mean and the variance (m, n) of the process, the latter in units of the scale.

        Points that are taken to lie `in_gaps` do without their near neighbours.
        """
        found = np.zeros((2, len(self.scores), len(points)))
        if not self.ratio:
            return found[0], found[1]
        places = self.neighbours(points)[:, NEAR * in_gaps :]

        def fill(block: slice) -> None:
            own = None if left_out is None else left_out.take(np.arange(len(points))[block])
            found[..., block] = self.local(points[block], places[block], own)[-2:]

        size = -(-_BLOCK // len(self.scores))
        list(map_blocks(fill, [slice(start, start + size) for start in range(0, len(points), size)]))
        return found[0], found[1]


def _are_used(places: Integers) -> Flags:
    """Whether each place is a site, and the first mention of it in its row."""
    return (places >= 0) & ~np.tril(places[:, :, None] == places[:, None], -1).any(axis=2)
