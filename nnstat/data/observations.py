"""Rows in their own units and order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import InMemory
from nnstat.data.rows import Rows
from nnstat.design.frames.columns import take
from nnstat.families import Family
from nnstat.predictor.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Observations(InMemory["Observations"]):
    """Data in its own units and order.

    Attributes
    ----------
    exog : (n, columns)
    endog : (k, n)
        The response, as the family observes it: proportions for a binomial, class codes for a multinomial.
    weights : (n,)
        Frequency times variance weight times trials.
    counts : (n,)
        Frequency or sampling weights, and zero for rows of no weight.
    offset : (n,), optional
        On the scale of the linear predictor, exposure included.
    trials : (n,), optional
        For a grouped binomial response.
    clusters : (n,), optional
        Codes of groups whose errors may be correlated.
    columns
        Any further values that must follow their rows into a block.
    dispersion_exog : (n, columns), optional
        The design of a modelled dispersion, if it has columns that `exog` lacks.
    """

    exog: Floats
    endog: Floats
    weights: Floats
    counts: Floats
    offset: Floats | None = None
    trials: Floats | None = None
    clusters: Integers | None = None
    columns: Mapping[Any, Any] = field(default_factory=dict)
    dispersion_exog: Floats | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: slice | Integers) -> "Observations":
        if self.is_whole(which):
            return self
        optional: list[Any] = [v if v is None else v[which] for v in (self.offset, self.trials, self.clusters)]
        optional.append({name: take(column, which) for name, column in self.columns.items()})
        optional.append(None if self.dispersion_exog is None else self.dispersion_exog[which])
        return Observations(self.exog[which], self.endog[:, which], self.weights[which], self.counts[which], *optional)

    @property
    def n_columns(self) -> int:
        return self.exog.shape[1]

    @property
    def unit_weights(self) -> Floats:
        """The weight of one observation in each row; 0 where there is none."""
        return self.weights / self.safe_counts

    @property
    def sizes(self) -> Floats:
        """How many observations each row stands for, a binomial trial being one."""
        return self.counts if self.trials is None else self.counts * self.trials

    def with_precisions(self, family: Family, precisions: Floats) -> "Observations":
        """The same rows, with each one's dispersion divided by a number."""
        endog, weights = family.weighted(self.endog, precisions)
        return replace(self, endog=endog, weights=self.weights * weights)

    def standardised(self, scaling: Scaling, family: Family) -> Rows:
        """The same rows as the network reads them. One of no weight is at the centre, so that it cannot overflow."""
        x = scaling.standardise(self.exog)
        if not self.weights.all():
            x[1:, self.weights == 0] = 0
        offset = family.encode_offset(self.offset)
        return Rows(x, family.encode(self.endog), self.weights, self.counts, offset, self.clusters)
