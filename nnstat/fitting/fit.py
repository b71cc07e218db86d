"""The outcome of fitting."""

from dataclasses import dataclass
from typing import Any

from nnstat._util.arrays import Floats
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.fitting.dispersion_model import DispersionModel
from nnstat.fitting.network import Network
from nnstat.fitting.predictors import Predictors


@dataclass(frozen=True)
class Trial:
    """One size on the search's path. Smaller criteria are better."""

    hidden: tuple[int, ...]
    rows: int
    edf: float
    deviance: float
    criterion: float
    member: str = "network"
    share: float = 1.0


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome of fitting.

    Attributes
    ----------
    networks
        The fitted function, which may be an average of several stacks of units; then any rivals, which have no weight
        in predictions and some in their intervals.
    decay : (groups,), optional
        The decay of each of the predictor's groups; None where none was estimated.
    path
        The sizes tried.
    converged, steps
        Of the final refinement.
    separated
        Whether some maximum-likelihood weights are infinite, as where the inputs separate the classes; or, under a
        link that lets the mean leave its range, on the boundary.
    dispersion_model
        How the dispersion depends on the inputs, if it does.
    """

    networks: tuple[Network, ...]
    decay: Floats | None
    path: tuple[Trial, ...]
    converged: bool
    steps: int
    separated: bool
    dispersion_model: DispersionModel | None = None

    @property
    def network(self) -> Network:
        """The fitted function."""
        return self.networks[0]

    @property
    def predictors(self) -> Predictors:
        """The fitted function, with the dispersion's if there is one."""
        return Predictors(self.network, self.dispersion_model)

    @property
    def separation(self) -> str:
        """What a user is told if it is `separated`."""
        if self.network.family.boundaries:
            return (
                "The likelihood is highest where some fitted means are at the bound of the family's range, so the "
                "tests and intervals are not reliable. The family's usual link keeps them inside it."
            )
        decider = "The penalty" if self.network.penalty.any() else "Where the fit stopped"
        return (
            f"{self.network.family.separation}, so some maximum-likelihood weights are infinite. {decider} decides how "
            "close to 0 and 1 the fitted probabilities come, and the tests and intervals are not reliable."
        )

    def weighted(self, data: Data[Observations]) -> Any:
        """Rows as the fit weighed them."""
        weighs = self.dispersion_model is not None and self.dispersion_model.weighs
        return self.predictors.with_precisions(data) if weighs else data
