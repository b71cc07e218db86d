"""A counterfactual's value in each row with its standard error, a block of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import add, sub
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Flags, Floats
from nnstat._util.blocks import jacobian_blocks, map_blocks, row_blocks
from nnstat.design import Design
from nnstat.design.frames.columns import Column, gaps, take
from nnstat.families.readout import Readout
from nnstat.fitting.arrow import Elimination
from nnstat.fitting.network import Network
from nnstat.inference.averages.baseline import Change, central_steps
from nnstat.inference.averages.counterfactuals import Counterfactual, averaged_rows
from nnstat.inference.averages.inputs import Inputs
from nnstat.inference.covariance.laplace import Laplace
from nnstat.inference.covariance.layer_pairs import by_row, has_many_outputs
from nnstat.inference.debiasing.heterogeneity import WidePosterior, is_determined
from nnstat.predictor.forward import Forward


class Uncertainty(Protocol):
    """A network with the covariance of its estimates, as `Posterior` holds it."""

    @property
    def network(self) -> Network: ...
    @property
    def elimination(self) -> Elimination | None: ...
    @property
    def scale(self) -> float: ...
    @property
    def factor(self) -> Floats: ...
    def identified(self, gradients: Floats) -> Flags: ...


class _ByEstimates(NamedTuple):
    """Variances from the gradients by the estimates."""

    posterior: Uncertainty

    def derivatives(self, forward: Forward, seeds: Floats, by_ancillary: Floats) -> Floats:
        posterior = self.posterior
        laplace = Laplace(posterior.network, posterior.factor, posterior.elimination)
        return laplace.jacobian(forward, seeds, by_ancillary)

    def variances(self, derivatives: Floats) -> tuple[Floats, Flags]:
        """The variances, and whether the data determine each."""
        return np.sum((self.posterior.factor.T @ derivatives) ** 2, axis=0), self.posterior.identified(derivatives)


class _ByColumns(NamedTuple):
    """The same from the derivatives along the columns of the covariance's factor, which all the outputs share."""

    posterior: WidePosterior

    def derivatives(self, forward: Forward, seeds: Floats, by_ancillary: Floats) -> Floats:
        columns = np.vstack([self.posterior.factor.T, self.posterior.unidentified.T])
        weights, ancillary = np.hsplit(columns, [len(self.posterior.network.params)])
        derivatives = np.moveaxis(by_row(forward.jvp(weights)) @ by_row(seeds), 0, -1)
        if len(by_ancillary):
            derivatives += np.tensordot(ancillary, by_ancillary, 1)
        return derivatives.reshape(len(columns), -1)

    def variances(self, derivatives: Floats) -> tuple[Floats, Flags]:
        parts = np.split(derivatives, [self.posterior.factor.shape[1]])
        whole, flat = (np.einsum("dn,dn->n", part, part) for part in parts)
        return whole, is_determined(whole, flat)


class VariableRows(NamedTuple):
    """Rows without a response: their design matrix, their variables, and any offset at one unit of exposure."""

    exog: Floats
    columns: Mapping[str, Column]
    offset: Floats | None

    def cut(self, block: slice) -> "VariableRows":
        """Some of them."""
        columns = {name: take(column, block) for name, column in self.columns.items()}
        return VariableRows(self.exog[block], columns, None if self.offset is None else self.offset[block])


@dataclass(frozen=True, eq=False)
class RowEstimator:
    """The delta method for one variable's effects in each row.

    Attributes
    ----------
    design, readout
    counterfactual
        A slope; or if `has_levels` the predictions at each level, of which the effects are changes from the first.
    has_levels
    """

    design: Design
    readout: Readout
    counterfactual: Counterfactual
    has_levels: bool

    def values(self, rows: VariableRows, network: Network) -> Floats:
        """A network's own effects (effects, k, n)."""

        def at_inputs(x: Floats, offset: Floats | float, weights: Floats) -> tuple[Floats]:
            outputs = Forward(network.predictor, network.all_params, x).outputs + offset
            return (self.readout.on_rows(x).values(outputs) * weights,)

        def on_block(block: slice) -> Floats:
            return np.array([values for (values,) in self._effects(rows.cut(block), network, at_inputs)])

        return np.concatenate(list(map_blocks(on_block, row_blocks(len(rows.exog)))), axis=-1)

    def moments(self, rows: VariableRows, posterior: Uncertainty, shift: Floats | None = None) -> tuple[Floats, Floats]:
        """The effects and their variances (effects, k, n), after any `shift` of the estimates and random effects."""
        network = posterior.network
        method: _ByEstimates | _ByColumns = _ByEstimates(posterior)
        if isinstance(posterior, WidePosterior) and has_many_outputs(network):
            method = _ByColumns(posterior)
        at_inputs = partial(self._linearised, network, method.derivatives, shift)
        [name] = self.counterfactual.names

        def of_effect(values: Floats, gradients: Floats, by_levels: sparse.sparray) -> Floats:
            exists = np.isfinite(values) & np.isfinite(gradients).all(axis=0)
            variances, is_identified = method.variances(np.where(exists, gradients, 0))
            if posterior.elimination is not None:
                variances += posterior.scale * posterior.elimination.inverse.quadratic(by_levels)
            moments = np.where(exists & is_identified, [values, variances], np.nan)
            return moments.reshape(2, len(self.readout.names), -1)

        def on_block(block: slice) -> Floats:
            return np.stack([of_effect(*each) for each in self._effects(rows.cut(block), network, at_inputs)], axis=1)

        blocks = jacobian_blocks(len(rows.exog), len(self.readout.names) * len(posterior.factor))
        moments = np.concatenate(list(map_blocks(on_block, blocks)), axis=-1)
        values, variances = np.where(gaps(rows.columns[name]), np.nan, moments)
        return values, variances

    def _effects(
        self, rows: VariableRows, network: Network, at_inputs: Callable[[Floats, Any, Floats], tuple[Any, ...]]
    ) -> Iterator[tuple[Any, ...]]:
        """Each effect as a sum of what a function gives for changed inputs, the offset, and the change's weights."""
        [name] = self.counterfactual.names
        inputs = Inputs.holding([name], self.design, network.scaling)
        columns = {**rows.columns, name: self.design.variables[name].filled(rows.columns[name])}
        x = network.scaling.standardise(rows.exog)
        x[averaged_rows(network, self.design)] = -1  # the population's effect, and no one group's
        offset = 0.0 if rows.offset is None else network.family.encode_offset(rows.offset)

        def summed(changes: list[Change]) -> tuple[Any, ...]:
            terms = []
            for values, weights in (each for change in changes for each in _differences(change, x[inputs.rows])):
                moved = x.copy()
                moved[inputs.rows] = values
                terms.append(at_inputs(moved, offset, weights))
            return tuple(reduce(add, parts) for parts in zip(*terms))

        sums = map(summed, self.counterfactual.changes(inputs, columns))
        if not self.has_levels:
            return sums
        reference = next(sums)
        return (tuple(map(sub, each, reference)) for each in sums)

    def _linearised(
        self,
        network: Network,
        derivatives: Callable[[Forward, Floats, Floats], Floats],
        shift: Floats | None,
        x: Floats,
        offset: Floats | float,
        weights: Floats,
    ) -> tuple[Floats, Floats, sparse.sparray | float]:
        """Weighted values (k * n,), with their `derivatives`, and their gradients by any random effects."""
        forward = Forward(network.predictor, network.all_params, x)
        outputs = forward.outputs + offset
        readout = self.readout.on_rows(x)
        values, seeds, by_ancillary = (each * weights for each in readout.linearised(outputs))
        if shift is not None:
            ancillary = slice(len(network.params), network.n_estimates)
            values += np.einsum("mkn,mn->kn", seeds, forward.jvp(np.delete(shift, ancillary)))
            values += np.tensordot(shift[ancillary], by_ancillary, 1)
        by_levels = forward.random_jacobian(seeds) if network.predictor.random else 0.0
        return values.ravel(), derivatives(forward, seeds, by_ancillary), by_levels


def _differences(change: Change, inputs: Floats) -> list[tuple[Floats, Floats]]:
    """A change as values of the inputs with their weights. A slope is a central difference."""
    if not change.is_slope:
        return [(change.values, change.weights)]
    steps = central_steps(change.values)
    return [(inputs + step * change.values, change.weights / (2 * step)) for step in (steps, -steps)]
