"""What is read off a network's outputs: the mean, the linear predictor, or the mean's logarithm or link."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.genmod import families as glm

from nnstat.arrays import Floats
from nnstat.network.families import Family, LeastSquares
from nnstat.outcome import Outcome


@dataclass(frozen=True, eq=False)
class Readout:
    """A function of the outputs.

    Attributes
    ----------
    outcome
    which : {"mean", "linear"}
    logarithm
        Whether its logarithm is taken.
    """

    outcome: Outcome
    which: str
    logarithm: bool = False

    def __post_init__(self) -> None:
        if self.which not in ("mean", "linear"):
            raise ValueError(f"which must be 'mean' or 'linear', not {self.which!r}.")

    @property
    def names(self) -> tuple[Any, ...]:
        """A label for each of the k values."""
        return self.outcome.means if self.which == "mean" else self.outcome.outputs

    def values(self, family: Family, outputs: Floats) -> Floats:
        """The values (k, n) at outputs (m, n)."""
        values = family.mean(outputs) if self.which == "mean" else family.linear(outputs)
        return np.log(np.abs(values)) if self.logarithm else values

    def slopes(self, family: Family, outputs: Floats) -> Floats:
        """The derivatives (m, k, n) of `values` by the outputs."""
        if self.which == "mean" and not isinstance(family, LeastSquares):
            slopes = family.mean_slope(outputs)
        else:
            slopes = np.broadcast_to(family.output_map.T[:, :, None], (len(outputs), *outputs.shape))
        return slopes / replace(self, logarithm=False).values(family, outputs) if self.logarithm else slopes

    def for_changes(self, family: Family) -> Family:
        """The family without any constant that cancels from a difference of values, and would cost it digits."""
        is_additive = not self.logarithm and (self.which == "linear" or isinstance(family, LeastSquares))
        return replace(family, location=0 * family.location) if is_additive else family

    @property
    def link(self) -> glm.links.Link:
        """The scale on which intervals are symmetric. For each of several classes it is the log odds."""
        return self.outcome.base.link if self.which == "mean" else glm.links.Identity()

    def linked(self, family: Family, outputs: Floats) -> tuple[Floats, Floats]:
        """The link (k, n) of the values, with its derivatives (m, k, n), exact even where a chance rounds to 1."""
        if not (self.outcome.is_multinomial and self.which == "mean"):
            linear = replace(self, which="linear")
            return linear.values(family, outputs), linear.slopes(family, outputs)
        chances, coding = family.mean(outputs), family.coding  # type: ignore[attr-defined]
        others = 1 - np.eye(len(chances))
        rest = others @ chances
        return np.log(chances / rest), coding.T[:, :, None] - (coding.T[:, None] * others) @ chances / rest

    def unlinked(self, linked: Floats) -> Floats:
        """The values whose link this is."""
        return expit(linked) if type(self.link) is glm.links.Logit else self.link.inverse(linked)

    def stretch(self, linked: Floats) -> Floats:
        """The size of the derivative of `unlinked`."""
        is_logit = type(self.link) is glm.links.Logit
        return expit(linked) * expit(-linked) if is_logit else np.abs(self.link.inverse_deriv(linked))

    def limits(self, linked: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The lower and upper limits of values, from a symmetric interval of their link, within their range."""
        ends = [linked - margin, linked + margin]
        if isinstance(self.link, glm.links.Power) and self.link.power != 1:  # monotone only on one side of zero
            ends = [np.where(end * linked < 0, 0 * linked, end) for end in ends]
        first, second = map(self.unlinked, ends)
        lower, upper = np.minimum(first, second), np.maximum(first, second)
        if self.which == "linear" or self.outcome.name == "gaussian":
            return lower, upper
        most = 1 if isinstance(self.outcome.base, glm.Binomial) else None
        return np.clip(lower, 0, most, out=lower), np.clip(upper, 0, most, out=upper)

    def columns(self, statistics: list[str]) -> pd.Index:
        """The columns of a table of statistics: under each output, if there are several."""
        if len(self.names) == 1:
            return pd.Index(statistics)
        return pd.MultiIndex.from_product([self.names, statistics], names=["output", "statistic"])
