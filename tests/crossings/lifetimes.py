"""Invariants of survival fits."""

import numpy as np

from .checks import invariant, only_if, require, require_close


def _time(case):
    """A time at which to ask, if the fit is of survival times."""
    timed = [which for which in case.quantities if not isinstance(which, str)]
    only_if(timed)
    return timed[0][1]


@invariant()
def incidences_and_survival_add_up(case):
    time = _time(case)
    fit = case.fit
    rows = case.new_rows
    incidences = fit.predict(rows, ("incidence", time)).to_numpy().reshape(len(rows), -1)
    survival = fit.predict(rows, ("survival", time))
    require(incidences >= 0, "an incidence is negative")
    require_close(incidences.sum(axis=1) + survival, 1, "incidences and survival sum to one")
    last = float(case.used.y.max())
    require_close(fit.predict(rows, ("mean", last)), fit.predict(rows), "the mean is that restricted to the last time")
    step = 1e-5 * time
    only_if(np.abs(case.used.y - time).min() > step and time + step < last)  # at a point mass the curve has a step
    rise = fit.predict(rows, ("mean", time + step)) - fit.predict(rows, ("mean", time - step))
    require_close(rise / (2 * step), survival, "survival is the slope of the restricted mean", 1e-3, unit=1)


@invariant(0.5)
def the_test_of_proportional_hazards_is_sound(case):
    _time(case)
    pvalues = case.fit.proportional_hazards_test().pvalue
    require(pvalues.dropna().between(0, 1), "a p-value is no probability", pvalues.to_dict())
    require(pvalues.notna() | bool(case.crossing.flaws), "a p-value is NaN", pvalues.to_dict())
    only_if(case.is_plain and not case.is_unreliable)
    origin = 0 if any(":x" in term for term in case.crossing.terms) else 5  # a product of a shifted x is another column
    other = case.varied(case.data.iloc[::-1].assign(x=origin - 3 * case.data.x))
    require_close(other.fit.proportional_hazards_test().pvalue, pvalues, "units and order change no test", 1e-3, unit=1)
