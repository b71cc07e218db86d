"""What is minimised: a family's deviance on some rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import LARGE_SAMPLE
from nnstat.data.base import Data
from nnstat.data.rows import Rows
from nnstat.families import Family

_TYPICAL_ROWS = 256
LEAST_NOISE = 1e-12  # as a share of the response's variance
MOST_FITTED = 0.9  # of the observations, that an estimate of the dispersion takes the weights to use up


@dataclass(frozen=True, eq=False)
class Objective:
    """Rows, the family that scores them, and the share of all the observations that they are."""

    family: Family
    rows: Data[Rows]
    share: float = 1.0

    @cached_property
    def pilot(self) -> Rows:
        """The rows if they are in memory, and otherwise a large sample of them."""
        return self.rows.head(len(self.rows) if self.rows.local_blocks else LARGE_SAMPLE)

    def sampled(self, size: int) -> "Objective":
        """The objective on the first rows, in double precision."""
        return Objective(self.family, self.rows.head(size).astype("float64"))

    @property
    def is_single(self) -> bool:
        """Whether the rows are in single precision."""
        return self.pilot.is_single

    @cached_property
    def cells(self) -> float:
        """The number of observed values."""
        return self.rows.nobs * self.family.values_per_row

    @property
    def most_edf(self) -> float:
        """The most effective parameters that an estimate of the dispersion allows for."""
        return MOST_FITTED * self.cells

    @property
    def least_scale(self) -> float:
        """The floor on the dispersion, which data without noise reach."""
        return LEAST_NOISE * self.information / self.cells

    def dispersion(self, loss: Floats) -> Floats | float:
        """How much of the loss is one unit of the log-likelihood ratio."""
        return loss / self.cells if self.family.has_scale else 1.0

    def reweighted(self, precisions: Floats) -> "Objective":
        """The same rows with their precisions multiplied by the first of these, which are rounded as the rows are."""
        rows = self.pilot
        y, weights = self.family.reweighted(rows.y, rows.weights, precisions[: len(rows)].astype("float32"))
        return replace(self, rows=replace(rows, y=y, weights=weights))

    def weight_over(self, sample: Data[Rows]) -> float:
        """What takes a sum over some of the rows to an estimate of the sum over all."""
        return 1.0 if sample is self.rows else self.rows.total_weight / sample.total_weight

    @cached_property
    def null_outputs(self) -> Floats:
        """Roughly, the outputs of the model with a bias alone."""
        rows = self.pilot
        outputs = self.family.null_outputs(rows.y, rows.weights)
        return outputs if rows.offset is None else outputs - rows.offset @ rows.weights / rows.weights.sum()

    @cached_property
    def information(self) -> float:
        """The information about one output's bias: the natural size of J'WJ's entries."""
        y = self.pilot.y[:, :_TYPICAL_ROWS]
        outputs = self.family.null_outputs(self.pilot.y, self.pilot.weights)[:, None].repeat(y.shape[1], axis=1)
        root = self.family.information(outputs, y).root()
        typical = np.sum(root[..., :1] ** 2) + np.sum(root**2 - root[..., :1] ** 2) / y.shape[1]
        return float(typical / len(root) * self.rows.total_weight)
