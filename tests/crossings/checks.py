"""The register of invariants, and the comparisons that they share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

# Arithmetic on one fit: two routes to a number differ by rounding alone.
ROUNDING = 1e-6
# Two fits of one problem. The optimiser stops at a gain of 1e-6 in the log-likelihood (method.md), which leaves an
# estimate within sqrt(2e-6) of its standard error.
SAME_FIT = 1.5e-3
# The covariances of random effects are at rest at a gain of 1e-4 (method.md), a hundredth of a standard error.
SAME_MIXED_FIT = 1e-2
# Where limits.md lets the search end at "another fit of about the same quality": in standard errors, over the rows.
SIMILAR_FIT = 1.0
# A fit that warned has stopped on the way to infinity or against a bound: as a share of the largest prediction.
WARNED_FIT = 0.02

CHANCE_COLUMNS = ("pvalue", "curved", "interacts")
LIKELIHOOD_COLUMNS = ("llf", "aic", "bic", "deviance")


class Broken(AssertionError):
    """An invariant does not hold. Failures are grouped by `claim`; `detail` has this case's numbers."""

    def __init__(self, claim, detail=""):
        super().__init__(f"{claim}: {detail}")
        self.claim = claim
        self.detail = detail


class Inapplicable(Exception):
    """An invariant says nothing about this crossing, which is then not counted as checked."""


@dataclass(frozen=True)
class Invariant:
    check: Callable
    share: float  # of the crossings for which it is drawn; under 1 for the costly


INVARIANTS = {}


def invariant(share=1.0):
    def register(check):
        INVARIANTS[check.__name__] = Invariant(check, share)
        return check

    return register


def only_if(condition):
    if not condition:
        raise Inapplicable


def require(condition, claim, detail=""):
    if not np.all(condition):
        raise Broken(claim, str(detail))


def require_close(actual, expected, claim, tolerance=ROUNDING, unit=None):
    """Require equality within `tolerance` times `unit`, by default the largest expected value. NaN equals only NaN."""
    actual = np.asarray(actual, float)
    expected = np.asarray(expected, float)
    require(actual.shape == expected.shape or not expected.ndim, claim, f"shapes {actual.shape} and {expected.shape}")
    if unit is None:
        unit = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(all="ignore"):
        gaps = np.abs(actual - expected) / np.asarray(unit, float)
    is_equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    gaps = np.where(is_equal, 0, np.where(np.isnan(gaps), np.inf, gaps))
    if (gaps > tolerance).any():
        worst = np.unravel_index(gaps.argmax(), gaps.shape)
        wanted = np.broadcast_to(expected, gaps.shape)[worst]
        raise Broken(claim, f"{actual[worst]:.8g} for {wanted:.8g} at {list(map(int, worst))}, gap {gaps[worst]:.2g}")


def _unit(table, column):
    """What a difference in a column is measured in: the row's standard error, or 1 for p-values and statistics."""
    values = table[column].abs()
    errors = table.get("se", table.get("mean_se"))
    if column in LIKELIHOOD_COLUMNS:  # at a penalised optimum the likelihood still has a slope, of about sqrt(edf)
        scale = np.fmax(table.scale, 1) if column == "deviance" else 1
        return np.fmax(2 * scale * np.sqrt(table.edf), ROUNDING / SAME_FIT * values)
    if errors is None or column in CHANCE_COLUMNS:
        return np.maximum(1, ROUNDING / SAME_FIT * values.fillna(0))
    if "mean_se" in table:  # predictions share their units, so a chance of 1e-50 has no digits to compare
        values = values.clip(lower=table["mean"].abs().median())
    if column.startswith("obs_"):
        errors = np.fmax(errors, (table.obs_ci_upper - table.obs_ci_lower) / 4)
    elif "ci_" in column:  # with few degrees of freedom, or through a link, a limit lies many errors out
        errors = np.fmax(errors, (table[column] - table.iloc[:, 0]).abs())
    return np.fmax(errors, ROUNDING / SAME_FIT * values)


def _determined(weights, column):
    """The weights whose value in a column is settled once the likelihood is.

    One without an error is not. Nor is the error of a family's parameter that is smaller than its error, such as a
    large `df`: along so flat a likelihood the error changes faster than the estimate.
    """
    if column == "effect":
        return weights.se.notna()
    return weights.index.str.contains(":") | ~(weights.se > weights.effect.abs())


def require_same_answers(actual, expected, claim, tolerance=SAME_FIT, without=()):
    """Require that two fits give the same tables, matched by label."""
    for name, table in expected.items():
        if name in without:
            continue
        other = actual[name]
        labels = f"{list(other.index)[:9]} for {list(table.index)[:9]}"
        require(set(other.index) == set(table.index), f"{claim}: labels of {name}", labels)
        require(list(other.columns) == list(table.columns), f"{claim}: columns of {name}", list(other.columns))
        other = other if other.index.equals(table.index) else other.loc[table.index]
        for column in table:
            rows = _determined(table, column) if name == "weights" and tolerance > ROUNDING else slice(None)
            unit = _unit(table, column)[rows]
            require_close(other[column][rows], table[column][rows], f"{claim}: {name}, {column}", tolerance, unit)


def require_same_fit(actual, expected, claim, reference, without=()):
    """Require the same answers; of a fit that warned that its errors are not reliable, only the same predictions."""
    fit = reference.fit
    tolerance = SAME_MIXED_FIT if fit.random_effects else SAME_FIT
    # method.md: under a given penalty a network ends on rows that are not rounded, at the least gain for each weight.
    if reference.crossing.penalty != "auto" and fit.hidden:
        without = (*without, "weights")
        tolerance = max(tolerance, SAME_FIT * np.sqrt(len(fit.params)))
    if not fit.linear.converged:  # inference.md: the tests then depend on where the linear model stopped
        without = (*without, "linearity test", "shape tests", "term tests")
    if not reference.is_unreliable:
        require_same_answers(actual, expected, claim, tolerance, without)
        return
    means = [pd.DataFrame(each["predictions"])["mean"] for each in (actual, expected)]
    require_close(*means, f"{claim}: predictions of a fit that warned", WARNED_FIT)


def require_similar_fit(actual, expected, claim):
    first = actual["predictions"]
    second = expected["predictions"]
    distances = (first["mean"] - second["mean"]) / np.fmax(first.mean_se, second.mean_se)
    distance = np.sqrt((distances**2).mean())
    require(not distance > SIMILAR_FIT, f"{claim}: predictions are far apart", f"{distance:.2f} standard errors")
