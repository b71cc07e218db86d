"""What a fit gives for each row, under the rows' labels: predictions, distributions and residuals.

`data` are new rows, or None for the model's own.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.data.base import joined
from nnstat.design import NewRows
from nnstat.inference.distribution import Distribution
from nnstat.inference.new_observations import observation_sizes
from nnstat.inference.prediction import Prediction, linked_predictions, with_new_groups
from nnstat.inference.residuals import ResidualKind, likeliest, residuals


@computing()
def predict(analysis: Analysis, data: Any, which: Any, offset: Any, exposure: Any) -> Any:
    """The predictions alone."""
    if which == "class" and not analysis.family.levels:
        raise ValueError("which='class' needs a response of classes.")
    readout = analysis.readout("mean" if which == "class" else which)
    rows = analysis.specification.rows(data, offset, exposure)
    values = analysis.network.predict(rows.exog, rows.offset, readout)
    if which == "class":
        return rows.restore(pd.Index(analysis.family.levels).to_numpy()[likeliest(values)])
    return rows.restore_outputs(values, readout.names)


@computing()
def prediction(
    analysis: Analysis, data: Any, which: Any, offset: Any, exposure: Any, weights: Any, trials: Any
) -> Prediction:
    """Predictions with their uncertainty."""
    readout = analysis.readout(which)
    rows = analysis.specification.rows(data, offset, exposure)
    new = new_observations(analysis, data, rows, weights, trials)
    transform = analysis.transform(which)
    linked = linked_predictions(analysis.posteriors, readout, rows.exog, rows.offset)
    if transform:
        moved = readout.link(analysis.network.predict(rows.exog, rows.offset, analysis.noisier_readout(readout, 1)))
        linked = linked[0], np.hypot(linked[1], moved - linked[0])
    distribution = None
    if which in ("mean", "response") and analysis.family.has_limits(new[-1]):
        means = linked_predictions(analysis.posteriors, analysis.readout("mean"), *new[:2]) if transform else linked
        distribution = partial(analysis.predictive.block_distribution, new, means, transform)
    if (sds := analysis.predictive.new_group_sds(rows.exog)) is None:
        return Prediction(rows, readout, *linked, analysis.df, distribution)
    errors = with_new_groups(linked[1], sds, analysis.network, readout, rows.exog, rows.offset)
    averages = analysis.network.predict(rows.exog, rows.offset, readout)
    return Prediction(rows, readout, linked[0], errors, analysis.df, distribution, averages)


@computing()
def distribution(
    analysis: Analysis, data: Any, which: Any, offset: Any, exposure: Any, weights: Any, trials: Any
) -> Distribution:
    """The predictive distribution."""
    if which not in ("mean", "response"):
        raise ValueError(f"which must be 'mean', for the response as it is modelled, or 'response', not {which!r}.")
    rows = analysis.specification.rows(data, offset, exposure)
    predictive = analysis.predictive
    moments = predictive.moments(*new_observations(analysis, data, rows, weights, trials))
    return Distribution(predictive.distribution(moments, analysis.transform(which)), rows, analysis.family)


@computing()
def own_residuals(analysis: Analysis, kind: ResidualKind) -> Any:
    """A residual for each of the model's rows."""
    network = analysis.network
    values = joined(analysis.data, lambda block: residuals(network, block, kind))
    if kind == "pearson" and analysis.family.is_quadratic:
        values /= np.sqrt(analysis.statistics.scales)[:, None]
    return analysis.specification.rows(None).restore_outputs(values, analysis.family.mean_names)


def quantile_residuals(analysis: Analysis) -> Any:
    """The normal score of each of the model's rows in its fitted distribution."""
    return analysis.specification.rows(None).restore_outputs(analysis.quantile_residuals(), analysis.family.responses)


def new_observations(analysis: Analysis, data: Any, rows: NewRows, weights: Any, trials: Any) -> tuple[Any, ...]:
    """The arguments of `Predictive.moments` for some rows."""
    source = analysis.specification.sample if data is None else data
    is_quasi = analysis.settings.dispersion == "quasi"
    sizes = observation_sizes(analysis.design, analysis.family, source, rows, weights, trials, is_quasi)
    return rows.exog, rows.offset, _dispersion_rows(analysis, data, rows), *sizes


def _dispersion_rows(analysis: Analysis, data: Any, rows: NewRows) -> Floats | None:
    """The design of the dispersion at the complete rows, if it has columns of its own."""
    design = analysis.specification.dispersion_design
    dispersion_model = analysis.fit.dispersion_model
    if design is None or dispersion_model is None or (dispersion_model.columns < len(analysis.design.columns)).all():
        return None
    if data is None:
        return analysis.specification.sample.dispersion_exog
    own = design.read(data)
    exog = np.asarray(own.restore(own.exog))
    return exog if rows.complete is None else exog[rows.complete]
