"""A model as one linear predictor for each parameter of its distribution that depends on the inputs."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.dispersion_model import DispersionModel
from nnstat.fitting.network import Network


@dataclass(frozen=True, eq=False)
class Predictors:
    """The predictors of a model, whose reported estimates stand one after another.

    Attributes
    ----------
    location
        The family's own linear predictors, with its ancillary parameters.
    dispersion
        The log dispersion, unless that is constant.
    """

    location: Network
    dispersion: DispersionModel | None = None

    @property
    def each(self) -> tuple[Network | DispersionModel, ...]:
        """The predictors that the model has."""
        return (self.location,) if self.dispersion is None else (self.location, self.dispersion)

    @property
    def names(self) -> list[str]:
        """The name of each reported estimate."""
        return [name for each in self.each for name in each.names]

    @property
    def reported(self) -> Floats:
        """The estimates in the data's own units."""
        return np.concatenate([each.reported for each in self.each])

    def split(self, values: Floats) -> list[Floats]:
        """Values (..., reported estimates), cut into those of each predictor."""
        return np.split(values, np.cumsum([len(each.names) for each in self.each])[:-1], axis=-1)

    def with_reported(self, reported: Floats) -> "Predictors":
        """The inverse of `reported`."""
        moved: list[Any] = [each.with_reported(own) for each, own in zip(self.each, self.split(reported))]
        return Predictors(*moved)

    def with_precisions(self, data: Data[Observations]) -> Any:
        """Rows as the likelihood of the `location` reads them: with the precisions that the dispersion gives."""
        return data if self.dispersion is None else data.transformed(partial(self.dispersion.weighted, self.location))
