"""The usual kind of family, in which each linear predictor is the link of one response's mean."""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families.base import Family
from nnstat.families.information import diagonal


class LinkedMean(Family):
    """``link(mean) = linear predictor``, from which the mean, its derivatives and its equation follow."""

    def mean(self, outputs: Floats) -> Floats:
        return self.link.inverse(self.linear(outputs))

    def mean_slope(self, outputs: Floats) -> Floats:
        return diagonal(self.output_scale[:, None] * self.link.inverse_deriv(self.linear(outputs)))

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        return self.linear(outputs), np.broadcast_to(self.output_map.T[:, :, None], (len(outputs), *outputs.shape))

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> None:
        return None

    @property
    def ratio_name(self) -> str:
        return {"logit": "Odds ratios", "log": "Ratios of means"}.get(self.link_name, super().ratio_name)
