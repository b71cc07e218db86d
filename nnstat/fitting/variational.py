"""The likelihood averaged over what is not known of each row's random intercepts.

Fitting intercepts as if they were weights takes each for known, which with a few binary rows in each group flattens
slopes and variances by a tenth and more. The Gaussian variational approximation (Ormerod and Wand, 2012) instead gives
each intercept a normal posterior, whose precision is its diagonal entry of J'WJ plus its decay. The loss is then the
expected deviance, and nothing else changes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families import Family
from nnstat.families.information import Diagonal, Full, Information
from nnstat.predictor.layout import Predictor


@dataclass(frozen=True, eq=False)
class VariationalLikelihood:
    """A family's likelihood and its derivatives, averaged over normal errors of the outputs with `sds` (m, n)."""

    family: Family
    sds: Floats

    @cached_property
    def _nodes(self) -> list[tuple[float, Floats]]:
        """A rule that is exact for cubics, and for one output is Gauss-Hermite's of three points."""
        size = len(self.sds)
        reach = max(3, size)
        axes = np.sqrt(reach) * np.vstack([np.eye(size), -np.eye(size)])[:, :, None]
        nodes = [(0.5 / reach, (axis * self.sds).astype(self.sds.dtype)) for axis in axes]
        return [(1 - size / reach, 0 * self.sds), *nodes] if size < reach else nodes

    def _mean(self, function: Callable[..., Floats], outputs: Floats, *others: Floats) -> Floats:
        first, *rest = (weight * function(outputs + shift, *others) for weight, shift in self._nodes)
        return sum(rest, first)

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        return self._mean(self.family.loglike, outputs, y)

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        return self._mean(self.family.deviances, outputs, y)

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return self._mean(self.family.score, outputs, y)

    def information(self, outputs: Floats, y: Floats) -> Information:
        def matrices(outputs: Floats) -> Floats:
            root = self.family.information(outputs, y).root()
            return np.einsum("...irn,...jrn->...nij", root, root)

        mean = self._mean(matrices, outputs)
        if mean.shape[-1] == 1:
            return Diagonal(np.sqrt(mean[..., 0]).swapaxes(-1, -2))
        values, vectors = np.linalg.eigh(np.nan_to_num(mean))
        return Full(np.moveaxis(vectors * np.sqrt(np.maximum(values, 0))[..., None, :], -3, -1))

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        return self._mean(self.family.ancillary_scores, outputs, y)

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, ...]:
        found = [self.family.ancillary_derivatives(outputs + shift, y, weights) for _, shift in self._nodes]
        return tuple(np.tensordot([weight for weight, _ in self._nodes], parts, 1) for parts in zip(*found))


def with_variances(predictor: Predictor, variances: Floats) -> Predictor:
    """The predictor with these posterior variances of its random intercepts."""
    parts = np.split(variances, [where.stop - predictor.n_weights for where in predictor.random_slices])
    terms = (term._replace(variances=part.reshape(term.n_levels, -1)) for term, part in zip(predictor.random, parts))
    return replace(predictor, random=tuple(terms))
