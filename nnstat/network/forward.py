"""The forward pass and its analytic derivatives.

With s_k the sources of layer k (a row of ones first) and W_k its weights,

    a_k = W_k' s_k,    s_(k+1) = [1; tanh(a_k)],    outputs = a_last.

For a seed u on the outputs, the deltas d(u'outputs)/d a_k follow Mayekawa's backward recursion

    delta_last = u,    delta_k = (1 - tanh(a_k)^2) * (W_(k+1) delta_(k+1)),

and the derivative by W_k[i, j] is s_k[i] * delta_k[j]. Data are held feature-major, (features, rows). Weights may have
leading axes, which run several networks at once.
"""

import numpy as np

from nnstat.arrays import Floats
from nnstat.network.architecture import Architecture, join


def _times(matrix: Floats, values: Floats) -> Floats:
    # matmul leaves BLAS, and is slow, when the inner dimension is 1.
    return matrix * values if matrix.shape[-1] == 1 else matrix @ values


class Forward:
    """A network evaluated on some rows, in their precision.

    Parameters
    ----------
    architecture
    params : (..., P)
    x : (1 + inputs, n)
        Standardised inputs below a row of ones.

    Attributes
    ----------
    sources : list of (..., sources, n)
    units : list of (..., units, n)
    outputs : (..., m, n)
    """

    def __init__(self, architecture: Architecture, params: Floats, x: Floats) -> None:
        self.architecture = architecture
        self.layers = architecture.split(params.astype(x.dtype, copy=False))
        self.sources = [x]
        self.units: list[Floats] = []
        self._slopes: list[Floats] | None = None
        for width, layer, (n_sources, _) in zip(architecture.hidden, self.layers, architecture.shapes[1:]):
            sources = np.empty(params.shape[:-1] + (n_sources, x.shape[1]), x.dtype)
            sources[..., 0, :] = 1
            units = sources[..., 1 : 1 + width, :]
            np.tanh(np.matmul(layer.swapaxes(-1, -2), self.sources[-1], out=units), out=units)
            if n_sources > 1 + width:
                sources[..., 1 + width :, :] = x[1:]
            self.sources.append(sources)
            self.units.append(units)
        if architecture.output_zero is not None:
            self.sources[-1] = self.sources[-1] - architecture.output_zero.astype(x.dtype)[:, None]
        self.outputs = self.layers[-1].swapaxes(-1, -2) @ self.sources[-1]

    def move_output_layer(self, change: Floats) -> None:
        """Add a change to the output weights, which leaves the hidden layers as they are."""
        self.layers[-1] = self.layers[-1] + change.astype(self.outputs.dtype, copy=False)
        self.outputs = self.layers[-1].swapaxes(-1, -2) @ self.sources[-1]

    @property
    def slopes(self) -> list[Floats]:
        """The derivative of each hidden unit by its input."""
        if self._slopes is None:
            self._slopes = [np.subtract(1, squares, out=squares) for squares in map(np.square, self.units)]
        return self._slopes

    def deltas(self, seeds: Floats) -> list[Floats]:
        """Carry r seeds (..., m, r, n) on the outputs back to every layer's targets, (..., targets, r, n)."""
        deltas = [seeds]
        for layer, slope in zip(self.layers[:0:-1], self.slopes[::-1]):
            above = deltas[0]
            back = _times(layer[..., 1 : 1 + slope.shape[-2], :], above.reshape(above.shape[:-2] + (-1,)))
            back = back.reshape(back.shape[:-1] + above.shape[-2:])
            back *= slope[..., None, :]
            deltas.insert(0, back)
        return deltas

    def jacobian(self, seeds: Floats) -> Floats:
        """Derivatives (..., P, r, n) of r combinations (..., m, r, n) of the outputs by the weights."""
        batch, tail = self.outputs.shape[:-2], seeds.shape[-2:]
        jacobian = np.empty(batch + (self.architecture.n_params,) + tail, self.outputs.dtype)
        layout = zip(self.architecture.slices, self.architecture.shapes, self.sources, self.deltas(seeds))
        for where, shape, sources, delta in layout:
            block = jacobian[..., where, :, :].reshape(batch + shape + tail)
            np.multiply(sources[..., :, None, None, :], delta[..., None, :, :, :], out=block)
        return jacobian

    def pull(self, seed: Floats) -> Floats:
        """J'u: the derivative (..., P) of sum(seed * outputs), without forming the Jacobian."""
        deltas = self.deltas(seed[..., None, :])
        return join([(d[..., 0, :] @ s.swapaxes(-1, -2)).swapaxes(-1, -2) for s, d in zip(self.sources, deltas)])

    def tangents(self, direction: Floats) -> list[Floats]:
        """The derivative of every layer's input a_k along a direction (..., P) of the weights. The last is Jv."""
        moves = self.architecture.split(direction.astype(self.outputs.dtype, copy=False))
        tangents = [move.swapaxes(-1, -2) @ sources for move, sources in zip(moves, self.sources)]
        for depth, slope in enumerate(self.slopes):
            tangents[depth + 1] += self._from_units(self.layers, depth, slope * tangents[depth])
        return tangents

    def bend(self, direction: Floats) -> Floats:
        """The second derivative (..., m, n) of the outputs along a direction. Needs a hidden layer."""
        moves = self.architecture.split(direction.astype(self.outputs.dtype, copy=False))
        first = moves[0].swapaxes(-1, -2) @ self.sources[0]
        half_second = first  # replaced before it is read: the first layer is linear in its weights
        for depth, (units, slope) in enumerate(zip(self.units, self.slopes)):
            velocity = slope * first
            braking = units * first
            braking *= velocity
            if depth:
                braking -= slope * half_second
            half_second = self._from_units(moves, depth, velocity) - self._from_units(self.layers, depth, braking)
            if depth + 1 < len(self.units):
                first = moves[depth + 1].swapaxes(-1, -2) @ self.sources[depth + 1]
                first += self._from_units(self.layers, depth, velocity)
        return 2 * half_second

    def pull_derivative(self, seed: Floats, directions: Floats) -> Floats:
        """The derivative (d, P) of `pull(seed)` along directions (d, P), for one network and a fixed seed."""
        moves, tangents = self.architecture.split(directions), self.tangents(directions)
        deltas = [delta[:, 0] for delta in self.deltas(seed[:, None])]
        change = np.zeros_like(tangents[-1])
        blocks = [np.zeros_like(moves[-1])]
        for depth in reversed(range(len(self.units))):
            units, slope, rows = self.units[depth], self.slopes[depth], slice(1, 1 + len(self.units[depth]))
            blocks[0][:, rows] += (slope * tangents[depth]) @ deltas[depth + 1].T
            change = slope * (moves[depth + 1][:, rows] @ deltas[depth + 1] + self.layers[depth + 1][rows] @ change)
            change -= 2 * units * tangents[depth] * deltas[depth]
            blocks.insert(0, self.sources[depth] @ change.swapaxes(-1, -2))
        return join(blocks)

    @staticmethod
    def _from_units(layers: list[Floats], depth: int, values: Floats) -> Floats:
        """Pass values on the units of a hidden layer through the weights that leave them."""
        return _times(layers[depth + 1][..., 1 : 1 + values.shape[-2], :].swapaxes(-1, -2), values)
