"""Predict rows that a fit has not seen, in new data or fold by fold, and judge the predictions."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats, Integers, weighted_quantiles
from nnstat._util.blocks import computing
from nnstat._util.parallel import generator, run_jobs
from nnstat._util.passes import is_dask
from nnstat.core.analysis import Analysis
from nnstat.core.observing import observe
from nnstat.core.options import FitOptions
from nnstat.core.specification import Specification
from nnstat.data.observations import Observations
from nnstat.data.partitioned import refuse_partitions
from nnstat.design.new_sample import read_sample
from nnstat.validation.entries import Entry, refitted
from nnstat.validation.folds import Fold, draw_folds
from nnstat.validation.metrics import ClassMetrics, NumericMetrics, Predicted, SurvivalMetrics
from nnstat.validation.result import FIT, LINEAR, Validation
from nnstat.validation.splits import split

_JACKKNIFE_GROUPS = 50
_LEVEL = 0.95


class _Times(NamedTuple):
    """When incidence is judged, if it can be, and to when the mean that ranks the rows is restricted."""

    at: float | None
    horizon: float


class _HeldOut(NamedTuple):
    """Rows with each model's predictions for them. Rows of one unit may be dependent; None makes each its own."""

    rows: Observations
    predictions: dict[str, Predicted]
    units: Integers | None
    title: str
    notes: list[str]


def validate(
    analysis: Analysis,
    data: Any,
    cv: Any,
    at: Any,
    groups: Any,
    random_state: Any,
    n_jobs: int | None,
    disp: bool | None,
) -> Validation:
    """The metrics of a fit and of its linear model, on new data or else by cross-validation."""
    if at is not None and not analysis.family.is_censored:
        raise ValueError(f"at is the time at which survival is judged, and family={analysis.family.label!r} has none.")
    rng = generator(random_state)
    if data is None:
        rows = analysis.specification.data.whole("validate by cross-validation")
        times = _times(analysis, rows, at)
        held = _cross_validated(analysis, cv, times, groups, rng, n_jobs, disp)
    else:
        rows, units, dropped = _new_rows(analysis, data, groups)
        times = _times(analysis, rows, at)
        predictions = {name: _predict(each, rows, times) for name, each in _models(analysis).items()}
        notes = [f"{dropped} of the new rows were dropped for missing values."] * bool(dropped)
        held = _HeldOut(rows, predictions, units, "Validation on new data", notes)
    models = {name: _judged(analysis, held.rows, each, times) for name, each in held.predictions.items()}
    is_same = LINEAR in models and all(map(np.array_equal, *held.predictions.values()))
    if is_same or analysis.specification.is_linear_model:
        models[LINEAR] = models[FIT]
    parts = _jackknife_parts(held.rows.counts, held.units, rng)
    notes = [*held.notes, *_notes(models[FIT], times)]
    return Validation(models, held.rows.counts, parts, times and times.at, held.title, notes)


def _models(analysis: Analysis) -> dict[str, Analysis]:
    specification = analysis.specification
    if specification.is_linear_model or specification.kept_sample is None:
        return {FIT: analysis}
    return {FIT: analysis, LINEAR: analysis.linear}


def _new_rows(analysis: Analysis, data: Any, groups: Any) -> tuple[Observations, Integers | None, int]:
    """The rows that have weight, their groups, and the number that were incomplete."""
    if is_dask(data):
        refuse_partitions("validate")
    specification = analysis.specification
    design = analysis.design
    own = specification.kept_sample
    for option in ("entry", "sampling_weights"):
        if own is not None and getattr(own, option) is not None and option not in design.named_row_data:
            raise ValueError(
                f"The model's {option} was given as values. To validate on new data, give a column's name."
            )
    dependence = analysis.settings.dependence
    if groups is None and (dependence.lags or 0 < dependence.n_clusters < round(analysis.nobs)):
        raise ValueError(
            "The fit allows for dependent rows, so the intervals need the new rows' clusters: pass groups."
        )
    sample = read_sample(design, data)
    family = specification.family
    if family.levels and not design.response.levels and not np.isin(sample.endog, family.levels).all():
        raise ValueError(f"The new data have a value of {family.responses[0]!r} that is none of the fit's classes.")
    if specification.dispersion_design is not None:
        dispersion = specification.dispersion_design.read(data)
        exog = np.asarray(dispersion.restore(dispersion.exog))[sample.rows.positions]
        sample = replace(sample, dispersion_exog=exog)
        if np.isnan(exog).any():
            raise ValueError("The new data lack values that the variance formula needs. Drop those rows.")
    rows = observe(family, design, sample)
    if not family.is_censored:
        observed = family.observed(rows.endog)
        if ((observed < family.bounds[0]) | (observed > family.bounds[1])).any():
            raise ValueError(f"The new data have a response outside the range of family={family.label!r}.")
    used = np.flatnonzero(rows.counts > 0)
    units = None if groups is None else pd.factorize(sample.align(groups, "groups"))[0][used]
    if units is None and sample.sampling_weights is not None:
        units = np.arange(len(used))
    return rows[used], units, sample.n_dropped


def _cross_validated(
    analysis: Analysis,
    cv: Any,
    times: _Times | None,
    groups: Any,
    rng: np.random.Generator,
    n_jobs: int | None,
    disp: bool | None,
) -> _HeldOut:
    entries = [Entry.of(name, each) for name, each in _models(analysis).items()]
    folds, units, _ = split(entries, cv, groups, rng)
    jobs = ((*entry.refit_arguments(fold), times) for entry in entries for fold in folds)
    count = len(folds)
    found = run_jobs(_predict_fold, jobs, n_jobs, disp, total=len(entries) * count, desc="Validating", unit=" fits")
    predictions = {entry.name: _joined(found[place * count :][:count]) for place, entry in enumerate(entries)}
    data = entries[0].data
    places = np.concatenate([fold.rows for fold in folds])
    counts = np.concatenate([fold.counts for fold in folds])
    rows = replace(data[places], counts=counts, weights=data.unit_weights[places] * counts)
    if units is None and entries[0].dependence.lags:  # blocks of time are nearly independent
        units = np.arange(len(data)) * min(count, _JACKKNIFE_GROUPS) // len(data)
    if units is None and (np.bincount(places, counts, len(data)) > data.counts * (1 + 1e-9)).any():
        units = np.arange(len(data))  # a row that is predicted again is no new evidence
    note = "Each fold repeats the whole search. The intervals take the folds' fits as fixed, so they can be too short."
    title = f"Cross-validation in {count} folds"
    return _HeldOut(rows, predictions, None if units is None else units[places], title, [note])


def _predict_fold(
    name: Any, specification: Specification, settings: FitOptions, rows: Observations, times: _Times | None
) -> Predicted:
    return _predict(refitted(name, specification, settings), rows, times)


def _joined(parts: list[Predicted]) -> Predicted:
    fields: list[Any] = [None if each[0] is None else np.concatenate(each, axis=-1) for each in zip(*parts)]
    return Predicted(*fields)


def _times(analysis: Analysis, rows: Observations, at: Any) -> _Times | None:
    """By default, incidence is judged at the median time of the events."""
    family: Any = analysis.family  # a censored one has a span
    if not family.is_censored:
        return None
    time, cause, entry = rows.endog[:3, rows.counts > 0]
    if not (cause > 0).any():
        raise ValueError("validate needs some events.")
    origin, end = family.span
    median, late = weighted_quantiles(time[cause > 0], rows.counts[rows.counts > 0][cause > 0], [0.5, 0.9])
    horizon = float(late if origin < late < end else end)
    if np.ptp(entry) or entry[0] > origin:
        if at is not None:
            raise ValueError("With late entry, inverse weights of censoring cannot judge a time: leave at out.")
        return _Times(None, horizon)
    at = min(median, end) if at is None else at
    first = time[cause > 0].min()
    last = min(time.max(), end)
    if not isinstance(at, Real) or not first <= float(at) <= last:
        raise ValueError(f"at must be a time from the first event, {first:.10g}, to the end, {last:.10g}, not {at!r}.")
    return _Times(float(at), horizon)


@computing()
def _predict(analysis: Analysis, rows: Observations, times: _Times | None) -> Predicted:
    family: Any = analysis.family

    def predict(which: Any) -> Floats:
        return analysis.network.predict(rows.exog, rows.offset, analysis.readout(which))

    if times is not None:
        risk = -predict(("mean", min(times.horizon, family.span[1])))[0]
        return Predicted(np.zeros((0, len(rows))) if times.at is None else predict(("incidence", times.at)), risk=risk)
    if family.takes_trials or not family.has_limits(None):
        return Predicted(predict("mean"))
    tails = np.array([1 - _LEVEL, 1 + _LEVEL])[:, None, None] / 2
    lower, upper = analysis.predictive.distribution_of(rows).ppf(tails)
    observed = family.observed(rows.endog)
    return Predicted(predict("mean"), (lower <= observed) & (observed <= upper))


def _judged(analysis: Analysis, rows: Observations, predicted: Predicted, times: _Times | None) -> NumericMetrics:
    family: Any = analysis.family
    if times is None:
        kind = ClassMetrics if family.levels or family.takes_trials else NumericMetrics
        return kind(family.mean_names, predicted, family.observed(rows.endog), rows.unit_weights)
    time, cause, entry = rows.endog[:3]
    observed = np.zeros((0, len(rows)))
    if times.at is not None:
        observed = 1.0 * (cause == np.arange(1, family.n_causes + 1)[:, None]) * (time <= times.at)
    return SurvivalMetrics(family.cause_names, predicted, observed, rows.unit_weights, time, cause > 0, entry, times.at)


def _jackknife_parts(counts: Floats, units: Integers | None, rng: np.random.Generator) -> list[Fold]:
    """Random groups of the observations, which keep units whole. Each is left out in turn."""
    observations = len(counts) if (counts % 1).any() else int(counts.sum())
    available = observations if units is None else len(np.unique(units))
    if available < 2:
        raise ValueError("validate needs at least two rows or groups.")
    return draw_folds(min(available, _JACKKNIFE_GROUPS), counts, None, units, rng)


def _concordance_note(times: _Times) -> str:
    return f"The concordance is Harrell's, and ranks the rows by their mean time up to {times.horizon:.7g}."


def _notes(judged: NumericMetrics, times: _Times | None) -> list[str]:
    if times is not None and times.at is None:
        return [_concordance_note(times), "With late entry, probabilities are not judged."]
    notes = [
        "Calibrated predictions have a slope of 1, and 0 in the large, which is the observed less the predicted mean."
    ]
    if times is not None:
        notes.append(
            f"{_concordance_note(times)} The other metrics are of the incidence by {times.at:.7g}, with inverse "
            "weights that take censoring to be independent of the inputs."
        )
    if judged.predicted.is_covered is not None:
        notes.append(f"coverage is that of the {_LEVEL:.0%} intervals for observations.")
    return notes
