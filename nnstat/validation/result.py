"""What `validate` returns."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from nnstat._util.arrays import Floats
from nnstat.inference.covariance.delta import critical_value
from nnstat.report.tables import NeuralNetSummary, Table
from nnstat.validation.folds import Fold
from nnstat.validation.metrics import NumericMetrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIT = "fit"
LINEAR = "linear"
_PROPORTIONS = ("auc", "brier", "concordance", "coverage")
_POSITIVE = ("rmse", "mae")


class Validation:
    """How well a fit predicts rows that it has not seen, as `NeuralNetResults.validate` returns it.

    Attributes
    ----------
    metrics : Series
        The fit's, by name. With several classes, causes or responses the index is (metric, output).
    linear_metrics : Series or None
        The same for the linear model, unless the training data have been removed.
    at : float or None
        For survival times, the time at which probabilities were judged.
    """

    def __init__(
        self,
        models: Mapping[str, NumericMetrics],
        counts: Floats,
        parts: Sequence[Fold],
        at: float | None,
        title: str,
        notes: Sequence[str],
    ) -> None:
        self._models = models
        self._counts = counts
        self._title = title
        self._notes = list(notes)
        self.at = at
        with np.errstate(all="ignore"):
            self._values = {name: _table([each.metrics(counts)]).iloc[0] for name, each in models.items()}
            distinct = {
                each: _table([each.metrics(part.left(counts)) for part in parts]) for each in {*models.values()}
            }
        self._replicates = {name: distinct[each] for name, each in models.items()}
        self.metrics = self._values[FIT].rename(FIT)
        self.linear_metrics = self._values[LINEAR].rename(LINEAR) if LINEAR in models else None

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _limits(self, values: pd.Series, replicates: pd.DataFrame, alpha: float, is_bounded: bool) -> pd.DataFrame:
        """Limits by the delete-a-group jackknife (Kott, 2001), on a scale that keeps a bounded metric in range."""
        count = len(replicates)
        errors = replicates.std(ddof=0, skipna=False) * np.sqrt(count - 1)
        margins = critical_value(alpha, count - 1) * errors.to_numpy() * np.array([[-1], [1]])
        centre = values.to_numpy()
        limits = centre + margins
        names = values.index.get_level_values("metric")
        is_inside = is_bounded & (centre > 0)
        with np.errstate(all="ignore"):
            limits = np.where(is_inside & names.isin(_POSITIVE), centre * np.exp(margins / centre), limits)
            by_logit = expit(logit(centre) + margins / (centre * (1 - centre)))
        limits = np.where(is_inside & names.isin(_PROPORTIONS) & (centre < 1), by_logit, limits)
        return pd.DataFrame({"value": values, "se": errors, "ci_lower": limits[0], "ci_upper": limits[1]})

    def summary_frame(self, alpha: float = 0.05, model: str = FIT) -> pd.DataFrame:
        """Each metric with its uncertainty.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.
        model : {"fit", "linear", "difference"}
            "difference" is the fit's metric less the linear model's, on the same rows.

        Returns
        -------
        DataFrame
            value, se, ci_lower and ci_upper.
        """
        known = [*self._models, "difference"] if LINEAR in self._models else [FIT]
        if model not in known:
            raise ValueError(f"model must be one of {known}, not {model!r}.")
        if model != "difference":
            return self._limits(self._values[model], self._replicates[model], alpha, is_bounded=True)
        values = self._values[FIT] - self._values[LINEAR]
        return self._limits(values, self._replicates[FIT] - self._replicates[LINEAR], alpha, is_bounded=False)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The lower and upper confidence limits of `metrics`."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]]

    def summary(self, alpha: float = 0.05) -> NeuralNetSummary:
        """The metrics beside the linear model's, as text, HTML, LaTeX or CSV."""
        names = {"se": "std err", "ci_lower": f"[{alpha / 2:g}", "ci_upper": f"{1 - alpha / 2:g}]"}
        tables = [Table.of_frame(self.summary_frame(alpha).rename(columns=names), self._title)]
        if LINEAR in self._models and self._models[LINEAR] is not self._models[FIT]:
            frame = self.summary_frame(alpha, "difference").rename(columns=names | {"value": "difference"})
            frame.insert(0, LINEAR, self._values[LINEAR])
            if frame.index.nlevels > 1:  # a second column of labels leaves no room
                frame = frame.drop(columns="std err")
            tables.append(Table.of_frame(frame, "The linear model, and the fit's difference from it"))
        return NeuralNetSummary(tables, self._notes)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the calibration: the observed mean against the predicted one, in each tenth of the predictions.

        Parameters
        ----------
        ax : matplotlib Axes, or one for each output, optional
        """
        from nnstat.report.plots.calibration import plot_calibration  # matplotlib is optional, and slow to load

        fit = self._models[FIT]
        if not len(fit.observed):
            raise ValueError("With late entry there is only the concordance, and so no calibration to draw.")
        models = {name: each.predicted.values for name, each in self._models.items() if name == FIT or each is not fit}
        return plot_calibration(fit.names, fit.observed, models, self._counts, fit.weights(self._counts), self.at, ax)


def _table(rows: list[dict[tuple[str, Any], float]]) -> pd.DataFrame:
    """A row for each set of metrics. The outputs of one metric stand together."""
    metrics = list(dict.fromkeys(metric for metric, _ in rows[0]))
    keys = sorted(rows[0], key=lambda key: metrics.index(key[0]))
    index: pd.Index = pd.MultiIndex.from_tuples(keys, names=["metric", "output"])
    if len({output for _, output in keys}) == 1:
        index = index.get_level_values("metric")
    return pd.DataFrame([[row[key] for key in keys] for row in rows], columns=index)
