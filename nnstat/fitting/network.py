"""One fitted function, as a plain record of a standardised network."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.blocks import map_blocks, row_blocks
from nnstat.data.observations import Observations
from nnstat.families import Family
from nnstat.families.readout import Readout
from nnstat.fitting.block import BlockEvaluation
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Predictor
from nnstat.predictor.random import RandomTerm
from nnstat.predictor.reporting import UnitMap
from nnstat.predictor.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Network:
    """One fitted function.

    Its *estimates* are the weights, then the family's ancillary parameters. Gradients and covariances are by those.

    Attributes
    ----------
    predictor, scaling, family
    columns
        The names of the design columns.
    params : (weights,)
        Standardised tanh weights.
    penalty : (weights,)
        The decay on each weight, in units of the deviance.
    inflation : float
        How much noisier than the family assumes the data were taken to be when the decay was estimated.
    effects, effect_penalty : (random effects,)
    """

    predictor: Predictor
    scaling: Scaling
    family: Family
    columns: tuple[str, ...]
    params: Floats
    penalty: Floats
    inflation: float = 1.0
    effects: Floats = field(default_factory=lambda: np.zeros(0))
    effect_penalty: Floats = field(default_factory=lambda: np.zeros(0))

    def with_all(self, params: Floats, penalty: Floats | None = None) -> "Network":
        """The network at another vector of weights and random effects, as the optimiser holds them."""
        size = self.predictor.n_weights
        penalty = self.all_penalty if penalty is None else penalty
        network = replace(self, params=params[:size], penalty=penalty[:size])
        return replace(network, effects=params[size:], effect_penalty=penalty[size:])

    def narrowed(self, family: Family) -> "Network":
        """A network without random terms, under a family that has only some of its outputs."""
        kept = [self.family.output_names.index(name) for name in family.output_names]
        *hidden, output = self.predictor.split(np.arange(len(self.params)))
        places = np.concatenate([layer.ravel() for layer in (*hidden, output[:, kept])])
        components = tuple(
            each if each.signs is None else replace(each, signs=each.signs[:, kept])
            for each in self.predictor.components
        )
        predictor = replace(self.predictor, components=components, n_outputs=len(kept))
        return replace(self, predictor=predictor, family=family).with_all(self.params[places], self.penalty[places])

    @cached_property
    def all_params(self) -> Floats:
        """The weights, then the random effects."""
        return np.concatenate([self.params, self.effects])

    @property
    def all_penalty(self) -> Floats:
        """The decay on each of `all_params`."""
        return np.concatenate([self.penalty, self.effect_penalty])

    @property
    def n_estimates(self) -> int:
        """The number of weights and ancillary parameters."""
        return len(self.params) + len(self.family.ancillary)

    def levels(self, term: RandomTerm, exog: Floats) -> Integers:
        """A random term's level (n,) in design rows, or -1."""
        return exog[:, self.scaling.first_columns[term.row - 1]].astype(np.intp)

    def forward(self, exog: Floats, offset: Floats | None = None) -> tuple[Forward, Floats]:
        """The forward pass on one block of design rows (n, columns), and its outputs (m, n) with the offset."""
        forward = Forward(self.predictor, self.all_params, self.scaling.standardise(exog))
        shift = self.family.encode_offset(offset)
        return forward, forward.outputs if shift is None else forward.outputs + shift

    def evaluate(self, block: Observations) -> BlockEvaluation:
        """The network on one block of observations."""
        rows = block.standardised(self.scaling, self.family)
        return BlockEvaluation(self.predictor, self.family, rows, self.all_params)

    def outputs(self, exog: Floats, offset: Floats | None = None) -> Floats:
        """The outputs (m, n), for any number of design rows."""

        def on_block(block: slice) -> Floats:
            return self.forward(exog[block], None if offset is None else offset[block])[1]

        return np.concatenate(list(map_blocks(on_block, row_blocks(len(exog)))), axis=1)

    def predict(self, exog: Floats, offset: Floats | None = None, readout: Readout | None = None) -> Floats:
        """A readout (k, n), by default the mean, for any number of design rows."""
        readout = readout or Readout(self.family, "mean")

        def on_block(block: slice) -> Floats:
            forward, outputs = self.forward(exog[block], None if offset is None else offset[block])
            return readout.on_rows(forward.x).values(outputs)

        return np.concatenate(list(map_blocks(on_block, row_blocks(len(exog)))), axis=1)

    @cached_property
    def unit_map(self) -> UnitMap:
        """The map to weights in the data's own units."""
        return UnitMap(self.predictor, self.scaling, self.family, self.columns)

    @cached_property
    def is_absorbed(self) -> Flags:
        """Which weights in the data's units are biases that are reported as part of the ancillary parameters."""
        flags = np.zeros(len(self.unit_map.names), bool)
        self.unit_map.split(flags)[-1][:1] = self.family.absorbs_bias
        return flags

    @cached_property
    def names(self) -> list[str]:
        """The name of each reported estimate."""
        return [*compress(self.unit_map.names, ~self.is_absorbed), *self.family.ancillary_names]

    @property
    def reported(self) -> Floats:
        """The estimates in the data's own units."""
        return self._absorbed(self.unit_map.to_raw(self.params), self.family.reported_ancillary(self.family.ancillary))

    def _absorbed(self, weights: Floats, ancillary: Floats) -> Floats:
        ancillary = ancillary + weights[..., self.is_absorbed] @ self.family.bias_loadings.T
        return np.concatenate([weights[..., ~self.is_absorbed], ancillary], axis=-1)

    def _released(self, reported: Floats) -> tuple[Floats, Floats]:
        """The inverse of `_absorbed`."""
        weights = np.empty((*reported.shape[:-1], len(self.is_absorbed)))
        shares = self.family.bias_loadings
        weights[..., ~self.is_absorbed], ancillary = np.split(reported, [np.sum(~self.is_absorbed)], axis=-1)
        weights[..., self.is_absorbed] = ancillary @ np.linalg.pinv(shares).T
        return weights, ancillary - weights[..., self.is_absorbed] @ shares.T

    def with_reported(self, reported: Floats) -> "Network":
        """The inverse of `reported`."""
        weights, ancillary = self._released(reported)
        family = self.family.with_ancillary(self.family.unconstrained_ancillary(ancillary))
        return replace(self, params=self.unit_map.to_standard(weights), family=family)

    def reported_changes(self, changes: Floats) -> Floats:
        """Small changes (..., estimates) in the estimates, as changes in the reported ones."""
        by_ancillary = changes[..., len(self.params) :] @ self.family.reported_slopes()
        return self._absorbed(self.unit_map.raw_changes(changes), by_ancillary)

    def by_reported(self, derivatives: Floats) -> Floats:
        """Derivatives (estimates, ...) by the estimates, as derivatives by the reported ones."""
        weights, ancillary = self._released(np.eye(np.sum(~self.is_absorbed) + len(self.family.ancillary_names)))
        slopes = self.family.reported_slopes()
        inverse = np.linalg.pinv(slopes) if self.family.absorbs_bias else np.linalg.inv(slopes)
        return np.hstack([self.unit_map.standard_changes(weights), ancillary @ inverse]) @ derivatives
