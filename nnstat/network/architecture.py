"""The shape of a network, and the layout of its weights in one vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from nnstat.arrays import Floats


@dataclass(frozen=True, eq=False)
class Architecture:
    """A feed-forward network of tanh units on standardised inputs.

    Each layer is a matrix of sources by targets with the biases in row 0, and the weight vector lists the matrices
    row by row. Skip weights are further rows of the output layer.

    Attributes
    ----------
    n_inputs, hidden, n_outputs
        The number of units in each layer.
    skip
        Whether the output layer reads the inputs as well as the last hidden layer.
    origin
        None for a network with an output bias. Otherwise the standardised inputs at the data's own zero, from which
        the output layer then measures them; its row 0 is kept, but multiplies zero.
    """

    n_inputs: int
    hidden: tuple[int, ...]
    n_outputs: int
    skip: bool = False
    origin: Floats | None = None

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The numbers of sources, the constant included, and of targets in each layer."""
        sources = [1 + width for width in (self.n_inputs, *self.hidden)]
        if self.skip and self.hidden:
            sources[-1] += self.n_inputs
        return list(zip(sources, (*self.hidden, self.n_outputs)))

    @cached_property
    def slices(self) -> list[slice]:
        """Where each layer lies in the weight vector."""
        ends = list(accumulate(sources * targets for sources, targets in self.shapes))
        return [slice(start, end) for start, end in zip([0, *ends], ends)]

    @cached_property
    def n_params(self) -> int:
        """The length of the weight vector."""
        return self.slices[-1].stop

    @cached_property
    def output_zero(self) -> Floats | None:
        """Without an output bias, the value of each of the output layer's sources that counts as zero."""
        if self.origin is None:
            return None
        logistic_zero = np.full(self.hidden[-1] if self.hidden else 0, -1.0)
        return np.concatenate([[1.0], logistic_zero, self.origin if self.skip or not self.hidden else []])

    def resized(self, hidden: Sequence[int]) -> "Architecture":
        """The same network with other hidden layers."""
        return replace(self, hidden=tuple(hidden))

    def widened(self, depth: int, change: int) -> "Architecture":
        """The same network with more or fewer units in one hidden layer."""
        return self.resized([width + change * (place == depth) for place, width in enumerate(self.hidden)])

    def split(self, params: Floats) -> list[Floats]:
        """Views of weight vectors (..., P) as layers (..., sources, targets)."""
        batch = params.shape[:-1]
        return [params[..., where].reshape(batch + shape) for where, shape in zip(self.slices, self.shapes)]


def join(layers: Sequence[Floats]) -> Floats:
    """The inverse of `Architecture.split`."""
    batch = layers[0].shape[:-2]
    return np.concatenate([layer.reshape(*batch, layer.shape[-2] * layer.shape[-1]) for layer in layers], axis=-1)


def canonical(architecture: Architecture, params: Floats) -> Floats:
    """Sort units by the size of their outgoing weights, and make the largest of these positive.

    The function is unchanged. Units that feed an output without a bias keep their sign, which is part of the model.
    """
    layers = architecture.split(params.copy())
    for depth in reversed(range(len(architecture.hidden))):
        incoming, outgoing = layers[depth], layers[depth + 1][1 : 1 + architecture.hidden[depth]]
        if architecture.origin is None or depth + 1 < len(architecture.hidden):
            largest = outgoing[np.arange(len(outgoing)), np.abs(outgoing).argmax(axis=1)]
            incoming[:, largest < 0] *= -1
            outgoing[largest < 0] *= -1
        order = np.argsort(-np.linalg.norm(outgoing, axis=1), kind="stable")
        incoming[:], outgoing[:] = incoming[:, order], outgoing[order]
    return join(layers)
