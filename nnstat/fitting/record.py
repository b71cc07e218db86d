"""What a fit is: plain records of standardised networks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnstat.arrays import Floats
from nnstat.blocks import map_blocks, row_blocks
from nnstat.fitting.patch import Patch
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family
from nnstat.network.forward import Forward
from nnstat.standard.prepare import Observations
from nnstat.standard.reporting import Reporting
from nnstat.standard.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Network:
    """One fitted function.

    Attributes
    ----------
    architecture, scaling, family
    params : (P,)
        Standardised tanh weights.
    penalty : (P,)
        The decay on each weight, in units of the deviance.
    inflation : float
        How much noisier than the family assumes the data were taken to be when the decay was estimated.
    """

    architecture: Architecture
    scaling: Scaling
    family: Family
    params: Floats
    penalty: Floats
    inflation: float = 1.0

    @cached_property
    def reporting(self) -> Reporting:
        """The map to weights in the data's own units."""
        return Reporting(self.architecture, self.scaling, self.family)

    def forward(self, exog: Floats, offset: Floats | None = None) -> tuple[Forward, Floats]:
        """The forward pass on one block of design rows (n, columns), and its outputs (m, n) with the offset."""
        forward = Forward(self.architecture, self.params, self.scaling.standardise(exog))
        shift = self.family.encode_offset(offset)
        return forward, forward.outputs if shift is None else forward.outputs + shift

    def patch(self, data: Observations) -> Patch:
        """The network on one block of observations."""
        return Patch(self.architecture, self.family, data.standardised(self.scaling, self.family), self.params)

    def predict(self, exog: Floats, offset: Floats | None = None, linear: bool = False) -> Floats:
        """The mean or the linear predictor (k, n), in the data's own units, for any number of design rows."""
        finish = self.family.linear if linear else self.family.mean

        def on_block(block: slice) -> Floats:
            return finish(self.forward(exog[block], None if offset is None else offset[block])[1])

        return np.concatenate(list(map_blocks(on_block, row_blocks(len(exog)))), axis=1)


@dataclass(frozen=True)
class Trial:
    """One size on the search's path. Smaller criteria are better."""

    hidden: tuple[int, ...]
    rows: int
    edf: float
    deviance: float
    criterion: float


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome of fitting.

    Attributes
    ----------
    networks
        The chosen network, then, if the size was chosen from the data, the rivals that its intervals consult.
    decay : (groups,), optional
        The estimated decay of each group of `search.decay`; None where the penalty is a number.
    path
        The sizes tried.
    converged, steps
        Of the final refinement.
    separated
        Whether the inputs separate the classes, wholly or in part.
    """

    networks: tuple[Network, ...]
    decay: Floats | None
    path: tuple[Trial, ...]
    converged: bool
    steps: int
    separated: bool
