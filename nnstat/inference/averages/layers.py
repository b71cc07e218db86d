"""One component of a predictor on some rows, from its first sums onward and back, for sums that are then changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.predictor.features import Features
from nnstat.predictor.forward import times, unit_slopes


@dataclass(eq=False)
class Layers:
    """One component on the rows x. `places` tells where each of its layers lies among the predictor's."""

    definition: Features
    layers: list[Floats]
    places: list[tuple[int, slice]]
    x: Floats

    @cached_property
    def is_idle(self) -> bool:
        """Whether it adds nothing, as a correction's dictionary mostly does."""
        return len(self.layers) == 1 and not self.entry.any()

    @property
    def entry(self) -> Floats:
        """The weights that leave the features."""
        return self.layers[0][1:] if len(self.layers) > 1 else self.layers[0]

    @cached_property
    def features(self) -> Floats:
        """The features' values (features, n)."""
        return self.definition.values(self.x)

    @cached_property
    def sums(self) -> Floats:
        """The weighted sums (targets, n) of the layer that reads the features."""
        sums = self.entry.T @ self.features
        return sums + self.layers[0][0][:, None] if len(self.layers) > 1 else sums

    @cached_property
    def state(self) -> tuple[list[Floats], Floats]:
        """`onward` from the sums as they stand."""
        return ([], np.zeros(())) if self.is_idle else self.onward(self.sums)

    @cached_property
    def slopes(self) -> list[Floats]:
        """The derivative of each hidden unit by its sum, at the unchanged rows."""
        return unit_slopes(self.state[0])

    def onward(self, sums: Floats) -> tuple[list[Floats], Floats]:
        """From the first sums: the units of each hidden layer, and what the component adds to the outputs."""
        units: list[Floats] = []
        for layer in self.layers[1:]:
            units.append(np.tanh(sums))
            sums = layer[-len(sums) :].T @ units[-1]
            if layer is not self.layers[-1]:
                sums += layer[0][:, None]
        return units, sums

    def tangents(self, first: Floats) -> tuple[list[Floats], list[Floats]]:
        """From a change in the first sums: that in each layer's sums, and in each hidden layer's units."""
        sums = [first]
        units = []
        for layer, slopes in zip(self.layers[1:], self.slopes):
            units.append(sums[-1] * slopes)
            sums.append(layer[-len(slopes) :].T @ units[-1])
        return sums, units

    def backward(self, slopes: list[Floats], seeds: Floats, extra: Sequence[Floats] = ()) -> list[Floats]:
        """From seeds (b, m, n): each layer's deltas (b, targets, n), with any `extra` added to the hidden ones'."""
        deltas = [seeds]
        for depth in reversed(range(len(slopes))):
            deltas.insert(0, times(self.layers[depth + 1][-len(slopes[depth]) :], deltas[0]))
            deltas[0] *= slopes[depth]
            if extra:
                deltas[0] += extra[depth]
        return deltas

    def add(self, layers: list[Floats], deltas: list[Floats], sources: list[Floats]) -> None:
        """Add the gradient of a component with hidden layers to a gradient's layers (b, sources, targets)."""
        for (depth, rows), delta, values in zip(self.places, deltas, sources):
            layers[depth][:, rows] += layer_gradient(delta, values)
            if depth >= 0:
                layers[depth][:, 0] += delta.sum(axis=2)

    def add_entry(self, layers: list[Floats], places: Integers, change: Floats) -> None:
        """Add to the gradient by the weights that leave some features."""
        depth, rows = self.places[0]
        layers[depth][:, rows.start + places] += change


def layer_gradient(deltas: Floats, sources: Floats) -> Floats:
    """The gradient (b, sources, targets) of a layer from its deltas (b, targets, n)."""
    return (deltas.reshape(-1, deltas.shape[2]) @ sources.T).reshape(*deltas.shape[:2], len(sources)).swapaxes(1, 2)
