"""From data in its own units to a standardised problem whose rows and columns come in a canonical order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats, Integers
from nnstat.blocks import map_blocks, row_blocks
from nnstat.network.families import Family, LeastSquares, Logit, Multinomial
from nnstat.standard.rows import Rows
from nnstat.standard.scaling import Scaling, learn_scaling, orientation

_LEAD_ROWS = 2000  # the smallest subsample, which must hold every class and level
_LEAD_MEMBERS = 8


@dataclass(frozen=True, eq=False)
class Observations:
    """Data in its own units and order.

    Attributes
    ----------
    exog : (n, columns)
    endog : (m, n)
        Responses; proportions for a binomial; class codes for a multinomial.
    weights : (n,)
        Frequency times variance weight times trials.
    counts : (n,)
        Frequency weights, and zero for rows of no weight.
    offset : (n,), optional
        On the scale of the linear predictor, exposure included.
    trials : (n,), optional
        For a grouped binomial response.
    """

    exog: Floats
    endog: Floats
    weights: Floats
    counts: Floats
    offset: Floats | None = None
    trials: Floats | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: slice | Integers) -> "Observations":
        extras = (None if values is None else values[which] for values in (self.offset, self.trials))
        return Observations(self.exog[which], self.endog[:, which], self.weights[which], self.counts[which], *extras)

    def standardised(self, scaling: Scaling, family: Family) -> Rows:
        """The same rows as the network reads them."""
        x = scaling.standardise(self.exog)
        return Rows(x, family.encode(self.endog), self.weights, self.counts, family.encode_offset(self.offset))


@dataclass(frozen=True, eq=False)
class Standard:
    """What standardising learnt, and the order of the rows that carry weight. Every prefix of it is a fair sample."""

    scaling: Scaling
    family: Family
    order: Integers

    def rows(self, data: Observations, clusters: Integers | None = None) -> Rows:
        """The standardised rows, in order."""
        x = np.empty((1 + len(self.scaling.groups), len(self.order)))

        def fill(block: slice) -> None:
            x[:, block] = self.scaling.standardise(data.exog[self.order[block]])

        list(map_blocks(fill, row_blocks(len(self.order))))
        y = self.family.encode(data.endog[:, self.order])
        offset = self.family.encode_offset(None if data.offset is None else data.offset[self.order])
        clusters = None if clusters is None else pd.factorize(clusters[self.order])[0]
        return Rows(x, y, data.weights[self.order], data.counts[self.order], offset, clusters)


def standardise(
    data: Observations,
    terms: Sequence[tuple[Sequence[int], bool]],
    base: glm.Family | int,
    bias: bool,
    scale_responses: bool,
) -> Standard:
    """Learn the standardised problem.

    Parameters
    ----------
    data
    terms
        The columns of each term, and whether it is made of factors.
    base
        A statsmodels family, or the number of classes of a multinomial response.
    bias
        Whether the output has a bias. Without one the response cannot be centred.
    scale_responses
        Whether each response gets its own scale, rather than all one.
    """
    used = np.flatnonzero(data.weights > 0)
    if len(used) < len(data):
        data = data[used]
    shares = data.weights / data.weights.sum()
    family: Family
    if isinstance(base, int):
        family = classes = _multinomial(data, shares, base)
        summary = _standard_score(classes.ranks[data.endog[0].astype(int)], shares)
    else:
        family = _independent(data, shares, base, bias, scale_responses)
        summary = _standard_score(np.sum([_standard_score(row, shares) for row in data.endog], axis=0), shares)
    scaling, strata = learn_scaling(data.exog, terms, data.weights, summary)
    if not np.round(summary**3 @ shares, 7) and _trend_skew(data, scaling, summary * shares) < 0:
        summary = -summary  # balanced classes have no skew of their own to orient them
        scaling, strata = learn_scaling(data.exog, terms, data.weights, summary)
    if isinstance(base, int):
        strata.append(data.endog[0].astype(int))
    elif not family.has_scale:
        strata.append((data.endog[0] > 0).astype(np.int8))
    return Standard(scaling, family, used[_row_order(data, scaling, summary, strata)])


def _trend_skew(data: Observations, scaling: Scaling, weighted: Floats) -> float:
    """The third moment of a response's linear trend, which changes sign with the response and not with the inputs."""
    trend = scaling.standardise(data.exog)[1:]
    return float(((trend @ weighted) @ trend) ** 3 @ data.weights)


def _spread(values: Floats, shares: Floats) -> Floats:
    """Standard deviations along the last axis, with 1 for a constant."""
    values = values - values[..., :1]
    spread = np.sqrt((values - (values @ shares)[..., None]) ** 2 @ shares)
    return np.where(spread > 0, spread, 1)


def _standard_score(values: Floats, shares: Floats) -> Floats:
    scores = (values - values @ shares) / _spread(values, shares)
    return scores * orientation((scores * scores * scores) @ shares)


def _independent(data: Observations, shares: Floats, base: glm.Family, bias: bool, scale_responses: bool) -> Family:
    ones = np.ones(len(data.endog))
    if isinstance(base, glm.Binomial) and type(base.link) is glm.links.Logit:
        return Logit(base, 0 * ones, ones, ones)
    identity = isinstance(base.link, glm.links.Power) and base.link.power == 1
    least_squares = identity and isinstance(base, glm.Gaussian)
    endog = data.endog - data.offset if least_squares and data.offset is not None else data.endog
    mean, spread = endog @ shares, _spread(endog, shares)
    if not scale_responses:
        spread = np.exp(np.log(spread).mean()) * ones
    if least_squares:
        return LeastSquares(base, mean * bias, spread, ones)
    precision = spread**-2 if isinstance(base, glm.Gaussian) else ones
    # Only the power links have a linear predictor that carries the response's units.
    reach = spread * np.abs(base.link.deriv(mean)) if isinstance(base.link, glm.links.Power) else ones
    return Family(base, 0 * ones, reach, precision)


def _multinomial(data: Observations, shares: Floats, n_classes: int) -> Multinomial:
    codes = data.endog[0].astype(int)
    sizes = np.bincount(codes, shares, n_classes)
    distance = np.zeros(n_classes)
    if len(np.unique(sizes.round(9))) < n_classes:  # equal classes are told apart by where they lie
        for column in data.exog.T:
            if ((column > column.min()) & (column < column.max())).any():  # dummies depend on the reference level
                distance += np.bincount(codes, shares * _standard_score(column, shares), n_classes) ** 2
    ranks = np.argsort(np.lexsort(np.round([distance, -sizes], 9)))
    ones = np.ones(n_classes - 1)
    return Multinomial(glm.Binomial(), 0 * ones, ones, ones, ranks)


def _row_order(data: Observations, scaling: Scaling, summary: Floats, strata: list[Integers]) -> Integers:
    """A shuffle that depends on the rows' contents and not on their order, with the rare classes and levels early."""
    rng = np.random.default_rng(0)
    direction = scaling.matrix.T @ rng.normal(size=len(scaling.groups))
    position = summary + np.log(data.weights)
    if data.offset is not None:
        position += rng.normal() * np.abs(_standard_score(data.offset, data.weights / data.weights.sum()))
    for column, centre, weight in zip(data.exog.T, scaling.centre, direction):
        position += (column - centre) * weight
    order = np.argsort(position)[rng.permutation(len(data))]
    if len(order) <= _LEAD_ROWS:
        return order
    early = np.zeros(len(order), bool)
    for codes in strata:
        shuffled = codes[order]
        seen = np.bincount(shuffled[: _LEAD_ROWS // 2], minlength=int(codes.max()) + 1)
        members = int(np.clip(_LEAD_ROWS // (2 * len(seen)), 1, _LEAD_MEMBERS))
        for level in np.flatnonzero(seen < members):
            early[np.flatnonzero(shuffled == level)[:members]] = True
    return np.concatenate([order[early], order[~early]])
