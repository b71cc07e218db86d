"""Nearest neighbours, in time nearly linear in the number of points."""

import numpy as np
from scipy.spatial import KDTree

from nnstat._util.arrays import Floats, Integers

FEW_DIMENSIONS = 4  # as of space and time, in which a k-d tree is quick
_LEAF = 4096
_SPILL = 0.6  # the share of the points that each side of a split keeps
_BLOCK = 64
_TIE = 1e-9


def nearest(points: Floats, queries: Floats, count: int) -> Integers:
    """The places (queries, count) of the points nearest to each query, in any order.

    In many dimensions, many points are searched approximately, by a spill tree (Liu, Moore, Gray and Yang, 2004).
    """
    if not len(queries):
        return np.zeros((0, count), int)
    if points.shape[1] <= FEW_DIMENSIONS:
        return KDTree(points, balanced_tree=False).query(queries, count)[1].reshape(-1, count)
    if len(points) <= _LEAF:
        return _by_brute_force(points, queries, count)
    centred = points[:_LEAF] - points[:_LEAF].mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    along = points @ axis
    size = int(_SPILL * len(points))
    order = np.argpartition(along, [-size, len(points) // 2, size])
    is_low = queries @ axis <= along[order[len(points) // 2]]
    found = np.empty((len(queries), count), int)
    for side, own in ((order[:size], is_low), (order[-size:], ~is_low)):
        if own.any():
            side = np.sort(side)  # so that the first points are still a fair sample
            found[own] = side[nearest(points.take(side, axis=0), queries[own], count)]
    return found


def _by_brute_force(points: Floats, queries: Floats, count: int) -> Integers:
    halves = np.einsum("np,np->n", points, points) / 2
    halves += np.linspace(
        0, _TIE * halves.max(), len(points)
    )  # or rounding, which varies with the block, would break ties
    blocks = np.array_split(queries, -(-len(queries) // _BLOCK))
    return np.vstack([np.argpartition(halves - block @ points.T, count - 1)[:, :count] for block in blocks])
