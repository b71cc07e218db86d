"""The posterior of the random effects outside the gaussian family, given the weights and the covariances.

The term with the most levels has the fewest rows in each, and so the least normal posteriors. They are found by
adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994). Other terms get independent normal posteriors, whose
precisions are their diagonal blocks of the curvature.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from nnstat._util.arrays import Floats
from nnstat._util.quadrature import hermite_rule
from nnstat.data.rows import Rows
from nnstat.fitting.block import BlockEvaluation
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.random_inverse import RandomGram, RandomInverse
from nnstat.fitting.variational import VariationalLikelihood
from nnstat.predictor.random import Nodes, RandomTerm

_MOST_NODES = 64
_LEAST_POINTS = 4  # on each axis. So a level with more than three effects gets a normal posterior
_POINTS_PER_SD = 5  # of the widest posterior, on the outputs' scale


def separate_share(own: RandomGram, inverse: RandomInverse, ridge: Floats) -> float:
    """The share of the other terms' variances that the first term's does not already hold.

    Where terms are nested or confounded, an error in one is made up by another, and independent posteriors count it
    twice. This share makes their effective number of parameters that of the joint posterior.
    """
    if len(own.shapes) == 1:
        return 1.0
    starts = np.cumsum([0, *(levels * width for levels, width in own.shapes[:-1])])
    alone = []
    for blocks, penalty in zip(own.blocks(), ridge[starts]):
        values = np.linalg.eigvalsh(blocks)
        alone.append(np.sum(values / (values + penalty)))
    together = len(ridge) - ridge @ inverse.diagonal
    return float(np.clip(np.nan_to_num((together - alone[0]) / sum(alone[1:])), 0, 1))


_ROUNDING = 1e-12


def _covariances(informations: Floats, precision: float) -> Floats:
    """Each level's (levels, d, d). The prior's precision is raised where a huge information would round it away."""
    precisions = np.maximum(precision, _ROUNDING * np.einsum("lii->l", informations))
    return np.linalg.inv(informations + precisions[:, None, None] * np.eye(informations.shape[1]))


class LevelPosteriors:
    """The posterior of each level's effects at one network's weights.

    Parameters
    ----------
    evaluation
    precisions : (terms,)
        Of the effects' prior.
    scale
        The dispersion.
    separate
        The `separate_share` of the other terms' variances.
    """

    def __init__(self, evaluation: Evaluation, precisions: Floats, scale: float, separate: float) -> None:
        predictor = evaluation.predictor
        self._evaluation = evaluation
        self._precisions = precisions
        self._scale = scale
        self._effects = predictor.random_parts(evaluation.params[0])
        self._covariances = [
            _covariances(blocks / scale, precision)
            for blocks, precision in zip(evaluation.arrow.own.blocks(), precisions)
        ]
        self._terms = [self._normal(*each) for each in zip(predictor.random, self._covariances)]
        self._separate = separate
        self._terms[1:] = [replace(term, variances=separate * np.asarray(term.variances)) for term in self._terms[1:]]
        self._logs = None
        if _LEAST_POINTS ** self._covariances[0].shape[1] <= _MOST_NODES:
            axes, self._points = self._principal_axes()
            normals, weights = hermite_rule(self._points)
            offsets = (axes @ normals.T).swapaxes(1, 2)
            self._offsets = offsets.reshape(*offsets.shape[:2], -1, predictor.n_outputs)
            squares = np.sum((self._effects[0][:, None] + self._offsets) ** 2, axis=(2, 3))
            self._logs = np.log(weights) + (np.sum(normals**2, axis=1) - precisions[0] * squares) / 2
            self._logs = self._logs - self._level_deviances() / (2 * scale)

    def _normal(self, term: RandomTerm, covariances: Floats) -> RandomTerm:
        outputs = self._evaluation.predictor.n_outputs
        by_output = np.einsum("limjm->lijm", covariances.reshape(-1, term.width, outputs, term.width, outputs))
        return replace(term, variances=by_output.copy(), nodes=None)

    def _principal_axes(self) -> tuple[Floats, tuple[int, ...]]:
        """Roots (levels, d, d) of the first term's posterior covariances, and the points that each column needs.

        A slope's axis moves the outputs less than an intercept's, and needs fewer. The points never fall, so that the
        iteration cannot cycle.
        """
        predictor = self._evaluation.predictor
        term = predictor.random[0]
        roots = np.linalg.cholesky(self._covariances[0])
        on_outputs = np.kron(term.factor, np.eye(predictor.n_outputs)) @ roots
        variances, rotations = np.linalg.eigh(on_outputs.swapaxes(1, 2) @ on_outputs)
        wanted = np.round(_LEAST_POINTS + _POINTS_PER_SD * np.sqrt(np.abs(variances).max(axis=0)))
        most = int((_MOST_NODES + 0.5) ** (1 / len(wanted)))
        present = 0 if term.nodes is None else term.nodes.points
        return roots @ rotations, tuple(np.fmin(np.maximum(wanted, present), most).astype(int).tolist())

    def _level_deviances(self) -> Floats:
        """Each level's deviance (levels, K) at each node, averaged over the other terms."""
        predictor = self._evaluation.predictor
        family = self._evaluation.objective.family
        params = self._evaluation.params[0]
        levels, count = self._offsets.shape[:2]
        first = replace(self._terms[0], variances=None, nodes=Nodes(self._offsets, np.ones((levels, count))))
        terms = (first, *self._terms[1:])
        at_mean = predictor.at_mean()

        def on_block(rows: Rows) -> Floats:
            outputs = BlockEvaluation(at_mean, family, rows, params).outputs
            deviances = VariationalLikelihood.of(family, terms, rows.x).node_deviances(outputs, rows.y)
            deviances = np.where(rows.weights > 0, deviances.reshape(count, -1, len(rows)).mean(axis=1), 0)
            codes = first.codes(rows.x)
            parts = rows.weights * len(family.responses) * (codes >= 0), np.maximum(codes, 0), np.arange(len(rows) + 1)
            return sparse.csc_array(parts, (levels, len(rows))) @ deviances.T

        return np.nan_to_num(self._evaluation.objective.rows.sum(on_block), nan=np.inf, posinf=np.inf)

    def terms(self) -> tuple[RandomTerm, ...]:
        """The random terms with these posteriors, each centred on its level's present effects."""
        if self._logs is None:
            return tuple(self._terms)
        # Away from the minimum the posterior's mean lies off the grid. Only its shape is wanted, so it is tilted back.
        scores = self._evaluation.predictor.random_parts(self._evaluation.gradient[0])[0]
        slopes = scores / self._scale - self._precisions[0] * self._effects[0]
        weights = np.nan_to_num(softmax(self._logs - np.einsum("lkqm,lqm->lk", self._offsets, slopes), axis=1))
        offsets = self._offsets - np.einsum("lkqm,lk->lqm", self._offsets, weights)[:, None]
        nodes = Nodes(offsets, weights, float(self._precisions[0]), self._points)
        return replace(self._terms[0], variances=None, nodes=nodes), *self._terms[1:]

    def log_integral(self) -> float:
        """The log of the integral of ``exp(-deviance / (2 scale))`` over the effects' prior.

        It is the quadrature's, less the normal posteriors' divergence from their prior. Those are independent, so
        Laplace's determinant is put in the place of theirs.
        """
        evaluation = self._evaluation
        sizes = [effects.size for effects in self._effects]
        ridge = self._scale * np.repeat(self._precisions, sizes)
        total = (np.log(ridge).sum() - evaluation.arrow.own.inverse(ridge).log_determinant) / 2
        shares = [1, *[self._separate] * (len(sizes) - 1)]
        normal = list(zip(self._effects, self._covariances, self._precisions, shares))
        if self._logs is None:
            predictor = replace(evaluation.predictor, random=tuple(self._terms))
            total -= Evaluation(evaluation.objective, predictor, evaluation.params).deviance[0] / (2 * self._scale)
        else:
            total += logsumexp(self._logs, axis=1).sum()
            normal = normal[1:]
        for effects, covariances, precision, share in normal:
            edf = effects.size - precision * np.einsum("lii->", covariances)
            total -= (precision * np.sum(effects**2) - share * edf) / 2
        return float(total)
