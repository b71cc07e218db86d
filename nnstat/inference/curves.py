"""The table of a partial dependence curve."""

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.families.readout import Readout
from nnstat.inference.covariance.delta import critical_value
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.prediction import MEAN_COLUMNS


def curve_frame(
    readout: Readout, found: Estimates, start: Floats, index: pd.Index, alpha: float, is_difference: bool
) -> pd.DataFrame:
    """The table of averages that were corrected from `start`. Intervals of levels are symmetric on the link's scale."""
    parts = found.values, found.errors, critical_value(alpha, found.df), start
    means, errors, critical, start = (np.reshape(part, (-1, len(readout.names))).T for part in parts)
    if is_difference:
        limits = means - critical * errors, means + critical * errors
    else:
        means = _within_range(readout, means, start)
        if readout.which == "mean" and readout.family.has_class_means:  # each was kept within its range by itself
            means = means / means.sum(axis=0)
        linked = readout.link(means)
        limits = readout.limits(linked, critical * errors / readout.stretch(linked))
    table = np.stack([means, errors, *limits], axis=1).reshape(-1, len(index))
    return pd.DataFrame(table.T, index, readout.columns(MEAN_COLUMNS))


def _within_range(readout: Readout, means: Floats, start: Floats) -> Floats:
    """The means; but a step of over half the way to the end of their range is taken on the link's scale."""
    linked = readout.link(start)
    stretch = readout.stretch(linked)
    is_near = ~(readout.stretch(readout.link(means)) > stretch / 2)
    rising = np.sign(readout.link.deriv(start))
    return np.where(is_near & (means != start), readout.unlinked(linked + rising * (means - start) / stretch), means)
