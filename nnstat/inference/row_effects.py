"""An effect for each row, with its interval. No covariance of the rows is formed, so the cost is linear in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.design import NewRows
from nnstat.families.readout import Readout
from nnstat.inference.averages.estimands import effect_counterfactual, effect_labels
from nnstat.inference.averages.rows import RowEstimator, VariableRows
from nnstat.inference.covariance.delta import pooled
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.debiasing.heterogeneity import wide_posterior
from nnstat.inference.effects import Effects, Heading
from nnstat.inference.estimator import EffectEstimator
from nnstat.report.tables import summary_of

_WIDE_WEIGHT = 0.25  # beside a fit with networks, whose averaging the wider model's step partly undoes


@dataclass(frozen=True, eq=False, repr=False)
class RowEffects(Effects):
    """An effect for each row, as ``NeuralNetResults.get_margeff(at="all")`` returns them.

    Attributes
    ----------
    margeff, margeff_se : Series
        By output (if there are several), variable, and the row's label.
    df : float
        The degrees of freedom of t; infinite for the normal.
    heading : Heading
    note : str
        "per unit of exposure", if the model has one.
    """

    margeff: pd.Series
    margeff_se: pd.Series
    df: float
    heading: Heading
    note: str

    def __repr__(self) -> str:
        return f"<RowEffects: {len(self.margeff):,} effects; see summary() and summary_frame()>"

    @property
    def _dfs(self) -> float:
        return self.df

    def summary(self, alpha: float = 0.05, exp: bool = False) -> Any:
        """Each effect's quantiles over the rows, and the shares of rows whose interval lies below and above zero."""
        limits = self.conf_int(alpha)
        effects = self.summary_frame(alpha, exp).iloc[:, 0]
        levels = list(range(effects.index.nlevels - 1))
        table = effects.groupby(level=levels, sort=False).describe().drop(columns=["count", "mean", "std"])
        sides = pd.DataFrame({"below": limits[1] < 0, "above": limits[0] > 0})[effects.notna().to_numpy()]
        table = table.join(sides.groupby(level=levels, sort=False).mean())
        interval = f"{100 * (1 - alpha):g}% confidence interval"
        note = f"below and above are the shares of rows whose {interval} lies wholly below or above {int(exp)}."
        return summary_of(table, f"{self.heading.ratios if exp else self.heading.effects}, in each row", [note])


def row_effects(
    estimator: EffectEstimator,
    posteriors: Sequence[Posterior] | None,
    readout: Readout,
    rows: NewRows,
    names: Sequence[str],
    relative: bool,
    count: bool,
) -> tuple[pd.Series, pd.Series]:
    """The effects of some variables, and their errors: debiased, or given its `posteriors` the fitted function's own.

    The rows' offset must be that at one unit of exposure.
    """
    population = estimator.population
    design = population.design
    known = VariableRows(rows.exog, design.unpack(rows.variables), rows.offset)
    labels = [label for name in names for label in effect_labels(population, name)]
    parts = [np.zeros((2, 0, len(readout.names), len(rows.exog)))]
    for name in names:
        counterfactual = effect_counterfactual(population, name, relative, name in estimator.nonlinear, count)
        by_row = RowEstimator(design, readout, counterfactual, bool(population.levels(name)))
        if relative and by_row.has_levels or not len(rows.exog):  # a change of level is no percentage
            parts.append(np.full((2, len(effect_labels(population, name)), *parts[0].shape[2:]), np.nan))
        elif posteriors is None:
            parts.append(_debiased(estimator, by_row, known, name))
        else:
            parts.append(_plain(posteriors, by_row, known))
    moments = np.concatenate(parts, axis=1).swapaxes(1, 2)  # (2, outputs, effects, rows)
    restored = replace(rows, labelled=False).restore(
        moments.reshape(2 * len(readout.names) * len(labels), len(rows.exog)).T
    )
    index = _index(readout.names, labels, rows.index)
    values, errors = (pd.Series(part, index) for part in restored.T.reshape(2, len(index)))
    return values, errors


def _plain(posteriors: Sequence[Posterior], by_row: RowEstimator, rows: VariableRows) -> Floats:
    def moments(posterior: Posterior) -> tuple[Floats, Floats]:
        values, variances = by_row.moments(rows, posterior)
        return values.ravel(), variances.ravel()

    return np.reshape(pooled(moments, posteriors), (2, -1, len(by_row.readout.names), len(rows.exog)))


def _debiased(estimator: EffectEstimator, by_row: RowEstimator, rows: VariableRows, name: str) -> Floats:
    """The average of the wider model's effect and the fit's own, whose disagreement adds to the wider one's variance.

    That is w (1 - w) d^2 for a weight w and a difference d (Buckland, Burnham and Augustin, 1997).
    """
    posterior = wide_posterior(estimator.correction([(name, name)]), name)
    values, variances = by_row.moments(rows, posterior, posterior.shift)
    if estimator.network.predictor.hidden:
        differences = values - by_row.values(rows, estimator.network)
        values = values - (1 - _WIDE_WEIGHT) * differences
        variances = variances + _WIDE_WEIGHT * (1 - _WIDE_WEIGHT) * differences**2
    is_confounded = any(name in pair for pair in estimator.exact_curves)
    return np.where(is_confounded, np.nan, [values, np.sqrt(variances)])


def _index(outputs: Sequence[Any], labels: list[str], rows: pd.Index) -> pd.MultiIndex:
    """The product of the outputs (if there are several), the effects and the rows, whose labels may be tuples."""
    heads = {"output": outputs} if len(outputs) > 1 else {}
    parts = [pd.Index(list(each), tupleize_cols=False) for each in (*heads.values(), labels)]
    row_name = "row" if rows.name is None or rows.name in ("output", "variable") else rows.name
    return pd.MultiIndex.from_product([*parts, rows.to_flat_index()], names=[*heads, "variable", row_name])
