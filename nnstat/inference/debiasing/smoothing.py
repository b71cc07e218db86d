"""Empirical-Bayes prior variances for blocks of weights, in a model that is linear in them."""

from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.inference.covariance.inverses import invert

DECAY = 3  # a column of order k has k ** -DECAY of its block's prior variance, a little more than in a cubic spline

_UPDATES = 5
_HYPERPRIOR = 0.2


class Blocks(NamedTuple):
    """Weights w_k ~ N(0, dispersion * variances[block k] / precisions[k]).

    Attributes
    ----------
    places, codes, precisions : (weights,)
        Where the weights are in the model, their blocks, and their prior precisions at a variance of 1.
    variances : (blocks,)
        The inverses of the smoothing parameters.
    """

    places: Integers
    codes: Integers
    precisions: Floats
    variances: Floats

    @classmethod
    def of(cls, places: Integers, labels: Integers, precisions: Floats) -> "Blocks":
        """At variances of 1. Weights with equal rows of `labels` share a block."""
        distinct, codes = np.unique(labels, axis=0, return_inverse=True)
        return cls(places, codes.ravel(), precisions, np.ones(len(distinct)))

    @property
    def penalty(self) -> Floats:
        """The weights' prior precisions."""
        return self.precisions / self.variances[self.codes]

    def estimated(self, curvature: Floats, score: Floats, dispersion: float) -> "Blocks":
        """The variances after a few of MacKay's (1992) updates, given the curvature and the score at zero weights.

            variance = (sum(precisions * w^2) / dispersion + a^2) / (edf + a)

        The hyperprior's `a` keeps a block from vanishing. So a term that the data leave in doubt still counts against
        those that it could stand in for, and the answer is a smooth function of the data.
        """
        blocks = self
        for _ in range(_UPDATES if len(self.places) and dispersion > 0 else 0):
            penalised = curvature.copy()
            penalised[self.places, self.places] += blocks.penalty
            root = invert(penalised).root
            weights = root[self.places] @ (root.T @ score)
            edf = np.bincount(self.codes, np.maximum(1 - blocks.penalty * np.sum(root[self.places] ** 2, axis=1), 0))
            squares = np.bincount(self.codes, self.precisions * weights**2) / dispersion
            blocks = self._replace(variances=(squares + _HYPERPRIOR**2) / (edf + _HYPERPRIOR))
        return blocks
