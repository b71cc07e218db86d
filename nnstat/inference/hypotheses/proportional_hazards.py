"""The score test of proportional hazards (Grambsch and Therneau, 1994), with the baseline's pieces as risk sets.

The alternative adds ``g(t) x' gamma`` to a cause's log hazard. As in R's ``cox.zph``, g is Kaplan and Meier's
probability of an event before t; here it is averaged over each piece's events. With E[i, p] the events that row i is
expected to have in piece p, M the observed less the expected, and m[p] the mean of x under E,

    U(h) = sum of h[p] M[i, p] (x[i] - m[p]),    I(h) = sum of h[p] E[i, p] (x[i] - m[p]) (x[i] - m[p])'.

Allowing for the constant effects, the score of gamma is U(g) - B U(1), with B = I(g) I(1)^-1 and variance
I(g^2) - B I(g).
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.data.observations import Observations
from nnstat.design import Design
from nnstat.families.clock import RiskTable
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, RowInfluence
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.covariance.inverses import RANK_TOLERANCE
from nnstat.inference.hypotheses.terms import frame_of_tests

ALL_INPUTS = "(all inputs)"


def proportional_hazards_test(
    network: Network, design: Design, names: list[str], rows: Observations, dependence: Dependence, edf: float
) -> pd.DataFrame:
    """A test for each of some variables, and one for all together. Competing risks each have their own."""
    family: Any = network.family  # a censored one has a baseline
    if not family.is_censored:
        raise ValueError(f"proportional_hazards_test needs family='survival', not {family.label!r}.")
    terms = [term for term in design.terms if not (term.kind.is_random or term.kind.stratifies)]
    inputs = network.scaling.rows_of([column for term in terms for column in term.columns])
    if not len(inputs):
        raise ValueError("proportional_hazards_test needs an input that varies.")
    columns = {name: [column for term in terms if name in term.variables for column in term.columns] for name in names}
    places = {name: np.flatnonzero(np.isin(inputs, network.scaling.rows_of(own))) for name, own in columns.items()}
    places[ALL_INPUTS] = np.arange(len(inputs))

    part = network.evaluate(rows)
    counts = family.proportional_counts(part.outputs, part.rows.y)
    df = dependence.score_df(rows.nobs, edf, 1) if dependence.is_robust else np.inf
    tables = {}
    for cause, pieces, events, expected in zip(family.cause_names, *counts):
        is_event = events.any(axis=0)
        failed = _failed_before(rows, is_event)
        scores, variance = _efficient_scores(part.rows.x[inputs], rows.weights, failed, pieces, events, expected)
        is_constant = np.diag(variance) < RANK_TOLERANCE * (is_event @ rows.weights)  # as within strata
        if dependence.is_robust:
            variance = _robust_variance(scores, rows, dependence, df)
        found = Estimates(scores.sum(axis=1), variance, np.full(len(inputs), df))
        tests = {name: found[own[~is_constant[own]]].test() for name, own in places.items()}
        tables[cause] = frame_of_tests(tests, is_f=dependence.is_robust)
    return pd.concat(tables, names=["output"]) if len(tables) > 1 else next(iter(tables.values()))


def _failed_before(rows: Observations, is_event: Flags) -> Floats:
    """One less Kaplan and Meier's curve of one cause, just before each row's time."""
    time, _, entry = rows.endog[:3]
    table = RiskTable(time, is_event, entry, rows.weights)
    # The table has rounded tied times down to the least of them.
    own = np.searchsorted(table.times, time, side="right") - 1
    return 1 - np.append(1, table.survival)[np.maximum(own, 0)]


def _efficient_scores(
    x: Floats, weights: Floats, failed: Floats, pieces: Integers, events: Floats, expected: Floats
) -> tuple[Floats, Floats]:
    """Each row's score (q, n) for gamma, and their sum's variance. The last three arguments are (intervals, n)."""
    shape = len(weights), pieces.max() + 1

    def by_piece(values: Floats, places: Integers) -> sparse.csr_array:
        starts = len(values) * np.arange(len(weights) + 1)
        return sparse.csr_array(((values * weights).T.ravel(), places.T.ravel(), starts), shape)

    observed = by_piece(np.atleast_2d(events.any(axis=0)), np.sum(pieces, axis=0, where=events))
    fitted = by_piece(expected, pieces)
    totals = observed.T @ np.ones(len(weights))
    g = observed.T @ failed / np.where(totals > 0, totals, 1)
    exposures = np.maximum(fitted.T @ np.ones(len(weights)), np.finfo(float).tiny)
    means = (fitted.T @ x.T).T / exposures
    rates = totals / exposures  # the baseline at its maximum under the hypothesis

    def residuals(by_pieces: Floats) -> Floats:
        return (observed @ by_pieces.T - fitted @ (rates * by_pieces).T).T

    def information(h: Floats) -> Floats:
        return x * (fitted @ (rates * h)) @ x.T - means * (totals * h) @ means.T

    ones = np.ones(len(g))
    cross = information(g)
    regression = cross @ np.linalg.pinv(information(ones), RANK_TOLERANCE, hermitian=True)
    scores = x * residuals(g) - regression @ x * residuals(ones) - residuals(means * g - regression @ means)
    return scores, information(g**2) - regression @ cross


def _robust_variance(scores: Floats, rows: Observations, dependence: Dependence, df: float) -> Floats:
    """The variance of the sum of the rows' scores (q, n), from those scores."""

    def influence(block: Observations) -> RowInfluence:
        seen = scores[:, block.columns["place"]]
        return RowInfluence(seen, np.zeros((len(seen), 1, len(block))), np.zeros(seen.shape))

    values = InfluenceValues(lambda block: iter([influence(block)]), [influence], len(scores), 1, False, None)
    placed = replace(rows, columns={"place": np.arange(len(rows))})
    return dependence.influence_meats(values, placed, df)[0].covariance
