"""The deviance and its derivatives at given weights, accumulated over blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nnstat.arrays import Floats
from nnstat.blocks import jacobian_blocks, row_blocks, sum_blocks
from nnstat.fitting.curvature import Curvature, Dense, Kronecker
from nnstat.fitting.rows import Rows
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family, LeastSquares
from nnstat.network.forward import Forward

_KEPT_CELLS = 2**23  # forward passes larger than this are recomputed rather than held
_ALWAYS_EXACT = 110  # up to this many weights, forming J'WJ is cheaper than a few products with it
_OUTPUT_DAMPING = [1e-5, 1e-9]
_CHEAP = 4e7  # and so it is below this many operations
_WIDEST_DENSE = 900
_ROWS_PER_WEIGHT = 8  # a sample this large makes a good preconditioner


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


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows and the family that scores them."""

    family: Family
    rows: Rows

    @cached_property
    def blocks(self) -> list[Rows]:
        """The rows, cut for passes that do not form the Jacobian."""
        return [self.rows[block] for block in row_blocks(len(self.rows))]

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
        root = self.family.working(outputs, self.rows.y[:, :1])[1]
        return float(np.sum(root**2) / len(root) * self.rows.weights.sum())


class Point:
    """A batch (B, P) of networks of one shape, evaluated on a problem. Derivatives are computed on first use.

    Given a `penalty`, and least squares, the output weights are first replaced by the best ones for the hidden units.
    """

    def __init__(
        self, problem: Problem, architecture: Architecture, params: Floats, penalty: Floats | None = None
    ) -> None:
        self.problem, self.architecture, self.params = problem, architecture, params
        rows, size, outputs = len(problem.rows), architecture.n_params, architecture.n_outputs
        keep = rows * (sum(architecture.hidden) + outputs**2) <= _KEPT_CELLS
        self._patches: dict[int, Patch] | None = {} if keep else None
        self._curvature: Curvature | None = None
        self._gradient: Floats | None = None
        self.is_dense = size <= _WIDEST_DENSE or len(params) > 1
        is_cheap = size <= _ALWAYS_EXACT or rows * outputs * size**2 <= _CHEAP or len(params) > 1
        self.is_exact = self.is_dense and (is_cheap or not architecture.hidden and outputs == 1)
        if penalty is not None and architecture.hidden and isinstance(problem.family, LeastSquares):
            self._solve_output_layer(penalty)
        self.deviances = self.total(Patch.deviances)
        self.deviance = self.deviances.sum(axis=-1)

    def moved(self, params: Floats, penalty: Floats | None = None) -> "Point":
        """Other weights for the same shape."""
        return Point(self.problem, self.architecture, params, penalty)

    def _solve_output_layer(self, penalty: Floats) -> None:
        where, (count, outputs) = self.architecture.slices[-1], self.architecture.shapes[-1]
        equations = self.total(Patch.output_equations)
        decay = penalty[where].reshape(count, outputs) / self.problem.family.precision
        right = equations[..., count:] - decay * self.params[:, where].reshape(-1, count, outputs)
        rounding = _OUTPUT_DAMPING[self.problem.rows.x.dtype == float] * self.problem.information
        ridges = (decay.T + rounding)[:, :, None] * np.eye(count)
        change = np.linalg.solve(equations[:, None, :, :count] + ridges, right.swapaxes(1, 2)[..., None])
        change = change[..., 0].swapaxes(1, 2)
        self.params = self.params.copy()
        self.params[:, where] += change.reshape(len(change), -1)
        for patch in (self._patches or {}).values():
            patch.forward.move_output_layer(change)

    def patch(self, rows: Rows) -> Patch:
        """The networks on some of the rows."""
        if self._patches and rows is self.problem.rows and len(self.problem.blocks) == 1:
            return self._patches[0]
        return Patch(self.architecture, self.problem.family, rows, self.params)

    def total(self, function: Callable[[Patch], Any]) -> Floats:
        """Sum a function over all the rows."""
        blocks, kept = self.problem.blocks, self._patches

        def on_block(index: int) -> Any:
            if kept is None:
                return function(self.patch(blocks[index]))
            if index not in kept:
                kept[index] = self.patch(blocks[index])
            return function(kept[index])

        return on_block(0) if len(blocks) == 1 else sum_blocks(on_block, range(len(blocks)))

    @property
    def gradient(self) -> Floats:
        """The score (B, P): -1/2 the deviance's gradient."""
        if self._gradient is None:
            self._gradient = self.total(lambda patch: patch.forward.pull(patch.working[0]))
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
            share = self.problem.rows.weights.sum() / rows.weights.sum() if rows is not self.problem.rows else 1
            if self.is_dense:
                gram = self.gram(rows, seeds)
                self._curvature = Dense(gram if share == 1 else share * gram, rows.x.dtype == np.float32)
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
        patch, share = self.patch(rows), self.problem.rows.weights.sum() / rows.weights.sum()
        sources = [values.reshape(values.shape[-2:]) for values in patch.forward.sources]
        deltas = [delta.reshape(delta.shape[-3], -1) for delta in patch.forward.deltas(patch.seeds(1))]
        return Kronecker(
            self.architecture,
            [(values @ values.T).astype(float) / values.shape[1] for values in sources],
            [share * (delta @ delta.T).astype(float) for delta in deltas],
        )
