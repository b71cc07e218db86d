"""The map between the weights that are fitted and the weights that are reported, and the names of these."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.predictor.features import Definition, Sources, unused_name
from nnstat.predictor.layout import Predictor, join
from nnstat.predictor.scaling import Scaling


class OutputUnits(Protocol):
    """What a family says of a predictor's outputs: ``reported = location + output_map @ standardised``."""

    @property
    def output_names(self) -> Sequence[Any]: ...

    @property
    def location(self) -> Any: ...

    @property
    def output_map(self) -> Floats: ...


class Layer(NamedTuple):
    """A reported layer, which is ``left @ standardised @ right`` for the left side that its sources give."""

    sources: Sources
    has_bias: bool
    targets: list[str]
    right: Floats

    @property
    def row_names(self) -> list[str]:
        """A name for each row."""
        return ["Intercept", *self.sources.names] if self.has_bias else self.sources.names


class UnitMap:
    """The affine map between standardised tanh weights and logistic weights in the data's own units.

    Attributes
    ----------
    layers
        In the order of the predictor's. Unit k at depth d is ``hd_k``, counted over all the components.
    output_widths
        How many rows of the reported output layer each component owns.
    """

    def __init__(self, predictor: Predictor, scaling: Scaling, family: OutputUnits, columns: Sequence[str]) -> None:
        self._predictor = predictor
        self._location = family.location
        self.layers: list[Layer] = []
        counts = Counter[int]()
        last = []
        outputs = [str(name) for name in family.output_names]
        taken = {*columns, *outputs}
        for component in predictor.components:
            sources = component.features.sources(scaling, columns)
            for depth, width in enumerate(component.hidden, start=1):
                units = [unused_name(f"h{depth}_{counts[depth] + unit + 1}", taken) for unit in range(width)]
                counts[depth] += width
                self.layers.append(Layer(sources, True, units, 2 * np.eye(width)))
                sources = Sources(units, np.full(width, -1.0), 2 * np.eye(width))
            last.append(sources)
        self.output_widths = [len(sources.names) for sources in last]
        self.layers.append(Layer(Sources.joined(last), predictor.origin is None, outputs, family.output_map.T))

    @cached_property
    def names(self) -> list[str]:
        """``target:source`` for every reported weight, in order."""
        return [f"{target}:{source}" for each in self.layers for source in each.row_names for target in each.targets]

    @property
    def definitions(self) -> list[Definition]:
        """What defines the sources that are neither design columns nor hidden units, in order."""
        return list({line.name: line for layer in self.layers for line in layer.sources.definitions}.values())

    def split(self, raw: Floats) -> list[Floats]:
        """Reported weight vectors (..., P) as layers."""
        shapes = [(len(layer.row_names), len(layer.targets)) for layer in self.layers]
        parts = np.split(raw, np.cumsum([sources * targets for sources, targets in shapes]), axis=-1)
        return [part.reshape(raw.shape[:-1] + shape) for part, shape in zip(parts, shapes)]

    def raw_changes(self, changes: Floats) -> Floats:
        """Changes (..., P) in the standardised weights, as changes in the reported ones."""
        layers = []
        for values, (sources, has_bias, _, right) in zip(self._predictor.split(changes), self.layers):
            values = values @ right
            biases = [values[..., :1, :] + sources.zero[None] @ values[..., 1:, :]] if has_bias else []
            layers.append(np.concatenate([*biases, sources.slope @ values[..., 1:, :]], axis=-2))
        return join(layers)

    def standard_changes(self, changes: Floats) -> Floats:
        """The inverse of `raw_changes`. Weights on constant columns are ignored."""
        layers = []
        for values, (sources, has_bias, _, right) in zip(self.split(changes), self.layers):
            values = values @ np.linalg.inv(right)
            # The equations are evened out, since units may differ by any factor.
            lengths = np.abs(sources.slope).max(axis=1, initial=0, keepdims=True)
            lengths[lengths == 0] = np.inf
            weights = np.linalg.pinv(sources.slope / lengths) @ (values[..., int(has_bias) :, :] / lengths)
            biases = sources.zero[None] @ weights
            layers.append(np.concatenate([values[..., :1, :] - biases if has_bias else 0 * biases, weights], axis=-2))
        return join(layers)

    def to_raw(self, params: Floats) -> Floats:
        """Standardised weights as reported ones."""
        return self.raw_changes(params) + self._shift

    def to_standard(self, raw: Floats) -> Floats:
        """Reported weights as standardised ones."""
        return self.standard_changes(raw - self._shift)

    @cached_property
    def _shift(self) -> Floats:
        shift = np.zeros(len(self.names))
        if self.layers[-1].has_bias:
            self.split(shift)[-1][0] = self._location
        return shift
