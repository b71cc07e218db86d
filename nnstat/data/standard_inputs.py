"""Standardised inputs in a canonical order.

The fit is a deterministic function of the standardised data. Making those the same whatever the units, the order of
the columns and the reference levels is what makes the fit the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import helmert

from nnstat._util.arrays import TIE_DECIMALS, Floats, Integers, orientation, winsorised
from nnstat._util.blocks import added, row_blocks
from nnstat.predictor.scaling import Scaling
from nnstat.terms.term import Term

_CONSTANT = 1e-14  # a column that varies by less, relative to its size, varies by rounding alone
_LEAST_WILD_KURTOSIS = 4.5  # it is 5 where a tenth of the values are wild at each end, and more where fewer are

_Powers = tuple[Floats, Floats, Floats]  # each row's share, and that times the response and times its square


@dataclass(frozen=True)
class _Input:
    """A number or a factor, standardised, with the statistics that place it among the others."""

    columns: Sequence[int]
    matrix: Floats
    key: tuple[float, ...]
    codes: Integers | None = None
    centre: float | None = None  # of a number, if wild values keep that from being its mean


def learn_scaling(
    exog: Floats, terms: Sequence[Term], weights: Floats, response: Floats
) -> tuple[Scaling, list[Integers]]:
    """Standardise numbers, put the levels of each factor on a regular simplex, and order the inputs.

    Parameters
    ----------
    exog : (n, columns)
    terms
    weights : (n,)
        Positive.
    response : (n,)
        Any standardised summary of the response that does not depend on its presentation.

    Returns
    -------
    scaling
    strata
        The level codes of each factor.
    """
    shares = weights / weights.sum()
    powers = (shares, shares * response, shares * response * response)
    cuts = row_blocks(len(exog))
    centre = exog[0] + np.array([sum((column[cut] - column[0]) @ shares[cut] for cut in cuts) for column in exog.T])
    found = [(place, part) for place, term in enumerate(terms) for part in _term_inputs(exog, centre, term, powers)]
    found.sort(key=lambda item: (terms[item[0]].kind.may_interact, item[1].key), reverse=True)
    centre[[column for term in terms if term.kind.groups_rows for column in term.columns]] = 0
    matrix = np.zeros((sum(len(part.matrix) for _, part in found), exog.shape[1]))
    groups: list[int] = []
    for term, part in found:
        matrix[len(groups) : len(groups) + len(part.matrix), list(part.columns)] = part.matrix
        groups += [term] * len(part.matrix)
        if part.centre is not None:
            centre[list(part.columns)] = part.centre
    scaling = Scaling(centre, sparse.csr_array(matrix), pd.factorize(np.array(groups, dtype=int))[0])
    return scaling, [part.codes for _, part in found if part.codes is not None]


def _term_inputs(exog: Floats, centre: Floats, term: Term, powers: _Powers) -> Iterator[_Input]:
    columns = term.columns
    if term.kind.groups_rows:
        yield _Input(columns, np.ones((1, 1)), (exog[:, columns[0]].max(),))
        return
    if term.categorical and (factor := _factor(exog, columns, powers)):
        yield factor
        return
    for column in columns:
        values = exog[:, column]
        middle = centre[column]
        low = values.min()
        high = values.max()
        ends = np.array([[low], [high]]) - middle
        if np.ptp(ends) <= _CONSTANT * abs(middle):
            continue
        # 0 and 1 mean the same as "no" and "yes".
        if all(((values[cut] == low) | (values[cut] == high)).all() for cut in row_blocks(len(values))):
            yield _simplex([column], (values == high).astype(np.int8), ends, powers)
            continue
        number = _number(column, values, middle, np.ptp(ends), powers)
        # One wild value would set the unit, and leave all the others as good as equal.
        if number.key[-1] > _LEAST_WILD_KURTOSIS and (others := winsorised(values, powers[0])) is not values:
            _refuse_overwhelming(term, values, others)
            middle = others[0] + (others - others[0]) @ powers[0]
            number = replace(_number(column, others, middle, np.ptp(others), powers), centre=middle)
        yield number


def _refuse_overwhelming(term: Term, values: Floats, others: Floats) -> None:
    """A wild value may be so far out that all the `others` are lost in its rounding, as netCDF's 9.97e36 is."""
    if np.ptp(others) < np.finfo(float).eps * np.ptp(values):
        wildest = values[np.abs(values - others).argmax()]
        raise ValueError(
            f"{term.name!r} has the value {wildest:.6g}, beside which its usual values are lost in rounding. "
            "If that is a code for a missing value, set it to NaN. Otherwise take logarithms."
        )


def _number(column: int, values: Floats, mean: float, span: float, powers: _Powers) -> _Input:
    """A number over its standard deviation. The last of its key is its kurtosis."""
    # Over the span, since squares of extreme values would overflow. A block stays in cache for all its moments.
    parts = (_moments((values[cut] - mean) / span, *(p[cut] for p in powers)) for cut in row_blocks(len(values)))
    variance, *moments = added(parts)
    sd = np.sqrt(variance)
    *odd, curvature, kurtosis = moments / sd ** np.array([1, 3, 1, 2, 4])
    key = np.round([*np.abs(odd), curvature, kurtosis], TIE_DECIMALS)
    return _Input([column], np.array([[orientation(*odd) / (sd * span)]]), tuple(key))


def _moments(x: Floats, shares: Floats, with_y: Floats, with_y2: Floats) -> Floats:
    """The means of x^2, xy, x^3, xy^2, x^2 y and x^4."""
    x2 = x * x
    return np.array([x2 @ shares, x @ with_y, (x * x2) @ shares, x @ with_y2, x2 @ with_y, (x2 * x2) @ shares])


def _factor(exog: Floats, columns: Sequence[int], powers: _Powers) -> _Input | None:
    """The term as one factor, if its columns are a full coding of their distinct rows."""
    fingerprint = sum(exog[:, column] * np.log(2.5 + place) for place, column in enumerate(columns))
    codes, distinct = pd.factorize(np.asarray(fingerprint))
    examples = np.empty(len(distinct), int)
    examples[codes] = np.arange(len(codes))
    levels = exog[np.ix_(examples, np.array(columns))]
    if len(levels) < 2 or np.linalg.matrix_rank(levels[1:] - levels[0]) < len(levels) - 1:
        return None
    return _simplex(columns, codes.astype(np.min_scalar_type(len(levels))), levels, powers)


def _simplex(columns: Sequence[int], codes: Integers, levels: Floats, powers: _Powers) -> _Input:
    """Place every two levels 2 apart, as those of a balanced standardised dummy are."""
    sizes, *sums = (np.bincount(codes, power) for power in powers)
    means, squares = sums / sizes
    order = np.lexsort(np.round([squares, sizes, means], TIE_DECIMALS))
    vertices = np.sqrt(2) * helmert(len(levels)).T
    matrix = np.linalg.pinv(levels[order[1:]] - levels[order[0]], rcond=1e-12) @ (vertices[1:] - vertices[0])
    matrix[~np.ptp(levels, axis=0).astype(bool)] = 0
    key = np.round([np.sqrt(sizes @ means**2), sizes @ sizes, sizes @ squares**2], TIE_DECIMALS)
    return _Input(columns, matrix.T, tuple(key), codes)
