"""Predictions with intervals for the mean and for a new observation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat._util.blocks import computing, jacobian_blocks, map_blocks, row_blocks
from nnstat.design import NewRows
from nnstat.families.distributions.base import RowDistribution
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.inference.covariance.delta import critical_value, pooled
from nnstat.inference.covariance.laplace import Laplace
from nnstat.inference.covariance.layer_pairs import has_many_outputs
from nnstat.inference.covariance.posterior import Posterior

MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Predictions with their uncertainty, as `NeuralNetResults.get_prediction` returns them."""

    _rows: NewRows
    _readout: Readout
    _linked: Floats
    _errors: Floats
    _df: float
    _distribution: Callable[[slice], RowDistribution] | None  # of new observations in a block of the rows
    _averages: Floats | None = None  # the predictions, if new levels make them averages over random effects

    def __repr__(self) -> str:
        return f"<Prediction of {len(self._rows.index)} rows: see summary_frame()>"

    @property
    def predicted_mean(self) -> Any:
        """The predictions, as `predict` gives them."""
        return self._rows.restore_outputs(self._mean(slice(None))[0], self._readout.names)

    @property
    def se_mean(self) -> Any:
        """The predictions' standard errors."""
        return self._rows.restore_outputs(self._mean(slice(None))[1], self._readout.names)

    predicted = predicted_mean
    se = se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Lower and upper limits (rows, 2) for the mean, or if `obs` for an observation; (rows, outputs, 2) if many."""
        if obs and self._distribution is None:
            raise ValueError("An interval for an observation needs a numeric response, and a binomial's trials.")
        frame = self.summary_frame(alpha)
        is_wanted = frame.columns.get_level_values(-1).str.startswith("obs_ci" if obs else "mean_ci")
        limits = frame.loc[:, is_wanted].to_numpy().reshape(-1, len(self._linked), 2)
        return limits[:, 0] if len(self._linked) == 1 else limits

    @computing()
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each row of the data.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            mean, mean_se, mean_ci_lower and mean_ci_upper; for a numeric response also obs_ci_lower and obs_ci_upper.
            With several outputs, the columns are (output, statistic).
        """
        critical = critical_value(alpha, self._df)
        outputs, n_rows = self._linked.shape
        statistics = MEAN_COLUMNS + ["obs_ci_lower", "obs_ci_upper"] * (self._distribution is not None)
        tails = np.array([alpha / 2, 1 - alpha / 2])[:, None, None]
        table = np.empty((outputs, len(statistics), n_rows))

        def fill(block: slice) -> None:
            mean = self._mean(block)
            limits = self._readout.limits(self._linked[:, block], critical * self._errors[:, block])
            observed = self._distribution(block).ppf(tails) if self._distribution else ()
            table[:, :, block] = np.stack([*mean, *limits, *observed], axis=1)

        list(map_blocks(fill, row_blocks(n_rows)))
        flat = table.reshape(outputs * len(statistics), n_rows).T
        return self._rows.restore(flat, self._readout.columns(statistics), labelled=True)

    def _mean(self, block: slice) -> tuple[Floats, Floats]:
        linked = self._linked[:, block]
        with np.errstate(all="ignore"):
            if self._averages is not None:
                averages = self._averages[:, block]
                return averages, self._readout.stretch(self._readout.link(averages)) * self._errors[:, block]
            return self._readout.unlinked(linked), self._readout.stretch(linked) * self._errors[:, block]


def linked_predictions(
    posteriors: Sequence[Posterior], readout: Readout, exog: Floats, offset: Floats | None
) -> tuple[Floats, Floats]:
    """Predictions (k, n) on the link's scale and their standard errors, a block of rows at a time.

    A new level's random effects are taken to be zero.
    """
    width = len(readout.names)
    linked, errors = np.empty((2, width, len(exog)))
    laplaces = {each: Laplace(each.network, each.factor, each.elimination) for each in posteriors}

    def at_rows(block: slice, posterior: Posterior) -> tuple[Floats, Floats]:
        network = posterior.network
        elimination = posterior.elimination
        forward, outputs = network.forward(exog[block], None if offset is None else offset[block])
        values, seeds, by_ancillary = readout.on_rows(forward.x).linked(outputs)
        laplace = laplaces[posterior]
        # Forming the covariance of the estimates pays only for more predictions than there are estimates.
        if has_many_outputs(network) and linked.size > network.n_estimates and not posterior.null_space.size:
            variances = np.einsum("nkk->kn", laplace.covariances_by_layers(forward, seeds, by_ancillary))
            return values.ravel(), np.maximum(variances, 0).ravel()
        gradients = laplace.jacobian(forward, seeds, by_ancillary)
        whitened = laplace.whitener(gradients)
        variances = np.einsum("kn,kn->n", whitened, whitened)
        if elimination:
            variances += posterior.scale * elimination.inverse.quadratic(forward.random_jacobian(seeds))
        return values.ravel(), np.where(posterior.identified(gradients), variances, np.nan)

    def fill(block: slice) -> None:
        linked[:, block], errors[:, block] = np.reshape(pooled(partial(at_rows, block), posteriors), (2, width, -1))

    if len(exog):
        list(map_blocks(fill, jacobian_blocks(len(exog), width * max(len(each.factor) for each in posteriors))))
    return linked, errors


def with_new_groups(
    errors: Floats, sds: Floats, network: Network, readout: Readout, exog: Floats, offset: Floats | None
) -> Floats:
    """The errors of `linked_predictions`, with the standard deviations (n,) that new levels add to the outputs."""
    forward, outputs = network.forward(exog, offset)
    slopes = readout.on_rows(forward.x).linked(outputs)[1]
    return np.hypot(errors, sds * np.linalg.norm(slopes, axis=0))
