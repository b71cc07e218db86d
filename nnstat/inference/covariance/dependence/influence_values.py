"""Each row's influence on some debiased estimates, from which a `Dependence` makes their covariance."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations


class RowInfluence(NamedTuple):
    """The influence of n rows on E estimates.

    Attributes
    ----------
    seen : (E, n)
        The representer times the residual.
    unseen : (E, r, n)
        The standard deviation of the part of the noise that the fit absorbed, so that no residual shows it.
    variances : (E, n)
        The variance of the whole influence under the model's dispersion.
    """

    seen: Floats
    unseen: Floats
    variances: Floats


class InfluenceValues(NamedTuple):
    """What gives the `RowInfluence` of a block of rows on batches of estimates.

    Attributes
    ----------
    together
        Gives that on each batch in turn, from one Jacobian.
    alone
        For each batch, gives that on it alone.
    width, directions
        The values that are held for each row, and the length of the second axis of `RowInfluence.unseen`.
    is_bounded
        Whether the family's own variance bounds that of the estimates from below.
    overlaps
        If the clusters' residuals were adjusted for leverage, gives for a batch's place what the correlation of
        different clusters' residuals adds to `Meat.squares`.
    """

    together: Callable[[Observations], Iterator[RowInfluence]]
    alone: Sequence[Callable[[Observations], RowInfluence]]
    width: int
    directions: int
    is_bounded: bool
    overlaps: Callable[[int], Floats] | None


class Meat(NamedTuple):
    """The covariance that noise gives E estimates, with the parts of Satterthwaite's df = total**2 / squares.

    Attributes
    ----------
    covariance : (E, E)
    total : (E,)
        The variances under the model's dispersion.
    squares : (E,)
        The sum of the squares of the independent parts of `total` that residuals estimate.
    most
        The greatest degrees of freedom.
    by_rows : (E,) or 0
        If rows are dependent, the variances that the residuals would show if they were not.
    """

    covariance: Floats
    total: Floats
    squares: Floats
    most: float
    by_rows: Floats | float = 0.0

    def df(self, prior: Floats, by_level: Floats) -> Floats:
        """The degrees of freedom, given the prior's variances and each random effect's estimated share in them."""
        df = (self.total + prior) ** 2 / (self.squares + np.sum(by_level**2, axis=0) + 1e-300)
        return np.clip(np.nan_to_num(df, nan=self.most), 1, max(self.most, 1))


class RowSums(NamedTuple):
    """Sums over independent rows: the seen and the unseen covariance, and `Meat`'s `total` and `squares`."""

    seen: Floats
    unseen: Floats
    total: Floats
    squares: Floats


def row_sums(values: InfluenceValues, data: Data[Observations]) -> list[RowSums]:
    """The `RowSums` of every batch, in one pass."""
    sums = data.sum(partial(_on_block, values.together), values.width)
    fields = len(RowSums._fields)
    return [RowSums(*sums[start : start + fields]) for start in range(0, len(sums), fields)]


def _on_block(together: Callable[[Observations], Iterator[RowInfluence]], block: Observations) -> tuple[Floats, ...]:
    inverse = 1 / block.safe_counts

    def sums(seen: Floats, unseen: Floats, variances: Floats) -> RowSums:
        total = variances.sum(axis=1)
        variances -= np.einsum("ern,ern->en", unseen, unseen)
        seen *= np.sqrt(inverse)
        unseen = unseen.reshape(len(seen), -1)
        return RowSums(seen @ seen.T, unseen @ unseen.T, total, np.square(variances, out=variances) @ inverse)

    return tuple(chain.from_iterable(sums(*each) for each in together(block)))
