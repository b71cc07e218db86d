"""The folds that the options `cv` and `groups` ask for."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat._util.arrays import Integers
from nnstat.core.options import whole_number
from nnstat.inference.covariance.dependence import Survey
from nnstat.inference.covariance.dependence.clustered import common_groups
from nnstat.validation.entries import Entry
from nnstat.validation.folds import Fold, draw_folds, given_folds, keep_every_class, splitter_folds


class Split(NamedTuple):
    """Folds, the groups that they keep whole, and any survey that they follow."""

    folds: list[Fold]
    groups: Integers | None
    survey: Survey | None


def split(entries: list[Entry], cv: Any, groups: Any, rng: np.random.Generator) -> Split:
    """Divide the rows that some models share. Unless `groups` are given, the folds follow the models' dependence."""
    if groups is not None:
        codes = _codes(groups, "groups", entries)
        return Split(_folds(cv, entries, codes, None, rng), codes, None)
    dependences = [entry.dependence for entry in entries]
    clusters = common_groups(dependences)
    if clusters is None and isinstance(cv, Integral) and (clusters := _random_groups(entries)) is not None:
        cv = min(whole_number(cv, "cv", 2), len(np.unique(clusters[entries[0].data.counts > 0])))
    survey = next((each for each in dependences if isinstance(each, Survey)), None)
    folds = _folds(cv, entries, clusters, survey.fold_strata() if survey else None, rng)
    for entry in entries:
        entry.dependence.check_folds([fold.rows for fold in folds], entry.data.counts, entry.name)
    return Split(folds, clusters, survey)


def _random_groups(entries: list[Entry]) -> Integers | None:
    """The groups of the random term with the fewest levels. Rows of a known group would flatter its model."""
    ways = [
        pd.factorize(entry.data.exog[:, column])[0]
        for entry in entries
        for column in entry.design.marked_groups.values()
    ]
    return min((codes for codes in ways if codes.max() > 0), key=np.max, default=None)


def _codes(values: Any, option: str, entries: list[Entry]) -> Integers:
    """Codes for a column, Series or array, from the first model that can match it to its rows."""
    errors = []
    for entry in entries:
        try:
            return pd.factorize(entry.sample.align(values, option))[0]
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _folds(
    cv: Any, entries: list[Entry], groups: Integers | None, strata: Integers | None, rng: np.random.Generator
) -> list[Fold]:
    counts = entries[0].data.counts
    classes = next((entry.codes for entry in entries if entry.codes is not None), None)
    if hasattr(cv, "get_n_splits"):
        y = entries[0].observed[0] if classes is None else classes
        folds = splitter_folds(cv, entries[0].data.exog, y, counts, groups)
    elif isinstance(cv, str) or np.ndim(cv):
        labels = _codes(cv, "cv", entries)
        folds = given_folds(labels, counts)
        if len(folds) < 2:
            raise ValueError("cv must name at least two folds.")
        if groups is not None and pd.Series(labels).groupby(groups).nunique().max() > 1:
            raise ValueError("cv puts the rows of one group or cluster in different folds. Keep each in one.")
    else:
        kinds = [codes for codes in (strata, classes) if codes is not None]
        balanced = np.unique(np.transpose(kinds), axis=0, return_inverse=True)[1].ravel() if kinds else None
        folds = draw_folds(whole_number(cv, "cv", 2), counts, balanced, groups, rng)
    if classes is None:
        return folds
    kept = keep_every_class(folds, counts, classes, groups)
    if not kept:
        raise ValueError("Each fold of cv holds the whole of a class, which the other folds cannot predict.")
    if unscored := sum(fold.counts.sum() for fold in folds) - sum(fold.counts.sum() for fold in kept):
        message = f"Some class lies wholly in one fold, so cv never scores {unscored:g} of the rows."
        warnings.warn(message, ValueWarning, 4)
    return kept
