"""The one distribution of new observations, behind their intervals, quantile residuals and the log score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from nnstat._util.arrays import Floats
from nnstat.data.base import joined
from nnstat.data.observations import Observations
from nnstat.design.frames.contents import Hashes, row_keys, uniforms
from nnstat.design.response import Transform
from nnstat.families.distributions.base import MOST_RELATIVE_ERROR, PredictiveMoments, RowDistribution
from nnstat.families.distributions.mixture import Mixture
from nnstat.families.readout import Readout
from nnstat.families.transformed import Transformed
from nnstat.fitting.dispersion_model import DispersionModel
from nnstat.fitting.network import Network
from nnstat.fitting.new_groups import NewGroups, averaging_rule
from nnstat.fitting.objective import MOST_FITTED
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.prediction import linked_predictions

_MIXTURE_STEP = 0.25  # in standard deviations of a random effect


@dataclass(frozen=True, eq=False)
class Predictive:
    """A fit, as far as new observations depend on it.

    Attributes
    ----------
    posteriors
    scales : (responses,)
        The dispersions, in the data's units.
    df
        Of their estimate.
    nobs, dispersion_model
    """

    posteriors: Sequence[Posterior]
    scales: Floats
    df: float
    nobs: float
    dispersion_model: DispersionModel | None

    def moments(
        self,
        exog: Floats,
        offset: Floats | None,
        dispersion_exog: Floats | None,
        weights: Floats | None,
        trials: Floats | None,
        linked: tuple[Floats, Floats] | None = None,
    ) -> PredictiveMoments:
        """What the rows' distribution is made from.

        For one block, `linked` may give their mean's link and its error.
        """
        network = self.posteriors[0].network
        level, growth = self.posteriors[0].dispersion_line
        readout = Readout(network.family, "mean")
        units = 1.0 if weights is None else weights
        values, errors = linked or linked_predictions(self.posteriors, readout, exog, offset)
        mean = readout.unlinked(values)
        error = readout.stretch(values) * errors
        if network.family.link_name == "log" and network.family.bounds[0] == 0 and not network.family.is_censored:
            error = np.minimum(error, MOST_RELATIVE_ERROR * mean)  # or a far interval collapses on zero
        outputs = network.forward(exog, offset)[1] if linked else network.outputs(exog, offset)
        df = self.df
        if self.dispersion_model:
            units = units / self.dispersion_model.multiples(network.family.linear(outputs), exog, dispersion_exog)
            # Each row's dispersion rests on about as many observations as there are to a parameter.
            df = min(df, self.nobs / (1 + self.dispersion_model.edf))
        scales = (np.array([level]) if growth else self.scales)[:, None] / units
        share = min((self.posteriors[0].edf - len(network.family.ancillary)) / self.nobs, MOST_FITTED)
        share = 0.0 if network.penalty.any() or self.dispersion_model else share  # those have allowed for it
        return PredictiveMoments(
            outputs, mean, error, scales, units, trials, growth, df, share, self.new_group_sds(exog), exog
        )

    def new_group_sds(self, exog: Floats) -> Floats | None:
        """The standard deviation (n,) that new levels add to each output; None if no row has a new level."""
        posterior = self.posteriors[0]
        if not posterior.network.predictor.random:
            return None
        return NewGroups.of(posterior.network, posterior.scale).sds(posterior.network.scaling.standardise(exog))

    def distribution(self, moments: PredictiveMoments, transform: Transform | None = None) -> RowDistribution:
        """The distribution of the modelled response, or given its transform, that of the data's column."""
        network = self.posteriors[0].network
        distribution = _over_new_groups(network, moments)
        if transform is None:
            return distribution
        return Transformed(distribution, _over_new_groups(network, moments.exact), transform)

    def block_distribution(
        self, rows: tuple[Any, ...], linked: tuple[Floats, Floats], transform: Transform | None, block: slice
    ) -> RowDistribution:
        """`distribution` for a block of rows, given the arguments of `moments` for all of them."""
        exog, offset, *others = (None if values is None else values[block] for values in rows)
        assert exog is not None
        return self.distribution(
            self.moments(exog, offset, others[0], others[1], others[2], (linked[0][:, block], linked[1][:, block])),
            transform,
        )

    def _own_moments(self, block: Observations, linked: tuple[Floats, Floats] | None = None) -> PredictiveMoments:
        family = self.posteriors[0].network.family
        trials = block.trials
        weights = family.precisions(block.endog, block.unit_weights if trials is None else block.unit_weights / trials)
        if family.takes_trials and trials is None:  # the variance weights of a proportion are its trials
            trials = weights
            weights = np.ones(len(block))
        return self.moments(block.exog, block.offset, block.dispersion_exog, weights, trials, linked)

    def distribution_of(self, block: Observations) -> RowDistribution:
        """The distribution of rows that are as a `Specification` gives them. The family's `log_score` takes it."""
        moments = self._own_moments(block)
        error = np.where(np.isnan(moments.error), 0, moments.error)  # a mean without an error is scored all the same
        return self.distribution(moments._replace(error=error))

    def normal_scores(self, rows: Observations, keys: Hashes) -> Floats:
        """Residuals (responses, n) that are standard normal under the fitted model (Dunn and Smyth, 1996).

        A count, a class or a censored time stands for a range of probabilities, in which a draw is made from the row's
        key. A value that the model cannot give, such as a count that is not whole, has NaN.
        """
        return joined(replace(rows, columns={"keys": keys}), self._block_scores)

    def _block_scores(self, block: Observations) -> Floats:
        network = self.posteriors[0].network
        forward, outputs = network.forward(block.exog, block.offset)
        values = Readout(network.family, "mean").on_rows(forward.x).linked(outputs)[0]
        distribution = self.distribution(self._own_moments(block, (values, 0 * values)).exact)
        least, most = network.family.probability_range(distribution, block.endog)
        draws = np.array([uniforms(row_keys(block.columns["keys"], response)) for response in range(len(least))])
        above = least + (most - least) * draws
        is_impossible = distribution.is_discrete and np.isneginf(network.family.log_score(distribution, block.endog))
        return np.where(is_impossible, np.nan, -ndtri(np.clip(above, 1e-16, 1 - 1e-16)))


def _over_new_groups(network: Network, moments: PredictiveMoments) -> RowDistribution:
    """The family's distribution, mixed over the random effects of any new levels."""
    family = network.family
    if (sds := moments.group_sds) is None:
        return family.distribution(moments)
    if family.is_quadratic:
        variances = np.sum(family.output_map**2, axis=1, keepdims=True) * sds**2
        return family.distribution(moments._replace(scales=moments.scales + variances))
    assert moments.exog is not None
    readout = Readout(family, "mean").on_rows(network.scaling.standardise(moments.exog))
    centre = readout.stretch(readout.linked(moments.outputs)[0])
    parts = []
    nodes, weights = averaging_rule(family.n_outputs, _MIXTURE_STEP)
    for node in nodes:
        outputs = moments.outputs + node[:, None] * sds
        linked, slopes, _ = readout.linked(outputs)
        # Each part also stands for the effects around its node, or large counts would come in clumps.
        error = np.hypot(
            np.nan_to_num(moments.error / centre), _MIXTURE_STEP / 2 * sds * np.linalg.norm(slopes, axis=0)
        )
        parts.append(
            moments._replace(outputs=outputs, mean=readout.unlinked(linked), error=error * readout.stretch(linked))
        )
    if family.levels:
        return family.distribution(moments._replace(mean=np.tensordot(weights, [part.mean for part in parts], 1)))
    unit = 1 / (moments.weights if moments.trials is None else np.round(moments.trials))
    return Mixture([family.distribution(part) for part in parts], weights, unit)
