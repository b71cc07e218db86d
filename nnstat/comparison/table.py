"""The table that `compare` returns."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat._util.arrays import Floats, Integers
from nnstat._util.parallel import generator, run_jobs
from nnstat.comparison.estimators import Estimator, is_estimator
from nnstat.comparison.losses import Loss, choose_loss
from nnstat.comparison.peers import peer_entry
from nnstat.inference.covariance.dependence import Survey
from nnstat.results import NeuralNetResults
from nnstat.validation.entries import Entry, in_order, matched
from nnstat.validation.folds import Fold
from nnstat.validation.splits import split


def compare(
    models: Mapping[Any, Any],
    cv: Any = None,
    groups: Any = None,
    loss: str | Callable[..., Any] | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    *,
    disp: bool | None = None,
) -> pd.DataFrame:
    """Set fits of one response side by side, by information criteria and by paired cross-validation.

    Parameters
    ----------
    models : dict
        Names and results: nnstat's, or those of a statsmodels model that nnstat matches. With `cv`, also
        scikit-learn estimators, which are fitted to the inputs of the first of the others. The first is the baseline.
    cv : int, column name, Series, array_like or scikit-learn splitter, optional
        The number of random folds, which are stratified for classes; or the fold of each row. Every fold refits
        everything, size and penalty too.
    groups : column name, Series or array_like, optional
        Rows that belong together, and so share a fold. By default the clusters of a fit's `cov_kwds`, and any
        strata there are spread evenly over the folds; or else, if `cv` is a number, the groups of a random term.
    loss : str or callable, optional
        "squared_error", "scaled_squared_error", "absolute_error", "deviance", "log_loss", "error_rate", or a function
        of the observed and the predicted values that returns a loss for each row; or "log_score", which judges the
        whole predictive distribution, and so compares families. By default the first model's own.
    random_state : int, Generator or None
        For the folds.
    n_jobs : int, optional
        As in joblib. The numbers do not depend on it.
    disp : bool, optional
        Whether to show a progress bar. By default one appears after two seconds in a terminal or notebook.

    Returns
    -------
    DataFrame
        A row for each model, with `nobs`, `df`, `llf`, ``aic = -2 llf + 2 df`` and ``bic = -2 llf + df log(nobs)``.
        With `cv`, also the mean held-out loss `cv_loss`, its difference from the first model's `cv_diff`, their
        standard errors, and the name of the `loss`.
    """
    entries = _entries(models, cv is not None)
    fits = [entry.analysis for entry in entries]
    index = pd.Index([entry.name for entry in entries], tupleize_cols=False)
    rows = [(fit.nobs, *(fit.measures[name] for name in ("edf", "llf", "aic", "bic"))) for fit in fits]
    table = pd.DataFrame(rows, index, ["nobs", "df", "llf", "aic", "bic"])
    if cv is None:
        if groups is not None or loss is not None:
            raise ValueError("groups and loss are for cross-validation: pass cv too, as in cv=10.")
        if len({fit.family.is_continuous for fit in fits}) > 1:
            message = (
                "llf, aic and bic cannot rank a continuous family against a discrete one. Pass cv to compare them."
            )
            warnings.warn(message, ValueWarning, 2)
        return table
    by_name = {entry.name: entry for entry in entries}
    everyone = [by_name.get(label) or Estimator(label, model, entries[0]) for label, model in models.items()]
    name, function = choose_loss(loss, entries[0], len(everyone) > len(entries))
    if function is not None:
        function(entries[0].observed, entries[0].observed)  # a loss of the wrong shape fails before the refits
    folds, groups, survey = split(entries, cv, groups, generator(random_state))
    losses = _held_out_losses(everyone, entries[0], folds, function, n_jobs, disp)
    table = table.reindex(pd.Index(list(models), tupleize_cols=False)).assign(nobs=fits[0].nobs)
    data = entries[0].data  # a row's distribution has allowed for its weight and its trials
    weights = np.ones(len(data)) if name == "log_score" else data.unit_weights
    with np.errstate(all="ignore"):  # a wild extrapolation may have an infinite loss
        table["cv_loss"], table["cv_loss_se"] = _average(losses, folds, data.counts, weights, groups, survey)
        table["cv_diff"], table["cv_diff_se"] = _average(
            losses - losses[0], folds, data.counts, weights, groups, survey
        )
    return table.assign(loss=name)


def _entries(models: Mapping[Any, Any], has_folds: bool) -> list[Entry]:
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict of names and results, as in compare({'ols': ols, 'net': net}).")
    estimators = [name for name, model in models.items() if is_estimator(model)]
    if estimators and (not has_folds or len(estimators) == len(models)):
        raise ValueError(
            f"{estimators[0]!r} is a scikit-learn estimator, so compare needs cv, and a fit from nnstat or statsmodels "
            "from which to take the data."
        )
    entries = [
        Entry.of(name, results.analysis)
        if isinstance(results, NeuralNetResults)
        else peer_entry(name, results, has_folds)
        for name, results in models.items()
        if name not in estimators
    ]
    # Two models whose rows have labels must agree even if the first model's have none.
    labelled = next((entry for entry in entries if entry.sample.rows.indexed), entries[0])
    entries = [in_order(entry, labelled) for entry in entries]
    return [matched(entry, entries[0]) for entry in entries]


def _held_out_losses(
    models: list[Entry | Estimator],
    first: Entry,
    folds: list[Fold],
    loss: Loss | None,
    n_jobs: int | None,
    disp: bool | None,
) -> Floats:
    """The loss (models, held-out rows), fold after fold."""
    pairs = [(model, fold) for model in models for fold in folds]
    jobs = (model.job(fold, loss is None) for model, fold in pairs)
    found = run_jobs(_call, jobs, n_jobs, disp, total=len(pairs), desc="Cross-validating", unit=" fits")
    if loss is None:
        scores, atoms = np.concatenate(found, axis=1).reshape(2, len(models), -1)
        if (differs := (atoms != atoms[0]).any(axis=1)).any():
            raise ValueError(
                f"Of {models[0].name!r} and {models[differs.argmax()].name!r}, one gives rows a probability and the "
                "other a density, so loss='log_score' cannot rank them. Use 'squared_error' or 'deviance'."
            )
        return -scores
    with np.errstate(all="ignore"):
        losses = [loss(first.observed[:, fold.rows], model.arranged(mean)) for mean, (model, fold) in zip(found, pairs)]
    return np.concatenate(losses).reshape(len(models), -1)


def _call(function: Callable[..., Floats], arguments: tuple[Any, ...]) -> Floats:
    return function(*arguments)


def _average(
    losses: Floats, folds: list[Fold], totals: Floats, weights: Floats, groups: Integers | None, survey: Survey | None
) -> tuple[Floats, Floats]:
    """Means under each observation's weight, and standard errors that follow a survey, or groups, or else the rows."""
    rows = np.concatenate([fold.rows for fold in folds])
    counts = np.concatenate([fold.counts for fold in folds])
    if groups is None and (np.bincount(rows, counts, len(totals)) > totals * (1 + 1e-9)).any():
        groups = np.arange(len(totals))  # a row that is scored again is no new evidence
    weights = weights[rows] / (weights[rows] @ counts)
    mean = losses @ (weights * counts)
    influence = (losses - mean[:, None]) * weights
    if survey is not None:
        by_unit = np.array(
            [np.bincount(survey.codes[0][rows], each * counts, len(survey.strata)) for each in influence]
        )
        return mean, np.sqrt(np.diag(survey.covariance_of_units(by_unit)))
    if groups is None:
        units = counts.sum()
        squares = influence**2 @ counts
    else:
        units = len(np.unique(groups[rows]))
        squares = np.array([np.sum(np.bincount(groups[rows], each * counts) ** 2) for each in influence])
    return mean, np.sqrt(squares * (units / (units - 1) if units > 1 else np.nan))
