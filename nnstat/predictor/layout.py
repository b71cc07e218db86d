"""The components of a predictor, and the layout of their weights and priors in one vector.

    eta = bias + the sum of the components + random effects

A component reads fixed features, through hidden layers of tanh units or directly. Each layer is a matrix of sources by
targets with the biases in row 0. The vector lists the hidden layers of each component, then the one output layer, of
which each component owns some rows, then the random effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.predictor.features import Columns, Features
from nnstat.predictor.random import RandomTerm

FLAT = 0  # the group of the weights that have no decay
HIDDEN_BIASES, INNER_WEIGHTS, OUTPUT_WEIGHTS, FIRST_INPUT = range(4)  # within a component's own groups
KIND_NAMES = {HIDDEN_BIASES: "(hidden biases)", INNER_WEIGHTS: "(inner weights)", OUTPUT_WEIGHTS: "(output weights)"}


@dataclass(frozen=True, eq=False)
class Component:
    """One term of the sum.

    Attributes
    ----------
    features
    hidden
        The units in each hidden layer. Without any, the features feed the outputs.
    prior
        "flat" for no decay; "penalty" for the model's `penalty`; "evidence" for decays that are always estimated.
    signs : (features, outputs), optional
        Where not 0, the sign that a weight must keep. For a component without hidden layers.
    share
        Its weight in an average of networks, by which its output weights have been multiplied.
    """

    features: Features
    hidden: tuple[int, ...] = ()
    prior: Literal["flat", "penalty", "evidence"] = "penalty"
    signs: Floats | None = None
    share: float = 1.0

    @property
    def width(self) -> int:
        """How many sources it gives the output layer."""
        return self.hidden[-1] if self.hidden else len(self.features)

    @property
    def n_groups(self) -> int:
        """How many decays it has room for."""
        return 0 if self.prior == "flat" else FIRST_INPUT + int(self.features.groups.max(initial=-1)) + 1

    def source_groups(self) -> list[Integers]:
        """The group of the weights that leave each source: of each hidden layer, then of its rows of the output."""
        inner = [np.r_[HIDDEN_BIASES, np.full(width, INNER_WEIGHTS)] for width in self.hidden[:-1]]
        if not self.hidden:
            return [FIRST_INPUT + self.features.groups]
        return [np.r_[HIDDEN_BIASES, FIRST_INPUT + self.features.groups], *inner, np.full(self.width, OUTPUT_WEIGHTS)]


class Wire(NamedTuple):
    """How a hidden layer is joined: the features that it reads, if it is a first one, and where its units go."""

    features: Features | None
    reader: int
    rows: slice


@dataclass(frozen=True, eq=False)
class Predictor:
    """A sum of components. The first is the one that a search grows.

    Attributes
    ----------
    components, n_outputs
    origin
        None for a predictor with an output bias. Otherwise the standardised inputs at the data's own zero, from which
        the output layer then measures them; its row 0 is kept, but multiplies zero.
    random
        The random terms, the one with the most levels first.
    """

    components: tuple[Component, ...]
    n_outputs: int
    origin: Floats | None = None
    random: tuple[RandomTerm, ...] = ()

    @classmethod
    def plain(cls, n_inputs: int, hidden: Sequence[int], n_outputs: int, origin: Floats | None = None) -> "Predictor":
        """The papers' network on the first rows of x."""
        return cls((Component(Columns.first(np.arange(n_inputs)), tuple(hidden)),), n_outputs, origin)

    @cached_property
    def hidden(self) -> tuple[int, ...]:
        """The units at each depth, over all the components."""
        depth = max(len(component.hidden) for component in self.components)
        return tuple(sum(sum(each.hidden[k : k + 1]) for each in self.components) for k in range(depth))

    @property
    def is_linear(self) -> bool:
        """Whether it is linear in the inputs."""
        return all(isinstance(each.features, Columns) and not each.hidden for each in self.components)

    @property
    def n_inputs(self) -> int:
        """How many features the first component reads."""
        return len(self.components[0].features)

    @cached_property
    def output_rows(self) -> list[slice]:
        """Each component's rows of the output layer."""
        return _runs([component.width for component in self.components], 1)

    @cached_property
    def wires(self) -> list[Wire]:
        """A wire for each hidden layer."""
        wires: list[Wire] = []
        for component, rows in zip(self.components, self.output_rows):
            for depth, width in enumerate(component.hidden, start=1):
                reader = (-1, rows) if depth == len(component.hidden) else (len(wires) + 1, slice(1, 1 + width))
                wires.append(Wire(component.features if depth == 1 else None, *reader))
        return wires

    @cached_property
    def direct(self) -> list[tuple[Features, slice]]:
        """The features that feed the output layer, with their rows of it."""
        return [(each.features, rows) for each, rows in zip(self.components, self.output_rows) if not each.hidden]

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The numbers of sources, the constant included, and of targets in each layer."""
        stacks = (zip((len(each.features), *each.hidden), each.hidden) for each in self.components)
        hidden = [(1 + sources, targets) for stack in stacks for sources, targets in stack]
        return [*hidden, (self.output_rows[-1].stop, self.n_outputs)]

    @cached_property
    def slices(self) -> list[slice]:
        """Where each layer lies in the vector."""
        return _runs([sources * targets for sources, targets in self.shapes])

    @cached_property
    def n_weights(self) -> int:
        """The number of weights in the layers."""
        return self.slices[-1].stop

    @cached_property
    def random_slices(self) -> list[slice]:
        """Where each random term's effects lie in the vector."""
        return _runs(self.random_sizes, self.n_weights)

    @property
    def random_sizes(self) -> list[int]:
        """The number of each random term's effects."""
        return [term.n_levels * term.width * self.n_outputs for term in self.random]

    def random_parts(self, values: Floats) -> list[Floats]:
        """Views (..., levels, q, outputs) of each random term's part of vectors that end in the random effects."""
        start = values.shape[-1] - self.n_params
        return [
            values[..., start + where.start : start + where.stop].reshape(
                *values.shape[:-1], term.n_levels, term.width, self.n_outputs
            )
            for term, where in zip(self.random, self.random_slices)
        ]

    def at_mean(self) -> "Predictor":
        """The predictor whose likelihood takes the random effects as they were fitted, without their posterior."""
        return replace(self, random=tuple(term.at_mean() for term in self.random))

    @cached_property
    def n_params(self) -> int:
        """The length of the vector: the weights, and the random effects."""
        return self.random_slices[-1].stop if self.random else self.n_weights

    @cached_property
    def output_zero(self) -> Floats | None:
        """Without an output bias, the value of each of the output layer's sources that counts as zero."""
        if self.origin is None:
            return None
        origin = np.r_[1.0, self.origin]
        zeros = [np.ones(1)]
        for each in self.components:
            zeros.append(np.full(each.width, -1.0) if each.hidden else each.features.at_zero(origin))
        return np.concatenate(zeros)

    @cached_property
    def group_slices(self) -> list[slice]:
        """Where each component's decays lie among all. `FLAT` comes before, and one for each random term after."""
        return _runs([component.n_groups for component in self.components], 1)

    @property
    def n_groups(self) -> int:
        """The number of decays."""
        return self.group_slices[-1].stop + len(self.random)

    @cached_property
    def groups(self) -> Integers:
        """The decay group (P,) of each parameter."""
        hidden = []
        output = [np.full(1, FLAT)]
        for component, where in zip(self.components, self.group_slices):
            *inner, last = (own + where.start if component.n_groups else 0 * own for own in component.source_groups())
            hidden += inner
            output.append(last)
        layers = [np.repeat(own, shape[1]) for own, shape in zip([*hidden, np.concatenate(output)], self.shapes)]
        effects = np.repeat(np.arange(self.group_slices[-1].stop, self.n_groups), self.random_sizes)
        return np.concatenate([*layers, effects])

    @cached_property
    def signs(self) -> Floats | None:
        """The sign (P,) that each parameter must keep, or 0; None if all are free."""
        if all(component.signs is None for component in self.components):
            return None
        signs = np.zeros(self.n_params)
        for component, rows in zip(self.components, self.output_rows):
            self.split(signs)[-1][rows] = 0 if component.signs is None else component.signs
        return signs

    def resized(self, hidden: Sequence[int]) -> "Predictor":
        """The same predictor with other hidden layers in its first component."""
        first, *others = self.components
        return replace(self, components=(replace(first, hidden=tuple(hidden)), *others))

    @cached_property
    def linear(self) -> "Predictor":
        """The first component alone, without hidden layers."""
        return Predictor((replace(self.components[0], hidden=()),), self.n_outputs, self.origin)

    def widened(self, depth: int, change: int) -> "Predictor":
        """The same predictor with more or fewer units in one hidden layer of its first component."""
        hidden = self.components[0].hidden
        return self.resized([width + change * (place == depth) for place, width in enumerate(hidden)])

    def split(self, params: Floats) -> list[Floats]:
        """Views of vectors (..., P) as layers (..., sources, targets)."""
        batch = params.shape[:-1]
        return [params[..., where].reshape(batch + shape) for where, shape in zip(self.slices, self.shapes)]

    def parts(self, params: Floats) -> tuple[Floats, list[list[Floats]], Floats]:
        """Views of one vector: the bias, each component's layers ending in its output rows, and the random effects."""
        *hidden, output = self.split(params)
        stacks = _runs([len(component.hidden) for component in self.components])
        owned = [[*hidden[stack], output[rows]] for stack, rows in zip(stacks, self.output_rows)]
        return output[0], owned, params[self.n_weights :]

    def precomputed(self, x: Floats) -> tuple["Predictor", Floats]:
        """The components on a matrix that holds their features, which spares computing those at every step."""
        rows = _runs([len(component.features) for component in self.components], 1)
        components = [
            replace(each, features=Columns(np.arange(own.start, own.stop), each.features.groups))
            for each, own in zip(self.components, rows)
        ]
        values = [x[:1], *(each.features.values(x) for each in self.components)]
        zeros = None if self.origin is None else [c.features.at_zero(np.r_[1.0, self.origin]) for c in self.components]
        return Predictor(tuple(components), self.n_outputs, np.concatenate(zeros) if zeros else None), np.vstack(values)


def _runs(lengths: Sequence[int], start: int = 0) -> list[slice]:
    ends = list(accumulate(lengths, initial=start))
    return [slice(begin, end) for begin, end in zip(ends, ends[1:])]


def join(layers: Sequence[Floats]) -> Floats:
    """The inverse of `Predictor.split`."""
    batch = layers[0].shape[:-2]
    return np.concatenate([layer.reshape(*batch, layer.shape[-2] * layer.shape[-1]) for layer in layers], axis=-1)


def assemble(bias: Floats, owned: Sequence[Sequence[Floats]], effects: Floats) -> Floats:
    """The inverse of `Predictor.parts`."""
    hidden = [layer for layers in owned for layer in layers[:-1]]
    return np.concatenate([join([*hidden, np.vstack([bias, *(layers[-1] for layers in owned)])]), effects])


def canonical(predictor: Predictor, params: Floats) -> Floats:
    """Sort units by the size of their outgoing weights, and make the largest of these positive.

    The function is unchanged. Units that feed an output without a bias keep their sign, which is part of the model.
    """
    params = params.copy()
    layers = predictor.split(params)
    for incoming, wire in reversed(list(zip(layers, predictor.wires))):
        outgoing = layers[wire.reader][wire.rows]
        if predictor.origin is None or wire.reader > 0:
            largest = outgoing[np.arange(len(outgoing)), np.abs(outgoing).argmax(axis=1)]
            incoming[:, largest < 0] *= -1
            outgoing[largest < 0] *= -1
        order = np.argsort(-np.linalg.norm(outgoing, axis=1), kind="stable")
        incoming[:] = incoming[:, order]
        outgoing[:] = outgoing[order]
    return params
