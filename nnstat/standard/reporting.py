"""The map between the weights that are fitted and the weights that are reported."""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from nnstat.arrays import Floats
from nnstat.network.architecture import Architecture, join
from nnstat.network.families import Family
from nnstat.standard.scaling import Scaling


class Reporting:
    """The affine map between standardised tanh weights and logistic weights in the data's own units.

    Every layer maps as ``raw = left @ standardised @ right``. The output biases also gain the response's location.
    """

    def __init__(self, architecture: Architecture, scaling: Scaling, family: Family) -> None:
        self._architecture = architecture
        inputs = (scaling.origin, scaling.matrix.toarray().T)
        below = [inputs, *((np.full(width, -1.0), 2 * np.eye(width)) for width in architecture.hidden)]
        if architecture.skip and architecture.hidden:
            below[-1] = (np.concatenate([below[-1][0], inputs[0]]), block_diag(below[-1][1], inputs[1]))
        self._zeros, self._slopes = [zero for zero, _ in below], [slope for _, slope in below]
        self._rights = [*(2 * np.eye(width) for width in architecture.hidden), family.output_map.T]
        self._location = family.location
        self._has_bias = [True] * len(architecture.hidden) + [architecture.origin is None]

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The shapes of the reported layers, whose output layer has no row for an absent bias."""
        layout = zip(self._slopes, self._rights, self._has_bias)
        return [(len(slope) + bias, len(right)) for slope, right, bias in layout]

    def split(self, raw: Floats) -> list[Floats]:
        """Reported weight vectors (..., P) as layers."""
        ends = np.cumsum([sources * targets for sources, targets in self.shapes])
        parts = np.split(raw, ends[:-1], axis=-1)
        return [part.reshape(raw.shape[:-1] + shape) for part, shape in zip(parts, self.shapes)]

    def raw_changes(self, changes: Floats) -> Floats:
        """Changes (..., P) in the standardised weights, as changes in the reported ones."""
        layers = []
        for layer, zero, slope, right, bias in zip(self._architecture.split(changes), *self._parts):
            layer = layer @ right
            biases = [layer[..., :1, :] + zero[None] @ layer[..., 1:, :]] if bias else []
            layers.append(np.concatenate([*biases, slope @ layer[..., 1:, :]], axis=-2))
        return join(layers)

    def standard_changes(self, changes: Floats) -> Floats:
        """The inverse of `raw_changes`. Weights on constant columns are ignored."""
        layers = []
        for layer, zero, slope, right, bias in zip(self.split(changes), *self._parts):
            layer = layer @ np.linalg.inv(right)
            lengths = np.abs(slope).max(axis=0, initial=0)  # evened out, since units may differ by any factor
            weights = (np.linalg.pinv(slope / lengths) / lengths[:, None]) @ layer[..., int(bias) :, :]
            biases = zero[None] @ weights
            layers.append(np.concatenate([layer[..., :1, :] - biases if bias else 0 * biases, weights], axis=-2))
        return join(layers)

    def to_raw(self, params: Floats) -> Floats:
        """Standardised weights as reported ones."""
        return self.raw_changes(params) + self._shift

    def to_standard(self, raw: Floats) -> Floats:
        """Reported weights as standardised ones."""
        return self.standard_changes(raw - self._shift)

    @property
    def _parts(self) -> tuple[list[Floats], list[Floats], list[Floats], list[bool]]:
        return self._zeros, self._slopes, self._rights, self._has_bias

    @cached_property
    def _shift(self) -> Floats:
        layers = [np.zeros(shape) for shape in self.shapes]
        if self._has_bias[-1]:
            layers[-1][0] = self._location
        return join(layers)
