"""Networks on one block of rows: the family's loss and its derivatives by the weights."""

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats
from nnstat.data.rows import Rows
from nnstat.families import Family
from nnstat.families.information import Information
from nnstat.fitting.variational import VariationalLikelihood
from nnstat.predictor.forward import Forward
from nnstat.predictor.layout import Predictor


class BlockEvaluation:
    """A batch of networks on one block of rows."""

    def __init__(self, predictor: Predictor, family: Family, rows: Rows, params: Floats) -> None:
        self.family = family
        self.rows = rows
        self.forward = Forward(predictor, params, rows.x)
        is_averaged = any(term.has_posterior for term in predictor.random)
        self.likelihood = VariationalLikelihood.of(family, predictor.random, rows.x) if is_averaged else family
        self._score: Floats | None = None
        self._information: Information | None = None

    @property
    def outputs(self) -> Floats:
        """The outputs (..., m, n), with the offset."""
        return self.forward.outputs if self.rows.offset is None else self.forward.outputs + self.rows.offset

    def output_equations(self) -> Floats:
        """For least squares: the products of the output layer's sources with themselves, then with the residuals."""
        sources = self.forward.sources[-1]
        weights = self.rows.root_weights
        both = np.concatenate([sources, self.rows.y - self.outputs], axis=-2)
        return (sources if weights is None else sources * weights**2) @ both.swapaxes(-1, -2)

    def deviances(self) -> Floats:
        """The deviance of each response, (..., responses)."""
        return self.likelihood.deviances(self.outputs, self.rows.y) @ self.rows.weights

    @property
    def score(self) -> Floats:
        """The family's score (..., m, n), with the rows' weights."""
        if self._score is None:
            score = self.likelihood.score(self.outputs, self.rows.y)
            weights = self.rows.root_weights
            self._score = score if weights is None else score * weights**2
        return self._score

    @property
    def information(self) -> Information:
        """The family's information W, without the rows' weights."""
        if self._information is None:
            self._information = self.likelihood.information(self.outputs, self.rows.y)
        return self._information

    @property
    def root(self) -> Floats:
        """R (..., m, m, n) with R R' = W, with the rows' weights."""
        root = self.information.root()
        weights = self.rows.root_weights
        return root if weights is None else root * weights

    def seeds(self, count: int) -> Floats:
        """The root information, cut to `count` random mixtures of its columns if it has more. RR' keeps its mean."""
        root = self.root
        if root.shape[-2] <= count:
            return root
        signs = np.random.default_rng(root.shape[-1]).integers(0, 2, (count, *root.shape[-2:])) - 0.5
        return np.einsum("...mrn,srn->...msn", root, (signs * 2 / np.sqrt(count)).astype(root.dtype))

    def jacobian(self, seeds: Floats) -> Floats:
        """The Jacobian for the seeds, as a matrix (..., P, seeds * rows)."""
        jacobian = self.forward.jacobian(seeds)
        return jacobian.reshape(jacobian.shape[:-2] + (-1,))

    def gradient(self) -> Floats:
        """The score (..., P) by the weights and any random effects."""
        by_weights = self.forward.vjp(self.score)
        if not self.forward.predictor.random:
            return by_weights
        by_effects = self.forward.random_vjp(self.score.reshape(self.score.shape[-2:]))
        return np.concatenate([by_weights, by_effects.reshape(*by_weights.shape[:-1], -1)], axis=-1)

    def arrow(self) -> tuple[Floats, Floats, sparse.sparray]:
        """One network's J'WJ in parts: weights by weights, effects by weights, effects by effects."""
        root = self.root.reshape(self.root.shape[-3:])
        jacobian = self.jacobian(self.root).reshape(-1, root[0].size)
        return jacobian @ jacobian.T, *self.random_products(root, jacobian)

    def random_products(self, root: Floats, jacobian: Floats) -> tuple[Floats, sparse.sparray]:
        """The last two parts of `arrow`, given one network's root of W and the Jacobian for that."""
        by_level = self.forward.random_jacobian(root)
        return by_level @ jacobian.T, by_level.tocsr() @ by_level.T

    def ancillary_derivatives(self, observed: bool = False) -> tuple[Floats, Floats, Floats]:
        """One network's score (e,) by the family's ancillary parameters, and their information (e, e) and (e, P).

        Unless `observed`, the last goes with the family's `information`, so that the whole matrix is positive.
        """
        family = self.likelihood
        weights = self.rows.weights
        outputs = self.outputs.reshape(self.outputs.shape[-2:]).astype(float)
        y = self.rows.y.astype(float)
        score, information, seeds = family.ancillary_derivatives(outputs, y, weights)
        seeds = (seeds if observed else self.family.expected_cross(outputs, y, seeds)) * weights
        cross = self.forward.vjp(seeds.astype(self.outputs.dtype))
        if self.forward.predictor.random:
            cross = np.hstack([cross, np.array([self.forward.random_vjp(seed) for seed in seeds])])
        return score, information, cross

    def gram(self, seeds: Floats) -> Floats:
        """J'WJ, given the root of W."""
        jacobian = self.jacobian(seeds)
        return jacobian @ jacobian.swapaxes(-1, -2)

    def weighted(self, values: Floats) -> Floats:
        """Wu for values u (..., m, n) on the outputs."""
        weighted = self.information.times(values)
        weights = self.rows.root_weights
        return weighted if weights is None else weighted * weights**2

    def weighted_vjp(self, values: Floats) -> Floats:
        """J'Wu."""
        return self.forward.vjp(self.weighted(values))
