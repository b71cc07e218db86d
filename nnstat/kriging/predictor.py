"""The kriged predictor of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat import saving
from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing, map_blocks, row_blocks
from nnstat._util.passes import is_dask
from nnstat.core import rowwise
from nnstat.core.analysis import Analysis
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.design import NewRows
from nnstat.design.frames.variables import Variable
from nnstat.families.distributions.base import RowDistribution
from nnstat.families.readout import Readout
from nnstat.inference.distribution import Distribution
from nnstat.inference.prediction import Prediction, linked_predictions, with_new_groups
from nnstat.inference.residuals import likeliest
from nnstat.kriging.coordinates import Coordinates
from nnstat.kriging.estimation import Estimate, estimate

_OPTIMISM = 0.05  # by which the fit may flatter the error on left-out rows, since it has seen them


class _Kriged(NamedTuple):
    """The kriged outputs (m, n), and a readout's values and standard errors (k, n) on its link's scale."""

    outputs: Floats
    linked: Floats
    errors: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Kriging:
    """A fit's predictions plus what the residuals of nearby rows say, as `NeuralNetResults.kriging` returns them."""

    _analysis: Analysis
    _coordinates: Coordinates
    _residual: Estimate
    _whole: tuple[Estimate, Floats] | None  # a process that replaces the fit, and its mean (m, 1)

    @classmethod
    @computing()
    def of(cls, analysis: Analysis, on: str | Sequence[str] | None) -> "Kriging":
        """Estimate the process from a fit's rows."""
        specification = analysis.specification
        if specification.is_partitioned:
            raise ValueError("kriging keeps every row, so it needs a fit to rows in memory, and not on Dask.")
        variables = _chosen(analysis, on)
        used = np.flatnonzero(analysis.pilot.weights > 0)
        rows = analysis.pilot[used]
        frame = specification.sample.variables.iloc[used]
        coordinates = Coordinates.of(variables, frame, rows.counts)
        points = coordinates(frame)
        network = analysis.network

        def derivatives(block: Observations) -> Floats:
            part = network.evaluate(block)
            information = np.broadcast_to(np.sum(part.root**2, axis=1), part.score.shape)
            return np.vstack([part.score, information, part.forward.outputs])

        scores, information, outputs = np.split(joined(rows, derivatives), 3)
        residual = estimate(points, coordinates.owners, scores, information, rows.counts)
        if not (network.family.is_quadratic and residual.error < residual.plain_error / 2):
            return cls(analysis, coordinates, residual, None)
        # The fit has missed most of the structure, and in gaps it would stray where a process goes calmly to its mean.
        centre = np.average(outputs, axis=1, weights=rows.weights, keepdims=True)
        whole = estimate(
            points, coordinates.owners, scores + information * (outputs - centre), information, rows.counts
        )
        is_as_good = whole.error < (1 + _OPTIMISM) * residual.error
        return cls(analysis, coordinates, residual, (whole, centre) if is_as_good else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the fit is stored, in its own format. The process is estimated again, and comes out the same."""
        return methodcaller("kriging", self._coordinates.names), (_StoredFit(self._analysis),)

    def __repr__(self) -> str:
        return f"<Kriging on {', '.join(self._coordinates.names)}: see predict() and get_prediction()>"

    @computing()
    def predict(self, data: Any = None, which: Any = "mean", *, offset: Any = None, exposure: Any = None) -> Any:
        """Predict one row for each row of the data, with NaN where an input is missing.

        Parameters
        ----------
        data : DataFrame, dict, Series or array_like, optional
            By default the rows that were fitted, whose predictions then use their own residuals.
        which, offset, exposure
            As for `NeuralNetResults.predict`, but a transformed response is predicted only as it was modelled.

        Returns
        -------
        Series, DataFrame or ndarray
        """
        levels = self._analysis.family.levels
        if which == "class" and not levels:
            raise ValueError("which='class' needs a response of classes.")
        readout = self._readout("mean" if which == "class" else which)
        rows = self._rows(data, offset, exposure)
        values = self._values(readout, rows, self._outputs(rows)[0])
        if which == "class":
            return rows.restore(pd.Index(levels).to_numpy()[likeliest(values)])
        return rows.restore_outputs(values, readout.names)

    @computing()
    def get_prediction(
        self,
        data: Any = None,
        which: Any = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> Prediction:
        """Predict, with standard errors and intervals that narrow where rows are near.

        Parameters
        ----------
        data, which, offset, exposure
            As for `predict`.
        weights, trials
            As for `NeuralNetResults.get_prediction`.

        Returns
        -------
        Prediction
        """
        analysis = self._analysis
        readout = self._readout(which)
        rows = self._rows(data, offset, exposure)
        new = rowwise.new_observations(analysis, data, rows, weights, trials)
        kriged = self._kriged(readout, rows)
        has_limits = which in ("mean", "response") and analysis.family.has_limits(new[-1])
        distribution = partial(self._distribution, new, kriged) if has_limits else None
        if (sds := analysis.predictive.new_group_sds(rows.exog)) is None:
            return Prediction(rows, readout, kriged.linked, kriged.errors, analysis.df, distribution)
        errors = with_new_groups(kriged.errors, sds, analysis.network, readout, rows.exog, rows.offset)
        averages = self._values(readout, rows, kriged.outputs)
        return Prediction(rows, readout, kriged.linked, errors, analysis.df, distribution, averages)

    @computing()
    def get_distribution(
        self, data: Any = None, *, offset: Any = None, exposure: Any = None, weights: Any = None, trials: Any = None
    ) -> Distribution:
        """The distribution of a new observation in each row. The arguments are as for `get_prediction`."""
        rows = self._rows(data, offset, exposure)
        new = rowwise.new_observations(self._analysis, data, rows, weights, trials)
        kriged = self._kriged(self._readout("mean"), rows)
        return Distribution(self._distribution(new, kriged, slice(None)), rows, self._analysis.family)

    def _kriged(self, readout: Readout, rows: NewRows) -> _Kriged:
        """Where neighbours resolve the process, they correct the fit's own error in the same measure."""
        analysis = self._analysis
        outputs, variances, unresolved = self._outputs(rows, with_errors=True)
        linked, slopes, _ = readout.on_rows(analysis.network.scaling.standardise(rows.exog)).linked(outputs)
        own = linked_predictions(analysis.posteriors, readout, rows.exog, rows.offset)[1]
        return _Kriged(outputs, linked, np.sqrt(own**2 * unresolved + np.sum(slopes**2 * variances[:, None], axis=0)))

    def _distribution(self, new: tuple[Any, ...], kriged: _Kriged, block: slice) -> RowDistribution:
        predictive = self._analysis.predictive
        arguments: list[Any] = [None if values is None else values[block] for values in new]
        arguments.append((kriged.linked[:, block], kriged.errors[:, block]))
        moments = predictive.moments(*arguments)
        return predictive.distribution(
            moments._replace(outputs=kriged.outputs[:, block], scales=self._noise(moments.scales))
        )

    def _readout(self, which: Any) -> Readout:
        if self._analysis.transform(which):
            raise ValueError("kriging predicts a transformed response only as it was modelled: use which='mean'.")
        return self._analysis.readout(which)

    def _rows(self, data: Any, offset: Any, exposure: Any) -> NewRows:
        if is_dask(data):
            raise ValueError("kriging needs new rows in memory: give it a partition, as map_partitions does.")
        return self._analysis.specification.rows(data, offset, exposure)

    def _values(self, readout: Readout, rows: NewRows, outputs: Floats) -> Floats:
        scaling = self._analysis.network.scaling

        def on_block(block: slice) -> Floats:
            return readout.on_rows(scaling.standardise(rows.exog[block])).values(outputs[:, block])

        return np.hstack(list(map_blocks(on_block, row_blocks(len(rows.exog)))))

    def _outputs(self, rows: NewRows, with_errors: bool = False) -> tuple[Floats, Floats, Floats]:
        """The kriged outputs and their variances (m, n), and the share (n,) of the fit's own variance that is left."""
        network = self._analysis.network
        points = self._coordinates(rows.variables)
        outputs = network.outputs(rows.exog, rows.offset)
        variances = np.zeros(outputs.shape)
        if with_errors or not self._whole:
            means, variances = self._residual.process.predict(points)
            outputs = outputs + means
        ratio = self._residual.process.ratio
        unresolved = variances.mean(axis=0) / ratio if ratio else np.ones(len(points))
        if not self._whole:
            return outputs, variances * self._residual.process_scales[:, None], unresolved
        whole, centre = self._whole
        means, variances = whole.process.predict(points)
        shift = network.family.encode_offset(rows.offset)
        replaced = centre + means + (0 if shift is None else shift)
        # The data cannot tell the two predictors apart, so their disagreement counts as error.
        return replaced, variances * whole.process_scales[:, None] + (outputs - replaced) ** 2, unresolved

    def _noise(self, scales: Floats) -> Floats:
        """The fit's dispersions, less what the process accounts for."""
        left = (self._whole[0] if self._whole else self._residual).scales / self._residual.plain_scales
        lower = scales * np.minimum(left[:, None] if len(left) == len(scales) else left.mean(), 1)
        return lower if self._analysis.family.is_continuous else np.maximum(lower, np.minimum(scales, 1))


@dataclass(frozen=True)
class _StoredFit:
    """Is unpickled as results."""

    analysis: Analysis

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduced(self.analysis, "results")


def _chosen(analysis: Analysis, on: str | Sequence[str] | None) -> list[Variable]:
    """The variables in which distance is measured, in an order that does not depend on the formula's."""
    known = analysis.design.variables
    names = list(known) if on is None else [on] if isinstance(on, str) else list(on)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"on= names {unknown}, which the model does not use. Its variables are {list(known)}.")
    if not names:
        raise ValueError("kriging needs at least one variable in which to measure distance.")
    return [known[name] for name in sorted(set(names))]
