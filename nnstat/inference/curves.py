"""The table of a partial dependence curve."""

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.families.readout import Readout
from nnstat.inference.covariance.delta import critical_value, two_sided
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.prediction import MEAN_COLUMNS


def curve_frame(
    readout: Readout,
    found: Estimates,
    start: Floats,
    index: pd.Index,
    alpha: float,
    is_difference: bool,
    simultaneous: bool = False,
) -> pd.DataFrame:
    """The table of averages that were corrected from `start`. Intervals of levels are symmetric on the link's scale."""
    critical = critical_value(alpha, found.df)
    if simultaneous:
        curves = pd.factorize(index.droplevel(-1))[0] if index.nlevels > 1 else np.zeros(len(index), int)
        outputs = len(readout.names)
        labels = (outputs * curves[:, None] + np.arange(outputs)).ravel()
        for places in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            critical[places] = critical_value(_pointwise_alpha(found[places], alpha), found.df[places])
    parts = found.values, found.errors, critical, start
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


def _pointwise_alpha(curve: Estimates, alpha: float) -> float:
    """The level of the intervals that cover every point at once with probability 1 - alpha.

    This is the sup-t band (Montiel Olea and Plagborg-Moller, 2019): the quantile of the greatest |z| under the points'
    correlation, from fixed draws. It lies between alpha and Bonferroni's level.
    """
    varying = curve[np.flatnonzero(curve.errors > 0)]
    count = len(varying.values)
    if count < 2:
        return alpha
    variances, vectors = np.linalg.eigh(varying.covariance / np.outer(varying.errors, varying.errors))
    root = (vectors * np.sqrt(np.maximum(variances, 0))) @ vectors.T  # the symmetric one, which rounding cannot turn
    greatest = np.abs(np.random.default_rng(0).standard_normal((MEDIUM_SAMPLE, count)) @ root).max(axis=1)
    return float(np.clip(two_sided(np.quantile(greatest, 1 - alpha), np.inf), alpha / count, alpha))


def _within_range(readout: Readout, means: Floats, start: Floats) -> Floats:
    """The means; but a step of over half the way to the end of their range is taken on the link's scale."""
    linked = readout.link(start)
    stretch = readout.stretch(linked)
    is_near = ~(readout.stretch(readout.link(means)) > stretch / 2) | (np.clip(means, *readout.bounds) != means)
    rising = np.sign(readout.link.deriv(start))
    return np.where(is_near & (means != start), readout.unlinked(linked + rising * (means - start) / stretch), means)
