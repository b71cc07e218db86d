"""The deviance and its derivatives at given weights, accumulated over blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nnstat.arrays import Floats
from nnstat.blocks import PASS_ROWS, jacobian_blocks, row_blocks, sum_blocks
from nnstat.fitting.curvature import Curvature, Dense, Kronecker
from nnstat.fitting.patch import Patch
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family
from nnstat.standard.rows import Rows

_KEPT_CELLS = 2**23  # forward passes larger than this are recomputed rather than held
_PASS_CELLS = 2**20  # of the inputs, in one block
_ALWAYS_EXACT = 110  # up to this many weights, forming J'WJ is cheaper than a few products with it
_CHEAP = 4e7  # and so it is below this many operations
_WIDEST_DENSE = 900
_ROWS_PER_WEIGHT = 8  # a sample this large makes a good preconditioner
_REGRESSION_DAMPING = {"float32": 1e-5, "float64": 1e-9}  # above the rounding in the units' cross-products


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows, the family that scores them, and the share of all the observations that they are."""

    family: Family
    rows: Rows
    share: float = 1.0

    @cached_property
    def blocks(self) -> list[Rows]:
        """The rows, cut for passes that do not form the Jacobian."""
        size = int(np.clip(_PASS_CELLS // len(self.rows.x), 4096, PASS_ROWS))
        return [self.rows[block] for block in row_blocks(len(self.rows), size)]

    def weight_over(self, sample: Rows) -> float:
        """What takes a sum over some of the rows to an estimate of the sum over all."""
        return 1.0 if sample is self.rows else self.rows.weights.sum() / sample.weights.sum()

    @cached_property
    def null_outputs(self) -> Floats:
        """Roughly, the outputs of the model with a bias alone."""
        outputs = self.family.null_outputs(self.rows.y, self.rows.weights)
        offset = self.rows.offset
        return outputs if offset is None else outputs - offset @ self.rows.weights / self.rows.weights.sum()

    @cached_property
    def information(self) -> float:
        """The information about one output's bias: the natural size of J'WJ's entries."""
        outputs = self.family.null_outputs(self.rows.y, self.rows.weights)[:, None]
        root = self.family.information(outputs).root()
        return float(np.sum(root**2) / len(root) * self.rows.weights.sum())


class Point:
    """A batch (B, P) of networks of one shape, evaluated on a problem. Derivatives are computed on first use.

    Given a `regression`, the output weights are first replaced by the best ones for the hidden units.
    """

    def __init__(
        self, problem: Problem, architecture: Architecture, params: Floats, regression: "OutputRegression | None" = None
    ) -> None:
        self.problem, self.architecture, self.params = problem, architecture, params
        rows, size, outputs = len(problem.rows), architecture.n_params, architecture.n_outputs
        keep = rows * (sum(architecture.hidden) + 3 * outputs) <= _KEPT_CELLS
        self._patches: dict[int, Patch] | None = {} if keep else None
        self._curvature: Curvature | None = None
        self._gradient: Floats | None = None
        self.work = rows * outputs * size**2  # the operations in J'WJ
        self.is_dense = size <= _WIDEST_DENSE or len(params) > 1
        is_cheap = size <= _ALWAYS_EXACT or self.work <= _CHEAP or len(params) > 1
        self.is_exact = self.is_dense and (is_cheap or not architecture.hidden and outputs == 1)
        if regression:
            output_weights = params[:, architecture.slices[-1]]
            change = regression.change(self.total(Patch.output_equations), output_weights)
            for patch in (self._patches or {}).values():
                patch.forward.move_output_layer(change)
            output_weights += change.reshape(len(change), -1)
        self.deviances = self.total(Patch.deviances)
        self.deviance = self.deviances[:, 0] if outputs == 1 else self.deviances.sum(axis=-1)

    def moved(self, params: Floats, regression: "OutputRegression | None" = None) -> "Point":
        """Other weights for the same shape."""
        return Point(self.problem, self.architecture, params, regression)

    def patch(self, rows: Rows) -> Patch:
        """The networks on some of the rows."""
        if self._patches and rows is self.problem.blocks[0]:
            return self._patches[0]
        return Patch(self.architecture, self.problem.family, rows, self.params)

    def total(self, function: Callable[[Patch], Any]) -> Floats:
        """Sum a function over all the rows."""
        count = len(self.problem.blocks)
        return function(self._block(0)) if count == 1 else sum_blocks(lambda i: function(self._block(i)), range(count))

    def _block(self, index: int) -> Patch:
        kept = {} if self._patches is None else self._patches
        if index not in kept:
            kept[index] = Patch(self.architecture, self.problem.family, self.problem.blocks[index], self.params)
        return kept[index]

    @property
    def gradient(self) -> Floats:
        """The score (B, P): -1/2 the deviance's gradient."""
        if self._gradient is None:
            self._gradient = self.total(lambda patch: patch.forward.pull(patch.score))
        return self._gradient

    @property
    def sample(self) -> tuple[Rows, int]:
        """The rows, and the number of seeds for each, that the curvature is built from."""
        rows = self.problem.rows
        if self.is_exact:
            return rows, self.architecture.n_outputs
        wanted = _ROWS_PER_WEIGHT * min(self.architecture.n_params, _WIDEST_DENSE)
        return rows[:wanted], -(-wanted // len(rows)) if self.is_dense else 1

    @property
    def curvature(self) -> Curvature:
        """J'WJ, exact where that is cheap and otherwise good enough to precondition and to count parameters."""
        if self._curvature is None:
            rows, seeds = self.sample
            if self.is_dense:
                gram, share = self.gram(rows, seeds), self.problem.weight_over(rows)
                self._curvature = Dense(gram if share == 1 else share * gram, rows.is_single)
            else:
                self._curvature = self.layerwise_curvature(rows)
        return self._curvature

    def gram(self, rows: Rows, seeds: int) -> Floats:
        """J'WJ (B, P, P) over some rows, never holding a large Jacobian whole."""

        def on_block(block: slice) -> Floats:
            patch = self.patch(rows[block])
            return patch.gram(patch.seeds(seeds))

        return sum_blocks(on_block, jacobian_blocks(len(rows), self.params.size * seeds))

    def product(self, vector: Floats) -> Floats:
        """J'WJ v, exactly and without the matrix."""
        return self.total(lambda patch: patch.pull_weighted(patch.forward.tangents(vector)[-1]))

    def layerwise_curvature(self, rows: Rows) -> Kronecker:
        """The Kronecker approximation to J'WJ, from some of the rows."""
        patch, share = self.patch(rows), self.problem.weight_over(rows)
        sources = [values.reshape(-1, len(rows)) for values in patch.forward.sources]
        deltas = [delta.reshape(-1, len(rows)) for delta in patch.forward.deltas(patch.seeds(1))]
        return Kronecker(
            self.architecture,
            [(values @ values.T).astype(float) / len(rows) for values in sources],
            [share * (delta @ delta.T).astype(float) for delta in deltas],
        )


class OutputRegression:
    """The ridge regression of least-squares responses on the output layer's sources."""

    def __init__(self, point: Point, penalty: Floats) -> None:
        problem, shape = point.problem, point.architecture.shapes[-1]
        self._decay = penalty[point.architecture.slices[-1]].reshape(shape) / problem.family.precision
        damping = _REGRESSION_DAMPING[problem.rows.x.dtype.name] * problem.information
        self._ridges = (self._decay.T + damping)[:, :, None] * np.eye(shape[0])

    def change(self, equations: Floats, weights: Floats) -> Floats:
        """The change (B, sources, m) that takes the output weights to their best, given `Patch.output_equations`."""
        count = len(self._decay)
        right = equations[..., count:] - self._decay * weights.reshape(len(weights), count, -1)
        change = np.linalg.solve(equations[:, None, :, :count] + self._ridges, right.swapaxes(1, 2)[..., None])
        return change[..., 0].swapaxes(1, 2)
