"""Networks on one block of rows: the family's loss and its derivatives by the weights."""

import numpy as np

from nnstat.arrays import Floats
from nnstat.fitting.rows import Rows
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family
from nnstat.network.forward import Forward


class Patch:
    """A batch of networks on one block of rows."""

    def __init__(self, architecture: Architecture, family: Family, rows: Rows, params: Floats) -> None:
        self.family, self.rows = family, rows
        self.forward = Forward(architecture, params, rows.x)
        self._working: tuple[Floats, Floats] | None = None
        self._information: Floats | None = None

    @property
    def outputs(self) -> Floats:
        """The outputs (..., m, n), with the offset."""
        return self.forward.outputs if self.rows.offset is None else self.forward.outputs + self.rows.offset

    def output_equations(self) -> Floats:
        """For least squares: the products of the output layer's sources with themselves, then with the residuals."""
        sources, weights = self.forward.sources[-1], self.rows.root_weights
        both = np.concatenate([sources, self.rows.y - self.outputs], axis=-2)
        return (sources if weights is None else sources * weights**2) @ both.swapaxes(-1, -2)

    def deviances(self) -> Floats:
        """The deviance of each response, (..., responses)."""
        return self.family.deviances(self.outputs, self.rows.y) @ self.rows.weights

    @property
    def working(self) -> tuple[Floats, Floats]:
        """The family's score and root information, with the rows' weights."""
        if self._working is None:
            score, root = self.family.working(self.outputs, self.rows.y)
            weights = self.rows.root_weights
            self._working = (score, root) if weights is None else (score * weights**2, root * weights)
        return self._working

    def seeds(self, count: int) -> Floats:
        """The root information, cut to `count` random mixtures of its columns if it has more. RR' keeps its mean."""
        root = self.working[1]
        if root.shape[-2] <= count:
            return root
        signs = np.random.default_rng(root.shape[-1]).integers(0, 2, (count, *root.shape[-2:])) - 0.5
        return np.einsum("...mrn,srn->...msn", root, (signs * 2 / np.sqrt(count)).astype(root.dtype))

    def jacobian(self, seeds: Floats) -> Floats:
        """The Jacobian for the seeds, as a matrix (..., P, seeds * rows)."""
        jacobian = self.forward.jacobian(seeds)
        return jacobian.reshape(jacobian.shape[:-2] + (-1,))

    def gram(self, seeds: Floats) -> Floats:
        """J'WJ, given the root of W."""
        jacobian = self.jacobian(seeds)
        return jacobian @ jacobian.swapaxes(-1, -2)

    def pull_weighted(self, values: Floats) -> Floats:
        """J'Wu for values u (..., m, n) on the outputs."""
        root = self.working[1]
        if root.shape[-2] > 1:
            along = np.einsum("...mrn,...mn->...rn", root, values)
            return self.forward.pull(np.einsum("...mrn,...rn->...mn", root, along))
        if self._information is None:
            self._information = root[..., 0, :] ** 2
        return self.forward.pull(self._information * values)
