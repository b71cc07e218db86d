"""A network on rows of which a few inputs are changed, at the cost of the features that read those inputs.

Features enter each component linearly, through its first layer or the output layer. So a change replaces a few terms
of that layer's sums, and one backward pass gives the slopes by every input. The gradient by the weights of features
that feed the outputs needs only each sum's seeds (its derivatives by the outputs), so it is one matrix product for many
sums.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats, Integers
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.inference.averages.layers import Layers, layer_gradient
from nnstat.inference.covariance.laplace import each_output
from nnstat.inference.debiasing.bases import CENTRAL_STEP
from nnstat.predictor.features import Features
from nnstat.predictor.forward import times, unit_slopes

_BATCH = 32  # outputs of sums whose seeds meet the features in one product


class Outputs(NamedTuple):
    """A readout of the standardised outputs themselves, in which no class is a reference and no response has units."""

    n_ancillary: int
    is_affine: bool = True

    def on_rows(self, x: Floats) -> "Outputs":
        return self

    def values(self, outputs: Floats) -> Floats:
        return outputs

    def slopes(self, outputs: Floats) -> Floats:
        return each_output(outputs)

    def linearised(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        return outputs, self.slopes(outputs), np.zeros((self.n_ancillary, *outputs.shape))


class Change(NamedTuple):
    """One term of a sum over the rows: the readout with some inputs changed, times a weight.

    Attributes
    ----------
    values : (inputs, n) or (inputs, 1)
        The new inputs. If `is_slope` they are a direction, and the term is the readout's derivative along it.
    weights
        A number, or one for each row. `Baseline.sums` takes (q, n), and gives q sums; a slope has q = 1.
    """

    values: Floats
    weights: Any = 1.0
    is_slope: bool = False


def central_steps(direction: Floats) -> Floats:
    """The multiple (n,) of each row's direction (inputs, n) that makes one step of a central difference."""
    lengths = np.linalg.norm(direction, axis=0)
    return CENTRAL_STEP / np.where(lengths > 0, lengths, 1)


@dataclass(eq=False)
class _Sum:
    """Values (b,), the part of their gradient (b, P) that is found, and the seeds (b, m, n) that give the rest."""

    values: Floats
    gradient: Floats
    seeds: Floats | None = None


class Baseline:
    """A readout of a network on some standardised rows x, with any offset (m, n) on the outputs."""

    def __init__(self, network: Network, readout: Readout | Outputs, x: Floats, offset: Floats | None = None) -> None:
        self.network = network
        self.readout = readout
        self.x = x
        self._readers_by_rows: dict[bytes, dict[int, tuple[Integers, Features]]] = {}
        predictor = network.predictor
        depth = 0
        self._components = []
        bias, owned, _ = predictor.parts(network.all_params)
        for component, layers, rows in zip(predictor.components, owned, predictor.output_rows):
            places = [(depth + k, slice(1, None)) for k in range(len(component.hidden))]
            self._components.append(Layers(component.features, layers, [*places, (-1, rows)], x))
            depth += len(places)
        if predictor.output_zero is not None:
            bias = bias - predictor.output_zero @ predictor.split(network.params)[-1]
        self._levels = [term.matrix(x) for term in predictor.random]
        self.outputs = bias[:, None] + np.zeros(x.shape[1]) + sum(each.state[1] for each in self._components)
        self.outputs += self._effects(self._levels) + (0 if offset is None else offset)

    def sums(self, items: Iterable[tuple[Integers, Sequence[Change]]], gradients: bool) -> list[Floats]:
        """The q sums of each item, which is some rows of x and the changes to them that are added up.

        They are (q, k, 1), or (q, k, 1 + P) with the gradient by the weights, ancillary parameters and random effects.
        """
        found = []
        waiting = ((changes[0].weights.shape[0], self._sum(rows, changes, gradients)) for rows, changes in items)
        while batch := list(islice(waiting, max(_BATCH // len(self.outputs), 1))):
            if seeded := [each for _, each in batch if each.seeds is not None]:
                rest = self._by_seeds(np.concatenate([each.seeds for each in seeded]))
                for each, own in zip(seeded, np.split(rest, np.cumsum([len(each.values) for each in seeded]))):
                    each.gradient += own
            for count, each in batch:
                table = np.column_stack([each.values, each.gradient]) if gradients else each.values[:, None]
                found.append(table.reshape(count, -1, table.shape[1]))
        return found

    def values_at(self, rows: Integers, values: Floats) -> Floats:
        """The readout (k, n) of each row, with some rows of x changed."""
        one_at_a_time = Change(values, sparse.eye_array(self.x.shape[1], format="csr"))
        return self.sums([(rows, [one_at_a_time])], gradients=False)[0][..., 0].T

    def _sum(self, rows: Integers, changes: Sequence[Change], gradients: bool) -> _Sum:
        count = changes[0].weights.shape[0] * self._seeds.shape[0]
        width = self.network.n_estimates + len(self.network.effects)
        total = _Sum(np.zeros(count), np.zeros((count, width if gradients else 0)))
        for change in changes:
            seeds = (self._add_slope if change.is_slope else self._add_change)(total, rows, change)
            if seeds is not None:
                total.seeds = seeds if total.seeds is None else total.seeds + seeds
        return total

    def _readers(self, rows: Integers) -> dict[int, tuple[Integers, Features]]:
        """For each component that reads some rows of x: the places of the features that do, and those features."""
        key = rows.tobytes()
        if key not in self._readers_by_rows:
            self._readers_by_rows[key] = {
                k: (places, component.definition.take(places))
                for k, component in enumerate(self._components)
                if len(places := component.definition.reading(rows))
            }
        return self._readers_by_rows[key]

    @cached_property
    def _scratch(self) -> Floats:
        return self.x.copy()

    @cached_property
    def _direction(self) -> Floats:
        return np.zeros(self.x.shape)

    @cached_property
    def _seeds(self) -> Floats:
        """The readout's derivatives (k, m, n) by the outputs."""
        return np.ascontiguousarray(self.readout.on_rows(self.x).slopes(self.outputs).swapaxes(0, 1))

    @cached_property
    def _deltas(self) -> list[list[Floats]]:
        return [each.backward(each.slopes, self._seeds) for each in self._components]

    @cached_property
    def _second_derivatives(self) -> list[list[Floats]]:
        """The derivative of each hidden layer's deltas by its own sums."""
        pairs = zip(self._components, self._deltas)
        return [[-2 * units * delta for units, delta in zip(each.state[0], deltas)] for each, deltas in pairs]

    def _add_change(self, total: _Sum, rows: Integers, change: Change) -> Floats | None:
        """Add a change's values and any gradient, but for the part that follows from the seeds which it returns."""
        read = self._readers(rows)
        x = self._scratch
        wanted = total.gradient.size > 0
        x[rows] = change.values
        outputs = self.outputs.copy()
        moved = {}
        units = {}
        for k, (places, features) in read.items():
            component = self._components[k]
            if component.is_idle and not wanted:
                continue
            is_constant = change.values.shape[1] == 1 and features.is_separable
            moved[k] = features.values(x[:, :1] if is_constant else x) - component.features[places]
            if not component.is_idle:
                units[k], contribution = component.onward(component.sums + times(component.entry[places].T, moved[k]))
                outputs += contribution - component.state[1]
        levels = [
            term.matrix(x) - before if np.isin(term.rows, rows).any() else None
            for term, before in zip(self.network.predictor.random, self._levels)
        ]
        outputs += self._effects(levels)
        readout = self.readout.on_rows(x)
        values, *derivatives = readout.linearised(outputs) if wanted else [readout.values(outputs)]
        total.values += (change.weights @ values.T).ravel()
        x[rows] = self.x[rows]
        if not wanted:
            return None
        slopes, by_ancillary = derivatives
        seeds = np.multiply(slopes.swapaxes(0, 1), change.weights[:, None, None], order="C").reshape(-1, *outputs.shape)
        self._add_ancillary(total, by_ancillary, change.weights)
        self._add_levels(total.gradient, seeds, levels)
        layers = self.network.predictor.split(total.gradient)
        for k, component in enumerate(self._components):
            own = units.get(k, component.state[0])
            deltas = component.backward(unit_slopes(own) if k in units else component.slopes, seeds)
            if own:
                component.add(layers, deltas, [component.features, *own])
            if k in moved:
                component.add_entry(layers, read[k][0], layer_gradient(deltas[0], moved[k]))
        return seeds

    def _add_slope(self, total: _Sum, rows: Integers, change: Change) -> Floats | None:
        """`_add_change` for a slope, whose gradient is the derivative of the backward pass along it."""
        read = self._readers(rows)
        wanted = total.gradient.size > 0
        self._direction[rows] = change.values * change.weights
        layers = self.network.predictor.split(total.gradient) if wanted else []
        tangents = {}
        for k, (places, features) in read.items():
            component = self._components[k]
            if component.is_idle and not wanted:
                continue
            moved = features.tangents(self.x, self._direction)
            by_entry = layer_gradient(self._deltas[k][0], moved)
            total.values += np.sum(by_entry * component.entry[places], axis=(1, 2))
            if wanted:
                component.add_entry(layers, places, by_entry)
                tangents[k] = component.tangents(times(component.entry[places].T, moved))
        self._direction[rows] = 0
        seeds = None
        if self.readout.on_rows(self.x) is not self.readout:  # it reads the inputs too, through a modelled dispersion
            [direct] = self._across(lambda readout, outputs: [readout.values(outputs)], rows, change, 0)
            total.values += direct.sum(axis=1)
        if wanted and not self.readout.is_affine:
            tangent = sum(sums[-1] for sums, _ in tangents.values())
            _, slopes, by_ancillary = self._across(type(self.readout).linearised, rows, change, tangent)
            seeds = np.ascontiguousarray(slopes.swapaxes(0, 1))
            self._add_ancillary(total, by_ancillary, np.ones((1, self.x.shape[1])))
        for k, component in enumerate(self._components if wanted else ()):
            if not component.slopes or seeds is None and k not in tangents:
                continue
            sums, units = tangents.get(k, ([], []))
            extra = [second * tangent for second, tangent in zip(self._second_derivatives[k], sums)]
            deltas = component.backward(component.slopes, 0 * self._seeds if seeds is None else seeds, extra)
            component.add(layers, deltas, [component.features, *component.state[0]])
            for (depth, where), delta, tangent in zip(component.places[1:], self._deltas[k][1:], units):
                layers[depth][:, where] += layer_gradient(delta, tangent)
        return seeds

    def _across(
        self, method: Callable[[Any, Floats], Sequence[Floats]], rows: Integers, change: Change, tangent: Floats | int
    ) -> list[Floats]:
        """The weighted derivatives of a method of the readout along a slope, given the outputs' tangent."""
        direction = change.values * change.weights
        sides = []
        steps = central_steps(direction)
        for step in (steps, -steps):
            self._scratch[rows] = self.x[rows] + step * direction
            sides.append(method(self.readout.on_rows(self._scratch), self.outputs + step * tangent))
        self._scratch[rows] = self.x[rows]
        return [(above - below) / (2 * steps) for above, below in zip(*sides)]

    def _effects(self, levels: Sequence[sparse.csr_array | None]) -> Floats | int:
        """What the random terms add to the outputs, given each one's design matrix or their change."""
        params = self.network.all_params
        pairs = zip(levels, self.network.predictor.random_slices)
        return sum((each @ params[where].reshape(each.shape[1], -1)).T for each, where in pairs if each is not None)

    def _add_levels(self, gradient: Floats, seeds: Floats, levels: Sequence[sparse.csr_array | None]) -> None:
        for each, where in zip(levels, self.network.predictor.random_slices):
            if each is not None:
                by_level = (seeds.reshape(-1, seeds.shape[2]) @ each).reshape(*seeds.shape[:2], -1)
                gradient[:, len(self.network.family.ancillary) :][:, where] += by_level.swapaxes(1, 2).reshape(
                    len(seeds), -1
                )

    def _add_ancillary(self, total: _Sum, slopes: Floats, weights: Floats) -> None:
        if len(slopes):
            by_ancillary = np.einsum("ekn,qn->qke", slopes, weights).reshape(-1, len(slopes))
            total.gradient[:, len(self.network.params) : self.network.n_estimates] += by_ancillary

    def _by_seeds(self, seeds: Floats) -> Floats:
        """The gradient by the bias, the random effects and the features that feed the outputs, as they stand."""
        predictor = self.network.predictor
        gradient = np.zeros((len(seeds), self.network.n_estimates + len(self.network.effects)))
        output = predictor.split(gradient)[-1]
        by_bias = seeds.sum(axis=2)
        output[:, 0] = by_bias
        for component, rows in zip(self._components, predictor.output_rows):
            if len(component.layers) == 1:
                output[:, rows] = layer_gradient(seeds, component.features)
        if predictor.output_zero is not None:
            output -= predictor.output_zero[:, None] * by_bias[:, None]
        self._add_levels(gradient, seeds, self._levels)
        return gradient
