"""The summary of fits to imputed copies."""

import numpy as np
import pandas as pd

from nnstat._util.blocks import computing
from nnstat.core.mixed import random_table
from nnstat.inference.covariance.delta import check_alpha, critical_value, two_sided
from nnstat.pooling.analysis import PooledAnalysis
from nnstat.pooling.rubin import PooledEstimates
from nnstat.report.tables import NeuralNetSummary, Table, estimate_headings


@computing()
def summarise(analysis: PooledAnalysis, alpha: float) -> NeuralNetSummary:
    """The model, the coefficients of a linear one, and each variable's effect and tests."""
    check_alpha(alpha)
    family = analysis.family
    dependence = analysis.rules.dependence
    count = len(analysis.analyses)
    facts = {
        "Dep. Variable": ", ".join(map(str, family.responses)),
        "Family": family.label,
        "Link": family.link_name,
        "Covariance Type": dependence.label,
        "No. Observations": analysis.nobs,
        "Imputations": count,
        **dependence.facts,
    }
    tables = [Table.of_pairs(facts, "Pooled Neural Network Regression Results")]
    tests = analysis.term_tests().table[["pvalue"]].set_axis(["matters"], axis=1)
    if analysis.rules.debias:
        tests = tests.join(analysis.shape_table().dropna(axis=1, how="all"))
    else:
        frame = _frame("coef", analysis.coefficients, analysis.params.index, alpha)
        tables.append(Table.of_frame(frame, "Coefficients"))
    effects = analysis.effects()
    assert isinstance(effects.estimates, PooledEstimates)
    if len(effects.index):
        title = f"Average effects on {family.mean_label} {effects.note}".strip()
        tables.append(Table.of_frame(_frame("effect", effects.estimates, effects.index, alpha), title))
        tables.append(Table.of_frame(tests, "P-values of each variable"))
    notes = [
        f"Estimates are pooled over {count} imputations by Rubin's rules. fmi is the fraction of missing information.",
        dependence.note,
    ]
    if analysis.network.predictor.random:
        estimates = pd.concat([random_table(each, alpha).estimate for each in analysis.analyses], axis=1).mean(axis=1)
        frame = estimates.set_axis([": ".join(label) for label in estimates.index]).to_frame("estimate")
        tables.append(Table.of_frame(frame, "Random effects, averaged over the imputations"))
    # The rule of White, Royston and Wood (2011).
    if (needed := np.floor(100 * np.nanmax(effects.estimates.fmi, initial=0))) > count:
        notes.append(f"For errors and p-values that other imputations would repeat, use about {needed:.0f} of them.")
    if unreliable := sum(each.fit.separated or not each.fit.converged for each in analysis.analyses):
        notes.append(f"{unreliable} of the fits did not converge or have infinite weights, so these are not reliable.")
    return NeuralNetSummary(tables, [note for note in notes if note])


def _frame(name: str, estimates: PooledEstimates, index: pd.Index, alpha: float) -> pd.DataFrame:
    values = estimates.values
    errors = estimates.errors
    margin = critical_value(alpha, estimates.df) * errors
    error, _, pvalue, lower, upper = estimate_headings(alpha, 1)
    columns = {name: values, error: errors, pvalue: two_sided(values / errors, estimates.df)}
    return pd.DataFrame(columns | {lower: values - margin, upper: values + margin, "fmi": estimates.fmi}, index)
