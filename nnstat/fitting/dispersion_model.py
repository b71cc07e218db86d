"""The log dispersion as a second linear predictor, which may enter the main fit as the rows' precisions."""

from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.predictor.scaling import Scaling


@dataclass(frozen=True, eq=False)
class DispersionModel:
    """Each row's dispersion, as a multiple of the average one.

    Attributes
    ----------
    network
        Its output is the logarithm of that multiple.
    columns
        Those that it reads of the main design's columns, followed by any that the main design lacks.
    reads_fit
        Whether its last input is the main linear predictor, on which a dispersion most often depends.
    limits : (2,)
        The least and the greatest output. New rows are not taken to be quieter or noisier than any that were seen.
    factor : (weights, k)
        The covariance of the reported weights is ``factor @ factor.T``.
    edf
        The effective number of parameters, beyond that of a constant dispersion.
    weighs
        Whether the main fit weighed its rows by their precisions. If not, only its errors allow for the dispersion.
    """

    network: Network
    columns: Integers
    reads_fit: bool
    limits: Floats
    factor: Floats
    edf: float
    weighs: bool = True

    @property
    def names(self) -> list[str]:
        """The name of each reported weight."""
        prefix = self.network.family.responses[0]
        return [name if name.startswith(f"{prefix}:") else f"{prefix} {name}" for name in self.network.unit_map.names]

    @property
    def reported(self) -> Floats:
        """The weights in the data's own units."""
        return self.network.unit_map.to_raw(self.network.params)

    def with_reported(self, reported: Floats) -> "DispersionModel":
        """The inverse of `reported`."""
        return replace(self, network=replace(self.network, params=self.network.unit_map.to_standard(reported)))

    @property
    def n_estimates(self) -> int:
        """The number of standardised weights."""
        return len(self.network.params)

    def by_reported(self, derivatives: Floats) -> Floats:
        """Derivatives (weights, ...) by the standardised weights, as derivatives by the reported ones."""
        return self.network.unit_map.standard_changes(np.eye(len(self.names))) @ derivatives

    def multiples(self, linear: Floats, exog: Floats, outside: Floats | None) -> Floats:
        """The multiple (n,) for one block of rows, given their main linear predictor (1, n)."""
        inputs = dispersion_inputs(self.columns, linear if self.reads_fit else None, exog, outside)
        return np.exp(np.clip(self.network.forward(inputs)[1][0], *self.limits))

    def jacobian(self, linear: Floats, exog: Floats, outside: Floats | None) -> Floats:
        """The derivatives (weights, n) of the logarithms of `multiples`."""
        inputs = dispersion_inputs(self.columns, linear if self.reads_fit else None, exog, outside)
        return self.network.forward(inputs)[0].jacobian(np.ones((1, 1, len(exog)))).reshape(-1, len(exog))

    def at(self, main: Network, exog: Floats, offset: Floats | None, outside: Floats | None) -> Floats:
        """The multiple (n,) for one block of design rows."""
        return self.multiples(main.family.linear(main.forward(exog, offset)[1]), exog, outside)

    def at_standardised(self, scaling: Scaling, x: Floats, linear: Floats) -> Floats:
        """`multiples` from the main network's standardised inputs, which must be all that the dispersion reads."""
        return self.multiples(linear, scaling.unstandardise(x), None)

    def weighted(self, main: Network, block: Observations) -> Observations:
        """Rows with their precisions divided by their multiples."""
        return block.with_precisions(main.family, 1 / self.at(main, block.exog, block.offset, block.dispersion_exog))

    def evened(self, main: Network, average: float, block: Observations) -> Observations:
        """Rows that are `weighted`, each made to count as much as one whose multiple is the `average`."""
        multiples = self.at(main, block.exog, block.offset, block.dispersion_exog)
        return replace(block, weights=block.weights * multiples / average)


def dispersion_inputs(columns: Integers, linear: Floats | None, exog: Floats, outside: Floats | None) -> Floats:
    """The design rows (n, inputs) of a dispersion's network."""
    chosen = (exog if outside is None else np.hstack([exog, outside]))[:, columns]
    return chosen if linear is None else np.hstack([chosen, linear.T])
