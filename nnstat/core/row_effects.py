"""``get_margeff(at="all")``: which rows are meant, and what cannot be had for single rows."""

from dataclasses import replace
from typing import Any

from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.core.lazy import is_lazy
from nnstat.inference.effects import change_readout, effects_heading
from nnstat.inference.row_effects import RowEffects, row_effects


@computing()
def effects_by_row(
    analysis: Analysis,
    data: Any = None,
    method: str = "dydx",
    which: Any = "mean",
    variables: Any = None,
    debias: bool = True,
    count: bool = False,
) -> RowEffects:
    """Each variable's effect in each row of new data, or by default in each of the model's own."""
    population = analysis.population
    if is_lazy(analysis, data):
        raise ValueError("at='all' needs rows in memory: give data= a pandas frame, such as one partition.")
    readout = change_readout(analysis.readout(which), method)
    if readout.given:
        raise ValueError(
            f"at='all' cannot take which={which!r}, whose error depends on the dispersion's. Use which='mean', or "
            "average over the rows."
        )
    is_linear = readout.is_affine or which == "linear" and not readout.logarithm  # a log hazard is a quantity
    if analysis.design.marked_groups and not is_linear:
        raise ValueError(
            "With random terms, at='all' needs the linear predictor: give which='linear' and method='dydx'."
        )
    if data is None:
        rows = replace(analysis.specification.rows(None), offset=analysis.specification.sample.offset)
    else:
        rows = analysis.design.read(data, None, 1.0 if "exposure" in analysis.design.offsets else None)
    estimator = analysis.estimator
    is_debiased = debias and analysis.rules.debias
    posteriors = None if is_debiased else analysis.posteriors
    names = population.chosen(variables)
    values, errors = row_effects(estimator, posteriors, readout, rows, names, method.endswith("ex"), count)
    df = estimator.rules.dependence.t_df(analysis.df_resid) if is_debiased else analysis.df
    if analysis.grouped is not None:  # an effect may rest on the groups alone
        df = min(df, analysis.grouped[0].t_df(df))
    return RowEffects(values, errors, df, effects_heading(analysis.readout(which), "overall", method), population.note)
