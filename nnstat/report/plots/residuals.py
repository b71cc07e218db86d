"""Partial residuals: each row's residual, added to a curve at the row's own value."""

from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Flags, Floats
from nnstat.core.analysis import Analysis
from nnstat.design.frames.times import from_days
from nnstat.families import LinkedMean
from nnstat.inference.averages.groups import group_values


def scaled_residuals(analysis: Analysis, which: Any) -> dict[Any, Floats]:
    """Each output's residuals on the scale of its curves: of the mean per unit of exposure, or working residuals."""
    family = analysis.family
    data = analysis.pilot
    sample = analysis.specification.sample
    has_one_link = isinstance(family, LinkedMean)
    if family.is_censored or which != "mean" and not (which == "linear" and has_one_link):
        raise ValueError(f"family={family.label!r} has no partial residuals for which={which!r}. See plot_diagnostics.")
    mean = analysis.network.predict(data.exog, data.offset)
    residuals = family.observed(data.endog) - mean
    if which == "linear":
        residuals *= family.link.deriv(mean)
    elif sample.exposure is not None:
        residuals /= sample.exposure
    return dict(zip(family.mean_names, np.where(data.counts > 0, residuals, np.nan)))


def members(analysis: Analysis, by: Any, group: Any) -> Flags:
    """Which rows belong to a group of `by`."""
    sample = analysis.specification.sample
    if by is None:
        return np.ones(len(sample.exog), bool)
    values = group_values(by, sample)
    is_cut = isinstance(group, pd.Interval) and values.dtype.kind == "f"
    if isinstance(by, str) and by in analysis.design.times:
        values = pd.Series(from_days(values, analysis.design.times[by]))
    if is_cut:
        return values.between(group.left, group.right, "both" if group.left == values.min() else "right").to_numpy()
    return (values == group).to_numpy()
