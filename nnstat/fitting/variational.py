"""The likelihood averaged over the posterior of each row's random effects.

Fitting the effects as if they were weights takes each for known, which with a few binary rows in each group flattens
slopes and variances by a tenth and more. So the loss is the expected deviance under a posterior whose shape is held
while its mean moves (Ormerod and Wand, 2012). Where that shape comes from quadrature, the score of the weights at the
minimum is the marginal likelihood's, by Fisher's identity.

A normal effect can take a mean past the end of its range, as a risk under the log link. The mean then stays there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.quadrature import axis_rule
from nnstat.families import Family
from nnstat.families.information import Diagonal, Full, Information
from nnstat.predictor.random import RandomTerm

_CACHED_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class VariationalLikelihood:
    """A family's likelihood and derivatives, averaged over `shifts` (K, m, n) of the outputs by `weights` (K, n)."""

    family: Family
    shifts: Floats
    weights: Floats

    @classmethod
    def of(cls, family: Family, terms: Sequence[RandomTerm], x: Floats) -> "VariationalLikelihood":
        """Each node of the first term, if it has any, with each node of a rule for the sum of the normal terms."""
        shifts = np.zeros((1, family.n_outputs, x.shape[1]))
        weights = np.ones((1, x.shape[1]))
        if (nodes := terms[0].nodes) is not None:
            shifts = terms[0].values(nodes.offsets.swapaxes(0, 1), x)
            weights = nodes.weights.T.take(terms[0].codes(x), axis=1)
        if variances := [term.posterior_variances(x) for term in terms if term.variances is not None]:
            axes, shares = axis_rule(family.n_outputs)
            sds = np.sqrt(np.maximum(sum(variances), 0))
            shifts = (shifts[:, None] + axes[:, :, None] * sds).reshape(-1, *sds.shape)
            weights = (weights[:, None] * shares[:, None]).reshape(len(shifts), -1)
        return cls(family, shifts.astype(x.dtype, copy=False), weights.astype(x.dtype, copy=False))

    def node_deviances(self, outputs: Floats, y: Floats) -> Floats:
        """The deviances (K, ..., m, n) at each node."""
        return self._at_nodes(self._deviances, outputs, y)

    def _deviances(self, outputs: Floats, y: Floats) -> Floats:
        return self.family.deviances(self.family.clipped(outputs), y)

    def _score(self, outputs: Floats, y: Floats) -> Floats:
        held = self.family.clipped(outputs)
        score = self.family.score(held, y)
        return score if held is outputs else score * (held == outputs)

    def _at_nodes(self, function: Callable[[Floats, Floats], Floats], outputs: Floats, y: Floats) -> Floats:
        """A function (K, ..., n) of the outputs (..., m, n) at each node."""
        shifts = self.shifts.reshape(len(self.shifts), *[1] * (outputs.ndim - 2), *outputs.shape[-2:])
        batches = np.array_split(shifts, min(-(-shifts.size // _CACHED_CELLS), len(shifts)))
        return np.concatenate([function(outputs + batch, y) for batch in batches])

    def _mean(self, function: Callable[[Floats, Floats], Floats], outputs: Floats, y: Floats) -> Floats:
        values = self._at_nodes(function, outputs, y)
        if not np.isfinite(values.sum()):  # a node outside the family's range has no weight
            has_weight = (self.weights != 0).reshape(len(values), *[1] * (values.ndim - 2), -1)
            values = np.where(has_weight, values, 0)
        return np.einsum("k...n,kn->...n", values, self.weights)

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        return self._mean(lambda nodes, y: self.family.loglike(self.family.clipped(nodes), y), outputs, y)

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        deviances = self._mean(self._deviances, outputs, y)
        if self.family.boundaries:  # the fitted means themselves stay inside
            return np.where(np.isfinite(self.family.deviances(outputs, y)), deviances, np.inf)
        return deviances

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return self._mean(self._score, outputs, y)

    def information(self, outputs: Floats, y: Floats) -> Information:
        def matrices(outputs: Floats, y: Floats) -> Floats:
            held = self.family.clipped(outputs)
            root = self.family.information(held, y).root()
            if held is not outputs:
                root = root * (held == outputs)[..., None, :]
            root = np.broadcast_to(root, (*outputs.shape[:-1], *root.shape[-2:]))
            return np.einsum("...irn,...jrn->...ijn", root, root)

        mean = self._mean(matrices, outputs, y)
        if self.family.n_outputs == 1:
            return Diagonal(np.sqrt(mean[..., 0, :]))
        values, vectors = np.linalg.eigh(np.nan_to_num(np.moveaxis(mean, -1, -3)))
        return Full(np.moveaxis(vectors * np.sqrt(np.maximum(values, 0))[..., None, :], -3, -1))

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        scores = np.array(
            [self.family.ancillary_scores(node, y) for node in self.family.clipped(outputs + self.shifts)]
        )
        return np.einsum("ken,kn->en", np.where(self.weights[:, None] != 0, scores, 0), self.weights)

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, ...]:
        nodes = zip(self.family.clipped(outputs + self.shifts), self.weights)
        found = [self.family.ancillary_derivatives(node, y, weights * own) for node, own in nodes]
        scores, informations, seeds = zip(*found)
        return (
            np.sum(scores, axis=0),
            np.sum(informations, axis=0),
            np.einsum("k...n,kn->...n", np.array(seeds), self.weights),
        )
