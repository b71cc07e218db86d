"""Average predictions and slopes with their gradients, by blocks of rows and without a Jacobian.

Adding a constant to the inputs of every row is the same as changing the biases of the units that read them. So many
settings of a variable, or the slopes of many variables, are one batch of networks on the same standardised rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnstat.arrays import Flags, Floats
from nnstat.blocks import jacobian_blocks, row_blocks, sum_blocks
from nnstat.design.columns import Column, take
from nnstat.fitting.record import Network
from nnstat.inference.population import Population, length
from nnstat.inference.readout import Readout
from nnstat.network.forward import Forward

_ONE_SIDED_STEP = 1e-7  # of a standardised input
_CENTRAL_STEP = 1e-5
_BATCH = 32


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages of a readout of one network over a population.

    Each is returned as (..., k, 1 + P): the value, then its gradient by the standardised weights.
    """

    network: Network
    population: Population
    readout: Readout

    def plain(self, gradients: bool = True) -> Floats:
        """The average (k, 1 + P)."""
        inputs = np.zeros((1, self.network.architecture.n_inputs))
        return self.held(inputs.astype(bool), inputs, gradients)[0]

    def held(self, held: Flags, values: Floats, gradients: bool = True) -> Floats:
        """Averages (B, k, 1 + P) with some inputs (B, inputs) held at values (B, inputs), which are 0 for the rest."""
        sums = self._shifted(held, values, gradients)
        if not gradients:
            return sums
        for rows in self._input_rows(sums):
            rows *= ~held[:, None, :, None]
        origin = self.network.architecture.origin
        return self._finished(sums + self._through_inputs(sums, values, 0 if origin is None else held * origin))

    def at_values(self, settings: Sequence[tuple[str, Column]], gradients: bool = True) -> list[Floats]:
        """For each variable and column of values, the averages (values, k, 1 + P) with the variable set to each."""
        population, scaling = self.population, self.network.scaling
        alone = [(name, column) for name, column in settings if population.own_columns(name) is not None]
        found = {}
        if alone:
            inputs = [scaling.standardise(population.exog_at(*setting))[1:].T for setting in alone]
            masks = [population.own_inputs(name, scaling) for name, _ in alone]
            counts = [len(part) for part in inputs]
            held = np.repeat(masks, counts, axis=0)
            averages = self.held(held, held * np.vstack(inputs), gradients)
            found = dict(zip((name for name, _ in alone), np.split(averages, np.cumsum(counts)[:-1])))
        for name, column in settings:
            if name not in found:
                places = range(length(column))
                changed = (population.setting(name, take(column, [place])) for place in places)
                found[name] = np.array([replace(self, population=other).plain(gradients) for other in changed])
        return [found[name] for name, _ in settings]

    def slopes(self, directions: Floats) -> Floats:
        """Average slopes (D, k, 1 + P) along directions (D, inputs) that are the same in every row."""
        weights = np.hstack([rows[0, 0] for rows in self._input_rows(self._padded_params)])
        # The network reads no more directions than it has units on the inputs.
        basis = np.linalg.qr(weights if weights.shape[1] < len(directions) else directions.T)[0].T
        shifts = np.vstack([0 * basis[:1], _ONE_SIDED_STEP * basis])
        sums = self._shifted(np.zeros(shifts.shape, bool), shifts)
        direct = self._through_inputs(np.broadcast_to(sums[0], (len(directions), *sums[0].shape)), directions)
        slopes = direct + np.tensordot(directions @ basis.T, (sums[1:] - sums[0]) / _ONE_SIDED_STEP, 1)
        slopes[..., 0] = direct @ self._padded_params[0, 0]
        return self._finished(slopes)

    def slope(self, change: Callable[[slice], Floats]) -> Floats:
        """The average slope (k, 1 + P), given the derivative (n, columns) of a block's design rows."""

        def on_rows(x: Floats, offset: Floats | None, shares: Floats, moves: Floats) -> Floats:
            lengths = np.linalg.norm(moves, axis=0)
            step = np.vstack([0 * lengths, moves * (_CENTRAL_STEP / np.where(lengths > 0, lengths, 1))])
            weights, shift = shares * lengths / (2 * _CENTRAL_STEP), np.zeros((1, len(moves)))
            ends = [self._sums(x + sign * step, offset, weights, shift.astype(bool), shift) for sign in (1, -1)]
            return ends[0][0] - ends[1][0]

        return self._finished(self._total(on_rows, 1, change))

    @property
    def _padded_params(self) -> Floats:
        return np.concatenate([[0], self.network.params, np.zeros(self.network.architecture.n_outputs)])[None, None]

    def _finished(self, sums: Floats) -> Floats:
        return sums[..., : 1 + len(self.network.params)]

    def _input_rows(self, sums: Floats) -> list[Floats]:
        """Views (..., inputs, targets) of the weights on the inputs: the first layer's, then the skip weights."""
        architecture = self.network.architecture
        layers = architecture.split(sums[..., 1:])
        views = [layers[0][..., 1:, :]]
        if architecture.hidden and architecture.skip:
            views.append(layers[-1][..., 1 + architecture.hidden[-1] :, :])
        return views

    def _through_inputs(self, sums: Floats, shifts: Floats, zero: Floats | float = 0) -> Floats:
        """What shifts (B, inputs) add to the gradients by the weights on the inputs. Direct ones start at `zero`."""
        architecture, added = self.network.architecture, np.zeros(sums.shape)
        by_outputs = sums[..., -architecture.n_outputs :]
        readers = [(shifts, sums[..., 1 : 1 + width]) for width in architecture.hidden[:1]]
        for rows, (moves, pulls) in zip(self._input_rows(added), [*readers, (shifts - zero, by_outputs)]):
            rows += moves[:, None, :, None] * pulls[:, :, None, :]
        return added

    def _shifted(self, dropped: Flags, shifts: Floats, gradients: bool = True) -> Floats:
        batches = [slice(start, start + _BATCH) for start in range(0, len(shifts), _BATCH)]

        def on_rows(x: Floats, offset: Floats | None, shares: Floats) -> Floats:
            return np.concatenate([self._sums(x, offset, shares, dropped[b], shifts[b], gradients) for b in batches])

        return self._total(on_rows, min(len(shifts), _BATCH))

    def _sums(
        self, x: Floats, offset: Floats | None, weights: Floats, dropped: Flags, shifts: Floats, gradients: bool = True
    ) -> Floats:
        """Weighted sums (B, k, 1 + P + m) of the readout, its gradient at fixed rows, and its slope by the outputs."""
        architecture, family, batch = self.network.architecture, self.network.family, len(shifts)
        padded = np.tile(self._padded_params, (batch, 1, 1))
        views = self._input_rows(padded)
        moves = [shifts @ rows[0, 0] for rows in views]
        direct = moves[-1] if len(moves) > bool(architecture.hidden) else None
        if direct is not None and architecture.origin is not None:  # direct weights measure from the data's zero
            direct -= (dropped * architecture.origin) @ views[-1][0, 0]
        for rows in views:
            rows *= ~dropped[:, None, :, None]
        if architecture.hidden:
            padded[:, 0, 1 : 1 + architecture.hidden[0]] += moves[0]
        forward = Forward(architecture, padded[..., 1 : 1 + architecture.n_params], x)
        outputs = forward.outputs[:, 0]
        if direct is not None:
            outputs += direct[:, :, None]
        if offset is not None:
            outputs += family.encode_offset(offset)
        outputs = outputs.swapaxes(0, 1).reshape(architecture.n_outputs, -1)
        values = (self.readout.values(family, outputs).reshape(-1, batch, len(weights)) @ weights).T[..., None]
        if not gradients:
            return values
        seeds = self.readout.slopes(family, outputs).reshape(len(outputs), -1, batch, len(weights))
        seeds = np.multiply(seeds.transpose(2, 1, 0, 3), weights, order="C")
        return np.concatenate([values, forward.pull(seeds), seeds.sum(axis=-1)], axis=-1)

    def _total(
        self, on_rows: Callable[..., Floats], batch: int, change: Callable[[slice], Floats] | None = None
    ) -> Floats:
        """Sum a function of standardised rows, their offset and their shares, and of any change in them."""
        population, scaling, architecture = self.population, self.network.scaling, self.network.architecture
        shares = population.shares

        def read(exog: Floats, offset: Floats | None, shares: Floats, changes: Sequence[Floats]) -> Floats:
            return on_rows(scaling.standardise(exog), offset, shares, *(scaling.matrix @ c.T for c in changes))

        def on_block(block: slice) -> Floats:
            return read(
                population.exog(block), population.offset(block), shares[block], [change(block)] if change else []
            )

        def average(function: Callable[[slice], Floats]) -> Floats:
            return sum_blocks(lambda block: shares[block] @ function(block), row_blocks(len(shares)))[None]

        if population.pooled:
            offset = None if population.sample.offset is None else average(population.offset)  # type: ignore[arg-type]
            return read(average(population.exog), offset, np.ones(1), [average(change)] if change else [])
        cells = 4 * batch * len(self.readout.names) * (sum(architecture.hidden) + architecture.n_outputs)
        return sum_blocks(on_block, jacobian_blocks(len(shares), cells))
