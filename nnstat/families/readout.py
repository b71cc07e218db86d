"""What is read off a network's outputs: the mean, the linear predictor or another quantity, or its logarithm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats
from nnstat.families.base import Family
from nnstat.families.quantity import Quantity


@dataclass(frozen=True, eq=False)
class Readout:
    """A function of the outputs.

    Attributes
    ----------
    family
    which
        "mean", "linear", or another of the family's quantities.
    logarithm
        Whether its logarithm is taken.
    given
        The quantity, if it is not the family's own.
    """

    family: Family
    which: Any
    logarithm: bool = False
    given: Quantity | None = None

    def __post_init__(self) -> None:
        _ = self.quantity  # which refuses an unknown one

    @cached_property
    def quantity(self) -> Quantity | None:
        """What is read off, unless that is the plain mean or linear predictors."""
        return self.given or self.family.quantity(self.which)

    @property
    def names(self) -> tuple[Any, ...]:
        """A label for each of the k values."""
        if self.quantity:
            return self.quantity.names or self.family.responses[:1]
        return self.family.mean_names if self.which == "mean" else self.family.output_names

    @property
    def label(self) -> str:
        """What the values are, after "effects on"."""
        if self.quantity:
            return self.quantity.label
        return self.family.mean_label if self.which == "mean" else "the linear predictor"

    @property
    def ratio_name(self) -> str | None:
        """What the exponentials of effects are called; None where they mean nothing."""
        if self.quantity:
            return self.quantity.ratio_name
        return self.family.ratio_name if self.which == "linear" else None

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.quantity:
            return self.quantity.bounds
        return self.family.bounds if self.which == "mean" else (-np.inf, np.inf)

    @property
    def is_affine(self) -> bool:
        """Whether the values are an affine function of the outputs."""
        return not (self.logarithm or self.quantity) and (self.which == "linear" or self.family.is_quadratic)

    def values(self, outputs: Floats) -> Floats:
        """The values (k, n) at outputs (m, n)."""
        if self.quantity:
            values = self.unlinked(np.atleast_2d(self.quantity.linked(outputs)[0]))
        else:
            values = self.family.mean(outputs) if self.which == "mean" else self.family.linear(outputs)
        return np.log(np.abs(values)) if self.logarithm else values

    def slopes(self, outputs: Floats) -> Floats:
        """The derivatives (m, k, n) of `values` by the outputs."""
        if self.quantity:
            return self.linearised(outputs)[1]
        if self.logarithm:
            plain = replace(self, logarithm=False)
            return plain.slopes(outputs) / plain.values(outputs)
        if self.is_affine:
            return np.broadcast_to(self.family.output_map.T[:, :, None], (len(outputs), *outputs.shape))
        return self.family.mean_slope(outputs)

    def ancillary_slopes(self, outputs: Floats) -> Floats:
        """The derivatives (e, k, n) of `values` by the family's ancillary parameters."""
        if self.quantity:
            return self.linearised(outputs)[2]
        slopes = self.family.by_ancillary(lambda family: replace(self, family=family).values(outputs))
        return slopes.reshape(-1, len(self.names), outputs.shape[-1])

    def linearised(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """`values`, `slopes` and `ancillary_slopes`, for which a quantity is evaluated once."""
        if not self.quantity:
            return self.values(outputs), self.slopes(outputs), self.ancillary_slopes(outputs)
        linked, slopes, by_ancillary = self.linked(outputs)
        values = self.unlinked(linked)
        stretch = self.stretch(linked) / (values if self.logarithm else 1)
        return np.log(np.abs(values)) if self.logarithm else values, slopes * stretch, by_ancillary * stretch

    def on_rows(self, x: Floats) -> "Readout":
        """The readout for rows with these standardised inputs, which may give a stratum or a modelled dispersion."""
        quantity = self.quantity
        return replace(self, given=quantity.on_rows(x)) if quantity and quantity.on_rows else self

    def for_changes(self) -> "Readout":
        """The readout without any constant that cancels from a difference of values, and would cost it digits."""
        if not self.is_affine:
            return self
        return replace(self, family=replace(self.family, location=0 * self.family.location))

    @property
    def link(self) -> links.Link:
        """The scale on which intervals are symmetric. For each of several classes it is the log odds."""
        if self.quantity:
            return self.quantity.link
        return self.family.mean_link if self.which == "mean" else links.Identity()

    def linked(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """The values' link (k, n), with its slopes by the outputs (m, k, n) and ancillary parameters (e, k, n)."""
        if self.quantity:
            values, slopes, known = self.quantity.linked(outputs)
            if known is None:
                known = self.family.by_ancillary(lambda family: self._under(family).linked(outputs)[0])
            shape = len(self.names), outputs.shape[-1]
            return values.reshape(shape), slopes.reshape(len(slopes), *shape), known.reshape(len(known), *shape)
        if self.which == "linear":
            return self.values(outputs), self.slopes(outputs), self.ancillary_slopes(outputs)
        values, slopes = self.family.linked_mean(outputs)
        by_ancillary = self.family.by_ancillary(lambda family: family.linked_mean(outputs)[0])
        return values, slopes, by_ancillary.reshape(len(by_ancillary), *values.shape)

    def _under(self, family: Family) -> Any:
        return replace(self, family=family).quantity

    def unlinked(self, linked: Floats) -> Floats:
        """The values whose link this is."""
        return expit(linked) if type(self.link) is links.Logit else self.link.inverse(linked)

    def stretch(self, linked: Floats) -> Floats:
        """The size of the derivative of `unlinked`."""
        is_logit = type(self.link) is links.Logit
        return expit(linked) * expit(-linked) if is_logit else np.abs(self.link.inverse_deriv(linked))

    def limits(self, linked: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The lower and upper limits of values, from a symmetric interval of their link, within their range."""
        ends = [linked - margin, linked + margin]
        if isinstance(self.link, links.Power) and self.link.power != 1:  # monotone only on one side of zero
            ends = [np.where(end * linked < 0, 0 * linked, end) for end in ends]
        first, second = map(self.unlinked, ends)
        lower = np.minimum(first, second)
        upper = np.maximum(first, second)
        values = self.unlinked(linked)  # which some links let leave the range, and the interval then reaches them
        bounds = np.fmin(self.bounds[0], values), np.fmax(self.bounds[1], values)
        return np.clip(lower, *bounds, out=lower), np.clip(upper, *bounds, out=upper)

    def columns(self, statistics: list[str]) -> pd.Index:
        """The columns of a table of statistics: under each output, if there are several."""
        if len(self.names) == 1:
            return pd.Index(statistics)
        return pd.MultiIndex.from_product([self.names, statistics], names=["output", "statistic"])
