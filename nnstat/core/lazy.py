"""Results with a value for each row, as lazy Dask collections. Each partition gets the code that rows in memory do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.passes import is_dask, lazily
from nnstat.core import rowwise
from nnstat.core.analysis import Analysis

PerRow = Callable[[Analysis, Any], Any]  # of an analysis, and of new data or None for the model's own rows


def is_lazy(analysis: Analysis, data: Any) -> bool:
    """Whether these rows, by default the model's own, are on Dask."""
    return analysis.specification.is_partitioned if data is None else is_dask(data)


def per_row(analysis: Analysis, data: Any, function: PerRow, *row_data: Any) -> Any:
    """The function's value, which is lazy if the rows are on Dask. `row_data` are other values for the rows."""
    if not is_lazy(analysis, data):
        return function(analysis, data)
    if any(pd.api.types.is_list_like(values) for values in row_data):
        raise ValueError("With a Dask DataFrame, an offset, exposure or weight must be a number or a column's name.")
    if data is None:
        pilot = analysis.specification.sample
        example = function(analysis.local.on(pilot.take(np.arange(1))), None)
        bare = analysis.on(None)
        return pilot.partitions.lazily(lambda sample: function(bare.on(sample), None), _typed(example, analysis))
    from dask.dataframe.dispatch import make_meta

    if not isinstance(make_meta(data), pd.DataFrame | pd.Series):
        raise ValueError("New data on Dask must be a DataFrame.")
    # The example computes what the rest need.
    example = function(analysis, make_meta(data))
    bare = analysis.on(None)
    return lazily(data, lambda partition, _: function(bare, partition), _typed(example, analysis))


def _typed(example: Any, analysis: Analysis) -> Any:
    """The example, in a dtype that suits every partition: one of classes must hold them all, and a missing one."""
    if example.ndim == 2 or example.dtype.kind == "f":
        return example
    levels = pd.Index(analysis.family.levels)
    if levels.dtype.kind in "biu":
        return example.astype(pd.array(levels.tolist()).dtype)
    return example.astype(levels.dtype if levels.inferred_type == "string" else pd.CategoricalDtype(levels))


def prediction(analysis: Analysis, data: Any, which: Any, *row_data: Any) -> Any:
    """`rowwise.prediction`, or if the rows are on Dask, a lazy one."""

    def found(each: Analysis, rows: Any) -> Any:
        return rowwise.prediction(each, rows, which, *row_data)

    if not is_lazy(analysis, data):
        return found(analysis, data)
    return LazyPrediction(lambda part: per_row(analysis, data, lambda each, rows: part(found(each, rows)), *row_data))


@dataclass(frozen=True, eq=False)
class LazyPrediction:
    """What `get_prediction` returns for rows on Dask. Each part is a lazy Dask Series or DataFrame."""

    _evaluate: Callable[[Callable[[Any], Any]], Any]

    @property
    def predicted_mean(self) -> Any:
        """The predictions."""
        return self._evaluate(lambda prediction: prediction.predicted_mean)

    @property
    def se_mean(self) -> Any:
        """The predictions' standard errors."""
        return self._evaluate(lambda prediction: prediction.se_mean)

    predicted = predicted_mean
    se = se_mean

    def summary_frame(self, alpha: float = 0.05) -> Any:
        """The predictions with their errors and intervals."""
        return self._evaluate(lambda prediction: prediction.summary_frame(alpha))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Any:
        """The columns of `summary_frame` that hold the limits for the mean, or if `obs` for an observation."""
        frame = self.summary_frame(alpha)
        stem = "obs_ci" if obs else "mean_ci"
        names = [name for name in frame.columns if (name[-1] if isinstance(name, tuple) else name).startswith(stem)]
        if not names:
            raise ValueError("An interval for an observation needs a numeric response, and a binomial's trials.")
        return frame[names]
