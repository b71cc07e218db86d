"""What ordered and unordered classes share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from nnstat._util.arrays import Floats, Integers, every_class
from nnstat.families.base import Family
from nnstat.families.distributions.base import Categorical, PredictiveMoments, RowDistribution
from nnstat.families.outcome import Outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassFamily(Family):
    """A response that is observed as the codes of its levels, and whose mean is the probability of each."""

    is_canonical = True
    has_deviance = True
    bounds = (0, 1)
    default_loss = "log_loss"

    levels: tuple[Any, ...] = ()

    def observe(self, response: Outcome) -> tuple[Floats, None]:
        if response.levels:
            return response.values, None
        return np.searchsorted(np.array(self.levels, float), response.values).astype(float), None

    def row_kinds(self, endog: Floats) -> Integers:
        return endog[0].astype(int)

    def observed(self, endog: Floats) -> Floats:
        return (endog == np.arange(len(self.levels))[:, None]).astype(float)

    def variance(self, mean: Floats) -> Floats:
        return np.maximum(mean * (1 - mean), np.finfo(float).eps)

    def mean_deviances(self, observed: Floats, mean: Floats) -> Floats:
        return -2 * xlogy(every_class(observed), every_class(mean)).sum(axis=0, keepdims=True)

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        return Categorical(moments.mean)

    @property
    def mean_names(self) -> tuple[Any, ...]:
        return self.levels
