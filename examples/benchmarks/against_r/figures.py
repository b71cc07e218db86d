"""An nnstat fit's figures, by the kinds and labels under which run.R writes R's."""

from typing import Any

import numpy as np
import pandas as pd

from nnstat import NeuralNetResults
from nnstat.pooling import PooledResults

from .declaration import Analysis

Figures = dict[str, dict[Any, float]]

PREDICTED_ROWS = 5


def predicted_rows(frame: pd.DataFrame) -> list[int]:
    """Evenly spaced positions, short of the ends, where a lagged input is missing."""
    return np.linspace(0, len(frame), PREDICTED_ROWS + 2).astype(int)[1:-1].tolist()


def effect_figures(results: NeuralNetResults) -> Figures:
    effects = results.get_margeff(which="linear")
    return {"effects": effects.margeff.to_dict(), "errors of effects": effects.margeff_se.to_dict()}


def all_figures(analysis: Analysis, frame: pd.DataFrame, results: NeuralNetResults, has_inputs: bool) -> Figures:
    if isinstance(results, PooledResults):
        return _pooled_figures(results) | effect_figures(results)
    table = results.get_prediction(frame.iloc[predicted_rows(frame)], which=_predicted(analysis, frame)).summary_frame()
    figures = {
        "coefficients": _without_response(results.params),
        "errors": _without_response(results.bse),
        "predictions": _by_place(_statistic(table, "mean")),
        "errors of predictions": _by_place(_statistic(table, "mean_se")),
        "log-likelihood": {"llf": results.llf},
        "dispersion": _by_place(results.scale),
        "parameters": results.params.to_dict(),
        "variances": results.random_variances,
    }
    if "tests" in analysis.conventions:
        figures["tests"] = np.sqrt(results.proportional_hazards_test().statistic).to_dict()
    return figures | effect_figures(results) if has_inputs else figures


def _pooled_figures(pooled: PooledResults) -> Figures:
    """The parameters are each coefficient's degrees of freedom and fraction of missing information."""
    parameters = {
        f"{name}:{label}": value
        for name in ("df", "fmi")
        for label, value in _without_response(getattr(pooled, name)).items()
    }
    return {
        "coefficients": _without_response(pooled.params),
        "errors": _without_response(pooled.bse),
        "parameters": parameters,
    }


def _predicted(analysis: Analysis, frame: pd.DataFrame) -> str | tuple[str, float]:
    """The mean; or at the median time of an event, the survival or the incidence of competing risks."""
    if analysis.options.get("family") != "survival":
        return "mean"
    time, event = analysis.formula.partition("~")[0].replace(" ", "").split("+")
    is_event = frame[event] != analysis.options.get("censored", 0)
    return "survival" if frame[event].nunique() <= 2 else "incidence", frame[time][is_event].median()


def _without_response(values: pd.Series) -> dict[str, float]:
    """R puts an output's name before a term only where there are several."""
    outputs = {label.partition(":")[0] for label in values.index if ":" in label} - {"inflate", "dispersion"}
    prefix = f"{outputs.pop()}:" if len(outputs) == 1 else ""
    return {label.removeprefix(prefix): value for label, value in values.items()}


def _statistic(table: pd.DataFrame, name: str) -> pd.DataFrame | pd.Series:
    return table.xs(name, axis=1, level=1) if table.columns.nlevels > 1 else table[name]


def _by_place(values: Any) -> dict[str, float]:
    """Numbered from 1 and column by column, as R holds a matrix."""
    return {str(place): value for place, value in enumerate(np.ravel(values, order="F"), start=1)}
