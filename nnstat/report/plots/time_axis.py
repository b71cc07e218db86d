"""Ticks for an axis whose numbers are the days that stand for dates or durations."""

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from nnstat.design.frames.times import Origin, from_days, label

_MOST_TICKS = 5


def time_ticks(axis: Axis, origin: Origin) -> None:
    """Label an axis with times. Its limits must be set already."""
    if isinstance(origin, pd.Timestamp) and dates.date2num(origin) == 0:  # our days are matplotlib's own
        axis.axis_date(origin.tz)  # so that the caller can go on to draw in dates
        locator = dates.AutoDateLocator(origin.tz, minticks=2, maxticks=_MOST_TICKS)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, origin.tz))
        return
    span = np.ptp(axis.get_view_interval())
    axis.set_major_locator(
        MaxNLocator(_MOST_TICKS - 2, integer=True)
        if span > _MOST_TICKS
        else dates.AutoDateLocator(minticks=2, maxticks=_MOST_TICKS - 1)  # round hours, minutes or seconds
    )
    axis.set_major_formatter(lambda days, place: label(from_days([days], origin)[0]))
