"""What the summary reports that needs the rows. It is computed once, and kept when the rows are removed."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.data.observations import Observations
from nnstat.design.frames.containers import some
from nnstat.families import Family
from nnstat.inference.averages.population import Population
from nnstat.inference.covariance.serial_correlation import serial_correlation
from nnstat.inference.effects import change_readout, effects_heading
from nnstat.inference.estimator import EffectEstimator


def findings(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Tables by name: each variable's effect and tests, the linear model's fit, and any warnings."""
    if "findings" not in analysis.known:
        analysis.known["findings"] = _tables(analysis)
    return analysis.known["findings"]


def without_data(analysis: Analysis) -> Analysis:
    """The same fit, holding what its summary and its intervals need, and no row."""
    known = {name: getattr(analysis, name) for name in analysis.COMPUTED} | {"findings": findings(analysis)}
    return replace(analysis.on(None), known=known)


@computing()
def _tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    which = "linear" if analysis.family.is_censored else "mean"  # survival is reported by hazard ratios
    estimand, readout = analysis.effects_estimand("overall", "dydx", which, None, None)
    estimates, start = analysis.answer(estimand, readout, debias=True)
    found = analysis.labelled(estimates, estimand, effects_heading(readout, "overall", "dydx"))
    table = pd.DataFrame({"effect": found.margeff, "se": found.margeff_se, "pvalue": found.pvalues, "df": estimates.df})
    names = [roles.changed[0] for roles in estimand.roles]
    terms = analysis.term_tests().table
    shapes = pd.DataFrame(np.nan, terms.index, ["curved", "interacts"])
    if analysis.rules.debias:
        shapes = analysis.tests.shape_table()
    tests = shapes.assign(matters=terms["pvalue"]).loc[names, ["matters", "curved", "interacts"]]
    variables = pd.concat([table, tests.set_axis(table.index)], axis=1)
    variables.insert(0, "variable", names)
    inseparable = [name for name, is_lost in zip(names, np.isnan(estimates.values) & np.isfinite(start)) if is_lost]
    test = analysis.linearity_test()
    linear = analysis.linear
    if analysis.rules.debias and names:
        rival = analysis.estimator.values(estimand, change_readout(linear.readout(which), "dydx"), linear.network)
        variables["linear"] = np.where(np.isnan(estimates.values), np.nan, rival)
    unused = set(analysis.network.scaling.unused)
    constant = {name for term in analysis.design.terms if unused & set(term.columns) for name in term.variables}
    undefined = [name for name, value in zip(names, start) if not (np.isfinite(value) or name in constant)]
    empty = analysis.specification.empty_levels
    notes = _notes(analysis.estimator, list(dict.fromkeys(inseparable)), list(dict.fromkeys(undefined)), empty)
    linearity = {"statistic": test.statistic, "df_constraint": test.df_num, "pvalue": test.pvalue}
    return {
        "terms": terms,
        "effects": table,
        "scale": pd.DataFrame({"which": [which]}),
        "variables": variables,
        "notes": pd.DataFrame({"text": notes}, dtype=object),
        "events": _events(analysis.estimator),
        "linearity": pd.DataFrame([linearity]),
        "linear": pd.DataFrame([linear.measures | {"penalised": linear.network.penalty.any()}]),
    }


def _events(estimator: EffectEstimator) -> pd.DataFrame:
    """The number of events of each cause, if times are censored. A survey's are those in the sample."""
    family = estimator.network.family
    if not family.is_censored:
        return pd.DataFrame({"count": []})
    count = partial(_count_events, family, estimator.rules.dependence.is_design_based)
    names = list(family.occurrences(estimator.data.head(1).endog))
    return pd.DataFrame({"count": estimator.data.sum(count)}, names)


def _count_events(family: Family, is_survey: bool, block: Observations) -> Floats:
    counts = (block.counts > 0).astype(float) if is_survey else block.counts
    return np.array([has_event @ counts for has_event in family.occurrences(block.endog).values()])


def _notes(estimator: EffectEstimator, inseparable: list[str], undefined: list[str], empty_levels: str) -> list[str]:
    """What a reader of the errors must know.

    Parameters
    ----------
    estimator
    inseparable
        The variables that have effects which the data cannot show.
    undefined
        Those whose effects are not numbers even in the fitted function.
    empty_levels
        The warning of any levels that lack an outcome, whose infinite effects leave others' undetermined too.
    """
    notes = [empty_levels] if empty_levels else []
    for first, second in estimator.exact_curves:
        notes.append(
            f"{second!r} is a function of {first!r}, so neither has an effect while the other is held. Leave "
            f"{second!r} out, since the fit finds curves by itself, or compute it in the formula, as in I(x**2)."
        )
    inseparable = [name for name in inseparable if not any(name in pair for pair in estimator.exact_curves)]
    if inseparable and empty_levels:
        notes.append(f"No effect is given for {some(inseparable, 8)}, which the rows with events cannot determine.")
    elif inseparable:
        advice = "Leave out an input that the others determine."
        if automatic := [term.name for term in estimator.population.design.terms if term.automatic]:
            advice += f" If it is constant within {automatic[0]}, write random({automatic[0]})."
        notes.append(
            f"The data cannot tell {some(inseparable, 8)} apart from other inputs, so no effect is given. {advice}"
        )
    if undefined:
        notes.append(
            f"No effect is given for {some(undefined, 8)}: a change makes some row's prediction overflow, or "
            "leaves it undefined. Look for a wild value among the inputs."
        )
    if estimator.rules.dependence.is_ordered and (shuffled := _shuffled_dates(estimator.population)):
        notes.append(f"HAC errors take the rows in the order given, which is not that of {shuffled}. Sort by time.")
    if not estimator.rules.dependence.links_rows and (serial := serial_correlation(estimator.network, estimator.data)):
        distance = "from each row to the next" if serial.lag == 1 else f"between rows that are {serial.lag} apart"
        notes.append(
            f"The rows are serially correlated ({serial.correlation:.2f} {distance}), so the standard errors may "
            "be too small. Fit with cov_type='HAC' if they are in order of time, or with cov_type='cluster' if "
            "they come in groups or repeat the same units. If they were sorted by the response, ignore this."
        )
    return notes


def _shuffled_dates(population: Population) -> str:
    """The model's dates, if from row to row none of them goes mostly one way."""
    dates = [name for name, origin in population.design.times.items() if isinstance(origin, pd.Timestamp)]
    steps = (np.sign(np.diff(np.asarray(population.known.columns[name]))) for name in dates)
    return "" if any(abs(np.nansum(each)) >= np.nansum(np.abs(each)) / 2 for each in steps) else " or ".join(dates)
