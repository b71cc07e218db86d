"""Random effects: a sparse component of the linear predictor.

As in lme4 (Bates, Maechler, Bolker and Walker, 2015), the effects of level j are b_j = F u_j, where the entries of u_j
are independent and have one ridge penalty. The relative covariance factor F is then all that there is to estimate, and
it may be singular. A row adds z'F u_j to each output, where z holds a constant and the inputs whose slopes vary.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nnstat._util.arrays import Floats, Integers


class Nodes(NamedTuple):
    """A discrete distribution about each level's u_j: `offsets` (levels, K, q, m), and `weights` (levels, K).

    It is the posterior under a prior of this `precision`, by a product rule with so many `points` on each axis.
    """

    offsets: Floats
    weights: Floats
    precision: float = 1.0
    points: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """The q random effects on each of m outputs, for each level of one grouping. Its parameters are u (levels, q, m).

    Attributes
    ----------
    row
        The row of x that holds the levels' codes, with -1 for a new level.
    n_levels
    inputs
        The rows of x that make z. Row 0 is the constant.
    factor : (inputs, q)
        F.
    blocks : (q,)
        Effects are correlated only if they have the same number here.
    variances : (levels, q, q, m), optional
        Of a normal posterior of each u_j, if the likelihood is averaged over that.
    nodes
        The posterior of each u_j by quadrature, if the likelihood is averaged over that instead.
    """

    row: int
    n_levels: int
    inputs: Integers = field(default_factory=lambda: np.zeros(1, int))
    factor: Floats = field(default_factory=lambda: np.ones((1, 1)))
    blocks: Integers = field(default_factory=lambda: np.zeros(1, int))
    variances: Floats | None = None
    nodes: Nodes | None = None

    @property
    def width(self) -> int:
        """The number q of effects for each level and output."""
        return self.factor.shape[1]

    @property
    def rows(self) -> Integers:
        """All the rows of x that it reads, but for the constant."""
        return np.append(self.row, self.inputs[self.inputs > 0])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The entries (i, j), i >= j, of the effects' covariance that are estimated."""
        return [(i, j) for i in range(self.width) for j in range(i + 1) if self.blocks[i] == self.blocks[j]]

    @property
    def has_posterior(self) -> bool:
        """Whether the likelihood is averaged over the effects' posterior."""
        return self.variances is not None or self.nodes is not None

    def codes(self, x: Floats) -> Integers:
        """The level (n,) of each row."""
        return x[self.row].astype(np.intp)

    def loadings(self, x: Floats) -> Floats:
        """F'z (q, n) for each row, and zero for a new level."""
        return self.factor.T.astype(x.dtype) @ x[self.inputs] * (x[self.row] >= 0)

    def values(self, table: Floats, x: Floats) -> Floats:
        """What a table (..., levels, q, m) of parameters adds to the outputs (..., m, n)."""
        by_row = np.moveaxis(table, -3, -1).take(self.codes(x), axis=-1)
        return np.einsum("...qmn,qn->...mn", by_row, self.loadings(x))

    def matrix(self, x: Floats) -> sparse.csr_array:
        """The design matrix ZF (n, levels * q)."""
        count = x.shape[1]
        places = self.width * np.maximum(self.codes(x), 0)[:, None] + np.arange(self.width)
        parts = self.loadings(x).T.ravel(), places.ravel(), self.width * np.arange(count + 1)
        return sparse.csr_array(parts, (count, self.n_levels * self.width))

    def posterior_variances(self, x: Floats) -> Floats:
        """The variance (m, n) that the normal posterior gives each row's outputs."""
        assert self.variances is not None
        loadings = self.loadings(x)
        return np.einsum("nijm,in,jn->mn", self.variances[self.codes(x)], loadings, loadings)

    def at_mean(self) -> "RandomTerm":
        """The term without a posterior, so that the likelihood takes its effects as they were fitted."""
        return replace(self, variances=None, nodes=None)

    def times(self, change: Floats) -> "RandomTerm":
        """The term with the factor F T, for a `change` T (q, q). Its posterior is the same for the effects b."""
        inverse = np.linalg.inv(change)
        term = replace(self, factor=self.factor @ change)
        if self.variances is not None:
            term = replace(term, variances=np.einsum("ai,lijm,bj->labm", inverse, self.variances, inverse))
        if self.nodes is not None:
            offsets = np.einsum("ai,lkim->lkam", inverse, self.nodes.offsets)
            term = replace(term, nodes=self.nodes._replace(offsets=offsets))
        return term

    def permuted(self, permutation: Floats) -> "RandomTerm":
        """The term for outputs that are multiplied from the right by a signed permutation (m, m)."""
        term = self
        if self.variances is not None:
            term = replace(term, variances=self.variances @ np.abs(permutation))
        if self.nodes is not None:
            term = replace(term, nodes=self.nodes._replace(offsets=self.nodes.offsets @ permutation))
        return term
