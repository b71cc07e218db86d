"""The deviance and its derivatives at given weights, accumulated over blocks of rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data, joined
from nnstat.data.rows import Rows
from nnstat.fitting.arrow import Arrow
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.curvature import Curvature, Dense, Factorisation, Kronecker
from nnstat.fitting.objective import Objective
from nnstat.predictor.layout import Predictor

_KEPT_CELLS = 2**23  # forward passes larger than this are recomputed rather than held
_ALWAYS_EXACT = 110  # up to this many weights, forming J'WJ is cheaper than a few products with it
_CHEAP = 2e7  # and so it is below this many operations
_WIDEST_DENSE = 900
_ROWS_PER_WEIGHT = 6  # a sample this large makes a good preconditioner
_REMOTE_FACTOR = 16  # how much larger it is for rows on Dask
# The size of a subsample whose second-order sums stand for those of all the rows.
_SAMPLED_ROWS_PER_WEIGHT = 100
_LEAST_SAMPLED = 16_384
_MOST_SAMPLED = 131_072
_SLIGHT = 1e-3  # a mean square change in the outputs that leaves a GLM's curvature as it was, for a search
_LEAST_RIDGE = 1e-13  # of the information, which keeps the curvature invertible
PINNED = 1e10  # of the information: a ridge that holds a weight where it is
_REGRESSION_DAMPING = {"float32": 1e-5, "float64": 1e-9}  # above the rounding in the units' cross-products


class Evaluation:
    """A batch (B, P) of networks of one shape, evaluated on an objective. Derivatives are computed on first use.

    Given a `regression`, the output weights are first replaced by the best ones for the hidden units.
    """

    def __init__(
        self, objective: Objective, predictor: Predictor, params: Floats, regression: "OutputRegression | None" = None
    ) -> None:
        self.objective = objective
        self.predictor = predictor
        self.params = params
        rows = len(objective.rows)
        size = predictor.n_weights
        outputs = predictor.n_outputs
        computed = predictor.shapes[-1][0] if len(predictor.components) > 1 else 0
        keep = rows * (sum(predictor.hidden) + computed + 3 * outputs) <= _KEPT_CELLS
        self._blocks = objective.rows.local_blocks if keep else []
        self._width = None if keep or not computed else computed  # so that a block's features stay in cache
        self._kept: dict[int, BlockEvaluation] = {}
        self._evaluate = partial(BlockEvaluation, predictor, objective.family, params=params)
        self._curvature: Curvature | None = None
        self._curved_at = params
        self._gradient: Floats | None = None
        self.work = rows * outputs * size**2  # the operations in J'WJ
        self.is_dense = size <= _WIDEST_DENSE or len(params) > 1
        is_cheap = size <= _ALWAYS_EXACT or self.work <= _CHEAP or len(params) > 1
        self.is_exact = self.is_dense and (is_cheap or not predictor.hidden and outputs == 1)
        if predictor.random:
            self.is_dense = self.is_exact = True
        if regression:
            output_weights = params[:, predictor.slices[-1]]
            change = regression.change(self.total(BlockEvaluation.output_equations), output_weights)
            for part in self._kept.values():
                part.forward.move_output_layer(change)
            output_weights += change.reshape(len(change), -1)
        self.deviances = self.total(BlockEvaluation.deviances) if self.is_kept else self._in_one_pass()
        self.deviance = self.deviances[:, 0] if outputs == 1 else self.deviances.sum(axis=-1)

    @property
    def is_kept(self) -> bool:
        """Whether the forward pass is held, so that further passes over the rows are cheap."""
        return bool(self._blocks)

    def _in_one_pass(self) -> Floats:
        """The deviances, and the derivatives that a step will need, since each pass starts anew from the rows."""
        if self.objective.rows.local_blocks or self.predictor.hidden or self.predictor.random or not self.is_exact:
            deviances, self._gradient = self.total(lambda part: (part.deviances(), part.gradient()))
            return deviances
        outputs = self.predictor.n_outputs
        deviances, self._gradient, gram = self.total(
            lambda part: (part.deviances(), part.gradient(), part.gram(part.seeds(outputs))), self.params.size * outputs
        )
        self._curvature = Dense(gram, self.objective.is_single)
        return deviances

    def moved(self, params: Floats, regression: "OutputRegression | None" = None) -> "Evaluation":
        """Other weights for the same shape."""
        moved = Evaluation(self.objective, self.predictor, params, regression)
        if moved._curvature is None and self._curves_alike(params):
            moved._curvature = self._curvature
            moved._curved_at = self._curved_at
        return moved

    def reparameterised(self, predictor: Predictor, params: Floats, gradient: Floats, arrow: Arrow) -> "Evaluation":
        """The same function with its random effects in other units, whose derivatives are known."""
        other = copy(self)
        other.predictor = predictor
        other.params = params
        other._kept = {}
        other._evaluate = partial(BlockEvaluation, predictor, self.objective.family, params=params)
        other._gradient = gradient
        other._curvature = arrow
        return other

    def _curves_alike(self, params: Floats) -> bool:
        """Whether the curvature in hand serves at other weights. Without hidden layers only W can change."""
        objective = self.objective
        curvature = self._curvature
        if curvature is None or self.predictor.hidden or len(params) > 1 or len(self.params) > 1:
            return False
        if objective.family.is_quadratic:
            return True
        if not (objective.is_single and isinstance(curvature, Dense)):
            return False
        step = (params - self._curved_at)[0]
        return bool(step @ curvature.matrices[0] @ step < _SLIGHT * objective.information)

    def evaluate(self, rows: Rows) -> BlockEvaluation:
        """The networks on some of the rows. Those on a whole block are kept."""
        if not any(rows is block for block in self._blocks):
            return self._evaluate(rows)
        if id(rows) not in self._kept:
            self._kept[id(rows)] = self._evaluate(rows)
        return self._kept[id(rows)]

    def total(self, function: Callable[[BlockEvaluation], Any], width: int | None = None) -> Any:
        """Sum a function over all the rows."""
        if self._kept and len(self._blocks) == 1 and width is None:
            return function(*self._kept.values())
        evaluate = self.evaluate if self._blocks else self._evaluate
        if len(self._blocks) == 1 and width is None:
            return function(evaluate(self._blocks[0]))
        return self.objective.rows.sum(lambda rows: function(evaluate(rows)), width or self._width)

    @property
    def gradient(self) -> Floats:
        """The score (B, P): -1/2 the deviance's gradient."""
        if self._gradient is None:
            self._gradient = self.total(BlockEvaluation.gradient)
        return self._gradient

    @cached_property
    def row_deviances(self) -> Floats:
        """The first network's deviance (n,) on one observation of each row."""

        def on_block(rows: Rows) -> Floats:
            unit = self.objective.family.deviances(self.evaluate(rows).outputs[0], rows.y)
            return unit.sum(axis=0) * rows.weights / rows.counts

        return joined(self.objective.rows, on_block, self._width)

    @property
    def sample(self) -> tuple[Data[Rows], int]:
        """The rows, and the number of seeds for each, that the curvature is built from."""
        rows = self.objective.rows
        if self.is_exact:
            return rows, self.predictor.n_outputs
        wanted = _ROWS_PER_WEIGHT * min(self.predictor.n_weights, _WIDEST_DENSE)
        if self.is_dense and not rows.local_blocks:  # a better preconditioner spares passes over remote rows
            wanted *= _REMOTE_FACTOR
        return rows.head(wanted), -(-wanted // len(rows)) if self.is_dense else 1

    @property
    def curvature(self) -> Curvature:
        """J'WJ, exact where that is cheap and otherwise good enough to precondition and to count parameters."""
        if self._curvature is None:
            rows, seeds = self.sample
            if self.predictor.random:
                gram, cross, own = self.total(BlockEvaluation.arrow)
                self._curvature = Arrow.of(self.predictor, gram, cross, own, self.objective.is_single)
            elif self.is_dense:
                gram = self.gram(rows, seeds)
                share = self.objective.weight_over(rows)
                self._curvature = Dense(gram if share == 1 else share * gram, self.objective.is_single)
            else:
                self._curvature = self.layerwise_curvature(rows.head(len(rows)))
        return self._curvature

    @property
    def arrow(self) -> Arrow:
        """The `curvature` of a predictor that has random effects."""
        assert isinstance(self.curvature, Arrow)
        return self.curvature

    def ridge(self, penalty: Floats) -> Floats:
        """One network's penalty, with enough more to invert the curvature, and to pin what a sign holds at 0."""
        signs = self.predictor.signs
        is_pinned = False if signs is None else (signs != 0) & (self.params[0] == 0)
        return penalty + (_LEAST_RIDGE + PINNED * is_pinned) * self.objective.information

    def factorise(self, penalty: Floats) -> Factorisation:
        """One network's J'WJ plus its `ridge`."""
        return self.curvature.factorise(self.ridge(penalty)[None])

    def gram(self, rows: Data[Rows], seeds: int) -> Floats:
        """J'WJ (B, P, P) over some rows, never holding a large Jacobian whole."""
        evaluate = self.evaluate if self._blocks else self._evaluate

        def on_block(block: Rows) -> Floats:
            part = evaluate(block)
            return part.gram(part.seeds(seeds))

        return rows.sum(on_block, self.params.size * seeds)

    def product(self, vector: Floats) -> Floats:
        """J'WJ v, without the matrix."""
        return self._second_order(lambda part: part.weighted_vjp(part.forward.jvp(vector)))

    def geodesic_term(self, velocity: Floats) -> Floats:
        """J'W f_vv, where f_vv is the outputs' second derivative along a velocity."""
        return self._second_order(lambda part: part.weighted_vjp(part.forward.second_derivative(velocity)))

    def _second_order(self, function: Callable[[BlockEvaluation], Floats]) -> Floats:
        """A sum that shapes a step but not where the steps end, and so can do without most of very many rows."""
        if self._on_subsample is None:
            return self.total(function)
        return self._on_subsample.total(function) * self.objective.weight_over(self._on_subsample.objective.rows)

    @cached_property
    def _on_subsample(self) -> "Evaluation | None":
        rows = self.objective.rows
        size = min(max(_SAMPLED_ROWS_PER_WEIGHT * self.params.size, _LEAST_SAMPLED), _MOST_SAMPLED)
        if self.is_exact or not self.objective.is_single or len(rows) < 2 * size:  # double precision wants every digit
            return None
        return Evaluation(replace(self.objective, rows=rows.head(size)), self.predictor, self.params)

    def layerwise_curvature(self, rows: Rows) -> Kronecker:
        """The Kronecker approximation to J'WJ, from some of the rows."""
        part = self.evaluate(rows)
        share = self.objective.weight_over(rows)
        sources = [values.reshape(-1, len(rows)) for values in part.forward.sources]
        deltas = [delta.reshape(-1, len(rows)) for delta in part.forward.deltas(part.seeds(1))]
        return Kronecker(
            self.predictor,
            [(values @ values.T).astype(float) / len(rows) for values in sources],
            [share * (delta @ delta.T).astype(float) for delta in deltas],
        )


class OutputRegression:
    """The ridge regression of least-squares responses on the output layer's sources."""

    def __init__(self, evaluation: Evaluation, penalty: Floats) -> None:
        objective = evaluation.objective
        shape = evaluation.predictor.shapes[-1]
        self._decay = penalty[evaluation.predictor.slices[-1]].reshape(shape) / objective.family.precision
        damping = _REGRESSION_DAMPING["float32" if objective.is_single else "float64"] * objective.information
        self._ridges = (self._decay.T + damping)[:, :, None] * np.eye(shape[0])

    def change(self, equations: Floats, weights: Floats) -> Floats:
        """The change (B, sources, m) to the best output weights, given the sum of `output_equations`."""
        count = len(self._decay)
        right = equations[..., count:] - self._decay * weights.reshape(len(weights), count, -1)
        change = np.linalg.solve(equations[:, None, :, :count] + self._ridges, right.swapaxes(1, 2)[..., None])
        return change[..., 0].swapaxes(1, 2)
