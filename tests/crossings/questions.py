"""Invariants of effects by row, simultaneous bands and crossed groups."""

from .case import by_output
from .checks import invariant, only_if, require, require_close
from .one_fit import _pick, _require_sound


def _variable(case):
    names = case.fit.analysis.population.names
    only_if(names)
    return _pick(case, "variable", names)


@invariant(0.4)
def row_effects_are_sound(case):
    question = {"variables": _variable(case), "which": _pick(case, "scale", ["mean", "linear"])}
    rows = case.fit.get_margeff(at="all", data=case.used, **question)
    if not case.crossing.flaws and case.crossing.missing != "keep":
        _require_sound(case, rows.summary_frame(), "get_margeff(at='all')", may_be_exact=True)
    if case.crossing.weights or case.fit.analysis.family.takes_trials or case.is_unreliable:
        return
    own = case.fit.get_margeff(at="all", data=case.used, debias=False, **question).margeff
    means = own.groupby(level=list(range(own.index.nlevels - 1)), sort=False).mean()
    average = case.fit.get_margeff(debias=False, **question).summary_frame()
    exists = average.effect.notna().to_numpy() & means.notna().to_numpy()
    average = average[exists]
    unit = average.se + average.effect.abs()
    require_close(means[exists], average.effect, "row effects average to the effect", 1e-4, unit=unit)


@invariant(0.2)
def a_simultaneous_band_holds_the_pointwise_one(case):
    groups = ["treated", "region"] if case.used.region.notna().all() else "treated"  # by refuses missing values
    question = _variable(case), _pick(case, "by", [None, groups])
    pointwise, band = (by_output(case.fit.partial_dependence(*question, simultaneous=each)) for each in (False, True))
    slack = 1e-8 * pointwise["mean"].abs()
    is_narrower = (band.mean_ci_lower > pointwise.mean_ci_lower + slack) | (
        band.mean_ci_upper < pointwise.mean_ci_upper - slack
    )
    require(~is_narrower, "a simultaneous band is narrower than the pointwise one")
