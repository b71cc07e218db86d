"""Discrimination and calibration of fixed predictions, as functions of how much each row counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit, logit

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.validation.concordance import Concordance, tied_ranks

_MOST_STEPS = 30
_LEAST_PROBABILITY = 1e-15
ANY_CAUSE = "any"

Metrics = dict[tuple[str, Any], float]  # by the metric's name and the output's


class Predicted(NamedTuple):
    """One model's predictions for n rows that it has not seen.

    Attributes
    ----------
    values : (k, n)
        Means, probabilities, or each cause's incidence by a time.
    is_covered : (k, n), optional
        Whether the 95% interval for an observation holds the row's.
    risk : (n,), optional
        What ranks survival times, the shortest highest.
    """

    values: Floats
    is_covered: Flags | None = None
    risk: Floats | None = None


@dataclass(frozen=True, eq=False)
class NumericMetrics:
    """Predictions of numeric responses.

    Attributes
    ----------
    names
        Of the k outputs.
    predicted
    observed : (k, n)
    unit_weights : (n,)
        The trials and the variance weight of one observation.
    """

    names: tuple[Any, ...]
    predicted: Predicted
    observed: Floats
    unit_weights: Floats

    def weights(self, counts: Floats) -> Floats:
        """Each row's weight in a mean."""
        return counts * self.unit_weights

    def metrics(self, counts: Floats) -> Metrics:
        """The metrics of the rows with these counts."""
        weights = self.weights(counts)
        weights = weights / weights.sum()
        found: Metrics = {}
        for place, name in enumerate(self.names):
            errors = self.observed[place] - self.predicted.values[place]
            own = self._of_output(place, weights) | {"calibration_in_the_large": errors @ weights}
            if self.predicted.is_covered is not None:
                own["coverage"] = np.average(self.predicted.is_covered[place], weights=counts)
            found |= {(metric, name): value for metric, value in own.items()}
        return found

    def _of_output(self, place: int, weights: Floats) -> dict[str, float]:
        observed = self.observed[place]
        predicted = self.predicted.values[place]
        squared_error = (observed - predicted) ** 2 @ weights
        covariance = np.cov(predicted, observed, aweights=weights, ddof=0)
        return {
            "rmse": np.sqrt(squared_error),
            "mae": np.abs(observed - predicted) @ weights,
            "rsquared": 1 - squared_error / covariance[1, 1],
            "calibration_slope": covariance[0, 1] / covariance[0, 0] if self._ranks[place].any() else np.nan,
        }

    @cached_property
    def _ranks(self) -> list[Integers]:
        return [tied_ranks(values) for values in self.predicted.values]


class ClassMetrics(NumericMetrics):
    """Predictions of each class against the rest. A row of several trials observes the proportion of successes."""

    def _of_output(self, place: int, weights: Floats) -> dict[str, float]:
        observed = self.observed[place]
        predicted = self.predicted.values[place]
        cases = np.bincount(self._ranks[place], weights * observed)
        controls = np.bincount(self._ranks[place], weights * (1 - observed))
        log_odds = logit(np.clip(predicted, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return {
            "auc": cases @ (np.cumsum(controls) - controls / 2) / (cases.sum() * controls.sum()),
            "brier": (observed * (1 - predicted) ** 2 + (1 - observed) * predicted**2) @ weights,
            "calibration_slope": _logistic_slope(log_odds, observed, weights) if len(cases) > 1 else np.nan,
        }


@dataclass(frozen=True, eq=False)
class SurvivalMetrics(ClassMetrics):
    """Predictions of each cause by time `at`. Without such a time there is only the concordance.

    A row whose state at that time is known has the weight 1 / G(min(time, at)-), where G is Kaplan and Meier's curve
    of the censoring. The others have none (Graf and others, 1999; Blanche, Dartigues and Jacqmin-Gadda, 2013).
    """

    time: Floats
    is_event: Flags
    entry: Floats
    at: float | None

    @cached_property
    def _places(self) -> Integers:
        return np.unique(np.minimum(self.time, cast(float, self.at)), return_inverse=True)[1]

    def weights(self, counts: Floats) -> Floats:
        weights = super().weights(counts)
        is_lost = ~self.is_event & (self.time < self.at)
        lost = np.bincount(self._places, weights * is_lost)
        staying = np.append(np.cumsum(np.bincount(self._places, weights)[:0:-1])[::-1], 0)
        # At a tie, events come before censoring.
        remains = np.divide(staying, staying + lost, out=np.ones(len(lost)), where=staying > 0)
        return weights * ~is_lost / np.append(1, np.cumprod(remains))[self._places]

    @cached_property
    def _concordance(self) -> Concordance:
        return Concordance(self.time, self.is_event, self.entry, np.asarray(self.predicted.risk))

    def metrics(self, counts: Floats) -> Metrics:
        name = self.names[0] if len(self.names) == 1 else ANY_CAUSE
        found: Metrics = {("concordance", name): self._concordance(counts * self.unit_weights)}
        return found if self.at is None else found | super().metrics(counts)


def _logistic_slope(x: Floats, y: Floats, weights: Floats) -> float:
    """The logistic regression's slope of y on x (Cox, 1958), by Newton's method; NaN if x separates the outcomes."""
    design = np.vstack([np.ones(len(x)), x - x @ weights])
    params = np.array([logit(y @ weights), 0])
    for _ in range(_MOST_STEPS):
        probabilities = expit(params @ design)
        information = design * (weights * probabilities * (1 - probabilities)) @ design.T
        if not np.linalg.det(information) > 0:
            break
        step = np.linalg.solve(information, design @ (weights * (y - probabilities)))
        params += step
        if np.allclose(step, 0):
            return params[1]
    return np.nan
