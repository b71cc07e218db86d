"""The forward pass and its analytic derivatives.

With s_k the sources of layer k (a row of ones first) and W_k its weights, a_k = W_k' s_k. The units tanh(a_k) of a
hidden layer are among the sources of the layer r that reads it, and the last layer's a is the outputs.

For a seed u on the outputs, the deltas d(u'outputs)/d a_k follow Mayekawa's backward recursion

    delta_last = u,    delta_k = (1 - tanh(a_k)^2) * (W_r delta_r),

and the derivative by W_k[i, j] is s_k[i] * delta_k[j]. Data are held feature-major, (features, rows). Weights may have
leading axes, which run several networks at once. Derivatives are by the weights; those by random effects are
sparse, and have a method of their own.
"""

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats
from nnstat.predictor.layout import Predictor, join


def times(matrix: Floats, values: Floats) -> Floats:
    """A matrix product. matmul leaves BLAS, and is slow, when the inner dimension is 1."""
    return matrix * values if matrix.shape[-1] == 1 else matrix @ values


def unit_slopes(units: list[Floats]) -> list[Floats]:
    """The derivative of each hidden unit by its sum."""
    return [np.subtract(1, squares, out=squares) for squares in map(np.square, units)]


class Forward:
    """A predictor evaluated on some rows, in their precision.

    Parameters
    ----------
    predictor
    params : (..., P)
    x : (1 + inputs, n)
        Standardised inputs below a row of ones.

    Attributes
    ----------
    sources : list of (..., sources, n)
    units : list of (..., units, n)
    outputs : (..., m, n)
    """

    def __init__(self, predictor: Predictor, params: Floats, x: Floats) -> None:
        self.predictor = predictor
        self.x = x
        params = params.astype(x.dtype, copy=False)
        self.layers = predictor.split(params)
        self.units: list[Floats] = []
        self._slopes: list[Floats] | None = None
        wires = predictor.wires
        batch = params.shape[:-1]
        if wires or len(predictor.direct) > 1:
            self.sources = [wire.features.read(x) if wire.features is not None else x for wire in wires]
            self.sources.append(self._room(batch if wires else (), -1))
            for features, rows in predictor.direct:
                features.write(x, self.sources[-1][..., rows, :])
        else:
            self.sources = [predictor.direct[0][0].read(x)]
        for depth, (_, reader, rows) in enumerate(wires):
            if reader > 0:
                self.sources[reader] = self._room(batch, reader)
            units = self.sources[reader][..., rows, :]
            np.tanh(np.matmul(self.layers[depth].swapaxes(-1, -2), self.sources[depth], out=units), out=units)
            self.units.append(units)
        if predictor.output_zero is not None:
            self.sources[-1] = self.sources[-1] - predictor.output_zero.astype(x.dtype)[:, None]
        self.outputs = self.layers[-1].swapaxes(-1, -2) @ self.sources[-1]
        self._effects = self.random_outputs(params) if predictor.random else None
        if self._effects is not None:
            self.outputs += self._effects

    def _room(self, batch: tuple[int, ...], layer: int) -> Floats:
        sources = np.empty(batch + (self.predictor.shapes[layer][0], self.x.shape[1]), self.x.dtype)
        sources[..., 0, :] = 1
        return sources

    def move_output_layer(self, change: Floats) -> None:
        """Add a change to the output weights, which leaves the hidden layers as they are."""
        self.layers[-1] = self.layers[-1] + change.astype(self.outputs.dtype, copy=False)
        self.outputs = self.layers[-1].swapaxes(-1, -2) @ self.sources[-1]
        if self._effects is not None:
            self.outputs += self._effects

    @property
    def slopes(self) -> list[Floats]:
        """The derivative of each hidden unit by its input."""
        if self._slopes is None:
            self._slopes = unit_slopes(self.units)
        return self._slopes

    def deltas(self, seeds: Floats) -> list[Floats]:
        """Carry r seeds (..., m, r, n) on the outputs back to every layer's targets, (..., targets, r, n)."""
        wires = self.predictor.wires
        slopes = self.slopes
        deltas = [seeds] * len(self.layers)
        for depth in reversed(range(len(wires))):
            _, reader, rows = wires[depth]
            above = deltas[reader]
            back = times(self.layers[reader][..., rows, :], above.reshape(above.shape[:-2] + (-1,)))
            deltas[depth] = back = back.reshape(back.shape[:-1] + above.shape[-2:])
            back *= slopes[depth][..., None, :]
        return deltas

    def jacobian(self, seeds: Floats) -> Floats:
        """Derivatives (..., weights, r, n) of r combinations (..., m, r, n) of the outputs."""
        batch = self.outputs.shape[:-2]
        tail = seeds.shape[-2:]
        predictor = self.predictor
        jacobian = np.empty(batch + (predictor.n_weights,) + tail, self.outputs.dtype)
        for where, shape, sources, delta in zip(predictor.slices, predictor.shapes, self.sources, self.deltas(seeds)):
            block = jacobian[..., where, :, :].reshape(batch + shape + tail)
            np.multiply(sources[..., :, None, None, :], delta[..., None, :, :, :], out=block)
        return jacobian

    def vjp(self, seed: Floats) -> Floats:
        """J'u: the derivative (..., weights) of sum(seed * outputs), without forming the Jacobian."""
        deltas = self.deltas(seed[..., None, :])
        return join([sources @ delta[..., 0, :].swapaxes(-1, -2) for sources, delta in zip(self.sources, deltas)])

    def jvp(self, direction: Floats) -> Floats:
        """Jv: the derivative (..., m, n) of the outputs along a direction (..., P) of the parameters."""
        change = self._tangents(direction)[-1]
        return change + self.random_outputs(direction) if direction.shape[-1] > self.predictor.n_weights else change

    def second_derivative(self, direction: Floats) -> Floats:
        """The second derivative (..., m, n) of the outputs along a direction. Needs a hidden layer."""
        moves = self.predictor.split(direction.astype(self.outputs.dtype, copy=False))
        total = None
        velocity = half_second = self.outputs  # replaced before they are read
        for depth, (features, reader, _) in enumerate(self.predictor.wires):
            first = moves[depth].swapaxes(-1, -2) @ self.sources[depth]
            slope = self.slopes[depth]
            if features is None:
                first += self._onward(self.layers, depth - 1, velocity)
            velocity = slope * first
            braking = self.units[depth] * first
            braking *= velocity
            if features is None:  # a first layer is linear in its weights
                braking -= slope * half_second
            half_second = self._onward(moves, depth, velocity) - self._onward(self.layers, depth, braking)
            if reader < 0:
                total = half_second if total is None else total + half_second
        assert total is not None
        return 2 * total

    def vjp_derivative(self, seed: Floats, directions: Floats) -> Floats:
        """The derivative (d, weights) of `vjp(seed)` along directions (d, weights), for one network."""
        moves = self.predictor.split(directions)
        tangents = self._tangents(directions)
        deltas = [delta[:, 0] for delta in self.deltas(seed[:, None])]
        changes = [np.zeros_like(each) for each in tangents]
        blocks = [np.zeros_like(each) for each in moves]
        for depth, (_, reader, rows) in reversed(list(enumerate(self.predictor.wires))):
            slope = self.slopes[depth]
            blocks[reader][:, rows] += (slope * tangents[depth]) @ deltas[reader].T
            change = slope * (moves[reader][:, rows] @ deltas[reader] + self.layers[reader][rows] @ changes[reader])
            changes[depth] = change - 2 * self.units[depth] * tangents[depth] * deltas[depth]
            blocks[depth] += self.sources[depth] @ changes[depth].swapaxes(-1, -2)
        return join(blocks)

    def random_jacobian(self, seeds: Floats) -> sparse.csc_array:
        """Derivatives (effects, r * n) of r combinations (m, r, n) of one network's outputs."""
        predictor = self.predictor
        outputs, count, n_rows = seeds.shape
        places = []
        for term, where in zip(predictor.random, predictor.random_slices):
            size = term.width * outputs
            firsts = where.start - predictor.n_weights + size * np.maximum(term.codes(self.x), 0)
            places.append(firsts[:, None] + np.arange(size))
        loadings = np.vstack([term.loadings(self.x) for term in predictor.random]).astype(float)
        values = np.einsum("qn,mrn->rnqm", loadings, seeds, order="C")
        pointers = len(loadings) * outputs * np.arange(count * n_rows + 1)
        shape = predictor.n_params - predictor.n_weights, count * n_rows
        return sparse.csc_array((values.ravel(), np.tile(np.hstack(places).ravel(), count), pointers), shape)

    def random_vjp(self, seed: Floats) -> Floats:
        """The derivative (effects,) of sum(seed * outputs), for one network and a seed (m, n)."""
        sums = []
        for term in self.predictor.random:
            codes = np.maximum(term.codes(self.x), 0)
            products = (term.loadings(self.x)[:, None] * seed).reshape(-1, len(codes))
            sums.append(np.column_stack([np.bincount(codes, each, term.n_levels) for each in products]).ravel())
        return np.concatenate(sums)

    def random_outputs(self, params: Floats) -> Floats:
        """The sum (..., m, n) of each row's random effects."""
        tables = self.predictor.random_parts(params.astype(self.x.dtype, copy=False))
        first, *others = (term.values(table, self.x) for term, table in zip(self.predictor.random, tables))
        return sum(others, first)

    def _tangents(self, direction: Floats) -> list[Floats]:
        """The derivative of every layer's a_k along a direction of the weights."""
        moves = self.predictor.split(direction.astype(self.outputs.dtype, copy=False))
        tangents = [move.swapaxes(-1, -2) @ sources for move, sources in zip(moves, self.sources)]
        for depth, (wire, slope) in enumerate(zip(self.predictor.wires, self.slopes)):
            tangents[wire.reader] += self._onward(self.layers, depth, slope * tangents[depth])
        return tangents

    def _onward(self, layers: list[Floats], depth: int, values: Floats) -> Floats:
        """Pass values on the units of a hidden layer through the weights that leave them."""
        _, reader, rows = self.predictor.wires[depth]
        return times(layers[reader][..., rows, :].swapaxes(-1, -2), values)
