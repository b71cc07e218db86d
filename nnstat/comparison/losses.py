"""Losses for held-out rows. Each takes observed and predicted means (k, n), and gives a value (n,) for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import xlogy

from nnstat._util.arrays import Floats, every_class
from nnstat.families import Family
from nnstat.validation.entries import Entry

Loss = Callable[[Floats, Floats], Floats]

_LEAST_MEAN = 1e-15  # a probability or a mean count below this, as OLS may predict, is scored as this


def choose_loss(loss: Any, first: Entry, has_estimators: bool) -> tuple[str, Loss | None]:
    """The name and the function of the loss, by default the first model's own. None asks each model for its score."""
    name = _default(first, has_estimators) if loss is None else loss
    if first.family.is_censored and name != "log_score":
        raise ValueError(
            f"Censored times have no value to set beside a prediction: use loss='log_score', not {loss!r}."
        )
    if name == "log_score" and not has_estimators:
        return name, None
    if name == "log_score" and first.family.levels:
        return name, _log_loss
    if name == "log_score":
        raise ValueError("loss='log_score' needs a distribution, which a scikit-learn regressor does not predict.")
    if callable(loss):
        return getattr(loss, "__name__", "custom"), lambda y, mean: _call_users(loss, y, mean)
    family = first.analysis.family
    variances = first.observed.var(axis=1, keepdims=True)
    losses: dict[str, Loss] = {
        "squared_error": lambda y, mean: np.mean((y - mean) ** 2, axis=0),
        "scaled_squared_error": lambda y, mean: np.mean((y - mean) ** 2 / variances, axis=0),
        "absolute_error": lambda y, mean: np.mean(np.abs(y - mean), axis=0),
        "deviance": lambda y, mean: _deviance(family, y, mean),
    }
    if first.observed.min() >= 0 and first.observed.max() <= 1 and len(family.responses) == 1:
        losses |= {"log_loss": _log_loss, "error_rate": _error_rate}
    if not isinstance(name, str) or name not in losses:
        raise ValueError(
            f"loss must be a function or, for this response, one of {[*losses, 'log_score']}, not {loss!r}."
        )
    return name, losses[name]


def _default(first: Entry, has_estimators: bool) -> str:
    name = first.family.default_loss
    scales = first.analysis.specification.options.scale_responses
    if name == "log_score" and has_estimators and not first.family.is_censored:
        return "squared_error"
    return "scaled_squared_error" if name == "squared_error" and len(first.observed) > 1 and scales else name


def _log_loss(y: Floats, mean: Floats) -> Floats:
    return -xlogy(every_class(y), every_class(np.clip(mean, _LEAST_MEAN, 1 - _LEAST_MEAN))).sum(axis=0)


def _error_rate(y: Floats, mean: Floats) -> Floats:
    return 1 - every_class(y)[every_class(mean).argmax(axis=0), np.arange(y.shape[1])]


def _deviance(family: Family, y: Floats, mean: Floats) -> Floats:
    low, high = family.bounds
    return np.mean(family.mean_deviances(y, np.clip(mean, low + _LEAST_MEAN, high - _LEAST_MEAN)), axis=0)


def _call_users(loss: Callable[..., Any], y: Floats, mean: Floats) -> Floats:
    values = np.asarray(loss(*(part[0] if len(part) == 1 else part.T for part in (y, mean))), float)
    if values.shape != y.shape[1:]:
        raise ValueError(
            f"loss must return one value for each of the {y.shape[1]} rows that it is given, not shape {values.shape}: "
            "the standard errors need them."
        )
    return values
